"""Reading a bounded number of samples from any data set, and copying them."""

import io
import itertools
import pickle
import random
import time
import types
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset

from collatelab.core.errors import UserError
from collatelab.learn.auditing.report import Finding, describe_error
from collatelab.learn.auditing.trees import Path, leaves, to_tree

MOST_BYTES = 64_000_000
MOST_SECONDS = 10
FEWEST_SAMPLES = 8
CLOSELY_EXAMINED = 64


@dataclass
class Samples:
    """Elsewhere a sample is known by its position in these lists."""

    indices: list[Any] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)
    fields: list[dict[Path, np.ndarray]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def size(self, position: int) -> int:
        arrays = self.fields[position].values()
        return sum(len(str(array)) if array.dtype == object else array.size for array in arrays)

    def varied(self) -> list[int]:
        """Those to examine closely: one of each sort, the extremes, then others at random."""
        everyone = list(range(len(self.values)))
        random.Random(0).shuffle(everyone)
        sorts = {self._sort(position): position for position in everyone}
        extremes = [min(everyone, key=self.size), max(everyone, key=self.size)]
        picked = [*extremes, *list(sorts.values())[: CLOSELY_EXAMINED // 2], *everyone]
        return sorted(list(dict.fromkeys(picked))[:CLOSELY_EXAMINED])

    def _sort(self, position: int) -> tuple[Any, ...]:
        traits: list[Any] = [type(self.values[position])]
        for path, array in self.fields[position].items():
            whole = array.dtype.kind in "iu" and array.size > 0
            bounds = (array.min() < 0, array.min() == 0, int(array.max()) > 2**24) if whole else ()
            traits.append((path, array.dtype, array.ndim, min(array.size, 2), bounds))
        return tuple(traits)


def read_samples(dataset: Any, most: int) -> Samples:
    samples, kept, used, start = Samples(), [], 0, time.monotonic()
    unreadable: list[tuple[Any, Exception]] = []
    for rank, index, value, error in _items(dataset, most):
        if error is None:
            value = copy_of(value)
            fields = leaves(_joined(to_tree(value), top=True))
            kept.append((rank, index, value, fields))
            used += sum(array.nbytes + 200 for array in fields.values())
        else:
            unreadable.append((index, error))
        spent = used > MOST_BYTES or time.monotonic() - start > MOST_SECONDS
        if spent and len(kept) + len(unreadable) >= FEWEST_SAMPLES:
            break
    if not kept and not unreadable:
        raise UserError("The data set is empty, so there is nothing to collate.")
    for _, index, value, fields in sorted(kept, key=lambda item: item[0]):
        samples.indices.append(index)
        samples.values.append(value)
        samples.fields.append(fields)
    if unreadable:
        index, error = unreadable[0]
        message = f"The data set could not give sample {index!r}: {describe_error(error)}."
        if len(unreadable) > 1:
            message += f" {len(unreadable):,} of the samples tried could not be read."
        samples.findings.append(Finding("unreadable-sample", message, (index,)))
    if isinstance(dataset, Iterator):
        message = "The data set is an iterator, so the samples read here will not come again."
        samples.findings.append(Finding("iterator-consumed", message))
    return samples


def _items(dataset: Any, most: int) -> Iterator[tuple[int, Any, Any, Exception | None]]:
    """Yield (rank, index, sample, error)."""
    if isinstance(dataset, DataLoader):
        raise UserError("audit takes samples, not batches: pass `loader.dataset`.")
    indexed = hasattr(dataset, "__getitem__") and not isinstance(dataset, IterableDataset)
    if isinstance(dataset, str | bytes | type) or not (indexed or isinstance(dataset, Iterable)):
        raise UserError(
            "The second argument must be a data set or a list of samples. "
            f"This one is of type {type(dataset).__name__}."
        )
    if not (indexed and hasattr(dataset, "__len__")):
        count = 0
        try:
            for value in itertools.islice(dataset, most):
                yield count, count, value, None
                count += 1
        except Exception as error:
            yield count, count, None, error
        return
    keys = list(itertools.islice(dataset, most)) if isinstance(dataset, Mapping) else None
    total = len(dataset if keys is None else keys)
    # In this order, reading that stops early has still covered both ends and the middle.
    drawn = random.Random(0).sample(range(total), min(total, most))
    for rank in list(dict.fromkeys([0, total - 1, *drawn]))[: len(drawn)]:
        index = rank if keys is None else keys[rank]
        try:
            yield rank, index, dataset[index], None
        except Exception as error:
            yield rank, index, None, error


def _joined(tree: Any, top: bool = False) -> Any:
    """A list of rows inside a sample, such as its boxes, is one field."""
    if isinstance(tree, dict):
        return {key: _joined(item) for key, item in tree.items()}
    if not isinstance(tree, list):
        return tree
    rows = {(item.shape, item.dtype) if isinstance(item, np.ndarray) else None for item in tree}
    if not top and len(rows) == 1 and None not in rows and tree[0].ndim:
        return np.stack(tree)
    return [_joined(item) for item in tree]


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
