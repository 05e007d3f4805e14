"""What each student has in submitted/ at this moment."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache

from collatelab.classroom.filing import file_downloads
from collatelab.classroom.folder import ROSTER, SETTINGS, ClassFolder
from collatelab.classroom.identity import enrolments
from collatelab.classroom.lms import Student
from collatelab.classroom.lms.student import students_named
from collatelab.classroom.receipts import Receipt, Receipts
from collatelab.classroom.settings import AssignmentSettings, settings_file
from collatelab.classroom.submitted import NBGRADER_FILES, digest_of, read_timestamp
from collatelab.classroom.validation import nearest
from collatelab.core.errors import UserError
from collatelab.course import catalog
from collatelab.course.assignment import Assignment
from collatelab.grading.store import Inputs, exercise_inputs
from collatelab.notebook import limits
from collatelab.notebook.model import Submission, Unreadable
from collatelab.notebook.submission.choose import Flagged, Work, choose
from collatelab.notebook.submission.entry import Entry
from collatelab.notebook.submission.read import read_entries
from collatelab.notebook.submission.tree import folder_entries


@dataclass(frozen=True)
class HandIn:
    student: str
    assignment: Assignment
    entries: list[Entry]
    receipt: Receipt
    timestamp: datetime | None  # nbgrader's
    time: datetime | None  # the same, unless the settings give another
    inputs: Inputs

    @property
    def group(self) -> str:
        """Empty for one who worked alone. Each member has a copy of the group's work."""
        return self.receipt.group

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
    """The caller holds the folder."""
    file_downloads(folder, settings)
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
    known = enrolments(folder.root) if others else {}
    left = [known[each].student if each in known else Student(each) for each in others]
    return sorted([*folder.roster, *left], key=lambda student: student.id)


def by_id(
    folder: ClassFolder, settings: AssignmentSettings, section: str, times: Mapping[str, datetime]
) -> dict[str, datetime]:
    """A time for one member of a group holds for those who have none of their own."""
    if not times:
        return {}
    students, found = class_list(folder, settings), {}
    for name, time in times.items():
        if len(ids := students_named(name, students)) == 1:
            found[ids[0]] = time
        elif folder.roster:
            advice = "" if ids else nearest(name, [student.id for student in students])
            problem = f"names {len(ids) or 'no'} students. {advice or f'Use an id from {ROSTER}'}"
            file = settings_file(folder.root / SETTINGS)
            if settings.times and name not in file.text:
                raise UserError(f"{settings.times}: {name!r} {problem}.")
            raise file.fault(["assignments", settings.name, section, name], problem)
    receipts = Receipts.load(folder, settings).by_student
    teams = {student: receipt.group for student, receipt in receipts.items() if receipt.group}
    latest = {
        teams[s]: found[s] for s in sorted(teams.keys() & found.keys(), key=found.__getitem__)
    }
    return {student: latest[team] for student, team in teams.items() if team in latest} | found


def _content(entry: Entry) -> bytes:
    try:
        return entry.read(limits.ZIP_BYTES)
    except limits.Refused as refusal:
        return str(refusal).encode()
