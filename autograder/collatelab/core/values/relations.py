"""Mistakes that need no key: ways in which any output can stand to the expected one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from collatelab.core.values.alignment import Pair, Relation, is_reordering
from collatelab.core.values.plain import Plain, Raised
from collatelab.core.values.text import describe, source

ABSENT = Raised(("Absent",))  # in place of a field that was not returned


@dataclass(frozen=True)
class _Kind:
    name: str
    # Completes a sentence that starts with the place. It is the same for pairs of one cause.
    test: Callable[[Pair], str | None]
    is_form: bool = False
    is_sure: bool = False  # one pair is proof, since chance would not give it


def related(
    pairs: Sequence[Pair], least: int = 2, knows_values: bool = True
) -> dict[Pair, Relation]:
    """Unless it is a sure one, a relation must hold of all the pairs left, and `least` or more.

    Where the wanted values are themselves a mistake's, nothing may be said of what they should be.
    """
    found: dict[Pair, Relation] = {}
    kinds = [kind for kind in _KINDS if knows_values or kind.is_form or kind.is_sure]
    for is_first_try in (True, False):
        left = [pair for pair in pairs if pair not in found]
        for kind in kinds if len(left) >= least else ():
            words = kind.test(left[0])
            if words and all(kind.test(pair) == words for pair in left):
                return found | {pair: _relation(kind, pair, words) for pair in left}
        for pair in left if is_first_try else ():
            for kind in kinds:
                if kind.is_sure and (words := kind.test(pair)):
                    found[pair] = _relation(kind, pair, words)
                    break
    return found


def _relation(kind: _Kind, pair: Pair, words: str) -> Relation:
    return Relation(
        kind.name, f"`{pair.place}` {words}{'' if words.endswith('?') else '.'}", kind.is_form
    )


def _transposed(pair: Pair) -> str | None:
    if not pair.are_arrays or pair.want.ndim < 2 or pair.want.ndim != pair.got.ndim:
        return None
    moves = [(0, 1), (-2, -1), (0, -1), (-1, 0), (1, -1), (-1, 1)]
    is_so = any(pair.gives(np.moveaxis(pair.want, *move)) for move in moves)
    return "has the right values, with its dimensions in another order" if is_so else None


def _is_reshaped(pair: Pair) -> bool:
    is_other_shape = pair.are_arrays and not pair.are_one_shape
    return (
        is_other_shape
        and pair.want.size == pair.got.size
        and pair.gives(pair.want.reshape(pair.got.shape))
    )


def _unit_dimensions(pair: Pair) -> int:
    """How many more dimensions of size 1 it has than it should, if that is all."""
    is_so = _is_reshaped(pair) and pair.want.squeeze().shape == pair.got.squeeze().shape
    return pair.got.ndim - pair.want.ndim if is_so else 0


def _dimension_lost(pair: Pair) -> str | None:
    words = "has the right values, but has lost a dimension of size 1, as `squeeze()` would make it"
    return words if _unit_dimensions(pair) < 0 else None


def _dimension_added(pair: Pair) -> str | None:
    return (
        "has the right values, and a dimension of size 1 too many"
        if _unit_dimensions(pair) > 0
        else None
    )


def _empty_shape(pair: Pair) -> str | None:
    is_so = _is_reshaped(pair) and pair.want.size == 0
    return (
        "is rightly empty, but an empty tensor has a shape too, and this one's is wrong"
        if is_so
        else None
    )


def _reshaped(pair: Pair) -> str | None:
    is_so = _is_reshaped(pair) and pair.got.ndim < pair.want.ndim
    return (
        "has the right values in order, but joined along a dimension that should be apart"
        if is_so
        else None
    )


def _through_float32(pair: Pair) -> str | None:
    if not pair.are_one_shape or pair.want.itemsize < 4 or pair.want.dtype == np.float32:
        return None
    with np.errstate(all="ignore"):
        rounded = pair.want.astype(np.float32).astype(pair.want.dtype)
    if not np.array_equal(rounded, pair.got):
        return None
    return (
        "has been rounded through float32, which keeps about seven digits and cannot hold every "
        "integer above 2**24"
    )


def _never_written(pair: Pair) -> str | None:
    if not pair.are_one_shape or pair.got.dtype.kind != "i" or pair.got.itemsize < 4:
        return None
    is_so = (pair.got[pair.wrong] == np.iinfo(pair.got.dtype).max).all()
    return "has cells that were never written, as `empty` leaves them" if is_so else None


def _inverted(pair: Pair) -> str | None:
    is_mask = pair.are_one_shape and (pair.want.dtype == bool or pair.want.ndim > 1)
    is_so = is_mask and np.isin(pair.want, (0, 1)).all() and pair.gives(pair.want == 0)
    return (
        "is the opposite of the expected one, in every cell"
        if is_so and pair.want.size > 1
        else None
    )


def _reordered(pair: Pair) -> str | None:
    if pair.are_one_shape and pair.want.ndim:
        is_so = _sorted_rows(pair.want) == _sorted_rows(pair.got)
    else:
        are_lists = isinstance(pair.want, list | tuple) and isinstance(pair.got, list | tuple)
        is_so = are_lists and is_reordering(pair.want, pair.got)
    return "has the right items in another order" if is_so else None


def _sorted_rows(values: np.ndarray) -> list[bytes]:
    return sorted(row.tobytes() for row in values.astype(np.result_type(values, np.int64)))


def _off_by_one(pair: Pair) -> str | None:
    if not pair.are_one_shape or pair.want.dtype == bool:
        return None
    gaps = set((pair.got[pair.wrong].astype(float) - pair.want[pair.wrong]).round(4).tolist())
    return (
        f"is 1 too {'high' if 1 in gaps else 'low'} wherever it is wrong"
        if gaps in ({1}, {-1})
        else None
    )


def _other_fill(pair: Pair) -> str | None:
    if not pair.are_one_shape or pair.want.ndim < 2 or pair.want.dtype == bool:
        return None
    wanted, found = np.unique(pair.want[pair.wrong]), np.unique(pair.got[pair.wrong])
    is_chance = pair.wrong.sum() == 1 and pair.want.dtype.kind == "f"
    if len(wanted) != 1 or len(found) != 1 or np.isnan(found[0]) or is_chance:
        return None
    return f"holds {found[0]:g} in cells that should hold {wanted[0]:g}, and is right elsewhere"


def _scaled(pair: Pair) -> str | None:
    if pair.are_one_shape and pair.got.dtype.kind == "f":
        for factor, words in ((255, "255 times too large"), (1 / 255, "255 times too small")):
            if np.allclose(pair.want.astype(float) * factor, pair.got, 1e-4, 0):
                return f"is {words}"
    return None


def _absent(pair: Pair) -> str | None:
    if pair.got is ABSENT:
        return "is not in the result"
    if (
        isinstance(pair.want, dict)
        and isinstance(pair.got, dict)
        and pair.got.keys() < pair.want.keys()
    ):
        return f"lacks the key {source(next(key for key in pair.want if key not in pair.got))}"
    return None


def _none(pair: Pair) -> str | None:
    return (
        "is None. Does a path through your code return None, or reach no `return`?"
        if pair.got is None
        else None
    )


def _no_error(pair: Pair) -> str | None:
    is_so = _is_error(pair.want) and not isinstance(pair.got, Raised)
    return f"is a value, where the contract asks for {describe(pair.want)}" if is_so else None


def _other_error(pair: Pair) -> str | None:
    if _is_error(pair.want) and _is_error(pair.got) and not pair.got.is_starter:
        return f"raises {describe(pair.got)}, where the contract asks for {describe(pair.want)}"
    return None


def _is_error(value: Plain) -> bool:
    return isinstance(value, Raised) and value is not ABSENT and value.types[0] != "Stopped"


_KINDS = (
    _Kind("dimensions-swapped", _transposed, is_form=True),
    _Kind("dimension-lost", _dimension_lost, is_form=True, is_sure=True),
    _Kind("dimension-added", _dimension_added, is_form=True, is_sure=True),
    _Kind("empty-result-has-another-shape", _empty_shape, is_form=True, is_sure=True),
    _Kind("dimensions-merged", _reshaped),
    _Kind("rounded-through-float32", _through_float32, is_sure=True),
    _Kind("cells-never-written", _never_written, is_sure=True),
    _Kind("mask-inverted", _inverted, is_form=True),
    _Kind("other-order", _reordered),
    _Kind("other-fill-value", _other_fill),
    _Kind("off-by-one", _off_by_one),
    _Kind("other-scale", _scaled),
    _Kind("field-missing", _absent, is_sure=True),
    _Kind("returns-none", _none),
    _Kind("error-not-raised", _no_error, is_sure=True),
    _Kind("other-error-raised", _other_error),
)
