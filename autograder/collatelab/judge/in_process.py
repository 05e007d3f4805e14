"""Run an answer in the judge's own process: a learner's `check`, and an author's `verify`."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

from collatelab.course.exercise import Answer
from collatelab.judge.outcomes import Runner
from collatelab.runtime.observe import Observation, OutOfTime, Request, observe
from collatelab.runtime.stopped import Stopped


def in_this_process(
    answer: Answer, seconds: float, namespace: dict[str, Any] | None = None
) -> Runner:
    def runner(request: Request) -> list[Observation]:
        started: list[int] = []
        try:
            with cpu_limit(seconds):
                return observe(answer, request, started.append, namespace)
        except OutOfTime:
            reason = f"it used more than {seconds:g} seconds of CPU time"
            raise Stopped("timeout", reason, started[-1] if started else None) from None

    return runner


@contextlib.contextmanager
def cpu_limit(seconds: float) -> Iterator[None]:
    """Windows has no such timer. There, the learner stops an endless loop with the stop button."""
    if not hasattr(signal, "SIGPROF") or threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(*_: object) -> None:
        raise OutOfTime

    previous = signal.signal(signal.SIGPROF, interrupt)
    signal.setitimer(signal.ITIMER_PROF, seconds, 0.2)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous or signal.SIG_DFL)
