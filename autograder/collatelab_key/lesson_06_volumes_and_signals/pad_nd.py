import random
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from collatelab import data
from collatelab.exercise import Call, Exercise, Named, call, common, smaller_batches
from collatelab_key.draw import LARGE_IDS, numbered

Padded = tuple[Tensor, Tensor]


def grown(tensors: list[Tensor], value: float) -> Tensor:
    """Pad one dimension at a time."""
    for axis in range(tensors[0].ndim):
        greatest = max(tensor.shape[axis] for tensor in tensors)
        shapes = [
            (*t.shape[:axis], greatest - t.shape[axis], *t.shape[axis + 1 :]) for t in tensors
        ]
        tensors = [torch.cat([t, t.new_full(s, value)], axis) for t, s in zip(tensors, shapes)]
    return torch.stack(tensors)


def reference(tensors: list[Tensor], pad_value: float = 0) -> Padded:
    real = [torch.ones(tensor.shape, dtype=torch.bool) for tensor in tensors]
    return grown(tensors, pad_value), grown(real, False)


exercise = Exercise(
    "pad_nd",
    reference,
    points=3,
    fields=("padded", "mask"),
    shrink=partial(smaller_batches, shorten=lambda tensor: [tensor[: (len(tensor) + 1) // 2]]),
    hints=[
        "Find the greatest size on each dimension, one dimension at a time. Make a tensor of "
        "padding and a mask of False in that shape, then write to the same corner of both.",
        "`zip(*(tensor.shape for tensor in tensors))` gives all the sizes on dimension 0, then "
        "all on dimension 1, and so on. `tensors[0].new_full` keeps the dtype.",
        "Tensor `i` goes at `corner = (i, *(slice(0, size) for size in tensor.shape))`. Set "
        "`padded[corner] = tensor` and `mask[corner] = True`.",
    ],
    why="A tuple of slices works for any number of dimensions, and lists them in their own order, "
    "so there are no amounts to reverse. One index writes both the data and the mask, so "
    "they cannot disagree.",
)
exercise.point(
    "`padded[i]` holds tensor `i` at the start of every dimension, however many there are.",
    "padded",
    groups=["basics", "any number of axes"],
)
exercise.point(
    "`mask` has the same shape, and is `True` on real data.",
    "mask",
    groups=["basics", "any number of axes"],
)
exercise.clause("The tensors may have a single dimension.", groups=["any number of axes"])
exercise.clause(
    "Any dtype, size and `pad_value` is right, and values arrive exactly as they were.",
    groups=["pad values, dtypes and edges", "real crops"],
)
exercise.feature(
    "no one tensor is the largest on every dimension",
    lambda given: all(map(any, missing(given["tensors"]))),
    lambda given: [{"tensors": [*given["tensors"], reference(given["tensors"], 1)[0][0]]}],
)
exercise.feature(
    "the tensors do not have two dimensions",
    lambda given: given["tensors"][0].ndim != 2,
    lambda given: [{"tensors": [torch.atleast_2d(t).flatten(1) for t in given["tensors"]]}],
)


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call([torch.tensor([[1, 2, 3]]), torch.tensor([[4], [5]])])
    yield call([torch.tensor([[9], [8]]), torch.tensor([[7, 6, 5]])])
    yield call([torch.tensor([[1]]), torch.tensor([[2, 3, 4], [5, 6, 7]])])
    yield call([numbered(rng, *shape, dtype=torch.int64) for shape in ((2, 5), (4, 1), (3, 2))])
    yield call([torch.tensor([[8]]), torch.tensor([[2, 3], [4, 5]])])
    yield call([numbered(rng, *shape, dtype=torch.int64) for shape in ((3, 4), (1, 2))])


@exercise.cases("any number of axes", weight=3)
def axes(rng: random.Random) -> Iterator[Call]:
    whole = partial(numbered, rng, dtype=torch.int64)
    yield call([torch.tensor([4]), torch.tensor([7, 3, 2])]).rare()
    yield call([whole(1, 2, 1), whole(3, 1, 2)])
    yield call([whole(2, 1, 4), whole(2, 3, 4)])
    yield call([whole(1, 2, 3, 1), whole(2, 1, 1, 4), whole(1, 1, 2, 2)])
    yield call([whole(*(rng.randint(1, 3) for _ in range(5))) for _ in range(3)])


@exercise.cases("pad values, dtypes and edges", weight=3)
def kinds(rng: random.Random) -> Iterator[Call]:
    yield call([torch.tensor([[5, 6]]), torch.tensor([[8]])], pad_value=-1)
    yield call([torch.tensor([[5, 0]]), torch.tensor([[0]])])
    yield call([torch.tensor([[9]]), torch.tensor([[5], [9]])], 9)
    yield call([torch.tensor([[0.5, 1.75]]), torch.tensor([[2.5]])])
    yield call([torch.tensor([[0.5]]), torch.tensor([[1.5, 2.5]])], pad_value=float("-inf"))
    yield call([torch.tensor([[False]]), torch.tensor([[True, False]])], pad_value=True)
    yield call([torch.tensor([LARGE_IDS]), torch.tensor([[-3]])], pad_value=LARGE_IDS[0])
    yield call([torch.full((n, 1), 0.1 * n, dtype=torch.float64) for n in (1, 3)], pad_value=0.3)
    yield call([numbered(rng, *shape, dtype=torch.uint8) for shape in ((1, 3), (2, 2))], 255)
    yield call([torch.tensor([[3]])])
    yield call([torch.tensor([[float("nan"), float("-inf")]]), torch.tensor([[float("inf")]])])
    yield call([numbered(rng, 2, 3), numbered(rng, 3, 2).mT])
    yield call([numbered(rng, 0, 3), numbered(rng, 2, 1)], pad_value=-1.0)
    yield call([numbered(rng, 1, 2), numbered(rng, 3, 0)])
    yield call([numbered(rng, 0), numbered(rng, 0)])


@exercise.cases("real crops", weight=1)
def real(rng: random.Random) -> Iterator[Call]:
    slabs = data.ct_slabs(3, 2, 12, stride=8, seed=rng.randrange(1000))
    crops = [slab["image"][:, rng.randrange(8) :, rng.randrange(8) :] for slab in slabs]
    yield call([torch.from_numpy(crop.copy()) for crop in crops])


def missing(tensors: list[Tensor]) -> list[list[int]]:
    shapes = torch.tensor([tensor.shape for tensor in tensors])
    return (shapes.amax(0) - shapes).tolist()


@exercise.also_right
def with_f_pad(tensors: list[Tensor], pad_value: float = 0) -> Padded:
    shapes = torch.tensor([tensor.shape for tensor in tensors])
    padded, masks = [], []
    for tensor, extra in zip(tensors, (shapes.amax(0) - shapes).tolist()):
        amounts = [amount for size in reversed(extra) for amount in (0, size)]
        padded.append(F.pad(tensor, amounts, value=pad_value))
        masks.append(F.pad(torch.ones_like(tensor, dtype=torch.bool), amounts))
    return torch.stack(padded), torch.stack(masks)


@exercise.also_right
def mask_first(tensors: list[Tensor], pad_value: float = 0) -> list[Tensor]:
    shapes = np.array([tensor.shape for tensor in tensors])
    places = np.moveaxis(np.indices(tuple(shapes.max(0))), 0, -1)
    mask = torch.from_numpy(np.stack([(places < shape).all(-1) for shape in shapes]))
    padded = torch.full(mask.shape, pad_value, dtype=tensors[0].dtype)
    padded[mask] = torch.cat([tensor.flatten() for tensor in tensors])
    return [padded, mask]


exercise.shares(
    "slip",
    common.argument_ignored("pad_value"),
    common.as_float32("padded"),
    common.as_int64("padded"),
    common.dtype_from("pad_value", "padded"),
    common.through_float32("padded"),
    common.mask_inverted("mask"),
    common.pad_through_float32("pad_value"),
)
exercise.shares("misses", common.mask_all_true("mask"))
exercise.shares("no-work", common.never_copied("padded", "pad_value"))


@exercise.mistake(
    "pad-amounts-in-axis-order",
    "It fails just where the dimensions need different amounts of padding, as it does when the "
    "amounts go to the wrong dimensions. `F.pad` reads its pairs from the last dimension "
    "backwards. In which order are yours?",
    "misses",
)
def axis_order(tensors: list[Tensor], pad_value: float = 0) -> Padded:
    padded, masks = [], []
    for tensor, extra in zip(tensors, missing(tensors)):
        amounts = [amount for size in extra for amount in (0, size)]
        padded.append(F.pad(tensor, amounts, value=pad_value))
        masks.append(F.pad(torch.ones_like(tensor, dtype=torch.bool), amounts))
    return torch.stack(padded), torch.stack(masks)


@exercise.mistake(
    "shape-of-one-sample",
    "It raises an error when no one tensor is the largest on every dimension. Do you take "
    "`max` of whole shapes? That picks one of them. Take the greatest size on each dimension "
    "separately.",
    "misses",
)
def greatest_shape(tensors: list[Tensor], pad_value: float = 0) -> Padded:
    padded = tensors[0].new_full((len(tensors), *max(t.shape for t in tensors)), pad_value)
    mask = torch.zeros_like(padded, dtype=torch.bool)
    for i, tensor in enumerate(tensors):
        corner: tuple[int | slice, ...] = (i, *(slice(size) for size in tensor.shape))
        padded[corner], mask[corner] = tensor, True
    return padded, mask


@exercise.mistake(
    "two-dimensions-only",
    "It raises `ValueError` unless the tensors have exactly two dimensions. Do you unpack a "
    "shape into two names? A tuple of slices works for any number.",
    "misses",
)
def matrices_only(tensors: list[Tensor], pad_value: float = 0) -> Padded:
    _, _ = tensors[0].shape
    return reference(tensors, pad_value)


@exercise.edit(
    "mask-from-pad-value",
    "The mask hides every value that equals `pad_value`, but real data can equal it too. Make the "
    "mask from the shapes.",
    "slip",
)
def compares_with_pad(fields: Named, given: Named) -> Named:
    return {"mask": fields["padded"] != given["pad_value"]}


@exercise.edit(
    "mask-in-the-datas-dtype",
    "The mask has the data's dtype, so it cannot be used to pick out values. Make it `torch.bool`.",
    "slip",
)
def numeric_mask(fields: Named, given: Named) -> Named:
    return {"mask": fields["mask"].to(given["tensors"][0].dtype)}


@exercise.edit(
    "minus-zero-slice",
    "A tensor that needs no padding on some dimension is masked out whole. Do you slice from the "
    "end? `[-n:]` is the last `n` cells, but `[-0:]` is all of them.",
    "misses",
)
def minus_zero(fields: Named, given: Named) -> Named:
    fields["mask"][torch.tensor([0 in extra for extra in missing(given["tensors"])])] = False
    return {"mask": fields["mask"]}


@exercise.edit(
    "padded-at-the-start",
    "Your padding comes before the data on every dimension, and this contract puts it after. With "
    "`F.pad`, reversing the whole list of amounts also swaps each `(before, after)`: reverse only "
    "the dimensions.",
    "slip",
    convention=True,
)
def far_corner(fields: Named, given: Named) -> Named:
    extras = missing(given["tensors"])
    return {
        name: torch.stack([row.roll(extra, [*range(row.ndim)]) for row, extra in zip(rows, extras)])
        for name, rows in fields.items()
    }
