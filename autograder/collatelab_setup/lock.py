"""One set-up at a time. The system holds the lock, so a killed run cannot leave it stuck."""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from collatelab_setup.layout import SCRATCH, say


@contextmanager
def setup_lock() -> Iterator[None]:
    SCRATCH.mkdir(exist_ok=True)
    (SCRATCH / ".gitignore").write_text("*\n", encoding="utf-8")
    with open(SCRATCH / "lock", "ab") as file:
        if not _take(file.fileno()):
            say("Waiting for another run of run.py to finish setting up")
            while not _take(file.fileno()):
                time.sleep(0.2)
        os.set_inheritable(file.fileno(), True)  # for the installers
        yield


def _take(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Any other error means a file system without locks, as some network drives are.
        return error.errno not in (errno.EACCES, errno.EAGAIN, errno.EDEADLK)
    return True
