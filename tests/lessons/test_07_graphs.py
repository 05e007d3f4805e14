"""The references of lesson 07 against PyTorch Geometric."""

import random

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Batch, Data
from torch_geometric.nn import global_mean_pool
from torch_geometric.utils import to_dense_adj, to_dense_batch

from collatelab_key.lesson_07_graphs import (
    dense_graph_collate,
    graph_collate,
    graph_list_collate,
    graph_mean_pool,
    unbatch_graphs,
)
from collatelab_key.lesson_07_graphs._graphs import graphs, odd_batches, random_graphs, real_graphs
from support.wrong_answers import is_in_band, verdict

RNG = random.Random(0)
BATCHES = [real_graphs(RNG, 64), random_graphs(RNG, 5, 3), *odd_batches(RNG)]
every_batch = pytest.mark.parametrize("samples", BATCHES)


def pyg_batch(samples):
    return Batch.from_data_list([Data(**sample) for sample in samples])


def with_matrices(samples):
    made = []
    for label, sample in enumerate(samples):
        size, edges = len(sample["x"]), sample["edge_index"]
        adj = torch.zeros(size, size).index_put(tuple(edges), torch.tensor(1.0), accumulate=True)
        made.append((sample["x"], adj, label))
    return made


@every_batch
def test_the_joined_graph_equals_pygs_batch(samples):
    assert_close(graph_collate.reference(samples), pyg_batch(samples).to_dict(), rtol=0, atol=0)


@every_batch
def test_the_dense_batch_equals_pygs(samples):
    theirs = pyg_batch(samples)
    x, mask = to_dense_batch(theirs.x, theirs.batch)
    adj = to_dense_adj(theirs.edge_index, theirs.batch)
    want = {"x": x, "adj": adj, "mask": mask, "label": torch.arange(len(samples))}
    assert_close(dense_graph_collate.reference(with_matrices(samples)), want, rtol=0, atol=0)


@every_batch
def test_pooling_equals_pygs(samples):
    theirs = pyg_batch(samples)
    want = global_mean_pool(theirs.x, theirs.batch)
    assert_close(graph_mean_pool.reference(theirs.x, theirs.batch), want)


@every_batch
def test_unbatching_pygs_batch_gives_the_samples(samples):
    assert_close(unbatch_graphs.reference(pyg_batch(samples).to_dict()), samples, rtol=1e-6, atol=0)


def test_lists_hold_the_samples_own_tensors():
    samples = with_matrices(BATCHES[1])
    features, adjacencies, labels = graph_list_collate.reference(samples)
    assert_close(list(zip(features, adjacencies, labels.tolist())), samples)


@pytest.mark.parametrize(
    ("sizes", "want"), [([2, 3, 4], [[0, 2, 5], [1, 3, 6]]), ([3, 2], [[0, 3], [1, 4]])]
)
def test_offsets_are_the_running_total_of_all_nodes(sizes, want):
    joined = graph_collate.reference(graphs(*[(size, [(0, 1)]) for size in sizes]))
    assert joined["edge_index"].tolist() == want


def test_a_last_graph_without_edges_comes_back():
    _, last = unbatch_graphs.reference(graph_collate.reference(graphs((2, [(0, 1)]), (1, []))))
    assert last["edge_index"].shape == (2, 0)


GRAPH_COLLATE = """\
def graph_collate(batch):
    sizes = torch.tensor([len(graph["x"]) for graph in batch])
    edges, offset = [], 0
    for graph in batch:
        edges.append(graph["edge_index"] + offset)
        {advance}
    return dict(
        x=torch.{join}([graph["x"] for graph in batch]),
        edge_index=torch.cat(edges, 1),
        batch=torch.repeat_interleave(sizes),
        ptr=F.pad(sizes.cumsum(0), (1, 0)){ptr},
        y=torch.tensor([graph["y"] for graph in batch]),
    )
"""


def collated(advance='offset += len(graph["x"])', join="cat", ptr=""):
    return verdict("graph_collate", GRAPH_COLLATE.format(advance=advance, join=join, ptr=ptr))


def test_edges_that_are_never_shifted_earn_at_most_two_fifths():
    result = collated("pass")
    assert result.mistakes == ["edges-not-shifted"]
    assert 0 < result.score <= 0.4 * result.max_score + 1e-9


def test_an_offset_skipped_for_a_graph_with_no_edges_gets_its_condition():
    result = collated('if graph["edge_index"].numel(): offset += len(graph["x"])')
    assert result.mistakes == ["offset-skips-edgeless-graphs"]
    assert "a graph with no edges comes before another" in result.condition
    assert is_in_band(result, "slip")


def test_two_slips_in_graph_collate_get_both_names():
    result = collated('offset = len(graph["x"])', ptr="[:-1]")
    assert result.mistakes == ["offset-not-cumulative", "ptr-without-the-total"]


def test_a_graph_that_is_dropped_is_not_taken_for_a_skipped_offset():
    code = GRAPH_COLLATE.format(advance='offset += len(graph["x"])', join="cat", ptr="")
    dropping = '    batch = [graph for graph in batch if graph["edge_index"].numel()]\n    sizes ='
    result = verdict("graph_collate", code.replace("    sizes =", dropping))
    assert result.mistakes == ["edgeless-graphs-dropped"]


def test_stacked_nodes_are_named():
    assert collated(join="stack").mistakes == ["nodes-stacked"]


@pytest.mark.parametrize(
    ("returned", "mistake", "band"),
    [
        ("adjs, xs, torch.tensor(labels)", "fields-swapped", "slip"),
        ("torch.tensor(labels), adjs, xs", "results-swapped", "slip"),
        ("torch.stack(xs), torch.stack(adjs), torch.tensor(labels)", "graphs-stacked", "no-work"),
        ("torch.stack(xs), adjs, torch.tensor(labels)", "features-stacked", "no-work"),
        ("xs, torch.stack(adjs), torch.tensor(labels)", "stack-needs-one-shape", "no-work"),
        ("xs, adjs, torch.stack(labels)", "stack-needs-tensors", "no-work"),
    ],
)
def test_swapped_and_stacked_lists_are_named(returned, mistake, band):
    code = "def graph_list_collate(batch):\n    xs, adjs, labels = zip(*batch)\n    return "
    result = verdict("graph_list_collate", code + returned)
    assert result.mistake == mistake
    assert is_in_band(result, band)


def test_a_dense_batch_that_is_stacked_without_padding_is_told_so():
    code = "def dense_graph_collate(batch):\n    return {'x': torch.stack([s[0] for s in batch])}"
    result = verdict("dense_graph_collate", code)
    assert "`torch.stack`" in result.message
    assert result.mistakes and is_in_band(result, "no-work")


@pytest.mark.parametrize(
    ("shift", "more", "band"),
    [("start", "", "slip"), ("start", "y=0.0", "slip"), ("0", "y=y", "misses")],
)
def test_unbatching_is_scored_by_its_nodes_and_edges(shift, more, band):
    code = f"""def unbatch_graphs(joined):
    edges, ptr = joined["edge_index"], joined["ptr"].tolist()
    owner = joined["batch"][edges[0]]
    return [
        dict(x=joined["x"][start:end], edge_index=edges[:, owner == i] - {shift}, {more})
        for i, (start, end, y) in enumerate(zip(ptr, ptr[1:], joined["y"].tolist()))
    ]
"""
    assert verdict("unbatch_graphs", code).band == band
