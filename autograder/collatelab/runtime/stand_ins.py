"""Act as a worker or a rank without starting a process, so that a check or a trial is quick."""

import contextlib
import random
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch.utils.data._utils import worker as torch_worker

from collatelab.runtime.processes import is_shared, pickle_except, unpickle_with
from collatelab.runtime.state import seed_everything

__all__ = ["StandInWorker", "stand_in_rank"]


class StandInWorker:
    """Holds a copy of a dataset, as a spawned worker would.

        with StandInWorker(dataset, id=0, num_workers=2) as copy:
            print(list(copy))

    Inside the block `get_worker_info()` describes this worker, the global generators have its
    seed, and `torch.distributed` is not initialised. Enter it again to act as a persistent worker.
    """

    def __init__(self, dataset: object, id: int, num_workers: int) -> None:
        copy = unpickle_with(*pickle_except(dataset, _is_not_copied))
        seed = int(torch.randint(2**31, ()))
        self._info = torch_worker.WorkerInfo(
            id=id, num_workers=num_workers, seed=seed, dataset=copy
        )
        self._stack = contextlib.ExitStack()
        with _generators_restored():
            seed_everything(seed)
            self._generators = _generator_states()

    def __enter__(self) -> Any:
        self._stack.enter_context(_generators_restored())
        _set_generator_states(self._generators)
        # `get_worker_info` reads this variable, under whatever name it was imported.
        self._stack.enter_context(_replaced(torch_worker, "_worker_info", self._info))
        self._stack.enter_context(_replaced(dist.group, "WORLD", None))
        return self._info.dataset

    def __exit__(self, *_: object) -> None:
        self._generators = _generator_states()
        self._stack.close()


def stand_in_rank(rank: int, world_size: int) -> contextlib.AbstractContextManager[None]:
    """Inside this block `torch.distributed` gives that rank and world size. It sends nothing."""
    make_group: Any = dist.ProcessGroup  # torch's stubs leave out this form of its constructor
    return _replaced(dist.group, "WORLD", make_group(rank, world_size))


def _is_not_copied(value: object) -> bool:
    return isinstance(value, type | FunctionType | ModuleType) or is_shared(value)


def _generator_states() -> tuple[Any, ...]:
    return random.getstate(), np.random.get_state(), torch.get_rng_state()


def _set_generator_states(states: tuple[Any, ...]) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])
    torch.set_rng_state(states[2])


@contextlib.contextmanager
def _generators_restored() -> Iterator[None]:
    states = _generator_states()
    try:
        yield
    finally:
        _set_generator_states(states)


@contextlib.contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
