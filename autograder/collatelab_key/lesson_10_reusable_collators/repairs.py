"""What the three repair exercises share: one contract, its cases, and the slips it allows."""

import random
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from collatelab.exercise import Call, Exercise, Named, call, common, smaller_batches
from collatelab_key.draw import LARGE_IDS, uneven_lengths

Sample = dict[str, Any]
Batch = tuple[Tensor, Tensor, Tensor]
FIELDS = ("text", "lengths", "labels")


def padded(batch: list[Sample], pad_id: int, width: int | None = None) -> Batch:
    width = max(len(sample["text"]) for sample in batch) if width is None else width
    rows = [(sample["text"] + [pad_id] * width)[:width] for sample in batch]
    lengths = [min(len(sample["text"]), width) for sample in batch]
    labels = [sample["label"] for sample in batch]
    return torch.tensor(rows, dtype=torch.int64), torch.tensor(lengths), torch.tensor(labels)


def samples(*texts: list[int], first_label: int = 1) -> list[Sample]:
    return [{"text": text, "label": first_label + 3 * i % 7} for i, text in enumerate(texts)]


shrink = partial(
    smaller_batches, shorten=lambda s: [s | {"text": s["text"][: len(s["text"]) // 2]}]
)


def add_cases(exercise: Exercise) -> None:
    @exercise.cases("basics", weight=1)
    def basics(rng: random.Random) -> Iterator[Call]:
        yield call(samples([4], [7, 1, 2]))
        yield call(samples([5], [8, 3, 6], first_label=2))
        yield call(samples([4], [7, 1, 2], [9, 5]))
        yield call(samples(*(rng.sample(range(1, 100), n) for n in uneven_lengths(rng, 5))))

    @exercise.cases("edges", weight=1)
    def edges(rng: random.Random) -> Iterator[Call]:
        yield call(samples([5, 0, 6], [7]))
        yield call(samples([5, 1, 6], [7]), pad_id=1)
        yield call(samples([4, 2]))
        yield call(samples([4], [6, 2], [5], [3], [7, 1]))
        yield call(samples([], [5, 6]), -1)
        yield call(samples([], []))
        yield call(samples(LARGE_IDS, [-4], first_label=LARGE_IDS[1]), LARGE_IDS[0])
        yield call(samples([3], list(range(1, 21))))
        yield call(samples(*([i] * rng.randint(1, 3) for i in range(40))))


def lengths(given: Named) -> list[int]:
    return [len(sample["text"][: given.get("width")]) for sample in given["batch"]]


def add_slips(exercise: Exercise) -> None:
    """Mistakes that a rewrite can bring in, whichever bug it set out to mend."""
    exercise.shares(
        "slip",
        common.argument_ignored("pad_id", name="pad-id-hard-coded"),
        common.lengths_from_values("lengths", "text", "pad_id", name="lengths-from-pad-id"),
    )

    @exercise.edit(
        "lengths-count-the-filler",
        "Every length is the padded width. Do you measure the texts before you pad them?",
        "misses",
    )
    def widths(found: Named, given: Named) -> Named:
        return {"lengths": torch.full_like(found["lengths"], found["text"].shape[1])}
