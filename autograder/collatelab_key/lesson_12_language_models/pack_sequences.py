import itertools
import random
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from collatelab import data
from collatelab.core.values.plain import freeze
from collatelab.core.values.text import clip, describe
from collatelab.exercise import Call, Exercise, Property, call
from collatelab_key.draw import LARGE_IDS, gloss_samples

Sequences = list[list[int]]
Pack = dict[str, Tensor]

KEYS = ("indices", "input_ids", "labels", "position_ids", "cu_seqlens")
LEAST_FILL = 0.75


def fields_of(sequences: Sequences, indices: list[int]) -> dict[str, list[int]]:
    """What a pack must hold, once the packer has chosen its sequences."""
    own = [sequences[index] for index in indices]
    return {
        "indices": indices,
        "input_ids": [token for sequence in own for token in sequence],
        "labels": [token for sequence in own for token in [-100, *sequence[1:]]],
        "position_ids": [place for sequence in own for place in range(len(sequence))],
        "cu_seqlens": [0, *itertools.accumulate(map(len, own))],
    }


def packs_of(sequences: Sequences, groups: list[list[int]]) -> list[Pack]:
    return [
        {key: torch.tensor(values) for key, values in fields_of(sequences, group).items()}
        for group in groups
    ]


def reference(sequences: Sequences, max_len: int) -> list[Pack]:
    groups: list[list[int]] = []
    for index, sequence in enumerate(sequences):
        if groups and sum(len(sequences[i]) for i in groups[-1]) + len(sequence) <= max_len:
            groups[-1].append(index)
        else:
            groups.append([index])
    return packs_of(sequences, groups)


def listed(value: Any) -> Any:
    """Values are judged apart from their type, so that one slip costs one property."""
    return value.tolist() if hasattr(value, "tolist") else list(value)


def groups_in(packs: list[Pack]) -> list[list[int]]:
    return [[int(index) for index in listed(pack["indices"])] for pack in packs]


def names_its_sequences(packs: list[Pack], sequences: Sequences, max_len: int) -> str | None:
    """What no constant can keep, and yet one lost pack does not break."""
    if not isinstance(packs, list | tuple):
        return f"The result is {describe(freeze(packs))}, not a list of packs."
    if not all(isinstance(pack, dict) and "indices" in pack for pack in packs):
        return 'Every pack must be a dict with the key "indices".'
    named = set(itertools.chain(*groups_in(packs)))
    if strays := named - set(range(len(sequences))):
        return f'"indices" holds {min(strays)}, but they run from 0 to {len(sequences) - 1}.'
    return each_once(packs, sequences, max_len) if 2 * len(named) < len(sequences) else None


def each_once(packs: list[Pack], sequences: Sequences, max_len: int) -> str | None:
    times = Counter(itertools.chain(*groups_in(packs)))
    for index in range(len(sequences)):
        if times[index] != 1:
            return f'Sequence {index} is in "indices" {times[index]} times, and must be there once.'
    return (
        None if times.total() == len(sequences) else '"indices" names a sequence that is not there.'
    )


def none_empty(packs: list[Pack], sequences: Sequences, max_len: int) -> str | None:
    groups = groups_in(packs)
    return f"Pack {groups.index([])} is empty." if [] in groups else None


def fits(packs: list[Pack], sequences: Sequences, max_len: int) -> str | None:
    for number, group in enumerate(groups_in(packs)):
        if (size := sum(len(sequences[index]) for index in group)) > max_len:
            return f"The sequences of pack {number} have {size} tokens, and `max_len` is {max_len}."
    return None


def well_formed(packs: list[Pack], sequences: Sequences, max_len: int) -> str | None:
    for number, pack in enumerate(packs):
        if set(pack) != set(KEYS):
            return f"Pack {number} has the keys {list(pack)}, expected {list(KEYS)}."
        for key, value in pack.items():
            if not isinstance(value, Tensor) or value.dtype != torch.int64 or value.ndim != 1:
                found = describe(freeze(value))
                return f'"{key}" of pack {number} is {found}, expected a 1-D int64 tensor.'
    return None


def agrees(key: str) -> Property:
    def holds(packs: list[Pack], sequences: Sequences, max_len: int) -> str | None:
        for number, (pack, group) in enumerate(zip(packs, groups_in(packs))):
            if key not in pack:
                return f'Pack {number} has no key "{key}".'
            got, want = listed(pack[key]), fields_of(sequences, group)[key]
            if got != want:
                return (
                    f'Pack {number} holds sequences {clip(str(group), 80)}, so its "{key}" should '
                    f"be {clip(str(want), 200)}, but is {clip(str(got), 200)}."
                )
        return None

    return holds


def full_enough(packs: list[Pack], sequences: Sequences, max_len: int) -> str | None:
    fill = sum(map(len, sequences)) / (len(packs) * max_len)
    if fill >= LEAST_FILL:
        return None
    return f"The mean pack is {fill:.0%} full, and the least allowed is {LEAST_FILL:.0%}."


PROPERTIES = {
    "each sequence once": each_once,
    "no empty pack": none_empty,
    "max_len kept": fits,
    "keys and dtypes": well_formed,
    **{key: agrees(key) for key in KEYS[1:]},
}

exercise = Exercise(
    "pack_sequences",
    reference,
    points=3,
    properties=PROPERTIES,
    manners=("inputs", "buffer"),
    hints=[
        "There are two jobs. First choose which indices go together, using only the lengths. Then "
        "turn each group into a dict.",
        "Keep one pack open. If the next sequence fits in the room that is left, add it; if not, "
        "open another. Then build each field sequence by sequence, in plain lists.",
        "For each sequence `s` of a group: `ids += s`, `labels += [-100, *s[1:]]`, "
        "`positions += range(len(s))` and `bounds.append(len(ids))`. `bounds` starts as `[0]`.",
    ],
    why="Choosing the groups is kept apart from building them, so a cleverer packer would change "
    "only the first loop. Every field starts afresh at each sequence, which is what makes a "
    "packed sequence behave as it would alone.",
)


def numbered(*lengths: int) -> Sequences:
    tokens = itertools.count(11)
    return [[next(tokens) for _ in range(length)] for length in lengths]


@exercise.cases("basics", weight=5, properties={"packs": names_its_sequences, **PROPERTIES})
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(numbered(2, 1, 3, 2), 5)
    yield call(numbered(1, 3, 2, 4, 2), max_len=6)
    yield call(numbered(3, 5, *rng.choices(range(2, 6), k=11)), 9)


@exercise.cases("edges", weight=2)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call([[5, 6]], 2)
    yield call([[5], [6], [7]], 1)
    yield call(numbered(3, 2), 4)
    yield call(numbered(4, 1, 4), 4)
    yield call([[5, 0, 0], [0, 2], [5, 0, 0]], 100)
    yield call([LARGE_IDS, LARGE_IDS[::-1]], 6)
    yield call([[3], rng.choices(range(1, 10), k=rng.randint(520, 600))], 700)
    yield call([tokens for tokens, _ in gloss_samples(rng, 60)], 96)


@exercise.cases("choosing", weight=4, properties={"once": each_once, "within max_len": fits})
def choosing(rng: random.Random) -> Iterator[Call]:
    yield call(numbered(3, 3, 3, 3, 3), 7)


@exercise.cases("joins", weight=9, properties={key: agrees(key) for key in KEYS[2:]})
def joins(rng: random.Random) -> Iterator[Call]:
    yield call(numbered(2, 3, 1, 4), 20)


@exercise.cases("full packs", weight=6, properties={"three quarters full": full_enough})
def fullness(rng: random.Random) -> Iterator[Call]:
    texts = [text for text in data.glosses().tokens if len(text) <= 30][:200]
    yield call(texts, 128).shown_as(
        "texts = [text for text in data.glosses().tokens if len(text) <= 30][:200]\n"
        '[len(pack["input_ids"]) for pack in pack_sequences(texts, 128)]'
    )


@exercise.also_right
def first_fit_decreasing(sequences: Sequences, max_len: int) -> list[Pack]:
    groups: list[list[int]] = []
    for index in sorted(range(len(sequences)), key=lambda i: -len(sequences[i])):
        for group in groups:
            if sum(len(sequences[i]) for i in [*group, index]) <= max_len:
                group.append(index)
                break
        else:
            groups.append([index])
    packs = []
    for group in groups:
        ids = torch.cat([torch.tensor(sequences[i]) for i in group])
        positions = torch.cat([torch.arange(len(sequences[i])) for i in group])
        packs.append(
            {
                "input_ids": ids,
                "position_ids": positions,
                "labels": ids.masked_fill(positions == 0, -100),
                "cu_seqlens": torch.tensor([0, *(len(sequences[i]) for i in group)]).cumsum(0),
                "indices": torch.tensor(group),
            }
        )
    return packs


@exercise.also_right
def shuffled_into_emptiest(sequences: Sequences, max_len: int) -> tuple[Pack, ...]:
    packs: list[dict[str, list[int]]] = []
    for index in torch.randperm(len(sequences)).tolist():
        sequence = sequences[index]
        pack = min(packs, key=lambda pack: len(pack["input_ids"]), default=None)
        if pack is None or len(pack["input_ids"]) + len(sequence) > max_len:
            pack = {key: [] for key in ("indices", "input_ids", "labels", "position_ids")}
            pack["cu_seqlens"] = [0]
            packs.append(pack)
        pack["indices"].append(index)
        pack["input_ids"] += sequence
        pack["labels"] += [-100, *sequence[1:]]
        pack["position_ids"] += range(len(sequence))
        pack["cu_seqlens"].append(len(pack["input_ids"]))
    return tuple({key: torch.tensor(values) for key, values in pack.items()} for pack in packs)


@exercise.also_right
def longest_topped_up_with_shortest(sequences: Sequences, max_len: int) -> list[Pack]:
    left, packs = sorted(range(len(sequences)), key=lambda i: len(sequences[i])), []
    while left:
        group = [left.pop()]
        while left and sum(len(sequences[i]) for i in [*group, left[0]]) < max_len:
            group.append(left.pop(0))
        lengths = torch.tensor([len(sequences[i]) for i in group])
        bounds = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
        ids = torch.tensor([token for i in group for token in sequences[i]])
        packs.append(
            {
                "indices": torch.tensor(group),
                "input_ids": ids,
                "labels": ids.index_fill(0, bounds[:-1], -100),
                "position_ids": torch.arange(len(ids)) - bounds[:-1].repeat_interleave(lengths),
                "cu_seqlens": bounds,
            }
        )
    return packs


def changed(packs: list[Pack], key: str, change: Callable[[Pack], Tensor]) -> list[Pack]:
    return [pack | {key: change(pack)} for pack in packs]


@exercise.mistake(
    "positions-run-on",
    "The positions are right for a sequence that is alone in its pack, and wrong once it has "
    "company. Does the count start again at each sequence?",
)
def one_arange(sequences: Sequences, max_len: int) -> list[Pack]:
    packs = reference(sequences, max_len)
    return changed(packs, "position_ids", lambda pack: torch.arange(len(pack["input_ids"])))


@exercise.mistake(
    "labels-cross-the-join",
    "The labels are wrong, even for a sequence on its own. They copy the ids, except that one "
    "sequence's end must never be asked to predict the next one's start. Which labels are -100?",
)
def copies_ids(sequences: Sequences, max_len: int) -> list[Pack]:
    return changed(reference(sequences, max_len), "labels", lambda pack: pack["input_ids"].clone())


@exercise.mistake(
    "bounds-not-a-running-total",
    '"cu_seqlens" is right for a sequence that is alone in its pack, and wrong once it has '
    "company. Is each entry the total of all the lengths before it?",
)
def plain_lengths(sequences: Sequences, max_len: int) -> list[Pack]:
    packs = reference(sequences, max_len)
    return changed(packs, "cu_seqlens", lambda p: p["cu_seqlens"].diff(prepend=torch.tensor([0])))


@exercise.mistake(
    "bounds-miss-an-end",
    '"cu_seqlens" is wrong, even for a sequence on its own. Does it have one entry more than there '
    "are sequences, from 0 up to the pack's length?",
)
def no_leading_zero(sequences: Sequences, max_len: int) -> list[Pack]:
    return changed(reference(sequences, max_len), "cu_seqlens", lambda pack: pack["cu_seqlens"][1:])


@exercise.mistake(
    "last-pack-dropped",
    "Not every sequence comes exactly once. What becomes of the pack that is still open when your "
    "loop ends, and of the sequence that did not fit?",
)
def never_flushes(sequences: Sequences, max_len: int) -> list[Pack]:
    return reference(sequences, max_len)[:-1]


@exercise.mistake(
    "pack-overflows",
    "A pack is longer than `max_len`. Do you ask whether a sequence fits before you add it?",
)
def adds_then_checks(sequences: Sequences, max_len: int) -> list[Pack]:
    groups: list[list[int]] = []
    for index in range(len(sequences)):
        if not groups or sum(len(sequences[i]) for i in groups[-1]) >= max_len:
            groups.append([])
        groups[-1].append(index)
    return packs_of(sequences, groups)


@exercise.mistake(
    "packs-left-half-empty",
    "Each pack is well made, but there are too many. Is one closed while the next sequence would "
    "still fit? With no filler, the room used is the sum of the lengths.",
)
def one_each(sequences: Sequences, max_len: int) -> list[Pack]:
    return packs_of(sequences, [[index] for index in range(len(sequences))])
