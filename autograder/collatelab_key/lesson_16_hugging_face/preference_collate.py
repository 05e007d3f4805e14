import random
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from collatelab.exercise import Call, Exercise, Named, call, common, smaller_batches
from collatelab_key.draw import LARGE_IDS, gloss_samples, uneven_lengths
from collatelab_key.lesson_12_language_models import causal_lm_collate as one_answer
from collatelab_key.lesson_12_language_models.slips import add_padded_labels

Sample = dict[str, list[int]]
Batch = dict[str, Tensor]
SIDES = ("chosen", "rejected")


def reference(batch: list[Sample], pad_id: int) -> Batch:
    rows = [{"prompt": s["prompt"], "answer": s[side]} for side in SIDES for s in batch]
    return one_answer.reference(rows, pad_id)


def shorter(sample: Sample) -> list[Sample]:
    return [sample | {key: ids[len(ids) // 2 :]} for key, ids in sample.items()]


exercise = Exercise(
    "preference_collate",
    reference,
    points=3,
    fields=("input_ids", "attention_mask", "labels"),
    shrink=partial(smaller_batches, shorten=shorter),
    hints=[
        "First make a list of `2B` pairs `(prompt, answer)`: all the chosen ones, then all the "
        "rejected ones. After that, it is an ordinary batch of prompts and answers.",
        "A row of ids is `prompt + answer`, and its labels are `[-100] * len(prompt) + answer`. "
        "Pad all `2B` rows together, so that both halves have one width.",
        '`pairs = [(s["prompt"], s[side]) for side in ("chosen", "rejected") for s in batch]`. Pad '
        "the ids with `pad_id` and the labels with -100, and make the mask from the lengths.",
    ],
    why="The loop over the two sides is the outer one, so the chosen rows come first and "
    "`scores.chunk(2)` pairs them up again. All the rows are padded together, and nothing is "
    "compared with `pad_id`, so an EOS token that is also the pad token stays real.",
)
exercise.point(
    "Row `i` is sample `i`'s prompt and chosen answer, and row `B + i` its prompt and rejected "
    "answer.",
    "input_ids",
)
exercise.point("`labels` holds each answer's ids, and -100 on the prompt and padding.", "labels")
exercise.clause(
    "The mask is `True` on the prompt and the answer.", "attention_mask", groups=["basics"]
)
exercise.clause("The padding is `pad_id`, which may be a real token too.", groups=["pad ids"])
exercise.clause("A prompt may be empty, and ids arrive exactly as they were.", groups=["edges"])


def samples(*triples: tuple[list[int], ...]) -> list[Sample]:
    return [dict(zip(("prompt", *SIDES), triple)) for triple in triples]


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(samples(([5], [6, 2], [7])), 0)
    yield call(samples(([5], [6], [7, 2]), ([8], [9], [4])), 0)
    yield call(samples(([3], [4], [9, 2]), ([6], [7], [5])), pad_id=0)
    yield call(samples(([5], [6], [7]), ([8, 3], [9], [4])), 0)
    yield call(samples(([4], [6, 2], [7]), ([8], [9], [3, 2])), 0)
    for count in (3, 4):
        sizes = zip(*(uneven_lengths(rng, count, 6) for _ in range(3)))
        triples = [tuple(rng.sample(range(1, 99), n) for n in each) for each in sizes]
        yield call(samples(*triples), 0)


@exercise.cases("pad ids", weight=3)
def pad_ids(rng: random.Random) -> Iterator[Call]:
    yield call(samples(([5], [6, 7], [8])), pad_id=1)
    yield call(samples(([5], [6, 2], [2])), pad_id=2)
    yield call(samples(([0, 4], [0], [3, 0])), pad_id=0)
    texts = [text for text, _ in gloss_samples(rng, 40)]
    triples = [(a[:2], [*a[2:], 2], [*b, 2]) for a, b in zip(texts[:20], texts[20:])]
    yield call(samples(*triples), pad_id=2)


@exercise.cases("edges", weight=2)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call(samples(([], [6], [7, 8])), 0)
    yield call(samples(([5], [6], [6]), ([5], [6], [6])), 0)
    yield call(samples(([5, 6, 7], [8], [9]), ([], [3, 9, 2], [4])), 0)
    yield call([{"rejected": [7], "chosen": [6], "prompt": [5]}], 0)
    yield call(samples(([5], [LARGE_IDS[0]], [7])), 0)
    yield call(samples((LARGE_IDS, LARGE_IDS[::-1], [4])), LARGE_IDS[0])


@exercise.also_right
def filled_in_place(batch: list[Sample], pad_id: int) -> Batch:
    width = max(len(s["prompt"]) + len(s[side]) for s in batch for side in SIDES)
    ids = torch.full((2, len(batch), width), pad_id)
    labels, mask = torch.full_like(ids, -100), torch.zeros_like(ids, dtype=torch.bool)
    for half, side in enumerate(SIDES):
        for row, sample in enumerate(batch):
            tokens, start = torch.tensor(sample["prompt"] + sample[side]), len(sample["prompt"])
            ids[half, row, : len(tokens)] = tokens
            labels[half, row, start : len(tokens)] = tokens[start:]
            mask[half, row, : len(tokens)] = True
    halves = {"labels": labels, "input_ids": ids, "attention_mask": mask}
    return {key: both.flatten(0, 1) for key, both in halves.items()}


@exercise.also_right
def from_two_lengths(batch: list[Sample], pad_id: int) -> Batch:
    rows = [torch.tensor(s["prompt"] + s[side]) for side in SIDES for s in batch]
    ids = pad_sequence(rows, batch_first=True, padding_value=pad_id)
    places = torch.arange(ids.shape[1])
    mask = places < torch.tensor([[len(row)] for row in rows])
    past_prompt = places >= torch.tensor([[len(sample["prompt"])] for sample in batch * 2])
    return {"input_ids": ids, "attention_mask": mask, "labels": ids.where(mask & past_prompt, -100)}


def lengths(given: Named) -> list[int]:
    return [len(s["prompt"]) + len(s[side]) for side in SIDES for s in given["batch"]]


def longest_differ(given: Named) -> bool:
    count = len(given["batch"])
    return max(lengths(given)[:count]) != max(lengths(given)[count:])


exercise.feature(
    "the longest chosen row and the longest rejected row differ in length",
    longest_differ,
    lambda given: [{"batch": [s | {"rejected": s["chosen"][::-1]} for s in given["batch"]]}],
)


@exercise.edit(
    "pairs-interleaved",
    "Each chosen row is followed at once by its rejected row. Some code does lay pairs out so, but "
    "`scores.chunk(2)` would then compare rows of different samples. Put the chosen rows first.",
    "slip",
    convention=True,
)
def interleaved(batch: Named, given: Named) -> Named:
    return {key: torch.stack(rows.chunk(2), 1).flatten(0, 1) for key, rows in batch.items()}


@exercise.edit(
    "rejected-first",
    "The rejected rows come first, so the model would learn to prefer the worse answer.",
    "misses",
)
def swapped(batch: Named, given: Named) -> Named:
    return {key: rows.roll(len(rows) // 2, 0) for key, rows in batch.items()}


@exercise.mistake(
    "chosen-twice",
    "Both halves hold the chosen answers, so there is nothing to compare. Which key do you read "
    "for the second half?",
    "misses",
)
def twice(batch: list[Sample], pad_id: int) -> Batch:
    return reference([sample | {"rejected": sample["chosen"]} for sample in batch], pad_id)


@exercise.mistake(
    "prompt-left-out",
    "The rows hold only the answers. An answer is good or bad for a given prompt, so both rows "
    "of a sample start with its prompt.",
    "misses",
)
def no_prompt(batch: list[Sample], pad_id: int) -> Batch:
    return reference([sample | {"prompt": []} for sample in batch], pad_id)


@exercise.mistake(
    "halves-padded-apart",
    "It raises when the longest chosen row and the longest rejected row differ in length. Do you "
    "pad each half by itself, and then join them? They need one width.",
    "misses",
)
def apart(batch: list[Sample], pad_id: int) -> Batch:
    chosen, rejected = (
        one_answer.reference([sample | {"answer": sample[side]} for sample in batch], pad_id)
        for side in SIDES
    )
    return {key: torch.cat([chosen[key], rejected[key]]) for key in chosen}


@exercise.edit(
    "rejected-answer-unlabelled",
    "The rejected rows have -100 for every label. The loss needs a score for both answers, and "
    "the labels say which tokens to score.",
    "misses",
)
def only_chosen(batch: Named, given: Named) -> Named:
    chosen, rejected = batch["labels"].chunk(2)
    return {"labels": torch.cat([chosen, torch.full_like(rejected, -100)])}


exercise.edit(
    "prompt-in-the-loss",
    "The prompt's tokens are labels too, so they count in each answer's score. What should stand "
    "in their place?",
    "misses",
)(one_answer.learns_prompt)
exercise.edit(
    "labels-shifted",
    "The labels are moved one place to the left. A Hugging Face model shifts them itself. Which "
    "token should `labels[i, t]` match?",
    "misses",
)(one_answer.shifted)
exercise.edit(
    "eos-token-ignored",
    "Every label that equals `pad_id` has become -100, so an EOS token with that id is never "
    "scored. What else could tell you where the padding starts?",
    "slip",
)(one_answer.compares_labels)
add_padded_labels(exercise)
exercise.shares(
    "slip",
    common.argument_ignored("pad_id", name="pad-id-hard-coded"),
    common.mask_from_values("attention_mask", "input_ids", "pad_id"),
    common.mask_of_integers("attention_mask"),
    common.mask_inverted("attention_mask"),
    common.mask_all_true("attention_mask"),
    common.padded_on_the_left(lengths, *exercise.fields),
    common.transposed(*exercise.fields),
)
exercise.shares("misses", common.aliased("input_ids", "labels", name="labels-share-the-inputs"))


@exercise.mistake(
    "answer-added-to-the-prompt",
    "The call mutates the samples, as `prompt += chosen` does. The rejected row needs that prompt "
    "too, and so does the next epoch. Can you build a new list?",
    "slip",
    manner="inputs",
)
def extends_prompt(batch: list[Sample], pad_id: int) -> Batch:
    right = reference(batch, pad_id)
    for sample in batch:
        sample["prompt"] += sample["chosen"]
    return right
