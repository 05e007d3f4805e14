"""Side effects: changing inputs, remembering calls, reading old memory, not pickling."""

import itertools
import pickle
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from collatelab.learn.auditing.calls import Caller, memory_not_filled, shrink
from collatelab.learn.auditing.copying import copy_of
from collatelab.learn.auditing.findings import Finding, describe_error
from collatelab.learn.auditing.lines import line_that_mutates
from collatelab.learn.auditing.samples import BATCH_SIZE, Batch
from collatelab.learn.auditing.seeds import reseeded
from collatelab.learn.auditing.source import Source
from collatelab.learn.auditing.trace import Trace
from collatelab.learn.auditing.trees import Path, differences, leaves, spell, to_tree

REPEATS = 6


def pickling(source: Source) -> Iterator[Finding]:
    """With a loader this is only latent: if its own workers cannot start, that is reported."""
    try:
        stored = pickle.dumps(source.collate_fn)
        pickle.loads(stored)
    except Exception as error:
        yield Finding(
            "not-picklable",
            f"The collate cannot be pickled ({describe_error(error)}), so it fails with workers "
            "under spawn or forkserver, as on macOS and Windows. Use a top-level function or "
            "class, with functools.partial if it needs settings.",
            level=None if source.loader is None else "latent",
        )
        return
    if b"__main__" in stored and not hasattr(sys.modules["__main__"], "__file__"):
        yield Finding(
            "defined-in-notebook",
            "The collate is defined in this notebook or prompt, where a worker started by spawn "
            "cannot find it. Move it to a .py file before using workers on macOS or Windows.",
        )


def changed_inputs(trace: Trace, are_fresh: bool) -> Iterator[Finding]:
    caller = trace.caller

    def change_in(batch: Batch) -> tuple[int, Path] | None:
        call = caller(batch)
        for slot, (position, after) in enumerate(zip(batch, call.given)):
            before, after = to_tree(caller.samples.values[position]), to_tree(after)
            for path in differences(before, after):
                old, new = leaves(before).get(path), leaves(after).get(path)
                if not _holds_slot(old, new, slot):
                    return position, path
                # YOLO writes the sample's place in the batch, which the next write replaces.
                if differences(call.tree, caller.on(call.given).tree):
                    return position, path
        return None

    def list_changes(batch: Batch) -> bool:
        call = caller(batch)
        return list(map(id, call.given)) != list(map(id, call.handed))

    if batch := next(filter(change_in, trace.batches), None):
        batch = shrink(batch, change_in)
        if change := change_in(batch):
            field = spell("sample", change[1])
            message = (
                f"The collate changes {field} of sample {caller.index(change[0])} in place. "
                "A dataset that keeps its samples will give the changed one next epoch."
            )
            finding = caller.finding("inputs-changed", message, batch, field)
            line = line_that_mutates(caller, batch)
            yield replace(finding, line=line, level="latent" if are_fresh else None)
    if batch := next(filter(list_changes, trace.batches), None):
        message = (
            "The collate reorders or edits the list that it is given. A DataLoader does not mind, "
            "but any other caller's list is changed; sorted() makes a new one."
        )
        yield caller.finding("list-changed", message, shrink(batch, list_changes))


def _holds_slot(old: np.ndarray | None, new: np.ndarray | None, slot: int) -> bool:
    if old is None or new is None or old.shape != new.shape or old.ndim != 2:
        return False
    columns = np.flatnonzero((old != new).any(0))
    return len(columns) == 1 and bool((new[:, columns] == slot).all())


def carried_state(caller: Caller, chosen: list[int]) -> Iterator[Finding]:
    by_size = sorted(chosen, key=caller.samples.size)
    singles: list[Batch] = [(position,) for position in by_size[:BATCH_SIZE]]
    small = next((one for one in singles if _has_output(caller, one)), tuple(by_size[:2]))
    first = caller(small)
    if first.error:
        return
    before = [first.tree] + [caller(small).tree for _ in range(REPEATS)]
    if (path := _drifting(before)) is not None:
        field = spell("batch", path)
        message = f"Collating the same batch again and again makes {field} grow each time."
        yield caller.finding("state-carried", message, small, field)
        return
    largest = tuple(caller.samples.groups(by_size[::-1])[0][:BATCH_SIZE][::-1])
    for other in (largest[-len(small) :], largest, largest[::-1]):
        call = caller(other)
        steady = _steady([call.tree, *(caller(other).tree for _ in range(REPEATS))])
        after = [caller(small).tree for _ in range(REPEATS)]
        # A result that differs between like calls is random, and says nothing about state.
        if steady and _steady(before) and _steady(after[1:]):
            for path in differences(before[0], after[0])[:1]:
                field = spell("batch", path)
                samples = ", ".join(map(caller.index, other))
                message = (
                    f"This batch gives a different {field} once samples [{samples}] have been "
                    "collated: something is kept from one call to the next."
                )
                yield caller.finding("state-carried", message, small, field)
                return
    yield from _reused_buffer(caller, [small, largest[-1:], largest, largest[::-1]])


def _reused_buffer(caller: Caller, batches: list[Batch]) -> Iterator[Finding]:
    for batch in batches:
        call = caller(batch)
        before = call.tree
        # Twice over goes round a double or triple buffer too.
        for other in [other for other in batches if other != batch] * 2:
            caller(other)
            for path in differences(before, to_tree(call.output))[:1]:
                field = spell("batch", path)
                message = (
                    f"A later call overwrites {field} of a batch already returned. "
                    "Whoever keeps or prefetches batches gets the wrong data."
                )
                yield caller.finding("buffer-reused", message, batch, field)
                return


def _has_output(caller: Caller, batch: Batch) -> bool:
    return any(array.size for array in leaves(caller(batch).tree).values())


def _steady(trees: list[Any]) -> bool:
    return not any(differences(trees[0], tree) for tree in trees[1:])


def _drifting(trees: list[Any]) -> Path | None:
    """An output that gets longer, or larger by a fixed step, with each call."""
    outputs = [leaves(tree) for tree in trees]
    if all(len(old) < len(new) for old, new in itertools.pairwise(outputs)):
        return next(path for path in outputs[1] if path not in outputs[0])[:-1]
    for path in outputs[0]:
        arrays = [output[path] for output in outputs if path in output]
        if len(arrays) < len(outputs):
            continue
        if (np.diff([array.size for array in arrays]) > 0).all():
            return path
        alike = len({array.shape for array in arrays}) == 1
        # A lone number that counts the calls is a step counter, and is meant to.
        if alike and arrays[0].ndim and all(array.dtype.kind in "if" for array in arrays):
            steps = np.diff(np.stack(arrays), axis=0)
            if steps.any() and (steps == steps[0]).all():
                return path
    return None


def reseeding(trace: Trace) -> Iterator[Finding]:
    if trace.batches:
        source = trace.caller.source
        values = [trace.caller.samples.values[p] for p in trace.batches[-1]]
        yield from reseeded(
            source.collate_fn, "The collate", lambda: source.collate(copy_of(values))
        )


def uninitialised_memory(trace: Trace) -> Iterator[Finding]:
    caller = trace.caller

    def unwritten(batch: Batch) -> list[Path]:
        filled = caller(batch)
        with memory_not_filled():
            # All are kept, so that none is given the memory that another has just released.
            plain = [caller(batch) for _ in range(3)]
        paths = [p for call in plain if not call.error for p in differences(filled.tree, call.tree)]
        if paths and _steady([filled.tree, *(caller(batch).tree for _ in range(2 * REPEATS))]):
            return paths
        return []

    for batch in trace.batches[::-3]:
        if paths := unwritten(batch):
            field = spell("batch", paths[0])
            message = (
                f"Part of {field} is never written, so it holds whatever was in memory. "
                "Make the buffer with torch.full or torch.zeros in place of torch.empty."
            )
            yield caller.finding("uninitialised-memory", message, shrink(batch, unwritten), field)
            return
