"""Moodle's download: `Full Name_n_assignsubmission_file`, as a folder or as a prefix."""

import re
from collections.abc import Sequence
from datetime import tzinfo

from collatelab.classroom.lms.attempt import Attempt, Sender
from collatelab.classroom.lms.export import Export, last_modified_columns
from collatelab.classroom.lms.student import Student, names_differ
from collatelab.classroom.lms.table import Row
from collatelab.classroom.lms.times import parse_time
from collatelab.core.errors import UserError
from collatelab.notebook.submission.entry import Entry

_NAME = re.compile(
    r"(?:[^/]*/)*?(?P<name>[^/]*?)_(?P<number>\d+)_assignsubmission_(?P<plugin>[a-z]+)"
    r"(?:_?/|_)(?P<file>.+)"
)
_ADVICE = "Give this assignment's grading worksheet, which says who each participant is."


def recognises(files: Sequence[Entry]) -> bool:
    return 2 * sum(bool(_NAME.fullmatch(entry.path)) for entry in files) > len(files)


def senders(files: Sequence[Entry], worksheet: Export | None, zone: tzinfo) -> list[Sender]:
    found: dict[str, Sender] = {}
    for entry in files:
        if not (name := _NAME.fullmatch(entry.path)):
            continue
        upload_name = f"{name['name']}_{name['number']}_assignsubmission_file_/feedback.html"
        attempt = Attempt(text_only=True, upload_name=upload_name)
        new = Sender(Student("", name["name"]), [attempt], advice="" if worksheet else _ADVICE)
        sender = found.setdefault(name["number"], new)
        sender.files.append(entry.path)
        sender.attempts[0].entries.append(entry.at(*name["file"].split("/")))
        sender.attempts[0].text_only &= name["plugin"] != "file"
    if worksheet:
        _apply_worksheet(worksheet, found, zone)
    return list(found.values())


def _apply_worksheet(worksheet: Export, found: dict[str, Sender], zone: tzinfo) -> None:
    file = worksheet.table.file
    if worksheet.kind != "moodle":
        raise UserError(f"{file} is not a Moodle grading worksheet. {_ADVICE}")
    rows = {worksheet.participant(row): row for row in worksheet.people}
    wrong = f"{file} is the worksheet of another assignment"
    if rows.keys().isdisjoint(found):
        raise UserError(f"{wrong}: none of its participant numbers is in the download.")
    for number, row in rows.items():
        person = worksheet.people[row]
        if number not in found:
            # Listed with no files, so that nobody who shares the name is taken for them.
            status = row[worksheet.column("status")]
            advice = "The worksheet shows a submission, but the download has no file of theirs."
            found[number] = Sender(person, advice=advice if status.startswith("Submitted") else "")
            continue
        sender = found[number]
        anonymous = sender.person.name.casefold().startswith("participant")
        if not anonymous and names_differ(_with_group_apart(sender.person.name), person.name):
            raise UserError(
                f"{wrong}: participant {number} is {person.name} there, "
                f"and {sender.person.name} in the download."
            )
        sender.person = person
        _set_time(worksheet, row, sender.attempts[0], zone)
    for number in found.keys() - rows.keys():
        found[number].attempts[0].notes.append("Not in the worksheet, so the time is unknown.")


def _with_group_apart(name: str) -> str:
    """Group submissions are named `Group-Full Name`; either reading of a hyphen will do."""
    return f"{name} {name.replace('-', ' ')}"


def _set_time(worksheet: Export, row: Row, attempt: Attempt, zone: tzinfo) -> None:
    column = worksheet.column("lastmodifiedsubmission")
    if column is None:
        column = next(iter(last_modified_columns(worksheet.table.header.values)), None)
    attempt.submitted = parse_time(row[column], zone)
    if attempt.submitted is None:
        attempt.notes.append(
            f"The time is unknown: line {row.line} of the worksheet gives {row[column]!r}. "
            "Use the worksheet as Moodle wrote it: a spreadsheet may shorten a date until its day, "
            "month and year cannot be told apart."
        )
    if row[worksheet.column("status")].startswith("Draft"):
        attempt.notes.append("Moodle has this as a draft that was never submitted.")
