"""Graphs: as a list, padded and dense, or joined into one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from collatelab.learn.drawing import canvas
from collatelab.learn.drawing.fields import (
    Fields,
    as_tensor,
    find_mask,
    is_integer,
    is_unnamed,
    samples_of,
    take_details,
    titles,
    vector,
)
from collatelab.learn.drawing.layout import place_nodes
from collatelab.learn.drawing.tree import heading
from collatelab.learn.drawing.view import Options, View, counted, cut_note, name_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_NUMBERED_NODES = 60
MAX_EDGES = 3000
COLUMNS = 4


@dataclass
class _Joined:
    """Graphs as one: each node's graph (-1 if it is not shown) and text, and the edges."""

    owner: np.ndarray
    texts: list[str]
    edges: np.ndarray

    def summary(self, graph: int) -> str:
        inside = self.owner == graph
        edges = int(inside[self.edges[0]].sum())
        return f"{counted(int(inside.sum()), 'node')}, {counted(edges, 'edge')}"


def graph_views(fields: Fields, options: Options) -> list[View]:
    view = _sparse(fields, options) if "edge_index" in fields else _dense(fields, options)
    return [view] if view else []


def _node_texts(x: torch.Tensor, names: Any) -> list[str]:
    """A node's number, or the name of its first feature that is set."""
    if names is None or x.ndim != 2 or not 0 < len(names) <= x.shape[1]:
        return [str(index) for index in range(len(x))]
    return [name_of(names, kind) or "" for kind in x[:, : len(names)].float().argmax(1).tolist()]


def _captions(fields: Fields, size: int, shown: int, options: Options) -> list[str]:
    # Here `names` are those of the nodes' features, and say nothing of a graph's label.
    return titles(take_details(fields, size, shown, replace(options, names=None)), shown)


def _sparse(fields: Fields, options: Options) -> View | None:
    listed = isinstance(fields["edge_index"], list | tuple)
    x, edge_index = fields.get("x"), fields["edge_index"]
    xs, edges = (samples_of(v if listed else [v], options.limit) for v in (x, edge_index))
    if not xs or len(xs) != len(edges) or xs[0].ndim == 0:
        return None
    if any(e.ndim != 2 or len(e) != 2 or not is_integer(e) for e in edges):
        return None
    title = f"{heading('x', fields.pop('x'))}, {heading('edge_index', fields.pop('edge_index'))}"
    owner = np.repeat(np.arange(len(xs)), [len(part) for part in xs])
    size = len(edge_index) if listed else 1
    batch = None if listed else vector(fields.get("batch"), len(owner))
    if batch is not None and is_integer(batch) and len(owner) and batch.long().min() >= 0:
        del fields["batch"]
        owner = batch.long().numpy()
        size = int(owner.max()) + 1

    kept, stray = [], 0
    for part, nodes, offset in zip(edges, xs, accumulate(map(len, xs), initial=0)):
        valid = ((part.long() >= 0) & (part.long() < len(nodes))).all(0)
        stray += int((~valid).sum())
        kept.append(part.long()[:, valid].numpy() + offset)
    shown = min(size, options.limit)
    texts = [text for part in xs for text in _node_texts(part, options.names)]
    joined = _Joined(np.where(owner < shown, owner, -1), texts, np.hstack(kept))
    notes = cut_note(shown, size, "graph") + _edge_notes(joined)
    if crossing := int((owner[joined.edges[0]] != owner[joined.edges[1]]).sum()):
        notes.append(f"Dashed: {counted(crossing, 'edge')} from one graph to another.")
    if stray:
        notes.append(f"Not drawn: {counted(stray, 'edge')} to a node that does not exist.")
    if size == 1 and not listed and batch is None:
        scalars = {k: [v] for k, v in fields.items() if isinstance(v, str | int | float)}
        for key in scalars:
            del fields[key]
        fields = scalars
    captions = _captions(fields, size, shown, options)

    def draw(figure: Figure) -> None:
        columns, side = min(shown, COLUMNS), 2.6 if shown > 1 else 3.6
        rows = -(-shown // columns)
        (axes,) = canvas.panels(figure, 1, 1, (side * columns, side * 1.15 * rows))
        centres = np.array([(2.5 * (g % columns), -2.9 * (g // columns)) for g in range(shown)])
        _draw_joined(axes, joined, centres)
        for graph, (left, top) in enumerate(centres):
            text = canvas.wrap(captions[graph], f"graph {graph}: {joined.summary(graph)}")
            axes.text(left, top + 1.2, text, ha="center", va="bottom")

    return canvas.picture(title, notes, _alt(joined, captions), draw)


def _dense_keys(fields: Fields, limit: int) -> tuple[str, str] | None:
    """The names of the node features and of the adjacency matrices."""
    for key in fields:
        matrices = samples_of(fields[key], limit)
        square = all(m.ndim == 2 and len(m) == m.shape[1] > 0 for m in matrices)
        if not (matrices and square and (key.startswith("adj") or key == "[1]")):
            continue
        for other in ("x", "features", "[0]"):
            features = samples_of(fields.get(other), limit)
            if [(f.ndim, f.shape[:1]) for f in features] == [(2, m.shape[:1]) for m in matrices]:
                is_mask = is_unnamed(key) and matrices[0].dtype == torch.bool
                return None if is_mask else (other, key)
    return None


def _dense(fields: Fields, options: Options) -> View | None:
    if not (keys := _dense_keys(fields, options.limit)):
        return None
    title = ", ".join(heading(key, fields[key]) for key in keys)
    size, stacked = len(fields[keys[1]]), as_tensor(fields[keys[1]])
    xs, matrices = (samples_of(fields.pop(key), options.limit) for key in keys)
    shown = len(xs)
    masks = [np.ones(len(x), bool) for x in xs]
    notes = cut_note(shown, size, "graph")
    if stacked is not None and (told := find_mask(fields, stacked.shape[:2])):
        del fields[told[0]]
        masks = list(told[1][:shown].numpy())
        share = 1 - (told[1].sum(1) ** 2).sum() / stacked.numel()
        notes.insert(0, f"Hatched: padding, {share:.0%} of the adjacency matrices.")
    arrays = [matrix.float().numpy() for matrix in matrices]
    offsets = accumulate(map(len, xs), initial=0)
    joined = _Joined(
        np.concatenate([np.where(mask, graph, -1) for graph, mask in enumerate(masks)]),
        [text for x in xs for text in _node_texts(x, options.names)],
        np.hstack([np.stack(array.nonzero()) + offset for array, offset in zip(arrays, offsets)]),
    )
    captions = _captions(fields, size, shown, options)

    def draw(figure: Figure) -> None:
        columns = min(shown, COLUMNS)
        rows = 2 * -(-shown // columns)
        figure.set_size_inches(2.5 * columns, 2.3 * rows)
        low, high = canvas.value_range([np.zeros(1), *arrays])
        for graph, (array, mask) in enumerate(zip(arrays, masks)):
            place = 2 * columns * (graph // columns) + graph % columns + 1
            above, below = (figure.add_subplot(rows, columns, place + n) for n in (0, columns))
            alone = _Joined(np.where(joined.owner == graph, 0, -1), joined.texts, joined.edges)
            _draw_joined(above, alone, np.zeros((1, 2)))
            canvas.set_title(above, captions[graph], f"graph {graph}: {joined.summary(graph)}")
            below.imshow(array, "Blues", vmin=low, vmax=high, extent=canvas.edges_of(array))
            canvas.hatch_padding(below, mask[:, None] & mask)
            canvas.write_numbers(below, array)
            canvas.whole_ticks(below)

    return canvas.picture(title, notes + _edge_notes(joined), _alt(joined, captions), draw)


def _alt(joined: _Joined, captions: list[str]) -> str:
    return "\n".join(
        f"Graph {graph}: " + ", ".join(filter(None, [joined.summary(graph), caption]))
        for graph, caption in enumerate(captions)
    )


def _edge_notes(joined: _Joined) -> list[str]:
    shown = int((joined.owner[joined.edges] >= 0).all(0).sum())
    return ["A line without an arrow is an edge each way.", *cut_note(MAX_EDGES, shown, "edge")]


def _draw_joined(axes: Axes, joined: _Joined, centres: np.ndarray) -> None:
    from matplotlib.collections import LineCollection

    owner = joined.owner
    edges = joined.edges[:, (owner[joined.edges] >= 0).all(0)]
    points = np.zeros((len(owner), 2))
    for graph, centre in enumerate(centres):
        nodes = np.flatnonzero(owner == graph)
        own = np.searchsorted(nodes, edges[:, (owner[edges] == graph).all(0)])
        points[nodes] = place_nodes(len(nodes), own) + centre
        few = len(nodes) <= MAX_NUMBERED_NODES
        area = 170 if len(nodes) <= 12 else 110 if few else 8
        colour = canvas.COLOURS[graph % 5]
        x, y = points.T
        axes.scatter(x[nodes], y[nodes], s=area, color=colour, edgecolors="white", zorder=2)
        for node in nodes if few else []:
            axes.text(
                x[node], y[node], joined.texts[node], size=6.5, ha="center", va="center_baseline"
            )

    pairs = set(map(tuple, edges.T.tolist()))
    drawn = edges[:, :MAX_EDGES]
    crossing = owner[drawn[0]] != owner[drawn[1]]
    for chosen, colour, style in [(~crossing, "#444", "-"), (crossing, "#D55E00", "--")]:
        lines = list(points[drawn[:, chosen].T])
        axes.add_collection(LineCollection(lines, colors=colour, linestyles=style, lw=1, zorder=1))
    one_way = np.array([p for p in drawn.T.tolist() if tuple(p[::-1]) not in pairs], int)
    if len(one_way):
        start, end = points[one_way.T]
        arrows: dict[str, Any] = {
            "angles": "xy",
            "scale_units": "xy",
            "scale": 1,
            "units": "dots",
            "width": 1,
        }
        arrows["headaxislength"] = 8
        heads = 0.15 * (end - start) / np.linalg.norm(end - start, axis=1, keepdims=True)
        middles = (start + end) / 2
        axes.quiver(*middles.T, *heads.T, pivot="mid", headwidth=9, headlength=9, **arrows)
    loops = points[drawn[0, drawn[0] == drawn[1]]] + (0, 0.12)
    axes.scatter(loops[:, 0], loops[:, 1], s=200, facecolors="none", edgecolors="#444", zorder=1)
    low, high = centres.min(0) - 1.2, centres.max(0) + 1.2
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    axes.set_axis_off()
