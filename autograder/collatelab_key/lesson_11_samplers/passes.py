"""How the three samplers are driven, and the properties that they share.

Every probe takes `(items, limit, seed)`: lengths or sizes, then a batch size or a budget.
"""

import inspect
import itertools
import json
import operator
import random
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from statistics import fmean
from typing import Any

import numpy as np
import torch

from collatelab import data
from collatelab.exercise import Property, Raised, attempt, source
from collatelab_key.lesson_11_samplers.padding_waste import reference as padding_waste

Batches = list[list[int]]
Passes = dict[str, Any]

MOST_WASTE = 0.35
EPOCHS = (0, 1, 2)

GLOSS_LENGTHS = "[len(text) for text in data.glosses().tokens[:{}]]"
SCENE_SIZES = (
    '[(image["height"], image["width"]) for image in json.loads(\n'
    '    (data.scene_folder() / "instances.json").read_text(encoding="utf-8"))["images"]]'
)


@cache
def gloss_lengths() -> list[int]:
    return [len(text) for text in data.glosses().tokens[:1000]]


@cache
def scene_sizes() -> list[tuple[int, int]]:
    text = (data.scene_folder() / "instances.json").read_text(encoding="utf-8")
    return [(image["height"], image["width"]) for image in json.loads(text)["images"]]


def one_pass(sampler: Any, count: int) -> list[Any]:
    # All are gathered before any is read, so that a list which is yielded and then emptied shows.
    # The limit stops an endless sampler.
    batches = list(itertools.islice(sampler, 2 * count + 1))
    for position, batch in enumerate(batches):
        indices = attempt(lambda items: [operator.index(item) for item in items], batch)
        batches[position] = batch if isinstance(indices, Raised) else indices
    return batches


def three_epochs(answer: Any, items: Sequence[Any], *args: int, **kwargs: int) -> Passes:
    """Each epoch has a sampler of its own, so that a fault in repeating costs nothing here."""
    seen: Passes = {}
    for epoch in EPOCHS:
        sampler = answer(items, *args, **kwargs)
        if epoch == EPOCHS[-1]:
            attempt(len, sampler)  # so that a count which is kept from epoch 0 shows
        if epoch:
            sampler.set_epoch(epoch)
        size = attempt(len, sampler)
        seen[f"epoch {epoch}"] = one_pass(sampler, len(items))
        seen[f"len in epoch {epoch}"] = size
    return seen


def global_state() -> tuple[Any, ...]:
    _, keys, *rest = np.random.get_state()
    return (
        random.getstate(),
        np.array(keys).tobytes(),
        rest,
        torch.get_rng_state().numpy().tobytes(),
    )


def reruns(answer: Any, items: Sequence[Any], limit: int) -> Passes:
    count, before = len(items), global_state()
    sampler, other = answer(items, limit), answer(items, limit, seed=1)
    seen: Passes = {"epoch 0": one_pass(sampler, count)}
    next(iter(sampler), None)
    seen["second pass"] = one_pass(sampler, count)
    for epoch in EPOCHS[1:]:
        sampler.set_epoch(epoch)
        seen[f"epoch {epoch}"] = one_pass(sampler, count)
    seen["seed 1 in epoch 0"] = one_pass(other, count)
    other.set_epoch(1)
    seen["seed 1 in epoch 1"] = one_pass(other, count)
    seen["global generators moved"] = global_state() != before

    random.random(), np.random.rand(), torch.rand(1)
    twin = answer(items, limit, 0)
    for epoch in (2, 0):
        twin.set_epoch(epoch)
        seen[f"twin in epoch {epoch}"] = one_pass(twin, count)
    return seen


def with_names(probe: Callable[..., Any], *names: str) -> Callable[..., Any]:
    """A condition calls an argument by its name in the probe, which must be the contract's."""

    def named(*args: Any, **kwargs: Any) -> Any:
        return probe(*args, **kwargs)

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(name, kind) for name in ("answer", *names, "seed")]
    vars(named)["__signature__"] = inspect.Signature(parameters)
    return named


def _assignment(items: Sequence[Any]) -> tuple[str, str]:
    """A variable's name, and a line that gives it these items."""
    variable = "sizes" if isinstance(items[0], tuple) else "lengths"
    written = source(items)
    if items == scene_sizes():
        written = SCENE_SIZES
    elif len(items) > 20 and items == gloss_lengths()[: len(items)]:
        written = GLOSS_LENGTHS.format(len(items))
    elif len(items) > 20 and len(set(items)) <= 2:
        runs = [f"[{item}] * {len(list(run))}" for item, run in itertools.groupby(items)]
        written = min(written, " + ".join(runs), key=len)
    return variable, f"{variable} = {written}\n"


def paste_for(name: str) -> Callable[..., str]:
    def paste(items: Sequence[Any], *args: int, **kwargs: int) -> str:
        variable, assignment = _assignment(items)
        settings = [*map(str, args), *(f"{key}={value}" for key, value in kwargs.items())]
        return (
            f"{assignment}sampler = {name}({variable}, {', '.join(settings)})\n"
            "for epoch in range(3):\n"
            "    sampler.set_epoch(epoch)\n"
            f"    print([batch for batch in sampler]{'[:6]' * (len(items) > 24)}, len(sampler))"
        )

    return paste


def reruns_paste_for(name: str) -> Callable[..., str]:
    def paste(items: Sequence[Any], limit: int) -> str:
        variable, assignment = _assignment(items)
        return (
            f"{assignment}for seed in (0, 1):\n"
            f"    sampler = {name}({variable}, {limit}, seed)\n"
            "    for epoch in (0, 0, 1, 2, 0):\n"
            "        sampler.set_epoch(epoch)\n"
            f"        print(seed, epoch, [{variable}[batch[0]] for batch in sampler][::8])"
        )

    return paste


def in_each_epoch(problem: Callable[[Batches, Any, int], str | None]) -> Property:
    """A property of one pass, given `(batches, items, limit)`, that must hold in every epoch."""

    def holds(seen: Passes, items: Sequence[Any], *args: int, **kwargs: int) -> str | None:
        limit = args[0] if args else next(v for key, v in kwargs.items() if key != "seed")
        for epoch in EPOCHS:
            batches = seen[f"epoch {epoch}"]
            if sentence := malformed(batches, len(items)) or problem(batches, items, limit):
                return f"In epoch {epoch}, {sentence}."
        return None

    return holds


def malformed(batches: list[Any], count: int) -> str | None:
    for number, batch in enumerate(batches):
        if not isinstance(batch, list) or not all(type(index) is int for index in batch):
            return f"batch {number} is not a list of integers"
        if strays := [index for index in batch if not 0 <= index < count]:
            return f"batch {number} holds {strays[0]}, but the indices run from 0 to {count - 1}"
    return None


def missing(batches: Batches, items: Sequence[Any], _: int) -> str | None:
    lost = sorted(set(range(len(items))).difference(*batches))
    if not lost:
        return None
    return f"index {lost[0]} is in no batch ({len(lost)} of the {len(items)} are missing)"


def mostly_missing(batches: Batches, items: Sequence[Any], limit: int) -> str | None:
    """What no constant can keep, and yet one lost batch does not break."""
    return missing(batches, items, limit) if 2 * len(set().union(*batches)) < len(items) else None


def repeated(batches: Batches, *_: Any) -> str | None:
    for index, times in Counter(itertools.chain(*batches)).most_common(1):
        if times > 1:
            return f"index {index} comes {times} times"
    return None


def empty(batches: Batches, *_: Any) -> str | None:
    return f"batch {batches.index([])} is empty" if [] in batches else None


def too_large(batches: Batches, _: Any, batch_size: int) -> str | None:
    largest = max(map(len, batches), default=0)
    if largest <= batch_size:
        return None
    return f"a batch holds {largest} samples, and `batch_size` is {batch_size}"


def too_small(batches: Batches, items: Sequence[Any], batch_size: int) -> str | None:
    if len(batches) * batch_size <= 2 * len(items):
        return None
    mean = len(items) / len(batches)
    return f"the mean batch holds {mean:.2f} samples, which is under half of {batch_size}"


def wasteful(batches: Batches, lengths: list[int], _: int, most: float = MOST_WASTE) -> str | None:
    waste = padding_waste(lengths, list(filter(None, batches)))
    if waste <= most:
        return None
    return f"{waste:.1%} of the positions are padding, and the bound is {MOST_WASTE:.0%}"


def true_len(seen: Passes, *_: Any, **__: Any) -> str | None:
    for epoch in EPOCHS:
        size, count = seen[f"len in epoch {epoch}"], len(seen[f"epoch {epoch}"])
        if isinstance(size, Raised):
            return f"`len(sampler)` raised {size}"
        if size != count:
            return f"In epoch {epoch}, `len(sampler)` is {size}, but the pass yields {count}."
    return None


def repeatable(seen: Passes, *_: Any, **__: Any) -> str | None:
    if seen["second pass"] != seen["epoch 0"]:
        return "A later pass over one sampler, with no `set_epoch` between, gives other batches."
    for epoch in (2, 0):
        if seen[f"twin in epoch {epoch}"] != seen[f"epoch {epoch}"]:
            return (
                f"Two samplers give other batches in epoch {epoch}. One had the default seed, was "
                "read as it came, and then in epochs 1 and 2. Its twin was given seed 0, and was "
                "set to epoch 2 and then to 0."
            )
    return None


def alike(first: Batches, second: Batches) -> bool:
    return list(map(sorted, first)) == list(map(sorted, second))


def new_each_epoch(seen: Passes, *_: Any, **__: Any) -> str | None:
    for a, b in itertools.combinations(EPOCHS, 2):
        if alike(seen[f"epoch {a}"], seen[f"epoch {b}"]):
            return f"Epochs {a} and {b} give the same batches in the same order."
    return None


def new_each_seed(seen: Passes, *_: Any) -> str | None:
    for epoch in (0, 1):
        if alike(seen[f"epoch {epoch}"], seen[f"seed 1 in epoch {epoch}"]):
            return f"In epoch {epoch}, seeds 0 and 1 give the same batches in the same order."
    return None


def own_generator(seen: Passes, *_: Any, **__: Any) -> str | None:
    if seen["global generators moved"]:
        return "The sampler seeds, or draws from, the global generator of random, NumPy or torch."
    return None


ONCE = {"each index once": in_each_epoch(lambda *args: missing(*args) or repeated(*args))}


def whole_pass(bounds: dict[str, Property]) -> dict[str, Property]:
    return {
        "none missing": in_each_epoch(missing),
        "none twice": in_each_epoch(repeated),
        "no empty batch": in_each_epoch(empty),
        **bounds,
        "len": true_len,
    }


def basics_of(bounds: dict[str, Property]) -> dict[str, Property]:
    return {"batches of indices": in_each_epoch(mostly_missing), **whole_pass(bounds)}


def shuffling(measure: Callable[[Any], float], words: str) -> dict[str, Property]:
    """These are asked of 50 batches or more: a fair shuffle then fails once in 10**9 passes."""

    def in_order(batches: Batches, items: Sequence[Any], _: int) -> str | None:
        means = [fmean(measure(items[i]) for i in batch) for batch in batches if batch]
        third = len(means) // 3
        first, last = means[:third], means[-third:]
        if third and (max(first) < min(last) or min(first) > max(last)):
            return f"the batches come in order of {words}: the first and last thirds do not overlap"
        return None

    return {
        "repeatable": repeatable,
        "new each epoch": new_each_epoch,
        "new each seed": new_each_seed,
        "batches shuffled": in_each_epoch(in_order),
        "own generator": own_generator,
    }
