"""Read a lesson's source file, whose cells jupytext marks out."""

import hashlib
import re
from collections.abc import Callable
from typing import Any

import jupytext

from collatelab.authoring.demonstrations import Demonstrations
from collatelab.core.errors import UserError
from collatelab.course.exercise import Exercise
from collatelab.notebook.builder import Notebook, new_cell, notebook_of, solved_cell
from collatelab.notebook.outline import POINT, WEIGHTED_POINT, LessonCell, Role

_HIDDEN_TEST = """\
# The hidden tests for {name} run here when the notebook is graded.
### BEGIN HIDDEN TESTS
from collatelab import check

check("{name}", {name}).score
### END HIDDEN TESTS"""
_WORTH = re.compile(r"^(#+ .*?\()[\d.]+ points?\b", re.MULTILINE)


def notebook_from_source(source: str, key_of: Callable[[str], Exercise]) -> Notebook:
    """A true nbgrader source. A check cell is added after each exercise's example."""
    cells: list[dict[str, Any]] = []

    def add(cell_id: str, role: Role, text: str, points: int = 0) -> None:
        cells.append(solved_cell(LessonCell(cell_id, role, text.strip("\n")), points))

    written = jupytext.reads(source, "py:percent").cells
    demonstrations = Demonstrations({cell.metadata.get("answer") for cell in written})
    for cell in written:
        marks, text = cell.metadata, cell.source
        if name := marks.get("answer"):
            _state_the_worth(cells, key_of(name).points)
            _state_the_point(cells, key_of(name))
            add(f"answer-{name}", "answer", text)
        elif name := marks.get("example"):
            add(f"example-{name}", "example", f"%%example {name}\n{text}")
            add(f"check-{name}", "check", _HIDDEN_TEST.format(name=name), key_of(name).points)
        elif marks.get("question"):
            number = sum(other["id"].startswith("question") for other in cells) + 1
            add("question" if number == 1 else f"question-{number}", "question", text)
        elif unknown := set(marks) - {"setup", "lines_to_next_cell"}:
            raise UserError(f"A cell is marked {unknown.pop()!r}, which means nothing here.")
        else:
            is_code = cell.cell_type == "code"
            role = "setup" if marks.get("setup") else "demo" if is_code else "text"
            # From the content, so that adding a cell does not renumber the others.
            name = f"{role}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"
            copies = sum(other["id"].startswith(name) for other in cells)
            cell_id = f"{name}-{copies}" if copies else name
            text = text.strip("\n")
            text = demonstrations.completed(text) if role == "demo" else text
            cells.append(new_cell(cell_id, cell.cell_type, text))
    return notebook_of(cells)


def _state_the_worth(cells: list[dict[str, Any]], points: float) -> None:
    """Where the exercise's heading gives its points, they are the key's."""
    worth = f"{points:g} point{'' if points == 1 else 's'}"
    for cell in reversed(cells):
        text = cell["source"]
        if cell["id"].startswith(("check-", "question")):
            return
        if cell["id"].startswith("text-") and (headings := list(_WORTH.finditer(text))):
            cell["source"] = text[: headings[-1].end(1)] + worth + text[headings[-1].end() :]
            return


def _state_the_point(cells: list[dict[str, Any]], exercise: Exercise) -> None:
    """At the end of the contract, whose id stays as it is."""
    words = " ".join(clause.words for clause in exercise.clauses if clause.is_point)
    contract = next((cell for cell in reversed(cells) if cell["id"].startswith("text-")), None)
    if words and contract:
        opening = POINT if exercise.all_or_nothing else WEIGHTED_POINT
        contract["source"] += f"\n\n{opening} {words}"
