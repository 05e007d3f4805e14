"""Choose the failure to show, make it small, and describe it."""

import itertools
from collections.abc import Callable, Sequence

from collatelab.core.result import Evidence
from collatelab.core.values.excerpt import excerpt, excerpts
from collatelab.core.values.plain import Raised
from collatelab.core.values.text import clip
from collatelab.judge.cases import BrokenKey, Case, make_case
from collatelab.judge.scoring import Outcome

SHORT_CALL = 160
LONGEST_CALL = 4000
_SHRINK_ROUNDS = 30
_CANDIDATES_PER_ROUND = 24


def smallest(outcomes: Sequence[Outcome]) -> Outcome:
    """The shortest call. A short basic case beats a still shorter oddity, such as an empty one."""

    def rank(outcome: Outcome) -> tuple[bool, int]:
        case = outcome.case
        is_basic = case.group is case.exercise.groups[0] and len(case.paste) <= SHORT_CALL
        return not is_basic, len(case.paste)

    return min(outcomes, key=rank)


def shrink(outcome: Outcome, field: str, run: Callable[[Sequence[Case]], list[Outcome]]) -> Outcome:
    """Try ever smaller inputs for as long as one of them fails in the same way."""
    case = outcome.case
    if case.group.probe or case.group.properties or case.call.raises or case.call.paste:
        return outcome
    for _ in range(_SHRINK_ROUNDS):
        if len(outcome.case.paste) <= SHORT_CALL // 2:
            break
        calls = itertools.islice(case.exercise.shrink(outcome.case.call), _CANDIDATES_PER_ROUND)
        candidates = [make_case(case.exercise, case.group, c) for c in calls]
        alike = [
            smaller
            for smaller in run([candidate for candidate in candidates if _is_allowed(candidate)])
            if field in smaller.faults
            and type(smaller.seen.output) is type(outcome.seen.output)
            and len(smaller.case.paste) < len(outcome.case.paste)
        ]
        if not alike:
            break
        outcome = min(alike, key=lambda smaller: len(smaller.case.paste))
    return outcome


def call_text(case: Case) -> str:
    return clip(case.paste, LONGEST_CALL)


def evidence_of(outcome: Outcome, field: str) -> Evidence:
    case, fault = outcome.case, outcome.faults[field]
    call, printed = call_text(case), outcome.seen.printed
    if isinstance(fault.got, Raised):
        # Inside a probe, the place says which step raised.
        step = "" if fault.got is outcome.seen.output else f"{fault.place} {fault.reason}."
        traceback = fault.got.traceback
        return Evidence(call, "" if case.group.properties else step, (), traceback, printed)
    if case.group.properties and not case.call.raises:
        return Evidence(call, clip(fault.reason, 600), (excerpt("yours", fault.got),), "", printed)
    sentence = clip(f"{fault.place} {fault.reason}.", 600)
    return Evidence(call, sentence, excerpts(fault, case.exercise.tolerance), "", printed)


def _is_allowed(case: Case) -> bool:
    try:
        return not isinstance(case.expected, Raised)
    except BrokenKey:
        return False
