"""Ways to group indices wrongly, which `batch_indices` and `MiniLoader` share."""

from collections.abc import Callable

from collatelab.core.result import Band
from collatelab.exercise import Answer, Exercise, Named

Batches = list[list[int]]
# Takes the right batches, then the indices, the batch size and `drop_last`.
Regrouping = Callable[[Batches, list[int], int, bool], Batches]

_MISTAKES: list[tuple[str, str, Band, Regrouping]] = [
    (
        "short-batch-always-dropped",
        "What is left over after the last full batch is lost, even without `drop_last`. It should "
        "make one shorter batch.",
        "misses",
        lambda batches, indices, size, drop: batches[: len(indices) // size],
    ),
    (
        "drop-last-ignored",
        "A short last batch is kept even with `drop_last=True`. Compare its length with "
        "`batch_size`.",
        "slip",
        lambda batches, indices, size, drop: _all_batches(indices, size),
    ),
    (
        "full-last-batch-dropped",
        "With `drop_last`, the last batch goes even when it is full. Despite its name, the option "
        "drops only a batch that is short.",
        "slip",
        lambda batches, indices, size, drop: _all_batches(indices, size)[:-1] if drop else batches,
    ),
    (
        "empty-batch-at-the-end",
        "When the indices divide exactly, an empty batch is added for a remainder that is not "
        "there. Make a last batch only if something is left.",
        "slip",
        lambda batches, indices, size, drop: (
            batches if drop or len(indices) % size else [*batches, []]
        ),
    ),
    (
        "minus-zero-slice-takes-all",
        "When the indices divide exactly, one more batch holds all of them again. Do you take the "
        "remainder with `[-left:]`? `-0` is 0, so `[-0:]` is the whole list.",
        "slip",
        lambda batches, indices, size, drop: (
            batches if drop or len(indices) % size else [*batches, indices[:]]
        ),
    ),
    (
        "minus-zero-slice-takes-none",
        "With `drop_last`, there are no batches at all when the indices divide exactly. Do you cut "
        "off the remainder with `[:-left]`? `-0` is 0, so `[:-0]` is empty.",
        "slip",
        lambda batches, indices, size, drop: [] if drop and not len(indices) % size else batches,
    ),
]


def add_grouping_mistakes(
    exercise: Exercise, items: str, answer_with: Callable[[Regrouping], Answer]
) -> None:
    """`items` names the argument whose items are grouped."""
    for name, explanation, band, regroup in _MISTAKES:
        exercise.mistake(name, explanation, band)(answer_with(regroup))

    def left_over(given: Named) -> int:
        return len(given[items]) % given["batch_size"]

    def lengthened(given: Named, count: int) -> list[Named]:
        return [{items: [*given[items], *range(1, count + 1)]}]

    exercise.feature(
        f"the length of `{items}` is a multiple of `batch_size`",
        lambda given: not left_over(given),
        lambda given: (
            lengthened(given, 1)
            if given["batch_size"] > 1
            else [{"batch_size": len(given[items]) + 1}]
        ),
    )
    exercise.feature(
        "the last batch is short",
        lambda given: left_over(given) > 0,
        lambda given: lengthened(given, given["batch_size"] - left_over(given)),
    )
    exercise.feature(
        f"`{items}` is empty",
        lambda given: not given[items],
        lambda given: lengthened(given, given["batch_size"]),
    )


def _all_batches(indices: list[int], size: int) -> Batches:
    return [indices[start : start + size] for start in range(0, len(indices), size)]
