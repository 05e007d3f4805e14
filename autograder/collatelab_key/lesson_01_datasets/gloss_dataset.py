import random
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch.utils.data import Dataset

from collatelab.exercise import Call, Exercise, call, fewer_rows
from collatelab_key.draw import LARGE_IDS, gloss_samples
from collatelab_key.lesson_01_datasets.shared import add_index_mistakes, add_transform_mistakes
from collatelab_key.lesson_01_datasets.steps import steps

Transform = Callable[[str], Any] | None


class Reference(Dataset):
    def __init__(self, texts: list[str], labels: list[int], transform: Transform = None) -> None:
        if len(texts) != len(labels):
            raise ValueError("outside the contract")
        self.texts, self.labels, self.transform = texts, labels, transform

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> Any:
        if not -len(self.labels) <= index < len(self.labels):
            raise IndexError(index)
        if self.transform is None:
            return self.texts[index], self.labels[index]
        return self.transform(self.texts[index]), self.labels[index]


def fewer_samples(case: Call) -> Iterator[Call]:
    """An index that was in range stays so."""
    for smaller in fewer_rows("texts", "labels")(case):
        count = len(smaller.kwargs["texts"])
        is_cut_off = count <= case.kwargs.get("i", 0) < len(case.kwargs["texts"])
        yield call(**smaller.kwargs | {"i": count - 1}) if is_cut_off else smaller


exercise = Exercise(
    "GlossDataset",
    Reference,
    points=2,
    shrink=fewer_samples,
    hints=[
        "`__init__` only stores its three arguments on `self`. The work is in `__getitem__`.",
        "A list already counts negative indices from its end, and raises `IndexError` past either "
        "end. Index your lists, and you get both with no extra code.",
        "In `__getitem__`, take `text = self.texts[index]`. If `self.transform is not None`, "
        "replace `text` with `self.transform(text)`. Return it with `self.labels[index]`.",
    ],
    why="The dataset keeps the raw texts and never writes to them. The transform's result lives "
    "in a local variable, so each access starts again from the original.",
)
exercise.point("`len(ds)` is `N`, and `ds[i]` is the pair `(text, label)` at position `i`.")
exercise.point(
    "The transform runs once at each access, on the original text.",
    "ds[i]",
    "[ds[i], ds[i]]",
    groups=["a transform", "at each access"],
)
exercise.clause("The transform runs at no other time.", "seen_before_any_access")
exercise.clause("Each dataset keeps its own length, samples and transform.", groups=["a transform"])
exercise.clause("Indices work as for a list, `IndexError` included.", groups=["both ends"])
exercise.clause("Any text and any label come back as they were, in a `DataLoader` too.")

run = partial(steps, "GlossDataset")
BUILD = "ds = GlossDataset(texts, labels)"
WORDS = ["red", "Small", "bird", "tool", "of", "a", "sweet", "tree", "town"]


def toy(i: int) -> Call:
    return call(texts=["a cat", "An oak", "tea"], labels=[4, 0, 2], i=i)


def drawn(rng: random.Random, count: int, i: int) -> Call:
    texts = [" ".join(rng.sample(WORDS, rng.randint(1, 3))) for _ in range(count)]
    return call(texts=texts, labels=rng.sample(range(20), count), i=i)


@exercise.cases("basics", weight=3, **run(BUILD, "ds[i]", "len(ds)"))
def basics(rng: random.Random) -> Iterator[Call]:
    yield from map(toy, range(3))
    yield call(texts=["a cat"], labels=[LARGE_IDS[2]], i=0).rare()
    yield call(texts=[" tea ", "", " tea ", ""], labels=[1, -1, 1, 3], i=2).rare()
    yield call(texts=["", "tea"], labels=[1, 3], i=0).rare()
    for count in (2, 5, 9):
        yield drawn(rng, count, rng.randrange(count))


@exercise.cases(
    "a transform",
    weight=2,
    **run(
        """
        ds = GlossDataset(texts, labels, transform=str.split)
        other = GlossDataset(["fig"], [7], len)
        """,
        "ds[i]",
        "(len(ds), other[0])",
    ),
)
def transformed(rng: random.Random) -> Iterator[Call]:
    yield from map(toy, (0, 1, 2))
    yield call(texts=["tea", ""], labels=[1, 3], i=1).rare()
    yield drawn(rng, 6, rng.randrange(6))


@exercise.cases(
    "at each access",
    weight=2,
    **run(
        """
        seen = []
        def numbered(text):
            seen.append(text)
            return f"{text} {len(seen)}"
        ds = GlossDataset(texts, labels, numbered)
        seen_before_any_access = list(seen)
        """,
        "seen_before_any_access",
        "[ds[i], ds[i]]",
    ),
)
def lazy(rng: random.Random) -> Iterator[Call]:
    yield toy(1)
    yield drawn(rng, 4, rng.randrange(4))


@exercise.cases("both ends", weight=1, **run(BUILD, "ds[i]", "len(ds)"))
def ends(rng: random.Random) -> Iterator[Call]:
    yield from map(toy, (-1, -2, -3, 3, -4, 7))
    yield call(texts=[], labels=[], i=0)


@exercise.cases(
    "in a DataLoader",
    weight=1,
    **run(f"from torch.utils.data import DataLoader\n{BUILD}", "list(DataLoader(ds, size))"),
)
def loaded(rng: random.Random) -> Iterator[Call]:
    yield call(texts=["a cat", "An oak", "tea"], labels=[4, 0, 2], size=2)
    tokens, labels = zip(*gloss_samples(rng, 40))
    yield call(texts=[" ".join(map(str, row)) for row in tokens], labels=list(labels), size=16)


@exercise.also_right
class ZippedPairs(Dataset):
    def __init__(self, texts: list[str], labels: list[int], transform: Transform = None) -> None:
        self._pairs = list(zip(texts, labels))
        self._prepare = transform or (lambda text: text)

    def __len__(self) -> int:
        return len(self._pairs)

    def __getitem__(self, index: int) -> list[Any]:
        text, label = self._pairs[index]
        return [self._prepare(text), label]


add_index_mistakes(exercise, lambda given: len(given["texts"]))
add_transform_mistakes(exercise)


@exercise.mistake(
    "transform-runs-up-front",
    "The transform runs on every text when the dataset is made. That holds every result in "
    "memory, and a random transform never gives a new one. Which method should call it?",
    "misses",
)
class Eager(Reference):
    def __init__(self, texts: list[str], labels: list[int], transform: Transform = None) -> None:
        super().__init__(list(map(transform, texts)) if transform else texts, labels)


@exercise.mistake(
    "label-made-a-tensor",
    "The label comes back as a tensor. Many datasets do that, but here it stays the `int` that "
    "it was: the loader makes one tensor of a whole batch's labels.",
    "slip",
    convention=True,
)
class TensorLabel(Reference):
    def __getitem__(self, index: int) -> Any:
        text, label = super().__getitem__(index)
        return text, torch.tensor(label)


@exercise.mistake(
    "label-first",
    "The sample is `(label, text)`. Some libraries choose that order, but here the text is first.",
    "slip",
    convention=True,
)
class Swapped(Reference):
    def __getitem__(self, index: int) -> Any:
        return super().__getitem__(index)[::-1]


@exercise.mistake(
    "transform-written-back",
    "The second access transforms the first one's result, so the changes would add up from "
    "epoch to epoch. Keep the result in a local variable, and leave the stored text as it is.",
    "misses",
)
class WritesBack(Reference):
    def __getitem__(self, index: int) -> Any:
        self.texts[index], label = super().__getitem__(index)
        return self.texts[index], label


@exercise.mistake(
    "label-left-out",
    "A sample is the text alone. Return the pair `(text, label)`.",
    "misses",
)
class TextOnly(Reference):
    def __getitem__(self, index: int) -> Any:
        return super().__getitem__(index)[0]
