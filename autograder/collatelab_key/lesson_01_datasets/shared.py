"""Mistakes and conditions that several of this lesson's datasets share."""

import re
from collections.abc import Callable
from typing import Any

from collatelab.exercise import Exercise, Named


def add_index_mistakes(exercise: Exercise, length: Callable[[Named], int]) -> None:
    """`length` gives the dataset's length from a case's arguments."""
    right: Any = exercise.reference
    exercise.feature(
        "`i` is past either end",
        lambda given: not -length(given) <= given["i"] < length(given),
        lambda _: [{"i": 0}],
    )

    @exercise.mistake(
        "index-wraps-round",
        "An index past either end wraps around, as it does after `%`. A plain `for` loop over a "
        "dataset stops only at an `IndexError`, so it would never end.",
        "slip",
    )
    class Wrapping(right):
        def __getitem__(self, index: int) -> Any:
            return super().__getitem__(index % max(len(self), 1))

    @exercise.mistake(
        "negative-index-refused",
        "A negative index raises `IndexError`. As with a list, it should count from the end.",
        "slip",
    )
    class FromZero(right):
        def __getitem__(self, index: int) -> Any:
            return super().__getitem__(len(self) if index < 0 else index)

    @exercise.mistake(
        "none-past-the-end",
        "An index past the last sample gives `None`, which is what a function returns when it "
        "reaches no `return`. Raise `IndexError` there.",
        "slip",
    )
    class FallsThrough(right):
        def __getitem__(self, index: int) -> Any:
            return None if index >= len(self) else super().__getitem__(index)


def add_transform_mistakes(exercise: Exercise) -> None:
    right: Any = exercise.reference

    @exercise.mistake(
        "transform-ignored",
        "The sample comes back as it is, even when there is a transform. Do you call the transform "
        "in `__getitem__`, and return what it returns?",
        "misses",
    )
    class Untransformed(right):
        def __getitem__(self, index: int) -> Any:
            self.transform = None
            return super().__getitem__(index)

    @exercise.mistake(
        "transform-required",
        "Without a transform, an access raises `TypeError`. Do you call the transform even when it "
        "is `None`?",
        "misses",
    )
    class AlwaysCalls(right):
        def __getitem__(self, index: int) -> Any:
            sample = super().__getitem__(index)
            if self.transform is None:
                raise TypeError("None cannot be called")
            return sample

    @exercise.mistake(
        "transform-result-remembered",
        "A second access gives the first one's result again, so a random transform would be "
        "frozen after one epoch. Make a new sample at each access.",
        "misses",
    )
    class Cached(right):
        def __getitem__(self, index: int) -> Any:
            known = self.__dict__.setdefault("known", {})
            if index not in known:
                known[index] = super().__getitem__(index)
            return known[index]


def add_text_feature(exercise: Exercise, name: str, words: str, pattern: str, plain: str) -> None:
    """The argument `name` matches `pattern`, and does not once `plain` takes each match's place."""
    exercise.feature(
        words,
        lambda given: bool(re.search(pattern, given[name])),
        lambda given: [{name: re.sub(pattern, plain, given[name])}],
    )
