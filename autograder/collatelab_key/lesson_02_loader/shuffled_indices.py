import random
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from collatelab.exercise import Call, Exercise, call
from collatelab_key.lesson_01_datasets.steps import steps

# Code for a probe: a value that changes if any global generator is seeded or drawn from.
GLOBAL_STATE = """\
import pickle, random, numpy as np, torch
def global_state():
    return random.getstate(), pickle.dumps(np.random.get_state()), torch.get_rng_state().numpy().tobytes()
"""  # noqa: E501


def reference(n: int, seed: int) -> list[int]:
    rng, waiting = random.Random(seed), list(range(n))
    return [waiting.pop(rng.randrange(len(waiting))) for _ in range(n)]


exercise = Exercise(
    "shuffled_indices",
    reference,
    points=2,
    forbids=[
        "torch.utils.data.RandomSampler",
        "torch.utils.data.SubsetRandomSampler",
        "torch.utils.data.DataLoader",
    ],
    hints=[
        "Make a generator of your own inside the function, from `seed`, and draw only from that.",
        "`torch.randperm(n)` is a random order of 0 to `n - 1`. Like `torch.rand`, it takes a "
        "`generator` argument.",
        "With `generator = torch.Generator().manual_seed(seed)`, call "
        "`torch.randperm(n, generator=generator)`, and make a list of it with `.tolist()`.",
    ],
    why="A permutation always holds each index once. The generator is made inside the call, so "
    "the order depends on the seed alone, and no other code's random numbers change.",
)
exercise.point("The list holds each of 0 to `n - 1` once, in a random order.")
exercise.point(
    "The same seed gives the same order, and another seed an unrelated one.",
    groups=["the seed decides"],
)
exercise.clause("0 is a seed like any other.", groups=["the seed decides"])
exercise.clause("Every order is equally likely.", groups=["any order can occur"])
exercise.clause(
    "The global generators are left as they were.", groups=["global generators left alone"]
)
exercise.clause("`n` may be 0 or 1.", groups=["edges"])

run = partial(steps, "shuffled_indices")


def is_shuffled(order: Any, n: int, seed: int) -> str | None:
    if not isinstance(order, list | tuple):
        return f"The result should be a list, and its type is `{type(order).__name__}`."
    if others := [type(index).__name__ for index in order if type(index) is not int]:
        return f"Each index should be a Python int, and one has the type `{others[0]}`."
    if len(order) != n:
        return f"The list has {len(order)} indices, and should have {n}."
    if list(order) in (sorted(order), sorted(order, reverse=True)):
        return f"The {n} indices are in rising or falling order."
    return None


def has_each_once(order: Any, n: int, seed: int) -> str | None:
    if not isinstance(order, Collection):
        return None
    missing = set(range(n)) - {int(index) for index in order}
    if missing:
        return f"Index {min(missing)} is missing."
    return None if len(order) == n else f"There are {len(order)} indices for {n} samples."


# From 20 indices up, the chance that a fair shuffle leaves them in order is below 1e-18.
@exercise.cases(
    "basics",
    weight=4,
    properties={"a shuffled list": is_shuffled, "each index once": has_each_once},
    shrink=lambda _: [call(20, 0)],
)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(20, 0)
    yield call(25, seed=1)
    yield call(rng.randint(100, 400), rng.randrange(2**31))


@exercise.cases(
    "the seed decides",
    weight=3,
    **run(
        """
        def order(seed):
            return [int(index) for index in shuffled_indices(30, seed)]
        """,
        "order(seed) == order(seed)",
        "order(seed) != order(seed + 1)",
    ),
)
def seeded(rng: random.Random) -> Iterator[Call]:
    yield call(seed=0).rare()
    yield call(seed=rng.randrange(2**30))


# A fair shuffle misses one of the six in 200 tries less than once in 1e15.
@exercise.cases(
    "any order can occur",
    weight=1,
    **run(
        """
        from itertools import permutations
        orders = {tuple(map(int, shuffled_indices(3, seed))) for seed in range(200)}
        """,
        "orders == set(permutations(range(3)))",
    ),
)
def fair(rng: random.Random) -> Iterator[Call]:
    yield call()


@exercise.cases(
    "global generators left alone",
    weight=2,
    **run(
        f"{GLOBAL_STATE}before = global_state()\nshuffled_indices(20, seed)",
        "global_state() == before",
    ),
)
def private(rng: random.Random) -> Iterator[Call]:
    yield call(seed=70_000)  # above every seed that a trial starts from


@exercise.cases("edges", weight=1)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call(1, 5)
    yield call(0, 5)


@exercise.also_right
def with_numpy(n: int, seed: int) -> list[int]:
    return list(np.random.default_rng(seed).permutation(n))


@exercise.also_right
def with_forked_state(n: int, seed: int) -> list[int]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return torch.rand(n).argsort().tolist()


@exercise.mistake(
    "global-generator-seeded",
    "A global generator is changed, as it is by `torch.manual_seed` or `random.seed`. "
    "Dropout and augmentation draw from those too. Use a generator of your own.",
    "slip",
)
def seeds_everyone(n: int, seed: int) -> list[int]:
    torch.default_generator.manual_seed(seed)
    return torch.randperm(n).tolist()


@exercise.mistake(
    "seed-ignored",
    "One seed gives another order each time, and a global generator is changed. Make a "
    "generator from `seed`, and pass it to the function that draws.",
    "misses",
)
def unseeded(n: int, seed: int) -> list[int]:
    return torch.randperm(n).tolist()


@exercise.mistake(
    "one-order-for-every-seed",
    "Different seeds give the same order, so every epoch would too. Does `seed` reach your "
    "generator?",
    "misses",
)
def fixed_seed(n: int, seed: int) -> list[int]:
    return reference(n, 0)


@exercise.mistake(
    "indices-missing",
    "Some indices are missing, so those samples would never be seen. That happens if each index "
    "is drawn separately, or from the wrong range. You need a permutation of 0 to `n - 1`.",
    "misses",
)
def with_replacement(n: int, seed: int) -> list[int]:
    return random.Random(seed).choices(range(n), k=n)


@exercise.mistake(
    "order-left-as-tensor",
    "The order is not a list of Python ints. Is it still a tensor? Its items are then tensors too, "
    "which not every dataset takes as an index. `.tolist()` converts them all.",
    "slip",
    convention=True,
)
def as_tensor(n: int, seed: int) -> torch.Tensor:
    return torch.randperm(n, generator=torch.Generator().manual_seed(seed))


@exercise.mistake(
    "order-left-as-array",
    "The order is not a list of Python ints. Is it still a NumPy array? `.tolist()` converts it.",
    "slip",
    form=True,
)
def as_array(n: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).permutation(n)


@exercise.mistake(
    "indices-left-as-tensors",
    "The indices are not Python ints. `list(tensor)` gives a list of tensors, and "
    "`tensor.tolist()` a list of numbers.",
    "slip",
    form=True,
)
def list_of_tensors(n: int, seed: int) -> list[torch.Tensor]:
    return list(as_tensor(n, seed))


@exercise.mistake(
    "generator-never-seeded",
    "One seed gives another order each time. Do you make a new generator from `seed` in each call?",
    "misses",
)
def from_entropy(n: int, seed: int) -> list[int]:
    return random.Random().sample(range(n), n)


@exercise.mistake(
    "never-shuffled",
    "The indices are in order, whatever the seed. Do you shuffle one list and return another?",
    "no-work",
)
def in_order(n: int, seed: int) -> list[int]:
    return list(range(n))


@exercise.mistake(
    "order-not-returned",
    "The result is `None`. Is there a `return`? Note that `shuffle` changes a list in place, "
    "and itself returns `None`.",
    "no-work",
)
def nothing(n: int, seed: int) -> None:
    return None
