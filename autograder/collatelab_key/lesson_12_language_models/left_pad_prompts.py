import random
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from collatelab.exercise import Call, Exercise, Named, call, common, smaller_batches
from collatelab_key.draw import LARGE_IDS, gloss_samples, uneven_lengths
from collatelab_key.lesson_12_language_models.slips import add_padding_slips

Prompts = list[list[int]]
Batch = dict[str, Tensor]


def reference(prompts: Prompts, pad_id: int) -> Batch:
    longest = max(map(len, prompts))
    rows, masks, positions = [], [], []
    for prompt in prompts:
        spare = longest - len(prompt)
        rows.append([pad_id] * spare + prompt)
        masks.append([False] * spare + [True] * len(prompt))
        positions.append([0] * spare + list(range(len(prompt))))
    return {
        "input_ids": torch.tensor(rows, dtype=torch.int64),
        "attention_mask": torch.tensor(masks, dtype=torch.bool),
        "position_ids": torch.tensor(positions, dtype=torch.int64),
    }


exercise = Exercise(
    "left_pad_prompts",
    reference,
    points=2,
    fields=("input_ids", "attention_mask", "position_ids"),
    shrink=partial(smaller_batches, shorten=lambda prompt: [prompt[: len(prompt) // 2]]),
    hints=[
        "For each prompt, work out how many pad tokens go before it. All three fields follow from "
        "that number.",
        "The mask's `cumsum` numbers the real tokens from 1. Subtract 1, and then fix the padding, "
        "which is now at -1.",
        "Each row is `[pad_id] * (L - len(prompt)) + prompt`. The mask is "
        "`torch.arange(L) >= L - lengths[:, None]`, and the positions are "
        "`(mask.cumsum(1) - 1).clamp(min=0)`.",
    ],
    why="Every prompt ends in the last column, which is where the next token is read. Positions "
    "count real tokens only, so a prompt has the same ones in any batch.",
)
exercise.point(
    "The padding comes before each prompt, and the mask is `True` on the prompt.",
    "input_ids",
    "attention_mask",
)
exercise.point("The positions count from 0 along the prompt.", "position_ids")
exercise.clause("The padding is `pad_id`, which may be a real token too.", groups=["pad ids"])
exercise.clause("A prompt may be empty, and ids arrive exactly as they were.", groups=["edges"])


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call([[5, 6, 7], [8]], 0)
    yield call([[9, 3], [4, 2, 6]], pad_id=0)
    for count in (3, 5):
        yield call([rng.sample(range(1, 100), n) for n in uneven_lengths(rng, count)], 0)


@exercise.cases("pad ids", weight=3)
def pad_ids(rng: random.Random) -> Iterator[Call]:
    yield call([[5, 6], [8]], pad_id=2)
    yield call([[5, 0, 6], [7]], pad_id=0)
    pad_id = rng.randint(10, 50_000)
    yield call([[pad_id, 3], [1, 0, 2, pad_id], [pad_id]], pad_id)


@exercise.cases("edges", weight=2)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call([[4, 2]], 0)
    yield call([[4], [6], [5]], 0)
    yield call([[], [5, 6]], 0)
    yield call([[5, 6], []], 1)
    yield call([[], []], 0)
    yield call([[LARGE_IDS[0]]], 0)
    yield call([LARGE_IDS, [4]], LARGE_IDS[0])
    yield call([[3], rng.choices(range(1, 10), k=rng.randint(520, 600))], 0)
    yield call([tokens for tokens, _ in gloss_samples(rng, 70)], 0)


@exercise.also_right
def reversed_twice(prompts: Prompts, pad_id: int) -> Batch:
    def left(rows: list[Tensor], value: int) -> Tensor:
        return pad_sequence([row.flip(0) for row in rows], True, value).flip(1)

    rows = [torch.tensor(prompt, dtype=torch.long) for prompt in prompts]
    return {
        "position_ids": left([torch.arange(len(row)) for row in rows], 0),
        "input_ids": left(rows, pad_id),
        "attention_mask": left([torch.ones(len(row), dtype=torch.bool) for row in rows], 0),
    }


@exercise.also_right
def from_offsets(prompts: Prompts, pad_id: int) -> Batch:
    lengths = torch.tensor([len(prompt) for prompt in prompts])
    places = torch.arange(-int(lengths.max()), 0) + lengths[:, None]
    ids = torch.full(places.shape, pad_id)
    ids[places >= 0] = torch.tensor([t for prompt in prompts for t in prompt], dtype=torch.long)
    return {"input_ids": ids, "attention_mask": places >= 0, "position_ids": places.relu()}


def padding_last(batch: Named, given: Named, *fields: str) -> Named:
    lengths = [len(prompt) for prompt in given["prompts"]]
    return {key: torch.stack([*map(torch.roll, batch[key], lengths)]) for key in fields}


WRONG_SIDE = (
    "The padding comes after each prompt, so the last column is not every prompt's last token. "
    "Which side should it be on?"
)


@exercise.edit("padded-on-the-right", WRONG_SIDE, "no-work")
def right_padded(batch: Named, given: Named) -> Named:
    return padding_last(batch, given, *exercise.fields)


@exercise.edit(
    "padded-on-the-right-with-running-positions",
    f"{WRONG_SIDE} There, a running count of the mask would give it position 0.",
    "no-work",
)
def right_padded_and_counted(batch: Named, given: Named) -> Named:
    moved = right_padded(batch, given)
    return moved | {"position_ids": (moved["attention_mask"].cumsum(1) - 1).relu()}


@exercise.edit("ids-padded-on-the-right", f"Look at `input_ids`. {WRONG_SIDE}", "misses")
def only_ids_moved(batch: Named, given: Named) -> Named:
    return padding_last(batch, given, "input_ids")


@exercise.edit(
    "mask-padded-on-the-right",
    "The mask is `True` at the start of each row, as for padding on the right. In which columns "
    "should a short prompt stand?",
    "misses",
)
def only_mask_moved(batch: Named, given: Named) -> Named:
    return padding_last(batch, given, "attention_mask")


@exercise.edit(
    "prompts-reversed",
    "The padding is on the left, but each prompt reads backwards. If you flip the padded batch, "
    "what must you do to each prompt first?",
    "misses",
)
def flipped_once(batch: Named, given: Named) -> Named:
    return {"input_ids": padding_last(batch, given, "input_ids")["input_ids"].flip(1)}


@exercise.edit(
    "positions-count-left-padding",
    "Every row's positions are the column numbers, so the padding is counted too. Where should "
    "the count start in each row?",
    "misses",
)
def plain_arange(batch: Named, given: Named) -> Named:
    return {"position_ids": torch.ones_like(batch["position_ids"]).cumsum(1) - 1}


@exercise.edit(
    "positions-are-columns",
    "The padding has position 0, but each real token has its column's number, which depends on "
    "the other prompts. Which position does a prompt's first token have when it is alone?",
    "misses",
)
def masked_arange(batch: Named, given: Named) -> Named:
    return {"position_ids": plain_arange(batch, given)["position_ids"] * batch["attention_mask"]}


@exercise.edit(
    "positions-start-at-one",
    "The real tokens are numbered from 1. Which position should a prompt's first token have?",
    "misses",
)
def counts_from_one(batch: Named, given: Named) -> Named:
    return {"position_ids": batch["position_ids"] + batch["attention_mask"]}


@exercise.edit(
    "filler-at-position-minus-one",
    "The padding has position -1. An embedding looks up every position, masked or not, and "
    "refuses that one. What does the contract put there?",
    "slip",
    form=True,
)
def unclamped(batch: Named, given: Named) -> Named:
    return {"position_ids": batch["position_ids"].where(batch["attention_mask"], -1)}


@exercise.edit(
    "padding-at-position-one",
    "The padding has position 1, as some libraries give it. What does the contract put there?",
    "slip",
    convention=True,
)
def padding_at_one(batch: Named, given: Named) -> Named:
    return {"position_ids": batch["position_ids"].where(batch["attention_mask"], 1)}


MINUS_ZERO = (
    "Do you slice at `-len(prompt)`? For an empty prompt that is 0, the start of the row, so "
    "`row[-0:]` is all of it."
)


@exercise.edit(
    "mask-sliced-from-minus-zero", f"An empty prompt's mask is all `True`. {MINUS_ZERO}", "slip"
)
def empty_row_is_real(batch: Named, given: Named) -> Named:
    mask = batch["attention_mask"]
    return {"attention_mask": mask | ~mask.any(1, keepdim=True)}


@exercise.mistake(
    "row-sliced-from-minus-zero",
    f"The call raises when an empty prompt stands beside a longer one. {MINUS_ZERO}",
    "slip",
)
def writes_from_the_end(prompts: Prompts, pad_id: int) -> Batch:
    right = reference(prompts, pad_id)
    for row, prompt in zip(right["input_ids"], prompts):
        row[-len(prompt) :] = torch.tensor(prompt, dtype=torch.int64)
    return right


exercise.shares("slip", common.mask_from_values("attention_mask", "input_ids", "pad_id"))
add_padding_slips(exercise, "position_ids")
