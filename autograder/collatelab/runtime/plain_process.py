"""`child.serve` in an ordinary subprocess: any system, no isolation, so only for one's own code."""

import contextlib
import marshal
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, cast

import psutil

from collatelab.core import paths
from collatelab.core.errors import UserError
from collatelab.runtime import child
from collatelab.runtime.stopped import Stopped

# For starting up, and for code that waits and so uses none of its CPU time.
_LONGEST_WAIT = 300


@contextlib.contextmanager
def plain_processes(files: Mapping[str, bytes]) -> Iterator[Callable[[], "PlainProcess"]]:
    """Gives a way to start processes, each in a new folder that holds `files` and nothing else."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # A copy, since a handout's package lies among the student's modules, which must not show.
        shutil.copytree(paths.PACKAGE, Path(folder, "collatelab"))
        yield partial(PlainProcess, Path(folder), files)


class PlainProcess:
    def __init__(self, library: Path, files: Mapping[str, bytes]) -> None:
        scratch = Path(tempfile.mkdtemp(dir=library))
        for name, content in files.items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).write_bytes(content)
        import_path = os.pathsep.join(filter(None, [str(library), os.environ.get("PYTHONPATH")]))
        errors = scratch.with_suffix(".errors")
        with errors.open("wb") as stderr:
            self._process = psutil.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                cwd=scratch,
                env=os.environ | {"PYTHONPATH": import_path},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
            )
        self._inbox: SimpleQueue[bytes] = SimpleQueue()
        # A thread, because Windows cannot wait on a pipe with a timeout.
        threading.Thread(target=self._read, daemon=True).start()
        try:
            self.allow(_LONGEST_WAIT)
            self.receive()
        except BaseException as error:
            self.close()
            if isinstance(error, Stopped):
                said = errors.read_text(errors="replace").strip().rpartition("\n")[2]
                raise UserError(f"Python could not be started: {said or error}") from None
            raise

    def send(self, message: bytes) -> None:
        with contextlib.suppress(OSError):  # `receive` will say why
            _write(self._process.stdin, message)

    def allow(self, cpu_seconds: float) -> None:
        self._allowed, self._cpu_before = cpu_seconds, self._cpu_seconds()
        self._deadline = time.monotonic() + _LONGEST_WAIT

    def receive(self) -> bytes:
        while True:
            with contextlib.suppress(Empty):
                return self._inbox.get(timeout=0.1)
            if (status := self._process.poll()) is not None:
                raise Stopped("crashed", f"it ended Python with exit status {status}")
            if self._cpu_seconds() - self._cpu_before > self._allowed:
                raise Stopped("timeout", f"it used more than {self._allowed:g} seconds of CPU time")
            if time.monotonic() > self._deadline:
                raise Stopped("timeout", f"it was still waiting after {_LONGEST_WAIT} seconds")

    def close(self) -> None:
        for process in self._with_descendants():
            with contextlib.suppress(psutil.Error):
                process.kill()
        self._process.wait()
        with contextlib.suppress(OSError):
            self._process.stdin.close()

    def _with_descendants(self) -> list[psutil.Process]:
        """On Windows, a virtual environment's python.exe only starts the real one."""
        with contextlib.suppress(psutil.Error):
            return [self._process, *self._process.children(recursive=True)]
        return []

    def _cpu_seconds(self) -> float:
        total = 0.0
        for process in self._with_descendants():
            with contextlib.suppress(psutil.Error):
                times = process.cpu_times()
                total += times.user + times.system
        return total

    def _read(self) -> None:
        with contextlib.suppress(EOFError, OSError, ValueError), self._process.stdout as stream:
            while True:
                self._inbox.put(marshal.load(stream))


def serve() -> None:
    """In the new process. The standard streams are kept from the student's code."""
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    child.preload()
    os.dup2(nowhere, 2)
    _write(outgoing, b"ready")
    child.serve(
        lambda: cast(bytes, marshal.load(incoming)), lambda message, _: _write(outgoing, message)
    )


def _write(stream: IO[bytes], message: bytes) -> None:
    marshal.dump(message, stream)
    stream.flush()
