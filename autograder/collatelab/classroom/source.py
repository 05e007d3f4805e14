"""An assignment's nbgrader source notebook: the solved lesson, as this class is set it."""

import hashlib
import json
from typing import Any

from collatelab.classroom.folder import SETTINGS, ClassFolder, write_if_changed
from collatelab.classroom.settings import AssignmentSettings
from collatelab.core.errors import UserError
from collatelab.core.files import write_whole
from collatelab.course.assignment import Assignment
from collatelab.notebook.outline import LessonCell

Notebook = dict[str, Any]

QUESTION = "question"
UNMARKED_QUESTION = "*Write your answer here. It carries no points.*"
KERNELSPEC = {"display_name": "Python 3", "language": "python", "name": "python3"}


def source_notebook(assignment: AssignmentSettings, lesson: Assignment) -> Notebook:
    """With solutions and hidden tests. `lesson` comes from `ClassFolder.assignment_for`."""
    if assignment.question_points and not any(cell.role == "question" for cell in lesson.cells):
        raise UserError(
            f"{lesson.name} has no written question. Set its question_points to 0 in {SETTINGS}."
        )
    return notebook_of([source_cell(assignment, lesson, cell) for cell in lesson.cells])


def write_source(folder: ClassFolder, assignment: AssignmentSettings) -> Notebook:
    """Bring source/ up to date. What was there is kept in replaced/, in case it was edited."""
    notebook = source_notebook(assignment, folder.assignment_for(assignment))
    text = json.dumps(notebook, indent=1, sort_keys=True, ensure_ascii=False) + "\n"
    path = folder.source(assignment)
    if path.is_file() and (old := path.read_bytes()) != text.encode():
        name = f"{assignment.name}-{hashlib.sha256(old).hexdigest()[:8]}.ipynb"
        write_whole(folder.root / "replaced" / name, old)
    write_if_changed(path, text)
    return notebook


def source_cell(
    assignment: AssignmentSettings, lesson: Assignment, cell: LessonCell
) -> dict[str, Any]:
    if cell.role == "answer":
        return new_cell(cell.id, "code", cell.source, solution=True)
    if cell.role == "check":
        points = lesson.points[cell.exercise]
        return new_cell(cell.id, "code", cell.source, grade=True, locked=True, points=points)
    if cell.role == "question" and (points := assignment.question_points):
        return new_cell(cell.id, "markdown", cell.source, solution=True, grade=True, points=points)
    if cell.role == "question":
        return new_cell(cell.id, "markdown", UNMARKED_QUESTION)
    return new_cell(cell.id, "markdown" if cell.role == "text" else "code", cell.source)


def new_cell(cell_id: str, kind: str, source: str, **nbgrader: object) -> dict[str, Any]:
    cell: dict[str, Any] = {"cell_type": kind, "id": cell_id, "metadata": {}, "source": source}
    if kind == "code":
        cell |= {"execution_count": None, "outputs": []}
    if nbgrader:
        flags = dict.fromkeys(["grade", "locked", "solution", "task"], False)
        cell["metadata"]["nbgrader"] = flags | nbgrader | {"grade_id": cell_id, "schema_version": 3}
    return cell


def notebook_of(cells: list[dict[str, Any]]) -> Notebook:
    metadata = {"kernelspec": dict(KERNELSPEC), "language_info": {"name": "python"}}
    return {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
