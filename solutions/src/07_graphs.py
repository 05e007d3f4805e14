# %% [markdown]
# # 07 · Graphs
#
# A molecule is not a sequence: its atoms have no order. Two molecules differ in their size, and in
# which atoms are joined. In this lesson you will batch them in three ways, and train a **graph
# neural network** (GNN) that predicts how well a molecule dissolves in water. By the end you can:
#
# - keep graphs as lists, or pad them into dense tensors with a mask;
# - join them into one large graph with no padding, as PyTorch Geometric does, and split it again;
# - measure the memory that each way takes, and how much faster batching is.
#
# **Time:** about 95 minutes, in two sittings. **You need:** padding and masks
# ([lesson 04](04_padding.ipynb)). You need no chemistry, and no exercise needs a graph library.
#
# Run each cell in turn with Shift+Enter. A cell that needs one of your answers waits for it. After
# a kernel restart, choose **Run > Run All Above Selected Cell**.

# %% setup=true
import time

import matplotlib.pyplot as plt
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from collatelab import audit, check, data, expect, fails, hint, predict, show, solution

# %% [markdown]
# ## Molecules will not stack
#
# A **graph** is a set of **nodes**, joined by **edges**. In a molecule, the nodes are the atoms (we leave
# out hydrogen) and the edges are the bonds. Each sample has:
#
# - `x`, `[N, F]`: a row of `F` features for each of its `N` nodes, such as which element it is;
# - `edge_index`, `[2, E]`: a column for each of its `E` edges. Row 0 has the edge's **source**
#   node, and row 1 its **target** node. A bond is two edges, one in each direction;
# - `y`: the number to predict, the logarithm of the molecule's measured solubility.

# %%
molecules = data.molecules()
show(molecules[:4], names=data.ELEMENTS)

with fails():
    next(iter(DataLoader(molecules, batch_size=4)))

# %% [markdown]
# Both `N` and `E` vary. Before we fix that, here are three tiny graphs to keep for the whole lesson.
# The middle one ends in an **isolated** node, which no edge touches. Each node has one feature.

# %%
toy = [
    {"x": torch.tensor([[1.0], [2.0]]), "edge_index": torch.tensor([[0, 1], [1, 0]]), "y": 0.5},
    {"x": torch.tensor([[3.0], [4.0], [5.0]]), "edge_index": torch.tensor([[0], [1]]), "y": -1.0},
    {"x": torch.tensor([[6.0], [7.0], [8.0], [9.0]]),
     "edge_index": torch.tensor([[0, 1, 1], [1, 2, 3]]), "y": 2.0},
]
show(toy)

# %% [markdown]
# Edges can also be written as an **adjacency matrix**, `adj [N, N]`, where `adj[i, j]` is 1 if an edge
# goes from node `i` to node `j`, and 0 if none does. (A **weighted** graph has other numbers in place of
# the 1.) Much code keeps a sample as `(features, adjacency, label)`, so we start there. Our label is 1
# for a molecule that dissolves fairly well.

# %%
def with_matrix(graph):
    adj = torch.zeros(len(graph["x"]), len(graph["x"]))
    adj[graph["edge_index"][0], graph["edge_index"][1]] = 1
    return graph["x"], adj, int(graph["y"] > -3)


triples = [with_matrix(molecule) for molecule in molecules]
print(with_matrix(toy[2])[1])

# %% [markdown]
# ## First way: do not stack
#
# A batch does not have to be a tensor. A loader yields whatever the collate function returns. So
# the simplest collate function only regroups, from a list of samples to a list for each field.
#
# ### Exercise 1: `graph_list_collate` (1 point, about 5 minutes)
#
# Write `graph_list_collate(batch)`, which regroups graphs into one list for each field.
#
# For example, `[(x0, adj0, 1), (x1, adj1, 0)]` gives `([x0, x1], [adj0, adj1], tensor([1, 0]))`.
#
# - **Takes** a list of `B` samples `(x, adj, label)`: node features `[N_i, F]`, an adjacency matrix
#   `[N_i, N_i]`, and an `int`.
# - **Returns** `(features, adjacencies, labels)`. The first two are lists (or tuples) of the
#   samples' tensors as they are, in their given order. `labels` is an `int64` tensor `[B]`.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `B` may be 1, but not 0.
# - The tensors keep their own dtypes. They are never stacked, even when the sizes agree.
# - Labels are exact, even one as large as `2**53 - 1`, which `float32` would round.
# - The list itself is an input, so do not sort it or change it.
#
# </details>

# %% answer="graph_list_collate"
def graph_list_collate(
    batch: list[tuple[Tensor, Tensor, int]],
) -> tuple[list[Tensor], list[Tensor], Tensor]:
    """Return (a list of features, a list of adjacency matrices, labels int64 [B])."""
    ### BEGIN SOLUTION
    features, adjacencies, labels = zip(*batch)
    return list(features), list(adjacencies), torch.tensor(labels)
    ### END SOLUTION


# %% example="graph_list_collate"
expect(
    graph_list_collate([(torch.ones(2, 3), torch.eye(2), 1),
                        (torch.ones(1, 3), torch.zeros(1, 1), 0)]),
    ([torch.ones(2, 3), torch.ones(1, 3)], [torch.eye(2), torch.zeros(1, 1)],
     torch.tensor([1, 0])),
)

# %%
# %%needs graph_list_collate
features, adjacencies, labels = next(
    iter(DataLoader(triples, batch_size=4, collate_fn=graph_list_collate))
)
print([list(x.shape) for x in features], [list(adj.shape) for adj in adjacencies], labels, sep="\n")

# %% [markdown]
# ## Second way: pad
#
# Lists have no padding, but the model must loop over them, one graph at a time. To process a whole
# batch at once, we can pad every graph with extra nodes, which have zeros for features and no
# edges. This is called a **dense** batch. The adjacency matrix has to grow in both of its
# dimensions.
#
# ### Exercise 2: `dense_graph_collate` (2 points, about 10 minutes)
#
# Write `dense_graph_collate(batch)`, which pads every graph to the same number of nodes, and
# returns a mask too.
#
# For example, graphs of 2 nodes and 1 node give the mask `[[True, True], [True, False]]`.
#
# - **Takes** a list of `B` samples `(x, adj, label)`: `float32` node features `[N_i, F]`, a
#   `float32` adjacency matrix `[N_i, N_i]`, and an `int`.
# - **Returns** a dict with exactly the keys in the table, and the samples in their given order. `N`
#   is the greatest `N_i`. Values and labels arrive exactly as they were.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# | Key | dtype | Shape | Holds |
# |---|---|---|---|
# | `"x"` | `float32` | `[B, N, F]` | each graph's features, then rows of zeros |
# | `"adj"` | `float32` | `[B, N, N]` | each matrix at the top left, with zeros elsewhere |
# | `"mask"` | `bool` | `[B, N]` | `True` on real nodes |
# | `"label"` | `int64` | `[B]` | the labels |
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `B` and `N_i` may be 1, but not 0.
# - `adj` may be weighted, and need not be symmetric.
# - A real node may be isolated, or have features that are all zeros.
#
# </details>

# %% answer="dense_graph_collate"
def dense_graph_collate(batch: list[tuple[Tensor, Tensor, int]]) -> dict[str, Tensor]:
    """Return {"x": [B, N, F], "adj": [B, N, N], "mask": [B, N], "label": [B]}."""
    ### BEGIN SOLUTION
    features, adjacencies, labels = zip(*batch)
    sizes = [len(x) for x in features]
    largest = max(sizes)
    grown = [
        F.pad(adj, (0, largest - size, 0, largest - size)) for adj, size in zip(adjacencies, sizes)
    ]
    return {
        "x": pad_sequence(list(features), batch_first=True),
        "adj": torch.stack(grown),
        "mask": torch.arange(largest) < torch.tensor(sizes)[:, None],
        "label": torch.tensor(labels),
    }
    ### END SOLUTION


# %% example="dense_graph_collate"
expect(
    dense_graph_collate([
        (torch.tensor([[1.0], [0.0]]), torch.tensor([[0.0, 0.5], [0.0, 0.0]]), 1),
        (torch.tensor([[3.0]]), torch.tensor([[2.0]]), 0),
    ]),
    {
        "x": torch.tensor([[[1.0], [0.0]], [[3.0], [0.0]]]),
        "adj": torch.tensor([[[0.0, 0.5], [0.0, 0.0]], [[2.0, 0.0], [0.0, 0.0]]]),
        "mask": torch.tensor([[True, True], [True, False]]),
        "label": torch.tensor([1, 0]),
    },
)

# %%
# %%needs dense_graph_collate
show(next(iter(DataLoader(triples, batch_size=4, collate_fn=dense_graph_collate))))

# %% [markdown]
# A graph with half the nodes of the largest fills only a quarter of its matrix. And even the real
# part is mostly zeros, because an atom has only a few bonds.
#
# ## Third way: one big graph
#
# A GNN works by **message passing**: each node adds up the vectors that arrive along its edges.
# Where there is no edge, nothing passes. So we can put our graphs side by side and treat them as
# one graph, whose pieces are not connected. This is called a **disjoint union**. It needs no
# padding and no loop.
#
# Let us try it on the toy graphs, by joining their nodes and joining their edges.

# %%
toy_x = torch.cat([graph["x"] for graph in toy])
toy_owner = torch.tensor([0, 0, 1, 1, 1, 2, 2, 2, 2])
show(
    {
        "x": toy_x,
        "edge_index": torch.cat([graph["edge_index"] for graph in toy], dim=1),
        "batch": toy_owner,
    }
)

# %% [markdown]
# There is no error, but the edges are in the wrong places. The nodes have new numbers, but every
# edge still counts from 0. Each graph's edges must be shifted by the number of nodes that come
# before it, its **offset**. Here the offsets are 0, 2 and 5.

# %%
toy_edges = torch.tensor([[0, 1, 2, 5, 6, 6], [1, 0, 3, 6, 7, 8]])
show({"x": toy_x, "edge_index": toy_edges, "batch": toy_owner})

# %% [markdown]
# Two more tensors record where the pieces are. `batch` gives each node's graph, like `toy_owner`
# above. `ptr` (short for pointer) lists the offsets, and then the total: `[0, 2, 5, 9]`. So graph
# `i` has the rows from `ptr[i]` up to `ptr[i + 1]`. The library **PyTorch Geometric** (PyG) uses
# this layout and these names.
#
# To find the offsets you need each graph's number of nodes. Some code reads that from the edges. Guess
# what this gives, put your guess in place of the `...`, and run the cell again.

# %%
predict("nodes-from-edges", 2)

# %% [markdown]
# Two tools will help: a cumulative sum (a running total), and a way to repeat each value a
# different number of times.

# %%
print(torch.tensor([3, 1, 2]).cumsum(0))
print(torch.tensor([70, 80, 90]).repeat_interleave(torch.tensor([3, 1, 2])))

# %% [markdown]
# ### Exercise 3: `graph_collate` (3 points, about 15 minutes)
#
# Write `graph_collate(batch)`, which joins graphs into one large graph, and renumbers their edges
# to match.
#
# For example, graphs of 2, 3 and 4 nodes, each with one edge from node 0 to node 1, give the
# `"edge_index"` `[[0, 2, 5], [1, 3, 6]]`.
#
# - **Takes** a list of `B` samples
#   `{"x": float32 [N_i, F], "edge_index": int64 [2, E_i], "y": float}`. Each column of `edge_index`
#   is one edge: its source node, then its target node.
# - **Returns** a dict with exactly the keys in the table, and the graphs in their given order. `ΣN`
#   is the total number of nodes, and `ΣE` of edges. Edges keep their order.
# - **No side effects:** do not mutate the inputs (the samples' edges too), keep nothing between
#   calls, and never change a result that you have already returned.
#
# | Key | dtype | Shape | Holds |
# |---|---|---|---|
# | `"x"` | `float32` | `[ΣN, F]` | every graph's nodes, one graph after another |
# | `"edge_index"` | `int64` | `[2, ΣE]` | every graph's edges, with `ptr[i]` added to those of graph `i` |
# | `"batch"` | `int64` | `[ΣN]` | for each node, the position of its graph in the list |
# | `"ptr"` | `int64` | `[B + 1]` | the number of nodes before each graph, and then `ΣN` |
# | `"y"` | `float32` | `[B]` | the `y` values |
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `B` and `N_i` may be 1, but not 0. `E_i` may be 0, and nodes may be isolated.
# - No edge is dropped: not a repeated one, and not a self-loop (an edge from a node to itself).
#
# </details>

# %% answer="graph_collate"
def graph_collate(batch: list[dict]) -> dict[str, Tensor]:
    """Return {"x": [ΣN, F], "edge_index": [2, ΣE], "batch": [ΣN], "ptr": [B + 1], "y": [B]}."""
    ### BEGIN SOLUTION
    sizes = torch.tensor([len(graph["x"]) for graph in batch])
    ptr = F.pad(sizes.cumsum(0), (1, 0))
    shifted = [graph["edge_index"] + offset for graph, offset in zip(batch, ptr.tolist())]
    return {
        "x": torch.cat([graph["x"] for graph in batch]),
        "edge_index": torch.cat(shifted, dim=1),
        "batch": torch.arange(len(batch)).repeat_interleave(sizes),
        "ptr": ptr,
        "y": torch.tensor([graph["y"] for graph in batch]),
    }
    ### END SOLUTION


# %% example="graph_collate"
expect(
    graph_collate([
        {"x": torch.ones(2, 1), "edge_index": torch.tensor([[0], [1]]), "y": 0.5},
        {"x": torch.ones(3, 1), "edge_index": torch.tensor([[0], [1]]), "y": -1.0},
        {"x": torch.ones(4, 1), "edge_index": torch.tensor([[0], [1]]), "y": 2.0},
    ]),
    {
        "x": torch.ones(9, 1),
        "edge_index": torch.tensor([[0, 2, 5], [1, 3, 6]]),
        "batch": torch.tensor([0, 0, 1, 1, 1, 2, 2, 2, 2]),
        "ptr": torch.tensor([0, 2, 5, 9]),
        "y": torch.tensor([0.5, -1.0, 2.0]),
    },
)

# %% [markdown]
# Is your batch really the same as PyG's? In PyG, a graph is a `Data` object, and PyG's own
# `DataLoader` joins graphs into a `Batch`. Let us run it on the same molecules as your function.
# This cell is skipped if PyG is not installed.

# %%
# %%requires torch_geometric
# %%needs graph_collate
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader as GraphLoader

pyg_graphs = [Data(x=m["x"], edge_index=m["edge_index"], y=m["y"]) for m in molecules[:32]]
pyg_batch = next(iter(GraphLoader(pyg_graphs, batch_size=32)))
print(pyg_batch)
for key, yours in graph_collate(molecules[:32]).items():
    print(f"{key:10} yours {list(yours.shape)!s:10} equal:", torch.equal(yours, pyg_batch[key]))

# %% [markdown]
# Now we can compare the memory of all three kinds of batch, on the same molecules.

# %%
# %%needs graph_list_collate dense_graph_collate graph_collate
def size_in_bytes(value):
    if isinstance(value, Tensor):
        return value.nbytes
    return sum(map(size_in_bytes, value.values() if isinstance(value, dict) else value))


kilobytes = {}
for name, dataset, collate in (("lists of matrices", triples, graph_list_collate),
                               ("dense", triples, dense_graph_collate),
                               ("one big graph", molecules, graph_collate)):
    loader = DataLoader(dataset, batch_size=64, drop_last=True, collate_fn=collate)
    kilobytes[name] = np.mean([size_in_bytes(batch) for batch in loader]) / 1000

figure, axes = plt.subplots(figsize=(7, 2), layout="constrained")
axes.bar_label(axes.barh(list(kilobytes), list(kilobytes.values())), fmt="%.0f kB", padding=3)
axes.invert_yaxis()
axes.margins(x=0.12)
axes.set(xlabel="mean size of a batch of 64 molecules (kB)")
show(
    figure,
    alt="Bars of the mean memory of a batch. The dense batch is much larger than the lists of "
    "matrices and the one big graph.",
)

# %% [markdown]
# The dense batch is by far the largest. The lists do well here only because molecules are small. A
# matrix grows with the square of the number of nodes, but `edge_index` grows only with the number
# of edges.
#
# _This is a good place to end the first sitting._
#
# ## From nodes back to graphs
#
# The network gives a vector for each node, `[ΣN, F]`, and we want one for each graph, `[B, F]`.
# That step is called **global pooling**, or **readout**. There is no batch dimension to average
# along, so we must add each row to the total of its own graph. Will plain indexing do that?

# %%
predict("add-at-repeated-index", [1.0, 1.0])

# %% [markdown]
# `index_add` does add every row, however often an index repeats. Here it does one round of message
# passing on the toy batch: each node gets the sum of the nodes that send to it.

# %%
senders, receivers = toy_edges
print("features:", toy_x.flatten())
print("received:", torch.zeros_like(toy_x).index_add(0, receivers, toy_x[senders]).flatten())

# %% [markdown]
# ### Exercise 4: `graph_mean_pool` (2 points, about 10 minutes)
#
# Write `graph_mean_pool(x, batch)`, which averages the nodes of each graph in a batch.
#
# For example, the rows `[[2.], [4.], [9.]]` with `batch` `[0, 0, 1]` give `[[3.], [9.]]`.
#
# - **Takes** `x`, a `float32` tensor `[ΣN, F]` with a row for each node of `B` graphs, and `batch`,
#   an `int64` tensor `[ΣN]` with each node's graph. `batch` is sorted and runs from 0 to
#   `B - 1`, so every graph has at least one node.
# - **Returns** a `float32` tensor `[B, F]`. Row `i` is the mean of the rows of `x` that belong to
#   graph `i`, to within `1e-4`.
# - Use only torch operations, so that gradients flow back to `x` and a model can train through your
#   function.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `B` and `F` may be 1, but not 0.
#
# </details>

# %% answer="graph_mean_pool"
def graph_mean_pool(x: Tensor, batch: Tensor) -> Tensor:
    """Average the rows of x [ΣN, F] within each graph, giving [B, F]."""
    ### BEGIN SOLUTION
    sizes = torch.bincount(batch)
    sums = x.new_zeros(len(sizes), x.shape[1]).index_add(0, batch, x)
    return sums / sizes[:, None]
    ### END SOLUTION


# %% example="graph_mean_pool"
expect(
    graph_mean_pool(torch.tensor([[2.0], [4.0], [9.0]]), torch.tensor([0, 0, 1])),
    torch.tensor([[3.0], [9.0]]),
    tolerance=1e-4,
)

# %% [markdown]
# Sometimes you want the separate graphs back, to draw one or to inspect a bad prediction. That also
# gives you a strong test of any collate function, a **round trip**: collating and then unbatching
# should change nothing.
#
# ### Exercise 5: `unbatch_graphs` (2 points, about 12 minutes)
#
# Write `unbatch_graphs(joined)`, which splits one large graph back into its `B` graphs. It undoes
# `graph_collate`.
#
# For example, with `ptr` `[0, 2, 5]`, an edge from node 2 to node 4 becomes the second graph's edge
# from 0 to 2.
#
# - **Takes** a dict of five tensors. `"x"` `[ΣN, F]` has every graph's nodes, one graph after
#   another. `"edge_index"` `[2, ΣE]` has their edges, also one graph after another, as row
#   numbers of `"x"`. `"batch"` `[ΣN]` gives each node's graph. `"ptr"` `[B + 1]` has the number of nodes before each graph, and
#   then `ΣN`. `"y"` `[B]` has a float for each graph.
# - **Returns** a list (or tuple) of `B` dicts, in the graphs' order, each with exactly these keys:
#   `"x"`, `float32 [N_i, F]`; `"edge_index"`, `int64 [2, E_i]`, with the graph's own nodes numbered
#   from 0 again; and `"y"`, a Python `float`. Edges keep their order, and none is dropped.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - Any graph may have isolated nodes, or no edges at all. With no edges, its `"edge_index"` has the
#   shape `[2, 0]`.
# - Your results may share memory with the input, as slices do.
#
# </details>

# %% answer="unbatch_graphs"
def unbatch_graphs(joined: dict[str, Tensor]) -> list[dict]:
    """Return the list of {"x", "edge_index", "y"} that graph_collate joined."""
    ### BEGIN SOLUTION
    ptr, edges = joined["ptr"].tolist(), joined["edge_index"]
    edge_owner = joined["batch"][edges[0]]
    return [
        {
            "x": joined["x"][ptr[i] : ptr[i + 1]],
            "edge_index": edges[:, edge_owner == i] - ptr[i],
            "y": y,
        }
        for i, y in enumerate(joined["y"].tolist())
    ]
    ### END SOLUTION


# %% example="unbatch_graphs"
expect(
    unbatch_graphs({
        "x": torch.tensor([[1.0], [2.0], [3.0], [4.0], [5.0]]),
        "edge_index": torch.tensor([[1, 2], [0, 4]]),
        "batch": torch.tensor([0, 0, 1, 1, 1]),
        "ptr": torch.tensor([0, 2, 5]),
        "y": torch.tensor([0.5, -1.0]),
    }),
    [
        {"x": torch.tensor([[1.0], [2.0]]), "edge_index": torch.tensor([[1], [0]]), "y": 0.5},
        {"x": torch.tensor([[3.0], [4.0], [5.0]]),
         "edge_index": torch.tensor([[0], [2]]), "y": -1.0},
    ],
)

# %%
# %%needs graph_collate unbatch_graphs
returned = unbatch_graphs(graph_collate(molecules[:200]))
intact = sum(
    all(torch.equal(old[key], new[key]) for key in ("x", "edge_index"))
    for old, new in zip(molecules, returned)
)
print(f"{intact} of 200 molecules came back with the same nodes and edges")

# %% [markdown]
# PyG has both of these steps too. Let us compare them with yours.

# %%
# %%requires torch_geometric
# %%needs graph_collate graph_mean_pool unbatch_graphs
from torch_geometric.nn import global_mean_pool

joined = graph_collate(molecules[:32])
pooled = graph_mean_pool(joined["x"], joined["batch"])
pyg_pooled = global_mean_pool(pyg_batch.x, pyg_batch.batch)
print("the same means as global_mean_pool:", torch.allclose(pooled, pyg_pooled, atol=1e-4))
both = zip(unbatch_graphs(joined), pyg_batch.to_data_list())
same = all(torch.equal(yours["edge_index"], theirs.edge_index) for yours, theirs in both)
print("the same edges as to_data_list:    ", same)

# %% [markdown]
# ## The payoff: a network that predicts solubility
#
# This network does two rounds of message passing, pools with your function, and gives one number. It
# has a second method, which does the same sums on a dense batch, so that we can compare the two later.

# %%
class SolubilityNet(nn.Module):
    def __init__(self, width=48):
        super().__init__()
        self.embed = nn.Linear(molecules[0]["x"].shape[1], width)
        self.rounds = nn.ModuleList(nn.Linear(2 * width, width) for _ in range(2))
        self.head = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, batch):
        senders, receivers = batch["edge_index"]
        nodes = self.embed(batch["x"])
        for layer in self.rounds:
            received = torch.zeros_like(nodes).index_add(
                0, receivers, nodes.index_select(0, senders)
            )
            nodes = layer(torch.cat([nodes, received], -1)).relu()
        return self.head(graph_mean_pool(nodes, batch["batch"]))[:, 0]

    def dense(self, batch):
        nodes = self.embed(batch["x"])
        for layer in self.rounds:
            received = batch["adj"].mT @ nodes
            nodes = layer(torch.cat([nodes, received], -1)).relu()
        real = batch["mask"][:, :, None]
        return self.head((nodes * real).sum(1) / real.sum(1))[:, 0]


train_molecules, test_molecules, test_triples = molecules[:1024], molecules[1024:], triples[1024:]

# %%
# %%needs graph_collate graph_mean_pool
torch.manual_seed(0)
model = SolubilityNet()
optimiser = torch.optim.Adam(model.parameters(), lr=0.005)
for epoch in range(1, 16):
    losses = []
    for batch in DataLoader(train_molecules, batch_size=32, shuffle=True, collate_fn=graph_collate):
        loss = F.mse_loss(model(batch), batch["y"])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    if epoch in (1, 5, 15):
        print(f"epoch {epoch:2}: loss {np.mean(losses):.2f}")

# %% [markdown]
# Now we run inference on molecules that it has not seen: each one alone, and then all in one batch,
# made in four ways. Two are your batches. In the other two we break your batch on purpose, by
# removing the offsets or the mask.

# %%
# %%needs dense_graph_collate graph_collate graph_mean_pool
big, dense = graph_collate(test_molecules), dense_graph_collate(test_triples)
no_offsets = big | {
    "edge_index": torch.cat([molecule["edge_index"] for molecule in test_molecules], dim=1)
}
no_mask = dense | {"mask": torch.ones_like(dense["mask"])}

with torch.no_grad():
    alone = torch.cat([model(graph_collate([molecule])) for molecule in test_molecules])
    predictions = {"one big graph": model(big), "dense": model.dense(dense),
                   "no offsets": model(no_offsets), "dense, no mask": model.dense(no_mask)}

print(f"{'a constant guess':17} mean error {(big['y'] - big['y'].mean()).abs().mean():5.2f}")
figure, panels = plt.subplots(1, 4, figsize=(9, 2.9), sharey=True, layout="constrained")
for panel, (name, predicted) in zip(panels, predictions.items()):
    print(f"{name:17} mean error {(predicted - big['y']).abs().mean():5.2f},",
          f"largest change from alone {(predicted - alone).abs().max():.3f}")
    panel.scatter(big["y"], predicted.clamp(-11, 3), s=6, alpha=0.6)
    panel.axline((0, 0), slope=1, color="silver", zorder=0)
    panel.set(title=name, xlabel="measured", xlim=(-11.5, 3.5), ylim=(-11.5, 3.5))
panels[0].set(ylabel="predicted")
figure.suptitle("Log solubility of each test molecule (wild predictions are drawn at the edge)")
show(
    figure,
    alt="Four scatter plots of predicted against measured solubility. One big graph and the "
    "dense batch give the same plot, near the diagonal. With no offsets or no mask, "
    "predictions are far from it.",
)

# %% [markdown]
# Your two batches have very different layouts, but they give the same predictions as each molecule
# alone. The broken ones raise no error. Without offsets, the first few nodes get every molecule's
# bonds, and the rest get none. Without the mask, the padding nodes are included in the mean, and
# after a linear layer they are no longer zeros.
#
# ## How much faster is batching?
#
# How many times faster is a batch of 64 than one graph at a time? Make a guess, and then measure
# it. We measure **throughput**: the number of graphs a second that go through collating and the
# forward and backward pass.

# %%
# %%needs dense_graph_collate graph_collate graph_mean_pool
def graphs_a_second(forward, dataset, collate, batch_size):
    start = time.perf_counter()
    for batch in DataLoader(dataset[:256], batch_size, collate_fn=collate):
        forward(batch).sum().backward()
    return 256 / (time.perf_counter() - start)


batch_sizes = (1, 4, 16, 64, 256)
figure, axes = plt.subplots(figsize=(7, 3), layout="constrained")
for name, *way in (
    ("one big graph", model, molecules, graph_collate),
    ("dense", model.dense, triples, dense_graph_collate),
):
    rates = {size: max(graphs_a_second(*way, size) for _ in range(3)) for size in batch_sizes}
    print(f"{name:13} {rates[1]:6,.0f} a second one at a time,",
          f"{rates[64]:6,.0f} in batches of 64: × {rates[64] / rates[1]:.1f}")
    axes.plot([str(size) for size in rates], list(rates.values()), marker="o", label=name)
axes.set(xlabel="graphs in a batch", ylabel="graphs a second", ylim=(0, None))
axes.legend()
show(
    figure,
    alt="Graphs a second against batch size, for one big graph and for dense batches. Both are "
    "slowest with one graph at a time.",
)

# %% [markdown]
# Every torch operation has a fixed cost, however little it computes, and one molecule needs very
# little computing. A batch pays that cost once for all its graphs. So the gain depends on your
# graphs, your model and your machine.
#
# On a GPU, people often report **utilisation** instead. That is only the share of time in which the
# GPU is busy. Throughput tells you how much work gets done.
#
# ## In your own words
#
# A colleague shifts each graph's edges by the size of the graph just before it. Their unit test, which
# joins two graphs, passes, and their model trains without an error. The cell below shows their offsets
# beside the right ones. Why did the test pass, and why did torch raise no error? What test would catch this on any
# real batch, without an expected result written out by hand?

# %%
for node_counts in ([2, 3], [2, 3, 4, 2]):
    theirs = [0, *node_counts[:-1]]
    correct = [sum(node_counts[:i]) for i in range(len(node_counts))]
    print(f"sizes {node_counts!s:13} their offsets {theirs!s:13} the right ones {correct}")

# %% [markdown] question=true
# ### BEGIN SOLUTION
# **Model answer.** With two graphs, the size of the graph before is also the total so far, so the
# mistake shows only from the third graph on. Their offsets are too small, never too large, so every
# edge still names a node that exists, and torch has no reason to raise an error: it just passes
# messages within or between the wrong molecules. On a batch of three or more, they could check that
# `batch[edge_index]` gives, for both ends of every edge, the graph that the edge came from. Or they could
# compare each graph's prediction alone and in the batch, or unbatch and compare with the samples.
#
# **Rubric.** One part each:
# - says that with two graphs the previous size equals the running total;
# - says that the wrong numbers are still valid nodes, so nothing raises;
# - proposes a test on three or more graphs: edges stay in their graph, alone against batched, or a round trip.
# ### END SOLUTION

# %% [markdown]
# ## Recap
#
# - **A batch need not be a tensor.** Lists are simple, but the model has to loop.
# - **A dense batch needs a mask**, and its matrices grow with the square of the largest graph.
# - **One big graph has no padding.** Shift each graph's edges by the running total of nodes, counted
#   from `x` and never from the edges. Test with at least three graphs.
#
# One more to think about: if each edge had features of its own, `[E_i, G]`, how would you join them?
# Would they need an offset?
#
# ## In the libraries
#
# | You wrote | In PyG |
# |---|---|
# | `graph_collate` | `Batch.from_data_list`, which PyG's `DataLoader` calls. See [mini-batching](https://pytorch-geometric.readthedocs.io/en/latest/advanced/batching.html). |
# | `unbatch_graphs` | `Batch.to_data_list` |
# | `graph_mean_pool` | [`global_mean_pool`](https://pytorch-geometric.readthedocs.io/en/latest/generated/torch_geometric.nn.pool.global_mean_pool.html) |
# | `dense_graph_collate` | `to_dense_batch` and `to_dense_adj`, in `torch_geometric.utils`. They start from one large graph. |
#
# **Next:** [08 · Object detection with COCO](08_coco.ipynb), where each image has its own number of objects, and
# sometimes none.
