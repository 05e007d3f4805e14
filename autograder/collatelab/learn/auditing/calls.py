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

from collatelab.core.values.shrinking import shrunk
from collatelab.learn.auditing.copying import copy_of
from collatelab.learn.auditing.findings import Finding
from collatelab.learn.auditing.samples import BATCH_SIZE, Batch, Samples
from collatelab.learn.auditing.source import Source
from collatelab.learn.auditing.time_limit import time_limit
from collatelab.learn.auditing.trees import to_tree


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
    def __init__(self, source: Source, samples: Samples) -> None:
        self.source, self.samples = source, samples

    def __call__(self, batch: Sequence[int], seed: int = 0) -> CollateCall:
        indices = tuple(self.samples.indices[position] for position in batch)
        return self.on([self.samples.values[position] for position in batch], seed, indices)

    def on(self, values: list[Any], seed: int = 0, indices: tuple[Any, ...] = ()) -> CollateCall:
        given = [copy_of(value) for value in values]
        call = CollateCall(given, list(given))
        self.source.snapshot.seed(seed)
        start = time.perf_counter()
        try:
            with time_limit(self.source.timeout, "The collate", indices):
                call.output = self.source.collate(call.handed)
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

    def smaller(batch: Batch) -> Iterator[Batch]:
        if len(batch) > BATCH_SIZE:
            half = max(len(batch) // 2, fewest)
            yield from (batch[:half], batch[-half:]) if half < len(batch) else ()
            return
        for size in sorted({*range(1, 4), len(batch) - 1}):
            yield from itertools.combinations(batch, size) if fewest <= size < len(batch) else ()

    return shrunk(batch, smaller, shows)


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
