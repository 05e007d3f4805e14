"""What an autograder zip says of its assignment: `pack` writes it, and `run` reads it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from collatelab.core.errors import UserError
from collatelab.core.result import Credit
from collatelab.course import catalog
from collatelab.course.assignment import Assignment
from collatelab.course.exams.paper import Drawn, exam_lesson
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
    contracts: dict[str, Drawn] = field(default_factory=dict)  # an exam's, by lower-case email

    @classmethod
    def read(cls, source: Path) -> "Setting":
        stored = json.loads((source / FILE).read_bytes())
        return cls(**{key: value for key, value in stored.items() if key != "format"})

    def text(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=1)

    def assignment(self, metadata: Path) -> Assignment:
        """`metadata` is Gradescope's file about the submission, which says whose exam it is."""
        whole = catalog.lessons().get(self.lesson)
        if self.contracts:
            users = json.loads(metadata.read_bytes()).get("users", [])
            emails = [user["email"].casefold() for user in users]
            if len(emails) != 1 or emails[0] not in self.contracts:
                raise UserError(
                    f"No notebook of {self.lesson} was written for {' and '.join(emails)}. An exam "
                    "is one student's, who needs the same email in Gradescope and in the roster."
                )
            whole = exam_lesson(self.lesson, self.contracts[emails[0]], emails[0])
        return picked_assignment(Selection(self.lesson, self.exercises, self.bonus), whole)
