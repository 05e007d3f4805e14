"""From a lesson's source to the solved notebook, and from that to the learner's."""

import ast
import copy
import hashlib
import json
import re
from collections.abc import Callable
from typing import Any

import jupytext

from collatelab.core.errors import UserError
from collatelab.notebook.outline import starter

Notebook = dict[str, Any]

_METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}

_HIDDEN_TEST = """\
# The hidden tests for {name} run here when the notebook is graded.
### BEGIN HIDDEN TESTS
from collatelab import check

check("{name}", {name}).score
### END HIDDEN TESTS"""


def solved_notebook(source: str, points_of: Callable[[str], int]) -> Notebook:
    """A true nbgrader source. A check cell is added after each exercise's example."""
    cells: list[dict[str, Any]] = []
    for cell in jupytext.reads(source, "py:percent").cells:
        marks, text = cell.metadata, cell.source
        if name := marks.get("answer"):
            cells.append(_cell(f"answer-{name}", text, solution=True))
        elif name := marks.get("example"):
            cells.append(_cell(f"example-{name}", f"%%example {name}\n{text}"))
            test = _HIDDEN_TEST.format(name=name)
            cells.append(
                _cell(f"check-{name}", test, grade=True, locked=True, points=points_of(name))
            )
        elif marks.get("question"):
            cells.append(_cell("question", text, "markdown", solution=True, grade=True, points=0))
        elif unknown := set(marks) - {"setup", "lines_to_next_cell"}:
            raise UserError(f"A cell is marked {unknown.pop()!r}, which means nothing here.")
        else:
            is_code = cell.cell_type == "code"
            role = "setup" if marks.get("setup") else "demo" if is_code else "text"
            # From the content, so that adding a cell does not renumber the others.
            name = f"{role}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"
            copies = sum(other["id"].startswith(name) for other in cells)
            cells.append(_cell(f"{name}-{copies}" if copies else name, text, cell.cell_type))
    return {"cells": cells, "metadata": _METADATA, "nbformat": 4, "nbformat_minor": 5}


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
        cell["source"] = text.splitlines(keepends=True)
    return notebook


def without_guesses(source: str) -> str:
    """Turn `predict("ints", torch.int64)` into `predict("ints", ...)`."""
    if not re.search(r"^predict\(", source, re.MULTILINE):
        return source
    lines = source.splitlines()
    for statement in reversed(ast.parse(source).body):
        match statement:
            case ast.Expr(ast.Call(ast.Name("predict"), [ast.Constant(name), *_])):
                lines[statement.lineno - 1 : statement.end_lineno] = [f'predict("{name!s}", ...)']
    return "\n".join(lines)


def notebook_text(notebook: Notebook) -> str:
    return json.dumps(notebook, indent=1, sort_keys=True, ensure_ascii=False) + "\n"


def _cell(cell_id: str, text: str, kind: str = "code", **nbgrader: object) -> dict[str, Any]:
    cell: dict[str, Any] = {"cell_type": kind, "id": cell_id, "metadata": {}}
    cell["source"] = text.strip("\n").splitlines(keepends=True)
    if kind == "code":
        cell |= {"execution_count": None, "outputs": []}
    if nbgrader:
        defaults = dict.fromkeys(["grade", "locked", "solution", "task"], False)
        cell["metadata"]["nbgrader"] = (
            defaults | nbgrader | {"grade_id": cell_id, "schema_version": 3}
        )
    return cell
