"""The "ideas" rule: a score says how much of the exercise's point the answer has."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from collatelab.core.result import Band, ClauseResult
from collatelab.core.values.plain import Raised
from collatelab.course.exercise import Clause, Exercise, Manner
from collatelab.judge.cases import Case
from collatelab.judge.clauses import FORM, NO_SIDE_EFFECTS, Gravity, Rubric
from collatelab.judge.diagnosis import Diagnosis, Finding
from collatelab.judge.effort import does_no_work, is_constant, share_of_basics, shows_work
from collatelab.judge.outcomes import Check, Outcome
from collatelab.judge.relations import differs_only_in_form

# The least and the most that each band earns.
BANDS: dict[Band, tuple[float, float]] = {
    "slip": (0.6, 0.9),
    "misses": (0.15, 0.4),
    "no-work": (0.0, 0.15),
    "zero": (0.0, 0.0),
}
_SLIP_COST, _ORDINARY_COST, _COST_OF_ANOTHER = 0.1, 0.25, 0.05
# Relations that an exam's contracts differ by, as its named conventions do.
_CONVENTIONS = ("dimensions-swapped", "mask-inverted")


@dataclass(frozen=True, eq=False)
class Charge:
    """One fault, charged to the gravest clause that it breaks."""

    gravity: Gravity
    clause: Clause
    checks: tuple[Check, ...] = ()
    finding: Finding | None = None
    manner: Manner | None = None


@dataclass(frozen=True)
class Award:
    band: Band
    share: float
    charges: tuple[Charge, ...]  # the costliest first
    clauses: tuple[ClauseResult, ...]


def award(
    exercise: Exercise, rubric: Rubric, outcomes: Sequence[Outcome], diagnosis: Diagnosis
) -> Award:
    charges = _named(exercise, rubric, diagnosis) + _unnamed(rubric, outcomes, diagnosis)
    charges += [
        Charge(Gravity.SLIP, NO_SIDE_EFFECTS, manner=manner)
        for manner in exercise.manners
        if any(outcome.side_effect(manner) for outcome in outcomes)
    ]
    charges.sort(key=lambda charge: (-charge.gravity, not charge.finding, -len(charge.checks)))
    band, share = _band(rubric, outcomes, charges)
    return Award(
        band,
        0.0 if exercise.all_or_nothing else share,
        (*charges,),
        _clause_results(rubric, outcomes, charges),
    )


def _band(rubric: Rubric, outcomes: Sequence[Outcome], charges: list[Charge]) -> tuple[Band, float]:
    broken = {charge.clause: charge.gravity for charge in reversed(charges)}
    ordinary = [outcome for outcome in outcomes if rubric.is_ordinary(outcome.case)]
    basics = [outcome for outcome in ordinary if outcome.case.is_basic]
    # An error on all the basics is no constant, if other ordinary data gets a result.
    alike = ordinary if isinstance(basics[0].seen.output, Raised) else basics
    if any(outcome.faults for outcome in basics) and len(basics) > 1 and is_constant(alike):
        return "zero", 0.0
    missed = [charge for charge in charges if charge.gravity == Gravity.POINT]
    if not missed:
        cost = sum(_SLIP_COST if g == Gravity.SLIP else _ORDINARY_COST for g in broken.values())
        named = Counter(c.clause for c in charges if c.finding and c.finding.mistake)
        cost += _COST_OF_ANOTHER * (named.total() - len(named))
        return "slip", max(1 - cost, BANDS["slip"][0])
    mistakes = [charge.finding.mistake for charge in missed if charge.finding]
    is_baseline = any(mistake and mistake.band == "no-work" for mistake in mistakes)
    if is_baseline or any(does_no_work(charge.clause, ordinary) for charge in missed):
        share = BANDS["no-work"][1] * share_of_basics(basics)
        return "no-work" if share else "zero", share
    least, most = BANDS["misses"]
    if not all(charge.finding or shows_work(charge.clause, outcomes) for charge in missed):
        return "misses", least
    return "misses", max(most - _COST_OF_ANOTHER * (len(broken) - 1), least)


def _named(exercise: Exercise, rubric: Rubric, diagnosis: Diagnosis) -> list[Charge]:
    conventions = [
        finding
        for finding in diagnosis.findings
        if finding.named.is_convention or finding.named.name in _CONVENTIONS
    ]
    limit = exercise.most_conventions
    unforgiven = conventions if limit is not None and len(conventions) > limit else []
    return [
        _gravest(rubric, {c: form and f not in unforgiven for c, form in f.checks.items()}, f)
        for f in diagnosis.findings
    ]


def _unnamed(rubric: Rubric, outcomes: Sequence[Outcome], diagnosis: Diagnosis) -> list[Charge]:
    """A fault for each field, except that fields which fail together are taken for one fault."""
    outputs = {outcome.case: outcome.seen.output for outcome in outcomes}
    by_field: dict[str, list[Case]] = defaultdict(list)
    for case, name in diagnosis.unexplained:
        by_field["" if isinstance(outputs[case], Raised) else name].append(case)
    together: dict[object, dict[Check, bool]] = defaultdict(dict)
    for case, name in diagnosis.unexplained:
        key = "" if isinstance(outputs[case], Raised) else name
        cases = frozenset(by_field[key])
        # Two fields that are always wrong need not have one cause.
        fault = key if len(cases) == len(outputs) else cases
        together[fault][case, name] = differs_only_in_form(case, outputs[case], name)
    return [_gravest(rubric, checks) for checks in together.values()]


def _gravest(rubric: Rubric, checks: dict[Check, bool], finding: Finding | None = None) -> Charge:
    broken = [rubric.broken_by(check, is_form) for check, is_form in checks.items()]
    gravity, clause = max(broken, key=lambda each: each[0])
    return Charge(gravity, clause, tuple(checks), finding)


def _clause_results(
    rubric: Rubric, outcomes: Sequence[Outcome], charges: Sequence[Charge]
) -> tuple[ClauseResult, ...]:
    charged = [charge.clause for charge in charges]
    touched = {
        rubric.broken_by((outcome.case, name))[1] for outcome in outcomes for name in outcome.faults
    }
    is_missed = any(charge.gravity == Gravity.POINT for charge in charges)
    # A point's words still hold of a list or another dtype, but not of another convention.
    untrue = {
        name
        for charge in charges
        if charge.clause is not FORM or (charge.finding and not _keeps_the_words(charge.finding))
        for _, name in charge.checks
    }
    results = []
    for clause in dict.fromkeys([*rubric.points, *rubric.others, *charged]):
        follows = clause in touched
        if clause.is_point:
            follows = is_missed or bool(untrue.intersection(clause.fields or untrue))
        state = "broken" if clause in charged else "follows" if follows else "kept"
        results.append(ClauseResult(clause.words, clause.is_point, state))  # type: ignore[arg-type]
    return tuple(results)


def _keeps_the_words(finding: Finding) -> bool:
    mistake = finding.mistake
    is_convention = finding.named.is_convention or finding.named.name in _CONVENTIONS
    return not is_convention and not (mistake and mistake.is_form)
