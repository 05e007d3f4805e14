"""Run an installer: one line on the screen, and all that it prints in a log."""

import os
import subprocess
import sys
import time

from collatelab_setup.layout import ROOT, SCRATCH, say

LOG = SCRATCH / "setup.log"
_LINES_SHOWN = 15
_VARIABLES = {
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_REQUIRE_VIRTUALENV": "0",
    "PIP_ROOT_USER_ACTION": "ignore",
    "PIP_USER": "0",
    "PYTHONNOUSERSITE": "1",
    "PYTHONUTF8": "1",
}


class SetupError(Exception):
    """Set-up cannot go on. The message says what to do."""


def step(title: str, command: list[str], advice: str, variables: dict[str, str]) -> None:
    say(title)
    if not succeeds(command, variables):
        ending = LOG.read_text(encoding="utf-8", errors="replace").splitlines()[-_LINES_SHOWN:]
        raise SetupError("\n    ".join([f"{advice}\nThe end of {LOG}:", *ending]))


def succeeds(command: list[str], variables: dict[str, str]) -> bool:
    with open(LOG, "a", encoding="utf-8") as log:
        print(f"\n$ {' '.join(command)}", file=log, flush=True)
        try:
            process = subprocess.Popen(
                command,
                cwd=ROOT,
                env=variables | _VARIABLES,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                close_fds=False,  # an installer that outlives this run keeps the lock
            )
        except OSError as error:
            print(error, file=log)
            return False
    with process:
        _show_time_until_done(process)
    return process.returncode == 0


def _show_time_until_done(process: "subprocess.Popen[bytes]") -> None:
    started = time.monotonic()
    while os.isatty(2) and process.poll() is None:
        print(f"    {time.monotonic() - started:.0f} s\r", end="", file=sys.stderr, flush=True)
        time.sleep(0.2)
