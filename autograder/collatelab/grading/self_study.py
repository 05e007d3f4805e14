"""The guide for self-study: the grader's own judge and the whole key, in the learner's process."""

import re
import tomllib
from collections.abc import Sequence
from typing import Any

from collatelab.core.result import ExerciseResult, not_attempted
from collatelab.course import catalog
from collatelab.course.exercise import Exercise
from collatelab.judge.in_process import in_this_process
from collatelab.judge.substitution import examine_in
from collatelab.judge.verdict import time_limit
from collatelab.learn.guide import NOT_GIVEN
from collatelab.learn.screen import say, show_result
from collatelab.notebook.solutions import without_markers
from collatelab.runtime.state import native_stderr_dropped
from collatelab.runtime.variables import mentioned, reachable, variables_restored

# The code that last passed each exercise, so that `%%needs` does not examine it again.
_passed: dict[str, list[object]] = {}
# The code that last ran out of time, with its verdict. Only its own `check` waits for it again.
_hung: dict[str, tuple[list[object], ExerciseResult]] = {}


class WithKey:
    test = "check"

    def exercises(self) -> list[str]:
        return list(catalog.lessons_by_exercise())

    def check(self, name: str, answer: Any, namespace: dict[str, Any]) -> ExerciseResult:
        if any(group.slow for group in _key_of(name).groups):
            say("calm", f"Checking {name}. This starts real processes, so give it a moment.")
        _hung.pop(name, None)
        result = _verdict(name, answer, namespace)
        show_result(result)
        return result

    def works(self, name: str, namespace: dict[str, Any]) -> bool:
        answer = namespace.get(name, NOT_GIVEN)
        has_passed = _passed.get(name) == _code_of(answer, namespace)
        return has_passed or _verdict(name, answer, namespace).as_written.passed

    def hints(self, name: str) -> tuple[Sequence[str], str]:
        return _key_of(name).hints, f'That is the last hint. `solution("{name}")` shows an answer.'

    def solution(self, name: str) -> None:
        if lesson := catalog.lessons().get(name):
            text = without_markers(lesson.cell("question").source).replace("**", "")
            paragraphs = re.split(r"\n\n+|\n(?=- )", text.strip())
            say("calm", f"{name}: the written question", [" ".join(p.split()) for p in paragraphs])
        else:
            lesson = catalog.lesson_of(name)
            code = without_markers(lesson.cell("answer", name).source)
            say("calm", f"{name}: one good answer", [lesson.exercise(name).why], code)

    def predictions(self) -> dict[str, dict[str, str]]:
        """From each lesson's predictions.toml."""
        found: dict[str, dict[str, str]] = {}
        for course in catalog.courses():
            for path in sorted(course.key.glob("*/predictions.toml")):
                table = tomllib.loads(path.read_text(encoding="utf-8"))
                setup = table.pop("setup", "")
                found |= {name: entry | {"setup": setup} for name, entry in table.items()}
        return found


def _key_of(name: str) -> Exercise:
    return catalog.lesson_of(name).exercise(name)


def _code_of(answer: object, namespace: dict[str, Any]) -> list[object]:
    """With whatever it calls, which may have been broken since."""
    return [answer, *filter(callable, dict(sorted(reachable(answer, namespace).items())).values())]


def _verdict(
    name: str, answer: Any, namespace: dict[str, Any], callers: tuple[str, ...] = ()
) -> ExerciseResult:
    lesson, exercise = catalog.lesson_of(name), _key_of(name)
    if answer is NOT_GIVEN:
        return not_attempted(name, exercise.points)
    if name in _hung and _hung[name][0] == _code_of(answer, namespace):
        return _hung[name][1]
    callers = (*callers, name)

    def called() -> list[ExerciseResult]:
        names = mentioned(answer, namespace) - set(callers)
        others = [other for other in lesson.points if other in names]
        return [_verdict(n, namespace.get(n, NOT_GIVEN), namespace, callers) for n in others]

    with variables_restored(answer, namespace), native_stderr_dropped():
        runner = in_this_process(answer, time_limit(exercise), namespace)
        result = examine_in(lesson, name, called, (runner, runner))
    _passed.pop(name, None)
    if result.as_written.passed:
        _passed[name] = _code_of(answer, namespace)
    elif result.as_written.status == "timeout":
        _hung[name] = _code_of(answer, namespace), result
    return result
