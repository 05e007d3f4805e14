"""What the three samplers' keys share: a reference, clauses, conditions and mistakes."""

import random
from collections.abc import Iterator, Sequence
from typing import Any

from collatelab.core.result import Band
from collatelab.exercise import Exercise
from collatelab_key.lesson_11_samplers.passes import Batches


class Planned:
    """A subclass says how to `group` indices, which come to it shuffled."""

    def __init__(self, items: Sequence[Any], limit: int, seed: int) -> None:
        self.items, self.limit, self.seed, self.epoch = items, limit, seed, 0

    def group(self, indices: list[int]) -> Batches:
        raise NotImplementedError

    def generator(self) -> Any:
        return random.Random(f"{self.seed}/{self.epoch}")

    def plan(self) -> Batches:
        rng = self.generator()
        batches = self.group(rng.sample(range(len(self.items)), len(self.items)))
        rng.shuffle(batches)
        return batches

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        return iter(self.plan())

    def __len__(self) -> int:
        return len(self.plan())


def cut(indices: list[int], size: int) -> Batches:
    return [indices[start : start + size] for start in range(0, len(indices), size)]


def add_common_clauses(exercise: Exercise) -> None:
    exercise.clause("`len(sampler)` is the number of batches in the pass.", "len")
    exercise.clause("No batch is empty.", "no empty batch")
    exercise.clause("The batches depend only on the arguments and the epoch.", "repeatable")
    exercise.clause("Another seed gives other batches, or another order.", "new each seed")
    exercise.clause("The global generators are neither seeded nor drawn from.", "own generator")
    exercise.clause("It takes any `N` and any sizes, from 1 up.", groups=["edges"])


def add_shuffling_clauses(exercise: Exercise) -> None:
    exercise.clause("Another epoch gives other batches, or another order.", "new each epoch")
    exercise.clause("The order of the batches is shuffled.", "batches shuffled")


def add_lengths_differ(exercise: Exercise) -> None:
    exercise.feature(
        "the samples differ in length",
        lambda given: len(set(given["lengths"])) > 1,
        lambda given: [{"lengths": given["lengths"][:1] * len(given["lengths"])}],
    )


def add_common_mistakes(exercise: Exercise, right: Any, unshuffled: Band = "slip") -> None:
    """`unshuffled` is the band of a sampler whose epochs are sorted, or all alike."""

    @exercise.mistake(
        "same-order-every-epoch",
        "Two epochs give the same batches in the same order. Does the epoch reach your generator, "
        "and are the batches made after `set_epoch` has been called?",
        unshuffled,
    )
    class IgnoresEpoch(right):
        def generator(self) -> Any:
            return random.Random(self.seed)

    @exercise.mistake(
        "seed-ignored",
        "Another seed can give the same batches in the same order, so runs of an experiment would "
        "repeat each other. What is your generator seeded with?",
        "slip",
    )
    class IgnoresSeed(right):
        def generator(self) -> Any:
            return random.Random(self.epoch)

    @exercise.mistake(
        "draws-from-global-generator",
        "The sampler uses a global generator, and the same seed and epoch do not give the same "
        "batches. Can each pass make a generator of its own?",
        "slip",
    )
    class DrawsGlobally(right):
        def generator(self) -> Any:
            return random

    @exercise.mistake(
        "seeds-global-generator",
        "The sampler changes a global generator, which dropout or augmentation may rely on. Can "
        "each pass make a generator of its own?",
        "slip",
    )
    class SeedsGlobally(right):
        def generator(self) -> Any:
            random.seed(self.seed + self.epoch)
            return random

    @exercise.mistake(
        "order-depends-on-history",
        "The seed and the epoch do not determine the batches, so a resumed run would see other "
        "ones. Does a generator, or a list that is shuffled in place, survive from one pass to the "
        "next? Is every generator seeded? Is a new sampler in epoch 0, with a default seed of 0?",
        "slip",
    )
    class CountsPasses(right):
        passes = 0

        def generator(self) -> Any:
            return random.Random(f"{self.seed}/{self.epoch}/{self.passes}")

        def __iter__(self) -> Iterator[list[int]]:
            batches = self.plan()
            self.passes += 1
            return iter(batches)

    @exercise.mistake(
        "batches-left-in-order",
        "The batches come sorted, so a model would meet one kind of sample at the start of each "
        "epoch and another at the end. What is left to shuffle once the batches are cut?",
        unshuffled,
    )
    class NeverShufflesBatches(right):
        def plan(self) -> Batches:
            return self.group(self.generator().sample(range(len(self.items)), len(self.items)))

    @exercise.mistake(
        "len-is-not-the-batch-count",
        "`len(sampler)` is not the number of batches. `len(loader)` passes it on to progress bars "
        "and learning-rate schedules. What does yours count?",
        "slip",
    )
    class CountsSamples(right):
        def __len__(self) -> int:
            return len(self.items)

    @exercise.mistake(
        "len-calls-itself",
        "`len(sampler)` ends in a `RecursionError`. Does `__len__` call `list(self)`, which asks "
        "for `len(self)`? `sum(1 for _ in self)` does not.",
        "slip",
    )
    class Recurses(right):
        def __len__(self) -> int:
            raise RecursionError

    @exercise.mistake(
        "batches-too-small",
        "On average the batches are under half full, which saves padding but loses the benefit of "
        "batching. Are your groups too narrow, or is a batch closed too soon?",
        "misses",
    )
    class OneAtATime(right):
        def group(self, indices: list[int]) -> Batches:
            return [[index] for batch in super().group(indices) for index in batch]
