"""A process's descendants on any system, remembered so that an orphan is not lost."""

import os
import signal
import sys
import time
from contextlib import suppress

import psutil


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def kill_group(leader: int) -> None:
    """Where there are process groups, this reaches even orphans that were never seen."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


class ProcessTree:
    def __init__(self, root: int) -> None:
        self.root = psutil.Process(root)
        self._known: set[psutil.Process] = set()

    def descendants(self) -> list[psutil.Process]:
        """All that were ever seen below the root and still exist."""
        found: set[psutil.Process] = set()
        for process in (self.root, *self._known):
            if process not in found and process.is_running():
                with suppress(psutil.Error):
                    found.update([process, *process.children(recursive=True)])
        self._known = found - {self.root}
        return list(self._known)

    def kill(self) -> None:
        """Kill all but the root. They are suspended first, so that none can start another."""
        stopped: set[psutil.Process] = set()
        while running := set(self.descendants()) - stopped:
            for process in running:
                with suppress(psutil.Error):
                    process.suspend()
            stopped |= running
        for process in stopped:
            with suppress(psutil.Error):
                process.kill()

    def wait(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while any(map(is_alive, self._known)) and time.monotonic() < deadline:
            time.sleep(0.005)
