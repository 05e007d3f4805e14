"""What a dataset's samples show when each is read under many seeds."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from collatelab.learn.auditing.findings import Finding, Outcome
from collatelab.learn.auditing.loading.geometry import augmented_apart
from collatelab.learn.auditing.loading.indexing import all_the_same, getitems_agrees
from collatelab.learn.auditing.loading.probe import key_of, summary
from collatelab.learn.auditing.loading.reads import (
    changed_field,
    read_fields,
)
from collatelab.learn.auditing.loading.unused import AUGMENT, idle_switch
from collatelab.learn.auditing.partners import parted_by_reading
from collatelab.learn.auditing.samples import Fields
from collatelab.learn.auditing.seeds import drawn_in_vain, reseeded
from collatelab.learn.auditing.settings import Settings
from collatelab.learn.auditing.source import Source
from collatelab.learn.auditing.trees import Path, same, spell

_TRAINING = "^((is_)?train(ing)?|(use_|do_)?augment(ation)?)$"
_READS = 8


def examine_randomness(
    source: Source, first: list[tuple[Any, Fields]], is_ordered: bool
) -> Iterator[Outcome]:
    indices, settings = [index for index, _ in first], Settings(source.dataset)
    yield from reseeded(source.dataset, "Reading a sample", lambda: source.read(indices[0]))
    source.snapshot.restore()
    source.snapshot.seed(1)
    reads = [[read_fields(source, index, None) for _ in range(_READS)] for index in indices[:4]]
    varying = [
        path
        for each in reads
        for read in each[1:]
        if (path := changed_field(each[0], read)) is not None
    ]
    is_blind = len(first) > 3 and all(
        changed_field(first[0][1], read) is None for _, read in first[1:]
    )
    if varying:
        yield from augmented_apart(indices, reads, _made_up([read for _, read in first]))
        yield from parted_by_reading(indices, reads)
        name = spell("sample", varying[0])
        if is_ordered and (switch := settings.switch(_TRAINING, False)):
            message = f"The dataset has {switch}=False, but {name} is random."
            yield Finding("setting-ignored", message, field=name)
        elif is_ordered:
            message = (
                f"The loader does not shuffle, but {name} is random. Is this a validation set?"
            )
            yield Finding("random-evaluation", message, field=name)
        if is_blind:
            message = "The samples are random, and ignore their index. Some may never come up."
            yield Finding("index-ignored", message, level="note")
        return
    if is_blind and any(
        array.size > 1 and len(np.unique(array)) > 1 for array in first[0][1].values()
    ):
        yield from all_the_same(source, first)
    # These reads agree, and so did the first ones. Under another seed, they should be the same.
    for (index, before), again in zip(first, reads):
        if (
            (path := changed_field(before, again[0])) is not None
            and not is_blind
            and _is_frozen(source, index)
        ):
            name = spell("sample", path)
            if _is_settled_by_another(source, index, indices):
                message = (
                    f"{name} depends on a random choice that the dataset makes on its first read, "
                    "and keeps. Each worker would make its own."
                )
                yield Finding("randomness", message, (index,), name)
                return
            message = (
                f"{name} is random when sample {index!r} is first read, and the same ever after. "
                "Is it cached after augmentation, in place of before?"
            )
            yield Finding("augmentation-repeats", message, (index,), name)
            return
    yield from getitems_agrees(source, first)
    if not is_ordered:  # Evaluation may share its settings with training.
        yield from idle_switch(source, AUGMENT, "its samples are the same on every read")
    if not is_blind:
        yield from drawn_in_vain(
            source,
            "Reading a sample",
            lambda n: key_of(summary(source.read(indices[n % len(indices)]), "sample")),
        )


def _made_up(reads: list[Fields]) -> set[Path]:
    """Under one seed these are the same at every index, as a random hole for inpainting is."""
    return {
        path
        for path, array in reads[0].items()
        if all(path in read and same(array, read[path]) for read in reads[1:])
    }


def _is_settled_by_another(source: Source, index: Any, indices: list[Any]) -> bool:
    """As by an order that is drawn once for all the samples. A cache fills one at a time."""
    other = indices[-1] if index != indices[-1] else indices[0]
    reads = []
    for seed in range(1, 1 + 3 * _READS):
        source.snapshot.restore()
        read_fields(source, other, 0)
        reads.append(read_fields(source, index, seed))
    return other != index and all(changed_field(reads[0], read) is None for read in reads)


def _is_frozen(source: Source, index: Any) -> bool:
    reads = [read_fields(source, index, seed) for seed in range(2, 2 + 3 * _READS)]
    return all(changed_field(reads[0], read) is None for read in reads)
