"""The warm process: it imports torch once, then forks a keeper for each submission.

It is a fresh interpreter, so it has nothing of the grader's. All that it receives is its settings
and, for each child, three descriptors which it never reads.
"""

import os
import pickle
import signal
import socket
import traceback
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import ModuleType

from collatelab.sandbox import linux
from collatelab.sandbox.account import AccountJail
from collatelab.sandbox.child_main import discard_standard_streams, load_entry, run_child
from collatelab.sandbox.jail import Jail
from collatelab.sandbox.keeper import run_keeper
from collatelab.sandbox.landlock import LandlockJail
from collatelab.sandbox.launch_settings import LaunchSettings
from collatelab.sandbox.namespaces import NamespaceJail


def main() -> None:
    control = socket.socket(fileno=os.dup(0))
    discard_standard_streams()
    for number in (signal.SIGINT, signal.SIGCHLD):  # whatever the grader's own parent chose
        signal.signal(number, signal.SIG_DFL)
    settings: LaunchSettings = pickle.loads(control.recv(2**20))
    jail = _jail(settings)
    try:
        jail.prepare()
        _try_a_child(jail)
    except Exception as error:
        with suppress(OSError):
            control.send(str(error).encode())
        os._exit(1)
    try:
        control.send(b"ok")
        _serve(control, jail, _preload(control, settings))
    finally:
        jail.finish()
        os._exit(0)


def _jail(settings: LaunchSettings) -> Jail:
    kinds = {
        "namespaces": NamespaceJail,
        "landlock": LandlockJail,
        "user": AccountJail,
        "none": Jail,
    }
    return kinds[settings.isolation](settings)


def _try_a_child(jail: Jail) -> None:
    """Take every step once, so that isolation is claimed only where it works."""
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    keeper = jail.fork_keeper()
    if keeper == 0:
        ours.close()
        run_keeper(jail, theirs, [], _try_ordinary_calls)
    theirs.close()
    with ours:
        reports = list(iter(partial(ours.recv, 8192), b""))
    os.waitpid(keeper, 0)
    if reports[1:] != [b"0"]:
        cause = reports[0].decode() if len(reports) == 1 else "a trial process failed"
        raise OSError(cause)


def _try_ordinary_calls(scratch: Path) -> None:
    try:
        Path(__file__).read_bytes()
        (scratch / "trial").write_bytes(b"")
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind("")
    except OSError:
        os._exit(1)


def _preload(control: socket.socket, settings: LaunchSettings) -> ModuleType:
    try:
        entry = load_entry(settings.entry, settings.libraries)
        linux.use_huge_pages()
    except BaseException:
        control.send(f"could not load {settings.entry}:\n{traceback.format_exc()[-4000:]}".encode())
        raise
    control.send(b"ok")
    return entry


def _serve(control: socket.socket, jail: Jail, entry: ModuleType) -> None:
    with suppress(ConnectionError):
        while fds := socket.recv_fds(control, 1, 3)[1]:
            _start_keeper(control, jail, entry, fds)
            _reap(os.WNOHANG)
    _reap(0)


def _reap(options: int) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, options)[0]:
            pass


def _start_keeper(control: socket.socket, jail: Jail, entry: ModuleType, fds: list[int]) -> None:
    lifeline_fd, *channel = fds
    with socket.socket(fileno=lifeline_fd) as lifeline:
        try:
            if jail.fork_keeper() == 0:
                control.close()
                for fd in channel:
                    os.set_inheritable(fd, False)
                run_keeper(
                    jail, lifeline, channel, lambda scratch: run_child(entry, scratch, *channel)
                )
        except OSError as error:
            with suppress(OSError):
                lifeline.send(str(error).encode())
    for fd in channel:
        os.close(fd)
