"""The group of cases that holds a collate to its budget.

Each case takes one count on one batch, and all share one property. So the group's points come
whole or not at all, and the cases that fail say what kind of loop the answer has. The batches do
not depend on the seed: everyone is counted on the same work.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from collatelab.core.result import Band
from collatelab.exercise import Call, Exercise, Named, call
from collatelab.runtime import counting

_MOST_OPERATIONS = 3_000
_MOST_LINES = 20_000


@dataclass(frozen=True)
class Workload:
    description: str
    code: str  # defines `batch`
    size: int
    result_bytes: int
    condition: str  # completes "It fails only when ..."
    counts_numbers: bool = True


def add_budget(
    exercise: Exercise,
    weight: float,
    words: str,
    workloads: tuple[Workload, Workload],
    *,
    operations_a_sample: int,
    times_the_result: float,
) -> None:
    def limits(workload: Workload) -> dict[str, int]:
        size = workload.size
        return {
            "torch_operations": operations_a_sample * size + 100,
            "numpy_operations": operations_a_sample * size + 100,
            "lines": 40 * size + 2_000,
            **({"numbers": 10 * size + 100} if workload.counts_numbers else {}),
            "bytes": int(times_the_result * workload.result_bytes) + 1_000 * size + 20_000,
        }

    def paste(measure: str, code: str, **_: Any) -> str:
        return f"from collatelab.running.counting import count\n{code}\ncount({exercise.id}, batch)"

    @exercise.cases(
        "budget",
        weight,
        probe=_take_count,
        paste=paste,
        properties={"within budget": _within_budget},
        last=True,
    )
    def budget(rng: random.Random) -> Iterator[Call]:
        for workload in workloads:
            for measure, limit in limits(workload).items():
                yield call(measure, workload.code, limit=limit, on=workload.description)

    exercise.point(words, "within budget", groups=["budget"])
    for workload, other in (workloads, workloads[::-1]):
        for measure, limit in limits(other).items():
            exercise.feature(
                workload.condition,
                partial(_is_count_of, measure, [workload]),
                partial(_moved_to, other, limit),
            )


def over_budget(
    exercise: Exercise, name: str, explanation: str, band: Band, measure: str, *on: Workload
) -> None:
    """Add a mistake that is known by the counts that it breaks, and so needs no slow code run."""

    @exercise.edit(name, explanation, band)
    def over(counted: Named, given: Named) -> Named:
        return {measure: given["limit"] + 1} if _is_count_of(measure, on, given) else {}


def add_costs_of_many(exercise: Exercise, many: Workload) -> None:
    """Mistakes that come along with a loop over the samples."""
    over_budget(
        exercise,
        "too-many-lines-a-sample",
        "With many samples, too many lines of Python run. Those inside a library count too, as in "
        "`np.pad`. Can each pass over the list do no more than read a size?",
        "misses",
        "lines",
        many,
    )
    over_budget(
        exercise,
        "allocates-too-much",
        "With many samples, too much memory is allocated, as when a result is copied each time "
        "that it grows. Can you join everything in one call?",
        "misses",
        "bytes",
        many,
    )


def _is_count_of(measure: str, workloads: Sequence[Workload], given: Named) -> bool:
    return given.get("measure") == measure and given["code"] in [each.code for each in workloads]


def _moved_to(workload: Workload, limit: int, _: Named) -> list[Named]:
    return [{"code": workload.code, "limit": limit, "on": workload.description}]


def _take_count(answer: Callable[..., Any], measure: str, code: str, **_: Any) -> dict[str, Any]:
    variables: dict[str, Any] = {"torch": torch}
    exec(code, variables)
    answer(variables["batch"][:2])  # a first call may import modules and fill caches
    action = partial(answer, variables["batch"])
    if measure in ("lines", "numpy_operations"):
        return {measure: getattr(counting.python_work(action, _MOST_LINES), measure)}

    work = counting.torch_work(action, _MOST_OPERATIONS)
    if measure == "torch_operations":
        commonest = dict(work.operations.most_common(1))
        return {measure: work.operations.total(), "commonest": commonest}
    if measure == "numbers":
        return {measure: work.numbers + counting.python_work(action, _MOST_LINES).numbers}
    finished = work.operations.total() < _MOST_OPERATIONS
    total = work.bytes + (counting.heap_peak(action) if finished else 0)
    return {measure: total - total % 10_000}  # Python's own share varies a little


def _within_budget(
    counted: dict[str, Any], measure: str, code: str, limit: int, on: str
) -> str | None:
    if counted[measure] <= limit:
        return None
    return (
        f"On {on}, the count of `{measure}` reached {counted[measure]:,}, "
        f"and the budget is {limit:,}."
    )
