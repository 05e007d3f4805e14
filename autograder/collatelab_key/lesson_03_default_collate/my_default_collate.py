import random
from collections import namedtuple
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from collatelab.core.result import Band
from collatelab.exercise import Call, Exercise, call, source
from collatelab_key.draw import LARGE_IDS, numbered

Pair = namedtuple("Pair", "x y")
Only = namedtuple("Only", "x")
_DEFINITIONS = {
    "Pair(": 'Pair = namedtuple("Pair", "x y")',
    "Only(": 'Only = namedtuple("Only", "x")',
}
_DTYPES = {bool: torch.bool, int: torch.int64, float: torch.float64}

Rule = Callable[[list[Any]], Any]


def by_the_rules(batch: list[Any], inner: Rule) -> Any:
    """One level of the reference. `inner` collates the fields, so a mistake can change one rule."""
    first = batch[0]
    if type(first) is str:
        return list(batch)
    if type(first) in _DTYPES:
        return torch.tensor(batch, dtype=_DTYPES[type(first)])
    if isinstance(first, torch.Tensor | np.ndarray):
        return torch.cat([torch.as_tensor(sample).unsqueeze(0) for sample in batch])
    names = [list(own) if isinstance(own, dict) else list(range(len(own))) for own in batch]
    if any(set(own) != set(names[0]) for own in names):
        raise ValueError("the samples have different fields")
    fields = [inner([sample[name] for sample in batch]) for name in names[0]]
    if isinstance(first, dict):
        return dict(zip(names[0], fields))
    return type(first)(*fields) if hasattr(first, "_fields") else fields


def reference(batch: list[Any]) -> Any:
    return by_the_rules(batch, reference)


exercise = Exercise(
    "my_default_collate",
    reference,
    points=4,
    forbids=["torch.utils.data.default_collate", "torch.utils.data._utils.collate.collate"],
    hints=[
        "Look at `batch[0]`, and write one branch for each row of the table. A container's branch "
        "gathers one field from every sample, and calls `my_default_collate` on that list.",
        "The order of the tests matters: a `bool` is also an `int`, and a named tuple is also a "
        "tuple. For a dict, compare `sample.keys()` with the first sample's before you go on. "
        "`zip(*batch, strict=True)` raises an error if the lengths differ.",
        "Dict: `{key: my_default_collate([sample[key] for sample in batch]) for key in first}`. "
        "Tuple or list: `fields = [my_default_collate(list(column)) for column in zip(*batch, "
        "strict=True)]`, and for a named tuple `type(first)(*fields)`.",
    ],
    why="Each branch deals with one level, and leaves the levels below to the recursive call, so "
    "any depth works. `torch.stack`, `strict=True` and the comparison of keys each refuse one "
    "kind of mismatch.",
)
exercise.point(
    "Tensors are stacked, numbers become a tensor, and strings stay strings.",
    groups=["tensors", "numbers and strings"],
)
exercise.point(
    "Each field of a dict, tuple or list is collated by itself, to any depth.",
    groups=["dicts, tuples and lists", "any depth"],
)
exercise.clause("NumPy arrays become one tensor, with the dtype kept.", groups=["arrays"])
exercise.clause("A named tuple keeps its type.", groups=["named tuples"])
exercise.clause(
    "Raise an exception if shapes, numbers of fields or sets of keys are unequal.",
    groups=["mismatches"],
)
exercise.clause(
    "Dicts match by key, in any order, and a container may have one field or none.",
    groups=["dicts, tuples and lists"],
)
exercise.clause("Every value arrives exactly as it was, in the table's form, at any depth.")

tensor = torch.tensor


def named(batch: list[Any]) -> Call:
    """A call whose paste defines the named tuples that it uses."""
    text = source(batch)
    lines = [line for mark, line in _DEFINITIONS.items() if mark in text]
    code = "\n".join(["from collections import namedtuple", *lines, f"my_default_collate({text})"])
    return call(batch).shown_as(code)


@exercise.cases("tensors", weight=2)
def tensors(rng: random.Random) -> Iterator[Call]:
    yield call([tensor([1, 2, 3]), tensor([4, 5, 6])])
    yield call([tensor([9, 8, 7]), tensor([0, 5, LARGE_IDS[2]])]).rare()
    yield call([tensor([[0.5, 1.5]]), tensor([[2.5, 3.5]]), tensor([[4.5, 5.5]])])
    yield call([tensor(1.5), tensor(2.5)])
    yield call([tensor([True])]).rare()
    yield call([torch.zeros(0, 4), torch.zeros(0, 4)]).rare()
    for dtype in (torch.uint8, torch.float16, torch.float64):
        yield call([numbered(rng, 4, 2, dtype=dtype).T for _ in range(3)]).rare()


@exercise.cases("arrays", weight=1)
def arrays(rng: random.Random) -> Iterator[Call]:
    yield call([np.array([0.1, 2.0]), np.array([3.0, 4.0])])
    yield call([np.array([[1], [255]], dtype=np.uint8)])
    yield call([np.array(LARGE_IDS, dtype=np.int64), np.array([1, 2, 3], dtype=np.int64)])
    yield call([np.array([True]), np.array([False])])
    yield call([np.zeros((0, 4), dtype=np.int16)] * 2)
    yield call([numbered(rng, 2, 4).numpy() for _ in range(3)])


@exercise.cases("numbers and strings", weight=2)
def scalars(rng: random.Random) -> Iterator[Call]:
    yield call([True, False])
    yield call([1, 0])
    yield call([0.1, 2.0])
    yield call([3.0]).rare()
    yield call([-4, *LARGE_IDS]).rare()
    yield call(["cat", "oak"])
    yield call(["a", "", "tree"]).rare()
    yield call([rng.random() for _ in range(70)])


@exercise.cases("dicts, tuples and lists", weight=3)
def containers(rng: random.Random) -> Iterator[Call]:
    yield call([[1, 2, 3], [4, 5, 6]])
    yield call([(1, "a"), (2, "b")])
    yield call([(7,)]).rare()
    yield call([{"a": 1, "b": 2}, {"a": 3, "b": 4}])
    yield call([{"b": 1, "a": 2}, {"a": 3, "b": 4}]).rare()
    yield call([{1: 5, "a": 6}, {"a": 7, 1: 8}]).rare()
    yield call([[], []]).rare()
    yield call([{}, {}]).rare()
    yield call([(numbered(rng, 2), label, "a") for label in rng.sample(range(9), 4)])


@exercise.cases("named tuples", weight=1)
def named_tuples(rng: random.Random) -> Iterator[Call]:
    yield named([Pair(1, "a"), Pair(2, "b"), Pair(3, "c")])
    yield named([Only(1), Only(2)])


@exercise.cases("any depth", weight=2)
def nested(rng: random.Random) -> Iterator[Call]:
    yield call([{"a": {"b": 1}}, {"a": {"b": 2}}])
    yield call([[[1, 2]], [[3, 4]], [[5, 6]]])
    yield call([{"a": ["x", "y"]}, {"a": ["z", ""]}, {"a": ["u", "v"]}])

    def sample() -> dict[str, Any]:
        inner = {"seen": rng.random() < 0.5, "at": (rng.random(), [numbered(rng, 2).numpy()])}
        return {"pair": Pair(numbered(rng, 1), [Only(inner)]), "id": rng.randrange(99)}

    yield named([sample(), sample()]).rare()


@exercise.cases("mismatches", weight=3)
def mismatches(rng: random.Random) -> Iterator[Call]:
    unequal: list[list[Any]] = [
        [[1], [2, 3]],
        [(), (1,)],
        [{"a": 1}, {"a": 2, "b": 3}],
        [{"a": 1}, {"b": 2}],
        [{}, {"a": 1}],
        [tensor([1]), tensor([2, 3])],
        [tensor([[1, 2]]), tensor([[3], [4]])],
        [np.array([1.0]), np.array([2.0, 3.0])],
        [{"a": [1]}, {"a": [2, 3]}],
        [({"a": 1},), ({"a": 2, "b": 3},)],
    ]
    for usual, odd in unequal:
        for batch in ([usual, odd], [odd, usual], [usual, usual, odd], [usual, odd, usual]):
            yield call(batch).raising()


@exercise.also_right
def with_match(batch: list[Any]) -> Any:
    match first := batch[0]:
        case str():
            return tuple(batch)
        case torch.Tensor():
            return torch.stack(list(batch))
        case np.ndarray():
            return torch.from_numpy(np.stack(batch))
        case int() | float():
            return torch.tensor(batch, dtype=torch.float64 if type(first) is float else None)
    assert all(len(sample) == len(first) for sample in batch)
    if isinstance(first, dict):
        return {key: with_match([sample[key] for sample in batch]) for key in first}
    fields = [with_match(list(column)) for column in zip(*batch)]
    return first._make(fields) if hasattr(first, "_make") else type(first)(fields)


@exercise.also_right
def numpy_for_the_leaves(batch: list[Any]) -> Any:
    first = batch[0]
    if isinstance(first, dict):
        keys = {key for sample in batch for key in sample}
        return {key: numpy_for_the_leaves([sample[key] for sample in batch]) for key in keys}
    if isinstance(first, list | tuple):
        count = max(map(len, batch))
        fields = [numpy_for_the_leaves([sample[i] for sample in batch]) for i in range(count)]
        return fields if type(first) in (list, tuple) else type(first)(*fields)
    if isinstance(first, str):
        return batch
    return torch.from_numpy(np.stack([np.asarray(sample) for sample in batch]))


def without_arrays(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_arrays(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [without_arrays(item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return torch.as_tensor(value) if isinstance(value, np.ndarray) else value


exercise.feature(
    "the samples hold NumPy arrays",
    lambda given: source(without_arrays(given["batch"])) != source(given["batch"]),
    lambda given: [{"batch": without_arrays(given["batch"])}],
)


def wrong_rule(
    name: str, explanation: str, band: Band, *kinds: type, form: bool = False
) -> Callable[[Callable[[list[Any], Rule], Any]], None]:
    """Add a mistake as `rule(batch, inner)`, which stands for the rule of these exact types."""

    def add(rule: Callable[[list[Any], Rule], Any]) -> None:
        @exercise.mistake(name, explanation, band, form=form)
        def answer(batch: list[Any]) -> Any:
            return (rule if type(batch[0]) in kinds else by_the_rules)(batch, answer)

    return add


@wrong_rule(
    "list-taken-for-a-row",
    "A list of numbers becomes one row of a `[B, L]` tensor. That is often what people want, but "
    "here a list is `L` fields, and each is collated by itself into a tensor `[B]`.",
    "slip",
    list,
)
def rows(batch: list[Any], inner: Rule) -> Any:
    is_numbers = all(own and type(own[0]) is int for own in batch)
    return tensor(batch) if is_numbers else by_the_rules(batch, inner)


@wrong_rule(
    "zip-drops-fields",
    "Lists or tuples of unequal length give a result, and the extra fields are lost, as they "
    "do in a plain `zip`. This should raise an exception, so compare the lengths.",
    "slip",
    list,
    tuple,
)
def shortest_wins(batch: list[Any], inner: Rule) -> Any:
    return [inner(list(column)) for column in zip(*batch)]


@wrong_rule(
    "length-from-first-sample",
    "Fields that the first sample lacks are lost from a longer list or tuple. This should "
    "raise an exception, so compare every sample's length with the first's.",
    "slip",
    list,
    tuple,
)
def first_length(batch: list[Any], inner: Rule) -> Any:
    return [inner([sample[i] for sample in batch]) for i in range(len(batch[0]))]


@wrong_rule(
    "bool-becomes-int",
    "Booleans come back as int64. In Python a `bool` is also an `int`: which do you test first?",
    "slip",
    bool,
)
def int_first(batch: list[Any], inner: Rule) -> Any:
    return tensor(batch).long()


@wrong_rule(
    "keys-from-first-sample",
    "A key that the first sample lacks is silently lost, as it does in torch's own. Yours "
    "should raise an exception, so compare every sample's keys with the first's.",
    "slip",
    dict,
)
def first_keys(batch: list[Any], inner: Rule) -> Any:
    return {key: inner([sample[key] for sample in batch]) for key in batch[0]}


@wrong_rule(
    "floats-become-float32",
    "Python floats come back as float32, which is `torch.tensor`'s own choice. They hold 64 bits, "
    "and the contract keeps them all. Say which dtype you want.",
    "slip",
    float,
)
def single_precision(batch: list[Any], inner: Rule) -> Any:
    return tensor(batch)


@wrong_rule(
    "floats-through-float32",
    "The dtype is right, but the floats passed through float32 and lost digits. Give the dtype to "
    "`torch.tensor` itself, instead of converting afterwards.",
    "slip",
    float,
    form=True,
)
def cast_back(batch: list[Any], inner: Rule) -> Any:
    return tensor(batch).double()


@wrong_rule(
    "named-tuple-loses-its-names",
    "A named tuple comes back as a plain list or tuple, so `batch.x` would fail. It is a tuple "
    "too: tell it apart by its `_fields`, and build the result with its own type.",
    "slip",
    Pair,
    Only,
)
def unnamed(batch: list[Any], inner: Rule) -> Any:
    return list(by_the_rules(batch, inner))


@wrong_rule(
    "named-tuple-given-one-list",
    "A named tuple gets all its fields as one argument, which fails if it has more than one. It "
    "takes them one by one, as in `kind(*fields)`.",
    "slip",
    Pair,
    Only,
)
def unstarred(batch: list[Any], inner: Rule) -> Any:
    return type(batch[0])(list(by_the_rules(batch, inner)))


@wrong_rule(
    "dicts-matched-by-position",
    "Dicts are matched by the order of their entries, as they are by `values()`, so a value can "
    "land under another key. Look each one up by its key.",
    "slip",
    dict,
)
def by_position(batch: list[Any], inner: Rule) -> Any:
    if all(own.keys() == batch[0].keys() for own in batch):
        batch = [dict(zip(batch[0], sample.values())) for sample in batch]
    return by_the_rules(batch, inner)


@wrong_rule(
    "key-order-must-agree",
    "Dicts with the same keys in another order are refused. Do you compare lists of the keys? "
    "`keys()` compares them as sets.",
    "slip",
    dict,
)
def ordered_keys(batch: list[Any], inner: Rule) -> Any:
    if any(list(own) != list(batch[0]) for own in batch):
        raise ValueError("the samples have different keys")
    return by_the_rules(batch, inner)


@wrong_rule(
    "arrays-stay-numpy",
    "NumPy arrays are stacked, but the result is still a NumPy array. Make it a tensor.",
    "slip",
    np.ndarray,
)
def stays_numpy(batch: list[Any], inner: Rule) -> Any:
    return np.stack(batch)


@wrong_rule(
    "arrays-refused",
    "NumPy arrays raise `TypeError`. An array is not a `Tensor`, and `torch.stack` takes only "
    "tensors. Do you test for `np.ndarray`, and convert each array before you stack?",
    "slip",
    np.ndarray,
)
def unconverted(batch: list[Any], inner: Rule) -> Any:
    return torch.stack(batch)


@wrong_rule(
    "arrays-left-in-a-list",
    "NumPy arrays come back as a list, like strings. An array is not a `Tensor`: do you test for "
    "`np.ndarray` too? Convert each one, and stack them.",
    "slip",
    np.ndarray,
)
def passed_through(batch: list[Any], inner: Rule) -> Any:
    return list(batch)


@wrong_rule(
    "arrays-give-none",
    "NumPy arrays give `None`, as they do when no branch takes them. An array is not a `Tensor`: "
    "do you test for `np.ndarray` too?",
    "slip",
    np.ndarray,
)
def no_branch(batch: list[Any], inner: Rule) -> Any:
    return None


@wrong_rule(
    "arrays-taken-for-lists",
    "A NumPy array is collated position by position, like a list, and most dtypes then raise "
    "`TypeError`. An array is not a `Tensor`: do you test for `np.ndarray` too?",
    "slip",
    np.ndarray,
)
def as_containers(batch: list[Any], inner: Rule) -> Any:
    def by_position(values: Any) -> Any:
        if isinstance(values[0], float):  # np.float64 is one
            return tensor(values, dtype=torch.float64)
        return [by_position(column) for column in zip(*values, strict=True)]

    return by_position(batch)


@wrong_rule(
    "arrays-become-float32",
    "NumPy arrays come back as float32, as they do from `torch.Tensor(...)` and `.float()`. "
    "`torch.as_tensor` keeps an array's dtype.",
    "slip",
    np.ndarray,
    form=True,
)
def cast_arrays(batch: list[Any], inner: Rule) -> Any:
    return by_the_rules(batch, inner).float()


@wrong_rule(
    "joined-end-to-end",
    "Tensors are joined along a dimension that they already have, as by `torch.cat`, so nothing "
    "shows where one sample ends. The batch needs a new dimension in front.",
    "misses",
    torch.Tensor,
)
def concatenated(batch: list[Any], inner: Rule) -> Any:
    return torch.cat(batch)
