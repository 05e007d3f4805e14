import hashlib
import multiprocessing
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, get_worker_info

from collatelab.exercise import Call, Exercise, Raised, attempt, call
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
        "Keep no generator in the data set. Make a new one for each item, from the three numbers "
        "that its noise may depend on.",
        "`np.random.default_rng([seed, epoch, index])` gives other numbers for each list. Keep the "
        "epoch where a worker's copy can see it change, as `Dial.shared` does.",
        "In `__init__`, `self.epoch = torch.tensor(0).share_memory_()`; in `set_epoch`, "
        "`self.epoch.fill_(epoch)`. The noise is `rng.standard_normal(signal.shape, "
        "dtype=np.float32)`, with `int(self.epoch)` in the generator's list.",
    ],
    why="A generator made afresh from the seed, the epoch and the index has no state for a worker "
    "to copy. The epoch is the one thing that changes, so it lives in shared memory, and "
    "`fill_` changes it in place.",
)


def ramps(shapes: list[tuple[int, ...]]) -> list[Tensor]:
    return [torch.arange(torch.Size(s).numel()).reshape(s) + 50.0 * i for i, s in enumerate(shapes)]


def read_once(answer: Any, signals: list[Tensor], **settings: Any) -> dict[str, Any]:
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


@exercise.cases("basics", weight=2, probe=read_once, paste=read_once_code, properties=BASICS)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(ramps([(3,), (3,)]))
    yield call(ramps([(2,), (2, 3), (0,)]), scale=0.5, seed=rng.randrange(1000))
    yield call(ramps([(4,)]), scale=0.0)
    yield call(ramps([(4000,)]))
    yield call(ramps([(50, 80)]), scale=3.0, seed=2**31 - 1)


def items_of(dataset: Any, count: int) -> list[Any]:
    return [dataset[i].tolist() for i in places(count)]


# In a longer data set only these are read: where a key such as `1000 * epoch + index` runs over.
FAR_APART = [0, 1, 10, 100, 256, 1000, 1024]
SHORT = 12


def places(count: int) -> list[int]:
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
    yield call(FAR_APART[-1] + 1, 0)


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
    "epoch set directly": same("epoch 2", "another at 2", "Two data sets differ at epoch 2."),
    "own epoch": same("back at 0", "beside another", "Another data set's epoch changes this one."),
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
    "The noise comes from a generator that runs on from draw to draw. Each worker starts from a "
    "copy of it, so they all draw the same numbers. What could you seed a new one with, per item?",
)
class OwnGenerator(Reference):
    def __init__(self, signals: list[Tensor], scale: float = 1.0, seed: int = 0) -> None:
        super().__init__(signals, scale, seed)
        self.rng = np.random.default_rng(seed)

    def noise(self, index: int, shape: torch.Size) -> Tensor:
        return torch.from_numpy(self.rng.standard_normal(shape, dtype=np.float32))


@exercise.mistake(
    "reseeded-only-each-epoch",
    "Each epoch starts the noise afresh, but within it an item's noise depends on what was read "
    "before, and workers repeat each other. Let the index choose the noise too.",
)
class PerEpoch(OwnGenerator):
    def set_epoch(self, epoch: int) -> None:
        self.rng = np.random.default_rng([self.seed, epoch])


@exercise.mistake(
    "epoch-never-reaches-workers",
    "`set_epoch` changes the main process's data set, but not the copy that a persistent worker "
    "already holds. Keep the epoch in shared memory from the start, and change it in place.",
)
class PlainEpoch(Reference):
    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch


@exercise.mistake(
    "epoch-ignored",
    "Every epoch gets the same noise, so a model can learn it by heart. Does the epoch reach the "
    "generator's seed?",
)
class NoEpoch(Reference):
    def key(self, index: int) -> Any:
        return self.seed, index


@exercise.mistake(
    "same-noise-for-every-item",
    "All the items of an epoch get the same noise. Does the index reach the generator's seed?",
)
class NoIndex(Reference):
    def key(self, index: int) -> Any:
        return self.seed, int(self.epoch)


@exercise.mistake(
    "seeds-collide",
    "Different seeds, epochs and indices lead to the same noise, as they do in a sum, where item 1 "
    "of epoch 0 is item 0 of epoch 1. Hand the generator the three numbers separately.",
)
class Summed(Reference):
    def key(self, index: int) -> Any:
        return self.seed + int(self.epoch) + index


@exercise.mistake(
    "noise-depends-on-the-worker",
    "An item's noise depends on which process reads it, so changing `num_workers` would change "
    "your experiment. Use nothing but the seed, the epoch and the index.",
)
class ByWorker(Reference):
    def key(self, index: int) -> Any:
        info = get_worker_info()
        return super().key(index), info and info.id


@exercise.mistake(
    "global-generator-reseeded",
    "The noise is right, but a global generator is changed on the way. Dropout and shuffling draw "
    "from those too. Make a generator of your own.",
)
class Reseeding(Reference):
    def noise(self, index: int, shape: torch.Size) -> Tensor:
        np.random.seed(self.key(index))
        return torch.from_numpy(np.random.standard_normal(shape)).float()


@exercise.mistake(
    "items-not-float32",
    "The items are not `float32` tensors. NumPy draws `float64` arrays unless told otherwise, so "
    "convert the noise before you add it.",
)
class Doubles(Reference):
    def noise(self, index: int, shape: torch.Size) -> Tensor:
        return super().noise(index, shape).double()
