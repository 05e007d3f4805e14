"""Texts: sort, cut, pad and mask."""

import random
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from collatelab.course.exams.family import (
    Contract,
    Demand,
    Family,
    Fields,
    Parameter,
    Samples,
    Slip,
    Task,
)
from collatelab_key.exams import common
from collatelab_key.exams.common import LARGE, MASK, SIDE, integers

LIMIT = common.limit("tokens", 4, 5, 6)
ORDER = common.Order("tokens", "tokens")
LAYOUT = Parameter(
    "layout",
    {"batch": "batch first, `[B, L]`", "time": "time first, `[L, B]`"},
    "other-layout",
    "the ids and the mask are {}",
)
PAD = Parameter("pad", {0: "0", 1: "1"}, "other-pad-id", "the pad id is {}")


def reference(contract: Contract, batch: Samples) -> Fields:
    batch, texts = ORDER.apply(contract, batch), []
    for sample in batch:
        text = list(sample["tokens"])
        while len(text) > contract["limit"]:
            text.pop(-1 if contract["keep"] == "first" else 0)
        texts.append(text)
    lengths = [len(text) for text in texts]
    ids = integers([common.padded(contract, text, contract["pad"], max(lengths)) for text in texts])
    mask = common.mask_of(contract, lengths, max(lengths))
    if contract["layout"] == "time":
        ids, mask = ids.T, mask.T
    return ids, mask, integers(lengths), common.labels_of(contract, batch)


def task(contract: Contract) -> Task:
    limit, pad, keep = contract["limit"], contract["pad"], contract["keep"]
    is_time_first = contract["layout"] == "time"
    shape, line = ("[L, B]", "column") if is_time_first else ("[B, L]", "row")
    table = common.table(
        contract,
        ("int64", shape, f"one padded text in each {line}"),
        ("bool", shape, MASK.words(contract)),
        ("int64", "[B]", "each text's length after truncation"),
        ("int64", "[B]", f"each label, or {contract['ignore']} where it is `None`"),
    )
    prose = f"""\
Write `collate_texts(batch)`, which sorts, truncates and pads variable-length texts.

- **Takes** a list of `B` samples, one or more, each
  `{{"tokens": list[int], "label": int or None, "priority": int}}`. A text may be empty. Any of the
  integers may be 0, negative, or as large as `2**53 - 1`. Ids and labels arrive exactly as
  they were.
{ORDER.prose(contract)}
- **Truncation.** A text of more than {limit} tokens keeps only its {keep} {limit},
  in their order.
- **Padding.** `L` is the longest text's length after truncation (0 if all are empty).
  Padding goes {SIDE.words(contract)} each shorter text. The pad id is {pad}, which may
  also occur inside a text.
- **Returns** a dict of tensors, with exactly the keys in the table.
{common.NO_SIDE_EFFECTS}

{table}

{common.LAST_LINE}"""

    cut = f"[:{limit}]" if keep == "first" else f"[-{limit}:]"
    padding = f"[{pad}] * (longest - len(text))"
    row = f"text + {padding}" if contract["side"] == "end" else f"{padding} + text"
    real, turn = common.real_code(contract, "lengths", "longest"), ".T" if is_time_first else ""
    result = common.returning(
        contract,
        f"torch.tensor(rows, dtype=torch.int64){turn}",
        f"{common.mask_code(contract)}{turn}" if turn else common.mask_code(contract).strip("()"),
        "lengths",
        "torch.tensor(labels)",
    )
    solution = f"""\
batch = {ORDER.code(contract)}
texts = [sample["tokens"]{cut} for sample in batch]
lengths = torch.tensor([len(text) for text in texts])
longest = int(lengths.max())
rows = [{row} for text in texts]
real = {real}
labels = {common.labels_code(contract)}
{result}"""
    hints = [
        ORDER.hint(contract),
        f"Truncate and pad while the texts are still lists: `tokens{cut}`, then `{row}`. Give "
        "`torch.tensor` a dtype, because it makes float32 of empty lists.",
        f"`{real}` is `[B, L]`, and `True` on real tokens. The contract's mask is `{shape}`, "
        f"{MASK.words(contract)}. Test for a missing label with `is None`.",
    ]
    why = (
        "Sorting whole samples gives every field one order. The mask comes from the lengths, so "
        f"it stays right when {pad} is also a real token. The stated dtype survives empty texts."
    )
    return Task(prose, solution, hints, why)


def sample(tokens: list[int], label: int | None, priority: int) -> dict[str, Any]:
    return {"tokens": tokens, "label": label, "priority": priority}


def any_sample(rng: random.Random, size: int) -> dict[str, Any]:
    return sample(rng.sample(range(2, 100), size), rng.randint(1, 99), 0)


def basics(rng: random.Random) -> Iterator[Samples]:
    yield [sample([3, 4], 1, 4), sample([9, 8, 7, 6, 5, 4, 3], 2, 1), sample([5], None, 6)]
    yield [sample([6, 2], 5, 4), sample([2, 3, 4, 5, 6, 7, 8], None, 1), sample([9], 3, 6)]
    for sizes in ([1, 2, 3, 8], [1, 3, 4, 5, 6, 9, 2]):
        yield common.unsorted(rng, sizes, partial(any_sample, rng))


def ties(rng: random.Random) -> Iterator[Samples]:
    yield [sample([5, 6], 2, 3), sample([7, 8], 1, 3), sample([2, 3], 3, 3)]
    yield [sample(list(range(n, 2 * n)), n, priority) for n, priority in [(8, 2), (9, 1), (7, 2)]]
    yield common.crowd(rng, [1, 2, 7, 8], partial(any_sample, rng))


def values(rng: random.Random) -> Iterator[Samples]:
    yield [sample([0, 1, 1, 0], 4, 1), sample([1, 0], 2, 2), sample([7], 3, 3)]
    yield [sample([4, 5], 0, 0), sample([6], -1, -3), sample([7, 8, 9], -100, 2)]
    yield [sample([LARGE, -3], LARGE, LARGE), sample([2**24 + 1], None, LARGE - 1)]
    yield [sample([2], 2**24 + 1, LARGE - 1), sample([rng.randrange(2**40, LARGE), 5], 1, LARGE)]


def edges(rng: random.Random) -> Iterator[Samples]:
    yield [sample([4, 2], None, 1)]
    yield [sample([], 3, 1), sample([5, 6, 7], 2, 2)]
    yield [sample([], 3, 1)]
    yield [sample([], None, 1), sample([], None, 1)]
    yield [sample([3], 1, 2), sample(rng.choices(range(2, 10), k=300), 2, 1)]


def mask_from_values(contract: Contract, batch: Samples) -> Fields:
    ids, _, *rest = reference(contract, batch)
    return ids, (ids != contract["pad"]) == (contract["mask"] == "real"), *rest


def through_float32(contract: Contract, batch: Samples) -> Fields:
    ids, *rest = reference(contract, batch)
    return ids.astype(np.float32).astype(np.int64), *rest


def uncut_lengths(contract: Contract, batch: Samples) -> Fields:
    ids, mask, _, labels = reference(contract, batch)
    return ids, mask, reference(contract | {"limit": LARGE}, batch)[2], labels


def float_when_empty(contract: Contract, batch: Samples) -> Fields:
    ids, *rest = reference(contract, batch)
    return ids if ids.size else ids.astype(np.float32), *rest


family = Family(
    name="text",
    exercise="collate_texts",
    points=10,
    minutes=20,
    parameters=[
        *(ORDER.parameter, LIMIT, common.keep("tokens")),
        *(SIDE, LAYOUT, MASK, PAD, common.ignore("a missing label becomes")),
    ],
    key_names=[
        ("input_ids", "mask", "lengths", "labels"),
        ("tokens", "token_mask", "sizes", "targets"),
        ("ids", "flags", "counts", "classes"),
    ],
    task=task,
    reference=reference,
    example=[
        sample([7, 3], 2, 5),
        sample([11, 12, 13, 14, 15, 16, 17], None, 2),
        sample([9, 4, 8], 6, 8),
    ],
    groups={
        "basics": (4, basics),
        "ties": (2, ties),
        "awkward values": (2, values),
        "edges": (2, edges),
    },
    demands=[
        Demand("`{0}` holds the texts, sorted, truncated and padded.", (0,), is_point=True),
        Demand(
            "`{1}` tells data from padding, and `{3}` follows the texts.", (1, 3), is_point=True
        ),
        Demand("`{2}` holds each text's length after truncation.", (2,), ("basics",)),
        common.TIES,
        Demand(
            "Ids and labels arrive exactly as they were, even if they are 0, negative or large.",
            groups=("awkward values",),
        ),
        Demand("A text may be empty, very long, or alone in its batch.", groups=("edges",)),
    ],
    oddities=ORDER.oddities(),
    slips=[
        *ORDER.slips(reference, LIMIT),
        common.label_zero_ignored(reference),
        Slip(
            "mask-from-pad-id",
            "The mask takes every token that equals the pad id for padding, but that id can be a "
            "real token too. Does your mask come from the values, or from the lengths?",
            mask_from_values,
        ),
        Slip(
            "ids-through-float32",
            "The ids passed through float32, which cannot hold every integer above 2**24.",
            through_float32,
        ),
        Slip(
            "lengths-before-cutting",
            "The lengths are those of the whole texts. They should count the tokens that are kept.",
            uncut_lengths,
        ),
        Slip(
            "empty-text-becomes-float",
            "A batch of empty texts comes back as floats, as `torch.tensor([])` does, which has no "
            "value to take a dtype from. Say which dtype you want.",
            float_when_empty,
        ),
    ],
)
