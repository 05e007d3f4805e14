"""What each student has in submitted/ at this moment."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from collatelab.classroom.folder import ROSTER, SETTINGS, ClassFolder
from collatelab.classroom.lms import Student
from collatelab.classroom.lms.times import parse_time
from collatelab.classroom.receipts import Receipt, Receipts
from collatelab.classroom.settings import AssignmentSettings
from collatelab.core.errors import UserError
from collatelab.course.assignment import Assignment
from collatelab.notebook import limits
from collatelab.notebook.model import Submission, Unreadable
from collatelab.notebook.submission.entry import Entry
from collatelab.notebook.submission.read import read_entries
from collatelab.notebook.submission.tree import folder_entries

TIMESTAMP = "timestamp.txt"
# nbgrader keeps these beside a student's files.
NBGRADER_FILES = (TIMESTAMP, "submission_secret.txt")


@dataclass(frozen=True)
class HandIn:
    student: str
    lesson: Assignment
    entries: list[Entry]
    receipt: Receipt
    timestamp: datetime | None  # nbgrader's
    time: datetime | None  # the same, unless the settings give another
    digest: str  # of the files
    key: str  # of the lesson, its key, the engine and the seed
    record: Path

    def read(self) -> Submission:
        found = read_entries(self.student, self.entries, f"{self.student}/")
        refused = [Unreadable(file, cause) for file, cause in self.receipt.refused.items()]
        others = found.unreadable if self.entries or not refused else ()
        return replace(found, unreadable=(*refused, *others))


def find_hand_ins(folder: ClassFolder, assignment: AssignmentSettings) -> dict[str, HandIn]:
    receipts = Receipts.load(folder, assignment)
    times = by_id(folder, assignment, "handed_in", assignment.handed_in)

    @cache
    def key(lesson: Assignment) -> str:
        return hashlib.sha256(f"{lesson.fingerprint()} {folder.settings.seed}".encode()).hexdigest()

    found = {}
    for student in folder.senders(assignment):
        if student in receipts.unfinished:
            continue
        place = folder.place("submitted", assignment, student)
        entries = [entry for entry in folder_entries(place) if entry.path not in NBGRADER_FILES]
        receipt = receipts.by_student.get(student, Receipt())
        digest = digest_of({e.path: _content(e) for e in entries}, receipt.refused)
        lesson = folder.lesson_for(assignment, student)
        timestamp = read_timestamp(place)
        time = times.get(student, timestamp)
        record = folder.records(assignment) / "results" / f"{student}.json"
        found[student] = HandIn(
            student, lesson, entries, receipt, timestamp, time, digest, key(lesson), record
        )
    return found


def class_list(folder: ClassFolder, assignment: AssignmentSettings) -> list[Student]:
    """The roster, and anyone else who has a folder in submitted/."""
    others = set(folder.senders(assignment)) - {student.id for student in folder.roster}
    return sorted([*folder.roster, *map(Student, others)], key=lambda student: student.id)


def by_id(
    folder: ClassFolder, assignment: AssignmentSettings, section: str, times: Mapping[str, datetime]
) -> dict[str, datetime]:
    """The settings may name a student by id, username, email or number."""
    students = class_list(folder, assignment) if times else []
    found = {}
    for name, time in times.items():
        ids = [s.id for s in students if s.id == name]
        ids = ids or [s.id for s in students if name.strip().casefold() in s.aliases]
        if len(ids) == 1:
            found[ids[0]] = time
        elif folder.roster:
            raise UserError(
                f"{folder.root / SETTINGS}: [assignments.{assignment.name}.{section}] has "
                f"{name!r}, which names {len(ids) or 'no'} students. Use an id from {ROSTER}."
            )
    return found


def digest_of(files: Mapping[str, bytes], refused: Mapping[str, str]) -> str:
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    return hashlib.sha256(json.dumps([hashes, refused], sort_keys=True).encode()).hexdigest()


def read_timestamp(place: Path) -> datetime | None:
    path = place / TIMESTAMP
    text = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    return parse_time(text.strip(), UTC)


def timestamp_text(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f} UTC"


def _content(entry: Entry) -> bytes:
    try:
        return entry.read(limits.ZIP_BYTES)
    except limits.Refused as refusal:
        return str(refusal).encode()
