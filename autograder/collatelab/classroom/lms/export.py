"""Who is on each row of an LMS's export, or of a plain CSV file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from collatelab.classroom.lms.student import Student
from collatelab.classroom.lms.table import Row, Table, read_table
from collatelab.core.errors import UserError

Kind = Literal["canvas", "moodle", "brightspace", "blackboard", "plain"]

# The bare headings of each field; the earlier one wins.
_HEADINGS = {
    "id": "id",
    "login": "sisloginid username loginid login userid user netid uid",
    "number": "sisuserid orgdefinedid studentid idnumber studentnumber studentno sid "
    "matriculationnumber",
    "email": "email emailaddress mail studentemail",
    "name": "fullname studentname name student",
    "first_name": "firstname givenname forename first",
    "last_name": "lastname surname familyname last",
    "canvas_id": "canvasid canvasuserid",
    "section": "section sections",
    "participant": "identifier",
}
_KNOWN = {heading for headings in _HEADINGS.values() for heading in headings.split()}
_KNOWN -= set(_HEADINGS["section"].split())  # alone, it names nobody
_KEYS = ("id", "login", "number", "email", "canvas_id", "participant")
_PARTICIPANT = re.compile(r"[^\W\d]\D+?(\d+)")


@dataclass(frozen=True)
class Export:
    kind: Kind
    table: Table
    # The column of each field of Student that the file has, and of Moodle's "participant".
    fields: dict[str, int]
    # A person's id is "" unless the file has a column for it.
    people: dict[Row, Student]
    points_row: Row | None

    def column(self, *headings: str) -> int | None:
        return _column(self.table.header.values, headings)

    def participant(self, row: Row) -> str:
        found = re.search(r"\d+$", row[self.fields.get("participant")])
        return found[0] if found else ""

    def person(self, row: Row) -> Student:
        """Moodle's worksheet has only a number for each, while marking is anonymous."""
        person = self.people[row]
        return person if person.label else Student(anonymous_id(self.participant(row)))


def anonymous_id(participant: str) -> str:
    return f"participant-{participant}"


def read_export(path: Path) -> Export:
    table = read_table(path, _header_score)
    if table is None:
        raise UserError(
            f"{path} has no heading that names students. Use your LMS's "
            "export, or a CSV file with a heading such as id, username, email or name."
        )
    header = table.header.values
    fields = {
        field: column
        for field, headings in _HEADINGS.items()
        if (column := _column(header, headings.split())) is not None
    }
    kind = _kind(table, fields)
    if kind == "canvas":
        fields["canvas_id"] = fields.pop("id")
    elif kind == "moodle":
        fields = _moodle_fields(table, fields)
    elif "participant" in fields:
        fields.setdefault("id", fields.pop("participant"))
    points_row, people = None, {}
    for row in table.rows:
        if any(bare(value) == "pointspossible" for value in row.values):
            points_row = row
        elif _is_person(kind, row, fields):
            people[row] = _person(kind, row, fields)
    return Export(kind, table, fields, people, points_row)


def bare(text: str) -> str:
    """In lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", text.casefold())


def last_modified_columns(header: Sequence[str]) -> list[int]:
    """Moodle's "Last modified (submission)" and "(grade)", found by shape in any language."""
    openings = [re.fullmatch(r"([^()（）]+)[(（]\D+[)）]", heading) for heading in header]
    starts = [found[1] if found else "" for found in openings]
    return [column for column, start in enumerate(starts) if start and starts.count(start) == 2]


def _header_score(values: Sequence[str]) -> int:
    known = {bare(value) for value in values if len(value) < 40} & _KNOWN
    return len(known) + bool(last_modified_columns(values))


def _column(header: Sequence[str], headings: Sequence[str]) -> int | None:
    bare_header = [bare(heading) for heading in header]
    return next(
        (bare_header.index(heading) for heading in headings if heading in bare_header), None
    )


def _kind(table: Table, fields: dict[str, int]) -> Kind:
    headings = set(map(bare, table.header.values))
    if "id" in headings and (
        headings & {"sisuserid", "sisloginid"}
        or any(bare(row[fields.get("name")]) == "pointspossible" for row in table.rows[:3])
        or {"student", "section", "currentscore"} <= headings
    ):
        return "canvas"
    if headings & {"orgdefinedid", "endoflineindicator"}:
        return "brightspace"
    if {"identifier", "maximumgrade"} <= headings:
        return "moodle"
    identifiers = [row[fields.get("participant", 0)] for row in table.rows]
    if identifiers and all(map(_PARTICIPANT.fullmatch, identifiers)):
        is_named = identifiers[0].casefold().startswith("participant")
        if is_named or (last_modified_columns(table.header.values) and "first_name" not in fields):
            return "moodle"
    has_grades = any(re.search(r"\|\s*\d+$", heading) for heading in table.header.values)
    if "login" in fields and (has_grades or {"lastaccess", "availability"} <= headings):
        return "blackboard"
    return "plain"


def _moodle_fields(table: Table, fields: dict[str, int]) -> dict[str, int]:
    """Headings follow the user's language, but the order of the columns does not."""
    if "participant" in fields:
        return fields
    found = {"participant": 0}
    for column in range(1, len(table.header.values)):
        if all(re.fullmatch(r"\S+@\S+", row[column]) for row in table.rows):
            return found | {"email": column} | ({"name": 1} if column > 1 else {})
    # With no names, the status is followed at once by the grade and its maximum.
    is_anonymous = all(table.number(row[3]) and not row[2][:1].isalpha() for row in table.rows)
    return found if is_anonymous else found | {"name": 1}


def _is_person(kind: Kind, row: Row, fields: dict[str, int]) -> bool:
    filled = [value for value in row.values if value]
    is_comment = filled[0].startswith("#") and (kind != "brightspace" or len(filled) == 1)
    if is_comment or not any(bare(row[column]) for column in fields.values()):
        return False
    if kind == "canvas":
        # Student View makes a test student, whose login is 40 hexadecimal digits.
        login = row[fields.get("login")]
        is_test = re.fullmatch("[0-9a-f]{40}", login) or (
            not login and bare(row[fields.get("name")]) in ("studenttest", "teststudent")
        )
        is_test = is_test and not row[fields.get("number")]
        return len(filled) > 1 and row[fields["canvas_id"]][:1].isdigit() and not is_test
    if kind == "moodle":
        return len(filled) > 1 and row[fields["participant"]][-1:].isdigit()
    if bare(filled[0]) in ("total", "totals", "average"):
        return False
    # A sentence alone under the table, where an id belongs, is a remark.
    is_remark = len(filled) == 1 and " " in filled[0]
    is_key = any(row[fields.get(key)] for key in _KEYS)
    return is_key and not is_remark if kind == "blackboard" else not (is_remark and is_key)


def _person(kind: Kind, row: Row, fields: dict[str, int]) -> Student:
    values = {
        field: " ".join(row[column].split())
        for field, column in fields.items()
        if field != "participant"
    }
    if kind == "brightspace":
        values = {field: text.removeprefix("#") for field, text in values.items()}
    for key in ("id", "number", "canvas_id"):
        # A spreadsheet or pandas turns 4101 into 4101.0.
        if key in values:
            values[key] = re.sub(r"^(\d+)\.0$", r"\1", values[key])
    name, first, last = (values.get(field, "") for field in ("name", "first_name", "last_name"))
    if kind == "canvas" and "," in name:
        last, first, *suffix = (part.strip() for part in name.split(","))
        name = ", ".join([f"{first} {last}".strip(), *suffix])
    elif first and not last and first not in name:
        name, last = "", name
    names = {"name": name or f"{first} {last}".strip(), "first_name": first, "last_name": last}
    return Student(**{"id": "", **values, **names})
