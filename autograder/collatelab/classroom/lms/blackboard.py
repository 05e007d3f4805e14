"""Blackboard's download: `Title_username_attempt_time_file`, and a receipt for each attempt."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import tzinfo

from collatelab.classroom.lms.attempt import Attempt, Sender
from collatelab.classroom.lms.student import Student
from collatelab.classroom.lms.times import parse_time
from collatelab.core.decoding import decode
from collatelab.core.errors import UserError
from collatelab.notebook.limits import MB, Refused
from collatelab.notebook.submission.entry import Entry

# The word "attempt" follows the course's language.
_NAME = re.compile(
    r"(?P<owner>.+?_.+?)_[^\W\d_]+_(?P<day>\d{4}-\d\d-\d\d)-(?P<clock>\d\d-\d\d-\d\d)"
    r"(?:\.txt|_(?P<file>.+))"
)


def recognises(files: Sequence[Entry]) -> bool:
    return 2 * sum(bool(_NAME.fullmatch(entry.parts[-1])) for entry in files) > len(files)


def senders(files: Sequence[Entry], roster: Sequence[Student], zone: tzinfo) -> list[Sender]:
    attempts: dict[str, dict[str, Attempt]] = defaultdict(lambda: defaultdict(Attempt))
    receipts: dict[tuple[str, str], Entry] = {}
    paths = defaultdict(list)
    for entry in files:
        if name := _NAME.fullmatch(entry.parts[-1]):
            owner, stamp = name["owner"], f"{name['day']} {name['clock'].replace('-', ':')}"
            paths[owner].append(entry.path)
            attempt = attempts[owner][stamp]
            if name["file"]:
                attempt.entries.append(entry.at(name["file"]))
            else:
                receipts[owner, stamp] = entry
    titles = set()
    for owner, by_stamp in attempts.items():
        for stamp, attempt in by_stamp.items():
            receipt = receipts.get((owner, stamp))
            lines = _opening_lines(receipt)
            username = re.search(r"\(([^()]+)\)\s*$", lines[0])
            if username and owner.endswith(f"_{username[1]}"):
                titles.add(owner.removesuffix(username[1]))
            _set_time(attempt, re.split("[:：]", lines[2], maxsplit=1)[-1].strip(), stamp, zone)
            if receipt and not attempt.entries:
                attempt.text_only = True
                attempt.entries.append(receipt.at("receipt.txt"))
    title = _assignment_prefix(titles, list(attempts), roster)
    return [
        Sender(
            Student("", login=owner.removeprefix(title)),
            _oldest_first(by_stamp),
            paths[owner],
            candidates=[] if title else _possible_owners(owner, roster),
            key=f"blackboard:{owner}",
        )
        for owner, by_stamp in attempts.items()
    ]


def _possible_owners(owner: str, roster: Sequence[Student]) -> list[str]:
    return [s.id for s in roster if any(owner.casefold().endswith(f"_{a}") for a in s.aliases)]


def _opening_lines(receipt: Entry | None) -> list[str]:
    """Name, assignment and date. What lies below them is typed by the student, and is ignored."""
    text = ""
    with suppress(Refused):
        text = decode(receipt.read(10 * MB)).text if receipt else ""
    return [*filter(str.strip, text[:2000].splitlines()), "", "", ""][:3]


def _set_time(attempt: Attempt, printed: str, stamp: str, zone: tzinfo) -> None:
    zone_name = re.search(r"\b(?![AP]M$)[A-Z]{2,5}([+-][\d:]+)?$", printed)
    attempt.submitted = parse_time(printed, zone)
    if attempt.submitted is None:
        attempt.submitted = parse_time(f"{stamp} {zone_name[0] if zone_name else ''}", zone)
        attempt.notes.append(
            "The time is the one that Blackboard put in the file's name: no receipt gave it."
            if attempt.submitted
            else f"The time is unknown: the receipt's {printed!r} is not in the course's time zone."
        )


def _oldest_first(by_stamp: dict[str, Attempt]) -> list[Attempt]:
    attempts = [by_stamp[stamp] for stamp in sorted(by_stamp)]
    # Stamps go backwards in the hour that the clocks repeat.
    timed = [(a.submitted, n) for n, a in enumerate(attempts) if a.submitted]
    return [attempts[n] for _, n in sorted(timed)] if len(timed) == len(attempts) else attempts


def _assignment_prefix(stated: set[str], owners: list[str], roster: Sequence[Student]) -> str:
    """The title with its closing underscore. Both it and a username may hold underscores."""
    if len(stated) > 1:
        names = ", ".join(sorted(title[:-1] for title in stated))
        raise UserError(f"The download mixes several assignments: {names}. Collect one at a time.")
    if stated:
        return stated.pop()
    aliases = {alias for student in roster for alias in student.aliases}
    found = {
        title: sum(owner.removeprefix(title).casefold() in aliases for owner in owners)
        for title in {owners[0][: cut.end()] for cut in re.finditer("_", owners[0])}
    }
    best = [title for title, count in found.items() if count == max(found.values())]
    return best[0] if len(best) == 1 else ""
