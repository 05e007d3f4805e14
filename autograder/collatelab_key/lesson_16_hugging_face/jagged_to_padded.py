import itertools
import random
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from collatelab.exercise import Call, Exercise, Named, call, common
from collatelab_key.draw import LARGE_IDS, numbered, uneven_lengths

Padded = tuple[Tensor, Tensor]


def reference(values: Tensor, offsets: Tensor, pad_value: float = 0) -> Padded:
    spans = list(itertools.pairwise(offsets.tolist()))
    width = max(end - start for start, end in spans)
    padded = values.new_full((len(spans), width, *values.shape[1:]), pad_value)
    mask = torch.zeros(len(spans), width, dtype=torch.bool)
    for row, (start, end) in enumerate(spans):
        padded[row, : end - start] = values[start:end]
        mask[row, : end - start] = True
    return padded, mask


def one_row_fewer(case: Call) -> Iterator[Call]:
    values, offsets, *others = case.args
    if len(offsets) > 2:
        yield call(values[: offsets[-2]].clone(), offsets[:-1].clone(), *others, **case.kwargs)
        yield call(values[offsets[1] :].clone(), offsets[1:] - offsets[1], *others, **case.kwargs)


exercise = Exercise(
    "jagged_to_padded",
    reference,
    points=2,
    fields=("padded", "mask"),
    shrink=one_row_fewer,
    hints=[
        "The differences between the offsets are the lengths. From those you can make the mask, "
        "as in lesson 04.",
        "Make a tensor that is full of `pad_value`, in the dtype of `values`. Then undo the last "
        "exercise: the positions that the mask reads are the ones to write.",
        "With `lengths = offsets.diff()`, the mask is `torch.arange(lengths.max()) < lengths[:, "
        "None]`. Then `padded = values.new_full((*mask.shape, *values.shape[1:]), pad_value)` and "
        "`padded[mask] = values`.",
    ],
    why="`padded[mask] = values` is the inverse of `values = padded[mask]`: both go row by row. "
    "`new_full` keeps the dtype, and an empty row needs no special case.",
)
exercise.point("Row `i` is `values[offsets[i] : offsets[i + 1]]`, and then padding.", "padded")
exercise.clause("The mask is `True` on the real positions.", "mask", groups=["basics"])
exercise.clause("The padding is `pad_value`, which may be real data too.", groups=["pad values"])
exercise.clause("Further dimensions and the dtype are kept.", groups=["vectors and dtypes"])
exercise.clause("A row may be empty, and so may all.", groups=["edges"])


def rows(
    rng: random.Random, lengths: list[int], *further: int, dtype: torch.dtype = torch.int64
) -> tuple[Tensor, Tensor]:
    offsets = torch.tensor([0, *itertools.accumulate(lengths)])
    return numbered(rng, sum(lengths), *further, dtype=dtype), offsets


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(torch.tensor([7, 5, 2, 4]), torch.tensor([0, 3, 4]))
    yield call(torch.tensor([3, 8, 6, 9]), torch.tensor([0, 1, 4]))
    yield call(*rows(rng, uneven_lengths(rng, 3, 5)))
    yield call(*rows(rng, uneven_lengths(rng, 5)))


@exercise.cases("pad values", weight=2)
def pad_values(rng: random.Random) -> Iterator[Call]:
    yield call(torch.tensor([7, 5, 4]), torch.tensor([0, 2, 3]), pad_value=-100)
    yield call(torch.tensor([7, 0, 4]), torch.tensor([0, 2, 3]))
    yield call(torch.tensor([7, 2, 2]), torch.tensor([0, 2, 3]), 2)
    yield call(*rows(rng, [1, 3], dtype=torch.float32), -1.5)


@exercise.cases("vectors and dtypes", weight=2)
def vectors(rng: random.Random) -> Iterator[Call]:
    yield call(*rows(rng, [2, 1], dtype=torch.float32))
    yield call(*rows(rng, [1, 2], 2, dtype=torch.float32))
    yield call(*rows(rng, [3, 1], 1, dtype=torch.float64))
    yield call(*rows(rng, [2, 3], 2, 3, dtype=torch.uint8))
    yield call(torch.tensor(LARGE_IDS), torch.tensor([0, 1, 3]))


@exercise.cases("edges", weight=1)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call(*rows(rng, [1]))
    yield call(*rows(rng, [2, 2]))
    yield call(*rows(rng, [0, 2, 0, 1, 0]))
    yield call(*rows(rng, [0, 0]))
    yield call(*rows(rng, [0], 3, dtype=torch.float32))


@exercise.also_right
def split_and_padded(values: Tensor, offsets: Tensor, pad_value: float = 0) -> Padded:
    pieces = list(values.tensor_split(offsets[1:-1]))
    ones = [torch.ones(len(piece), dtype=torch.bool) for piece in pieces]
    return pad_sequence(pieces, True, pad_value), pad_sequence(ones, True)


@exercise.also_right
def gathered(values: Tensor, offsets: Tensor, pad_value: float = 0) -> list[Tensor]:
    places = offsets[:-1, None] + torch.arange(int(offsets.diff().max()))
    mask = places < offsets[1:, None]
    with_padding = torch.cat([values, values.new_full((1, *values.shape[1:]), pad_value)])
    return [with_padding[places.where(mask, -1)], mask]


def lengths(given: Named) -> list[int]:
    return given["offsets"].diff().tolist()


exercise.feature(
    "a row is empty",
    lambda given: 0 in lengths(given),
    lambda given: [{"offsets": given["offsets"].unique()}] if len(given["values"]) else [],
)
exercise.feature(
    "there is more than one row",
    lambda given: len(lengths(given)) > 1,
    lambda given: [{"offsets": given["offsets"][[0, -1]]}],
)


@exercise.edit(
    "rows-all-start-at-zero",
    "Every row has the right length, but is taken from the start of `values`. Where does row `i` "
    "begin?",
    "misses",
)
def from_zero(fields: Named, given: Named) -> Named:
    padded, mask = fields["padded"], fields["mask"]
    padded[mask] = given["values"][mask.nonzero()[:, 1]]
    return {"padded": padded}


@exercise.edit(
    "padded-to-the-total",
    "The batch is as wide as `values` is long. The last offset is the total of the lengths. The "
    "width is the largest difference between two neighbouring offsets.",
    "misses",
)
def too_wide(fields: Named, given: Named) -> Named:
    values = given["values"]
    mask = torch.arange(len(values)) < given["offsets"].diff()[:, None]
    padded = values.new_full((*mask.shape, *values.shape[1:]), given["pad_value"])
    padded[mask] = values
    return {"padded": padded, "mask": mask}


@exercise.edit(
    "empty-rows-dropped",
    "An empty row is left out, so the rows after it change their numbers. It should be a row of "
    "nothing but padding.",
    "slip",
)
def no_empty_rows(fields: Named, given: Named) -> Named:
    return {name: value[fields["mask"].any(1)] for name, value in fields.items()}


@exercise.edit(
    "lengths-for-the-mask",
    "The second result holds the lengths, as `pad_batch` gave them. This contract asks for a mask.",
    "slip",
    form=True,
)
def gives_lengths(fields: Named, given: Named) -> Named:
    return {"mask": fields["mask"].sum(1)}


exercise.shares(
    "slip",
    common.argument_ignored("pad_value"),
    common.as_float32("padded"),
    common.dtype_from("pad_value", "padded"),
    common.mask_from_values("mask", "padded", "pad_value"),
    common.mask_of_integers("mask"),
    common.mask_inverted("mask"),
    common.mask_all_true("mask"),
    common.padded_on_the_left(lengths, "padded", "mask"),
    common.transposed("padded"),
)
exercise.shares("no-work", common.never_copied("padded", "pad_value"))
