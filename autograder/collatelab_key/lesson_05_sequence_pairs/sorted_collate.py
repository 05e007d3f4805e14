import random
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from collatelab.course.mistakes import Edit
from collatelab.exercise import Call, Exercise, Mistake, Named, call, common, smaller_batches
from collatelab_key.draw import LARGE_IDS, uneven_lengths
from collatelab_key.lesson_05_sequence_pairs._pairs import real_pairs

Sample = dict[str, Any]
Batch = dict[str, Tensor]


def as_given(batch: list[Sample], pad_id: int) -> Batch:
    longest = max(len(sample["text"]) for sample in batch)
    rows = [sample["text"] + [pad_id] * (longest - len(sample["text"])) for sample in batch]
    return {
        "id": torch.tensor([sample["id"] for sample in batch]),
        "text": torch.tensor(rows, dtype=torch.int64),
        "length": torch.tensor([len(sample["text"]) for sample in batch]),
        "label": torch.tensor([sample["label"] for sample in batch]),
    }


def length(sample: Sample) -> int:
    return len(sample["text"])


def reference(batch: list[Sample], pad_id: int = 0) -> Batch:
    # The judge makes calls of its own, and shows none that the reference refuses.
    if len({sample["id"] for sample in batch}) < len(batch):
        raise ValueError("The contract promises distinct ids.")
    by_id = sorted(batch, key=lambda sample: sample["id"])
    return as_given(sorted(by_id, key=length, reverse=True), pad_id)


def shorter(sample: Sample) -> list[Sample]:
    return [sample | {"text": sample["text"][: length(sample) // 2]}]


exercise = Exercise(
    "sorted_collate",
    reference,
    points=2,
    fields=("id", "text", "length", "label"),
    shrink=partial(smaller_batches, shorten=shorter),
    hints=[
        "Sort the samples themselves, before you take them apart. Then no field can be left "
        "behind.",
        "`sorted` makes a new list. Its `key` may return a tuple, whose second item breaks ties. "
        "A minus sign reverses the order of one item only.",
        '`ordered = sorted(batch, key=lambda sample: (-len(sample["text"]), sample["id"]))`. '
        "Build all four fields from `ordered`, and make each text with `dtype=torch.int64`, in "
        "case it is empty.",
    ],
    why="Whole samples are sorted once, so every field has the same order. No two samples have "
    "the same key, so the order in which they arrived makes no difference.",
)
exercise.point(
    "The samples are in order of length, longest first. Row `i` of every field belongs to the same "
    "sample.",
    "id",
    "text",
    "length",
    "label",
)
exercise.clause(
    "Samples of equal length are in order of ascending `id`.", groups=["ties", "real words"]
)
exercise.clause(
    "The padding is `pad_id`, a text may be empty, and values arrive exactly as they were.",
    groups=["pad ids and edges"],
)


def samples(ids: list[int], *texts: list[int], first_label: int = 10) -> list[Sample]:
    rows = enumerate(zip(ids, texts, strict=True))
    return [{"id": id, "text": text, "label": first_label + i} for i, (id, text) in rows]


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(samples([0, 1], [7], [5, 8, 6]))
    yield call(samples([3, 2], [4], [9, 1, 2], first_label=0))
    yield call(samples([4, 9, 6], [7], [5, 8, 6], [2, 3]))
    for count in (4, 5):
        texts = [rng.sample(range(1, 100), n) for n in uneven_lengths(rng, count)]
        yield call(samples(rng.sample(range(100), count), *texts))


@exercise.cases("ties", weight=3)
def ties(rng: random.Random) -> Iterator[Call]:
    yield call(samples([8, 3], [4], [9]))
    yield call(samples([3, 8], [9], [4]))
    yield call(samples([10, 9, 5, -2], [1], [2], [6, 7], [3]))
    yield call(samples([LARGE_IDS[2], LARGE_IDS[2] - 1], [1], [2]))
    yield call(samples([LARGE_IDS[2], -LARGE_IDS[2], 0], [1, 2, 3], [4], [5, 6]))
    texts = [rng.sample(range(1, 100), rng.randint(1, 3)) for _ in range(24)]
    yield call(samples(rng.sample(range(1000), 24), *texts))


@exercise.cases("pad ids and edges", weight=2)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call(samples([1, 2], [8], [5, 6, 7]), pad_id=1)
    yield call(samples([1, 2], [7, 3], [0, 5, 0]))
    yield call(samples([1, 2], [-4], [3, -4, -4]), -4)
    yield call(samples([5], [4, 2]))
    yield call(samples([1, 2, 3], [], [5, 6], []), pad_id=9)
    yield call(samples([2, 1], [], []))
    yield call(samples([1], [LARGE_IDS[0]]))
    yield call(samples([1, 2], [3], LARGE_IDS, first_label=LARGE_IDS[1]), pad_id=LARGE_IDS[0])
    yield call([{"label": -100, "text": [3], "id": 0}, {"text": [4, 5], "id": 1, "label": 0}])
    yield call(samples([1, 2], [3], rng.choices(range(1, 10), k=rng.randint(520, 600))))


@exercise.cases("real words", weight=1)
def real(rng: random.Random) -> Iterator[Call]:
    rows = zip(rng.sample(range(12_000), 40), real_pairs(rng, 40))
    yield call([{"id": id, "text": src.tolist(), "label": len(trg)} for id, (src, trg) in rows])


@exercise.also_right
def with_stable_argsort(batch: list[Sample], pad_id: int = 0) -> Batch:
    texts: list[Tensor] = [torch.LongTensor(sample["text"]) for sample in batch]
    fields = {key: torch.tensor([sample[key] for sample in batch]) for key in ("label", "id")}
    fields["length"] = torch.tensor([len(text) for text in texts])
    fields["text"] = pad_sequence(texts, batch_first=True, padding_value=pad_id)
    order = fields["id"].argsort()
    order = order[fields["length"][order].argsort(descending=True, stable=True)]
    return {key: value[order] for key, value in fields.items()}


@exercise.also_right
def with_sorted_tuples(batch: list[Sample], pad_id: int = 0) -> Batch:
    rows = sorted((-len(s["text"]), s["id"], s["text"], s["label"]) for s in batch)
    negated, ids, texts, labels = zip(*rows)
    text = torch.full((len(rows), -negated[0]), pad_id)
    for row, tokens in enumerate(texts):
        text[row, : len(tokens)] = torch.tensor(tokens)
    return {
        "id": torch.tensor(ids),
        "text": text,
        "length": -torch.tensor(negated),
        "label": torch.tensor(labels),
    }


def with_texts(given: Named, change: Callable[[list[int]], list[int]]) -> list[Named]:
    return [{"batch": [sample | {"text": change(sample["text"])} for sample in given["batch"]]}]


def with_small_ids(given: Named) -> list[Named]:
    ids = sorted(sample["id"] for sample in given["batch"])
    return [{"batch": [sample | {"id": ids.index(sample["id"]) + 1} for sample in given["batch"]]}]


# The general features take these out by repeating a sample or a number, and so an id.
exercise.feature(
    "a text is empty",
    lambda given: 0 in sizes(given),
    lambda given: with_texts(given, lambda text: text or [3]),
)
exercise.feature(
    "the texts differ in length",
    lambda given: len(set(sizes(given))) > 1,
    lambda given: with_texts(given, lambda text: [*text, 3, 5][:2]),
)
exercise.feature(
    "`batch` has a single item",
    lambda given: len(given["batch"]) == 1,
    lambda given: [{"batch": [own, own | {"id": own["id"] - 1}]} for own in given["batch"]],
)
exercise.feature(
    "an id is above 2**24",
    lambda given: any(abs(sample["id"]) > 2**24 for sample in given["batch"]),
    with_small_ids,
)


def sizes(given: Named) -> list[int]:
    return sorted(map(length, given["batch"]), reverse=True)


def left_unsorted(name: str, field: str) -> Mistake:
    return Mistake(
        name,
        f'`"{field}"` is in the order in which the samples arrived, so its items do not '
        "belong to the sorted rows. Sort whole samples first, then take them apart.",
        edit=Edit(fields=lambda _, given: {field: as_given(given["batch"], 0)[field]}),
    )


exercise.shares(
    "slip",
    common.argument_ignored("pad_id", name="pad-id-hard-coded"),
    common.as_float32("text"),
    common.through_float32("text"),
    common.pad_through_float32("pad_id"),
    common.lengths_from_values("length", "text", "pad_id"),
    common.padded_on_the_left(sizes, "text"),
    common.transposed("text"),
)
exercise.shares(
    "misses",
    left_unsorted("field-left-unsorted", "label"),
    left_unsorted("ids-left-unsorted", "id"),
    left_unsorted("lengths-left-unsorted", "length"),
    common.lengths_after_padding("length"),
)


@exercise.edit(
    "empty-text-becomes-float",
    "A batch of empty texts comes back as floats. `torch.tensor([])` is float32, so say which "
    "dtype you want.",
    "slip",
)
def dtype_from_values(fields: Named, given: Named) -> Named:
    return {"text": torch.tensor(fields["text"].tolist())}


@exercise.mistake(
    "ties-in-arrival-order",
    "Texts of equal length stay in the order in which they arrived, so the same samples can give "
    "different batches. What else could go in the sort's key?",
    "slip",
)
def length_only(batch: list[Sample], pad_id: int = 0) -> Batch:
    return as_given(sorted(batch, key=length, reverse=True), pad_id)


@exercise.mistake(
    "ties-by-descending-id",
    "Texts of equal length come with the highest id first. `reverse=True` reverses the whole "
    "key, the id included. How could you reverse only the length?",
    "slip",
)
def all_reversed(batch: list[Sample], pad_id: int = 0) -> Batch:
    return as_given(sorted(batch, key=lambda s: (length(s), s["id"]), reverse=True), pad_id)


@exercise.mistake(
    "ties-in-reverse-arrival-order",
    "Texts of equal length come in the reverse of the order in which they arrived, so the same "
    "samples can give different batches. What else could go in the sort's key?",
    "slip",
)
def sorted_then_reversed(batch: list[Sample], pad_id: int = 0) -> Batch:
    return as_given(sorted(batch, key=length)[::-1], pad_id)


@exercise.mistake(
    "large-ids-tie",
    "Small ids break a tie, but `2**53 - 1` and the id below it do not. Do you compare them "
    "as float32, which cannot hold every integer above 2**24?",
    "slip",
)
def rounded_key(batch: list[Sample], pad_id: int = 0) -> Batch:
    return as_given(sorted(batch, key=lambda s: (-length(s), np.float32(s["id"]))), pad_id)


@exercise.mistake(
    "shortest-first",
    "The shortest text comes first, and packing wants the longest. Reverse the order of the "
    "lengths, but not that of the ids.",
    "misses",
)
def ascending(batch: list[Sample], pad_id: int = 0) -> Batch:
    return as_given(sorted(batch, key=lambda s: (length(s), s["id"])), pad_id)


@exercise.mistake(
    "never-sorted",
    "The samples come back in their given order. If you call `sorted`, it returns a new list: are "
    "the fields built from that one?",
    "no-work",
)
def unsorted(batch: list[Sample], pad_id: int = 0) -> Batch:
    return as_given(batch, pad_id)


@exercise.mistake(
    "callers-batch-changed",
    "The call mutates the list or the samples that it was given, as `batch.sort(...)` and "
    "`text += ...` do. The caller may still need them as they were. `sorted` and `+` make new "
    "lists.",
    "slip",
    manner="inputs",
)
def sorts_in_place(batch: list[Sample], pad_id: int = 0) -> Batch:
    batch.sort(key=lambda sample: (-length(sample), sample["id"]))
    return as_given(batch, pad_id)
