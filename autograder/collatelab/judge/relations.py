"""How one field of an answer's output stands to the expected one."""

from collatelab.core.values.alignment import Pair, Relation, align
from collatelab.core.values.plain import Plain
from collatelab.core.values.relations import ABSENT, related
from collatelab.core.values.text import clip, source
from collatelab.judge.alignment import read_fields
from collatelab.judge.cases import Case
from collatelab.judge.faults import EXTRA_KEYS, expected_fields, place_of


def compared(case: Case, want: Plain, got: Plain, name: str) -> tuple[list[Relation], list[Pair]]:
    """One field of two outputs: the differences of form, and the parts that differ besides."""
    (wanted, their_form), (found, form) = read_fields(case, want), read_fields(case, got)
    form = [relation for relation in form if relation not in their_form]
    if name == EXTRA_KEYS:
        extra = [key for key in found if key not in wanted]
        words = (
            f"The result has the key {clip(source(extra[0]), 80)}, which the contract lacks."
            if extra
            else ""
        )
        return [*form, Relation("extra-key", words, is_form=True)] if extra else form, []
    sides = wanted.get(name, ABSENT), found.get(name, ABSENT)
    lined_up = align(*sides, case.exercise.tolerance, place_of(case, name))
    return form + lined_up.relations, lined_up.pairs


def differs_only_in_form(case: Case, output: Plain, name: str) -> bool:
    if case.group.properties or (name not in expected_fields(case) and name != EXTRA_KEYS):
        return False
    relations, pairs = compared(case, case.expected, output, name)
    found = related(pairs, least=1)
    return len(found) == len(pairs) and all(r.is_form for r in [*relations, *found.values()])
