"""A class folder: nbgrader's layout, with our settings, roster and records beside it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from collatelab.classroom.identity import stable_roster
from collatelab.classroom.lms import Student
from collatelab.classroom.names import check_mistakes, with_exercises_found
from collatelab.classroom.settings import (
    AssignmentSettings,
    Settings,
    read_settings,
    settings_file,
)
from collatelab.classroom.validation import nearest
from collatelab.core.errors import UserError
from collatelab.core.files import write_whole
from collatelab.course import catalog
from collatelab.course.assignment import Assignment
from collatelab.course.picks import Selection, picked_assignment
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
        file = settings_file(root.resolve() / SETTINGS)
        folder = cls(root.resolve(), with_exercises_found(settings, file))
        # All of them now, so that no command stops half way through the class.
        for each in folder.all_settings():
            if each.exercises or each.bonus or each.mistakes:
                places = folder.records(each), folder.results(each)
                check_mistakes(each, folder.assignment_for(each), file, *places)
        return folder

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
        key = settings, student_id if settings.families else None
        if key not in self._assignments:
            self._assignments[key] = self._assemble(*key)
        return self._assignments[key]

    def _assemble(self, settings: AssignmentSettings, student_id: str | None) -> Assignment:
        name, whole = settings.name, self._lessons.get(settings.name)
        if settings.families:
            from collatelab.course.exams.paper import draw_exam, exam_lesson

            drawn = draw_exam(name, settings.families, settings.contract_seed, student_id)
            whole = exam_lesson(name, drawn, student_id)
        if whole is None and not settings.exercises:
            advice = nearest(name, self._lessons) or f"The lessons are: {', '.join(self._lessons)}"
            raise settings_file(self.root / SETTINGS).fault(
                ["assignments", name], f"names no lesson, and lists no exercises. {advice}"
            )
        selection = Selection(name, settings.exercises, settings.bonus, settings.introduction)
        return picked_assignment(selection, whole, student_id)

    @cached_property
    def _assignments(self) -> dict[tuple[AssignmentSettings, str | None], Assignment]:
        return {}

    @cached_property
    def _lessons(self) -> dict[str, Assignment]:
        return catalog.lessons()

    @cached_property
    def roster(self) -> list[Student]:
        return stable_roster(self.root / ROSTER)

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
