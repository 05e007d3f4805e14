"""Start each submission in a process of its own, with the best isolation that the system has."""

import math
import os
import pickle
import re
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Protocol, Self

from collatelab.core import paths
from collatelab.core.errors import UserError
from collatelab.runtime.stopped import Stopped, TimeIsUp
from collatelab.sandbox import scratch
from collatelab.sandbox.child_main import READY
from collatelab.sandbox.file_view import plan_view
from collatelab.sandbox.handle import Child, ChildProcesses
from collatelab.sandbox.launch_settings import LaunchSettings
from collatelab.sandbox.limits import KilledFromOutside, LaunchError, Limits

__all__ = ["Child", "Launcher"]

# For tests: "namespaces", "landlock", "landlock:ABI", or "portable" to behave as on Windows.
# "user" is weaker than those, so it is used only when asked for, as on Gradescope.
FORCE_VARIABLE = "COLLATELAB_ISOLATION"
_KINDS = ("namespaces", "landlock")
_FORCED_KIND = re.compile(r"|namespaces|landlock(:[0-9]+)?|user|portable")


class _ChildFactory(Protocol):
    def start(self) -> ChildProcesses: ...

    def close(self) -> None: ...


class Launcher:
    """Starts the warm process at once, and waits for its imports only at the first `launch`."""

    def __init__(
        self,
        *,
        sandbox: bool = True,
        hidden: Sequence[Path] = (),
        readable: Sequence[Path] = (),
        limits: Limits = Limits(),  # noqa: B008 (frozen)
        entry: str = "collatelab.runtime.child",
        libraries: Sequence[str] = (),
    ) -> None:
        self._limits = limits
        self._lock = threading.Lock()
        self._children: weakref.WeakSet[Child] = weakref.WeakSet()
        self._closed = False
        try:
            self._folder = Path(tempfile.mkdtemp(prefix="collatelab-")).resolve()
        except OSError as error:
            raise LaunchError(f"could not make a temporary folder: {error}") from error
        try:
            view = plan_view(readable, [*hidden, self._folder])
            settings = LaunchSettings(
                "none", entry, limits, view, self._folder, libraries=tuple(libraries)
            )
            started = _start_isolated(settings, hidden) if sandbox else _start_unisolated(settings)
            self.isolation, self._factory = started
        except BaseException as error:
            scratch.remove(self._folder)
            if isinstance(error, OSError):
                raise LaunchError(f"could not start the sandbox: {error}") from error
            raise

    def launch(self, files: Mapping[str, bytes] = {}, deadline: float = math.inf) -> Child:
        """A fresh child, with `files` in its scratch folder. Any thread may call this.

        The child stops waiting in time for `deadline`, by `time.monotonic`.
        """
        if time.monotonic() > deadline:
            raise TimeIsUp
        for name in files:
            if PurePath(name).anchor or ".." in PurePath(name).parts or "\0" in name:
                raise LaunchError(f"the file name {name!r} leads out of the scratch folder")
        try:
            child = Child(self._factory.start(), self._limits, deadline)
        except OSError as error:
            raise LaunchError(f"could not start a process for the submission: {error}") from error
        try:
            with self._lock:
                if self._closed:
                    raise LaunchError("the launcher was closed")
                self._children.add(child)
            child.send(pickle.dumps(dict(files)))
            if (report := child.receive()) != READY:
                raise LaunchError(report.decode(errors="replace"))
        except BaseException as error:
            child.close()
            if isinstance(error, Stopped):  # no student code has run yet
                kind = KilledFromOutside if error.may_be_ours else LaunchError
                raise kind(f"a new process failed to start: {error}") from None
            raise
        return child

    def close(self) -> None:
        with self._lock:
            self._closed = True
            children = list(self._children)
        for child in children:
            child.close()
        self._factory.close()
        scratch.remove(self._folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _start_isolated(settings: LaunchSettings, hidden: Sequence[Path]) -> tuple[str, _ChildFactory]:
    choice = os.environ.get(FORCE_VARIABLE, "")
    if not _FORCED_KIND.fullmatch(choice):
        # Not a UserError, which callers take to mean that this system allows no sandbox.
        raise LaunchError(
            f"{FORCE_VARIABLE} is {choice!r}. Unset it, or set it to namespaces, landlock, "
            "landlock:VERSION, user or portable."
        )
    forced, _, abi = choice.partition(":")
    causes = []
    if sys.platform != "linux" or forced == "portable":
        causes.append("it needs Linux")
    else:
        from collatelab.sandbox.account import exposed
        from collatelab.sandbox.forking import IsolationUnavailable, WarmProcess

        for kind in [forced] if forced else _KINDS:
            if kind == "user" and (places := exposed([paths.KEY, paths.SOLUTIONS, *hidden])):
                causes.append(f"user: {places[0]} is not in a folder that only root can enter")
                continue
            attempt = replace(settings, isolation=kind, landlock_abi=int(abi) if abi else None)
            try:
                return kind, WarmProcess(attempt)
            except IsolationUnavailable as error:
                causes.append(f"{kind}: {error}")
    raise UserError(
        f"The sandbox cannot run on this system ({'; '.join(causes)}). Without it, a submission "
        "can read and change your files, the answer key and the grades. If you trust the "
        "submissions, or this machine holds nothing of value, run again with --no-sandbox."
    )


def _start_unisolated(settings: LaunchSettings) -> tuple[str, _ChildFactory]:
    if sys.platform == "linux" and os.environ.get(FORCE_VARIABLE) != "portable":
        from collatelab.sandbox.forking import IsolationUnavailable, WarmProcess

        with suppress(IsolationUnavailable):
            return "none", WarmProcess(settings)
    from collatelab.sandbox.portable import FreshInterpreters

    return "none", FreshInterpreters(settings)
