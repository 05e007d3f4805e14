import random
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from collatelab.exercise import Call, Exercise, Named, call, common, smaller_batches
from collatelab_key.draw import LARGE_IDS, uneven_lengths
from collatelab_key.lesson_07_graphs._conditions import Condition
from collatelab_key.lesson_07_graphs._graphs import Triple, random_triples, real_triples, triple

Batch = dict[str, Tensor]


def reference(batch: list[Triple]) -> Batch:
    largest = max(len(x) for x, _, _ in batch)
    features, matrices, masks = [], [], []
    for x, adj, _ in batch:
        extra = largest - len(x)
        features.append(torch.cat([x, torch.zeros(extra, x.shape[1])]))
        matrices.append(torch.block_diag(adj, torch.zeros(extra, extra)))
        masks.append([True] * len(x) + [False] * extra)
    return {
        "x": torch.stack(features),
        "adj": torch.stack(matrices),
        "mask": torch.tensor(masks),
        "label": torch.tensor([label for _, _, label in batch]),
    }


def fewer_nodes(sample: Triple) -> list[Triple]:
    x, adj, label = sample
    half = (len(x) + 1) // 2
    return [(x[:half], adj[:half, :half].contiguous(), label)]


exercise = Exercise(
    "dense_graph_collate",
    reference,
    points=2,
    fields=("x", "adj", "mask", "label"),
    shrink=partial(smaller_batches, shorten=fewer_nodes),
    hints=[
        "Find the greatest number of nodes. Make three tensors of zeros in the result's shapes, "
        "and copy each graph into its corner of them.",
        "A graph of `n` nodes takes the first `n` rows of the features, the first `n` rows and "
        "columns of the matrix, and the first `n` places of the mask. Give the mask "
        "`dtype=torch.bool`.",
        "For graph `i`, with `n = len(x)`: `features[i, :n] = x`, `matrices[i, :n, :n] = adj` and "
        "`mask[i, :n] = True`.",
    ],
    why="The features are padded like any sequence, and the matrix in both dimensions. The mask "
    "comes from the sizes, because a real node with no edges and zero features looks exactly like "
    "padding.",
)
exercise.point(
    'Each graph\'s `"x"` and `"adj"` are padded with zeros, the matrix in both dimensions.',
    "x",
    "adj",
)
exercise.point('`"mask"` is `True` on real nodes.', "mask")
exercise.clause('`"label"` holds the labels, exactly as they were.', "label")
exercise.clause("A real node may be isolated, or have features that are all zeros.", "mask")
exercise.clause("`adj` may be weighted, and need not be symmetric.", "adj")


def fully_joined(rng: random.Random, lengths: list[int]) -> list[Triple]:
    return [(x, 1 - torch.eye(len(x)), label) for x, _, label in random_triples(rng, lengths, 7)]


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call([triple([1, 2], [[0, 1], [1, 0]], 1), triple([3], [[1]], 0)])
    yield call([triple([4], [[1]], 0), triple([5, 6], [[1, 1], [1, 0]], 2)])
    for count in (3, 4):
        lengths = uneven_lengths(rng, count, 6)
        case = call(fully_joined(rng, lengths))
        yield case.rare() if 1 in lengths else case  # a lone node is an isolated one
    yield call(fully_joined(rng, [3, 4, 2]))


@exercise.cases("weights and directions", weight=2)
def weights(rng: random.Random) -> Iterator[Call]:
    yield call([triple([1, 2], [[0, 1], [0, 0]], 1)])
    yield call([triple([1], [[0.5]], 1), triple([0.1, -2], [[0, -0.1], [-0.1, 3]], 0)])
    yield call(random_triples(rng, uneven_lengths(rng, 3, 5), 2))


@exercise.cases("edges", weight=3)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call([triple([1, 2], [[1, 0], [0, 0]], 1), triple([3], [[0]], 0)])
    yield call([triple([0], [[1]], 1), triple([2, 0], [[0, 1], [1, 0]], 0)])
    yield call([triple([0], [[0]], 4)])
    yield call([triple([1], [[1]], LARGE_IDS[2]), triple([2], [[1]], -1)])
    yield call(random_triples(rng, [3, 3, 3], 3))


@exercise.cases("real molecules", weight=1)
def real(rng: random.Random) -> Iterator[Call]:
    yield call(real_triples(rng, 12))


@exercise.also_right
def with_buffers(batch: list[Triple]) -> Batch:
    shape = len(batch), max(len(sample[0]) for sample in batch)
    features, matrices = torch.zeros(*shape, batch[0][0].shape[1]), torch.zeros(*shape, shape[1])
    mask = torch.zeros(shape, dtype=torch.bool)
    for i, (x, adj, _) in enumerate(batch):
        n = len(x)
        features[i, :n], matrices[i, :n, :n], mask[i, :n] = x, adj, True
    labels = torch.LongTensor([sample[2] for sample in batch])
    return {"label": labels, "mask": mask, "adj": matrices, "x": features}


@exercise.also_right
def through_the_mask(batch: list[Triple]) -> Batch:
    xs, adjs, labels = zip(*batch)
    mask = pad_sequence([torch.ones(len(x)) for x in xs], batch_first=True).bool()
    pairs = mask[:, :, None] & mask[:, None]
    adj = torch.zeros(pairs.shape).masked_scatter(pairs, torch.cat([a.flatten() for a in adjs]))
    x = pad_sequence(list(xs)).transpose(0, 1)
    return {"x": x, "adj": adj, "mask": mask, "label": torch.tensor(labels)}


def sizes(given: Named) -> list[int]:
    return [len(x) for x, _, _ in given["batch"]]


for condition in (
    Condition(
        "a real node's features are all zeros",
        lambda sample: not sample[0].any(1).all(),
        lambda sample: (sample[0].abs() + 1, *sample[1:]),
    ),
    Condition(
        "a real node sends no edge",
        lambda sample: not sample[1].any(1).all(),
        lambda sample: (sample[0], sample[1] + (~sample[1].any(1)).diag(), sample[2]),
    ),
    Condition(
        "a matrix is not symmetric",
        lambda sample: not sample[1].equal(sample[1].T),
        lambda sample: (sample[0], sample[1].maximum(sample[1].T), sample[2]),
    ),
    Condition(
        "a matrix holds a weight other than 0 and 1",
        lambda sample: not sample[1].equal(sample[1].bool().float()),
        lambda sample: (sample[0], sample[1].bool().float(), sample[2]),
    ),
):
    condition.add_to(exercise)

exercise.feature(
    "the graphs differ in size",
    lambda given: len(set(sizes(given))) > 1,
    lambda given: [{"batch": [sample] * len(given["batch"])} for sample in given["batch"][:4]],
)
exercise.shares(
    "slip",
    common.as_int64("adj", name="matrix-as-integers"),
    common.as_float32("mask", name="mask-as-floats"),
    common.as_float32("label", name="labels-as-floats"),
    common.mask_of_integers("mask"),
    common.mask_inverted("mask"),
    common.transposed("x", name="nodes-first"),
)
exercise.shares(
    "misses",
    common.mask_all_true("mask"),
    common.sorted_by_length("batch", lambda sample: len(sample[0])),
    common.padding_never_written(sizes, "x"),
)


@exercise.edit(
    "mask-from-features",
    "A real node whose features are all zeros is masked as padding. Does your mask come from the "
    "values, or from the number of nodes?",
    "slip",
)
def non_zero_features(fields: Named, given: Named) -> Named:
    return {"mask": fields["x"].any(2)}


@exercise.edit(
    "mask-from-edges",
    "A real node that sends no edge is masked as padding. Does your mask come from the matrix, or "
    "from the number of nodes?",
    "slip",
)
def has_edges(fields: Named, given: Named) -> Named:
    return {"mask": fields["adj"].any(2)}


@exercise.edit(
    "mask-one-too-long",
    "The first padding node of each graph is marked as real. Is the comparison `<` or `<=`?",
    "misses",
)
def one_more(fields: Named, given: Named) -> Named:
    return {"mask": torch.arange(max(sizes(given))) <= torch.tensor(sizes(given))[:, None]}


@exercise.edit(
    "weights-lost",
    "Every edge has become a 1, but a matrix may hold weights. Copy its values as they are.",
    "slip",
)
def binary(fields: Named, given: Named) -> Named:
    return {"adj": fields["adj"].bool().float()}


@exercise.edit(
    "matrix-transposed",
    "Each matrix is transposed, which reverses every one-way edge. Keep its rows as rows.",
    "slip",
)
def transposed(fields: Named, given: Named) -> Named:
    return {"adj": fields["adj"].mT}


@exercise.edit(
    "matrix-at-the-bottom-right",
    "Each matrix's padding comes before it, and the contract puts the matrix at the top left. "
    "`F.pad` takes `(left, right, top, bottom)`. Which two should be 0?",
    "misses",
)
def padded_in_front(fields: Named, given: Named) -> Named:
    matrices = zip(fields["adj"], sizes(given))
    return {"adj": torch.stack([adj.roll((-n, -n), (0, 1)) for adj, n in matrices])}


@exercise.mistake(
    "matrix-padded-on-one-axis",
    "It raises an error whenever the graphs differ in size, as `torch.stack` does on tensors "
    "of different shapes. Are the features padded, and is each matrix padded in its columns "
    "as well as its rows?",
    "no-work",
)
def rows_only(batch: list[Triple]) -> Batch:
    largest = max(len(x) for x, _, _ in batch)
    grown = [torch.cat([adj, torch.zeros(largest - len(adj), len(adj))]) for _, adj, _ in batch]
    return reference(batch) | {"adj": torch.stack(grown)}


@exercise.mistake(
    "matrix-padded-as-a-sequence",
    "Matrices of different sizes raise an error, or have an entry spread along a row. "
    "`pad_sequence` does that, since it pads only the first dimension. What pads the columns?",
    "misses",
)
def as_sequences(batch: list[Triple]) -> Batch:
    return reference(batch) | {"adj": pad_sequence([adj for _, adj, _ in batch], batch_first=True)}
