import random
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from collatelab.exercise import Call, Exercise, Named, call, source
from collatelab_key.draw import gloss_samples, numbered, uneven_lengths
from collatelab_key.masks import add_mask_features


def reference(x: Tensor, mask: Tensor) -> Tensor:
    means = []
    for row, is_real in zip(x, mask):
        means.append(row[is_real].mean(0) if is_real.any() else x.new_zeros(x.shape[2]))
    return torch.stack(means)


def halves(case: Call) -> Iterator[Call]:
    x, mask = case.args
    for rows in zip(x.chunk(2), mask.chunk(2)):
        yield call(*rows)
    yield call(x[:, : x.shape[1] // 2].clone(), mask[:, : x.shape[1] // 2].clone())
    yield call(x[..., :1].clone(), mask)


exercise = Exercise(
    "masked_mean",
    reference,
    points=2,
    tolerance=1e-4,
    shrink=halves,
    hints=[
        "A mean is a sum divided by a count. Make the padding add nothing to the sum, and count "
        "only the real positions.",
        "`mask[:, :, None]` has shape `[B, L, 1]`, so it broadcasts against `x`. Summed over "
        "dimension 1, it gives counts of shape `[B, 1]`.",
        "With `real = mask[:, :, None]`, the sum is `x.masked_fill(~real, 0).sum(1)`. Divide by "
        "`real.sum(1).clamp(min=1)`, so that an empty row gives 0 / 1.",
    ],
    why="The mask is used twice: to keep padding out of the sum, and out of the count. "
    "`masked_fill` makes a new tensor, so `x` is unchanged. The clamp touches only empty rows.",
)
exercise.point(
    "Row `i` is the mean of `x[i]` where `mask[i]` is `True`, whatever the padding holds.",
    groups=["basics", "any filler, anywhere"],
)
exercise.clause(
    "The real positions may be anywhere in a row, and may hold any numbers.",
    groups=["any filler, anywhere"],
)
exercise.clause(
    "Any sizes are right, and a row with no real position gives zeros.", groups=["edges"]
)
exercise.clause("Gradients flow back to `x`, from the real positions.", groups=["gradients"])
add_mask_features(exercise)
exercise.feature(
    "the padding is not zero",
    lambda given: bool(given["x"][~given["mask"]].any()),
    lambda given: [{"x": given["x"] * given["mask"][..., None]}],
)
exercise.feature(
    "a row has padding",
    lambda given: not given["mask"].all(),
    lambda given: [{"mask": torch.ones_like(given["mask"])}],
)


def rows(rng: random.Random, lengths: list[int], features: int, width: int = 0) -> Call:
    mask = torch.arange(width or max(lengths)) < torch.tensor(lengths)[:, None]
    return call(numbered(rng, *mask.shape, features) - 40, mask)


def small(values: list[float], mask: list[bool]) -> Call:
    return call(torch.tensor(values).reshape(1, -1, 1), torch.tensor([mask]))


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield small([2.0, 4.0, 0.0], [True, True, False])
    yield small([5.0, 0.0, 0.0], [True, False, False])
    for count, features in ((2, 2), (3, 2), (4, 5)):
        x, mask = rows(rng, uneven_lengths(rng, count, 4 + count // 2), features).args
        yield call(x.masked_fill(~mask[..., None], 0), mask)


@exercise.cases("any filler, anywhere", weight=3)
def filler(rng: random.Random) -> Iterator[Call]:
    yield small([2.0, 4.0, 9.0], [True, True, False])
    yield small([0.0, 6.0, 0.0], [True, True, False]).rare()
    yield small([0.0, 2.0, 4.0], [False, True, True]).rare()
    yield small([2.0, -1e9, 5.0], [True, False, True]).rare()
    yield rows(rng, uneven_lengths(rng, 3), 2)
    yield rows(rng, [2, 3, 1], 3)


@exercise.cases("edges", weight=2)
def edges(rng: random.Random) -> Iterator[Call]:
    yield small([0.0, 0.0], [False, False])
    yield small([3.0], [True])
    yield rows(rng, [0, 3], 2)
    yield rows(rng, [2, 1, 0], 1, width=4)
    yield rows(rng, [0, 0], 3)
    yield rows(rng, [3, 3], 2)
    yield rows(rng, [len(tokens) for tokens, _ in gloss_samples(rng, 16)], 4)


def gradient(answer: Callable[..., Tensor], x: Tensor, mask: Tensor) -> dict[str, Tensor | None]:
    answer(x.requires_grad_().clone(), mask).sum().backward()
    return {"x.grad": x.grad}


def gradient_code(x: Tensor, mask: Tensor) -> str:
    backward = f"masked_mean(x, {source(mask)}).sum().backward()"
    return f"x = {source(x)}.requires_grad_()\n{backward}\nx.grad"


@exercise.cases("gradients", weight=1, probe=gradient, paste=gradient_code)
def gradients(rng: random.Random) -> Iterator[Call]:
    yield small([2.0, 4.0, 9.0], [True, True, False])
    yield rows(rng, uneven_lengths(rng, 3), 2)


@exercise.also_right
def with_weights(x: Tensor, mask: Tensor) -> Tensor:
    weights = mask / (mask.sum(1, keepdim=True) + 1e-9)
    return torch.einsum("blf,bl->bf", x, weights)


@exercise.also_right
def with_nanmean(x: Tensor, mask: Tensor) -> Tensor:
    return torch.where(mask.unsqueeze(-1), x, torch.nan).nanmean(1).nan_to_num()


def total(x: Tensor, mask: Tensor) -> Tensor:
    return (x * mask[..., None]).sum(1)


def counts(mask: Tensor) -> Tensor:
    return mask.sum(1, keepdim=True)


@exercise.mistake(
    "mean-over-padding",
    "The mean is taken over every position, padding included, so a sample's result depends on how "
    "long its neighbours are. The mask has not been used yet.",
    "no-work",
)
def plain_mean(x: Tensor, mask: Tensor) -> Tensor:
    return x.mean(1)


@exercise.mistake(
    "divides-by-padded-length",
    "The padding is kept out of the sum, but it is still counted. Divide by the number of real "
    "positions in each row.",
    "misses",
)
def zeroed_then_mean(x: Tensor, mask: Tensor) -> Tensor:
    return total(x, mask) / max(x.shape[1], 1)


@exercise.mistake(
    "filler-assumed-zero",
    "The count is right, but the padding is still in the sum. It is not always zero: after an "
    "embedding or a linear layer, it is a vector like any other.",
    "misses",
)
def unmasked_sum(x: Tensor, mask: Tensor) -> Tensor:
    return x.sum(1) / counts(mask).clamp(min=1)


@exercise.mistake(
    "one-count-for-the-batch",
    "Every row is divided by the number of real positions in the whole batch. Count along "
    "dimension 1.",
    "misses",
)
def batch_count(x: Tensor, mask: Tensor) -> Tensor:
    return total(x, mask) / mask.sum().clamp(min=1)


@exercise.mistake(
    "counts-along-the-features",
    "It divides column `j` by the count of row `j`, or raises an error where those do not "
    "match. Do your counts have the shape `[B]`? Broadcasting lines that up with `F`, and "
    "`[B, 1]` with the rows.",
    "misses",
)
def flat_counts(x: Tensor, mask: Tensor) -> Tensor:
    return total(x, mask) / mask.sum(1).clamp(min=1)


@exercise.mistake(
    "mask-taken-for-lengths",
    "This averages the first positions of each row, as many as the mask has Trues. The real ones "
    "need not come first, so let the mask itself choose them.",
    "slip",
)
def prefix_only(x: Tensor, mask: Tensor) -> Tensor:
    return reference(x, torch.arange(mask.shape[1]) < counts(mask))


@exercise.mistake(
    "mask-the-other-way-round",
    "You average the positions where the mask is False. Some code does mark padding with True, "
    "but here True marks real data.",
    "misses",
    convention=True,
)
def inverted(x: Tensor, mask: Tensor) -> Tensor:
    return total(x, ~mask) / counts(~mask).clamp(min=1)


@exercise.edit(
    "empty-row-gives-nan",
    "A row with no real positions gives NaN, as 0 / 0 does. One NaN spreads to the loss, and from "
    "there to the weights. What could you divide by instead, in those rows only?",
    "slip",
)
def unguarded(fields: Named, given: Named) -> Named:
    return {"result": fields["result"].masked_fill(counts(given["mask"]) == 0, torch.nan)}


@exercise.mistake(
    "sum-not-divided",
    "This is the sum over the real positions, so it grows with the length. Divide each row by its "
    "count.",
    "misses",
)
def undivided(x: Tensor, mask: Tensor) -> Tensor:
    return total(x, mask)


@exercise.mistake(
    "count-one-too-high",
    "Every sum is divided by one more than its count. That avoids 0 / 0 in an empty row, but "
    "makes every other mean too small. How can you change only a count of 0?",
    "misses",
)
def plus_one(x: Tensor, mask: Tensor) -> Tensor:
    return total(x, mask) / (counts(mask) + 1)


@exercise.mistake(
    "cut-off-from-gradients",
    "A backward pass through the result raises an error, so a model could not train through "
    "it. Look for `detach`, `no_grad`, or a conversion to a list or to NumPy.",
    "slip",
)
def detached(x: Tensor, mask: Tensor) -> Tensor:
    return reference(x, mask).detach()


@exercise.mistake(
    "filler-zeroed-in-place",
    "The call mutates its inputs, as `x[~mask] = 0` and `x *= ...` do. Other layers, and the "
    "backward pass, may still need them. Make a new tensor instead.",
    "slip",
    manner="inputs",
)
def in_place(x: Tensor, mask: Tensor) -> Tensor:
    x[~mask] = 0
    return reference(x, mask)
