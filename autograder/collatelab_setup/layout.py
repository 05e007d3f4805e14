"""Where the environment's parts are, and the variables that activate it."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VENV = ROOT / ".venv"
# What must outlive .venv: the lock, the mark of a set-up under way, and environments set aside.
SCRATCH = ROOT / ".setup"
WINDOWS = sys.platform == "win32"


def is_conda() -> bool:
    return (VENV / "conda-meta").is_dir()


def bin_folders() -> list[Path]:
    """The environment's programs, with the folder of its Python first."""
    if not WINDOWS:
        return [VENV / "bin"]
    if not is_conda():
        return [VENV / "Scripts"]
    # Conda's DLLs are found through these.
    inside = ("Library/mingw-w64/bin", "Library/usr/bin", "Library/bin", "Scripts", "bin")
    return [VENV, *(VENV / folder for folder in inside)]


def python() -> str:
    return str(bin_folders()[0] / ("python.exe" if WINDOWS else "python"))


def activated() -> dict[str, str]:
    variables = dict(os.environ)
    variables["PATH"] = os.pathsep.join([*map(str, bin_folders()), *os.get_exec_path()])
    variables.pop("PYTHONHOME", None)
    variables.pop("VIRTUAL_ENV", None)
    variables["CONDA_PREFIX" if is_conda() else "VIRTUAL_ENV"] = str(VENV)
    # Unlike a venv, a conda environment would prefer the packages in the user's home folder.
    variables["PYTHONNOUSERSITE"] = "1"
    return variables


def say(message: str) -> None:
    """Progress goes to stderr, which leaves stdout to the command."""
    print(f"==> {message}", file=sys.stderr, flush=True)
