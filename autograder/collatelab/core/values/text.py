"""Values in words, and as Python source."""

import dataclasses
import json
import math
from typing import Any

import numpy as np
import torch

from collatelab.core.values.plain import Array, Opaque, Plain, Raised, Record


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def describe(value: Plain) -> str:
    """What kind of thing a plain value is: "an int64 tensor of shape [2, 3]"."""
    match value:
        case None:
            return "None"
        case Array():
            noun = f"{value.dtype} {value.kind} of shape {list(value.values.shape)}"
        case list() | tuple():
            noun = f"{type(value).__name__} of {count(len(value), 'item')}"
        case dict():
            noun = f"dict with {count(len(value), 'key')}"
        case Record() | Opaque():
            noun = value.type
        case Raised():
            noun = "exception" if value.types[0] == "Exception" else value.types[0]
        case _:
            return f"the {type(value).__name__} {clip(source(value), 80)}"
    return f"{'an' if noun[:1].lower() in 'aeio' else 'a'} {noun}"


def source(value: Any) -> str:
    """Python source that rebuilds a live or plain value, given `torch` and `np`."""
    match value:
        case torch.Tensor():
            return _tensor_source(value)
        case np.ndarray():
            return _array_source("NumPy array", value.dtype.name, value)
        case Array():
            return _array_source(value.kind, value.dtype, value.values)
        case Record():
            return _call_source(value.type, value.fields)
        case Opaque() | Raised():
            return f"<{describe(value)}>"
        case tuple() if hasattr(value, "_asdict"):
            return _call_source(type(value).__name__, value._asdict())
        case tuple():
            return f"({', '.join(map(source, value))}{',' if len(value) == 1 else ''})"
        case list():
            return f"[{', '.join(map(source, value))}]"
        case dict():
            return "{" + ", ".join(f"{source(k)}: {source(v)}" for k, v in value.items()) + "}"
        case str():
            return json.dumps(value, ensure_ascii=False) if value.isprintable() else repr(value)
        case float() if not math.isfinite(value):
            return f'float("{value}")'
        case np.generic():
            return f"np.{type(value).__name__}({source(value.item())})"
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return _call_source(type(value).__name__, fields)
    return getattr(value, "__name__", None) or repr(value)


def _call_source(name: str, fields: dict[str, Any]) -> str:
    return f"{name}({', '.join(f'{key}={source(item)}' for key, item in fields.items())})"


def _tensor_source(tensor: torch.Tensor) -> str:
    # Strides are rebuilt too: they are why some answers fail.
    if not tensor.is_contiguous() and tensor.ndim >= 2 and tensor.mT.is_contiguous():
        return f"{_tensor_source(tensor.mT)}.mT"
    dtype = str(tensor.dtype).removeprefix("torch.")
    values = (tensor.float() if dtype == "bfloat16" else tensor).numpy(force=True)
    text = _array_source("tensor", dtype, values)
    return text if tensor.is_contiguous() else f"{text}.repeat_interleave(2, -1)[..., ::2]"


def _array_source(kind: str, dtype: str, values: np.ndarray) -> str:
    module, build = ("torch", "tensor") if kind == "tensor" else ("np", "array")
    if values.size == 0:
        return f"{module}.zeros({values.shape}, dtype={module}.{dtype})"
    inferred = kind == "tensor" and dtype in ("int64", "float32", "bool")
    if values.dtype.kind == "f" and values.itemsize < 8:
        values = values.astype(str).astype(float)  # 0.1, not 0.10000000149011612
    suffix = "" if inferred else f", dtype={module}.{dtype}"
    return f"{module}.{build}({source(values.tolist())}{suffix})"
