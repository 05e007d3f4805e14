"""Which contracts were handed out. Nobody is graded on a contract that they were not given."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from collatelab.classroom.folder import SETTINGS, ClassFolder
from collatelab.classroom.settings import AssignmentSettings
from collatelab.course.contracts import contract_id, without_heading
from collatelab.course.exams.family import families_by_exercise, find_family
from collatelab.course.exams.paper import draw_exam
from collatelab.grading.versioned import read_versioned, write_versioned
from collatelab.notebook.outline import WEIGHTED_POINT
from collatelab.notebook.submission.choose import Work

FORMAT = 1
NOT_AS_DRAWN = "is not the contract drawn for"


@dataclass(frozen=True)
class _Issued:
    students: Mapping[str, str]  # the contracts of each


def contracts_of(exam: AssignmentSettings, student: str) -> str:
    """As they are drawn now. By their options, so that a change to a family shows too."""
    drawn = draw_exam(exam.name, exam.families, exam.contract_seed, student)
    options = {name: find_family(name).contract(number or 0) for name, number in drawn.items()}
    return json.dumps(options, sort_keys=True)


def load_issued(folder: ClassFolder, exam: AssignmentSettings) -> dict[str, str]:
    try:
        return dict(read_versioned(_path(folder, exam), {FORMAT: _Issued}).students)
    except (FileNotFoundError, ValueError):
        return {}  # writing the notebooks again restores it


def save_issued(folder: ClassFolder, exam: AssignmentSettings, issued: Mapping[str, str]) -> None:
    write_versioned(_path(folder, exam), FORMAT, _Issued(issued))


def why_not_gradable(exam: AssignmentSettings, student: str, issued: Mapping[str, str]) -> str:
    """Empty if the student was handed the contracts that are drawn for them now."""
    if student not in issued:
        return (
            f"no notebook of {exam.name} was written for the id {student}. Check the id against "
            "the roster, or add it there and run `collatelab class release`"
        )
    if issued[student] != contracts_of(exam, student):
        return (
            "the contracts drawn now are not those that were handed out. Restore the exam's "
            f"contract_seed and families in {SETTINGS}"
        )
    return ""


def with_contract_notes(work: Work) -> Work:
    """The notebook's copy of a contract decides nothing, but a person should know if it differs."""
    drawn = {cell.id: _terms(cell.source) for cell in work.lesson.cells}
    handed_in = {cell.id: _terms(cell.source) for cell in work.document.cells}
    changed = [
        name
        for name in work.lesson.points
        if name in families_by_exercise()
        if handed_in.get(cell := contract_id(name), drawn[cell]) != drawn[cell]
    ]
    if not changed:
        return work
    note = (
        f"The notebook's text for {', '.join(changed)} {NOT_AS_DRAWN} "
        f"{work.student}: it was edited, or is another student's. The drawn contract was graded."
    )
    return replace(work, notes=(*work.notes, note))


def _terms(contract: str) -> list[str]:
    """Without its points, which may change, or its point, which release 0.1 did not print."""
    return without_heading(contract).partition(WEIGHTED_POINT)[0].split()


def _path(folder: ClassFolder, exam: AssignmentSettings) -> Path:
    return folder.records(exam) / "issued.json"
