"""Mistakes that the lesson's three padded batches share."""

from collatelab.exercise import Exercise, Named, common


def add_padding_slips(exercise: Exercise, *fields: str) -> None:
    """`fields` are those beside the ids and the mask."""
    exercise.shares(
        "slip",
        common.argument_ignored("pad_id", name="pad-id-hard-coded"),
        common.mask_of_integers("attention_mask"),
        common.as_float32("attention_mask", name="mask-of-floats"),
        common.mask_inverted("attention_mask"),
        common.transposed("input_ids", "attention_mask", *fields),
    )
    exercise.shares("misses", common.mask_all_true("attention_mask"))


def add_padded_labels(exercise: Exercise) -> None:
    @exercise.edit(
        "labels-padded-with-pad-id",
        "The labels are padded with `pad_id`, so the model is trained to predict padding. Which "
        "value does the loss ignore?",
        "misses",
    )
    def learns_padding(batch: Named, given: Named) -> Named:
        return {"labels": batch["labels"].masked_fill(~batch["attention_mask"], given["pad_id"])}
