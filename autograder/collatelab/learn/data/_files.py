"""Finding and reading the files in the datasets folder."""

from functools import cache
from pathlib import Path

from collatelab.core import paths
from collatelab.core.errors import UserError


def locate(relative: str) -> Path:
    """The full path of a shipped file or folder, which must exist."""
    path = paths.DATASETS / relative
    if not path.exists():
        raise UserError(
            f"The course's data is incomplete: {path} is missing. Copy the folder "
            f"datasets/{relative.split('/')[0]} again from the course or from your handout."
        )
    return path


@cache
def read_table(path: Path) -> tuple[tuple[str, ...], ...]:
    """The rows of a tab-separated file, without its header."""
    lines = path.read_text(encoding="utf-8").splitlines()
    return tuple(tuple(line.split("\t")) for line in lines[1:])
