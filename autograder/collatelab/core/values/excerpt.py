"""Cut two values down to the few cells around their first difference."""

import numpy as np

from collatelab.core.result import Excerpt
from collatelab.core.values.compare import Difference, first_difference, unequal
from collatelab.core.values.plain import SCALARS, Array, Plain, Raised
from collatelab.core.values.text import clip, describe, source

ROWS, COLUMNS = 8, 10


def excerpts(difference: Difference, tolerance: float = 0.0) -> tuple[Excerpt, ...]:
    """Expected, then yours, with the cells that differ marked."""
    want, got, index = difference.want, difference.got, difference.index
    if isinstance(got, Raised):
        return ()
    return (
        excerpt("expected", want, _wrong_cells(want, got, tolerance), index),
        excerpt("yours", got, _wrong_cells(got, want, tolerance), index),
    )


def excerpt(
    title: str, value: Plain, wrong: np.ndarray | None = None, index: tuple[int, ...] = ()
) -> Excerpt:
    caption = describe(value)
    if isinstance(value, Array):
        return _grid(title, caption, value.values, wrong, index)
    if _is_flat(value):
        return _grid(title, caption, np.array(value, dtype=object), wrong, index)
    if isinstance(value, dict | list | tuple):
        items = list(value.items() if isinstance(value, dict) else enumerate(value))[:ROWS]
        return Excerpt(
            title,
            caption,
            cells=tuple((_brief(item),) for _, item in items),
            row_labels=tuple(clip(source(key), 30) for key, _ in items),
            part=f"the first {ROWS}" if len(value) > ROWS else "",
        )
    return Excerpt(title, caption)


def _brief(value: Plain) -> str:
    is_large = isinstance(value, Array) and value.values.size > 12
    return describe(value) if is_large else clip(source(value), 56)


def _is_flat(value: Plain) -> bool:
    return isinstance(value, list | tuple) and all(type(item) in SCALARS for item in value)


def _wrong_cells(value: Plain, other: Plain, tolerance: float) -> np.ndarray | None:
    """Where `value` differs from `other`, or reaches beyond it."""
    if _is_flat(value) and _is_flat(other):
        wrong: np.ndarray = np.ones(len(value), dtype=bool)
        for position, pair in enumerate(zip(value, other)):
            wrong[position] = first_difference(*pair, tolerance) is not None
        return wrong
    if not (isinstance(value, Array) and isinstance(other, Array)):
        return None
    if value.values.ndim != other.values.ndim:
        return None
    shared = tuple(slice(min(sizes)) for sizes in zip(value.values.shape, other.values.shape))
    wrong = np.ones(value.values.shape, dtype=bool)
    wrong[shared] = unequal(value.values[shared], other.values[shared], tolerance)
    return wrong


def _window(size: int, centre: int, limit: int) -> range:
    start = max(0, min(centre - limit // 2, size - limit))
    return range(start, min(size, start + limit))


def _grid(
    title: str, caption: str, values: np.ndarray, wrong: np.ndarray | None, index: tuple[int, ...]
) -> Excerpt:
    if values.size == 0:
        return Excerpt(title, caption)
    index = index or (0,) * values.ndim
    plane = np.atleast_2d(values[index[:-2]])
    marks = np.zeros(plane.shape, bool) if wrong is None else np.atleast_2d(wrong[index[:-2]])
    row, column = (0, 0, *index)[-2:]
    rows, columns = _window(len(plane), row, ROWS), _window(plane.shape[1], column, COLUMNS)
    part = ""
    if values.ndim > 2 or (len(rows), len(columns)) != plane.shape:
        spans = [f"{window.start}:{window.stop}" for window in (rows, columns)][-values.ndim :]
        part = f"[{', '.join([*map(str, index[:-2]), *spans])}]"
    write = source if values.dtype == object else str
    return Excerpt(
        title,
        caption,
        cells=tuple(tuple(clip(write(plane[r, c]), 40) for c in columns) for r in rows),
        marked=tuple(
            (r - rows.start, c - columns.start) for r in rows for c in columns if marks[r, c]
        ),
        row_labels=tuple(map(str, rows)) if values.ndim > 1 else (),
        column_labels=tuple(map(str, columns)) if values.ndim else (),
        part=part,
    )
