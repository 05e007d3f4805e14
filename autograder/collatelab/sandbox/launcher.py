"""Start each submission in a process of its own, with the best isolation that the system has."""

import os
import pickle
import sys
import tempfile
import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Protocol, Self

from collatelab.core import paths
from collatelab.core.errors import UserError
from collatelab.sandbox import scratch
from collatelab.sandbox.handle import Child, Processes
from collatelab.sandbox.limits import Fault, LaunchError, Limits
from collatelab.sandbox.settings import Settings
from collatelab.sandbox.view import plan_view
from collatelab.sandbox.worker import READY

__all__ = ["Child", "Launcher"]

# For tests: "namespaces", "landlock", "landlock:ABI", or "portable" to behave as on Windows.
# "user" is weaker than those, so it is never tried unasked. The Gradescope autograder asks.
FORCE_VARIABLE = "COLLATELAB_ISOLATION"
_KINDS = ("namespaces", "landlock")


class _Source(Protocol):
    def start(self) -> Processes: ...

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
            settings = Settings("none", entry, limits, view, self._folder)
            started = _isolated(settings, hidden) if sandbox else _open(settings)
            self.isolation, self._source = started
        except BaseException:
            scratch.remove(self._folder)
            raise

    def launch(self, files: Mapping[str, bytes] = {}) -> Child:
        """A fresh child, with `files` in its scratch folder. Any thread may call this."""
        for name in files:
            if PurePath(name).anchor or ".." in PurePath(name).parts or "\0" in name:
                raise LaunchError(f"the file name {name!r} leads out of the scratch folder")
        try:
            child = Child(self._source.start(), self._limits)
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
            if isinstance(error, Fault):  # no student code has run yet
                raise LaunchError(f"a new process failed to start: {error}") from None
            raise
        return child

    def close(self) -> None:
        with self._lock:
            self._closed = True
            children = list(self._children)
        for child in children:
            child.close()
        self._source.close()
        scratch.remove(self._folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _isolated(settings: Settings, hidden: Sequence[Path]) -> tuple[str, _Source]:
    forced, _, abi = os.environ.get(FORCE_VARIABLE, "").partition(":")
    causes = []
    if sys.platform != "linux" or forced == "portable":
        causes.append("it needs Linux")
    else:
        from collatelab.sandbox.account import exposed
        from collatelab.sandbox.forking import Unavailable, WarmProcess

        for kind in [forced] if forced in (*_KINDS, "user") else _KINDS:
            if kind == "user" and (places := exposed([paths.KEY, paths.SOLUTIONS, *hidden])):
                causes.append(f"user: {places[0]} is not in a folder that only root can enter")
                continue
            attempt = replace(settings, isolation=kind, landlock_abi=int(abi) if abi else None)
            try:
                return kind, WarmProcess(attempt)
            except Unavailable as error:
                causes.append(f"{kind}: {error}")
    raise UserError(
        f"The sandbox cannot run on this system ({'; '.join(causes)}). Without it, a submission "
        "can read and change your files, the answer key and the grades. If you trust the "
        "submissions, or this machine holds nothing of value, run again with --no-sandbox."
    )


def _open(settings: Settings) -> tuple[str, _Source]:
    if sys.platform == "linux" and os.environ.get(FORCE_VARIABLE) != "portable":
        from collatelab.sandbox.forking import Unavailable, WarmProcess

        with suppress(Unavailable):
            return "none", WarmProcess(settings)
    from collatelab.sandbox.portable import FreshInterpreters

    return "none", FreshInterpreters(settings)
