"""Brightspace's download: `user-assignment - Name - Oct 2, 2026 1105 PM`, a folder or a prefix."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo

from collatelab.classroom.lms.attempt import Attempt, Sender
from collatelab.classroom.lms.plain import named_in
from collatelab.classroom.lms.student import Student
from collatelab.classroom.lms.times import parse_time
from collatelab.core.errors import UserError
from collatelab.notebook.submission.entry import Entry

# A name may itself hold " - ", so the ids are read from the left and the date from the right.
_IDS = r"(?:[^/]*/)*?(?P<folder>(?P<user>\d+)-(?P<assignment>\d+) - "
_AS_PREFIX = re.compile(
    _IDS + r"(?P<name>[^/]+?) - (?P<time>\w+ \d\d?, \d{4} [\d:_]{3,5}\s[AP]M)) - (?P<file>[^/]+)"
)
_AS_FOLDER = re.compile(_IDS + r"(?P<name>[^/]+) - (?P<time>[^/]*\d{4}[^/]*))/(?P<file>.+)")
_CLOCK = re.compile(r"(?<=\d{4} )(\d\d?)[:_]?(\d\d)(?!\d)")


def without_index(files: Sequence[Entry]) -> list[Entry]:
    """Brightspace adds a page that lists the download."""
    return [entry for entry in files if entry.parts[-1] != "index.html" or _parts(entry)]


def recognises(files: Sequence[Entry]) -> bool:
    files = without_index(files)
    return 2 * sum(bool(_parts(entry)) for entry in files) > len(files)


def senders(files: Sequence[Entry], roster: Sequence[Student], zone: tzinfo) -> list[Sender]:
    named = [(entry, parts) for entry in files if (parts := _parts(entry))]
    if len(numbers := sorted({parts["assignment"] for _, parts in named})) > 1:
        raise UserError(
            f"The download mixes several assignments: {', '.join(numbers)}. Collect one at a time."
        )
    found: dict[str, Sender] = {}
    attempts: dict[str, dict[str, Attempt]] = defaultdict(dict)
    for entry, parts in named:
        user, time = parts["user"], parts["time"]
        if user not in found:
            found[user] = _sender(user, parts["name"], roster)
        if time not in attempts[user]:
            attempts[user][time] = _attempt(parts["folder"], time, zone)
        found[user].files.append(entry.path)
        attempts[user][time].entries.append(entry.at(*parts["file"].split("/")))
    for user, sender in found.items():
        sender.attempts = _oldest_first(list(attempts[user].values()))
    return list(found.values())


def _parts(entry: Entry) -> re.Match[str] | None:
    return _AS_FOLDER.fullmatch(entry.path) or _AS_PREFIX.fullmatch(entry.path)


def _sender(user: str, name: str, roster: Sequence[Student]) -> Sender:
    """The user's number is in no export, so the name must do, or an id beside it."""
    words = re.sub(r"\S*\d\S*", "", name).strip(" -") or name
    # A username that is only a word of the name, such as "lee", may be another student's.
    owners = [
        s for s in named_in(name, roster) if words != name and s not in named_in(words, roster)
    ]
    person = owners[0] if len(owners) == 1 else Student("", words)
    return Sender(person, key=f"brightspace:{user}", title=name)


def _attempt(folder: str, printed: str, zone: tzinfo) -> Attempt:
    time = parse_time(_CLOCK.sub(r"\1:\2", printed), zone)
    notes = [] if time else [f"The time is unknown: {printed!r} could not be read as a date."]
    return Attempt(submitted=time, upload_name=f"{folder}/feedback.html", notes=notes)


def _oldest_first(attempts: list[Attempt]) -> list[Attempt]:
    *earlier, last = sorted(attempts, key=lambda a: a.submitted or datetime.min.replace(tzinfo=UTC))
    if any(attempt.submitted is None for attempt in earlier):
        last.notes.append("Another hand-in has no readable time, and may be the later.")
    sent = {entry.path for entry in last.entries}
    if left := sorted({entry.path for attempt in earlier for entry in attempt.entries} - sent):
        last.notes.append(f"Only an earlier hand-in has {', '.join(left)}.")
    return [*earlier, last]
