"""Find the first place where two plain values differ."""

import math
from dataclasses import dataclass, replace

import numpy as np

from collatelab.core.values.plain import (
    SCALARS,
    Array,
    Opaque,
    Plain,
    Raised,
    Record,
    is_small_ints,
)
from collatelab.core.values.text import clip, count, describe, source


@dataclass(frozen=True)
class Difference:
    reason: str  # completes a sentence that begins with the place: "is 0, expected 7"
    want: Plain
    got: Plain
    path: str = ""  # from the compared values down to `want` and `got`
    index: tuple[int, ...] = ()  # within those, when they are arrays or flat lists
    is_indexable: bool = True

    @property
    def place(self) -> str:
        return self.path + (str(list(self.index)) if self.index and self.is_indexable else "")

    def under(self, step: str) -> "Difference":
        return replace(self, path=step + self.path)


def first_difference(want: Plain, got: Plain, tolerance: float = 0.0) -> Difference | None:
    """Nothing is broadcast or cast. A list and a tuple are alike, and NaN equals NaN."""
    if type(got) is Record and got.is_tuple and isinstance(want, list | tuple):
        got = tuple(got.fields.values())
    if type(want) is Array and type(got) is Array and want.kind == got.kind:
        return _arrays(want, got, tolerance)
    match want, got:
        case list() | tuple(), list() | tuple():
            return _sequences(want, got, tolerance)
        case dict(), dict():
            return key_difference(want, got) or _fields(want, got, tolerance, "[{}]")
        case Record(), Record() if is_image(want) and is_image(got):
            return _images(want.fields, got.fields)
        case Record(), Record() if (want.type, list(want.fields)) == (got.type, list(got.fields)):
            return _fields(want.fields, got.fields, tolerance, ".{}")
        case Raised(), Raised() if want.types[0] in got.types and not got.is_starter:
            return None
        case Opaque(), Opaque() if want == got:
            return None
    if type(want) in SCALARS and type(want) is type(got):
        if _same_scalar(want, got, tolerance):
            return None
        return Difference(f"is {clip(source(got), 80)}, expected {source(want)}", want, got)
    return wrong_kind(want, got)


def wrong_kind(want: Plain, got: Plain) -> Difference:
    found = f"raised {got.types[0]}" if isinstance(got, Raised) else f"is {describe(got)}"
    return Difference(f"{found}, expected {describe(want)}", want, got)


def key_difference(want: dict[Plain, Plain], got: dict[Plain, Plain]) -> Difference | None:
    if missing := [key for key in want if key not in got]:
        return Difference(f"has no key {source(missing[0])}", want, got)
    if extra := [key for key in got if key not in want]:
        return Difference(f"has an extra key, {clip(source(extra[0]), 80)}", want, got)
    return None


def unequal(want: np.ndarray, got: np.ndarray, tolerance: float) -> np.ndarray:
    """True where two arrays of one shape differ."""
    if "f" not in (want.dtype.kind, got.dtype.kind):
        return np.asarray(want != got)
    with np.errstate(all="ignore"):
        if tolerance:
            return np.asarray(~np.isclose(got, want, tolerance, tolerance, equal_nan=True))
        return np.asarray((want != got) & ~(np.isnan(want) & np.isnan(got)))


def _same_scalar(want: Plain, got: Plain, tolerance: float) -> bool:
    if isinstance(want, float):
        both_nan = math.isnan(want) and math.isnan(got)
        return both_nan or math.isclose(want, got, rel_tol=tolerance, abs_tol=tolerance)
    return bool(want == got)


def _arrays(want: Array, got: Array, tolerance: float) -> Difference | None:
    if want.values.shape != got.values.shape:
        shapes = f"has shape {list(got.values.shape)}, expected {list(want.values.shape)}"
        return Difference(shapes, want, got)
    if want.dtype != got.dtype:
        return Difference(f"has dtype {got.dtype}, expected {want.dtype}", want, got)
    if want.values.tobytes() == got.values.tobytes():
        return None
    wrong = unequal(want.values, got.values, tolerance)
    if not wrong.any():
        return None
    index = tuple(int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape))
    reason = f"is {got.values[index]!s}, expected {want.values[index]!s}"
    return Difference(reason, want, got, index=index)


def is_image(value: Record) -> bool:
    return value.type == "PIL image" and value.fields.keys() == {"mode", "pixels"}


def _images(want: dict[str, Plain], got: dict[str, Plain]) -> Difference | None:
    if mode := first_difference(want["mode"], got["mode"]):
        return mode.under(".mode")
    # An image has no attribute or index for its pixels, so the place is the image itself.
    if (pixels := first_difference(want["pixels"], got["pixels"])) is None:
        return None
    where = f" at {list(pixels.index)}" if pixels.index else ""
    return replace(pixels, reason=f"as an array{where} {pixels.reason}", is_indexable=False)


def _sequences(want: Plain, got: Plain, tolerance: float) -> Difference | None:
    if len(want) != len(got):
        return Difference(f"has {count(len(got), 'item')}, expected {len(want)}", want, got)
    if is_small_ints(want) and is_small_ints(got) and list(want) == list(got):
        return None
    for position, (wanted, found) in enumerate(zip(want, got)):
        if difference := first_difference(wanted, found, tolerance):
            if type(wanted) in SCALARS and type(found) in SCALARS:
                return Difference(difference.reason, want, got, index=(position,))
            return difference.under(f"[{position}]")
    return None


def _fields(want: Plain, got: Plain, tolerance: float, step: str) -> Difference | None:
    for key in want:
        if difference := first_difference(want[key], got[key], tolerance):
            return difference.under(step.format(source(key) if "[" in step else key))
    return None
