"""Finding one sample's values inside a batch, wherever padding or packing has put them."""

from collections.abc import Sequence

import numpy as np

from collatelab.learn.auditing.trees import agree, same

Region = tuple[slice, ...]
PROBES = 24


def locate(part: np.ndarray, whole: np.ndarray) -> list[Region]:
    """The first few places where `part` lies in `whole`, as one block."""
    if part.ndim != whole.ndim or any(p > w for p, w in zip(part.shape, whole.shape)):
        return []
    if part.shape == whole.shape:
        return [(slice(None),) * part.ndim] if same(part, whole) else []

    def region(corner: Sequence[int]) -> Region:
        return tuple(slice(start, start + size) for start, size in zip(corner, part.shape))

    room = [w - p + 1 for p, w in zip(part.shape, whole.shape)]
    # Padding at the end or at the start is by far the most likely.
    ends = [region([0] * part.ndim), region([size - 1 for size in room])]
    if found := [end for end in ends if same(part, whole[end])]:
        return found
    possible = np.ones(room, dtype=bool)
    for cell in _probes(part):
        at = np.unravel_index(cell, part.shape)
        window = whole[tuple(slice(start, start + size) for start, size in zip(at, room))]
        possible &= agree(np.asarray(part[at], dtype=part.dtype), window)
        if not possible.any():
            return []
    for corner in np.argwhere(possible)[:200]:
        if same(part, whole[place := region(corner)]):
            return [place]
    return []


def _probes(part: np.ndarray) -> list[int]:
    cells = np.linspace(0, part.size - 1, min(part.size, PROBES)).astype(int).tolist()
    # In a mostly blank image, only the extremes say where it is.
    return [int(part.argmax()), int(part.argmin()), *cells] if part.dtype.kind in "iuf" else cells


def contains(whole: np.ndarray, part: np.ndarray) -> bool:
    """As `locate`, with axes of size 1 added to `part` wherever that makes it fit."""
    if part.size == 0:
        return True
    if part.ndim > whole.ndim:
        return contains(whole, part.squeeze()) if part.squeeze().ndim <= whole.ndim else False
    if part.ndim == whole.ndim:
        return bool(locate(part, whole))
    axes = range(part.ndim + 1 if part.ndim else 1)
    return any(contains(whole, np.expand_dims(part, axis)) for axis in axes)


def scattered_in(whole: np.ndarray, part: np.ndarray) -> bool:
    """The values all come in order, with others between: two halves padded separately, say."""
    if part.size > whole.size or part.dtype.kind not in "biuO" or whole.size > 100_000:
        return False
    remaining = iter(whole.ravel().tolist())
    return all(value in remaining for value in part.ravel().tolist())


def shifted_in(whole: np.ndarray, part: np.ndarray) -> bool:
    """`part` is there with a constant added, as indices into a joined batch are."""
    if part.dtype.kind not in "iu" or whole.dtype.kind not in "iuf":
        return False
    part, whole = part.squeeze(), whole.squeeze()
    if part.ndim == 0:
        return True
    for axis in range(-part.ndim, 0) if whole.ndim >= part.ndim else ():
        steps = np.diff(part.astype(np.int64), axis=axis)
        if contains(np.diff(whole.astype(np.int64), axis=axis), steps):
            return True
    return False


def can_pair(choices: Sequence[set[int]]) -> bool:
    """Whether each item can have one of its choices to itself."""
    owners: dict[int, int] = {}

    def claim(item: int, tried: set[int]) -> bool:
        for choice in choices[item]:
            if choice not in tried:
                tried.add(choice)
                if choice not in owners or claim(owners[choice], tried):
                    owners[choice] = item
                    return True
        return False

    return all(claim(item, set()) for item in range(len(choices)))


def is_blend(parts: list[np.ndarray], rows: list[np.ndarray]) -> bool:
    """Whether each row is a weighted mean of the parts, as mixup makes."""
    if len({array.shape for array in parts + rows}) > 1 or rows[0].dtype.kind != "f":
        return False
    step = max(1, parts[0].size // 2000)
    basis, targets = (
        np.stack([np.append(array.ravel()[::step], 1.0) for array in arrays], axis=1)
        for arrays in (parts, rows)
    )
    if parts[0].size < len(parts) or not (np.isfinite(basis).all() and np.isfinite(targets).all()):
        return False
    weights = np.linalg.lstsq(basis, targets, rcond=None)[0]
    close = np.allclose(basis @ weights, targets, rtol=1e-3, atol=1e-4)
    return bool(close and weights.min() > -1e-3)
