"""Calling the collate under controlled conditions, and shrinking a batch that shows a fault."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from unittest import mock

import numpy as np
import torch

from collatelab.learn.auditing.randomness import Generators
from collatelab.learn.auditing.report import Finding
from collatelab.learn.auditing.samples import Samples, copy_of
from collatelab.learn.auditing.trees import to_tree

# Positions in `Samples`.
Batch = tuple[int, ...]
BATCH_SIZE = 8


@dataclass
class CollateCall:
    """`given` is the samples, and `handed` the list that held them, as the collate left them."""

    given: list[Any]
    handed: list[Any]
    output: Any = None
    error: BaseException | None = None
    seconds: float = 0.0

    @cached_property
    def tree(self) -> Any:
        return to_tree(self.output)


class Caller:
    def __init__(
        self, collate_fn: Callable[[Any], Any], samples: Samples, generators: Generators
    ) -> None:
        self.collate_fn, self.samples, self.generators = collate_fn, samples, generators

    def __call__(self, batch: Sequence[int], seed: int = 0) -> CollateCall:
        return self.on([self.samples.values[position] for position in batch], seed)

    def on(self, values: list[Any], seed: int = 0) -> CollateCall:
        given = [copy_of(value) for value in values]
        call = CollateCall(given, list(given))
        self.generators.seed(seed)
        start = time.perf_counter()
        try:
            call.output = self.collate_fn(call.handed)
        except (Exception, SystemExit) as error:
            call.error = error
        call.seconds = time.perf_counter() - start
        return call

    def index(self, position: int) -> str:
        return repr(self.samples.indices[position])

    def finding(self, kind: str, message: str, batch: Batch, field: str | None = None) -> Finding:
        indices = tuple(self.samples.indices[position] for position in batch)
        return Finding(kind, message, indices, field)


def shrink(batch: Batch, shows: Callable[[Batch], Any], fewest: int = 1) -> Batch:
    """The smallest part of `batch`, in its order, that still shows the fault."""
    for size in range(fewest, min(len(batch), 4)):
        for part in itertools.combinations(batch, size):
            if shows(part):
                return part
    for left_out in range(len(batch) if len(batch) > 4 else 0):
        part = batch[:left_out] + batch[left_out + 1 :]
        if shows(part):
            return shrink(part, shows, fewest=4)
    return batch


def in_batches(positions: Sequence[int], size: int = BATCH_SIZE) -> list[Batch]:
    """The last batch overlaps the one before it, so that all are of one size."""
    last = max(len(positions) - size, 0)
    return [tuple(positions[start : start + size]) for start in [*range(0, last, size), last]]


@contextmanager
def memory_not_filled() -> Iterator[None]:
    """Lift `uninitialised_memory_filled`, so that unwritten cells hold something else."""
    mode = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("default")
    try:
        with mock.patch.object(np, "empty", np.zeros):
            yield
    finally:
        torch.set_deterministic_debug_mode(mode)
