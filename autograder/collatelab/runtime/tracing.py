"""Watch one call line by line, and record the values that each of the answer's lines makes."""

import contextlib
import inspect
import linecache
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from collatelab.core.values.compare import first_difference
from collatelab.core.values.plain import Opaque, Plain, ResultTooLarge, freeze
from collatelab.runtime.errors import raised

MOST_LINES = 400
_MOST_ITEMS, _MOST_BYTES = 400, 20_000
_LONGEST_SOURCE = 40_000
RETURNED = "return"


class Tracer:
    """`record` is plain data, which judge/trace.py reads."""

    def __init__(self, answer: object, inputs_changed: Callable[[], object]) -> None:
        self._file = _file_of(answer)
        self._inputs_changed = inputs_changed
        self._calls = self._lines = 0
        self._last_error: object = None
        self._failed_in = ""
        self._attributes: dict[str, Plain] = {}
        self.record: dict[str, Any] = {
            "source": "".join(linecache.getlines(self._file))[:_LONGEST_SOURCE],
            "functions": [],  # the first line of each that was called
            "steps": [],  # [call, line, variable, value]; line 0 binds a parameter
            "errors": [],  # [line, the exception, the built-in function that raised it]
            "changed_inputs": 0,
            "is_whole": True,
        }

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        tracer, profiler = sys.gettrace(), sys.getprofile()
        sys.setprofile(self._profile)
        sys.settrace(self._enter)
        try:
            yield
        finally:
            sys.settrace(tracer)
            sys.setprofile(profiler)

    def _profile(self, frame: FrameType, event: str, called: Any) -> None:
        if event == "c_exception" and frame.f_code.co_filename == self._file:
            self._failed_in = str(getattr(called, "__name__", ""))

    def _enter(self, frame: FrameType, *_: object) -> Any:
        code = frame.f_code
        if code.co_filename != self._file or code.co_name.startswith("<"):
            return None
        if frame.f_trace:  # a generator goes on
            return frame.f_trace
        if code.co_firstlineno not in self.record["functions"]:
            self.record["functions"].append(code.co_firstlineno)
        self._calls += 1
        call, line, is_raising = self._calls, 0, False
        variables: dict[str, Plain] = {}

        def step(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal line, is_raising
            if event == "exception":
                self._note_error(frame, argument[1])
            elif self.record["is_whole"]:
                self._note_values(frame, call, line, variables)
                if event == "return" and not is_raising:
                    self.record["steps"].append([call, line, RETURNED, _small(argument)])
            else:
                frame.f_trace_lines = False
            line, is_raising = frame.f_lineno, event == "exception"
            return step

        return step

    def _note_values(self, frame: FrameType, call: int, line: int, known: dict[str, Plain]) -> None:
        self._lines += 1
        self.record["is_whole"] = self._lines <= MOST_LINES
        local = dict(frame.f_locals)
        owner = getattr(local.pop("self", None), "__dict__", {})
        attributes = {f"self.{name}": value for name, value in owner.items()}
        for before, now in ((known, local), (self._attributes, attributes)):
            for name, live in now.items():
                value = _small(live)
                if name not in before or first_difference(before[name], value):
                    before[name] = value
                    self.record["steps"].append([call, line, name, value])
        if not self.record["changed_inputs"] and self._inputs_changed():
            self.record["changed_inputs"] = line or -1

    def _note_error(self, frame: FrameType, error: BaseException) -> None:
        is_new = error is not self._last_error and len(self.record["errors"]) < MOST_LINES
        if is_new and not isinstance(error, StopIteration | GeneratorExit):
            self.record["errors"].append([frame.f_lineno, raised(error), self._failed_in])
        self._last_error, self._failed_in = error, ""


def _file_of(answer: Any) -> str:
    members = vars(answer).values() if isinstance(answer, type) else [answer]
    functions = (inspect.unwrap(member) for member in members if callable(member))
    files = [
        function.__code__.co_filename for function in functions if hasattr(function, "__code__")
    ]
    return next((file for file in files if linecache.getlines(file)), "")


def _small(value: object) -> Plain:
    try:
        return freeze(value, _MOST_ITEMS, _MOST_BYTES)
    except ResultTooLarge:
        return Opaque(f"large {type(value).__name__}")
    except Exception:  # the answer's own classes run here
        return Opaque(type(value).__name__)
