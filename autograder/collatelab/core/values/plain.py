"""Copy any value into plain data, which has no behaviour that a learner could override."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from PIL import Image

MAX_DEPTH = 32
MAX_ITEMS = 500_000
MAX_BYTES = 16 * 2**20

# None, bool, int, float, str, bytes, the classes below, and lists, tuples and dicts of those.
Plain: TypeAlias = Any

SCALARS = frozenset({type(None), bool, int, float, str, bytes})
# The types of `Record` that hold the items of an iterator which an answer returned.
ITERATORS = ("generator", "zip", "map", "filter")


@dataclass(frozen=True, eq=False)
class Array:
    kind: str  # "tensor" or "NumPy array"
    dtype: str
    values: np.ndarray


@dataclass(frozen=True)
class Record:
    """A named tuple, a dataclass or a PIL image."""

    type: str
    fields: dict[str, Plain]
    is_tuple: bool = False


@dataclass(frozen=True)
class Opaque:
    """An object that is not data. Only its type's name is kept."""

    type: str


@dataclass(frozen=True)
class Raised:
    """An exception in place of a value."""

    types: tuple[str, ...]  # its class, then that class's bases
    message: str = ""
    frames: str = ""

    @property
    def is_starter(self) -> bool:
        return self.types[0] == "NotImplementedError" and not self.message

    @property
    def traceback(self) -> str:
        return f"{self.frames}\n{self}".strip()

    def __str__(self) -> str:
        return f"{self.types[0]}: {self.message}" if self.message else self.types[0]


class ResultTooLarge(Exception):
    """The value passes a limit on size or depth."""


def freeze(value: object, most_items: int = MAX_ITEMS, most_bytes: int = MAX_BYTES) -> Plain:
    """Return an independent copy of `value` as plain data."""
    return _Freezer(most_items, most_bytes).copy(value, 0)


def thaw(value: Plain) -> Any:
    """Turn arrays back into tensors and NumPy arrays, for code that wants to compute with them."""
    if isinstance(value, Array):
        values = value.values.copy()
        return torch.from_numpy(values) if value.kind == "tensor" else values
    if isinstance(value, list | tuple):
        return type(value)(value if is_small_ints(value) else map(thaw, value))
    if isinstance(value, dict):
        return {key: thaw(item) for key, item in value.items()}
    if isinstance(value, Record):
        fields = thaw(value.fields)
        return tuple(fields.values()) if value.is_tuple else Record(value.type, fields)
    return value


def parts_of(value: Plain) -> Iterator[Plain]:
    """The value, and everything inside it."""
    yield value
    inside = value.fields if isinstance(value, Record) else value
    if isinstance(inside, dict | list | tuple):
        for item in inside.values() if isinstance(inside, dict) else inside:
            yield from parts_of(item)


def errors_in(value: Plain) -> list[Raised]:
    """The exception that `value` is, or those that a probe recorded in it."""
    return [part for part in parts_of(value) if isinstance(part, Raised)]


def is_small_ints(items: Sequence[Any]) -> bool:
    """Token ids are most of what is copied and compared, so they get a path with no Python loop."""
    if not items or type(items[0]) is not int:
        return False
    return set(map(type, items)) == {int} and min(items) >= -(2**63) and max(items) < 2**63


class _Freezer:
    def __init__(self, most_items: int, most_bytes: int) -> None:
        self.most_items, self.most_bytes = most_items, most_bytes
        self.items = 0
        self.bytes = 0

    def spend(self, items: int = 0, size: int = 0) -> None:
        self.items += items
        self.bytes += size
        if self.items > self.most_items:
            raise ResultTooLarge(f"the result holds more than {self.most_items:,} items")
        if self.bytes > self.most_bytes:
            raise ResultTooLarge(f"the result is larger than {self.most_bytes // 2**20} MB")

    def copy(self, value: Any, depth: int) -> Plain:
        kind = type(value)  # the commonest come first, and by exact type, which is quickest
        if kind is torch.Tensor:
            return self.tensor(value)
        if value is None or kind is bool or kind is float:
            return value
        if depth > MAX_DEPTH:
            raise ResultTooLarge(f"the result contains itself, or is nested over {MAX_DEPTH} deep")
        if kind is list or kind is tuple:
            return self.sequence(value, depth + 1)
        if kind is dict:
            return self.mapping(value, depth + 1)
        if kind is str:
            self.spend(size=len(value))
            return value
        if isinstance(value, int):
            return int.__index__(value) if value.bit_length() <= 256 else Opaque("huge int")
        if isinstance(value, torch.Tensor):
            return self.tensor(value)
        if isinstance(value, np.ndarray):
            if value.dtype.kind not in "biufc":
                return Opaque(f"NumPy array of {value.dtype.name}")
            self.spend(size=value.nbytes)
            return Array("NumPy array", value.dtype.name, np.array(value, dtype=value.dtype.name))
        if isinstance(value, np.bool_ | np.integer):
            return value.item()
        if isinstance(value, float | np.floating):
            return float(value)
        if isinstance(value, str | bytes):
            self.spend(size=len(value))
            return str.__str__(value) if isinstance(value, str) else bytes(value)
        if isinstance(value, Raised | Opaque):
            return value
        return self.container(value, depth + 1)

    def sequence(self, value: Any, depth: int) -> Plain:
        self.spend(items=len(value))
        items = list(value) if is_small_ints(value) else [self.copy(i, depth) for i in value]
        return items if isinstance(value, list) else tuple(items)

    def mapping(self, value: Any, depth: int) -> Plain:
        self.spend(items=len(value))
        pairs = [(self.copy(key, depth), self.copy(value[key], depth)) for key in value]
        if all(type(key) in SCALARS for key, _ in pairs):
            return dict(pairs)
        return Opaque("dict whose keys are not strings or numbers")

    def container(self, value: Any, depth: int) -> Plain:
        name = type(value).__name__
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return Record(name, self.copy(dict(zip(value._fields, value)), depth), is_tuple=True)
        if isinstance(value, list | tuple):
            return self.sequence(value, depth)
        if isinstance(value, Mapping):
            return self.mapping(value, depth)
        if isinstance(value, Image.Image):
            self.spend(size=value.width * value.height)
            pixels = self.copy(np.asarray(value), depth)
            return Record("PIL image", {"mode": value.mode, "pixels": pixels})
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return Record(name, self.copy(fields, depth))
        return Opaque(name)

    def tensor(self, value: torch.Tensor) -> Plain:
        if value.layout != torch.strided or value.is_nested or value.is_quantized or value.is_meta:
            return Opaque("sparse, nested, quantised or meta tensor")
        self.spend(size=value.nbytes)
        dtype = str(value.dtype).removeprefix("torch.")
        if dtype == "bfloat16":  # NumPy lacks it, and float32 holds every value
            value = value.float()
        # `force` detaches and resolves, which takes longer than the copy, and few tensors need it.
        is_plain = value.is_cpu and not (value.requires_grad or value.is_conj() or value.is_neg())
        return Array("tensor", dtype, value.numpy(force=not is_plain).copy())
