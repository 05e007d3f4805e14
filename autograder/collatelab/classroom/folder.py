"""A class folder: nbgrader's layout, with our settings, roster and records beside it."""

import json
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from collatelab.classroom.lms import Student, read_roster
from collatelab.classroom.settings import AssignmentSettings, Settings, read_settings
from collatelab.core.errors import UserError
from collatelab.core.files import write_whole
from collatelab.course import catalog
from collatelab.course.assignment import Assignment
from collatelab.grading.journal import only_grader

SETTINGS = "class.toml"
ROSTER = "roster.csv"
RECORD_FORMAT = 1


@dataclass(frozen=True)
class ClassFolder:
    root: Path
    settings: Settings

    @classmethod
    def open(cls, root: Path) -> "ClassFolder":
        if not (root / SETTINGS).is_file():
            raise UserError(
                f"{root} is not a class folder: it has no {SETTINGS}. "
                "`collatelab class init` makes one."
            )
        settings = read_settings(root.resolve() / SETTINGS)
        for course in settings.courses:
            catalog.use_course(course)
        return cls(root.resolve(), settings)

    def assignment(self, name: str) -> AssignmentSettings:
        """By its name, its number or its topic."""
        known = self.settings.assignments
        try:
            return known[catalog.full_name(name, known)]
        except UserError:
            raise UserError(
                f"The class has no assignment {name!r}. It has: {', '.join(known) or 'none'}. "
                f"Add others to {self.root / SETTINGS}."
            ) from None

    def assignments(self, name: str | None = None) -> list[AssignmentSettings]:
        """All of them, unless one is named."""
        return [self.assignment(name)] if name else list(self.settings.assignments.values())

    def lesson_for(
        self, assignment: AssignmentSettings, student_id: str | None = None
    ) -> Assignment:
        """The lesson that a student is set. Cell ids and points are the same for everyone."""
        if assignment.families:
            from collatelab.course.exams.paper import draw_exam, exam_lesson

            name, seed = assignment.name, assignment.contract_seed
            drawn = draw_exam(name, assignment.families, seed, student_id)
            return exam_lesson(name, drawn, student_id)
        if assignment.name not in self._lessons:
            raise UserError(
                f"{self.root / SETTINGS}: [assignments.{assignment.name}] names no lesson. "
                f"The lessons are: {', '.join(self._lessons)}."
            )
        return self._lessons[assignment.name]

    @cached_property
    def _lessons(self) -> dict[str, Assignment]:
        return catalog.lessons()

    @cached_property
    def roster(self) -> list[Student]:
        return read_roster(self.root / ROSTER) if (self.root / ROSTER).exists() else []

    def held(self) -> AbstractContextManager[None]:
        """Keep every other command out of the folder."""
        return only_grader(self.root)

    def owns(self, path: Path) -> bool:
        """Whether writing there would destroy something that the class needs."""
        names = (SETTINGS, ROSTER, "gradebook.db", "nbgrader_config.py", "submitted", "records")
        return any(path.resolve().is_relative_to(self.root / name) for name in names)

    @property
    def gradebook(self) -> Path:
        return self.root / "gradebook.db"

    def source(self, assignment: AssignmentSettings) -> Path:
        return self.root / "source" / assignment.name / f"{assignment.name}.ipynb"

    def place(self, step: str, assignment: AssignmentSettings, student_id: str) -> Path:
        """A student's folder in submitted/, autograded/, feedback/ or replaced/."""
        return self.root / step / student_id / assignment.name

    def senders(self, assignment: AssignmentSettings) -> list[str]:
        """The students with a folder in submitted/, however it came there."""
        found = self.root.glob(f"submitted/*/{assignment.name}")
        return sorted(p.parent.name for p in found if p.is_dir() and p.parent.name[0] != ".")

    def records(self, assignment: AssignmentSettings) -> Path:
        return self.root / "records" / assignment.name


def write_if_changed(path: Path, text: str) -> None:
    data = text.encode("utf-8", "backslashreplace")
    if not path.is_file() or path.read_bytes() != data:
        write_whole(path, data)


def write_record(path: Path, record: dict[str, Any]) -> None:
    """Dataclasses inside it are stored by their fields."""
    write_if_changed(path, json.dumps({"format": RECORD_FORMAT, **record}, default=vars))


def read_record(path: Path) -> dict[str, Any]:
    """Raises ValueError if it is damaged, and UserError if a later version wrote it."""
    record = json.loads(path.read_bytes())
    if not isinstance(record, dict) or "format" not in record:
        raise ValueError("it has no format number")
    if record.pop("format") != RECORD_FORMAT:
        raise UserError(f"{path} was written by a later Collate Lab. Upgrade this one.")
    return record
