import random
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from collatelab import data
from collatelab.exercise import Call, Exercise, Named, call, common
from collatelab_key.draw import LARGE_IDS, numbered, uneven_lengths
from collatelab_key.lesson_14_speed_and_memory.budget import Workload, add_budget, over_budget

Sample = dict[str, Any]
Batch = dict[str, Tensor]


def blank(batch: list[Sample], pad_value: float) -> Batch:
    """Every field, with the images not yet copied in."""
    first = batch[0]["image"]
    sizes = torch.tensor([list(sample["image"].shape[1:]) for sample in batch])
    shape = (len(batch), len(first), *sizes.amax(0).tolist())
    return {
        "images": torch.full(shape, pad_value, dtype=first.dtype),
        "sizes": sizes,
        "labels": torch.tensor([sample["label"] for sample in batch]),
    }


def copied_in(batch: list[Sample], result: Batch) -> Batch:
    for row, sample in enumerate(batch):
        _, height, width = sample["image"].shape
        result["images"][row, :, :height, :width] = sample["image"]
    return result


def reference(batch: list[Sample], pad_value: float = 0) -> Batch:
    return copied_in(batch, blank(batch, pad_value))


exercise = Exercise(
    "preallocated_image_collate",
    reference,
    points=2,
    fields=("images", "sizes", "labels"),
    hints=[
        "The sizes tell you the result's shape before you touch a pixel. Make that one tensor, "
        "and write into it.",
        "`image.new_full(shape, pad_value)` has the image's dtype. A slice of it is a view, so "
        "assigning to a slice allocates nothing.",
        "For each sample: `_, h, w = image.shape`, then `images[row, :, :h, :w] = image`.",
    ],
    why="Each pixel is copied once, into memory that is allocated once. The loop can stay: each "
    "iteration moves a whole image, so the overhead of the loop hardly matters.",
)
exercise.point("`images` holds each image at the top left, with padding around it.", "images")
exercise.clause("`sizes` holds rows of `(H_i, W_i)`.", "sizes")
exercise.clause("`labels` holds the labels, exactly as they were.", "labels")
exercise.clause(
    "The padding is `pad_value`, and pixels keep their dtype and arrive exactly as they were.",
    groups=["pad values and dtypes"],
)
exercise.clause("An image may have any size or number of channels, and need not be contiguous.")
exercise.feature(
    "the images do not have three channels",
    lambda given: len(given["batch"][0]["image"]) != 3,
    lambda given: [{"batch": [s | {"image": s["image"][[0, 0, 0]]} for s in given["batch"]]}],
)


def sample(rows: list[list[float]], label: int, dtype: torch.dtype = torch.uint8) -> Sample:
    return {"image": torch.tensor([rows], dtype=dtype), "label": label}


@exercise.cases("basics", weight=2)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call([sample([[1, 2, 3]], 7), sample([[4], [5]], 2)])
    yield call([sample([[9], [8]], 0), sample([[7, 6, 5]], 1)])
    for count, channels in ((3, 3), (4, 2)):
        sizes = zip(uneven_lengths(rng, count, 5), uneven_lengths(rng, count, 6))
        images = [numbered(rng, channels, *size, dtype=torch.uint8) for size in sizes]
        yield call([{"image": image, "label": rng.randrange(99)} for image in images])


@exercise.cases("pad values and dtypes", weight=1)
def kinds(rng: random.Random) -> Iterator[Call]:
    yield call([sample([[1, 2]], 1), sample([[3]], 0)], pad_value=114)
    yield call([sample([[255]], -1), sample([[0], [255]], LARGE_IDS[-1])], 255)
    floats = [sample([[0.5, -1.75]], 3, torch.float32), sample([[300.25]], 4, torch.float32)]
    yield call(floats)
    yield call(floats, pad_value=-0.5)
    yield call([sample([[0.1]], 3, torch.float32), floats[0]], pad_value=1e9)


@exercise.cases("edges and real photographs", weight=1)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call([sample([[5]], 3)])
    yield call([sample([[1, 2]], 1), sample([[3, 4]], 0)], pad_value=9)
    yield call([sample([[1]], 1) | {"caption": "a dot"}, sample([[0, 0]], 0) | {"caption": ""}])
    yield call([{"image": numbered(rng, 2, n, 3).permute(2, 0, 1), "label": n} for n in (1, 4)])
    yield call([{"image": image, "label": i} for i, image in enumerate(rng.sample(_small(), 4))])


@cache
def _small() -> list[Tensor]:
    return [photo["image"][:, ::16, ::16].clone() for photo in data.photos(rgb=True)]


def _images(sizes: str) -> str:
    return (
        'batch = [{"image": torch.ones(3, h, w, dtype=torch.uint8), "label": 1}\n'
        f"         for h, w in {sizes}]"
    )


LARGE = Workload(
    "8 images of up to 128 by 120 pixels",
    _images("[(128, 100), (96, 120)] * 4"),
    size=8,
    result_bytes=8 * 3 * 128 * 120,
    condition="the images are large",
)
MANY = Workload(
    "64 tiny images",
    _images("[(1, 2), (2, 1)] * 32"),
    size=64,
    result_bytes=64 * 3 * 2 * 2,
    condition="there are many images",
    counts_numbers=False,
)
add_budget(
    exercise,
    5,
    "It keeps to the budget, so it allocates little more than `images` itself.",
    (LARGE, MANY),
    operations_a_sample=10,
    times_the_result=1.25,
)


@exercise.also_right
def writing_only_the_margins(batch: list[Sample], pad_value: float = 0) -> Batch:
    images = [sample["image"] for sample in batch]
    heights, widths = [im.size(1) for im in images], [im.size(2) for im in images]
    out = images[0].new_empty(len(images), images[0].size(0), max(heights), max(widths))
    for slot, image, height, width in zip(out, images, heights, widths):
        slot[:, :height, :width].copy_(image)
        slot[:, height:].fill_(pad_value)
        slot[:, :height, width:].fill_(pad_value)
    labels = torch.stack([torch.tensor(sample["label"]) for sample in batch])
    return {"labels": labels, "sizes": torch.tensor([heights, widths]).T, "images": out}


@exercise.also_right
def in_numpy(batch: list[Sample], pad_value: float = 0) -> Batch:
    arrays = [sample["image"].numpy() for sample in batch]
    shapes = np.array([array.shape for array in arrays], dtype=np.int64)
    out = np.full((len(arrays), *shapes.max(0)), pad_value, arrays[0].dtype)
    for row, array in enumerate(arrays):
        out[row, :, : array.shape[1], : array.shape[2]] = array
    return {
        "images": torch.from_numpy(out),
        "sizes": torch.from_numpy(shapes[:, 1:]),
        "labels": torch.LongTensor([sample["label"] for sample in batch]),
    }


slow = partial(over_budget, exercise)
slow(
    "allocates-more-than-the-batch",
    "More memory is allocated than the batch needs: perhaps for a padded copy of each image, or "
    "for a buffer that is converted or scaled afterwards. Can the first tensor that you make be "
    "the one that you return?",
    "no-work",
    "bytes",
    LARGE,
)
slow(
    "copied-in-small-pieces",
    "The number of torch operations grows with the size of the images. Could one assignment to a "
    "slice copy a whole image?",
    "misses",
    "torch_operations",
    LARGE,
)
exercise.shares(
    "slip",
    common.argument_ignored("pad_value"),
    common.left_as_list("sizes"),
    common.left_as_list("labels"),
    common.through_float32("labels", name="labels-through-float32"),
)


@exercise.edit(
    "empty-taken-for-zeros",
    "The padding was never written. `torch.empty` holds whatever was in memory before, which is "
    "often zeros and sometimes not. (The check fills it with a value that shows.) What should "
    "write `pad_value`?",
    "misses",
)
def empty_buffer(fields: Named, given: Named) -> Named:
    return copied_in(given["batch"], {"images": torch.empty_like(fields["images"])})


@exercise.edit(
    "width-before-height",
    "Your sizes are (width, height), as Pillow gives them. This contract follows the tensor's "
    "dimensions: (height, width).",
    "slip",
    convention=True,
)
def swapped_sizes(fields: Named, _: Named) -> Named:
    return {"sizes": fields["sizes"].flip(1)}


@exercise.mistake(
    "three-channels-assumed",
    "The result has three channels, whatever the images have. Where can you read their own `C`?",
    "slip",
    form=True,
)
def always_three(batch: list[Sample], pad_value: float = 0) -> Batch:
    result = blank(batch, pad_value)
    if result["images"].shape[1] != 3:
        result["images"] = result["images"][:, :1].repeat(1, 3, 1, 1)
    return copied_in(batch, result)


# These two are whole answers, since a wider dtype breaks the budget too.
@exercise.mistake(
    "bytes-become-floats",
    "The result is float32 even for uint8 images, which takes four times the memory. Where can "
    "you read the images' own dtype?",
    "misses",
)
def float_buffer(batch: list[Sample], pad_value: float = 0) -> Batch:
    result = blank(batch, pad_value)
    return copied_in(batch, result | {"images": result["images"].float()})


@exercise.mistake(
    "dtype-from-pad-value",
    "The result's dtype follows `pad_value` and not the images. `torch.full(shape, 0)` is int64, "
    "which takes eight times the memory of uint8. Where can you read the images' own dtype?",
    "misses",
)
def untyped_buffer(batch: list[Sample], pad_value: float = 0) -> Batch:
    result = blank(batch, pad_value)
    return copied_in(batch, result | {"images": torch.full(result["images"].shape, pad_value)})


@exercise.mistake(
    "buffer-kept-between-calls",
    "A later call overwrites a batch that was already returned, and a loader may still be holding "
    "that batch in its queue. Allocate once for each call, not once for all calls.",
    "slip",
    manner="buffer",
)
def kept_buffer(batch: list[Sample], pad_value: float = 0, kept: dict[Any, Tensor] = {}) -> Batch:  # noqa: B006
    result = blank(batch, pad_value)
    fresh = result["images"]
    images = kept.setdefault((fresh.shape, fresh.dtype), fresh).fill_(pad_value)
    return copied_in(batch, result | {"images": images})
