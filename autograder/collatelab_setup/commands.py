"""The two things that run.py runs: the `collatelab` command, and the project's checks."""

import os
import signal
import subprocess
import sys

from collatelab_setup.install import set_up
from collatelab_setup.layout import ROOT, WINDOWS, activated, python, say
from collatelab_setup.steps import SetupError

# Each test worker loads torch, and many start kernels of their own.
MOST_WORKERS = 8
# Grading does not wait for the libraries that only the lessons show.
_EXTRAS = {"start": {"libraries"}, "test": {"dev", "libraries"}}


def main(arguments: list[str]) -> int:
    testing = arguments[:1] == ["test"]
    try:
        set_up(_EXTRAS.get(arguments[0], set()) if arguments else set())
        return run_checks(arguments[1:]) if testing else run_collatelab(arguments)
    except (SetupError, OSError) as error:
        print(f"Set-up failed. {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted. It is safe to run the same command again.", file=sys.stderr)
        return 130


def run_collatelab(arguments: list[str]) -> int:
    # -P: a student's random.py in the working directory must not be imported in place of Python's.
    command = [python(), "-P", "-m", "collatelab", *arguments]
    if not WINDOWS:
        os.execve(command[0], command, activated())
    # The console sends Ctrl-C to the child too, and the child decides what it means.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call(command, env=activated())


def run_checks(pytest_arguments: list[str]) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = str(min(cores or 1, MOST_WORKERS))
    checks = {
        "lint": ["ruff", "check"],
        "format": ["ruff", "format", "--check"],
        "imports": ["collatelab_setup.lint_imports"],
        "types": ["mypy"],
        "tests": ["pytest", "-n", workers, "--dist", "loadgroup", *pytest_arguments],
    }
    failed = []
    for name, command in checks.items():
        say(" ".join(command))
        if subprocess.call([python(), "-m", *command], cwd=ROOT, env=activated()) != 0:
            failed.append(name)
    say(f"Failed: {', '.join(failed)}" if failed else "Lint, types and tests all pass")
    return 1 if failed else 0
