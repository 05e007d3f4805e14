"""Where every student stands in one assignment. Exports and pages are views of this."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from collatelab.classroom.deadlines import Lateness
from collatelab.classroom.gradebook import Entered
from collatelab.classroom.hand_ins import HandIn
from collatelab.classroom.lms import Student
from collatelab.classroom.settings import AssignmentSettings
from collatelab.classroom.source import QUESTION
from collatelab.course.assignment import Assignment
from collatelab.course.fingerprints import release
from collatelab.grading.store import StoredResult
from collatelab.learn.cards.words import points

Status = Literal["graded", "unreadable", "ungraded", "stale", "ambiguous", "missing"]


@dataclass(frozen=True)
class SheetRow:
    student: Student
    status: Status
    cause: str = ""  # why there is no score
    earned: float | None = None  # before any late penalty
    deadline: datetime | None = None
    lateness: Lateness = field(default_factory=Lateness)
    hand_in: HandIn | None = None
    stored: StoredResult | None = None  # only while it is current
    entered: Entered = field(default_factory=Entered)

    @property
    def penalty(self) -> float:
        return round(max(self.earned or 0, 0) * self.lateness.percent / 100, 2)

    @property
    def score(self) -> float | None:
        return None if self.earned is None else round(self.earned - self.penalty, 2)

    @property
    def awaits_marking(self) -> bool:
        mark = self.entered.marks.get(QUESTION)
        return self.status == "graded" and mark is not None and mark.points is None

    @property
    def concerns(self) -> list[str]:
        """Why a person should look at a score, written answers apart."""
        if self.status != "graded" or self.stored is None:
            return []
        found = [self.lateness.doubt] if self.lateness.doubt else []
        for cell, mark in self.entered.marks.items():
            if mark.from_earlier_work:
                found.append(f"The mark by hand for {subject(cell)} was given to earlier work.")
            if mark.manual is not None and not 0 <= mark.manual <= mark.out_of:
                given = f"{points(mark.manual)} of {points(mark.out_of)}"
                found.append(f"The mark by hand for {subject(cell)} is {given}.")
        exercises = self.stored.result.exercises
        if exercises and all(exercise.status == "missing" for exercise in exercises):
            found.append("Nothing was attempted. It may be the wrong copy of the notebook.")
        if self.entered.flagged:
            found.append("Flagged in formgrader.")
        return found


@dataclass(frozen=True)
class Sheet:
    settings: AssignmentSettings
    assignment: Assignment
    rows: list[SheetRow]
    unmatched: dict[str, str]  # file: cause
    warnings: list[str]

    @property
    def max_score(self) -> float:
        return self.assignment.max_score + self.settings.question_points

    @property
    def release_note(self) -> str:
        """Empty if this release gave every score."""
        by_row = [row.stored.releases - {release()} for row in self.having("graded") if row.stored]
        if not any(by_row):
            return ""
        return (
            f"Scores given by Collate Lab {' and '.join(sorted(set().union(*by_row)))} stand "
            f"({sum(map(bool, by_row))}). `collatelab class grade --force` regrades them "
            f"with {release()}."
        )

    def having(self, *statuses: Status) -> list[SheetRow]:
        return [row for row in self.rows if row.status in statuses]

    @property
    def without_score(self) -> list[SheetRow]:
        """Those who sent something, or may have."""
        return self.having("unreadable", "ungraded", "stale", "ambiguous")

    @property
    def awaiting_marks(self) -> list[SheetRow]:
        return [row for row in self.rows if row.awaits_marking]


def subject(cell_id: str) -> str:
    return "the written answer" if cell_id == QUESTION else cell_id.partition("-")[2]
