"""Any system, no isolation: a fresh interpreter for each child, started while the last one runs."""

import os
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

import psutil

from collatelab.sandbox import scratch
from collatelab.sandbox.launch_settings import LaunchSettings, environment, python_command
from collatelab.sandbox.limits import LaunchError
from collatelab.sandbox.process_tree import ProcessTree, kill_group
from collatelab.sandbox.usage import CpuClock, Usage

_END_WAIT = 30


class FreshInterpreters:
    def __init__(self, settings: LaunchSettings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._spare: FreshProcesses | None = FreshProcesses(settings)

    def start(self) -> "FreshProcesses":
        with self._lock:
            if self._spare is None:
                raise LaunchError("the launcher was closed")
            started, self._spare = self._spare, FreshProcesses(self._settings)
        return started

    def close(self) -> None:
        with self._lock:
            spare, self._spare = self._spare, None
        if spare:
            spare.kill()
            spare.release()
            spare.incoming.close()
            spare.outgoing.close()


class FreshProcesses:
    """A small keeper, and below it the child. The keeper's stderr carries the exit code."""

    def __init__(self, settings: LaunchSettings) -> None:
        self._limits = settings.limits
        self._scratch = Path(tempfile.mkdtemp(dir=settings.folder))
        arguments = [str(os.getpid()), settings.entry, str(self._scratch), *settings.libraries]
        self._keeper = subprocess.Popen(
            [*python_command("collatelab.sandbox.portable_keeper"), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=settings.folder.anchor,
            env=environment(self._scratch, settings.view.import_path),
            start_new_session=True,  # ignored on Windows
        )
        self.incoming = cast(IO[bytes], self._keeper.stdout)
        self.outgoing = cast(IO[bytes], self._keeper.stdin)
        self._report = cast(IO[bytes], self._keeper.stderr)
        self._tree, self._clock = ProcessTree(self._keeper.pid), CpuClock()

    def usage(self) -> Usage:
        usage, waited_for = Usage(), 0.0
        own: dict[object, float] = {}
        members = self._tree.descendants()
        for process in members:
            with suppress(psutil.Error), process.oneshot():
                times = process.cpu_times()
                own[process.pid, process.create_time()] = times.user + times.system
                waited_for += times.children_user + times.children_system
                usage.threads += process.num_threads()
                usage.memory_bytes += process.memory_info().rss
        if usage.memory_bytes > self._limits.memory_bytes:
            usage.memory_bytes = sum(map(_unshared_memory, members))
        usage.processes = len(members)
        usage.cpu_seconds = self._clock.read(own, waited_for)
        files = scratch.measure(self._scratch, self._limits.scratch_files)
        usage.scratch_bytes, usage.scratch_files, usage.scratch_unreadable = files
        return usage

    def exit_code(self, timeout: float) -> int | None:
        try:
            code = self._keeper.wait(timeout)
        except subprocess.TimeoutExpired:
            return None
        with suppress(ValueError, IndexError):
            return int(self._report.read().split()[-1])
        return code

    def kill(self) -> None:
        with suppress(psutil.Error):
            self._tree.root.suspend()  # it may be just about to start the child
        self._tree.kill()
        if self._keeper.returncode is None:  # so its PID is still its own
            kill_group(self._keeper.pid)
        self._keeper.kill()

    def release(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._keeper.wait(_END_WAIT)
        self._tree.wait(_END_WAIT)
        self._report.close()
        scratch.remove(self._scratch)


def _unshared_memory(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        try:
            return int(process.memory_full_info().uss)
        except psutil.AccessDenied:
            return int(process.memory_info().rss)
    return 0
