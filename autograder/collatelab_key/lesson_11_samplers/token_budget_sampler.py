import itertools
import math
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from collatelab.exercise import Call, Exercise, Raised, attempt, call, fewer_rows
from collatelab_key.lesson_11_samplers import passes
from collatelab_key.lesson_11_samplers.passes import Batches, gloss_lengths, in_each_epoch, one_pass
from collatelab_key.lesson_11_samplers.planned import (
    Planned,
    add_common_clauses,
    add_common_mistakes,
    add_lengths_differ,
    add_shuffling_clauses,
)


class Reference(Planned):
    def __init__(self, lengths: list[int], max_tokens: int, seed: int = 0) -> None:
        super().__init__(lengths, max_tokens, seed)

    def cost(self, lengths: list[int]) -> int:
        return len(lengths) * max(lengths)

    def arrange(self, indices: list[int]) -> list[int]:
        return sorted(indices, key=self.items.__getitem__)

    def group(self, indices: list[int]) -> Batches:
        batches: Batches = []
        for index in self.arrange(indices):
            if batches and self.cost([self.items[i] for i in [*batches[-1], index]]) <= self.limit:
                batches[-1].append(index)
            else:
                batches.append([index])
        return batches


def over_budget(batches: Batches, lengths: list[int], budget: int) -> str | None:
    for batch in batches:
        own = [lengths[i] for i in batch]
        if len(own) > 1 and len(own) * max(own) > budget:
            return (
                f"a batch of {len(own)} samples, whose longest is {max(own)}, takes "
                f"{len(own) * max(own)} positions, and `max_tokens` is {budget}"
            )
    return None


def tokens_over_budget(batches: Batches, lengths: list[int], budget: int) -> str | None:
    overfull = [batch for batch in batches if sum(lengths[i] for i in batch) > budget]
    return over_budget(overfull, lengths, budget)


def under_used(batches: Batches, lengths: list[int], budget: int) -> str | None:
    positions = sum(len(batch) * max(lengths[i] for i in batch) for batch in batches if batch)
    if 2 * positions >= len(batches) * budget:
        return None
    mean = positions / len(batches)
    return f"the mean batch takes {mean:.1f} positions, which is under half of {budget}"


BOUNDS = {
    "budget kept": in_each_epoch(over_budget),
    "budget kept before padding": in_each_epoch(tokens_over_budget),
}
PADDING = {"little padding": in_each_epoch(lambda *a: under_used(*a) or passes.wasteful(*a))}

exercise = Exercise(
    "TokenBudgetSampler",
    Reference,
    points=3,
    probe=passes.with_names(passes.three_epochs, "lengths", "max_tokens"),
    paste=passes.paste_for("TokenBudgetSampler"),
    properties=passes.whole_pass(BOUNDS),
    manners=("inputs",),
    hints=[
        "Only the cutting differs from `BucketBatchSampler`. Loop over the sorted indices, and "
        "test whether each one still fits in the current batch.",
        "Going from short to long, the new sample is always the longest, so the batch would take "
        "`(len(batch) + 1) * lengths[index]` positions. Never close an empty batch, and do not "
        "forget the last one.",
        "`if batches and (len(batches[-1]) + 1) * self.lengths[index] <= self.max_tokens:` append "
        "to `batches[-1]`; otherwise start `[index]`. `__len__` can be `sum(1 for _ in self)`.",
    ],
    why="In ascending order the new sample sets the padded length, so one multiplication gives the "
    "batch's true cost. A sample that fits nowhere starts a batch, so one that is over the budget "
    "ends up alone, and nothing is lost. No formula gives the number of batches, so it is "
    "counted.",
)
exercise.point(
    "Each index comes exactly once.",
    "batches of indices",
    "none missing",
    "none twice",
    "each index once",
    groups=["basics", "leftovers", "a sample over the budget"],
)
exercise.point(
    "A batch's size times its longest length is at most `max_tokens`, with little padding and at "
    "least half of the budget used on average.",
    *BOUNDS,
    "kept",
    "nearly kept",
    "little padding",
    "half full",
    groups=["basics", "the budget", "some budget", "like lengths together", "full batches"],
)
add_shuffling_clauses(exercise)
add_common_clauses(exercise)
exercise.feature(
    "every sample is longer than `max_tokens`",
    lambda given: min(given["lengths"]) > given["max_tokens"],
    lambda given: [{"lengths": [*given["lengths"], 1]}],
)
exercise.feature(
    "a sample is longer than `max_tokens`",
    lambda given: max(given["lengths"]) > given["max_tokens"],
    lambda given: [{"max_tokens": max(given["lengths"])}],
)
add_lengths_differ(exercise)
exercise.feature(
    "the samples do not all fit in one batch",
    lambda given: len(given["lengths"]) * max(given["lengths"]) > given["max_tokens"],
    lambda given: [{"max_tokens": len(given["lengths"]) * max(given["lengths"])}],
)


@exercise.cases("basics", weight=3, properties=passes.basics_of(BOUNDS), shrink=fewer_rows(0))
def basics(rng: random.Random) -> Iterator[Call]:
    yield call([4, 1, 5, 2, 4, 1, 6], 8)
    yield call([3, 3, 3, 3, 3, 3], max_tokens=7)
    yield call([1, 9, 8, *rng.choices(range(5, 10), k=19)], 18, seed=rng.randrange(100))


@exercise.cases("edges", weight=2, shrink=fewer_rows(0))
def edges(rng: random.Random) -> Iterator[Call]:
    yield call([4, 1], 6)
    yield call([3], 3)
    yield call([1, 1, 1], 1)
    yield call([2, 2, 2], 5)
    yield call([2, 3], 100)
    yield call([9], 6)
    yield call([2, 7, 1, 2, 5000], 6)
    yield call(gloss_lengths()[:150], 100, rng.randrange(100))


@exercise.cases("leftovers", weight=3, properties=passes.ONCE, shrink=fewer_rows(0))
def leftovers(rng: random.Random) -> Iterator[Call]:
    yield call([2, 3, 2, 3, 2], 6)


@exercise.cases(
    "the budget", weight=6, properties={"kept": in_each_epoch(over_budget)}, shrink=fewer_rows(0)
)
def budget(rng: random.Random) -> Iterator[Call]:
    yield call([4, 1], 6)
    yield call([5, 1, 5, 1, 5], 12)


def far_over_budget(batches: Batches, lengths: list[int], budget: int) -> str | None:
    overfull = [batch for batch in batches if sum(lengths[i] for i in batch) > 4 * budget]
    return over_budget(overfull, lengths, budget)


@exercise.cases("some budget", weight=0, properties={"nearly kept": in_each_epoch(far_over_budget)})
def some_budget(rng: random.Random) -> Iterator[Call]:
    yield call([9] * 5, 10)


def pass_if_any(answer: Any, lengths: list[int], max_tokens: int) -> dict[str, Any]:
    """To lose a long sample misses the point. To raise or loop on one is a slip, under "edges"."""
    steps, tracer = itertools.count(), sys.gettrace()

    def give_up(*_: Any) -> Any:
        if next(steps) > 100_000:
            raise TimeoutError
        return give_up

    sys.settrace(give_up)
    try:
        return {"pass": attempt(lambda: one_pass(answer(lengths, max_tokens), len(lengths)))}
    finally:
        sys.settrace(tracer)


def keeps_long_samples(seen: dict[str, Any], lengths: list[int], max_tokens: int) -> str | None:
    batches = seen["pass"]
    if isinstance(batches, Raised) or passes.malformed(batches, len(lengths)):
        return None
    lost = passes.missing(batches, lengths, max_tokens)
    return lost and f"In epoch 0, {lost}."


@exercise.cases(
    "a sample over the budget",
    weight=0,
    probe=pass_if_any,
    properties={"none missing": keeps_long_samples},
)
def long_sample(rng: random.Random) -> Iterator[Call]:
    yield call([2, 7], 6)


@exercise.cases("like lengths together", weight=5, properties=PADDING)
def little_padding(rng: random.Random) -> Iterator[Call]:
    yield call(gloss_lengths(), 240, seed=rng.randrange(100))


@exercise.cases("full batches", weight=1, properties={"half full": in_each_epoch(under_used)})
def fullness(rng: random.Random) -> Iterator[Call]:
    yield call(gloss_lengths(), 240)


@exercise.cases(
    "epochs and seeds",
    weight=4,
    probe=passes.with_names(passes.reruns, "lengths", "max_tokens"),
    paste=passes.reruns_paste_for("TokenBudgetSampler"),
    properties=passes.shuffling(float, "length"),
)
def epochs(rng: random.Random) -> Iterator[Call]:
    yield call(gloss_lengths(), 240)


@exercise.also_right
class LongestFirst:
    """The longest sample left says how many rows fit."""

    def __init__(self, lengths: list[int], max_tokens: int, seed: int = 0) -> None:
        self.lengths, self.max_tokens, self.seed, self.epoch = lengths, max_tokens, seed, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        left = torch.tensor(self.lengths).argsort(descending=True, stable=True).tolist()
        batches = []
        while left:
            rows = max(1, self.max_tokens // self.lengths[left[0]])
            batches.append(left[:rows])
            left = left[rows:]
        generator = torch.Generator().manual_seed(self.seed + self.epoch)
        return (batches[i] for i in torch.randperm(len(batches), generator=generator))

    def __len__(self) -> int:
        return sum(1 for _ in self)


@exercise.also_right
class SizeForEachBucket:
    """Buckets end at powers of two, and each has a batch size of its own."""

    def __init__(self, lengths: list[int], max_tokens: int, seed: int = 0) -> None:
        self.lengths, self.max_tokens, self.seed, self.epoch = lengths, max_tokens, seed, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        rng = random.Random(1000 * self.seed + self.epoch)
        buckets: dict[int, list[int]] = {}
        for index in rng.sample(range(len(self.lengths)), len(self.lengths)):
            edge = 2 ** (self.lengths[index] - 1).bit_length()
            buckets.setdefault(edge, []).append(index)
            if len(buckets[edge]) >= self.max_tokens // edge:
                yield buckets.pop(edge)
        yield from buckets.values()

    def __len__(self) -> int:
        return sum(1 for _ in self)


@exercise.also_right
class GreedyAfterNoisySort:
    """Its number of batches changes from epoch to epoch, and it keeps strictly under the budget."""

    def __init__(self, lengths: list[int], max_tokens: int, seed: int = 0) -> None:
        self.lengths, self.max_tokens, self.seed = lengths, max_tokens, seed
        self.set_epoch(0)

    def set_epoch(self, epoch: int) -> None:
        rng = np.random.default_rng([self.seed, epoch])
        blurred = np.array(self.lengths) + rng.uniform(-2, 2, len(self.lengths))
        batches: list[list[int]] = [[]]
        longest = 0
        for index in blurred.argsort().tolist():
            longest = max(longest, self.lengths[index])
            if batches[-1] and (len(batches[-1]) + 1) * longest >= self.max_tokens:
                batches.append([])
                longest = self.lengths[index]
            batches[-1].append(index)
        self.batches = [batches[position] for position in rng.permutation(len(batches))]

    def __iter__(self) -> Iterator[list[int]]:
        return iter(self.batches)

    def __len__(self) -> int:
        return len(self.batches)


add_common_mistakes(exercise, Reference)


@exercise.mistake(
    "budget-ignores-padding",
    "The real tokens fit the budget, but the padded batch does not, and padding takes memory too. "
    "How many positions does a batch have once every row is as long as its longest?",
    "misses",
)
class SumsLengths(Reference):
    def cost(self, lengths: list[int]) -> int:
        return sum(lengths)


@exercise.mistake(
    "budget-checked-too-late",
    "Batches exceed the budget even before they are padded. Do you ask whether a sample fits "
    "before you add it, and count that sample too? If you divide, do you round down?",
    "misses",
)
class AddsThenChecks(Reference):
    def cost(self, lengths: list[int]) -> int:
        return super().cost(lengths[:-1]) + 1


@exercise.mistake(
    "last-batch-dropped",
    "Samples go missing, even when all of them would fit in one batch. What happens to the batch "
    "that is still open when your loop ends?",
    "misses",
)
class NeverFlushes(Reference):
    def group(self, indices: list[int]) -> Batches:
        return super().group(indices)[:-1]


@exercise.mistake(
    "long-sample-dropped",
    "Samples go missing when one is longer than the whole budget. Where does the contract put it?",
    "misses",
)
class SkipsLong(Reference):
    def arrange(self, indices: list[int]) -> list[int]:
        return [index for index in super().arrange(indices) if self.items[index] <= self.limit]


@exercise.mistake(
    "empty-batch-before-long-sample",
    "An empty batch comes out when not even the first sample fits, and a collate function would "
    "fail on it. Do you close a batch that has nothing in it?",
    "slip",
)
class ClosesEmptyBatch(Reference):
    def group(self, indices: list[int]) -> Batches:
        batches = super().group(indices)
        return [[], *batches] if min(self.items) > self.limit else batches


@exercise.mistake(
    "lengths-not-grouped",
    "Much of the budget is spent on padding, because short samples share batches with long ones. "
    "In what order do you add the samples to the batches?",
    "misses",
)
class Ungrouped(Reference):
    def arrange(self, indices: list[int]) -> list[int]:
        return indices


@exercise.mistake(
    "closing-sample-dropped",
    "Samples go missing when there is more than one batch. When a sample does not fit the open "
    "batch, does it start the next one?",
    "misses",
)
class ForgetsNewcomer(Reference):
    def group(self, indices: list[int]) -> Batches:
        batches: Batches = [[]]
        for index in self.arrange(indices):
            if self.cost([self.items[i] for i in [*batches[-1], index]]) <= self.limit:
                batches[-1].append(index)
            elif batches[-1]:
                batches.append([])
            else:
                batches[-1:] = [index], []
        return list(filter(None, batches))


@exercise.mistake(
    "budget-from-a-shorter-sample",
    "Batches of unequal lengths exceed the budget, some even before they are padded. Which length "
    "do you multiply by? Every row is padded to the batch's longest, which may be the new sample.",
    "misses",
)
class CostsByFirst(Reference):
    def cost(self, lengths: list[int]) -> int:
        return len(lengths) * lengths[0]


@exercise.mistake(
    "budget-not-applied",
    "A batch can take several times the budget. Is `max_tokens` used as a number of samples? It "
    "limits a batch's size times its longest length.",
    "no-work",
)
class CountsRows(Reference):
    def cost(self, lengths: list[int]) -> int:
        return len(lengths)


@exercise.mistake(
    "len-estimated",
    "`len(sampler)` is not always the number of batches. Is it worked out from the total of the "
    "lengths? Padding and unused room take positions too, so count the batches.",
    "slip",
)
class DividesTokens(Reference):
    def __len__(self) -> int:
        return math.ceil(sum(self.items) / self.limit)


@exercise.mistake(
    "newcomer-not-counted",
    "Batches exceed the budget, some even before they are padded. When you ask whether a sample "
    "fits, do you count its own row too?",
    "misses",
)
class OneRowShort(Reference):
    def cost(self, lengths: list[int]) -> int:
        return (len(lengths) - 1) * max(lengths)
