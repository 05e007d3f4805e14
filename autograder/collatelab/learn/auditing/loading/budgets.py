"""The limits that a sampler sets itself on a batch: its samples, its tokens, its classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from collatelab.learn.auditing.findings import Finding
from collatelab.learn.auditing.loading.epochs import Epochs
from collatelab.learn.auditing.samples import Samples
from collatelab.learn.auditing.trees import name_of

_MOST_SAMPLES = (
    r"^max_(batch_(size|ex\w*)|sentences|cuts|utts|utterances|(samples|examples|seqs)_per_batch)$"
)
_AMOUNTS = "tokens|frames|duration|seconds|nodes|edges|atoms|points|residues"
_BUDGET = (
    rf"^max_(num_|batch_|total_)?({_AMOUNTS})(_per_batch)?$|^(max_batch|batch_max)_len(gth)?$"
    rf"|^({_AMOUNTS})_(in|per)_batch$|budget$"
)
_OF_EACH_CLASS = (
    r"^(num_instances?|m_per_class|(n_|num_)?(samples|instances)_per_(class|label|id\w*))$"
)
_MOST_SEQUENCES = 6


def within_limits(epochs: Epochs, samples: Samples) -> Iterator[Finding]:
    sizes = [len(batch) for epoch in epochs.drawn for batch in epoch.batches]
    most = getattr(epochs.sampler, "batch_size", None)
    if isinstance(most, int) and max(sizes, default=0) > most:
        message = f"The sampler's batch_size is {most}, but it gives a batch of {max(sizes)}."
        # Pairs, triplets and views may be counted as one.
        yield Finding("bad-batch", message, level=None if max(sizes) % most else "note")
    elif most in sizes and getattr(epochs.sampler, "drop_last", None) is True and min(sizes) < most:
        message = f"The sampler has drop_last=True, but gives a batch of {min(sizes)}, not {most}."
        yield Finding("setting-ignored", message, field="drop_last")
    if (cap := epochs.settings.amount(_MOST_SAMPLES)) and max(sizes, default=0) > cap[1]:
        message = f"The sampler's {cap[0]} is {cap[1]}, but it gives a batch of {max(sizes)}."
        yield Finding("bad-batch", message)
    if budget := epochs.settings.amount(_BUDGET):
        yield from _over_budget(samples, *budget)


def _over_budget(samples: Samples, name: str, budget: float) -> Iterator[Finding]:
    """What it counts is taken to be any measure by which the batches come close to the budget."""
    groups = [group for group in samples.groups(range(len(samples.values))) if len(group) > 1]
    counts = np.array([len(group) for group in groups])
    exceeded, costs = [], list(_costs(samples, groups))
    for cost in costs:
        is_close = np.mean(abs(cost - budget) <= 1.5 * cost / counts) >= 0.5
        if is_close and cost.max() <= budget:
            return
        exceeded += [cost] if is_close else []
    if name == "max_tokens" and costs and all(cost.max() > budget for cost in costs):
        exceeded = costs
    if exceeded:
        cost = min(exceeded, key=lambda each: (each > budget).sum())
        message = f"The sampler's {name} is {budget}, but this batch comes to {cost.max():g}."
        yield Finding(
            "bad-batch", message, tuple(samples.indices[p] for p in groups[cost.argmax()])
        )


def measures(samples: Samples) -> list[list[float]]:
    """Each way to take a sample's size, as one number for every sample."""
    columns = []
    for path, first in samples.fields[0].items() if samples.fields else ():
        arrays: list[Any] = [fields.get(path) for fields in samples.fields]
        if any(array is None or array.ndim != first.ndim for array in arrays):
            continue
        if first.ndim:
            columns += np.array([np.shape(array) for array in arrays]).T.tolist()
        elif first.dtype.kind in "iuf" and any(w in name_of(path) for w in ("dur", "len", "num")):
            columns.append([float(array) for array in arrays])
    return columns


def _costs(samples: Samples, groups: list[list[int]]) -> Iterator[np.ndarray]:
    """Each batch's cost, by each measure: of one field or of all, with padding or without."""
    columns = measures(samples) if groups else []
    varied = [column for column in columns if len(set(column)) > 1] or columns
    table = np.array(list(dict.fromkeys(map(tuple, varied)))[:_MOST_SEQUENCES])
    if not table.size:
        return
    for sizes in (*table, table.max(0), table.sum(0)):
        yield np.array([sizes[group].sum() for group in groups])
        yield np.array([sizes[group].max() * len(group) for group in groups])
    yield np.array([table[:, group].max(1).sum() * len(group) for group in groups])


def of_each_class(epochs: Epochs, classes: list[np.ndarray] | None) -> Iterator[Finding]:
    """A sampler of so many samples from each of several classes, as metric learning uses."""
    wanted = epochs.settings.amount(_OF_EACH_CLASS)
    batches = [batch for epoch in epochs.drawn for batch in epoch.batches]
    if not wanted or not classes or max(map(len, batches)) <= wanted[1]:
        return
    name, number = wanted
    for labels in classes:
        counts = [np.unique(labels[batch], return_counts=True)[1] for batch in batches]
        if all((each % number == 0).all() for each in counts):
            odd = [batch for batch, each in zip(batches, counts) if each.max() > number]
            # With fewer classes than a batch has room for, some have to come twice.
            if odd and len(odd[0]) <= number * len(set(labels)):
                message = f"The sampler's {name} is {number}, but this batch has more of one class."
                yield Finding("bad-batch", message, tuple(odd[0]))
            return
