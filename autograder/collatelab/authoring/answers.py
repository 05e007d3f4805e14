"""Answers for `verify` to examine: a lesson's own, its starters, and generic wrong ones."""

import contextlib
import copy
import sys
from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from collatelab.core.result import ExerciseResult
from collatelab.course.assignment import Assignment
from collatelab.course.exercise import Answer, Exercise
from collatelab.judge.verdict import examine
from collatelab.runtime.observe import observe
from collatelab.runtime.state import undisturbed


def verdict_on(exercise: Exercise, answer: Answer, seed: int) -> ExerciseResult:
    """Examine trusted code in this process."""
    if isinstance(answer, FunctionType) and answer.__defaults__:
        # A mistake keeps its state in a default argument, and must start afresh each time.
        defaults = copy.deepcopy(answer.__defaults__)
        fresh = FunctionType(
            answer.__code__, answer.__globals__, None, defaults, answer.__closure__
        )
        fresh.__kwdefaults__ = answer.__kwdefaults__
        answer = (
            fresh if any(isinstance(value, list | dict | set) for value in defaults) else answer
        )
    return examine(exercise, lambda request: observe(answer, request), seed)


@contextlib.contextmanager
def notebook_namespace(
    lesson: Assignment, sources: Mapping[str, str] = {}
) -> Iterator[dict[str, Any]]:
    """Run the set-up and answer cells as `__main__`, as a notebook would, so that classes pickle.

    `sources` replaces the answer cells of some exercises.
    """
    notebook, original = ModuleType("__main__"), sys.modules["__main__"]
    sys.modules["__main__"] = notebook
    try:
        with undisturbed():
            for cell in lesson.cells:
                if cell.role in ("setup", "answer"):
                    source = sources.get(cell.exercise, cell.source)
                    exec(compile(source, f"<{cell.id}>", "exec", dont_inherit=True), vars(notebook))
        yield vars(notebook)
    finally:
        sys.modules["__main__"] = original


def reusing_buffers(answer: Answer) -> Answer:
    """`answer`, but writing each result into the tensors of the last one of the same shape."""
    buffers: dict[object, torch.Tensor] = {}

    def wrapped(*args: Any, **kwargs: Any) -> Any:
        places = iter(range(sys.maxsize))

        def reuse(tensor: torch.Tensor) -> torch.Tensor:
            key = next(places), tensor.shape, tensor.dtype
            return buffers.setdefault(key, torch.zeros_like(tensor)).copy_(tensor.detach())

        return tree_map_only(torch.Tensor, reuse, answer(*args, **kwargs))

    return wrapped
