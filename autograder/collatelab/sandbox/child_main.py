"""Inside the child: fill the scratch folder, then let the entry module serve the grader."""

import gc
import importlib
import os
import pickle
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from collatelab.sandbox.framing import read_message, write_message
from collatelab.sandbox.launch_settings import HOME_VARIABLES

READY = b""


def load_entry(name: str, libraries: Sequence[str]) -> ModuleType:
    gc.disable()
    entry = importlib.import_module(name)
    for library in libraries:
        importlib.import_module(library)
    entry.preload()
    unregister_openmp()
    # Or else a forked child's first collection would copy every page that holds an object.
    gc.freeze()
    gc.enable()
    return entry


def run_child(entry: ModuleType, scratch: Path, read_fd: int, write_fd: int) -> NoReturn:
    """Take the files, say READY (or what went wrong), and hand over to `entry.serve`."""
    incoming, outgoing = os.fdopen(read_fd, "rb"), os.fdopen(write_fd, "wb")
    own_pid, sending = os.getpid(), threading.Lock()

    def send(message: bytes, more: bool = False) -> None:
        if os.getpid() != own_pid:  # a copy made by os.fork() in a cell must not answer too
            os._exit(0)
        with sending:
            write_message(outgoing, message, more)

    def receive() -> bytes:
        if os.getpid() != own_pid:
            os._exit(0)
        return read_message(incoming).content

    status = 1
    try:
        try:
            _enter_scratch(scratch, pickle.loads(receive()))
        except OSError as error:
            send(f"could not fill the scratch folder: {error}".encode())
        else:
            send(READY)
            entry.serve(receive, send)
            status = 0
    except EOFError:
        status = 0
    except SystemExit as exiting:
        code = 0 if exiting.code is None else exiting.code
        status = code & 0xFF if isinstance(code, int) else 1
    finally:
        os._exit(status)


def discard_standard_streams() -> None:
    nowhere = os.open(os.devnull, os.O_RDWR)
    for fd in (0, 1, 2):
        os.dup2(nowhere, fd)
    os.close(nowhere)


def unregister_openmp() -> None:
    """LLVM's OpenMP leaves a file for each process that loads it or forks, if it is killed."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.unlink(f"/dev/shm/__KMP_REGISTERED_LIB_{os.getpid()}_{os.getuid()}")


def _enter_scratch(scratch: Path, files: dict[str, bytes]) -> None:
    os.chdir(scratch)
    os.environ.update(dict.fromkeys(HOME_VARIABLES, str(scratch)))
    tempfile.tempdir = str(scratch)
    sys.argv[:] = [""]
    for name, content in files.items():
        path = scratch / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
