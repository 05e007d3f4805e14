"""Graphs: sort, cut, and join into one large graph."""

import random
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from collatelab.course.exams.family import (
    Contract,
    Demand,
    Family,
    Fields,
    Parameter,
    Samples,
    Slip,
    Task,
)
from collatelab_key.exams import common
from collatelab_key.exams.common import LARGE, integers

LIMIT = common.limit("nodes", 3, 4, 5)
ORDER = common.Order("x", "nodes")
LAYOUT = Parameter(
    "layout", {"columns": "column", "rows": "row"}, "other-layout", "each edge is a {}"
)
DIRECTION = Parameter(
    "direction",
    {"source": "its source, then its target", "target": "its target, then its source"},
    "edges-the-other-way-round",
    "an edge gives {}",
)
BOUNDS = Parameter(
    "bounds",
    {"starts": "the number of its first node", "ends": "one more than the number of its last node"},
    "other-boundaries",
    "a graph's boundary is {}",
)

Edges = list[tuple[int, int]]


def reference(contract: Contract, batch: Samples, shifted: bool = True) -> Fields:
    batch = ORDER.apply(contract, batch)
    nodes: list[np.ndarray] = []
    edges, owners, bounds = [], [], []
    for position, sample in enumerate(batch):
        kept = list(range(len(sample["x"])))
        while len(kept) > contract["limit"]:
            kept.pop(-1 if contract["keep"] == "first" else 0)
        start = len(nodes)
        numbers = {old: new for new, old in enumerate(kept, start if shifted else 0)}
        for source, target in sample["edge_index"].T.tolist():
            if source in numbers and target in numbers:
                pair = [numbers[source], numbers[target]]
                edges.append(pair if contract["direction"] == "source" else pair[::-1])
        nodes += [sample["x"][node] for node in kept]
        owners += [position] * len(kept)
        bounds.append(start if contract["bounds"] == "starts" else len(nodes))
    pairs = integers(edges).reshape(-1, 2)
    laid_out = pairs.T if contract["layout"] == "columns" else pairs
    labels = common.labels_of(contract, batch)
    return np.stack(nodes), laid_out, integers(owners), integers(bounds), labels


def task(contract: Contract) -> Task:
    limit, keep = contract["limit"], contract["keep"]
    shape = "[2, E]" if contract["layout"] == "columns" else "[E, 2]"
    table = common.table(
        contract,
        ("float32", "[N, F]", "the kept nodes' features"),
        ("int64", shape, f"one edge in each {LAYOUT.words(contract)}: {DIRECTION.words(contract)}"),
        ("int64", "[N]", "for each node, its graph's place in the sorted order, from 0"),
        ("int64", "[B]", f"for each graph, {BOUNDS.words(contract)}"),
        ("int64", "[B]", f"each label, or {contract['ignore']} where it is `None`"),
    )
    prose = f"""\
Write `collate_graphs(batch)`, which sorts and truncates graphs, and joins them into one.

- **Takes** a list of `B` samples, one or more, each
  `{{"x": Tensor, "edge_index": Tensor, "label": int or None, "priority": int}}`. `x` is `float32`
  `[N_i, F]`, a row for each node, with `N_i` at least 1 and one `F` for all. `edge_index` is
  `int64` `[2, E_i]`, with sources in row 0 and targets in row 1, as row numbers of that sample's
  `x`. `E_i` may be 0. Labels and priorities may be 0, negative, or as large as `2**53 - 1`.
  Features and labels arrive exactly as they were.
{ORDER.prose(contract)}
- **Truncation.** A graph of more than {limit} nodes keeps only its {keep} {limit}, in their order,
  and loses each edge that touches a lost node. All other edges stay, in their order, duplicates
  and self-loops included. A node needs no edges to stay.
- **Joining.** The `N` kept nodes are numbered from 0, graph after graph. The `E` kept edges come
  graph after graph too, and use those new numbers. `E` may be 0.
- **Returns** a dict of tensors, with exactly the keys in the table.
{common.NO_SIDE_EFFECTS}

{table}

{common.LAST_LINE}"""

    kept = f"[:{limit}]" if keep == "first" else f"[-{limit}:]"
    flip = ".flip(0)" if contract["direction"] == "target" else ""
    turn = ".T" if contract["layout"] == "rows" else ""
    result = common.returning(
        contract,
        "torch.cat(nodes)",
        f"torch.cat(edges, dim=1){flip}{turn}",
        "torch.arange(len(batch)).repeat_interleave(counts)",
        "counts.cumsum(0)" + (" - counts" if contract["bounds"] == "starts" else ""),
        "torch.tensor(labels)",
    )
    solution = f"""\
batch = {ORDER.code(contract)}
nodes, edges, offset = [], [], 0
for sample in batch:
    kept = torch.arange(len(sample["x"])){kept}
    survives = torch.isin(sample["edge_index"], kept).all(dim=0)
    nodes.append(sample["x"][kept])
    edges.append(sample["edge_index"][:, survives] - kept[0] + offset)
    offset += len(kept)
counts = torch.tensor([len(x) for x in nodes])
labels = {common.labels_code(contract)}
{result}"""
    hints = [
        ORDER.hint(contract),
        f"A graph keeps the nodes `kept = torch.arange(len(x)){kept}`. An edge stays if both its "
        "ends are among them: `torch.isin(edge_index, kept).all(dim=0)`.",
        "A kept edge's new numbers are its old ones, less `kept[0]`, plus the count of nodes "
        f"kept from earlier graphs. Join them: `torch.cat(edges, dim=1){flip}{turn}`. "
        "`repeat_interleave` and `cumsum` give the next two fields from the counts.",
    ]
    why = (
        "The offset counts the nodes that were kept, not those that came in or those that edges "
        "mention. Each step makes a new tensor, so the samples' own edges are never shifted."
    )
    return Task(prose, solution, hints, why)


def sample(x: list[float], edges: Edges, label: int | None, priority: int) -> dict[str, Any]:
    features = np.array(x, dtype=np.float32).reshape(len(x), -1)
    edge_index = integers(edges).reshape(-1, 2).T
    return {"x": features, "edge_index": edge_index, "label": label, "priority": priority}


def path(first: int, size: int, label: int | None, priority: int) -> dict[str, Any]:
    edges = [(node, node + 1) for node in range(size - 1)]
    return sample([first + node + 0.5 for node in range(size)], edges, label, priority)


def any_sample(rng: random.Random, size: int) -> dict[str, Any]:
    pairs = [(a, b) for a in range(size) for b in range(size) if a != b]
    x: list[Any] = [[rng.randrange(1000) / 4 for _ in range(3)] for _ in range(size)]
    return sample(x, rng.sample(pairs, min(len(pairs), 2 * size)), rng.randint(1, 99), 0)


def basics(rng: random.Random) -> Iterator[Samples]:
    yield [path(0, 3, 1, 4), path(10, 6, 2, 1), path(20, 2, None, 6)]
    yield [path(30, 3, 5, 4), path(40, 6, None, 1), path(50, 2, 3, 6)]
    for sizes in ([2, 3, 7], [2, 3, 4, 5, 8]):
        yield common.unsorted(rng, sizes, partial(any_sample, rng))
    # Under every contract, a graph that is cut comes before another.
    yield [path(0, 7, 1, 2), path(10, 6, 2, 1)]


def ties(rng: random.Random) -> Iterator[Samples]:
    yield [path(10, 2, 2, 3), path(20, 2, 1, 3), path(0, 2, 3, 3)]
    yield [path(0, 7, 1, 2), path(10, 8, 2, 1), path(20, 6, 3, 2)]
    yield common.crowd(rng, [2, 3, 6, 7], partial(any_sample, rng))


def values(rng: random.Random) -> Iterator[Samples]:
    loops = [(1, 1), (1, 0), (0, 1), (1, 0), (0, 0)]
    yield [sample([0, -0.1], loops, 4, 1), sample([1, 0, 0], [(1, 0)], 2, 2)]
    yield [path(0, 2, 0, 0), path(10, 3, -1, -3), path(20, 4, -100, 2)]
    yield [path(0, 2, LARGE, LARGE), path(10, 3, None, LARGE - 1)]
    yield [path(0, 2, rng.randrange(2**40, LARGE), LARGE - 1), path(10, 3, 1, LARGE)]


def edge_cases(rng: random.Random) -> Iterator[Samples]:
    yield [path(0, 2, None, 1)]
    yield [path(0, 1, 3, 1), path(10, 3, 2, 2)]
    yield [sample([1, 2, 3], [(0, 1)], 1, 2), sample([4, 5, 6], [(1, 0)], 2, 1)]
    yield [sample([1, 2], [], None, 1), sample([3], [], None, 2)]
    yield [sample([1, 2, 3, 4, 5, 6], [(0, 5), (5, 0)], 1, 1)]
    yield [any_sample(rng, 2), any_sample(rng, 30) | {"priority": 1}]


def without_repeats(contract: Contract, batch: Samples) -> Fields:
    def simple(edge_index: np.ndarray) -> np.ndarray:
        return integers(list(dict.fromkeys(map(tuple, edge_index.T.tolist())))).reshape(-1, 2).T

    return reference(contract, [s | {"edge_index": simple(s["edge_index"])} for s in batch])


def whole_ptr(contract: Contract, batch: Samples) -> Fields:
    nodes, pairs, owners, ends, labels = reference(contract | {"bounds": "ends"}, batch)
    return nodes, pairs, owners, integers([0, *ends]), labels


family = Family(
    name="graphs",
    exercise="collate_graphs",
    points=10,
    minutes=25,
    parameters=[
        *(ORDER.parameter, LIMIT, common.keep("nodes")),
        *(LAYOUT, DIRECTION, BOUNDS, common.ignore("a missing label becomes")),
    ],
    key_names=[
        ("x", "edge_index", "batch", "bounds", "y"),
        ("nodes", "edges", "graph", "offsets", "labels"),
        ("features", "links", "owner", "marks", "targets"),
    ],
    task=task,
    reference=reference,
    example=[
        sample([1.5], [(0, 0)], 2, 5),
        sample([10, 11, 12, 13, 14, 15], [(0, 1), (2, 1), (0, 5), (3, 4), (5, 4)], None, 2),
        sample([20, 21], [(1, 0)], 6, 8),
    ],
    groups={
        "basics": (4, basics),
        "ties": (2, ties),
        "awkward values": (2, values),
        "edge cases": (2, edge_cases),
    },
    demands=[
        Demand("`{1}` holds the kept edges, in the nodes' new numbers.", (1,), is_point=True),
        Demand(
            "`{0}`, `{2}`, `{3}` and `{4}` follow the sorted graphs, after truncation.",
            (0, 2, 3, 4),
            is_point=True,
        ),
        common.TIES,
        Demand(
            "Duplicate edges and self-loops stay, and labels arrive exactly as they were.",
            groups=("awkward values",),
        ),
        Demand("A node needs no edges to stay, and a graph may have none.", groups=("edge cases",)),
    ],
    oddities=ORDER.oddities(),
    slips=[
        *ORDER.slips(reference, LIMIT),
        common.label_zero_ignored(reference),
        Slip(
            "edges-not-shifted",
            "Each graph's edges still count from 0, so they point at the batch's first nodes. Add "
            "the number of nodes that come before.",
            partial(reference, shifted=False),
            "misses",
        ),
        Slip(
            "duplicate-edges-dropped",
            "An edge that occurs twice comes back once. Only edges that touch a lost node may go.",
            without_repeats,
        ),
        Slip(
            "boundaries-as-ptr",
            "Your boundaries are `[B + 1]`, like PyG's `ptr`. Here each graph has one.",
            whole_ptr,
            is_convention=True,
        ),
    ],
)
