"""What run.py runs: the `collatelab` command, a shell, or the project's checks."""

import os
import shlex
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
    try:
        set_up(_EXTRAS.get(arguments[0], set()) if arguments else set())
        if arguments[:1] == ["test"]:
            return run_checks(arguments[1:])
        return run_shell() if arguments == ["shell"] else run_collatelab(arguments)
    except (SetupError, OSError) as error:
        print(f"Set-up failed. {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted. It is safe to run the same command again.", file=sys.stderr)
        return 130


def run_collatelab(arguments: list[str]) -> int:
    # -P: a student's random.py in the working directory must not be imported in place of Python's.
    command = [python(), "-P", "-m", "collatelab", *arguments]
    words = [sys.orig_argv[0], sys.argv[0]]
    typed = subprocess.list2cmdline(words) if WINDOWS else shlex.join(words)
    return _hand_over(command, activated() | {"COLLATELAB_TYPED_AS": typed})


def run_shell() -> int:
    shell = os.environ.get("COMSPEC", "cmd.exe") if WINDOWS else os.environ.get("SHELL", "/bin/sh")
    say("In this shell, `collatelab`, `jupyter` and `nbgrader` work. Type `exit` to leave it")
    return _hand_over([shell], activated())


def _hand_over(command: list[str], variables: dict[str, str]) -> int:
    if not WINDOWS:
        os.execvpe(command[0], command, variables)
    # The console sends Ctrl-C to the child too, and the child decides what it means.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call(command, env=variables)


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
