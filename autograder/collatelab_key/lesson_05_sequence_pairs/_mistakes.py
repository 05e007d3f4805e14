"""Mistakes that several of this lesson's exercises share."""

from collections.abc import Callable
from dataclasses import replace

import torch

from collatelab.course.mistakes import Edit, Stage
from collatelab.exercise import Mistake, Named, common
from collatelab_key.lesson_05_sequence_pairs._pairs import Pair


def padded_at_the_top(**lengths: Callable[[Pair], int]) -> Mistake:
    """Padding on the left, where time is first. Each field has its own length for a sample."""

    def moved(fields: Named, given: Named) -> Named:
        return {
            name: torch.stack(
                [
                    column.roll(-length(pair))
                    for column, pair in zip(fields[name].T, given["batch"])
                ],
                1,
            )
            for name, length in lengths.items()
        }

    on_the_left = common.padded_on_the_left(lambda _: ())
    return replace(on_the_left, edit=Edit(fields=moved, stage=Stage.DTYPE))


def reshaped(*names: str) -> Mistake:
    return Mistake(
        "view-for-transpose",
        "The shapes are right, but the samples are mixed across the columns. That is what `view` "
        "or `reshape` makes of `[B, L]`: it keeps the numbers in order. What swaps two "
        "dimensions?",
        edit=Edit(fields=lambda f, _: {name: f[name].T.reshape(f[name].shape) for name in names}),
    )
