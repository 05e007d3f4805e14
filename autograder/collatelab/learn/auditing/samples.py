"""The samples that are kept for close examination, and which of them can meet in a batch."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from collatelab.learn.auditing.trees import Path, leaves, to_tree

# Positions in `Samples`.
Batch = tuple[int, ...]
Fields = dict[Path, np.ndarray]
BATCH_SIZE = 8
CLOSELY_EXAMINED = 64


@dataclass
class Samples:
    """Elsewhere a sample is known by its position in these lists."""

    indices: list[Any] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)
    fields: list[Fields] = field(default_factory=list)
    # For each sample, the number of the loader's batch that held it. Empty without a loader.
    drawn_in: list[int] = field(default_factory=list)
    can_be_alone: bool = True

    def holding(self, values: list[Any]) -> "Samples":
        """The same samples, with other values."""
        return replace(self, values=values, fields=[fields_in(value) for value in values])

    def only(self, positions: Sequence[int]) -> "Samples":
        columns: list[list[Any]] = [self.indices, self.values, self.fields, self.drawn_in]
        indices, values, fields, drawn_in = (
            each and [each[p] for p in positions] for each in columns
        )
        return Samples(indices, values, fields, drawn_in, self.can_be_alone)

    def size(self, position: int) -> int:
        arrays = self.fields[position].values()
        return sum(len(str(array)) if array.dtype == object else array.size for array in arrays)

    def groups(self, positions: Sequence[int]) -> list[list[int]]:
        """The positions, parted so that any within one group can share a batch."""
        found: dict[int, list[int]] = {}
        for position in positions:
            found.setdefault(self.drawn_in[position] if self.drawn_in else 0, []).append(position)
        return list(found.values())

    def varied(self) -> list[int]:
        """Those to examine closely: one of each sort, the extremes, then others at random."""
        everyone = list(range(len(self.values)))
        random.Random(0).shuffle(everyone)
        sorts = {self._sort(position): position for position in everyone}
        extremes = [min(everyone, key=self.size), max(everyone, key=self.size)]
        picked = [*extremes, *list(sorts.values())[: CLOSELY_EXAMINED // 2], *everyone]
        if self.drawn_in:
            mates = {p: group[: BATCH_SIZE - 1] for group in self.groups(everyone) for p in group}
            picked = [each for position in picked for each in (position, *mates[position])]
        return sorted(list(dict.fromkeys(picked))[:CLOSELY_EXAMINED])

    def _sort(self, position: int) -> tuple[Any, ...]:
        traits: list[Any] = [type(self.values[position])]
        for path, array in self.fields[position].items():
            whole = array.dtype.kind in "iu" and array.size > 0
            bounds = (array.min() < 0, array.min() == 0, int(array.max()) > 2**24) if whole else ()
            traits.append((path, array.dtype, array.ndim, min(array.size, 2), bounds))
        return tuple(traits)


def fields_in(sample: Any) -> Fields:
    """These share the sample's memory."""
    return leaves(_joined(to_tree(sample, copy=False), top=True))


def in_batches(positions: Sequence[int], size: int = BATCH_SIZE) -> list[Batch]:
    """The last batch overlaps the one before it, so that all are of one size."""
    last = max(len(positions) - size, 0)
    return [tuple(positions[start : start + size]) for start in [*range(0, last, size), last]]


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
