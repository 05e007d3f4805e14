import pickle
import random
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from collatelab.exercise import Call, Exercise, Named, call, fewer_rows, source
from collatelab_key.draw import LARGE_IDS, numbered, uneven_lengths

Sample = dict[str, Any]


class Reference:
    def __init__(self, pad_value: float = 0, sort_key: Any = None) -> None:
        self.pad_value, self.sort_key = pad_value, sort_key

    def ordered(self, samples: list[Sample]) -> list[Sample]:
        waiting, done = list(samples), []
        while waiting and self.sort_key:
            values = [self.sort_key(sample) for sample in waiting]
            done.append(waiting.pop(values.index(max(values))))
        return done + waiting

    def joined(self, values: list[Any]) -> Any:
        first = values[0]
        if type(first) in (int, float):
            return torch.tensor(values, dtype=torch.int64 if type(first) is int else torch.float32)
        if not isinstance(first, Tensor):
            return values
        if first.ndim == 0:
            return torch.stack(values)
        shape = len(values), max(map(len, values)), *first.shape[1:]
        padded = torch.full(shape, self.pad_value, dtype=first.dtype)
        for row, value in enumerate(values):
            padded[row, : len(value)] = value
        return padded

    def __call__(self, samples: list[Sample]) -> Sample:
        samples = self.ordered(samples)
        return {key: self.joined([sample[key] for sample in samples]) for key in samples[0]}


def fields(batch: Any) -> Any:
    return {f'batch["{k}"]': v for k, v in batch.items()} if isinstance(batch, Mapping) else batch


def made(answer: Any, settings: Sample) -> Any:
    """A `sort_key` is given as the name of a field, or as "len" for a function of the sample."""
    by = settings.get("sort_key")
    key = (lambda sample: len(sample["x"])) if by == "len" else itemgetter(by)
    return answer(**(settings | {"sort_key": key} if by else settings))


def making(samples: list[Sample], settings: Sample) -> str:
    written = {name: source(value) for name, value in settings.items()}
    if by := settings.get("sort_key"):
        written["sort_key"] = 'lambda s: len(s["x"])' if by == "len" else f'itemgetter("{by}")'
    arguments = ", ".join(f"{name}={value}" for name, value in written.items())
    return f"samples = {source(samples)}\ncollate = make_collate({arguments})\n"


def then(code: str) -> Any:
    return lambda samples, **settings: making(samples, settings) + code


def once(answer: Any, samples: list[Sample], **settings: Any) -> Any:
    return fields(made(answer, settings)(samples))


exercise = Exercise(
    "make_collate",
    Reference,
    points=3,
    probe=once,
    shrink=fewer_rows(0),
    paste=then("batch = collate(samples)\nbatch"),
    hints=[
        "`make_collate` itself is one line: it returns an instance of a class, or a `partial` of a "
        "function, that you define outside it. `Padder` shows the pattern.",
        "Sort the whole samples first, with `sorted(..., reverse=True)`. Then gather each key's "
        "values in a list, and choose what to do from the type of the first.",
        "For a tensor, use `torch.stack(values)` if its `ndim` is 0, and otherwise `pad_sequence("
        "values, batch_first=True, padding_value=...)`. `int` and `float` go to `torch.tensor`.",
    ],
    why="The class is at the top level, so pickle can name it, and the settings are in the "
    "instance, so no two collators share them. Sorting whole samples before splitting them into "
    "fields keeps all the fields in the same order.",
)
exercise.point(
    "The collator pads and orders samples as its settings say, and survives `pickle` with them.",
    groups=["basics", "pickling"],
)
exercise.clause("Each field is joined as the table says for its type.", groups=["each type"])
exercise.clause(
    "`sort_key` gives numbers or strings, and ties keep their given order.", groups=["sorting"]
)
exercise.clause(
    "A tensor may be empty, a sample alone, and its keys in any order.", groups=["edges"]
)
exercise.clause(
    "Collators are independent, and keep nothing from one call to the next.",
    groups=["used again", "after another batch"],
)


def rows(rng: random.Random, *lengths: int, **columns: list[Any]) -> list[Sample]:
    texts = [numbered(rng, length, dtype=torch.int64) for length in lengths]
    return table(x=texts, **columns)


def table(**columns: list[Any]) -> list[Sample]:
    return [dict(zip(columns, values)) for values in zip(*columns.values(), strict=True)]


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(rows(rng, 1, 3, n=[4, 9]))
    yield call(rows(rng, 3, 1, n=[7, 2]), pad_value=-1)
    yield call(rows(rng, *uneven_lengths(rng, 4), n=[5, 1, 8, 3]), pad_value=rng.randint(100, 200))


@exercise.cases("each type", weight=3)
def types(rng: random.Random) -> Iterator[Call]:
    yield call(table(weight=[0.1, 2.0]))
    yield call(table(word=["ox", "elk"], note=[None, None]))
    yield call(table(tags=[[1, 2], [3, 4]]))
    yield call(table(array=[np.array([1, 2]), np.array([3, 4])]))
    yield call(table(tags=[[], [3]], pair=[(1, 2), (3, 4)], extra=[{"a": 1}, {"a": 2}]))
    yield call(table(score=list(torch.tensor([0.1, 0.7], dtype=torch.float64))))
    yield call(table(flag=list(torch.tensor([True, False])), n=[LARGE_IDS[2], -3]))
    yield call(table(x=[numbered(rng, 1, 2), numbered(rng, 3, 2)]), pad_value=-0.5)
    yield call(table(x=[numbered(rng, n, 1, 3, dtype=torch.uint8) for n in (2, 1)]), pad_value=255)
    yield call(table(x=[torch.tensor(LARGE_IDS), torch.tensor([0])]), pad_value=LARGE_IDS[0])


@exercise.cases("sorting", weight=3)
def sorting(rng: random.Random) -> Iterator[Call]:
    yield call(table(n=[1, 3, 2], word=["a", "b", "c"]), sort_key="n")
    yield call(table(n=[1, 2, 1, 2, 1], word=["c", "a", "e", "d", "b"]), sort_key="n")
    yield call(table(word=["elk", "ox", "ant"]), sort_key="word")
    yield call(rows(rng, 1, 3, 2, n=[10, 11, 12]), sort_key="len")
    yield call(table(n=[LARGE_IDS[2] - 1, LARGE_IDS[2]]), sort_key="n")
    yield call(table(weight=[0.25, -1.5, 0.75]), sort_key="weight")
    yield call(table(word=["ox", "elk", "ox"], n=[1, 2, 3]), sort_key="word")
    # An unstable sort keeps ties in order until the list is long.
    yield call(table(n=[i % 3 for i in range(40)], place=list(range(40))), sort_key="n")


@exercise.cases("edges", weight=1)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call(rows(rng, 2, n=[4]))
    yield call(rows(rng, 0, 2))
    yield call(rows(rng, 0, 0))
    yield call(rows(rng, 1, 1))
    yield call([{"m": 1, "n": 2}, {"n": 3, "m": 4}])
    yield call(rows(rng, 1, 3, y=[numbered(rng, 2), numbered(rng, 1)]), pad_value=7)


def pickled(answer: Any, samples: list[Sample], **settings: Any) -> Any:
    sent = pickle.dumps(made(answer, settings))
    answer(9)  # settings that are kept outside the collator would not reach a worker
    return fields(pickle.loads(sent)(samples))


@exercise.cases(
    "pickling",
    weight=4,
    probe=pickled,
    paste=then(
        "sent = pickle.dumps(collate)\nother = make_collate(9)\n"
        "batch = pickle.loads(sent)(samples)\nbatch"
    ),
)
def pickling(rng: random.Random) -> Iterator[Call]:
    yield call(rows(rng, 1, 2))
    yield call(rows(rng, 2, 1, n=[4, 9]), pad_value=-1, sort_key="n")


def in_company(answer: Any, samples: list[Sample]) -> Sample:
    collate, other = answer(-1), answer(9, itemgetter("n"))
    # Copies, so that an answer which changes its samples is told just that.
    first = collate(deepcopy(samples))
    collate(deepcopy(samples[::-1]))
    return {"first": first, "second": other(deepcopy(samples)), "last": collate(samples[:1])}


@exercise.cases(
    "used again",
    weight=2,
    probe=in_company,
    paste=lambda samples: (
        f"samples = {source(samples)}\n"
        'collate, other = make_collate(-1), make_collate(9, itemgetter("n"))\n'
        "first = collate(samples)\ncollate(samples[::-1])\n"
        "second, last = other(samples), collate(samples[:1])\nfirst, second, last"
    ),
)
def used_again(rng: random.Random) -> Iterator[Call]:
    yield call(rows(rng, 1, 3, n=[4, 9]))


def after(answer: Any, samples: list[Sample], earlier: list[Sample]) -> Any:
    collate = answer()
    collate(earlier)
    return fields(collate(samples))


@exercise.cases(
    "after another batch",
    weight=0,
    probe=after,
    paste=lambda samples, earlier: (
        f"{making(samples, {})}collate({source(earlier)})\nbatch = collate(samples)\nbatch"
    ),
)
def after_another(rng: random.Random) -> Iterator[Call]:
    pairs = [
        (table(n=[1, 2]), table(n=[3, 4], m=[5, 6])),
        (table(n=[1, 2]), table(n=["ox", "elk"])),
        (rows(rng, 3, 1), rows(rng, 1, 2)),
        (rows(rng, 2, 1), table(x=[numbered(rng, 1), numbered(rng, 2)])),
    ]
    for one, other in pairs:
        yield call(other, earlier=one)
        yield call(one, earlier=other)


def by_type(batch: list[Sample], fill: float, key: Any) -> Sample:
    merged = {}
    for name in batch[0]:
        column: Any = [s[name] for s in (sorted(batch, key=key, reverse=True) if key else batch)]
        if torch.is_tensor(column[0]):
            is_ragged = column[0].dim() > 0
            column = pad_sequence(column, True, fill) if is_ragged else torch.stack(column)
        elif isinstance(column[0], int | float):
            column = torch.tensor(column)
        merged[name] = column
    return merged


@exercise.also_right
def with_partial(pad_value: float = 0, sort_key: Any = None) -> Any:
    return partial(by_type, fill=pad_value, key=sort_key)


@dataclass(frozen=True)
class Settings:
    fill: float
    key: Any

    def collate(self, batch: list[Sample]) -> Sample:
        merged = by_type(batch, self.fill, self.key)
        return {k: tuple(v) if isinstance(v, list) else v for k, v in merged.items()}


@exercise.also_right
def with_a_bound_method(pad_value: float = 0, sort_key: Any = None) -> Any:
    return Settings(pad_value, sort_key).collate


def sort_values(given: Named) -> list[Any]:
    by = given["sort_key"]
    return [len(sample["x"]) if by == "len" else sample[by] for sample in given["samples"]]


def is_scalar(value: Any) -> bool:
    return isinstance(value, Tensor) and value.ndim == 0


def add_memory_feature(what: str, trait: Callable[[Sample], Any]) -> None:
    exercise.feature(
        f"the collator was called before, on a batch with other {what}",
        lambda given: [*map(trait, given["earlier"])] != [*map(trait, given["samples"])],
        lambda given: [{"earlier": deepcopy(given["samples"])}],
    )


add_memory_feature("keys", set)
add_memory_feature("types", lambda sample: {getattr(v, "dtype", type(v)) for v in sample.values()})
add_memory_feature("lengths", lambda sample: len(sample["x"]))
exercise.feature(
    "two samples tie under `sort_key`",
    lambda given: len(set(sort_values(given))) < len(given["samples"]),
    lambda given: [{"samples": [*dict(zip(sort_values(given), given["samples"])).values()]}],
)
exercise.feature(
    "`sort_key` gives strings",
    lambda given: isinstance(sort_values(given)[0], str),
    lambda given: [
        {"samples": [s | {"n": i} for i, s in enumerate(given["samples"])], "sort_key": "n"}
    ],
)
exercise.feature(
    "there is a `sort_key`", lambda given: bool(given["sort_key"]), lambda _: [{"sort_key": None}]
)
exercise.feature(
    "a field holds tensors with no dimensions",
    lambda given: any(map(is_scalar, given["samples"][0].values())),
    lambda given: [
        {
            "samples": [
                {k: v[None] if is_scalar(v) else v for k, v in s.items()} for s in given["samples"]
            ]
        }
    ],
)


@exercise.mistake(
    "closure-does-not-pickle",
    "The collator does not survive pickling, so a spawned worker cannot have it. Is "
    "it, or anything that it holds, a lambda or defined inside another function?",
    "misses",
)
def closure(pad_value: float = 0, sort_key: Any = None) -> Any:
    def collate(samples: list[Sample]) -> Sample:
        return Reference(pad_value, sort_key)(samples)

    return collate


@exercise.mistake(
    "settings-shared",
    "Making a second collator changes the first. Are the settings kept in a global variable or on "
    "the class, when they should be on `self`?",
    "misses",
)
class OnTheClass(Reference):
    def __init__(self, pad_value: float = 0, sort_key: Any = None) -> None:
        OnTheClass.pad_value, OnTheClass.sort_key = pad_value, staticmethod(sort_key)  # type: ignore[arg-type]


@exercise.mistake(
    "sorted-ascending",
    "The smallest value comes first. Which way does the contract sort?",
    "misses",
)
class Ascending(Reference):
    def ordered(self, samples: list[Sample]) -> list[Sample]:
        return sorted(samples, key=self.sort_key) if self.sort_key else samples


@exercise.mistake(
    "ties-reversed",
    "Samples that tie come out in reverse, as when a sorted list is reversed afterwards. Does "
    "`sorted` do the reversing?",
    "slip",
)
class TurnedRound(Reference):
    def ordered(self, samples: list[Sample]) -> list[Sample]:
        return sorted(samples, key=self.sort_key)[::-1] if self.sort_key else samples


@exercise.mistake(
    "pad-value-hard-coded",
    "The padding is always 0. Does `pad_value` reach the code that pads?",
    "misses",
)
class Zeros(Reference):
    def __init__(self, pad_value: float = 0, sort_key: Any = None) -> None:
        super().__init__(0, sort_key)


@exercise.mistake(
    "floats-become-float64",
    "Python floats become float64, as `default_collate` makes them. Which dtype is asked for here?",
    "slip",
    convention=True,
)
class Doubles(Reference):
    def joined(self, values: list[Any]) -> Any:
        is_float = isinstance(values[0], float)
        return torch.tensor(values, dtype=torch.float64) if is_float else super().joined(values)


@exercise.mistake(
    "scalar-tensors-not-stacked",
    "The collator fails on tensors with no dimensions, which have no length. Do you look at "
    "`ndim` before you pad?",
    "slip",
)
class PadsScalars(Reference):
    def joined(self, values: list[Any]) -> Any:
        if isinstance(values[0], Tensor):
            len(values[0])
        return super().joined(values)


@exercise.mistake(
    "scalar-tensors-padded",
    "The collator fails on tensors with no dimensions. Do they reach `pad_sequence`? They have "
    "nothing to pad, and only need stacking.",
    "slip",
)
class ScalarsToPadSequence(Reference):
    def joined(self, values: list[Any]) -> Any:
        return pad_sequence(values, True) if is_scalar(values[0]) else super().joined(values)


@exercise.mistake(
    "padding-written-into-samples",
    "The call mutates the samples or their list, so the next epoch would see padded or reordered "
    "data. Do you store a value back in a sample, or use `sort` where you need `sorted`?",
    "slip",
    manner="inputs",
)
class WritesBack(Reference):
    def __call__(self, samples: list[Sample]) -> Sample:
        batch = super().__call__(samples)
        for sample, row in zip(self.ordered(samples), batch.get("x", [])):
            sample["x"] = row.clone()
        return batch


@exercise.mistake(
    "sort-key-ignored",
    "The samples keep their order, whatever `sort_key` says. Do you use the list that `sorted` "
    "returns?",
    "misses",
)
class Unsorted(Reference):
    def ordered(self, samples: list[Sample]) -> list[Sample]:
        return samples


@exercise.mistake(
    "sort-key-negated",
    "The collator raises when `sort_key` gives strings. Do you put a minus before its values? "
    "`reverse=True` works for both kinds.",
    "slip",
)
class Negates(Reference):
    def ordered(self, samples: list[Sample]) -> list[Sample]:
        return sorted(samples, key=lambda s: -self.sort_key(s)) if self.sort_key else samples


@exercise.mistake(
    "fields-matched-by-position",
    "Values land under the wrong key when the samples list their keys in different orders. Do you "
    "look each one up by its key?",
    "slip",
)
class ByPosition(Reference):
    def __call__(self, samples: list[Sample]) -> Sample:
        return super().__call__([dict(zip(samples[0], sample.values())) for sample in samples])


@exercise.mistake(
    "padded-on-the-left",
    "The padding comes before the data. This contract puts it at the end.",
    "slip",
    convention=True,
)
class PadsFirst(Reference):
    def joined(self, values: list[Any]) -> Any:
        if isinstance(values[0], Tensor) and values[0].ndim:
            return super().joined([value.flip(0) for value in values]).flip(1)
        return super().joined(values)


@exercise.mistake(
    "keys-of-the-first-batch-kept",
    "A later batch is collated with the keys of the collator's first. Does a call store anything "
    "on `self`? Read the keys from the samples each time.",
    "slip",
)
class KeepsKeys(Reference):
    keys: tuple[str, ...] = ()

    def __call__(self, samples: list[Sample]) -> Sample:
        self.keys = self.keys or tuple(samples[0])
        return {key: self.joined([s[key] for s in self.ordered(samples)]) for key in self.keys}
