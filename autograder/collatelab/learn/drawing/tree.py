"""Any value as a tree of fields, with shapes and dtypes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from PIL import Image

from collatelab.learn.drawing.fields import as_mapping, as_tensor
from collatelab.learn.drawing.view import View, cell_text, shorten

MAX_DEPTH = 6
MAX_ITEMS = 6
MAX_KEYS = 24
MAX_LINES = 80


def describe(value: Any) -> str:
    """A type and a size: `int64 [3, 5]`, `list of 4`."""
    if isinstance(value, torch.Tensor):
        shape = "nested" if value.is_nested else list(value.shape)
        return f"{str(value.dtype).removeprefix('torch.')} {shape}"
    if isinstance(value, np.ndarray):
        return f"NumPy {value.dtype} {list(value.shape)}"
    if isinstance(value, Image.Image):
        return f"PIL image, {value.mode}, {value.width} wide and {value.height} high"
    if isinstance(value, list | tuple | dict):
        return f"{type(value).__name__} of {len(value):,}"
    return "None" if value is None else type(value).__name__


def heading(name: str, value: Any) -> str:
    return f"{shorten(name, 40)}: {describe(value)}" if name else describe(value)


def tree_view(parts: dict[str, Any]) -> View:
    lines: list[str] = []
    for line in (line for name, value in parts.items() for line in _lines(name, value, 0)):
        if len(lines) == MAX_LINES:
            lines.append("... and more")
            break
        lines.append(line)
    return View("\n".join(lines))


def _lines(name: str, value: Any, depth: int) -> Iterator[str]:
    line = "  " * depth + heading(name, value)
    children, limit = as_mapping(value), MAX_KEYS
    if children is None and isinstance(value, list | tuple) and not _is_flat(value):
        children, limit = {f"[{i}]": item for i, item in enumerate(value)}, MAX_ITEMS
    if children is None:
        yield f"{line}  {_preview(value)}".rstrip()
        return
    yield line
    shown = list(children.items())[: limit if depth < MAX_DEPTH else 0]
    for key, child in shown:
        yield from _lines(str(key), child, depth + 1)
    if len(shown) < len(children):
        yield "  " * (depth + 1) + f"... and {len(children) - len(shown):,} more"


def _is_flat(items: Any) -> bool:
    return all(item is None or isinstance(item, str | int | float) for item in items)


def _preview(value: Any) -> str:
    if isinstance(value, list | tuple):
        return _first([shorten(repr(item), 30) for item in value[:MAX_ITEMS]], len(value))
    if isinstance(value, str | bytes | int | float | np.generic):
        return shorten(repr(value), 70)
    tensor = as_tensor(value) if getattr(value, "ndim", 2) < 2 else None
    if tensor is None:
        return ""
    if tensor.ndim == 0:
        return cell_text(tensor)
    return _first([cell_text(item) for item in tensor[:MAX_ITEMS].tolist()], len(tensor))


def _first(texts: list[str], total: int) -> str:
    return "[" + ", ".join(texts + ["..."] * (total > len(texts))) + "]"
