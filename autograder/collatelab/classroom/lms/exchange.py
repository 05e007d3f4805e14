"""nbgrader's exchange: `inbound/user+assignment+time/`, one folder for each attempt."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo

from collatelab.classroom.lms.attempt import Attempt, Sender
from collatelab.classroom.lms.student import Student
from collatelab.classroom.lms.times import parse_time
from collatelab.core.errors import UserError
from collatelab.notebook.submission.entry import Entry

_NAME = re.compile(
    r"(?P<user>.+)\+(?P<assignment>[^+]+)\+"
    r"(?P<time>\d{4}-\d\d-\d\d[ T]\d\d:\d\d:[\d.]+(?: [+-]\d+| [A-Z]+)?)\s*(?:\+[\w=-]*)?"
)


def recognises(entries: Sequence[Entry]) -> bool:
    """`inbound` itself, or the course's folder that holds it."""
    return any(_attempt_folder(entry) for entry in entries)


def senders(
    entries: Sequence[Entry], assignment: str | None, zone: tzinfo
) -> tuple[list[Sender], list[Entry]]:
    """The senders of one assignment, and the files in `inbound` that fit no submission."""
    named = [(entry, name) for entry in entries if (name := _attempt_folder(entry))]
    present = sorted({name["assignment"] for _, name in named})
    if assignment not in present and (assignment or present[1:]):
        wanted = f"no submission of {assignment}" if assignment else "several assignments"
        raise UserError(f"The exchange holds {wanted}. It has: {', '.join(present)}.")
    attempts: dict[str, dict[str, Attempt]] = defaultdict(dict)
    for entry, name in named:
        if name["assignment"] == (assignment or present[0]):
            new = Attempt(submitted=parse_time(name["time"], zone))
            if new.submitted is None:
                new.notes.append(f"The time is unknown: {name['time']} names no sure time zone.")
            attempt = attempts[name["user"]].setdefault(name[0], new)
            inside = entry.parts[entry.parts.index(name[0]) + 1 :]
            if not entry.is_folder and inside != ("timestamp.txt",):
                attempt.entries.append(entry.at(*inside or entry.parts[-1:]))
    never = datetime.min.replace(tzinfo=UTC)
    found = [
        Sender(
            Student("", login=user),
            sorted(by_folder.values(), key=lambda attempt: attempt.submitted or never),
            list(by_folder),
            key=f"exchange:{user}",
        )
        for user, by_folder in attempts.items()
    ]
    in_course = any(entry.parts[0] == "inbound" for entry, _ in named)
    inbound = (entry for entry in entries if entry.parts[0] == "inbound" or not in_course)
    return found, [e for e in inbound if not e.is_folder and not _attempt_folder(e)]


def of_assignment(entries: Sequence[Entry], assignment: str) -> list[Entry]:
    """An exchange holds the whole term's work."""
    named = ((entry, _attempt_folder(entry)) for entry in entries)
    return [entry for entry, name in named if not name or name["assignment"] == assignment]


def _attempt_folder(entry: Entry) -> re.Match[str] | None:
    return _NAME.fullmatch(entry.parts[entry.parts[0] == "inbound" and len(entry.parts) > 1])
