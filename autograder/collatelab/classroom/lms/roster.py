"""The class list, from an export or a plain CSV file."""

import hashlib
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import fields, replace
from operator import attrgetter
from pathlib import Path

from collatelab.classroom.lms.attempt import RESERVED_BY_WINDOWS
from collatelab.classroom.lms.export import Export, read_export
from collatelab.classroom.lms.student import Student
from collatelab.classroom.lms.table import Row
from collatelab.core.errors import UserError
from collatelab.report.spreadsheet import csv_text


def read_roster(path: Path, *, is_new: bool = False) -> list[Student]:
    """The students, in order of id. A student listed twice, as for two sections, counts once.

    Garbled names stop a roster that `is_new` to the class. One in use only draws a warning.
    """
    export = read_export(path)
    if export.table.decoded.is_guess:
        _doubt_names(export, is_new)
    mailboxes = Counter(_mailbox(person).casefold() for person in set(export.people.values()))
    found: dict[str, tuple[Row, Student]] = {}
    for row, person in export.people.items():
        shares_mailbox = mailboxes[_mailbox(person).casefold()] > 1
        key = _id_source(export, row, person, person.email if shares_mailbox else _mailbox(person))
        student = replace(person, id=safe_id(key or person.name))
        if person.id and student.id != person.id and not person.login:
            student = replace(student, login=person.id)
        first, earlier = found.setdefault(student.id.casefold(), (row, student))
        if first is not row and (earlier != student or not key):
            raise UserError(
                f"{path}, lines {first.line} and {row.line}: two students are both "
                f"{key or person.name!r}. Give each their own id, username or email."
            )
    if not found:
        raise UserError(f"{path} lists no students.")
    return sorted((student for _, student in found.values()), key=lambda student: student.id)


def roster_csv(roster: Sequence[Student]) -> str:
    """A plain CSV file that `read_roster` reads back unchanged, and that a person can edit."""
    columns = [each.name for each in fields(Student) if each.name != "listed_as"]
    header = ["student_number" if name == "number" else name for name in columns]
    return csv_text([header, *map(attrgetter(*columns), roster)])


def safe_id(text: str) -> str:
    """`text` if it is safe as a folder's name; otherwise a likeness of it with a checksum."""
    bare = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    safe = re.sub(r"[^\w.@-]+|\.{2,}", "-", bare).strip(".-@")[:50]
    if RESERVED_BY_WINDOWS.match(safe):
        safe = f"s-{safe}"
    if safe == text:
        return safe
    return f"{safe or 's'}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def _doubt_names(export: Export, refuse_garbled: bool) -> None:
    accented = {row: p.name for row, p in export.people.items() if not p.name.isascii()}
    if not accented:
        return
    garbled = [row for row, name in accented.items() if any(map(_is_in_no_name, name))]
    rows = (garbled or list(accented))[:3]
    examples = ", ".join(f"{accented[row]!r} on line {row.line}" for row in rows)
    cause = (
        f"{export.table.file} is not UTF-8, and does not say which language's letters it holds. "
        f"Read as Western European, it has {examples}."
    )
    cure = "open the file in the spreadsheet that made it, and save it as 'CSV UTF-8'"
    if garbled and refuse_garbled:
        raise UserError(f"{cause} To keep the names, {cure}.")
    logging.getLogger(__name__).warning(
        "%s If that is wrong, %s under the name roster.csv, in the class's folder.", cause, cure
    )


def _is_in_no_name(character: str) -> bool:
    """Such as the £ and ³ that Polish Ł and ł become."""
    is_symbol = unicodedata.category(character) in ("Cc", "No", "Sc", "Sm", "So")
    return is_symbol and not character.isascii()


def _mailbox(person: Student) -> str:
    return person.email.partition("@")[0]


def _id_source(export: Export, row: Row, person: Student, email: str) -> str:
    """What the id is made from; "" in a file that has only names."""
    others = (email, person.number) if export.kind == "moodle" else (person.number, email)
    key = next(filter(None, (person.id, person.login, *others, person.canvas_id)), "")
    where = f"{export.table.file}, line {row.line}"
    if re.fullmatch(r"\d[.,]\d+E\+\d+", key, re.IGNORECASE):
        raise UserError(
            f"{where}: a spreadsheet has rounded the id to {key}. Use the file as it was "
            "downloaded, or format that column as text."
        )
    if not key and not person.name:
        raise UserError(
            f"{where}: the row has no name, username or email. If grading is anonymous, "
            "use the course's list of participants as the roster."
        )
    return key
