"""Notice calls that a by-hand exercise rules out, under any alias."""

import contextlib
import inspect
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any


class Watch:
    """Watches for functions and classes, given by dotted name."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names: dict[int, str] = {}
        for name in names:
            target = pkgutil.resolve_name(name)
            for member in vars(target).values() if isinstance(target, type) else [target]:
                if inspect.isroutine(member):
                    function = inspect.unwrap(member)
                    self._names[id(getattr(function, "__code__", function))] = name
        self.seen = ""

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        self.seen = ""
        if not self._names:
            yield
            return
        previous = sys.getprofile()
        sys.setprofile(self._notice)
        try:
            yield
        finally:
            sys.setprofile(previous)

    def _notice(self, frame: FrameType, event: str, argument: Any) -> None:
        if not self.seen and event in ("call", "c_call"):
            self.seen = self._names.get(id(frame.f_code if event == "call" else argument), "")


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """For probes: use something that the answer may not, such as a real `DataLoader`."""
    previous = sys.getprofile()
    sys.setprofile(None)
    try:
        yield
    finally:
        sys.setprofile(previous)
