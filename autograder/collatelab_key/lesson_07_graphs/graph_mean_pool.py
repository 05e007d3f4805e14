import random
from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from collatelab.exercise import Call, Exercise, Named, call, smaller_batches, source
from collatelab_key.draw import numbered, uneven_lengths
from collatelab_key.lesson_07_graphs._conditions import Condition
from collatelab_key.lesson_07_graphs._graphs import real_graphs


def reference(x: Tensor, batch: Tensor) -> Tensor:
    return torch.stack([x[batch == graph].mean(0) for graph in range(int(batch[-1]) + 1)])


def graphs_in(given: Named) -> list[Tensor]:
    return list(given["x"].split(given["batch"].bincount().tolist()))


def joined(graphs: list[Tensor]) -> Named:
    return {"x": torch.cat(graphs), "batch": owners([len(x) for x in graphs])}


def less(case: Call) -> Iterator[Call]:
    x, batch = case.args
    for fewer in smaller_batches(call(graphs_in({"x": x, "batch": batch})), lambda x: [x[:2]]):
        yield call(*joined(*fewer.args).values())
    yield call(x[:, : (x.shape[1] + 1) // 2].contiguous(), batch)


exercise = Exercise(
    "graph_mean_pool",
    reference,
    points=2,
    tolerance=1e-4,
    shrink=less,
    hints=[
        "A mean is a sum divided by a count. Find each graph's sum of rows, `[B, F]`, and its "
        "number of nodes, `[B]`.",
        "`torch.bincount(batch)` counts the nodes of each graph, and its length is `B`. "
        "`index_add` on a `[B, F]` tensor of zeros gives the sums.",
        "`sums = x.new_zeros(len(sizes), x.shape[1]).index_add(0, batch, x)`. Divide by `sizes[:, "
        "None]`, so that there is one count for each row.",
    ],
    why="`index_add` adds every row into its graph's place, with no loop, and gradients flow "
    "through it. The counts need a dimension of size 1, or broadcasting would match them with "
    "the features.",
)
exercise.point("Row `i` is the mean of the rows of `x` that belong to graph `i`.")
exercise.clause("Gradients flow back to `x`.", groups=["gradients"])
exercise.clause(
    "There may be any number of graphs, nodes and features, from 1 up.", groups=["edges"]
)


def owners(sizes: list[int]) -> Tensor:
    return torch.repeat_interleave(torch.tensor(sizes))


def nodes(rng: random.Random, sizes: list[int], features: int) -> Call:
    return call(numbered(rng, sum(sizes), features) - 40, owners(sizes))


def small(values: list[float], sizes: list[int]) -> Call:
    return call(torch.tensor(values)[:, None], owners(sizes))


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield small([2.0, 4.0, 9.0], [2, 1])
    yield small([5.0, 1.0, 2.0], [1, 2])
    yield nodes(rng, uneven_lengths(rng, 3, 5), 2)
    yield nodes(rng, uneven_lengths(rng, 4, 7), 5)


@exercise.cases("edges", weight=2)
def edges(rng: random.Random) -> Iterator[Call]:
    yield small([3.0], [1])
    yield small([0.0, -6.0, 0.0], [3])
    yield small([1.0, 1.0, 0.0], [1, 1, 1])
    yield call(torch.tensor([[2.0, 8.0], [4.0, 6.0], [9.0, 1.0]]), owners([2, 1]))
    yield nodes(rng, [2, 2], 3)
    features = [graph["x"] for graph in real_graphs(rng, 12)]
    yield call(torch.cat(features), owners([len(x) for x in features]))


def gradient(answer: Callable[..., Tensor], x: Tensor, batch: Tensor) -> dict[str, Tensor | None]:
    answer(x.requires_grad_().clone(), batch).sum().backward()
    return {"x.grad": x.grad}


def gradient_code(x: Tensor, batch: Tensor) -> str:
    backward = f"graph_mean_pool(x, {source(batch)}).sum().backward()"
    return f"x = {source(x)}.requires_grad_()\n{backward}\nx.grad"


@exercise.cases("gradients", weight=1, probe=gradient, paste=gradient_code)
def gradients(rng: random.Random) -> Iterator[Call]:
    yield small([2.0, 4.0, 9.0], [2, 1])
    yield nodes(rng, uneven_lengths(rng, 3, 5), 2)


@exercise.also_right
def with_a_matrix(x: Tensor, batch: Tensor) -> Tensor:
    members = F.one_hot(batch).T
    return members / members.sum(1, keepdim=True) @ x


@exercise.also_right
def with_scatter_reduce(x: Tensor, batch: Tensor) -> Tensor:
    means = torch.zeros(int(batch.max()) + 1, x.shape[1])
    return means.scatter_reduce(0, batch[:, None].expand_as(x), x, "mean", include_self=False)


for condition in (
    Condition("a graph has a single node", lambda x: len(x) == 1, lambda x: torch.cat([x, x + 1])),
    Condition("a graph has more than one node", lambda x: len(x) > 1, lambda x: x[:1]),
    Condition("`x` has a single column", lambda x: x.shape[1] == 1, lambda x: x.repeat(1, 2)),
    Condition("`x` has more than one column", lambda x: x.shape[1] > 1, lambda x: x[:, :1]),
):
    condition.add_to(exercise, graphs_in, joined)

exercise.feature(
    "there is a single graph",
    lambda given: len(graphs_in(given)) == 1,
    lambda given: [joined(graphs_in(given) * 2)],
)
exercise.feature(
    "there is more than one graph",
    lambda given: len(graphs_in(given)) > 1,
    lambda given: [joined([x]) for x in graphs_in(given)[:4]],
)
exercise.feature(
    "the graphs differ in size",
    lambda given: len(set(map(len, graphs_in(given)))) > 1,
    lambda given: [joined([x[[0, -1]] for x in graphs_in(given)])],
)


@exercise.mistake(
    "sum-for-mean",
    "Each row is its graph's sum. That is a kind of pooling too, but this one is a mean. What is "
    "left to divide by?",
    "misses",
)
def sums(x: Tensor, batch: Tensor) -> Tensor:
    return x.new_zeros(int(batch.max()) + 1, x.shape[1]).index_add(0, batch, x)


@exercise.mistake(
    "one-count-for-the-batch",
    "Every sum is divided by the number of nodes in the whole batch, so a graph's result "
    "depends on the rest of its batch. Count each graph's own nodes.",
    "misses",
)
def all_nodes(x: Tensor, batch: Tensor) -> Tensor:
    return sums(x, batch) / len(x)


@exercise.mistake(
    "divided-by-the-largest-size",
    "Every sum is divided by the size of the largest graph, as in a mean over padded rows. Count "
    "each graph's own nodes.",
    "misses",
)
def with_padding(x: Tensor, batch: Tensor) -> Tensor:
    return sums(x, batch) / batch.bincount().max()


@exercise.mistake(
    "repeated-index-adds-once",
    "Only one node of each graph reaches its sum. `sums[batch] += x` writes a repeated place "
    "several times, and one write wins. Which method adds them all?",
    "misses",
)
def plus_equals(x: Tensor, batch: Tensor) -> Tensor:
    totals = x.new_zeros(int(batch.max()) + 1, x.shape[1])
    totals[batch] += x
    return totals / batch.bincount()[:, None]


@exercise.mistake(
    "counts-meet-the-features",
    "The counts, `[B]`, are lined up with the last dimension of the sums, `[B, F]`, which is the "
    "features. What shape would put one count beside each row?",
    "misses",
)
def no_new_axis(x: Tensor, batch: Tensor) -> Tensor:
    return sums(x, batch) / batch.bincount()


@exercise.mistake(
    "one-node-too-many",
    "Each sum is divided by one more than its number of nodes. `scatter_reduce` and "
    "`index_reduce` count the starting zero, unless you pass `include_self=False`. Where does "
    "your count start?",
    "misses",
)
def includes_self(x: Tensor, batch: Tensor) -> Tensor:
    return sums(x, batch) / (batch.bincount()[:, None] + 1)


@exercise.mistake(
    "features-averaged-too",
    "Each graph gets one number, the mean of all its cells. Does your `mean` have a `dim`?",
    "misses",
)
def no_dim(x: Tensor, batch: Tensor) -> Tensor:
    return reference(x, batch).mean(1)


@exercise.mistake(
    "last-graph-lost",
    "The last graph has no row. `batch` counts from 0, so how many graphs are there if its "
    "greatest value is 2?",
    "misses",
)
def one_too_few(x: Tensor, batch: Tensor) -> Tensor:
    return torch.stack(list(reference(x, batch)[:-1]))


@exercise.mistake(
    "cut-off-from-gradients",
    "When `x` requires gradients, the call or its `backward()` raises an error, so no model "
    "could train through it. Is there a `detach`, a conversion to a list or to NumPy, or an "
    "in-place write?",
    "slip",
)
def detached(x: Tensor, batch: Tensor) -> Tensor:
    return reference(x, batch).detach()
