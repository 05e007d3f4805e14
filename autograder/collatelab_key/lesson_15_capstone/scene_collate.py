import random
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from collatelab import data
from collatelab.exercise import Call, Exercise, Named, call, common
from collatelab_key.draw import LARGE_IDS, numbered, uneven_lengths
from collatelab_key.lesson_15_capstone.messy_scenes import Reference as Scenes

Sample = dict[str, Any]
Samples = list[Sample | None]
Batch = dict[str, Tensor] | None


def padded(tensors: list[Tensor], value: int) -> Tensor:
    shape = [max(sizes) for sizes in zip(*(tensor.shape for tensor in tensors))]
    result = torch.full((len(tensors), *shape), value, dtype=tensors[0].dtype)
    for row, tensor in enumerate(tensors):
        result[row][tuple(slice(size) for size in tensor.shape)] = tensor
    return result


def reference(batch: Samples) -> Batch:
    samples = [sample for sample in batch if sample is not None]
    if not samples:
        return None
    images = [sample["image"] for sample in samples]
    texts = [torch.tensor(list(s["caption"].encode()), dtype=torch.int64) for s in samples]
    return {
        "images": padded(images, 0),
        "image_mask": padded([torch.ones_like(image[0]).bool() for image in images], False),
        "boxes": padded([sample["boxes"] for sample in samples], 0),
        "labels": padded([sample["labels"] for sample in samples], -1),
        "text": padded(texts, 0),
        "text_mask": padded([torch.ones_like(text).bool() for text in texts], False),
        "image_ids": torch.tensor([sample["image_id"] for sample in samples]),
    }


exercise = Exercise(
    "scene_collate",
    reference,
    points=3,
    fields=("images", "image_mask", "boxes", "labels", "text", "text_mask", "image_ids"),
    hints=[
        "Drop the `None`s first, and deal with there being nothing left. After that, three things "
        "vary in size, each in its own way: images, objects and text.",
        "Allocate the images and their mask once, and fill both in one loop. `pad_sequence` with "
        "`batch_first=True` will do for boxes, labels and text.",
        "A caption's ids are `torch.tensor(list(caption.encode()), dtype=torch.int64)`. Name the "
        "dtype, because a caption may be empty. Make `text_mask` from those tensors' lengths.",
    ],
    why="The broken samples go before anything is measured, so every field has the same rows. Both "
    "masks come from sizes and never from values. The labels need no mask of their own, because "
    "no real label is -1.",
)
exercise.point(
    "Each sample that is not `None` has its image, boxes, labels and text padded into one row.",
    "images",
    "boxes",
    "labels",
    "text",
    groups=["basics", "broken samples"],
)
exercise.point("The masks are `True` on real pixels and real tokens.", "image_mask", "text_mask")
exercise.clause("`image_ids` holds the image ids, exactly as they were.", "image_ids")
exercise.clause(
    "The `None`s are left out, and if all are `None`, so is the result.", groups=["broken samples"]
)
exercise.clause(
    "Token ids are UTF-8 bytes, any value may occur in the data, and `N` and `L` may be 0.",
    groups=["edges", "real scenes"],
)


def caption_feature(words: str, plain: Callable[[str], str]) -> None:
    def without(given: Named) -> list[Named]:
        return [{"batch": [s and s | {"caption": plain(s["caption"])} for s in given["batch"]]}]

    def holds(given: Named) -> bool:
        return any(s and plain(s["caption"]) != s["caption"] for s in given["batch"])

    exercise.feature(words, holds, without)


caption_feature(
    "a caption has a character outside ASCII", lambda c: c.encode("ascii", "replace").decode()
)
caption_feature("a caption holds the byte 0", lambda caption: caption.replace("\0", "a"))
exercise.feature(
    "every sample is `None`",
    lambda given: not any(given["batch"]),
    lambda given: [{"batch": [*given["batch"], scene(7, 1, 1, [3], "A")]}],
)


def scene(image_id: int, height: int, width: int, labels: list[int], caption: str) -> Sample:
    pixels = (image_id % 100 + torch.arange(3 * height * width)).to(torch.uint8)
    boxes = [[0.25, 0.5, 0.75 + label / 64, 1.0] for label in labels]
    return {
        "image": pixels.reshape(3, height, width),
        "boxes": torch.tensor(boxes).reshape(-1, 4),
        "labels": torch.tensor(labels, dtype=torch.int64),
        "caption": caption,
        "image_id": image_id,
    }


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call([scene(7, 1, 2, [3], "Hat"), scene(4, 1, 1, [1, 2], "A")])
    yield call([scene(9, 1, 1, [5, 4], "B"), scene(8, 1, 2, [6], "Bag")])
    for count in (3, 4):
        sizes = zip(*(uneven_lengths(rng, count, 6) for _ in range(4)))
        yield call(
            [
                scene(rng.randrange(999), h, w, rng.sample(range(1, 9), n), "A coat"[:length])
                | {"boxes": numbered(rng, n, 4)}
                for h, w, n, length in sizes
            ]
        )


@exercise.cases("broken samples", weight=2)
def broken(rng: random.Random) -> Iterator[Call]:
    first, second = scene(7, 1, 1, [3], "A"), scene(4, 1, 1, [1], "B")
    yield call([None]).rare()
    yield call([None, None]).rare()
    yield call([None, first])
    yield call([first, None, None, second, None])


@exercise.cases("edges", weight=3)
def edges(rng: random.Random) -> Iterator[Call]:
    plain, bare = scene(7, 1, 1, [3], "A"), scene(4, 1, 1, [], "")
    yield call([plain])
    yield call([bare])
    yield call([bare, plain])
    yield call([plain, bare])
    yield call([scene(2, 1, 1, [0], "é猫"), plain])
    yield call([scene(LARGE_IDS[-1], 1, 1, [0], " a\0")])
    yield call([plain | {"image": torch.zeros(3, 1, 2, dtype=torch.uint8)}])
    yield call([plain | {"image": numbered(rng, 2, 4, 3, dtype=torch.uint8).permute(2, 0, 1)}])


@exercise.cases("real scenes", weight=1)
def real(rng: random.Random) -> Iterator[Call]:
    # Index 5 is a truncated file.
    yield call([_scenes()[index] for index in (0, 5, *rng.sample(range(240), 3))])


@cache
def _scenes() -> Scenes:
    return Scenes(data.capstone_folder())


@exercise.also_right
def with_torchs_padding(batch: Samples) -> Batch:
    samples = list(filter(None, batch))
    if len(samples) == 0:
        return None
    sizes = torch.tensor([sample["image"].shape[1:] for sample in samples])
    height, width = sizes.amax(0).tolist()
    images = [
        F.pad(sample["image"], (0, width - w, 0, height - h))
        for sample, (h, w) in zip(samples, sizes.tolist())
    ]
    rows, columns = torch.arange(height) < sizes[:, :1], torch.arange(width) < sizes[:, 1:]
    texts = [torch.tensor(list(bytes(sample["caption"], "utf-8"))).long() for sample in samples]
    text = pad_sequence(texts, True, -1)
    return {
        "image_ids": torch.LongTensor([sample["image_id"] for sample in samples]),
        "text_mask": text >= 0,
        "text": text.clamp(min=0),
        "labels": pad_sequence([sample["labels"] for sample in samples], True, -1),
        "boxes": pad_sequence([sample["boxes"] for sample in samples], True),
        "image_mask": rows[:, :, None] & columns[:, None, :],
        "images": torch.stack(images),
    }


@exercise.also_right
def in_one_loop(batch: Samples) -> Batch:
    samples = [sample for sample in batch if sample]
    if not samples:
        return None
    size, count = len(samples), max(len(sample["labels"]) for sample in samples)
    height, width = (max(sample["image"].shape[axis] for sample in samples) for axis in (1, 2))
    length = max(len(sample["caption"].encode()) for sample in samples)
    out = {
        "images": torch.zeros(size, 3, height, width, dtype=torch.uint8),
        "image_mask": torch.zeros(size, height, width, dtype=torch.bool),
        "boxes": torch.zeros(size, count, 4),
        "labels": torch.full((size, count), -1),
        "text": torch.zeros(size, length, dtype=torch.int64),
        "text_mask": torch.zeros(size, length, dtype=torch.bool),
        "image_ids": torch.empty(size, dtype=torch.int64),
    }
    for i, sample in enumerate(samples):
        _, h, w = sample["image"].shape
        n, ids = len(sample["labels"]), list(sample["caption"].encode())
        out["images"][i, :, :h, :w], out["image_mask"][i, :h, :w] = sample["image"], True
        out["boxes"][i, :n], out["labels"][i, :n] = sample["boxes"], sample["labels"]
        out["text"][i, : len(ids)], out["text_mask"][i, : len(ids)] = torch.tensor(ids), True
        out["image_ids"][i] = sample["image_id"]
    return out


@exercise.mistake(
    "nothing-left-raises",
    "Broken samples are dropped, but a batch of nothing else raises. Sooner or later a shuffle "
    "makes one. What does the contract return then?",
    "slip",
)
def never_none(batch: Samples) -> Batch:
    if not any(batch):
        raise ValueError("max() of nothing")
    return reference(batch)


@exercise.mistake(
    "broken-samples-raise",
    "A batch that holds a `None` raises. Could you leave those out before you measure anything?",
    "misses",
)
def unfiltered(batch: Samples) -> Batch:
    if None in batch:
        raise TypeError("'NoneType' object is not subscriptable")
    return reference(batch)


exercise.shares(
    "slip",
    common.mask_from_values("text_mask", "text", 0, name="text-mask-from-values"),
    common.as_float32("images", name="images-become-floats"),
    common.mask_inverted("image_mask", "text_mask", name="masks-inverted"),
    common.mask_of_integers("image_mask", "text_mask"),
    common.transposed("text", "text_mask"),
    common.left_as_list("image_ids"),
)
exercise.shares("misses", common.mask_all_true("image_mask"))


@exercise.edit(
    "labels-padded-with-a-class",
    "The labels are padded with 0, which is a real class, so the model would learn from objects "
    "that are not there. Which value can no label have?",
    "misses",
)
def zero_labels(fields: Named, _: Named) -> Named:
    return {"labels": fields["labels"].clamp(min=0)}


@exercise.edit(
    "mask-from-pixels",
    "Black pixels are marked as padding, but real images hold black too. What do you know about an "
    "image before you pad it?",
    "slip",
)
def not_black(fields: Named, _: Named) -> Named:
    return {"image_mask": (fields["images"] != 0).any(1)}


@exercise.edit(
    "characters-for-bytes",
    "The ids are character codes, which agree with the bytes only for plain English, and can pass "
    "255. Which method of a string gives its bytes?",
    "slip",
)
def code_points(fields: Named, given: Named) -> Named:
    texts = [torch.tensor(list(map(ord, s["caption"]))).long() for s in given["batch"] if s]
    return {"text": padded(texts, 0), "text_mask": padded(texts, -1) >= 0}
