"""A folder or zip with no LMS behind it."""

import re
from collections.abc import Sequence

from collatelab.classroom.lms.attempt import Attempt, Sender
from collatelab.classroom.lms.student import Student, match
from collatelab.grading.layout import inside_wrapper, top_level
from collatelab.notebook.submission.entry import Entry


def senders(
    entries: list[Entry], roster: Sequence[Student], assignment: str | None
) -> list[Sender]:
    """Each file or folder is named after its student, perhaps among other words."""
    level, lead = top_level(entries), ""
    while (inner := inside_wrapper(level)) and not named_in(inner[0], roster):
        if len(inner[1].works) == 1 and match(roster, {0: Student("", inner[0])})[0].candidates:
            break
        lead, level = f"{lead}{inner[0]}/", inner[1]
    found: dict[Student, Sender] = {}
    for name, group in level.works.items():
        owners = named_in(name, roster)
        person = owners[0] if len(owners) == 1 else Student("", name)
        new = Sender(person, [Attempt()], candidates=[s.id for s in owners], title=name)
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


def named_in(name: str, roster: Sequence[Student]) -> list[Student]:
    """The students whose id, username, number or email a name holds."""
    text = name.casefold()
    if exact := [s for s in roster if text in (s.id.casefold(), s.listed_as.casefold())]:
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
