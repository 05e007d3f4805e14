"""Read a CSV file of the times that students handed in, and of their extensions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from collatelab.classroom.deadlines import read_moment
from collatelab.classroom.lms.table import Row, read_table
from collatelab.classroom.lms.times import parse_time
from collatelab.classroom.validation import nearest
from collatelab.core.errors import UserError

# The headings of each column, the likeliest first, as letters alone.
_HEADINGS = {
    "student": ("student", "id", "studentid", "username", "login", "email", "emailaddress"),
    "handed_in": ("handedin", "submitted", "submittedat", "submissiontime"),
    "extension": ("extension", "extensions", "extendedto"),
}


@dataclass(frozen=True)
class Times:
    """By student, as the file names them."""

    handed_in: dict[str, datetime] = field(default_factory=dict)
    extensions: dict[str, datetime] = field(default_factory=dict)


def read_times(path: Path, zone: ZoneInfo, due: datetime | None) -> Times:
    table = read_table(path, lambda row: len(_columns(row)))
    columns = _columns(table.header.values) if table else {}
    if table:
        _refuse_misspelt(path, table.header, columns)
    if table is None or "student" not in columns or len(columns) < 2:
        raise UserError(
            f"{path} needs a column headed student, and one headed handed_in or extension."
        )
    times = Times()
    for kind, found in (("handed_in", times.handed_in), ("extension", times.extensions)):
        first: dict[str, tuple[int, datetime]] = {}
        for row in (row for row in table.rows if row[columns.get(kind)]):
            where, student = f"{path}, line {row.line}", row[columns["student"]]
            time = _time(row[columns[kind]], zone, where)
            if not student:
                raise UserError(f"{where}: there is a time, but no student.")
            if kind == "extension" and due and time < due:
                raise UserError(f"{where}: the extension is earlier than the due date.")
            line, earlier = first.setdefault(student.casefold(), (row.line, time))
            if earlier != time:
                raise UserError(f"{where}: {student} has another {kind} on line {line}. Keep one.")
            found[student] = time
    return times


def _columns(header: Sequence[str]) -> dict[str, int]:
    bare = ["".join(filter(str.isalpha, text.casefold())) for text in header]
    found = {kind: [bare.index(h) for h in names if h in bare] for kind, names in _HEADINGS.items()}
    return {kind: columns[0] for kind, columns in found.items() if columns}


def _refuse_misspelt(path: Path, header: Row, columns: dict[str, int]) -> None:
    """Other columns are passed over, which must not be the fate of one that was meant."""
    absent = _HEADINGS.keys() - columns.keys()
    for column, text in enumerate(header.values):
        if column not in columns.values() and (advice := nearest(text, absent)):
            raise UserError(f"{path}, line {header.line}: {text!r} is not a heading. {advice}.")


def _time(text: str, zone: ZoneInfo, where: str) -> datetime:
    try:
        return read_moment(text, zone)
    except ValueError:
        if time := parse_time(text, zone):
            return time
    raise UserError(
        f"{where}: {text!r} is not a date and time, or could be read in two ways. "
        "Write the year first, as in 2030-10-02 23:59."
    )
