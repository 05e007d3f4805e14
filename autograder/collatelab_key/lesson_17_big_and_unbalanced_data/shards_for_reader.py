import random
from collections.abc import Iterator

from collatelab.exercise import Call, Exercise, Named, attempt, call, fewer_rows


def reference(
    shards: list[str], rank: int, world_size: int, worker: int = 0, num_workers: int = 0
) -> list[str]:
    workers = num_workers or 1
    if len(shards) < world_size * workers:
        raise ValueError("fewer shards than readers")
    of_rank = [shard for n, shard in enumerate(shards) if n % world_size == rank]
    return [shard for n, shard in enumerate(of_rank) if n % workers == worker]


def fewer_shards(case: Call) -> Iterator[Call]:
    """Enough for every reader are kept, if there were enough."""
    for smaller in fewer_rows(0)(case):
        if case.raises or isinstance(attempt(reference, *smaller.args, **smaller.kwargs), list):
            yield smaller


exercise = Exercise(
    "shards_for_reader",
    reference,
    points=2,
    shrink=fewer_shards,
    hints=[
        "Take two steps: choose the rank's shards, and then choose the worker's from those. A "
        "rank without workers counts as one reader.",
        "`items[start::step]` is every `step`-th item from position `start`. There are "
        "`world_size * max(num_workers, 1)` readers.",
        "With `workers = max(num_workers, 1)`, raise if `len(shards) < world_size * workers`. "
        "Otherwise return `shards[rank::world_size][worker::workers]`.",
    ],
    why="The ranks are dealt to first, so their shares differ by at most one shard, however many "
    "workers they have. The error depends on no reader's own share, so all readers stop together, "
    "and none is left waiting for another.",
)
exercise.point(
    "The rank has every `world_size`-th shard, and the worker gets every `num_workers`-th of those."
)
exercise.clause("With `num_workers=0`, the rank reads its shards itself.", groups=["no workers"])
exercise.clause("Fewer shards than readers raises `ValueError`.", groups=["too few shards"])
exercise.clause("The shards keep their given order, and may repeat.", groups=["any list"])


def names(count: int) -> list[str]:
    return list("abcdefghijklmnopqrstuvwxyz"[:count])


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(names(6), 1, 2, 0, 2)
    yield call(names(8), 0, 2, 1, 2)
    yield call(names(7), 0, 2, worker=0, num_workers=2)
    yield call(names(5), 1, 2, 0, 1)
    yield call(names(5), 0, 1, 1, 2)
    yield call(names(14), 1, 3, 1, 2)
    yield call(names(rng.randint(17, 26)), rng.randrange(2), 2, rng.randrange(4), 4)


@exercise.cases("no workers", weight=2)
def no_workers(rng: random.Random) -> Iterator[Call]:
    yield call(names(4), 1, 2)
    yield call(names(3), 0, 1)
    yield call(names(8), 2, 3, worker=0, num_workers=0)


@exercise.cases("too few shards")
def too_few(rng: random.Random) -> Iterator[Call]:
    yield call(names(3), 1, 2, 1, 2).raising(ValueError)
    yield call(names(3), 0, 2, 0, 2).raising(ValueError)
    yield call(names(5), 0, 2, 0, 3).raising(ValueError)
    yield call(names(1), 0, 2).raising(ValueError)
    yield call([], 0, 1).raising(ValueError)
    yield call(names(6), 1, 2, 2, 3)
    yield call(names(1), 0, 1)


@exercise.cases("any list")
def any_list(rng: random.Random) -> Iterator[Call]:
    yield call(["d", "c", "b", "a"], 0, 2, 0, 1)
    yield call(["a", "a", "b", "a", "b"], 0, 2, 0, 1)


@exercise.also_right
def one_slice(
    shards: list[str], rank: int, world_size: int, worker: int = 0, num_workers: int = 0
) -> list[str]:
    readers = world_size * num_workers if num_workers else world_size
    if readers > len(shards):
        raise ValueError
    return shards[worker * world_size + rank :: readers]


def workers(given: Named) -> int:
    return max(given["num_workers"], 1)


def readers(given: Named) -> int:
    return given["world_size"] * workers(given)


exercise.feature(
    "`num_workers` is 0", lambda given: not given["num_workers"], lambda _: [{"num_workers": 1}]
)


@exercise.edit(
    "readers-numbered-by-rank",
    "The shards are dealt to all of rank 0's workers before rank 1 gets any. Each is still read "
    "once, but the ranks' shares can differ by several shards. Deal to the ranks first.",
    "slip",
    convention=True,
)
def by_rank(fields: Named, given: Named) -> Named:
    reader = given["rank"] * workers(given) + given["worker"]
    return {"result": given["shards"][reader :: readers(given)]}


@exercise.edit(
    "workers-not-split",
    "Every worker gets all of its rank's shards, so each sample would come once for each worker. "
    "Share the rank's shards out again, by `worker`.",
    "misses",
)
def ranks_only(fields: Named, given: Named) -> Named:
    return {"result": given["shards"][given["rank"] :: given["world_size"]]}


@exercise.edit(
    "ranks-not-split",
    "Every rank gets the same shards. Choose the rank's shards first, and the worker's from those.",
    "misses",
)
def workers_only(fields: Named, given: Named) -> Named:
    return {"result": given["shards"][given["worker"] :: workers(given)]}


@exercise.edit(
    "rank-and-worker-added",
    "The first shard is at `rank + worker`, so rank 1's worker 0 and rank 0's worker 1 read the "
    "same shards. Where does the rank's second shard stand in the whole list?",
    "misses",
)
def added(fields: Named, given: Named) -> Named:
    return {"result": given["shards"][given["rank"] + given["worker"] :: readers(given)]}


@exercise.edit(
    "shards-sorted",
    "The shards are sorted first, which undoes the caller's shuffle. Keep their given order.",
    "slip",
)
def in_order(fields: Named, given: Named) -> Named:
    changed: Named = given | {"shards": sorted(given["shards"])}
    return {"result": reference(**changed)}


@exercise.mistake(
    "zero-workers-refused",
    "It raises when `num_workers` is 0. A slice cannot have a step of 0. How many readers does "
    "such a rank have?",
    "slip",
)
def zero_step(
    shards: list[str], rank: int, world_size: int, worker: int = 0, num_workers: int = 0
) -> list[str]:
    reference(shards, rank, world_size, worker, num_workers)
    return shards[rank::world_size][worker::num_workers]


@exercise.mistake(
    "only-the-idle-reader-raises",
    "With too few shards, only a reader that gets none raises. The other ranks would start, and "
    "wait for it. Compare the number of shards with the number of readers.",
    "slip",
)
def when_empty(
    shards: list[str], rank: int, world_size: int, worker: int = 0, num_workers: int = 0
) -> list[str]:
    if own := shards[rank::world_size][worker :: num_workers or 1]:
        return own
    raise ValueError("no shards")
