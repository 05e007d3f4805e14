import random
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from collatelab.exercise import Call, Exercise, Named, call, common, fewer_rows
from collatelab_key.draw import gloss_samples, uneven_lengths


def reference(lengths: Tensor, max_len: int | None = None) -> Tensor:
    width = max(lengths.tolist()) if max_len is None else max_len
    rows = [[column < length for column in range(width)] for length in lengths.tolist()]
    return torch.tensor(rows, dtype=torch.bool)


exercise = Exercise(
    "lengths_to_mask",
    reference,
    points=2,
    shrink=fewer_rows(0),
    hints=[
        "Take one row, of length 2 and width 4. Its columns are numbered 0, 1, 2, 3. Which "
        "comparison with the length gives True, True, False, False?",
        "`torch.arange(max_len)` has shape `[L]`, and `lengths[:, None]` has shape `[B, 1]`. "
        "Compare them, and broadcasting makes the `[B, L]` grid for you.",
        "If `max_len is None`, set it to `int(lengths.max())`. Then a column is real when its "
        "number is less than its row's length.",
    ],
    why="One comparison of a row of positions with a column of lengths builds the whole grid, and "
    "a comparison already gives `bool`. The tokens are never looked at, so their values do "
    "not matter.",
)
exercise.point("Row `i` is `True` in its first `lengths[i]` positions, and `False` after them.")
exercise.clause("A given `max_len` is the width.", groups=["a given max_len"])
exercise.clause(
    "Any length is right, even 0, and so is a batch of one.", groups=["edges", "real glosses"]
)
exercise.feature(
    "the longest length does not come first",
    lambda given: bool(given["lengths"][0] < given["lengths"].max()),
    lambda given: [{"lengths": given["lengths"].sort(descending=True).values}],
)


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(torch.tensor([3, 1]))
    yield call(torch.tensor([2, 3]))
    for count in (3, 4, 6):
        yield call(torch.tensor(uneven_lengths(rng, count)))


@exercise.cases("a given max_len", weight=2)
def widths(rng: random.Random) -> Iterator[Call]:
    yield call(torch.tensor([2, 1]), max_len=4)
    yield call(torch.tensor([1, 3]), 3)
    yield call(torch.tensor([0, 0]), max_len=3)
    yield call(torch.tensor([0]), max_len=0)
    yield call(torch.tensor(uneven_lengths(rng, 3)), rng.randint(10, 14))


@exercise.cases("edges", weight=2)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call(torch.tensor([2]))
    yield call(torch.tensor([1, 1, 1]))
    yield call(torch.tensor([0, 3]))
    yield call(torch.tensor([2, 1, 0]))
    yield call(torch.tensor([0, 0]))
    yield call(torch.tensor([4, 2, 4, 2, 1]))
    yield call(torch.tensor([3, rng.randint(520, 600)]))


@exercise.cases("real glosses", weight=1)
def real(rng: random.Random) -> Iterator[Call]:
    yield call(torch.tensor([len(tokens) for tokens, _ in gloss_samples(rng, 70)]))


@exercise.also_right
def row_by_row(lengths: Tensor, max_len: int | None = None) -> Tensor:
    mask = torch.zeros(len(lengths), max_len or int(max(lengths)), dtype=torch.bool)
    for row, length in enumerate(lengths):
        mask[row, :length] = True
    return mask


@exercise.also_right
def from_a_triangle(lengths: Tensor, max_len: int | None = None) -> Tensor:
    width = int(lengths.max()) if max_len is None else max_len
    return torch.ones(width + 1, width, dtype=torch.bool).tril(-1)[lengths]


def sizes(given: Named) -> list[int]:
    return given["lengths"].tolist()


def positions(fields: Named) -> Tensor:
    return torch.arange(fields["result"].shape[1])


exercise.shares(
    "slip",
    common.argument_ignored("max_len", None),
    common.padded_on_the_left(sizes, "result"),
    common.mask_inverted("result"),
    common.transposed("result"),
    replace(common.mask_of_integers("result"), is_convention=True),
    replace(common.as_float32("result", name="mask-of-floats"), is_convention=True),
)
exercise.shares(
    "misses", common.mask_all_true("result"), common.full_rows_wiped(sizes, "result", False)
)


@exercise.edit(
    "one-too-many",
    "Each short row has one True too many. Columns count from 0, so a row of length 2 is real in "
    "columns 0 and 1 only.",
    "misses",
)
def less_or_equal(fields: Named, given: Named) -> Named:
    return {"result": positions(fields) <= given["lengths"][:, None]}


@exercise.edit(
    "one-too-few",
    "The last real position of each row is marked as padding. A row of length 2 needs two Trues.",
    "misses",
)
def counts_from_one(fields: Named, given: Named) -> Named:
    return {"result": positions(fields) + 1 < given["lengths"][:, None]}


@exercise.edit(
    "width-from-first-row",
    "The width is the first sample's length. That is the longest only in a sorted batch.",
    "misses",
)
def first_length(fields: Named, given: Named) -> Named:
    return {"result": fields["result"][:, : given["max_len"] or given["lengths"][0]]}


@exercise.edit(
    "empty-row-all-true",
    "A length of 0 gives a row that is True throughout. Do you slice from the end? `[-n:]` is the "
    "last `n` cells, but `[-0:]` is all of them.",
    "slip",
)
def minus_zero(fields: Named, given: Named) -> Named:
    return {"result": fields["result"] | (given["lengths"] == 0)[:, None]}
