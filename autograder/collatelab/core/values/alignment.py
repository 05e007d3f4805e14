"""Line an output up with another, past differences of form, and keep what still differs."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from collatelab.core.values.compare import first_difference, is_image, unequal
from collatelab.core.values.plain import ITERATORS, Array, Plain, Record
from collatelab.core.values.text import source

_NUMBERS = (bool, int, float)
_KINDS = {bool: "a bool", int: "an int", float: "a float", list: "a list", tuple: "a tuple"}
# float32 and float64 agree to about this.
_CAST_TOLERANCE = 1e-6
_MOST_REORDERED = 64


@dataclass(frozen=True)
class Relation:
    """How an output stands to the expected one. The name is that of a mistake."""

    name: str
    sentence: str
    is_form: bool = False  # the right values are all there


@dataclass(frozen=True, eq=False)
class Pair:
    """Two parts that differ. Where both hold numbers alone, they are NumPy arrays."""

    place: str
    want: Plain
    got: Plain
    tolerance: float

    @property
    def are_arrays(self) -> bool:
        return isinstance(self.want, np.ndarray)

    @property
    def are_one_shape(self) -> bool:
        return self.are_arrays and self.want.shape == self.got.shape

    @property
    def wrong(self) -> np.ndarray:
        return unequal(self.want, self.got, self.tolerance)

    def gives(self, values: np.ndarray) -> bool:
        return (
            values.shape == self.got.shape and not unequal(values, self.got, self.tolerance).any()
        )


@dataclass
class Alignment:
    relations: list[Relation] = field(default_factory=list)  # of type and dtype
    pairs: list[Pair] = field(default_factory=list)


def align(want: Plain, got: Plain, tolerance: float, place: str) -> Alignment:
    found = Alignment()
    found.pairs += _pairs(want, got, tolerance, place, found.relations)
    return found


def as_array(value: Plain) -> np.ndarray | None:
    if isinstance(value, Array):
        return value.values
    if type(value) in _NUMBERS:
        array = np.array(value)
        return None if array.dtype == object else array
    if not isinstance(value, list | tuple):
        return None
    items = [as_array(item) for item in value]
    rows = [item for item in items if item is not None]
    if len(rows) < len(items) or len({row.shape for row in rows}) > 1:
        return None
    return np.stack(rows) if rows else np.zeros(0)


def is_reordering(want: Plain, got: Plain) -> bool:
    if not len(want) == len(got) <= _MOST_REORDERED:
        return False
    left = list(got)
    for item in want:
        same = (n for n, other in enumerate(left) if first_difference(item, other) is None)
        if (position := next(same, None)) is None:
            return False
        del left[position]
    return True


def _pairs(
    want: Plain, got: Plain, tolerance: float, place: str, relations: list[Relation]
) -> Iterator[Pair]:
    if first_difference(want, got, tolerance) is None:
        return
    if isinstance(want, list | tuple) and isinstance(got, Record) and got.is_tuple:
        got = tuple(got.fields.values())
    if isinstance(want, list | tuple) and isinstance(got, Record) and got.type in ITERATORS:
        sentence = f"`{place}` is {kind_of(got)}, and the contract asks for {kind_of(want)}."
        relations.append(Relation("other-type", sentence, is_form=True))
        yield from _pairs(want, list(got.fields.values()), tolerance, place, relations)
        return
    inner: list[tuple[Plain, Plain, str]] = []
    match want, got:
        case dict(), dict() if want.keys() == got.keys():
            inner = [(want[key], got[key], f"[{source(key)}]") for key in want]
        case Record(), Record() if want.fields.keys() == got.fields.keys():
            if is_image(want) and is_image(got):  # whose pixels are no attribute
                name = "pixels" if want.fields["mode"] == got.fields["mode"] else "mode"
                inner = [(want.fields[name], got.fields[name], ".mode" * (name == "mode"))]
            elif want.type == got.type:
                inner = [(value, got.fields[key], f".{key}") for key, value in want.fields.items()]
        case list() | tuple(), list() | tuple() if len(want) == len(got):
            is_flat = all(type(item) in _NUMBERS for item in (*want, *got))
            if not is_flat and not is_reordering(want, got):
                inner = [(*items, f"[{n}]") for n, items in enumerate(zip(want, got))]
    for wanted, found, step in inner:
        yield from _pairs(wanted, found, tolerance, place + step, relations)
    if not inner:
        yield from _leaves(want, got, tolerance, place, relations)


def _leaves(
    want: Plain, got: Plain, tolerance: float, place: str, relations: list[Relation]
) -> Iterator[Pair]:
    wanted, found = as_array(want), as_array(got)
    are_lists = isinstance(want, list | tuple) and isinstance(got, list | tuple)
    if wanted is None or found is None or (are_lists and max(wanted.ndim, found.ndim) > 1):
        yield Pair(place, want, got, tolerance)
        return
    if wanted.dtype != found.dtype and "f" in (wanted.dtype.kind, found.dtype.kind):
        tolerance = max(tolerance, _CAST_TOLERANCE)
    is_other_kind = kind_of(want) != kind_of(got) and not are_lists
    if is_other_kind:
        sentence = f"`{place}` is {kind_of(got)}, and the contract asks for {kind_of(want)}."
        # Joining tensors is a collate function's work, and not a matter of form.
        is_unstacked = isinstance(got, list | tuple) and any(
            isinstance(item, Array) and item.values.ndim for item in got
        )
        name = "left-unstacked" if is_unstacked else "other-type"
        relations.append(Relation(name, sentence, is_form=not is_unstacked))
        if wanted.size == found.size == 0:
            return
    elif isinstance(want, Array) and want.dtype != got.dtype:
        with np.errstate(all="ignore"):
            cast = wanted.astype(found.dtype)
        is_lossless = not unequal(wanted, cast, tolerance).any()
        sentence = f"`{place}` has dtype {got.dtype}, and should have {want.dtype}."
        relations.append(Relation("other-dtype", sentence, is_lossless))
        wanted = cast
    pair = Pair(place, wanted, found, tolerance)
    if not pair.gives(wanted):
        yield pair
    elif are_lists:
        kinds = [kind_of(side[0]) for side in (got, want)]
        sentence = f"Each item of `{place}` should be {kinds[1]}, and the first is {kinds[0]}."
        relations.append(Relation("other-type", sentence, is_form=True))


def kind_of(value: Plain) -> str:
    if isinstance(value, Array | Record):
        return f"a {value.kind if isinstance(value, Array) else value.type}"
    return _KINDS.get(type(value), f"a {type(value).__name__}")
