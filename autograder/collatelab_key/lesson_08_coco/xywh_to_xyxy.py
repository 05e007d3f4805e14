import random
from collections.abc import Iterator

import torch
from torch import Tensor

from collatelab.exercise import Call, Exercise, Named, call, fewer_rows
from collatelab_key.draw import numbered


def reference(boxes: Tensor) -> Tensor:
    rows = [[x, y, x + w, y + h] for x, y, w, h in boxes.tolist()]
    return torch.tensor(rows, dtype=torch.float32).reshape(-1, 4)


exercise = Exercise(
    "xywh_to_xyxy",
    reference,
    points=1,
    shrink=fewer_rows(0),
    hints=[
        "The first two columns stay as they are. What do you add to the last two?",
        "`boxes[:, :2]` holds the corners and `boxes[:, 2:]` the sizes. Both are views, so do not "
        "write into them.",
        "Join `boxes[:, :2]` and the sum of the two halves, with `torch.cat(..., dim=1)`.",
    ],
    why="`+` and `torch.cat` make new tensors, so the caller's boxes are safe. Slicing by column "
    "needs no special case for an image with no boxes.",
)
exercise.point("Each row `(x, y, w, h)` becomes `(x, y, x + w, y + h)`.")
exercise.clause("There may be any number of boxes, and nothing is rounded, clipped or dropped.")


@exercise.cases("basics", weight=3)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(torch.tensor([[10.0, 20, 30, 50]])).rare()
    yield call(torch.tensor([[1.0, 2, 3, 5]])).rare()
    yield call(torch.tensor([[9.0, 4, 2, 7], [1, 6, 8, 3]]))
    for count in (3, 4, 7):
        yield call(numbered(rng, count, 4).floor())


@exercise.cases("edges", weight=2)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call(torch.tensor([[1.25, 2.5, 3.125, 5.75]]))
    yield call(torch.tensor([[-3.0, -8, 5, 2]]))
    yield call(torch.tensor([[4.0, 2, 0, 5], [1, 3, 2, 0], [0, 0, 0, 0]]))
    yield call(torch.zeros(0, 4))
    yield call(numbered(rng, 120, 4) * 16.125)


@exercise.also_right
def on_a_copy(boxes: Tensor) -> Tensor:
    converted = boxes.clone()
    converted[:, 2:] += converted[:, :2]
    return converted


@exercise.also_right
def column_by_column(boxes: Tensor) -> Tensor:
    x, y, w, h = boxes.T
    return torch.stack([x, y, w + x, h + y]).T


exercise.feature(
    "a box has no width or no height",
    lambda given: not given["boxes"][:, 2:].all(),
    lambda given: [{"boxes": given["boxes"] + torch.tensor([0, 0, 1, 1])}],
)
exercise.feature(
    "a coordinate has a fraction",
    lambda given: bool(given["boxes"].frac().any()),
    lambda given: [{"boxes": given["boxes"].ceil()}],
)


@exercise.edit(
    "xywh-read-as-xyxy",
    "The boxes come back as they went in, so the width and height would be read as the far "
    "corner. Where does a box that starts at `x` and is `w` wide end?",
    "no-work",
)
def unconverted(fields: Named, given: Named) -> Named:
    return {"result": given["boxes"].clone()}


@exercise.edit(
    "corner-read-as-centre",
    "`(x, y)` is treated as the centre of the box, as in YOLO's format. Which point is it in COCO?",
    "misses",
)
def from_centre(fields: Named, given: Named) -> Named:
    return {"result": fields["result"] - given["boxes"][:, [2, 3, 2, 3]] / 2}


@exercise.edit(
    "width-and-height-swapped",
    "The height is added to `x`, and the width to `y`. Which column is which in `(x, y, w, h)`?",
    "misses",
)
def crossed(fields: Named, given: Named) -> Named:
    return {"result": reference(given["boxes"][:, [0, 1, 3, 2]])}


@exercise.edit(
    "converted-the-other-way",
    "The corner is subtracted from the last two columns, which turns xyxy into xywh. Where "
    "does a box that starts at `x` and is `w` wide end?",
    "misses",
)
def subtracted(fields: Named, given: Named) -> Named:
    corner, size = given["boxes"].split(2, dim=1)
    return {"result": torch.cat([corner, size - corner], 1)}


@exercise.edit(
    "columns-in-another-order",
    "Each row is `(x1, x2, y1, y2)`. The contract has one whole corner, and then the other.",
    "slip",
    form=True,
)
def xxyy(fields: Named, given: Named) -> Named:
    return {"result": fields["result"][:, [0, 2, 1, 3]]}


@exercise.edit(
    "last-pixel-for-edge",
    "The far corner is one short. Some formats name the last pixel inside the box, but here a "
    "coordinate is an edge. What should `x2 - x1` be?",
    "slip",
    convention=True,
)
def inclusive(fields: Named, given: Named) -> Named:
    return {"result": fields["result"] - torch.tensor([0, 0, 1, 1])}


@exercise.edit(
    "boxes-clipped",
    "Negative coordinates become 0. Clipping is a separate decision, so leave it out here.",
    "slip",
)
def clipped(fields: Named, given: Named) -> Named:
    return {"result": fields["result"].clamp(min=0)}


@exercise.edit(
    "boxes-rounded", "The coordinates are rounded to whole pixels. Keep their fractions.", "slip"
)
def rounded(fields: Named, given: Named) -> Named:
    return {"result": fields["result"].round()}


@exercise.edit(
    "flat-boxes-dropped",
    "A box with no width or no height is left out, so the rest no longer line up with their "
    "labels. Keep every row.",
    "slip",
)
def with_area(fields: Named, given: Named) -> Named:
    return {"result": fields["result"][given["boxes"][:, 2:].all(1)]}


@exercise.edit(
    "no-boxes-no-columns",
    "With no boxes the result has shape `[0]`, as a tensor made from an empty list does. How can "
    "you keep the four columns?",
    "slip",
)
def from_a_list(fields: Named, given: Named) -> Named:
    return {"result": torch.tensor(fields["result"].tolist())}


@exercise.mistake(
    "boxes-converted-in-place",
    "The call mutates the caller's boxes, so a dataset's boxes would change at every read. A slice "
    "shares memory with its tensor. Can you build a new one?",
    "slip",
    manner="inputs",
)
def in_place(boxes: Tensor) -> Tensor:
    boxes[:, 2:] += boxes[:, :2]
    return boxes
