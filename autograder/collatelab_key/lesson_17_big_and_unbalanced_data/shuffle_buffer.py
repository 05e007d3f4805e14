import heapq
import itertools
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

from collatelab.exercise import Call, Exercise, call, fewer_rows, source
from collatelab_key.lesson_13_workers_and_ranks.probing import (
    GLOBALS_USED,
    global_state,
    looks_shuffled,
    stir,
)


def through_buffer(stream: Iterable, size: int, rng: Any, places: int) -> Iterator[Any]:
    """Picks among the first `places` of the buffer."""
    buffer: list[Any] = []
    for item in stream:
        if len(buffer) < size:
            buffer.append(item)
        else:
            place = rng.randrange(places)
            leaving, buffer[place] = buffer[place], item
            yield leaving
    yield from rng.sample(buffer, len(buffer))


def reference(stream: Iterable, size: int, seed: int) -> Iterator[Any]:
    return through_buffer(stream, size, random.Random(seed), size)


def watched(answer: Any, count: int, size: int, seed: int) -> dict[str, Any]:
    """Shuffle 0 to `count - 1`, and watch how many have been read and not yet yielded."""
    items: list[Any] = []
    held = [0]

    def stream() -> Iterator[int]:
        for item in range(count):
            held.append(item + 1 - len(items))
            yield item

    for item in itertools.islice(answer(stream(), size, seed), 2 * count + 1):
        items.append(item)
    return {"items": items, "kept the limit": max(held) <= size + 1}


def watched_code(count: int, size: int, seed: int) -> str:
    return f"list(shuffle_buffer(iter(range({count})), {size}, {seed}))"


def once(out: Any, count: int, *_: Any) -> str | None:
    return same_items(out, range(count))


def same_items(out: Any, stream: Iterable, *_: Any) -> str | None:
    got, want = Counter(map(repr, out["items"])), Counter(map(repr, stream))
    for item in want | got:
        if got[item] != want[item]:
            return f"The stream has {want[item]} of {item[:40]}, and the result has {got[item]}."
    return None


def is_shuffled(out: Any, count: int, *_: Any) -> str | None:
    items = [item for item in out["items"] if isinstance(item, int)]
    return None if looks_shuffled(items, count) else "The items are not in a random order."


def is_bounded(out: Any, count: int, size: int, seed: int) -> str | None:
    if out["kept the limit"]:
        return None
    return f"It held more than {size + 1} items that it had read and not yet yielded."


def is_even(out: Any, count: int, size: int, seed: int) -> str | None:
    """The oldest item in the buffer should leave as often as the second oldest, and so on."""
    if once(out, count) or is_shuffled(out, count) or is_bounded(out, count, size, seed):
        return None  # the other properties say so
    waiting, ages = list(range(count)), []
    for item in out["items"][:-size]:
        ages.append(waiting.index(item))
        waiting.remove(item)
    picks, fair = Counter(ages), len(ages) / size
    # Each count is about 200, and these limits are at least 7 standard deviations away.
    if all(fair / 2 < picks[age] < 2 * fair for age in range(size)):
        return None
    return f"The items of a buffer of {size} do not all have the same chance to be yielded next."


BASICS = {"each item once": once, "shuffled": is_shuffled, "bounded memory": is_bounded}
exercise = Exercise(
    "shuffle_buffer",
    reference,
    points=3,
    probe=watched,
    paste=watched_code,
    properties=BASICS,
    manners=("inputs",),
    hints=[
        "There are three steps: fill the buffer, swap items through it, and empty it.",
        "Make `rng = random.Random(seed)` and `items = iter(stream)`. "
        "`list(itertools.islice(items, size))` fills the buffer, even from a short stream.",
        "For each further item: `place = rng.randrange(size)`, then `yield buffer[place]`, then "
        "`buffer[place] = item`. At the end, `rng.shuffle(buffer)` and `yield from buffer`.",
    ],
    why="One iterator serves both steps, so no item is read twice. Replacing an item costs the "
    "same however large the buffer is. The last shuffle is the only one that a short stream gets.",
)
exercise.point(
    "It yields each item exactly once, in a shuffled order, and never holds more than `size + 1` "
    "items.",
    *BASICS,
)
exercise.clause("Each item of the buffer has the same chance.", groups=["chances"])
exercise.clause("The rest of the buffer comes in a random order.", groups=["short streams"])
exercise.clause("The stream may be a list or empty, and an item anything.", groups=["any stream"])
exercise.clause("The global generators are left as they were.", "global generators")
exercise.clause(
    "The same seed gives the same order, and another seed another shuffle.", groups=["seeds"]
)


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(60, 10, 0)
    yield call(83, 16, rng.randrange(1000))
    yield call(200, 30, rng.randrange(1000))


@exercise.cases("chances", weight=2, properties={"equal chances": is_even})
def chances(rng: random.Random) -> Iterator[Call]:
    yield call(2400, 10, rng.randrange(1000))


@exercise.cases("short streams", properties={"each item once": once, "shuffled": is_shuffled})
def short(rng: random.Random) -> Iterator[Call]:
    yield call(30, 50, 0)
    yield call(30, 30, rng.randrange(1000))


def listed(answer: Any, stream: list[Any], size: int, seed: int) -> dict[str, Any]:
    return {"items": list(itertools.islice(answer(stream, size, seed), 2 * len(stream) + 1))}


@exercise.cases(
    "any stream",
    probe=listed,
    paste=lambda stream, size, seed: f"list(shuffle_buffer({source(stream)}, {size}, {seed}))",
    properties={"the same items": same_items},
    shrink=fewer_rows(0),
)
def any_stream(rng: random.Random) -> Iterator[Call]:
    yield call(["a", "b", "c"], 2, 0)
    yield call([5, 5, 7, 5], 1, 1)
    yield call([None, 0, "", None, 4, None, 0, 3], 2, 2)
    yield call([{"id": 1}, [2, 3], {"id": 1}], 2, 3)
    yield call([], 3, 0)


def three_runs(answer: Any, count: int, size: int, seed: int) -> dict[str, Any]:
    orders, untouched = [], True
    for each in (seed, seed, seed + 1):
        stir()
        before = global_state()
        orders.append(watched(answer, count, size, each)["items"])
        untouched &= global_state() == before
    return {"orders": orders, "globals untouched": untouched}


def repeats(out: Any, *_: Any) -> str | None:
    return None if out["orders"][0] == out["orders"][1] else "The same seed gives another order."


def moves(out: Any, *_: Any) -> str | None:
    return None if out["orders"][0] != out["orders"][2] else "Another seed gives the same order."


@exercise.cases(
    "seeds",
    weight=2,
    probe=three_runs,
    paste=lambda count, size, seed: "\n".join(
        f"print({watched_code(count, size, each)})" for each in (seed, seed, seed + 1)
    ),
    properties={
        "repeatable": repeats,
        "new for a new seed": moves,
        "global generators": lambda out, *_: None if out["globals untouched"] else GLOBALS_USED,
    },
)
def seeds(rng: random.Random) -> Iterator[Call]:
    yield call(40, 10, 0)
    yield call(40, 10, rng.randrange(2**31 - 1))


@exercise.also_right
def popping(stream: Iterable, size: int, seed: int) -> Iterator[Any]:
    rng, buffer = np.random.default_rng(seed), []
    for item in stream:
        buffer.append(item)
        if len(buffer) == size:
            yield buffer.pop(rng.integers(len(buffer)))
    while buffer:
        yield buffer.pop(rng.integers(len(buffer)))


@exercise.also_right
def by_waiting_times(stream: Iterable, size: int, seed: int) -> Iterator[Any]:
    """An exponential wait has no memory, so each item is equally likely to be due next."""
    generator, now = torch.Generator().manual_seed(seed), 0.0
    heap: list[tuple[float, int, Any]] = []
    for position, item in enumerate(stream):
        wait = torch.empty(()).exponential_(generator=generator).item()
        heapq.heappush(heap, (now + wait, position, item))
        if len(heap) > size:
            now, _, leaving = heapq.heappop(heap)
            yield leaving
    yield from (item for _, _, item in sorted(heap))


@exercise.mistake(
    "never-shuffled",
    "The items come in the stream's own order. Which place of the buffer do you yield from?",
    "no-work",
)
def in_order(stream: Iterable, size: int, seed: int) -> Iterator[Any]:
    return iter(stream)


@exercise.mistake(
    "too-much-held",
    "It reads more of the stream than the buffer may hold. Do you call `list(stream)`, or yield "
    "only after the loop? Once the buffer is full, yield one item for each that you read.",
    "misses",
)
def in_memory(stream: Iterable, size: int, seed: int) -> Iterator[Any]:
    items = list(stream)
    return iter(random.Random(seed).sample(items, len(items)))


@exercise.mistake(
    "buffer-never-emptied",
    "Items go missing, and a stream that is shorter than the buffer gives nothing. "
    "What happens to the items that are in the buffer when the stream ends?",
    "misses",
)
def not_emptied(stream: Iterable, size: int, seed: int) -> Iterator[Any]:
    items, rng = iter(stream), random.Random(seed)
    buffer = list(itertools.islice(items, size))
    for item in items:
        yield buffer.pop(rng.randrange(size))
        buffer.append(item)


@exercise.mistake(
    "chances-unequal",
    "The items are shuffled, but not picked evenly from a full buffer. Do you shuffle one block "
    "after another, or can one place of the buffer never be picked?",
    "slip",
)
def last_place_unused(stream: Iterable, size: int, seed: int) -> Iterator[Any]:
    return through_buffer(stream, size, random.Random(seed), max(size - 1, 1))


@exercise.mistake(
    "rest-not-shuffled",
    "A stream that fits in the buffer comes out in its own order. Do you shuffle what is left in "
    "the buffer when the stream ends?",
    "slip",
)
def rest_in_order(stream: Iterable, size: int, seed: int) -> Iterator[Any]:
    items = iter(stream)
    start = list(itertools.islice(items, size + 1))
    if len(start) <= size:
        return iter(start)
    return reference(itertools.chain(start, items), size, seed)


@exercise.mistake(
    "list-read-twice",
    "It is right for an iterator, but a list's items do not each come once. Each loop over a list "
    "starts again. Do you call `iter(stream)` once, and read only from that?",
    "slip",
)
def restarts(stream: Iterable, size: int, seed: int) -> Iterator[Any]:
    return reference(itertools.chain(itertools.islice(stream, size), stream), size, seed)


@exercise.mistake(
    "seed-ignored",
    "Every seed gives the same order, so every epoch would. Do you pass `seed` to your generator?",
    "slip",
)
def fixed_seed(stream: Iterable, size: int, seed: int) -> Iterator[Any]:
    return reference(stream, size, 0)


@exercise.mistake(
    "global-generator-reseeded",
    "The call changes a global generator, which other code draws from too. Make one of your own, "
    "such as `random.Random(seed)`.",
    "slip",
)
def reseeding(stream: Iterable, size: int, seed: int) -> Iterator[Any]:
    random.seed(seed)
    return through_buffer(stream, size, random, size)
