import random
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from collatelab import data
from collatelab.exercise import Call, Exercise, Named, call, common
from collatelab_key.draw import numbered, uneven_lengths
from collatelab_key.lesson_14_speed_and_memory.budget import (
    Workload,
    add_budget,
    add_costs_of_many,
    over_budget,
)

Graph = dict[str, Any]
Batch = dict[str, Tensor]


def node_counts(batch: list[Graph]) -> Tensor:
    return torch.tensor([len(graph["x"]) for graph in batch])


def edge_counts(batch: list[Graph]) -> Tensor:
    return torch.tensor([graph["edge_index"].shape[1] for graph in batch])


def shifted(batch: list[Graph], offsets: Tensor) -> Tensor:
    edges = torch.cat([graph["edge_index"] for graph in batch], dim=1)
    return edges + offsets.repeat_interleave(edge_counts(batch))


def reference(batch: list[Graph]) -> Batch:
    nodes = node_counts(batch)
    ptr = torch.cat([torch.tensor([0]), nodes.cumsum(0)])
    return {
        "x": torch.cat([graph["x"] for graph in batch]),
        "edge_index": shifted(batch, ptr[:-1]),
        "batch": torch.arange(len(batch)).repeat_interleave(nodes),
        "ptr": ptr,
        "y": torch.tensor([graph["y"] for graph in batch], dtype=torch.float32),
    }


exercise = Exercise(
    "fast_graph_collate",
    reference,
    points=3,
    fields=("x", "edge_index", "batch", "ptr", "y"),
    hints=[
        "Join the edges first, unshifted, and shift them all with one addition. For that you need "
        "one offset for each edge.",
        "Read two lists of sizes: nodes in each graph, and edges in each graph. `ptr` is 0, then "
        "the `cumsum` of the first. Both `batch` and the offsets are something repeated.",
        "`batch` is `torch.arange(B).repeat_interleave(node_counts)`, and the offsets are "
        "`ptr[:-1].repeat_interleave(edge_counts)`. Add those to `torch.cat(edges, dim=1)`.",
    ],
    why="Nothing is done to one graph except to read its sizes. The sums and repeats are in NumPy, "
    "whose calls cost less than torch's on arrays this small, and `from_numpy` copies nothing. "
    "`cumsum` and `repeat_interleave` in torch meet the budget just as well.",
)
exercise.point(
    "`x` and `batch` hold all the nodes, and the edges of graph `i` have `ptr[i]` added.",
    "x",
    "edge_index",
    "batch",
)
exercise.clause("`ptr[i]` counts the nodes before graph `i`, and `ptr[B]` counts all.", "ptr")
exercise.clause("`y` holds the targets.", "y")
exercise.clause(
    "A graph or a node may have no edges, and repeated edges and self-loops stay.",
    groups=["edges", "real molecules"],
)
exercise.feature(
    "a node has no edges",
    lambda given: not all(map(_is_all_joined, given["batch"])),
    lambda given: [{"batch": [*map(_with_self_loops, given["batch"])]}],
)


def _is_all_joined(graph: Graph) -> bool:
    return len(graph["edge_index"].unique()) == len(graph["x"])


def _with_self_loops(graph: Graph) -> Graph:
    loops = torch.arange(len(graph["x"])).repeat(2, 1)
    return graph | {"edge_index": torch.cat([graph["edge_index"], loops], dim=1)}


def graph(x: list[float], edges: list[tuple[int, int]], y: float) -> Graph:
    edge_index = torch.tensor(edges, dtype=torch.int64).reshape(-1, 2).T.contiguous()
    return {"x": torch.tensor(x)[:, None], "edge_index": edge_index, "y": y}


def random_graph(rng: random.Random, nodes: int, edges: int, features: int) -> Graph:
    ends = [(rng.randrange(nodes), rng.randrange(nodes)) for _ in range(edges)]
    return graph([0.0], ends, rng.randint(-40, 40) / 8) | {"x": numbered(rng, nodes, features)}


@exercise.cases("basics", weight=2)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call([graph([1.5, 2.5], [(0, 1)], 0.5), graph([3.5, 4.5, 5.5], [(2, 0)], -1.0)])
    yield call([graph([6.5, 7.5], [(1, 0)], 2.0), graph([8.5, 9.5, 0.5], [(1, 2)], 0.1)])
    yield call([graph([0.5] * n, [(n - 1, 0)], n / 2) for n in (3, 1, 2)])
    for count, features in ((3, 2), (5, 3)):
        sizes = zip(uneven_lengths(rng, count, 7), uneven_lengths(rng, count, 7))
        yield call([random_graph(rng, nodes, edges, features) for nodes, edges in sizes])


@exercise.cases("edges", weight=1)
def odd_graphs(rng: random.Random) -> Iterator[Call]:
    lone, pair = graph([1.5], [], 1.0), graph([2.5, 0.0], [(1, 0)], 2.0)
    yield call([lone])
    yield call([pair])
    yield call([lone, pair])
    yield call([pair, lone])
    yield call([pair, lone, pair])
    yield call([pair | {"name": "a pair"}, lone])
    yield call([lone, graph([3.5, 4.5], [], 3.0)])
    yield call([graph([1.5, 2.5, 3.5], [(0, 1)], 0.5), pair])
    yield call([pair, graph([1.5, 2.5], [(1, 1), (0, 1), (0, 1), (0, 0)], 0.5)])
    yield call([random_graph(rng, nodes, 4, 1) for nodes in (300, 2)])


@exercise.cases("real molecules", weight=1)
def real(rng: random.Random) -> Iterator[Call]:
    yield call(rng.sample(_molecules(), 130))


@cache
def _molecules() -> list[Graph]:
    return data.molecules()


def _graphs(sizes: str) -> str:
    return (
        'batch = [{"x": torch.ones(n, 4), "edge_index": torch.arange(n).repeat(2, 1), "y": 0.5}\n'
        f"         for n in {sizes}]"
    )


_BYTES_A_NODE = 4 * 4 + 2 * 8 + 8

MANY = Workload(
    "256 graphs of 1 to 4 nodes",
    _graphs("[1, 2, 3, 4] * 64"),
    size=256,
    result_bytes=_BYTES_A_NODE * 640 + 12 * 256 + 8,
    condition="there are many graphs",
    counts_numbers=False,
)
LARGE = Workload(
    "8 graphs of 500 to 850 nodes",
    _graphs("range(500, 900, 50)"),
    size=8,
    result_bytes=_BYTES_A_NODE * 5400 + 12 * 8 + 8,
    condition="the graphs are large",
)
add_budget(
    exercise,
    5,
    "It keeps to the budget, with a fixed number of operations however large the batch is.",
    (MANY, LARGE),
    operations_a_sample=0,
    times_the_result=20,
)


@exercise.also_right
def in_one_pass(batch: list[Graph]) -> Batch:
    xs, edge_lists, edge_counts, targets, starts = [], [], [], [], [0]
    for sample in batch:
        x = sample["x"]
        edges = sample["edge_index"]
        xs.append(x)
        edge_lists.append(edges.t())
        edge_counts.append(len(edges[0]))
        targets.append(sample["y"])
        starts.append(starts[-1] + len(x))
    ptr = torch.tensor(starts)
    owner = torch.repeat_interleave(torch.tensor(edge_counts))
    return {
        "y": torch.tensor(targets),
        "ptr": ptr,
        "batch": torch.bucketize(torch.arange(starts[-1]), ptr, right=True) - 1,
        "edge_index": (torch.cat(edge_lists) + ptr[owner, None]).t(),
        "x": torch.vstack(xs),
    }


@exercise.also_right
def in_numpy(batch: list[Graph]) -> Batch:
    nodes = np.array([len(sample["x"]) for sample in batch])
    edges = [sample["edge_index"].numpy() for sample in batch]
    ptr = np.concatenate([[0], np.cumsum(nodes)]).astype(np.int64)
    arrays = {
        "x": np.concatenate([sample["x"] for sample in batch]),
        "edge_index": np.concatenate(edges, 1) + np.repeat(ptr[:-1], [e.shape[1] for e in edges]),
        "batch": np.repeat(np.arange(len(batch), dtype=np.int64), nodes),
        "ptr": ptr,
        "y": np.array([sample["y"] for sample in batch], dtype=np.float32),
    }
    return {key: torch.from_numpy(array) for key, array in arrays.items()}


add_costs_of_many(exercise, MANY)
slow = partial(over_budget, exercise)
slow(
    "torch-loop-over-graphs",
    "The number of torch operations grows with the batch, as when something is added, made or read "
    "once for each graph. Could you join first, and let `repeat_interleave` spread one value a "
    "graph over its nodes or edges?",
    "no-work",
    "torch_operations",
    MANY,
)
slow(
    "numpy-loop-over-graphs",
    "The number of NumPy operations grows with the batch, so the loop has only moved to another "
    "library. Could you join first, and then work on the whole batch at once?",
    "no-work",
    "numpy_operations",
    MANY,
)
slow(
    "through-python-lists",
    "Something as long as the nodes or edges passes through a Python list, so each of its numbers "
    "is converted by itself. Which operation repeats a value?",
    "misses",
    "numbers",
    LARGE,
)
slow(
    "python-loop-over-nodes-or-edges",
    "With large graphs, too many lines of Python run, as when a loop visits each node or edge. Can "
    "you read only the sizes in Python?",
    "no-work",
    "lines",
    LARGE,
)
exercise.shares(
    "slip",
    common.as_float64("y", name="targets-in-float64"),
    common.left_as_list("ptr"),
    common.left_as_list("y"),
)


def shifted_by(name: str, explanation: str, offsets: Callable[[list[Graph]], Tensor]) -> None:
    @exercise.edit(name, explanation, "misses")
    def change(_: Named, given: Named) -> Named:
        return {"edge_index": shifted(given["batch"], offsets(given["batch"]))}


shifted_by(
    "edges-not-shifted",
    "The edges keep their own graph's numbers, so they all point at the first nodes of the batch. "
    "How many nodes come before each graph?",
    lambda batch: 0 * node_counts(batch),
)
shifted_by(
    "offset-includes-own-nodes",
    "Each graph's edges are shifted past its own nodes too. A `cumsum` counts up to and including "
    "each graph. What should the first graph's offset be?",
    lambda batch: node_counts(batch).cumsum(0),
)
shifted_by(
    "offset-counts-edges",
    "The edges are shifted by the number of edges before them. What do the numbers in "
    "`edge_index` stand for?",
    lambda batch: edge_counts(batch).cumsum(0) - edge_counts(batch),
)
shifted_by(
    "offset-not-cumulative",
    "Each graph's edges are shifted by the size of the one graph before it. How many nodes come "
    "before the third graph?",
    lambda batch: torch.cat([torch.tensor([0]), node_counts(batch)[:-1]]),
)


@exercise.edit(
    "ptr-lacks-its-end",
    "`ptr` has one entry for each graph, and the contract asks for one more. Where does the last "
    "graph end?",
    "slip",
)
def short_ptr(fields: Named, _: Named) -> Named:
    return {"ptr": fields["ptr"][:-1]}


@exercise.edit(
    "ptr-lacks-its-start",
    "`ptr` says where each graph ends, and lacks its first entry. How many nodes come before "
    "graph 0?",
    "slip",
)
def late_ptr(fields: Named, _: Named) -> Named:
    return {"ptr": fields["ptr"][1:]}
