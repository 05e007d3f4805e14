"""One form for every batch: a dict of fields, each a tensor or a list with an item per sample."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image

from collatelab.learn.drawing.view import Options, cell_text, name_of

Fields = dict[str, Any]

# How many items of a long list are inspected to tell what it holds.
PEEK = 64


def as_mapping(value: Any) -> dict[Any, Any] | None:
    """The named parts of a dict, a named tuple, a dataclass or a PyG graph."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if hasattr(type(value), "edge_index") and hasattr(value, "to_dict"):
        return dict(value.to_dict())
    return None


def as_tensor(value: Any) -> torch.Tensor | None:
    """An ordinary CPU tensor for a tensor, an array or a PIL image, or else None."""
    if isinstance(value, Image.Image):
        pixels = np.array(value if value.mode == "L" else value.convert("RGB"))
        return torch.from_numpy(np.atleast_3d(pixels)).permute(2, 0, 1)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.itemsize <= 8:
        value = torch.from_numpy(np.array(value, value.dtype.newbyteorder("="), order="C"))
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
        return None
    if value.is_meta or value.is_nested or value.is_complex() or value.is_quantized:
        return None
    return value.detach().cpu().as_subclass(torch.Tensor)


def as_row(value: Any) -> torch.Tensor | None:
    """As `as_tensor`, but a plain list of numbers will do too."""
    if isinstance(value, list | tuple) and all(isinstance(item, int | float) for item in value):
        return as_tensor(np.array(value) if value else np.zeros(0, np.int64))
    return as_tensor(value)


def samples_of(value: Any, limit: int) -> list[torch.Tensor]:
    """The first samples of a list or a stacked tensor. Empty unless all have the same axes."""
    if not isinstance(value, list | tuple):
        tensor = as_tensor(value)
        return list(tensor[:limit]) if tensor is not None and tensor.ndim else []
    rows = [as_row(item) for item in value[:limit]]
    samples = [row for row in rows if row is not None]
    alike = len(samples) == len(rows) and len({sample.ndim for sample in samples}) == 1
    return samples if alike else []


def is_integer(tensor: torch.Tensor) -> bool:
    return not tensor.is_floating_point() and tensor.dtype != torch.bool


def is_unnamed(name: str) -> bool:
    return name == "" or name.startswith("[")


def to_fields(batch: Any) -> Fields:
    """Name the parts of a batch: by key, or "[0]", "[1]" in a tuple, or "" if it has only one."""
    if (mapping := as_mapping(batch)) is not None:
        return {str(key): value for key, value in mapping.items()}
    if not isinstance(batch, list | tuple) or not batch:
        return {"": batch}
    if (columns := _columns(batch)) is not None:
        parts = columns
    elif _is_one_field(batch):
        return {"": batch}
    else:
        parts = {f"[{index}]": part for index, part in enumerate(batch)}
    # A detection target's keys belong beside its image.
    for name, part in list(parts.items()):
        target = as_mapping(part) or (_columns(part) if isinstance(part, list | tuple) else None)
        if target and "boxes" in target:
            parts = {**{k: v for k, v in parts.items() if k != name}, **to_fields(target)}
    return parts


def _columns(samples: Any) -> Fields | None:
    """A list of records, turned into one list for each field."""
    mappings = [m for sample in samples if (m := as_mapping(sample)) is not None]
    if mappings and len(mappings) == len(samples):
        if any(mapping.keys() != mappings[0].keys() for mapping in mappings):
            return None
        return {str(key): [mapping[key] for mapping in mappings] for key in mappings[0]}
    if not isinstance(samples, list) or not all(isinstance(s, tuple) for s in samples):
        return None
    if len({len(s) for s in samples}) != 1 or as_row(samples[0]) is not None:
        return None
    if any(len({type(item) for item in column}) > 1 for column in zip(*samples[:PEEK])):
        return None
    return {f"[{index}]": list(column) for index, column in enumerate(zip(*samples))}


def _is_one_field(items: Any) -> bool:
    """Whether these are samples of one kind, rather than the parts of a batch."""
    samples = samples_of(items, PEEK)
    if not samples:
        return len(items) > 8 or as_row(items) is not None or isinstance(items[0], str)
    if len({sample.dtype == torch.bool for sample in samples if sample.numel()}) > 1:
        return False
    if samples[0].ndim == 2:
        pair = len(items) == 2 and is_integer(samples[0]) and is_integer(samples[1])
        return not pair and any(len({s.shape[axis] for s in samples}) == 1 for axis in (0, 1))
    return True


def vector(value: Any, size: int) -> torch.Tensor | None:
    """`value` as a tensor, if it is one number for each of `size` samples."""
    tensor = as_row(value)
    return tensor if tensor is not None and tensor.shape == (size,) else None


def find_mask(fields: Fields, shape: tuple[int, ...]) -> tuple[str, torch.Tensor] | None:
    """The first field that is a mask of this shape, with its name."""
    for name, value in fields.items():
        tensor = as_tensor(value)
        if tensor is None or tensor.shape != shape or "padding" in name:
            continue  # A "padding mask" is True on the padding, the other way round from ours.
        if name.endswith("mask") or (is_unnamed(name) and tensor.dtype == torch.bool):
            return name, tensor != 0
    return None


def find_lengths(fields: Fields, padded: torch.Tensor) -> tuple[str, torch.Tensor] | None:
    """The first field that holds the lengths of `padded [B, L, *]`, as a mask, with its name."""
    size, width = padded.shape[:2]
    for name, value in fields.items():
        lengths = vector(value, size)
        # `(padded, lengths)` and `(ids, labels)` look alike, so only a name can tell.
        is_named = name.endswith(("length", "lengths"))
        if lengths is None or not (size and is_named and is_integer(lengths)):
            continue
        lengths = lengths.long()
        if lengths.min() < 0 or lengths.max() > width:
            continue
        return name, torch.arange(width) < lengths[:, None]
    return None


def take_details(fields: Fields, size: int, shown: int, options: Options) -> dict[str, list[str]]:
    """Remove the fields with one number or string per sample, and give the first few as text."""
    details = {}
    for name, value in list(fields.items()):
        if (numbers := vector(value, size)) is not None:
            values = numbers[:shown].tolist()
        elif isinstance(value, list | tuple) and len(value) == size:
            values = list(value[:shown])
            if not all(isinstance(v, str) or getattr(v, "shape", None) == () for v in values):
                continue
        else:
            continue
        names = options.names if is_unnamed(name) or name.startswith("label") else None
        details[name] = [name_of(names, v) or cell_text(v) for v in values]
        del fields[name]
    return details


def titles(details: dict[str, list[str]], shown: int) -> list[str]:
    """A line for each sample, from `take_details`."""
    return [
        " | ".join(
            column[index]
            if is_unnamed(name) or name in ("name", "text", "caption", "captions")
            else f"{'label' if name == 'labels' else name} {column[index]}"
            for name, column in details.items()
        )
        for index in range(shown)
    ]
