"""What an autograder zip says of its assignment: `pack` writes it, and `run` reads it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from collatelab.core.result import Credit
from collatelab.course import catalog
from collatelab.course.assignment import Assignment
from collatelab.course.picks import Selection, picked_assignment

FORMAT = 1
FILE = "assignment.json"


@dataclass(frozen=True)
class Setting:
    lesson: str
    seed: int
    visibility: str
    credit: Credit = "ideas"
    exercises: dict[str, float | None] = field(default_factory=dict)
    bonus: dict[str, float | None] = field(default_factory=dict)
    mistakes: dict[str, float] = field(default_factory=dict)

    @classmethod
    def read(cls, source: Path) -> "Setting":
        stored = json.loads((source / FILE).read_bytes())
        return cls(**{key: value for key, value in stored.items() if key != "format"})

    def text(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=1)

    def assignment(self, metadata: Path) -> Assignment:
        selection = Selection(self.lesson, self.exercises, self.bonus)
        return picked_assignment(selection, catalog.lessons().get(self.lesson))
