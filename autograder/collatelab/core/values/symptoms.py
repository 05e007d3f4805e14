"""How a value stands to the expected one, in a sentence."""

from collections import Counter

import numpy as np

from collatelab.core.values.alignment import Pair
from collatelab.core.values.compare import unequal
from collatelab.core.values.plain import Plain
from collatelab.core.values.relations import related
from collatelab.core.values.text import clip, count, describe, source


def symptom(pair: Pair) -> str:
    """Empty if there is only a differing value to show."""
    relation = related([pair], least=1).get(pair)
    words = _of_arrays(pair) if pair.are_arrays else _of_others(pair.want, pair.got)
    return relation.sentence if relation else words and f"`{pair.place}` {words}."


def _of_arrays(pair: Pair) -> str:
    want, got = pair.want, pair.got
    if want.ndim != got.ndim:
        return f"has {count(got.ndim, 'dimension')}, and should have {want.ndim}"
    if not pair.are_one_shape:
        return _of_sizes(pair)
    wrong = pair.wrong
    how, where = _how(want[wrong], got[wrong], want.ndim > 0), _where(wrong)
    if got.size > 2 and len(np.unique(got)) == 1:
        return f"holds {source(got.flat[0].item())} in every cell"
    if where:
        return f"is wrong {where}" + (f", where it {how}" if how else "")
    if how:
        return how if wrong.all() else f"{how} wherever it is wrong"
    return _rearranged(pair)


def _of_sizes(pair: Pair) -> str:
    want, got = pair.want, pair.got
    dims = [dim for dim in range(want.ndim) if want.shape[dim] != got.shape[dim]]
    gaps = [
        f"{abs(got.shape[d] - want.shape[d])} too "
        + ("long" if got.shape[d] > want.shape[d] else "short")
        + (f" in dimension {d}" if want.ndim > 1 else "")
        for d in dims[:2]
    ]
    words = f"is {' and '.join(gaps)}"
    sizes = [min(sizes) for sizes in zip(want.shape, got.shape)]
    if all(sizes) and len(dims) == 1:
        ends = {"end": [slice(n) for n in sizes], "start": [slice(-n, None) for n in sizes]}
        for end, shared in ends.items():
            if not unequal(want[(*shared,)], got[(*shared,)], pair.tolerance).any():
                return f"{words}. It is right but for the {end}"
    return words


def _how(want: np.ndarray, got: np.ndarray, has_cells: bool) -> str:
    """Of the cells that differ."""
    if want.dtype == bool and got.dtype == bool:
        return f"is {got[0]} and should be {want[0]}" if len(set(got)) == 1 else ""
    if got.dtype.kind == "f" and not np.isfinite(got).any():
        if np.isnan(got).all():
            return "is NaN (as 0 / 0, 0 * inf and a cell that was never written are)"
        return "is not finite"
    wanted, found = want.real.astype(float), got.real.astype(float)
    if not np.isfinite([wanted, found]).all():
        return ""
    gaps = found - wanted
    side = "high" if (gaps > 0).all() else "low" if (gaps < 0).all() else ""
    if got.dtype.kind in "iu" and (gaps % 256 == 0).all() and gaps.all():
        return "is off by a multiple of 256 (as when a small integer type wraps round)"
    if side and np.allclose(gaps, gaps[0], 1e-4, 0):
        return f"is {abs(gaps[0]):.4g} too {side}"
    if len(got) > 1 and wanted.all() and np.allclose(found / wanted, found[0] / wanted[0], 1e-4, 0):
        factor = found[0] / wanted[0]
        return "is 0" if factor == 0 else f"is {factor:.4g} times what it should be"
    if np.array_equal(found, np.trunc(wanted)):
        return "has lost its fractions"
    if len(got) > 1 and len(np.unique(found)) == 1:
        return f"holds {found[0]:.6g}"
    return f"is too {side}" if side and has_cells else ""


def _where(wrong: np.ndarray) -> str:
    """A part that holds every wrong cell, and is not the whole."""
    if wrong.ndim > 2:
        nouns = {0: "index of dimension 0", wrong.ndim - 1: "index of the last dimension"}
    else:
        nouns = dict(enumerate(["row", "column"] if wrong.ndim == 2 else ["item"] * wrong.ndim))
    for dim, noun in nouns.items():
        hit = np.flatnonzero(wrong.any(tuple(d for d in range(wrong.ndim) if d != dim))).tolist()
        size = wrong.shape[dim]
        if size > 1 and hit in ([0], [size - 1]):
            return f"only in its {'last' if hit[0] else 'first'} {noun}"
        if size > 2 and hit == list(range(1, size)):
            return f"in every {noun} after the first"
    return ""


def _rearranged(pair: Pair) -> str:
    for dim in range(pair.want.ndim):
        if pair.gives(np.flip(pair.want, dim)):
            return f"is reversed along dimension {dim}"
        if any(pair.gives(np.roll(pair.want, shift, dim)) for shift in (1, -1)):
            return f"is shifted by one along dimension {dim}"
    is_so = np.array_equal(np.sort(pair.want, None), np.sort(pair.got, None))
    return "has the right values in the wrong places" if is_so else ""


def _of_others(want: Plain, got: Plain) -> str:
    match want, got:
        case list() | tuple(), list() | tuple():
            wanted, found = Counter(map(source, want)), Counter(map(source, got))
            if not found - wanted:
                end = (
                    ", at the end"
                    if list(map(source, want[: len(got)])) == [*map(source, got)]
                    else ""
                )
                return f"lacks {count(len(want) - len(got), 'item')}{end}"
            if not wanted - found:
                return f"has {count(len(got) - len(want), 'item')} too many"
            return f"has {count(len(got), 'item')}, and should have {len(want)}" * (
                len(want) != len(got)
            )
        case dict(), dict():
            extra = [key for key in got if key not in want]
            return f"has the key {clip(source(extra[0]), 60)}, which it should not" if extra else ""
        case str(), str():
            return _of_texts(want, got)
    return f"is {describe(got)}, and should be {describe(want)}"


def _of_texts(want: str, got: str) -> str:
    if want.strip() == got.strip():
        return (
            "has lost white space at its ends"
            if len(got) < len(want)
            else "has white space at an end that should not be there"
        )
    if want.lower() == got.lower():
        return "differs only in upper and lower case"
    if got in want:
        return f"lacks {count(len(want) - len(got), 'character')}"
    if want in got:
        return f"has {count(len(got) - len(want), 'character')} too many"
    same = next(n for n, (wanted, found) in enumerate(zip(want, got)) if wanted != found)
    return (
        f"is right as far as {source(want[:same])}, and wrong from there" if 0 < same < 80 else ""
    )
