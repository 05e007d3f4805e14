import contextlib
import itertools
import random
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import torch.distributed as dist
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from collatelab.exercise import Call, Exercise, call, fewer_rows
from collatelab.runtime.processes import RankError, SpawnByValue, notebook_context, on_ranks
from collatelab.runtime.stand_ins import StandInWorker, stand_in_rank
from collatelab_key.lesson_13_workers_and_ranks.probing import PATIENCE, read_loader


class Reference(IterableDataset):
    def __init__(self, source: Iterable[Any]) -> None:
        self.source = source
        self.rank, self.ranks = self.place()

    def place(self) -> tuple[int, int]:
        return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)

    def reader(self, worker: int, workers: int) -> tuple[int, int]:
        return worker * self.ranks + self.rank, workers * self.ranks

    def __iter__(self) -> Iterator[Any]:
        info = get_worker_info()
        me, readers = self.reader(info.id, info.num_workers) if info else self.reader(0, 1)
        for position, item in enumerate(self.source):
            if position % readers == me:
                yield item


class Source:
    """Can only be iterated. It counts what is taken from it, even through a worker's copy."""

    def __init__(self, items: list[Any]) -> None:
        taken = [0]

        def note() -> None:
            taken[0] += 1

        self.items, self.note, self.count = items, note, lambda: taken[0]

    def __iter__(self) -> Iterator[Any]:
        for item in self.items:
            self.note()
            yield item


def readers_of(answer: Any, source: Any, ranks: int, workers: int) -> Generator[Any, None, None]:
    for rank in range(ranks or 1):
        with stand_in_rank(rank, ranks) if ranks else contextlib.nullcontext():
            stream = answer(source)
            if not isinstance(stream, IterableDataset):
                raise TypeError("ShardedStream must be a subclass of IterableDataset.")
            if not workers:
                yield f"rank {rank}", contextlib.nullcontext(stream)
            for id in range(workers):
                yield f"rank {rank}, worker {id}", StandInWorker(stream, id, workers)


def read_all(answer: Any, source: list[Any], ranks: int, workers: int) -> Any:
    out = {}
    with contextlib.closing(readers_of(answer, source, ranks, workers)) as readers:
        for name, reader in readers:
            with reader as stream:
                out[name] = list(itertools.islice(stream, 10 * len(source) + 10))
    return out


def code(
    items: object, ranks: int, workers: int, shown: str = "list(stream)", setup: str = ""
) -> str:
    lines, read = [f"stream = ShardedStream({items})"], f"print({shown})"
    if workers:
        lines += [f"for id in range({workers}):"]
        lines += [f"    with StandInWorker(stream, id, {workers}) as copy:"]
        read = " " * 8 + read.replace("stream", "copy")
    lines.append(read)
    if ranks:
        loop = [f"for rank in range({ranks}):", f"    with stand_in_rank(rank, {ranks}):"]
        lines = loop + [" " * 8 + line for line in lines]
    return f"from collatelab.stand_ins import StandInWorker, stand_in_rank\n{setup}" + "\n".join(
        lines
    )


def together(out: Any) -> list[str]:
    return [repr(item) for share in out.values() for item in share]


def none_lost(out: Any, items: list[Any], *_: Any, **__: Any) -> str | None:
    read, written = together(out), list(map(repr, items))
    for item in written:
        if read.count(item) < written.count(item):
            return f"The sample {item} is lost: the readers yield it less often than the source."
    return None if set(read) <= set(written) else "A reader yields what is not in the source."


def none_twice(out: Any, items: list[Any], *_: Any, **__: Any) -> str | None:
    read, written = together(out), list(map(repr, items))
    for item in written:
        if read.count(item) > written.count(item):
            return f"The sample {item} is read {read.count(item)} times."
    return None


def each_once(out: Any, items: list[Any], *_: Any, **__: Any) -> str | None:
    return none_twice(out, items) or none_lost(out, items)


def even(out: Any, *_: Any, **__: Any) -> str | None:
    counts = [len(share) for share in out.values()]
    return None if max(counts) - min(counts) <= 1 else f"The readers get {counts} samples."


def in_order(out: Any, items: list[Any], *_: Any, **__: Any) -> str | None:
    for name, share in out.items():
        rest = map(repr, items)
        if not all(repr(item) in rest for item in share):
            return f"The samples of {name} are not in the source's order."
    return None


exercise = Exercise(
    "ShardedStream",
    Reference,
    points=3,
    probe=read_all,
    paste=code,
    properties={"each once": each_once, "none lost": none_lost, "even": even, "order": in_order},
    manners=("inputs",),
    hints=[
        "Give every reader a number of its own, from 0 up to the number of readers. Each goes "
        "through the whole source, and keeps every n-th sample, starting at its own number.",
        "Ask for the rank in `__init__`, if `dist.is_initialized()`. Ask for the worker in "
        "`__iter__`, where `get_worker_info()` is `None` if there are no workers.",
        "There are `world_size * num_workers` readers, and this one is number "
        "`worker_id * world_size + rank`. Use `itertools.islice(source, number, None, readers)`.",
    ],
    why="The rank is read in `__init__`, which runs in the rank's own process. The worker is read "
    "in `__iter__`, which runs in the worker. Neighbouring samples go to different ranks, so the "
    "ranks' totals differ by at most one. Every reader still reads the whole source, and skips "
    "most of it.",
)
exercise.point(
    "Over all the workers of all the ranks, each sample comes exactly once.",
    "each once",
    "none lost",
    groups=["workers", "ranks", "workers and ranks"],
)
exercise.clause("The readers' numbers of samples differ by at most one.", "even")
exercise.clause("A reader yields its samples in the source's order.", "order")
exercise.clause("It is lazy, and needs no length or indices.", "lazy")
exercise.clause("Every pass starts from the beginning.", "each pass afresh")
exercise.clause(
    "The source may be short or empty. A sample may be anything, and samples may be equal.",
    groups=["workers", "workers and ranks"],
)
exercise.clause("It works in real processes.", groups=["real ranks and workers"])
# In a case, 0 ranks means that `dist` is not initialised.
exercise.feature(
    "there are no workers", lambda given: not given["workers"], lambda _: [{"workers": 1}]
)
exercise.feature(
    "`dist` is not initialised", lambda given: not given["ranks"], lambda _: [{"ranks": 1}]
)
exercise.feature(
    "there is more than one rank", lambda given: given["ranks"] > 1, lambda _: [{"ranks": 1}]
)
exercise.feature(
    "a rank has more than one worker",
    lambda given: given["workers"] > 1,
    lambda _: [{"workers": 1}],
)
exercise.feature(
    "there are several ranks, and they have workers",
    lambda given: given["ranks"] > 1 and given["workers"] > 0,
    lambda _: [{"ranks": 1}, {"workers": 0}],
)


@exercise.cases("workers", weight=3, shrink=fewer_rows(0))
def among_workers(rng: random.Random) -> Iterator[Call]:
    yield call([10, 11, 12], 0, 2)
    yield call([7, 5, 9], 0, 0)
    yield call(rng.sample(range(100), 11), 0, 3)
    yield call(["a", None, "a", 0, "", "b", "a"], 0, 2).rare()


@exercise.cases("ranks", weight=2, shrink=fewer_rows(0))
def among_ranks(rng: random.Random) -> Iterator[Call]:
    yield call([10, 11, 12], 2, 0)
    yield call(rng.sample(range(100), 10), 3, 0)


@exercise.cases("workers and ranks", weight=3, shrink=fewer_rows(0))
def among_both(rng: random.Random) -> Iterator[Call]:
    yield call([0, 1, 2, 3, 4], 2, 2)
    yield call(rng.sample(range(100), 14), 2, 3)
    yield call(rng.sample(range(100), 13), 3, 2)
    yield call([4], 2, 2).rare()
    yield call([], 2, 1).rare()


LENGTH = 100


def as_a_stream(answer: Any, ranks: int, workers: int) -> Any:
    out, source = {}, Source(list(range(LENGTH)))
    with contextlib.closing(readers_of(answer, source, ranks, workers)) as readers:
        before = 0
        for name, reader in readers:
            with reader as stream:
                next(iter(stream), None)
                taken = source.count() - before
                shares = [list(itertools.islice(stream, LENGTH + 1)) for _ in range(2)]
            out[name] = {"taken for one sample": taken, "passes": shares}
            before = source.count()
    return out


def stream_code(ranks: int, workers: int) -> str:
    setup = (
        f"class Source:\n    def __iter__(self):\n        yield from range({LENGTH})\n"
        '        print("read to its end")\n'
    )
    shown = '"first:", next(iter(stream), None)); print(list(stream)[:3], list(stream)[:3]'
    return code("Source()", ranks, workers, shown, setup)


def is_lazy(out: Any, *_: Any) -> str | None:
    greedy = any(seen["taken for one sample"] >= LENGTH for seen in out.values())
    return "The whole source was read before the first sample came out." if greedy else None


def starts_afresh(out: Any, *_: Any) -> str | None:
    same = all(seen["passes"][0] == seen["passes"][1] for seen in out.values())
    return None if same else "A reader's second pass is not the same as its first."


STREAMING = {"lazy": is_lazy, "each pass afresh": starts_afresh}


@exercise.cases(
    "a true stream", weight=2, probe=as_a_stream, paste=stream_code, properties=STREAMING
)
def streaming(rng: random.Random) -> Iterator[Call]:
    yield call(0, 0)
    yield call(2, 2)


def as_they_are(item: Any) -> Any:
    return item


def read_on_a_rank(answer: Any, items: list[Any], context: Any) -> list[Any]:
    loader = DataLoader(
        answer(items),
        batch_size=None,
        collate_fn=as_they_are,
        num_workers=2,
        multiprocessing_context=context,
        timeout=PATIENCE,
    )
    return read_loader(loader)


def on_real_ranks(answer: Any, items: list[Any]) -> Any:
    try:
        shares = on_ranks(read_on_a_rank, answer, items, notebook_context())
    except RankError as error:
        if "unsupported gloo device" not in str(error):
            raise
        # torch 2.8 on Windows cannot connect ranks, through no fault of the answer.
        shares = []
        for rank in range(2):
            with stand_in_rank(rank, 2):
                shares.append(read_on_a_rank(answer, items, SpawnByValue()))
    return {f"rank {rank}": share for rank, share in enumerate(shares)}


def real_code(items: list[Any]) -> str:
    return (
        f"def read(context):\n    stream = ShardedStream({items})\n"
        "    options = dict(num_workers=2, multiprocessing_context=context)\n"
        "    return list(DataLoader(stream, batch_size=None, **options))\n"
        "on_ranks(read, notebook_context())"
    )


@exercise.cases(
    "real ranks and workers",
    weight=1,
    probe=on_real_ranks,
    paste=real_code,
    properties={"none lost": none_lost, "none twice": none_twice},
    slow=True,
    last=True,
)
def real(rng: random.Random) -> Iterator[Call]:
    yield call(rng.sample(range(100), 9))


@exercise.also_right
class InRounds(IterableDataset):
    def __init__(self, source: Iterable[Any]) -> None:
        self.source = source
        self.place = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)

    def __iter__(self) -> Iterator[Any]:
        info, (rank, ranks) = get_worker_info(), self.place
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        samples, me = iter(self.source), rank * workers + worker
        while turn := list(itertools.islice(samples, ranks * workers)):
            yield from turn[me : me + 1]


@exercise.mistake(
    "every-worker-reads-everything",
    "With several workers, samples come more than once. Is the stream split among them? "
    "`get_worker_info()` says which worker this is, but only once `__iter__` runs in that worker.",
    "misses",
)
class NoWorkers(Reference):
    def reader(self, worker: int, workers: int) -> tuple[int, int]:
        return self.rank, self.ranks


@exercise.mistake(
    "every-rank-reads-everything",
    "With several ranks, samples come more than once. Is the stream split among them? Ask "
    "`torch.distributed` for the rank and the world size.",
    "misses",
)
class NoRanks(Reference):
    def place(self) -> tuple[int, int]:
        return 0, 1


@exercise.mistake(
    "rank-lost-in-workers",
    "Samples come more than once when ranks have workers. Do you ask for the rank in `__iter__`? A "
    "spawned worker has not joined `torch.distributed`. Store the rank in `__init__`, and use "
    "both.",
    "misses",
)
class AskedLate(Reference):
    def __iter__(self) -> Iterator[Any]:
        self.rank, self.ranks = self.place()
        return super().__iter__()


@exercise.mistake(
    "two-readers-share-a-number",
    "With ranks and workers together, some samples come twice and others never. Can two readers "
    "have the same number, as with `rank + worker`? Number them as you would the cells of a "
    "table.",
    "misses",
)
class Added(Reference):
    def reader(self, worker: int, workers: int) -> tuple[int, int]:
        return self.rank + worker, workers * self.ranks


@exercise.mistake(
    "source-read-whole",
    "The whole source is read before the first sample comes out. A real stream may not fit in "
    "memory. Take its samples one at a time.",
    "slip",
)
class Listed(Reference):
    def __init__(self, source: Iterable[Any]) -> None:
        super().__init__(list(source))


@exercise.mistake(
    "stream-not-sharded",
    "Samples come more than once, with several workers and with several ranks. Does every reader "
    "yield the whole source, as the lesson's `Stream` does?",
    "no-work",
)
class Unsharded(Reference):
    def reader(self, worker: int, workers: int) -> tuple[int, int]:
        return 0, 1


@exercise.mistake(
    "stream-read-once",
    "A second pass is not the same as the first. Is an iterator or a generator made once, in "
    "`__init__`? It is used up by one pass. Keep the source, and iterate over it in `__iter__`.",
    "slip",
)
class KeepsIterator(Reference):
    def __init__(self, source: Iterable[Any]) -> None:
        super().__init__(iter(source))


@exercise.mistake(
    "source-needs-length-or-indices",
    "A list works, but a source that can only be iterated raises `TypeError`. Do you slice it, or "
    "ask for its `len`? `itertools.islice` needs neither.",
    "slip",
)
class Sliced(Reference):
    def __iter__(self) -> Iterator[Any]:
        self.source = self.source[:]  # type: ignore[index]
        return super().__iter__()


@exercise.mistake(
    "no-workers-raises",
    "With no workers, it raises `AttributeError`. `get_worker_info()` is `None` in the main "
    "process. Do you allow for that?",
    "misses",
)
class NeedsWorkers(Reference):
    def __iter__(self) -> Iterator[Any]:
        if get_worker_info() is None:
            raise AttributeError
        return super().__iter__()


@exercise.mistake(
    "step-leaves-out-the-ranks",
    "With several ranks, some samples come more than once. Does a reader step over the samples of "
    "all the others? There are `world_size * num_workers` readers.",
    "misses",
)
class ShortStep(Reference):
    def __iter__(self) -> Iterator[Any]:
        info = get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        return itertools.islice(self.source, self.reader(worker, workers)[0], None, workers)
