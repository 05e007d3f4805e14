import random
from collections.abc import Iterator

import torch
from torch import Tensor

from collatelab.course.mistakes import Edit
from collatelab.exercise import Call, Exercise, Mistake, Named, call, fewer_rows
from collatelab_key.draw import numbered

Size = tuple[int, int]


def reference(boxes: Tensor, old_size: Size, new_size: Size) -> Tensor:
    (old_h, old_w), (new_h, new_w) = old_size, new_size
    rows = [
        [x1 * new_w / old_w, y1 * new_h / old_h, x2 * new_w / old_w, y2 * new_h / old_h]
        for x1, y1, x2, y2 in boxes.tolist()
    ]
    return torch.tensor(rows, dtype=torch.float32).reshape(-1, 4)


def factors(given: Named) -> list[float]:
    """Down, then across."""
    return [new / old for new, old in zip(given["new_size"], given["old_size"])]


def clipped(boxes: Tensor, size: Size) -> Tensor:
    return boxes.clamp(min=0).minimum(torch.tensor(size[::-1] * 2))


exercise = Exercise(
    "resize_boxes",
    reference,
    points=1,
    tolerance=1e-4,
    shrink=fewer_rows(0),
    hints=[
        "If the image becomes twice as wide, what happens to each x? And to each y?",
        "There are two factors, each a new size over an old one. The width is the second item of "
        "a size, and x is the first of a point.",
        "Multiply by `torch.tensor([across, down, across, down])`, where `across` is "
        "`new_size[1] / old_size[1]`.",
    ],
    why="A row of four factors broadcasts over any number of boxes, none included, and `*` makes a "
    "new tensor.",
)
exercise.point("Each x is scaled as the width is, and each y as the height is.")
exercise.clause(
    "Nothing is rounded, clipped or dropped, and there may be no boxes.", groups=["edges"]
)
exercise.feature(
    "the height and the width change by different factors",
    lambda given: factors(given)[0] != factors(given)[1],
    lambda given: [{"new_size": tuple(2 * side for side in given["old_size"])}],
)
exercise.feature(
    "a box crosses the image's edge",
    lambda given: not torch.equal(given["boxes"], clipped(given["boxes"], given["old_size"])),
    lambda given: [{"boxes": clipped(given["boxes"], given["old_size"])}],
)


@exercise.cases("basics", weight=3)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(torch.tensor([[2.0, 4, 6, 10]]), (10, 20), (5, 40))
    yield call(torch.tensor([[4.0, 2, 8, 6]]), (8, 16), (24, 4))
    yield call(torch.tensor([[4.0, 2, 8, 6], [2, 4, 6, 8]]), (8, 16), (4, 8))
    for count in (3, 4):
        yield call(
            numbered(rng, count, 4), (120, 150), (rng.randint(30, 50), rng.randint(160, 200))
        )


@exercise.cases("edges", weight=2)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call(torch.tensor([[1.0, 1, 2, 2]]), (3, 7), (2, 5))
    yield call(torch.tensor([[-4.0, -2, 20, 12], [4, 2, 4, 2]]), (8, 16), (4, 32))
    yield call(torch.tensor([[0.0, 0.25, 1, 0.75]]), (1, 1), (1, 1))
    yield call(torch.zeros(0, 4), (8, 16), (4, 32))


@exercise.also_right
def on_a_copy(boxes: Tensor, old_size: Size, new_size: Size) -> Tensor:
    scaled = boxes.clone()
    scaled[:, 0::2] = scaled[:, 0::2] / old_size[1] * new_size[1]
    scaled[:, 1::2] = scaled[:, 1::2] / old_size[0] * new_size[0]
    return scaled


exercise.shares(
    "misses",
    Mistake(
        "height-and-width-swapped",
        "x is scaled as the height is, and y as the width is. Which comes first in a size, and "
        "which in a point?",
        edit=Edit(arguments=lambda g: {size: g[size][::-1] for size in ("old_size", "new_size")}),
    ),
    Mistake(
        "one-size-read-backwards",
        "Each factor compares a height with a width. Both sizes are `(height, width)`.",
        edit=Edit(arguments=lambda given: {"new_size": given["new_size"][::-1]}),
    ),
    Mistake(
        "scale-upside-down",
        "The boxes shrink when the image grows. Which size belongs on top of the fraction?",
        edit=Edit(arguments=lambda g: {"old_size": g["new_size"], "new_size": g["old_size"]}),
    ),
    Mistake(
        "factor-rounded-down",
        "Each factor is rounded down to a whole number, as by `//`, so it is 0 when the image "
        "shrinks.",
        edit=Edit(
            arguments=lambda g: {"old_size": (1, 1), "new_size": tuple(map(int, factors(g)))}
        ),
    ),
)
exercise.shares(
    "no-work",
    Mistake(
        "boxes-not-scaled",
        "The boxes come back as they were, so they no longer fit the resized image.",
        edit=Edit(arguments=lambda given: {"new_size": given["old_size"]}),
    ),
)


@exercise.edit(
    "one-factor-for-both-axes",
    "Both x and y are scaled as the height is, which is right only if the image keeps its shape. "
    "Give x a factor of its own.",
    "misses",
)
def by_height(fields: Named, given: Named) -> Named:
    return {"result": given["boxes"] * factors(given)[0]}


@exercise.edit(
    "width-factor-for-both-axes",
    "Both x and y are scaled as the width is, which is right only if the image keeps its shape. "
    "Give y a factor of its own.",
    "misses",
)
def by_width(fields: Named, given: Named) -> Named:
    return {"result": given["boxes"] * factors(given)[1]}


@exercise.edit(
    "factors-in-pairs",
    "The first two columns are scaled as the width is, and the last two as the height is. A row "
    "is `(x1, y1, x2, y2)`, so the factors take turns.",
    "misses",
)
def paired(fields: Named, given: Named) -> Named:
    down, across = factors(given)
    return {"result": given["boxes"] * torch.tensor([across, across, down, down])}


@exercise.edit(
    "boxes-rounded",
    "The coordinates are rounded, which can shrink a small box to nothing. Keep the fractions.",
    "slip",
    form=True,
)
def rounded(fields: Named, given: Named) -> Named:
    return {"result": fields["result"].round()}


@exercise.edit(
    "boxes-clipped",
    "A box that crosses the image's edge is cut off there. This contract only scales.",
    "slip",
)
def cut_off(fields: Named, given: Named) -> Named:
    return {"result": clipped(fields["result"], given["new_size"])}


@exercise.mistake(
    "boxes-scaled-in-place",
    "The call mutates the caller's boxes, as `*=` does, so they would be scaled again in every "
    "epoch. Build a new tensor.",
    "slip",
    manner="inputs",
)
def in_place(boxes: Tensor, old_size: Size, new_size: Size) -> Tensor:
    return boxes.copy_(reference(boxes, old_size, new_size))
