"""Make a failing call as small as it can be while it fails in the same way."""

import itertools
from collections.abc import Callable, Iterable
from functools import lru_cache

from collatelab.core.values.plain import Raised
from collatelab.core.values.shrinking import shrunk
from collatelab.course.exercise import Mistake
from collatelab.judge.cases import BrokenKey, Case, make_case
from collatelab.judge.faults import faults
from collatelab.judge.outcomes import Outcome, Runner, run_cases
from collatelab.judge.prediction import predicted
from collatelab.runtime.errors import attempt

SHORT_CALL = 160
_CANDIDATES_PER_ROUND = 24


def smallest(outcomes: Iterable[Outcome]) -> Outcome:
    """The shortest call. A short basic case beats a still shorter oddity, such as an empty one."""

    def rank(outcome: Outcome) -> tuple[bool, int]:
        length = len(outcome.case.paste)
        return not (outcome.case.is_basic and length <= 2 * SHORT_CALL), length

    return min(outcomes, key=rank)


def shrink(outcome: Outcome, name: str, mistake: Mistake | None, runner: Runner) -> Outcome:
    """`mistake` must still show in the field `name`, so that the call illustrates its words."""

    def shows(case: Case) -> bool:
        return mistake is None or name in faults(case, predicted(case, [mistake]))

    def smaller(failing: Outcome) -> list[Outcome]:
        if len(failing.case.paste) <= SHORT_CALL // 2:
            return []
        tried = run_cases(runner, smaller_cases(failing.case))
        alike = [each for each in tried if _fail_alike(failing, each, name)]
        return sorted(alike, key=lambda each: len(each.case.paste))

    return shrunk(outcome, smaller, lambda each: shows(each.case) and is_in_contract(each.case))


@lru_cache(maxsize=128)  # and so the key's outputs on them, for the next answer that fails there
def smaller_cases(case: Case) -> list[Case]:
    """A property may hold only of large inputs, so such a group shrinks only by its own rule."""
    exercise, group = case.exercise, case.group
    rule = group.shrink or (None if group.properties else exercise.shrink)
    if rule is None or group.slow:
        return []

    def draw() -> list[Case]:
        calls = itertools.islice(rule(case.call), _CANDIDATES_PER_ROUND)
        return [
            make_case(exercise, group, call.raising(kind) if (kind := case.call.raises) else call)
            for call in calls
            if call.paste or not case.call.paste
        ]

    # A rule that was written for the basics may not suit another group's arguments.
    drawn = attempt(draw)
    shorter = _where(lambda each: len(each.paste) < len(case.paste))
    return [] if isinstance(drawn, Raised) else list(filter(is_answerable, filter(shorter, drawn)))


def is_answerable(case: Case) -> bool:
    try:
        return not faults(case, case.output_of(case.exercise.reference))
    except BrokenKey:
        return False


def is_in_contract(case: Case) -> bool:
    """Right answers in other styles agree only on calls that the contract settles."""
    answers = case.exercise.right_answers
    return is_answerable(case) and not any(faults(case, case.output_of(a)) for a in answers)


def _where(test: Callable[[Case], bool]) -> Callable[[Case], bool]:
    return lambda case: attempt(test, case) is True


def _fail_alike(first: Outcome, second: Outcome, name: str) -> bool:
    if name not in second.faults:
        return False
    kinds = [
        [side.types[0] if isinstance(side, Raised) else None for side in (fault.want, fault.got)]
        for fault in (first.faults[name], second.faults[name])
    ]
    return kinds[0] == kinds[1]
