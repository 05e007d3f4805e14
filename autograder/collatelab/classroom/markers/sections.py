"""Each student's section, from a roster or an LMS's export."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from collatelab.classroom.lms import Student
from collatelab.classroom.lms.export import read_export
from collatelab.classroom.lms.student import match
from collatelab.core.errors import UserError

_ADVICE = "Give --sections a file that has one, such as Canvas's gradebook export."


def read_sections(path: Path, students: Sequence[Student]) -> dict[str, str]:
    """By student. One who is listed in two sections is marked in the first."""
    if not path.exists():
        raise UserError(f"There is no file {path} to read a column of sections from. {_ADVICE}")
    export = read_export(path)
    column = export.fields.get("section", export.column("group", "groups"))
    if not any(row[column] for row in export.people):
        raise UserError(f"{path} has no column headed Section, or it is empty. {_ADVICE}")
    listed = {row: " ".join(row[column].split()) for row in export.people}
    names = {name.casefold(): name for name in reversed(listed.values())}
    sections: dict[str, str] = {}
    for row, found in match(students, export.people).items():
        if found.student and listed[row]:
            sections.setdefault(found.student, _first(listed[row].casefold(), names))
    if not sections:
        raise UserError(f"{path} gives a section to none of this class's students.")
    return sections


def _first(cell: str, names: Mapping[str, str]) -> str:
    """Canvas writes "A and B", or "A, B, and C", for a student in several."""
    starts = (cell[: joint.start()] for joint in re.finditer(", | and ", cell))
    is_several = " and " in cell
    return names[next((start for start in starts if is_several and start in names), cell)]
