"""Verdicts, as frozen data. Every report is a view of these."""

from dataclasses import dataclass
from typing import Literal

ExerciseStatus = Literal["passed", "failed", "error", "timeout", "crashed", "missing"]
SubmissionStatus = Literal["graded", "unreadable", "ungraded"]


@dataclass(frozen=True)
class Excerpt:
    """A small grid cut from a value."""

    title: str
    caption: str
    cells: tuple[tuple[str, ...], ...] = ()
    marked: tuple[tuple[int, int], ...] = ()
    row_labels: tuple[str, ...] = ()
    column_labels: tuple[str, ...] = ()
    part: str = ""  # which part of the value the cells are, when they are not all of it


@dataclass(frozen=True)
class Evidence:
    """One failure, in enough detail to reproduce it."""

    call: str = ""
    difference: str = ""
    excerpts: tuple[Excerpt, ...] = ()
    traceback: str = ""
    printed: str = ""


@dataclass(frozen=True)
class GroupResult:
    name: str
    right: tuple[str, ...]
    wrong: tuple[str, ...]


@dataclass(frozen=True)
class ExerciseResult:
    id: str
    status: ExerciseStatus
    score: float
    max_score: float
    message: str
    mistake: str | None = None
    is_convention: bool = False
    evidence: Evidence = Evidence()
    groups: tuple[GroupResult, ...] = ()
    notes: tuple[str, ...] = ()
    code: str = ""

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    def __bool__(self) -> bool:
        return self.passed

    def _ipython_display_(self) -> None:
        """`check` has already drawn the verdict, so a cell that ends in one adds nothing."""


@dataclass(frozen=True)
class SubmissionResult:
    student: str
    file: str
    lesson: str | None
    status: SubmissionStatus
    max_score: float | None = None
    cause: str = ""  # why there is no score
    exercises: tuple[ExerciseResult, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def score(self) -> float | None:
        if self.status != "graded":
            return None
        return round(sum(exercise.score for exercise in self.exercises), 2)


def not_attempted(exercise_id: str, points: float) -> ExerciseResult:
    return ExerciseResult(exercise_id, "missing", 0.0, points, "Not attempted yet.")
