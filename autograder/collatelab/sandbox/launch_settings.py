"""All that the grader tells the processes which it starts. A submission can read all of it."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from collatelab.sandbox.file_view import FileView
from collatelab.sandbox.limits import Limits

HOME_VARIABLES = ("HOME", "TMPDIR", "USERPROFILE", "TEMP", "TMP")

_FIXED = {
    "LANG": "C.UTF-8",
    "LOGNAME": "student",
    "MPLBACKEND": "agg",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "CUDA_VISIBLE_DEVICES": "",
    # A thread pool does not survive a fork, so none may start.
    "MKL_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
}
# Python cannot start without these, where they are set.
_INHERITED = ("LD_LIBRARY_PATH", "SYSTEMROOT", *(["PATH"] if os.name == "nt" else []))


@dataclass(frozen=True)
class LaunchSettings:
    isolation: str
    entry: str
    limits: Limits
    view: FileView
    folder: Path  # private to one launcher; scratch folders are made inside it
    landlock_abi: int | None = None  # pretend that the kernel is this old
    libraries: tuple[str, ...] = ()  # imported ahead, beside what the entry imports


def environment(home: Path, import_path: Sequence[str]) -> dict[str, str]:
    """A fresh environment, which holds none of the instructor's variables."""
    return {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath]),
        "PYTHONPATH": os.pathsep.join(import_path),
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        **dict.fromkeys(HOME_VARIABLES, str(home)),
        **_FIXED,
    }


def python_command(module: str, function: str = "main") -> list[str]:
    """Not -m, with which each spawned DataLoader worker would import the module again."""
    return [sys.executable, "-P", "-c", f"from {module} import {function}; {function}()"]
