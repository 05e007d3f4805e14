"""Make .venv, or bring it up to date.

A new environment is made whole or not at all, so none needs repair. Nothing is deleted but what
the same run has just made, and downloads that are no longer needed.
"""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from collatelab_setup.layout import ROOT, SCRATCH, VENV, activated, python, say
from collatelab_setup.lock import setup_lock
from collatelab_setup.platforms import needs_conda_forge
from collatelab_setup.stamp import Stamp, extras_in, read_stamp, wanted_stamp, write_stamp
from collatelab_setup.steps import LOG, SetupError, step, succeeds

# Exists while a new .venv is being made, so it is still there if that run was killed.
HALF_MADE = SCRATCH / "half-made"
# Conda's installer and what it fetched. After a failure they stay, so that a second try is quick.
DOWNLOADS = SCRATCH / "downloads"
MAKE_ENVIRONMENT = ROOT / "autograder/collatelab/classroom/gradescope/scripts/make_environment.py"
RATTLER = "py-rattler>=0.30,<0.31"
NEW_ENOUGH = "import sys; sys.exit(sys.version_info < (3, 11))"
IMPORTS = "import torch, torchvision, jupyterlab, nbgrader, matplotlib, collatelab"
NO_ENSUREPIP = (
    "Python could not make an environment with pip in it. "
    "On Debian or Ubuntu, run `sudo apt install python3-venv` first."
)
NOT_FETCHED = "The packages could not be installed. Run this again once the cause below is mended."


def set_up(extras: set[str]) -> None:
    if is_ready(extras):
        return
    with setup_lock():
        if is_ready(extras):
            return
        say(f"Setting up {VENV}. This happens once, and takes a few minutes. The log is {LOG}")
        LOG.write_bytes(b"")
        if os.path.lexists(VENV) and (reason := why_unusable()):
            set_aside(reason)
        old = read_stamp()
        extras = extras | extras_in(old)
        if VENV.exists():
            update(old, extras)
        else:
            create(extras)
        write_stamp(wanted_stamp(extras))
        say("Ready")


def is_ready(extras: set[str]) -> bool:
    stamp = read_stamp()
    wanted = wanted_stamp(extras | extras_in(stamp))
    return wanted.items() <= stamp.items() and os.path.exists(python())


def why_unusable() -> str | None:
    if HALF_MADE.exists():
        return "may have been left half made"
    if read_stamp().get("location") not in (None, str(VENV.resolve())):
        return "has moved, and its programs point to the old place"
    if not succeeds([python(), "-c", NEW_ENOUGH], activated()):
        return "has no working Python 3.11 or later"
    return None


def set_aside(reason: str) -> None:
    kept = Path(tempfile.mkdtemp(prefix="old-", dir=SCRATCH)) / "venv"
    VENV.rename(kept)
    say(f"{VENV} {reason}. It is kept in {kept}: delete that when you like")


def create(extras: set[str]) -> None:
    from_conda_forge = needs_conda_forge()
    HALF_MADE.touch()
    try:
        if from_conda_forge:
            create_from_conda_forge()
        else:
            make_venv(VENV)
        install_project(extras)
    except BaseException:
        if VENV.exists():
            shutil.rmtree(VENV)
        HALF_MADE.unlink()
        raise
    HALF_MADE.unlink()
    shutil.rmtree(DOWNLOADS, ignore_errors=True)


def make_venv(folder: Path) -> None:
    command = [sys.executable, "-m", "venv", "--clear", str(folder)]
    step("Making an environment", command, NO_ENSUREPIP, dict(os.environ))


def create_from_conda_forge() -> None:
    make_venv(DOWNLOADS / "installer")
    installer, variables = str(DOWNLOADS / "installer/bin/python"), dict(os.environ)
    command = [installer, "-m", "pip", "install", RATTLER]
    step("Fetching conda's installer", command, NOT_FETCHED, variables)
    listed = (ROOT / "environment.yml").read_text(encoding="utf-8").partition("dependencies:")[2]
    packages = DOWNLOADS / "packages.txt"
    packages.write_text(" ".join(re.findall(r"^  - (\S+)", listed, re.MULTILINE)), encoding="utf-8")
    command = [installer, *map(str, [MAKE_ENVIRONMENT, packages, VENV, DOWNLOADS / "cache"])]
    step("Installing Python, PyTorch and JupyterLab", command, NOT_FETCHED, variables)
    # Graded code cannot write bytecode, and would compile what it imports for every submission.
    say("Compiling them")
    succeeds([python(), "-m", "compileall", "-qq", "-j", "0", str(VENV / "lib")], activated())


def update(old: Stamp, extras: set[str]) -> None:
    write_stamp(old | {"project": ""})  # so that the next run starts again if this one stops
    try:
        if not succeeds([python(), "-m", "pip", "--version"], activated()):
            step("Adding pip", [python(), "-m", "ensurepip"], NO_ENSUREPIP, activated())
        install_project(extras)
    except SetupError as error:
        raise SetupError(f"{error}\nTo start afresh, delete {VENV} and run this again.") from None


def install_project(extras: set[str]) -> None:
    project = f".[{','.join(sorted(extras))}]" if extras else "."
    command = [python(), "-m", "pip", "install", "--editable", project]
    step("Installing Collate Lab and the packages that it needs", command, NOT_FETCHED, activated())
    advice = "The packages were installed, but do not import."
    step("Checking that they import", [python(), "-c", IMPORTS], advice, activated())
