import torch
from torch.nn.utils.rnn import pad_sequence

from collatelab.exercise import Exercise, Named
from collatelab_key.lesson_10_reusable_collators import repairs
from collatelab_key.lesson_10_reusable_collators.repairs import Batch, Sample, padded


def reference(batch: list[Sample], pad_id: int = 0) -> Batch:
    order = sorted((-len(sample["text"]), i) for i, sample in enumerate(batch))
    return padded([batch[i] for _, i in order], pad_id)


exercise = Exercise(
    "repaired_collate_a",
    reference,
    points=1,
    fields=repairs.FIELDS,
    all_or_nothing=True,
    shrink=repairs.shrink,
    hints=[
        "The rows do not match their labels. Follow one sample through the function.",
        "The texts are sorted. In what order are the labels gathered?",
        'Sort the samples themselves first: `sorted(batch, key=lambda s: len(s["text"]), '
        "reverse=True)`. Then take both the texts and the labels from that list.",
    ],
    why="Sort whole samples, before they are split into fields, and all the fields stay in the "
    "same order.",
)
exercise.point("The longest text comes first, and row `i` of all three belongs to one sample.")
exercise.clause(
    "Ties keep their order, a text may be empty or hold `pad_id`, and ids arrive exactly.",
    groups=["edges"],
)
repairs.add_cases(exercise)


@exercise.also_right
def sorted_afterwards(batch: list[Sample], pad_id: int = 0) -> Batch:
    rows: list[torch.Tensor] = [torch.LongTensor(sample["text"]) for sample in batch]
    lengths, order = torch.tensor([len(row) for row in rows]).sort(descending=True, stable=True)
    labels = torch.tensor([sample["label"] for sample in batch])
    return pad_sequence(rows, True, pad_id)[order], lengths, labels[order]


@exercise.also_right
def sorted_in_pairs(batch: list[Sample], pad_id: int = 0) -> Batch:
    pairs = [(sample["text"], sample["label"]) for sample in batch]
    rows, labels = zip(*sorted(pairs, key=lambda pair: -len(pair[0])))
    text = torch.LongTensor([row + [pad_id] * (len(rows[0]) - len(row)) for row in rows])
    return text, torch.tensor(list(map(len, rows))), torch.tensor(labels)


def in_order(batch: list[Sample], given: Named) -> Named:
    return dict(zip(repairs.FIELDS, padded(batch, given["pad_id"])))


def shortest_first(given: Named) -> list[Sample]:
    return sorted(given["batch"], key=lambda sample: len(sample["text"]))


@exercise.edit(
    "sort-removed",
    "Nothing is sorted any more. The longest text must still be first.",
    "misses",
)
def unsorted(found: Named, given: Named) -> Named:
    return in_order(given["batch"], given)


@exercise.edit(
    "sorted-ascending", "The shortest text comes first. Which way do you sort?", "misses"
)
def ascending(found: Named, given: Named) -> Named:
    return in_order(shortest_first(given), given)


@exercise.edit(
    "ties-reversed",
    "Texts of one length come out in reverse, as when a sorted list is reversed afterwards. Does "
    "`sorted` do the reversing?",
    "slip",
)
def turned_round(found: Named, given: Named) -> Named:
    return in_order(shortest_first(given)[::-1], given)


@exercise.edit(
    "field-left-unsorted",
    "The labels keep their old order, so rows get other samples' labels. Can you sort whole "
    "samples?",
    "no-work",
)
def unrepaired(found: Named, given: Named) -> Named:
    return {"labels": unsorted(found, given)["labels"]}


@exercise.edit(
    "lengths-left-unsorted",
    "The lengths keep their old order, so rows get other samples' lengths. Can you sort whole "
    "samples?",
    "misses",
)
def old_lengths(found: Named, given: Named) -> Named:
    return {"lengths": unsorted(found, given)["lengths"]}


repairs.add_slips(exercise)


@exercise.mistake(
    "batch-changed-in-place",
    "The call mutates the caller's list or its samples, as `batch.sort(...)` does. `sorted` makes "
    "a new list.",
    "slip",
    manner="inputs",
)
def in_place(batch: list[Sample], pad_id: int = 0) -> Batch:
    batch.sort(key=lambda sample: -len(sample["text"]))
    return padded(batch, pad_id)
