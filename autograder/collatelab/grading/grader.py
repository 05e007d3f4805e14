"""Grade one student's work on one lesson."""

import contextlib
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from collatelab.core.result import ExerciseResult, SubmissionResult
from collatelab.core.values.text import clip
from collatelab.course.assignment import Assignment
from collatelab.judge.substitution import examine_in
from collatelab.judge.verdict import time_limit
from collatelab.notebook.examining import Observer
from collatelab.notebook.follow import follow
from collatelab.notebook.plan import make_plan
from collatelab.notebook.runner import CellRun
from collatelab.notebook.submission.choose import Work
from collatelab.runtime.kernel import Kernel, Process
from collatelab.runtime.observe import Observation, Request
from collatelab.sandbox.launcher import Launcher
from collatelab.sandbox.limits import KilledFromOutside

_LONGEST_CODE = 20_000
_MOST_CELL_NOTES = 8
_LEADING_BLANKS = re.compile(r"\A\s*\n")  # IPython drops them before it numbers the lines


def grade_work(
    work: Work, launcher: Launcher, seed: int, timeout: float, deadline: float = math.inf
) -> SubmissionResult:
    """Never raises: a fault of the grader's own gives the status "ungraded", and no score.

    At `deadline`, by `time.monotonic`, it returns what is known.
    """
    names = work.student, work.document.file, work.lesson.name
    result = SubmissionResult(*names, "graded", work.lesson.max_score, notes=work.notes)
    tests = _HiddenTests(work.lesson, partial(launcher.launch, deadline=deadline), seed, timeout)
    try:
        with contextlib.suppress(KilledFromOutside):
            return _graded(result, work, tests)
        return _graded(result, work, tests)
    except Exception as error:
        cause = f"the grader failed ({type(error).__name__}: {error})"
        return replace(result, status="ungraded", cause=cause)


@dataclass(frozen=True)
class _HiddenTests:
    assignment: Assignment
    launch: Callable[[Mapping[str, bytes]], Process]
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
        with contextlib.closing(self.launch({})) as process:
            process.allow(self.timeout)
            return Kernel(process).observe("", request)


def _graded(result: SubmissionResult, work: Work, tests: _HiddenTests) -> SubmissionResult:
    plan = make_plan(work.document, work.lesson)
    files = {**work.attachments, **work.lesson.files()}
    found = follow(plan, tests, partial(tests.launch, files), tests.timeout)
    exercises = tuple(
        replace(each, code=clip(_LEADING_BLANKS.sub("", found.code.get(name, "")), _LONGEST_CODE))
        for name, each in found.results.items()
    )
    notes = [note for notes in found.notes.values() for note in notes]
    notes += map(_cell_note, found.troubled[:_MOST_CELL_NOTES])
    notes = [*result.notes, *dict.fromkeys(notes)]
    return replace(result, exercises=exercises, notes=tuple(notes), review=tuple(found.review))


def _cell_note(run: CellRun) -> str:
    if run.stopped:
        return f"Cell {run.cell.number} was cut short: {run.stopped}."
    return f"Cell {run.cell.number} raised {clip(str(run.error), 200)}"
