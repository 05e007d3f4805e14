"""The laws of an iterable dataset: each epoch is whole, and starts afresh."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from collatelab.learn.auditing.findings import Checked, Finding, Outcome, Unchecked, describe_error
from collatelab.learn.auditing.lines import line_of
from collatelab.learn.auditing.loading import repeats
from collatelab.learn.auditing.loading.probe import Pass, key_of, set_epoch, steady_names, summary
from collatelab.learn.auditing.loading.rereading import overwritten
from collatelab.learn.auditing.loading.resuming import Resumable, can_resume
from collatelab.learn.auditing.loading.sampling import means_to_shuffle
from collatelab.learn.auditing.loading.switches import switches
from collatelab.learn.auditing.loading.unused import SHUFFLE, idle_switch
from collatelab.learn.auditing.seeds import drawn_in_vain
from collatelab.learn.auditing.source import Source
from collatelab.learn.auditing.time_limit import time_limit

SECONDS = 1.0
FEWEST = 8


def read_pass(source: Source, most: int | None, seed: int) -> Pass:
    source.snapshot.seed(seed)
    found, deadline = Pass([], True), time.monotonic() + SECONDS
    for sample in source.stream():
        if most is not None and (len(found.samples) >= most or time.monotonic() > deadline):
            found.is_whole = False
            break
        found.samples.append(summary(sample, "sample"))
    return found


def examine_stream(source: Source, most: int | None) -> Iterator[Outcome]:
    if _is_spent_by_reading(source.dataset):
        message = "The dataset is an iterator, so the samples read here will not come again."
        yield Finding("iterator-consumed", message)
        yield Unchecked("a second epoch of the dataset", "an iterator can be read only once")
        return
    try:
        first = read_pass(source, most, 1)
    except Exception:  # This is reported when the samples are read.
        return
    try:
        second = read_pass(source, most, 2)
        if can_resume(source.dataset) and len(first.samples) < len(second.samples):
            # From a checkpoint, the first epoch is only what was left of one.
            first, second = second, read_pass(source, most, 1)
        set_epoch(source, 1)
        third = read_pass(source, most, 3)
        stream = source.stream()
        for sample in itertools.islice(stream, 1):
            yield from overwritten(sample, 0, lambda: next(stream, None), source)
    except Exception as error:
        message = f"The first epoch can be read, but a later one raises {describe_error(error)}."
        if not source.has_its_own_loop:  # which may see to that, and is run later
            yield Finding("unreadable-sample", message, line=line_of(error))
        return
    if first.samples and not second.samples:
        message = (
            f"The first epoch has {len(first.samples):,} samples, and the second has none. "
            "__iter__ has to start afresh each time, and not go on with a stored iterator."
        )
        yield _exhausted(source, message)
        return
    yield from _left_early(source, most, [first, second, third])
    if first.is_whole and source.size not in (None, len(first.samples)) and not source.workers:
        yield wrong_len(source, first)
    yield from _drift(source, first, second)
    yield from _left_in_a_buffer(source, [first, second, third])
    yield from _order(source, first, second, third)
    yield from repeats.repeated_samples(source, first, second)
    yield from repeats.carried_count(first, second)
    yield from repeats.oversized_batches(source, first)
    if first.keys() == second.keys() == third.keys() and len(set(first.keys())) >= FEWEST:
        yield from drawn_in_vain(source, "The dataset", lambda _: _opening(source))
    if first.is_whole:
        yield from _settings(source, steady_names(first, second))
    yield Checked("whether the dataset can be looped over again" + ", and its len" * first.is_whole)


def _opening(source: Source) -> list[tuple[bytes, ...]]:
    return [key_of(summary(each, "sample")) for each in itertools.islice(source.stream(), FEWEST)]


def _settings(source: Source, names: list[str]) -> Iterator[Outcome]:
    def keys(sample: Any) -> list[Any]:
        return [key_of(summary(sample, "sample"), names or None)]

    def draw(dataset: Any) -> list[Any]:
        with time_limit(3 * source.timeout, "An epoch of the dataset"):
            return [key for sample in dataset for key in keys(sample)]

    yield from switches(source, [source.dataset], "dataset", draw)
    if can_resume(source.dataset):
        yield from Resumable(source, source.dataset, "dataset", keys).examine()


def _exhausted(source: Source, message: str) -> Finding:
    # New workers get a new copy of the dataset each epoch.
    is_hidden = source.workers and not getattr(source.loader, "persistent_workers", False)
    return Finding("epoch-exhausted", message, level="latent" if is_hidden else None)


def _left_early(source: Source, most: int | None, whole: list[Pass]) -> Iterator[Finding]:
    """A dataset that can save its place is meant to go on from it."""
    count = len(whole[0].samples)
    is_steady = all(each.is_whole and len(each.samples) == count for each in whole)
    if not is_steady or count < FEWEST or hasattr(source.dataset, "state_dict"):
        return
    source.snapshot.restore()
    source.snapshot.seed(1)
    taken = len(list(itertools.islice(source.stream(), FEWEST // 2)))
    after = read_pass(source, most, 1)
    if after.is_whole and len(after.samples) < count:
        message = (
            f"After a loop has stopped at {taken} samples, the next has only "
            f"{len(after.samples):,} of the {count:,}. __iter__ has to start afresh each time."
        )
        yield _exhausted(source, message)


def _is_spent_by_reading(dataset: Any) -> bool:
    """A class with __next__ can be put back as it was. A generator cannot."""
    return isinstance(dataset, Iterator) and not hasattr(dataset, "__dict__")


def wrong_len(source: Source, epoch: Pass) -> Finding:
    message = f"len(dataset) is {source.size:,}, but an epoch has {len(epoch.samples):,} samples."
    return Finding("wrong-len", message)


def _drift(source: Source, first: Pass, second: Pass) -> Iterator[Finding]:
    """A stream that changes its own store, as a map-style dataset can."""
    if Counter(first.keys()) == Counter(second.keys()):
        return
    source.snapshot.restore()
    kept = list(itertools.islice(source.stream(), FEWEST))
    before = [summary(sample, "sample") for sample in kept]
    list(itertools.islice(source.stream(), FEWEST))
    for position, (sample, old) in enumerate(zip(kept, before)):
        for name, new in summary(sample, "sample").items():
            if name in old and old[name].digest != new.digest:
                message = (
                    f"Reading changes what the dataset stores, so {name} is different in each "
                    "epoch. Copy it before you change it."
                )
                yield Finding("stored-data-changed", message, (position,), name)
                return


def _left_in_a_buffer(source: Source, passes: list[Pass]) -> Iterator[Finding]:
    """Each epoch has most of the same samples, once each, but not all of them."""
    if not all(each.is_whole and len(each.samples) >= FEWEST for each in passes):
        return
    for name, first in passes[0].samples[0].items():
        seen = [set(each.keys([name])) for each in passes]
        is_an_id = first.sketch.size == 1 and first.sketch.dtype.kind != "f"
        if not is_an_id or any(len(ids) < len(each.samples) for ids, each in zip(seen, passes)):
            continue
        known = set.union(*seen)
        if len(known) > len(seen[0]) and len(set.intersection(*seen)) > len(known) / 2:
            message = (
                f"Each epoch leaves out some samples: one has {len(seen[0]):,}, of at least "
                f"{len(known):,}. If there is a shuffle buffer, is it emptied at the end?"
            )
            settings = " ".join(getattr(source.dataset, "__dict__", ()))
            is_sure = "buf" in settings and "rank" not in settings
            yield Finding("never-drawn", message, level=None if is_sure else "note")
            return


def _order(source: Source, first: Pass, second: Pass, third: Pass) -> Iterator[Finding]:
    if len(set(first.keys())) < FEWEST or first.keys() != second.keys():
        return
    if third.keys() != first.keys():
        message = "Every epoch is the same unless the training loop calls dataset.set_epoch(epoch)."
        yield Finding("same-order", message, level="note")
    elif idle := list(idle_switch(source, SHUFFLE, "every epoch has the same order")):
        yield from idle
    elif means_to_shuffle(source.dataset):
        message = "The dataset shuffles, but every epoch has the same order. Is its seed fixed?"
        # Its seed may come from the worker, and a made-up stream may be meant to repeat.
        is_sure = not source.workers and shuffles_as_it_goes(source.dataset)
        is_sure = is_sure and has_an_end(source, first)
        yield Finding("same-order", message, level=None if is_sure else "note")


def has_an_end(source: Source, epoch: Pass) -> bool:
    """An endless stream is begun only once, so it may well begin the same way each time."""
    return epoch.is_whole or source.size is not None


def shuffles_as_it_goes(dataset: Any) -> bool:
    names = getattr(getattr(type(dataset).__iter__, "__code__", None), "co_names", ())
    return bool({"shuffle", "randperm", "permutation"} & set(names))
