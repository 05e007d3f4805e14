"""Run an answer on cases, and carry on past a hang or a crash on a rare one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from collatelab.core.values.plain import Raised
from collatelab.course.exercise import Manner
from collatelab.judge.cases import Case
from collatelab.judge.faults import Faults, faults
from collatelab.runtime.observe import Observation, Request
from collatelab.runtime.stopped import Stopped

# Runs the answer, wherever it lives. Raises Stopped if it does not finish.
Runner = Callable[[Request], list[Observation]]
Check = tuple[Case, str]  # one field of one case

MANNERS: dict[Manner, str] = {
    "inputs": "inputs unchanged",
    "buffer": "earlier results unchanged",
    "state": "no memory of earlier calls",
}
# Each one may cost a whole time limit.
_MOST_STOPS = 3


@dataclass(frozen=True)
class Outcome:
    """What the answer did on one case."""

    case: Case
    seen: Observation
    faults: Faults
    stop: Stopped | None = None

    def side_effect(self, manner: Manner) -> str:
        seen = self.seen
        return {
            "inputs": seen.changed_input,
            "buffer": seen.changed_later,
            "state": seen.changed_on_repeat,
        }[manner]


class Unfinished(Exception):
    """There is too little to judge the answer by."""

    def __init__(self, stop: Stopped, case: Case | None) -> None:
        self.stop, self.case = stop, case


def run_cases(runner: Runner, cases: Sequence[Case]) -> list[Outcome]:
    if not cases:
        return []
    seen = runner(Request(tuple(case.trial for case in cases), tuple(cases[0].exercise.forbids)))
    return [Outcome(c, s, faults(c, s.output)) for c, s in zip(cases, seen, strict=True)]


def run_past_stops(
    runner: Runner, cases: Sequence[Case], is_ordinary: Callable[[Case], bool]
) -> list[Outcome]:
    """A stop fails its case as an exception would, and the rare cases of its group are not run."""
    stopped: list[Outcome] = []
    while True:
        try:
            return run_cases(runner, cases) + stopped
        except Stopped as stop:
            case = None if stop.position is None else cases[stop.position]
            if case is None or is_ordinary(case) or len(stopped) == _MOST_STOPS:
                raise Unfinished(stop, case) from None
            error = Raised(("Stopped",), str(stop))
            stopped.append(Outcome(case, Observation(error), faults(case, error), stop))
            cases = [each for each in cases if each.group is not case.group or is_ordinary(each)]
