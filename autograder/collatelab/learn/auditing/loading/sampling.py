"""The laws of a sampler: its len is true, each sample comes once, and the order is new."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from collatelab.learn.auditing.findings import Checked, Finding, Outcome, Unchecked, listed
from collatelab.learn.auditing.indices import plain
from collatelab.learn.auditing.loading import budgets, coverage, grouping, ranks, weights
from collatelab.learn.auditing.loading.epochs import Epochs
from collatelab.learn.auditing.loading.resuming import Resumable, can_resume
from collatelab.learn.auditing.loading.switches import switches
from collatelab.learn.auditing.samples import Samples
from collatelab.learn.auditing.seeds import reseeded
from collatelab.learn.auditing.time_limit import time_limit

_SHUFFLES = {"shuffle", "randperm", "permutation", "multinomial", "choice", "choices"}
# Fewer indices than this can come in one order twice by chance.
_FEWEST = 8


def examine_sampler(epochs: Epochs, samples: Samples) -> Iterator[Outcome]:
    if epochs.is_failed:
        return
    yield from _batches(epochs)
    yield from budgets.within_limits(epochs, samples)
    if not all(epoch.is_whole for epoch in epochs.drawn[:4]):
        yield Unchecked("the sampler's epochs", "an epoch is endless, or too long to draw here")
        return
    epochs.drawn = [epoch for epoch in epochs.drawn if epoch.is_whole]
    first, second = epochs.drawn[:2]
    if not first.indices:
        message = (
            "The loader gives no batch. Is drop_last=True, with fewer samples than batch_size?"
        )
        yield Finding("never-drawn", message)
        return
    if not second.indices:
        message = (
            f"The first epoch has {len(first.batches)} batches, and the second has none. "
            "The sampler has to start afresh each time that it is looped over."
        )
        yield Finding("epoch-exhausted", message)
        return
    yield from _length(epochs)
    yield from _order(epochs)
    yield from reseeded(epochs.parts[-1], "The sampler", lambda: epochs.draw(epochs.sampler))
    yield Checked(f"the sampler's len and order, over {len(epochs.drawn)} epochs")
    yield from _settings(epochs)
    yield from _started_twice(epochs)
    size = epochs.source.size
    if size is None or not all(isinstance(index, int) for index in first.indices):
        yield Unchecked("which samples are drawn", "the indices are not positions in the dataset")
        return
    yield from weights.weights_followed(epochs, size)
    yield from grouping.examine_grouping(epochs, samples, size)
    yield from coverage.still_resuming(epochs, size)
    if ranks.world_size(epochs) > 1:
        yield from ranks.examine_ranks(epochs, size)
    else:
        classes = weights.classes_of(samples, size)
        yield from weights.examine_weights(epochs, size, classes)
        yield from coverage.never_drawn(epochs, [epoch.indices for epoch in epochs.drawn], size)
        yield from coverage.drawn_twice(epochs, size, classes)
        if all(0 <= index < size for epoch in epochs.drawn for index in epoch.indices):
            yield from budgets.of_each_class(epochs, classes)
        yield Checked("whether each sample is drawn, and only once in an epoch")


def _settings(epochs: Epochs) -> Iterator[Outcome]:
    def draw(sampler: Any) -> list[Any]:
        return list(map(repr, epochs.draw(sampler).indices))

    def keys(item: Any) -> list[Any]:
        return list(map(repr, np.ravel(plain(item)).tolist()))

    yield from switches(epochs.source, epochs.parts, "sampler", draw)
    if owner := next(([part] for part in epochs.parts if can_resume(part)), None):
        yield from Resumable(epochs.source, owner[0], "sampler", keys).examine()


def _started_twice(epochs: Epochs) -> Iterator[Finding]:
    """A DataLoader with workers calls iter() on its sampler twice, and draws from the second."""
    source = epochs.source
    if not source.workers or any(isinstance(part, Iterator) for part in epochs.parts):
        return
    if len({len(epoch.indices) for epoch in epochs.drawn[1:]}) != 1:
        return  # Its epochs vary in length by themselves.
    counts: list[int] = []
    for starts in (0, 1, 0, 1):
        source.snapshot.restore()
        source.snapshot.seed(len(counts))
        with time_limit(source.timeout, "The sampler"):
            for _ in range(starts):
                iter(epochs.sampler)
        counts.append(len(epochs.draw(epochs.sampler).indices))
    source.snapshot.restore()
    if counts[0] == counts[2] != counts[1] == counts[3]:
        message = (
            f"The first epoch has {counts[0]:,} samples without workers and {counts[1]:,} with "
            "them. With workers, a DataLoader calls the sampler's __iter__ twice and uses only the "
            "second. Make __iter__ a generator, so that it changes nothing until it is read."
        )
        yield Finding("differs-with-workers", message, field="sampler")


def _length(epochs: Epochs) -> Iterator[Finding]:
    for number, epoch in enumerate(epochs.drawn):
        if epoch.claimed not in (None, len(epoch.batches)):
            message = (
                f"len(loader) is {epoch.claimed:,}, but epoch {number} has {len(epoch.batches):,} "
                "batches. Schedules, progress bars and averages that use it will be wrong."
            )
            yield Finding("wrong-len", message)
            return


def _batches(epochs: Epochs) -> Iterator[Finding]:
    batches = [batch for epoch in epochs.drawn for batch in epoch.batches]
    if not all(batches):
        yield Finding("bad-batch", "The sampler gives a batch with no index in it.")
    if epochs.loader.batch_size and batches and all(isinstance(i, list) for i in batches[0]):
        message = (
            "The sampler gives whole batches, and the loader batches those again, which adds a "
            "dimension. Pass it as batch_sampler, or set batch_size=None."
        )
        yield Finding("bad-batch", message)
    if any(epoch.reuses_list for epoch in epochs.drawn):
        message = (
            "The sampler gives one list again and again, with new contents. Workers are sent it "
            "later, when it may have changed. Make a new list for each batch."
        )
        yield Finding("bad-batch", message, level=None if epochs.source.workers else "latent")


def _order(epochs: Epochs) -> Iterator[Finding]:
    first, second, *later = (epoch.batches for epoch in epochs.drawn)
    indices = epochs.drawn[0].indices
    if len(indices) < _FEWEST or epochs.setting("shuffle") is False:
        return
    if first != second or (later[0] != first and epochs.setting("set_epoch") is None):
        members = [
            Counter(frozenset(map(repr, batch)) for batch in each) for each in (first, *later)
        ]
        if (
            len(first) > 3
            and len(indices) > 2 * len(first)
            and all(m == members[0] for m in members)
        ):
            message = (
                "The order of the batches changes, but each holds the same samples every epoch."
            )
            yield Finding("same-batches", message)
    elif any(each != first for each in later):
        message = (
            "Every epoch has the same order unless set_epoch is called. Make sure that the "
            "training loop calls sampler.set_epoch(epoch) before each one."
        )
        yield Finding("same-order", message, level="note")
    elif epochs.setting("shuffle") is True or (
        not epochs.is_sequential and any(map(means_to_shuffle, epochs.parts))
    ):
        even = ", even when set_epoch is called" if epochs.setting("set_epoch") else ""
        message = (
            f"The sampler shuffles, but every epoch has the same order{even}: {listed(indices)}. "
            "Is it shuffled only once, or from the same seed each time?"
        )
        yield Finding("same-order", message)
    elif _looks_shuffled(indices):
        message = (
            f"Every epoch has the same order: {listed(indices)}. For training, it should change."
        )
        yield Finding("same-order", message, level="note")


def means_to_shuffle(owner: Any) -> bool:
    """Whether its own methods call for a random order."""
    if isinstance(getattr(owner, "shuffle", None), bool):
        return bool(owner.shuffle)
    # Any other switch may have turned the shuffle off.
    if any(
        value is False
        for name, value in getattr(owner, "__dict__", {}).items()
        if name != "drop_last"
    ):
        return False
    codes = [getattr(member, "__code__", None) for member in vars(type(owner)).values()]
    return any(code and _SHUFFLES & set(code.co_names) for code in codes)


def _looks_shuffled(indices: list[Any]) -> bool:
    is_numbered = all(isinstance(index, int) for index in indices)
    return is_numbered and bool(0.35 < (np.diff(indices) > 0).mean() < 0.65)
