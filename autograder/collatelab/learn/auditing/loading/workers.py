"""The laws of workers: they change no data, and no two of them make the same random choices."""

import itertools
from collections.abc import Iterator
from typing import Any

from collatelab.learn.auditing.findings import Checked, Finding, Outcome, Unchecked
from collatelab.learn.auditing.loading.probe import (
    Delivery,
    Probe,
    Summary,
    set_epoch,
    worker_crash,
)
from collatelab.learn.auditing.source import Source
from collatelab.learn.auditing.trees import same

# Each worker is given one batch this many times, and then the loader's own batches follow.
_ROUNDS = 20
_MOST_BATCHES = 16
_SECONDS = 0.5
# A run that changes this often is not repeated by chance.
_FEWEST_CHANGES = 7
# By the number of the batch, the slot in it (None for the whole batch) and the field's name.
Cells = dict[tuple[int, int | None, str], Summary]


def examine_workers(
    source: Source, drawn: list[list[Any]], seconds: dict[str, float]
) -> Iterator[Outcome]:
    batches = [batch for batch in drawn if batch][:_MOST_BATCHES]
    try:
        batches, alone, varying, draws_numbers = _without_workers(source, batches)
    except Exception:  # It may need worker_init_fn.
        alone, varying, draws_numbers = [], set(), True
    is_quick = len(batches) == min(len(drawn), _MOST_BATCHES) or len(batches) > 4
    repeats = batches[:1] * (_ROUNDS * source.workers if varying and is_quick else 0)
    source.snapshot.restore()
    epochs = []
    try:
        with Probe(source, repeats + batches, has_workers=True).running() as probe:
            for number in range(2):
                set_epoch(source, number)
                epochs.append(probe.epoch()[0])
                if not number:
                    probe.note_waits(seconds)
    except Exception as error:
        yield worker_crash(source, error)
        return
    if not alone:
        yield Unchecked(
            "what workers deliver", "there is nothing without workers to compare it with"
        )
        return
    theirs = [_cells(epoch[len(repeats) :]) for epoch in epochs]
    yield from itertools.islice(
        _differences(source, batches, alone, theirs, varying, draws_numbers), 1
    )
    yield Checked(
        f"whether {len(batches)} batches are the same with workers as without, in two epochs"
    )
    if repeats:
        yield from _repeats(source, [epoch[: len(repeats)] for epoch in epochs], varying)
        yield Checked("whether random choices differ between workers, and between epochs")
    elif varying:
        yield Unchecked("random choices in workers", "the samples are too slow to read so often")


def _without_workers(
    source: Source, batches: list[list[Any]]
) -> tuple[list[list[Any]], list[Cells], set[str], bool]:
    """The batches that there was time for, two epochs of them, and the fields that are random."""

    def epoch(number: int, seed: int, seconds: float | None = None) -> list[Delivery]:
        set_epoch(source, number)
        source.snapshot.seed(seed)
        return Probe(source, batches, has_workers=False).epoch(seconds=seconds)[0]

    first = epoch(0, 1, _SECONDS)
    batches = batches[: len(first)]
    cells = _cells(first)
    varying: set[str] = set()
    for seed in (2, 3):
        varying |= {name for (_, _, name) in _unlike(cells, _cells(epoch(0, seed)))}
    probe = Probe(source, batches, has_workers=False)
    iterator = iter(probe.loader)  # which itself draws a seed
    before = source.snapshot.random_state()
    next(iterator)
    draws_numbers = before != source.snapshot.random_state()
    return batches, [cells, _cells(epoch(1, 1))], varying, draws_numbers


def _cells(deliveries: list[Delivery]) -> Cells:
    return {
        (number, slot, name): each
        for number, delivery in enumerate(deliveries)
        for slot, summaries in (*enumerate(delivery.samples), (None, delivery.batch))
        for name, each in summaries.items()
    }


def _unlike(ours: Cells, theirs: Cells) -> list[tuple[int, int | None, str]]:
    """Sums may round differently in a worker, which has one thread."""
    return [
        key
        for key in ours | theirs
        if key not in ours
        or key not in theirs
        or (ours[key].digest != theirs[key].digest and not _only_rounding(ours[key], theirs[key]))
    ]


def _only_rounding(left: Summary, right: Summary) -> bool:
    return left.sketch.dtype.kind == "f" and same(left.sketch, right.sketch)


def _differences(
    source: Source,
    batches: list[list[Any]],
    alone: list[Cells],
    theirs: list[Cells],
    varying: set[str],
    draws_numbers: bool,
) -> Iterator[Finding]:
    unlike = [
        [key for key in _unlike(*pair) if key[2] not in varying] for pair in zip(alone, theirs)
    ]
    for epoch, keys in enumerate(unlike):
        for number, slot, name in keys:
            # An augmentation that is rarely applied may not have shown without workers.
            share = sum(key[2] == name for key in keys) / max(
                sum(k[2] == name for k in alone[0]), 1
            )
            if (draws_numbers and share < 0.25) or (slot is None and varying):
                continue
            indices = tuple(
                batches[number][slot : slot + 1]
                if slot is not None and source.is_batched
                else batches[number]
            )
            cause = "Do they share an open file, or each shuffle a copy of the dataset?"
            if not unlike[0] and not _unlike(theirs[0], theirs[1]) and _unlike(alone[0], alone[1]):
                cause = "set_epoch does not reach the copy that a persistent worker keeps."
            message = (
                f"In epoch {epoch}, {name} is not the same with num_workers={source.workers} as "
                f"with none. {cause}"
            )
            yield Finding("differs-with-workers", message, indices, name)


def _repeats(source: Source, epochs: list[list[Delivery]], varying: set[str]) -> Iterator[Finding]:
    def run(epoch: list[Delivery], worker: int, name: str) -> list[tuple[Any, ...]]:
        mine = (delivery for delivery in epoch if delivery.worker == worker)
        return [tuple(s[name].digest for s in (*d.samples, d.batch) if name in s) for d in mine]

    # The samples first, since a batch repeats when they do.
    for name in sorted(varying, key=lambda name: (name.startswith("batch"), name)):
        first = run(epochs[0], 0, name)
        if sum(old != new for old, new in itertools.pairwise(first)) < _FEWEST_CHANGES:
            continue
        if name.startswith("batch") and epochs[0][0].batch[name].sketch.size == 1:
            continue  # A lone number may count the steps.
        if source.workers > 1 and first == run(epochs[0], 1, name):
            message = (
                f"Workers 0 and 1 make the same random choices for {name}. Each has a copy of one "
                "generator, or was given the same seed. Seed it from torch.initial_seed() in each."
            )
            yield Finding("augmentation-repeats", message, field=name)
            return
        if first == run(epochs[1], 0, name):
            message = (
                f"The workers make the same random choices for {name} in every epoch. Their seed "
                "has to change with the epoch, as torch.initial_seed() does in a worker."
            )
            # A collator that was given a seed is being asked to repeat itself.
            is_asked = (
                name.startswith("batch") and getattr(source.collate_fn, "seed", None) is not None
            )
            yield Finding(
                "augmentation-repeats", message, field=name, level="note" if is_asked else None
            )
            return
