"""A class folder: nbgrader's layout, with our settings, roster and records beside it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from collatelab.classroom.lms import Student, read_roster
from collatelab.classroom.settings import AssignmentSettings, Settings, read_settings
from collatelab.core.errors import UserError
from collatelab.core.files import write_whole
from collatelab.course import catalog
from collatelab.course.assignment import Assignment
from collatelab.grading.store import ResultStore

SETTINGS = "class.toml"
ROSTER = "roster.csv"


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

    def settings_of(self, name: str) -> AssignmentSettings:
        """Of an assignment, given by its name, its number or its topic."""
        known = self.settings.assignments
        try:
            return known[catalog.full_name(name, known)]
        except UserError:
            raise UserError(
                f"The class has no assignment {name!r}. It has: {', '.join(known) or 'none'}. "
                f"Add others to {self.root / SETTINGS}."
            ) from None

    def all_settings(self, name: str | None = None) -> list[AssignmentSettings]:
        """Of every assignment, unless one is named."""
        return [self.settings_of(name)] if name else list(self.settings.assignments.values())

    def assignment_for(
        self, settings: AssignmentSettings, student_id: str | None = None
    ) -> Assignment:
        """What a student is set. Cell ids and points are the same for everyone."""
        if settings.families:
            from collatelab.course.exams.paper import draw_exam, exam_lesson

            name, seed = settings.name, settings.contract_seed
            drawn = draw_exam(name, settings.families, seed, student_id)
            return exam_lesson(name, drawn, student_id)
        if settings.name not in self._lessons:
            raise UserError(
                f"{self.root / SETTINGS}: [assignments.{settings.name}] names no lesson. "
                f"The lessons are: {', '.join(self._lessons)}."
            )
        return self._lessons[settings.name]

    @cached_property
    def _lessons(self) -> dict[str, Assignment]:
        return catalog.lessons()

    @cached_property
    def roster(self) -> list[Student]:
        return read_roster(self.root / ROSTER) if (self.root / ROSTER).exists() else []

    def owns(self, path: Path) -> bool:
        """Whether writing there would destroy something that the class needs."""
        names = [SETTINGS, ROSTER, "gradebook.db", "nbgrader_config.py"]
        names += ["submitted", "replaced", "records"]
        return any(path.resolve().is_relative_to(self.root / name) for name in names)

    @property
    def gradebook(self) -> Path:
        return self.root / "gradebook.db"

    def source(self, settings: AssignmentSettings) -> Path:
        return self.root / "source" / settings.name / f"{settings.name}.ipynb"

    def place(self, step: str, settings: AssignmentSettings, student_id: str) -> Path:
        """A student's folder in submitted/, autograded/, feedback/ or replaced/."""
        return self.root / step / student_id / settings.name

    def senders(self, settings: AssignmentSettings) -> list[str]:
        """The students with a folder in submitted/, however it came there."""
        found = self.root.glob(f"submitted/*/{settings.name}")
        return sorted(p.parent.name for p in found if p.is_dir() and p.parent.name[0] != ".")

    def records(self, settings: AssignmentSettings) -> Path:
        return self.root / "records" / settings.name

    def results(self, settings: AssignmentSettings) -> ResultStore:
        """By student."""
        return ResultStore(self.records(settings) / "results")


def write_if_changed(path: Path, text: str) -> None:
    data = text.encode("utf-8", "backslashreplace")
    if not path.is_file() or path.read_bytes() != data:
        write_whole(path, data)
