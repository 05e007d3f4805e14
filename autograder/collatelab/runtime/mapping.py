"""See the NumPy calls that `map` makes. It calls C from C, which no tracer hears of."""

import builtins
import contextlib
import itertools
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


@contextlib.contextmanager
def numpy_calls_reported(report: Callable[[], None]) -> Iterator[None]:
    """Call `report` each time that `map` or `itertools.starmap` runs a NumPy operation."""

    def watching(original: Any) -> type:
        def new(cls: type, function: Any, /, *args: Any, **kwargs: Any) -> Any:
            return original.__new__(cls, _watched(function, report), *args, **kwargs)

        return type(original.__name__, (original,), {"__new__": new})

    with contextlib.ExitStack() as stack:
        for module, name in ((builtins, "map"), (itertools, "starmap")):
            original = getattr(module, name)
            stack.callback(setattr, module, name, original)
            setattr(module, name, watching(original))
        yield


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
