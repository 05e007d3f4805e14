"""Under Landlock, the keeper decides the child's calls on processes, /dev/shm and sockets."""

import errno
import os
import re
from contextlib import suppress
from pathlib import Path

from collatelab.sandbox.loopback import Loopback
from collatelab.sandbox.paused_call import PausedCall

# Which arguments of each call are paths.
_PATHS = {
    **{"open": [0], "link": [0, 1], "unlink": [0]},
    **{"openat": [1], "linkat": [1, 3], "unlinkat": [1]},
}
_SHARED_NAME = re.compile(rb"/dev/shm/([^/\0]+)\0")
_OPEN_FLAGS = os.O_CREAT | os.O_EXCL | os.O_TRUNC


class Broker:
    def __init__(self, shared_memory: Path) -> None:
        """`shared_memory` takes the place of /dev/shm. The child cannot touch it directly."""
        self._shared_memory = shared_memory
        self._loopback = Loopback()

    def answer(self, listener: int) -> None:
        with suppress(OSError):  # the caller has died or been interrupted
            call = PausedCall(listener)
            try:
                if call.name in _PATHS:
                    self._on_file(call)
                elif call.name in Loopback.CALLS:
                    self._loopback.answer(call)
                else:
                    _on_process(call)
            except OSError as error:
                call.fail(error.errno or errno.EPERM)

    def _on_file(self, call: PausedCall) -> None:
        paths = []
        for index in _PATHS[call.name]:
            name = _SHARED_NAME.match(call.memory(index, 300))
            if name is None:
                return call.proceed()  # Landlock decides
            paths.append(self._shared_memory / os.fsdecode(name[1]))
        if call.name.startswith("open"):
            flags = call.integer(_PATHS[call.name][0] + 1)
            fd = os.open(paths[0], os.O_RDWR | os.O_NOFOLLOW | flags & _OPEN_FLAGS, 0o600)
            try:
                return call.give(fd, flags)
            finally:
                os.close(fd)
        if call.name.startswith("link"):
            os.link(paths[0], paths[1])
        else:
            os.unlink(paths[0])
        call.succeed()


def _on_process(call: PausedCall) -> None:
    """The first argument is a process, or minus a group. It must be the caller's own."""
    target = call.integer(0)
    group = -target if target < 0 else os.getpgid(target)
    if group == os.getpgid(call.pid):
        call.proceed()
    else:
        call.fail(errno.EPERM)
