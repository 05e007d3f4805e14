"""Remembering all that a loader, dataset or collate holds, so that it can be put back."""

import ctypes
import functools
import operator
import random
import sys
import types
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.sharedctypes import SynchronizedBase
from typing import Any

import numpy as np
import torch
from PIL import Image

from collatelab.runtime.state import seed_everything

GENERATORS = (random.Random, np.random.RandomState, np.random.Generator, torch.Generator)
MOST_OBJECTS = 20_000
MOST_BYTES = 128_000_000
_CONTAINERS = (dict, list, deque, set)
_NUMBERS_IN_SHARED_MEMORY = (SynchronizedBase, ctypes._SimpleCData)
_STATELESS = (str, bytes, int, float, types.NoneType, types.ModuleType, random.SystemRandom)


class Snapshot:
    """Holds the objects nearest to its owners. `is_whole` says whether that was all of them."""

    def __init__(self, *owners: object) -> None:
        self.is_whole = True
        self.generators: list[tuple[Any, Any]] = []
        self._containers: list[tuple[Any, list[Any], bool]] = []  # True for an object's attributes
        self._arrays: list[tuple[Any, Any]] = []
        self._shared: list[tuple[Any, Any]] = []
        self._bytes = 0
        queue = deque(owners)
        seen: dict[int, Any] = {}  # Holding each object keeps its id from being used again.
        while queue and len(seen) < MOST_OBJECTS:
            item = queue.popleft()
            if id(item) not in seen and not isinstance(item, _STATELESS):
                seen[id(item)] = item
                with suppress(Exception):  # An empty closure cell, or an object that hides parts.
                    queue.extend(self._remember(item))
        self.is_whole &= not queue

    def seed(self, seed: int) -> None:
        """Seed the generators found, and the global ones."""
        seed_everything(seed)
        for generator, _ in self.generators:
            if isinstance(generator, torch.Generator):
                generator.manual_seed(seed)
            elif isinstance(generator, np.random.Generator):
                generator.bit_generator.state = type(generator.bit_generator)(seed).state
            else:
                generator.seed(seed)

    def random_state(self) -> str:
        """Equal before and after some code, if that drew no number from a known generator."""
        owned = [_state(generator) for generator, _ in self.generators]
        with np.printoptions(threshold=sys.maxsize):
            plain = [s.numpy().tobytes() if isinstance(s, torch.Tensor) else s for s in owned]
            return repr([plain, global_states()])

    def stored_since(self) -> Iterator[Any]:
        """What has been put in place of the data. A number in an attribute is only a counter."""
        yield from (array for array, _ in self.changed_arrays())
        for container, kept, is_attributes in self._containers:
            now = _items(container)
            if len(now) != len(kept) and not is_attributes:
                yield container
            for new, old in zip(now, kept):
                if new is not old and not (is_attributes and isinstance(new, int | float)):
                    yield new

    def changed_arrays(self) -> Iterator[tuple[Any, Any]]:
        """Each array itself, and a copy of it as it was."""
        return (pair for pair in self._arrays if not _is_unchanged(*pair))

    def has_a_switch_off(self) -> bool:
        """Whether some object holds False, or a float as small as a chance that is next to none."""
        held = (kept[1::2] for _, kept, is_attributes in self._containers if is_attributes)
        return any(
            value is False or (type(value) is float and 0 <= value < 0.05)
            for values in held
            for value in values
        )

    def restore(self) -> None:
        for container, kept, _ in self._containers:
            now = _items(container)
            if len(now) != len(kept) or not all(map(operator.is_, now, kept)):
                container.clear()
                refill = container.update if isinstance(container, dict | set) else container.extend
                refill(dict(zip(kept[::2], kept[1::2])) if isinstance(container, dict) else kept)
        for array, kept in self.changed_arrays():
            _overwrite(array, kept)
        for number, value in self._shared:
            number.value = value
        for generator, state in self.generators:
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = state
            else:
                (getattr(generator, "setstate", None) or generator.set_state)(state)

    def _remember(self, item: Any) -> Iterator[Any]:
        """Yields the item's parts."""
        if isinstance(item, GENERATORS):
            self.generators.append((item, _state(item)))
        elif isinstance(item, torch.Tensor | np.ndarray | Image.Image):
            self._remember_array(item)
        elif isinstance(item, _NUMBERS_IN_SHARED_MEMORY):
            self._shared.append((item, item.value))  # type: ignore[union-attr]
        elif isinstance(item, (*_CONTAINERS, tuple)):
            parts = _items(item)
            if not isinstance(item, tuple):
                self._containers.append((item, parts, False))
            if not set(map(type, parts)) <= set(_STATELESS):
                self.is_whole &= len(parts) <= MOST_OBJECTS
                yield from parts[:MOST_OBJECTS]
        elif isinstance(item, functools.partial):
            yield from (item.func, item.args, item.keywords)
        elif isinstance(item, types.MethodType):
            yield from (item.__self__, item.__func__)
        elif isinstance(item, types.FunctionType):
            yield from (cell.cell_contents for cell in item.__closure__ or ())
            if not _is_from_a_library(item):
                yield from (item.__defaults__, item.__kwdefaults__)
                yield from (item.__globals__.get(name) for name in item.__code__.co_names)
        elif isinstance(item, type):
            if not _is_from_a_library(item):
                yield from item.__bases__
                yield from (v for k, v in vars(item).items() if callable(v) or k[:2] != "__")
        elif isinstance(item, types.SimpleNamespace) or not _is_standard(type(item)):
            # A loader's live iterator is shared with running workers, and must go its own way.
            yield type(item)
            self._containers.append((vars(item), _items(vars(item)), True))
            yield from (value for name, value in vars(item).items() if name != "_iterator")

    def _remember_array(self, array: Any) -> None:
        if isinstance(array, Image.Image):
            size = 4 * array.width * array.height
        elif isinstance(array, np.ndarray) and not array.flags.writeable:
            return
        else:
            size = array.nbytes
        if self._bytes + size > MOST_BYTES:
            self.is_whole = False
            return
        kept = array.detach().clone() if isinstance(array, torch.Tensor) else array.copy()
        _is_unchanged(array, kept)  # raises for an array that cannot be compared, as a sparse one
        self._bytes += size
        self._arrays.append((array, kept))


def global_states() -> dict[str, Any]:
    numpy_state: Any = np.random.get_state()
    return {
        "Python": hash(random.getstate()[1]),
        "NumPy": hash((numpy_state[1].tobytes(), numpy_state[2])),
        "torch": hash(torch.get_rng_state().numpy().tobytes()),
    }


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state()


def _items(container: Any) -> list[Any]:
    if isinstance(container, dict):
        return [part for pair in dict.items(container) for part in pair]
    return list(container)


def _is_unchanged(array: Any, kept: Any) -> bool:
    if isinstance(array, torch.Tensor):
        return torch.equal(array, kept) or (
            array.shape == kept.shape and bool(torch.isclose(array, kept, 0, 0, True).all())
        )
    if isinstance(array, Image.Image):
        return array.tobytes() == kept.tobytes()
    return np.array_equal(array, kept, equal_nan=array.dtype.kind == "f")


def _overwrite(array: Any, kept: Any) -> None:
    if isinstance(array, Image.Image):
        vars(array).update(vars(kept.copy()))
    elif isinstance(array, np.ndarray):
        array[...] = kept.reshape(array.shape)
    elif array.shape != kept.shape:  # as after unsqueeze_()
        array.data = kept.clone()
    else:
        with suppress(RuntimeError):  # An expanded view, which is mended through its base.
            array.detach().copy_(kept)


def _is_standard(item: Any) -> bool:
    return str(item.__module__).partition(".")[0] in sys.stdlib_module_names


def _is_from_a_library(item: Any) -> bool:
    file = getattr(sys.modules.get(item.__module__), "__file__", None) or ""
    return _is_standard(item) or "-packages" in file
