import random
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, repeat

import torch
from torch import Tensor

from collatelab.exercise import Call, Exercise, Named, call
from collatelab_key.lesson_07_graphs._conditions import OF_EDGES
from collatelab_key.lesson_07_graphs._graphs import (
    Graph,
    graphs,
    odd_batches,
    random_graphs,
    real_graphs,
)

Batch = dict[str, Tensor]


def reference(batch: list[Graph]) -> Batch:
    rows: list[list[float]] = []
    edges: list[list[int]] = [[], []]
    owners, ptr = [], [0]
    for i, graph in enumerate(batch):
        for side, nodes in zip(edges, graph["edge_index"].tolist()):
            side += [len(rows) + node for node in nodes]
        rows += graph["x"].tolist()
        owners += [i] * len(graph["x"])
        ptr.append(len(rows))
    return {
        "x": torch.tensor(rows, dtype=torch.float32),
        "edge_index": torch.tensor(edges, dtype=torch.int64),
        "batch": torch.tensor(owners),
        "ptr": torch.tensor(ptr),
        "y": torch.tensor([graph["y"] for graph in batch], dtype=torch.float32),
    }


exercise = Exercise(
    "graph_collate",
    reference,
    points=3,
    fields=("x", "edge_index", "batch", "ptr", "y"),
    hints=[
        "Start with each graph's number of nodes. `ptr` and `batch` both follow from those, and "
        "the edges follow from `ptr`.",
        "`ptr` is 0, and then the running total of the sizes. Nodes are joined along dim 0, but "
        "edges are columns, so they are joined along dim 1. Shift them with `+`, since `+=` "
        "would change the sample.",
        '`ptr = F.pad(sizes.cumsum(0), (1, 0))`. The edges are `torch.cat([graph["edge_index"] + '
        'offset for graph, offset in zip(batch, ptr)], dim=1)`, and `"batch"` is '
        "`torch.arange(len(batch)).repeat_interleave(sizes)`.",
    ],
    why="The sizes come from `x`, so isolated nodes are counted, and one running total gives both "
    "`ptr` and the offsets. `+` makes new edges, so the samples are still right next epoch. A "
    "graph with no edges needs no special case: its `[2, 0]` adds no columns.",
)
exercise.point("The edges of graph `i` have `ptr[i]` added: the nodes before it.", "edge_index")
exercise.point('`"x"` holds every graph\'s nodes, and `"batch"` each node\'s graph.', "x", "batch")
exercise.clause('`"ptr"` is the number of nodes before each graph, and then the total.', "ptr")
exercise.clause('`"y"` holds the `y` values.', "y")
exercise.clause("A graph may have isolated nodes or no edges, and no edge is dropped or moved.")


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(graphs((2, [(0, 1)]), (2, [(1, 0)])))
    yield call(graphs((2, [(1, 0)]), (2, [(0, 1)]), first=5.0))
    yield call(graphs((2, [(0, 1)]), (3, [(0, 2), (2, 1)]), (2, [(1, 0)])))
    yield call(graphs((3, [(2, 1)]), (2, [(0, 1)]), (4, [(0, 3), (1, 2), (3, 1)]))).rare()
    yield call(graphs((3, [(1, 0), (2, 1)]), (2, [(0, 1), (1, 0)]), (2, [(0, 1)])))


@exercise.cases("isolated nodes and odd edges", weight=3)
def edges(rng: random.Random) -> Iterator[Call]:
    yield from map(call, odd_batches(rng))
    yield call(graphs((2, [(0, 1)]), (3, [(0, 1)]), (4, [(0, 1)])))
    yield call(random_graphs(rng, 5, 3))


@exercise.cases("real molecules", weight=1)
def real(rng: random.Random) -> Iterator[Call]:
    yield call(real_graphs(rng, 16))


@exercise.also_right
def with_a_running_offset(batch: list[Graph]) -> Batch:
    edges, owners, ptr = [], [], [0]
    for i, graph in enumerate(batch):
        edges.append(graph["edge_index"] + ptr[-1])
        owners.append(torch.full((graph["x"].size(0),), i))
        ptr.append(ptr[-1] + graph["x"].size(0))
    return {
        "y": torch.FloatTensor([graph["y"] for graph in batch]),
        "ptr": torch.LongTensor(ptr),
        "batch": torch.cat(owners),
        "edge_index": torch.hstack(edges),
        "x": torch.vstack([graph["x"] for graph in batch]),
    }


@exercise.also_right
def shifted_all_at_once(batch: list[Graph]) -> Batch:
    ptr = torch.tensor([0] + [len(graph["x"]) for graph in batch]).cumsum(0)
    edges = torch.cat([graph["edge_index"].T for graph in batch]).T
    edges += ptr[:-1].repeat_interleave(torch.tensor([g["edge_index"].shape[1] for g in batch]))
    return {
        "x": torch.cat([graph["x"] for graph in batch]),
        "edge_index": edges,
        "batch": torch.repeat_interleave(ptr.diff()),
        "ptr": ptr,
        "y": torch.tensor([graph["y"] for graph in batch]),
    }


for condition in OF_EDGES:
    condition.add_to(exercise)


def shifted_by(given: Named, offsets: Iterable[int]) -> Named:
    edges = [graph["edge_index"] + offset for graph, offset in zip(given["batch"], offsets)]
    return {"edge_index": torch.cat(edges, 1)}


def counted_as(given: Named, count: Callable[[Tensor], int]) -> Named:
    """The edges, if each graph's size is read from its own."""
    return shifted_by(given, [0, *accumulate(count(g["edge_index"]) for g in given["batch"])])


def sizes(given: Named) -> list[int]:
    return [len(graph["x"]) for graph in given["batch"]]


@exercise.edit(
    "edges-not-shifted",
    "Every graph's edges still count from 0, so they land among the first nodes of the batch. "
    "What must be added to the edges of graph `i`?",
    "misses",
)
def no_offsets(fields: Named, given: Named) -> Named:
    return shifted_by(given, repeat(0))


@exercise.edit(
    "offset-not-cumulative",
    "Each graph's edges are shifted by the size of the one graph before it. That is right for two "
    "graphs, and wrong from the third. How many nodes come before it in all?",
    "misses",
)
def previous_size(fields: Named, given: Named) -> Named:
    return shifted_by(given, [0, *sizes(given)])


@exercise.edit(
    "offset-includes-own-nodes",
    "Each graph's edges are shifted past its own nodes as well, so even the first graph's have "
    "moved. An offset counts only the nodes before a graph. What is the first one?",
    "misses",
)
def total_after(fields: Named, given: Named) -> Named:
    return shifted_by(given, accumulate(sizes(given)))


@exercise.edit(
    "offset-assumes-one-size",
    "The edges of graph `i` are shifted by `i` times its own size, which is right if all the "
    "graphs have one size. How many nodes really come before it?",
    "misses",
)
def times_own_size(fields: Named, given: Named) -> Named:
    return shifted_by(given, [i * size for i, size in enumerate(sizes(given))])


@exercise.edit(
    "offset-counts-edges",
    "The edges are shifted by the number of earlier edges. But the numbers in `edge_index` name "
    "nodes, so which count should shift them?",
    "misses",
)
def by_edges(fields: Named, given: Named) -> Named:
    return counted_as(given, lambda edges: edges.shape[1])


@exercise.edit(
    "offset-skips-edgeless-graphs",
    "The nodes of a graph with no edges are left out of the offsets, so later edges point too "
    "low. Does your running total grow for every graph, or only for those with edges?",
    "slip",
)
def edgeless_uncounted(fields: Named, given: Named) -> Named:
    counts = [len(graph["x"]) if graph["edge_index"].numel() else 0 for graph in given["batch"]]
    return shifted_by(given, accumulate(counts, initial=0))


@exercise.edit(
    "nodes-counted-from-edges",
    "The offsets go by the highest node that an edge mentions, so an isolated node at the end of "
    "a graph is missed. Which tensor has a row for every node?",
    "slip",
)
def highest_edge(fields: Named, given: Named) -> Named:
    return counted_as(given, lambda edges: max(edges.flatten().tolist(), default=-1) + 1)


@exercise.edit(
    "isolated-nodes-not-counted",
    "The offsets count only the nodes that an edge touches. Which tensor has a row for every node?",
    "slip",
)
def distinct_ends(fields: Named, given: Named) -> Named:
    return counted_as(given, lambda edges: len(edges.unique()))


@exercise.edit(
    "ptr-without-the-total",
    "`ptr` lacks its last entry, the total, so it cannot say where the last graph ends. It needs "
    "`B + 1` entries.",
    "slip",
)
def starts_only(fields: Named, given: Named) -> Named:
    return {"ptr": fields["ptr"][:-1]}


@exercise.edit(
    "ptr-without-the-zero",
    "`ptr` lacks the 0 at which the first graph starts. Put it in front.",
    "slip",
)
def ends_only(fields: Named, given: Named) -> Named:
    return {"ptr": fields["ptr"][1:]}


@exercise.edit(
    "ptr-holds-sizes",
    "After its 0, `ptr` holds each graph's own number of nodes. Where is the running total?",
    "slip",
)
def not_summed(fields: Named, given: Named) -> Named:
    return {"ptr": torch.tensor([0, *sizes(given)])}


@exercise.edit(
    "y-in-float64",
    '`"y"` is float64, which NumPy and `default_collate` make of Python floats, and the model\'s '
    "output is float32. Ask for that dtype.",
    "slip",
)
def doubles(fields: Named, given: Named) -> Named:
    return {"y": torch.tensor([graph["y"] for graph in given["batch"]], dtype=torch.float64)}


@exercise.mistake(
    "edges-mention-too-few-nodes",
    "An isolated node at the end of a graph is left out of the offsets, and a graph with no edges "
    "raises an error. Do you count nodes from `edge_index.max()`, or from the rows of `x`?",
    "slip",
)
def highest_edge_unguarded(batch: list[Graph]) -> Batch:
    return reference(batch) | counted_as({"batch": batch}, lambda edges: int(edges.max()) + 1)


@exercise.mistake(
    "edgeless-graphs-dropped",
    "A graph with no edges is left out of the batch, nodes and all. Does it need a special case? "
    "Its `[2, 0]` adds no columns.",
    "slip",
)
def only_with_edges(batch: list[Graph]) -> Batch:
    return reference([graph for graph in batch if graph["edge_index"].numel()])


@exercise.mistake(
    "nodes-stacked",
    'Graphs of one size give an `"x"` of `[B, N, F]`, and others raise an error, as they do in '
    "`torch.stack`. One big graph has no batch dimension. Which function joins rows end to end?",
    "misses",
)
def stacked(batch: list[Graph]) -> Batch:
    return reference(batch) | {"x": torch.stack([graph["x"] for graph in batch])}


@exercise.mistake(
    "edges-joined-as-rows",
    "The graphs' edges are put one below another, which raises an error unless each has as many. "
    "An edge is a column, so which `dim` should they be joined along?",
    "misses",
)
def along_rows(batch: list[Graph]) -> Batch:
    right = reference(batch)
    edges = [graph["edge_index"] + offset for graph, offset in zip(batch, right["ptr"])]
    return right | {"edge_index": torch.cat(edges)}


@exercise.mistake(
    "samples-changed-in-place",
    "The call mutates its input, so the next epoch would see other samples. Is there an "
    "`edge_index += offset`, or a write to a sample's dict? `+` makes a new tensor.",
    "slip",
    manner="inputs",
)
def in_place(batch: list[Graph]) -> Batch:
    right = reference(batch)
    for graph, offset in zip(batch, right["ptr"]):
        graph["edge_index"] += offset
    return right
