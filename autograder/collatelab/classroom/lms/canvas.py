"""Canvas's download: `lastfirst[_LATE]_userid_attachmentid_file`, the latest attempt only."""

import re
from collections.abc import Sequence
from dataclasses import replace

from collatelab.classroom.lms.attempt import Attempt, Sender
from collatelab.classroom.lms.export import Export
from collatelab.classroom.lms.student import Student, names_differ
from collatelab.notebook.submission.entry import Entry

_NAME = re.compile(
    r"(?P<name>.*?)(?P<late>_(?:LATE|late))?_(?P<user>\d+)_"
    r"(?:(?P<attachment>\d+)_(?P<file>.+)|(?P<typed>(?:text|link)\.html))"
)
# What Canvas adds to a name that the student has uploaded before.
_REPEAT = re.compile(r"-(?:[1-7]|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})(?=\.py$)")


def recognises(files: Sequence[Entry], roster: Sequence[Student]) -> bool:
    found = [name for entry in files if (name := _NAME.fullmatch(entry.parts[-1]))]
    if 2 * len(found) <= len(files):
        return False
    users = {name["user"] for name in found}
    if users & {student.canvas_id for student in roster}:
        return True
    # s01_2026_03_lab.ipynb has the same shape, but its numbers belong to nobody.
    aliases = {alias for student in roster for alias in student.aliases}
    one_name_each = len({(name["user"], name["name"]) for name in found}) == len(users)
    return one_name_each and not all(name["name"].casefold() in aliases for name in found)


def senders(
    files: Sequence[Entry], roster: Sequence[Student], gradebook: Export | None
) -> list[Sender]:
    found: dict[str, Sender] = {}
    for entry in files:
        if not (name := _NAME.fullmatch(entry.parts[-1])):
            continue
        if name["user"] not in found:
            person = _person(name["user"], name["name"], roster, gradebook)
            advice = "Use Canvas's gradebook export as the roster, since it has Canvas's ids."
            if name["name"] in ("studenttest", "teststudent"):
                advice = "It looks like the work of Canvas's test student."
            elif any(student.canvas_id for student in roster):
                advice = ""
            attempt = Attempt(late=False, text_only=True)
            found[name["user"]] = Sender(person, [attempt], advice=advice)
        sender = found[name["user"]]
        sender.files.append(entry.path)
        attempt = sender.attempts[0]
        attempt.late = attempt.late or bool(name["late"])
        attempt.entries.append(entry.at(name["file"] or name["typed"]))
        if name["attachment"] and (attempt.text_only or entry.suffix == ".ipynb"):
            # Canvas takes a file back only under the ids of one that the student attached.
            attempt.upload_name = f"{name.string[: name.start('file')]}feedback.html"
            attempt.text_only = False
    for sender in found.values():
        _restore_module_names(sender.attempts[0])
    return list(found.values())


def _person(user: str, name: str, roster: Sequence[Student], gradebook: Export | None) -> Student:
    for person in gradebook.people.values() if gradebook else ():
        if person.canvas_id == user:
            return person
    person = Student("", name, canvas_id=user)
    for student in roster:
        # A plain roster may use Canvas's ids as its own. The name shows that it is no accident.
        if student.id == user and student.name and not names_differ(student.name, name):
            return replace(person, id=user)
    return person


def _restore_module_names(attempt: Attempt) -> None:
    """`utils-1.py` cannot be imported, and the student's notebook says `import utils`."""
    for index, entry in enumerate(attempt.entries):
        original = _REPEAT.sub("", entry.path)
        if all(other.path != original for other in attempt.entries):
            attempt.entries[index] = entry.at(original)
            attempt.notes.append(f"Canvas had renamed {original} to {entry.path}.")
