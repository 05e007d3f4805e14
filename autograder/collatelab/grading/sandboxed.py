"""A sandbox's child as the process that a notebook runs in."""

import contextlib
from collections.abc import Iterator, Mapping

from collatelab.runtime.stopped import Stopped
from collatelab.sandbox.launcher import Launcher
from collatelab.sandbox.limits import Fault


class SandboxedProcess:
    def __init__(self, launcher: Launcher, files: Mapping[str, bytes]) -> None:
        self._child = launcher.launch(files)

    def send(self, message: bytes) -> None:
        with _faults_as_stops():
            self._child.send(message)

    def receive(self) -> bytes:
        with _faults_as_stops():
            return self._child.receive()

    def allow(self, cpu_seconds: float) -> None:
        self._child.allow(cpu_seconds)

    def close(self) -> None:
        self._child.close()


@contextlib.contextmanager
def _faults_as_stops() -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise Stopped(fault.status, str(fault)) from None
