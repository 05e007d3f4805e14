import random
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from collatelab.exercise import Call, Exercise, Named, call, common
from collatelab_key.draw import LARGE_IDS, uneven_lengths
from collatelab_key.lesson_07_graphs._graphs import Triple, random_triples, real_triples, triple

Lists = tuple[Any, Any, Any]


def reference(batch: list[Triple]) -> Lists:
    labels = torch.tensor([sample[2] for sample in batch], dtype=torch.int64)
    return [sample[0] for sample in batch], [sample[1] for sample in batch], labels


exercise = Exercise(
    "graph_list_collate",
    reference,
    points=1,
    fields=("features", "adjacencies", "labels"),
    hints=[
        "You have one tuple for each sample, and you want one list for each field. Only the "
        "labels become a tensor.",
        "Write a list comprehension for each field, or let `zip(*batch)` regroup all three at "
        "once.",
        "`features, adjacencies, labels = zip(*batch)`. Return the first two as they are, with "
        "`torch.tensor(labels)`.",
    ],
    why="`zip(*batch)` turns a list of samples into a tuple for each field, and copies no tensor. "
    "The labels all have one shape, so they can be a tensor, which is what a loss function wants.",
)
exercise.point(
    "`features` and `adjacencies` are lists of the samples' tensors as they are, in their order.",
    "features",
    "adjacencies",
)
exercise.clause("`labels` is an `int64` tensor `[B]`, exact even for a large label.", "labels")
exercise.clause("The tensors keep their dtypes, and are never stacked.", groups=["edges"])


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call([triple([1], [[0]], 1), triple([2, 3], [[0, 1], [0, 0]], 0)])
    yield call([triple([4], [[1]], 0), triple([5, 6], [[0, 0], [1, 0]], 2)])
    yield call(random_triples(rng, uneven_lengths(rng, 4, 6), 3))


@exercise.cases("edges", weight=2)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call([triple([1], [[0]], 3)])
    yield call([triple([1], [[0]], LARGE_IDS[2]), triple([2], [[0.5]], -1)])
    yield call(random_triples(rng, [2, 2, 2], 2))
    yield call([(torch.tensor([[6], [8]]), torch.tensor([[False, True], [True, False]]), 1)])


@exercise.cases("real molecules", weight=1)
def real(rng: random.Random) -> Iterator[Call]:
    yield call(real_triples(rng, 12))


@exercise.also_right
def with_tuples(batch: list[Triple]) -> Lists:
    features, adjacencies, labels = zip(*batch)
    return features, adjacencies, torch.LongTensor(labels)


@exercise.also_right
def with_copies(batch: list[Triple]) -> list[Any]:
    features: list[Tensor] = []
    adjacencies: list[Tensor] = []
    labels = torch.zeros(len(batch), dtype=torch.int64)
    for i, (x, adj, label) in enumerate(batch):
        features.append(x.clone())
        adjacencies.append(adj.clone())
        labels[i] = label
    return [features, adjacencies, labels]


exercise.shares("slip", common.as_float32("labels", name="labels-as-floats"))
exercise.shares("misses", common.sorted_by_length("batch", lambda sample: len(sample[0])))


@exercise.edit(
    "labels-left-as-list",
    "The labels are still Python numbers. A loss function needs a tensor, so make one of that "
    "field.",
    "slip",
)
def only_regrouped(fields: Named, given: Named) -> Named:
    return {"labels": fields["labels"].tolist()}


@exercise.mistake(
    "not-regrouped",
    "The result has one item for each graph. Regroup the samples, so that there is one list for "
    "each field.",
    "no-work",
)
def untouched(batch: list[Triple]) -> list[Triple]:
    return batch


@exercise.mistake(
    "graphs-stacked",
    "Graphs of one size are stacked, and those of different sizes raise an error, as they do in "
    "`torch.stack`. Which field is the only one to become a tensor?",
    "no-work",
)
def stacked(batch: list[Triple]) -> Lists:
    features, adjacencies, labels = reference(batch)
    return torch.stack(features), torch.stack(adjacencies), labels


@exercise.mistake(
    "features-stacked",
    "Features of one size are stacked, and those of different sizes raise an error, as they do in "
    "`torch.stack`. Keep them in a list, like the matrices.",
    "no-work",
)
def only_features_stacked(batch: list[Triple]) -> Lists:
    features, adjacencies, labels = reference(batch)
    return torch.stack(features), adjacencies, labels


@exercise.edit(
    "stacked-when-sizes-agree",
    "Graphs of one size are stacked. Return lists every time, so that a model need not handle "
    "two kinds of batch.",
    "slip",
)
def sometimes_stacked(fields: Named, given: Named) -> Named:
    is_even = len({len(x) for x in fields["features"]}) == 1
    return {name: torch.stack(fields[name]) for name in ("features", "adjacencies") if is_even}


@exercise.edit(
    "features-padded",
    "The features come back as one tensor. Padding comes in the next exercise: here, leave each "
    "graph's tensor as it is, in a list.",
    "misses",
)
def padded(fields: Named, given: Named) -> Named:
    return {"features": pad_sequence(fields["features"], batch_first=True)}


@exercise.edit(
    "fields-swapped",
    "The adjacency matrices come before the features. Return the fields in the order that a "
    "sample has them.",
    "slip",
    form=True,
)
def swapped(fields: Named, given: Named) -> Named:
    return {"features": fields["adjacencies"], "adjacencies": fields["features"]}
