"""The group of cases that holds a collate to its budget.

Each case takes one count on one batch, and all share one property. So the group's points come
whole or not at all, and the cases that fail say what kind of loop the answer has. The batches do
not depend on the seed: everyone is counted on the same work.
"""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from collatelab.exercise import Call, Exercise, call
from collatelab.runtime import counting

_MOST_OPERATIONS = 3_000
_MOST_LINES = 20_000


@dataclass(frozen=True)
class Workload:
    description: str
    code: str  # defines `batch`
    size: int
    result_bytes: int
    counts_numbers: bool = True


def add_budget(
    exercise: Exercise,
    weight: float,
    workloads: list[Workload],
    *,
    operations_a_sample: int,
    times_the_result: float,
) -> None:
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
            size = workload.size
            limits = {
                "torch_operations": operations_a_sample * size + 100,
                "numpy_operations": operations_a_sample * size + 100,
                "lines": 40 * size + 2_000,
                "numbers": 10 * size + 100,
                "bytes": int(times_the_result * workload.result_bytes) + 1_000 * size + 20_000,
            }
            for measure, limit in limits.items():
                if measure != "numbers" or workload.counts_numbers:
                    yield call(measure, workload.code, limit=limit, on=workload.description)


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
