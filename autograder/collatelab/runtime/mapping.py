"""See the NumPy calls that `map` and its like make. They call C from C, unheard by a tracer."""

import builtins
import contextlib
import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from functools import partial
from types import (
    BuiltinFunctionType,
    MethodDescriptorType,
    MethodWrapperType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

_IN_C = (
    BuiltinFunctionType,
    MethodDescriptorType,
    MethodWrapperType,
    WrapperDescriptorType,
    np.ufunc,
)
_FREE = ("asarray", "asanyarray", "from_dlpack", "__len__", "length_hint")  # views and sizes
_CALLERS = (
    (builtins, "map"),
    (builtins, "filter"),
    (functools, "reduce"),
    (itertools, "accumulate"),
    (itertools, "starmap"),
)
Namespace = dict[str, Any]


@contextlib.contextmanager
def numpy_calls_reported(report: Callable[[], None]) -> Iterator[Callable[[Namespace], None]]:
    """Call `report` each time that one of `_CALLERS` runs a NumPy operation.

    It gives a function that takes a module's variables, which may hold one from an earlier import.
    """
    originals = [getattr(module, name) for module, name in _CALLERS]
    watchers = {id(original): _watching(original, report) for original in originals}
    seen: dict[int, Namespace] = {}

    with contextlib.ExitStack() as stack:

        def watch(namespace: Namespace) -> None:
            if id(namespace) not in seen:
                seen[id(namespace)] = namespace
                own = {name: value for name, value in namespace.items() if id(value) in watchers}
                stack.callback(namespace.update, own)
                namespace.update({name: watchers[id(value)] for name, value in own.items()})

        for module, _ in _CALLERS:
            watch(vars(module))
        yield watch


def _watching(original: Any, report: Callable[[], None]) -> Any:
    def first(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return original(_watched(function, report), *args, **kwargs)

    def second(iterable: Any, func: Any = None, **kwargs: Any) -> Any:
        return original(iterable, _watched(func or operator.add, report), **kwargs)

    call: Any = second if original.__name__ == "accumulate" else first
    if not isinstance(original, type):
        return call

    class Like(type):
        """So that `isinstance(value, map)` keeps working."""

        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return call(*args, **kwargs)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, original)

    return Like(original.__name__, (), {})


def _watched(function: Any, report: Callable[[], None]) -> Any:
    inner, given = (function.func, function.args) if type(function) is partial else (function, ())
    if not isinstance(inner, _IN_C):
        return function  # Python code is traced line by line
    module = getattr(inner, "__module__", None) or ""
    owners = inner, getattr(inner, "__self__", None)
    is_numpy = (
        module.partition(".")[0] == "numpy"
        or getattr(inner, "__objclass__", None) is np.ndarray
        or any(isinstance(owner, np.ndarray | np.ufunc) for owner in owners)
    )
    if getattr(inner, "__name__", None) in _FREE or not (is_numpy or module == "_operator"):
        return function

    def reporting(*args: Any) -> Any:
        if is_numpy or any(isinstance(arg, np.ndarray) for arg in (*given, *args)):
            report()
        return function(*args)

    return reporting
