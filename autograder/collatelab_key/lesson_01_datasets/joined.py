import bisect
import itertools
import random
from collections.abc import Iterator
from functools import partial
from typing import Any

from torch.utils.data import Dataset

from collatelab.exercise import Call, Exercise, Named, call, fewer_rows
from collatelab_key.lesson_01_datasets.shared import add_index_mistakes
from collatelab_key.lesson_01_datasets.steps import steps


class Reference(Dataset):
    def __init__(self, *datasets: Any) -> None:
        if not datasets:
            raise ValueError("outside the contract")
        self.parts = datasets
        self.places = [(part, i) for part in datasets for i in range(len(part))]

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: int) -> Any:
        part, i = self.places[index]
        return part[i]


exercise = Exercise(
    "Joined",
    Reference,
    points=3,
    forbids=["torch.utils.data.ConcatDataset"],
    shrink=fewer_rows("parts"),
    hints=[
        "Keep the parts, not their samples. For an index, find which part it falls in, and how "
        "far into that part it is.",
        "First make a negative index positive, by adding the total length once. If it is still "
        "outside `0 <= index < len(self)`, raise `IndexError`.",
        "Then walk along the parts: `if index < len(part): return part[index]`, and otherwise "
        "`index -= len(part)`. An empty part is skipped with no special case.",
    ],
    why="A negative index counts from the end of the whole, so it is made positive before any "
    "part is chosen. Each part that is skipped subtracts its length from the index. Only one "
    "sample is read.",
)
exercise.point(
    "`ds[i]` reads sample `i` of the parts laid end to end, and no other.",
    "ds[i]",
    "len(samples_read)",
    groups=["basics", "one sample at each access"],
)
exercise.point("`len(ds)` is the number of samples in all the parts.", "len(ds)")
exercise.clause("A negative `i` counts from the end of the whole.", groups=["negative indices"])
exercise.clause("An `i` past either end raises `IndexError`.", groups=["past the ends"])
exercise.clause("Indices work in the same way when parts are empty.", groups=["empty parts"])
exercise.clause("Nothing but an access reads a sample.", "read_before_any_access")
exercise.clause("A part is any map-style dataset, or another `Joined`.", groups=["in a DataLoader"])

run = partial(steps, "Joined")
BUILD = "ds = Joined(*parts)"


def numbered(*lengths: int) -> list[list[int]]:
    values = itertools.count(10)
    return [[next(values) for _ in range(length)] for length in lengths]


@exercise.cases("basics", weight=4, **run(BUILD, "ds[i]", "len(ds)"))
def basics(rng: random.Random) -> Iterator[Call]:
    for i in range(3):
        yield call(parts=[[1, 2], [3]], i=i)
    yield call(parts=[[5, 4]], i=1)
    for i in range(1, 8):
        yield call(parts=numbered(2, 3, 1, 2), i=i)
    lengths = [rng.randint(1, 4) for _ in range(5)]
    yield call(parts=numbered(*lengths), i=sum(lengths) - 1)


@exercise.cases("negative indices", weight=2, **run(BUILD, "ds[i]"))
def negative(rng: random.Random) -> Iterator[Call]:
    yield call(parts=[[1, 2], [3]], i=-1)
    for i in range(-6, 0):
        yield call(parts=numbered(1, 3, 2), i=i)


@exercise.cases("empty parts", weight=2, **run(BUILD, "ds[i]", "len(ds)"))
def empty(rng: random.Random) -> Iterator[Call]:
    for i in (0, 1, 2, -1, -3):
        yield call(parts=numbered(0, 2, 0, 0, 1, 0), i=i)
    yield call(parts=[[], []], i=0)


@exercise.cases("past the ends", weight=1, **run(BUILD, "ds[i]"))
def past(rng: random.Random) -> Iterator[Call]:
    for i in (3, 4, -4, -5, -7, rng.randint(5, 99)):
        yield call(parts=[[1, 2], [3]], i=i)


@exercise.cases(
    "one sample at each access",
    weight=2,
    **run(
        """
        samples_read = []
        class Part:
            def __len__(self):
                return 2
            def __getitem__(self, index):
                sample = [7, 8][index]
                samples_read.append(index)
                return sample
        ds = Joined(Part(), Part(), Part())
        len(ds)
        read_before_any_access = list(samples_read)
        samples_read.clear()
        ds[i], ds[i]
        """,
        "read_before_any_access",
        "len(samples_read)",
    ),
)
def lazy(rng: random.Random) -> Iterator[Call]:
    yield call(i=0)
    yield call(i=5)


@exercise.cases(
    "in a DataLoader",
    weight=1,
    **run(
        """
        import torch
        from torch.utils.data import DataLoader, TensorDataset
        first, *rest = [TensorDataset(torch.tensor(part)) for part in parts]
        ds = Joined(first, Joined(*rest))
        """,
        "list(DataLoader(ds, 3))",
    ),
)
def loaded(rng: random.Random) -> Iterator[Call]:
    yield call(parts=numbered(2, 1, 2))
    yield call(parts=numbered(*rng.sample(range(1, 7), 4)))


@exercise.also_right
class WithBisect(Dataset):
    def __init__(self, *datasets: Any) -> None:
        self._parts = list(datasets)
        self._starts = [0, *itertools.accumulate(map(len, datasets))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> Any:
        index = range(len(self))[index]
        part = bisect.bisect_right(self._starts, index) - 1
        return self._parts[part][index - self._starts[part]]


def starts(given: Named) -> list[int]:
    """Where each part starts, and then the whole length."""
    return [0, *itertools.accumulate(map(len, given["parts"]))]


add_index_mistakes(exercise, lambda given: starts(given)[-1])
exercise.feature(
    "`i` is the first index after the end of a part",
    lambda given: given["i"] in starts(given)[1:],
    lambda given: [{"i": i} for i in range(starts(given)[-1]) if i not in starts(given)[1:]][-1:],
)
exercise.feature(
    "`i` is past the first part",
    lambda given: given["i"] >= starts(given)[1],
    lambda _: [{"i": 0}],
)
exercise.feature(
    "`i` is past the second part",
    lambda given: given["i"] >= starts(given)[2],
    lambda given: [{"i": starts(given)[2] - 1}],
)


@exercise.mistake(
    "negative-index-hits-first-part",
    "A negative index goes to the first part unchanged, so -1 is the last sample of that part, "
    "not of the whole. Turn it into a positive index before you choose a part.",
    "slip",
)
class NegativeToFirst(Reference):
    def __getitem__(self, index: int) -> Any:
        return self.parts[0][index] if index < 0 else super().__getitem__(index)


@exercise.mistake(
    "index-before-the-start",
    "An index further back than the first sample gives a sample. After you add the length once, "
    "the index can still be negative: what should happen then?",
    "slip",
)
class StillNegative(Reference):
    def __getitem__(self, index: int) -> Any:
        if index < -len(self):
            return self.parts[0][index + len(self)]
        return super().__getitem__(index)


@exercise.mistake(
    "length-counts-parts",
    "The length is the number of parts. It should be the number of samples in all of them.",
    "misses",
)
class CountsParts(Reference):
    def __len__(self) -> int:
        return len(self.parts)


@exercise.mistake(
    "samples-copied-up-front",
    "Every sample is read when the dataset is made. For images, that opens every file and "
    "freezes any random transform. Keep the parts themselves, and ask one of them later.",
    "no-work",
)
class Eager(Reference):
    def __init__(self, *datasets: Any) -> None:
        super().__init__([part[i] for part in datasets for i in range(len(part))])


@exercise.mistake(
    "index-not-shifted",
    "The right part is asked, but for the index into the whole. How many samples come before that "
    "part?",
    "misses",
)
class Unshifted(Reference):
    def __getitem__(self, index: int) -> Any:
        return self.places[index][0][index % len(self)]


@exercise.mistake(
    "boundary-in-the-earlier-part",
    "The first index of each later part raises `IndexError`. A part of length `n` ends at `n - 1`: "
    "do you test with `<=` for `<`, or use `bisect_left` for `bisect_right`?",
    "misses",
)
class OneTooFar(Reference):
    def __getitem__(self, index: int) -> Any:
        if self.places[index][1] == 0 and (index % len(self) or not len(self.parts[0])):
            raise IndexError(index)
        return super().__getitem__(index)
