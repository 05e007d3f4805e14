"""Where every student stands in one assignment. Exports and pages are views of this."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from collatelab.classroom.deadlines import Lateness
from collatelab.classroom.hand_ins import HandIn
from collatelab.classroom.late_work import SlipDays
from collatelab.classroom.lms import Student
from collatelab.classroom.rescoring import Rescoring
from collatelab.classroom.scoring import Part, late_penalty, question_name
from collatelab.classroom.settings import AssignmentSettings
from collatelab.course.assignment import Assignment
from collatelab.course.fingerprints import release
from collatelab.grading.store import StoredResult
from collatelab.learn.cards.words import points

Status = Literal["graded", "unreadable", "ungraded", "stale", "ambiguous", "missing"]

MAY_OWN_A_FILE = "an unmatched file may be theirs"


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
    parts: tuple[Part, ...] = ()  # likewise
    slip_days: SlipDays = field(default_factory=SlipDays)
    is_flagged: bool = False
    open_until: datetime | None = None  # the deadline, moved by all the slip days that are left

    @property
    def penalty(self) -> float:
        return late_penalty(self.earned or 0, self.lateness.percent)

    @property
    def score(self) -> float | None:
        return None if self.earned is None else round(self.earned - self.penalty, 2)

    @property
    def awaits_marking(self) -> bool:
        unmarked = (part for part in self.parts if part.is_question and part.points is None)
        return self.status == "graded" and any(unmarked)

    @property
    def comments(self) -> str:
        """As they were typed, each after the name of its part."""
        return "\n".join(f"{part.title}: {part.comment}" for part in self.parts if part.comment)

    @property
    def concerns(self) -> list[str]:
        """Why a person should look at a score, written answers apart."""
        if self.status != "graded" or self.stored is None:
            return []
        found = [*self.stored.result.review, *filter(None, [self.lateness.doubt])]
        found += [concern for part in self.parts for concern in part.concerns]
        # A bonus is meant to take a score above the maximum.
        out_of = round(sum(part.mark.out_of for part in self.parts if not part.is_bonus), 2)
        bonus = sum(min(p.points or 0, p.mark.out_of) for p in self.parts if p.is_bonus)
        if round((self.score or 0) - bonus, 2) > out_of:
            found.append(
                f"The score, {points(self.score)}, is above the maximum, {points(out_of)}."
            )
        exercises = self.stored.result.exercises
        if exercises and all(exercise.status == "missing" for exercise in exercises):
            found.append("Nothing was attempted. It may be the wrong copy of the notebook.")
        if self.is_flagged:
            found.append("Flagged in formgrader.")
        return found


@dataclass(frozen=True)
class Sheet:
    settings: AssignmentSettings
    assignment: Assignment
    rows: list[SheetRow]
    unmatched: dict[str, str]  # file: cause
    warnings: list[str]
    rescoring: Rescoring

    @property
    def max_score(self) -> float:
        written = self.settings.question_points * len(self.assignment.questions)
        return round(self.assignment.max_score + written, 6)

    @property
    def part_names(self) -> list[str]:
        questions = self.assignment.questions if self.settings.question_points else []
        return [*self.assignment.points, *(question_name(cell.id) for cell in questions)]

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
