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

# An answer that sleeps uses no CPU time. On a busy machine, nor does one that is waiting its turn.
_WAITING_FACTOR = 5


def in_this_process(
    answer: Answer, seconds: float, namespace: dict[str, Any] | None = None
) -> Runner:
    def runner(request: Request) -> list[Observation]:
        started: list[int] = []
        overworked = f"it used more than {seconds:g} seconds of CPU time"
        waiting = seconds * _WAITING_FACTOR
        try:
            with (
                _limit("PROF", "PROF", seconds, overworked),
                _limit("ALRM", "REAL", waiting, f"it was still waiting after {waiting:g} seconds"),
            ):
                return observe(answer, request, started.append, namespace)
        except OutOfTime as reason:
            raise Stopped("timeout", str(reason), started[-1] if started else None) from None

    return runner


@contextlib.contextmanager
def _limit(signal_name: str, timer_name: str, seconds: float, reason: str) -> Iterator[None]:
    """Windows has no such timers. There, the learner stops an endless loop with the stop button."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not (is_main_thread and hasattr(signal, "setitimer")):
        yield
        return

    def interrupt(*_: object) -> None:
        raise OutOfTime(reason)

    number, timer = getattr(signal, f"SIG{signal_name}"), getattr(signal, f"ITIMER_{timer_name}")
    previous = signal.signal(number, interrupt)
    signal.setitimer(timer, seconds, 0.2)
    try:
        yield
    finally:
        signal.setitimer(timer, 0)
        signal.signal(number, previous or signal.SIG_DFL)
