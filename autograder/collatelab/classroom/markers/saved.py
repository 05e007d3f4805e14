"""The file that a marker's page saves. It has only the boxes that the marker typed in."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from collatelab.core.errors import UserError
from collatelab.grading.versioned import read_versioned

FORMAT = 1
_LARGEST_FILE = 20_000_000
_SAVE = "Ask the marker to press Save marks on their sheet, and to send the file that it saves."
_Id = Annotated[str, Field(pattern=r"^[0-9a-f]{8,32}$")]


@dataclass(frozen=True)
class SavedMarks:
    assignment: str
    sheet: str
    token: _Id
    # An id for each save that this one carries on from, and last its own. Clocks cannot tell a
    # correction from a second person's marks.
    saves: Annotated[list[_Id], Field(min_length=1)]
    # As typed, by the answer's key. An empty one was cleared.
    marks: dict[str, str]
    comments: dict[str, str]


def read_saved(path: Path) -> SavedMarks:
    if not path.is_file():
        raise UserError("There is no such file.")
    if path.stat().st_size > _LARGEST_FILE:
        raise UserError(f"It is over the limit of {_LARGEST_FILE // 1_000_000} MB. {_SAVE}")
    try:
        return read_versioned(path, {FORMAT: SavedMarks})
    except (ValueError, RecursionError):
        if b"<html" in path.read_bytes()[:1000].lower():
            raise UserError(f"It is a web page, and marks are not kept in one. {_SAVE}") from None
        raise UserError(f"It is not a file of marks, or it is damaged. {_SAVE}") from None


def read_mark(typed: str, out_of: float) -> float | None:
    """None for an empty box. Raises ValueError. The page's script has the same rule."""
    if not (typed := typed.strip()):
        return None
    if re.fullmatch(r"[0-9]+|[0-9]*[.,][0-9]{1,2}", typed):
        mark = float(typed.replace(",", "."))
        if mark <= out_of:
            return mark
    raise ValueError(typed)
