"""Make .venv, or bring it up to date.

A new environment is made whole or not at all, so none needs repair. The package caches make a
second try quick. Nothing is deleted but what the same run has just made.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from collatelab_setup.layout import ROOT, SCRATCH, VENV, activated, is_conda, python, say
from collatelab_setup.lock import setup_lock
from collatelab_setup.stamp import Stamp, read_stamp, wanted_stamp, write_stamp

CONDA_TOOLS = ("micromamba", "mamba", "conda")
# Exists while a new .venv is being made, so it is still there if that run was killed.
HALF_MADE = SCRATCH / "half-made"
NEW_ENOUGH = "import sys; sys.exit(sys.version_info < (3, 11))"
IMPORTS = "import torch, torchvision, jupyterlab, nbgrader, matplotlib, collatelab"
INSTALLER_VARIABLES = {
    # Not every version of every conda tool takes --yes.
    "CONDA_ALWAYS_YES": "true",
    "MAMBA_ALWAYS_YES": "true",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_REQUIRE_VIRTUALENV": "0",
    "PIP_ROOT_USER_ACTION": "ignore",
    "PIP_USER": "0",
    "PYTHONNOUSERSITE": "1",
}

CUDA_WARNING = """\
On Linux, pip installs PyTorch's CUDA build, about 6 GB, unless it is pointed at a CPU one.
    The course needs no GPU. To save the space, press Ctrl-C and do one of these, then run again:
      - install micromamba, mamba or conda, and delete any .venv (about 2.5 GB in all);
      - run `python -m venv .venv`, then the CPU command from pytorch.org,
        with `.venv/bin/python -m pip` in place of `pip3`."""
NO_ENSUREPIP = """\
This Python has no `ensurepip` module, so it cannot make an environment with pip in it.
On Debian or Ubuntu, run `sudo apt install python3-venv`. Or install micromamba, mamba or conda."""


class SetupError(Exception):
    """Set-up cannot go on. The message says what to do."""


def set_up(dev: bool) -> None:
    if is_ready(dev):
        return
    with setup_lock():
        if is_ready(dev):
            return
        if os.path.lexists(VENV) and (reason := why_unusable()):
            set_aside(reason)
        old = read_stamp()
        wanted = wanted_stamp(dev or old.get("dev", False))
        if VENV.exists():
            update(old, wanted)
        else:
            create(wanted["dev"])
        write_stamp(wanted)
        say("Ready")


def is_ready(dev: bool) -> bool:
    stamp = read_stamp()
    wanted = wanted_stamp(dev or stamp.get("dev", False))
    return wanted.items() <= stamp.items() and os.path.exists(python())


def why_unusable() -> str | None:
    if HALF_MADE.exists():
        return "may have been left half made"
    if read_stamp().get("location") not in (None, str(VENV.resolve())):
        return "has moved, and its programs point to the old place"
    if not run_python("-c", NEW_ENOUGH, quiet=True):
        return "has no working Python 3.11 or later"
    return None


def set_aside(reason: str) -> None:
    kept = Path(tempfile.mkdtemp(prefix="old-", dir=SCRATCH)) / "venv"
    VENV.rename(kept)
    say(f"{VENV} {reason}. It is kept in {kept}: delete that when you like")


def create(dev: bool) -> None:
    HALF_MADE.touch()
    try:
        if not any(map(create_with_conda, conda_tools())):
            create_with_venv()
        install_project(dev)
    except BaseException:
        remove_new_environment()
        HALF_MADE.unlink()
        raise
    HALF_MADE.unlink()


def create_with_conda(tool: str) -> bool:
    say(f"Creating {VENV} with {Path(tool).stem}. This happens once, and takes a few minutes")
    if run_conda(tool, "create") and run_python("-c", NEW_ENOUGH, quiet=True):
        return True
    say(f"{Path(tool).stem} failed (see above). Trying another way")
    remove_new_environment()
    return False


def create_with_venv() -> None:
    say(f"Creating {VENV} with venv and pip. This happens once, and takes a few minutes")
    if not run([sys.executable, "-m", "venv", "--without-pip", str(VENV)], dict(os.environ)):
        raise SetupError(f"Python could not create {VENV} (see above).")


def remove_new_environment() -> None:
    if VENV.exists():
        shutil.rmtree(VENV)


def update(old: Stamp, wanted: Stamp) -> None:
    say(f"Bringing {VENV} up to date")
    write_stamp(old | {"project": ""})  # so that the next run starts again if this one stops
    if is_conda() and old.get("environment_yml") not in (None, wanted["environment_yml"]):
        say("environment.yml has changed: updating its packages")
        if not any(run_conda(tool, "update") for tool in conda_tools()):
            say("No conda tool could do that. Going on with pip")
    try:
        install_project(wanted["dev"])
    except SetupError as error:
        raise SetupError(f"{error}\nTo start afresh, delete {VENV} and run this again.") from None


def install_project(dev: bool) -> None:
    if not run_python("-m", "pip", "--version", quiet=True) and not run_python("-m", "ensurepip"):
        raise SetupError(NO_ENSUREPIP)
    if sys.platform == "linux" and not any(VENV.glob("lib/*/site-packages/torch-*.dist-info")):
        say(CUDA_WARNING)
    say("Installing Collate Lab and the packages that it needs")
    if not run_python("-m", "pip", "install", "--editable", ".[dev]" if dev else "."):
        raise SetupError(
            "pip could not install the packages (see above). "
            "Check the network and the free disk space, then run this again."
        )
    say("Checking that the packages import")
    if not run_python("-c", IMPORTS):
        raise SetupError("The packages were installed, but do not import (see above).")


def conda_tools() -> list[str]:
    return [path for name in CONDA_TOOLS if (path := shutil.which(name))]


def run_conda(tool: str, action: str) -> bool:
    command = [tool, "env", action, "--prefix", str(VENV), "--file", "environment.yml"]
    return run(command, dict(os.environ))


def run_python(*arguments: str, quiet: bool = False) -> bool:
    return run([python(), *arguments], activated(), quiet)


def run(command: list[str], variables: dict[str, str], quiet: bool = False) -> bool:
    output = subprocess.DEVNULL if quiet else sys.stderr
    try:
        status = subprocess.call(
            command,
            cwd=ROOT,
            env=variables | INSTALLER_VARIABLES,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            close_fds=False,  # an installer that outlives this run keeps the lock
        )
    except OSError as error:
        if not quiet:
            say(f"Could not run {command[0]}: {error.strerror}")
        return False
    return status == 0
