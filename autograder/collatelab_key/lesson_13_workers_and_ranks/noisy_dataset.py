import hashlib
import multiprocessing
import random
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, get_worker_info

from collatelab.exercise import Call, Exercise, Raised, attempt, call, fewer_rows
from collatelab.runtime.processes import SpawnByValue, notebook_context
from collatelab.runtime.stand_ins import StandInWorker
from collatelab_key.lesson_13_workers_and_ranks.probing import (
    GLOBALS_USED,
    PATIENCE,
    global_state,
    read_loader,
    stir,
)


class Reference(Dataset):
    def __init__(self, signals: list[Tensor], scale: float = 1.0, seed: int = 0) -> None:
        self.signals, self.scale, self.seed = signals, scale, seed
        self.epoch: Any = torch.zeros((), dtype=torch.int64).share_memory_()

    def set_epoch(self, epoch: int) -> None:
        self.epoch.fill_(epoch)

    def __len__(self) -> int:
        return len(self.signals)

    def __getitem__(self, index: int) -> Tensor:
        signal = self.signals[index]
        return signal + self.scale * self.noise(index, signal.shape)

    def key(self, index: int) -> Any:
        return self.seed, int(self.epoch), index

    def noise(self, index: int, shape: torch.Size) -> Tensor:
        rng = random.Random(str(self.key(index)))
        return torch.tensor([rng.gauss(0, 1) for _ in range(shape.numel())]).reshape(shape)


exercise = Exercise(
    "NoisyDataset",
    Reference,
    points=3,
    manners=("inputs",),
    hints=[
        "Keep no generator in the dataset. Make a new one for each item, from the three numbers "
        "that its noise may depend on.",
        "`np.random.default_rng([seed, epoch, index])` gives other numbers for each list. Keep the "
        "epoch where a worker's copy can see it change, as `Dial.shared` does.",
        "In `__init__`, `self.epoch = torch.tensor(0).share_memory_()`; in `set_epoch`, "
        "`self.epoch.fill_(epoch)`. The noise is `rng.standard_normal(signal.shape, "
        "dtype=np.float32)`, with `int(self.epoch)` in the generator's list.",
    ],
    why="A generator made again from the seed, the epoch and the index has no state for a worker "
    "to copy. The epoch is the one thing that changes, so it lives in shared memory, and `fill_` "
    "changes it in place.",
)
exercise.point(
    "The noise depends on the seed, the epoch and `i`, and on nothing else, in persistent workers "
    "too.",
    "by item",
    "by epoch",
    "by seed",
    "no two alike",
    "read again",
    "made again",
    "epoch revisited",
    "epoch set directly",
    "no repeats",
    "as without workers",
    "persistent workers",
    groups=["fresh noise", "repeatable", "workers"],
)
exercise.point("Item `i` is `signals[i]` plus noise.", "signal plus noise")
exercise.clause(
    "The noise is normal, with mean 0 and deviation `scale`, and drawn separately for each value.",
    "normal noise",
    "either sign",
    "a draw for each value",
)
exercise.clause("An item is a `float32` tensor.", "float32")
exercise.clause("`len` counts the signals, and an index past the end raises.", "length")
exercise.clause("`set_epoch` sets this dataset's epoch, and no other's.", "own epoch")
exercise.clause("The global generators are left as they were.", "global generators")
exercise.clause(
    "No two triples share their noise, in a long dataset too.", groups=["far-off items"]
)
exercise.clause("The dataset can be sent to a spawned worker.", groups=["real workers"])
exercise.feature(
    "there is more than one signal", lambda given: given["count"] > 1, lambda _: [{"count": 1}]
)
exercise.feature(
    "`scale` is not 1", lambda given: given.get("scale", 1) != 1, lambda _: [{"scale": 1.0}]
)


def ramps(shapes: list[tuple[int, ...]]) -> list[Tensor]:
    return [torch.arange(torch.Size(s).numel()).reshape(s) + 50.0 * i for i, s in enumerate(shapes)]


def read_once(answer: Any, signals: list[Tensor], **settings: Any) -> dict[str, Any]:
    if not all(map(torch.equal, signals, ramps([signal.shape for signal in signals]))):
        raise ValueError("The pasted code could not make these signals.")
    dataset = answer(signals, **settings)
    items = {f"ds[{i}]": dataset[i] for i in range(len(signals))}
    past = attempt(lambda: dataset[len(signals)])
    stops = isinstance(past, Raised) and "IndexError" in past.types
    return items | {"len(ds)": attempt(len, dataset), "IndexError at the end": stops}


def read_once_code(signals: list[Tensor], **settings: Any) -> str:
    given = "".join(f", {name}={value}" for name, value in settings.items())
    return (
        f"shapes = {[tuple(signal.shape) for signal in signals]}\n"
        "signals = [torch.arange(int(np.prod(s))).reshape(s) + 50.0 * i\n"
        "           for i, s in enumerate(shapes)]\n"
        f"ds = NoisyDataset(signals{given})\n[ds[i] for i in range(len(ds))]"
    )


def near_signal(out: Any, signals: list[Tensor], scale: float = 1.0, **_: Any) -> str | None:
    for i, signal in enumerate(signals):
        item = torch.as_tensor(out[f"ds[{i}]"])
        if item.shape != signal.shape:
            return f"ds[{i}] has shape {list(item.shape)}, and its signal {list(signal.shape)}."
        if not ((item - signal).abs() <= 9 * scale).all():
            return f"ds[{i}] is too far from its signal for noise of scale {scale}."
        if scale and signal.numel() > 1 and (item == signal).all():
            return f"ds[{i}] has no noise."
    return None


def is_float32(out: Any, signals: list[Tensor], **_: Any) -> str | None:
    items = [out[f"ds[{i}]"] for i in range(len(signals))]
    right = all(isinstance(item, Tensor) and item.dtype == torch.float32 for item in items)
    return None if right else "An item is not a float32 tensor."


def is_normal(out: Any, signals: list[Tensor], scale: float = 1.0, **_: Any) -> str | None:
    if not signals or signals[0].numel() < 4000:
        return None
    noise = (torch.as_tensor(out["ds[0]"]) - signals[0]) / scale
    # Each bound is more than seven standard errors wide.
    if abs(noise.mean()) > 0.12 or abs(noise.std() - 1) > 0.09:
        mean, spread = float(noise.mean()) * scale, float(noise.std()) * scale
        return (
            f"The noise in ds[0] has mean {mean:.2f} and deviation {spread:.2f}, not 0 and {scale}."
        )
    if len(noise.unique()) < 3000 or (noise.abs() > 2).float().mean() < 0.02:
        return "The noise in ds[0] is not a separate normal draw for each value."
    return None


def has_length(out: Any, signals: list[Tensor], **_: Any) -> str | None:
    if out["len(ds)"] != len(signals):
        return f"len(ds) should be {len(signals)}."
    return None if out["IndexError at the end"] else "ds[len(ds)] should raise IndexError."


BASICS = {
    "signal plus noise": near_signal,
    "float32": is_float32,
    "normal noise": is_normal,
    "length": has_length,
}


def fewer_signals(case: Call) -> Iterator[Call]:
    for fewer in fewer_rows(0)(case):
        yield call(ramps([signal.shape for signal in fewer.args[0]]), **case.kwargs)


@exercise.cases(
    "basics",
    weight=2,
    probe=read_once,
    paste=read_once_code,
    properties=BASICS,
    shrink=fewer_signals,
)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(ramps([(3,), (3,)]))
    yield call(ramps([(2,), (2, 3), (0,)]), scale=0.5, seed=rng.randrange(1000))
    yield call(ramps([(4,)]), scale=0.0).rare()
    yield call(ramps([(4000,)]))
    yield call(ramps([(50, 80)]), scale=3.0, seed=2**31 - 1)


def noise_in(out: Any, signals: list[Tensor]) -> Tensor:
    return torch.as_tensor(out["ds[0]"]) - signals[0]


def has_either_sign(out: Any, signals: list[Tensor]) -> str | None:
    noise = noise_in(out, signals)
    is_one_sided = len(noise.unique()) > 100 and noise.min() >= 0
    return "The noise in ds[0] is never negative." if is_one_sided else None


def is_drawn_separately(out: Any, signals: list[Tensor]) -> str | None:
    noise = noise_in(out, signals)
    is_one_draw = noise.any() and noise.max() - noise.min() < 0.01  # float32 rounds each sum
    return "Every value of ds[0] gets the same noise." if is_one_draw else None


DRAWS = {"either sign": has_either_sign, "a draw for each value": is_drawn_separately}


@exercise.cases("the draws", weight=0, probe=read_once, paste=read_once_code, properties=DRAWS)
def draws(rng: random.Random) -> Iterator[Call]:
    yield call(ramps([(400,)]))


def items_of(dataset: Any, count: int) -> list[Any]:
    return [dataset[i].tolist() for i in places(count)]


# In a longer dataset only these are read: where a key such as `1000 * epoch + index` runs over.
FAR_APART = [0, 1, 10, 100, 256, 1000, 1024]
SHORT = 12


def places(count: int) -> list[int]:
    if not count:
        raise ValueError("With no items there is no noise to judge.")
    return list(range(count)) if count <= SHORT else FAR_APART


def at_epoch(answer: Any, count: int, seed: int, epoch: int) -> Any:
    # A long one repeats a single tensor, since each that an answer shares holds a file open.
    signals = [torch.zeros(3) for _ in range(count)] if count <= SHORT else [torch.zeros(3)] * count
    dataset = answer(signals, seed=seed)
    dataset.set_epoch(epoch)
    return dataset


def making(count: int, seed: int) -> str:
    return f"ds = NoisyDataset([torch.zeros(3) for _ in range({count})], seed={seed})\n"


def read_grid(answer: Any, count: int, seed: int) -> dict[str, Any]:
    return {
        f"seed {s}, epoch {e}": items_of(at_epoch(answer, count, s, e), count)
        for s in (seed, seed + 1)
        for e in range(3)
    }


def grid_code(count: int, seed: int) -> str:
    return (
        f"for seed in ({seed}, {seed + 1}):\n"
        f"    ds = NoisyDataset([torch.zeros(3) for _ in range({count})], seed=seed)\n"
        "    for epoch in range(3):\n        ds.set_epoch(epoch)\n"
        f"        print(seed, epoch, [ds[i] for i in {places(count)}])"
    )


def differs(*changing: bool) -> Any:
    """Noise differs when just the flagged one of (seed, epoch, index) does; with none, always."""

    def holds(out: Any, count: int, seed: int) -> str | None:
        seen: dict[Any, str] = {}
        for row, (label, items) in enumerate(out.items()):
            for i, item in zip(places(count), items):
                fixed = [n for n, free in zip((*divmod(row, 3), i), changing) if not free]
                place = f"item {i} at {label}"
                if (first := seen.setdefault((*fixed, *item), place)) != place:
                    return f"The noise of {place} is that of {first}."
        return None

    return holds


FRESH = {
    "by item": differs(False, False, True),
    "by epoch": differs(False, True, False),
    "by seed": differs(True, False, False),
    "no two alike": differs(),
}


@exercise.cases("fresh noise", weight=2, probe=read_grid, paste=grid_code, properties=FRESH)
def fresh(rng: random.Random) -> Iterator[Call]:
    yield call(2, 0)
    yield call(SHORT, rng.randrange(2, 1000))
    yield call(FAR_APART[-1] + 1, 0).rare()


STRIDE, LONG = 256, 2**17
SEARCH_SECONDS = 3  # of CPU. A right answer may be slow to make or read so long a dataset.


def far_off_twins(answer: Any, count: int) -> list[int] | None:
    """`[seed, epoch, i, j]`, if item `i` there has the noise of item `j` at seed 0, epoch 0.

    A key such as `K * epoch + index` shifts the noise by K items. One of the first STRIDE items
    then lands on a multiple of STRIDE, so few reads find any K below `count`.
    """
    deadline = time.process_time() + SEARCH_SECONDS

    def noises(dataset: Any, indices: range) -> dict[tuple[float, ...], int]:
        return {(*dataset[i].tolist(),): i for i in indices if time.process_time() < deadline}

    first = at_epoch(answer, count, 0, 0)
    far = noises(first, range(STRIDE, count - 1, STRIDE))
    for seed, epoch in ((0, 1), (1, 0)):
        if time.process_time() > deadline:
            break
        other = at_epoch(answer, count, seed, epoch)
        for noise, i in noises(other, range(STRIDE)).items():
            # A hash can collide once by chance, but not at the next item too.
            if (j := far.get(noise, 0)) - i >= SHORT:
                following = (*other[i + 1].tolist(),)
                if noise != following == (*first[j + 1].tolist(),):
                    return [seed, epoch, i, j]
    return None


def search_far_off(answer: Any) -> dict[str, Any]:
    # An error is left to the other groups: so many signals may simply be too many to copy.
    return {"twins": attempt(far_off_twins, answer, LONG + 2)}


def far_off_code() -> str:
    return (
        "def noise(item, seed, epoch):\n"
        f"    ds = NoisyDataset([torch.zeros(3)] * {LONG + 2}, seed=seed)\n"
        "    ds.set_epoch(epoch)\n    return ds[item]\n"
        "# Call it for each of the two items."
    )


def has_no_twins(out: Any) -> str | None:
    if not isinstance(out["twins"], list):
        return None
    seed, epoch, i, j = out["twins"]
    place = f"item {i} at seed {seed}, epoch {epoch}"
    return f"The noise of {place} is that of item {j} at seed 0, epoch 0."


@exercise.cases(
    "far-off items",
    weight=0,
    probe=search_far_off,
    paste=far_off_code,
    properties={"no shared noise": has_no_twins},
)
def far_off(rng: random.Random) -> Iterator[Call]:
    yield call()


def read_again(answer: Any, count: int, seed: int) -> dict[str, Any]:
    before = global_state()
    dataset = answer([torch.zeros(3) for _ in range(count)], **({"seed": seed} if seed else {}))
    out: dict[str, Any] = {"first": items_of(dataset, count)}
    untouched = global_state() == before
    out["backwards"] = [dataset[i].tolist() for i in reversed(range(count))][::-1]
    stir()
    out["twin"] = items_of(at_epoch(answer, count, seed, 0), count)
    dataset.set_epoch(2)
    out["epoch 2"] = items_of(dataset, count)
    dataset.set_epoch(0)
    out["back at 0"] = items_of(dataset, count)
    other = at_epoch(answer, count, seed, 2)
    out["beside another"] = items_of(dataset, count)
    out["another at 2"] = items_of(other, count)
    return out | {"globals untouched": untouched}


def again_code(count: int, seed: int) -> str:
    return making(count, seed) + (
        f"other = NoisyDataset([torch.zeros(3) for _ in range({count})], seed={seed})\n"
        'print("all the same?", ds[0], ds[0], other[0])\n'
        "ds.set_epoch(2)\nds.set_epoch(0)\nother.set_epoch(2)\n"
        'print("and still?   ", ds[0])'
    )


def same(one: str, other: str, problem: str) -> Any:
    return lambda out, *_: None if out[one] == out[other] else problem


REPEATABLE = {
    "read again": same("first", "backwards", "An item changes when it is read again."),
    "made again": same("first", "twin", "With the same seed, epoch 0 gives other noise."),
    "epoch revisited": same("first", "back at 0", "Back at epoch 0, the noise is not as before."),
    "epoch set directly": same("epoch 2", "another at 2", "Two datasets differ at epoch 2."),
    "own epoch": same("back at 0", "beside another", "Another dataset's epoch changes this one."),
    "global generators": lambda out, *_: None if out["globals untouched"] else GLOBALS_USED,
}


@exercise.cases("repeatable", weight=2, probe=read_again, paste=again_code, properties=REPEATABLE)
def repeatable(rng: random.Random) -> Iterator[Call]:
    yield call(2, 0)
    yield call(3, rng.randrange(10, 1000))


def alone(answer: Any, count: int, seed: int) -> list[Any]:
    return [items_of(at_epoch(answer, count, seed, epoch), count) for epoch in range(2)]


def in_stand_ins(answer: Any, count: int, seed: int) -> dict[str, Any]:
    def epochs(persistent: bool) -> list[Any]:
        dataset, rows = at_epoch(answer, count, seed, 0), []
        for epoch in range(2):
            dataset.set_epoch(epoch)
            if not (persistent and epoch):
                workers = [StandInWorker(dataset, id, 2) for id in range(2)]
            row = []
            for i in range(count):
                with workers[i % 2] as copy:
                    row.append(copy[i].tolist())
            rows.append(row)
        return rows

    return {"alone": alone(answer, count, seed), "new": epochs(False), "persistent": epochs(True)}


def stand_in_code(count: int, seed: int) -> str:
    return (
        "from collatelab.stand_ins import StandInWorker\n"
        + making(count, seed)
        + "workers = [StandInWorker(ds, id, 2) for id in range(2)]  # persistent ones\n"
        f"for epoch in range(2):\n    ds.set_epoch(epoch)\n    for i in range({count}):\n"
        "        with workers[i % 2] as copy:\n            in_worker = copy[i]\n"
        '        print(epoch, i, "in a worker", in_worker, "alone", ds[i])'
    )


def no_repeats(out: Any, count: int, seed: int) -> str | None:
    different = len({tuple(item) for row in out["new"] for item in row})
    problem = f"Two workers, over two epochs, drew {different} different noises of {2 * count}."
    return None if different == 2 * count else problem


IN_WORKERS = {
    "no repeats": no_repeats,
    "as without workers": same("alone", "new", "Workers give other noise than the main process."),
    "persistent workers": same(
        "alone", "persistent", "Over two epochs, persistent workers and the main process differ."
    ),
}


@exercise.cases("workers", weight=3, probe=in_stand_ins, paste=stand_in_code, properties=IN_WORKERS)
def workers(rng: random.Random) -> Iterator[Call]:
    yield call(2, 0)
    yield call(5, rng.randrange(1000))


def in_real_workers(answer: Any, count: int, seed: int) -> dict[str, Any]:
    out = {"alone": alone(answer, count, seed)}
    ways: dict[str, Any] = {"spawn": (SpawnByValue(), 1)}
    if (context := notebook_context()).get_start_method() == "fork":
        ways["fork"] = context, 2
    for method, (context, number) in ways.items():
        dataset, out[method] = at_epoch(answer, count, seed, 0), []
        loader = DataLoader(
            dataset,
            batch_size=None,
            num_workers=number,
            persistent_workers=True,
            multiprocessing_context=context,
            timeout=PATIENCE,
        )
        for epoch in range(2):
            dataset.set_epoch(epoch)
            out[method].append([item.tolist() for item in read_loader(loader)])
    return out


def real_code(count: int, seed: int) -> str:
    return making(count, seed) + (
        "loader = DataLoader(ds, num_workers=1, persistent_workers=True,\n"
        "                    multiprocessing_context=SpawnByValue())\n"
        "for epoch in range(2):\n    ds.set_epoch(epoch)\n"
        f"    print(list(loader), [ds[i] for i in range({count})])"
    )


def agrees(out: Any, *_: Any) -> str | None:
    for method, epochs in out.items():
        if epochs != out["alone"]:
            return f"Real persistent workers, started by {method}, and the main process differ."
    return None


@exercise.cases(
    "real workers",
    weight=1,
    probe=in_real_workers,
    paste=real_code,
    properties={"as without workers": agrees},
    slow=True,
    last=True,
)
def real_workers(rng: random.Random) -> Iterator[Call]:
    yield call(3, rng.randrange(1000))


@exercise.also_right
class HashedWithValue:
    def __init__(self, signals: list[Tensor], scale: float = 1.0, seed: int = 0) -> None:
        self.signals, self.scale, self.seed = list(signals), scale, seed
        self.shared = multiprocessing.RawValue("q", 0)

    def set_epoch(self, epoch: int) -> None:
        self.shared.value = epoch

    def __len__(self) -> int:
        return len(self.signals)

    def __getitem__(self, index: int) -> Tensor:
        digest = hashlib.sha256(f"{self.seed}/{self.shared.value}/{index}".encode()).digest()
        generator = torch.Generator().manual_seed(int.from_bytes(digest[:7]))
        signal = self.signals[index]
        return signal + self.scale * torch.randn(signal.shape, generator=generator)


@exercise.mistake(
    "own-generator-copied",
    "An item's noise depends on what was read before, and workers repeat each other. Does the "
    "dataset keep one generator? Each worker starts from a copy of it. What could you seed a new "
    "one with, for each item?",
    "no-work",
)
class OwnGenerator(Reference):
    def __init__(self, signals: list[Tensor], scale: float = 1.0, seed: int = 0) -> None:
        super().__init__(signals, scale, seed)
        self.rng = np.random.default_rng(seed)

    def noise(self, index: int, shape: torch.Size) -> Tensor:
        return torch.from_numpy(self.rng.standard_normal(shape, dtype=np.float32))


@exercise.mistake(
    "reseeded-only-each-epoch",
    "Each epoch reseeds the generator, but within it an item's noise depends on what was read "
    "before, and workers repeat each other. Let the index choose the noise too.",
    "misses",
)
class PerEpoch(OwnGenerator):
    def set_epoch(self, epoch: int) -> None:
        self.rng = np.random.default_rng([self.seed, epoch])


@exercise.mistake(
    "epoch-never-reaches-workers",
    "After `set_epoch`, persistent workers give other noise than the main process, since each "
    "holds its own copy of the dataset. Is the epoch in shared memory from the start, and changed "
    "in place?",
    "misses",
)
class PlainEpoch(Reference):
    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch


@exercise.mistake(
    "epoch-ignored",
    "Every epoch gets the same noise, so a model can memorise it. Does the epoch reach the "
    "generator's seed?",
    "misses",
)
class NoEpoch(Reference):
    def key(self, index: int) -> Any:
        return self.seed, index


@exercise.mistake(
    "same-noise-for-every-item",
    "All the items of an epoch get the same noise. Does the index reach the generator's seed?",
    "misses",
)
class NoIndex(Reference):
    def key(self, index: int) -> Any:
        return self.seed, int(self.epoch)


@exercise.mistake(
    "seeds-collide",
    "Different seeds, epochs and indices lead to the same noise, as they do in a sum, where item 1 "
    "of epoch 0 is item 0 of epoch 1. Pass the three numbers to the generator as a list.",
    "misses",
)
class Summed(Reference):
    def key(self, index: int) -> Any:
        return self.seed + int(self.epoch) + index


@exercise.mistake(
    "noise-depends-on-the-worker",
    "An item's noise depends on which process reads it, so changing `num_workers` would change "
    "your experiment. Use nothing but the seed, the epoch and the index.",
    "misses",
)
class ByWorker(Reference):
    def key(self, index: int) -> Any:
        info = get_worker_info()
        return super().key(index), info and info.id


@exercise.mistake(
    "global-generator-reseeded",
    "A global generator is changed when the dataset is made or read. Dropout and shuffling draw "
    "from those too. Make a generator of your own.",
    "slip",
)
class Reseeding(Reference):
    def noise(self, index: int, shape: torch.Size) -> Tensor:
        np.random.seed(self.key(index))
        return torch.from_numpy(np.random.standard_normal(shape)).float()


@exercise.mistake(
    "items-not-float32",
    "The items are not `float32` tensors. Does your noise come from NumPy, which draws `float64` "
    "arrays unless told otherwise? Convert it before you add it.",
    "slip",
    form=True,
)
class Doubles(Reference):
    def noise(self, index: int, shape: torch.Size) -> Tensor:
        return super().noise(index, shape).double()


@exercise.mistake(
    "seed-ignored",
    "Another seed gives the same noise. Does `seed` reach the generator?",
    "misses",
)
class NoSeed(Reference):
    def key(self, index: int) -> Any:
        return int(self.epoch), index


@exercise.mistake(
    "far-off-items-share-noise",
    "In a long dataset, an item has the noise of a distant item at another epoch or seed. Are the "
    "three numbers combined into one, as in `2000 * epoch + index`? Pass them to the generator "
    "separately.",
    "slip",
)
class Folded(Reference):
    factor = 2000

    def key(self, index: int) -> Any:
        return self.seed, self.factor * int(self.epoch) + index


@exercise.mistake(
    "key-runs-over",
    "With about a thousand signals, an item already has the noise of another at another epoch or "
    "seed. Are the numbers combined into one, as in `1000 * epoch + index`? Pass them to the "
    "generator separately.",
    "slip",
)
class FoldedTightly(Folded):
    factor = 1000


@exercise.mistake(
    "draws-from-global-generator",
    "An item changes each time that it is read, and a global generator moves. Does the noise come "
    "from `torch.randn` or `np.random`, with no generator of your own? Make one from the seed, "
    "the epoch and the index.",
    "no-work",
)
class Unseeded(Reference):
    def noise(self, index: int, shape: torch.Size) -> Tensor:
        return torch.randn(shape)


@exercise.mistake(
    "rand-for-randn",
    "The noise is never negative. Do you draw with `rand` or `random`, which are uniform from 0 "
    "to 1? `randn` and `standard_normal` are normal, with mean 0.",
    "slip",
)
class Uniform(Reference):
    def noise(self, index: int, shape: torch.Size) -> Tensor:
        return torch.special.ndtr(super().noise(index, shape))


@exercise.mistake(
    "one-draw-for-a-whole-signal",
    "All the values of an item are moved by one number. Do you give the generator the signal's "
    "shape?",
    "slip",
)
class OneDraw(Reference):
    def noise(self, index: int, shape: torch.Size) -> Tensor:
        return super().noise(index, torch.Size())


@exercise.mistake(
    "scale-ignored",
    "The size of the noise does not follow `scale`: there is some even at 0. Do you multiply by "
    "it?",
    "slip",
)
class Unscaled(Reference):
    def __init__(self, signals: list[Tensor], scale: float = 1.0, seed: int = 0) -> None:
        super().__init__(signals, 1.0, seed)


@exercise.mistake(
    "noise-piles-up",
    "An item changes each time that it is read. Is the noise added to the stored signal in place, "
    "as by `+=`?",
    "misses",
)
class InPlace(Reference):
    def __getitem__(self, index: int) -> Tensor:
        return self.signals[index].copy_(super().__getitem__(index))


@exercise.mistake(
    "noise-too-wide",
    "With `scale` above 1, the noise is far too wide. Is it multiplied by `scale` twice, or by "
    "its square?",
    "misses",
)
class Squared(Reference):
    def noise(self, index: int, shape: torch.Size) -> Tensor:
        return self.scale * super().noise(index, shape)
