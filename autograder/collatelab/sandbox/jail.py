"""The steps at which a kind of isolation acts. This base class isolates nothing."""

import os
import resource
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

from collatelab.sandbox import procfs, scratch
from collatelab.sandbox.launch_settings import LaunchSettings


class Jail:
    def __init__(self, settings: LaunchSettings) -> None:
        self.settings = settings

    def prepare(self) -> None:
        """Once, in the warm process, before it imports anything large."""

    def fork_keeper(self) -> int:
        return os.fork()

    def build(self) -> Path:
        """In the keeper: make the child's folder, with `scratch` inside it."""
        folder = Path(tempfile.mkdtemp(dir=self.settings.folder))
        (folder / "scratch").mkdir()
        (folder / "shm").mkdir()
        return folder

    def confine(self, folder: Path) -> list[int]:
        """In the child. Returns descriptors that go to the keeper, which `answer` serves."""
        return []

    def limit_tasks(self) -> None:
        """In the child: a hard limit on processes and threads, above the one that is watched."""
        most = 2 * (self.settings.limits.threads + self.settings.limits.processes)
        with suppress(ValueError):  # the user's own limit is lower still
            resource.setrlimit(resource.RLIMIT_NPROC, (most, most))

    def answer(self, fd: int) -> None:
        """In the keeper, when one of those descriptors is readable."""

    def kill_all(self, child: int) -> None:
        """In the keeper. It adopts orphans, so every process of the child's is still below it."""
        with suppress(OSError):
            os.killpg(child, signal.SIGKILL)
        with suppress(ChildProcessError):
            while True:
                for pid in list(procfs.descendants(os.getpid())):
                    with suppress(OSError):
                        os.kill(pid, signal.SIGKILL)
                os.wait()

    def tear_down(self, folder: Path) -> None:
        """In the keeper: remove what `build` made."""
        scratch.remove(folder)

    def finish(self) -> None:
        """In the warm process, when the grader has gone."""
        scratch.remove(self.settings.folder)
