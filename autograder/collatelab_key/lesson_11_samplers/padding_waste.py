import itertools
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from collatelab.course.mistakes import Edit
from collatelab.exercise import Call, Exercise, Mistake, Named, call, fewer_rows
from collatelab_key.draw import gloss_samples

Batches = list[list[int]]


def reference(lengths: list[int], batches: Batches) -> float:
    filler = positions = 0
    for batch in batches:
        longest = max(lengths[i] for i in batch)
        for i in batch:
            filler += longest - lengths[i]
            positions += longest
    return filler / positions if positions else 0.0


def as_float(answer: Any, lengths: list[int], batches: Batches) -> Any:
    """`return 0` is as good as `return 0.0`."""
    waste = answer(lengths, batches)
    return float(waste) if type(waste) is int else waste


def smaller(case: Call) -> Iterator[Call]:
    """Fewer batches, fewer indices in one, or only the samples that the batches hold."""
    lengths, batches = case.args
    yield from fewer_rows(1)(case)
    used = sorted(set().union(*batches))
    yield call([lengths[i] for i in used], [[used.index(i) for i in batch] for batch in batches])
    for place, batch in enumerate(batches):
        for part in fewer_rows(0)(call(batch)):
            yield call(lengths, [*batches[:place], *part.args, *batches[place + 1 :]])


exercise = Exercise(
    "padding_waste",
    reference,
    points=2,
    tolerance=1e-6,
    probe=as_float,
    paste=lambda lengths, batches: f"padding_waste({lengths}, {batches})",
    shrink=smaller,
    hints=[
        "Keep two totals over all the batches: real tokens, and positions. Divide at the end.",
        "A batch holds indices, so look each one up in `lengths`. Padded, it has "
        "`len(batch)` rows, each as long as its longest sample.",
        "For each batch, `own = [lengths[i] for i in batch]`; add `sum(own)` to `real` and "
        "`len(own) * max(own)` to `positions`. Return `1 - real / positions`, or `0.0` if "
        "`positions` is 0.",
    ],
    why="The totals run over the whole pass, so a large batch counts for more than a small one, as "
    "it does in the work that a model has to do.",
)
exercise.point(
    "The padding in all the batches, divided by the positions in all the batches, when each is "
    "padded to its own longest sample.",
    groups=["basics", "batches of any size"],
)
exercise.clause(
    "A sample counts each time that a batch holds it, and with no positions the waste is 0.0.",
    groups=["edges"],
)


def positions_in(lengths: list[int], batches: Batches) -> int:
    return sum(len(batch) * max(lengths[i] for i in batch) for batch in batches)


def longest_of_each(given: Named) -> list[int]:
    return [max(given["lengths"][i] for i in batch) for batch in given["batches"]]


def held(given: Named) -> list[int]:
    return [index for batch in given["batches"] for index in batch]


def each_held_once(given: Named) -> list[Named]:
    places = itertools.count()
    batches = [[next(places) for _ in batch] for batch in given["batches"]]
    return [{"lengths": [given["lengths"][i] for i in held(given)], "batches": batches}]


def as_one_batch(given: Named) -> list[Named]:
    return [{"batches": [list(range(len(given["lengths"])))]}]


exercise.feature(
    "there are no positions at all",
    lambda given: not any(longest_of_each(given)),
    lambda given: [
        {"lengths": [n + 1 for n in given["lengths"]], "batches": given["batches"] or [[0]]}
    ],
)
exercise.feature(
    "the batches leave a sample out, or hold one more than once",
    lambda given: sorted(held(given)) != list(range(len(given["lengths"]))),
    each_held_once,
)
exercise.feature(
    "the batches differ in size",
    lambda given: len(set(map(len, given["batches"]))) > 1,
    as_one_batch,
)
exercise.feature(
    "there is more than one batch", lambda given: len(given["batches"]) > 1, as_one_batch
)
exercise.feature(
    "a batch's longest sample is not the longest of all",
    lambda given: min(longest_of_each(given)) < max(given["lengths"]),
    as_one_batch,
)


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call([4, 1], [[0, 1]])
    yield call([4, 1, 3, 2], [[0, 2], [3, 1]])
    yield call([9, 1, 2, 2], [[0, 1], [2, 3]])
    order = rng.sample(range(9), 9)
    yield call(rng.sample(range(1, 30), 9), [order[:3], order[3:6], order[6:]])


@exercise.cases("batches of any size", weight=2)
def uneven(rng: random.Random) -> Iterator[Call]:
    yield call([4, 1, 3], [[0, 1], [2]])
    yield call([4, 1, 3, 7], [[3], [2, 0, 1]])
    order, cut = rng.sample(range(40), 40), rng.randint(5, 15)
    yield call([len(tokens) for tokens, _ in gloss_samples(rng, 40)], [order[:cut], order[cut:]])


@exercise.cases("edges", weight=2)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call([3, 3], [[1, 0]])
    yield call([0, 5], [[0, 1]])
    yield call([0, 2, 1], [[0], [1, 2]])
    yield call([0, 0], [[0, 1]])
    yield call([3], [])
    yield call([4, 1, 9], [[0, 1]])
    yield call([4, 1], [[0, 1, 1], [0]])


@exercise.also_right
def with_numpy(lengths: list[int], batches: Batches) -> float:
    rows = [np.array(lengths)[batch] for batch in batches]
    positions = sum(row.size * row.max() for row in rows)
    return 1 - sum(row.sum() for row in rows) / positions if positions else 0.0


@exercise.also_right
def mean_of_masks(lengths: list[int], batches: Batches) -> float:
    is_filler = [torch.zeros(0)]
    for batch in batches:
        own = torch.tensor([lengths[i] for i in batch])
        is_filler.append((torch.arange(int(own.max())) >= own[:, None]).flatten().float())
    return torch.cat(is_filler).mean().nan_to_num().item()


@exercise.mistake(
    "mean-of-batch-shares",
    "This is the mean of each batch's own waste, so a tiny batch counts as much as a huge one. "
    "What would you have to add up before you divide?",
    "misses",
)
def averages(lengths: list[int], batches: Batches) -> float:
    return sum(reference(lengths, [batch]) for batch in batches) / max(len(batches), 1)


@exercise.mistake(
    "share-of-real-tokens",
    "This is the fraction of positions that are real. Which fraction does the contract ask for?",
    "slip",
    convention=True,
)
def efficiency(lengths: list[int], batches: Batches) -> float:
    return 1 - reference(lengths, batches) if positions_in(lengths, batches) else 0.0


@exercise.mistake(
    "filler-over-real-tokens",
    "This is the padding divided by the real tokens, which can be more than 1. What does the "
    "contract divide by?",
    "misses",
)
def overhead(lengths: list[int], batches: Batches) -> float:
    waste = reference(lengths, batches)
    return waste / (1 - waste)


@exercise.mistake(
    "padded-to-longest-of-all",
    "Every batch is counted as if padded to the longest sample in the dataset. How long is each "
    "batch really?",
    "misses",
)
def fixed_padding(lengths: list[int], batches: Batches) -> float:
    rows = [lengths[i] for batch in batches for i in batch]
    return 1 - sum(rows) / (len(rows) * max(lengths)) if any(rows) else 0.0


@exercise.mistake(
    "tokens-counted-from-data-set",
    "The real tokens are counted over the whole dataset, but batches may leave a sample out or "
    "repeat it. Which samples do these batches hold?",
    "slip",
)
def sums_all_lengths(lengths: list[int], batches: Batches) -> float:
    positions = positions_in(lengths, batches)
    return 1 - sum(lengths) / positions if positions else 0.0


@exercise.mistake(
    "no-positions-raises",
    "It raises when there are no positions at all. What does the contract ask for then?",
    "slip",
)
def divides_by_zero(lengths: list[int], batches: Batches) -> float:
    positions = positions_in(lengths, batches)
    return reference(lengths, batches) * positions / positions


def reads(name: str, explanation: str, change: Callable[[Named], Named]) -> Mistake:
    return Mistake(name, explanation, edit=Edit(arguments=change))


exercise.shares(
    "misses",
    reads(
        "indices-taken-for-lengths",
        "This is the waste if each index were a length. Do you look the indices up in `lengths`?",
        lambda given: {"lengths": list(range(len(given["lengths"])))},
    ),
    reads(
        "only-the-last-batch-counts",
        "This is the waste of the last batch alone. Are your totals added to, or replaced?",
        lambda given: {"batches": given["batches"][-1:]},
    ),
    reads(
        "only-the-first-batch-counts",
        "This is the waste of the first batch alone. Is your `return` inside the loop?",
        lambda given: {"batches": given["batches"][:1]},
    ),
)
exercise.shares(
    "slip",
    reads(
        "repeats-counted-once",
        "A sample that a batch holds twice is counted once. Do its indices pass through a set?",
        lambda given: {"batches": [sorted(set(batch)) for batch in given["batches"]]},
    ),
)


@exercise.mistake(
    "batches-taken-to-be-one-size",
    "Every batch is counted as having as many rows as the first. Batches may differ in size.",
    "misses",
)
def rows_of_the_first(lengths: list[int], batches: Batches) -> float:
    positions = sum(len(batches[0]) * max(lengths[i] for i in batch) for batch in batches)
    real = sum(lengths[i] for batch in batches for i in batch)
    return 1 - real / positions if positions else 0.0


@exercise.edit(
    "waste-in-percent",
    "This is the waste in percent. The contract asks for a fraction, from 0 to 1.",
    "slip",
    form=True,
)
def in_percent(fields: Named, _: Named) -> Named:
    return {"result": 100 * fields["result"]}
