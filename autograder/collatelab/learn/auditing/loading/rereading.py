"""The laws of a map-style dataset: an index names one sample, and reading it changes nothing."""

import itertools
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from collatelab.learn.auditing.copying import copy_of
from collatelab.learn.auditing.findings import Checked, Finding, Outcome, Unchecked, describe_error
from collatelab.learn.auditing.lines import line_of
from collatelab.learn.auditing.loading.columns import unequal_columns
from collatelab.learn.auditing.loading.first_reads import changed_by_the_first_read
from collatelab.learn.auditing.loading.indexing import past_the_end
from collatelab.learn.auditing.loading.listings import listed_apart
from collatelab.learn.auditing.loading.randomness import examine_randomness
from collatelab.learn.auditing.loading.reads import (
    Unreadable,
    changed_field,
    read_fields,
    read_live,
)
from collatelab.learn.auditing.loading.stores import unread_tail
from collatelab.learn.auditing.loading.unused import never_applied
from collatelab.learn.auditing.samples import Fields, fields_in
from collatelab.learn.auditing.snapshot import Snapshot
from collatelab.learn.auditing.source import Source
from collatelab.learn.auditing.trees import differences, how_it_differs, spell

_MOST_SUSPECTED = 3
# Slow or large samples are read again from fewer indices.
_SECONDS = 0.5
_BYTES = 8_000_000


def examine_dataset(source: Source, indices: list[Any], is_ordered: bool) -> Iterator[Outcome]:
    first: list[tuple[Any, Fields]] = []
    start, size = time.monotonic(), 0
    for index in indices:
        try:
            first.append((index, read_fields(source, index, 0)))
        except Unreadable:  # This is reported when all the samples are read.
            continue
        size += sum(array.nbytes for array in first[-1][1].values())
        if len(first) > 1 and (time.monotonic() - start > _SECONDS or size > _BYTES):
            break
    if not first:
        yield Unchecked("the dataset", "none of its first samples could be read")
        return
    indices = [index for index, _ in first]
    try:
        changes = list(itertools.islice(_changes(source, indices), 1))
        yield from changes
        if all(each.kind == "stored-data-changed" and not each.failure for each in changes):
            yield from examine_randomness(source, first, is_ordered)
    except Unreadable as failure:
        error, index = failure.__cause__ or failure, failure.args[0]
        message = (
            f"Sample {index!r} was read once, but reading it again raises {describe_error(error)}."
        )
        yield Finding("unreadable-sample", message, (index,), line=line_of(error))
        return
    with suppress(Unreadable):
        yield from unread_tail(source)
    yield from past_the_end(source, first[0][1])
    yield from listed_apart(source)
    yield from unequal_columns(source)
    yield from never_applied(source)
    yield Checked(f"the dataset, by reading {len(indices)} of its samples again and again")


def is_fresh(source: Source, index: Any) -> bool:
    """Whether two reads of a sample share nothing that a collate could change."""
    if source.is_plain or source.is_stream:
        return False
    try:
        return not _share(source.read(index), source.read(index))
    except Exception:
        return False


def _share(left: Any, right: Any) -> bool:
    if isinstance(left, str | bytes | int | float | np.generic | None):
        return False
    if isinstance(left, torch.Tensor | np.ndarray):
        pairs = zip(fields_in(left).values(), fields_in(right).values())
        return left is right or any(np.may_share_memory(*pair) for pair in pairs)
    if isinstance(left, dict) and left is not right:
        return any(map(_share, left.values(), right.values()))
    if isinstance(left, tuple) or (isinstance(left, list) and left is not right):
        return any(map(_share, left, right))
    return True


def _changes(source: Source, indices: list[Any]) -> Iterator[Finding]:
    once = list(changed_by_the_first_read(source, indices[:_MOST_SUSPECTED]))
    yield from (finding for finding in once if finding.failure)
    source.snapshot.restore()
    suspected = 0
    for index, other in zip(indices, [*indices[-1:], *indices[:-1]]):
        pairs = (
            (read_fields(source, index, seed), read_fields(source, index, seed))
            for seed in range(3)
        )
        if suspected < _MOST_SUSPECTED and any(changed_field(*pair) is not None for pair in pairs):
            suspected += 1
            yield from _drift(source, index, other)
        yield from overwritten(
            read_live(source, index), index, lambda i=other: read_live(source, i), source
        )
    yield from once  # What is only latent must not hide a failure.


def overwritten(sample: Any, index: Any, read_next: Any, source: Source) -> Iterator[Finding]:
    before = fields_in(copy_of(sample))
    read_next()
    is_alone = not source.is_batched or getattr(source.loader, "batch_size", None) == 1
    if (path := changed_field(before, fields_in(sample))) is not None:
        name = spell("sample", path)
        message = (
            f"Reading the next sample overwrites {name} of sample {index!r}, which was already "
            "returned. They share one buffer, or stored data that is changed in place. Make a new "
            "object each time."
        )
        yield Finding("sample-overwritten", message, (index,), name, "latent" if is_alone else None)


def _drift(source: Source, index: Any, other: Any) -> Iterator[Finding]:
    """Two reads differ under one seed. That is a fault if the dataset's own contents explain it."""
    # Caches and generators that the first read made are part of this snapshot.
    source.snapshot.restore()
    read_fields(source, index, 0)
    warm = Snapshot(source.dataset)
    for seed in range(3):
        warm.restore()
        reads, stored = [], []
        for _ in range(2):  # the second read may undo the first, as a flip does
            reads.append(read_fields(source, index, seed, warm))
            stored += [value for value in warm.stored_since() if fields_in(value)]
        warm.restore()
        path = changed_field(*reads)
        if path is None or (
            warm.is_whole
            and changed_field(reads[0], read_fields(source, index, seed, warm)) is not None
        ):
            continue
        name, before = spell("sample", path), reads[0].get(path)
        warm.restore()
        if (
            warm.is_whole
            and other != index
            and changed_field(reads[0], read_fields(source, other, seed, warm)) is None
        ):
            if _is_from_a_store(source, warm, index):
                message = (
                    f"The dataset gives whatever comes next, and not the sample asked for: in one "
                    f"state, indices {index!r} and {other!r} give the same. Shuffling has no "
                    "effect, and every worker starts from the same place."
                )
                yield Finding("index-ignored", message, (index, other))
            return
        # A table of how often each index was read may seed its augmentation.
        are_counts = all(isinstance(value, int) for value in stored)
        is_stored = bool(stored) and not (
            are_counts and before is not None and before.dtype.kind == "f"
        )
        if is_stored or _rewrites_what_it_gave(source, index):
            words = how_it_differs(name, before, reads[1].get(path))
            message = (
                f"Reading sample {index!r} changes what the dataset stores, so {name} is different "
                f"each time. {'The second time, ' + words + ' ' if words else ''}"
                "Copy it before you change it."
            )
            yield Finding("stored-data-changed", message, (index,), name)
            return


def _is_from_a_store(source: Source, warm: Snapshot, index: Any) -> bool:
    """Made-up samples may well ignore their index. Stored ones do not depend on the seed."""
    reads = []
    for seed in (1, 2):
        warm.restore()
        reads.append(read_fields(source, index, seed, warm))
    return len(differences(reads[0], reads[1])) < len(reads[0])


def _rewrites_what_it_gave(source: Source, index: Any) -> bool:
    sample = read_live(source, index)
    before = fields_in(copy_of(sample))
    read_live(source, index)
    return changed_field(before, fields_in(sample)) is not None
