"""`hint` and `solution`."""

import sys
from collections import Counter

from collatelab.learn.guide import exercise_id, guide
from collatelab.learn.screen import say

_hints_asked: Counter[str] = Counter()


def hint(exercise: object) -> None:
    """Show the next hint, as in `hint("pad_batch")`. The last one is nearly the answer."""
    name = exercise_id(exercise, sys._getframe(1).f_globals)
    hints, closing = guide().hints(name)
    _hints_asked[name] += 1
    shown = min(_hints_asked[name], len(hints))
    # Earlier hints are repeated, since running the cell again has just cleared them.
    lines = [f"{number}. {text}" for number, text in enumerate(hints[:shown], 1)]
    lines.append("Run this again for the next hint." if shown < len(hints) else closing)
    say("calm", f"{name}: hint {shown} of {len(hints)}" if hints else f"{name}: no hints", lines)


def solution(exercise: object) -> None:
    """Show an idiomatic answer, and why. A lesson's name shows its written question's answer."""
    guide().solution(exercise_id(exercise, sys._getframe(1).f_globals))
