"""Line an output up with another, past differences of form, and keep what still differs."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher

import numpy as np

from collatelab.core.values.compare import first_difference, is_image, unequal
from collatelab.core.values.plain import ITERATORS, Array, Plain, Raised, Record
from collatelab.core.values.text import clip, source
from collatelab.judge.cases import Case
from collatelab.judge.faults import WHOLE, expected_fields, split

_NUMBERS = (bool, int, float)
_KINDS = {bool: "a bool", int: "an int", float: "a float", list: "a list", tuple: "a tuple"}
# float32 and float64 agree to about this.
_CAST_TOLERANCE = 1e-6
_MOST_REORDERED, _MOST_MISNAMED = 64, 4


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


def read_fields(case: Case, output: Plain) -> tuple[dict[str, Plain], list[Relation]]:
    """The output's fields, read charitably. One that cannot be found is left out."""
    want, wanted = case.expected, expected_fields(case)
    if WHOLE in wanted:
        return {WHOLE: output}, []
    if isinstance(output, Raised) or output is None:
        return dict.fromkeys(wanted, output), []
    names, form = list(case.exercise.fields or wanted), _kind(want)
    if (fields := split(case, output)) is not None:
        return _put_right(wanted, fields, isinstance(want, dict))
    inside = output.fields if isinstance(output, Record) else output
    if isinstance(inside, dict | list | tuple) and len(inside) == len(names):
        if not isinstance(inside, dict) or inside.keys() != set(names):
            inside = dict(zip(names, inside.values() if isinstance(inside, dict) else inside))
        sentence = f"The result is {_kind(output)}, and the contract asks for {form}."
        return inside, [Relation("other-container", sentence, is_form=True)]
    if isinstance(output, list | tuple) and len(output) < len(names):
        return dict(zip(names, output)), []
    return {names[0]: output} if isinstance(output, Array) else {}, []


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


def _pairs(
    want: Plain, got: Plain, tolerance: float, place: str, relations: list[Relation]
) -> Iterator[Pair]:
    if first_difference(want, got, tolerance) is None:
        return
    if isinstance(want, list | tuple) and isinstance(got, Record) and got.is_tuple:
        got = tuple(got.fields.values())
    if isinstance(want, list | tuple) and isinstance(got, Record) and got.type in ITERATORS:
        sentence = f"`{place}` is {_kind(got)}, and the contract asks for {_kind(want)}."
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
    is_other_kind = _kind(want) != _kind(got) and not are_lists
    if is_other_kind:
        sentence = f"`{place}` is {_kind(got)}, and the contract asks for {_kind(want)}."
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
        kinds = [_kind(side[0]) for side in (got, want)]
        sentence = f"Each item of `{place}` should be {kinds[1]}, and the first is {kinds[0]}."
        relations.append(Relation("other-type", sentence, is_form=True))


def _kind(value: Plain) -> str:
    if isinstance(value, Array | Record):
        return f"a {value.kind if isinstance(value, Array) else value.type}"
    return _KINDS.get(type(value), f"a {type(value).__name__}")
