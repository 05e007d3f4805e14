import random
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from collatelab import data
from collatelab.course.mistakes import Edit, Stage
from collatelab.exercise import Call, Exercise, Mistake, Named, call, common, smaller_batches
from collatelab_key.draw import LARGE_IDS, numbered, uneven_lengths

Sample = dict[str, Any]
Batch = dict[str, Tensor]


def reference(batch: list[Sample], pad_value: float = -1024.0) -> Batch:
    deepest = max(len(sample["image"]) for sample in batch)
    volumes = []
    for sample in batch:
        slices = sample["image"].tolist()
        filler = np.full(sample["image"].shape[1:], pad_value).tolist()
        volumes.append(slices + [filler] * (deepest - len(slices)))
    return {
        "images": torch.tensor(volumes, dtype=torch.float32),
        "labels": torch.tensor([sample["label"] for sample in batch]),
        "lengths": torch.tensor([len(sample["image"]) for sample in batch]),
    }


def smaller(sample: Sample) -> list[Sample]:
    return [sample | {"image": sample["image"][: (len(sample["image"]) + 1) // 2]}]


def sizes(given: Named) -> list[int]:
    return [len(sample["image"]) for sample in given["batch"]]


exercise = Exercise(
    "ct_collate",
    reference,
    points=3,
    fields=("images", "labels", "lengths"),
    shrink=partial(smaller_batches, shorten=smaller),
    hints=[
        "A volume is a sequence whose steps are slices, so depth can be padded like any other "
        "length. Deal with the dtypes first.",
        "Make each image a float32 tensor before you pad. Then use `pad_sequence` with "
        "`batch_first=True`, or copy each into a `[B, D, H, W]` tensor that is full of "
        "`pad_value`.",
        '`volumes = [torch.from_numpy(sample["image"]).float() for sample in batch]`, then '
        "`pad_sequence(volumes, batch_first=True, padding_value=pad_value)`. Each depth is "
        "`len(volume)`.",
    ],
    why="float32 holds every int16 exactly, so converting first loses nothing, and no sample or "
    "pad value is cast to another sample's dtype. The depths come from the shapes, since any "
    "value can be real data.",
)
exercise.point(
    'Row `i` of `"images"` is volume `i`, then slices of `pad_value` to the greatest depth.',
    "images",
)
exercise.point("Each volume has its own label and its true depth.", "labels", "lengths")
exercise.clause(
    "Volumes of either dtype, and any `pad_value`, arrive exactly as they were.",
    groups=["dtypes and pad values"],
)
exercise.clause(
    "Any sizes and labels are right, and `pad_value` may occur in the data.",
    groups=["edges", "real slabs"],
)
exercise.feature(
    "a volume is int16",
    lambda given: any(sample["image"].dtype == np.int16 for sample in given["batch"]),
    lambda given: [
        {"batch": [s | {"image": s["image"].astype(np.float32)} for s in given["batch"]]}
    ],
)
exercise.feature(
    "the volumes differ in depth",
    lambda given: len(set(sizes(given))) > 1,
    lambda given: [{"batch": [s | {"image": s["image"][:1]} for s in given["batch"]]}],
)


def line(*values: float, dtype: Any = np.int16) -> np.ndarray:
    """A volume that is one voxel across."""
    return np.array(values, dtype).reshape(-1, 1, 1)


def volume(rng: random.Random, *shape: int, dtype: torch.dtype = torch.int16) -> np.ndarray:
    return numbered(rng, *shape, dtype=dtype).numpy()


def samples(*images: np.ndarray, first_label: int = 1) -> list[Sample]:
    return [{"image": image, "label": first_label + 2 * i % 5} for i, image in enumerate(images)]


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(samples(line(40, 62, 300), line(7)))
    yield call(samples(line(5, 9, 2), line(80), first_label=0))
    yield call(samples(line(7), line(40, 62, 300)))
    yield call(samples(volume(rng, 1, 2, 3), volume(rng, 4, 2, 3)))
    images = [volume(rng, depth, 5, 2) for depth in uneven_lengths(rng, 3)]
    yield call(samples(*images, first_label=rng.randrange(10)))


@exercise.cases("dtypes and pad values", weight=3)
def kinds(rng: random.Random) -> Iterator[Call]:
    floats = partial(line, dtype=np.float32)
    yield call(samples(line(4, 5), line(6)), pad_value=0.0)
    yield call(samples(line(4, 5), line(6)), -0.5)
    yield call(samples(line(4, 5), floats(0.75)))
    yield call(samples(floats(0.75), line(4, 5)), pad_value=-1000.25)
    yield call(samples(floats(0.1), floats(1e6, -1e-6)), pad_value=float("-inf"))
    yield call(samples(line(-3024, 4001)))
    yield call(samples(line(-32768), line(32767, 2049)), pad_value=5000.0)
    dtypes = zip(uneven_lengths(rng, 3, 5), (torch.int16, torch.float32, torch.int16))
    yield call(samples(*[volume(rng, depth, 2, 4, dtype=dtype) for depth, dtype in dtypes]), 0.25)


@exercise.cases("edges", weight=2)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call(samples(line(3)))
    yield call(samples(line(5, -1024), line(-1024)))
    yield call(samples(line(0), line(0, 9, 0)), pad_value=0.0)
    yield call(samples(volume(rng, 3, 3, 3), volume(rng, 3, 3, 3)))
    yield call(samples(line(1), line(2), first_label=LARGE_IDS[1]))
    yield call([{"label": -1, "image": line(3)}, {"image": line(4, 5), "label": LARGE_IDS[2]}])
    yield call(samples(line(3), volume(rng, rng.randint(520, 600), 1, 1)))


@exercise.cases("real slabs", weight=1)
def real(rng: random.Random) -> Iterator[Call]:
    yield call(data.ct_slabs(4, 5, 40, stride=16, seed=rng.randrange(1000)))


@exercise.also_right
def with_a_buffer(batch: list[Sample], pad_value: float = -1024.0) -> Batch:
    depths = [sample["image"].shape[0] for sample in batch]
    images = torch.full((len(batch), max(depths), *batch[0]["image"].shape[1:]), pad_value)
    for i, sample in enumerate(batch):
        images[i, : depths[i]] = torch.as_tensor(sample["image"])
    labels = torch.LongTensor([sample["label"] for sample in batch])
    return {"lengths": torch.LongTensor(depths), "labels": labels, "images": images}


@exercise.also_right
def in_numpy(batch: list[Sample], pad_value: float = -1024.0) -> Batch:
    arrays = [sample["image"].astype(np.float32) for sample in batch]
    depths = np.array([len(array) for array in arrays], np.int64)
    padded = [
        np.pad(array, ((0, extra), (0, 0), (0, 0)), constant_values=pad_value)
        for array, extra in zip(arrays, depths.max() - depths)
    ]
    return {
        "images": torch.from_numpy(np.stack(padded)),
        "labels": torch.tensor([sample["label"] for sample in batch]),
        "lengths": torch.from_numpy(depths),
    }


def stored(given: Named) -> list[torch.dtype]:
    return [torch.from_numpy(sample["image"]).dtype for sample in given["batch"]]


exercise.shares(
    "slip",
    common.argument_ignored("pad_value", -1024.0, name="pad-value-hard-coded"),
    common.as_float64("images"),
    common.lengths_from_values("lengths", "images", "pad_value", name="depth-from-values"),
    common.transposed("images", name="depth-first"),
    common.padded_on_the_left(sizes, "images"),
)
exercise.shares(
    "misses",
    Mistake(
        "padded-with-zero",
        "The padding is always 0, whatever `pad_value` says. In Hounsfield units that is water, "
        "not air. Pass `pad_value` on to whatever pads.",
        edit=Edit(arguments=lambda _: {"pad_value": 0.0}),
    ),
    common.lengths_after_padding("lengths"),
    common.padding_never_written(sizes, "images"),
    common.sorted_by_length("batch", lambda sample: len(sample["image"])),
    common.full_rows_wiped(sizes, "images", "pad_value"),
)
exercise.shares("no-work", common.never_copied("images", "pad_value"))


@exercise.edit(
    "dtype-left-as-stored",
    "The batch takes the first sample's dtype, so it is often int16, which a convolution with "
    "float weights refuses. Convert each volume to float32 before you pad.",
    "slip",
)
def first_dtype(fields: Named, given: Named) -> Named:
    return {"images": fields["images"].to(stored(given)[0])}


@exercise.edit(
    "converted-after-padding",
    "When the first sample is int16, the whole batch loses its fractions. Is it padded in that "
    "dtype and converted afterwards? Try the other order.",
    "slip",
)
def through_first_dtype(fields: Named, given: Named) -> Named:
    return {"images": fields["images"].to(stored(given)[0]).float()}


@exercise.edit(
    "pad-value-truncated",
    "In an int16 sample, the padding loses the fraction of `pad_value`, as it does when a volume "
    "is padded in its stored dtype. Convert first, and then pad.",
    "slip",
)
def through_own_dtype(fields: Named, given: Named) -> Named:
    volumes = zip(fields["images"], stored(given))
    return {"images": torch.stack([volume.to(dtype).float() for volume, dtype in volumes])}


exercise.shares(
    "slip",
    Mistake(
        "channel-axis-added",
        "Your images are `[B, 1, D, H, W]`, which is what `nn.Conv3d` takes. This contract leaves "
        "that dimension for the model to add, so return `[B, D, H, W]`.",
        is_convention=True,
        edit=Edit(fields=lambda f, _: {"images": f["images"][:, None]}, stage=Stage.LAYOUT),
    ),
)
