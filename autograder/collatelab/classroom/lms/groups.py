"""Who works with whom, from a CSV file."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from collatelab.classroom.lms.export import bare, read_export
from collatelab.classroom.lms.student import Student, match, students_named
from collatelab.classroom.lms.table import Row, Table, read_table
from collatelab.core.errors import UserError

_GROUP = ("groupname", "teamname", "group", "team", "pair", "groupnumber", "groupid")
_MEMBER = re.compile(r"(member|student|partner)\d+")
_NO_GROUP = "defaultgroup"  # Moodle's name for those who are in none


@dataclass(frozen=True)
class Group:
    name: str
    members: tuple[str, ...]  # ids


def read_groups(path: Path, roster: Sequence[Student]) -> list[Group]:
    """From a row for each student, or a row for each group. Anyone not listed works alone."""
    table = read_table(path, lambda row: sum(map(_is_heading, row)))
    if table is None:
        raise UserError(
            f"{path} needs a column headed group beside one that names students, such as "
            "student, username or email; or columns headed member 1, member 2 and so on."
        )
    members: dict[str, set[str]] = defaultdict(set)
    first: dict[str, tuple[int, str]] = {}
    spellings: dict[str, str] = {}
    for row, name, person in _listings(path, table):
        name = spellings.setdefault(name.casefold(), name)
        student = _find(person, roster, f"{path}, line {row.line}")
        line, earlier = first.setdefault(student, (row.line, name))
        if earlier != name:
            raise UserError(
                f"{path}, line {row.line}: {student} is already in {earlier}, on line {line}. "
                "A student can be in one group."
            )
        members[name].add(student)
    if not members:
        raise UserError(f"{path} puts nobody in a group.")
    return [Group(name, tuple(sorted(ids))) for name, ids in members.items()]


def group_named(name: str, groups: Sequence[Group]) -> Group | None:
    """An LMS drops spaces, capitals and punctuation from a group's name."""
    found = [group for group in groups if bare(name) and bare(group.name) == bare(name)]
    return found[0] if len(found) == 1 else None


def _is_heading(text: str) -> bool:
    return bare(text) in _GROUP or bool(_MEMBER.fullmatch(bare(text)))


def _listings(path: Path, table: Table) -> Iterator[tuple[Row, str, Student]]:
    headings = [bare(text) for text in table.header.values]
    column = next((headings.index(each) for each in _GROUP if each in headings), None)
    if seats := [n for n, heading in enumerate(headings) if _MEMBER.fullmatch(heading)]:
        for row in table.rows:
            names = [row[seat] for seat in seats if row[seat]]
            yield from ((row, row[column] or " and ".join(names), Student("", n)) for n in names)
    else:
        for row, person in read_export(path).people.items():
            if row[column] and row[column] != "-" and bare(row[column]) != _NO_GROUP:
                yield row, row[column], person


def _find(person: Student, roster: Sequence[Student], where: str) -> str:
    # A column headed "student" may hold ids or names.
    found = students_named(person.label, roster)
    found = found or list(match(roster, {0: person})[0].candidates)
    if len(found) != 1:
        cause = f"could be {' or '.join(found)}" if found else "is not on the roster"
        raise UserError(f"{where}: {person.label} {cause}. Use an id from roster.csv.")
    return found[0]
