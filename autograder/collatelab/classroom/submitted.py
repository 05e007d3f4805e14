"""A student's folder in submitted/: filling it, shelving it, and handing it to its true owner."""

import contextlib
import shutil
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from collatelab.classroom.database import transaction
from collatelab.classroom.folder import ClassFolder
from collatelab.classroom.lms.times import parse_time
from collatelab.classroom.settings import AssignmentSettings
from collatelab.course.fingerprints import digest

TIMESTAMP = "timestamp.txt"
# nbgrader keeps these beside a student's files.
NBGRADER_FILES = (TIMESTAMP, "submission_secret.txt")


def digest_of(files: Mapping[str, bytes], refused: Mapping[str, str]) -> str:
    return digest([dict(files), dict(refused)])


def read_timestamp(place: Path) -> datetime | None:
    path = place / TIMESTAMP
    text = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    return parse_time(text.strip(), UTC)


def timestamp_text(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f} UTC"


def put(
    folder: ClassFolder, settings: AssignmentSettings, student: str, files: Mapping[str, bytes]
) -> None:
    draft = folder.records(settings) / "incoming"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    for name, data in files.items():
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).write_bytes(data)
    shelve(folder, settings, student)
    _move(draft, folder.place("submitted", settings, student))


def shelve(folder: ClassFolder, settings: AssignmentSettings, student: str) -> None:
    place, shelf = (folder.place(step, settings, student) for step in ("submitted", "replaced"))
    if place.exists():
        taken = [int(path.name) for path in shelf.glob("*") if path.name.isdecimal()]
        _move(place, shelf / str(max(taken, default=0) + 1))


def hand_over(folder: ClassFolder, settings: AssignmentSettings, old: str, new: str) -> None:
    """With its result and its marks. The files go last, so that a stopped move is done again."""
    with transaction(folder.gradebook) as db:
        for assignment in db.rows("assignment", name=settings.name):
            where = {"assignment_id": assignment["id"]}
            if not db.rows("submitted_assignment", student_id=new, **where):
                for row in db.rows("submitted_assignment", student_id=old, **where):
                    db.ensure("student", {"id": new})
                    db.update("submitted_assignment", row, student_id=new)
        is_enrolled = any(student.id == old for student in folder.roster)
        if not is_enrolled and not db.rows("submitted_assignment", student_id=old):
            db.delete("student", old)
    results = folder.results(settings).folder
    if (results / f"{old}.json").exists():
        (results / f"{old}.json").replace(results / f"{new}.json")
    for step in ("autograded", "feedback", "submitted"):
        source, target = folder.place(step, settings, old), folder.place(step, settings, new)
        if source.exists() and not target.exists():
            _move(source, target)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)
    with contextlib.suppress(OSError):  # it may hold other assignments
        source.parent.rmdir()
