"""Find the fields of a contract in an output, past differences of form."""

import itertools
from difflib import SequenceMatcher

from collatelab.core.values.alignment import Relation, as_array, kind_of
from collatelab.core.values.compare import first_difference
from collatelab.core.values.plain import Array, Plain, Raised, Record
from collatelab.core.values.text import clip, source
from collatelab.judge.cases import Case
from collatelab.judge.faults import WHOLE, expected_fields, split

_MOST_MISNAMED = 4


def read_fields(case: Case, output: Plain) -> tuple[dict[str, Plain], list[Relation]]:
    """The output's fields, read charitably. One that cannot be found is left out."""
    want, wanted = case.expected, expected_fields(case)
    if WHOLE in wanted:
        return {WHOLE: output}, []
    if isinstance(output, Raised) or output is None:
        return dict.fromkeys(wanted, output), []
    names, form = list(case.exercise.fields or wanted), kind_of(want)
    if (fields := split(case, output)) is not None:
        return _put_right(wanted, fields, isinstance(want, dict))
    inside = output.fields if isinstance(output, Record) else output
    if isinstance(inside, dict | list | tuple) and len(inside) == len(names):
        if not isinstance(inside, dict) or inside.keys() != set(names):
            inside = dict(zip(names, inside.values() if isinstance(inside, dict) else inside))
        sentence = f"The result is {kind_of(output)}, and the contract asks for {form}."
        return inside, [Relation("other-container", sentence, is_form=True)]
    if isinstance(output, list | tuple) and len(output) < len(names):
        return dict(zip(names, output)), []
    return {names[0]: output} if isinstance(output, Array) else {}, []


def _put_right(
    wanted: dict[str, Plain], fields: dict[str, Plain], is_dict: bool
) -> tuple[dict[str, Plain], list[Relation]]:
    missing, extra = [n for n in wanted if n not in fields], [n for n in fields if n not in wanted]
    if meant := _meant(missing, extra, wanted, fields):
        sentence = " ".join(
            f"The key {source(key)} should be {source(meant[key])}." for key in meant
        )
        renamed = {meant.get(name, name): value for name, value in fields.items()}
        return renamed, [Relation("other-key-name", clip(sentence, 300), is_form=True)]
    if not is_dict and len(wanted) > 1:
        for first, second in ((a, b) for a in wanted for b in wanted if a < b):
            crossed = [(wanted[first], fields[second]), (wanted[second], fields[first])]
            straight = [(wanted[name], fields[name]) for name in (first, second)]
            if (likeness := _likeness(crossed)) > 1 and likeness > _likeness(straight) + 1:
                sentence = f"`{first}` and `{second}` are returned in each other's place."
                swapped = fields | {first: fields[second], second: fields[first]}
                return swapped, [Relation("results-swapped", sentence, is_form=True)]
    return fields, []


def _meant(
    missing: list[str], extra: list[str], wanted: dict[str, Plain], fields: dict[str, Plain]
) -> dict[str, str]:
    """The key that each extra one stands for, if they all stand for one."""
    if not len(missing) == len(extra) <= _MOST_MISNAMED:
        return {}

    def rank(order: tuple[str, ...]) -> float:
        return sum(SequenceMatcher(None, a, str(b)[:80]).ratio() for a, b in zip(missing, order))

    for order in sorted(itertools.permutations(extra), key=rank, reverse=True):
        if all(_look_alike(wanted[a], fields[b]) for a, b in zip(missing, order)):
            return dict(zip(order, missing))
    return {}


def _likeness(pairs: list[tuple[Plain, Plain]]) -> int:
    alike = [pair for pair in pairs if _look_alike(*pair)]
    return len(alike) + sum(first_difference(*pair) is None for pair in alike)


def _look_alike(want: Plain, got: Plain) -> bool:
    wanted, found = as_array(want), as_array(got)
    if wanted is None or found is None:
        return first_difference(want, got) is None
    return wanted.ndim == found.ndim
