import random
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from collatelab.exercise import Call, Exercise, Named, call, common, smaller_batches
from collatelab_key.draw import LARGE_IDS, gloss_samples, numbered, uneven_lengths
from collatelab_key.lesson_14_speed_and_memory.budget import (
    Workload,
    add_budget,
    add_costs_of_many,
    over_budget,
)

Padded = tuple[Tensor, Tensor]


def reference(sequences: list[Tensor], pad_value: float = 0) -> Padded:
    lengths = torch.tensor([len(sequence) for sequence in sequences])
    rows = torch.arange(len(sequences)).repeat_interleave(lengths)
    columns = torch.arange(len(rows)) - (lengths.cumsum(0) - lengths)[rows]
    padded = torch.full((len(sequences), int(lengths.max())), pad_value, dtype=sequences[0].dtype)
    padded[rows, columns] = torch.cat(sequences)
    return padded, lengths


exercise = Exercise(
    "fast_pad_batch",
    reference,
    points=3,
    fields=("padded", "lengths"),
    shrink=partial(smaller_batches, shorten=lambda sequence: [sequence[: len(sequence) // 2]]),
    hints=[
        "Join all the values with one `torch.cat`. What is left is to say, in one operation, "
        "where in the `[B, L]` result each of them goes.",
        "Read row by row, the real positions of the result are in just the order of the joined "
        "values. `torch.arange(L) < lengths[:, None]` marks those positions.",
        "Make the result with `values.new_full(mask.shape, pad_value)`, then fill it with "
        "`padded[mask] = values` or `padded.masked_scatter_(mask, values)`.",
    ],
    why="One pass reads the sizes, and the rest is a few operations however large the batch is. "
    "The same steps in torch meet the budget. Two details make it faster still: `numel` goes "
    "straight to C++, where `len` runs several lines of Python, and NumPy assigns through a mask "
    "without first turning it into indices. `numpy()` and `from_numpy` copy nothing.",
)
exercise.point("Row `i` of `padded` is sequence `i`, then padding to the longest length.", "padded")
exercise.clause("`lengths` holds each sequence's own length.", "lengths")
exercise.clause(
    "The padding is `pad_value`, and values keep their dtype and arrive exactly as they were.",
    groups=["pad values and dtypes"],
)
exercise.clause(
    "A sequence may be empty, long, or alone in its batch.", groups=["edges and real glosses"]
)


@exercise.cases("basics", weight=2)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call([torch.tensor([7, 3, 2]), torch.tensor([4])])
    yield call([torch.tensor([1, 8, 6]), torch.tensor([5])])
    yield call([torch.tensor([4]), torch.tensor([7, 3, 2])])
    yield call([torch.tensor([4, 5]), torch.tensor([7, 3, 2])])
    for count in (3, 5):
        yield call([numbered(rng, n, dtype=torch.int64) for n in uneven_lengths(rng, count)])


@exercise.cases("pad values and dtypes", weight=1)
def kinds(rng: random.Random) -> Iterator[Call]:
    yield call([torch.tensor([5, 6, 7]), torch.tensor([8])], pad_value=1)
    yield call([torch.tensor([0.5, 1.75]), torch.tensor([2.5])])
    yield call([torch.tensor([1.5]), torch.tensor([-2.5, 3.5, -4.5])], -0.25)
    yield call([torch.tensor([1.5]), torch.tensor([2.5, 3.5])], pad_value=float("-inf"))
    yield call([torch.tensor(LARGE_IDS), torch.tensor([-3])], pad_value=LARGE_IDS[0])
    yield call([torch.full((n,), 0.1 * n, dtype=torch.float64) for n in (1, 3)], pad_value=0.3)
    for dtype in (torch.uint8, torch.int32):
        sequences = [numbered(rng, n, dtype=dtype) for n in uneven_lengths(rng, 3)]
        yield call(sequences, pad_value=rng.randint(100, 120))


@exercise.cases("edges and real glosses", weight=1)
def edges(rng: random.Random) -> Iterator[Call]:
    nothing = torch.zeros(0, dtype=torch.int64)
    yield call([torch.tensor([1, 2])])
    yield call([torch.tensor([3])])
    yield call([torch.tensor([7, 0, 2]), torch.tensor([4])])
    yield call([torch.tensor([9]), torch.tensor([5, 9, 9])], pad_value=9)
    yield call([nothing, torch.tensor([5, 6, 7])])
    yield call([torch.tensor([5]), nothing, torch.tensor([6, 7]), nothing], pad_value=-1)
    yield call([nothing, nothing])
    yield call([numbered(rng, 3) for _ in range(2)], pad_value=-1.0)
    yield call([numbered(rng, n, dtype=torch.int64) for n in (2, rng.randint(600, 640), 1)])
    yield call([torch.tensor(tokens) for tokens, _ in gloss_samples(rng, 260)])


MANY = Workload(
    "256 sequences of 1 to 5 tokens",
    "batch = [torch.arange(1 + i % 5) for i in range(256)]",
    size=256,
    result_bytes=8 * 256 * 5,
    condition="there are many sequences",
    counts_numbers=False,
)
LONG = Workload(
    "16 sequences of 300 to 600 tokens",
    "batch = [torch.arange(300 + 20 * i) for i in range(16)]",
    size=16,
    result_bytes=8 * 16 * 600,
    condition="the sequences are long",
)
add_budget(
    exercise,
    5,
    "It keeps to the budget, with a fixed number of operations however large `B` and `L` are.",
    (MANY, LONG),
    operations_a_sample=0,
    times_the_result=20,
)


@exercise.also_right
def by_mask(sequences: list[Tensor], pad_value: float = 0) -> list[Tensor]:
    longest = max(len(sequence) for sequence in sequences)
    lengths = torch.LongTensor([len(sequence) for sequence in sequences])
    padded = torch.empty(len(sequences), longest, dtype=sequences[0].dtype)
    is_filler = torch.arange(longest).unsqueeze(0) >= lengths.unsqueeze(1)
    padded[is_filler] = pad_value
    padded[~is_filler] = torch.cat([sequence.view(-1) for sequence in sequences])
    return [padded, lengths]


@exercise.also_right
def by_gathering(sequences: list[Tensor], pad_value: float = 0) -> Padded:
    sizes, starts, total = [], [], 0
    for sequence in sequences:
        sizes.append(len(sequence))
        starts.append(total)
        total += len(sequence)
    values = torch.cat([*sequences, sequences[0].new_full((1,), pad_value)])
    lengths, steps = torch.tensor(sizes), torch.arange(max(sizes))
    places = torch.where(steps < lengths[:, None], torch.tensor(starts)[:, None] + steps, total)
    return values[places], lengths


@exercise.also_right
def in_numpy(sequences: list[Tensor], pad_value: float = 0) -> Padded:
    arrays = [sequence.numpy() for sequence in sequences]
    lengths = np.array([len(array) for array in arrays], dtype=np.int64)
    padded = np.full(
        (len(arrays), max(array.shape[0] for array in arrays)), pad_value, arrays[0].dtype
    )
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = np.concatenate(arrays)
    return torch.from_numpy(padded), torch.from_numpy(lengths)


add_costs_of_many(exercise, MANY)
slow = partial(over_budget, exercise)
slow(
    "torch-loop-over-sequences",
    "The number of torch operations grows with the batch. The loop may be yours, or inside `map` "
    "or `pad_sequence`, or Python's `max` on a tensor. Could one operation move all the values?",
    "no-work",
    "torch_operations",
    MANY,
)
slow(
    "torch-loop-over-positions",
    "The number of torch operations grows with the sequences' length. Could one mask `[B, L]` "
    "deal with every position at once?",
    "misses",
    "torch_operations",
    LONG,
)
slow(
    "torch-loop-over-tokens",
    "Torch operations exceed the budget both with many sequences and with long ones, as when "
    "tokens are moved one at a time. Could one operation move them all?",
    "no-work",
    "torch_operations",
    MANY,
    LONG,
)
slow(
    "numpy-loop-over-sequences",
    "The number of NumPy operations grows with the batch, so the loop has only moved to another "
    "library. Could you join the values first, and place them all at once?",
    "no-work",
    "numpy_operations",
    MANY,
)
slow(
    "numpy-loop-over-positions",
    "With long sequences, the NumPy operations exceed the budget. Could one mask `[B, L]` deal "
    "with every position at once?",
    "misses",
    "numpy_operations",
    LONG,
)
slow(
    "numpy-loop-on-any-batch",
    "NumPy operations exceed the budget both with many sequences and with long ones, as when each "
    "sequence goes through `np.pad`. Could you join the values, and place them all at once?",
    "no-work",
    "numpy_operations",
    MANY,
    LONG,
)
slow(
    "through-python-lists",
    "Many numbers pass through Python lists, as with `tolist()` or `torch.tensor(rows)`. That "
    "looks like one step, and converts every number by itself. Can the tokens stay in tensors?",
    "no-work",
    "numbers",
    LONG,
)
slow(
    "python-loop-over-tokens",
    "With long sequences, too many lines of Python run, as when a loop visits each token or "
    "position. Can you read only the lengths in Python?",
    "misses",
    "lines",
    LONG,
)


def sizes(given: Named) -> list[int]:
    return [len(sequence) for sequence in given["sequences"]]


exercise.shares(
    "slip",
    common.as_float32("padded"),
    common.as_int64("padded"),
    common.dtype_from("pad_value", "padded"),
    common.through_float32("padded"),
    common.argument_ignored("pad_value"),
    common.transposed("padded"),
    common.padded_on_the_left(sizes, "padded"),
    common.lengths_from_values("lengths", "padded", "pad_value"),
    common.left_as_list("lengths"),
)
exercise.shares(
    "misses", common.padding_never_written(sizes, "padded", name="empty-taken-for-zeros")
)


@exercise.edit(
    "filled-by-columns",
    "The values run down the columns, so the sequences are mixed together. A mask is filled row "
    "by row. Is yours `[B, L]`, or `[L, B]`?",
    "misses",
)
def transposed_mask(fields: Named, given: Named) -> Named:
    padded = fields["padded"]
    is_real = torch.arange(padded.shape[1])[:, None] < torch.tensor(sizes(given))
    padded.T[is_real] = torch.cat(given["sequences"])
    return {"padded": padded}
