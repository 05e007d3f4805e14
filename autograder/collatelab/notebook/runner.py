"""A student's notebook as a running process, which is rebuilt whenever it dies."""

from collections.abc import Callable
from dataclasses import dataclass, field

from collatelab.core.values.plain import Raised
from collatelab.notebook.plan import Run
from collatelab.runtime.kernel import Kernel, Process
from collatelab.runtime.stopped import Stopped

# After this many stops in cells, only the cells that an answer depends on are run.
_PATIENCE = 3


class SetupFailed(Exception):
    """The lesson's own set-up cells do not run here, which is never the student's doing."""


@dataclass
class CellRun:
    cell: Run
    error: Raised | None = None
    stopped: Stopped | None = None
    skip: set[int] = field(default_factory=set)
    stop: int | None = None


class CellRunner:
    """`start` gives a fresh process, and `timeout` is the CPU seconds for each cell."""

    def __init__(self, start: Callable[[], Process], timeout: float) -> None:
        self._start, self.timeout = start, timeout
        self._kernel: Kernel | None = None
        self._done = 0
        self._stops = 0
        self.runs: list[CellRun] = []

    def add(self, cell: Run) -> None:
        self.runs.append(CellRun(cell))

    def kernel(self) -> Kernel:
        """A process in which every cell so far has run, less the statements that stopped one."""
        while self._kernel is None or self._done < len(self.runs):
            if self._kernel is None:
                self._kernel, self._done = Kernel(self._start()), 0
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
        if run.stop == 0 or (self._stops >= _PATIENCE and not run.cell.needed):
            return
        is_ours = run.cell.number == 0
        # A short --timeout is meant for students' code, not for the lesson's own imports.
        kernel.process.allow(max(self.timeout, 60) if is_ours else self.timeout)
        try:
            run.error = kernel.run(run.cell.source, run.skip, run.stop)
        except Stopped as stopped:
            self.close()
            self._stops += 1
            run.stopped = run.stopped or stopped
            # An answer's cell ends where an interrupt would end it. Others lose one statement.
            if stopped.position is None or stopped.position in run.skip:
                run.stop = 0
            elif run.cell.answers or self._stops >= _PATIENCE:
                run.stop = stopped.position if run.stop is None else 0
            else:
                run.skip.add(stopped.position)
        if is_ours and (run.error or run.stopped):
            raise SetupFailed(f"the lesson's own set-up failed: {run.error or run.stopped}")
