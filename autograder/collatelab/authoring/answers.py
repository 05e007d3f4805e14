"""Answers for `verify` to examine: a lesson's own, its starters, and generic wrong ones."""

import contextlib
import copy
import linecache
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from collatelab.core.result import ExerciseResult
from collatelab.core.values.plain import Plain
from collatelab.course.assignment import Assignment
from collatelab.course.exercise import Answer, Exercise, Mistake
from collatelab.judge.cases import Case, draw_cases
from collatelab.judge.outcomes import Runner
from collatelab.judge.prediction import predicted
from collatelab.judge.verdict import examine
from collatelab.runtime.observe import Observation, Request, observe
from collatelab.runtime.state import undisturbed
from collatelab.runtime.stopped import Stopped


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


def verdict_on_mistake(exercise: Exercise, mistake: Mistake, seed: int) -> ExerciseResult:
    if mistake.answer and not mistake.edit:
        return verdict_on(exercise, mistake.answer, seed)
    return examine(exercise, replaying(exercise, seed, lambda c: predicted(c, [mistake])), seed)


def replaying(exercise: Exercise, seed: int, output_on: Callable[[Case], Plain]) -> Runner:
    """An answer that has no code, and knows only the drawn cases."""
    cases = {id(case.trial): case for case in draw_cases(exercise, seed)}

    def runner(request: Request) -> list[Observation]:
        if not all(id(trial) in cases for trial in request.trials):
            raise Stopped("crashed", "it has no answer to another call")
        return [Observation(output_on(cases[id(trial)])) for trial in request.trials]

    return runner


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
                    run_cell(source, vars(notebook))
        yield vars(notebook)
    finally:
        sys.modules["__main__"] = original


def run_cell(source: str, namespace: dict[str, Any]) -> None:
    """Its lines can be shown afterwards, as those of a notebook's cell can."""
    file = f"<cell {zlib.crc32(source.encode())}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    exec(compile(source, file, "exec", dont_inherit=True), namespace)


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
