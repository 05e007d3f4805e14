import math
import random
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from collatelab.exercise import Call, Exercise, Named, call, fewer_rows
from collatelab_key.lesson_11_samplers import passes
from collatelab_key.lesson_11_samplers.passes import Batches, gloss_lengths, in_each_epoch
from collatelab_key.lesson_11_samplers.planned import (
    Planned,
    add_common_clauses,
    add_common_mistakes,
    add_lengths_differ,
    cut,
)


class Reference(Planned):
    def __init__(self, lengths: list[int], batch_size: int, seed: int = 0) -> None:
        super().__init__(lengths, batch_size, seed)

    def group(self, indices: list[int]) -> Batches:
        return cut(sorted(indices, key=self.items.__getitem__), self.limit)


BOUNDS = {"batch size": in_each_epoch(passes.too_large)}
PADDING = {
    # Tiny batches have little padding too, and must not earn the points for it.
    "little padding": in_each_epoch(lambda *a: passes.too_small(*a) or passes.wasteful(*a))
}

# Random batches of the glosses waste more than this, and even two buckets waste less.
CHANCE_WASTE = 0.5
GROUPED = {"less padding than chance": in_each_epoch(partial(passes.wasteful, most=CHANCE_WASTE))}

exercise = Exercise(
    "BucketBatchSampler",
    Reference,
    points=3,
    probe=passes.with_names(passes.three_epochs, "lengths", "batch_size"),
    paste=passes.paste_for("BucketBatchSampler"),
    properties=passes.whole_pass(BOUNDS),
    manners=("inputs",),
    hints=[
        "Start from `RandomBatches`. Two steps are missing: one before the indices are cut into "
        "batches, and one after.",
        "Shuffle the indices, sort them by length, cut them into batches, and shuffle the batches. "
        "Do it all in `__iter__`, with a generator made there from the seed and the epoch.",
        "`order.sort(key=lambda i: self.lengths[i])`, then `batches = [order[start : start + size] "
        "for start in range(0, len(order), size)]`, `rng.shuffle(batches)` and "
        "`return iter(batches)`.",
    ],
    why="The sort is stable, so the first shuffle decides who shares a batch among samples of one "
    "length. The second stops the epoch running from short to long. Each pass makes its own "
    "generator, so the seed and the epoch are all that a resumed run needs.",
)
exercise.point(
    "Each index comes exactly once, in batches of similar length that are at least half full on "
    "average and never over `batch_size`.",
    "batches of indices",
    "none missing",
    "none twice",
    "each index once",
    "batch size",
    "little padding",
    "less padding than chance",
    "half full",
    groups=["basics", "leftovers", "like lengths together", "some grouping", "full batches"],
)
exercise.point(
    "The order of the batches is shuffled, and new in each epoch.",
    "batches shuffled",
    "new each epoch",
    groups=["epochs and seeds"],
)
add_common_clauses(exercise)


def left_over(given: Named) -> int:
    return len(given["lengths"]) % given["batch_size"]


exercise.feature(
    "the samples do not divide evenly into batches",
    lambda given: left_over(given) > 0,
    lambda given: [
        {
            "lengths": given["lengths"]
            + given["lengths"][:1] * (given["batch_size"] - left_over(given))
        }
    ],
)
add_lengths_differ(exercise)


@exercise.cases("basics", weight=3, properties=passes.basics_of(BOUNDS), shrink=fewer_rows(0))
def basics(rng: random.Random) -> Iterator[Call]:
    yield call([5, 1, 6, 2, 5, 1], 2)
    yield call([4, 9, 1, 7, 3, 8, 2], batch_size=3)
    yield call(rng.choices(range(1, 13), k=22), 4, seed=rng.randrange(100))


@exercise.cases("edges", weight=1, shrink=fewer_rows(0))
def edges(rng: random.Random) -> Iterator[Call]:
    yield call([3], 1)
    yield call([3, 8], 5)
    yield call([2, 7, 4], 1)
    yield call([6] * 7, 3)
    yield call([1, 5000, 2, 300, 1], 2)
    yield call(gloss_lengths()[:150], 48, rng.randrange(100))


@exercise.cases("leftovers", weight=3, properties=passes.ONCE, shrink=fewer_rows(0))
def leftovers(rng: random.Random) -> Iterator[Call]:
    yield call([4, 9, 1, 7, 3], 2)


@exercise.cases("like lengths together", weight=8, properties=PADDING)
def little_padding(rng: random.Random) -> Iterator[Call]:
    yield call(gloss_lengths(), 16, seed=rng.randrange(100))


@exercise.cases("some grouping", weight=0, properties=GROUPED)
def grouping(rng: random.Random) -> Iterator[Call]:
    yield call(gloss_lengths(), 16)


@exercise.cases("full batches", weight=1, properties={"half full": in_each_epoch(passes.too_small)})
def fullness(rng: random.Random) -> Iterator[Call]:
    yield call(gloss_lengths(), 16)


@exercise.cases(
    "epochs and seeds",
    weight=5,
    probe=passes.with_names(passes.reruns, "lengths", "batch_size"),
    paste=passes.reruns_paste_for("BucketBatchSampler"),
    properties=passes.shuffling(float, "length"),
)
def epochs(rng: random.Random) -> Iterator[Call]:
    yield call(gloss_lengths(), 16)


@exercise.also_right
class SortedPools:
    """Sorts only within pools of ten batches, with torch's generator."""

    def __init__(self, lengths: list[int], batch_size: int, seed: int = 0) -> None:
        self.lengths, self.batch_size = torch.tensor(lengths), batch_size
        self.seed, self.epoch = seed, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        generator = torch.Generator().manual_seed(self.seed + self.epoch)
        order = torch.randperm(len(self.lengths), generator=generator)
        batches: list[torch.Tensor] = []
        for pool in order.split(10 * self.batch_size):
            batches += pool[self.lengths[pool].argsort(descending=True)].split(self.batch_size)
        for position in torch.randperm(len(batches), generator=generator).tolist():
            yield batches[position].tolist()

    def __len__(self) -> int:
        return math.ceil(len(self.lengths) / self.batch_size)


@exercise.also_right
class NoisySort:
    """Sorts by a blurred length, with NumPy's generator, and evens out the batches' sizes."""

    def __init__(self, lengths: list[int], batch_size: int, seed: int = 0) -> None:
        self.lengths, self.count = np.array(lengths), math.ceil(len(lengths) / batch_size)
        self.seed, self.epoch = seed, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        rng = np.random.default_rng([self.seed, self.epoch])
        blurred = self.lengths * rng.uniform(0.8, 1.2, len(self.lengths))
        batches = np.array_split(blurred.argsort(), self.count)
        return (list(batches[position]) for position in rng.permutation(self.count))

    def __len__(self) -> int:
        return self.count


@exercise.also_right
class FillingBuckets:
    """Never sorts: drops each sample in a bucket, and yields a bucket when it is full."""

    def __init__(self, lengths: list[int], batch_size: int, seed: int = 0) -> None:
        self.lengths, self.batch_size, self.seed, self.epoch = lengths, batch_size, seed, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        rng = random.Random(1000 * self.seed + self.epoch)
        buckets: dict[int, list[int]] = {}
        for index in rng.sample(range(len(self.lengths)), len(self.lengths)):
            bucket = self.lengths[index] // 10
            buckets.setdefault(bucket, []).append(index)
            if len(buckets[bucket]) == self.batch_size:
                yield buckets.pop(bucket)
        yield from buckets.values()

    def __len__(self) -> int:
        return sum(1 for _ in self)


@exercise.also_right
class EqualLengthsOnly:
    """Has no padding at all. The batches are made once, and only their order changes."""

    def __init__(self, lengths: list[int], batch_size: int, seed: int = 0) -> None:
        self.batches: list[tuple[int, ...]] = []
        for length in sorted(set(lengths)):
            same = tuple(i for i, own in enumerate(lengths) if own == length)
            self.batches += [same[i : i + batch_size] for i in range(0, len(same), batch_size)]
        self.seed, self.epoch = seed, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[tuple[int, ...]]:
        return iter(random.Random(self.seed + self.epoch).sample(self.batches, len(self)))

    def __len__(self) -> int:
        return len(self.batches)


add_common_mistakes(exercise, Reference, unshuffled="misses")


@exercise.mistake(
    "lengths-not-grouped",
    "The batches have about as much padding as random ones. Are the indices sorted or bucketed by "
    "length? Do you yield the samples' own indices, not their places in a sorted list? Is "
    "anything but whole batches shuffled after the sort?",
    "no-work",
)
class Ungrouped(Reference):
    def group(self, indices: list[int]) -> Batches:
        return cut(indices, self.limit)


@exercise.mistake(
    "short-batch-dropped",
    "Samples go missing when they do not fill a whole batch. After a sort, those may be the "
    "longest, in every epoch. What happens to the samples that are left over?",
    "misses",
)
class DropsLast(Reference):
    def group(self, indices: list[int]) -> Batches:
        return [batch for batch in super().group(indices) if len(batch) == self.limit]


@exercise.mistake(
    "len-rounds-down",
    "`len(sampler)` is not the number of batches when the samples do not divide evenly. Do "
    "`__len__` and `__iter__` both count the short batch?",
    "slip",
)
class FloorsLen(Reference):
    def __len__(self) -> int:
        return len(self.items) // self.limit


@exercise.mistake(
    "lengths-grouped-too-loosely",
    "The batches have less padding than random ones, but more than the contract allows. If you "
    "use buckets or pools, try narrower buckets or larger pools.",
    "misses",
)
class SmallPools(Reference):
    def group(self, indices: list[int]) -> Batches:
        pools = cut(indices, 2 * self.limit)
        return [batch for pool in pools for batch in Reference.group(self, pool)]


@exercise.mistake(
    "short-batch-counted-but-dropped",
    "When the samples do not divide evenly into batches, some go missing, and `len(sampler)` is "
    "not the number of batches. Does `__iter__` yield the short batch too?",
    "misses",
)
class CountsWhatItDrops(DropsLast):
    def __len__(self) -> int:
        return math.ceil(len(self.items) / self.limit)
