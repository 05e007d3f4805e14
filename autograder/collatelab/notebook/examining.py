"""One pass through a plan: run its cells, and have each answer examined in its place."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from collatelab.core.result import Evidence, ExerciseResult, not_attempted
from collatelab.core.values.plain import Raised, errors_in
from collatelab.notebook.plan import Plan, Run
from collatelab.notebook.runner import CellRunner
from collatelab.runtime.observe import Observation, Request
from collatelab.runtime.stopped import Stopped, TimeIsUp

Observer = Callable[[Request], list[Observation]]  # calls an answer, or raises Stopped

# How torch and `run_ranks` report that a process which the answer started has died.
_LOST_A_PROCESS = re.compile(r"is killed by signal|exited unexpectedly|died without an error")


class Examiner(Protocol):
    @property
    def points(self) -> Mapping[str, float]: ...

    def time_limit(self, name: str) -> float: ...

    def examine(
        self, name: str, observe: Observer, called: Sequence[ExerciseResult]
    ) -> ExerciseResult:
        """`called` are the verdicts so far on the other answers that this one mentions."""


class Follower:
    """`known` are verdicts from an earlier pass, on answers that this one does not examine."""

    def __init__(
        self, examiner: Examiner, runner: CellRunner, known: Mapping[str, ExerciseResult] = {}
    ) -> None:
        self.examiner, self.runner, self.points = examiner, runner, examiner.points
        self.results = {name: not_attempted(name, points) for name, points in self.points.items()}
        self.results |= known
        self.unexamined: set[str] = set()
        self.is_out_of_time = False
        self.graded_at_the_end: set[str] = set()
        self.trouble: dict[str, list[str]] = {}  # by exercise: what may be the grader's doing
        self._seen: dict[str, list[Observation]] = {}
        # The last process in which an answer ran, and the last in which one went wrong.
        self._used: object = None
        self._tainted: object = None

    def follow(self, plan: Plan) -> None:
        names = list(dict.fromkeys(step for step in plan.steps if isinstance(step, str)))
        self.unexamined = set(names)
        try:
            for step in plan.steps:
                if not isinstance(step, Run):
                    self._examine_in_place(step)
                elif all(self._works(name) for name in step.waits_for):
                    self.runner.add(step)
            self._try_again_at_the_end(names)
        except TimeIsUp:
            self.is_out_of_time = True
            for name in self.unexamined & plan.code.keys():
                message = "This was not tested, because the time for grading ran out."
                self.results[name] = replace(self.results[name], status="timeout", message=message)
                self.trouble[name] = [f"The answer to {name} was not tested: time ran out."]

    def errors(self, name: str) -> list[Raised]:
        """Those that the answer raised when it was last examined."""
        seen = self._seen.get(name, ())
        return list(dict.fromkeys(error for each in seen for error in errors_in(each.output)))

    def _works(self, name: str) -> bool:
        return name not in self.results or self.results[name].as_written.passed

    def _examine_in_place(self, name: str) -> None:
        """An answer with several places keeps its best verdict."""
        if name in self.unexamined:
            self.results[name] = self._examine(name)
            self.unexamined.remove(name)
        elif not self._works(name):
            self.results[name] = max(self.results[name], self._examine(name), key=scores)

    def _examine(self, name: str) -> ExerciseResult:
        kernel = self.runner.kernel()
        was_used, was_tainted = self._used is kernel, self._tainted is kernel
        result = self._examine_once(name)
        if not _is_wrong(result.as_written):
            return result
        # An earlier answer may have damaged the process, or the machine may have killed a worker.
        # Neither must cost this one anything.
        if (
            was_tainted
            or (was_used and result.status == "crashed")
            or any(_LOST_A_PROCESS.search(error.message) for error in self.errors(name))
        ):
            self.runner.close()
            return self._examine_once(name)
        return result

    def _examine_once(self, name: str, is_a_retry: bool = False) -> ExerciseResult:
        kernel, has_right_results = self.runner.kernel(), False
        self._seen[name], self.trouble[name] = [], []

        def observe(request: Request, is_a_retry: bool = False) -> list[Observation]:
            nonlocal kernel, has_right_results
            has_right_results |= bool(request.substitutes)
            if kernel is not (kernel := self.runner.kernel()):  # the last request stopped it
                kernel.process.allow(self.examiner.time_limit(name))
            try:
                seen = kernel.observe(name, request)
            except Stopped as stopped:
                self.runner.close()
                if stopped.may_be_ours and stopped.status == "crashed" and not is_a_retry:
                    return observe(request, is_a_retry=True)
                self._note(name, stopped)
                raise
            self._seen[name] += seen
            return seen

        kernel.process.allow(self.examiner.time_limit(name))
        try:
            found = kernel.inspect(name)
        except Stopped as stopped:
            self.runner.close()
            if stopped.may_be_ours and not is_a_retry:
                return self._examine_once(name, is_a_retry=True)
            return self._stopped(name, stopped)
        if not found.defined:
            return self._undefined(name)
        called = [each for each in self.results.values() if each.id in found.uses]
        result = self.examiner.examine(name, observe, called)
        self._used = kernel
        if result.as_written.status == "timeout":
            self.runner.hanging.add(name)
        if _is_wrong(result.as_written):
            self._tainted = kernel
        if has_right_results:  # the answer that they stood in for may be examined again
            self.runner.close()
        return result

    def _try_again_at_the_end(self, names: list[str]) -> None:
        """Give credit to answers that work only when the cells are run out of order."""
        results = self.results
        doubtful = [n for n in names if results[n].as_written.status in ("failed", "error")]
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
            before = self._seen[name], self.trouble[name]
            if changed and scores(second := self._examine(name)) > scores(results[name]):
                note = "This works only after later cells have run. It was graded after them."
                results[name] = replace(second, notes=(*second.notes, note))
                self.graded_at_the_end.add(name)
            else:
                self._seen[name], self.trouble[name] = before

    def _undefined(self, name: str) -> ExerciseResult:
        missing = not_attempted(name, self.points[name])
        runs = [run for run in self.runner.runs if name in run.cell.answers]
        for run in reversed(runs):
            if run.stopped:
                return self._stopped(name, run.stopped)
            if run.error and not run.error.is_starter:
                message = f"The cell that should define {name} raised {run.error}"
                evidence = Evidence(traceback=run.error.traceback)
                return replace(missing, status="error", message=message, evidence=evidence)
        return replace(missing, message=f"Nothing is named {name}.") if runs else missing

    def _stopped(self, name: str, stopped: Stopped) -> ExerciseResult:
        self._note(name, stopped)
        message = f"The cell that should define {name} did not finish: {stopped}."
        return ExerciseResult(name, stopped.status, 0.0, self.points[name], message)

    def _note(self, name: str, stopped: Stopped) -> None:
        if stopped.may_be_ours:
            self.trouble[name] = [f"The answer to {name} may not be at fault: {stopped}."]


def scores(result: ExerciseResult) -> tuple[float, float, float]:
    """Orders two verdicts on one answer."""
    return result.score, result.as_written.score, result.under("fields").score


def _is_wrong(result: ExerciseResult) -> bool:
    return result.status not in ("passed", "missing")
