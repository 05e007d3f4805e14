"""`audit`: looking for faults in any collate, with no reference to compare it with."""

from collections.abc import Callable, Iterator
from typing import Any

import torch

from collatelab.core.errors import UserError
from collatelab.learn.auditing import (
    contents,
    crashes,
    graphs,
    manners,
    masks,
    notes,
    omissions,
    order,
)
from collatelab.learn.auditing.calls import Caller
from collatelab.learn.auditing.randomness import Generators
from collatelab.learn.auditing.report import Finding, Report
from collatelab.learn.auditing.samples import Samples, read_samples
from collatelab.learn.auditing.trace import Trace
from collatelab.runtime.state import undisturbed, uninitialised_memory_filled

__all__ = ["Finding", "Report", "audit"]


def audit(collate_fn: Callable[[Any], Any], dataset: Any, *, max_samples: int = 2000) -> Report:
    """Run `collate_fn` on small batches of `dataset`, and report what goes wrong.

    `dataset` is a map-style or iterable data set, or a list of samples. The collate is given
    copies, and random state is put back. `report.ok` is True when no finding is a failure.
    """
    # A class such as `list` can be a collate. One whose instances are callable is not meant to be.
    if not callable(collate_fn) or (isinstance(collate_fn, type) and "__call__" in dir(collate_fn)):
        raise UserError(
            "The first argument must be a collate function, or an instance of a collator class, "
            f"as in audit(collate_fn, dataset). This one is of type {type(collate_fn).__name__}."
        )
    if not isinstance(max_samples, int) or max_samples < 1:
        raise UserError(f"max_samples must be a whole number from 1, not {max_samples!r}.")
    default_dtype = torch.get_default_dtype()
    with undisturbed(), Generators(dataset) as generators:
        torch.set_default_dtype(default_dtype)
        generators.seed(0)
        samples = read_samples(dataset, max_samples)
        with Generators(collate_fn) as generators, uninitialised_memory_filled():
            caller = Caller(collate_fn, samples, generators)
            findings = [*samples.findings, *manners.pickling(collate_fn)]
            findings += _examine(caller, samples)
    # One fault shows in many batches: keep the first sight of it.
    distinct: dict[tuple[str, str | None], Finding] = {}
    for finding in findings:
        distinct.setdefault((finding.kind, finding.field), finding)
    ordered = sorted(distinct.values(), key=lambda finding: not finding.failure)
    name = getattr(collate_fn, "__name__", type(collate_fn).__name__)
    return Report(str(name), len(samples.values), tuple(ordered))


def _examine(caller: Caller, samples: Samples) -> Iterator[Finding]:
    if not samples.values:
        return
    chosen = samples.varied()
    # This comes first, because a collate that remembers its longest batch has not yet seen one.
    state = list(manners.carried_state(caller, chosen))
    yield from state
    yield from crashes.crashes(caller, chosen)
    trace = Trace(caller, chosen)
    yield from manners.changed_inputs(trace)
    # Results that depend on earlier calls cannot be compared with each other.
    if not state:
        yield from manners.uninitialised_memory(trace)
        yield from contents.sample_contents(trace)
        yield from order.order_of_fields(trace)
        yield from omissions.lost_keys(trace)
        yield from omissions.lossy_casts(trace)
        yield from omissions.ids_made_float(trace)
        yield from masks.masks_and_lengths(trace)
        yield from graphs.edge_offsets(trace)
    yield from notes.notes(trace)
