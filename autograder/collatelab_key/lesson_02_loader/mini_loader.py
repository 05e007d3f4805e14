import math
import random
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from collatelab.exercise import Answer, Call, Exercise, call, fewer_rows
from collatelab_key.lesson_01_datasets.steps import steps
from collatelab_key.lesson_02_loader.grouping import Batches, Regrouping, add_grouping_mistakes
from collatelab_key.lesson_02_loader.shuffled_indices import GLOBAL_STATE


class Reference:
    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[list[Any]], Any] = list,
        seed: int = 0,
    ) -> None:
        self.dataset, self.batch_size, self.collate_fn = dataset, batch_size, collate_fn
        self.shuffle, self.drop_last = shuffle, drop_last
        self.seed, self.rng = seed, random.Random(seed)

    def order(self) -> list[int]:
        count = len(self.dataset)
        return self.rng.sample(range(count), count) if self.shuffle else list(range(count))

    def groups(self, order: list[int]) -> list[list[int]]:
        groups: dict[int, list[int]] = {}
        for position, index in enumerate(order):
            groups.setdefault(position // self.batch_size, []).append(index)
        return [g for g in groups.values() if len(g) == self.batch_size or not self.drop_last]

    def __len__(self) -> int:
        return len(Reference.groups(self, list(range(len(self.dataset)))))

    def __iter__(self) -> Iterator[Any]:
        for group in self.groups(self.order()):
            yield self.collate_fn([self.dataset[index] for index in group])


exercise = Exercise(
    "MiniLoader",
    Reference,
    points=4,
    forbids=[
        "torch.utils.data.DataLoader",
        "torch.utils.data.BatchSampler",
        "torch.utils.data.RandomSampler",
    ],
    shrink=fewer_rows("dataset"),
    hints=[
        "`__iter__` is the four steps in turn: choose an order, group it, and then for each group "
        "fetch the samples and `yield` what `collate_fn` makes of them.",
        "Count the passes on `self`, and shuffle with `seed + passes`. Add 1 to the count before "
        "the first `yield`, because a pass may never reach its end. `__len__` is arithmetic.",
        "`for indices in batch_indices(order, self.batch_size, self.drop_last):` "
        "`yield self.collate_fn([self.dataset[i] for i in indices])`. The length is "
        "`len(dataset) / batch_size`, rounded down with `drop_last` and up without.",
    ],
    why="Everything that belongs to one pass is a local variable of the generator, so passes "
    "cannot disturb each other. Only the count of passes is kept, and it makes each order new "
    "and yet repeatable. Samples are fetched inside the loop, one batch at a time.",
)

run = partial(steps, "MiniLoader")
PASS = "[batch for batch in loader]"
BUILD = "loader = MiniLoader(dataset, batch_size, drop_last=drop_last)"
# Among 30 samples, two fair shuffles agree less than once in 1e32.
SHUFFLED = """\
dataset = list(range(100, 130))
def new_loader(seed):
    return MiniLoader(dataset, 4, shuffle=True, seed=seed)
def epoch(loader):
    return [sample for batch in loader for sample in batch]
loader = new_loader(seed)
"""
IS_SHUFFLED = "first != dataset and sorted(first) == sorted(second) == dataset"
FETCHED = "(fetched_before_any_pass, fetched_after_one_batch)"
IS_NEW = "first != second != third != first"

exercise.point(
    "A pass groups the samples, and yields `collate_fn` of each group.",
    PASS,
    groups=["basics", "arguments"],
)
exercise.point(
    "Each pass starts from the beginning, in a new order with `shuffle`, and fetches one "
    "batch at a time.",
    "second_pass",
    IS_SHUFFLED,
    IS_NEW,
    FETCHED,
    groups=["more than one pass", "a new order for each pass", "one batch at a time"],
)
exercise.clause("`len(loader)` is the number of batches in a pass.", "len(loader)")
exercise.clause(
    "No pass disturbs another that is still going.",
    groups=["more than one pass", "shuffled passes that overlap"],
)
exercise.clause(
    "Every pass fetches its own samples, once each.",
    groups=["one batch at a time"],
)
exercise.clause(
    "All the indices are shuffled before grouping, even after an unfinished pass.",
    groups=["a new order for each pass", "whole shuffles"],
)
exercise.clause(
    "The orders follow from `seed`, and the global generators are left as they were.",
    groups=["the seed decides", "global generators left alone"],
)
exercise.clause("Any dataset is grouped as by `batch_indices`, with the arguments as given.")


def sized(count: int, batch_size: int, drop_last: bool = False) -> Call:
    return call(dataset=list("hcafbgedkji"[:count]), batch_size=batch_size, drop_last=drop_last)


@exercise.cases("basics", weight=4, **run("loader = MiniLoader(dataset, batch_size)", PASS))
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(dataset=["c", "a", "b"], batch_size=2)
    yield call(dataset=[7, 0, 7, 9], batch_size=2).rare()
    yield call(dataset=rng.sample(range(100), 11), batch_size=rng.randint(3, 5))


@exercise.cases("length and drop_last", weight=3, **run(BUILD, "len(loader)", PASS))
def lengths(rng: random.Random) -> Iterator[Call]:
    for drop_last in (False, True):
        for count, batch_size in ((2, 2), (3, 2), (1, 3), (0, 2), (2, 1), (9, 4), (11, 4)):
            yield sized(count, batch_size, drop_last)


@exercise.cases(
    "arguments",
    weight=2,
    **run(
        """
        def described(samples):
            return type(samples).__name__, samples[::-1]
        loader = MiniLoader(dataset, batch_size=2, collate_fn=described)
        """,
        PASS,
        "[batch for batch in MiniLoader(dataset)]",
        "[batch for batch in MiniLoader(dataset, 2, False, True, len, 5)]",
    ),
)
def arguments(rng: random.Random) -> Iterator[Call]:
    yield call(dataset=["c", "a", "b"])
    yield call(dataset=[("a", 1), None, ("c", 0)]).rare()


@exercise.cases(
    "more than one pass",
    weight=2,
    **run(
        f"{BUILD}\nfirst_pass = {PASS}\nsecond_pass = {PASS}",
        "second_pass",
        "[(a, b) for a, b in zip(loader, loader)]",
    ),
)
def passes(rng: random.Random) -> Iterator[Call]:
    yield sized(5, 2)


@exercise.cases(
    "one batch at a time",
    weight=2,
    **run(
        """
        fetched = []
        class Noted:
            def __len__(self):
                return 6
            def __getitem__(self, index):
                fetched.append(range(6)[index])
                return len(fetched)
        loader = MiniLoader(Noted(), 2, shuffle)
        len(loader)
        fetched_before_any_pass = len(fetched)
        next(iter(loader))
        fetched_after_one_batch = len(fetched)
        earlier = [batch for _ in range(whole_passes) for batch in loader]
        """,
        FETCHED,
        "next(iter(loader))",
    ),
)
def lazy(rng: random.Random) -> Iterator[Call]:
    for shuffle, whole_passes in ((False, 0), (True, 0), (False, 1), (True, 1)):
        yield call(shuffle=shuffle, whole_passes=whole_passes)


@exercise.cases(
    "a new order for each pass",
    weight=3,
    **run(
        f"{SHUFFLED}first, second, third = epoch(loader), epoch(loader), epoch(loader)",
        IS_SHUFFLED,
        IS_NEW,
        "[len(batch) for batch in loader]",
    ),
)
def shuffled(rng: random.Random) -> Iterator[Call]:
    yield call(seed=0)
    yield call(seed=rng.randrange(1, 1000))


@exercise.cases(
    "shuffled passes that overlap",
    weight=1,
    **run(
        f"{SHUFFLED}unfinished = iter(loader)\n"
        "samples = list(next(unfinished))\n"
        "epoch(loader)  # a whole pass, in the middle of the first\n"
        "samples += [sample for batch in unfinished for sample in batch]",
        "sorted(samples) == dataset",
    ),
)
def overlapping(rng: random.Random) -> Iterator[Call]:
    yield from (call(seed=seed) for seed in (0, 1))


@exercise.cases(
    "whole shuffles",
    weight=1,
    **run(
        """
        loader = MiniLoader(range(100), 60, shuffle=True, drop_last=True)
        first_batches = [sorted(next(iter(loader))) for _ in range(2)]
        samples_seen = {sample for _ in range(40) for batch in loader for sample in batch}
        """,
        "first_batches[0] != first_batches[1]",
        "len(samples_seen)",
    ),
)
def thorough(rng: random.Random) -> Iterator[Call]:
    yield call()  # a fair loader misses a sample in 40 passes about once in 1e14


@exercise.cases(
    "the seed decides",
    weight=2,
    **run(
        f"{SHUFFLED}twin = new_loader(seed)",
        "[epoch(loader), epoch(loader)] == [epoch(twin), epoch(twin)]",
        "epoch(new_loader(seed)) != epoch(new_loader(seed + 1))",
        "epoch(new_loader(0)) == epoch(MiniLoader(dataset, 4, True))",
    ),
)
def seeded(rng: random.Random) -> Iterator[Call]:
    yield call(seed=0)
    yield call(seed=rng.randrange(1, 1000))


@exercise.cases(
    "global generators left alone",
    weight=1,
    **run(
        f"{GLOBAL_STATE}before = global_state()\n"
        "next(iter(MiniLoader(range(20), 4, shuffle=True, seed=70_000)))",
        "global_state() == before",
    ),
)
def private(rng: random.Random) -> Iterator[Call]:
    yield call()


@exercise.also_right
class WithOneGenerator:
    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[list[Any]], Any] = list,
        seed: int = 0,
    ) -> None:
        self._data, self._size, self._join = dataset, batch_size, collate_fn
        self._round = math.floor if drop_last else math.ceil
        self._generator = torch.Generator().manual_seed(seed) if shuffle else None

    def __len__(self) -> int:
        return self._round(len(self._data) / self._size)

    def __iter__(self) -> Iterator[Any]:
        order = torch.arange(len(self._data))
        if self._generator is not None:
            order = torch.randperm(len(order), generator=self._generator)
        chunks = order.split(self._size)[: len(self)]
        return (self._join([self._data[i] for i in chunk.tolist()]) for chunk in chunks)


def regrouped(regroup: Regrouping) -> Answer:
    class Regrouped(Reference):
        def groups(self, order: list[int]) -> Batches:
            return regroup(super().groups(order), order, self.batch_size, self.drop_last)

    return Regrouped


add_grouping_mistakes(exercise, "dataset", regrouped)


@exercise.mistake(
    "len-counts-a-phantom-batch",
    "The length counts one more batch for the remainder even when there is none. Round up only "
    "when something is left over.",
    "slip",
)
class Phantom(Reference):
    def __len__(self) -> int:
        return len(self.dataset) // self.batch_size + (not self.drop_last)


@exercise.mistake(
    "len-forgets-the-short-batch",
    "The length is always rounded down, so it does not count a short last batch. Round up "
    "unless `drop_last` is set.",
    "slip",
)
class RoundsDown(Reference):
    def __len__(self) -> int:
        return len(self.dataset) // self.batch_size


@exercise.mistake(
    "len-ignores-drop-last",
    "The length counts a short last batch even with `drop_last=True`. Round down then.",
    "slip",
)
class RoundsUp(Reference):
    def __len__(self) -> int:
        return math.ceil(len(self.dataset) / self.batch_size)


@exercise.mistake(
    "len-counts-samples",
    "The length is that of the dataset. A loader's length is the number of batches in one pass.",
    "slip",
)
class CountsSamples(Reference):
    def __len__(self) -> int:
        return len(self.dataset)


@exercise.mistake(
    "same-order-every-epoch",
    "Every pass has the same order, so each sample always meets the same neighbours, and "
    "`drop_last` always drops the same ones. What could change from one pass to the next?",
    "misses",
)
class ShufflesOnce(Reference):
    def order(self) -> list[int]:
        self.rng.seed(self.seed)
        return super().order()


@exercise.mistake(
    "unfinished-pass-repeats",
    "After a pass that stops early, the next starts with the same samples. Do you count a pass "
    "after its last `yield`? That code runs only if the pass gets there.",
    "slip",
)
class CountsAtTheEnd(Reference):
    passes = 0

    def __iter__(self) -> Iterator[Any]:
        self.rng.seed(self.seed + self.passes)
        yield from super().__iter__()
        self.passes += 1


@exercise.mistake(
    "passes-share-an-order",
    "If a new shuffled pass starts during another, the older one no longer gives each sample once. "
    "Is the order kept on `self`? In a local variable, each pass has its own.",
    "slip",
)
class SharedOrder(Reference):
    def __iter__(self) -> Iterator[Any]:
        self.current = self.groups(self.order())
        for number in range(len(self.current)):
            yield self.collate_fn([self.dataset[index] for index in self.current[number]])


@exercise.mistake(
    "epoch-fetched-up-front",
    "A pass fetches every sample before it yields the first batch, so the whole dataset must fit "
    "in memory. Fetch inside the loop, and `yield` each batch as it is made.",
    "misses",
)
class Eager(Reference):
    def __iter__(self) -> Iterator[Any]:
        return iter(list(super().__iter__()))


@exercise.mistake(
    "collate-fn-ignored",
    "Each batch is the plain list of samples, whatever `collate_fn` is. Yield what it returns.",
    "misses",
)
class Uncollated(Reference):
    def __iter__(self) -> Iterator[Any]:
        self.collate_fn = list
        return super().__iter__()


@exercise.mistake(
    "shuffle-ignored",
    "The samples come in the dataset's own order, even with `shuffle=True`. Is the shuffled order "
    "the one that you group?",
    "misses",
)
class InOrder(Reference):
    def order(self) -> list[int]:
        return list(range(len(self.dataset)))


@exercise.mistake(
    "global-generator-seeded",
    "A shuffled pass changes a global generator, as `torch.manual_seed` and `random.seed` do. "
    "Dropout and augmentation draw from those too. Use a generator of your own.",
    "slip",
)
class SeedsEveryone(Reference):
    def order(self) -> list[int]:
        if self.shuffle:
            random.seed(self.seed)
        return super().order()


@exercise.mistake(
    "seed-ignored",
    "Two loaders with the same `seed` give different orders. Do you draw from a generator that was "
    "made from `seed`?",
    "slip",
)
class Unseeded(Reference):
    def order(self) -> list[int]:
        self.rng.seed()
        return super().order()


@exercise.mistake(
    "one-order-for-every-seed",
    "Loaders with different seeds start with the same order. Does `seed` reach your generator?",
    "slip",
)
class FixedSeed(Reference):
    def order(self) -> list[int]:
        self.rng = vars(self).setdefault("fixed", random.Random(0))
        return super().order()


@exercise.mistake(
    "passes-share-a-position",
    "Two passes at the same time take batches from each other. Does `__iter__` return `self`? As a "
    "generator, it would give each pass a position of its own.",
    "slip",
)
class OwnIterator(Reference):
    def __iter__(self) -> "OwnIterator":
        self.batches = super().__iter__()
        return self

    def __next__(self) -> Any:
        return next(self.batches)


@exercise.mistake(
    "loader-used-up",
    "The first pass exhausts the loader, so training would do nothing after one epoch. Each "
    "call of `__iter__` has to start from the beginning.",
    "misses",
)
class OnePass(Reference):
    def __iter__(self) -> Iterator[Any]:
        return vars(self).setdefault("batches", super().__iter__())


@exercise.mistake(
    "indices-for-samples",
    "The batches are made of indices. Fetch `dataset[i]` for each one, and collate those.",
    "misses",
)
class Unfetched(Reference):
    def __iter__(self) -> Iterator[Any]:
        return map(self.collate_fn, self.groups(self.order()))
