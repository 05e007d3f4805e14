"""What each student has in submitted/ at this moment."""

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
from collatelab.course import catalog
from collatelab.course.assignment import Assignment
from collatelab.course.fingerprints import digest
from collatelab.grading.store import Inputs, exercise_inputs
from collatelab.notebook import limits
from collatelab.notebook.model import Submission, Unreadable
from collatelab.notebook.submission.choose import Flagged, Work, choose
from collatelab.notebook.submission.entry import Entry
from collatelab.notebook.submission.read import read_entries
from collatelab.notebook.submission.tree import folder_entries

TIMESTAMP = "timestamp.txt"
# nbgrader keeps these beside a student's files.
NBGRADER_FILES = (TIMESTAMP, "submission_secret.txt")


@dataclass(frozen=True)
class HandIn:
    student: str
    assignment: Assignment
    entries: list[Entry]
    receipt: Receipt
    timestamp: datetime | None  # nbgrader's
    time: datetime | None  # the same, unless the settings give another
    inputs: Inputs

    def choose(self) -> Work | Flagged:
        # The student's own assignment stands in for the catalogue's of that name.
        others = [each for each in catalog.lessons().values() if each.name != self.assignment.name]
        return choose(self._read(), others, self.assignment)[0]

    def _read(self) -> Submission:
        found = read_entries(self.student, self.entries, f"{self.student}/")
        refused = [Unreadable(file, cause) for file, cause in self.receipt.refused.items()]
        others = found.unreadable if self.entries or not refused else ()
        return replace(found, unreadable=(*refused, *others))


def find_hand_ins(folder: ClassFolder, settings: AssignmentSettings) -> dict[str, HandIn]:
    receipts = Receipts.load(folder, settings)
    times = by_id(folder, settings, "handed_in", settings.handed_in)
    inputs_of = cache(exercise_inputs)
    found = {}
    for student in folder.senders(settings):
        if student in receipts.unfinished:
            continue
        place = folder.place("submitted", settings, student)
        entries = [entry for entry in folder_entries(place) if entry.path not in NBGRADER_FILES]
        receipt = receipts.by_student.get(student, Receipt())
        files = digest_of({e.path: _content(e) for e in entries}, receipt.refused)
        assignment = folder.assignment_for(settings, student)
        timestamp = read_timestamp(place)
        time = times.get(student, timestamp)
        inputs = Inputs(files, inputs_of(assignment, folder.settings.seed))
        found[student] = HandIn(student, assignment, entries, receipt, timestamp, time, inputs)
    return found


def class_list(folder: ClassFolder, settings: AssignmentSettings) -> list[Student]:
    """The roster, and anyone else who has a folder in submitted/."""
    others = set(folder.senders(settings)) - {student.id for student in folder.roster}
    return sorted([*folder.roster, *map(Student, others)], key=lambda student: student.id)


def by_id(
    folder: ClassFolder, settings: AssignmentSettings, section: str, times: Mapping[str, datetime]
) -> dict[str, datetime]:
    """The settings may name a student by id, username, email or number."""
    students = class_list(folder, settings) if times else []
    found = {}
    for name, time in times.items():
        ids = [s.id for s in students if s.id == name]
        ids = ids or [s.id for s in students if name.strip().casefold() in s.aliases]
        if len(ids) == 1:
            found[ids[0]] = time
        elif folder.roster:
            raise UserError(
                f"{folder.root / SETTINGS}: [assignments.{settings.name}.{section}] has "
                f"{name!r}, which names {len(ids) or 'no'} students. Use an id from {ROSTER}."
            )
    return found


def digest_of(files: Mapping[str, bytes], refused: Mapping[str, str]) -> str:
    return digest([dict(files), dict(refused)])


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
