import bisect
import math
import random
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
import torch

from collatelab.exercise import Call, Exercise, Named, call, fewer_rows
from collatelab_key.lesson_11_samplers import passes
from collatelab_key.lesson_11_samplers.passes import Batches, in_each_epoch, scene_sizes
from collatelab_key.lesson_11_samplers.planned import (
    Planned,
    add_common_clauses,
    add_common_mistakes,
    add_shuffling_clauses,
    cut,
)

Sizes = list[tuple[int, int]]


def ratio(size: tuple[int, int]) -> float:
    return size[1] / size[0]


class Reference(Planned):
    def __init__(self, sizes: Sizes, batch_size: int, seed: int = 0) -> None:
        super().__init__(sizes, batch_size, seed)

    def group(self, indices: list[int]) -> Batches:
        tall = [index for index in indices if ratio(self.items[index]) < 1]
        others = [index for index in indices if ratio(self.items[index]) >= 1]
        return cut(tall, self.limit) + cut(others, self.limit)


def mixed(batches: Batches, sizes: Sizes, _: int) -> str | None:
    for batch in batches:
        wide = [i for i in batch if ratio(sizes[i]) > 1]
        tall = [i for i in batch if ratio(sizes[i]) < 1]
        if wide and tall:
            return (
                f"image {wide[0]}, which is wide at {sizes[wide[0]]}, shares a batch with "
                f"image {tall[0]}, which is tall at {sizes[tall[0]]}"
            )
    return None


BOUNDS = {"batch size": in_each_epoch(passes.too_large)}
# Batches of one never mix anything, and must not earn the points for it.
APART = {"apart": in_each_epoch(lambda *a: mixed(*a) or is_tiny(*a))}


def is_tiny(batches: Batches, sizes: Sizes, batch_size: int) -> str | None:
    return passes.too_small(batches, sizes, batch_size) if sizes == scene_sizes() else None


exercise = Exercise(
    "AspectRatioSampler",
    Reference,
    points=2,
    probe=passes.with_names(passes.three_epochs, "sizes", "batch_size"),
    paste=passes.paste_for("AspectRatioSampler"),
    properties=passes.whole_pass(BOUNDS),
    manners=("inputs",),
    hints=[
        "Sorting by ratio is not enough: one batch could hold the last tall images and the first "
        "wide ones. Split first.",
        "Shuffle the indices, split them into two groups, cut each group into batches by itself, "
        "and shuffle all the batches together. A square image must land in exactly one group.",
        "`wide = [i for i in order if self.sizes[i][1] > self.sizes[i][0]]`, and `rest` for the "
        "others. Each group may end in a short batch, so count them: `sum(1 for _ in self)`.",
    ],
    why="Each group is cut by itself, so no batch can mix two groups. One comparison and its "
    "opposite put every image, square ones too, in exactly one group. Each group may end in a "
    "short batch, so `len` counts the batches and does not divide.",
)

exercise.point(
    "A wide image never shares a batch with a tall one, and the mean batch is at least half full.",
    "apart",
    "mostly apart",
    "half full",
    groups=["wide and tall", "some grouping", "full batches"],
)
exercise.point(
    "Each index comes exactly once, and no batch is over `batch_size`.",
    "batches of indices",
    "none missing",
    "none twice",
    "batch size",
)
exercise.clause("A square image comes once too, with either kind.", groups=["leftovers"])
add_shuffling_clauses(exercise)
add_common_clauses(exercise)

WIDE, TALL, SQUARE = (2, 3), (5, 4), (4, 4)


def to_fill_batches(given: Named) -> Sizes:
    """The fewest further images that leave no shape with a short batch."""
    kinds = Counter(np.sign(width - height) for height, width in given["sizes"])
    one_of = {-1: TALL, 0: SQUARE, 1: WIDE}
    return [one_of[kind] for kind in kinds for _ in range(-kinds[kind] % given["batch_size"])]


def add_feature(
    words: str, holds: Callable[[Named], bool], without: Callable[[Named], list[Named]]
) -> None:
    """Each has small cases that show it. Varying all the scenes would only slow a check down."""
    exercise.feature(
        words, holds, lambda given: [] if given["sizes"] == scene_sizes() else without(given)
    )


add_feature(
    "an image is square",
    lambda given: 1 in map(ratio, given["sizes"]),
    lambda given: [{"sizes": [WIDE if ratio(size) == 1 else size for size in given["sizes"]]}],
)
add_feature(
    "there are both wide and tall images",
    lambda given: min(map(ratio, given["sizes"])) < 1 < max(map(ratio, given["sizes"])),
    lambda given: [{"sizes": [kind] * len(given["sizes"])} for kind in (WIDE, TALL)],
)
add_feature(
    "the images of one shape (wide, tall or square) do not divide evenly into batches",
    lambda given: bool(to_fill_batches(given)),
    lambda given: [{"sizes": given["sizes"] + to_fill_batches(given)}],
)


@exercise.cases("basics", weight=3, properties=passes.basics_of(BOUNDS), shrink=fewer_rows(0))
def basics(rng: random.Random) -> Iterator[Call]:
    yield call([WIDE, TALL, TALL, WIDE], 2)
    yield call([WIDE, TALL, TALL, WIDE, WIDE, TALL], batch_size=2)
    yield call(rng.sample([WIDE] * 9 + [TALL] * 6, 15), 4, seed=rng.randrange(100))


@exercise.cases("edges", weight=1, shrink=fewer_rows(0))
def edges(rng: random.Random) -> Iterator[Call]:
    yield call([TALL], 1)
    yield call([WIDE, WIDE], 5)
    yield call([SQUARE] * 3, 2)
    yield call([WIDE, SQUARE, TALL], 1)
    yield call([(1, 900), (900, 1)], 2)
    yield call(scene_sizes(), 11, rng.randrange(100))


@exercise.cases("leftovers", weight=3, properties=passes.ONCE, shrink=fewer_rows(0))
def leftovers(rng: random.Random) -> Iterator[Call]:
    yield call([WIDE, TALL, SQUARE, WIDE, TALL, TALL], 2)


# With a probe of its own, a condition is not weighed against cases that do not judge the mixing.
@exercise.cases(
    "wide and tall",
    weight=7,
    probe=passes.with_names(passes.three_epochs, "sizes", "batch_size"),
    properties=APART,
    shrink=fewer_rows(0),
)
def apart(rng: random.Random) -> Iterator[Call]:
    yield call([WIDE, TALL], 2)
    yield call([(1000, 1001), (1001, 1000)], 2)
    yield call([WIDE, SQUARE, TALL], 3)
    yield call(scene_sizes(), 6, seed=rng.randrange(100))


def mostly_mixed(batches: Batches, sizes: Sizes, batch_size: int) -> str | None:
    count = sum(mixed([batch], sizes, batch_size) is not None for batch in batches)
    if 2 * count <= len(batches):
        return None
    return f"{count} of the {len(batches)} batches hold both a wide image and a tall one"


@exercise.cases("some grouping", weight=0, properties={"mostly apart": in_each_epoch(mostly_mixed)})
def grouping(rng: random.Random) -> Iterator[Call]:
    yield call([(10, 90), (90, 10)] * 18, 6)


@exercise.cases("full batches", weight=1, properties={"half full": in_each_epoch(passes.too_small)})
def fullness(rng: random.Random) -> Iterator[Call]:
    yield call(scene_sizes(), 6)


@exercise.cases(
    "epochs and seeds",
    weight=3,
    probe=passes.with_names(passes.reruns, "sizes", "batch_size"),
    paste=passes.reruns_paste_for("AspectRatioSampler"),
    properties=passes.shuffling(ratio, "shape"),
)
def epochs(rng: random.Random) -> Iterator[Call]:
    yield call(scene_sizes(), 6)


@exercise.also_right
class FillingBins:
    """Drops each image in one of six bins, and yields a bin when it is full."""

    def __init__(self, sizes: Sizes, batch_size: int, seed: int = 0) -> None:
        self.bins = [bisect.bisect([0.5, 0.75, 1, 1.33, 2], w / h) for h, w in sizes]
        self.batch_size, self.seed, self.epoch = batch_size, seed, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        rng = random.Random(1000 * self.seed + self.epoch)
        waiting: dict[int, list[int]] = {}
        for index in rng.sample(range(len(self.bins)), len(self.bins)):
            waiting.setdefault(self.bins[index], []).append(index)
            if len(waiting[self.bins[index]]) == self.batch_size:
                yield waiting.pop(self.bins[index])
        yield from waiting.values()

    def __len__(self) -> int:
        return sum(1 for _ in self)


@exercise.also_right
class SortedByRatio:
    """Sorts once, starts afresh where tall turns to wide, and shuffles only the batches."""

    def __init__(self, sizes: Sizes, batch_size: int, seed: int = 0) -> None:
        ratios = torch.tensor([w / h for h, w in sizes])
        sides = ratios.argsort(stable=True).tensor_split([int((ratios <= 1).sum())])
        self.batches = [b.tolist() for side in sides for b in side.split(batch_size) if len(b)]
        self.seed, self.epoch = seed, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        generator = torch.Generator().manual_seed(self.seed + self.epoch)
        return (self.batches[i] for i in torch.randperm(len(self), generator=generator))

    def __len__(self) -> int:
        return len(self.batches)


@exercise.also_right
class DrawsGroupAtEachStep:
    """Keeps squares apart too, and draws which group gives the next batch."""

    def __init__(self, sizes: Sizes, batch_size: int, seed: int = 0) -> None:
        self.kinds = np.sign([w - h for h, w in sizes])
        self.batch_size, self.seed, self.epoch = batch_size, seed, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        rng = np.random.default_rng([self.seed, self.epoch])
        left = rng.permutation(len(self.kinds))
        while len(left):
            batch = left[self.kinds[left] == self.kinds[rng.choice(left)]][: self.batch_size]
            left = left[~np.isin(left, batch)]
            yield batch.tolist()

    def __len__(self) -> int:
        counts = np.unique(self.kinds, return_counts=True)[1]
        return int(np.ceil(counts / self.batch_size).sum())


add_common_mistakes(exercise, Reference)


@exercise.mistake(
    "wide-and-tall-in-one-batch",
    "A batch holds both a wide image and a tall one, so it is padded in both dimensions. Does your "
    "test split the images exactly where the width becomes greater than the height? Is each kind "
    "cut into batches by itself? Even in a list sorted by shape, one batch can hold the last tall "
    "images and the first wide ones.",
    "misses",
)
class SortsThenCuts(Reference):
    def group(self, indices: list[int]) -> Batches:
        return cut(sorted(indices, key=lambda index: ratio(self.items[index])), self.limit)


@exercise.mistake(
    "square-images-lost",
    "Images go missing when some are square, which is neither wide nor tall. Which group takes "
    "them?",
    "slip",
)
class LosesSquares(Reference):
    def group(self, indices: list[int]) -> Batches:
        return super().group([index for index in indices if ratio(self.items[index]) != 1])


@exercise.mistake(
    "square-images-twice",
    "Images come twice when some are square. Can a square pass the test for both of your groups?",
    "slip",
)
class RepeatsSquares(Reference):
    def group(self, indices: list[int]) -> Batches:
        tall = [index for index in indices if ratio(self.items[index]) <= 1]
        wide = [index for index in indices if ratio(self.items[index]) >= 1]
        return cut(tall, self.limit) + cut(wide, self.limit)


@exercise.mistake(
    "short-batch-dropped",
    "Images go missing when a group does not divide evenly into batches. What happens to those "
    "that are left over in each group?",
    "misses",
)
class DropsLeftovers(Reference):
    def group(self, indices: list[int]) -> Batches:
        return [batch for batch in super().group(indices) if len(batch) == self.limit]


@exercise.mistake(
    "shapes-not-grouped",
    "Most batches hold both wide and tall images, as random batches do. Are the indices split by "
    "shape before they are cut into batches, and is anything but whole batches shuffled "
    "afterwards?",
    "no-work",
)
class Ungrouped(Reference):
    def group(self, indices: list[int]) -> Batches:
        return cut(indices, self.limit)


@exercise.mistake(
    "len-ignores-the-groups",
    "`len(sampler)` is not always the number of batches. Does it divide all the images by "
    "`batch_size`? Each group may end in a short batch of its own.",
    "slip",
)
class DividesAll(Reference):
    def __len__(self) -> int:
        return math.ceil(len(self.items) / self.limit)
