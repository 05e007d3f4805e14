"""An exercise's visible example as a test, for where there is no key."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager

from collatelab.core.result import ExerciseResult, not_attempted
from collatelab.core.values.plain import Raised
from collatelab.learn.trying import Expectation, expect, fails
from collatelab.notebook.examining import Observer
from collatelab.notebook.examples import demos_for
from collatelab.notebook.model import Document
from collatelab.notebook.names import essence, unwrapped
from collatelab.notebook.outline import Outline
from collatelab.runtime.observe import Request, Trial, pack
from collatelab.runtime.stopped import Stopped


def passes(example: str, namespace: dict[str, Any]) -> bool:
    """Run an example in a copy of `namespace`, and say whether each `expect` in it holds."""
    verdicts = []

    def noted(*arguments: Any, **options: Any) -> Expectation:
        verdicts.append(expect(*arguments, **options))
        return verdicts[-1]

    python = TransformerManager().transform_cell(unwrapped(example))
    exec(python, namespace | {"expect": noted, "fails": fails})
    return all(verdicts)


@dataclass(frozen=True)
class Examples:
    """Examines each answer in `document` by its example."""

    lesson: Outline
    document: Document
    timeout: float

    @property
    def points(self) -> Mapping[str, float]:
        return self.lesson.points

    def time_limit(self, name: str) -> float:
        # An example may start a loader's workers, and each of those may have to import torch.
        return 6 * self.timeout

    def examine(self, name: str, observe: Observer, called: object) -> ExerciseResult:
        result = not_attempted(name, self.points[name])
        trial = Trial(pack(_passes_in_the_notebook, (self._source(name),), {}), seed=0)
        try:
            [seen] = observe(Request((trial,)))
        except Stopped as stopped:
            message = f"{name} does not finish its example: {stopped}."
            return replace(result, status=stopped.status, message=message)
        if seen.output is True:
            message = f"{name} passes its example."
            return replace(result, status="passed", score=result.max_score, message=message)
        if not isinstance(seen.output, Raised):
            return replace(result, status="failed", message=f"{name} fails its example.")
        if seen.output.is_starter:
            message = f"{name}, or an answer that it calls, still raises NotImplementedError."
            return replace(result, message=message)
        return replace(result, status="error", message=f"{name} fails its example: {seen.output}")

    def _source(self, name: str) -> str:
        """The example as it was released, after any demonstrations whose variables it uses."""
        example = self.lesson.cell("example", name)
        if self.lesson.is_exam:  # each student has an example of their own
            sources = (cell.source for cell in self.document.cells)
            own = (s for s in sources if s.split()[:2] == ["%%example", name] and essence(s))
            return next(own, example.source)
        cells = *demos_for(self.lesson, example), example
        return "\n".join(unwrapped(cell.source) for cell in cells)


def _passes_in_the_notebook(_answer: object, example: str) -> bool:
    return passes(example, vars(sys.modules["__main__"]))
