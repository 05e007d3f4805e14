"""Lists or arrays that a dataset reads side by side have to be equally long."""

import re
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np
import torch

from collatelab.learn.auditing.findings import Finding
from collatelab.learn.auditing.loading.reads import Unreadable, changed_field, read_fields
from collatelab.learn.auditing.settings import Settings
from collatelab.learn.auditing.source import Source

_FEWEST, _MOST_COLUMNS, _PLACES, _A_FEW_MORE = 8, 6, 6, 1.1
_ANNOTATIONS = re.compile("label|target|mask|ann|attr|caption|(^|_)(ys?|gts?)($|_)", re.IGNORECASE)


def unequal_columns(source: Source) -> Iterator[Finding]:
    """As when the images are filtered or split, and their labels are not."""
    size = source.size or 0
    columns = {
        name: held
        for name, held in getattr(source.dataset, "__dict__", {}).items()
        if type(held) in (list, tuple, np.ndarray, torch.Tensor)
        and getattr(held, "shape", None) != ()
    }
    counted = [name for name, held in columns.items() if len(held) == size >= _FEWEST]
    # One entry more may be a closing offset, or the state after the last action.
    longer = [name for name, held in columns.items() if len(held) > size + 1]
    settings = Settings(source.dataset)
    numbers = {settings.values[name] for name in settings.names("")}
    for name in longer[:_MOST_COLUMNS]:
        # A setting may ask for only the first so many, or for a target so many steps ahead.
        if numbers & {size, len(columns[name]) - size}:
            continue
        fellows = [each for each in counted if not _may_be_meant(columns[each], columns[name])]
        if not fellows or not _is_read_in_step(source, name):
            continue
        for fellow in (each for each in fellows[:_MOST_COLUMNS] if _is_read_in_step(source, each)):
            message = (
                f"Each sample pairs an entry of dataset.{fellow}, which has {size:,}, with the "
                f"same entry of dataset.{name}, which has {len(columns[name]):,}. Was one of them "
                "filtered or split without the other?"
            )
            # A few rows may have no target yet, and two domains or a bank of noise are no pairs.
            is_sure = len(columns[name]) > _A_FEW_MORE * size
            is_sure = is_sure and any(_ANNOTATIONS.search(each) for each in (name, fellow))
            yield Finding(
                "fields-misaligned", message, field=name, level=None if is_sure else "note"
            )
            return


def _may_be_meant(short: Any, long: Any) -> bool:
    """It is the opening rows of a larger array, or a view of the long one itself."""
    if isinstance(short, torch.Tensor) and short.layout == torch.strided:
        whole = short._base
        is_opening = whole is not None and whole.data_ptr() == short.data_ptr()
        is_a_view = whole is not None and (whole is long or whole is getattr(long, "_base", None))
        return is_a_view or (is_opening and whole.numel() > short.numel())  # type: ignore[union-attr]
    if isinstance(short, np.ndarray) and isinstance(short.base, np.ndarray):
        is_opening = short.base.ctypes.data == short.ctypes.data and short.base.size > short.size
        return is_opening or (isinstance(long, np.ndarray) and np.may_share_memory(short, long))
    return False


class _Watched:
    """Stands in for a column, and records which entries are asked for."""

    def __init__(self, column: Any) -> None:
        self.column, self.asked = column, list[Any]()

    def __len__(self) -> int:
        return len(self.column)

    def __getitem__(self, key: Any) -> Any:
        self.asked.append(key[0] if isinstance(key, tuple) else key)
        return self.column[key]


def _is_read_in_step(source: Source, name: str) -> bool:
    """Whether sample i takes entry i of this column, and no other."""
    held = vars(source.dataset)
    try:
        for index in np.linspace(0, (source.size or 1) - 1, _PLACES, dtype=int).tolist():
            source.snapshot.restore()
            plain, watched = read_fields(source, index, 0), _Watched(held[name])
            source.snapshot.restore()
            with mock.patch.dict(held, {name: watched}):
                is_alike = changed_field(plain, read_fields(source, index, 0)) is None
            if not is_alike or set(map(repr, watched.asked)) != {repr(index)}:
                return False
    except Unreadable:  # It does more with the column than index it.
        return False
    finally:
        source.snapshot.restore()
    return True
