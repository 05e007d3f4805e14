"""A distributed sampler, drawn here once for each rank."""

import copy
import inspect
from collections import Counter
from collections.abc import Iterator
from typing import Any

from collatelab.learn.auditing.findings import Checked, Finding, Outcome, Unchecked, listed
from collatelab.learn.auditing.loading.coverage import never_drawn
from collatelab.learn.auditing.loading.epochs import Epoch, Epochs

_MOST_RANKS = 64
_MOST_INDICES = 3_000_000


def world_size(epochs: Epochs) -> int:
    sizes = (epochs.setting(name) for name in ("num_replicas", "world_size", "world", "num_ranks"))
    return next((size for size in sizes if isinstance(size, int)), 1)


def examine_ranks(epochs: Epochs, size: int) -> Iterator[Outcome]:
    world, own = world_size(epochs), epochs.setting("rank")
    number = min(12, _MOST_INDICES // size)
    drawn = (
        _all_ranks(epochs, world, number)
        if isinstance(own, int) and number >= 4 and world <= _MOST_RANKS
        else None
    )
    if drawn is None:
        if len(set(epochs.drawn[0].indices)) == size > world:
            message = f"There are {world} ranks, but this one draws all {size:,} samples."
            yield Finding("ranks-overlap", message)
        yield Unchecked(
            "the other ranks", "their samplers could not be made, or are too large to draw"
        )
        return
    shuffles = drawn[0][0].batches != drawn[1][0].batches
    for ranks in drawn:
        if len(set(lengths := [len(epoch.batches) for epoch in ranks])) > 1:
            message = (
                f"The ranks have {listed(lengths, 8)} batches. In training, those with more wait "
                "for ever for gradients that never come."
            )
            yield Finding("ranks-uneven", message, level=None if shuffles else "note")
        yield from _overlap(ranks, size, shuffles)
    yield from never_drawn(
        epochs, [[i for each in ranks for i in each.indices] for ranks in drawn], size
    )
    yield Checked(f"that the {world} ranks share out the samples, in equal numbers of batches")


def _overlap(ranks: list[Epoch], size: int, shuffles: bool) -> Iterator[Finding]:
    counts = Counter(index for epoch in ranks for index in set(epoch.indices))
    shared = sorted(index for index, times in counts.items() if times > 1)
    if not shared:
        return
    message = f"In one epoch, more than one rank draws samples {listed(shared)}."
    if len(counts) == size and len(shared) < size / 2:
        if not shuffles:
            message += " That evens out the ranks, but counts those samples twice in a score."
            yield Finding("drawn-twice", message, level="note")
    elif ranks[0].indices == ranks[1].indices:
        yield Finding("ranks-overlap", "Ranks 0 and 1 draw the very same samples.")
    # Drawing with replacement repeats samples within a rank too. Repeated augmentation is even.
    elif (
        all(len(set(each.indices)) == len(each.indices) for each in ranks)
        and min(counts.values()) == 1
    ):
        if len(shared) > len(counts) / 2 and len(counts) < size / 2:
            return
        message += (
            f" No rank draws {size - len(counts):,} others. "
            "Do all the ranks shuffle with the same seed?"
        )
        yield Finding("ranks-overlap", message, level=None if len(counts) < size else "note")


def _all_ranks(epochs: Epochs, world: int, number: int) -> list[list[Epoch]] | None:
    """For each epoch, each rank's draw. None unless a rank's copy can be trusted."""

    def draws(sampler: Any) -> list[Epoch]:
        epochs.source.snapshot.seed(0)
        return [epochs.draw(sampler, epoch) for epoch in range(number)]

    def drawn_by(rank: int, rebuild: bool) -> list[Epoch]:
        epochs.source.snapshot.restore()
        return draws(_as_rank(epochs.sampler, epochs.parts, rank, rebuild))

    own = epochs.setting("rank")
    for rebuild in (True, False):
        try:
            ranks = [drawn_by(rank, rebuild) for rank in range(world)]
            epochs.source.snapshot.restore()
            is_faithful = ranks[own] == draws(epochs.sampler)
        except Exception:  # Its constructor needs more than its attributes tell.
            continue
        # A copy that ignores its new rank may have done its sharing out when it was made.
        if (
            is_faithful
            and (rebuild or ranks[0] != ranks[1])
            and all(e.is_whole for r in ranks for e in r)
        ):
            return [list(each) for each in zip(*ranks)]
    return None


def _as_rank(sampler: Any, parts: list[Any], rank: int, rebuild: bool) -> Any:
    settings = {
        name: _as_rank(value, parts, rank, rebuild) if any(value is p for p in parts) else value
        for name, value in getattr(sampler, "__dict__", {}).items()
    }
    if not settings:
        return sampler
    if "rank" in settings:
        settings["rank"] = rank
        if rebuild:
            names = inspect.signature(type(sampler)).parameters
            return type(sampler)(**{name: settings[name] for name in names if name in settings})
    other = copy.copy(sampler)
    vars(other).update(settings)
    return other
