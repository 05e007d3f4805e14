import itertools
import random
from collections.abc import Iterator

import torch
from torch import Tensor

from collatelab.exercise import Call, Exercise, Named, call, common, smaller_batches
from collatelab_key.draw import uneven_lengths


def reference(cu_seqlens: Tensor) -> Tensor:
    bounds = cu_seqlens.tolist()
    mask = torch.zeros(bounds[-1], bounds[-1], dtype=torch.bool)
    for start, end in itertools.pairwise(bounds):
        for query in range(start, end):
            mask[query, start : query + 1] = True
    return mask


def bounds_of(*lengths: int) -> Call:
    return call(torch.tensor([0, *itertools.accumulate(lengths)]))


def smaller_packs(case: Call) -> Iterator[Call]:
    lengths = case.args[0].diff().tolist()
    for smaller in smaller_batches(call(lengths), shorten=lambda length: [(length + 1) // 2]):
        yield bounds_of(*smaller.args[0])


exercise = Exercise(
    "block_mask",
    reference,
    points=1,
    shrink=smaller_packs,
    hints=[
        "Two things must both be true of a pair of tokens: they are in the same sequence, and the "
        "second is not after the first.",
        "Give each token the number of its sequence. `cu_seqlens.diff()` is the lengths, and "
        "`repeat_interleave` repeats each number that many times.",
        "`owner = torch.repeat_interleave(cu_seqlens.diff())`. Compare it with itself, as a "
        "column and a row, and keep the lower triangle with `.tril()`.",
    ],
    why="Comparing each token's sequence with every other's gives the square blocks. The lower "
    "triangle, with its diagonal, makes each block causal.",
)
exercise.point("A token attends to itself, and to the earlier tokens of its own sequence.")
exercise.point("No token attends to a later one.", groups=["causal"])
exercise.clause("There may be one sequence or many, of any lengths.", groups=["edges"])


@exercise.cases("basics", weight=3)
def basics(rng: random.Random) -> Iterator[Call]:
    yield bounds_of(2, 1)
    yield bounds_of(1, 2)
    yield bounds_of(2, 3, 1)
    yield bounds_of(*uneven_lengths(rng, 4))


@exercise.cases("edges", weight=1)
def edges(rng: random.Random) -> Iterator[Call]:
    yield bounds_of(1)
    yield bounds_of(3)
    yield bounds_of(1, 1, 1)
    yield bounds_of(*rng.choices(range(5, 20), k=30))


def is_causal(mask: Tensor, cu_seqlens: Tensor) -> str | None:
    later = torch.as_tensor(mask).squeeze().triu(1).nonzero().tolist()
    return f"Entry {later[0]} is set, and is above the diagonal." if later else None


# Elsewhere a transpose is a matter of form. Here it lets each token read its own target.
@exercise.cases("causal", weight=0, properties={"nothing above the diagonal": is_causal})
def causal(rng: random.Random) -> Iterator[Call]:
    yield bounds_of(2, 2, 1)


@exercise.also_right
def from_triangles(cu_seqlens: Tensor) -> Tensor:
    return torch.block_diag(*(torch.ones(n, n).tril() for n in cu_seqlens.diff().tolist())).bool()


@exercise.also_right
def between_start_and_self(cu_seqlens: Tensor) -> Tensor:
    places = torch.arange(int(cu_seqlens[-1]))
    starts = cu_seqlens[torch.bucketize(places, cu_seqlens, right=True) - 1]
    return (starts[:, None] <= places) & (places <= places[:, None])


def lengths(given: Named) -> Tensor:
    return given["cu_seqlens"].diff()


exercise.feature(
    "there is more than one sequence",
    lambda given: len(lengths(given)) > 1,
    lambda given: [{"cu_seqlens": given["cu_seqlens"][[0, -1]]}],
)
exercise.feature(
    "a sequence has more than one token",
    lambda given: bool(lengths(given).max() > 1),
    lambda given: [{"cu_seqlens": torch.arange(len(given["cu_seqlens"]))}],
)
exercise.feature(
    "the sequences differ in length",
    lambda given: len(lengths(given).unique()) > 1,
    lambda given: [{"cu_seqlens": 2 * torch.arange(len(given["cu_seqlens"]))}],
)


@exercise.edit(
    "sequences-see-each-other",
    "There are no blocks, so each sequence can attend to those packed beside it. Where should a "
    "row's `True` values start?",
    "no-work",
)
def one_triangle(found: Named, given: Named) -> Named:
    return {"result": torch.ones_like(found["result"]).tril()}


@exercise.edit(
    "bounds-one-late",
    "Each later sequence's first token is counted with the sequence before it. Does a bound "
    "belong to the sequence that it ends, or the one that it starts? See `right=` of `bucketize`.",
    "misses",
)
def bound_in_the_earlier_block(found: Named, given: Named) -> Named:
    owner = torch.bucketize(torch.arange(len(found["result"])), given["cu_seqlens"][1:])
    return {"result": (owner[:, None] == owner).tril()}


@exercise.edit(
    "last-block-missing",
    "The last sequence's rows are all `False`. Does your loop reach the last pair of bounds?",
    "misses",
)
def stops_early(found: Named, given: Named) -> Named:
    mask = found["result"]
    return {"result": mask & (torch.arange(len(mask)) < given["cu_seqlens"][-2])}


@exercise.edit(
    "blocks-not-causal",
    "The blocks are full squares, so a token can attend to the token that it has to predict. Which "
    "half of each block must be `False`?",
    "misses",
)
def squares(found: Named, given: Named) -> Named:
    return {"result": found["result"] | found["result"].T}


@exercise.edit(
    "token-cannot-see-itself",
    "The diagonal is `False`, so no token attends to itself. Should the comparison allow equality?",
    "misses",
)
def strict(found: Named, given: Named) -> Named:
    return {"result": found["result"].clone().fill_diagonal_(False)}


@exercise.edit(
    "looks-forwards",
    "The mask is transposed: each token attends to the tokens after it. Which is the attending "
    "token: the row, or the column?",
    "misses",
)
def transposed(found: Named, given: Named) -> Named:
    return {"result": found["result"].T}


exercise.shares("slip", common.mask_inverted("result"))
