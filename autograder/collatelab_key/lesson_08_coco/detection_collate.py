import random
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from collatelab.exercise import Call, Exercise, Named, call
from collatelab_key.draw import LARGE_IDS, numbered

Sample = tuple[Tensor, dict[str, Any]]


def reference(batch: list[Sample]) -> Any:
    images, targets = [], []
    for image, target in batch:
        images.append(image)
        targets.append(target)
    return images, targets


exercise = Exercise(
    "detection_collate",
    reference,
    points=1,
    fields=("images", "targets"),
    hints=[
        "No tensor needs to change. You have a list of pairs, and you want a pair of lists.",
        "Gather the first item of every sample, and then the second item of every sample.",
        "`[image for image, _ in batch]` is one half. `tuple(zip(*batch))` does both at once.",
    ],
    why="A collate function need not stack anything. It only has to give the model what the model "
    "takes, and torchvision's detectors take lists.",
)
exercise.point("`images` and `targets` are lists of the samples' values as they are, in order.")
exercise.clause("Every sample, key and dtype is kept, and nothing is stacked.")


def sample(rng: random.Random, height: int, width: int, count: int, **more: Any) -> Sample:
    labels = numbered(rng, count, dtype=torch.int64)
    target = {"boxes": numbered(rng, count, 4), "labels": labels, **more}
    return numbered(rng, 3, height, width), target


@exercise.cases("basics", weight=3)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call([sample(rng, 1, 2, 1), sample(rng, 1, 1, 2)])
    yield call([sample(rng, 1, 2, 1), sample(rng, 1, 1, 2)])
    yield call([sample(rng, 2, 3, 2), sample(rng, 4, 2, 1), sample(rng, 1, 5, 3)])


@exercise.cases("edges", weight=3)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call([sample(rng, 1, 2, 1)])
    yield call([sample(rng, 1, 2, 1), sample(rng, 1, 2, 1)])
    yield call([sample(rng, 1, 2, 0), sample(rng, 1, 1, 1)])
    yield call([sample(rng, 1, 2, 1), sample(rng, 1, 1, 0)])
    yield call([sample(rng, 1, 2, 1, image_id=LARGE_IDS[2]), sample(rng, 1, 1, 1, name="cat")])
    image, target = sample(rng, 1, 2, 1, masks=torch.tensor([[[True, False]]]))
    yield call([(image.to(torch.uint8), target), sample(rng, 1, 1, 1)])
    yield call([(image.double(), {"area": torch.tensor([0.1], dtype=torch.float64)}), (image, {})])
    yield call([sample(rng, 1 + i % 2, 1 + i % 3, i % 4) for i in range(20)])


@exercise.also_right
def with_zip(batch: list[Sample]) -> Any:
    return tuple(zip(*batch))


@exercise.also_right
def with_copies(batch: list[Sample]) -> Any:
    return [[sample[0].clone() for sample in batch], [dict(sample[1]) for sample in batch]]


def is_empty(sample: Sample) -> bool:
    return len(sample[1].get("boxes", [0])) == 0


def with_samples(given: Named, change: Callable[[Sample], Sample]) -> list[Named]:
    return [{"batch": [change(sample) for sample in given["batch"]]}]


def boxes_and_labels(target: dict[str, Any]) -> dict[str, Any]:
    return {key: target[key] for key in ("boxes", "labels") if key in target}


ONE_OBJECT = {"boxes": torch.tensor([[1.0, 2, 3, 4]]), "labels": torch.tensor([5])}
exercise.feature(
    "an image has no objects",
    lambda given: any(map(is_empty, given["batch"])),
    lambda given: with_samples(given, lambda s: (s[0], s[1] | ONE_OBJECT) if is_empty(s) else s),
)
exercise.feature(
    'a target\'s keys are not just "boxes" and "labels"',
    lambda given: any(target.keys() != ONE_OBJECT.keys() for _, target in given["batch"]),
    lambda given: with_samples(given, lambda s: (s[0], ONE_OBJECT | boxes_and_labels(s[1]))),
)
exercise.feature(
    "the images all have one size",
    lambda given: len({image.shape for image, _ in given["batch"]}) == 1,
    lambda given: [{"batch": [*given["batch"], (torch.ones(3, 2, 1), dict(ONE_OBJECT))]}],
)


@exercise.mistake(
    "batch-not-regrouped",
    "The result has one item for each sample. The model wants all the images, and then all the "
    "targets. How would you regroup them?",
    "no-work",
)
def as_it_came(batch: list[Sample]) -> Any:
    return list(batch)


@exercise.mistake(
    "zip-left-lazy",
    "The result is an iterator, such as `zip` gives, which can be read only once and cannot be "
    "indexed. Make a tuple of it.",
    "slip",
)
def lazy(batch: list[Sample]) -> Any:
    return zip(*batch)


@exercise.mistake(
    "images-stacked",
    "Images of one size are stacked, and those of different sizes raise an error, as they do in "
    "`torch.stack`. The detector resizes and pads them itself, so keep them in a list.",
    "no-work",
)
def stacked(batch: list[Sample]) -> Any:
    images, targets = reference(batch)
    return torch.stack(images), targets


@exercise.mistake(
    "empty-images-dropped",
    "Images with no boxes are left out. They teach the detector what background is, so keep them.",
    "slip",
)
def without_empty(batch: list[Sample]) -> Any:
    return reference([sample for sample in batch if not is_empty(sample)])


@exercise.edit(
    "target-keys-dropped",
    "Only the boxes and labels arrive, but masks and ids are needed too. Can you pass each dict "
    "on whole?",
    "slip",
)
def two_keys(fields: Named, given: Named) -> Named:
    return {"targets": [boxes_and_labels(target) for target in fields["targets"]]}


@exercise.edit(
    "targets-regrouped-by-key",
    "`targets` is one dict of lists. A detector takes a list of dicts, one for each image.",
    "misses",
)
def by_key(fields: Named, given: Named) -> Named:
    targets = fields["targets"]
    return {"targets": {key: [t[key] for t in targets if key in t] for key in targets[0]}}


@exercise.edit(
    "images-cast-to-float",
    "Every image comes back as float32. The contract keeps each dtype, so leave the cast out.",
    "slip",
)
def floats(fields: Named, given: Named) -> Named:
    return {"images": [image.float() for image in fields["images"]]}


@exercise.edit(
    "stacked-when-sizes-agree",
    "Images of one size are stacked. Keep a list every time, so that a model need not handle "
    "two kinds of batch.",
    "slip",
)
def sometimes_stacked(fields: Named, given: Named) -> Named:
    is_even = len({image.shape for image in fields["images"]}) == 1
    return {"images": torch.stack(fields["images"])} if is_even else {}
