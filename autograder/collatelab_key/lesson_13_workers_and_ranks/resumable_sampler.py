import itertools
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from collatelab.exercise import Call, Exercise, call
from collatelab_key.lesson_13_workers_and_ranks.probing import (
    GLOBALS_USED,
    are_ints,
    as_ints,
    global_state,
    looks_shuffled,
    stir,
)


class Reference:
    def __init__(self, size: int, seed: int = 0) -> None:
        self.size, self.seed, self.epoch, self.done = size, seed, 0, 0

    def order(self) -> list[int]:
        return random.Random(f"{self.seed}/{self.epoch}").sample(range(self.size), self.size)

    def __iter__(self) -> Iterator[int]:
        return iter(self.order()[self.done :])

    def __len__(self) -> int:
        return self.size - self.done

    def advance(self, count: int) -> None:
        self.done += count

    def set_epoch(self, epoch: int) -> None:
        if epoch != self.epoch:
            self.epoch, self.done = epoch, 0

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "done": self.done}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.epoch, self.done = state["epoch"], state["done"]


exercise = Exercise(
    "ResumableSampler",
    Reference,
    points=2,
    manners=(),
    hints=[
        "Two numbers say where you are: the epoch, and how many samples are done. The order "
        "itself need not be saved, if you can make it again.",
        "In `__iter__`, shuffle with a new generator made from the seed and the epoch, and skip "
        "what is done. Only `advance` counts.",
        "`np.random.default_rng([self.seed, self.epoch]).permutation(self.size)[self.done:]` is "
        "what is left. `set_epoch` sets `done` to 0 only if the epoch is another one.",
    ],
    why="The order is a function of the seed and the epoch, so two integers are the whole state. "
    "The training loop does the counting, because only it knows what has been trained on.",
)
exercise.point(
    "Each epoch has a new shuffle, which depends only on the seed and the epoch. A pass yields "
    "that order without the samples that are done, after `advance` and after `load_state_dict`.",
    "random order",
    "new for each epoch",
    "repeatable",
    "another epoch",
    "skips what is done",
    "iterating changes nothing",
    "takes up the place",
    groups=["basics", "resuming", "carrying on"],
)
exercise.point("An epoch's order is every `int` in `range(size)` once.", "each index once")
exercise.clause("A new seed gives a new shuffle.", "new for each seed")
exercise.clause("The global generators are left as they were.", "global generators")
exercise.clause("`len` says how many are left.", "len", "what is left", "resumed")
exercise.clause(
    "`load_state_dict` also restores the state in a sampler that was already used.", "reloaded"
)
exercise.clause("`state_dict()` gives the epoch, and how many are done.", "state")
exercise.clause("`advance` does not affect a pass that has already started.", "a running pass")
exercise.clause("Given the current epoch, `set_epoch` does nothing.", "the same epoch")
exercise.clause("A state is never changed once it is returned.", "a state is a copy")
exercise.feature(
    "`advance` is called more than once",
    lambda given: len(given["steps"]) > 1,
    lambda given: [{"steps": [sum(given["steps"])]}],
)
exercise.feature(
    "some samples are done", lambda given: any(given["steps"]), lambda _: [{"steps": []}]
)


def indices(sampler: Any, size: int) -> list[Any]:
    return list(itertools.islice(sampler, 2 * size + 2))


def at_epoch(answer: Any, size: int, seed: int, epoch: int) -> Any:
    sampler = answer(size, seed)
    sampler.set_epoch(epoch)
    return sampler


def orders(answer: Any, size: int, seed: int) -> dict[str, Any]:
    before = global_state()
    sampler = answer(size, seed=seed) if seed else answer(size)
    out: dict[str, Any] = {"len": len(sampler), "epoch 0": indices(sampler, size)}
    sampler.set_epoch(1)
    out["epoch 1"] = indices(sampler, size)
    out["globals untouched"] = global_state() == before
    stir()
    out["twin at 0"] = indices(at_epoch(answer, size, seed, 0), size)
    out["twin at 1"] = indices(at_epoch(answer, size, seed, 1), size)
    out["next seed"] = indices(answer(size, seed + 1), size)
    return out


def orders_code(size: int, seed: int) -> str:
    return (
        f"for seed in ({seed}, {seed}, {seed + 1}):\n    sampler = ResumableSampler({size}, seed)\n"
        "    for epoch in range(2):\n        sampler.set_epoch(epoch)\n"
        "        print(seed, epoch, len(sampler), list(sampler))"
    )


def each_once(out: Any, size: int, seed: int) -> str | None:
    for name in ("epoch 0", "epoch 1", "next seed"):
        if not are_ints(out[name]) or sorted(out[name]) != list(range(size)):
            return f"A pass should yield each int below {size} once."
    return None if out["len"] == size else f"len(sampler) should be {size}."


def unlike(other: str, problem: str) -> Any:
    return lambda out, size, _: problem if size > 20 and out["epoch 0"] == out[other] else None


def is_random(out: Any, size: int, seed: int) -> str | None:
    return None if size < 20 or looks_shuffled(out["epoch 0"], size) else "It is not shuffled."


def repeatable(out: Any, *_: Any) -> str | None:
    same = all(out[f"epoch {n}"] == out[f"twin at {n}"] for n in range(2))
    return None if same else "Two samplers with the same seed and epoch give different orders."


ORDERS = {
    "each index once": each_once,
    "random order": is_random,
    "new for each epoch": unlike("epoch 1", "Epoch 1 has the order of epoch 0."),
    "new for each seed": unlike("next seed", "The next seed gives the same order."),
    "repeatable": repeatable,
    "global generators": lambda out, *_: None if out["globals untouched"] else GLOBALS_USED,
}


def smaller(case: Call) -> Iterator[Call]:
    yield call(4, 0)


@exercise.cases(
    "basics", weight=2, probe=orders, paste=orders_code, properties=ORDERS, shrink=smaller
)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(30, 0)
    yield call(rng.randrange(31, 60), 2**31 - 2 - rng.randrange(1000))
    yield call(1, 10).rare()
    yield call(0, 10).rare()


def interrupted(answer: Any, size: int, seed: int, epoch: int, steps: list[int]) -> dict[str, Any]:
    out: dict[str, Any] = {"whole epoch": indices(at_epoch(answer, size, seed, epoch), size)}
    sampler = at_epoch(answer, size, seed, epoch)
    running = iter(DataLoader(range(size), batch_size=None, sampler=sampler))  # type: ignore[arg-type]
    out["running pass"] = list(itertools.islice(running, sum(steps) + 2))
    for count in steps:
        sampler.advance(count)
    state = sampler.state_dict()
    out["state"] = dict(state)
    out["running pass"] += indices(running, size)
    out["left"] = len(sampler), indices(sampler, size)

    resumed = answer(size, seed)
    resumed.load_state_dict(given := {"epoch": epoch, "done": sum(steps)})
    out["resumed"] = len(resumed), indices(resumed, size)
    resumed.set_epoch(epoch)
    out["same epoch set"] = len(resumed), indices(resumed, size)
    extra = min(1, size - sum(steps))
    resumed.advance(extra)
    out["saved again"] = dict(resumed.state_dict())
    for name, each, other in (("later", resumed, epoch + 1), ("earlier", sampler, epoch // 2)):
        each.set_epoch(other if other != epoch else 7)
        out[name] = dict(each.state_dict()), indices(each, size)
    out["next epoch"] = indices(at_epoch(answer, size, seed, epoch + 1), size)
    used = at_epoch(answer, size, seed, epoch)
    used.advance(1)
    used.load_state_dict({"epoch": epoch, "done": sum(steps)})
    out["reloaded"] = len(used), indices(used, size)
    out["saved states kept"] = state == out["state"] and given == {
        "epoch": epoch,
        "done": sum(steps),
    }
    return out


def interrupted_code(size: int, seed: int, epoch: int, steps: list[int]) -> str:
    return (
        f"sampler = ResumableSampler({size}, {seed})\nsampler.set_epoch({epoch})\n"
        f'print("whole epoch", list(sampler))\nfor count in {steps}:\n    sampler.advance(count)\n'
        'print("left", len(sampler), list(sampler), sampler.state_dict())\n'
        f"resumed = ResumableSampler({size}, {seed})\n"
        "resumed.load_state_dict(sampler.state_dict())\n"
        f"for epoch in ({epoch}, {epoch + 1}):\n    resumed.set_epoch(epoch)\n"
        '    print("resumed", epoch, len(resumed), list(resumed))\n'
        f"resumed.set_epoch({epoch})\nresumed.advance(1)\n"
        "resumed.load_state_dict(sampler.state_dict())\n"
        'print("reloaded", len(resumed), list(resumed))'
    )


def gives_the_rest(name: str, when: str) -> Any:
    def holds(out: Any, size: int, seed: int, epoch: int, steps: list[int]) -> str | None:
        rest = out["whole epoch"][sum(steps) :]
        if out[name][1] != rest:
            return f"{when}, a pass should yield the epoch's order from position {sum(steps)} on."
        return None if out[name][0] == len(rest) else f"{when}, len should be {len(rest)}."

    return holds


def saves(out: Any, size: int, seed: int, epoch: int, steps: list[int]) -> str | None:
    for name, done in (("state", sum(steps)), ("saved again", min(size, sum(steps) + 1))):
        if out[name] != (want := {"epoch": epoch, "done": done}):
            before = "" if name == "state" else "load_state_dict, set_epoch of that epoch, and "
            return f"After {before}advance, state_dict() is {out[name]}, not {want}."
    return None if out["saved states kept"] else "A saved state changes as the sampler goes on."


def runs_on(out: Any, *_: Any) -> str | None:
    same = out["running pass"] == out["whole epoch"]
    return None if same else "Calling advance affects a pass that has already started."


def starts_anew(out: Any, size: int, seed: int, epoch: int, steps: list[int]) -> str | None:
    right = out["later"] == ({"epoch": epoch + 1, "done": 0}, out["next epoch"])
    right &= out["earlier"][0]["done"] == 0 and len(out["earlier"][1]) == size
    return None if right else "Another epoch should start from its beginning, with nothing done."


RESUMING = {
    "state": saves,
    "what is left": gives_the_rest("left", "After advance"),
    "a running pass": runs_on,
    "resumed": gives_the_rest("resumed", "After load_state_dict"),
    "reloaded": gives_the_rest("reloaded", "After advance and then load_state_dict"),
    "the same epoch": gives_the_rest("same epoch set", "After set_epoch with the same epoch"),
    "another epoch": starts_anew,
}


def fewer_steps(case: Call) -> Iterator[Call]:
    _, _, epoch, steps = case.args
    for fewer in ([2], [1, 2], [0], [8]):
        yield call(8, 0, min(epoch, 1), fewer[: len(steps)])


@exercise.cases(
    "resuming",
    weight=4,
    probe=interrupted,
    paste=interrupted_code,
    properties=RESUMING,
    shrink=fewer_steps,
)
def resuming(rng: random.Random) -> Iterator[Call]:
    yield call(24, 0, 1, [2, 3])
    yield call(30, rng.randrange(10, 1000), 0, [rng.randrange(10, 20)])
    yield call(30, 100, 1000, [0, 0]).rare()
    yield call(30, 100, 3, [20, 10]).rare()


def carry_on(answer: Any, size: int, seed: int, epoch: int, steps: list[int]) -> dict[str, Any]:
    """Each step has a sampler of its own, so that one fault breaks one property."""
    whole, advanced, counted, saved = (at_epoch(answer, size, seed, epoch) for _ in range(4))
    state = saved.state_dict()
    as_returned = dict(state)
    for sampler, count in itertools.product((advanced, counted, saved), steps):
        sampler.advance(count)
    loaded = answer(size, seed)
    loaded.load_state_dict({"epoch": epoch, "done": sum(steps)})
    passes = {"whole epoch": whole, "advanced": advanced, "loaded": loaded}
    out = {name: indices(sampler, size) for name, sampler in passes.items()}
    out["advanced and read again"] = indices(advanced, size)
    return {name: as_ints(order) for name, order in out.items()} | {
        "ints": are_ints(out["whole epoch"]),
        "len after advance": len(counted),
        "state kept": state == as_returned,
    }


def carry_on_code(size: int, seed: int, epoch: int, steps: list[int]) -> str:
    return (
        f"sampler = ResumableSampler({size}, {seed})\nsampler.set_epoch({epoch})\n"
        'state = sampler.state_dict()\nprint("whole epoch", state, list(sampler))\n'
        f"for count in {steps}:\n    sampler.advance(count)\n"
        'print("left", len(sampler), list(sampler), "and the first state", state)\n'
        f"resumed = ResumableSampler({size}, {seed})\n"
        f"resumed.load_state_dict({ {'epoch': epoch, 'done': sum(steps)} })\n"
        'print("resumed", list(resumed))'
    )


def yields_the_rest(name: str, when: str) -> Any:
    def holds(out: Any, size: int, seed: int, epoch: int, steps: list[int]) -> str | None:
        rest = out["whole epoch"][sum(steps) :]
        return None if out[name] == rest else f"{when}, a pass yields {out[name]}, not {rest}."

    return holds


def counts_the_rest(out: Any, size: int, seed: int, epoch: int, steps: list[int]) -> str | None:
    got, want = out["len after advance"], size - sum(steps)
    return None if got == want else f"With {sum(steps)} of {size} done, len is {got}, not {want}."


def has_each_value(out: Any, size: int, *_: Any) -> str | None:
    is_whole = sorted(out["whole epoch"]) == list(range(size))
    return None if is_whole else f"A pass should yield each int below {size} once."


def is_true(name: str, problem: str) -> Any:
    return lambda out, *_: None if out[name] else problem


CARRYING_ON = {
    "skips what is done": yields_the_rest("advanced", "After advance"),
    "iterating changes nothing": yields_the_rest("advanced and read again", "The second time"),
    "takes up the place": yields_the_rest("loaded", "After load_state_dict"),
    "len": counts_the_rest,
    "each value once": has_each_value,
    "ints": is_true("ints", "A pass should yield ints."),
    "a state is a copy": is_true("state kept", "advance changes a state that was returned before."),
}


@exercise.cases(
    "carrying on",
    weight=0,
    probe=carry_on,
    paste=carry_on_code,
    properties=CARRYING_ON,
    shrink=fewer_steps,
)
def carrying_on(rng: random.Random) -> Iterator[Call]:
    yield call(12, 0, 1, [2, 3])


@exercise.also_right
class WithAQueue:
    def __init__(self, size: int, seed: int = 0) -> None:
        self.size, self.seed = size, seed
        self.load_state_dict({"epoch": 0, "done": 0})

    def __iter__(self) -> Iterator[int]:
        yield from tuple(self.left)

    def __len__(self) -> int:
        return len(self.left)

    def advance(self, count: int) -> None:
        del self.left[:count]

    def set_epoch(self, epoch: int) -> None:
        if epoch != self.epoch:
            self.load_state_dict({"epoch": epoch, "done": 0})

    def state_dict(self) -> dict[str, int]:
        return {"done": self.size - len(self.left), "epoch": self.epoch}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.epoch: int = state["epoch"]
        generator = torch.Generator().manual_seed(self.seed + self.epoch)
        self.left: list[int] = torch.randperm(self.size, generator=generator).tolist()
        self.advance(state["done"])


@exercise.also_right
class ByReplay:
    def __init__(self, size: int, seed: int = 0) -> None:
        self.size, self.seed, self.state = size, seed, {"epoch": 0, "done": 0}

    def __iter__(self) -> Iterator[int]:
        rng, order = np.random.RandomState(self.seed), np.arange(self.size)
        for _ in range(self.state["epoch"] + 1):
            rng.shuffle(order)
        return itertools.islice(order, self.state["done"], None)

    def __len__(self) -> int:
        return self.size - self.state["done"]

    def advance(self, count: int) -> None:
        self.state["done"] += count

    def set_epoch(self, epoch: int) -> None:
        self.state = self.state if epoch == self.state["epoch"] else {"epoch": epoch, "done": 0}

    def state_dict(self) -> dict[str, int]:
        return dict(self.state)

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.state = dict(state)


@exercise.also_right
class ByLots:
    def __init__(self, size: int, seed: int = 0) -> None:
        self.size, self.seed, self.epoch, self.steps = size, seed, 0, [0]

    def __iter__(self) -> Iterator[int]:
        lots = np.random.default_rng([self.epoch, self.seed]).random(self.size)
        return iter(sorted(range(self.size), key=lambda i: lots[i])[sum(self.steps) :])

    def __len__(self) -> int:
        return self.size - sum(self.steps)

    def advance(self, count: int) -> None:
        self.steps.append(count)

    def set_epoch(self, epoch: int) -> None:
        self.epoch, self.steps = epoch, self.steps if epoch == self.epoch else []

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "done": sum(self.steps)}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.epoch, self.steps = state["epoch"], [state["done"]]


@exercise.mistake(
    "same-order-every-epoch",
    "Epoch 1 has the order of epoch 0. Does the epoch reach the generator's seed?",
    "misses",
)
class NoEpoch(Reference):
    def order(self) -> list[int]:
        return random.Random(self.seed).sample(range(self.size), self.size)


@exercise.mistake(
    "set-epoch-forgets-the-place",
    "A training loop calls `set_epoch` at the top of each epoch, the resumed one too, and that "
    "loses the place which was just loaded. Start again only when the epoch is another one.",
    "slip",
)
class AlwaysResets(Reference):
    def set_epoch(self, epoch: int) -> None:
        self.epoch, self.done = epoch, 0


@exercise.mistake(
    "place-carried-into-next-epoch",
    "A new epoch does not start from its beginning. What should `set_epoch` do to the count of "
    "samples done?",
    "misses",
)
class NeverResets(Reference):
    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch


@exercise.mistake(
    "epoch-not-restored",
    "After `load_state_dict`, the sampler does not continue the saved epoch's order. Are both "
    "numbers restored, and is the order made from the restored epoch?",
    "misses",
)
class OnlyDone(Reference):
    def load_state_dict(self, state: dict[str, int]) -> None:
        self.done = state["done"]


@exercise.mistake(
    "counts-what-it-hands-out",
    "Indices count as done as soon as they are yielded. A loader prefetches them ahead of the "
    "training loop, so resuming would skip samples. Let only `advance` move the count.",
    "misses",
)
class Counting(Reference):
    def __iter__(self) -> Iterator[int]:
        for index in self.order()[self.done :]:
            self.done += 1
            yield index

    def __len__(self) -> int:
        return max(0, self.size - self.done)


@exercise.mistake(
    "seed-ignored",
    "Another seed gives the same order. Does `seed` reach the generator?",
    "slip",
)
class NoSeed(Reference):
    def order(self) -> list[int]:
        return random.Random(self.epoch).sample(range(self.size), self.size)


@exercise.mistake(
    "global-generator-reseeded",
    "The sampler changes a global generator. Dropout draws from those too. Make a generator of "
    "your own.",
    "slip",
)
class Reseeding(Reference):
    def order(self) -> list[int]:
        random.seed(self.seed)
        return super().order()


@exercise.mistake(
    "len-ignores-what-is-done",
    "Once some samples are done, `len` is not the number that are left. Does it subtract the "
    "samples that are done?",
    "slip",
)
class WholeLen(Reference):
    def __len__(self) -> int:
        return self.size


@exercise.mistake(
    "done-samples-come-again",
    "Once some samples are done, a pass does not yield just the rest of the order. Does "
    "`__iter__` skip exactly those at its start?",
    "misses",
)
class FromTheTop(Reference):
    def __iter__(self) -> Iterator[int]:
        return iter(self.order())


@exercise.mistake(
    "advance-does-not-add",
    "After a second `advance`, the count of samples done is wrong. Is `count` added to it, or put "
    "in its place?",
    "misses",
)
class Overwrites(Reference):
    def advance(self, count: int) -> None:
        self.done = count


@exercise.mistake(
    "loading-loses-the-place",
    "After `load_state_dict`, a new sampler is not at the saved place. Is `done` restored? Does a "
    "later call of `set_epoch` inside it clear the count again?",
    "misses",
)
class OnlyEpoch(Reference):
    def load_state_dict(self, state: dict[str, int]) -> None:
        self.epoch, self.done = state["epoch"], 0


@exercise.mistake(
    "state-is-not-a-copy",
    "A state that was returned changes when the sampler goes on, so a checkpoint kept in memory "
    "would move with it. Does `state_dict` return the sampler's own dict?",
    "slip",
)
class Aliased(Reference):
    def state_dict(self) -> dict[str, int]:
        self.returned = super().state_dict()
        return self.returned

    def advance(self, count: int) -> None:
        super().advance(count)
        getattr(self, "returned", {})["done"] = self.done


@exercise.mistake(
    "indices-not-ints",
    "A pass yields something other than `int`s. Do you iterate over a tensor? `.tolist()` "
    "converts it.",
    "slip",
    form=True,
)
class Tensors(Reference):
    def __iter__(self) -> Iterator[Any]:
        return iter(torch.tensor(self.order()[self.done :]))
