import itertools
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from collatelab.exercise import Call, Exercise, Named, call
from collatelab_key.draw import numbered


def reference(batch: list[Any]) -> Any:
    kept = []
    for sample in batch:
        if sample is None:
            continue
        kept.append(sample)
    if len(kept) == 0:
        return None
    return default_collate(kept)


exercise = Exercise(
    "skip_none_collate",
    reference,
    points=2,
    hints=[
        "Make a new list of the samples that you want, and let `default_collate` do the rest.",
        "Test with `is not None`. A plain `if sample` would also drop 0 and an empty string, and "
        "it raises an error for most tensors.",
        "`kept = [sample for sample in batch if sample is not None]`. `default_collate` cannot "
        "take an empty list, so return `None` in that case.",
    ],
    why="`is not None` asks about the sample itself, never about its value. The one case that "
    "`default_collate` cannot take, a batch with nothing left, is dealt with first.",
)
exercise.point("The result is what `default_collate` gives for the real samples, in their order.")
exercise.clause("Any number of samples may be `None`, anywhere.", groups=["many missing"])
exercise.clause("If there are no real samples, the result is `None`.", groups=["nothing left"])
exercise.clause(
    "A real sample is anything that `default_collate` can join.", groups=["any kind of sample"]
)


def pair(x: float, y: int) -> tuple[torch.Tensor, int]:
    return torch.tensor([x]), y


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call([pair(5.0, 1), None, pair(2.0, 0)])
    yield call([None, pair(7.0, 3), pair(4.0, 2)])
    yield call([pair(5.0, 1), None])
    yield call([pair(5.0, 1), pair(6.0, 2)])
    yield call([pair(3.0, 4), None, pair(8.0, 1), None, pair(1.0, 2)])


@exercise.cases("many missing", weight=2)
def many(rng: random.Random) -> Iterator[Call]:
    yield call([None, None, pair(1.0, 2)])
    yield call([pair(1.0, 2), None, None, None, pair(1.0, 2), None])
    samples = [(numbered(rng, 2, 3), label) for label in rng.sample(range(99), 12)]
    yield call(rng.sample([*samples, *[None] * 7], 19))


@exercise.cases("nothing left", weight=2)
def nothing(rng: random.Random) -> Iterator[Call]:
    yield call([None])
    yield call([None, None, None])


@exercise.cases("any kind of sample", weight=3)
def kinds(rng: random.Random) -> Iterator[Call]:
    yield call([0, None, 3])
    yield call([None, 0.0])
    yield call(["", None, "a"])
    yield call([torch.tensor([1, 2]), None, torch.tensor([0, 0])])
    yield call([None, np.array([1.5, 2.0]), np.array([0.0, 4.0])])
    yield call([{"x": 0.5, "name": "a"}, None, {"x": 1.5, "name": "b"}])
    yield call([(1, "a", [2, 3]), None, (4, "b", [5, 6])])


@exercise.also_right
def with_filter(batch: list[Any]) -> Any:
    if all(sample is None for sample in batch):
        return None
    return default_collate(list(filter(lambda sample: sample is not None, batch)))


@exercise.also_right
def deleting_from_a_copy(batch: list[Any]) -> Any:
    rest = batch.copy()
    for position in reversed(range(len(rest))):
        if rest[position] is None:
            del rest[position]
    return torch.utils.data.default_collate(rest) if rest else None


def present(batch: list[Any]) -> list[Any]:
    return [sample for sample in batch if sample is not None]


def is_falsy(sample: Any) -> bool:
    return isinstance(sample, int | float | str) and not sample


def is_array(sample: Any) -> bool:
    return isinstance(sample, torch.Tensor | np.ndarray)


def made_truthy(given: Named) -> list[Named]:
    batch = [type(own)(1) if is_falsy(own) else own for own in given["batch"]]
    return [{"batch": [(own,) if is_array(own) else own for own in batch]}]


def has_nones_together(given: Named) -> bool:
    return any(a is None and b is None for a, b in itertools.pairwise(given["batch"]))


exercise.feature(
    "every sample is `None`",
    lambda given: not present(given["batch"]),
    lambda given: [{"batch": [*given["batch"], pair(1.0, 2)]}],
)
exercise.feature(
    "two samples in a row are `None`",
    has_nones_together,
    lambda given: [{"batch": [*present(given["batch"]), None]}],
)
exercise.feature(
    'a real sample is 0 or `""`',
    lambda given: any(map(is_falsy, given["batch"])),
    made_truthy,
)
exercise.feature(
    'a real sample is 0, `""`, a tensor or an array',
    lambda given: any(is_falsy(own) or is_array(own) for own in given["batch"]),
    made_truthy,
)
exercise.feature(
    "a real sample is not a pair",
    lambda given: any(type(own) is not tuple or len(own) != 2 for own in present(given["batch"])),
    lambda given: [{"batch": [own if own is None else pair(1.0, 2) for own in given["batch"]]}],
)


@exercise.mistake(
    "truth-taken-for-presence",
    'Samples such as 0 and `""` are dropped too, as they are by `if sample`. '
    "Those are real data. Ask only whether the sample is `None`.",
    "slip",
)
def truthy(batch: list[Any]) -> Any:
    return reference([sample for sample in batch if sample])


@exercise.mistake(
    "fails-when-nothing-is-left",
    "A batch of nothing but `None` raises `IndexError`. `default_collate` needs at least one "
    "sample: do you look at what is left before you call it?",
    "slip",
)
def unguarded(batch: list[Any]) -> Any:
    return default_collate(present(batch))


@exercise.mistake(
    "empty-list-for-no-batch",
    "When nothing is left, the result is an empty list. Some code signals it that way, but the "
    "training loop here looks for `None`.",
    "slip",
    convention=True,
)
def empty_list(batch: list[Any]) -> Any:
    return reference(batch) if present(batch) else []


@exercise.mistake(
    "whole-batch-dropped",
    "One `None` makes the whole result `None`, so the good samples beside it are lost. Give up "
    "only when no sample is left.",
    "no-work",
)
def all_or_none(batch: list[Any]) -> Any:
    return reference(batch) if len(present(batch)) == len(batch) else None


@exercise.mistake(
    "left-uncollated",
    "The right samples are kept, but they are still a list of samples. Pass them on to "
    "`default_collate`.",
    "misses",
)
def only_filters(batch: list[Any]) -> Any:
    return present(batch) or None


@exercise.mistake(
    "removed-from-the-callers-list",
    "The call mutates its input list, as happens with `remove`, `pop` and `del`. Build a new list.",
    "slip",
    manner="inputs",
)
def in_place(batch: list[Any]) -> Any:
    batch[:] = present(batch)
    return reference(batch)


@exercise.mistake(
    "none-passed-on",
    "A batch with a `None` in it raises `TypeError`, as it does in `default_collate` itself. Which "
    "list do you pass on: the one that you made, or the one that you were given?",
    "no-work",
)
def unfiltered(batch: list[Any]) -> Any:
    return default_collate(batch) if present(batch) else None


@exercise.mistake(
    "first-sample-decides",
    "If the first sample is `None`, so is the result, and the good samples after it are lost. Give "
    "up only when no sample is left.",
    "misses",
)
def asks_the_first(batch: list[Any]) -> Any:
    return None if batch[0] is None else reference(batch)


@exercise.mistake(
    "none-replaced-by-a-copy",
    "The first real sample takes the place of each `None`, so it is trained on more than once. "
    "Leave the `None` out: the batch may be smaller.",
    "misses",
)
def refills(batch: list[Any]) -> Any:
    spare = next(iter(present(batch)), None)
    return reference([spare if sample is None else sample for sample in batch])
