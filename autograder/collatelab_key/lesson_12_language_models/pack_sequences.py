import itertools
import random
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from collatelab import data
from collatelab.core.values.plain import freeze
from collatelab.core.values.text import clip, describe
from collatelab.exercise import (
    Answer,
    Call,
    Exercise,
    Named,
    Property,
    attempt,
    call,
    smaller_batches,
    source,
)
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


def shares_a_pack(packs: list[Pack], sequences: Sequences, max_len: int) -> str | None:
    return None if len(packs) < len(sequences) else "There are no fewer packs than sequences."


fewer = partial(smaller_batches, shorten=lambda sequence: [sequence[: (len(sequence) + 1) // 2]])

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
    shrink=fewer,
    manners=("inputs", "buffer"),
    hints=[
        "There are two jobs. First choose which indices go together, using only the lengths. Then "
        "turn each group into a dict.",
        "Keep one pack open. If the next sequence fits in the room that is left, add it; if not, "
        "open another. Then build each field sequence by sequence, in plain lists.",
        "For each sequence `s` of a group: `ids += s`, `labels += [-100, *s[1:]]`, "
        "`positions += range(len(s))` and `bounds.append(len(ids))`. `bounds` starts as `[0]`.",
    ],
    why="Choosing the groups is kept apart from building them, so a better packing method would "
    "change only the first loop. Every field starts again at each sequence, which is what makes a "
    "packed sequence behave as it would alone.",
)
exercise.point(
    "A pack's `input_ids` are its sequences, end to end.", "input_ids", groups=["one pack"]
)
exercise.point(
    "Each sequence is whole in one well-filled pack of at most `max_len` tokens, where its labels "
    "and positions start again and `cu_seqlens` marks its bounds.",
    *("packs", "each sequence once", "max_len kept", "three quarters full", "shared packs"),
    *("ids in order", *KEYS[2:]),
    groups=["basics", "joins", "full packs", "any packing", "one pack", "order"],
)
exercise.clause("`input_ids` follows the order of `indices`.", "input_ids")
exercise.clause("No pack is empty.", "no empty pack")
exercise.clause("A pack is a dict of 1-D `int64` tensors, with the five keys.", "keys and dtypes")
exercise.clause(
    "A sequence has from 1 to `max_len` ids, which arrive exactly.", groups=["edges", "choosing"]
)


def numbered(*lengths: int) -> Sequences:
    tokens = itertools.count(11)
    return [[next(tokens) for _ in range(length)] for length in lengths]


@exercise.cases(
    "basics", weight=5, properties={"packs": names_its_sequences, **PROPERTIES}, shrink=fewer
)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(numbered(2, 1, 3, 2), 5)
    yield call(numbered(1, 3, 2, 4, 2), max_len=6)
    yield call(numbered(3, 5, *rng.choices(range(2, 6), k=11)), 9)


@exercise.cases("edges", weight=2, shrink=fewer)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call([[5, 6]], 2)
    yield call([[5], [6], [7]], 1)
    yield call(numbered(3, 2), 4)
    yield call(numbered(4, 1, 4), 4)
    yield call([[5, 0, 0], [0, 2], [5, 0, 0]], 100)
    yield call([LARGE_IDS, LARGE_IDS[::-1]], 6)
    yield call([[3], rng.choices(range(1, 10), k=rng.randint(520, 600))], 700)
    yield call([tokens for tokens, _ in gloss_samples(rng, 60)], 96)


@exercise.cases(
    "choosing", weight=4, properties={"once": each_once, "within max_len": fits}, shrink=fewer
)
def choosing(rng: random.Random) -> Iterator[Call]:
    yield call(numbered(3, 3, 3, 3, 3), 7)


@exercise.cases("joins", weight=9, properties={key: agrees(key) for key in KEYS[2:]}, shrink=fewer)
def joins(rng: random.Random) -> Iterator[Call]:
    yield call(numbered(2, 3, 1, 4), 20)


@exercise.cases("any packing", weight=0, properties={"shared packs": shares_a_pack})
@exercise.cases("full packs", weight=6, properties={"three quarters full": full_enough})
def fullness(rng: random.Random) -> Iterator[Call]:
    texts = [text for text in data.glosses().tokens if len(text) <= 30][:200]
    yield call(texts, 128).shown_as(
        "texts = [text for text in data.glosses().tokens if len(text) <= 30][:200]\n"
        '[len(pack["input_ids"]) for pack in pack_sequences(texts, 128)]'
    )


def one_pack(answer: Any, sequences: Sequences, max_len: int) -> Named:
    """Values alone, since the properties see to their form."""
    packs = [pack for pack in answer(sequences, max_len) if len(pack["indices"])]
    pack = min(packs, key=lambda pack: len(pack["indices"]))
    return {
        key: attempt(lambda value: torch.as_tensor(value).long().flatten(), pack[key])
        for key in KEYS[1:]
        if key in pack
    }


def paste_one_pack(sequences: Sequences, max_len: int) -> str:
    return (
        f"packs = pack_sequences({source(sequences)}, {max_len})\n"
        'pack = min((p for p in packs if len(p["indices"])), key=lambda p: len(p["indices"]))\npack'
    )


# Equal sequences that each fill a pack leave no choice, so values can be compared.
@exercise.cases(
    "one pack", weight=0, probe=one_pack, paste=paste_one_pack, properties={}, shrink=lambda _: ()
)
def no_choice(rng: random.Random) -> Iterator[Call]:
    for sequence in ([5, 8, 6], [9, 4], [7, 3, 1, 2]):
        yield call([list(sequence) for _ in range(3)], len(sequence))


@exercise.cases("order", weight=0, properties={"ids in order": agrees("input_ids")}, shrink=fewer)
def order(rng: random.Random) -> Iterator[Call]:
    yield call(numbered(1, 3, 2, 4, 2), 6)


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


exercise.feature(
    "a sequence has `max_len` tokens",
    lambda given: given["max_len"] in map(len, given["sequences"]),
    lambda given: [{"max_len": given["max_len"] + 1}],
)
exercise.feature(
    "the sequences do not all fit in one pack",
    lambda given: sum(map(len, given["sequences"])) > given["max_len"],
    lambda given: [{"max_len": sum(map(len, given["sequences"])) + 1}],
)


def in_each_pack(change: Callable[[Pack], Pack]) -> Answer:
    """An edit of a list of packs, or of the fields that `one_pack` gives."""

    def edit(found: Named, given: Named) -> Named:
        if "result" in found:
            return {"result": [pack | change(pack) for pack in found["result"]]}
        return change(found)

    return edit


@exercise.edit(
    "ids-left-at-zero",
    "`input_ids` holds only zeros. Are the sequences ever copied into it?",
    "no-work",
)
@in_each_pack
def zeros(pack: Pack) -> Pack:
    return {"input_ids": torch.zeros_like(pack["input_ids"])}


@exercise.edit(
    "positions-run-on",
    "The positions go wrong when a pack holds more than one sequence. Does the count start again "
    "at each sequence?",
    "misses",
)
@in_each_pack
def one_arange(pack: Pack) -> Pack:
    return {"position_ids": torch.arange(len(pack["input_ids"]))}


@exercise.edit(
    "labels-cross-the-join",
    "A sequence's first token keeps its label, so the end of the one before it is asked to "
    "predict it. Which labels are -100?",
    "misses",
)
@in_each_pack
def copies_ids(pack: Pack) -> Pack:
    return {"labels": pack["input_ids"]}


@exercise.edit(
    "later-joins-not-ignored",
    "The labels go wrong when a pack holds more than one sequence. Does each sequence's first "
    "token get -100, or only the pack's?",
    "misses",
)
@in_each_pack
def only_the_first(pack: Pack) -> Pack:
    return {"labels": torch.cat([pack["labels"][:1], pack["input_ids"][1:]])}


@exercise.edit(
    "last-token-ignored",
    "A sequence's last token has -100, and its first keeps its label. The loss shifts the labels "
    "itself: which token cannot be predicted from the one before it?",
    "misses",
)
@in_each_pack
def ignores_ends(pack: Pack) -> Pack:
    return {"labels": pack["input_ids"].index_fill(0, pack["cu_seqlens"][1:] - 1, -100)}


@exercise.edit(
    "labels-share-the-inputs",
    "`input_ids` holds -100 where the labels do, and an embedding has no such row. Are the two "
    "one tensor or list under two names?",
    "misses",
)
@in_each_pack
def one_tensor(pack: Pack) -> Pack:
    return {"input_ids": pack["labels"]}


@exercise.edit(
    "bounds-not-a-running-total",
    "`cu_seqlens` goes wrong when a pack holds more than one sequence. Is each entry the total of "
    "all the lengths before it?",
    "misses",
)
@in_each_pack
def plain_lengths(pack: Pack) -> Pack:
    return {"cu_seqlens": pack["cu_seqlens"].diff(prepend=torch.tensor([0]))}


@exercise.edit(
    "bounds-miss-an-end",
    "`cu_seqlens` lacks its leading 0. Does it have one entry more than there are sequences?",
    "misses",
)
@in_each_pack
def no_leading_zero(pack: Pack) -> Pack:
    return {"cu_seqlens": pack["cu_seqlens"][1:]}


@exercise.edit(
    "bounds-miss-the-total",
    "`cu_seqlens` does not end with the pack's length. Does it have one entry more than there are "
    "sequences?",
    "misses",
)
@in_each_pack
def only_starts(pack: Pack) -> Pack:
    return {"cu_seqlens": pack["cu_seqlens"][:-1]}


# These are known only by the properties that they break, so their words claim no more than that.
@exercise.mistake(
    "pack-in-another-form",
    "A pack has other keys than the five, or a field that is not a 1-D `int64` tensor. Is one "
    "still a list, or of another dtype?",
    "slip",
    form=True,
)
def int32_bounds(sequences: Sequences, max_len: int) -> list[Pack]:
    return [p | {"cu_seqlens": p["cu_seqlens"].int()} for p in reference(sequences, max_len)]


@exercise.mistake(
    "last-pack-dropped",
    "Not every sequence comes exactly once, even when all fit in one pack. What happens to the "
    "pack that is still open when your loop ends?",
    "misses",
)
def never_flushes(sequences: Sequences, max_len: int) -> list[Pack]:
    return reference(sequences, max_len)[:-1]


@exercise.mistake(
    "sequence-lost-between-packs",
    "Not every sequence comes exactly once when there are several packs. What happens to the "
    "sequence that did not fit?",
    "misses",
)
def skips_the_misfit(sequences: Sequences, max_len: int) -> list[Pack]:
    first, *later = groups_in(reference(sequences, max_len))
    return packs_of(sequences, [first, *(group[1:] for group in later if group[1:])])


@exercise.mistake(
    "pack-overflows",
    "A pack is longer than `max_len`. Do you ask whether a sequence fits before you add it?",
    "misses",
)
def adds_then_checks(sequences: Sequences, max_len: int) -> list[Pack]:
    groups: list[list[int]] = []
    for index in range(len(sequences)):
        if not groups or sum(len(sequences[i]) for i in groups[-1]) >= max_len:
            groups.append([])
        groups[-1].append(index)
    return packs_of(sequences, groups)


@exercise.mistake(
    "empty-pack",
    "A pack is empty when the first sequence has `max_len` tokens. Does a sequence that fills the "
    "room exactly count as fitting?",
    "slip",
)
def closes_an_empty_pack(sequences: Sequences, max_len: int) -> list[Pack]:
    empty = packs_of(sequences, [[]] if len(sequences[0]) == max_len else [])
    return [{k: v.long() for k, v in p.items()} for p in empty] + reference(sequences, max_len)


@exercise.mistake(
    "packs-closed-early",
    "There are too many packs. Is one closed while the next sequence would still fit? With no "
    "padding, the room used is the sum of the lengths.",
    "misses",
)
def half_the_room(sequences: Sequences, max_len: int) -> list[Pack]:
    return reference(sequences, max_len // 2)


@exercise.mistake(
    "packs-left-half-empty",
    "There are no fewer packs than sequences, so nothing is saved. Does a pack stay open while the "
    "next sequence would still fit?",
    "no-work",
)
def one_each(sequences: Sequences, max_len: int) -> list[Pack]:
    return packs_of(sequences, [[index] for index in range(len(sequences))])
