"""How a class is to be graded."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from collatelab.judge.defaults import DEFAULT_SEED, DEFAULT_TIMEOUT


def core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@dataclass(frozen=True)
class Options:
    seed: int = DEFAULT_SEED
    timeout: float = DEFAULT_TIMEOUT  # CPU seconds for each exercise, and for each cell
    jobs: int = field(default_factory=core_count)
    sandbox: bool = True
    hidden: tuple[Path, ...] = ()  # the instructor's folders, which no submission may read
    cluster: str | None = None  # a Dask scheduler's address
