"""One grader at a time in a folder."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from collatelab.core.errors import UserError
from collatelab.core.files import DRAFTS


@contextlib.contextmanager
def only_grader(folder: Path) -> Iterator[None]:
    """Hold a folder against a second grader. The lock ends with the process, however that ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise UserError(f"Another grader is at work in {folder}. Wait for it to finish.") from None
    try:
        for draft in [*folder.glob(DRAFTS), *folder.glob(f"*/{DRAFTS}")]:
            draft.unlink()  # left by a grader that was killed
        yield
    finally:
        lock.release()
