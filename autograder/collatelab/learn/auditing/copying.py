"""Copies of a sample: as it is, or with other values in one field."""

import io
import pickle
import types
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image

from collatelab.learn.auditing.trees import Path


class _Copier(pickle.Pickler):
    """Unlike deepcopy, this does not copy the whole of the tensor that a sample is a view of."""

    def copy(self, value: Any, file: io.BytesIO) -> Any:
        self.kept: list[Any] = []
        self.dump(value)
        file.seek(0)
        reader = _Reader(file)
        reader.kept = self.kept
        return reader.load()

    def persistent_id(self, value: Any) -> int | None:
        if isinstance(value, torch.Tensor):
            self.kept.append(value.detach().clone())
        elif isinstance(value, type | types.FunctionType):
            self.kept.append(value)
        else:
            return None
        return len(self.kept) - 1


class _Reader(pickle.Unpickler):
    kept: list[Any]

    def persistent_load(self, number: int) -> Any:
        return self.kept[number]


def copy_of(value: Any) -> Any:
    """A deep copy that shares only what cannot be copied, such as an open file."""
    if type(value) is dict:
        return {key: copy_of(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        plain = set(map(type, value)) <= {int, float, str, bool}
        return type(value)(value if plain else map(copy_of, value))
    if type(value) in (int, float, str, bool):
        return value
    try:
        file = io.BytesIO()
        return _Copier(file, protocol=4).copy(value, file)
    except Exception:
        return value


def with_values(sample: Any, changes: Mapping[Path, np.ndarray]) -> Any:
    """A copy, in which each field keeps its type. Raises if the sample cannot be edited."""
    sample = copy_of(sample)
    for path, values in changes.items():
        sample = _edited(sample, path, np.array(values))
    return sample


def _edited(part: Any, path: Path, values: np.ndarray) -> Any:
    if not path:
        return _like(part, values)
    key, rest = path[0], path[1:]
    if hasattr(part, "_replace"):
        return part._replace(**{key: _edited(getattr(part, key), rest, values)})
    if isinstance(part, tuple):
        return (*part[:key], _edited(part[key], rest, values), *part[key + 1 :])
    if hasattr(part, "__setitem__"):
        part[key] = _edited(part[key], rest, values)
    else:
        object.__setattr__(part, key, _edited(getattr(part, key), rest, values))
    return part


def _like(model: Any, values: np.ndarray) -> Any:
    if isinstance(model, torch.Tensor):
        return torch.from_numpy(values).to(model.device, model.dtype)
    if isinstance(model, np.ndarray | np.generic):
        return values.astype(model.dtype) if isinstance(model, np.ndarray) else type(model)(values)
    if isinstance(model, Image.Image):
        return Image.fromarray(values.astype(np.asarray(model).dtype))
    if isinstance(model, list | tuple) and model and np.ndim(model[0]):
        return type(model)(_like(model[0], row) for row in values)
    return tuple(values.tolist()) if isinstance(model, tuple) else values.tolist()
