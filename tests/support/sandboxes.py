"""Start launchers in each mode, with the small entry modules of tests/sandbox/entries."""

import ast
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest

from collatelab.core.errors import UserError
from collatelab.sandbox.launcher import FORCE_VARIABLE, Launcher
from collatelab.sandbox.process_tree import is_alive

ENTRIES = Path(__file__).parents[1] / "sandbox" / "entries"
# With "landlock:1", the sandbox uses only what the first version of Landlock offered.
ISOLATED = ["namespaces", "landlock", "landlock:1"]
# "fork" is Linux with no sandbox. It is started, measured and stopped as "landlock" is.
EVERY_KIND = ["namespaces", "landlock", pytest.param("fork", marks=pytest.mark.full), "portable"]

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork or signals")


def start(mode, *, entry="plain_entry", readable=(), **options):
    """A launcher in this mode. Skips the test where the system does not allow it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(FORCE_VARIABLE, mode)
        patch.syspath_prepend(ENTRIES)
        try:
            return Launcher(
                sandbox=mode in ISOLATED, entry=entry, readable=[ENTRIES, *readable], **options
            )
        except UserError as error:
            pytest.skip(str(error))


def run(child, code, cpu_seconds=60):
    child.allow(cpu_seconds)
    child.send(textwrap.dedent(code).encode())
    return ast.literal_eval(child.receive().decode())


def refused(reply):
    """Did the system turn the code down? A slip in the test's own code does not count."""
    return isinstance(reply, dict) and reply["error"] in {
        *("OSError", "PermissionError", "FileNotFoundError"),
        *("ProcessLookupError", "ConnectionRefusedError"),
    }


def living(pid=None):
    return set(filter(is_alive, psutil.Process(pid).children(recursive=True)))


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()
