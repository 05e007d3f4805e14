import itertools
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from collatelab.exercise import Call, Exercise, Raised, attempt, call
from collatelab_key.lesson_13_workers_and_ranks.probing import (
    GLOBALS_USED,
    are_ints,
    as_ints,
    global_state,
    looks_shuffled,
    stir,
)


def shuffled(size: int, seed: int) -> list[int]:
    return random.Random(seed).sample(range(size), size)


def each_gets(size: int, world_size: int, drop_last: bool) -> int:
    return size // world_size if drop_last else -(-size // world_size)


def reference(size: int, rank: int, world_size: int, seed: int, drop_last: bool = False) -> Any:
    order, turns = shuffled(size, seed), range(each_gets(size, world_size, drop_last))
    return [order[(turn * world_size + rank) % size] for turn in turns]


def every_rank(answer: Any, size: int, world_size: int, seed: int, **options: bool) -> Any:
    hands = []
    for rank in range(world_size):
        stir()
        hands.append(answer(size, rank, world_size, seed, **options))
    return {"each rank": hands}


def past_the_form(answer: Any, size: int, world_size: int, seed: int, **options: bool) -> Any:
    hands = every_rank(answer, size, world_size, seed, **options)["each rank"]
    empty = attempt(answer, 0, 0, world_size, seed)
    are_lists = all(map(are_ints, hands)) and (isinstance(empty, Raised) or are_ints(empty))
    return {"each rank": list(map(as_ints, hands)), "lists of ints": are_lists}


def three_deals(answer: Any, size: int, world_size: int, seed: int, **options: bool) -> Any:
    def deal(seed: int) -> list[Any]:
        hands = []
        for rank in range(world_size):
            stir()
            before = global_state()
            hands.append(as_ints(answer(size, rank, world_size, seed, **options)))
            untouched.append(global_state() == before)
        return hands

    untouched: list[bool] = []
    out = {"each rank": deal(seed), "the next seed": deal(seed + 1), "again": deal(seed)}
    return out | {"globals untouched": all(untouched)}


def code(size: int, world_size: int, seed: int, **options: bool) -> str:
    given = "".join(f", {name}={value}" for name, value in options.items())
    return (
        f"[rank_indices({size}, rank, {world_size}, {seed}{given}) for rank in range({world_size})]"
    )


def deals_code(size: int, world_size: int, seed: int, **options: bool) -> str:
    deals = (code(size, world_size, each, **options) for each in (seed, seed + 1, seed))
    return "\n".join(f"print({deal})" for deal in deals)


def covers(out: Any, size: int, world_size: int, seed: int, drop_last: bool = False) -> str | None:
    if not all(are_ints(hand) for hand in out["each rank"] if len(hand)):
        return "Each rank should get a list of ints."
    dealt = [index for hand in out["each rank"] for index in hand]
    if strays := set(dealt) - set(range(size)):
        return f"{min(strays)} is not an index of a dataset of size {size}."
    if drop_last:
        if len(set(dealt)) < len(dealt):
            return "With drop_last=True, no index may be given twice."
        return (
            None if len(dealt) > size - world_size else "More samples are dropped than necessary."
        )
    missing = set(range(size)) - set(dealt)
    return f"No rank gets index {min(missing)}." if missing else None


def equal(out: Any, size: int, world_size: int, seed: int, drop_last: bool = False) -> str | None:
    counts, want = [len(hand) for hand in out["each rank"]], each_gets(size, world_size, drop_last)
    return None if set(counts) == {want} else f"The ranks get {counts} indices, not {want} each."


def is_random(out: Any, *_: Any, **__: Any) -> str | None:
    size = 1 + max(map(max, out["each rank"]))
    mixed = all(looks_shuffled(hand, size) for hand in out["each rank"])
    return None if mixed else "A rank's indices are not in a random order."


def moves(out: Any, *_: Any, **__: Any) -> str | None:
    stay = any(set(a) == set(b) for a, b in zip(out["each rank"], out["the next seed"]))
    return "With the next seed, a rank gets the very same samples." if stay else None


def repeats(out: Any, *_: Any, **__: Any) -> str | None:
    return None if out["each rank"] == out["again"] else "The same call gives another result."


def leaves_globals(out: Any, *_: Any, **__: Any) -> str | None:
    return None if out["globals untouched"] else GLOBALS_USED


exercise = Exercise(
    "rank_indices",
    reference,
    points=2,
    probe=every_rank,
    paste=code,
    properties={"the right indices": covers, "equal shares": equal},
    manners=(),
    hints=[
        "Every rank shuffles all the indices in the same way, and then takes only its own part of "
        "that order.",
        "Shuffle with `np.random.default_rng(seed).permutation(size)`. Make the order's length a "
        "multiple of `world_size`, and take `order[rank::world_size]`.",
        "Each rank gets `size // world_size` with `drop_last`, and otherwise that rounded up. "
        "`np.resize(order, each * world_size)` cuts or repeats the order to that length. End with "
        "`.tolist()`.",
    ],
    why="The ranks never communicate: they agree because they shuffle with the same seed. "
    "`np.resize` repeats the order as often as needed, so it works even with more ranks than "
    "samples.",
)
exercise.point(
    "The ranks get equal shares, which together hold every index. With `drop_last` the share is "
    "rounded down, and no index occurs twice.",
    "the right indices",
    "equal shares",
    groups=["basics", "a remainder", "drop_last"],
)
exercise.point(
    "The order is random, and a new seed divides the samples among the ranks in a new way.",
    "random order",
    "new shares for a new seed",
    groups=["shuffling"],
)
exercise.clause("The same arguments give the same list.", "repeatable")
exercise.clause("The global generators are left as they were.", "global generators")
exercise.clause(
    "`size` may be 0, or less than `world_size`.",
    groups=["a remainder", "few samples", "drop_last"],
)
exercise.feature(
    "`size` is 0", lambda given: given["size"] == 0, lambda given: [{"size": given["world_size"]}]
)
exercise.feature(
    "there are more than twice as many ranks as samples",
    lambda given: 0 < 2 * given["size"] < given["world_size"],
    lambda given: [{"world_size": 2 * given["size"]}],
)
exercise.feature(
    "there are more ranks than samples",
    lambda given: given["size"] < given["world_size"],
    lambda given: [{"size": given["world_size"] + 1}],
)
exercise.feature(
    "`size` is not a multiple of `world_size`",
    lambda given: given["size"] % given["world_size"] > 0,
    lambda given: [{"size": given["size"] + -given["size"] % given["world_size"]}],
)
exercise.feature(
    "there is more than one rank",
    lambda given: given["world_size"] > 1,
    lambda _: [{"world_size": 1}],
)


def smaller(case: Call) -> Iterator[Call]:
    size, world_size, _ = case.args
    for fewer, seed in itertools.product(range(4, min(size, 10)), range(2)):
        yield call(fewer, min(world_size, 2), seed, **case.kwargs)


@exercise.cases("basics", weight=3, shrink=smaller)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(40, 4, 0)
    yield call(60, 3, rng.randrange(1000))
    yield call(5, 1, 1)


@exercise.cases("a remainder", weight=2, shrink=smaller)
def remainder(rng: random.Random) -> Iterator[Call]:
    yield call(41, 4, 0)
    yield call(63, 4, rng.randrange(1000), drop_last=False)
    yield call(1, 3, 0).rare()
    yield call(0, 2, 0).rare()


@exercise.cases("few samples", weight=0)
def few_samples(rng: random.Random) -> Iterator[Call]:
    yield call(2, 5, 0).rare()


@exercise.cases("drop_last", weight=2, shrink=smaller)
def dropping(rng: random.Random) -> Iterator[Call]:
    yield call(43, 4, 0, drop_last=True)
    yield call(60, 3, rng.randrange(1000), drop_last=True)
    yield call(1, 3, 0, drop_last=True).rare()
    yield call(0, 2, 0, drop_last=True).rare()


# These tell the right indices in a tensor from the wrong indices.
FORM = {
    "the right values": covers,
    "a list of ints": lambda out, *_, **__: (
        None
        if out["lists of ints"]
        else "Each rank should get a list of ints, even when `size` is 0."
    ),
}


@exercise.cases("values and form", weight=0, probe=past_the_form, properties=FORM)
def values_and_form(rng: random.Random) -> Iterator[Call]:
    yield call(401, 4, 1000)
    yield call(403, 4, 1000, drop_last=True)


SHUFFLING = {
    "random order": is_random,
    "new shares for a new seed": moves,
    "repeatable": repeats,
    "global generators": leaves_globals,
}


@exercise.cases("shuffling", weight=3, probe=three_deals, paste=deals_code, properties=SHUFFLING)
def shuffling(rng: random.Random) -> Iterator[Call]:
    yield call(100, 2, 0)
    yield call(151, 3, 2**31 - 2 - rng.randrange(1000), drop_last=True)


@exercise.also_right
def in_blocks(size: int, rank: int, world_size: int, seed: int, drop_last: bool = False) -> Any:
    order = torch.randperm(size, generator=torch.Generator().manual_seed(seed)).tolist()
    each = (size + (0 if drop_last else world_size - 1)) // world_size
    return (order * world_size)[rank * each : (rank + 1) * each]


@exercise.also_right
def topped_up(size: int, rank: int, world_size: int, seed: int, drop_last: bool = False) -> Any:
    rng = np.random.default_rng(seed)
    hand = np.array_split(rng.permutation(size), world_size)[rank].tolist()
    if drop_last:
        return hand[: size // world_size]
    return [*hand, int(rng.integers(size))] if len(hand) * world_size < size else hand


@exercise.also_right
def by_torch(size: int, rank: int, world_size: int, seed: int, drop_last: bool = False) -> Any:
    indices: Any = range(size)
    return tuple(
        torch.utils.data.DistributedSampler(indices, world_size, rank, True, seed, drop_last)
    )


@exercise.mistake(
    "ranks-do-not-agree",
    "The ranks' shares overlap, and leave samples out. Do the ranks shuffle differently, or take "
    "the same part? Shuffle once, and split that order by rank.",
    "misses",
)
def own_shuffle(size: int, rank: int, world_size: int, seed: int, drop_last: bool = False) -> Any:
    return reference(size, rank, world_size, seed + rank, drop_last)


@exercise.mistake(
    "ranks-of-unequal-length",
    "When the size does not divide, the ranks do not all get the share that they should. A rank "
    "with an extra batch waits for ranks that have finished. Make the order's length a multiple of "
    "`world_size` before you split it.",
    "misses",
)
def uneven(size: int, rank: int, world_size: int, seed: int, drop_last: bool = False) -> Any:
    return shuffled(size, seed)[rank::world_size]


@exercise.mistake(
    "remainder-always-dropped",
    "Samples are left out when the size does not divide, even without `drop_last`. Round the "
    "share up, and repeat a few indices to fill it.",
    "misses",
)
def dropped(size: int, rank: int, world_size: int, seed: int, drop_last: bool = False) -> Any:
    return reference(size, rank, world_size, seed, True)


@exercise.mistake(
    "dealt-before-shuffling",
    "A rank keeps the same samples when the seed changes. Does the seed shuffle all the indices, "
    "before they are split among the ranks?",
    "misses",
)
def dealt_first(size: int, rank: int, world_size: int, seed: int, drop_last: bool = False) -> Any:
    hand = [(n * world_size + rank) % size for n in range(each_gets(size, world_size, drop_last))]
    return random.Random(seed).sample(hand, len(hand))


@exercise.mistake(
    "global-generator-reseeded",
    "The call changes a global generator. Dropout draws from those too. Make a generator of your "
    "own.",
    "slip",
)
def reseeding(size: int, rank: int, world_size: int, seed: int, drop_last: bool = False) -> Any:
    random.seed(seed)
    return reference(size, rank, world_size, seed, drop_last)


@exercise.mistake(
    "drop-last-ignored",
    "With `drop_last=True`, the shares are still too long, and an index comes twice. Is the share "
    "rounded down then?",
    "misses",
)
def never_drops(size: int, rank: int, world_size: int, seed: int, drop_last: bool = False) -> Any:
    return reference(size, rank, world_size, seed)


@exercise.mistake(
    "never-shuffled",
    "The indices are not in a random order, and a new seed gives a rank the same ones. Do you "
    "shuffle the order before you split it?",
    "misses",
)
def in_order(size: int, rank: int, world_size: int, seed: int, drop_last: bool = False) -> Any:
    return [(n * world_size + rank) % size for n in range(each_gets(size, world_size, drop_last))]


@exercise.mistake(
    "every-rank-gets-everything",
    "Each rank gets more than its share, and the shares overlap. Do you use `rank` to take only a "
    "part of the order?",
    "no-work",
)
def undealt(size: int, rank: int, world_size: int, seed: int, drop_last: bool = False) -> Any:
    return shuffled(size, seed)


@exercise.mistake(
    "topped-up-only-once",
    "With many more ranks than samples, a rank gets too few indices. Do you extend the order with "
    "a slice of itself? You may have to repeat it more than once.",
    "slip",
)
def one_top_up(size: int, rank: int, world_size: int, seed: int, drop_last: bool = False) -> Any:
    order = (2 * shuffled(size, seed))[: each_gets(size, world_size, drop_last) * world_size]
    return order[rank::world_size]


@exercise.mistake(
    "empty-dataset-raises",
    "It divides by zero when `size` is 0. Every rank should get an empty list then.",
    "slip",
)
def divides_by_size(
    size: int, rank: int, world_size: int, seed: int, drop_last: bool = False
) -> Any:
    return reference(size, rank, world_size, seed, drop_last) * (size // size)


@exercise.mistake(
    "indices-not-a-list-of-ints",
    "The result is not a list of Python `int`s. Is it still a tensor or an array? `.tolist()` "
    "converts either.",
    "slip",
    form=True,
)
def as_tensor(size: int, rank: int, world_size: int, seed: int, drop_last: bool = False) -> Any:
    return torch.tensor(reference(size, rank, world_size, seed, drop_last), dtype=torch.int64)
