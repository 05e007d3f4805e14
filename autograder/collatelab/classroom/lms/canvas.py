"""Canvas's download: `lastfirst[_LATE]_userid_attachmentid_file`, the latest attempt only.

A group's name stands in place of its member's. Under anonymous grading there is no name, and the
user's id is `anon_` and a code.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from collatelab.classroom.lms.attempt import Attempt, Sender
from collatelab.classroom.lms.export import Export
from collatelab.classroom.lms.feedback import CANVAS_TYPES
from collatelab.classroom.lms.groups import Group, group_named
from collatelab.classroom.lms.student import Student, names_agree, names_differ
from collatelab.notebook.submission.entry import Entry

_REST = r"_(?:(?P<attachment>\d+)_(?P<file>.+)|(?P<typed>(?:text|link)\.html))"
_NAMED = re.compile(r"(?P<late>_(?:LATE|late))?_(?P<user>\d+)" + _REST)
_ANONYMOUS = re.compile(r"(?P<late>LATE_)?(?P<user>anon_[A-Za-z0-9]{5})" + _REST)
# What Canvas adds to a name that the student has uploaded before.
_REPEAT = re.compile(r"-(?:[1-7]|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})(?=\.py$)")


@dataclass(frozen=True)
class _Reading:
    name: str
    parts: re.Match[str]

    @property
    def user(self) -> str:
        return self.parts["user"]


def recognises(files: Sequence[Entry], roster: Sequence[Student]) -> bool:
    readings = [found for entry in files if (found := _readings(entry))]
    if 2 * len(readings) <= len(files):
        return False
    if {each.user for found in readings for each in found} & {s.canvas_id for s in roster}:
        return True
    # s01_2026_03_lab.ipynb has the same shape, but its numbers belong to nobody.
    likeliest = [_likeliest(found) for found in readings]
    aliases = {alias for student in roster for alias in student.aliases}
    users = {each.user for each in likeliest}
    one_name_each = len({(each.user, each.name) for each in likeliest}) == len(users)
    return one_name_each and not all(each.name.casefold() in aliases for each in likeliest)


def senders(
    files: Sequence[Entry],
    roster: Sequence[Student],
    gradebook: Export | None,
    groups: Sequence[Group],
) -> list[Sender]:
    known = {s.canvas_id: s for s in [*roster, *(gradebook.people.values() if gradebook else ())]}
    found: dict[str, Sender] = {}
    by_type: dict[str, dict[str, str]] = {}
    for entry in files:
        if not (reading := _choose(_readings(entry), known, groups)):
            continue
        user, parts = reading.user, reading.parts
        if user not in found:
            found[user] = _sender(reading, known, roster)
        sender = found[user]
        sender.files.append(entry.path)
        attempt = sender.attempts[0]
        attempt.late = attempt.late or bool(parts["late"])
        attempt.entries.append(entry.at(parts["file"] or parts["typed"]))
        if parts["attachment"]:
            attempt.text_only = False
            sender.attachments.append(parts["attachment"])
            name = f"{parts.string[: parts.start('file')]}feedback{entry.suffix}"
            by_type.setdefault(user, {})[entry.suffix] = name
    for user, sender in found.items():
        # Canvas takes a file back only under an attachment's ids, and gives it that one's name.
        names = (by_type.get(user, {}).get(suffix) for suffix in CANVAS_TYPES)
        sender.attempts[0].upload_name = next(filter(None, names), "")
        _restore_module_names(sender.attempts[0])
    if any(sender.may_be_group and sender.person.canvas_id in known for sender in found.values()):
        for sender in found.values():  # the member whose id a group's file has may have left
            sender.may_be_group |= not (sender.person.canvas_id in known or sender.is_test_student)
    return list(found.values())


def _readings(entry: Entry) -> list[_Reading]:
    """`team_1_101_5001_a.py` has two, since a group's name may end in a number."""
    text = entry.parts[-1]
    if anonymous := _ANONYMOUS.fullmatch(text):
        return [_Reading("", anonymous)]
    cuts = [cut.start() for cut in re.finditer("_", text)]
    found = [_Reading(text[:cut], parts) for cut in cuts if (parts := _NAMED.fullmatch(text, cut))]
    return [each for each in found if not each.name.endswith(("_LATE", "_late"))][:2]


def _likeliest(readings: Sequence[_Reading]) -> _Reading:
    """A user's id is seldom as short as a team's number, and an attachment's has no leading 0."""
    first, last = readings[0], readings[-1]
    is_team = len(first.user) < 3 and len(last.parts["attachment"] or "") > 2
    return last if is_team and last.parts["attachment"][0] != "0" else first


def _choose(
    readings: Sequence[_Reading], known: dict[str, Student], groups: Sequence[Group]
) -> _Reading | None:
    """None if the name is not Canvas's, or fits two students equally."""
    if len(readings) < 2:
        return next(iter(readings), None)
    enrolled = [each for each in readings if each.user in known]
    fitting = [each for each in enrolled if names_agree(known[each.user].name, each.name)]
    fitting = fitting or [each for each in readings if group_named(each.name, groups)] or enrolled
    if not fitting:
        return _likeliest(readings)
    return fitting[0] if len(fitting) == 1 else None


def _sender(reading: _Reading, known: dict[str, Student], roster: Sequence[Student]) -> Sender:
    user, name = reading.user, reading.name
    person = known.get(user) or Student("", name, canvas_id=user)
    attempt = Attempt(late=False, text_only=True)
    sender = Sender(replace(person, id=""), [attempt], key=f"canvas:{user}", title=name)
    if user.startswith("anon"):
        sender.anonymous_id = user.replace("_", "-")
    elif user in known:
        sender.may_be_group = not names_agree(person.name, name)
    elif name in ("studenttest", "teststudent"):
        sender.advice = "It looks like the work of Canvas's test student."
        sender.is_test_student = True
    elif not any(student.canvas_id for student in roster):
        sender.advice = "Use Canvas's gradebook export as the roster, since it has Canvas's ids."
        # A plain roster may use Canvas's ids as its own. The name shows that it is no accident.
        if any(s.id == user and s.name and not names_differ(s.name, name) for s in roster):
            sender.person = replace(person, id=user)
    return sender


def _restore_module_names(attempt: Attempt) -> None:
    """`utils-1.py` cannot be imported, and the student's notebook says `import utils`."""
    for index, entry in enumerate(attempt.entries):
        original = _REPEAT.sub("", entry.path)
        if all(other.path != original for other in attempt.entries):
            attempt.entries[index] = entry.at(original)
            attempt.notes.append(f"Canvas had renamed {original} to {entry.path}.")
