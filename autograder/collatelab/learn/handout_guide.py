"""The guide in a class's handout, which has the visible examples, some hints and no key."""

import json
from collections.abc import Sequence
from typing import Any

from IPython.utils.capture import capture_output

from collatelab.core import paths
from collatelab.core.errors import no_such
from collatelab.core.result import ExerciseResult
from collatelab.learn.examples import passes
from collatelab.learn.guide import NOT_GIVEN
from collatelab.learn.screen import say
from collatelab.notebook.outline import outline_of
from collatelab.runtime.state import undisturbed
from collatelab.runtime.variables import variables_restored

_NO_CHECK = "The hidden tests are not in a handout. They run when your notebook is graded."


class WithoutKey:
    test = "example"

    def __init__(self) -> None:
        self._stored = json.loads(paths.HANDOUT.read_bytes())
        name, notebook = self._stored["lesson"], self._stored["notebook"]
        self.lesson = outline_of(name, notebook)
        self.timeout: float = self._stored["timeout"]
        self.question_points: float = self._stored["question_points"]
        self._passed: dict[str, object] = {}

    def files(self) -> dict[str, bytes]:
        """The lesson's own data, which grading puts beside any submission."""
        found = {name: paths.PACKAGE.parent / name for name in self._stored.get("files", ())}
        return {name: path.read_bytes() for name, path in found.items() if path.is_file()}

    def exercises(self) -> list[str]:
        return list(self.lesson.points)

    def check(self, name: str, answer: Any, namespace: dict[str, Any]) -> ExerciseResult:
        points = self.lesson.points[self._known(name)]
        advice = "Run the example, then try each case that the exercise's description mentions."
        say("calm", f"{name}: check is not available in this class", [_NO_CHECK, advice])
        return ExerciseResult(name, "missing", 0.0, points, _NO_CHECK)

    def works(self, name: str, namespace: dict[str, Any]) -> bool:
        answer = namespace.get(name, NOT_GIVEN)
        if answer is NOT_GIVEN:
            return False
        if self._passed.get(name, NOT_GIVEN) is not answer:
            if not self._passes_example(name, namespace):
                return False
            self._passed[name] = answer
        return True

    def hints(self, name: str) -> tuple[Sequence[str], str]:
        hints = self._stored["hints"][self._known(name)]
        return hints, f"Your instructor has given no {'further ' if hints else ''}hints for this."

    def solution(self, name: str) -> None:
        reason = "A handout holds no solutions, since this work is graded."
        say("calm", f"{name}: solution is not available in this class", [reason])

    def predictions(self) -> dict[str, dict[str, str]]:
        return dict(self._stored["predictions"])

    def _passes_example(self, name: str, namespace: dict[str, Any]) -> bool:
        """As it was released, and out of sight."""
        example = self.lesson.cell("example", self._known(name)).source
        with variables_restored(namespace[name], namespace), capture_output(), undisturbed():
            try:
                return passes(example, namespace)
            except Exception:
                return False

    def _known(self, name: str) -> str:
        if name not in self.lesson.points:
            raise no_such("exercise", name, self.lesson.points)
        return name
