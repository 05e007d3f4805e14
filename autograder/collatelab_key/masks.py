"""What can be special about a `mask` argument of shape [B, L]."""

from collatelab.exercise import Exercise


def add_mask_features(exercise: Exercise) -> None:
    exercise.feature(
        "a row has no real position",
        lambda given: not given["mask"].any(1).all(),
        lambda given: [{"mask": given["mask"] | ~given["mask"].any(1, keepdim=True)}],
    )
    exercise.feature(
        "padding comes before a real position",
        lambda given: bool((given["mask"][:, 1:] > given["mask"][:, :-1]).any()),
        lambda given: [{"mask": given["mask"].sort(1, descending=True).values}],
    )
