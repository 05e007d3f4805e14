"""The class list, from an export or a plain CSV file."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, fields, replace
from pathlib import Path

from collatelab.classroom.lms.export import Export, read_export
from collatelab.classroom.lms.student import Student
from collatelab.classroom.lms.table import Row
from collatelab.core.errors import UserError
from collatelab.report.spreadsheet import csv_text

_RESERVED_BY_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def read_roster(path: Path) -> list[Student]:
    """The students, in order of id. A student listed twice, as for two sections, counts once."""
    export = read_export(path)
    local_parts = Counter(_local(person).casefold() for person in set(export.people.values()))
    found: dict[str, tuple[Row, Student]] = {}
    for row, person in export.people.items():
        shares_local_part = local_parts[_local(person).casefold()] > 1
        key = _key(export, row, person, person.email if shares_local_part else _local(person))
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
    header = ["student_number" if f.name == "number" else f.name for f in fields(Student)]
    return csv_text([header, *map(astuple, roster)])


def safe_id(text: str) -> str:
    """`text` if it is safe as a folder's name; otherwise a likeness of it with a checksum."""
    bare = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    safe = re.sub(r"[^\w.@-]+|\.{2,}", "-", bare).strip(".-@")[:50]
    if _RESERVED_BY_WINDOWS.match(safe):
        safe = f"s-{safe}"
    if safe == text:
        return safe
    return f"{safe or 's'}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def _local(person: Student) -> str:
    return person.email.partition("@")[0]


def _key(export: Export, row: Row, person: Student, email: str) -> str:
    """What the id is made from; "" in a file that has only names."""
    others = (email, person.number) if export.kind == "moodle" else (person.number, email)
    key = next(filter(None, (person.id, person.login, *others, person.canvas_id)), "")
    where = f"{export.table.name}, line {row.line}"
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
