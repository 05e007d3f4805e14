"""A student's notebook as a running process, which is rebuilt whenever it dies."""

from collections.abc import Callable
from dataclasses import dataclass, field

from collatelab.core.values.plain import Raised
from collatelab.notebook.names import names_in
from collatelab.notebook.plan import Run
from collatelab.runtime.kernel import Kernel, Process
from collatelab.runtime.stopped import Stopped


class SetupFailed(Exception):
    """The lesson's own set-up cells do not run here, which is never the student's doing."""


@dataclass
class CellRun:
    cell: Run
    errors: dict[int, Raised] = field(default_factory=dict)  # by the statement's position
    reached: int = 0  # how many statements it got to
    stopped: Stopped | None = None
    skip: set[int] = field(default_factory=set)
    stop: int | None = None
    was_retried: bool = False

    @property
    def error(self) -> Raised | None:
        return next(iter(self.errors.values()), None)

    def has_run(self, position: int) -> bool:
        return position < self.reached and position not in {*self.errors, *self.skip}


class CellRunner:
    """`start` gives a fresh process, and `timeout` is the CPU seconds for each cell.

    After `patience` stops in cells, only the cells that an answer depends on are run.
    """

    def __init__(
        self,
        start: Callable[[], Process],
        timeout: float,
        patience: int,
        prepare: Callable[[Kernel], None] = lambda _: None,
    ) -> None:
        self._start, self.timeout = start, timeout
        self._patience, self._prepare = patience, prepare
        self._kernel: Kernel | None = None
        self._done = 0
        self._stops = 0
        self.runs: list[CellRun] = []
        self.hanging: set[str] = set()  # the answers that have run out of time

    @property
    def has_given_up(self) -> bool:
        return self._stops >= self._patience

    def add(self, cell: Run) -> None:
        self.runs.append(CellRun(cell))

    def kernel(self) -> Kernel:
        """A process in which every cell so far has run, less the statements that stopped one."""
        while self._kernel is None or self._done < len(self.runs):
            if self._kernel is None:
                self._kernel, self._done = Kernel(self._start()), 0
                self._prepare(self._kernel)
            else:
                self._run_next(self._kernel, self.runs[self._done])
        return self._kernel

    def close(self) -> None:
        """End the process. The next call of `kernel` starts another."""
        if self._kernel is not None:
            self._kernel.process.close()
            self._kernel = None

    def _run_next(self, kernel: Kernel, run: CellRun) -> None:
        self._done += 1
        if run.stop == 0 or (self.has_given_up and not run.cell.needed):
            run.reached = 0
            return
        statements = names_in(run.cell.source).statements
        if self.hanging and run.cell.may_skip_trials:
            run.skip |= {
                position
                for position, each in enumerate(statements)
                if each.uses & self.hanging and not (run.cell.needed and each.binds)
            }
        is_ours = run.cell.number == 0
        # A short --timeout is meant for students' code, not for the lesson's own.
        is_lessons = is_ours or run.cell.is_demonstration
        kernel.process.allow(max(self.timeout, 60) if is_lessons else self.timeout)
        try:
            run.errors, run.reached = kernel.run(run.cell.source, run.skip, run.stop)
        except Stopped as stopped:
            self.close()
            if stopped.may_be_ours and stopped.status == "crashed" and not run.was_retried:
                run.was_retried = True
                return
            self._stops += 1
            run.stopped = run.stopped or stopped
            if stopped.status == "timeout" and stopped.position in range(len(statements)):
                answers = {name for each in self.runs for name in each.cell.answers}
                self.hanging |= answers & statements[stopped.position or 0].uses
            # An answer's cell ends where an interrupt would end it. Others lose one statement.
            if stopped.position is None or stopped.position in run.skip:
                run.stop = 0
            elif run.cell.answers or self.has_given_up:
                run.stop = stopped.position if run.stop is None else 0
            else:
                run.skip.add(stopped.position)
        if is_ours and (run.error or run.stopped):
            raise SetupFailed(f"the lesson's own set-up failed: {run.error or run.stopped}")
