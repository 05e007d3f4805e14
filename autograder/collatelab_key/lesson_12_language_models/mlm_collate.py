import random
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from collatelab.core.values.compare import first_difference
from collatelab.core.values.plain import freeze
from collatelab.exercise import Answer, Call, Exercise, Named, call, common, smaller_batches
from collatelab_key.draw import LARGE_IDS, uneven_lengths
from collatelab_key.lesson_12_language_models.slips import add_padded_labels, add_padding_slips

Texts = list[list[int]]
Batch = dict[str, Tensor]

SLACK = 0.05
ROWS, COLUMNS = 40, 200
AGAIN = "the second call"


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
        "`torch.rand(shape) < rate` is `True` at about that fraction of positions. Padding must "
        "never be chosen, and the labels need the tokens as they were before any was hidden.",
        "`chosen = (torch.rand(ids.shape) < rate) & mask`. The inputs are "
        "`ids.masked_fill(chosen, mask_id)`, and the labels `ids.masked_fill(~chosen, -100)`.",
    ],
    why="One draw decides both fields, so they always agree. `masked_fill` returns a new tensor, "
    "so the labels are taken from tokens that are not yet hidden. The draw is made at every call, "
    "so each epoch asks new questions.",
)
exercise.point(
    "A chosen token is `mask_id` in the inputs, and the only kind with a label. Padding is never "
    "chosen, and the mask is `True` on every real token.",
    groups=["basics", "one draw"],
)
exercise.point(
    "Each real token is chosen with probability `rate`, and again at every call.",
    "share hidden",
    "any token",
    "new each call",
    groups=["random draws"],
)
exercise.clause("The three fields agree at any rate.", "fields agree")
exercise.clause(
    "A text may be empty, or hold `pad_id` or `mask_id`, and ids arrive exactly.", groups=["edges"]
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


def labels_agree(result: Batch, batch: Texts, pad_id: int, mask_id: int, rate: float) -> str | None:
    hidden = torch.as_tensor(result["input_ids"]) == mask_id
    if torch.equal(hidden, torch.as_tensor(result["labels"]) != -100):
        return None
    return "The labels that are not -100 are not just those of the hidden tokens."


@exercise.cases("one draw", weight=0, properties={"labels agree": labels_agree})
def one_draw(rng: random.Random) -> Iterator[Call]:
    yield call([list(range(10, 26)), list(range(30, 46))], 0, 3, 0.5)


def long_texts() -> Texts:
    return [list(range(10, 10 + COLUMNS - 2 * row)) for row in range(ROWS)]


def twice(answer: Any, **settings: Any) -> Any:
    """The first result's fields stay on top, where the mistakes' edits find them."""
    # The texts are made here, because comparing so many inputs before and after would be slow.
    first, second = answer(long_texts(), **settings), answer(long_texts(), **settings)
    return {**first, AGAIN: second} if isinstance(first, Mapping) else first


def both(draws: Named) -> list[Batch]:
    return [{key: draws[key] for key in draws if key != AGAIN}, draws[AGAIN]]


def paste_twice(**settings: Any) -> str:
    written = ", ".join(f"{name}={value}" for name, value in settings.items())
    return (
        f"texts = [list(range(10, {10 + COLUMNS} - 2 * row)) for row in range({ROWS})]\n"
        f"[mlm_collate(texts, {written}) for _ in range(2)]"
    )


IDS, REAL = padded(long_texts(), 0)


def chosen_in(batch: Batch, mask_id: int) -> Tensor:
    return batch["input_ids"] == mask_id


def consistent(draws: Named, pad_id: int, mask_id: int, rate: float = 0.15) -> str | None:
    for batch in both(draws):
        want = hiding(chosen_in(batch, mask_id) & REAL, IDS.where(REAL, pad_id), REAL, mask_id)
        if difference := first_difference(freeze(want), freeze(batch)):
            return (
                f"Going by the tokens that are hidden, batch{difference.place} {difference.reason}."
            )
    return None


def right_share(draws: Named, pad_id: int, mask_id: int, rate: float = 0.15) -> str | None:
    for batch in both(draws):
        share = float(chosen_in(batch, mask_id)[REAL].float().mean())
        if abs(share - rate) > SLACK:
            return f"{share:.1%} of the real tokens are hidden, and `rate` is {rate}."
    return None


def spread(draws: Named, pad_id: int, mask_id: int, rate: float = 0.15) -> str | None:
    """Each test is on some 1,200 tokens or more, so a fair draw all but never fails it."""
    shared = chosen_in(draws, mask_id)[:, : int(REAL[-1].sum())]
    if (shared == shared[0]).all():
        return "Every row has the same positions hidden."
    for name, parts in (("rows", shared.chunk(4)), ("positions", shared.chunk(4, 1))):
        for number, part in enumerate(parts, 1):
            if not part.any() or part.all():
                return f"In quarter {number} of the {name}, every token is hidden, or none is."
    return None


def fresh(draws: Named, pad_id: int, mask_id: int, rate: float = 0.15) -> str | None:
    same = torch.equal(chosen_in(draws, mask_id), chosen_in(draws[AGAIN], mask_id))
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


def originals(batch: Named) -> Tensor:
    return batch["labels"].where(batch["labels"] != -100, batch["input_ids"])


@exercise.edit(
    "tokens-left-visible",
    "The chosen tokens are still in `input_ids`, so the model can simply copy them. Do you keep "
    "the result of `masked_fill`?",
    "misses",
)
def hides_nothing(batch: Named, given: Named) -> Named:
    return {"input_ids": originals(batch)}


@exercise.edit(
    "hidden-tokens-masked-out",
    "The attention mask is `False` on the hidden tokens. They are still real positions, which the "
    "model has to fill in. Which of your two masks did you return, and was it changed?",
    "misses",
)
def two_masks_confused(batch: Named, given: Named) -> Named:
    return {"attention_mask": batch["attention_mask"] & (batch["labels"] == -100)}


@exercise.edit(
    "visible-tokens-in-the-loss",
    "Tokens that were not hidden have labels too, and the model can simply copy those. Which "
    "positions should the loss ignore?",
    "misses",
)
def labels_everywhere(batch: Named, given: Named) -> Named:
    return {"labels": originals(batch).where(batch["attention_mask"], -100)}


@exercise.edit(
    "labels-on-the-visible-tokens",
    "The hidden tokens have -100, and every other position has a label. Which does the model have "
    "to predict?",
    "misses",
)
def labels_inverted(batch: Named, given: Named) -> Named:
    return {"labels": batch["input_ids"].where(batch["labels"] == -100, -100)}


@exercise.edit(
    "labels-taken-after-hiding",
    "The labels hold `mask_id`, so the model would learn to predict the mask token itself. Do you "
    "copy the tokens before you hide them?",
    "misses",
)
def labels_are_blanks(batch: Named, given: Named) -> Named:
    return {"labels": batch["input_ids"].where(batch["labels"] != -100, -100)}


@exercise.edit(
    "labels-share-the-inputs",
    "`input_ids` and `labels` are equal: both hold `mask_id` for a chosen token, and -100 "
    "elsewhere. Are they one tensor under two names? `clone()` makes a second.",
    "misses",
)
def one_tensor(batch: Named, given: Named) -> Named:
    return dict.fromkeys(("input_ids", "labels"), labels_are_blanks(batch, given)["labels"])


def lengths(given: Named) -> list[int]:
    return [len(text) for text in given.get("batch") or long_texts()]


add_padded_labels(exercise)
add_padding_slips(exercise, "labels")
exercise.shares(
    "slip",
    common.padded_on_the_left(lengths, *exercise.fields),
    common.mask_from_values("attention_mask", "input_ids", "pad_id", "attention-mask-from-pad-id"),
)
exercise.shares("misses", common.argument_ignored("rate", 0.15))


def choosing(choose: Callable[[Tensor, Tensor, float], Tensor]) -> Answer:
    """An answer that hides what `choose(ids, real, rate)` marks."""

    def answer(batch: Texts, pad_id: int, mask_id: int, rate: float = 0.15) -> Batch:
        ids, real = padded(batch, pad_id)
        return hiding(choose(ids, real, rate), ids, real, mask_id)

    return answer


@exercise.mistake(
    "filler-is-chosen",
    "Padding is chosen too, so the model is asked to guess it. What must the draw be combined "
    "with?",
    "misses",
)
@choosing
def hides_padding(ids: Tensor, real: Tensor, rate: float) -> Tensor:
    return torch.rand(ids.shape) < rate


@exercise.mistake(
    "rate-the-other-way-round",
    "`rate` is taken as the fraction of tokens to keep. Which way does your comparison point?",
    "misses",
)
@choosing
def keeps_rate(ids: Tensor, real: Tensor, rate: float) -> Tensor:
    return real & (torch.rand(ids.shape) > rate)


NORMAL = (
    "Tokens are hidden even at a rate of 0, and the fraction hidden does not follow `rate`. Do you "
    "call `randn`? Half of its values are negative. `rand` is uniform between 0 and 1."
)


@exercise.mistake("randn-for-rand", NORMAL, "misses")
@choosing
def normal_draw(ids: Tensor, real: Tensor, rate: float) -> Tensor:
    return real & (torch.randn(ids.shape) < rate)


@exercise.mistake("randn-for-rand-in-each-row", NORMAL, "misses")
@choosing
def normal_draws(ids: Tensor, real: Tensor, rate: float) -> Tensor:
    return pad_sequence([torch.randn(length) < rate for length in real.sum(1).tolist()], True)


@exercise.mistake(
    "same-draw-every-call",
    "Two calls hide the same tokens, so each epoch would ask the same questions. Is a generator "
    "seeded inside your function, or is the choice not random at all?",
    "misses",
)
@choosing
def seeds_inside(ids: Tensor, real: Tensor, rate: float) -> Tensor:
    return real & (torch.rand(ids.shape, generator=torch.Generator().manual_seed(0)) < rate)


@exercise.mistake(
    "hidden-tokens-not-scattered",
    "The hidden tokens are not spread all over the batch. Does every token of every row get a "
    "chance of its own?",
    "misses",
)
@choosing
def one_draw_for_all_rows(ids: Tensor, real: Tensor, rate: float) -> Tensor:
    stripes = (torch.arange(ids.shape[1]) * 0.618 + torch.rand(1, dtype=torch.float64)) % 1
    return real & (stripes < rate)


@exercise.mistake(
    "labels-from-another-draw",
    "At a rate between 0 and 1, the labels are not on the tokens that are hidden. Do you draw "
    "once, and use that draw for both fields?",
    "misses",
)
def draws_twice(batch: Texts, pad_id: int, mask_id: int, rate: float = 0.15) -> Batch:
    first, second = (reference(batch, pad_id, mask_id, rate) for _ in range(2))
    return first | {"labels": second["labels"]}


@exercise.mistake(
    "mask-from-pad-id",
    "Every token that equals `pad_id` is taken for padding, but that id can be a real token too. "
    "Does your mask come from the values, or from the lengths?",
    "slip",
)
def compares_with_pad(batch: Texts, pad_id: int, mask_id: int, rate: float = 0.15) -> Batch:
    ids, _ = padded(batch, pad_id)
    return hiding((ids != pad_id) & (torch.rand(ids.shape) < rate), ids, ids != pad_id, mask_id)
