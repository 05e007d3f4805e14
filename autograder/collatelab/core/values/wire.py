"""Plain data as bytes: a JSON header, then raw array bytes. Decoding trusts nothing."""

import json
import math
from typing import Any

import numpy as np

from collatelab.core.values.plain import (
    MAX_BYTES,
    MAX_DEPTH,
    MAX_ITEMS,
    SCALARS,
    Array,
    Opaque,
    Plain,
    Raised,
    Record,
    is_small_ints,
)

# A message wraps one result in a few levels and fields of its own.
_MAX_DEPTH = MAX_DEPTH + 8
_MAX_ITEMS = 2 * MAX_ITEMS + 1000
_MAX_AXES = 16
_NUMPY_DTYPES = {np.dtype(code).name for code in "?bBhHiIqQefdFD"}
_STORED_AS = {name: name for name in _NUMPY_DTYPES} | {"bfloat16": "float32"}


class WireError(Exception):
    """The bytes are not a message."""


def encode(value: Plain) -> bytes:
    chunks: list[bytes] = []

    def node(item: Plain) -> Any:
        match item:
            case None | bool() | int() | float() | str():
                return item
            case list():
                return item if is_small_ints(item) else [node(child) for child in item]
            case tuple():
                return {"tuple": node(list(item))}
            case dict():
                return {"dict": [node(list(item)), node(list(item.values()))]}
            case bytes():
                return {"bytes": item.decode("latin-1")}
            case Array() if item.dtype in _STORED_AS and item.values.ndim <= _MAX_AXES:
                chunks.append(item.values.tobytes())
                return {"array": [item.kind, item.dtype, item.values.shape]}
            case Array():
                return {"opaque": f"{item.values.ndim}-axis {item.kind} of {item.dtype}"}
            case Record():
                return {"record": [item.type, node(item.fields), item.is_tuple]}
            case Raised():
                return {"raised": [item.types, item.message, item.frames]}
        return {"opaque": item.type}

    header = json.dumps(node(value), separators=(",", ":")).encode()
    return b"".join([len(header).to_bytes(4, "big"), header, *chunks])


def decode(message: bytes) -> Plain:
    end = 4 + int.from_bytes(message[:4], "big")
    # Counted before parsing, because parsed JSON takes many times the memory of its text.
    if sum(message.count(mark, 4, end) for mark in (b",", b"[", b"{")) > 8 * _MAX_ITEMS:
        raise WireError("too many items")
    reader = _Reader(memoryview(message)[end:])
    try:
        value = reader.node(json.loads(message[4:end]), 0)
    except (ValueError, RecursionError, OverflowError) as error:
        raise WireError("not a message") from error
    if end > len(message) or reader.rest:
        raise WireError("wrong length")
    return value


class _Reader:
    def __init__(self, rest: memoryview) -> None:
        self.rest = rest
        self.items = 0

    def node(self, node: Any, depth: int) -> Plain:
        if type(node) in SCALARS:
            return node
        if depth > _MAX_DEPTH:
            raise WireError("nested too deeply")
        match node:
            case list():
                self.items += len(node)
                if self.items > _MAX_ITEMS:
                    raise WireError("too many items")
                return [self.node(child, depth + 1) for child in node]
            case {"array": ["tensor" | "NumPy array" as kind, str(dtype), list(shape)]}:
                return Array(kind, dtype, self.array(dtype, shape))
            case {"tuple": list(items)}:
                return tuple(self.node(items, depth))
            case {"dict": [list(keys), list(values)]}:
                keys = self.node(keys, depth)
                if all(type(key) in SCALARS for key in keys):
                    return dict(zip(keys, self.node(values, depth), strict=True))
            case {"bytes": str(text)}:
                return text.encode("latin-1")
            case {"record": [str(name), {"dict": _} as fields, bool(is_tuple)]}:
                if isinstance(fields := self.node(fields, depth + 1), dict):
                    return Record(name[:100], fields, is_tuple)
            case {"raised": [[str(), *_] as types, str(message), str(frames)]}:
                if all(isinstance(name, str) for name in types):
                    names = tuple(name[:100] for name in types[:30])
                    return Raised(names, message[:2000], frames[:4000])
            case {"opaque": str(name)}:
                return Opaque(name[:100])
        raise WireError("unknown node")

    def array(self, dtype: str, shape: list[Any]) -> np.ndarray:
        sizes_fit = all(type(size) is int and 0 <= size <= MAX_BYTES for size in shape)
        if dtype not in _STORED_AS or len(shape) > _MAX_AXES or not sizes_fit:
            raise WireError("not an array")
        stored = np.dtype(_STORED_AS[dtype])
        size = math.prod(shape) * stored.itemsize
        if size > len(self.rest):
            raise WireError("array cut short")
        raw, self.rest = self.rest[:size], self.rest[size:]
        if dtype == "bool":  # any byte but 0 and 1 would be an invalid NumPy bool
            return (np.frombuffer(raw, np.uint8) != 0).reshape(shape)
        return np.frombuffer(raw, stored).reshape(shape)
