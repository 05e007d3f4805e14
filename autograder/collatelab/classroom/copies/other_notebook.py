"""Exam notebooks that were issued to another student."""

import re
from collections.abc import Iterator

from collatelab.classroom.copies.case import Case
from collatelab.classroom.exams.issued import NOT_AS_DRAWN
from collatelab.classroom.sheet import Sheet, SheetRow
from collatelab.notebook.outline import EXAM_OPENING
from collatelab.notebook.submission.choose import Work

_ISSUED_TO = re.compile(r"set for \*\*`([^`\n]+)`\*\*")


def other_notebook_cases(sheet: Sheet) -> Iterator[Case]:
    students = {row.student.id for row in sheet.rows}
    for row in sheet.rows:
        if (owner := _issued_to(row)) != row.student.id and owner in students:
            yield Case([row.student.id], f"handed in the notebook that was issued to {owner}", [])


def _issued_to(row: SheetRow) -> str | None:
    """Reading every notebook again would be slow, and grading has noted those that differ."""
    if not (row.hand_in and row.stored):
        return None
    if not any(NOT_AS_DRAWN in note for note in row.stored.result.notes):
        return None
    work = row.hand_in.choose()
    cells = work.document.cells if isinstance(work, Work) else ()
    found = _ISSUED_TO.search("".join(cell.source for cell in cells if cell.id == EXAM_OPENING))
    return found[1] if found else None
