"""Downloads with no LMS behind them: a plain folder or zip, and nbgrader's exchange."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo

from collatelab.classroom.lms.attempt import Attempt, Sender
from collatelab.classroom.lms.student import Student, match
from collatelab.classroom.lms.times import parse_time
from collatelab.core.errors import UserError
from collatelab.grading.layout import inside_wrapper, top_level
from collatelab.notebook.submission.entry import Entry

_EXCHANGE = re.compile(
    r"(?P<user>.+)\+(?P<assignment>[^+]+)\+"
    r"(?P<time>\d{4}-\d\d-\d\d[ T]\d\d:\d\d:[\d.]+(?: [+-]\d+| [A-Z]+)?)\s*(?:\+[\w=-]*)?"
)


def is_exchange(entries: Sequence[Entry]) -> bool:
    """`inbound` itself, or the course's folder that holds it."""
    return any(_exchange_name(entry) for entry in entries)


def exchange_senders(
    entries: Sequence[Entry], assignment: str | None, zone: tzinfo
) -> tuple[list[Sender], list[Entry]]:
    """The senders of one assignment, and the files in `inbound` that fit no submission."""
    named = [(entry, name) for entry in entries if (name := _exchange_name(entry))]
    present = sorted({name["assignment"] for _, name in named})
    if assignment not in present and (assignment or present[1:]):
        wanted = f"no submission of {assignment}" if assignment else "several assignments"
        raise UserError(f"The exchange holds {wanted}. It has: {', '.join(present)}.")
    attempts: dict[str, dict[str, Attempt]] = defaultdict(dict)
    for entry, name in named:
        if name["assignment"] == (assignment or present[0]):
            new = Attempt(submitted=parse_time(name["time"], zone))
            attempt = attempts[name["user"]].setdefault(name[0], new)
            inside = entry.parts[entry.parts.index(name[0]) + 1 :]
            if not entry.is_folder and inside != ("timestamp.txt",):
                attempt.entries.append(entry.at(*inside or entry.parts[-1:]))
    never = datetime.min.replace(tzinfo=UTC)
    senders = [
        Sender(
            Student("", login=user),
            sorted(by_folder.values(), key=lambda attempt: attempt.submitted or never),
            list(by_folder),
        )
        for user, by_folder in attempts.items()
    ]
    in_course = any(entry.parts[0] == "inbound" for entry, _ in named)
    inbound = (entry for entry in entries if entry.parts[0] == "inbound" or not in_course)
    return senders, [e for e in inbound if not e.is_folder and not _exchange_name(e)]


def plain_senders(
    entries: list[Entry], roster: Sequence[Student], assignment: str | None
) -> list[Sender]:
    """Each file or folder is named after its student, perhaps among other words."""
    level, lead = top_level(entries), ""
    while (inner := inside_wrapper(level)) and not _owners(inner[0], roster):
        if len(inner[1].works) == 1 and match(roster, {0: Student("", inner[0])})[0].candidates:
            break
        lead, level = f"{lead}{inner[0]}/", inner[1]
    found: dict[Student, Sender] = {}
    for name, group in level.works.items():
        owners = _owners(name, roster)
        person = owners[0] if len(owners) == 1 else Student("", name)
        advice = "Name it after the student's id."
        new = Sender(person, [Attempt()], advice=advice, candidates=[s.id for s in owners])
        sender = found.setdefault(person, new)
        attempt = sender.attempts[0]
        if sender is not new:
            attempt.notes.append(f"{name} is theirs too, and nothing says which is the later.")
        files = [entry for entry in group if not entry.is_folder]
        sender.files += [lead + entry.path for entry in files] or [lead + name]
        # nbgrader's own layout has a folder for each assignment inside the student's.
        wanted = [e.at(*e.parts[1:]) for e in files if e.parts[2:] and e.parts[1] == assignment]
        is_first_folder = sender is new and all(entry.parts[1:] for entry in files)
        attempt.entries += [e.at(*e.parts[is_first_folder:]) for e in wanted or files]
    return list(found.values())


def _exchange_name(entry: Entry) -> re.Match[str] | None:
    return _EXCHANGE.fullmatch(entry.parts[entry.parts[0] == "inbound" and len(entry.parts) > 1])


def _owners(name: str, roster: Sequence[Student]) -> list[Student]:
    text = name.casefold()
    if exact := [s for s in roster if s.id.casefold() == text]:
        return exact
    if exact := [s for s in roster if text in s.aliases]:
        return exact
    # A short number among other words is more likely a lesson's or a copy's.
    inside = {
        (alias, student)
        for student in roster
        for alias in student.aliases
        if alias in text
        and len(alias) >= (5 if alias.isdigit() else 3)
        and re.search(rf"(?<![^\W_]){re.escape(alias)}(?![^\W_])", text)
    }
    longest = {s for a, s in inside if not any(a in other != a for other, _ in inside)}
    by_name = match(roster, {0: Student("", name)})[0].candidates if longest else ()
    return sorted(longest | {s for s in roster if s.id in by_name}, key=lambda s: s.id)
