"""Count the work that a call does. Unlike a time, a count is the same on a slow or busy machine.

Each kind of work is counted in a run of its own, so that no counter counts another.
"""

import contextlib
import dis
import gc
import itertools
import math
import sys
import tracemalloc
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from types import CodeType, FrameType, ModuleType
from typing import Any

import numpy as np
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from collatelab.runtime import mapping

__all__ = ["Counts", "bytes_held", "count"]

Action = Callable[[], Any]

_FROM_LISTS = (torch.tensor, torch.as_tensor, torch.asarray, torch.Tensor.new_tensor)
_LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "LOAD_NAME", "STORE_FAST_LOAD_FAST")
_SIZES = ("shape", "size", "ndim", "dtype")


@dataclass(frozen=True)
class Counts:
    torch_operations: int
    numpy_operations: int
    lines: int
    numbers: int
    bytes: int
    peak_bytes: int


def count(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Counts:
    """Call `function(*args, **kwargs)` four times, and return the work of one call.

    torch_operations  calls that make, read or write a tensor's values, those inside composite
                      functions such as `pad_sequence` included. Shapes and views are free.
    numpy_operations  lines run that use a NumPy array or function, other than to read a size.
                      So does each turn of `map(np.add, a, b)`, or of `starmap`, `filter`, `reduce`
                      or `accumulate`. Other C code's calls do not.
    lines             lines of Python run, in any library. A comprehension runs one for each item.
    numbers           values converted one by one: by `tolist`, or from a list to a tensor.
    bytes             all new tensors, plus the most that Python and NumPy held at once.
                      Memory that an operation uses only inside itself is not seen.
    peak_bytes        the same, with only the tensors that were alive at one time.
    """
    action = partial(function, *args, **kwargs)
    action()  # a first call may import modules and fill caches
    in_torch, in_python, heap = torch_work(action), python_work(action), heap_peak(action)
    return Counts(
        torch_operations=in_torch.operations.total(),
        numpy_operations=in_python.numpy_operations,
        lines=in_python.lines,
        numbers=in_torch.numbers + in_python.numbers,
        bytes=in_torch.bytes + heap,
        peak_bytes=in_torch.peak_bytes + heap,
    )


def bytes_held(build: Action) -> int:
    """The memory that is freed when the result of `build()` is dropped.

    Only what `build` itself allocates is seen, so let it make its own inputs.
    """
    work = TorchWork(math.inf)
    with _heap_traced():
        with _Operations(work):
            result = build()
        gc.collect(0)
        tensors = work.live_bytes()
        before = tracemalloc.get_traced_memory()[0]
        del result
        gc.collect(0)
        heap = before - tracemalloc.get_traced_memory()[0]
    return heap + tensors - work.live_bytes()


class _Enough(BaseException):
    """Ends a run that is far past any budget, because counting makes slow code much slower."""


class TorchWork:
    def __init__(self, limit: float) -> None:
        self.operations: Counter[str] = Counter()
        self.numbers = self.bytes = self.peak_bytes = 0
        self._limit = limit
        self._storages: list[tuple[StorageWeakRef, int]] = []

    def add(self, name: str, new_storages: list[torch.UntypedStorage]) -> None:
        self.operations[name] += 1
        for storage in new_storages:
            self.bytes += storage.nbytes()
            self._storages.append((StorageWeakRef(storage), storage.nbytes()))
        if new_storages:
            self.peak_bytes = max(self.peak_bytes, self.live_bytes())
        if self.operations.total() >= self._limit:
            raise _Enough

    def live_bytes(self) -> int:
        self._storages = [pair for pair in self._storages if not pair[0].expired()]
        return sum(size for _, size in self._storages)


def torch_work(action: Action, limit: float = math.inf) -> TorchWork:
    """Run `action`, or only its first `limit` operations."""
    work = TorchWork(limit)
    with _untraced(), contextlib.suppress(_Enough), _Conversions(work), _Operations(work):
        action()
    return work


class _Operations(TorchDispatchMode):
    def __init__(self, work: TorchWork) -> None:
        super().__init__()
        self.work = work

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operation would import the compiler, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.is_inference_mode_enabled():  # where torch hands over composite functions whole
            with self:
                if (parts := func.decompose(*args, **(kwargs or {}))) is not NotImplemented:
                    return parts
        name = func.overloadpacket.__name__
        is_fresh = name == "lift_fresh"  # `torch.tensor` announces a tensor that it has made
        if func.is_view and not is_fresh:
            return func(*args, **(kwargs or {}))
        with torch._C.DisableTorchFunction():
            old = set() if is_fresh else {s.data_ptr() for s in _storages([args, kwargs])}
            result = func(*args, **(kwargs or {}))
            # A storage that cannot be resized is borrowed, from NumPy for instance.
            new = [s for s in _storages(result) if s.data_ptr() not in old and s.resizable()]
        self.work.add("tensor" if is_fresh else name, new)
        return result


def _storages(value: Any) -> list[torch.UntypedStorage]:
    tensors = [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]
    return [tensor.untyped_storage() for tensor in tensors if tensor.layout == torch.strided]


class _Conversions(TorchFunctionMode):
    def __init__(self, work: TorchWork) -> None:
        super().__init__()
        self.work = work

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is torch.Tensor.tolist:
            self.work.numbers += args[0].numel()
        elif func in _FROM_LISTS and any(isinstance(arg, list | tuple | range) for arg in args):
            self.work.numbers += result.numel()
        return result


@dataclass
class PythonWork:
    lines: int = 0
    numpy_operations: int = 0
    numbers: int = 0


def python_work(action: Action, limit: float = math.inf) -> PythonWork:
    """Run `action`, or only its first `limit` lines."""
    work = PythonWork()

    def mapped() -> None:
        work.numpy_operations += 1

    def trace(frame: FrameType, event: str, _: Any) -> Any:
        if frame.f_code is mapped.__code__ or frame.f_globals is vars(mapping):
            return None
        if event == "call":
            watch(frame.f_globals)
        elif event == "line":
            work.lines += 1
            if names := _names_used(frame.f_code, frame.f_lasti):
                local, outer = frame.f_locals, frame.f_globals
                work.numpy_operations += any(_is_numpy(local.get(n, outer.get(n))) for n in names)
            if work.lines >= limit:
                raise _Enough
        return trace

    def profile(frame: FrameType, event: str, called: Any) -> None:
        owner = getattr(called, "__self__", None) if event == "c_call" else None
        if isinstance(owner, np.ndarray) and called.__name__ == "tolist":
            work.numbers += owner.size

    with _untraced(), _no_collection(), mapping.numpy_calls_reported(mapped) as watch:
        sys.setprofile(profile)
        sys.settrace(trace)
        try:
            action()
        except _Enough:
            pass
        finally:
            sys.settrace(None)
            sys.setprofile(None)
    return work


def _is_numpy(value: Any) -> bool:
    if isinstance(value, list | tuple) and value:
        value = value[0]
    if isinstance(value, ModuleType):
        return value is np
    return isinstance(value, np.ndarray | np.ufunc | type(np.concatenate))


@lru_cache(maxsize=4096)
def _names_used(code: CodeType, offset: int) -> tuple[str, ...]:
    """The variables read from `offset` to the end of its line, other than for their size.

    NumPy has no hook that sees `array[i] = ...`, so the line's variables stand in for one.
    """
    ahead = [step for step in _instructions(code) if step.offset >= offset]
    if ahead[0].opname == "JUMP_BACKWARD":  # a loop within one line reports each turn at its end
        return _names_used(code, ahead[0].argval)

    def is_same_stretch(step: dis.Instruction) -> bool:
        # From Python 3.12 a comprehension shares its frame with the rest of the line.
        return _line_of(step) == _line_of(ahead[0]) and step.opname != "END_FOR"

    words: list[tuple[bool, Any]] = []
    for step in itertools.takewhile(is_same_stretch, ahead):
        if step.opname.startswith(_LOADS) and step.opname != "LOAD_FAST_AND_CLEAR":
            names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            words += [(True, name) for name in names[step.opname.startswith("STORE") :]]
        else:
            words.append((False, step.argval))
    around = [None, *(word for _, word in words), None]
    return tuple(
        word
        for (is_variable, word), before, after in zip(words, around, around[2:])
        if is_variable and before != "len" and after not in _SIZES
    )


@lru_cache(maxsize=256)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


def _line_of(step: dis.Instruction) -> int | None:
    return step.positions.lineno if step.positions else None


def heap_peak(action: Action) -> int:
    """The most memory that Python and NumPy hold at once for `action`. Tensors are not in it."""
    with _heap_traced():
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        action()
        return tracemalloc.get_traced_memory()[1] - before


@contextlib.contextmanager
def _heap_traced() -> Iterator[None]:
    with _untraced(), _no_collection(), contextlib.ExitStack() as stack:
        if not tracemalloc.is_tracing():
            tracemalloc.start()
            stack.callback(tracemalloc.stop)
        yield


@contextlib.contextmanager
def _untraced() -> Iterator[None]:
    """The work of a tracer that is already running, such as the judge's, would be counted too."""
    tracer, profiler = sys.gettrace(), sys.getprofile()
    sys.settrace(None)
    sys.setprofile(None)
    try:
        yield
    finally:
        sys.settrace(tracer)
        sys.setprofile(profiler)


@contextlib.contextmanager
def _no_collection() -> Iterator[None]:
    """A collection would run other objects' finalisers, at a moment that depends on the past."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
