"""Who was late, and what it costs them once their slip days are spent."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property

from collatelab.classroom.database import Database
from collatelab.classroom.deadlines import Lateness, lateness
from collatelab.classroom.folder import ClassFolder
from collatelab.classroom.gradebook import granted_extensions
from collatelab.classroom.hand_ins import by_id
from collatelab.classroom.settings import AssignmentSettings
from collatelab.classroom.submitted import read_timestamp


@dataclass(frozen=True)
class SlipDays:
    allowed: int = 0  # for the term
    used_earlier: int = 0
    used: int = 0  # on this assignment

    @property
    def left(self) -> int:
        return self.allowed - self.used_earlier - self.used


def hand_in_times(folder: ClassFolder, settings: AssignmentSettings) -> dict[str, datetime]:
    """Without reading anyone's work."""
    given = by_id(folder, settings, "handed_in", settings.handed_in)
    return {
        student: time
        for student in folder.senders(settings)
        if (
            time := given.get(student)
            or read_timestamp(folder.place("submitted", settings, student))
        )
    }


@dataclass(frozen=True)
class LateRules:
    """Those of one assignment."""

    folder: ClassFolder
    settings: AssignmentSettings
    db: Database
    used_earlier: Mapping[str, int] = field(default_factory=dict)  # slip days, by student

    @classmethod
    def of(cls, folder: ClassFolder, settings: AssignmentSettings, db: Database) -> "LateRules":
        """Slip days are never stored: each time, they are spent afresh in order of due date."""
        used: Counter[str] = Counter()
        dated = [each for each in folder.all_settings() if each.due and folder.settings.slip_days]
        for earlier in sorted(dated, key=lambda each: each.due or 0):
            if earlier.name == settings.name:
                break
            rules = cls(folder, earlier, db, used)
            for student, time in hand_in_times(folder, earlier).items():
                used[student] += rules.apply(student, time)[1].used
        return cls(folder, settings, db, used)

    def deadline(self, student: str) -> datetime | None:
        deadline, due = self._extensions.get(student, self.settings.due), self.settings.due
        if deadline and due and student in self._granted:
            return max(deadline, due + self._granted[student])
        return deadline

    def open_until(self, student: str) -> datetime | None:
        """The last moment at which work would lose nothing, with every slip day spent."""
        deadline, late = self.deadline(student), self.settings.late
        left = self.folder.settings.slip_days - self.used_earlier.get(student, 0)
        can_slip = self.settings.due and (late.flat_percent or late.percent_per_day)
        return deadline + timedelta(left) if deadline and can_slip else deadline

    def apply(
        self, student: str, time: datetime | None, marked_late: bool | None = None
    ) -> tuple[Lateness, SlipDays]:
        deadline = self.deadline(student)
        slip = SlipDays(self.folder.settings.slip_days, self.used_earlier.get(student, 0))

        def after(days: int) -> Lateness:
            return lateness(
                self.settings.late,
                deadline and deadline + timedelta(days),
                time,
                marked_late=marked_late,
                extended=student in self._granted or student in self._extensions,
                zone=self.folder.settings.zone,
            )

        late = after(0)
        if not (slip.left and late.percent and self.settings.due):
            return late, slip
        if time is None:
            doubt = (
                "Canvas marks it late, but does not say how late. There are slip days left, so "
                "nothing was taken off and none was spent. Give the time as handed_in."
            )
            return Lateness(0, late.text, doubt), slip
        # The fewest days that give the least penalty, so that none is spent for nothing.
        for days in range(1, slip.left + 1):
            if (percent := after(days).percent) < late.percent:
                late, slip = replace(late, percent=percent), replace(slip, used=days)
            if not percent:
                break
        if slip.used:
            late = replace(late, text=f"{late.text} Slip days used: {slip.used}.")
        return late, slip

    @cached_property
    def _extensions(self) -> dict[str, datetime]:
        return by_id(self.folder, self.settings, "extensions", self.settings.extensions)

    @cached_property
    def _granted(self) -> dict[str, timedelta]:
        return granted_extensions(self.db, self.settings.name)
