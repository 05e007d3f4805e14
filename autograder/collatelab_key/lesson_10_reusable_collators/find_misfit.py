import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from collatelab.exercise import Answer, Call, Exercise, Named, call, common, fewer_rows

Sample = dict[str, Any]
Misfit = tuple[int, str] | None
ABSENT = object()  # in place of the value of a missing key


def fits(first: Sample, sample: Sample, key: str, ragged: tuple[str, ...]) -> bool:
    if key not in first or key not in sample or type(first[key]) is not type(sample[key]):
        return False
    one, other = first[key], sample[key]
    if not isinstance(one, Tensor):
        return True
    axes = range(1 if key in ragged else 0, one.ndim)
    is_alike = one.dtype == other.dtype and one.ndim == other.ndim
    return is_alike and all(one.shape[axis] == other.shape[axis] for axis in axes)


def misfits(batch: list[Sample], ragged: tuple[str, ...]) -> list[tuple[int, str]]:
    places = [(i, key) for i, sample in enumerate(batch) for key in {**batch[0], **sample}]
    return [(i, key) for i, key in places if not fits(batch[0], batch[i], key, ragged)]


def reference(batch: list[Sample], ragged: tuple[str, ...] = ()) -> Misfit:
    return min(misfits(batch, ragged), default=None)


exercise = Exercise(
    "find_misfit",
    reference,
    points=2,
    shrink=fewer_rows(0),
    manners=("inputs", "state"),
    hints=[
        "Use two loops: over the samples, and inside that over the keys. Return at the first field "
        "that does not fit.",
        "A key may be missing from either side, so loop over `sorted(batch[0].keys() | "
        "sample.keys())`. Test that both have it, then `type`, and only then dtype and shape.",
        "For a ragged key compare `ndim` and `shape[1:]`, and for any other the whole `shape`. "
        "Compare types with `type(a) is type(b)`: `isinstance` takes `True` for an `int`.",
    ],
    why="Each value is reduced to its form, which is all that must agree, so one comparison serves "
    "every kind of misfit. The union of the keys catches one that is extra as well as one that is "
    "missing.",
)
exercise.point(
    "It returns `(index, key)` for the first sample with a field whose type or shape is unlike "
    "sample 0's, or else `None`."
)
exercise.clause(
    "A key on one side only, another `type` and another dtype are misfits, and nothing else is.",
    groups=["keys, types and dtypes"],
)
exercise.clause(
    "For a key in `ragged`, only the size of dimension 0 may differ.", groups=["ragged fields"]
)
exercise.clause(
    "The first sample counts, and of its keys the one that `sorted` puts first.",
    groups=["which comes first"],
)


def column(*values: Any, key: str = "x") -> list[Sample]:
    return [{key: value} for value in values]


def shaped(*shapes: tuple[int, ...]) -> list[Sample]:
    return column(*(torch.full(shape, float(i)) for i, shape in enumerate(shapes)))


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(column(1, 2, None, key="n"))
    yield call(shaped((2,), (3,)))
    yield call(shaped((3,), (3,), (2,)))
    yield call(shaped((2,), (2,), (2,)))
    yield call(column("ox", "elk"))
    batch: list[Sample] = [{"id": i, "label": i % 3} for i in range(9)]
    batch[rng.randrange(3, 8)]["label"] = "cat"
    yield call(batch)


@exercise.cases("keys, types and dtypes", weight=3)
def kinds(rng: random.Random) -> Iterator[Call]:
    yield call([{"a": 1, "b": 2}, {"a": 3}])
    yield call([{"a": 1}, {"a": 2, "b": 3}])
    yield call([{"a": None}, {}])
    yield call([{}, {"a": None}])
    yield call([{"a": 1, "b": "ox"}, {"b": "elk", "a": 2}])
    yield call(column(1, 1.0))
    yield call(column(1, True))
    yield call(column(True, 1))
    yield call(column(torch.tensor(1), 1))
    yield call(column([1], torch.tensor([1])))
    yield call(column(torch.tensor([1]), torch.tensor([1.0])))
    yield call(column([1], ["a", "b"], []))
    yield call(column(torch.tensor(1), torch.tensor(1, dtype=torch.int32)))
    yield call(column(np.array([1]), np.array([1.5, 2.5])))
    yield call(column({"a": 1}, {"b": None}))
    yield call(column(None))
    yield call(shaped((2, 1), (1, 2)))
    yield call(shaped((1, 2), (1, 3)))


@exercise.cases("ragged fields", weight=2)
def ragged_fields(rng: random.Random) -> Iterator[Call]:
    yield call(shaped((2,), (3,), (0,)), ("x",))
    yield call(shaped((1, 2), (2, 2), (1, 3)), ragged=("x",))
    yield call(shaped((1, 1, 1), (1, 1, 2)), ("x",))
    yield call(shaped((2,), ()), ("x",))
    yield call(shaped((), ()), ("x",))
    yield call(shaped((1,), (2,)), ("xy", "z"))
    yield call(shaped((1,), (2,)), ("a", "x", "z"))
    yield call(column(torch.tensor([1]), torch.tensor([1.0])), ("x",))
    yield call(column(torch.tensor([1]), None), ("x",))
    yield call([{"x": torch.tensor([1])}, {}], ("x",))


@exercise.cases("which comes first", weight=2)
def order(rng: random.Random) -> Iterator[Call]:
    yield call(column(None, 1, 2))
    yield call([{"b": 1, "a": 1}, {"b": None, "a": None}])
    yield call([{"a": 1, "b": 1}, {"a": 1, "b": None}, {"a": None, "b": 1}])
    yield call([{"a": 1, "b": 1}, {"a": None}])
    yield call([{"b": 1}, {"b": None, "a": 1}])
    keys = rng.sample("abcdefghijklmnop", 12)
    yield call([dict.fromkeys(keys, 1), dict.fromkeys(keys)])


@exercise.also_right
def with_early_returns(batch: list[Sample], ragged: tuple[str, ...] = ()) -> Any:
    for index in range(1, len(batch)):
        for key in sorted({*batch[0], *batch[index]}):
            a, b = batch[0].get(key, ...), batch[index].get(key, ...)
            if type(a) is not type(b):
                return [index, key]
            if torch.is_tensor(a):
                skip = int(key in ragged)
                if (a.dtype, a.dim(), a.shape[skip:]) != (b.dtype, b.dim(), b.shape[skip:]):
                    return [index, key]
    return None


exercise.feature(
    "the samples do not all have the same keys",
    lambda given: any(sample.keys() != given["batch"][0].keys() for sample in given["batch"]),
    lambda given: [
        {
            "batch": [
                {k: s[k] for k in s if all(k in t for t in given["batch"])} for s in given["batch"]
            ]
        }
    ],
)
exercise.feature(
    "more than one field does not fit",
    lambda given: len(misfits(given["batch"], given["ragged"])) > 1,
    lambda given: [
        {"batch": [{key: s[key]} if key in s else {} for s in given["batch"][: index + 1]]}
        for index, key in misfits(given["batch"], given["ragged"])[:1]
    ],
)


def overlooking(is_let_off: Callable[[Any, Any, bool], bool]) -> Answer:
    """An answer that passes over some misfits, by the two values and whether the key is ragged."""

    def answer(batch: list[Sample], ragged: tuple[str, ...] = ()) -> Misfit:
        found = [
            (i, key)
            for i, key in misfits(batch, ragged)
            if not is_let_off(batch[0].get(key, ABSENT), batch[i].get(key, ABSENT), key in ragged)
        ]
        return min(found, default=None)

    return answer


def are_alike_tensors(first: Any, other: Any) -> bool:
    return isinstance(first, Tensor) and isinstance(other, Tensor) and first.dtype == other.dtype


@exercise.mistake(
    "keys-from-first-sample",
    "A key that sample 0 lacks is not reported. Whose keys do you loop over?",
    "slip",
)
@overlooking
def first_keys(first: Any, other: Any, is_ragged: bool) -> bool:
    return first is ABSENT


@exercise.mistake(
    "keys-from-later-sample",
    "A key that a later sample lacks is not reported. Whose keys do you loop over?",
    "slip",
)
@overlooking
def later_keys(first: Any, other: Any, is_ragged: bool) -> bool:
    return other is ABSENT


@exercise.mistake(
    "missing-key-taken-for-none",
    "A missing key is treated like a key whose value is `None`. Do you use `get`, which gives "
    "`None` for both?",
    "slip",
)
@overlooking
def with_get(first: Any, other: Any, is_ragged: bool) -> bool:
    return all(value is None or value is ABSENT for value in (first, other))


@exercise.mistake(
    "bool-taken-for-int",
    "`True` is accepted as an `int`. Do you use `isinstance`? `bool` is a subclass of `int`, so "
    "compare the two types themselves.",
    "slip",
)
@overlooking
def with_isinstance(first: Any, other: Any, is_ragged: bool) -> bool:
    return (type(first), type(other)) == (int, bool)


@exercise.mistake(
    "types-not-compared",
    "Values of different types are not reported. Do you compare `type` for every field?",
    "misses",
)
@overlooking
def any_type(first: Any, other: Any, is_ragged: bool) -> bool:
    return type(first) is not type(other) and first is not ABSENT and other is not ABSENT


@exercise.mistake(
    "sizes-not-compared",
    "Tensors of different sizes are not reported. Do you compare their shapes?",
    "misses",
)
@overlooking
def any_size(first: Any, other: Any, is_ragged: bool) -> bool:
    return are_alike_tensors(first, other) and first.ndim == other.ndim


@exercise.mistake(
    "every-field-taken-for-ragged",
    "Tensors that differ only in dimension 0 are not reported, though their key is not in "
    "`ragged`. Do you test for that?",
    "misses",
)
@overlooking
def any_length(first: Any, other: Any, is_ragged: bool) -> bool:
    is_alike = are_alike_tensors(first, other) and first.ndim == other.ndim
    return is_alike and first.shape[1:] == other.shape[1:]


@exercise.mistake(
    "ragged-fields-skipped",
    "A ragged field is never reported, but only the size of its dimension 0 is free. What else can "
    "be wrong with it?",
    "slip",
)
@overlooking
def lax(first: Any, other: Any, is_ragged: bool) -> bool:
    return is_ragged


@exercise.mistake(
    "ragged-shapes-not-compared",
    "A ragged field may have any shape, but only the size of its dimension 0 is free. Do you "
    "compare the others?",
    "slip",
)
@overlooking
def any_ragged_shape(first: Any, other: Any, is_ragged: bool) -> bool:
    return is_ragged and are_alike_tensors(first, other)


@exercise.mistake(
    "ragged-dimensions-not-counted",
    "In a ragged field, a tensor with no dimensions is treated like a 1-D tensor. `shape[1:]` is "
    "empty for both: do you compare `ndim` too?",
    "slip",
)
@overlooking
def only_later_sizes(first: Any, other: Any, is_ragged: bool) -> bool:
    return is_ragged and are_alike_tensors(first, other) and first.shape[1:] == other.shape[1:]


@exercise.mistake(
    "dtypes-not-compared",
    "Tensors of different dtypes are not reported. Do you compare `dtype` as well as the shape?",
    "slip",
)
@overlooking
def any_dtype(first: Any, other: Any, is_ragged: bool) -> bool:
    return isinstance(first, Tensor) and isinstance(other, Tensor) and first.dtype != other.dtype


@exercise.mistake(
    "missing-key-raises",
    "The call raises `KeyError` when only one of two samples has a key. Do you test that both have "
    "it before you read it?",
    "slip",
)
def reads_both(batch: list[Sample], ragged: tuple[str, ...] = ()) -> Misfit:
    if (found := reference(batch, ragged)) and not all(found[1] in batch[i] for i in (0, found[0])):
        raise KeyError(found[1])
    return found


@exercise.mistake(
    "keys-not-sorted",
    "When a sample has several misfits, you give the first in the dict's own order. Do you sort "
    "the keys?",
    "slip",
)
def dict_order(batch: list[Sample], ragged: tuple[str, ...] = ()) -> Misfit:
    return next(iter(misfits(batch, ragged)), None)


@exercise.mistake(
    "keys-searched-before-samples",
    "A later sample is reported because its key sorts first. Which of your loops is the outer one?",
    "slip",
)
def key_by_key(batch: list[Sample], ragged: tuple[str, ...] = ()) -> Misfit:
    return min(misfits(batch, ragged), key=lambda misfit: misfit[::-1], default=None)


@exercise.edit(
    "index-one-too-low",
    "The index is 1 too low. Do you count along `batch[1:]`, whose first item is sample 1?",
    "misses",
)
def counts_from_the_second(found: Named, given: Named) -> Named:
    return {"result": found["result"] and (found["result"][0] - 1, found["result"][1])}


@exercise.edit(
    "key-before-index",
    "The pair is `(key, index)`. Which order does the contract ask for?",
    "slip",
    form=True,
)
def swapped(found: Named, given: Named) -> Named:
    return {"result": found["result"] and found["result"][::-1]}


exercise.shares("slip", common.argument_ignored("ragged", ()))
