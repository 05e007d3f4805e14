"""Call an answer on a list of inputs, and record what happens as plain data."""

import contextlib
import io
import itertools
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field, make_dataclass, replace
from functools import partial
from typing import Any

import cloudpickle
import numpy as np
import torch

from collatelab.core.values.compare import first_difference
from collatelab.core.values.plain import ITERATORS, Plain, Raised, freeze
from collatelab.runtime.errors import raised
from collatelab.runtime.forbidden import Watch
from collatelab.runtime.state import seed_everything, undisturbed, uninitialised_memory_filled
from collatelab.runtime.substitutes import Tables, substituted
from collatelab.runtime.tracing import Tracer

# Larger inputs are not compared again after every traced line.
_LARGEST_WATCHED = 20_000
_MOST_READ_OUT = 64


@dataclass(frozen=True)
class Trial:
    """One input. Unpacking it afresh for each call means that no call can spoil another's."""

    packed: bytes
    seed: int
    repeat: bool = False  # call again at the end, to see whether the answer kept state


@dataclass(frozen=True)
class Request:
    trials: tuple[Trial, ...]
    forbids: tuple[str, ...] = ()
    trace: bool = False
    substitutes: Tables = field(default_factory=dict)
    never_called: tuple[str, ...] = ()  # substituted answers that may hang or crash


@dataclass(frozen=True)
class Observation:
    output: Plain
    printed: str = ""
    forbidden: str = ""  # the name of something that the answer may not call, and did
    # Each of these says what changed, or is empty.
    changed_input: str = ""
    changed_later: str = ""
    changed_on_repeat: str = ""
    trace: Plain = None
    asked: Plain = None  # the calls that the substitutes could not answer


class OutOfTime(BaseException):
    """Not an `Exception`, so that an answer's own `except Exception` lets it through."""


def pack(probe: Callable[..., Any] | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bytes:
    """Probes and classes from the key travel by value: the other side cannot import the key."""
    file = io.BytesIO()
    _Packer(file).dump((probe, args, kwargs))
    return file.getvalue()


def observe(
    answer: Callable[..., Any],
    request: Request,
    starting: Callable[[int], None] = lambda _: None,
    namespace: dict[str, Any] | None = None,
) -> list[Observation]:
    """`starting` hears each trial's position first, so that a hang can be traced to its input.

    `namespace` holds the notebook's variables, among which the substitutes are put.
    """
    watch = Watch(request.forbids)
    observations, outputs = [], []
    asked: list[Plain] = []
    variables = {} if namespace is None else namespace
    with (
        undisturbed() as printed,
        uninitialised_memory_filled(),
        substituted(variables, request.substitutes, request.never_called, asked),
    ):
        for position, trial in enumerate(request.trials):
            starting(position)
            probe, args, kwargs = pickle.loads(trial.packed)
            change = partial(_input_change, freeze([args, kwargs]), [args, kwargs])
            is_small = len(trial.packed) <= _LARGEST_WATCHED
            tracer = Tracer(answer, change if is_small else str) if request.trace else None
            with watch.watching(), tracer.tracing() if tracer else contextlib.nullcontext():
                output = _call(answer, probe, args, kwargs, trial.seed)
            outputs.append(output)
            seen = _frozen(output), printed.take(), watch.seen, change()
            observations.append(Observation(*seen, trace=tracer and tracer.record, asked=asked[:]))
            asked.clear()
        for position, output in enumerate(outputs):
            if later := _change(observations[position].output, _frozen(output)):
                observations[position] = replace(observations[position], changed_later=later)

        for position, trial in enumerate(request.trials):
            if trial.repeat:
                starting(position)
                probe, args, kwargs = pickle.loads(trial.packed)
                output = _frozen(_call(answer, probe, args, kwargs, trial.seed))
                again = _change(observations[position].output, output)
                observations[position] = replace(observations[position], changed_on_repeat=again)
    return observations


def _call(answer: Any, probe: Any, args: Any, kwargs: Any, seed: int) -> Any:
    seed_everything(seed)
    try:
        return probe(answer, *args, **kwargs) if probe else _read_out(answer(*args, **kwargs))
    except (KeyboardInterrupt, OutOfTime):
        raise
    except BaseException as error:
        return raised(error)


def _read_out(result: Any) -> Any:
    """An iterator is never the right type, but its items can show that the work was done."""
    if (kind := type(result).__name__) not in ITERATORS:
        return result
    items = list(itertools.islice(result, _MOST_READ_OUT))
    return make_dataclass(kind, [f"item_{n}" for n in range(len(items))])(*items)


def _frozen(value: Any) -> Plain:
    try:
        return freeze(value)
    except Exception as error:
        return raised(error)


def _change(before: Plain, after: Plain, name: str = "result") -> str:
    # The tolerance allows for sums whose order depends on threads.
    difference = None if isinstance(before, Raised) else first_difference(before, after, 1e-6)
    if difference is None or (isinstance(difference.got, Raised) and difference.got.is_starter):
        return ""
    return f"{name}{difference.place} {difference.reason}"


def _input_change(before: Plain, inputs: Any) -> str:
    after = _frozen(inputs)
    if isinstance(after, Raised):
        return str(after)
    pairs = [(f"argument {n}", *pair) for n, pair in enumerate(zip(before[0], after[0]), 1)]
    pairs += [(name, value, after[1][name]) for name, value in before[1].items()]
    for name, old, new in pairs:
        if difference := first_difference(old, new):
            return (
                f"{name}{' at ' if difference.place else ''}{difference.place} {difference.reason}"
            )
    return ""


class _Packer(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # torch's own pickling of a small tensor takes longer than checking it does.
        is_simple = type(value) is torch.Tensor and value.layout == torch.strided
        if not is_simple or value.requires_grad or value.dtype == torch.bfloat16:
            return super().reducer_override(value)
        form = tuple(value.shape), value.stride()
        if value.numel() == 0:
            return partial(torch.empty_strided, dtype=value.dtype), form
        if value.is_contiguous():
            array = value.numpy()
            return _unpack_tensor, (array.tobytes(), array.dtype.name, array.shape)
        whole = value.new_empty(0).set_(value.untyped_storage())
        return _unpack_view, (whole, *form, value.storage_offset())


def _unpack_view(whole: torch.Tensor, shape: Any, strides: Any, offset: int) -> torch.Tensor:
    return whole.as_strided(shape, strides, offset)


def _unpack_tensor(raw: bytes, dtype: str, shape: tuple[int, ...]) -> torch.Tensor:
    return torch.from_numpy(np.frombuffer(raw, dtype).reshape(shape).copy()).clone()
