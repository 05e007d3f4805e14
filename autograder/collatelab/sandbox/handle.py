"""The grader's handle on one child: messages in both directions, under a watch on its limits."""

import math
import signal
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO, Protocol, Self

from collatelab.runtime.stopped import Stopped, TimeIsUp
from collatelab.sandbox.framing import read_message, write_message
from collatelab.sandbox.limits import LaunchError, Limits, seconds
from collatelab.sandbox.usage import Usage

WATCH_INTERVAL = 0.05
_UNREAD_BUNDLES = 4
_BUNDLE_BYTES = 2**16
_EXIT_WAIT = 10
_START_SECONDS = 60  # sets the wall clock until the first `allow`
# Under a deadline, code that only waits must leave time for the answers after it.
_SHARE_OF_TIME_LEFT = 1 / 3
_LEAST_SHARE = 3
_SENT_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGHUP")


class ChildProcesses(Protocol):
    """A child and all that it starts, however they were made."""

    incoming: IO[bytes]
    outgoing: IO[bytes]

    def usage(self) -> Usage: ...

    def exit_code(self, timeout: float) -> int | None:
        """The child's, negative for a signal; None while it runs. May raise LaunchError."""

    def kill(self) -> None: ...

    def release(self) -> None:
        """After `kill`: wait until they have gone, and their scratch folder too."""


class Child:
    """One submission's process. After a Stopped it is dead, and each later call raises the same."""

    def __init__(
        self, processes: ChildProcesses, limits: Limits, deadline: float = math.inf
    ) -> None:
        self._processes, self._limits, self._deadline = processes, limits, deadline
        self._is_hurried = False
        self._inbox: SimpleQueue[list[bytes] | Exception] = SimpleQueue()
        # The parts of a reply are handed over together: waking a thread costs more than most do.
        self._bundle: list[bytes] = []
        self._unread: deque[bytes] = deque()
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._inbox_space = threading.Semaphore(_UNREAD_BUNDLES)
        self._lock = threading.RLock()
        self._stopped = threading.Event()
        self._closed = False
        self._failure: Exception | None = None
        self._cpu_allowed = self._cpu_deadline = math.inf
        self._wall_left = limits.wall_seconds(_START_SECONDS)
        self._wall_allowed = self._wall_left
        # Threads, because Windows cannot wait on a pipe with a timeout.
        for job in (self._read, self._write, self._watch):
            threading.Thread(target=job, name="collatelab-child", daemon=True).start()

    def send(self, message: bytes) -> None:
        """Queue a message, without waiting for the child to read it."""
        if self._failure:
            raise self._failure
        self._outbox.put(message)

    def allow(self, cpu_seconds: float) -> None:
        """Start a new budget. Its wall clock runs only while `receive` waits."""
        if time.monotonic() > self._deadline:
            raise TimeIsUp
        usual = self._limits.wall_seconds(cpu_seconds)
        share = max((self._deadline - time.monotonic()) * _SHARE_OF_TIME_LEFT, _LEAST_SHARE)
        self._is_hurried = share < usual
        self._wall_left = self._wall_allowed = round(share) if self._is_hurried else usual
        with self._lock:
            if not self._stopped.is_set():
                self._cpu_allowed = cpu_seconds
                self._cpu_deadline = self._processes.usage().cpu_seconds + cpu_seconds

    def receive(self) -> bytes:
        while not self._failure:
            if self._unread:
                return self._unread.popleft()
            # In short steps, so that a laptop's sleep or Ctrl-Z does not use up the clock.
            started = time.monotonic()
            try:
                item = self._inbox.get(timeout=max(0, min(self._wall_left, 0.5)))
            except Empty:
                item = None
            self._wall_left -= min(time.monotonic() - started, 1)
            if isinstance(item, list):
                self._inbox_space.release()
                self._unread.extend(item)
                continue
            self._failure = item
            if item is None and self._wall_left <= 0:
                reason = f"it was still waiting or running after {seconds(self._wall_allowed)}"
                reason += ", its share of the time left for grading" * self._is_hurried
                self._stop(Stopped("timeout", reason, may_be_ours=self._is_hurried))
        raise self._failure

    def close(self) -> None:
        """Kill every process that the child started, and remove its scratch folder."""
        with self._lock:
            self._stop(LaunchError("the submission's process was closed"))
            if not self._closed:
                self._closed = True
                self._processes.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _stop(self, reason: Exception) -> None:
        """The first reason stands. It is raised after the messages that came before it."""
        with self._lock:
            if not self._stopped.is_set():
                self._stopped.set()
                self._hand_over()
                self._inbox.put(reason)
                self._outbox.put(None)
                self._inbox_space.release()
                self._processes.kill()

    def _hand_over(self) -> None:
        with self._lock:
            self._inbox.put(self._bundle)
            self._bundle = []

    def _check_limits(self) -> None:
        with self._lock:
            if self._stopped.is_set():
                return
            try:
                usage = self._processes.usage()
            except Exception as error:  # a child that cannot be measured must stop
                return self._stop(LaunchError(f"could not measure the submission: {error!r}"))
            if fault := usage.fault(self._limits):
                self._stop(fault)
            elif usage.cpu_seconds > self._cpu_deadline:
                allowed = seconds(self._cpu_allowed)
                self._stop(Stopped("timeout", f"it used more than {allowed} of CPU time"))

    def _watch(self) -> None:
        while not self._stopped.wait(WATCH_INTERVAL):
            self._check_limits()

    def _write(self) -> None:
        # If the pipe breaks, the reader finds out why.
        with suppress(OSError), self._processes.outgoing as stream:
            while (message := self._outbox.get()) is not None:
                write_message(stream, message)

    def _read(self) -> None:
        with self._processes.incoming as stream:
            try:
                while self._inbox_space.acquire() and not self._stopped.is_set():
                    self._read_a_bundle(stream)
            except Stopped as fault:
                self._stop(fault)
            except (EOFError, OSError):
                if not self._stopped.is_set():
                    self._stop(self._why_the_channel_closed())

    def _read_a_bundle(self, stream: IO[bytes]) -> None:
        size, more = 0, True
        while more and size < _BUNDLE_BYTES:
            message, more = read_message(stream, self._limits.message_bytes)
            if not more:  # a limit broken during this reply must not be blamed on the next
                self._check_limits()
            with self._lock:
                self._bundle.append(message)
            size += sys.getsizeof(message)
        self._hand_over()

    def _why_the_channel_closed(self) -> Exception:
        try:
            code = self._processes.exit_code(_EXIT_WAIT)
        except LaunchError as error:
            return error
        if code is None:
            return Stopped("crashed", "it closed the grader's own channel")
        if code >= 0:
            return Stopped("crashed", f"it ended Python with exit status {code}")
        name = next((known.name for known in signal.Signals if known == -code), str(-code))
        if name in _SENT_FROM_OUTSIDE:
            reason = f"it was killed by signal {name}"
            reason += ", as happens when a machine runs out of memory" * (name == "SIGKILL")
            return Stopped("crashed", reason, may_be_ours=True)
        return Stopped("crashed", f"it crashed Python with signal {name}")
