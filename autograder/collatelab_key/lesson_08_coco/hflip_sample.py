import random
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from collatelab.exercise import Call, Exercise, Named, call
from collatelab_key.draw import LARGE_IDS, numbered

Target = dict[str, Any]
Sample = tuple[Tensor, Target]


def reference(image: Tensor, target: Target) -> Sample:
    width = image.shape[2]
    backwards = list(reversed(range(width)))
    rows = [[width - x2, y1, width - x1, y2] for x1, y1, x2, y2 in target["boxes"].tolist()]
    flipped = {**target, "boxes": torch.tensor(rows, dtype=torch.float32).reshape(-1, 4)}
    if "masks" in target:
        flipped["masks"] = target["masks"][:, :, backwards]
    return image[:, :, backwards], flipped


def less(case: Call) -> Iterator[Call]:
    """Fewer keys, a single channel, or a single object."""
    image, target = case.args
    for key in sorted(target.keys() - {"boxes"}):
        yield call(image, {name: value for name, value in target.items() if name != key})
    yield call(image[:1], target)
    for row in range(len(target["boxes"])):
        own = only(target, "boxes", "masks", "labels")
        yield call(image, target | {key: value[row : row + 1] for key, value in own.items()})


exercise = Exercise(
    "hflip_sample",
    reference,
    points=2,
    fields=("image", "target"),
    tolerance=1e-4,
    shrink=less,
    hints=[
        "Three things move: the image, the boxes and, if they are there, the masks. `flip(-1)` "
        "does two of them.",
        "Draw a box near the left edge, and mirror it. Its old right edge is its new left edge.",
        "The new box is `(W - x2, y1, W - x1, y2)`. Put it in a copy of the dict: "
        '`target | {"boxes": ...}`.',
    ],
    why="Mirroring swaps left and right, so the two x values change places and get new values. "
    "The result goes into a new dict, which keeps the other keys and leaves the caller's "
    "alone.",
)
exercise.point("The boxes are mirrored, and still have the left edge first.", "target")
exercise.point("The image is mirrored from left to right, like its target.", "image", "target")
exercise.clause(
    "The masks are mirrored too, and every other key keeps its value.",
    groups=["masks and other keys"],
)
exercise.clause("There may be no boxes, none is clipped, and dtypes are kept.", groups=["edges"])


def sample(rng: random.Random, shape: tuple[int, ...], *boxes: list[float], **more: Any) -> Call:
    rows = torch.tensor(boxes, dtype=torch.float32).reshape(-1, 4)
    return call(numbered(rng, *shape, dtype=torch.uint8), {"boxes": rows, **more})


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield sample(rng, (1, 2, 5), [1, 0, 2, 1])
    yield sample(rng, (1, 2, 5), [2, 1, 5, 2])
    yield sample(rng, (1, 6, 10), [1, 2, 4, 5])
    left = rng.randint(0, 3)
    yield sample(rng, (3, 4, 7), [4, 1, 6, 4], [left, 0, left + 2, 3], [0, 2, 1, 3])
    # These masks are their own mirror image, so this case asks only that the key be allowed.
    yield sample(rng, (1, 2, 4), [0, 0, 1, 2], masks=torch.ones(1, 2, 4, dtype=torch.bool))


@exercise.cases("masks and other keys", weight=3)
def other_keys(rng: random.Random) -> Iterator[Call]:
    masks = torch.tensor([[[1, 1, 0], [1, 0, 0]], [[0, 0, 0], [0, 0, 1]]]).bool()
    yield sample(rng, (1, 2, 3), [0, 0, 2, 2], [2, 1, 3, 2], masks=masks)
    yield sample(rng, (1, 2, 3), [0, 0, 2, 2], [2, 1, 3, 2], labels=torch.tensor([4, 9]))
    yield sample(rng, (1, 2, 3), [0, 0, 1, 2], image_id=7, name="cat", colours=torch.eye(2)[None])


@exercise.cases("edges", weight=2)
def edges(rng: random.Random) -> Iterator[Call]:
    yield sample(rng, (1, 2, 3))
    yield sample(rng, (1, 2, 3), masks=torch.zeros(0, 2, 3, dtype=torch.bool))
    yield sample(rng, (1, 2, 3), [-1.5, -0.25, 4.25, 2.5], [1, 1, 1, 1])
    yield sample(rng, (2, 3, 1), [0.125, 1, 0.5, 2])
    for dtype in (torch.float32, torch.float64):
        yield call(numbered(rng, 3, 1, 2, dtype=dtype), {"boxes": torch.tensor([[0.0, 0, 1, 1]])})
    for pixels in (LARGE_IDS, [True, False]):
        yield call(torch.tensor([[pixels]]), {"boxes": torch.tensor([[0.0, 0, 1, 1]])})


@exercise.also_right
def on_copies(image: Tensor, target: Target) -> Any:
    result = {k: v.clone() if isinstance(v, Tensor) else v for k, v in target.items()}
    result["boxes"][:, [0, 2]] = image.size(2) - result["boxes"][:, [2, 0]]
    if result.get("masks") is not None:
        result["masks"] = torch.flip(result["masks"], [2])
    return [torch.flip(image, [2]), result]


def only(target: Target, *keys: str) -> Target:
    return {key: target[key] for key in keys if key in target}


def inside(given: Named) -> Tensor:
    _, height, width = given["image"].shape
    return given["target"]["boxes"].clamp(min=0).minimum(torch.tensor([width, height] * 2))


def squared(given: Named) -> list[Named]:
    side = max(given["image"].shape[1:])
    image = torch.arange(side * side).reshape(1, side, side).to(given["image"].dtype)
    return [{"image": image, "target": only(given["target"], "boxes")}]


exercise.feature(
    "the target has masks",
    lambda given: "masks" in given["target"],
    lambda given: [{"target": {k: v for k, v in given["target"].items() if k != "masks"}}],
)
exercise.feature(
    "the target has no masks",
    lambda given: "masks" not in given["target"],
    lambda given: [{"target": given["target"] | {"masks": blank_masks(given)}}],
)
exercise.feature(
    "the target has a key besides the boxes and masks",
    lambda given: bool(given["target"].keys() - {"boxes", "masks"}),
    lambda given: [{"target": only(given["target"], "boxes", "masks")}],
)
exercise.feature(
    "there are no boxes",
    lambda given: not len(given["target"]["boxes"]),
    lambda given: [{"target": {"boxes": torch.tensor([[0.0, 0, 1, 1]])}}],
)
exercise.feature(
    "a box passes the image's edge",
    lambda given: not inside(given).equal(given["target"]["boxes"]),
    lambda given: [{"target": given["target"] | {"boxes": inside(given)}}],
)
exercise.feature(
    "the image is not square",
    lambda given: given["image"].shape[1] != given["image"].shape[2],
    squared,
)


def blank_masks(given: Named) -> Tensor:
    return torch.zeros(len(given["target"]["boxes"]), *given["image"].shape[1:], dtype=torch.bool)


def with_boxes(fields: Named, boxes: Tensor) -> Named:
    return {"target": fields["target"] | {"boxes": boxes}}


def moved_right(fields: Named, shift: int) -> Named:
    return with_boxes(fields, fields["target"]["boxes"] + torch.tensor([shift, 0, shift, 0]))


@exercise.edit(
    "boxes-left-behind",
    "The boxes stay where they were, so they no longer match the image. Where does a flip "
    "send `x`?",
    "no-work",
)
def old_boxes(fields: Named, given: Named) -> Named:
    return with_boxes(fields, given["target"]["boxes"])


@exercise.edit(
    "flip-keeps-corner-order",
    "Both x values are mirrored but not swapped, so the left edge is now right of the right edge. "
    "Which old edge becomes the new left one?",
    "misses",
)
def unswapped(fields: Named, given: Named) -> Named:
    return with_boxes(fields, fields["target"]["boxes"][:, [2, 1, 0, 3]])


@exercise.edit(
    "left-edge-overwritten",
    "Each box's new left edge is right, but its right edge has not moved. Is `x2` worked out from "
    "an `x1` that has already been overwritten? A column is a view, and not a copy.",
    "misses",
)
def overwritten(fields: Named, given: Named) -> Named:
    is_x2 = torch.arange(4) == 2
    return with_boxes(fields, given["target"]["boxes"].where(is_x2, fields["target"]["boxes"]))


@exercise.edit(
    "mirrored-about-the-height",
    "The boxes are mirrored as if the image's height were its width. Which dimension of "
    "`[C, H, W]` did you read?",
    "misses",
)
def height_for_width(fields: Named, given: Named) -> Named:
    return moved_right(fields, given["image"].shape[1] - given["image"].shape[2])


@exercise.edit(
    "last-pixel-for-edge",
    "The boxes are one pixel too far left. `W - 1 - x` mirrors a pixel's index, but these "
    "coordinates are edges. Where should the edge at 0 go?",
    "slip",
    convention=True,
)
def pixel_indices(fields: Named, given: Named) -> Named:
    return moved_right(fields, -1)


@exercise.edit(
    "boxes-clipped",
    "A box that passes the image's side is clipped. The contract leaves it whole.",
    "slip",
)
def clipped(fields: Named, given: Named) -> Named:
    boxes = fields["target"]["boxes"].clone()
    boxes[:, ::2].clamp_(0, given["image"].shape[2])
    return with_boxes(fields, boxes)


@exercise.edit(
    "masks-left-behind",
    "The segmentation masks are not flipped. Mirror them from left to right, like the image.",
    "slip",
)
def old_masks(fields: Named, given: Named) -> Named:
    return {"target": fields["target"] | only(given["target"], "masks")}


@exercise.edit(
    "masks-upside-down",
    "The segmentation masks are flipped from top to bottom. Which dimension of `[N, H, W]` is "
    "the width?",
    "slip",
)
def masks_upside_down(fields: Named, given: Named) -> Named:
    flipped = {key: masks.flip(1) for key, masks in only(given["target"], "masks").items()}
    return {"target": fields["target"] | flipped}


@exercise.edit(
    "flipped-upside-down",
    "The image is flipped from top to bottom. Which dimension of `[C, H, W]` is the width?",
    "misses",
)
def upside_down(fields: Named, given: Named) -> Named:
    return {"image": given["image"].flip(1)}


@exercise.edit(
    "image-left-behind",
    "The image is not mirrored from left to right. `flip` returns a new tensor: do you return it?",
    "misses",
)
def old_image(fields: Named, given: Named) -> Named:
    return {"image": given["image"]}


@exercise.edit(
    "target-keys-dropped",
    "Keys other than the boxes and masks are lost. Can you start from a copy of the whole dict?",
    "slip",
)
def moved_keys_only(fields: Named, given: Named) -> Named:
    return {"target": only(fields["target"], "boxes", "masks")}


@exercise.mistake(
    "masks-required",
    'A target without `"masks"` raises `KeyError`. Do you check whether the key is there?',
    "slip",
    form=True,
)
def needs_masks(image: Tensor, target: Target) -> Sample:
    return reference(image, target | {"masks": target["masks"]})


@exercise.mistake(
    "sample-flipped-in-place",
    "The call mutates the sample that it was given. A copy of a dict still holds the same "
    "tensors, so make a new dict and new tensors.",
    "slip",
    manner="inputs",
)
def in_place(image: Tensor, target: Target) -> Sample:
    image, flipped = reference(image, target)
    target.update(flipped)
    return image, target
