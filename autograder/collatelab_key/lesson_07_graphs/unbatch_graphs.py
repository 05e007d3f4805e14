import random
from collections.abc import Callable, Iterator
from itertools import pairwise

import torch
from torch import Tensor

from collatelab.exercise import Call, Exercise, Named, call, smaller_batches, source
from collatelab_key.lesson_07_graphs._conditions import OF_EDGES
from collatelab_key.lesson_07_graphs._graphs import (
    Graph,
    graphs,
    odd_batches,
    random_graphs,
    real_graphs,
)
from collatelab_key.lesson_07_graphs.graph_collate import reference as join

Batch = dict[str, Tensor]


def reference(joined: Batch) -> list[Graph]:
    ptr, edges = joined["ptr"].tolist(), joined["edge_index"].T.tolist()
    found = []
    for start, end, y in zip(ptr, ptr[1:], joined["y"].tolist()):
        own = [edge for edge in edges if start <= edge[0] < end]
        ends = [[edge[side] - start for edge in own] for side in (0, 1)]
        found.append(
            {
                "x": joined["x"][start:end],
                "edge_index": torch.tensor(ends, dtype=torch.int64),
                "y": y,
            }
        )
    return found


def graphs_in(given: Named) -> list[Graph]:
    return reference(given["joined"])


def fewer_graphs(case: Call) -> Iterator[Call]:
    for smaller in smaller_batches(call(reference(*case.args))):
        yield call(join(*smaller.args))


exercise = Exercise(
    "unbatch_graphs",
    reference,
    points=2,
    shrink=fewer_graphs,
    hints=[
        "`ptr` says which rows of `x` are each graph's. Nothing says so for the edges, but an "
        "edge belongs to the same graph as either of its nodes.",
        '`joined["batch"][edges[0]]` gives the graph of every edge. Loop over the graphs, not '
        "over the edges, so that a graph with none is not missed.",
        "Graph `i` has the rows `ptr[i] : ptr[i + 1]`, and the edges `edges[:, edge_owner == i] - "
        'ptr[i]`. `joined["y"].tolist()` gives Python floats.',
    ],
    why="`y` has an entry for every graph, with edges or without, so the loop misses none. A mask "
    "that picks no columns leaves `[2, 0]` by itself. The offset that is subtracted is the "
    "one that was added, `ptr[i]`, whichever nodes the edges happen to mention.",
)
exercise.point(
    "Each graph gets its own nodes and edges, with its nodes numbered from 0 again.",
    groups=["nodes and edges"],
)
exercise.clause('Each dict has exactly three keys, and `"y"` is a float.', groups=["basics"])
exercise.clause("A graph may have isolated nodes or no edges, and no edge is dropped or moved.")


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(join(graphs((2, [(0, 1)]), (2, [(1, 0)]))))
    yield call(join(graphs((2, [(1, 0)]), (2, [(0, 1)]), first=5.0)))
    yield call(join(graphs((2, [(0, 1)]), (3, [(2, 1), (0, 2), (1, 0)]), (2, [(1, 0)]))))


@exercise.cases("isolated nodes and odd edges", weight=3)
def edges(rng: random.Random) -> Iterator[Call]:
    for batch in odd_batches(rng):
        yield call(join(batch))
    yield call(join(graphs((3, [(2, 1)]))))
    yield call(join(random_graphs(rng, 5, 3)))


@exercise.cases("real molecules", weight=1)
def real(rng: random.Random) -> Iterator[Call]:
    yield call(join(real_graphs(rng, 12)))


def structure(answer: Callable[..., list[Graph]], joined: Batch) -> list[Graph]:
    """The point alone, so that a slip in `"y"` or a further key does not count as missing it."""
    return [{key: graph[key] for key in ("x", "edge_index")} for graph in answer(joined)]


def structure_code(joined: Batch) -> str:
    kept = '{key: graph[key] for key in ("x", "edge_index")}'
    return f"[{kept} for graph in unbatch_graphs({source(joined)})]"


exercise.cases("nodes and edges", weight=0, probe=structure, paste=structure_code)(basics)


@exercise.also_right
def with_split(joined: Batch) -> tuple[Graph, ...]:
    owner = joined["batch"][joined["edge_index"][1]]
    counts = owner.bincount(minlength=len(joined["y"])).tolist()
    edges = (joined["edge_index"] - joined["ptr"][owner]).split(counts, dim=1)
    features = joined["x"].split(joined["ptr"].diff().tolist())
    parts = zip(features, edges, joined["y"])
    return tuple({"y": float(y), "edge_index": own, "x": x} for x, own, y in parts)


for condition in OF_EDGES:
    condition.add_to(exercise, graphs_in, lambda found: {"joined": join(found)})

exercise.feature(
    "there are three graphs or more",
    lambda given: len(graphs_in(given)) > 2,
    lambda given: [{"joined": join(list(pair))} for pair in pairwise(graphs_in(given)[:5])],
)
exercise.feature(
    "there is more than one graph",
    lambda given: len(graphs_in(given)) > 1,
    lambda given: [{"joined": join([graph])} for graph in graphs_in(given)[:4]],
)


def with_edges(fields: Named, given: Named, change: Callable[..., Tensor]) -> Named:
    """`change` takes a graph's own edges, and where its nodes start and end."""
    parts = zip(fields["result"], pairwise(given["joined"]["ptr"].tolist()))
    return {"result": [g | {"edge_index": change(g["edge_index"], *span)} for g, span in parts]}


@exercise.edit(
    "edges-cut-like-nodes",
    "The edges are cut at `ptr`, but `ptr` counts nodes, and a graph has its own number of edges. "
    "How can you tell which graph an edge belongs to?",
    "misses",
)
def sliced_by_ptr(fields: Named, given: Named) -> Named:
    edges = given["joined"]["edge_index"]
    return with_edges(fields, given, lambda _, start, end: edges[:, start:end] - start)


@exercise.edit(
    "next-graphs-edges-taken",
    "A graph also gets the edges that leave the next graph's first node. Is node `ptr[i + 1]` one "
    "of graph `i`'s?",
    "misses",
)
def end_included(fields: Named, given: Named) -> Named:
    edges = given["joined"]["edge_index"]
    return with_edges(
        fields,
        given,
        lambda _, start, end: edges[:, edges[0].clamp(start, end) == edges[0]] - start,
    )


@exercise.edit(
    "offset-not-removed",
    "The edges still use the big graph's node numbers, which run past the end of their own `x`. "
    "What was added to them?",
    "misses",
)
def still_shifted(fields: Named, given: Named) -> Named:
    return with_edges(fields, given, lambda own, start, _: own + start)


@exercise.edit(
    "offset-read-from-edges",
    "Each graph's edges are renumbered from the lowest node that they mention, which is wrong "
    "when its first node is isolated. Where is the true offset kept?",
    "slip",
)
def from_lowest(fields: Named, given: Named) -> Named:
    return with_edges(fields, given, lambda own, *_: own - min(own.flatten().tolist(), default=0))


@exercise.edit(
    "last-edgeless-graph-lost",
    "A graph with no edges is lost when it comes at the end, as happens when graphs are counted "
    "from the edges. Which tensors have an entry for every graph?",
    "slip",
)
def counted_from_edges(fields: Named, given: Named) -> Named:
    joined = given["joined"]
    return {"result": fields["result"][: len(joined["batch"][joined["edge_index"][0]].bincount())]}


@exercise.edit(
    "edgeless-graphs-lost",
    "Every graph with no edges is missing, so the graphs after it move up. Does your loop reach "
    "all `B` graphs, or only those that the edges mention?",
    "slip",
)
def only_with_edges(fields: Named, given: Named) -> Named:
    return {"result": [graph for graph in fields["result"] if graph["edge_index"].numel()]}


@exercise.edit(
    "y-left-as-tensor",
    'Each `"y"` is a tensor with no dimensions, where the sample had a Python float. `.item()` '
    "gives the number.",
    "slip",
)
def tensor_y(fields: Named, given: Named) -> Named:
    return {"result": [graph | {"y": torch.tensor(graph["y"])} for graph in fields["result"]]}
