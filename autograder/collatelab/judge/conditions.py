"""When it fails: a feature that the failing cases share, confirmed by taking it out."""

from collections.abc import Sequence
from dataclasses import dataclass

from collatelab.core.values.plain import Raised, errors_in
from collatelab.core.values.relations import related
from collatelab.course.exercise import Feature
from collatelab.judge.cases import Case
from collatelab.judge.credit import Charge
from collatelab.judge.faults import field_names
from collatelab.judge.features import features_of
from collatelab.judge.outcomes import Outcome, Runner, run_cases
from collatelab.judge.prediction import predicted
from collatelab.judge.recent import Recent
from collatelab.judge.relations import compared
from collatelab.judge.shrinking import is_in_contract

_MOST_TRIED = 4
_MOST_WITNESSES, _LARGEST_WITNESS = 5, 4000  # bytes
# Of the cases that have a feature, this share must fail, or it explains too little.
_LEAST_FAILING = 0.5

_changed: Recent[list[Case]] = Recent(256)


@dataclass(frozen=True)
class Condition:
    words: str  # completes "It fails only when ..."
    passing: Case | None  # None if the calls without the feature still show another fault


def condition_of(
    shown: Case,
    fault: Charge,
    others: Sequence[Charge],
    outcomes: Sequence[Outcome],
    runner: Runner,
) -> Condition | None:
    """`shown` has the fault. `others` are the answer's other faults."""
    if shown.call.paste or shown.group.slow:
        return None  # a changed call could not be written out, or would start processes
    failing, names = list(dict(fault.checks)), {name for _, name in fault.checks}
    clear = [
        outcome.case
        for outcome in outcomes
        if outcome.case not in failing
        and outcome.case.group.probe is shown.group.probe
        and not names.isdisjoint(field_names(outcome.case))
        and not (outcome.faults and isinstance(outcome.seen.output, Raised))
    ]
    ranked = []
    for feature in features_of(shown, [outcome.case for outcome in outcomes]):
        if _holds(feature, shown) and all(_holds(feature, case) for case in failing):
            spared = sum(_holds(feature, case) for case in clear)
            if len(failing) >= _LEAST_FAILING * (len(failing) + spared):
                ranked.append((spared, feature))
    small = [c for c in failing if c is not shown and len(c.trial.packed) < _LARGEST_WITNESS]
    # The more they differ, the likelier one is to show that the feature is not the cause.
    kinds = {(c.group, len(c.call.args), *c.call.kwargs): c for c in small}
    witnesses = list(dict.fromkeys([*kinds.values(), *small[-2:]]))[:_MOST_WITNESSES]
    for _, feature in sorted(ranked, key=lambda each: each[0])[:_MOST_TRIED]:
        # Taking it out changes other things too, so it must cure other failing cases as well.
        cases = _without(feature, shown)
        more = [case for other in witnesses if cases for case in _without(feature, other)]
        tried = run_cases(runner, cases + more)
        if tried and all(_is_cured(outcome, fault, others) for outcome in tried):
            passing = [o.case for o in tried[: len(cases)] if _passes(o)]
            return Condition(feature.words, min(passing, key=lambda c: len(c.paste), default=None))
    return None


def _passes(outcome: Outcome) -> bool:
    return not outcome.faults and not any(map(outcome.side_effect, outcome.case.exercise.manners))


def _is_cured(outcome: Outcome, fault: Charge, others: Sequence[Charge]) -> bool:
    """Whatever is still wrong is the doing of the other faults."""
    own = {name for _, name in fault.checks}
    theirs = {name for other in others for _, name in other.checks}
    return all(
        name in theirs
        and not isinstance(difference.got, Raised)
        and (name not in own or _is_reproduced(outcome, name, others))
        for name, difference in outcome.faults.items()
    )


def _is_reproduced(outcome: Outcome, name: str, charges: Sequence[Charge]) -> bool:
    if outcome.case.group.properties:
        return False
    findings = [charge.finding for charge in charges if charge.finding]
    theirs = predicted(outcome.case, [each.mistake for each in findings if each.mistake])
    relations, pairs = compared(outcome.case, theirs, outcome.seen.output, name)
    found = related(pairs, least=1)
    names = {relation.name for relation in [*relations, *found.values()]}
    return len(found) == len(pairs) and names <= {each.named.name for each in findings}


def _holds(feature: Feature, case: Case) -> bool:
    try:
        return feature.holds(case.arguments)
    except Exception:
        return False


def _without(feature: Feature, shown: Case) -> list[Case]:
    if (cases := _changed.get((feature.words, shown))) is None:
        cases = _changed.put((feature.words, shown), _changes_of(feature, shown))
    return cases


def _changes_of(feature: Feature, shown: Case) -> list[Case]:
    try:
        cases = [shown.with_arguments(changes) for changes in feature.without(shown.arguments)]
        cases = [case for case in cases if case.paste and not _holds(feature, case)]
    except Exception:
        return []
    # A call that should now raise no longer reaches the fault, whatever its cause.
    return [case for case in cases if is_in_contract(case) and _errors(case) <= _errors(shown)]


def _errors(case: Case) -> int:
    return len(list(errors_in(case.expected)))
