import random
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from collatelab.exercise import Call, Exercise, Named, call, common, smaller_batches
from collatelab_key.draw import LARGE_IDS, numbered, uneven_lengths

Target = dict[str, Tensor]


def reference(targets: list[Target]) -> Target:
    most = max(len(target["labels"]) for target in targets)
    boxes, labels, mask = [], [], []
    for target in targets:
        count = len(target["labels"])
        boxes.append(target["boxes"].tolist() + [[0.0] * 4] * (most - count))
        labels.append(target["labels"].tolist() + [-1] * (most - count))
        mask.append([True] * count + [False] * (most - count))
    return {
        "boxes": torch.tensor(boxes, dtype=torch.float32).reshape(len(targets), most, 4),
        "labels": torch.tensor(labels, dtype=torch.int64),
        "mask": torch.tensor(mask, dtype=torch.bool),
    }


def fewer_boxes(target: Target) -> list[Target]:
    return [{key: value[: len(value) // 2] for key, value in target.items()}]


exercise = Exercise(
    "pad_boxes",
    reference,
    points=2,
    fields=("boxes", "labels", "mask"),
    shrink=partial(smaller_batches, shorten=fewer_boxes),
    hints=[
        "Boxes `[N_i, 4]` and labels `[N_i]` are both sequences, and are padded along dim 0.",
        "Make tensors of padding and copy each sample in, or use `pad_sequence` with "
        "`batch_first=True`. The two fields have different pad values.",
        '`pad_sequence([t["labels"] for t in targets], batch_first=True, padding_value=-1)` gives '
        "the labels. No real label is negative, so they can give you the mask.",
    ],
    why="A mask may come from values only when the pad value cannot be real. The contract promises "
    "that of the label -1, and not of a box of zeros or the label 0.",
)
exercise.point("Each sample's boxes and labels are padded to the largest count.", "boxes", "labels")
exercise.point('`"mask"` is `True` on real boxes.', "mask")
exercise.clause("Values arrive exactly, and a real box or label may be 0.", groups=["values"])
exercise.clause("A sample may have any number of boxes, or none.", groups=["edges"])


def target(rng: random.Random, *labels: int) -> Target:
    boxes = numbered(rng, len(labels), 4)
    return {"boxes": boxes, "labels": torch.tensor(labels, dtype=torch.int64)}


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call([target(rng, 5, 2, 8), target(rng, 7)])
    yield call([target(rng, 3, 9, 4), target(rng, 1)])
    yield call([target(rng, 6), target(rng, 4, 1, 4)])
    for count in (3, 5):
        yield call([target(rng, *rng.sample(range(1, 91), n)) for n in uneven_lengths(rng, count)])


@exercise.cases("values", weight=2)
def values(rng: random.Random) -> Iterator[Call]:
    yield call([target(rng, 0, 3), target(rng, 0)])
    yield call([target(rng, 2) | {"boxes": torch.zeros(1, 4)}, target(rng, 4, 6)])
    yield call([target(rng, 2) | {"boxes": torch.tensor([[-3.1, -1, 0, 4097.3]])}])
    yield call([target(rng, *LARGE_IDS), target(rng, 1)])


@exercise.cases("edges", weight=2)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call([target(rng), target(rng, 5, 6)])
    yield call([target(rng, 3), target(rng, 5), target(rng)])
    yield call([target(rng), target(rng)])
    yield call([target(rng, 3), target(rng, *range(1, rng.randint(310, 330)))])


@exercise.also_right
def filled_in_a_loop(targets: list[Target]) -> Target:
    shape = len(targets), max(len(target["boxes"]) for target in targets)
    boxes, labels = torch.zeros(*shape, 4), torch.full(shape, -1)
    mask = torch.zeros(shape, dtype=torch.bool)
    for row, target in enumerate(targets):
        count = len(target["boxes"])
        boxes[row, :count], labels[row, :count] = target["boxes"], target["labels"]
        mask[row, :count] = True
    return {"mask": mask, "labels": labels, "boxes": boxes}


@exercise.also_right
def mask_from_counts(targets: list[Target]) -> Target:
    counts = torch.tensor([len(target["labels"]) for target in targets])
    boxes = pad_sequence([target["boxes"] for target in targets]).transpose(0, 1)
    labels = pad_sequence([target["labels"] + 1 for target in targets]).T - 1
    return {"boxes": boxes, "labels": labels, "mask": torch.arange(len(labels.T)) < counts[:, None]}


def sizes(given: Named) -> list[int]:
    return [len(target["labels"]) for target in given["targets"]]


def with_more(given: Named, key: str) -> list[Named]:
    return [{"targets": [target | {key: target[key].abs() + 1} for target in given["targets"]]}]


exercise.feature(
    "no sample has any box",
    lambda given: not any(sizes(given)),
    lambda given: [{"targets": [*given["targets"], target(random.Random(0), 5)]}],
)
exercise.feature(
    "a real box is all zeros",
    lambda given: any(not target["boxes"].any(1).all() for target in given["targets"]),
    lambda given: with_more(given, "boxes"),
)
exercise.feature(
    "a label is 0",
    lambda given: any(not target["labels"].all() for target in given["targets"]),
    lambda given: with_more(given, "labels"),
)


@exercise.edit(
    "labels-padded-with-zero",
    "The labels' pad value is 0, which may be a real category. Which does the contract ask for?",
    "slip",
    form=True,
)
def zero_labels(fields: Named, given: Named) -> Named:
    return {"labels": fields["labels"].clamp(min=0)}


@exercise.edit(
    "boxes-padded-with-minus-one",
    "The boxes' padding holds -1, which is the labels' pad value. Give the boxes their own.",
    "slip",
    form=True,
)
def one_pad_value(fields: Named, given: Named) -> Named:
    return {"boxes": fields["boxes"].masked_fill(~fields["mask"][..., None], -1)}


@exercise.edit(
    "mask-from-box-values",
    "A real box of zeros is marked as padding. What else tells you how many boxes are real?",
    "slip",
)
def mask_from_boxes(fields: Named, given: Named) -> Named:
    return {"mask": fields["boxes"].any(-1)}


@exercise.edit(
    "label-zero-masked",
    "Boxes with the label 0 are marked as padding, but 0 is a real label. What do you compare the "
    "labels with?",
    "slip",
)
def positive_labels(fields: Named, given: Named) -> Named:
    return {"mask": fields["labels"] > 0}


@exercise.edit(
    "boxes-lose-their-fractions",
    "The boxes come back as integers. `torch.full(shape, 0)` is int64. Do you state the dtype?",
    "slip",
    form=True,
)
def integer_boxes(fields: Named, given: Named) -> Named:
    return {"boxes": fields["boxes"].long()}


exercise.shares(
    "slip",
    common.as_float32("labels"),
    common.as_float32("mask", name="mask-as-floats"),
    common.mask_of_integers("mask"),
    common.mask_inverted("mask"),
    common.transposed(*exercise.fields, name="batch-axis-second"),
    common.padded_on_the_left(sizes, *exercise.fields),
)
exercise.shares(
    "misses",
    common.mask_all_true("mask"),
    common.sorted_by_length("targets", lambda target: len(target["labels"])),
    common.padding_never_written(sizes, "boxes"),
)


@exercise.mistake(
    "at-least-one-box",
    "When no sample has a box, each gets one of padding. The contract makes `N` 0 then.",
    "slip",
)
def never_empty(targets: list[Target]) -> Target:
    one = {"boxes": torch.zeros(1, 4), "labels": torch.tensor([0])}
    return {key: value[:-1] for key, value in reference([*targets, one]).items()}


@exercise.mistake(
    "empty-samples-dropped",
    "A sample with no boxes has no row, so row `i` is no longer image `i`'s. Give it a row that is "
    "all padding.",
    "slip",
)
def without_empty(targets: list[Target]) -> Target:
    return reference([target for target in targets if len(target["labels"])])
