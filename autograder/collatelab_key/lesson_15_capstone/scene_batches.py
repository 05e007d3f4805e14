import itertools
import random
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from collatelab.core.values.compare import first_difference
from collatelab.core.values.plain import freeze
from collatelab.exercise import Call, Exercise, Named
from collatelab_key.lesson_15_capstone.folders import (
    BROKEN,
    file_features,
    in_a_folder,
    on,
    smaller_folders,
    written,
)
from collatelab_key.lesson_15_capstone.messy_scenes import Reference as Scenes
from collatelab_key.lesson_15_capstone.scene_collate import Sample
from collatelab_key.lesson_15_capstone.scene_collate import reference as collate

Spec = dict[str, Any]
Seen = dict[str, Any]
TOLERANCE = 1e-4


def shuffled(folder: str | Path, seed: int | None) -> Iterator[Sample | None]:
    scenes = Scenes(folder)
    order = list(range(len(scenes)))
    (random.shuffle if seed is None else random.Random(seed).shuffle)(order)
    return (scenes[index] for index in order)


def in_batches(samples: Iterable[Sample | None], batch_size: int) -> Iterator[Any]:
    readable = filter(None, samples)
    while batch := list(itertools.islice(readable, batch_size)):
        yield collate(list(batch))


def reference(folder: str | Path, batch_size: int, seed: int) -> Iterator[Any]:
    return in_batches(shuffled(folder, seed), batch_size)


def ids_in(seen: Seen) -> list[list[int]]:
    return [[] if batch is None else batch["image_ids"].tolist() for batch in seen["batches"]]


def each_once(seen: Seen, spec: Spec, **_: Any) -> str | None:
    got = sorted(itertools.chain(*ids_in(seen)))
    want = sorted(i for i, (_, _, kind) in spec["files"].items() if kind not in BROKEN)
    return None if got == want else f"The readable images are {want}, and the batches hold {got}."


def full_batches(seen: Seen, spec: Spec, batch_size: int, **_: Any) -> str | None:
    sizes = [len(ids) for ids in ids_in(seen)]
    if all(size == batch_size for size in sizes[:-1]) and all(0 < n <= batch_size for n in sizes):
        return None
    return (
        f"The batches hold {sizes} samples. All but the last should hold {batch_size}, and the "
        f"last from 1 to {batch_size}."
    )


def true_to_the_files(seen: Seen, spec: Spec, **_: Any) -> str | None:
    with written(spec) as folder:
        samples = {sample["image_id"]: sample for sample in shuffled(folder, 0) if sample}
    for number, (batch, ids) in enumerate(zip(seen["batches"], ids_in(seen))):
        want = collate([samples.get(image_id) for image_id in ids])
        if difference := first_difference(freeze(want), freeze(batch), TOLERANCE):
            return f"For the images {ids}, batches[{number}]{difference.place} {difference.reason}."
    return None


exercise = Exercise(
    "scene_batches",
    reference,
    points=3,
    manners=(),
    hints=[
        "A `DataLoader` chooses a batch's indices before it knows which files are broken, so its "
        "batches come out short. Drop the broken samples first, and count afterwards.",
        "Write a generator. Walk through the indices in shuffled order, collect the samples that "
        "are not `None`, and yield a batch whenever you have enough.",
        "The order is `torch.randperm(len(dataset), generator=torch.Generator().manual_seed(seed))"
        ".tolist()`. After the loop, yield what is left, if anything is.",
    ],
    why="The first loader shuffles and reads single samples, the filter drops the broken ones, and "
    "only then are batches cut. Reading stays in a `DataLoader`, so that adding workers later is "
    "one more argument.",
)
exercise.point(
    "Every readable image comes exactly once, as `scene_collate` should give it.",
    "each readable image once",
    "batches true to the files",
    groups=["basics", "damaged folders"],
)
exercise.point(
    "Every batch is full, except that the last may have fewer, even where files are broken.",
    "full batches",
    groups=["basics", "damaged folders"],
)
exercise.clause(
    "Each batch is what `scene_collate` should give for its samples.", "batches true to the files"
)
exercise.clause("If no image is readable, there are no batches.", groups=["nothing readable"])
exercise.clause("The images are shuffled by `seed` alone.", groups=["order"])
exercise.clause("It reads as it goes, at most two batches ahead.", groups=["reads as it goes"])
file_features(exercise)


def left_over(given: Named) -> int:
    kinds = [kind for _, _, kind in given["spec"]["files"].values()]
    return sum(kind not in BROKEN for kind in kinds) % given["batch_size"]


exercise.feature(
    "the last batch is short", lambda given: left_over(given) > 0, lambda _: [{"batch_size": 1}]
)

run = partial(in_a_folder, "scene_batches")
# The slice ends an answer that would go on for ever.
EPOCH = run(
    "from itertools import islice\n"
    "batches = list(islice(scene_batches(folder, batch_size, seed), 50))",
    "batches",
)
WHOLE_EPOCH: dict[str, Any] = {
    "each readable image once": each_once,
    "full batches": full_batches,
    "batches true to the files": true_to_the_files,
}


def folder_of(*kinds: str) -> Spec:
    return {"files": {10 + i: (1 + i % 3, 2 - i % 2, kind) for i, kind in enumerate(kinds)}}


@exercise.cases("basics", weight=3, properties=WHOLE_EPOCH, shrink=smaller_folders, **EPOCH)
def basics(rng: random.Random) -> Iterator[Call]:
    yield on(folder_of("RGB"), batch_size=2, seed=0)
    yield on(folder_of("RGB", "RGB"), batch_size=1, seed=0)
    yield on(folder_of(*["RGB"] * 5), batch_size=2, seed=1)
    yield on(folder_of(*["RGB"] * 6), batch_size=3, seed=rng.randrange(2**31))


@exercise.cases(
    "damaged folders", weight=4, properties=WHOLE_EPOCH, shrink=smaller_folders, **EPOCH
)
def damaged(rng: random.Random) -> Iterator[Call]:
    # In each of these, batches cut before filtering come out short or `None` in any order.
    yield on(folder_of("RGB", "missing", "L"), batch_size=1, seed=0)
    yield on(folder_of("RGB", "empty", "RGB", "html"), batch_size=2, seed=2**31 - 1)
    yield on(folder_of("RGB", *BROKEN, "RGB", "RGB"), batch_size=2, seed=3)

    # Most faults in a sample show here, and need no shrinking from the large folder below.
    small = {"files": {3: (3, 2, "RGB")}, "boxes": [(3, 9, [1, -1, 4, 2], 0)], "categories": [9, 2]}
    yield on(small | {"captions": [(3, "é")]}, batch_size=2, seed=0).rare()

    kinds = [*BROKEN, "RGB", "L", "CMYK", "RGBA", "RGB", "RGB", "RGB"]
    rng.shuffle(kinds)
    ids = rng.sample(range(1, 500), len(kinds))
    boxes = [
        (rng.choice([*ids, 999]), rng.choice([2, 9]), bbox, int(rng.random() < 0.15))
        for bbox in ([rng.randint(-2, 6) for _ in range(4)] for _ in range(40))
    ]
    spec = {
        "files": {i: (rng.randint(4, 9), rng.randint(4, 9), kind) for i, kind in zip(ids, kinds)},
        "boxes": boxes,
        "captions": [(i, "A café"[: rng.randint(0, 6)]) for i in rng.sample(ids, 8)],
        "categories": [9, 2],
    }
    yield on(spec, batch_size=3, seed=rng.randrange(2**31)).rare()


def no_batches(seen: Seen, spec: Spec, **_: Any) -> str | None:
    return "No image is readable, so there should be no batches." if len(seen["batches"]) else None


@exercise.cases("nothing readable", weight=1, properties={"no batches": no_batches}, **EPOCH)
def nothing(rng: random.Random) -> Iterator[Call]:
    yield on(folder_of(*BROKEN), batch_size=2, seed=0)
    yield on(folder_of(), batch_size=2, seed=0)


def repeatable(seen: Seen, spec: Spec) -> str | None:
    first, again, _ = seen["orders"]
    return None if first == again else f"Seed 0 gave the order {first}, and then {again}."


def follows_the_seed(seen: Seen, spec: Spec) -> str | None:
    first, _, other = seen["orders"]
    # Whole batches in a new order, with the same neighbours each epoch, are not a shuffle.
    if sorted(map(sorted, first)) == sorted(map(sorted, other)):
        return f"Seeds 0 and 1 put the same images together: {first} and {other}."
    return None


@exercise.cases(
    "order",
    weight=2,
    properties={"same for a seed": repeatable, "different for another": follows_the_seed},
    **run(
        "from itertools import islice\n"
        'orders = [[batch["image_ids"].tolist()\n'
        "           for batch in islice(scene_batches(str(folder), 4, seed), 9)]\n"
        "          for seed in (0, 0, 1)]",
        "orders",
    ),
)
def order(rng: random.Random) -> Iterator[Call]:
    yield on({"files": dict.fromkeys(range(16), (1, 1, "L"))})


def read_late(seen: Seen, spec: Spec) -> str | None:
    if sum(seen["from_old_files"]) <= 2:
        return None
    return (
        "The files were painted white after the first batch, but later batches still hold the "
        "old pixels. So they had been read ahead."
    )


@exercise.cases(
    "reads as it goes",
    weight=1,
    properties={"at most two batches ahead": read_late},
    **run(
        "from itertools import islice\n"
        "batches = iter(scene_batches(folder, 1, 0))\n"
        "next(batches)\n"
        'for path in (folder / "images").iterdir():\n'
        '    Image.new("L", (1, 1), 255).save(path)\n'
        'from_old_files = [int(batch["images"].min()) < 255 for batch in islice(batches, 9)]',
        "from_old_files",
    ),
)
def lazy(rng: random.Random) -> Iterator[Call]:
    yield on({"files": dict.fromkeys(range(5), (1, 1, "L"))})


@exercise.also_right
def scanned_first(folder: str | Path, batch_size: int, seed: int) -> DataLoader:
    scenes = Scenes(folder)
    readable = [index for index in range(len(scenes)) if scenes[index] is not None]
    order = np.random.default_rng(seed).permutation(readable).tolist()
    return DataLoader(scenes, batch_size, sampler=order, collate_fn=collate)


@exercise.also_right
def topped_up(folder: str | Path, batch_size: int, seed: int) -> Iterator[Any]:
    scenes = Scenes(folder)
    waiting: list[Sample | None] = []
    for index in torch.randperm(len(scenes), generator=torch.Generator().manual_seed(seed)):
        if len(waiting) == batch_size:
            yield collate(waiting)
            waiting = []
        if sample := scenes[int(index)]:
            waiting.append(sample)
    if waiting:
        yield collate(waiting)


@exercise.mistake(
    "batches-cut-before-filtering",
    "Where files are broken, batches come out short, or `None`, as a plain `DataLoader`'s do. "
    "Could you drop the broken samples before you count out a batch?",
    "no-work",
)
def plain_loader(folder: str | Path, batch_size: int, seed: int) -> Iterator[Any]:
    samples = shuffled(folder, seed)
    while batch := list(itertools.islice(samples, batch_size)):
        yield collate(batch)


@exercise.mistake(
    "last-batch-lost",
    "When the readable images do not divide by the batch size, they do not each come once. Is "
    "anything still waiting when the loop ends?",
    "misses",
)
def drops_last(folder: str | Path, batch_size: int, seed: int) -> Iterator[Any]:
    return (b for b in reference(folder, batch_size, seed) if len(b["images"]) == batch_size)


@exercise.mistake(
    "order-not-from-the-seed",
    "One seed gives a different order each time, so a run cannot be repeated. Which generator "
    "does your shuffle draw from?",
    "slip",
)
def global_generator(folder: str | Path, batch_size: int, seed: int) -> Iterator[Any]:
    return in_batches(shuffled(folder, None), batch_size)


@exercise.mistake(
    "same-batches-for-every-seed",
    "Another seed puts the same images together, so every epoch would see the same batches. Does "
    "`seed` reach a shuffle of all the images?",
    "slip",
)
def fixed_order(folder: str | Path, batch_size: int, seed: int) -> Iterator[Any]:
    return reference(folder, batch_size, 0)


@exercise.mistake(
    "epoch-read-ahead",
    "The files are read long before their batches are asked for. A real dataset "
    "would not fit in memory. Could you yield each batch as soon as it is full?",
    "slip",
)
def all_at_once(folder: str | Path, batch_size: int, seed: int) -> list[Any]:
    return list(reference(folder, batch_size, seed))


@exercise.mistake(
    "nothing-readable-raises",
    "A folder with no readable image raises. A `DataLoader` with `shuffle=True` refuses an empty "
    "dataset, for one. What should an epoch of nothing be?",
    "slip",
)
def refuses_nothing(folder: str | Path, batch_size: int, seed: int) -> Iterator[Any]:
    if not any(shuffled(folder, seed)):
        raise ValueError("nothing to shuffle")
    return reference(folder, batch_size, seed)


@exercise.mistake(
    "empty-last-batch",
    "When the readable images divide evenly into batches, there is a batch that is `None`. Do you "
    "collate what is left over even when nothing is?",
    "slip",
    form=True,
)
def always_a_rest(folder: str | Path, batch_size: int, seed: int) -> Iterator[Any]:
    size = batch_size
    for batch in reference(folder, batch_size, seed):
        size = len(batch["images"])
        yield batch
    if size == batch_size:
        yield None
