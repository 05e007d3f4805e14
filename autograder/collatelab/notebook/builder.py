"""Build cells and notebooks, with nbgrader's metadata, and write them as text."""

import copy
import json
from typing import Any

from collatelab.notebook.outline import LessonCell, Outline
from collatelab.notebook.solutions import starter, without_guesses

Notebook = dict[str, Any]

KERNELSPEC = {"display_name": "Python 3", "language": "python", "name": "python3"}
_UNMARKED_QUESTION = "*Write your answer here. It carries no points.*"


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


def notebook_text(notebook: Notebook) -> str:
    """As Jupyter saves it, with each source as a list of lines."""
    cells = [
        cell | {"source": "".join(cell["source"]).splitlines(keepends=True)}
        for cell in notebook["cells"]
    ]
    text = json.dumps(notebook | {"cells": cells}, indent=1, sort_keys=True, ensure_ascii=False)
    return text + "\n"


def solved_cell(cell: LessonCell, points: float = 0) -> dict[str, Any]:
    """A cell of an nbgrader source. Only a check and a question carry `points`."""
    if cell.role == "answer":
        return new_cell(cell.id, "code", cell.source, solution=True)
    if cell.role == "check":
        return new_cell(cell.id, "code", cell.source, grade=True, locked=True, points=points)
    if cell.role == "question":
        return new_cell(cell.id, "markdown", cell.source, solution=True, grade=True, points=points)
    return new_cell(cell.id, "markdown" if cell.role == "text" else "code", cell.source)


def source_cell(outline: Outline, cell: LessonCell, question_points: float) -> dict[str, Any]:
    """As it is set. A question without points is plain text, so that nobody has it to mark."""
    if cell.role != "question":
        return solved_cell(cell, outline.points.get(cell.exercise, 0))
    if question_points:
        return solved_cell(cell, question_points)
    return new_cell(cell.id, "markdown", _UNMARKED_QUESTION)


def solved_notebook(outline: Outline, question_points: float = 0) -> Notebook:
    return notebook_of([source_cell(outline, cell, question_points) for cell in outline.cells])


def learner_notebook(solved: Notebook, name: str) -> Notebook:
    """For self-study: no solutions, no guesses filled in, and `check` in plain sight."""
    notebook = copy.deepcopy(solved)
    for cell in notebook["cells"]:
        role, _, exercise = cell["id"].partition("-")
        text = "".join(cell["source"])
        if role == "answer":
            text = starter(text)
        elif role == "check":
            text = f'# Stuck? Run hint("{exercise}"), or in the end solution("{exercise}").\n'
            text += f"check({exercise})"
            # Learners like to add a line here, such as the call that `check` suggests.
            cell["metadata"]["nbgrader"]["locked"] = False
        elif role == "question":
            text = f'*Write your answer here. Then run `solution("{name}")` to compare.*'
        elif role == "demo":
            text = without_guesses(text)
        cell["source"] = text
    return notebook
