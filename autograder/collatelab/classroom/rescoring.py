"""Who moved when the points or the policy changed. It waits on disk until a command has said it."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from collatelab.grading.versioned import read_versioned, write_versioned
from collatelab.report.changes import Regrade, Scores, change_lines

FORMAT = 1


@dataclass(frozen=True)
class Scored:
    work: str  # a digest of what was graded
    policy: str  # a digest of the settings that turned its verdicts into these scores
    scores: Scores


@dataclass(frozen=True)
class _Ledger:
    latest: dict[str, Scored] = field(default_factory=dict)  # by student
    untold: dict[str, Scores] = field(default_factory=dict)  # from before a change


@dataclass(frozen=True)
class Rescoring:
    path: Path
    ledger: _Ledger

    @classmethod
    def noted(cls, path: Path, now: dict[str, Scored]) -> "Rescoring":
        """Keep today's scores, and the earlier ones of whoever has a new policy."""
        old = _Ledger()
        with contextlib.suppress(FileNotFoundError, ValueError):
            old = read_versioned(path, {FORMAT: _Ledger})
        rescored = {
            student: then.scores
            for student, then in old.latest.items()
            if student in now
            if then.work == now[student].work and then.policy != now[student].policy
        }
        ledger = _Ledger(old.latest | now, rescored | old.untold)
        if ledger != old:
            write_versioned(path, FORMAT, ledger)
        return cls(path, ledger)

    def take_lines(self) -> Iterator[str]:
        """They are forgotten once they have been taken."""
        if not self.ledger.untold:
            return
        latest = self.ledger.latest
        both = {s: Regrade(old, latest[s].scores) for s, old in self.ledger.untold.items()}
        moved = {student: _comparable(each) for student, each in both.items()}
        lines = list(change_lines(moved))[1:]
        yield f"Scores that the new points or policy changed: {len(lines) or 'none'}."
        yield from lines
        write_versioned(self.path, FORMAT, replace(self.ledger, untold={}))


def _comparable(change: Regrade) -> Regrade:
    """A part that comes or goes with no points moves nobody."""
    zeros = dict.fromkeys(change.before | change.after, 0.0)
    return Regrade(zeros | change.before, zeros | change.after)
