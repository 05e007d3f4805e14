"""Who moved when the points or the policy changed. It waits on disk until a command has said it."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from collatelab.classroom.scoring import Part, late_penalty
from collatelab.grading.versioned import read_versioned, write_versioned
from collatelab.report.changes import Regrade, Scores, change_lines

FORMAT = 1


@dataclass(frozen=True)
class Scored:
    work: str  # a digest of what was graded
    policy: str  # a digest of the settings that turned its verdicts into these scores
    automatic: dict[str, float | None]  # by part
    points: Scores
    late_percent: float

    def with_marks_of(self, parts: Sequence[Part]) -> Scores:
        """With today's marks by hand, so that a new mark is not put down to the policy."""
        remarked = (
            replace(part, mark=replace(part.mark, auto=self.automatic[part.name]))
            for part in parts
            if part.name in self.automatic
        )
        scores = self.points | {part.name: part.points or 0.0 for part in remarked}
        penalty = late_penalty(round(sum(scores.values()), 2), self.late_percent)
        return scores | {"late penalty": 0.0 - penalty}


@dataclass(frozen=True)
class _Ledger:
    latest: dict[str, Scored] = field(default_factory=dict)  # by student
    untold: dict[str, Scored] = field(default_factory=dict)  # from before a change


@dataclass(frozen=True)
class Rescoring:
    path: Path
    ledger: _Ledger
    parts: Mapping[str, Sequence[Part]]  # of each student who has a score

    @classmethod
    def noted(
        cls, path: Path, now: dict[str, Scored], parts: Mapping[str, Sequence[Part]]
    ) -> "Rescoring":
        """Keep today's scores, and the earlier ones of whoever has a new policy."""
        old = _Ledger()
        with contextlib.suppress(FileNotFoundError, ValueError):
            old = read_versioned(path, {FORMAT: _Ledger})
        untold = dict(old.untold)
        for student in sorted(now.keys() & old.latest.keys()):
            then, today = old.latest[student], now[student]
            if then.work != today.work:
                untold.pop(student, None)
            elif then.policy != today.policy:
                untold.setdefault(student, then)
            elif student in untold:  # what a regrade has changed since, the regrade tells
                regraded = dict(today.automatic.items() - then.automatic.items())
                before = untold[student]
                untold[student] = replace(before, automatic=before.automatic | regraded)
        ledger = _Ledger(old.latest | now, untold)
        if ledger != old:
            write_versioned(path, FORMAT, ledger)
        return cls(path, ledger, parts)

    def take_lines(self) -> Iterator[str]:
        """They are forgotten once they have been taken."""
        untold = self.ledger.untold
        moved = {student: self._change(student) for student in self.parts if student in untold}
        if not moved:
            return
        lines = list(change_lines(moved))[1:]
        yield f"Scores that the new points or policy changed: {len(lines) or 'none'}."
        yield from lines
        waiting = {student: then for student, then in untold.items() if student not in moved}
        write_versioned(self.path, FORMAT, replace(self.ledger, untold=waiting))

    def _change(self, student: str) -> Regrade:
        both = self.ledger.untold[student], self.ledger.latest[student]
        before, after = (each.with_marks_of(self.parts[student]) for each in both)
        # A part that comes or goes with no points moves nobody.
        zeros = dict.fromkeys(before | after, 0.0)
        return Regrade(zeros | before, zeros | after)
