import random
from collections.abc import Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from collatelab.course.mistakes import Edit, Stage
from collatelab.exercise import Call, Exercise, Mistake, Named, call, common, smaller_batches
from collatelab_key.draw import LARGE_IDS, numbered

Padded = tuple[Tensor, Tensor]


def on_canvas(images: list[Tensor], height: int, width: int, pad_value: float) -> Padded:
    shape = len(images), len(images[0]), height, width
    batch = torch.full(shape, pad_value, dtype=images[0].dtype)
    mask = torch.zeros(len(images), height, width, dtype=torch.bool)
    for index, image in enumerate(images):
        for y in range(image.shape[1]):
            batch[index, :, y, : image.shape[2]] = image[:, y]
            mask[index, y, : image.shape[2]] = True
    return batch, mask


def largest(images: list[Tensor]) -> tuple[int, int]:
    return max(image.shape[1] for image in images), max(image.shape[2] for image in images)


def reference(images: list[Tensor], size_divisor: int = 1, pad_value: float = 0) -> Padded:
    height, width = largest(images)
    while height % size_divisor:
        height += 1
    while width % size_divisor:
        width += 1
    return on_canvas(images, height, width, pad_value)


def halved(image: Tensor) -> list[Tensor]:
    return [image.chunk(2, dim)[0].clone() for dim in (1, 2)]


exercise = Exercise(
    "pad_images",
    reference,
    points=3,
    fields=("batch", "mask"),
    shrink=partial(smaller_batches, shorten=halved),
    hints=[
        "First work out the canvas. The tallest image and the widest need not be the same one.",
        "`math.ceil(size / size_divisor) * size_divisor` rounds up. `images[0].new_full(shape, "
        "pad_value)` makes a canvas of the right dtype.",
        "For each image, `batch[i, :, :h, :w] = image` and `mask[i, :h, :w] = True`. The mask "
        "starts as all False.",
    ],
    why="The canvas starts as all padding and the mask as all False, and each image is written "
    "only to its own corner. So the padding from rounding needs no extra code, and a black pixel "
    "is still marked as real.",
)
exercise.point(
    "Image `i` is at the top left of `batch[i]`, which fits the tallest and the widest.", "batch"
)
exercise.point("`mask` is `True` on real pixels, and `False` on all padding.", "mask")
exercise.clause(
    "`H` and `W` are the smallest multiples of `size_divisor` that fit.", groups=["size divisors"]
)
exercise.clause(
    "The padding is `pad_value`, which may occur in the images, and values keep their dtype.",
    groups=["pad values and dtypes"],
)
exercise.clause("Images may have any sizes and channels, and need no padding.", groups=["edges"])
exercise.feature(
    "the greatest height or width is already a multiple of a `size_divisor` above 1",
    lambda g: (
        g["size_divisor"] > 1 and any(n % g["size_divisor"] == 0 for n in largest(g["images"]))
    ),
    lambda given: [{"size_divisor": max(largest(given["images"])) + 1}],
)
exercise.feature(
    "there is more than one channel",
    lambda given: len(given["images"][0]) > 1,
    lambda given: [{"images": [image[:1] for image in given["images"]]}],
)


def pictures(
    rng: random.Random,
    *sizes: tuple[int, int],
    channels: int = 1,
    dtype: torch.dtype = torch.float32,
) -> list[Tensor]:
    return [numbered(rng, channels, *size, dtype=dtype) for size in sizes]


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(pictures(rng, (1, 3), (2, 1)))
    yield call(pictures(rng, (2, 2), (1, 3)))
    yield call(pictures(rng, (2, 5), (4, 1), (3, rng.randint(6, 7)), channels=2))
    yield call(pictures(rng, (5, 2), (1, 4), (7, 3), (2, 2), channels=3))


@exercise.cases("size divisors", weight=3)
def divisors(rng: random.Random) -> Iterator[Call]:
    yield call(pictures(rng, (2, 3)), size_divisor=2)
    yield call(pictures(rng, (4, 5)), size_divisor=4)
    yield call(pictures(rng, (1, 3), (4, 1)), 3)
    yield call(pictures(rng, (1, 1)), 32)
    yield call(pictures(rng, (6, 2), (3, 11), channels=3), rng.choice([5, 7]))


@exercise.cases("pad values and dtypes", weight=3)
def values(rng: random.Random) -> Iterator[Call]:
    yield call([torch.tensor([[[7.0, 0]]]), torch.tensor([[[4.0]]])])
    yield call([torch.tensor([[[7.0, -1.5]]]), torch.tensor([[[0.0]]])], pad_value=-1.5)
    yield call(pictures(rng, (1, 2), (2, 1), dtype=torch.uint8), 1, 255)
    yield call(pictures(rng, (1, 2), (1, 1), dtype=torch.float16), 3, 2)
    yield call([torch.tensor([[[0.1, 0.2]]], dtype=torch.float64)], 2, 0.3)
    yield call([torch.tensor([[LARGE_IDS]]), torch.tensor([[[-1]]])], pad_value=LARGE_IDS[0])
    yield call([torch.tensor([[[True, False]]]), torch.tensor([[[True]]])])


@exercise.cases("edges", weight=1)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call(pictures(rng, (1, 1)))
    yield call(pictures(rng, (2, 3), (2, 3), channels=4))
    yield call([numbered(rng, 1, 3, 2).mT, numbered(rng, 1, 1, 2)])


@exercise.also_right
def with_pad(images: list[Tensor], size_divisor: int = 1, pad_value: float = 0) -> Padded:
    height, width = (max(image.shape[axis] for image in images) for axis in (1, 2))
    height, width = height + -height % size_divisor, width + -width % size_divisor
    padded, masks = [], []
    for image in images:
        amounts = 0, width - image.shape[2], 0, height - image.shape[1]
        padded.append(F.pad(image, amounts, value=pad_value))
        masks.append(F.pad(torch.ones(image.shape[1:]), amounts).bool())
    return torch.stack(padded), torch.stack(masks)


@exercise.also_right
def through_the_mask(images: list[Tensor], size_divisor: int = 1, pad_value: float = 0) -> Padded:
    sizes = torch.tensor([image.shape[1:] for image in images])
    height, width = ((sizes.amax(0) + size_divisor - 1) // size_divisor * size_divisor).tolist()
    rows, columns = torch.arange(height) < sizes[:, :1], torch.arange(width) < sizes[:, 1:]
    mask = rows[:, :, None] & columns[:, None]
    batch = images[0].new_full((*mask.shape, len(images[0])), pad_value)
    batch[mask] = torch.cat([image.flatten(1).T for image in images])
    return batch.permute(0, 3, 1, 2), mask


def margins(fields: Named, given: Named) -> list[tuple[int, int]]:
    """The rows and the columns of padding that each image has."""
    height, width = fields["batch"].shape[2:]
    return [(height - image.shape[1], width - image.shape[2]) for image in given["images"]]


def moved(fields: Named, shifts: list[tuple[int, int]]) -> Named:
    return {
        name: torch.stack([row.roll(shift, (-2, -1)) for row, shift in zip(rows, shifts)])
        for name, rows in fields.items()
    }


exercise.shares(
    "slip",
    common.argument_ignored("size_divisor", 1, name="divisor-ignored"),
    common.argument_ignored("pad_value", name="pad-value-hard-coded"),
    common.as_float32("batch"),
    common.mask_inverted("mask"),
)
exercise.shares("misses", common.dtype_from("pad_value", "batch"), common.mask_all_true("mask"))
exercise.shares("no-work", common.never_copied("batch", "pad_value"))


@exercise.mistake(
    "extra-block-when-divisible",
    "A size that is already a multiple of `size_divisor` gains a whole extra block, as with "
    "`(size // d + 1) * d`. What should 4 become when the divisor is 4?",
    "misses",
)
def extra_block(images: list[Tensor], size_divisor: int = 1, pad_value: float = 0) -> Padded:
    height, width = ((size // size_divisor + 1) * size_divisor for size in largest(images))
    return on_canvas(images, height, width, pad_value)


@exercise.mistake(
    "extra-block-above-divisor-one",
    "With a divisor above 1, a size that is already a multiple of it gains a whole extra block. "
    "What should 4 become when the divisor is 4?",
    "slip",
)
def guarded_block(images: list[Tensor], size_divisor: int = 1, pad_value: float = 0) -> Padded:
    return (extra_block if size_divisor > 1 else reference)(images, size_divisor, pad_value)


@exercise.mistake(
    "canvas-made-square",
    "The canvas is a square, which wastes memory. Work out the height and the width separately.",
    "misses",
)
def square(images: list[Tensor], size_divisor: int = 1, pad_value: float = 0) -> Padded:
    side = max(reference(images, size_divisor)[1].shape[1:])
    return on_canvas(images, side, side, pad_value)


@exercise.edit(
    "mask-from-pad-value",
    "A real pixel that equals `pad_value` is marked as padding. Does your mask come from the "
    "values, or from the sizes?",
    "slip",
)
def from_values(fields: Named, given: Named) -> Named:
    return {"mask": (fields["batch"] != given["pad_value"]).any(1)}


@exercise.edit(
    "minus-zero-slice",
    "An image that fills the canvas's height or its width is completely masked out. Do you slice "
    "from the end? `[-n:]` is the last `n` cells, but `[-0:]` is all of them.",
    "misses",
)
def minus_zero(fields: Named, given: Named) -> Named:
    fields["mask"][torch.tensor([0 in margin for margin in margins(fields, given)])] = False
    return {"mask": fields["mask"]}


@exercise.edit(
    "padded-on-the-left",
    "Each image is at the bottom right, and this contract puts it at the top left, where its "
    "boxes still fit it. `F.pad` takes its amounts as `(left, right, top, bottom)`.",
    "slip",
    convention=True,
)
def far_corner(fields: Named, given: Named) -> Named:
    return moved(fields, margins(fields, given))


@exercise.edit(
    "images-centred",
    "Each image is in the middle of its canvas. This contract puts it at the top left, where its "
    "boxes still fit it.",
    "slip",
    convention=True,
)
def centred(fields: Named, given: Named) -> Named:
    return moved(fields, [(rows // 2, columns // 2) for rows, columns in margins(fields, given)])


exercise.shares(
    "slip",
    Mistake(
        "mask-has-channels",
        "The mask has the batch's shape, channels included. A pixel is real in all channels or in "
        "none, so drop that dimension.",
        is_convention=True,
        edit=Edit(
            fields=lambda f, _: {"mask": f["mask"][:, None].expand_as(f["batch"])},
            stage=Stage.LAYOUT,
        ),
    ),
)
