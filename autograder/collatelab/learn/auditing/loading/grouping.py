"""A sampler that groups by length has to know the samples' lengths, and to save some padding."""

import re
from collections.abc import Iterator

import numpy as np
import torch

from collatelab.learn.auditing.findings import Finding
from collatelab.learn.auditing.loading.budgets import measures
from collatelab.learn.auditing.loading.epochs import Epochs
from collatelab.learn.auditing.samples import Samples

_TABLE = r"^_?((seq|sequence|sample|text|token|audio)_)?(lengths|lens|sizes|durations)$"
_GROUPS = "Bucket|Length|Sort"
_FEWEST, _MOST = 16, 20_000
# Of the padding that the same samples need in random batches.
_HARDLY_LESS = 0.8


def examine_grouping(epochs: Epochs, samples: Samples, size: int) -> Iterator[Finding]:
    name, table = _table(epochs, size)
    if table is None or not all(0 <= i < size for epoch in epochs.drawn for i in epoch.indices):
        return
    read = {index: at for at, index in enumerate(samples.indices) if isinstance(index, int)}
    if len(read) < _FEWEST:
        return
    stated = table[list(read)]
    columns = [np.array(column)[list(read.values())] for column in measures(samples)]
    varied = [column for column in columns if len(set(column)) > 3]
    if any(np.array_equal(column, stated) for column in varied):
        if (grouper := _grouper(epochs)) and _saves_no_padding(epochs, table):
            message = (
                f"{grouper} holds the samples' lengths, but its batches need nearly as much "
                "padding as random ones. Are they shuffled after grouping, or the groups small?"
            )
            yield Finding("padding-waste", message, field="sampler")
    elif varied and len(set(table)) == 1:
        # One length for all is a choice where that is the longest, or the one that all are cut to.
        if table[0] < min(column.max() for column in varied):
            message = (
                f"Every entry of the sampler's {name} is {table[0]:g}, but the samples' lengths "
                f"run from {varied[0].min():g} to {varied[0].max():g}. Was len taken of the "
                "sample itself, or of the wrong dimension?"
            )
            yield Finding("wrong-length", message, field=name)
    elif real := [each for each in varied if np.array_equal(np.sort(each), np.sort(stated))]:
        # It may keep them in an order of its own, beside the indices that they belong to.
        by_index = table.copy()
        by_index[list(read)] = real[0]
        if _saves_no_padding(epochs, by_index):
            message = (
                f"The sampler's {name} are those of the samples, but in another order, and its "
                "batches need nearly as much padding as random ones."
            )
            yield Finding("wrong-length", message, field=name)


def _table(epochs: Epochs, size: int) -> tuple[str, np.ndarray | None]:
    for name, held in epochs.settings.values.items():
        if re.search(_TABLE, name) and isinstance(held, list | tuple | np.ndarray | torch.Tensor):
            values = held if isinstance(held, list | tuple) else held.ravel().tolist()
            if len(values) == size and all(isinstance(v, int | float | np.number) for v in values):
                return name, np.array(values, dtype=float)
    return "", None


def _grouper(epochs: Epochs) -> str | None:
    if epochs.settings.switch("sort|bucket|group", False):
        return None
    names = (type(part).__name__ for part in epochs.parts)
    return next((name for name in names if re.search(_GROUPS, name)), None)


def _saves_no_padding(epochs: Epochs, lengths: np.ndarray) -> bool:
    batches = [batch for epoch in epochs.drawn for batch in epoch.batches if len(batch) > 1]
    if len(epochs.first) < 4 or len(batches) < 4 * _FEWEST:
        return False
    drawn = [lengths[batch] for batch in batches[:_MOST]]
    pool = np.random.default_rng(0).permutation(np.concatenate(drawn))
    at_random = np.split(pool, np.cumsum([len(batch) for batch in drawn])[:-1])
    ours, theirs = (sum((b.max() - b).sum() for b in each) for each in (drawn, at_random))
    return bool(ours > _HARDLY_LESS * theirs > 0)
