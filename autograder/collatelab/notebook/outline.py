"""An assignment's cells and points, which is all that a student's copy knows of it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

# A cell's id is its role, a hyphen, and an exercise's id or a number.
Role = Literal["text", "setup", "demo", "answer", "example", "check", "question"]

# How a contract opens its last paragraph, where the point has more weight and where it has not.
WEIGHTED_POINT, POINT = "**The point, which counts most:**", "**The point:**"
EXAM_OPENING = "text-exam"  # the id of an exam's first cell


@dataclass(frozen=True)
class LessonCell:
    id: str
    role: Role
    source: str
    exercise: str = ""


@dataclass(frozen=True, eq=False)
class Outline:
    name: str
    cells: tuple[LessonCell, ...]
    points: dict[str, float]  # by exercise id, in the lesson's order

    @property
    def title(self) -> str:
        return self.cells[0].source.partition("\n")[0].lstrip("# ")

    @property
    def max_score(self) -> float:
        return sum(self.points.values())

    @property
    def is_exam(self) -> bool:
        """Whether each student has contracts of their own."""
        return self.cells[0].id == EXAM_OPENING

    @property
    def questions(self) -> list[LessonCell]:
        """The cells for written answers, whose ids are "question", "question-2" and so on."""
        return [cell for cell in self.cells if cell.role == "question"]

    def cell(self, role: Role, exercise: str = "") -> LessonCell:
        return next(c for c in self.cells if (c.role, c.exercise) == (role, exercise))

    def text_before(self, cell: LessonCell) -> LessonCell | None:
        """An exercise's contract, or a question's wording."""
        earlier = self.cells[: self.cells.index(cell)]
        return next((each for each in reversed(earlier) if each.role == "text"), None)


def read_notebook(path: Path) -> dict[str, Any]:
    notebook: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
    return notebook


def outline_of(name: str, solved: dict[str, Any]) -> Outline:
    cells, points = [], {}
    for cell in solved["cells"]:
        role, _, subject = cell["id"].partition("-")
        subject = subject if role in ("answer", "example", "check") else ""
        cells.append(LessonCell(cell["id"], role, "".join(cell["source"]), subject))
        if role == "check":
            points[subject] = cell["metadata"]["nbgrader"]["points"]
    return Outline(name, tuple(cells), points)
