import itertools
import random
from collections.abc import Iterable, Iterator

from collatelab.exercise import Answer, Call, Exercise, Named, call
from collatelab_key.lesson_02_loader.grouping import Batches, Regrouping, add_grouping_mistakes


def reference(indices: list[int], batch_size: int, drop_last: bool = False) -> Batches:
    batches: Batches = []
    current = []
    for index in indices:
        current.append(index)
        if len(current) == batch_size:
            batches.append(current)
            current = []
    if current and not drop_last:
        batches.append(current)
    return batches


exercise = Exercise(
    "batch_indices",
    reference,
    points=2,
    forbids=["torch.utils.data.BatchSampler", "torch.utils.data.DataLoader"],
    hints=[
        "Each batch is a slice of `indices`. Where does each slice start?",
        "`range(0, len(indices), batch_size)` gives the starts. A slice that runs past the end of "
        "a list is simply shorter, so the last batch needs no special case.",
        "Build every `indices[start : start + batch_size]`. With `drop_last`, keep only those "
        "whose length is `batch_size`.",
    ],
    why="Slices copy, so `indices` is unchanged. `drop_last` looks at a batch's size, not at its "
    "position, so a full last batch stays, and an empty list needs no special case.",
)
exercise.point(
    "Each list has the next `batch_size` indices, and any left over make a shorter one at the end."
)
exercise.clause("`drop_last` leaves out a short last list, and no other.", groups=["drop_last"])
exercise.clause("When no index is left over, the last list is a full one.", groups=["basics"])
exercise.clause("`indices` may be of any length, 0 included, and have repeats.", groups=["edges"])


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call([0, 1, 2, 3, 4], 2)
    yield call([4, 0, 3, 1, 2], 3)
    yield call([1, 0, 2, 3], 2).rare()
    yield call(rng.sample(range(50), 14), rng.randint(3, 6), drop_last=False)


@exercise.cases("drop_last", weight=3)
def dropping(rng: random.Random) -> Iterator[Call]:
    yield call([2, 0, 1], 2, drop_last=True)
    yield call([3, 0, 1, 2], 2, True)
    yield call([5, 1], 3, drop_last=True)
    yield call([5, 1], 1, drop_last=True)
    yield call(rng.sample(range(50), 14), rng.randint(3, 6), drop_last=True)


@exercise.cases("edges", weight=2)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call([], 2)
    yield call([], 2, drop_last=True)
    yield call([7, 3], 5)
    yield call([7, 0, 3], 1)
    yield call([7, 7, 2, 7], 3)
    yield call(rng.choices(range(1000), k=300), 64)


@exercise.also_right
def with_islice(indices: list[int], batch_size: int, drop_last: bool = False) -> list[tuple]:
    rest = iter(indices)
    if drop_last:
        return list(zip(*[rest] * batch_size))
    return list(iter(lambda: tuple(itertools.islice(rest, batch_size)), ()))


def regrouped(regroup: Regrouping) -> Answer:
    def answer(indices: list[int], batch_size: int, drop_last: bool = False) -> Batches:
        return regroup(reference(indices, batch_size, drop_last), indices, batch_size, drop_last)

    return answer


add_grouping_mistakes(exercise, "indices", regrouped)


def refilled(fields: Named, values: Iterable[int]) -> Named:
    rest = iter(values)
    return {"result": [list(itertools.islice(rest, len(batch))) for batch in fields["result"]]}


@exercise.edit(
    "positions-for-indices",
    "The batches hold 0, 1, 2 and so on, whatever `indices` holds, which would undo a shuffle. "
    "Take the values from `indices` itself.",
    "misses",
)
def positions(fields: Named, given: Named) -> Named:
    return refilled(fields, itertools.count())


@exercise.edit(
    "indices-sorted",
    "The indices come back in ascending order, which would undo a shuffle. Keep their given order.",
    "misses",
)
def in_rising_order(fields: Named, given: Named) -> Named:
    return refilled(fields, sorted(given["indices"]))


@exercise.mistake(
    "indices-used-up",
    "The call mutates its input list, as happens with `pop` and `del`, so it could not be "
    "used for another epoch. A slice leaves a list as it was.",
    "slip",
    manner="inputs",
)
def consumes(indices: list[int], batch_size: int, drop_last: bool = False) -> Batches:
    batches = reference(indices, batch_size, drop_last)
    indices.clear()
    return batches
