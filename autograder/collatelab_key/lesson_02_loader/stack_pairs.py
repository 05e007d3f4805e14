import random
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from collatelab.exercise import Call, Exercise, Named, call, common
from collatelab_key.draw import LARGE_IDS, numbered

Pair = tuple[Tensor, Tensor]


def reference(batch: list[Pair]) -> Pair:
    first_x, first_y = batch[0]
    xs = first_x.new_zeros(len(batch), *first_x.shape)
    ys = first_y.new_zeros(len(batch), *first_y.shape)
    for row, (x, y) in enumerate(batch):
        xs[row], ys[row] = x, y
    return xs, ys


exercise = Exercise(
    "stack_pairs",
    reference,
    points=2,
    fields=("xs", "ys"),
    forbids=["torch.utils.data.default_collate", "torch.utils.data._utils.collate.collate"],
    hints=[
        "There are two steps: regroup the pairs into all the `x` and all the `y`, then make one "
        "tensor of each group.",
        "`zip(*batch)` does the regrouping. The batch dimension is a new one, so which of "
        "`torch.cat` and `torch.stack` do you want?",
        "After `xs, ys = zip(*batch)`, return `torch.stack(xs)` and the same for `ys`.",
    ],
    why="`zip(*batch)` turns a list of pairs into a pair of tuples. `torch.stack` adds the batch "
    "dimension in front, keeps the dtype, and works for any shape, a single number included.",
)
exercise.point("`xs[i]` is sample `i`'s `x`, and `ys[i]` is its `y`.", "xs", "ys")
exercise.clause("`x` and `y` may have any shape, and `B` may be 1.", groups=["any shape"])
exercise.clause("Values keep their dtype, and arrive exactly as they were.", groups=["any dtype"])


def pairs(xs: Tensor, ys: Tensor) -> Call:
    return call([(x.clone(), y.clone()) for x, y in zip(xs, ys)])


def labels(rng: random.Random, *shape: int) -> Tensor:
    return numbered(rng, *shape, dtype=torch.int64)


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield pairs(torch.tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]), torch.tensor([7, 0]))
    yield pairs(numbered(rng, 2, 3), labels(rng, 2))
    yield pairs(numbered(rng, 5, 2), labels(rng, 5))


@exercise.cases("any shape", weight=3)
def shapes(rng: random.Random) -> Iterator[Call]:
    yield pairs(numbered(rng, 1, 2), labels(rng, 1))
    yield pairs(numbered(rng, 2, 1), labels(rng, 2, 1))
    yield pairs(numbered(rng, 3), labels(rng, 3, 2))
    yield pairs(numbered(rng, 2, 0), labels(rng, 2))
    yield pairs(numbered(rng, 2, 3, 4, 5), labels(rng, 2, 4, 5))
    yield call([(numbered(rng, 2, 3).T, labels(rng, 1)[0]) for _ in range(2)])
    yield pairs(numbered(rng, 70, 2), labels(rng, 70))


@exercise.cases("any dtype", weight=2)
def dtypes(rng: random.Random) -> Iterator[Call]:
    yield pairs(torch.tensor([[1], [255]], dtype=torch.uint8), torch.tensor([0.5, -1.5]))
    yield pairs(torch.tensor([[0.1], [0.2]], dtype=torch.float64), torch.tensor([True, False]))
    yield pairs(torch.tensor([LARGE_IDS, [1, 2, 3]]), torch.tensor(LARGE_IDS[::2]))
    yield pairs(numbered(rng, 2, 2, dtype=torch.float16), labels(rng, 2).int())


@exercise.also_right
def with_cat(batch: list[Pair]) -> list[Tensor]:
    return [torch.cat([sample[field][None] for sample in batch]) for field in (0, 1)]


@exercise.also_right
def through_numpy(batch: list[Pair]) -> tuple[Tensor, ...]:
    columns = [[part.numpy() for part in column] for column in zip(*batch)]
    return tuple(torch.from_numpy(np.stack(column)) for column in columns)


exercise.shares(
    "slip",
    common.as_float32("xs", name="inputs-made-float32"),
    common.as_float32("ys", name="labels-made-float32"),
    common.as_int64("ys", name="labels-made-int64"),
    common.through_float32("xs", "ys"),
)


@exercise.edit(
    "joined-end-to-end",
    "The `x` are joined along a dimension that they already have, as `torch.cat` does, so nothing "
    "shows where one sample ends. The batch needs a new dimension in front.",
    "misses",
)
def concatenated(fields: Named, given: Named) -> Named:
    return {"xs": fields["xs"].flatten(0, 1)}


@exercise.edit(
    "batch-axis-last",
    "The samples are stacked along the last dimension. Layers in torch look for them along the "
    "first.",
    "slip",
)
def stacked_last(fields: Named, given: Named) -> Named:
    return {"xs": fields["xs"].movedim(0, -1)}


@exercise.edit(
    "axes-squeezed-away",
    "Dimensions of size 1 are removed, as by `squeeze`, so a batch of one sample has no batch "
    "dimension. A short last batch would break the model. Leave the shapes as stacking makes them.",
    "slip",
)
def squeezed(fields: Named, given: Named) -> Named:
    return {name: value.squeeze() for name, value in fields.items()}


@exercise.edit(
    "labels-left-unstacked",
    "The `y` are still a list or tuple of separate tensors. Make one tensor of them, as for `x`.",
    "slip",
)
def list_of_labels(fields: Named, given: Named) -> Named:
    return {"ys": list(fields["ys"])}


@exercise.mistake(
    "labels-taken-for-numbers",
    "This works only while each `y` is a single number, as `torch.tensor(ys)` does. A `y` can "
    "have any shape, such as one label for each pixel. Treat it just as you treat `x`.",
    "slip",
)
def tensor_of_labels(batch: list[Pair]) -> Pair:
    return reference(batch)[0], torch.tensor([y for _, y in batch])
