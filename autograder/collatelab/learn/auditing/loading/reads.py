"""Reading one sample under a chosen seed, and comparing two reads."""

from typing import Any

from collatelab.learn.auditing.copying import copy_of
from collatelab.learn.auditing.samples import Fields, fields_in
from collatelab.learn.auditing.snapshot import Snapshot
from collatelab.learn.auditing.source import Source
from collatelab.learn.auditing.trees import Path, differences


class Unreadable(Exception):
    """Its cause is what the dataset raised, and its argument the index."""


def read_live(source: Source, index: Any) -> Any:
    try:
        return source.read(index)
    except Exception as error:
        raise Unreadable(index) from error


def read_fields(
    source: Source, index: Any, seed: int | None, snapshot: Snapshot | None = None
) -> Fields:
    if seed is not None:
        (snapshot or source.snapshot).seed(seed)
    return fields_in(copy_of(read_live(source, index)))


def changed_field(before: Fields, after: Fields) -> Path | None:
    return next((path[0] for path in differences(before, after)), None)
