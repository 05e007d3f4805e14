"""Where: the line of the user's code that raised, mutated a sample, or made an output."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from collatelab.core.values.plain import Array
from collatelab.core.values.text import clip
from collatelab.learn.auditing.calls import Caller
from collatelab.learn.auditing.copying import copy_of
from collatelab.learn.auditing.samples import Batch
from collatelab.learn.auditing.time_limit import time_limit
from collatelab.learn.auditing.trees import differences, leaves, same, spell, to_tree
from collatelab.runtime.errors import attempt, raised
from collatelab.runtime.tracing import RETURNED, Tracer

# Each traced line compares the samples again.
_MOST_VALUES = 20_000


def line_of(error: BaseException) -> str | None:
    """The innermost line that is the user's own."""
    frames = raised(error).frames.splitlines()
    if len(frames) < 2 or not frames[-1].startswith(" "):
        return frames[-1] if frames else None
    return f"{frames[-2]}: {frames[-1].strip()}"


def line_that_mutates(caller: Caller, batch: Batch) -> str | None:
    record = _traced(caller, batch)
    return record and _quoted(record, record["changed_inputs"])


def line_that_makes(caller: Caller, batch: Batch, field: str) -> str | None:
    """The last line that leaves a variable holding the output as it is returned."""
    outputs = {spell("batch", path): leaf for path, leaf in leaves(caller(batch).tree).items()}
    record = _traced(caller, batch) if field in outputs and outputs[field].size > 1 else None
    if not record or not record["is_whole"]:
        return None
    for _, line, name, value in reversed(record["steps"]):
        if (
            line
            and name != RETURNED
            and isinstance(value, Array)
            and same(value.values, outputs[field])
        ):
            return _quoted(record, line)
    return None


def _traced(caller: Caller, batch: Batch) -> Any:
    if sum(map(caller.samples.size, batch)) > _MOST_VALUES:
        return None
    given = [copy_of(caller.samples.values[position]) for position in batch]
    before = to_tree(tuple(given))
    tracer = Tracer(
        _code_of(caller.source.collate_fn), lambda: differences(before, to_tree(tuple(given)))
    )
    caller.source.snapshot.seed(0)
    with time_limit(caller.source.timeout, "The collate"), tracer.tracing():
        attempt(caller.source.collate, list(given))
    return tracer.record


def _code_of(collate_fn: Callable[..., Any]) -> object:
    while isinstance(collate_fn, functools.partial):
        collate_fn = collate_fn.func
    return collate_fn if inspect.isroutine(collate_fn) else type(collate_fn)


def _quoted(record: dict[str, Any], number: int) -> str | None:
    lines = record["source"].split("\n")
    return (
        f"line {number}: {clip(lines[number - 1].strip(), 200)}"
        if 0 < number < len(lines)
        else None
    )
