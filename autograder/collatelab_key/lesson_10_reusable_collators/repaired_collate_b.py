import copy

import torch
from torch.nn.utils.rnn import pad_sequence

from collatelab.exercise import Exercise, common
from collatelab_key.lesson_10_reusable_collators import repairs
from collatelab_key.lesson_10_reusable_collators.repairs import Batch, Sample, padded


def reference(batch: list[Sample], pad_id: int = 0) -> Batch:
    return padded(batch, pad_id)


exercise = Exercise(
    "repaired_collate_b",
    reference,
    points=1,
    fields=repairs.FIELDS,
    all_or_nothing=True,
    shrink=repairs.shrink,
    hints=[
        "The samples change. Which line writes to something that the function did not make?",
        "`rows` is a new list, but the lists inside it are the dataset's own. What does `+=` do "
        "to a list?",
        "`row + padding` makes a new list, where `row += padding` extends the old one. Build the "
        "padded rows with `+`.",
    ],
    why="A dataset that lives in memory returns its own objects, not copies. `+` leaves them "
    "alone, so every epoch sees the same data.",
)
exercise.point("The texts are padded in their given order, and the samples are left unchanged.")
exercise.clause("A text may be empty or hold `pad_id`, and ids arrive exactly.", groups=["edges"])
repairs.add_cases(exercise)


@exercise.also_right
def on_a_deep_copy(batch: list[Sample], pad_id: int = 0) -> Batch:
    rows = copy.deepcopy([sample["text"] for sample in batch])
    lengths = list(map(len, rows))
    for row in rows:
        row.extend([pad_id] * (max(lengths) - len(row)))
    return torch.LongTensor(rows), torch.tensor(lengths), torch.tensor([s["label"] for s in batch])


@exercise.also_right
def with_pad_sequence(batch: list[Sample], pad_id: int = 0) -> Batch:
    rows = [torch.tensor(sample["text"], dtype=torch.long) for sample in batch]
    lengths = torch.tensor([row.numel() for row in rows])
    return pad_sequence(rows, True, pad_id), lengths, torch.tensor([s["label"] for s in batch])


@exercise.mistake(
    "padding-written-into-samples",
    "The call still mutates the samples, so next epoch the padding would count as text. A copy of "
    "the batch, or of a dict, holds the same inner lists. Can you pad without changing a list?",
    "no-work",
    manner="inputs",
)
def unrepaired(batch: list[Sample], pad_id: int = 0) -> Batch:
    right = padded(batch, pad_id)
    for sample, row in zip(batch, right[0].tolist()):
        sample["text"][:] = row
    return right


repairs.add_slips(exercise)
exercise.shares("misses", common.sorted_by_length("batch", lambda sample: len(sample["text"])))
exercise.shares("slip", common.padded_on_the_left(repairs.lengths, "text"))
