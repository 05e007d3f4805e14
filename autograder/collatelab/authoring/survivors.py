"""Grade every mutant of an exercise's right answers, and account for those that keep full marks."""

import ast
import contextlib
import inspect
import random
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from collatelab.authoring.answers import notebook_namespace
from collatelab.authoring.mutation import Mutant, mutants
from collatelab.course import catalog
from collatelab.course.assignment import Assignment
from collatelab.course.exercise import Answer, Exercise
from collatelab.judge.cases import Case, draw_cases
from collatelab.judge.faults import faults
from collatelab.judge.in_process import in_this_process
from collatelab.judge.outcomes import Outcome
from collatelab.judge.verdict import time_limit
from collatelab.runtime.observe import Request
from collatelab.runtime.stopped import Stopped

FILE = "survivors.toml"

# A mutant that loops for ever is stopped early. A right answer needs a small part of this.
_SECONDS = 2.0


@dataclass
class Census:
    total: int = 0
    explained: int = 0
    problems: list[str] = field(default_factory=list)


def mutation_census(
    lesson: Assignment, exercise: Exercise, seed: int, most: int | None = None
) -> Census:
    """`most` takes a seeded sample of the mutants, and skips the cases that start processes."""
    explained = _explained(lesson, exercise.id)
    cases = draw_cases(exercise, seed)
    quick = [case for case in cases if not case.group.slow]
    slow = [case for case in cases if case.group.slow]
    with notebook_namespace(lesson) as notebook:
        everything = {
            f"{owner}: {mutant.label}": (mutant, name, namespace)
            for owner, name, source, namespace in _right_answers(lesson, exercise, notebook)
            for mutant in mutants(source)
        }
        labels = list(everything)
        if most is not None:
            labels = random.Random(seed).sample(labels, min(most, len(labels)))
        census = Census(len(labels))
        for label in labels:
            with _defined(*everything[label]) as answer:
                # Most mutants fail at once, so a few cases go first.
                if answer is None or not all(_passes(answer, part) for part in (quick[:3], quick)):
                    continue
                if label in explained:
                    census.explained += 1
                elif (most is None or not slow) and _passes(answer, slow):
                    census.problems.append(f"Keeps full marks: {label}")
    census.problems += [
        f"{FILE} lists no such mutant: {label}" for label in sorted(explained - everything.keys())
    ]
    return census


def _explained(lesson: Assignment, exercise_id: str) -> set[str]:
    path = catalog.course_of(lesson.name).key_folder(lesson.name) / FILE
    table = tomllib.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    return {
        label for entry in table.get(exercise_id, []) if entry["why"] for label in entry["mutants"]
    }


def _right_answers(
    lesson: Assignment, exercise: Exercise, notebook: dict[str, Any]
) -> Iterator[tuple[str, str, str, dict[str, Any]]]:
    """Each one's label, name, source and global variables."""
    yield "solution", exercise.id, lesson.cell("answer", exercise.id).source, notebook
    for answer in exercise.right_answers:
        tree = ast.parse(inspect.getsource(answer))
        for node in tree.body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                kept = [d for d in node.decorator_list if "also_right" not in ast.unparse(d)]
                node.decorator_list = kept
        name = answer.__name__
        yield name, name, ast.unparse(tree), vars(sys.modules[answer.__module__])


@contextlib.contextmanager
def _defined(mutant: Mutant, name: str, namespace: dict[str, Any]) -> Iterator[Answer | None]:
    """The mutant stands in the original's place, so that it recurses and pickles as that would."""
    before = dict(namespace)
    try:
        try:
            exec(compile(mutant.source, "<mutant>", "exec", dont_inherit=True), namespace)
            answer = namespace[name]
        except Exception:
            answer = None
        # If the definition itself was dropped, the name still holds the original.
        yield None if answer is before[name] else answer
    finally:
        for added in namespace.keys() - before.keys():
            del namespace[added]
        namespace.update(before)


def _passes(answer: Answer, cases: list[Case]) -> bool:
    if not cases:
        return True
    exercise = cases[0].exercise
    seconds = time_limit(exercise) if cases[0].group.slow else _SECONDS
    request = Request(tuple(case.trial for case in cases), tuple(exercise.forbids))
    try:
        observations = in_this_process(answer, seconds)(request)
    except Stopped:
        return False
    outcomes = (Outcome(c, seen, faults(c, seen.output)) for c, seen in zip(cases, observations))
    return not any(
        outcome.faults or outcome.seen.forbidden or any(map(outcome.side_effect, exercise.manners))
        for outcome in outcomes
    )
