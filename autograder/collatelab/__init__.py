"""Collate Lab: a course on PyTorch data loading, and a grader that says what is wrong."""

import importlib
import os
import sys
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collatelab.learn import data
    from collatelab.learn.auditing import audit
    from collatelab.learn.checking import check
    from collatelab.learn.drawing import show
    from collatelab.learn.help import hint, solution
    from collatelab.learn.predicting import predict
    from collatelab.learn.trying import expect, fails

__all__ = ["audit", "check", "data", "expect", "fails", "hint", "predict", "show", "solution"]

# Loaded on first use, so that the command starts without torch.
_HOMES = {
    "audit": "learn.auditing",
    "check": "learn.checking",
    "expect": "learn.trying",
    "fails": "learn.trying",
    "hint": "learn.help",
    "predict": "learn.predicting",
    "show": "learn.drawing",
    "solution": "learn.help",
}


def __getattr__(name: str) -> Any:
    if name == "data":
        return importlib.import_module("collatelab.learn.data")
    if name in _HOMES:
        home = "runtime.silent" if os.environ.get("COLLATELAB_UNATTENDED") else _HOMES[name]
        return getattr(importlib.import_module(f"collatelab.{home}"), name)
    raise AttributeError(f"module 'collatelab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


def _give_way_to_the_installed_package() -> None:
    """A handout's copy, if handed in, lies beside the notebook and would hide the real `check`."""
    if os.path.isfile(os.path.join(__path__[0], "_bundled", "handout.json")):
        here = os.path.realpath(os.path.dirname(__path__[0]))
        spec = PathFinder.find_spec(__name__, [p for p in sys.path if os.path.realpath(p) != here])
        if spec and spec.origin and spec.submodule_search_locations:
            __path__[:] = spec.submodule_search_locations  # type: ignore[index]


if os.environ.get("NBGRADER_EXECUTION") == "autograde":
    _give_way_to_the_installed_package()

importlib.import_module("collatelab.moved")
importlib.import_module("collatelab.guides")

if "IPython" in sys.modules:
    importlib.import_module("collatelab.learn.magics").register()
    if os.environ.get("NBGRADER_EXECUTION") == "validate":
        importlib.import_module("collatelab.learn.validating").register()
