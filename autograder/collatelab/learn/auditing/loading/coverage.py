"""Samples that no epoch draws, and samples that one epoch draws twice."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from collatelab.core.values.text import count
from collatelab.learn.auditing.findings import Finding, listed
from collatelab.learn.auditing.loading.epochs import Epoch, Epochs
from collatelab.learn.auditing.loading.rebuilding import WORLD
from collatelab.learn.auditing.loading.weights import evens_out

_SURE_EPOCHS = 12
_DONE = "consumed|completed|^start|^skip"


def never_drawn(epochs: Epochs, drawn: list[list[int]], size: int) -> Iterator[Finding]:
    """`drawn` holds the indices of each epoch."""
    counts = Counter(index for indices in drawn for index in set(indices))
    if outside := sorted(index for index in counts if not 0 <= index < size):
        message = f"The dataset has {size:,} samples, but the sampler draws {listed(outside)}."
        yield Finding("bad-batch", message, field="index")
        return
    if epochs.setting("weights") is not None:
        return
    wanted = _subset(epochs) or range(size)
    missing = [index for index in wanted if index not in counts]
    # Where some samples come only now and then, the rest may just not have come yet.
    rarest = min(counts.values()) / len(drawn)
    if not missing or not (rarest == 1 or (len(drawn) >= _SURE_EPOCHS and rarest > 0.6)):
        return
    message = (
        f"In {len(drawn)} epochs, {len(missing):,} of {len(wanted):,} samples are never drawn: "
        f"{listed(missing)}."
    )
    if epochs.setting("drop_last") is True and len(missing) < max(map(len, epochs.first)):
        message += " With drop_last=True, it is the same ones that are dropped every time."
    is_chosen = len(missing) >= len(wanted) / 5 and _is_listed(epochs, set(counts))
    # It may be one shard of several, under names that are not known here.
    settings = epochs.settings
    is_a_shard = (
        len(missing) >= size // 2 and settings.whole("shard|rank") and not settings.whole(WORLD)
    )
    evens_out_ranks = len(missing) < (settings.whole(WORLD) or ("", 0))[1]
    is_resumed = settings.amount(_DONE)
    is_filtered = settings.switch("^(skip|filter|discard|drop)_(?!last)", True)
    is_meant = is_chosen or is_a_shard or evens_out_ranks or is_resumed or is_filtered
    yield Finding("never-drawn", message, level="note" if is_meant else None)


def still_resuming(epochs: Epochs, size: int) -> Iterator[Finding]:
    """What a checkpoint had done is skipped in its own epoch, and in no later one."""
    done = epochs.settings.amount(_DONE)
    if not (done and epochs.setting("set_epoch") and epochs.setting("load_state_dict")):
        return
    later = {len(epoch.indices) for epoch in epochs.drawn[2:]}
    skipped = {done[1], done[1] * max(map(len, epochs.first))}  # samples, or batches
    if len(later) == 1 and size - min(later) in skipped:
        message = (
            f"The sampler has {done[0]}={done[1]}, and leaves out {size - min(later):,} samples in "
            "every later epoch too, after set_epoch. Is the saved place ever cleared?"
        )
        yield Finding("wrong-resume", message, field=done[0])


def _subset(epochs: Epochs) -> list[int]:
    """The indices that the sampler was told to keep to, if it was."""
    if isinstance(epochs.sampler, list):  # the batches themselves
        return sorted(set(epochs.drawn[0].indices))
    for value in (epochs.parts[-1], epochs.setting("indices")):
        if indices := _as_indices(value):
            return sorted(indices)
    return []


def _is_listed(epochs: Epochs, indices: set[int]) -> bool:
    """Whether the sampler holds a list of just these."""
    held = (value for part in epochs.parts for value in getattr(part, "__dict__", {}).values())
    return any(_as_indices(value) == indices for value in held)


def _as_indices(value: Any) -> set[int] | None:
    if isinstance(value, np.ndarray | torch.Tensor):
        value = value.tolist()
    if not isinstance(value, list | tuple | range):
        return None
    return (
        set(map(int, value)) if all(isinstance(each, int | np.integer) for each in value) else None
    )


def drawn_twice(epochs: Epochs, size: int, classes: list[np.ndarray] | None) -> Iterator[Finding]:
    counts = [Counter(epoch.indices) for epoch in epochs.drawn]
    extras = [each.total() - len(each) for each in counts]
    if not any(extras):
        return
    worst = counts[int(np.argmax(extras))]
    repeated = sorted(index for index, times in worst.items() if times > 1)
    message = (
        f"One epoch draws {count(len(repeated), 'sample')} more than once: {listed(repeated)}."
    )
    if len(worst) < size:
        message += f" It leaves out {size - len(worst):,}."
    if extras[0] < extras[1] < extras[2] and len(counts[0]) == len(counts[2]) == size:
        yield Finding("drawn-twice", f"{message} Each epoch is longer than the one before.")
        return
    overlaps = _overlaps(epochs)
    is_overlap = sum(overlaps) == sum(extras) >= _SURE_EPOCHS
    if is_overlap and _loses_its_place(epochs, overlaps):
        advice = "Each is in the very next batch too. Does the sampler lose its place?"
        yield Finding("drawn-twice", f"{message} {advice}")
        return
    is_meant = (
        epochs.setting("replacement") is True
        or (is_overlap and min(overlaps) > 1)  # a sliding window
        or _is_listed(epochs, set(repeated))  # a second stream, which is cycled
        or epochs.settings.is_on("weight|prob|priorit|sampling_")
        or (epochs.setting("num_samples") or 0) > size
        or isinstance(epochs.parts[-1], list | tuple | np.ndarray | torch.Tensor)
        or len(set(worst.values())) == 1  # each sample as often as the next
        or _fills_batches(epochs, size)
        # Classes that could not be seen may be the reason.
        or classes is None
        or any(evens_out(labels, epochs) for labels in classes)
    )
    is_systematic = len(set(extras)) == 1
    is_in_place_of_a_shuffle = worst.total() == size and epochs.loader.batch_size is not None
    is_fault = not is_meant and (is_systematic or is_in_place_of_a_shuffle)
    yield Finding("drawn-twice", message, level=None if is_fault else "note")


def _overlaps(epochs: Epochs) -> list[int]:
    """How many samples each batch shares with the next."""
    pairs = (pair for epoch in epochs.drawn for pair in itertools.pairwise(epoch.batches))
    return [len(set(batch) & set(following)) for batch, following in pairs]


def _loses_its_place(epochs: Epochs, overlaps: list[int]) -> bool:
    """Now and then, or by one sample each time. A sliding window would overlap by more."""
    is_uneven = len(set(map(len, epochs.first[:-1]))) > 1  # so no batch is being topped up
    return is_uneven and bool(np.median(overlaps) <= 1)


def _fills_batches(epochs: Epochs, size: int) -> bool:
    """Whether a few batches are topped up with repeats, so that all are of one size."""
    seen: set[int] = set()
    topped_up = 0
    for batch in epochs.first:
        topped_up += len(set(batch) - seen) < len(batch)
        seen.update(batch)
    is_even = len(set(map(len, epochs.first))) == 1
    # To keep its len, a sampler may fill its last batches and drop what is left over.
    is_whole = len(seen) == size or all(map(_repeats_only_at_the_end, epochs.drawn))
    return is_even and is_whole and topped_up <= len(epochs.first) / 2


def _repeats_only_at_the_end(epoch: Epoch) -> bool:
    early = [index for batch in epoch.batches[: len(epoch.batches) * 2 // 3] for index in batch]
    return len(set(early)) == len(early)
