"""Grade one student's work on one lesson."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from collatelab.core.result import ExerciseResult, SubmissionResult
from collatelab.core.values.text import clip
from collatelab.course.assignment import Assignment
from collatelab.judge.substitution import examine_in
from collatelab.judge.verdict import time_limit
from collatelab.notebook.follow import Observer, follow
from collatelab.notebook.plan import make_plan
from collatelab.notebook.runner import CellRun
from collatelab.notebook.submission.choose import Work
from collatelab.runtime.kernel import Kernel
from collatelab.runtime.observe import Observation, Request
from collatelab.sandbox.launcher import Launcher

_LONGEST_CODE = 20_000
_MOST_CELL_NOTES = 8
_LEADING_BLANKS = re.compile(r"\A\s*\n")  # IPython drops them before it numbers the lines


def grade_work(work: Work, launcher: Launcher, seed: int, timeout: float) -> SubmissionResult:
    """Never raises: a fault of the grader's own gives the status "ungraded", and no score."""
    result = SubmissionResult(
        work.student, work.document.file, work.lesson.name, "graded", work.lesson.max_score
    )
    try:
        exercises, notes = _grade(work, launcher, seed, timeout)
    except Exception as error:
        cause = f"the grader failed ({type(error).__name__}: {error})"
        return replace(result, status="ungraded", cause=cause, notes=work.notes)
    return replace(result, exercises=exercises, notes=work.notes + notes)


@dataclass(frozen=True)
class _HiddenTests:
    assignment: Assignment
    launcher: Launcher
    seed: int
    timeout: float

    @property
    def points(self) -> Mapping[str, float]:
        return self.assignment.points

    def time_limit(self, name: str) -> float:
        return time_limit(self.assignment.exercise(name), self.timeout)

    def examine(
        self, name: str, observe: Observer, called: Sequence[ExerciseResult]
    ) -> ExerciseResult:
        runners = observe, self._run_references
        return examine_in(self.assignment, name, lambda: called, runners, self.seed)

    def _run_references(self, request: Request) -> list[Observation]:
        """Apart from the student's code, and contained, since that code chose the arguments."""
        with contextlib.closing(self.launcher.launch()) as process:
            process.allow(self.timeout)
            return Kernel(process).observe("", request)


def _grade(
    work: Work, launcher: Launcher, seed: int, timeout: float
) -> tuple[tuple[ExerciseResult, ...], tuple[str, ...]]:
    plan = make_plan(work.document, work.lesson)
    start = partial(launcher.launch, work.attachments)
    found = follow(plan, _HiddenTests(work.lesson, launcher, seed, timeout), start, timeout)
    results = found.results
    exercises = tuple(
        replace(
            result,
            code=clip(_LEADING_BLANKS.sub("", plan.code.get(name, "")), _LONGEST_CODE),
        )
        for name, result in results.items()
    )
    notes = [note for notes in plan.notes.values() for note in notes]
    notes += map(_cell_note, found.troubled[:_MOST_CELL_NOTES])
    return exercises, tuple(dict.fromkeys(notes))


def _cell_note(run: CellRun) -> str:
    if run.stopped:
        return f"Cell {run.cell.number} was cut short: {run.stopped}."
    return f"Cell {run.cell.number} raised {clip(str(run.error), 200)}"
