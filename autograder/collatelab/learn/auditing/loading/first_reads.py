"""Stored data that a read changes only once, so that later reads agree with each other."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from collatelab.learn.auditing.findings import Finding
from collatelab.learn.auditing.loading.reads import Unreadable, changed_field, read_fields
from collatelab.learn.auditing.samples import Fields
from collatelab.learn.auditing.source import Source
from collatelab.learn.auditing.trees import Path, spell, to_tree


def changed_by_the_first_read(source: Source, indices: list[Any]) -> Iterator[Finding]:
    """As when gaps are filled in, or features normalised in place. A cache destroys nothing."""
    for index in indices:
        source.snapshot.restore()
        first = read_fields(source, index, 0)
        if not any(source.snapshot.changed_arrays()):
            continue
        later = [read_fields(source, index, 0) for _ in range(2)]
        if changed_field(*later) is not None:
            continue
        if (path := changed_field(first, later[0])) is not None:
            effect, level = f"so {spell('sample', path)} is different ever after", None
        elif (path := _made_from_what_it_overwrites(source, index, first)) is not None:
            effect = (
                f"by overwriting the values that {spell('sample', path)} is made from. Later reads "
                "agree, but anything that shares that data would lose the original"
            )
            level = "latent"
        else:
            continue
        message = (
            f"The first read of sample {index!r} changes what the dataset stores, {effect}. "
            "Copy it before you change it."
        )
        yield Finding("stored-data-changed", message, (index,), spell("sample", path), level)


def _made_from_what_it_overwrites(source: Source, index: Any, first: Fields) -> Path | None:
    """The old contents of a cache or a scratch buffer could be rearranged to no effect."""
    source.snapshot.restore()
    read_fields(source, index, 0)
    changed = list(source.snapshot.changed_arrays())
    # Anything else that has changed may be a record that this sample has been prepared.
    if len(list(source.snapshot.stored_since())) > len(changed):
        return None
    pairs = [(to_tree(array, copy=False), to_tree(kept, copy=False)) for array, kept in changed]
    are_floats = all(isinstance(new, np.ndarray) and new.dtype.kind == "f" for new, _ in pairs)
    if not are_floats or any(new.shape != old.shape for new, old in pairs):
        return None
    cells = [new != old for new, old in pairs]
    source.snapshot.restore()
    for (live, old), where in zip(pairs, cells):
        if np.isfinite(old[where]).all():
            live[where] = np.roll(old[where], 1)
    try:
        return changed_field(first, read_fields(source, index, 0))
    except Unreadable:
        return None
    finally:
        source.snapshot.restore()
