"""Holding still the random generators that a collate or a data set owns."""

import functools
import random
import types
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from collatelab.runtime.state import seed_everything

OWNED = (random.Random, np.random.RandomState, np.random.Generator, torch.Generator)
MOST_OBJECTS = 2000


class Generators:
    """On leaving, each generator is as it was found."""

    def __init__(self, owner: object) -> None:
        self.owned = [(found, _state(found)) for found in _reachable(owner)]

    def __enter__(self) -> "Generators":
        return self

    def __exit__(self, *_: object) -> None:
        for generator, state in self.owned:
            _restore(generator, state)

    def seed(self, seed: int) -> None:
        """Seed these, and the global ones."""
        seed_everything(seed)
        for generator, _ in self.owned:
            if isinstance(generator, torch.Generator):
                generator.manual_seed(seed)
            elif isinstance(generator, np.random.Generator):
                generator.bit_generator.state = type(generator.bit_generator)(seed).state
            else:
                generator.seed(seed)


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state()


def _restore(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif hasattr(generator, "setstate"):
        generator.setstate(state)
    else:
        generator.set_state(state)


def _reachable(owner: object) -> Iterator[Any]:
    queue = deque([owner])
    seen: dict[int, Any] = {}  # Holding each object keeps its id from being used again.
    while queue and len(seen) < MOST_OBJECTS:
        item = queue.popleft()
        if id(item) in seen or isinstance(item, str | int | float | types.ModuleType):
            continue
        seen[id(item)] = item
        if not isinstance(item, OWNED):
            with suppress(Exception):  # An empty closure cell, or an object that hides its parts.
                queue.extend(_parts(item))
        elif not isinstance(item, random.SystemRandom):
            yield item


def _parts(item: Any) -> Iterator[Any]:
    if isinstance(item, dict | list | tuple):
        if len(item) <= 100:  # A longer one is data.
            yield from item.values() if isinstance(item, dict) else item
    elif isinstance(item, functools.partial):
        yield from (item.func, item.args, item.keywords)
    elif isinstance(item, types.MethodType):
        yield from (item.__self__, item.__func__)
    elif isinstance(item, types.FunctionType):
        yield from (item.__defaults__, item.__kwdefaults__)
        yield from (item.__globals__.get(name) for name in item.__code__.co_names)
        yield from (cell.cell_contents for cell in item.__closure__ or ())
    elif not isinstance(item, type):
        yield from (getattr(item, name, None) for name in ("__call__", "__getitem__", "__iter__"))
        yield from vars(item).values()
