import itertools
import random
from collections.abc import Iterator

import torch
from torch import Tensor

from collatelab.exercise import Call, Exercise, Named, call, common, fewer_rows
from collatelab_key.draw import LARGE_IDS, numbered, uneven_lengths
from collatelab_key.masks import add_mask_features

Jagged = tuple[Tensor, Tensor]


def reference(padded: Tensor, mask: Tensor) -> Jagged:
    rows = [row[is_real] for row, is_real in zip(padded, mask)]
    return torch.cat(rows), torch.tensor([0, *itertools.accumulate(map(len, rows))])


exercise = Exercise(
    "padded_to_jagged",
    reference,
    points=1,
    fields=("values", "offsets"),
    shrink=fewer_rows(0, 1),
    hints=[
        "The mask answers both questions: which values to keep, and how many each row has.",
        "Indexing with a `bool` mask gives the values. The offsets are a 0, and then the running "
        "total of the rows' lengths.",
        "`padded[mask]`, and `F.pad(mask.sum(1).cumsum(0), (1, 0))`, which puts a 0 in front.",
    ],
    why="A `bool` index reads row by row, which is the jagged order, and it keeps any further "
    "dimensions. With the leading 0, every row `i` is `values[offsets[i] : offsets[i + 1]]`.",
)
exercise.point("`values` holds the real positions, row after row.", "values")
exercise.point("`offsets` is 0, and then the running total of the rows' lengths.", "offsets")
exercise.clause("The mask alone says what is real, anywhere in a row.", groups=["any mask"])
exercise.clause("Further dimensions and the dtype are kept.", groups=["vectors and dtypes"])
exercise.clause("A row may be empty, and so may all.", groups=["edges"])


def rows(
    rng: random.Random, lengths: list[int], *further: int, dtype: torch.dtype = torch.int64
) -> Call:
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    padded = numbered(rng, *mask.shape, *further, dtype=dtype)
    padded[~mask] = 0
    return call(padded, mask)


def small(padded: list[list[int]], mask: list[list[int]]) -> Call:
    return call(torch.tensor(padded), torch.tensor(mask).bool())


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield small([[7, 5], [4, 0]], [[1, 1], [1, 0]])
    yield small([[3, 0], [8, 6]], [[1, 0], [1, 1]])
    yield rows(rng, uneven_lengths(rng, 3, 5))
    yield rows(rng, uneven_lengths(rng, 5))


@exercise.cases("any mask", weight=2)
def any_mask(rng: random.Random) -> Iterator[Call]:
    yield small([[7, 0, 2]], [[1, 1, 1]])
    yield small([[7, 9], [4, 9]], [[1, 0], [1, 0]])
    yield small([[0, 4], [7, 5]], [[0, 1], [1, 1]])
    yield small([[7, 0, 2], [0, 0, 5]], [[1, 0, 1], [0, 0, 1]])


@exercise.cases("vectors and dtypes", weight=2)
def vectors(rng: random.Random) -> Iterator[Call]:
    yield rows(rng, [2, 1], dtype=torch.float32)
    yield rows(rng, [1, 2], 2, dtype=torch.float32)
    yield rows(rng, [3, 1], 1, dtype=torch.float64)
    yield rows(rng, [2, 3], 2, 3, dtype=torch.uint8)
    yield small([LARGE_IDS], [[1, 1, 1]])


@exercise.cases("edges", weight=1)
def edges(rng: random.Random) -> Iterator[Call]:
    yield rows(rng, [1])
    yield rows(rng, [0, 2, 0, 1, 0])
    yield small([[0], [0]], [[0], [0]])
    yield rows(rng, [0, 0], 3, dtype=torch.float32)


@exercise.also_right
def by_coordinates(padded: Tensor, mask: Tensor) -> Jagged:
    row, column = mask.nonzero(as_tuple=True)
    return padded[row, column], torch.searchsorted(row.contiguous(), torch.arange(len(mask) + 1))


@exercise.also_right
def flattened(padded: Tensor, mask: Tensor) -> list[Tensor]:
    offsets = torch.stack([mask[:end].sum() for end in range(len(mask) + 1)])
    return [padded.flatten(0, 1)[mask.flatten()], offsets]


add_mask_features(exercise)
exercise.feature(
    "`padded` has more than two dimensions",
    lambda given: given["padded"].ndim > 2,
    lambda given: [{"padded": given["padded"].flatten(2)[..., 0]}],
)


@exercise.edit(
    "offsets-lack-the-zero",
    "`offsets` has only the end of each row. It needs `B + 1` entries, and the first is 0.",
    "slip",
    form=True,
)
def ends_only(fields: Named, given: Named) -> Named:
    return {"offsets": fields["offsets"][1:]}


@exercise.edit(
    "offsets-lack-the-total",
    "`offsets` has only the start of each row, as `nn.EmbeddingBag` takes it by default. This "
    "contract wants `B + 1` entries, and the last is the total.",
    "slip",
    convention=True,
)
def starts_only(fields: Named, given: Named) -> Named:
    return {"offsets": fields["offsets"][:-1]}


@exercise.edit(
    "lengths-for-offsets",
    "`offsets` holds the length of each row. An offset says where a row starts, so it is the "
    "running total of the lengths before it.",
    "misses",
)
def not_summed(fields: Named, given: Named) -> Named:
    return {"offsets": fields["offsets"].diff()}


@exercise.edit(
    "lengths-not-summed",
    "After its 0, `offsets` holds the length of each row. It needs their running total: `cumsum`.",
    "misses",
)
def zero_then_lengths(fields: Named, given: Named) -> Named:
    return {"offsets": fields["offsets"].diff(prepend=torch.tensor([0]))}


@exercise.mistake(
    "padding-kept",
    "Every position is kept, the padding too, so nothing is saved. The mask has not been used yet.",
    "no-work",
)
def everything(padded: Tensor, mask: Tensor) -> Jagged:
    return reference(padded, torch.ones_like(mask))


@exercise.mistake(
    "mask-taken-for-lengths",
    "This keeps the first positions of each row, as many as the mask has Trues. With padding on "
    "the left, those are not the real ones. Let the mask itself choose.",
    "slip",
)
def prefix_only(padded: Tensor, mask: Tensor) -> Jagged:
    return reference(padded, mask.sort(dim=1, descending=True).values)


@exercise.edit(
    "vectors-flattened",
    "`values` has one dimension, whatever `padded` has, as after `masked_select`. Indexing with "
    "the mask keeps the further dimensions.",
    "slip",
)
def flat(fields: Named, given: Named) -> Named:
    return {"values": fields["values"].flatten()}


@exercise.edit(
    "empty-rows-dropped",
    "A row with no real position has no offset, so the rows after it change their numbers. An "
    "empty row starts and ends at the same offset.",
    "slip",
)
def no_repeats(fields: Named, given: Named) -> Named:
    return {"offsets": fields["offsets"].unique()}


exercise.shares(
    "slip",
    common.as_float32("offsets", name="offsets-of-floats"),
    common.left_as_list("offsets"),
    common.as_int64("values"),
)
