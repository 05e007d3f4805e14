"""Grade one student's work on one lesson."""

import contextlib
from dataclasses import dataclass, replace

from collatelab.core.result import Evidence, ExerciseResult, SubmissionResult
from collatelab.core.values.text import clip
from collatelab.grading.session import CellRun, Session
from collatelab.judge.verdict import Stopped, blame, examine, not_attempted, time_limit
from collatelab.notebook.plan import Run, make_plan
from collatelab.notebook.submission.choose import Work
from collatelab.runtime.observe import Observation, Request
from collatelab.sandbox.launcher import Launcher

_LONGEST_CODE = 20_000
_MOST_CELL_NOTES = 8


def grade_work(work: Work, launcher: Launcher, seed: int, timeout: float) -> SubmissionResult:
    """Never raises: a fault of the grader's own gives the status "ungraded", and no score."""
    result = SubmissionResult(
        work.student, work.document.file, work.lesson.name, "graded", work.lesson.max_score
    )
    try:
        with contextlib.closing(Session(launcher, work.attachments, timeout)) as session:
            exercises, notes = _Grader(work, session, seed, timeout).grade()
    except Exception as error:
        cause = f"the grader failed ({type(error).__name__}: {error})"
        return replace(result, status="ungraded", cause=cause, notes=work.notes)
    return replace(result, exercises=exercises, notes=work.notes + notes)


@dataclass
class _Grader:
    work: Work
    session: Session
    seed: int
    timeout: float

    def __post_init__(self) -> None:
        self.plan = make_plan(self.work.document, self.work.lesson)
        self.points = self.work.lesson.points
        self.uses: dict[str, frozenset[str]] = {}
        # The last process in which an answer ran, and the last in which one went wrong.
        self.used: object = None
        self.tainted: object = None

    def grade(self) -> tuple[tuple[ExerciseResult, ...], tuple[str, ...]]:
        results = {name: not_attempted(name, points) for name, points in self.points.items()}
        if self.plan.has_own_code:
            for step in self.plan.steps:
                if isinstance(step, Run):
                    self.session.add(step)
                else:
                    results[step] = self.examine(step)
            self.try_again_at_the_end(results)

        exercises = tuple(
            replace(
                blame(result, [results[n] for n in results if n in self.uses.get(name, ())]),
                code=clip(self.plan.code.get(name, ""), _LONGEST_CODE),
            )
            for name, result in results.items()
        )
        notes = [note for notes in self.plan.notes.values() for note in notes]
        notes += list(filter(None, map(_cell_note, self.session.runs)))[:_MOST_CELL_NOTES]
        return exercises, tuple(dict.fromkeys(notes))

    def examine(self, name: str) -> ExerciseResult:
        kernel = self.session.kernel()
        was_used, was_tainted = self.used is kernel, self.tainted is kernel
        result = self.examine_once(name)
        # An earlier answer may have damaged the process, which must not cost this one anything.
        if _is_wrong(result) and (was_tainted or (was_used and result.status == "crashed")):
            self.session.close()
            return self.examine_once(name)
        return result

    def examine_once(self, name: str) -> ExerciseResult:
        kernel = self.session.kernel()
        exercise = self.work.lesson.exercise(name)

        def runner(request: Request) -> list[Observation]:
            try:
                return kernel.observe(name, request)
            except Stopped:
                self.session.close()
                raise

        kernel.child.allow(time_limit(exercise, self.timeout))
        try:
            found = kernel.inspect(name)
        except Stopped as stopped:
            self.session.close()
            return self.stopped(name, stopped)
        if not found.defined:
            return self.undefined(name)
        self.uses[name], self.used = found.uses, kernel
        result = examine(exercise, runner, self.seed)
        if _is_wrong(result):
            self.tainted = kernel
        return result

    def try_again_at_the_end(self, results: dict[str, ExerciseResult]) -> None:
        """Give credit to answers that work only when the cells are run out of order."""
        doubtful = [
            name for name, result in results.items() if result.status in ("failed", "error")
        ]
        if not doubtful:
            return
        self.session.kernel()
        for run in list(self.session.runs):
            if run.cell.needed and run.error and "NameError" in run.error.types:
                self.session.runs.append(replace(run))
        for name in doubtful:
            kernel = self.session.kernel()
            kernel.child.allow(self.timeout)
            try:
                changed = kernel.inspect(name).changed
            except Stopped:
                self.session.close()
                continue
            if changed and (second := self.examine(name)).score > results[name].score:
                note = "This works only after later cells have run. It was graded after them."
                results[name] = replace(second, notes=(*second.notes, note))

    def undefined(self, name: str) -> ExerciseResult:
        missing = not_attempted(name, self.points[name])
        runs = [run for run in self.session.runs if name in run.cell.answers]
        for run in reversed(runs):
            if run.stopped:
                return self.stopped(name, run.stopped)
            if run.error and not run.error.is_starter:
                message = f"The cell that should define {name} raised {run.error}"
                evidence = Evidence(traceback=f"{run.error.frames}\n{run.error}".strip())
                return replace(missing, status="error", message=message, evidence=evidence)
        return replace(missing, message=f"Nothing is named {name}.") if runs else missing

    def stopped(self, name: str, stopped: Stopped) -> ExerciseResult:
        message = f"The cell that should define {name} did not finish: {stopped}."
        return ExerciseResult(name, stopped.status, 0.0, self.points[name], message)


def _is_wrong(result: ExerciseResult) -> bool:
    return result.status not in ("passed", "missing")


def _cell_note(run: CellRun) -> str | None:
    if run.stopped:
        return f"Cell {run.cell.number} was cut short: {run.stopped}."
    # Errors in other cells may only be due to demonstrations that grading leaves out.
    if run.error and run.cell.needed and not run.error.is_starter:
        return f"Cell {run.cell.number} raised {clip(str(run.error), 200)}"
    return None
