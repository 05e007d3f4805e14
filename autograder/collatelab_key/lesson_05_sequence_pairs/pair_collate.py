import random
from collections.abc import Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from collatelab.course.mistakes import Edit
from collatelab.exercise import Call, Exercise, Mistake, Named, call, common, smaller_batches
from collatelab_key.draw import LARGE_IDS
from collatelab_key.lesson_05_sequence_pairs._mistakes import padded_at_the_top, reshaped
from collatelab_key.lesson_05_sequence_pairs._pairs import (
    Pair,
    columns,
    pairs,
    random_pairs,
    real_pairs,
    shorter,
)


def reference(batch: list[Pair], src_pad: int = 0, trg_pad: int = 0) -> Pair:
    sources, targets = [src.tolist() for src, _ in batch], [trg.tolist() for _, trg in batch]
    return columns(sources, src_pad), columns(targets, trg_pad)


exercise = Exercise(
    "pair_collate",
    reference,
    points=2,
    fields=("src", "trg"),
    shrink=partial(smaller_batches, shorten=shorter),
    hints=[
        "Split the list of pairs into a list of sources and a list of targets. Then it is the "
        "same job twice.",
        "`pad_sequence` takes a list of tensors, and puts time first unless you tell it not to. "
        "Its pad value is the argument `padding_value`.",
        "The first result is `pad_sequence([src for src, _ in batch], padding_value=src_pad)`. "
        "The second has its own list and its own pad id.",
    ],
    why="The two sides share nothing but the order of the samples, so each is padded by itself. "
    "`pad_sequence` already puts time first, so there is no dimension to swap.",
)
exercise.point(
    "Column `i` of `src` and of `trg` is sample `i`, and each side is padded to its own longest.",
    "src",
    "trg",
)
exercise.clause("Each side has its own pad id, which may occur in the data.", groups=["pad ids"])
exercise.clause(
    "A sequence may be empty, long or alone, and ids arrive exactly as they were.",
    groups=["edges", "real words"],
)


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(pairs(([1, 2, 3], [5]), ([4], [6, 7])))
    yield call(pairs(([9, 8, 7], [3]), ([6], [2, 1])))
    yield call(pairs(([1], [5, 6, 7, 8]), ([2, 3, 4], [9])))
    yield call(pairs(([1, 2, 3], [7]), ([4, 5, 6], [8])))
    for count in (3, 5):
        yield call(random_pairs(rng, count))


@exercise.cases("pad ids", weight=3)
def pad_ids(rng: random.Random) -> Iterator[Call]:
    yield call(pairs(([3], [5, 6, 7]), ([4, 9], [8])), src_pad=1, trg_pad=2)
    yield call(pairs(([3], [5, 6, 7]), ([4, 9], [8])), src_pad=1)
    yield call(pairs(([3], [5, 6, 7]), ([4, 9], [8])), trg_pad=-100)
    yield call(pairs(([1, 0, 1], [2]), ([0], [0, 2, 2, 2])), 1, 2)
    yield call(pairs(([5, 0, 0], [0]), ([0], [4, 0])))
    yield call(random_pairs(rng, 3), -rng.randint(1, 9), rng.randint(100, 200))


@exercise.cases("edges", weight=2)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call(pairs(([1, 2], [3, 4, 5])))
    yield call(pairs(([1], [2])))
    yield call(pairs(([], [5, 6, 7]), ([3], [])), 1, 2)
    yield call(pairs(([3], []), ([], [])))
    yield call(pairs(([], [4]), ([], [5])))
    yield call(pairs(([LARGE_IDS[0]], [-3])))
    yield call(pairs((LARGE_IDS, [3]), ([-4], LARGE_IDS)), LARGE_IDS[0], LARGE_IDS[1])
    long = rng.choices(range(1, 10), k=rng.randint(520, 600))
    yield call(pairs(([1], long), (long[5:], [2])))


@exercise.cases("real words", weight=1)
def real(rng: random.Random) -> Iterator[Call]:
    yield call(real_pairs(rng, 40))


@exercise.also_right
def with_buffers(batch: list[Pair], src_pad: int = 0, trg_pad: int = 0) -> list[Tensor]:
    sides = []
    for side, pad in zip(zip(*batch), (src_pad, trg_pad)):
        padded = torch.full((max(map(len, side)), len(side)), pad)
        for column, sequence in enumerate(side):
            padded[: len(sequence), column] = sequence
        sides.append(padded)
    return sides


@exercise.also_right
def stacked_then_transposed(batch: list[Pair], src_pad: int = 0, trg_pad: int = 0) -> Pair:
    def side(index: int, pad: int) -> Tensor:
        longest = max(len(pair[index]) for pair in batch)
        rows = [F.pad(pair[index], (0, longest - len(pair[index])), value=pad) for pair in batch]
        return torch.stack(rows).T

    return side(0, src_pad), side(1, trg_pad)


exercise.shares(
    "slip",
    Mistake(
        "one-pad-for-two-vocabularies",
        "The targets are padded with `src_pad`. In the targets' vocabulary that id may be a real "
        "token. Which argument belongs to that side?",
        edit=Edit(arguments=lambda given: {"trg_pad": given["src_pad"]}),
    ),
    Mistake(
        "pad-ids-swapped",
        "The sources are padded with `trg_pad`, and the targets with `src_pad`.",
        edit=Edit(arguments=lambda g: {"src_pad": g["trg_pad"], "trg_pad": g["src_pad"]}),
    ),
    Mistake(
        "pad-id-hard-coded",
        "The padding is always 0, whatever `src_pad` and `trg_pad` say. Pass each on to its own "
        "side.",
        edit=Edit(arguments=lambda _: {"src_pad": 0, "trg_pad": 0}),
    ),
    common.argument_ignored("src_pad"),
    common.argument_ignored("trg_pad"),
    common.as_float32("src", "trg"),
    common.through_float32("src", "trg"),
    common.pad_through_float32("src_pad", "trg_pad"),
    common.transposed("src", "trg", name="batch-first"),
    padded_at_the_top(src=lambda pair: len(pair[0]), trg=lambda pair: len(pair[1])),
)
exercise.shares(
    "misses", reshaped("src", "trg"), common.sorted_by_length("batch", lambda pair: len(pair[0]))
)


@exercise.edit(
    "one-length-for-both-sides",
    "Both sides are padded to one length, so the shorter side ends in steps that are all padding. "
    "Find the longest of each side separately.",
    "misses",
)
def one_length(fields: Named, given: Named) -> Named:
    steps = max(map(len, fields.values()))
    return {
        name: F.pad(side, (0, 0, 0, steps - len(side)), value=given[f"{name}_pad"])
        for name, side in fields.items()
    }
