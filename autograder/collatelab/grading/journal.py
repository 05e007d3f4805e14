"""Keep each result as soon as it exists, so that a rerun grades only what has changed."""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from collatelab.core.errors import UserError
from collatelab.core.files import DRAFTS, write_whole
from collatelab.core.result import SubmissionResult
from collatelab.grading.options import Options
from collatelab.notebook.submission.choose import Work

FORMAT = 1


@dataclass(frozen=True)
class Graded:
    result: SubmissionResult
    isolation: str | None = None  # None when nothing was run


def identity(work: Work, key: str, options: Options) -> str:
    """A digest of everything that the result depends on."""
    files = {name: hashlib.sha256(data).hexdigest() for name, data in work.attachments.items()}
    settings = [options.seed, float(options.timeout), options.sandbox]
    parts = [
        work.student,
        work.lesson.name,
        asdict(work.document),
        work.notes,
        files,
        key,
        settings,
    ]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Journal:
    folder: Path

    def get(self, identity: str) -> Graded | None:
        try:
            stored = json.loads((self.folder / f"{identity}.json").read_bytes())
            return Graded(SubmissionResult.from_dict(stored["result"]), stored["isolation"])
        except (OSError, ValueError, KeyError, TypeError):
            return None  # grading it again loses nothing

    def put(self, identity: str, graded: Graded) -> None:
        if graded.result.status == "graded":  # the grader's own faults deserve another try
            text = json.dumps({"format": FORMAT, **asdict(graded)})
            write_whole(self.folder / f"{identity}.json", text)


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
