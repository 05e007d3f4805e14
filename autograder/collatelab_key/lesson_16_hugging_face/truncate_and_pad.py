import random
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from collatelab.exercise import Call, Exercise, Named, call, common, smaller_batches
from collatelab_key.draw import LARGE_IDS, gloss_samples, uneven_lengths

Rows = list[list[int]]
Batch = dict[str, Tensor]


def padded_to(width: int, rows: Rows, pad_id: int) -> Batch:
    return {
        "input_ids": torch.tensor([row + [pad_id] * (width - len(row)) for row in rows]),
        "attention_mask": torch.tensor([[n < len(row) for n in range(width)] for row in rows]),
    }


def reference(
    sequences: Rows, max_length: int, pad_id: int = 0, pad_to_multiple_of: int = 1
) -> Batch:
    rows = [list(sequence) for sequence in sequences]
    for row in rows:
        while len(row) > max_length:
            del row[-2]
    width = max(map(len, rows))
    while width % pad_to_multiple_of:
        width += 1
    return padded_to(width, rows, pad_id)


exercise = Exercise(
    "truncate_and_pad",
    reference,
    points=3,
    fields=("input_ids", "attention_mask"),
    shrink=partial(smaller_batches, shorten=lambda row: [row[: len(row) // 2] + row[-1:]]),
    hints=[
        "Work in three steps: truncate each sequence, choose the width of the batch, and pad. "
        "Measure the lengths after you truncate.",
        "A sequence that is too long keeps its first `max_length - 1` ids and its last id. To "
        "round `n` up to a multiple of `m`, divide, round up, and multiply again.",
        "`row[: max_length - 1] + row[-1:]` if `len(row) > max_length`. The width is "
        "`math.ceil(longest / m) * m`, and the mask is `torch.arange(width) < lengths[:, None]`.",
    ],
    why="`row[:-1][: max_length - 1]` is all that fits before the closing token, so short and long "
    "sequences need no separate cases. The width is chosen after truncation, and the mask comes "
    "from the lengths, so the extra columns count as padding.",
)
exercise.point(
    "A sequence that is too long is cut to `max_length` ids, and keeps its last id. The others "
    "are padded.",
    "input_ids",
)
exercise.clause(
    "The width is the longest row, rounded up to a multiple of `pad_to_multiple_of`.",
    groups=["multiples", "short batches"],
)
exercise.clause("The mask is `True` on the ids that are kept.", "attention_mask", groups=["basics"])
exercise.clause("The padding is `pad_id`, which may be a real token too.", groups=["pad ids"])
exercise.clause("Any sizes are right, and ids arrive exactly as they were.", groups=["edges"])


def texts(rng: random.Random, *lengths: int) -> Rows:
    return [[2, *rng.sample(range(4, 99), length - 2), 3] for length in lengths]


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call([[2, 5, 6, 7, 3], [2, 8, 3]], 4)
    yield call([[2, 9, 4, 8, 3], [2, 6, 3]], 4)
    yield call([[2, 7, 3], [2, 5, 6, 7, 8, 9, 4, 3]], max_length=5)
    yield call(texts(rng, 9, 3, 6, 11, 4), 6)
    yield call(texts(rng, 12, *(2 + n for n in uneven_lengths(rng, 3))), 7)


@exercise.cases("multiples", weight=3)
def multiples(rng: random.Random) -> Iterator[Call]:
    yield call([[2, 5, 3], [2, 3]], 8, pad_to_multiple_of=4)
    yield call([[2, 5, 6, 3], [2, 3]], 8, pad_to_multiple_of=4)
    yield call([[2, 5, 6, 7, 3], [2, 3]], 9, pad_to_multiple_of=3)
    yield call([[2, 5, 6, 7, 3], [2, 3]], 3, pad_to_multiple_of=2)
    yield call(texts(rng, 5, 20, 9), 16, 0, 8)
    yield call([[2, *text, 3] for text, _ in gloss_samples(rng, 40)], 20, pad_to_multiple_of=8)


@exercise.cases("short batches", weight=1)
def short(rng: random.Random) -> Iterator[Call]:
    yield call([[2, 5, 3], [2, 3]], 5)
    yield call(texts(rng, 4, 7, 5), 512)


@exercise.cases("pad ids", weight=2)
def pad_ids(rng: random.Random) -> Iterator[Call]:
    yield call([[2, 5, 3], [2, 3]], 3, pad_id=1)
    yield call([[2, 5, 6, 3], [2, 3]], 3, pad_id=3)
    yield call([[0, 5, 0, 2], [0, 2]], 4)
    yield call(texts(rng, 6, 2), 6, rng.randint(100, 50_000), 4)


@exercise.cases("edges", weight=1)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call([[2, 5, 6, 3]], 3)
    yield call([[2, 5, 6, 3], [2, 3]], 2)
    yield call([[101, 5, 6, 102], [7, 8, 9, 4, 1]], 3)
    yield call([[2, 5, 5, 5, 3], [2, 3, 6, 3]], 4)
    yield call([[2, LARGE_IDS[0], 3]], 3)
    yield call([[2, *LARGE_IDS], [2, 3]], 3, LARGE_IDS[0])


@exercise.also_right
def overwriting_the_last(
    sequences: Rows, max_length: int, pad_id: int = 0, pad_to_multiple_of: int = 1
) -> Batch:
    rows = [torch.tensor(sequence[:max_length]) for sequence in sequences]
    for row, sequence in zip(rows, sequences):
        row[-1] = sequence[-1]
    ids = pad_sequence(rows, batch_first=True, padding_value=pad_id)
    mask = pad_sequence([torch.ones(len(row), dtype=torch.bool) for row in rows], batch_first=True)
    extra = torch.full((len(rows), -ids.shape[1] % pad_to_multiple_of), pad_id)
    return {
        "attention_mask": torch.cat([mask, torch.zeros_like(extra).bool()], 1),
        "input_ids": torch.cat([ids, extra], 1),
    }


@exercise.also_right
def in_numpy(
    sequences: Rows, max_length: int, pad_id: int = 0, pad_to_multiple_of: int = 1
) -> Batch:
    kept = np.minimum([len(sequence) for sequence in sequences], max_length)
    mask = np.arange(kept.max() + -kept.max() % pad_to_multiple_of) < kept[:, None]
    ids = np.full(mask.shape, pad_id)
    ids[mask] = np.concatenate([[*s[: n - 1], s[-1]] for s, n in zip(sequences, kept)])
    return {"input_ids": torch.from_numpy(ids), "attention_mask": torch.from_numpy(mask)}


def lengths(given: Named) -> list[int]:
    return [min(len(sequence), given["max_length"]) for sequence in given["sequences"]]


def longest(given: Named) -> int:
    return max(map(len, given["sequences"]))


exercise.feature(
    "a sequence is longer than `max_length`",
    lambda given: longest(given) > given["max_length"],
    lambda given: [{"max_length": longest(given)}],
)
exercise.feature(
    "every sequence is shorter than `max_length`",
    lambda given: longest(given) < given["max_length"],
    lambda given: [{"max_length": longest(given)}],
)
exercise.feature(
    "the longest row is not a multiple of `pad_to_multiple_of`",
    lambda given: max(lengths(given)) % given["pad_to_multiple_of"] > 0,
    lambda given: [{"pad_to_multiple_of": max(lengths(given))}],
)


def repadded(batch: Named, given: Named, width: int) -> Named:
    rows = [ids[mask].tolist() for ids, mask in zip(batch["input_ids"], batch["attention_mask"])]
    return padded_to(width, [row[:width] for row in rows], given["pad_id"])


def cut_to(batch: Named, given: Named, cut: slice) -> Named:
    rows = [sequence[cut] for sequence in given["sequences"]]
    return padded_to(batch["input_ids"].shape[1], rows, given["pad_id"])


@exercise.edit(
    "closing-token-cut-off",
    "A long sequence is cut as `ids[:max_length]` cuts it, so it loses its closing special token. "
    "Which id should be the last of the row?",
    "misses",
)
def sliced(batch: Named, given: Named) -> Named:
    return cut_to(batch, given, slice(given["max_length"]))


@exercise.edit(
    "opening-token-cut-off",
    "A long sequence keeps its last `max_length` ids, so it loses its opening special token. Keep "
    "the start, and the one id at the end.",
    "misses",
)
def sliced_from_the_end(batch: Named, given: Named) -> Named:
    return cut_to(batch, given, slice(-given["max_length"], None))


@exercise.mistake(
    "closing-token-not-counted",
    "A truncated row has `max_length + 1` ids. The closing token counts towards the limit too. How "
    "many ids may come before it?",
    "misses",
)
def one_too_long(sequences: Rows, max_length: int, *args: int, **kwargs: int) -> Batch:
    return reference(sequences, max_length + 1, *args, **kwargs)


@exercise.mistake(
    "closing-token-doubled",
    "A sequence that is shorter than `max_length` ends with its closing token twice. Do you add "
    "that token to sequences that have not lost it?",
    "misses",
)
def always_appends(sequences: Rows, *args: int, **kwargs: int) -> Batch:
    return reference([row + row[-1:] for row in sequences], *args, **kwargs)


@exercise.mistake(
    "never-truncated",
    "Sequences that are longer than `max_length` come back whole. Truncate each before you pad.",
    "no-work",
)
def whole(sequences: Rows, max_length: int, *args: int, **kwargs: int) -> Batch:
    return reference(sequences, max(map(len, sequences)), *args, **kwargs)


@exercise.mistake(
    "closing-token-hard-coded",
    "A truncated row always ends with 3, which is `[SEP]` only in this lesson's tokenizer. Where "
    "can you read the closing token of a sequence?",
    "slip",
)
def always_three(sequences: Rows, max_length: int, *args: int, **kwargs: int) -> Batch:
    rows = [[*row[:-1], 3] if len(row) > max_length else row for row in sequences]
    return reference(rows, max_length, *args, **kwargs)


@exercise.edit(
    "padded-to-max-length",
    "A batch of short sequences is padded out to `max_length`. That is only a limit: the width "
    "follows the longest row of this batch.",
    "slip",
)
def fixed_width(batch: Named, given: Named) -> Named:
    limit = given["max_length"]
    return repadded(batch, given, limit + -limit % given["pad_to_multiple_of"])


@exercise.edit(
    "width-capped-at-max-length",
    "The width stops at `max_length`, even where that is not a multiple of `pad_to_multiple_of`. "
    "The limit is on the real ids of a row, and the padding may pass it.",
    "slip",
)
def capped(batch: Named, given: Named) -> Named:
    return {name: rows[:, : given["max_length"]] for name, rows in batch.items()}


@exercise.edit(
    "exact-multiple-rounded-up",
    "A width that is already a multiple grows by a whole further step. `(n // m + 1) * m` does "
    "that, and so does `n + m - n % m`. What should happen when `n % m` is 0?",
    "slip",
)
def one_step_more(batch: Named, given: Named) -> Named:
    step = given["pad_to_multiple_of"]
    return repadded(batch, given, (max(lengths(given)) // step + 1) * step) if step > 1 else {}


@exercise.edit(
    "width-a-step-too-long",
    "A width that is already a multiple grows by a whole further step, and every width is a "
    "multiple of 1. `(n // m + 1) * m` does that. What should happen when `n % m` is 0?",
    "slip",
    form=True,
)
def always_one_step_more(batch: Named, given: Named) -> Named:
    step = given["pad_to_multiple_of"]
    return repadded(batch, given, (max(lengths(given)) // step + 1) * step)


@exercise.edit(
    "extra-columns-unmasked",
    "The mask is `True` on the columns that `pad_to_multiple_of` adds. They are padding too.",
    "slip",
)
def extra_is_real(batch: Named, given: Named) -> Named:
    mask = batch["attention_mask"]
    return {"attention_mask": mask | ~mask.any(0)}


exercise.shares(
    "slip",
    common.argument_ignored("pad_to_multiple_of", 1),
    common.argument_ignored("pad_id", name="pad-id-hard-coded"),
    common.mask_from_values("attention_mask", "input_ids", "pad_id"),
    common.mask_of_integers("attention_mask"),
    common.mask_inverted("attention_mask"),
    common.mask_all_true("attention_mask"),
    common.padded_on_the_left(lengths, *exercise.fields),
    common.through_float32("input_ids"),
    common.as_float32("input_ids"),
)


@exercise.mistake(
    "sequences-cut-in-place",
    "The call mutates its input, as `del ids[...]` and `ids += padding` do. Next epoch the dataset "
    "would hand out the changed lists. Can you build new ones?",
    "slip",
    manner="inputs",
)
def in_place(sequences: Rows, max_length: int, *args: int, **kwargs: int) -> Batch:
    for row in sequences:
        del row[max_length - 1 : -1]
    return reference(sequences, max_length, *args, **kwargs)
