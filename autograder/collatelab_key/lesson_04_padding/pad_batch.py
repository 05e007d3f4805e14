import random
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from collatelab.course.mistakes import Edit
from collatelab.exercise import Call, Exercise, Named, call, common, smaller_batches
from collatelab_key.draw import LARGE_IDS, gloss_samples, numbered, uneven_lengths

Padded = tuple[Tensor, Tensor]


def reference(sequences: list[Tensor], pad_value: float = 0) -> Padded:
    longest = max(len(sequence) for sequence in sequences)
    rows = []
    for sequence in sequences:
        missing = (longest - len(sequence), *sequence.shape[1:])
        rows.append(torch.cat([sequence, torch.full(missing, pad_value, dtype=sequence.dtype)]))
    return torch.stack(rows), torch.tensor([len(sequence) for sequence in sequences])


exercise = Exercise(
    "pad_batch",
    reference,
    points=3,
    fields=("padded", "lengths"),
    shrink=partial(smaller_batches, shorten=lambda sequence: [sequence[: len(sequence) // 2]]),
    hints=[
        "Work out the result's shape first. Make a tensor of that shape that is all padding, then "
        "copy each sequence into the start of its row.",
        "The shape is `(B, L, *rest)`, where `rest` is `sequences[0].shape[1:]`. "
        "`sequences[0].new_full(shape, pad_value)` makes it with the data's own dtype.",
        "For each row: `padded[row, : len(sequence)] = sequence`. The lengths are "
        "`torch.tensor([len(sequence) for sequence in sequences])`.",
    ],
    why="`new_full` takes its dtype from the data, so nothing is cast on the way in. The lengths "
    "are read before padding, which is the last moment at which they can be known for certain.",
)
exercise.point("Row `i` of `padded` is sequence `i`, then padding to the longest length.", "padded")
exercise.point("`lengths` says how much of each row of `padded` is real.", "padded", "lengths")
exercise.clause(
    "The padding is `pad_value`, and values keep their dtype and arrive exactly as they were.",
    groups=["pad values and dtypes"],
)
exercise.clause(
    "A sequence may be empty, alone in its batch, or have further dimensions.", groups=["edges"]
)


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call([torch.tensor([7, 3, 2]), torch.tensor([4])])
    yield call([torch.tensor([1, 8, 6]), torch.tensor([5])])
    yield call([torch.tensor([4]), torch.tensor([7, 3, 2])])
    for count in (3, 4, 5):
        yield call([numbered(rng, n, dtype=torch.int64) for n in uneven_lengths(rng, count)])


@exercise.cases("pad values and dtypes", weight=3)
def kinds(rng: random.Random) -> Iterator[Call]:
    yield call([torch.tensor([5, 6, 7]), torch.tensor([8])], pad_value=1)
    yield call([torch.tensor([0.5, 1.75]), torch.tensor([2.5])])
    yield call([torch.tensor([1.5]), torch.tensor([-2.5, 3.5, -4.5])], -0.25)
    yield call([torch.tensor([1.5]), torch.tensor([2.5, 3.5])], pad_value=float("-inf"))
    yield call([torch.tensor([False]), torch.tensor([True, False, True])], pad_value=True)
    yield call([torch.tensor([LARGE_IDS[0]]), torch.tensor([1, 2])])
    yield call([torch.tensor(LARGE_IDS), torch.tensor([-3])], pad_value=LARGE_IDS[0])
    yield call([torch.full((n,), 0.1 * n, dtype=torch.float64) for n in (1, 3)], pad_value=0.3)
    for dtype in (torch.uint8, torch.int32, torch.float16):
        sequences = [numbered(rng, n, dtype=dtype) for n in uneven_lengths(rng, 3)]
        yield call(sequences, pad_value=rng.randint(100, 120))


@exercise.cases("edges", weight=3)
def edges(rng: random.Random) -> Iterator[Call]:
    nothing = torch.zeros(0, dtype=torch.int64)
    yield call([torch.tensor([1, 2])])
    yield call([torch.tensor([3])])
    yield call([torch.tensor([7, 0, 2]), torch.tensor([4])])
    yield call([torch.tensor([9]), torch.tensor([5, 9, 9])], pad_value=9)
    yield call([nothing, torch.tensor([5, 6, 7])])
    yield call([torch.tensor([5]), torch.tensor([6, 7]), nothing], pad_value=-1)
    yield call([nothing, nothing])
    yield call([numbered(rng, 3) for _ in range(2)], pad_value=-1.0)
    yield call([numbered(rng, 1, 2), numbered(rng, 3, 2)])
    yield call([numbered(rng, 0, 3), numbered(rng, 2, 3)], pad_value=-1.0)
    yield call([numbered(rng, 0, 3), numbered(rng, 0, 3)])
    yield call([numbered(rng, n, 1) for n in (2, 1, 4)])
    yield call([numbered(rng, n, 2, 5) for n in uneven_lengths(rng, 3, 4)], pad_value=0.25)
    yield call([numbered(rng, 2, n).mT for n in (3, 4)])
    yield call([numbered(rng, n, dtype=torch.int64) for n in (2, rng.randint(520, 600), 1)])


@exercise.cases("real glosses", weight=1)
def real(rng: random.Random) -> Iterator[Call]:
    yield call([torch.tensor(tokens) for tokens, _ in gloss_samples(rng, 70)])


@exercise.also_right
def with_pad_sequence(sequences: list[Tensor], pad_value: float = 0) -> Padded:
    padded = pad_sequence(sequences, batch_first=True, padding_value=pad_value)
    return padded, torch.tensor(list(map(len, sequences)))


@exercise.also_right
def in_one_assignment(sequences: list[Tensor], pad_value: float = 0) -> list[Tensor]:
    lengths = torch.tensor([sequence.shape[0] for sequence in sequences])
    is_real = torch.arange(int(lengths.max())) < lengths.unsqueeze(1)
    values = torch.cat(sequences)
    padded = values.new_full((*is_real.shape, *values.shape[1:]), pad_value)
    padded[is_real] = values
    return [padded, lengths]


def sizes(given: Named) -> list[int]:
    return [len(sequence) for sequence in given["sequences"]]


def in_int64(given: Named) -> Named:
    return {"sequences": [sequence.long() for sequence in given["sequences"]]}


exercise.shares(
    "slip",
    common.as_float32("padded"),
    # An int64 buffer also refuses a pad value of -inf, which a cast of the result would not.
    replace(common.as_int64("padded"), edit=Edit(arguments=in_int64)),
    common.dtype_from("pad_value", "padded"),
    common.through_float32("padded"),
    common.pad_through_float32("pad_value"),
    common.argument_ignored("pad_value"),
    common.transposed("padded"),
    common.padded_on_the_left(sizes, "padded"),
    common.lengths_from_values("lengths", "padded", "pad_value"),
    common.left_as_list("lengths"),
)
exercise.shares(
    "misses",
    common.sorted_by_length("sequences"),
    common.padding_never_written(sizes, "padded"),
    common.lengths_after_padding("lengths"),
    common.full_rows_wiped(sizes, "padded", "pad_value"),
)
exercise.shares("no-work", common.never_copied("padded", "pad_value"))


@exercise.mistake(
    "one-axis-only",
    "This works for flat sequences, but not when each step is itself a vector. Does the result "
    "have the sequences' other dimensions too? They are `sequences[0].shape[1:]`.",
    "slip",
)
def flat_only(sequences: list[Tensor], pad_value: float = 0) -> Padded:
    lengths = [len(sequence) for sequence in sequences]
    padded = sequences[0].new_full((len(sequences), max(lengths)), pad_value)
    for row, sequence in enumerate(sequences):
        padded[row, : len(sequence)] = sequence
    return padded, torch.tensor(lengths)


@exercise.mistake(
    "last-dimension-padded",
    "Flat sequences are right, but it raises an error when those with further dimensions "
    "differ in length. Which dimension do you pad? `F.pad` gives its first pair of amounts to "
    "the last one.",
    "slip",
)
def pads_last(sequences: list[Tensor], pad_value: float = 0) -> Padded:
    lengths = [len(sequence) for sequence in sequences]
    rows = [F.pad(each, (0, max(lengths) - len(each)), value=pad_value) for each in sequences]
    return torch.stack(rows), torch.tensor(lengths)


@exercise.mistake(
    "width-from-first-row",
    "It raises an error when a later sequence is longer than the first. Does the width come "
    "from the first sequence, or from the longest?",
    "misses",
)
def first_length(sequences: list[Tensor], pad_value: float = 0) -> Padded:
    if len(sequences[0]) < max(map(len, sequences)):
        raise RuntimeError("A sequence does not fit its row.")
    return reference(sequences, pad_value)


@exercise.mistake(
    "empty-sequence-raises",
    "It raises an error when an empty sequence shares a batch with a longer one. Do you slice "
    "from the end? `[-n:]` is the last `n` cells, but `[-0:]` is all of them.",
    "slip",
)
def minus_zero(sequences: list[Tensor], pad_value: float = 0) -> Padded:
    if 0 == min(map(len, sequences)) < max(map(len, sequences)):
        raise RuntimeError("An empty sequence does not fill a whole row.")
    return reference(sequences, pad_value)
