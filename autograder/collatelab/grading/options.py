"""How a class is to be graded."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from collatelab.judge.defaults import DEFAULT_SEED, DEFAULT_TIMEOUT
from collatelab.notebook.outline import Outline

_LARGE_LIBRARIES = ("torchvision",)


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
    libraries: tuple[str, ...] = _LARGE_LIBRARIES  # imported once, and not by each submission

    def for_lessons(self, lessons: Iterable[Outline]) -> "Options":
        """A library that no lesson mentions would only make each fork slower."""
        text = " ".join(cell.source for lesson in set(lessons) for cell in lesson.cells)
        return replace(self, libraries=tuple(name for name in _LARGE_LIBRARIES if name in text))
