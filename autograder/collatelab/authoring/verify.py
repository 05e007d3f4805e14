"""`collatelab verify`: prove that an exercise's key gives the grades that it should."""

import contextlib
import io
import pickle
import re
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

from collatelab.authoring.answers import (
    notebook_namespace,
    reusing_buffers,
    verdict_on,
    verdict_on_mistake,
)
from collatelab.authoring.credit_proof import band_problem, clause_problems, junk_problems
from collatelab.core.result import ExerciseResult
from collatelab.core.values.plain import Array, Plain
from collatelab.course.assignment import Assignment
from collatelab.course.exercise import Exercise
from collatelab.judge.cases import Case, draw_cases
from collatelab.judge.faults import field_names
from collatelab.judge.field_credit import telling_fields
from collatelab.judge.verdict import examine
from collatelab.notebook.solutions import starter
from collatelab.runtime.observe import Observation, Request
from collatelab.runtime.state import undisturbed

LEAST_MISTAKES = 3
LEAST_HINTS = 2
LONGEST_CALL = 700


def verify_exercise(lesson: Assignment, exercise: Exercise, seed: int) -> list[str]:
    """What is wrong with the key. An empty list is a proof for this seed."""
    if problems := list(_missing_parts(exercise)):
        return problems
    cases = draw_cases(exercise, seed)
    with notebook_namespace(lesson) as namespace:
        problems += grading_problems(exercise, namespace[exercise.id], seed)
        problems += _unpasteable(cases, namespace)
    blank = {exercise.id: starter(lesson.cell("answer", exercise.id).source)}
    with notebook_namespace(lesson, blank) as namespace:
        result = verdict_on(exercise, namespace[exercise.id], seed)
    if result.status != "missing":
        problems.append(f"The starter should be 'missing': {outcome_text(result)}")
    problems += _unsendable(cases)
    problems += [*clause_problems(exercise, cases), *junk_problems(exercise, seed)]
    return [*problems, *_cheats(exercise, cases, seed), *_leaks(exercise, cases)]


def grading_problems(exercise: Exercise, solution: Any, seed: int) -> Iterator[str]:
    """Right answers that lose points, and mistakes that keep them or lose their names."""
    right = [("The solution", solution), ("The reference", exercise.reference)]
    right += [(f"The right answer {answer.__name__}", answer) for answer in exercise.right_answers]
    for label, answer in right:
        if not (result := verdict_on(exercise, answer, seed)).passed:
            yield f"{label} does not pass: {outcome_text(result)}"
    for mistake in exercise.mistakes:
        result = verdict_on_mistake(exercise, mistake, seed)
        if result.passed and mistake.edit:
            case = draw_cases(exercise, seed)[0]
            yield (
                f"The edit {mistake.name} changes no result, or raises. Its fields are "
                f"{field_names(case)}, and its arguments {list(case.arguments)}."
            )
        elif result.passed or result.mistake != mistake.name:
            yield f"The mistake {mistake.name} is not found under its name: {outcome_text(result)}"
        elif len(result.evidence.call) > LONGEST_CALL:
            yield f"The mistake {mistake.name} needs a small case that shows it."
        elif problem := band_problem(exercise, mistake, result):
            yield problem


def outcome_text(result: ExerciseResult) -> str:
    evidence = result.evidence
    details = [
        " + ".join(result.mistakes),
        evidence.call[:300],
        evidence.difference,
        evidence.traceback,
    ]
    return " | ".join([f"{result.status}, {result.score:g}", *filter(None, details)])


class _WithoutTheKey(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith(("collatelab_key", "collatelab_own_")):
            raise ImportError(f"{module}.{name}")
        return super().find_class(module, name)


def _unsendable(cases: Sequence[Case]) -> Iterator[str]:
    """Such a case passes here, and would fail every answer in a student's process."""
    for case in cases:
        try:
            _WithoutTheKey(io.BytesIO(case.trial.packed)).load()
        except ImportError as error:
            yield (
                f"The group {case.group.name!r} needs {error}, which cannot be sent to a student's "
                "process. A probe may use the key's plain functions, but no cached one or module."
            )
            return


def _missing_parts(exercise: Exercise) -> Iterator[str]:
    names = [mistake.name for mistake in exercise.mistakes]
    if len(set(names)) < max(len(names), LEAST_MISTAKES):
        yield f"It needs at least {LEAST_MISTAKES} mistakes, each with a name of its own."
    if not all(re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name) for name in names):
        yield "Mistakes are named in lower-case words joined by hyphens."
    if not exercise.right_answers:
        yield "It needs a right answer in another style."
    if len(list(filter(None, exercise.hints))) < LEAST_HINTS or not exercise.why:
        yield f"It needs at least {LEAST_HINTS} hints, and a `why`."
    if not exercise.groups:
        yield "It has no cases."
    for group in exercise.groups:
        if group.probe and not group.paste:
            yield f"The group {group.name!r} has a probe, so it needs `paste` too."


def _unpasteable(cases: Sequence[Case], namespace: dict[str, Any]) -> Iterator[str]:
    """Each group's shortest call must run in the learner's notebook."""
    for group in cases[0].exercise.groups:
        own = [case for case in cases if case.group is group]
        if not own:
            yield f"The group {group.name!r} draws no cases."
        elif not group.slow:
            code = min((case.paste for case in own), key=len)
            try:
                with (
                    tempfile.TemporaryDirectory() as folder,
                    contextlib.chdir(folder),
                    undisturbed(),
                ):
                    exec(code, dict(namespace))
            except (NameError, SyntaxError, ImportError, FileNotFoundError) as error:
                yield f"A call from {group.name!r} cannot be pasted ({error}): {code[:200]}"
            except Exception:  # some cases are about what the answer raises
                continue


def _cheats(exercise: Exercise, cases: Sequence[Case], seed: int) -> Iterator[str]:
    basics = [case for case in cases if case.group is exercise.groups[0]]
    if not telling_fields(basics):
        yield "The basic cases all have the same result."
    for case in basics:
        seen = Observation(case.output_of(exercise.reference))

        def constant(request: Request, seen: Observation = seen) -> list[Observation]:
            return [seen] * len(request.trials)

        result = examine(exercise, constant, seed, explained=False)
        if result.score or result.fields_score:
            yield f"A constant earns points: the result of {case.paste[:200]}"
            break

    is_plain = not any(group.probe or group.properties for group in exercise.groups)
    if is_plain and "buffer" in exercise.manners and _has_tensor(basics[0].expected):
        result = verdict_on(exercise, reusing_buffers(exercise.reference), seed)
        if result.passed:
            yield "A reused buffer passes. Add two cases of the same shapes with other values."


def _has_tensor(value: Plain) -> bool:
    items = value.values() if isinstance(value, dict) else value
    if isinstance(value, dict | list | tuple):
        return any(map(_has_tensor, items))
    return isinstance(value, Array) and value.kind == "tensor"


def _leaks(exercise: Exercise, cases: Sequence[Case]) -> Iterator[str]:
    """What is sent to the learner's process must hold no answer, and need no key to unpack."""
    for answer in [exercise.reference, *exercise.right_answers]:
        functions = vars(answer).values() if isinstance(answer, type) else [answer]
        codes = [f.__code__ for f in functions if hasattr(f, "__code__")]
        marks = [(c.co_code, c.co_qualname.encode()) for c in codes if c.co_name != "<lambda>"]
        for case in cases:
            if any(all(part in case.trial.packed for part in mark) for mark in marks):
                yield f"The probe or inputs of {case.group.name!r} carry {answer.__name__}."
                return
