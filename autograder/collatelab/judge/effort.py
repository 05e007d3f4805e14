"""Whether an answer that misses the point has done any work on it."""

from collections.abc import Sequence

import numpy as np

from collatelab.core.values.alignment import as_array
from collatelab.core.values.compare import first_difference
from collatelab.core.values.plain import Array, Plain, Raised, Record, freeze, parts_of
from collatelab.course.exercise import Clause
from collatelab.judge.alignment import read_fields
from collatelab.judge.cases import Case
from collatelab.judge.faults import expected_fields, field_names
from collatelab.judge.field_credit import telling_fields
from collatelab.judge.outcomes import Outcome
from collatelab.judge.relations import compared, differs_only_in_form


def is_constant(basics: Sequence[Outcome]) -> bool:
    first = basics[0].seen.output
    return all(first_difference(first, other.seen.output) is None for other in basics[1:])


def share_of_basics(basics: Sequence[Outcome]) -> float:
    """Of the fields that a constant cannot get right, the share that are right."""
    telling = telling_fields([outcome.case for outcome in basics])
    return sum(all(_is_right(o, name) for o in basics) for name in telling) / max(len(telling), 1)


def does_no_work(point: Clause, ordinary: Sequence[Outcome]) -> bool:
    """Each field of this clause is junk. One right case is allowed, for a replay of the example."""
    own = [outcome for outcome in ordinary if outcome.case.group.name in point.groups]
    names = {n for outcome in own for n in field_names(outcome.case) if n in (point.fields or [n])}
    for name in names:
        having = [outcome for outcome in own if name in field_names(outcome.case)]
        wrong = [outcome for outcome in having if not _is_right(outcome, name)]
        earned = [o for o in having if _is_right(o, name) and not _is_free(o.case, name)]
        is_junk = all(_is_junk(outcome, name) for outcome in wrong) or _is_fixed(wrong, name)
        if not wrong or not is_junk or len(earned) > (len(wrong) > 1):
            return False
    return bool(names)


def shows_work(point: Clause, outcomes: Sequence[Outcome]) -> bool:
    """It is right on some case where junk would not be, or in half of its cells."""
    cells, right = 0, 0
    for outcome in outcomes:
        case = outcome.case
        if case.group.properties and case.is_basic and field_names(case)[0] not in outcome.faults:
            return True
        for name in () if case.group.properties else field_names(case):
            if name not in (point.fields or [name]) or _is_free(case, name):
                continue
            if _is_right(outcome, name):
                return True
            for pair in compared(case, case.expected, outcome.seen.output, name)[1]:
                if case.group.name in point.groups:
                    cells += pair.want.size if pair.are_arrays else 1
                    right += int((~pair.wrong).sum()) if pair.are_one_shape else 0
    return 2 * right >= cells > 0


def passed_through(case: Case, name: str) -> list[Plain]:
    """What an answer could return for this field without touching it."""
    given = list(case.arguments.values())
    for batch in [value for value in given if isinstance(value, list) and value]:
        if all(isinstance(sample, dict) and name in sample for sample in batch):
            given.append([sample[name] for sample in batch])
    return [freeze(value) for value in given if hasattr(value, "__len__")]


def _is_right(outcome: Outcome, name: str) -> bool:
    return name not in outcome.faults or differs_only_in_form(
        outcome.case, outcome.seen.output, name
    )


def _is_free(case: Case, name: str) -> bool:
    return not case.group.properties and _is_trivial(case, name, expected_fields(case)[name])


def _is_junk(outcome: Outcome, name: str) -> bool:
    if outcome.case.group.properties:
        return _is_blank(outcome.seen.output)
    return _is_trivial(outcome.case, name, _value(outcome, name))


def _is_trivial(case: Case, name: str, value: Plain) -> bool:
    if isinstance(value, bool):  # a probe's own verdict on the answer
        return False
    inputs = passed_through(case, name)
    return _is_blank(value) or any(first_difference(given, value) is None for given in inputs)


def _is_blank(value: Plain) -> bool:
    """Nothing, or one value throughout. A mask of ones is a wrong answer, and not a blank one."""
    if value is None or isinstance(value, Raised):
        return True
    holders = dict | list | tuple | Record | Raised | None
    parts = [part for part in parts_of(value) if not isinstance(part, holders)]
    # An image's mode says nothing of its content.
    arrays = [as_array(part) for part in parts if part not in ("", "RGB")]
    if any(array is None for array in arrays):
        return False
    numbers = np.concatenate([np.zeros(0), *(np.ravel(a).real for a in arrays if a is not None)])
    distinct = np.unique(numbers)
    is_fill = isinstance(value, Array) and numbers.size > 2 and distinct[0] != 1
    return not distinct.any() or (len(distinct) == 1 and is_fill)


def _is_fixed(wrong: Sequence[Outcome], name: str) -> bool:
    if len(wrong) < 3 or any(outcome.case.group.properties for outcome in wrong):
        return False
    first, *others = (_value(outcome, name) for outcome in wrong)
    return not isinstance(first, bool) and all(not first_difference(first, v) for v in others)


def _value(outcome: Outcome, name: str) -> Plain:
    return read_fields(outcome.case, outcome.seen.output)[0].get(name)
