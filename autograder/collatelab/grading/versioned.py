"""Dataclasses as JSON files that carry the number of their format."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter

from collatelab.core.errors import UserError
from collatelab.core.files import write_whole

T = TypeVar("T")

_adapter: Any = cache(TypeAdapter)


class _Numbered(BaseModel):
    format: int


def read_versioned(path: Path, formats: Mapping[int, type[T]]) -> T:
    """Raises ValueError if it is damaged, and UserError if a later version wrote it."""
    # Not pydantic's parser, which refuses the lone surrogates that a student's text may hold.
    stored = json.loads(path.read_bytes())
    number = _Numbered.model_validate(stored).format
    if number not in formats:
        raise UserError(f"{path} was written by a later Collate Lab. Upgrade this one.")
    found: T = _adapter(formats[number]).validate_python(stored)
    return found


def write_versioned(path: Path, number: int, value: object) -> None:
    write_whole(path, json.dumps({"format": number, **vars(value)}, default=vars))
