"""Labels that go with tokens: where they lie, and what they ignore."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from collatelab.learn.auditing.findings import Finding
from collatelab.learn.auditing.matching import locate
from collatelab.learn.auditing.order import places_of
from collatelab.learn.auditing.samples import Batch
from collatelab.learn.auditing.trace import Fault, Trace
from collatelab.learn.auditing.trees import Path, name_of, spell


def labels_beside_tokens(trace: Trace) -> Iterator[Finding]:
    outputs = trace.output(trace.batches[-1]) if trace.batches else {}
    named = {name_of(path): path for path in outputs if isinstance(outputs[path], np.ndarray)}
    for key, path in named.items():
        if key.endswith("input_ids"):
            yield from trace.search(partial(_negative_fault, trace, path))
    # These names are Hugging Face's, whose models ignore only labels of -100.
    ids, labels = named.get("input_ids"), named.get("labels")
    if ids and labels in trace.axes and labels:
        yield from trace.search(partial(_padding_fault, trace, labels), fewest=2)
        yield from _nothing_to_learn(trace, labels)
    if ids and labels and "position_ids" in named and labels not in trace.axes:
        yield from trace.search(
            partial(_boundary_fault, trace, ids, labels, named["position_ids"]), 2
        )
    sequences = [p for p, axis in trace.axes.items() if axis is not None and _is_sequence(trace, p)]
    for left, right in itertools.combinations(sequences[:6], 2):
        yield from _abreast(trace, left, right)


def _is_sequence(trace: Trace, path: Path) -> bool:
    rows = trace.rows_alone(path).values()
    is_flat = all(row.ndim == 1 and row.dtype.kind in "iu" for row in rows)
    return is_flat and len({row.shape for row in rows}) > 1 and "mask" not in name_of(path)


def _negative_fault(trace: Trace, path: Path, batch: Batch) -> Fault:
    ids, name = trace.output(batch).get(path), spell("batch", path)
    given = [a for p in batch for f, a in trace.fields[p].items() if name_of(f) == name_of(path)]
    if ids is None or ids.dtype.kind != "i" or any((array == -100).any() for array in given):
        return None
    if not (ids == -100).any():
        return None
    message = f"{name} holds -100, which is for labels and cannot index an embedding."
    return "wrong-labels", message, name


def _padding_fault(trace: Trace, path: Path, batch: Batch) -> Fault:
    output, name = trace.output(batch), spell("batch", path)
    rows, places = trace.rows(output, path), places_of(trace, output, path, batch)
    if (
        not rows
        or not places
        or any("mask" in name_of(p) and "att" not in name_of(p) for p in output)
    ):
        return None
    for position, slots in zip(batch, places):
        own, row = trace.row_alone(position, path), rows[min(slots)]
        if own is None or own.ndim != 1 or own.dtype.kind != "i" or len(slots) > 1:
            continue
        paddings = [np.delete(row, region[0]) for region in locate(own, row)]
        if paddings and all(padding.size and (padding >= 0).all() for padding in paddings):
            message = (
                f"{name} is padded with {paddings[0][0]}, so the loss is taken on the padding too. "
                "Pad labels with -100, the ignore index."
            )
            return "wrong-labels", message, name
    return None


def _nothing_to_learn(trace: Trace, path: Path) -> Iterator[Finding]:
    for position, row in trace.rows_alone(path).items():
        given = [a for field, a in trace.fields[position].items() if name_of(field) == "labels"]
        if row.size > 2 and (row == -100).all() and not any((a == -100).all() for a in given):
            name = spell("batch", path)
            message = (
                f"All of {name} is -100 for sample {trace.caller.index(position)}, so nothing is "
                "learnt from it, and a batch of such samples has a loss of NaN."
            )
            yield trace.caller.finding("wrong-labels", message, (position,), name)
            return


def _boundary_fault(trace: Trace, ids: Path, labels: Path, positions: Path, batch: Batch) -> Fault:
    output, name = trace.output(batch), spell("batch", labels)
    if len({np.shape(output.get(path, ())) for path in (ids, labels, positions)}) > 1 or not output:
        return None
    if ids not in trace.joined:
        return None
    tokens, targets = output[ids].ravel(), output[labels].ravel()
    starts = np.flatnonzero(output[positions].ravel() == 0)[1:]
    if len(starts) != len(batch) - 1 or not len(starts):
        return None
    # The model shifts the labels, or the collate has done so.
    for shift in (0, 1):
        kept = targets[: len(targets) - shift] >= 0
        in_line = (targets[: len(targets) - shift] == tokens[shift:])[kept].all()
        if in_line and (targets[starts - shift] >= 0).all():
            message = (
                f"{name} asks for the first token of each sample in a pack to be predicted from "
                "the sample before it. That label should be -100."
            )
            return "wrong-labels", message, name
    return None


def _abreast(trace: Trace, left: Path, right: Path) -> Iterator[Finding]:
    """Two outputs with an entry for each token must be cut alike and padded on one side."""
    ours, theirs = trace.rows_alone(left), trace.rows_alone(right)
    shared = [p for p in ours if p in theirs]
    uneven = [p for p in shared if len(ours[p]) != len(theirs[p])]
    if len(shared) >= 3 and not uneven:
        yield from trace.search(partial(_side_fault, trace, left, right), fewest=2)
        return
    for position in uneven[:1] if len(shared) - len(uneven) >= 3 else ():
        sequences = [[a for a in trace.fields[p].values() if a.ndim] for p in shared]
        limits = {min(len(ours[p]), len(theirs[p])) for p in uneven}
        are_abreast = all(len(s) > 1 and len(set(map(len, s))) == 1 for s in sequences)
        if are_abreast and len(limits) == 1:
            names = spell("batch", left), spell("batch", right)
            message = (
                f"The fields of sample {trace.caller.index(position)} are of one length, but "
                f"{names[0]} keeps {len(ours[position])} items and {names[1]} keeps "
                f"{len(theirs[position])}. Was only one of them truncated?"
            )
            yield trace.caller.finding("fields-misaligned", message, (position,), names[1])


def _side_fault(trace: Trace, left: Path, right: Path, batch: Batch) -> Fault:
    output = trace.output(batch)
    rows = [trace.rows(output, path) or [] for path in (left, right)]
    if any(len(each) != len(batch) for each in rows) or rows[0][0].shape != rows[1][0].shape:
        return None
    for slot, position in enumerate(batch):
        own = [trace.row_alone(position, path) for path in (left, right)]
        starts = [
            {region[0].start or 0 for region in locate(part, each[slot])}
            for part, each in zip(own, rows)
            if part is not None and len(np.unique(part)) > 1
        ]
        if len(starts) == 2 and all(starts) and not starts[0] & starts[1]:
            names = spell("batch", left), spell("batch", right)
            message = (
                f"Sample {trace.caller.index(position)} starts at column {min(starts[0])} of "
                f"{names[0]} and at column {min(starts[1])} of {names[1]}. "
                "Are they padded on different sides?"
            )
            return "fields-misaligned", message, names[1]
    return None
