import random
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from collatelab.exercise import Call, Exercise, Named, call, common, smaller_batches
from collatelab_key.draw import LARGE_IDS, gloss_samples, uneven_lengths
from collatelab_key.lesson_12_language_models.slips import add_padded_labels, add_padding_slips

Sample = dict[str, list[int]]
Batch = dict[str, Tensor]


def reference(batch: list[Sample], pad_id: int) -> Batch:
    longest = max(len(sample["prompt"]) + len(sample["answer"]) for sample in batch)
    rows, masks, labels = [], [], []
    for sample in batch:
        prompt, answer = sample["prompt"], sample["answer"]
        spare = longest - len(prompt) - len(answer)
        rows.append(prompt + answer + [pad_id] * spare)
        masks.append([True] * (longest - spare) + [False] * spare)
        labels.append([-100] * len(prompt) + answer + [-100] * spare)
    return {
        "input_ids": torch.tensor(rows),
        "attention_mask": torch.tensor(masks),
        "labels": torch.tensor(labels),
    }


def shorter(sample: Sample) -> list[Sample]:
    prompt, answer = sample["prompt"], sample["answer"]
    return [
        sample | {"prompt": prompt[: len(prompt) // 2]},
        sample | {"answer": answer[len(answer) // 2 :]},
    ]


exercise = Exercise(
    "causal_lm_collate",
    reference,
    points=3,
    fields=("input_ids", "attention_mask", "labels"),
    shrink=partial(smaller_batches, shorten=shorter),
    hints=[
        "Build each sample's row of ids and its row of labels while you still know where the "
        "prompt ends. Pad afterwards.",
        "A row of labels is one -100 for each prompt token, then the answer. The ids are padded "
        "with `pad_id`, and the labels with -100. Never compare anything with `pad_id`.",
        '`labels = [torch.tensor([-100] * len(s["prompt"]) + s["answer"]) for s in batch]`, then '
        "`pad_sequence(labels, batch_first=True, padding_value=-100)`. The mask is "
        "`torch.arange(L) < lengths[:, None]`.",
    ],
    why="The labels and the mask come from lengths, never from values, so the EOS token stays a "
    "target even when it is also the pad id. Nothing is shifted, because the loss does that.",
)
exercise.point(
    "`labels` holds the answer's ids, its EOS token too, and -100 on the prompt and the padding.",
    "labels",
    groups=["basics", "real glosses"],
)
exercise.point(
    "A row is the prompt and then the answer, and the mask is `True` on both.",
    "input_ids",
    "attention_mask",
)
exercise.clause(
    "The padding is `pad_id`, which may be a real token too.", groups=["pad ids", "real glosses"]
)
exercise.clause("A prompt may be empty, and ids arrive exactly as they were.", groups=["edges"])


def samples(*pairs: tuple[list[int], list[int]]) -> list[Sample]:
    return [{"prompt": prompt, "answer": answer} for prompt, answer in pairs]


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(samples(([5], [6, 2])), 0)
    yield call(samples(([5], [6, 2]), ([7], [3])), 0)
    yield call(samples(([8], [4, 9]), ([3], [2])), 0)
    yield call(samples(([7], [3]), ([5, 8], [6, 2])), pad_id=0)
    for count in (3, 5):
        sizes = zip(uneven_lengths(rng, count), uneven_lengths(rng, count))
        pairs = [(rng.sample(range(1, 99), p), rng.sample(range(1, 99), a)) for p, a in sizes]
        yield call(samples(*pairs), 0)


@exercise.cases("pad ids", weight=4)
def pad_ids(rng: random.Random) -> Iterator[Call]:
    yield call(samples(([5], [6, 2])), pad_id=2)
    yield call(samples(([5], [6, 7]), ([8], [9])), pad_id=1)
    yield call(samples(([5, 4], [6, 2]), ([7], [2])), pad_id=2)
    yield call(samples(([0, 4], [0, 3]), ([7], [0])), pad_id=0)
    pad_id = rng.randint(10, 50_000)
    yield call(samples(([pad_id], [pad_id]), ([0, pad_id], [pad_id, 3, pad_id, pad_id])), pad_id)


@exercise.cases("edges", weight=2)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call(samples(([], [6]), ([5], [7, 8])), 0)
    yield call(samples(([5], [7, 8]), ([], [6])), 0)
    yield call(samples(([], [6])), 0)
    yield call(samples(([5, 6, 7], [8]), ([4], [3, 9, 2])), 0)
    yield call(samples(([5], [LARGE_IDS[0]])), 0)
    yield call(samples((LARGE_IDS, LARGE_IDS[::-1]), ([], [4])), LARGE_IDS[0])
    yield call([{"answer": [6, 7], "prompt": [5]}, {"prompt": [4], "answer": [3]}], 0)
    yield call(samples(([3], [4]), ([5], rng.choices(range(1, 10), k=rng.randint(520, 600)))), 0)


@exercise.cases("real glosses", weight=1)
def real(rng: random.Random) -> Iterator[Call]:
    yield call(samples(*((t[:2], [*t[2:], 2]) for t, _ in gloss_samples(rng, 70))), pad_id=2)


@exercise.also_right
def filled_in_place(batch: list[Sample], pad_id: int) -> Batch:
    shape = len(batch), max(len(s["prompt"]) + len(s["answer"]) for s in batch)
    ids, labels = torch.full(shape, pad_id), torch.full(shape, -100)
    mask = torch.zeros(shape, dtype=torch.bool)
    for row, sample in enumerate(batch):
        tokens, start = torch.tensor(sample["prompt"] + sample["answer"]), len(sample["prompt"])
        ids[row, : len(tokens)] = tokens
        labels[row, start : len(tokens)] = tokens[start:]
        mask[row, : len(tokens)] = True
    return {"labels": labels, "input_ids": ids, "attention_mask": mask}


@exercise.also_right
def from_two_lengths(batch: list[Sample], pad_id: int) -> Batch:
    rows = [torch.tensor(sample["prompt"] + sample["answer"]) for sample in batch]
    ids = pad_sequence(rows, batch_first=True, padding_value=pad_id)
    places = torch.arange(ids.shape[1])
    mask = places < torch.tensor([[len(row)] for row in rows])
    past_prompt = places >= torch.tensor([[len(sample["prompt"])] for sample in batch])
    return {"input_ids": ids, "attention_mask": mask, "labels": ids.where(mask & past_prompt, -100)}


def lengths(given: Named) -> list[int]:
    return [len(sample["prompt"]) + len(sample["answer"]) for sample in given["batch"]]


exercise.feature(
    "the rows differ in length",
    lambda given: len(set(lengths(given))) > 1,
    lambda given: [{"batch": [sample, sample]} for sample in given["batch"][:4]],
)


@exercise.edit(
    "prompt-in-the-loss",
    "The prompt's tokens are labels too, so the model is trained to generate the prompt. Which "
    "label does the loss ignore?",
    "misses",
)
def learns_prompt(batch: Named, given: Named) -> Named:
    return {"labels": batch["input_ids"].masked_fill(~batch["attention_mask"], -100)}


@exercise.edit(
    "answer-left-out-of-the-loss",
    "The prompt has labels, and the answer has -100. Which of the two should the model learn?",
    "misses",
)
def learns_only_prompt(batch: Named, given: Named) -> Named:
    is_prompt = batch["attention_mask"] & (batch["labels"] == -100)
    return {"labels": batch["input_ids"].where(is_prompt, -100)}


@exercise.edit(
    "first-answer-token-ignored",
    "The answer's first token has -100 too. Where does your slice for the prompt end?",
    "misses",
)
def one_too_many(batch: Named, given: Named) -> Named:
    is_first = (batch["labels"] != -100).cumsum(1) == 1
    return {"labels": batch["labels"].masked_fill(is_first, -100)}


@exercise.edit(
    "labels-shifted-twice",
    "The labels are moved one place to the left. Some training loops want that, but this loss "
    "shifts them itself, so the model would learn the token after next. Which token should "
    "`labels[i, t]` match?",
    "misses",
)
def shifted(batch: Named, given: Named) -> Named:
    return {"labels": torch.nn.functional.pad(batch["labels"][:, 1:], (0, 1), value=-100)}


add_padded_labels(exercise)


@exercise.edit(
    "end-token-ignored",
    "Every label that equals `pad_id` has become -100. When that id is also the EOS token, the "
    "model is never taught to stop. What else could tell you where the padding starts?",
    "misses",
)
def compares_labels(batch: Named, given: Named) -> Named:
    return {"labels": batch["labels"].masked_fill(batch["labels"] == given["pad_id"], -100)}


@exercise.edit(
    "filler-found-by-value",
    "The mask and the labels both treat every `pad_id` as padding, so a real EOS token is hidden, "
    "and the model is never taught to stop. What do you know about a row before you pad it?",
    "misses",
)
def compares_both(batch: Named, given: Named) -> Named:
    return compares_labels(batch, given) | {"attention_mask": batch["input_ids"] != given["pad_id"]}


MINUS_ZERO = "Do you write to `row[-count:]`? When `count` is 0, that is the whole row."


@exercise.edit(
    "labels-sliced-from-minus-zero",
    f"A row that needs no padding has -100 for every label. {MINUS_ZERO}",
    "misses",
)
def longest_unlabelled(batch: Named, given: Named) -> Named:
    return {"labels": batch["labels"].masked_fill(batch["attention_mask"][:, -1:], -100)}


@exercise.edit(
    "mask-sliced-from-minus-zero",
    f"A row that needs no padding has a mask that is all `False`. {MINUS_ZERO}",
    "misses",
)
def longest_hidden(batch: Named, given: Named) -> Named:
    return {"attention_mask": batch["attention_mask"] & ~batch["attention_mask"][:, -1:]}


@exercise.edit(
    "mask-hides-the-prompt",
    "The mask is `False` on the prompt, so the model cannot attend to it. The labels say what the "
    "model learns, and the mask says what it may read.",
    "misses",
)
def mask_from_labels(batch: Named, given: Named) -> Named:
    return {"attention_mask": batch["labels"] != -100}


exercise.shares(
    "slip",
    common.mask_from_values("attention_mask", "input_ids", "pad_id"),
    common.padded_on_the_left(lengths, *exercise.fields),
)
exercise.shares("misses", common.aliased("input_ids", "labels", name="labels-share-the-inputs"))
add_padding_slips(exercise, "labels")


@exercise.mistake(
    "padding-written-into-samples",
    "The call mutates the samples, as `prompt += answer` does. Next epoch the dataset would return "
    "the changed lists. Can you build a new one?",
    "slip",
    manner="inputs",
)
def extends_prompt(batch: list[Sample], pad_id: int) -> Batch:
    right = reference(batch, pad_id)
    for sample in batch:
        sample["prompt"] += sample["answer"]
    return right
