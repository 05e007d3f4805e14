import random
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from collatelab.exercise import Call, Exercise, Named, call, common, smaller_batches
from collatelab_key.draw import LARGE_IDS, gloss_samples, uneven_lengths

Sample = dict[str, Any]
Batch = dict[str, Tensor]


def reference(batch: list[Sample], pad_id: int = 0) -> Batch:
    longest = max(len(sample["text"]) for sample in batch)
    rows, masks = [], []
    for sample in batch:
        length = len(sample["text"])
        rows.append(sample["text"] + [pad_id] * (longest - length))
        masks.append([True] * length + [False] * (longest - length))
    return {
        "text": torch.tensor(rows, dtype=torch.int64),
        "length": torch.tensor([len(sample["text"]) for sample in batch]),
        "mask": torch.tensor(masks, dtype=torch.bool),
        "label": torch.tensor([sample["label"] for sample in batch]),
    }


def shorter(sample: Sample) -> list[Sample]:
    return [sample | {"text": sample["text"][: len(sample["text"]) // 2]}]


exercise = Exercise(
    "text_collate",
    reference,
    points=3,
    fields=("text", "length", "mask", "label"),
    shrink=partial(smaller_batches, shorten=shorter),
    hints=[
        "Turn the list of samples into one list per field. You have already written the "
        "functions that do the rest.",
        "`pad_batch` wants tensors, and the texts are lists. Give `torch.tensor` a dtype, because "
        "it makes float32 of an empty list.",
        '`texts = [torch.tensor(sample["text"], dtype=torch.int64) for sample in batch]`, then '
        "`padded, lengths = pad_batch(texts, pad_id)`. The mask comes from `lengths`.",
    ],
    why="Each field is gathered by itself, in the samples' order. The mask comes from the lengths, "
    "so it stays right when `pad_id` is also a real token. The dtype is stated, so an empty text "
    "cannot turn the batch into floats.",
)
exercise.point('Row `i` of `"text"` is text `i`, then padding to the longest length.', "text")
exercise.point(
    'Each row has its own true `"length"`, its `"label"`, and a `"mask"` that is `True` on real '
    "tokens.",
    "length",
    "mask",
    "label",
)
exercise.clause("The padding is `pad_id`, which may also occur inside a text.", groups=["pad ids"])
exercise.clause(
    "A text may be empty, long or alone, and ids and labels arrive exactly as they were.",
    groups=["edges", "real glosses"],
)


def samples(*texts: list[int], first_label: int = 1) -> list[Sample]:
    return [{"text": text, "label": first_label + 2 * i % 5} for i, text in enumerate(texts)]


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(samples([5, 8, 6], [7]))
    yield call(samples([3, 9, 4], [2], first_label=0))
    yield call(samples([7], [5, 8, 6], first_label=2))
    for count in (3, 5):
        texts = [rng.sample(range(1, 100), n) for n in uneven_lengths(rng, count)]
        yield call(samples(*texts, first_label=rng.randrange(10)))


@exercise.cases("pad ids", weight=3)
def pad_ids(rng: random.Random) -> Iterator[Call]:
    yield call(samples([5, 0, 6], [7]))
    yield call(samples([5, 6, 7], [8]), pad_id=1)
    yield call(samples([0], [4, 2, 2]), 2)
    pad_id = -rng.randint(1, 100)
    yield call(samples([pad_id, 3], [1, 0, 2, pad_id], [pad_id]), pad_id=pad_id)


@exercise.cases("edges", weight=2)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call(samples([4, 2]))
    yield call(samples([4], [6], [5]))
    yield call(samples([], [5, 6, 7]))
    yield call(samples([LARGE_IDS[0], 6], [3], []), pad_id=1)
    yield call(samples([], []))
    yield call(samples([LARGE_IDS[0]], [1, 2]))
    yield call(samples(LARGE_IDS, [-4], first_label=LARGE_IDS[1]), pad_id=LARGE_IDS[0])
    yield call([{"label": -100, "text": [3]}, {"text": [4, 5, 6], "label": 0}])
    yield call(samples([3], rng.choices(range(1, 10), k=rng.randint(520, 600))))


@exercise.cases("real glosses", weight=1)
def real(rng: random.Random) -> Iterator[Call]:
    yield call([{"text": tokens, "label": label} for tokens, label in gloss_samples(rng, 70)])


@exercise.also_right
def with_pad_sequence(batch: list[Sample], pad_id: int = 0) -> Batch:
    texts: list[Tensor] = [torch.LongTensor(sample["text"]) for sample in batch]
    real = [torch.ones_like(text, dtype=torch.bool) for text in texts]
    mask = pad_sequence(real, batch_first=True)
    return {
        "label": torch.LongTensor([sample["label"] for sample in batch]),
        "mask": mask,
        "length": mask.sum(1),
        "text": pad_sequence(texts, batch_first=True, padding_value=pad_id),
    }


@exercise.also_right
def flat_then_scattered(batch: list[Sample], pad_id: int = 0) -> Batch:
    length = torch.tensor([len(sample["text"]) for sample in batch])
    mask = length[:, None] > torch.arange(int(length.max()))
    tokens = torch.tensor([token for sample in batch for token in sample["text"]], dtype=torch.long)
    text = torch.full(mask.shape, pad_id).masked_scatter(mask, tokens)
    label = torch.as_tensor([sample["label"] for sample in batch])
    return {"text": text, "length": length, "mask": mask, "label": label}


def sizes(given: Named) -> list[int]:
    return [len(sample["text"]) for sample in given["batch"]]


exercise.shares(
    "slip",
    common.mask_from_values("mask", "text", "pad_id"),
    common.lengths_from_values("length", "text", "pad_id"),
    common.argument_ignored("pad_id", name="pad-id-hard-coded"),
    common.as_float32("text"),
    common.through_float32("text"),
    common.pad_through_float32("pad_id"),
    common.left_as_list("label", name="labels-left-as-list"),
    common.padded_on_the_left(sizes, "text", "mask"),
    common.mask_inverted("mask"),
    common.mask_of_integers("mask"),
    common.transposed("text"),
)
exercise.shares(
    "misses",
    common.sorted_by_length("batch", lambda sample: len(sample["text"])),
    common.lengths_after_padding("length"),
    common.mask_all_true("mask"),
    common.padding_never_written(sizes, "text"),
    common.full_rows_wiped(sizes, "mask", False),
)
exercise.shares("no-work", common.never_copied("text", "pad_id"))


@exercise.edit(
    "empty-text-becomes-float",
    "An empty first text turns the batch into floats. `torch.tensor([])` is float32, since there "
    "is no value to take a dtype from. Say which dtype you want.",
    "slip",
)
def dtype_from_first_text(fields: Named, given: Named) -> Named:
    return {"text": fields["text"].to(torch.tensor(given["batch"][0]["text"]).dtype)}


@exercise.edit(
    "texts-sorted-without-labels",
    "The texts come back longest first, and the labels in their given order, so a model would "
    "learn other samples' labels. This contract needs no sorting.",
    "misses",
)
def labels_left_behind(fields: Named, given: Named) -> Named:
    order = fields["length"].argsort(descending=True, stable=True)
    return {name: fields[name][order] for name in ("text", "length", "mask")}


@exercise.edit(
    "mask-one-too-many",
    "Each short row of the mask has one True too many. Columns count from 0, so a text of length "
    "2 is real in columns 0 and 1 only.",
    "misses",
)
def less_or_equal(fields: Named, given: Named) -> Named:
    return {"mask": torch.arange(fields["mask"].shape[1]) <= fields["length"][:, None]}


@exercise.mistake(
    "padding-written-into-samples",
    "The call mutates the batch or its samples, as `+=`, `append` and `sort` do to a list. A "
    "dataset would keep a change to a text, so in the next epoch the padding would be read as "
    "real tokens.",
    "slip",
    manner="inputs",
)
def extends_in_place(batch: list[Sample], pad_id: int = 0) -> Batch:
    right = reference(batch, pad_id)
    for sample, row in zip(batch, right["text"].tolist()):
        sample["text"][:] = row
    return right
