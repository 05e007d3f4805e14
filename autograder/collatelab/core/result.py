"""Verdicts, as frozen data. Every report is a view of these."""

from dataclasses import dataclass, replace
from typing import Literal

ExerciseStatus = Literal["passed", "failed", "error", "timeout", "crashed", "missing"]
SubmissionStatus = Literal["graded", "unreadable", "ungraded"]
Credit = Literal["ideas", "all-or-nothing", "fields"]
# Where an answer that is not right stands under the "ideas" rule.
Band = Literal["slip", "misses", "no-work", "zero"]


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
class ClauseResult:
    words: str
    is_point: bool
    # "follows" is a clause that fails only where another, which was charged, fails too.
    state: Literal["kept", "broken", "follows"]


@dataclass(frozen=True)
class NamedMistake:
    name: str
    explanation: str
    is_convention: bool = False


@dataclass(frozen=True)
class CodeLine:
    number: int
    text: str
    remark: str = ""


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
    named: tuple[NamedMistake, ...] = ()  # the costliest first
    is_lead_named: bool = True  # False if the fault that cost most is none of those
    symptom: str | None = None
    condition: str | None = None
    passing_call: str | None = None
    line: CodeLine | None = None  # its remark says why it is marked
    trace: tuple[CodeLine, ...] = ()  # each remark gives the values that the line made
    band: Band | None = None
    clauses: tuple[ClauseResult, ...] = ()
    fields_score: float | None = None  # None where `score` stands under every rule
    # If right answers stood in for those that it calls: the verdict on the code as it is.
    unaided: "ExerciseResult | None" = None

    @property
    def as_written(self) -> "ExerciseResult":
        return self if self.unaided is None else self.unaided

    @property
    def explanations(self) -> tuple[NamedMistake, ...]:
        """A result of release 0.1 has only the one mistake."""
        if self.named or self.mistake is None:
            return self.named
        return (NamedMistake(self.mistake, self.message, self.is_convention),)

    @property
    def mistakes(self) -> list[str]:
        return [each.name for each in self.explanations]

    def under(self, credit: Credit) -> "ExerciseResult":
        """The judge scores by "ideas". The other rules need no code to be run again."""
        if credit == "ideas":
            return self
        if credit == "all-or-nothing":
            return replace(self, score=self.score if self.passed else 0.0, band=None)
        own = replace(self.as_written, code=self.code)
        score = own.score if own.fields_score is None else own.fields_score
        return replace(own, score=score, band=None, clauses=())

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
    review: tuple[str, ...] = ()  # why a person should look

    @property
    def score(self) -> float | None:
        if self.status != "graded":
            return None
        return round(sum(exercise.score for exercise in self.exercises), 2)

    def under(self, credit: Credit) -> "SubmissionResult":
        return replace(self, exercises=tuple(each.under(credit) for each in self.exercises))


def not_attempted(exercise_id: str, points: float) -> ExerciseResult:
    return ExerciseResult(exercise_id, "missing", 0.0, points, "Not attempted yet.")
