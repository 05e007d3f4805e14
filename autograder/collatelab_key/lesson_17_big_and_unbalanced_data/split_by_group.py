import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from collatelab.exercise import Call, Exercise, call, fewer_rows, source
from collatelab_key.lesson_13_workers_and_ranks.probing import (
    GLOBALS_USED,
    are_ints,
    as_ints,
    global_state,
    stir,
)

Split = tuple[list[int], list[int]]


def holding_out(groups: list[Any], chosen: list[Any]) -> Split:
    indices = range(len(groups))
    validation = [index for index in indices if groups[index] in chosen]
    return [index for index in indices if index not in validation], validation


def reference(groups: list[Any], held_out: int, seed: int) -> Split:
    names = sorted(set(groups))
    random.Random(seed).shuffle(names)
    return holding_out(groups, names[:held_out])


def split(answer: Any, groups: list[Any], held_out: int, seed: int) -> dict[str, Any]:
    train, validation = answer(groups, held_out, seed)
    are_lists = are_ints(train) and are_ints(validation)
    return {"train": as_ints(train), "validation": as_ints(validation), "are lists": are_lists}


def groups_in(indices: list[int], groups: list[Any]) -> set[Any]:
    return {groups[index] for index in indices if 0 <= index < len(groups)}


def covers(out: Any, groups: list[Any], held_out: int, seed: int) -> str | None:
    if sorted([*out["train"], *out["validation"]]) != list(range(len(groups))):
        return f"The two lists should hold each index from 0 to {len(groups) - 1} exactly once."
    if 0 < held_out < len(set(groups)) and not (out["train"] and out["validation"]):
        return "One of the two lists is empty, so nothing has been split."
    return None


def is_apart(out: Any, groups: list[Any], *_: Any) -> str | None:
    both = groups_in(out["train"], groups) & groups_in(out["validation"], groups)
    return f"The group {min(both)!r} is in both lists." if both else None


def has_count(out: Any, groups: list[Any], held_out: int, seed: int) -> str | None:
    count = len(groups_in(out["validation"], groups))
    if count == held_out or is_apart(out, groups):
        return None
    return f"`validation` holds {count} of the groups, and `held_out` is {held_out}."


PROPERTIES = {
    "each index once": covers,
    "groups kept whole": is_apart,
    "number of groups": has_count,
    "lists of ints": lambda out, *_: None if out["are lists"] else "Return two lists of `int`s.",
}
exercise = Exercise(
    "split_by_group",
    reference,
    points=3,
    probe=split,
    paste=lambda groups, held_out, seed: f"split_by_group({source(groups)}, {held_out}, {seed})",
    properties=PROPERTIES,
    manners=("inputs",),
    hints=[
        "Choose groups, not samples. Then send each index to the side that its group is on.",
        "`sorted(set(groups))` lists each group once, in an order that never changes. Draw "
        "`held_out` of them with a generator of your own.",
        "`chosen = set(random.Random(seed).sample(sorted(set(groups)), held_out))`. `validation` "
        "is each `i` whose `groups[i]` is in `chosen`, and `train` is the others.",
    ],
    why="The random choice is among the groups, so no group can be on both sides. Sorting them "
    "first makes the split the same in every process, in whatever order the files were listed.",
)
exercise.point(
    "It splits the samples: every index is in exactly one list, and no group is in both.",
    "each index once",
    "groups kept whole",
)
exercise.clause("The result is two lists of `int` indices.", "lists of ints")
exercise.clause("`held_out` may be anything from 0 to the number of groups.", groups=["edges"])
exercise.clause("`validation` holds `held_out` groups.", "number of groups")
exercise.clause("The global generators are left as they were.", "global generators")
exercise.clause("The groups are chosen at random, and each seed makes a new choice.", "random")
exercise.clause(
    "The choice depends on the seed and the groups, and not on the order of the samples.",
    groups=["seeds"],
)


def mixed(rng: random.Random, names: list[Any]) -> list[Any]:
    groups = [name for name in names for _ in range(rng.randint(2, 4))]
    return rng.sample(groups, len(groups))


def fewer_samples(case: Call) -> Iterator[Call]:
    """A group is left for each side."""
    return (each for each in fewer_rows(0)(case) if len(set(each.args[0])) > each.args[1])


@exercise.cases("basics", weight=4, shrink=fewer_samples)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(["a", "b", "a", "c", "b", "c"], 1, 0)
    yield call([7, 7, 7, 3, 3, 20, 20, 5, 5, 9, 9], 2, 1)
    yield call(mixed(rng, list("abcdefg")), 2, rng.randrange(1000))
    yield call(mixed(rng, rng.sample(range(100), 12)), 9, rng.randrange(1000))


@exercise.cases("edges")
def edges(rng: random.Random) -> Iterator[Call]:
    yield call(["a", "b", "a"], 0, 0)
    yield call(["a", "b", "a"], 2, 0)
    yield call([0], 1, 5)
    yield call([-1, 0, 0, 0, 0, 0, 4], 1, 2)


def many_splits(answer: Any, groups: list[Any], held_out: int, seed: int) -> dict[str, Any]:
    def chosen(groups: list[Any], seed: int) -> list[Any]:
        stir()
        return sorted(groups_in(split(answer, list(groups), held_out, seed)["validation"], groups))

    stir()
    before = global_state()
    answer(list(groups), held_out, seed)
    untouched, seeds = global_state() == before, range(seed, seed + 6)
    return {
        "globals untouched": untouched,
        "by seed": [chosen(groups, each) for each in seeds],
        "again": [chosen(groups, each) for each in seeds],
        "reversed": [chosen(groups[::-1], each) for each in seeds],
    }


def is_random(out: Any, *_: Any) -> str | None:
    differ = any(each != out["by seed"][0] for each in out["by seed"])
    return None if differ else "Six seeds all hold out the same groups."


def repeats(out: Any, *_: Any) -> str | None:
    return None if out["by seed"] == out["again"] else "The same call gives another split."


def ignores_order(out: Any, *_: Any) -> str | None:
    if out["by seed"] == out["reversed"] or repeats(out):
        return None
    return "With the samples in reverse order, the same seed holds out other groups."


@exercise.cases(
    "seeds",
    weight=3,
    probe=many_splits,
    paste=lambda groups, held_out, seed: (
        f"groups = {source(groups)}\nfor seed in range({seed}, {seed + 6}):\n"
        "    for order in (groups, groups, groups[::-1]):\n"
        f"        _, validation = split_by_group(order, {held_out}, seed)\n"
        "        print(seed, sorted({order[i] for i in validation}))"
    ),
    properties={
        "random": is_random,
        "repeatable": repeats,
        "any order": ignores_order,
        "global generators": lambda out, *_: None if out["globals untouched"] else GLOBALS_USED,
    },
)
def seeds(rng: random.Random) -> Iterator[Call]:
    # These collide in a set, whose order then follows the list's, in every process alike.
    yield call([64 * n for n in range(12) for _ in range(2)], 4, 0)
    yield call([128 * n for n in range(12)] * 2, 5, rng.randrange(2**31 - 9))


@exercise.also_right
def in_numpy(groups: list[Any], held_out: int, seed: int) -> list[list[int]]:
    chosen = np.random.default_rng(seed).choice(np.unique(groups), held_out, replace=False)
    is_held = np.isin(groups, chosen)
    return [list(np.flatnonzero(~is_held)), list(np.flatnonzero(is_held))]


@exercise.also_right
def group_after_group(groups: list[Any], held_out: int, seed: int) -> Split:
    members = [[i for i, own in enumerate(groups) if own == name] for name in sorted(set(groups))]
    order = torch.randperm(len(members), generator=torch.Generator().manual_seed(seed)).tolist()
    train = [index for group in order[held_out:] for index in members[group]]
    return train, [index for group in order[:held_out] for index in members[group]]


@exercise.mistake(
    "samples-split-at-random",
    "Samples of one group are on both sides, as after `random_split`. Choose among the groups, and "
    "let each sample follow its group.",
    "no-work",
)
def by_sample(groups: list[Any], held_out: int, seed: int) -> Split:
    return reference(list(range(len(groups))), held_out, seed)


@exercise.mistake(
    "groups-in-the-order-met",
    "The same seed holds out other groups when the samples are in another order. A `set` has no "
    "fixed order, and a `dict` follows the samples. Do you sort the groups before you choose?",
    "slip",
)
def unsorted(groups: list[Any], held_out: int, seed: int) -> Split:
    return holding_out(groups, random.Random(seed).sample([*dict.fromkeys(groups)], held_out))


@exercise.mistake(
    "always-the-same-groups",
    "Every seed holds out the same groups. Do you choose them with a generator made from `seed`?",
    "slip",
)
def first_groups(groups: list[Any], held_out: int, seed: int) -> Split:
    return holding_out(groups, sorted(set(groups))[:held_out])


@exercise.mistake(
    "sides-swapped",
    "`validation` has the wrong number of groups. Are the two lists the other way round? `train` "
    "comes first, and `held_out` counts the groups of `validation`.",
    "slip",
)
def swapped(groups: list[Any], held_out: int, seed: int) -> Split:
    train, validation = reference(groups, held_out, seed)
    return validation, train


@exercise.mistake(
    "indices-not-lists",
    "The indices are not in two Python lists. Are they still tensors, arrays or sets? `.tolist()` "
    "or `list(...)` converts them.",
    "slip",
    form=True,
)
def as_arrays(groups: list[Any], held_out: int, seed: int) -> list[Any]:
    return [np.array(side, dtype=np.int64) for side in reference(groups, held_out, seed)]


@exercise.mistake(
    "global-generator-reseeded",
    "The call changes a global generator, which other code draws from too. Make one of your own, "
    "such as `random.Random(seed)`.",
    "slip",
)
def reseeding(groups: list[Any], held_out: int, seed: int) -> Split:
    random.seed(seed)
    return reference(groups, held_out, seed)
