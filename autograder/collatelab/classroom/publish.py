"""Bring the gradebook, autograded/ and feedback/ into line with the results, and say who has what.

Every command that reads a score comes through here, so none can see one that is out of date.
What an outdated result put in those three places stays there until it has a replacement.
"""

import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property

from collatelab.classroom import pages
from collatelab.classroom.access import held
from collatelab.classroom.cautions import unequal_groups, unknown_names, unlisted_assignments
from collatelab.classroom.database import transaction
from collatelab.classroom.deadlines import shown
from collatelab.classroom.folder import SETTINGS, ClassFolder, write_if_changed
from collatelab.classroom.gradebook import Gradebook
from collatelab.classroom.group_marks import share_written_marks
from collatelab.classroom.hand_ins import HandIn, by_id, class_list, find_hand_ins
from collatelab.classroom.late_work import LateRules
from collatelab.classroom.lms import Student
from collatelab.classroom.policy import under_policy
from collatelab.classroom.receipts import Receipts
from collatelab.classroom.rescoring import Rescoring, Scored
from collatelab.classroom.scoring import automatic_scores, parts_of
from collatelab.classroom.settings import AssignmentSettings
from collatelab.classroom.sheet import MAY_OWN_A_FILE, Sheet, SheetRow
from collatelab.classroom.source import write_source
from collatelab.classroom.submitted import NBGRADER_FILES
from collatelab.course.fingerprints import digest
from collatelab.grading.store import StoredResult


def current_sheet(folder: ClassFolder, settings: AssignmentSettings) -> Sheet:
    with held(folder):
        return publish(folder, settings, find_hand_ins(folder, settings))


def publish(
    folder: ClassFolder, settings: AssignmentSettings, hand_ins: Mapping[str, HandIn]
) -> Sheet:
    """The caller holds the folder."""
    receipts = Receipts.load(folder, settings)
    source = write_source(folder, settings)
    with transaction(folder.gradebook) as db:
        book = Gradebook(db, settings, source, folder.root.name)
        share_written_marks(db, book.id, hand_ins)
        late_rules = LateRules.of(folder, settings, db)
        builder = _RowBuilder(folder, settings, book, receipts, late_rules, bool(hand_ins))
        rows = [builder.row(s, hand_ins.get(s.id)) for s in class_list(folder, settings)]
        withdrawn = book.students() - hand_ins.keys() - set(receipts.unfinished)
        for student in withdrawn:
            book.enter(student, None, {})
            book.set_penalty(student, 0)
    warnings = _warnings(folder, settings, rows, book.due)
    scored = {row.student.id: _scored(settings, row) for row in rows if row.status == "graded"}
    parts = {row.student.id: row.parts for row in rows if row.status == "graded"}
    rescoring = Rescoring.noted(folder.records(settings) / "scores.json", scored, parts)
    assignment = folder.assignment_for(settings)
    sheet = Sheet(settings, assignment, rows, receipts.unmatched, warnings, rescoring)

    for student in withdrawn:
        _remove_files(folder, settings, student)
    for row in rows:
        if _is_final(row):
            _write_files(folder, sheet, row)
    return sheet


def _is_final(row: SheetRow) -> bool:
    """Whether it may replace what an earlier result left. A failure of the grader's may not."""
    return row.stored is not None and (row.stored.earlier is None or row.status == "graded")


def _scored(settings: AssignmentSettings, row: SheetRow) -> Scored:
    assert row.hand_in is not None
    work = [row.hand_in.inputs.submission, sorted(row.hand_in.assignment.points)]
    policy = [
        *(settings.credit, settings.mistakes, vars(settings.late), vars(row.slip_days)),
        *(str(row.deadline), str(row.hand_in.time)),
        {part.name: float(part.mark.out_of) for part in row.parts},
    ]
    automatic = {part.name: part.mark.auto for part in row.parts}
    points = {part.name: part.points or 0.0 for part in row.parts}
    return Scored(digest(work), digest(policy), automatic, points, row.lateness.percent)


@dataclass
class _RowBuilder:
    folder: ClassFolder
    settings: AssignmentSettings
    book: Gradebook
    receipts: Receipts
    late_rules: LateRules
    is_collected: bool

    def row(self, student: Student, hand_in: HandIn | None) -> SheetRow:
        self.book.enrol(student)
        deadline, end = self.late_rules.deadline(student.id), self.late_rules.open_until(student.id)
        row = SheetRow(student, "missing", deadline=deadline, hand_in=hand_in, open_until=end)
        if hand_in is None:
            return self._absent(row)
        late, slip_days = self.late_rules.apply(student.id, hand_in.time, hand_in.receipt.late)
        row = replace(self._with_marks(row, hand_in), lateness=late, slip_days=slip_days)
        if _is_final(row):
            self.book.set_penalty(student.id, row.penalty)
        return row

    @cached_property
    def _timed(self) -> Mapping[str, datetime]:
        return by_id(self.folder, self.settings, "handed_in", self.settings.handed_in)

    def _absent(self, row: SheetRow) -> SheetRow:
        if row.student.id in self.receipts.unfinished:
            return replace(row, status="ungraded", cause="collect was stopped. Run it again")
        if row.student.id in self.receipts.uncertain:
            return replace(row, status="ambiguous", cause=MAY_OWN_A_FILE)
        if not self.is_collected or self.receipts.unfinished:
            return replace(row, cause="not collected yet")
        if row.student.id in self._timed:
            cause = "a time of handing in is given, but no file has arrived"
            return replace(row, status="ambiguous", cause=cause)
        for words, end in ("not due", row.deadline), ("has slip days to spend", row.open_until):
            if end and end > datetime.now(UTC):
                return replace(row, cause=f"{words} until {shown(end, self.folder.settings.zone)}")
        earned = 0.0 if self.folder.settings.nothing_sent_is_zero else None
        return replace(row, cause="sent nothing", earned=earned)

    def _with_marks(self, row: SheetRow, hand_in: HandIn) -> SheetRow:
        stored = self._stored(hand_in)
        if stored is None or (stale := stored.stale_because(hand_in.inputs)):
            self.book.enter(hand_in.student, hand_in, None)
            if stored is None:
                return replace(row, status="ungraded", cause="it has not been graded yet")
            return replace(row, status="stale", cause=stale)

        result, auto = stored.result, automatic_scores(stored)
        entered = self.book.enter(hand_in.student, hand_in, None if stored.earlier else auto)
        parts = parts_of(hand_in.assignment, stored, entered)
        row = replace(row, stored=stored, parts=parts, is_flagged=entered.flagged)
        # What the engine could not grade has a score once a person has marked every exercise.
        marks = [part.mark for part in parts if not part.is_question]
        is_marked = all(mark.manual is not None and not mark.from_earlier_work for mark in marks)
        if result.status != "graded" and not is_marked:
            return replace(row, status=result.status, cause=result.cause)
        if stored.earlier:  # the marks by hand are its replacement
            self.book.enter(hand_in.student, hand_in, auto)
        earned = sum(part.points or 0.0 for part in parts)
        return replace(row, status="graded", earned=round(earned, 2))

    def _stored(self, hand_in: HandIn) -> StoredResult | None:
        """A regrade that failed takes nothing from a result that is still current."""
        stored = self.folder.results(self.settings).get(hand_in.student)
        if stored and stored.earlier and not stored.earlier.stale_because(hand_in.inputs):
            stored = stored.earlier
        policy = hand_in.assignment, self.settings.credit, self.settings.mistakes
        return stored and replace(stored, result=under_policy(stored.result, *policy))


def _warnings(
    folder: ClassFolder, settings: AssignmentSettings, rows: list[SheetRow], due: datetime | None
) -> list[str]:
    found, policy = [*unknown_names(settings, rows), *unequal_groups(rows)], settings.late
    found += unlisted_assignments(folder)
    if due != settings.due:
        found.append(f"The due date was changed in nbgrader, but only that in {SETTINGS} counts.")
    if not policy.flat_percent and not policy.percent_per_day:
        return found
    hand_ins = [row.hand_in for row in rows if row.hand_in]
    if any(row.hand_in and row.hand_in.time and not row.deadline for row in rows):
        found.append(f"{SETTINGS} has a late penalty, but no due date for {settings.name}.")
    if untimed := [h.student for h in hand_ins if not h.time and h.receipt.late is None]:
        who = "anyone" if len(untimed) == len(hand_ins) else ", ".join(untimed)
        found.append(
            f"No time of handing in is known for {who}, so no late penalty applies. "
            "A Moodle download needs --worksheet for that."
        )
        found.append(f"A time can also be given as handed_in, in {SETTINGS}.")
    return found


def _write_files(folder: ClassFolder, sheet: Sheet, row: SheetRow) -> None:
    name = sheet.settings.name
    submitted, autograded, feedback = (
        folder.place(step, sheet.settings, row.student.id)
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


def _remove_files(folder: ClassFolder, settings: AssignmentSettings, student: str) -> None:
    for step, suffix in (("autograded", "ipynb"), ("feedback", "html")):
        place = folder.place(step, settings, student)
        for file in (f"{settings.name}.{suffix}", *NBGRADER_FILES):
            (place / file).unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # anything else in it is not ours
            place.rmdir()
