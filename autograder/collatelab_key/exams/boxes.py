"""Boxes: sort, choose by area, convert, pad and mask."""

import random
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from collatelab.course.exams.family import (
    Contract,
    Demand,
    Family,
    Fields,
    Parameter,
    Samples,
    Slip,
    Task,
)
from collatelab_key.exams import common
from collatelab_key.exams.common import LARGE, MASK, SIDE, integers

LIMIT = common.limit("boxes", 2, 3)
ORDER = common.Order("boxes", "boxes")
KEEP = Parameter(
    "keep",
    {"largest": "largest", "smallest": "smallest"},
    "boxes-in-the-other-order",
    "an image's {} boxes come first",
)
FORMS = {
    "xyxy": "x, y, x + w, y + h",
    "yxyx": "y, x, y + h, x + w",
    "cxcywh": "x + w / 2, y + h / 2, w, h",
}
FORM = Parameter(
    "form", {name: f"`({form})`" for name, form in FORMS.items()}, "boxes-as", "a box becomes {}"
)

Box = tuple[float, float, float, float]


def converted(form: str, box: Box) -> Box:
    left, top, width, height = box
    right, bottom = left + width, top + height
    return {
        "xywh": box,
        "xyxy": (left, top, right, bottom),
        "yxyx": (top, left, bottom, right),
        "cxcywh": ((left + right) / 2, (top + bottom) / 2, width, height),
    }[form]


def reference(contract: Contract, batch: Samples) -> Fields:
    pick = max if contract["keep"] == "largest" else min
    images = []
    for sample in ORDER.apply(contract, batch):
        left = list(zip(sample["boxes"].tolist(), sample["labels"].tolist()))
        kept: list[tuple[Box, int]] = []
        while left and len(kept) < contract["limit"]:
            areas = [width * height for (_, _, width, height), _ in left]
            box, label = left.pop(areas.index(pick(areas)))
            kept.append((converted(contract["form"], box), label))
        images.append(kept)
    counts = [len(kept) for kept in images]
    padding = (0, 0, 0, 0), contract["ignore"]
    rows = [common.padded(contract, kept, padding, max(counts)) for kept in images]
    boxes = np.array([[box for box, _ in row] for row in rows], dtype=np.float32)
    return (
        boxes.reshape(len(batch), max(counts), 4),
        integers([[label for _, label in row] for row in rows]),
        common.mask_of(contract, counts, max(counts)),
        integers(counts),
    )


def task(contract: Contract) -> Task:
    limit, keep, ignore = contract["limit"], contract["keep"], contract["ignore"]
    table = common.table(
        contract,
        ("float32", "[B, N, 4]", f"each kept box as {FORM.words(contract)}; padding is four zeros"),
        ("int64", "[B, N]", f"each kept box's label; padding is {ignore}"),
        ("bool", "[B, N]", MASK.words(contract)),
        ("int64", "[B]", "how many boxes each image keeps"),
    )
    prose = f"""\
Write `collate_boxes(batch)`, which sorts images, and selects, converts and pads their boxes.

- **Takes** a list of `B` samples, one or more, each an image's
  `{{"boxes": Tensor, "labels": Tensor, "priority": int}}`. `boxes` is `float32` `[N_i, 4]`, with
  rows `(x, y, w, h)`, and `labels` is `int64` `[N_i]`. An image may have no boxes. `w` and `h`
  may be 0, and only `x` and `y` may be negative. All four are multiples of 0.25 from -512 to 512,
  so `float32` arithmetic on them is exact. Labels and priorities may be 0, negative, or as large as
  `2**53 - 1`. Labels arrive exactly as they were.
{ORDER.prose(contract)}
- **Truncation.** Sort each image's boxes by their area `w * h`, {keep} first, and keep at most the
  first {limit}, in that order. Boxes of equal area stay in their given order. Nothing is rounded
  or clipped, and a box of no area counts like any other.
- **Padding.** `N` is the most boxes that any image keeps (0 if none has any). Padding goes
  {SIDE.words(contract)} the boxes of each image that keeps fewer.
- **Returns** a dict of tensors, with exactly the keys in the table.
{common.NO_SIDE_EFFECTS}

{table}

{common.LAST_LINE}"""

    real = common.real_code(contract, "counts", "most")
    ranking = (
        f"areas.argsort({'descending=True, ' if keep == 'largest' else ''}stable=True)[:{limit}]"
    )
    mask = common.mask_code(contract).strip("()")
    solution = f"""\
batch = {ORDER.code(contract)}
counts = torch.tensor([min(len(sample["boxes"]), {limit}) for sample in batch])
most = int(counts.max())
real = {real}
boxes = torch.zeros(len(batch), most, 4)
labels = torch.full((len(batch), most), {ignore})
for row, sample in enumerate(batch):
    areas = sample["boxes"][:, 2] * sample["boxes"][:, 3]
    kept = {ranking}
    x, y, w, h = sample["boxes"][kept].unbind(dim=1)
    boxes[row, real[row]] = torch.stack([{FORMS[contract["form"]]}], dim=1)
    labels[row, real[row]] = sample["labels"][kept]
{common.returning(contract, "boxes", "labels", mask, "counts")}"""
    hints = [
        ORDER.hint(contract),
        f"`kept = {ranking}` chooses an image's boxes. Index both its boxes and its labels with "
        "that, so that they stay together. Take the areas before you convert the boxes.",
        f"`real = {real}` is `True` on real boxes. Make tensors full of padding, and write each "
        f"image into `[row, real[row]]`. The contract's mask is `{mask}`.",
    ]
    why = (
        "One index picks both boxes and labels, and `stable=True` keeps equal areas in their "
        "given order. The mask comes from the counts, so a real box of four zeros stays real."
    )
    return Task(prose, solution, hints, why)


def sample(boxes: list[Box], labels: list[int], priority: int) -> dict[str, Any]:
    rows = np.array(boxes, dtype=np.float32).reshape(-1, 4)
    return {"boxes": rows, "labels": integers(labels), "priority": priority}


def image(widths: list[int], first_label: int, priority: int) -> dict[str, Any]:
    boxes: list[Box] = [(first_label + n, 1, width, 3) for n, width in enumerate(widths)]
    return sample(boxes, [first_label + n for n in range(len(widths))], priority)


def any_sample(rng: random.Random, size: int) -> dict[str, Any]:
    """No two areas are equal."""
    by_area: dict[float, Box] = {}
    while len(by_area) < size:
        x, y, width, height = (rng.randrange(1, 400) / 4 for _ in range(4))
        by_area[width * height] = x, y, width, height
    return sample(list(by_area.values()), rng.sample(range(1, 100), size), 0)


def basics(rng: random.Random) -> Iterator[Samples]:
    yield [image([2, 4], 2, 4), image([4, 8, 1, 6], 4, 1), image([5], 9, 6)]
    yield [image([7, 1], 7, 4), image([5, 2, 9, 4], 2, 1), image([2], 6, 6)]
    for sizes in ([1, 2, 6], [1, 2, 3, 4, 9]):
        yield common.unsorted(rng, sizes, partial(any_sample, rng))
    # The longer box is the smaller, whether by its width or by its perimeter.
    yield [sample([(1, 2, 9, 1), (3, 1, 4, 3)], [2, 4], 1), image([5], 3, 2)]


def ties(rng: random.Random) -> Iterator[Samples]:
    yield [image([2], 4, 3), image([4], 2, 3), image([1], 6, 3)]
    yield [sample([(1, 2, 2, 6), (3, 1, 4, 3), (2, 5, 12, 1), (4, 4, 6, 2)], [2, 4, 1, 3], 1)]
    yield [image([*range(1, n)], 10 * n, priority) for n, priority in [(6, 2), (7, 1), (5, 2)]]
    yield [image(rng.choices([2, 4], k=40), 2, 1)]
    yield common.crowd(rng, [1, 2, 4, 5], partial(any_sample, rng))


def values(rng: random.Random) -> Iterator[Samples]:
    yield [sample([(0, 0, 0, 0)], [0], 0), sample([(-3.25, -1, 2.5, 1), (4, 5, 0, 2)], [1, 2], -3)]
    yield [sample([(1, 2, 3, 4), (2, 1, 1, 5)], [-1, -100], 1), image([2], 3, 2)]
    yield [sample([(-512, 511.75, 511.75, 0.25)], [LARGE], LARGE), image([2, 4], 1, LARGE - 1)]
    yield [
        sample([(1, 2, 3, 4)], [rng.randrange(2**40, LARGE)], LARGE - 1),
        image([2, 4], 1, LARGE),
    ]


def edges(rng: random.Random) -> Iterator[Samples]:
    yield [image([2], 3, 1)]
    yield [sample([(1, 2, 4, 4)], [3], 1)]
    yield [image([], 0, 1), image([4, 2], 5, 2)]
    yield [image([], 0, 1)]
    yield [image([], 0, 1), image([], 0, 2)]
    yield [any_sample(rng, 1), any_sample(rng, 60) | {"priority": 1}]


def mask_from_boxes(contract: Contract, batch: Samples) -> Fields:
    boxes, labels, _, counts = reference(contract, batch)
    return boxes, labels, boxes.any(axis=2) == (contract["mask"] == "real"), counts


def mask_from_labels(contract: Contract, batch: Samples) -> Fields:
    boxes, labels, _, counts = reference(contract, batch)
    return boxes, labels, (labels != contract["ignore"]) == (contract["mask"] == "real"), counts


def labels_left_behind(contract: Contract, batch: Samples) -> Fields:
    boxes, _, mask, counts = reference(contract, batch)
    alike = [s | {"boxes": np.ones_like(s["boxes"])} for s in batch]
    return boxes, reference(contract, alike)[1], mask, counts


def equal_areas_reversed(contract: Contract, batch: Samples) -> Fields:
    flipped = [s | {"boxes": s["boxes"][::-1], "labels": s["labels"][::-1]} for s in batch]
    return reference(contract, flipped)


family = Family(
    name="boxes",
    exercise="collate_boxes",
    points=10,
    minutes=25,
    parameters=[
        *(ORDER.parameter, LIMIT, KEEP, FORM),
        *(SIDE, MASK, common.ignore("the padding's label is")),
    ],
    key_names=[
        ("boxes", "labels", "mask", "counts"),
        ("bboxes", "classes", "box_mask", "num_boxes"),
        ("regions", "targets", "flags", "sizes"),
    ],
    task=task,
    reference=reference,
    example=[
        sample([(1, 2, 4, 6)], [7], 5),
        sample([(0, 1, 2, 4), (5, 3, 6, 8), (2, 7, 2, 2), (9, 4, 4, 8)], [1, 2, 3, 4], 2),
        sample([(3, 0, 2, 6), (6, 1, 8, 2)], [5, 6], 8),
    ],
    groups={
        "basics": (4, basics),
        "ties": (2, ties),
        "awkward values": (2, values),
        "edges": (2, edges),
    },
    demands=[
        Demand("`{0}` holds the kept boxes, sorted, converted and padded.", (0,), is_point=True),
        Demand(
            "`{1}` follows the boxes, and `{2}` tells them from padding.", (1, 2), is_point=True
        ),
        Demand("`{3}` holds how many boxes each image keeps.", (3,), ("basics",)),
        Demand(
            "Samples that tie, and boxes of equal area, stay in their given order.",
            groups=("ties",),
        ),
        Demand(
            "A box of no area counts like any other, and labels arrive exactly as they were.",
            groups=("awkward values",),
        ),
        Demand("An image may have no boxes, or very many.", groups=("edges",)),
    ],
    oddities=ORDER.oddities(),
    slips=[
        *ORDER.slips(reference, LIMIT),
        Slip(
            "boxes-not-converted",
            "The boxes are still `(x, y, w, h)`. The table gives the form that they should take.",
            lambda contract, batch: reference(contract | {"form": "xywh"}, batch),
            "misses",
        ),
        Slip(
            "labels-left-behind",
            "The boxes are sorted but their labels are not, so boxes get each other's labels. "
            "Index both with the same order.",
            labels_left_behind,
            "misses",
        ),
        Slip(
            "equal-areas-reversed",
            "Boxes of equal area come back in reverse. Flipping a sorted order does that; "
            "`argsort` with `stable=True` keeps them as given, in either direction.",
            equal_areas_reversed,
        ),
        Slip(
            "mask-from-boxes",
            "A real box of four zeros is taken for padding. Make the mask from the counts.",
            mask_from_boxes,
        ),
        Slip(
            "mask-from-labels",
            "A real box whose label equals the pad value is taken for padding. Make the mask from "
            "the counts.",
            mask_from_labels,
        ),
    ],
)
