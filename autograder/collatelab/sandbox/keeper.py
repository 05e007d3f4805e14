"""The keeper: the parent of one child. It runs no student code, and cleans up after the child."""

import os
import resource
import select
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from collatelab.sandbox import linux
from collatelab.sandbox.child_main import unregister_openmp
from collatelab.sandbox.jail import Jail
from collatelab.sandbox.limits import Limits

_OPEN_FILES = 1024


def run_keeper(
    jail: Jail, lifeline: socket.socket, channel: list[int], work: Callable[[Path], object]
) -> NoReturn:
    """Run `work` in a contained process until it ends or the lifeline closes.

    The lifeline is a socket to the grader. It carries the child's folder and then its exit code,
    or else an error.
    """
    folder = child = None
    try:
        unregister_openmp()
        linux.adopt_orphans()
        folder = jail.build()
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        child = os.fork()
        if child == 0:
            lifeline.close()
            ours.close()
            _become_child(jail, folder, theirs, work)
        theirs.close()
        for fd in channel:
            os.close(fd)
        report, served, _, _ = socket.recv_fds(ours, 8192, 1)
        if report != b"ok":
            raise OSError(report.decode() or "the child stopped before it was contained")
        lifeline.send(os.fsencode(folder))
        if (code := _wait(jail, child, lifeline, served)) is not None:
            lifeline.send(str(code).encode())
    except BaseException as error:
        with suppress(OSError):
            lifeline.send(f"{type(error).__name__}: {error}".encode())
    finally:
        try:
            if child:
                jail.kill_all(child)
            if folder:
                jail.tear_down(folder)
            lifeline.close()
        finally:
            os._exit(0)


def _become_child(
    jail: Jail, folder: Path, keeper: socket.socket, work: Callable[[Path], object]
) -> NoReturn:
    try:
        with keeper:
            try:
                unregister_openmp()
                os.setsid()
                linux.die_with_parent()
                signal.signal(signal.SIGINT, signal.default_int_handler)
                _set_hard_limits(jail.settings.limits)
                served = jail.confine(folder)
            except Exception as error:
                keeper.send(str(error).encode())
                raise
            socket.send_fds(keeper, [b"ok"], served)
        for fd in served:
            os.close(fd)
        work(folder / "scratch")
    finally:
        os._exit(0)


def _set_hard_limits(limits: Limits) -> None:
    """Hard limits, well above those that the grader watches for and can name."""
    with open("/proc/self/statm", "rb") as file:
        preloaded = int(file.read().split()[5]) * resource.getpagesize()
    stacks = limits.threads * 8 * 2**20
    for kind, value in (
        (resource.RLIMIT_CORE, 0),
        # Writable memory only: a CUDA build maps far more address space than it ever touches.
        (resource.RLIMIT_DATA, preloaded + stacks + 2 * limits.memory_bytes),
        (resource.RLIMIT_FSIZE, 2 * max(limits.scratch_bytes, limits.memory_bytes)),
        (resource.RLIMIT_NOFILE, _OPEN_FILES),
    ):
        _, ceiling = resource.getrlimit(kind)
        value = value if ceiling == resource.RLIM_INFINITY else min(value, ceiling)
        resource.setrlimit(kind, (value, value))
    # If the machine itself runs out of memory, the kernel kills the submission first.
    with suppress(OSError), open("/proc/self/oom_score_adj", "wb") as score:
        score.write(b"1000")


def _wait(jail: Jail, child: int, lifeline: socket.socket, served: list[int]) -> int | None:
    """The child's exit code, or None if the lifeline closes first."""
    woken, waker = os.pipe2(os.O_NONBLOCK)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    events = select.poll()
    for fd in (lifeline.fileno(), woken, *served):
        events.register(fd, select.POLLIN)
    while True:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                return os.waitstatus_to_exitcode(ended[1])
        for fd, event in events.poll():
            if fd == lifeline.fileno():
                return None
            if fd == woken:
                os.read(woken, 4096)
            elif event & select.POLLIN:
                jail.answer(fd)
            else:
                events.unregister(fd)
