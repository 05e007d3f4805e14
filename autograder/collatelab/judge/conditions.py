"""When it fails: a feature that the failing cases share, confirmed by taking it out."""

from collections.abc import Sequence
from dataclasses import dataclass

from collatelab.course.exercise import Feature
from collatelab.judge.cases import Case
from collatelab.judge.features import features_of
from collatelab.judge.outcomes import Outcome, Runner, run_cases
from collatelab.judge.shrinking import is_in_contract

_MOST_TRIED = 4
_MOST_WITNESSES, _LARGEST_WITNESS = 2, 4000  # bytes
# Of the cases that have a feature, this share must fail, or it explains too little.
_LEAST_FAILING = 0.5


@dataclass(frozen=True)
class Condition:
    words: str  # completes "It fails only when ..."
    passing: Case


def condition_of(
    shown: Case, failing: Sequence[Case], outcomes: Sequence[Outcome], runner: Runner
) -> Condition | None:
    """`failing` are the cases with the fault that `shown` has."""
    if shown.call.paste or shown.group.slow:
        return None  # a changed call could not be written out, or would start processes
    passing = [o.case for o in outcomes if not o.faults and o.case.group.probe is shown.group.probe]
    ranked = []
    for feature in features_of(shown):
        if _holds(feature, shown) and all(_holds(feature, case) for case in failing):
            spared = sum(_holds(feature, case) for case in passing)
            if len(failing) >= _LEAST_FAILING * (len(failing) + spared):
                ranked.append((spared, feature))
    small = [c for c in failing if c is not shown and len(c.trial.packed) < _LARGEST_WITNESS]
    witnesses = small[-_MOST_WITNESSES:]
    for _, feature in sorted(ranked, key=lambda each: each[0])[:_MOST_TRIED]:
        # Taking it out changes other things too, so it must cure other failing cases as well.
        cases = _without(feature, shown)
        others = [case for other in witnesses if cases for case in _without(feature, other)]
        if cases and not any(outcome.faults for outcome in run_cases(runner, cases + others)):
            return Condition(feature.words, min(cases, key=lambda case: len(case.paste)))
    return None


def _holds(feature: Feature, case: Case) -> bool:
    try:
        return feature.holds(case.arguments)
    except Exception:
        return False


def _without(feature: Feature, shown: Case) -> list[Case]:
    try:
        cases = [shown.with_arguments(changes) for changes in feature.without(shown.arguments)]
        cases = [case for case in cases if case.paste and not _holds(feature, case)]
    except Exception:
        return []
    return list(filter(is_in_contract, cases))
