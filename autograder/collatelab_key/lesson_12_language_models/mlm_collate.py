import random
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from collatelab.core.values.compare import first_difference
from collatelab.core.values.plain import freeze
from collatelab.exercise import Call, Exercise, call, smaller_batches
from collatelab_key.draw import LARGE_IDS, uneven_lengths

Texts = list[list[int]]
Batch = dict[str, Tensor]

SLACK = 0.05
ROWS, COLUMNS = 40, 200


def padded(batch: Texts, pad_id: int) -> tuple[Tensor, Tensor]:
    longest = max(map(len, batch))
    rows = [text + [pad_id] * (longest - len(text)) for text in batch]
    masks = [[True] * len(text) + [False] * (longest - len(text)) for text in batch]
    return torch.tensor(rows, dtype=torch.int64), torch.tensor(masks, dtype=torch.bool)


def hiding(chosen: Tensor, ids: Tensor, real: Tensor, mask_id: int) -> Batch:
    return {
        "input_ids": ids.masked_fill(chosen, mask_id),
        "attention_mask": real,
        "labels": ids.masked_fill(~chosen, -100),
    }


def reference(batch: Texts, pad_id: int, mask_id: int, rate: float = 0.15) -> Batch:
    ids, real = padded(batch, pad_id)
    return hiding(real & (torch.rand(ids.shape) < rate), ids, real, mask_id)


exercise = Exercise(
    "mlm_collate",
    reference,
    points=2,
    fields=("input_ids", "attention_mask", "labels"),
    shrink=partial(smaller_batches, shorten=lambda text: [text[: len(text) // 2]]),
    hints=[
        "Pad first. Then make one `bool` tensor `[B, L]` of the chosen positions, and derive both "
        "the inputs and the labels from it.",
        "`torch.rand(shape) < rate` is `True` at about that share of positions. Filler must never "
        "be chosen, and the labels need the tokens as they were before any was hidden.",
        "`chosen = (torch.rand(ids.shape) < rate) & mask`. The inputs are "
        "`ids.masked_fill(chosen, mask_id)`, and the labels `ids.masked_fill(~chosen, -100)`.",
    ],
    why="One draw decides both fields, so they always agree. `masked_fill` returns a new tensor, "
    "so the labels are taken from tokens that are not yet hidden. The draw is made at every call, "
    "so each epoch asks new questions.",
)


# At rates of 0 and 1 there is only one right result, which is compared value by value.
@exercise.cases("basics", weight=3)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call([[5, 6, 7], [8]], 0, 3, rate=1.0)
    yield call([[9], [4, 8, 6]], 0, 3, rate=1.0)
    yield call([[5, 6, 7], [8]], pad_id=0, mask_id=3, rate=0.0)
    for rate in (0.0, 1.0):
        yield call([rng.sample(range(5, 100), n) for n in uneven_lengths(rng, 4)], 0, 4, rate)


@exercise.cases("edges", weight=2)
def edges(rng: random.Random) -> Iterator[Call]:
    for rate in (1.0, 0.0):
        yield call([[5, 6], [8]], 1, 9, rate)
        yield call([[5, 0, 6], [7]], 0, 3, rate)
        yield call([[3, 5]], 0, 3, rate)
        yield call([[], [5, 6]], 0, 3, rate)
        yield call([[5, 6], []], 0, 3, rate)
        yield call([[], []], 0, 3, rate)
        yield call([LARGE_IDS, [4]], LARGE_IDS[0], LARGE_IDS[1], rate)
    yield call([[4], rng.choices(range(4, 10), k=rng.randint(520, 600))], 0, 3, 1.0)


def long_texts() -> Texts:
    return [list(range(10, 10 + COLUMNS - 2 * row)) for row in range(ROWS)]


def twice(answer: Any, **settings: Any) -> list[Any]:
    # The texts are made here, because comparing so many inputs before and after would be slow.
    return [answer(long_texts(), **settings), answer(long_texts(), **settings)]


def paste_twice(**settings: Any) -> str:
    written = ", ".join(f"{name}={value}" for name, value in settings.items())
    return (
        f"texts = [list(range(10, {10 + COLUMNS} - 2 * row)) for row in range({ROWS})]\n"
        f"[mlm_collate(texts, {written}) for _ in range(2)]"
    )


IDS, REAL = padded(long_texts(), 0)


def chosen_in(batch: Batch, mask_id: int) -> Tensor:
    return batch["input_ids"] == mask_id


def consistent(draws: list[Batch], pad_id: int, mask_id: int, rate: float = 0.15) -> str | None:
    for batch in draws:
        want = hiding(chosen_in(batch, mask_id) & REAL, IDS.where(REAL, pad_id), REAL, mask_id)
        if difference := first_difference(freeze(want), freeze(batch)):
            return (
                f"Going by the tokens that are hidden, batch{difference.place} {difference.reason}."
            )
    return None


def right_share(draws: list[Batch], pad_id: int, mask_id: int, rate: float = 0.15) -> str | None:
    for batch in draws:
        share = float(chosen_in(batch, mask_id)[REAL].float().mean())
        if abs(share - rate) > SLACK:
            return f"{share:.1%} of the real tokens are hidden, and `rate` is {rate}."
    return None


def spread(draws: list[Batch], pad_id: int, mask_id: int, rate: float = 0.15) -> str | None:
    """Each test is on some 1,200 tokens or more, so a fair draw all but never fails it."""
    shared = chosen_in(draws[0], mask_id)[:, : int(REAL[-1].sum())]
    if (shared == shared[0]).all():
        return "Every row has the same positions hidden."
    for name, parts in (("rows", shared.chunk(4)), ("positions", shared.chunk(4, 1))):
        for number, part in enumerate(parts, 1):
            if not part.any() or part.all():
                return f"In quarter {number} of the {name}, every token is hidden, or none is."
    return None


def fresh(draws: list[Batch], pad_id: int, mask_id: int, rate: float = 0.15) -> str | None:
    same = torch.equal(chosen_in(draws[0], mask_id), chosen_in(draws[1], mask_id))
    return "Two calls on the same texts hide the same tokens." if same else None


@exercise.cases(
    "random draws",
    weight=4,
    probe=twice,
    paste=paste_twice,
    properties={
        "fields agree": consistent,
        "share hidden": right_share,
        "any token": spread,
        "new each call": fresh,
    },
)
def draws(rng: random.Random) -> Iterator[Call]:
    yield call(pad_id=0, mask_id=3)
    yield call(pad_id=1, mask_id=4, rate=rng.choice([0.4, 0.6, 0.7]))


@exercise.also_right
def token_by_token(batch: Texts, pad_id: int, mask_id: int, rate: float = 0.15) -> Batch:
    shape = len(batch), max(map(len, batch))
    ids, labels, real = np.full(shape, pad_id), np.full(shape, -100), np.zeros(shape, bool)
    for row, text in enumerate(batch):
        for column, token in enumerate(text):
            is_chosen = random.random() < rate
            ids[row, column] = mask_id if is_chosen else token
            labels[row, column] = token if is_chosen else -100
            real[row, column] = True
    fields = {"input_ids": ids, "attention_mask": real, "labels": labels}
    return {key: torch.from_numpy(value) for key, value in fields.items()}


@exercise.also_right
def exact_count_in_each_row(batch: Texts, pad_id: int, mask_id: int, rate: float = 0.15) -> Batch:
    rows = [torch.tensor(text, dtype=torch.long) for text in batch]
    labels = [torch.full_like(row, -100) for row in rows]
    for row, own in zip(rows, labels):
        places = torch.randperm(len(row))[: round(rate * len(row))]
        own[places] = row[places]
        row[places] = mask_id
    return {
        "labels": pad_sequence(labels, True, -100),
        "input_ids": pad_sequence(rows, True, pad_id),
        "attention_mask": pad_sequence([torch.ones_like(row).bool() for row in rows], True),
    }


@exercise.mistake(
    "filler-is-chosen",
    "Filler is chosen too, so the model is asked to guess padding. What must the draw be combined "
    "with?",
)
def hides_filler(batch: Texts, pad_id: int, mask_id: int, rate: float = 0.15) -> Batch:
    ids, real = padded(batch, pad_id)
    return hiding(torch.rand(ids.shape) < rate, ids, real, mask_id)


@exercise.mistake(
    "labels-taken-after-hiding",
    "The labels hold `mask_id`, so the model would learn to answer with the blank itself. Do you "
    "copy the tokens before you hide them?",
)
def labels_are_blanks(batch: Texts, pad_id: int, mask_id: int, rate: float = 0.15) -> Batch:
    right = reference(batch, pad_id, mask_id, rate)
    return right | {"labels": right["labels"].masked_fill(right["labels"] != -100, mask_id)}


@exercise.mistake(
    "visible-tokens-in-the-loss",
    "Tokens that were not hidden have labels too, and the model can simply copy those. Which "
    "positions should the loss ignore?",
)
def labels_everywhere(batch: Texts, pad_id: int, mask_id: int, rate: float = 0.15) -> Batch:
    ids, real = padded(batch, pad_id)
    return reference(batch, pad_id, mask_id, rate) | {"labels": ids.masked_fill(~real, -100)}


@exercise.mistake(
    "hidden-tokens-masked-out",
    "The attention mask is `False` on the hidden tokens. They are still real positions, which the "
    "model has to fill in. Which of your two masks did you return, and was it changed?",
)
def two_masks_confused(batch: Texts, pad_id: int, mask_id: int, rate: float = 0.15) -> Batch:
    right = reference(batch, pad_id, mask_id, rate)
    return right | {"attention_mask": right["attention_mask"] & (right["labels"] == -100)}


@exercise.mistake(
    "rate-the-other-way-round",
    "`rate` is taken as the share of tokens to keep. Which way does your comparison point?",
)
def keeps_rate(batch: Texts, pad_id: int, mask_id: int, rate: float = 0.15) -> Batch:
    return reference(batch, pad_id, mask_id, 1 - rate)


@exercise.mistake(
    "mask-from-pad-id",
    "Every token that equals `pad_id` is taken for filler, but that id can be a real token too. "
    "Does your mask come from the values, or from the lengths?",
)
def compares_with_pad(batch: Texts, pad_id: int, mask_id: int, rate: float = 0.15) -> Batch:
    ids, _ = padded(batch, pad_id)
    return hiding((ids != pad_id) & (torch.rand(ids.shape) < rate), ids, ids != pad_id, mask_id)


@exercise.mistake(
    "same-draw-every-call",
    "Every call hides the same tokens, so each epoch would ask the same questions. Is a generator "
    "seeded inside your function?",
)
def seeds_inside(batch: Texts, pad_id: int, mask_id: int, rate: float = 0.15) -> Batch:
    ids, real = padded(batch, pad_id)
    draw = torch.rand(ids.shape, generator=torch.Generator().manual_seed(0))
    return hiding(real & (draw < rate), ids, real, mask_id)


@exercise.mistake(
    "hidden-tokens-not-scattered",
    "The right share is hidden, but not all over the batch. Does every token of every row get a "
    "chance of its own?",
)
def one_draw_for_all_rows(batch: Texts, pad_id: int, mask_id: int, rate: float = 0.15) -> Batch:
    ids, real = padded(batch, pad_id)
    stripes = (torch.arange(ids.shape[1]) * 0.618 + torch.rand(1, dtype=torch.float64)) % 1
    return hiding(real & (stripes < rate), ids, real, mask_id)
