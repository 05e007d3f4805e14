import random
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from collatelab.exercise import Call, Exercise, Named, call, common
from collatelab_key.lesson_10_reusable_collators import repairs
from collatelab_key.lesson_10_reusable_collators.repairs import Batch, Sample, padded, samples


def reference(batch: list[Sample], pad_id: int = 0, width: int = 16) -> Batch:
    return padded(batch, pad_id, width)


exercise = Exercise(
    "repaired_collate_c",
    reference,
    points=1,
    fields=repairs.FIELDS,
    all_or_nothing=True,
    shrink=repairs.shrink,
    hints=[
        "A batch changes when the next is made. What do two calls have in common?",
        "Every batch of one shape is the very same tensor, taken from `buffers`.",
        "Drop `buffers`, and start each call with `torch.full((len(batch), width), pad_id)`.",
    ],
    why="The caller may keep a batch for as long as it wants. A new tensor for each call costs "
    "little, and cannot be overwritten.",
)
exercise.point("The texts are padded to `width`, in a result that no later call changes.")
exercise.clause("A text may be empty or hold `pad_id`, and ids arrive exactly.", groups=["edges"])
exercise.clause(
    "A longer text keeps its first `width` tokens, and counts those.", groups=["widths"]
)
repairs.add_cases(exercise)


@exercise.cases("widths", weight=1)
def widths(rng: random.Random) -> Iterator[Call]:
    yield call(samples([7, 1, 2], [4]), width=2)
    yield call(samples([9], [3, 5]), width=2)
    yield call(samples([7, 1], []), 5, 1)
    yield call(samples(list(range(30))), width=rng.randint(20, 25))


@exercise.also_right
def with_pad(batch: list[Sample], pad_id: int = 0, width: int = 16) -> Batch:
    rows = [torch.LongTensor(sample["text"]) for sample in batch]
    text = torch.stack([F.pad(row, (0, width - len(row)), value=pad_id) for row in rows])
    lengths = torch.tensor([len(row) for row in rows]).clamp(max=width)
    return text, lengths, torch.tensor([sample["label"] for sample in batch])


@exercise.also_right
def row_by_row(batch: list[Sample], pad_id: int = 0, width: int = 16) -> Batch:
    text = torch.empty(len(batch), width, dtype=torch.int64).fill_(pad_id)
    for row, sample in zip(text, batch):
        row[: len(sample["text"])] = torch.LongTensor(sample["text"][:width])
    lengths = [len(sample["text"][:width]) for sample in batch]
    return text, torch.tensor(lengths), torch.tensor([s["label"] for s in batch])


@exercise.mistake(
    "buffer-shared-between-batches",
    "A later call still overwrites a batch that was already returned. A view or `detach` shares "
    "the same memory. Give each call a tensor of its own.",
    "no-work",
    manner="buffer",
)
def unrepaired(
    batch: list[Sample],
    pad_id: int = 0,
    width: int = 16,
    buffers: dict[object, Tensor] = {},  # noqa: B006
) -> Batch:
    text, lengths, labels = padded(batch, pad_id, width)
    return buffers.setdefault(text.shape, text).copy_(text), lengths, labels


exercise.feature(
    "a text is longer than `width`",
    lambda given: any(len(sample["text"]) > given["width"] for sample in given["batch"]),
    lambda given: [{"width": max(len(sample["text"]) for sample in given["batch"])}],
)


@exercise.edit(
    "lengths-beyond-the-width",
    "A text that was truncated still reports its whole length. Count only the tokens that are "
    "kept.",
    "slip",
)
def uncut_lengths(found: Named, given: Named) -> Named:
    return {"lengths": torch.tensor([len(sample["text"]) for sample in given["batch"]])}


@exercise.edit(
    "padded-to-the-longest",
    "The batch is only as wide as its longest text. Here `L` is always `width`.",
    "misses",
)
def dynamic(found: Named, given: Named) -> Named:
    return {"text": found["text"][:, : max(repairs.lengths(given))]}


repairs.add_slips(exercise)
exercise.shares("slip", common.padded_on_the_left(repairs.lengths, "text"))
