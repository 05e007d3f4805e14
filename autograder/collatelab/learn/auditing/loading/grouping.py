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
_HARDLY_LESS = 0.95


def examine_grouping(epochs: Epochs, samples: Samples, size: int) -> Iterator[Finding]:
    name, table = _table(epochs, size)
    if table is None or not all(0 <= index < size for index in epochs.drawn[0].indices):
        return
    read = {index: at for at, index in enumerate(samples.indices) if isinstance(index, int)}
    if len(read) < _FEWEST:
        return
    stated = table[list(read)]
    columns = [np.array(column)[list(read.values())] for column in measures(samples)]
    varied = [column for column in columns if len(set(column)) > 3]
    if any(np.array_equal(column, stated) for column in columns if len(set(column)) > 1):
        yield from _saves_padding(epochs, table)
    elif varied and len(set(table)) == 1:
        # One length for all is a choice where that is the longest, or the one that all are cut to.
        if table[0] < min(column.max() for column in varied):
            message = (
                f"The sampler's {name} is {table[0]:g} for every sample, but the samples' lengths "
                f"run from {varied[0].min():g} to {varied[0].max():g}. Was len taken of the "
                "sample itself, or of the wrong dimension?"
            )
            yield Finding("wrong-length", message, field=name)
    elif any(np.array_equal(np.sort(column), np.sort(stated)) for column in varied):
        message = f"The sampler's {name} holds the samples' lengths, but in another order."
        # It may keep them sorted, beside the indices that they belong to.
        if len(set(np.sign(np.diff(table))) - {0}) > 1:
            yield Finding("wrong-length", message, field=name)


def _table(epochs: Epochs, size: int) -> tuple[str, np.ndarray | None]:
    for name, held in epochs.settings.values.items():
        if re.search(_TABLE, name) and isinstance(held, list | tuple | np.ndarray | torch.Tensor):
            values = held if isinstance(held, list | tuple) else held.ravel().tolist()
            if len(values) == size and all(isinstance(v, int | float | np.number) for v in values):
                return name, np.array(values, dtype=float)
    return "", None


def _saves_padding(epochs: Epochs, lengths: np.ndarray) -> Iterator[Finding]:
    names = [type(part).__name__ for part in epochs.parts]
    grouper = next((name for name in names if re.search(_GROUPS, name)), None)
    batches = [batch for epoch in epochs.drawn for batch in epoch.batches if len(batch) > 1]
    is_off = epochs.settings.switch("sort|bucket|group", False) or len(epochs.first) < 4
    if grouper is None or is_off or len(batches) < 4 * _FEWEST:
        return
    drawn = [lengths[batch] for batch in batches[:_MOST]]
    pool = np.random.default_rng(0).permutation(np.concatenate(drawn))
    at_random = np.split(pool, np.cumsum([len(batch) for batch in drawn])[:-1])
    ours, theirs = (sum((b.max() - b).sum() for b in each) for each in (drawn, at_random))
    if ours > _HARDLY_LESS * theirs > 0:
        message = (
            f"{grouper} holds the samples' lengths, but its batches need about as much padding as "
            "random ones. Are they shuffled again after grouping, or all in one bucket?"
        )
        yield Finding("setting-ignored", message, field="sampler")
