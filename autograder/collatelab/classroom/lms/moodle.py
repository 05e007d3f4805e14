"""Moodle's download: `Full Name_n_assignsubmission_file`, as a folder or as a prefix.

Since Moodle 4.1 a group's work has the group's name and number. Under anonymous marking every
name is the word for "Participant".
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import tzinfo

from collatelab.classroom.lms.attempt import Attempt, Sender
from collatelab.classroom.lms.export import Export, anonymous_id, bare
from collatelab.classroom.lms.student import Student, match, names_differ
from collatelab.classroom.lms.table import Row
from collatelab.classroom.lms.times import parse_time
from collatelab.classroom.lms.worksheet import is_draft, shows_work, submitted_text
from collatelab.core.errors import UserError
from collatelab.notebook.submission.entry import Entry

# Those who are in no group share a folder with no number.
_NAME = re.compile(
    r"(?:[^/]*/)*?(?P<name>[^/]*?)(?:_(?P<number>\d+))?_assignsubmission_(?P<plugin>[a-z]+)"
    r"(?:_?/|_)(?P<file>.+)"
)
_ADVICE = "Give this assignment's grading worksheet, which says who each participant is."
_NO_FILE = "The worksheet shows a submission, but the download has no file of theirs."


def recognises(files: Sequence[Entry]) -> bool:
    return 2 * sum(bool(_NAME.fullmatch(entry.path)) for entry in files) > len(files)


def senders(
    files: Sequence[Entry], roster: Sequence[Student], worksheet: Export | None, zone: tzinfo
) -> list[Sender]:
    found: dict[str, Sender] = {}
    for entry in files:
        if not (parts := _NAME.fullmatch(entry.path)):
            continue
        name, number = parts["name"], parts["number"] or ""
        attempt = Attempt(text_only=True, upload_name=_upload_name(name, number))
        new = Sender(Student("", name), [attempt], key=f"moodle:{number}", title=name)
        new.advice = "" if worksheet else _ADVICE
        sender = found.setdefault(number, new)
        sender.files.append(entry.path)
        sender.attempts[0].entries.append(entry.at(*parts["file"].split("/")))
        sender.attempts[0].text_only &= parts["plugin"] != "file"
    if worksheet is None:
        if _looks_anonymous(list(found.values()), roster):
            for number, sender in found.items():
                sender.anonymous_id = anonymous_id(number)
        return list(found.values())
    if worksheet.kind != "moodle":
        raise UserError(f"{worksheet.table.file} is not a Moodle grading worksheet. {_ADVICE}")
    teams = _teams(worksheet, {bare(sender.title) for sender in found.values()})
    if teams:
        without_files = _apply_teams(worksheet, teams, found, zone)
    else:
        without_files = _apply_participants(worksheet, found, zone)
    # Listed with no files, so that nobody who shares the name is taken for them.
    return [*found.values(), *(_listed(worksheet, row, bool(teams)) for row in without_files)]


def _upload_name(name: str, number: str) -> str:
    return f"{name}_{number}_assignsubmission_file_/feedback.html" if number else ""


def _looks_anonymous(found: Sequence[Sender], roster: Sequence[Student]) -> bool:
    """In any language: one word, which is nobody's name, stands for everyone."""
    name, *others = {sender.title for sender in found}
    if others or " " in name or match(roster, {0: Student("", name)})[0].candidates:
        return False
    return len(found) > 1 or bare(name) == "participant"


def _teams(worksheet: Export, names: set[str]) -> dict[str, list[Row]]:
    """Each group's rows, if the download's folders are named after groups."""
    for column in range(len(worksheet.table.header.values)):
        rows = defaultdict(list)
        for row in worksheet.people:
            rows[bare(row[column])].append(row)
        if column not in worksheet.fields.values() and (names - {""}) & rows.keys():
            return rows
    return {}


def _apply_teams(
    worksheet: Export, teams: dict[str, list[Row]], found: dict[str, Sender], zone: tzinfo
) -> list[Row]:
    names = [bare(sender.title) for sender in found.values()]
    placed = set()
    for name, sender in zip(names, found.values()):
        if name not in teams or names.count(name) > 1:
            sender.advice = "The worksheet does not have exactly one group of that name."
            sender.may_be_group = True
            continue
        sender.members = [worksheet.person(row) for row in teams[name]]
        _set_time(worksheet, teams[name][0], sender.attempts[0], zone)
        placed.update(teams[name])
    return [row for row in worksheet.people if row not in placed]


def _apply_participants(worksheet: Export, found: dict[str, Sender], zone: tzinfo) -> list[Row]:
    rows = {worksheet.participant(row): row for row in worksheet.people}
    wrong = f"{worksheet.table.file} is the worksheet of another assignment"
    if rows.keys().isdisjoint(found):
        raise UserError(f"{wrong}: none of its participant numbers is in the download.")
    for number, sender in found.items():
        if number not in rows:
            sender.attempts[0].notes.append("Not in the worksheet, so the time is unknown.")
            continue
        row = rows[number]
        person, word = worksheet.people[row], row[worksheet.fields["participant"]][: -len(number)]
        is_hidden = bare(sender.title).endswith((bare(word) or "participant", "participant"))
        if not is_hidden and names_differ(_with_group_apart(sender.title), person.name):
            raise UserError(
                f"{wrong}: participant {number} is {person.name} there, "
                f"and {sender.title} in the download."
            )
        if person.label:
            sender.person = person
        elif is_hidden:
            sender.anonymous_id = anonymous_id(number)
        _set_time(worksheet, row, sender.attempts[0], zone)
    return [row for number, row in rows.items() if number not in found]


def _listed(worksheet: Export, row: Row, is_by_group: bool) -> Sender:
    person, number = worksheet.person(row), worksheet.participant(row)
    sender = Sender(person, key=f"moodle{' member' * is_by_group}:{number}")
    sender.advice = _NO_FILE if shows_work(worksheet, row) else ""
    if not is_by_group:
        sender.upload_name = _upload_name(re.sub(r"[\W_]+", " ", person.name).strip(), number)
    return sender


def _with_group_apart(name: str) -> str:
    """Before 4.1 a group's work is named `Group-Full Name`; either reading of a hyphen will do."""
    return f"{name} {name.replace('-', ' ')}"


def _set_time(worksheet: Export, row: Row, attempt: Attempt, zone: tzinfo) -> None:
    printed = submitted_text(worksheet, row)
    attempt.submitted = parse_time(printed, zone)
    if attempt.submitted is None:
        attempt.notes.append(
            f"The time is unknown: line {row.line} of the worksheet gives {printed!r}. "
            "Use the worksheet as Moodle wrote it: a spreadsheet may shorten a date until its day, "
            "month and year cannot be told apart."
        )
    if is_draft(worksheet, row):
        attempt.notes.append("Moodle has this as a draft that was never submitted.")
