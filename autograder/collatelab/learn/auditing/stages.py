"""The order of an audit: sampler, dataset, one pass over the samples, collate, workers, time."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from collatelab.core.errors import UserError
from collatelab.learn.auditing.collating import examine_collate
from collatelab.learn.auditing.findings import FIX_FIRST, Checked, Finding, Outcome, Unchecked
from collatelab.learn.auditing.lines import line_of
from collatelab.learn.auditing.loading import rereading, sampling, shards, streams, workers
from collatelab.learn.auditing.loading.epochs import Epochs
from collatelab.learn.auditing.loading.records import examine_records
from collatelab.learn.auditing.loading.stream_ranks import examine_stream_ranks, has_ranks
from collatelab.learn.auditing.loading.subclasses import examine_subclass
from collatelab.learn.auditing.scan import Scan
from collatelab.learn.auditing.source import Source
from collatelab.learn.auditing.time_limit import Hung, can_interrupt

_PROBED = 8


class Audit:
    def __init__(self, source: Source, most: int | None, advance: Callable[[int], None]) -> None:
        self.source, self.most, self.advance = source, most, advance
        self.scan = Scan(source, None, most)
        self.epochs: Epochs | None = None
        self.seconds: dict[str, float] = {}
        self._failures: set[str] = set()
        self._has_failed = False  # on a finding that is not ignored

    def outcomes(self) -> Iterator[Outcome]:
        if self.source.size == 0 and not self.source.is_stream:
            raise UserError("The dataset is empty, so there is nothing to collate.")
        stages: dict[str, Callable[[], Iterable[Outcome]]] = {
            "the sampler": self._draw,
            "the dataset": self._reread,
            "the samples": self._read,
            "the dataset's records": self._records,
            "the order of the samples": self._order,
            "the collate": self._collate,
            "workers": self._workers,
            "the other ranks": self._ranks,
            "the loader's own loop": self._subclass,
        }
        for name, stage in stages.items():
            if "hang" in self._failures:
                yield Unchecked(name, "the audit ended at the hang")
                continue
            self.source.snapshot.restore()
            self.source.snapshot.seed(0)
            for outcome in _until_it_hangs(stage):
                if isinstance(outcome, Finding) and outcome.failure:
                    self._failures.add(outcome.kind)
                    self._has_failed |= self.source.counts(outcome)
                yield outcome
        if not can_interrupt():
            yield Unchecked(
                "hangs", "they cannot be stopped on Windows, or outside the main thread"
            )
        yield from self._time()

    def stopped_early(self) -> str | None:
        if not self.scan.stopped:
            return None
        proviso = "" if self.source.size else ", if the stream ends"
        out_of = f" of {self.source.size:,}" if self.source.size else ""
        return (
            f"{self.scan.count:,}{out_of} samples were read, because {self.scan.stopped}. "
            f"A full scan (full=True, or --full) reads them all{proviso}."
        )

    def bad_samples(self) -> tuple[tuple[Any, str], ...]:
        once = {repr(index): (index, why) for index, why in reversed(self.scan.bad)}.values()
        is_numbered = all(isinstance(index, int) for index, _ in once)
        return tuple(sorted(once, key=lambda bad: bad[0] if is_numbered else repr(bad[0])))

    def _draw(self) -> Iterator[Outcome]:
        if self.source.loader is None:
            yield Unchecked("the sampler and workers", "they need audit(loader)")
        elif not self.source.is_stream:
            self.epochs = Epochs(self.source, self.source.loader, is_full=self.most is None)
            self.scan.plan = self.epochs.plan()
            yield from self.epochs.findings

    def _reread(self) -> Iterator[Outcome]:
        if self.source.is_plain:
            return
        if self.source.is_stream:
            yield from streams.examine_stream(self.source, self.most)
            return
        indices = list(self.source.keys(_PROBED)[:_PROBED])
        if self.scan.plan is not None:
            indices = [index for batch in self.scan.plan for index in batch]
            # The first samples are the likeliest to be in the snapshot.
            is_numbered = all(isinstance(index, int) for index in indices)
            indices = (sorted(set(indices)) if is_numbered else indices)[:_PROBED]
        is_ordered = self.epochs is not None and self.epochs.is_sequential
        yield from rereading.examine_dataset(self.source, indices, is_ordered)

    def _read(self) -> Iterator[Outcome]:
        scan, source = self.scan, self.source
        if "stored-data-changed" in self._failures and not source.snapshot.is_whole:
            why = (
                "reading changes the dataset, which is too large to be put back whole. "
                "A few samples may have been left changed, so load it again"
            )
            yield Unchecked("the samples", why)
            return
        scan.run(self.advance)
        sizes = [len(batch) for batch in scan.plan or ()] or [each[0] for each in scan.timings]
        scan.samples.can_be_alone = source.loader is None or 1 in sizes
        if scan.unreadable and not scan.count and source.workers and source.loader.worker_init_fn:  # type: ignore[union-attr]
            scan.bad.clear()
            message = "The dataset cannot be read outside a worker, so no value was checked."
            yield Finding("values-unchecked", message)
            return
        if not scan.count and not scan.unreadable and not self._failures:
            if source.is_stream and has_ranks(source) and not source.workers:
                message = "The stream gives this rank no sample. How is it shared out?"
                yield Finding("never-drawn", message)
                return
            raise UserError("The dataset is empty, so there is nothing to collate.")
        yield from scan.findings()
        yield Checked(f"{scan.count:,} samples were read and collated once, for errors and NaN")

    def _records(self) -> Iterator[Outcome]:
        scan, loader = self.scan, self.source.loader
        is_whole = not scan.stopped and scan.reads == len(scan.samples.values) > 0
        is_cut = self.source.is_stream and loader is not None and loader.drop_last
        if is_whole and not is_cut and not self._has_failed:
            yield from examine_records(self.source, scan.samples)

    def _order(self) -> Iterator[Outcome]:
        if self.epochs is not None:
            yield from sampling.examine_sampler(self.epochs, self.scan.samples)

    def _collate(self) -> Iterator[Outcome]:
        if not self.scan.samples.values:
            yield Unchecked("the collate", "no sample was read")
            return
        # Changing a sample that is made anew on each read harms nothing, as yet.
        index = self.scan.samples.indices[0]
        are_fresh = self.source.loader is not None and rereading.is_fresh(self.source, index)
        yield from examine_collate(self.source, self.scan.samples, self.scan.failing, are_fresh)

    def _workers(self) -> Iterator[Outcome]:
        if self.source.loader is None:
            return
        if not self.source.workers:
            yield Unchecked("workers", "the loader has num_workers=0")
        elif known := self._failures & {"stored-data-changed", "crash", "unreadable-sample"}:
            yield Unchecked("workers", f"{min(known)} has to be fixed first")
        elif self.source.is_stream:
            yield from shards.examine_shards(self.source, self.most, self.seconds)
        elif self.epochs is not None and self.epochs.first:
            yield from workers.examine_workers(self.source, self.epochs.first, self.seconds)

    def _ranks(self) -> Iterator[Outcome]:
        if self.source.loader is not None and self.source.is_stream and has_ranks(self.source):
            yield from self._unless_failed(
                "the other ranks", examine_stream_ranks(self.source, self.most)
            )

    def _subclass(self) -> Iterator[Outcome]:
        if self.source.has_its_own_loop:
            yield from self._unless_failed("the loader's own loop", examine_subclass(self.source))

    def _unless_failed(self, name: str, outcomes: Iterable[Outcome]) -> Iterable[Outcome]:
        """A fault already found would show again here, under another name."""
        return [Unchecked(name, FIX_FIRST)] if self._has_failed else outcomes

    def _time(self) -> Iterator[Finding]:
        if not self.scan.timings:
            return
        size, reading, collating = self.scan.typical_seconds()
        self.seconds |= {"reading": reading, "collating": collating}
        message = (
            f"A batch of {size} takes about {_ms(reading)} to read and {_ms(collating)} to collate."
        )
        if "waiting" in self.seconds:
            message += (
                f" With num_workers={self.source.workers}, a loop that does nothing else waits "
                f"{_ms(self.seconds['starting'])} for the first batch, and then about "
                f"{_ms(self.seconds['waiting'])} for each."
            )
        elif self.source.loader is not None and not self.source.workers:
            self.seconds["waiting"] = reading + collating
            message += " With no workers, the training loop waits for both."
        yield Finding("time", message)


def _until_it_hangs(stage: Callable[[], Iterable[Outcome]]) -> Iterator[Outcome]:
    try:
        yield from stage()
    except Hung as hung:
        message = f"{hung.step} If it is only slow, give audit a longer timeout."
        yield Finding("hang", message, hung.indices, line=line_of(hung))


def _ms(seconds: float) -> str:
    return f"{float(f'{seconds * 1000:.2g}'):g} ms"
