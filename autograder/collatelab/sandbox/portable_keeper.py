"""The two programs behind `portable`: a keeper that watches the grader, and its child."""

import os
import subprocess
import sys
import traceback
from contextlib import suppress
from pathlib import Path

import psutil

from collatelab.sandbox import scratch
from collatelab.sandbox.child_main import discard_standard_streams, load_entry, run_child
from collatelab.sandbox.framing import write_message
from collatelab.sandbox.launch_settings import python_command
from collatelab.sandbox.process_tree import ProcessTree, is_alive, kill_group

_LOOK_INTERVAL = 0.2


def main() -> None:
    grader_pid, entry, folder, *libraries = sys.argv[1:]
    tree, orphaned = ProcessTree(os.getpid()), True
    with suppress(psutil.NoSuchProcess):
        grader = psutil.Process(int(grader_pid))
        command = [*python_command(__name__, "child_main"), entry, folder, *libraries]
        child = subprocess.Popen(command, stdin=0, stdout=1, stderr=subprocess.DEVNULL)
        os.close(0)
        os.close(1)
        while is_alive(grader) and child.poll() is None:
            tree.descendants()
            with suppress(subprocess.TimeoutExpired):
                child.wait(_LOOK_INTERVAL)
        tree.kill()
        with suppress(OSError):
            os.write(2, f"\n{child.wait()}".encode())
        orphaned = not is_alive(grader)
    if orphaned:
        scratch.remove(Path(folder))
        with suppress(OSError):
            Path(folder).parent.rmdir()  # the launcher's, which the last keeper finds empty
    kill_group(os.getpid())


def child_main() -> None:
    name, folder, *libraries = sys.argv[1:]
    read_fd, write_fd = os.dup(0), os.dup(1)
    discard_standard_streams()
    try:
        entry = load_entry(name, libraries)
    except Exception:
        with os.fdopen(write_fd, "wb") as stream:
            write_message(stream, f"could not load {name}:\n{traceback.format_exc()}".encode())
        raise
    run_child(entry, Path(folder), read_fd, write_fd)
