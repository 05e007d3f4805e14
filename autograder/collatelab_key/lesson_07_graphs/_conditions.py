"""What can be special about a list of graphs, and how to take each such thing out."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from collatelab.exercise import Exercise, Named
from collatelab_key.lesson_07_graphs._graphs import Graph


class Condition(NamedTuple):
    words: str
    has: Callable[[Any], Any]  # of one sample
    cured: Callable[[Any], Any]
    among: slice = slice(None)

    def add_to(
        self,
        exercise: Exercise,
        samples_of: Callable[[Named], list[Any]] = lambda given: given["batch"],
        arguments_for: Callable[[list[Any]], Named] = lambda samples: {"batch": samples},
    ) -> None:
        def holds(given: Named) -> bool:
            return any(map(self.has, samples_of(given)[self.among]))

        def without(given: Named) -> list[Named]:
            samples = list(samples_of(given))
            samples[self.among] = [self.cured(s) if self.has(s) else s for s in samples[self.among]]
            return [arguments_for(samples)]

        exercise.feature(self.words, holds, without)


def _edges(graph: Graph) -> list[tuple[int, int]]:
    return list(zip(*graph["edge_index"].tolist()))


def _with_edges(graph: Graph, edges: list[tuple[int, int]]) -> Graph:
    return graph | {"edge_index": torch.tensor(edges).long().reshape(-1, 2).T.contiguous()}


def _isolated(graph: Graph) -> list[int]:
    return sorted({*range(len(graph["x"]))} - {*graph["edge_index"].flatten().tolist()})


def _with_ends_joined(graph: Graph) -> Graph:
    return _with_edges(graph, [*_edges(graph), (0, len(graph["x"]) - 1)])


OF_EDGES = [
    Condition(
        "a graph with no edges comes before another",
        lambda graph: not _edges(graph),
        _with_ends_joined,
        slice(-1),
    ),
    Condition(
        "the last graph has no edges",
        lambda graph: not _edges(graph),
        _with_ends_joined,
        slice(-1, None),
    ),
    Condition("a graph has no edges", lambda graph: not _edges(graph), _with_ends_joined),
    Condition(
        "a graph that ends in an isolated node comes before another",
        lambda graph: len(graph["x"]) - 1 in _isolated(graph),
        _with_ends_joined,
        slice(-1),
    ),
    Condition(
        "a graph has edges, and none touches its first node",
        lambda graph: _edges(graph) and 0 in _isolated(graph),
        _with_ends_joined,
    ),
    Condition(
        "a graph has an isolated node",
        _isolated,
        lambda graph: _with_edges(graph, _edges(graph) + [(0, n) for n in _isolated(graph)]),
    ),
    Condition(
        "an edge is repeated",
        lambda graph: len(set(_edges(graph))) < len(_edges(graph)),
        lambda graph: _with_edges(graph, list(dict.fromkeys(_edges(graph)))),
    ),
    Condition(
        "an edge goes from a node to itself",
        lambda graph: any(a == b for a, b in _edges(graph)),
        lambda graph: _with_edges(graph, [(a, b) for a, b in _edges(graph) if a != b]),
    ),
    Condition(
        "a graph's edges are not in sorted order",
        lambda graph: _edges(graph) != sorted(_edges(graph)),
        lambda graph: _with_edges(graph, sorted(_edges(graph))),
    ),
]
