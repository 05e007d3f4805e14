"""Stopping the user's code when one step of it takes too long."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Hung(BaseException):
    """Not an `Exception`, so that the user's own `except Exception` lets it through."""

    def __init__(self, step: str, indices: tuple[Any, ...]) -> None:
        self.step, self.indices = step, indices


def can_interrupt() -> bool:
    return hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()


@contextmanager
def time_limit(seconds: float, step: str, indices: tuple[Any, ...] = ()) -> Iterator[None]:
    if not can_interrupt():
        yield
        return

    def interrupt(*_: object) -> None:
        raise Hung(f"{step} had not finished after {seconds:g} seconds.", indices)

    handler = signal.signal(signal.SIGALRM, interrupt)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds, 0.2)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler or signal.SIG_DFL)
