"""Linux: start the warm process, and ask it for children."""

import errno
import os
import pickle
import select
import socket
import struct
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO

from collatelab.sandbox import scratch
from collatelab.sandbox.launch_settings import LaunchSettings, environment, python_command
from collatelab.sandbox.limits import KilledFromOutside, LaunchError
from collatelab.sandbox.procfs import UsageMeter
from collatelab.sandbox.usage import Usage

_START_WAIT = 600  # importing torch from a cold network drive
_END_WAIT = 30
_DIED_STARTING = b"the warm process stopped while it was starting"
_GONE = (errno.EPIPE, errno.ECONNRESET, errno.EBADF)  # the last, if it is being replaced
_CREDENTIALS = struct.Struct("iII")


class IsolationUnavailable(Exception):
    """This system does not allow the isolation that was asked for."""


class WarmProcess:
    """Returns once a trial child has been contained; the imports go on in the background."""

    def __init__(self, settings: LaunchSettings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._is_closed = False
        self._spare: ForkedProcesses | None = None
        self._begin()

    def _begin(self) -> None:
        settings = self._settings
        self._import_status: bytes | None = None
        self._control, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._control.settimeout(_START_WAIT)
        with theirs:
            self._process = subprocess.Popen(
                python_command("collatelab.sandbox.warm"),
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=environment(settings.folder, settings.view.import_path),
                start_new_session=True,
            )
        try:
            self._control.send(pickle.dumps(settings))
            if (report := self._read_status()) != b"ok":
                raise IsolationUnavailable(report.decode(errors="replace"))
        except BaseException:
            self._end()
            raise

    def start(self) -> "ForkedProcesses":
        """A warm process that has died is replaced by one with the same settings."""
        process = self._process
        with suppress(KilledFromOutside):
            return self._fork()
        with self._lock:
            if self._process is process and not self._is_closed:
                self._end()
                self._settings.folder.mkdir(0o700, exist_ok=True)
                self._begin()
        return self._fork()

    def close(self) -> None:
        self._is_closed = True
        self._end()

    def _fork(self) -> "ForkedProcesses":
        with self._lock:
            self._import_status = self._import_status or self._read_status()
        if self._import_status != b"ok":
            kind = KilledFromOutside if self._import_status == _DIED_STARTING else LaunchError
            raise kind(self._import_status.decode(errors="replace"))
        try:
            processes: ForkedProcesses | None = ForkedProcesses(self._control, self._settings)
            # The next is built meanwhile, where no running submission could see or reach it.
            if self._settings.isolation == "namespaces":
                with self._lock:
                    processes, self._spare = self._spare, processes
            processes = processes or ForkedProcesses(self._control, self._settings)
            processes.wait_until_built()
            return processes
        except OSError as error:
            if error.errno not in _GONE:
                raise
            raise KilledFromOutside("the warm process has stopped") from error

    def _end(self) -> None:
        if self._spare:
            self._spare.abandon()
            self._spare = None
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        if self._import_status != b"ok":  # it is busy importing, and has no children yet
            self._process.kill()
        try:
            self._process.wait(_END_WAIT)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._control.close()

    def _read_status(self) -> bytes:
        with suppress(OSError):
            if report := self._control.recv(65536):
                return report
        return _DIED_STARTING


class ForkedProcesses:
    """One keeper and all below it. The keeper ends them when the lifeline closes."""

    def __init__(self, control: socket.socket, settings: LaunchSettings) -> None:
        self._lifeline, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._lifeline.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self._lifeline.settimeout(_START_WAIT)
        their_input, our_output = os.pipe()
        our_input, their_output = os.pipe()
        self.incoming: IO[bytes] = os.fdopen(our_input, "rb")
        self.outgoing: IO[bytes] = os.fdopen(our_output, "wb")
        self._limits, self._mounted = settings.limits, settings.isolation == "namespaces"
        try:
            socket.send_fds(control, [b"+"], [theirs.fileno(), their_input, their_output])
        except BaseException:
            self.abandon()
            raise
        finally:
            theirs.close()
            os.close(their_input)
            os.close(their_output)

    def abandon(self) -> None:
        for end in (self._lifeline, self.incoming, self.outgoing):
            end.close()

    def wait_until_built(self) -> None:
        try:
            keeper, self._folder = self._wait_for_keeper()
        except BaseException:
            self.abandon()
            raise
        root = Path(f"/proc/{keeper}/root") if self._mounted else self._folder
        shared = root / ("dev/shm" if self._mounted else "shm")
        self._meter = UsageMeter(keeper, root / "scratch", shared, self._limits, self._mounted)

    def _wait_for_keeper(self) -> tuple[int, Path]:
        # The kernel attaches the sender's PID, as it is numbered on our side of the namespace.
        text, extra, _, _ = self._lifeline.recvmsg(8192, socket.CMSG_SPACE(_CREDENTIALS.size))
        if not text:
            raise KilledFromOutside("the warm process has stopped")
        if not text.startswith(b"/"):
            cause = text.decode(errors="replace")
            raise LaunchError(f"could not start a process for the submission: {cause}")
        return _CREDENTIALS.unpack(extra[0][2])[0], Path(os.fsdecode(text))

    def usage(self) -> Usage:
        return self._meter.read()

    def exit_code(self, timeout: float) -> int | None:
        try:
            self._lifeline.settimeout(timeout)
            report = self._lifeline.recv(8192)
        except TimeoutError:
            return None
        except OSError:
            report = b""
        with suppress(ValueError):
            return int(report)
        cause = report.decode(errors="replace") or "it was stopped from outside"
        kind = LaunchError if report else KilledFromOutside
        raise kind(f"the process that watched the submission failed: {cause}")

    def kill(self) -> None:
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    def release(self) -> None:
        hang_up = select.poll()
        hang_up.register(self._lifeline, select.POLLHUP)
        hang_up.poll(_END_WAIT * 1000)
        self._lifeline.close()
        if not self._mounted:  # the keeper has done this, unless it was killed
            scratch.remove(self._folder)
