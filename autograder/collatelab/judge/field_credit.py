"""The "fields" rule: each group earns the share of its fields that are right."""

import math
from collections.abc import Sequence

from collatelab.core.result import GroupResult
from collatelab.core.values.compare import first_difference
from collatelab.course.exercise import Exercise, Group
from collatelab.judge.cases import Case
from collatelab.judge.faults import expected_fields, field_names
from collatelab.judge.outcomes import MANNERS, Outcome

MANNERS_WEIGHT = 1


def group_results(exercise: Exercise, outcomes: Sequence[Outcome]) -> tuple[GroupResult, ...]:
    """One result for each group of cases, then one for good manners."""
    results = []
    for group in exercise.groups:
        own = _of(group, outcomes)
        wrong = dict.fromkeys(name for outcome in own for name in outcome.faults)
        names = dict.fromkeys(name for outcome in own for name in field_names(outcome.case))
        right = tuple(name for name in names if name not in wrong)
        results.append(GroupResult(group.name, right, tuple(wrong)))
    if exercise.manners:
        lacking = [m for m in exercise.manners if any(o.side_effect(m) for o in outcomes)]
        kept = tuple(MANNERS[m] for m in exercise.manners if m not in lacking)
        results.append(GroupResult("good manners", kept, tuple(MANNERS[m] for m in lacking)))
    return tuple(results)


def field_score(
    exercise: Exercise, outcomes: Sequence[Outcome], results: Sequence[GroupResult]
) -> float:
    if not any(result.wrong for result in results):
        return float(exercise.points)
    basics = [outcome.case for outcome in _of(exercise.groups[0], outcomes)]
    if exercise.all_or_nothing or not telling_fields(basics) & set(results[0].right):
        return 0.0

    scored = list(zip(exercise.groups, results))
    all_correct = not any(result.wrong for group, result in scored if not group.last)
    earned = sum(
        group.weight * len(result.right) / len(result.right + result.wrong)
        for group, result in scored
        if all_correct or not group.last
    )
    total = sum(group.weight for group in exercise.groups)
    if exercise.manners:
        earned += 0 if results[-1].wrong else MANNERS_WEIGHT
        total += MANNERS_WEIGHT
    return points_for(exercise, earned / total)


def points_for(exercise: Exercise, share: float) -> float:
    """Rounded down, so that a flawed answer never rounds up to full marks."""
    return math.floor(100 * exercise.points * share + 1e-9) / 100


def telling_fields(cases: Sequence[Case]) -> set[str]:
    """The fields that a constant cannot get right: those that vary, or the first property."""
    if cases[0].group.properties:
        return set(field_names(cases[0])[:1])
    first: dict[str, object] = {}
    varying = set()
    for case in cases:
        for name, value in expected_fields(case).items():
            if first_difference(first.setdefault(name, value), value):
                varying.add(name)
    return varying


def _of(group: Group, outcomes: Sequence[Outcome]) -> list[Outcome]:
    return [outcome for outcome in outcomes if outcome.case.group is group]
