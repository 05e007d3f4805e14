"""Follow a plan: run its cells, and have each answer examined in its place.

Grading and the check before handing in both read a notebook this way. They differ only in the
examiner, and in how a process is started.
"""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from collatelab.core.result import Evidence, ExerciseResult, not_attempted
from collatelab.notebook.plan import Plan, Run
from collatelab.notebook.runner import CellRun, CellRunner
from collatelab.runtime.kernel import Process
from collatelab.runtime.observe import Observation, Request
from collatelab.runtime.stopped import Stopped

Observer = Callable[[Request], list[Observation]]  # calls an answer, or raises Stopped


class Examiner(Protocol):
    @property
    def points(self) -> Mapping[str, float]: ...

    def time_limit(self, name: str) -> float: ...

    def examine(
        self, name: str, observe: Observer, called: Sequence[ExerciseResult]
    ) -> ExerciseResult:
        """`called` are the verdicts so far on the other answers that this one mentions."""


@dataclass(frozen=True)
class PlanResult:
    results: dict[str, ExerciseResult]
    uses: dict[str, frozenset[str]]  # the variables that each answer reaches
    troubled: list[CellRun]  # the cells that were cut short, or whose error may matter


def follow(
    plan: Plan, examiner: Examiner, start: Callable[[], Process], timeout: float
) -> PlanResult:
    """Raises SetupFailed, and whatever `start` raises."""
    with contextlib.closing(CellRunner(start, timeout)) as runner:
        return _Follower(examiner, runner).follow(plan)


class _Follower:
    def __init__(self, examiner: Examiner, runner: CellRunner) -> None:
        self.examiner, self.runner, self.points = examiner, runner, examiner.points
        self.uses: dict[str, frozenset[str]] = {}
        self.results = {name: not_attempted(name, points) for name, points in self.points.items()}
        # The last process in which an answer ran, and the last in which one went wrong.
        self.used: object = None
        self.tainted: object = None

    def follow(self, plan: Plan) -> PlanResult:
        results = self.results
        if plan.has_own_code:
            for step in plan.steps:
                if isinstance(step, Run):
                    self.runner.add(step)
                else:
                    results[step] = self.examine(step)
            self.try_again_at_the_end(results)
        return PlanResult(results, self.uses, list(filter(_is_troubled, self.runner.runs)))

    def examine(self, name: str) -> ExerciseResult:
        kernel = self.runner.kernel()
        was_used, was_tainted = self.used is kernel, self.tainted is kernel
        result = self.examine_once(name)
        # An earlier answer may have damaged the process, which must not cost this one anything.
        if _is_wrong(result.as_written) and (
            was_tainted or (was_used and result.status == "crashed")
        ):
            self.runner.close()
            return self.examine_once(name)
        return result

    def examine_once(self, name: str) -> ExerciseResult:
        kernel, has_right_results = self.runner.kernel(), False

        def observe(request: Request) -> list[Observation]:
            nonlocal kernel, has_right_results
            has_right_results |= bool(request.substitutes)
            if kernel is not (kernel := self.runner.kernel()):  # the last request stopped it
                kernel.process.allow(self.examiner.time_limit(name))
            try:
                return kernel.observe(name, request)
            except Stopped:
                self.runner.close()
                raise

        kernel.process.allow(self.examiner.time_limit(name))
        try:
            found = kernel.inspect(name)
        except Stopped as stopped:
            self.runner.close()
            return self.stopped(name, stopped)
        if not found.defined:
            return self.undefined(name)
        self.uses[name] = found.uses
        called = [each for each in self.results.values() if each.id in found.uses]
        result = self.examiner.examine(name, observe, called)
        self.used = kernel
        if _is_wrong(result.as_written):
            self.tainted = kernel
        if has_right_results:  # the answer that they stood in for may be examined again
            self.runner.close()
        return result

    def try_again_at_the_end(self, results: dict[str, ExerciseResult]) -> None:
        """Give credit to answers that work only when the cells are run out of order."""
        doubtful = [
            name
            for name, result in results.items()
            if result.as_written.status in ("failed", "error")
        ]
        if not doubtful:
            return
        self.runner.kernel()
        for run in list(self.runner.runs):
            if run.cell.needed and run.error and "NameError" in run.error.types:
                self.runner.runs.append(replace(run))
        for name in doubtful:
            kernel = self.runner.kernel()
            kernel.process.allow(self.runner.timeout)
            try:
                changed = kernel.inspect(name).changed
            except Stopped:
                self.runner.close()
                continue
            if changed and _scores(second := self.examine(name)) > _scores(results[name]):
                note = "This works only after later cells have run. It was graded after them."
                results[name] = replace(second, notes=(*second.notes, note))

    def undefined(self, name: str) -> ExerciseResult:
        missing = not_attempted(name, self.points[name])
        runs = [run for run in self.runner.runs if name in run.cell.answers]
        for run in reversed(runs):
            if run.stopped:
                return self.stopped(name, run.stopped)
            if run.error and not run.error.is_starter:
                message = f"The cell that should define {name} raised {run.error}"
                evidence = Evidence(traceback=run.error.traceback)
                return replace(missing, status="error", message=message, evidence=evidence)
        return replace(missing, message=f"Nothing is named {name}.") if runs else missing

    def stopped(self, name: str, stopped: Stopped) -> ExerciseResult:
        message = f"The cell that should define {name} did not finish: {stopped}."
        return ExerciseResult(name, stopped.status, 0.0, self.points[name], message)


def _scores(result: ExerciseResult) -> tuple[float, float, float]:
    return result.score, result.as_written.score, result.under("fields").score


def _is_wrong(result: ExerciseResult) -> bool:
    return result.status not in ("passed", "missing")


def _is_troubled(run: CellRun) -> bool:
    # Errors in cells that no answer needs may only be due to demonstrations that were left out.
    return bool(run.stopped or (run.error and run.cell.needed and not run.error.is_starter))
