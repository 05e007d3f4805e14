import random
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from collatelab.exercise import Call, Exercise, Named, call, common


def counts(labels: list[int]) -> Tensor:
    return torch.tensor([labels.count(label) for label in labels], dtype=torch.float64)


def shares(weights: Tensor) -> Tensor:
    return weights / weights.sum()


def reference(labels: list[int], power: float = 1.0) -> Tensor:
    return shares(1 / counts(labels) ** power)


exercise = Exercise(
    "balanced_weights",
    reference,
    points=2,
    tolerance=1e-6,
    hints=[
        "Count the samples of each class. Then give each sample a weight from its own class's "
        "count, and divide by the total.",
        "`Counter(labels)[label]` is the size of a class. So is `torch.bincount(labels)[label]`, "
        "for a tensor of labels.",
        "`weights = torch.tensor([1 / counts[label] ** power for label in labels], "
        "dtype=torch.float64)`, and then `weights / weights.sum()`.",
    ],
    why="Each count is looked up by a sample's own label, so there is one weight for each sample, "
    "and a class without samples is never divided by. The division by the total comes last.",
)
exercise.point("With `power=1`, a sample's weight is in proportion to 1 over its class's size.")
exercise.clause("The weight is in proportion to `1 / count ** power`.", groups=["powers"])
exercise.clause("Some classes may have no samples, and there may be only one.", groups=["edges"])


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call([0, 0, 1, 0])
    yield call([1, 0, 1, 1])
    yield call([2, 0, 1, 2, 0, 2])
    labels = [label for label, size in enumerate(rng.sample(range(1, 12), 4)) for _ in range(size)]
    yield call(rng.sample(labels, len(labels)))


@exercise.cases("powers", weight=2)
def powers(rng: random.Random) -> Iterator[Call]:
    yield call([0, 1, 0], power=0.5)
    yield call([1, 1, 0], 0.0)
    yield call([0, 2, 1, 0, 0, 2], round(rng.uniform(0.1, 0.9), 2))


@exercise.cases("edges")
def edges(rng: random.Random) -> Iterator[Call]:
    yield call([7, 2, 7])
    yield call([2, 0, 2, 2])
    yield call([999, 0, 999])
    yield call([0])
    yield call([3, 3])


@exercise.also_right
def by_bincount(labels: list[int], power: float = 1.0) -> Tensor:
    ids = torch.tensor(labels)
    weights = (torch.bincount(ids).float() ** -power)[ids]
    return (weights / weights.sum()).double()


@exercise.also_right
def in_numpy(labels: list[int], power: float = 1.0) -> Tensor:
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return torch.from_numpy((sizes**-power / np.sum(sizes ** (1 - power)))[classes])


exercise.feature(
    "a class has no samples",
    lambda given: max(given["labels"]) >= len(set(given["labels"])),
    lambda given: [{"labels": np.unique(given["labels"], return_inverse=True)[1].tolist()}],
)


@exercise.mistake(
    "one-weight-for-each-class",
    "There is one weight for each class. The sampler would take those for the weights of the first "
    "few samples. Look up each sample's weight by its label.",
    "misses",
)
def for_classes(labels: list[int], power: float = 1.0) -> Tensor:
    return shares(torch.tensor(labels).unique(return_counts=True)[1].double() ** -power)


@exercise.mistake(
    "common-classes-favoured",
    "A sample's weight grows with the size of its class, so the imbalance gets worse. Divide by "
    "the count.",
    "misses",
)
def by_count(labels: list[int], power: float = 1.0) -> Tensor:
    return reference(labels, -power)


@exercise.edit(
    "weights-not-normalised",
    "The weights are `1 / count ** power`, and do not add up to 1. The sampler would accept them, "
    "but this contract asks for chances. Divide by their sum.",
    "slip",
    convention=True,
)
def unscaled(fields: Named, given: Named) -> Named:
    return {"result": 1 / counts(given["labels"]) ** given["power"]}


@exercise.edit(
    "normalised-over-the-classes",
    "The weights are in the right proportions, but add up to more than 1. Do you divide by the sum "
    "over the classes? Divide by the sum over the samples.",
    "slip",
    form=True,
)
def over_classes(fields: Named, given: Named) -> Named:
    return {"result": fields["result"] / (fields["result"] / counts(given["labels"])).sum()}


@exercise.mistake(
    "labels-taken-for-positions",
    "It fails when a class has no samples. `unique` lists only the labels that occur, so a label "
    "is not its position in that list. `bincount` or a `Counter` can be indexed by the label.",
    "slip",
)
def by_position(labels: list[int], power: float = 1.0) -> Tensor:
    return shares(torch.tensor(labels).unique(return_counts=True)[1].double()[labels] ** -power)


exercise.shares(
    "slip",
    common.argument_ignored("power", 1.0),
    common.as_float32("result", name="weights-in-float32"),
    common.left_as_list("result", name="weights-left-as-list"),
)
