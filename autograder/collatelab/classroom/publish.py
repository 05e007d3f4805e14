"""Bring the gradebook, autograded/ and feedback/ into line with the records, and say who has what.

Every command that reads a score comes through here, so none can see one that is out of date.
"""

import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from collatelab.classroom import pages
from collatelab.classroom.database import transaction
from collatelab.classroom.deadlines import lateness, shown
from collatelab.classroom.folder import SETTINGS, ClassFolder, write_if_changed
from collatelab.classroom.gradebook import Gradebook
from collatelab.classroom.hand_ins import NBGRADER_FILES, HandIn, by_id, class_list, find_hand_ins
from collatelab.classroom.lms import Student
from collatelab.classroom.receipts import Receipts
from collatelab.classroom.records import Record
from collatelab.classroom.settings import AssignmentSettings
from collatelab.classroom.sheet import Sheet, Standing
from collatelab.classroom.source import QUESTION, write_source


def current_sheet(folder: ClassFolder, assignment: AssignmentSettings) -> Sheet:
    with folder.held():
        return publish(folder, assignment, find_hand_ins(folder, assignment))


def publish(
    folder: ClassFolder, assignment: AssignmentSettings, hand_ins: Mapping[str, HandIn]
) -> Sheet:
    """The caller holds the folder."""
    receipts = Receipts.load(folder, assignment)
    extensions = by_id(folder, assignment, "extensions", assignment.extensions)
    source = write_source(folder, assignment)
    with transaction(folder.gradebook) as db:
        book = Gradebook(db, assignment, source, folder.root.name)
        clerk = _Clerk(folder, assignment, book, receipts, extensions, bool(hand_ins))
        rows = [clerk.standing(s, hand_ins.get(s.id)) for s in class_list(folder, assignment)]
        withdrawn = book.students() - hand_ins.keys()
        for student in withdrawn:
            book.enter(student, None, {})
            book.set_penalty(student, 0)
    warnings = _warnings(folder, assignment, rows, book.due)
    sheet = Sheet(assignment, folder.lesson_for(assignment), rows, receipts.unmatched, warnings)

    for student in withdrawn | {row.student.id for row in rows if row.hand_in and not row.record}:
        _remove_files(folder, assignment, student)
    for row in rows:
        if row.record:
            _write_files(folder, sheet, row)
    return sheet


@dataclass
class _Clerk:
    folder: ClassFolder
    assignment: AssignmentSettings
    book: Gradebook
    receipts: Receipts
    extensions: Mapping[str, datetime]
    is_collected: bool

    def standing(self, student: Student, hand_in: HandIn | None) -> Standing:
        self.book.enrol(student)
        deadline = self.extensions.get(student.id, self.assignment.due)
        row = Standing(student, "missing", deadline=deadline, hand_in=hand_in)
        if hand_in is None:
            return self._absent(row)
        row = self._with_lateness(self._with_marks(row, hand_in), hand_in)
        self.book.set_penalty(student.id, row.penalty)
        return row

    def _absent(self, row: Standing) -> Standing:
        if row.student.id in self.receipts.unfinished:
            return replace(row, status="ungraded", cause="collect was stopped. Run it again")
        if row.student.id in self.receipts.uncertain:
            return replace(row, status="ambiguous", cause="an unmatched file may be theirs")
        if not self.is_collected or self.receipts.unfinished:
            return replace(row, cause="not collected yet")
        if row.deadline and row.deadline > datetime.now(UTC):
            return replace(
                row, cause=f"not due until {shown(row.deadline, self.folder.settings.zone)}"
            )
        earned = 0.0 if self.folder.settings.nothing_sent_is_zero else None
        return replace(row, cause="sent nothing", earned=earned)

    def _with_marks(self, row: Standing, hand_in: HandIn) -> Standing:
        record = Record.load(hand_in)
        if record is None or (stale := record.stale_because(hand_in)):
            row = replace(row, entered=self.book.enter(hand_in.student, hand_in, {}))
            if record is None:
                return replace(row, status="ungraded", cause="it has not been graded yet")
            return replace(row, status="stale", cause=stale)

        result = record.result
        auto = {f"check-{exercise.id}": exercise.score for exercise in result.exercises}
        if result.status == "graded" and record.written == "":
            auto[QUESTION] = 0.0
        entered = self.book.enter(hand_in.student, hand_in, auto)
        row = replace(row, record=record, entered=entered)
        # What the engine could not grade has a score once a person has marked every exercise.
        if result.status != "graded" and any(
            mark.manual is None or mark.from_earlier_work
            for cell, mark in entered.marks.items()
            if cell != QUESTION
        ):
            return replace(row, status=result.status, cause=result.cause)
        earned = sum(mark.points or 0.0 for mark in entered.marks.values())
        return replace(row, status="graded", earned=round(earned, 2))

    def _with_lateness(self, row: Standing, hand_in: HandIn) -> Standing:
        deadline, granted = row.deadline, row.entered.extension
        if deadline and self.assignment.due:
            deadline = max(deadline, self.assignment.due + granted)
        late = lateness(
            self.folder.settings.late,
            deadline,
            hand_in.time,
            marked_late=hand_in.receipt.late,
            extended=bool(granted) or hand_in.student in self.extensions,
            zone=self.folder.settings.zone,
        )
        return replace(row, deadline=deadline, lateness=late)


def _warnings(
    folder: ClassFolder, assignment: AssignmentSettings, rows: list[Standing], due: datetime | None
) -> list[str]:
    found, policy = [], folder.settings.late
    if due != assignment.due:
        found.append(f"The due date was changed in nbgrader, but only that in {SETTINGS} counts.")
    if not policy.flat_percent and not policy.percent_per_day:
        return found
    hand_ins = [row.hand_in for row in rows if row.hand_in]
    if any(row.hand_in and row.hand_in.time and not row.deadline for row in rows):
        found.append(f"{SETTINGS} has a late penalty, but no due date for {assignment.name}.")
    if untimed := [h.student for h in hand_ins if not h.time and h.receipt.late is None]:
        who = "anyone" if len(untimed) == len(hand_ins) else ", ".join(untimed)
        found.append(
            f"No time of handing in is known for {who}, so no late penalty applies. "
            "A Moodle download needs --worksheet for that."
        )
    return found


def _write_files(folder: ClassFolder, sheet: Sheet, row: Standing) -> None:
    name = sheet.assignment.name
    submitted, autograded, feedback = (
        folder.place(step, sheet.assignment, row.student.id)
        for step in ("submitted", "autograded", "feedback")
    )
    write_if_changed(autograded / f"{name}.ipynb", json.dumps(pages.marking_notebook(sheet, row)))
    write_if_changed(feedback / f"{name}.html", pages.feedback_page(sheet, row))
    # formgrader and release_feedback tell attempts apart by these.
    for file in NBGRADER_FILES:
        for place in (autograded, feedback):
            if (submitted / file).is_file():
                text = (submitted / file).read_text(encoding="utf-8", errors="replace")
                write_if_changed(place / file, text)
            else:
                (place / file).unlink(missing_ok=True)


def _remove_files(folder: ClassFolder, assignment: AssignmentSettings, student: str) -> None:
    for step, suffix in (("autograded", "ipynb"), ("feedback", "html")):
        place = folder.place(step, assignment, student)
        for file in (f"{assignment.name}.{suffix}", *NBGRADER_FILES):
            (place / file).unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # anything else in it is not ours
            place.rmdir()
