"""Write scores into one column of the instructor's own export."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path

from collatelab.classroom.lms.columns import column_maximum, find_column
from collatelab.classroom.lms.export import Export, bare, read_export
from collatelab.classroom.lms.student import Student, match
from collatelab.classroom.lms.table import Row
from collatelab.classroom.lms.worksheet import comments_column, is_locked
from collatelab.core.errors import UserError

_EXCUSED = {"ex", "excused", "exempt", "na"}


@dataclass(frozen=True)
class Filled:
    """The new file, and what to tell the instructor. The mappings are by student id."""

    content: bytes
    column: str
    # None for a plain file that states none; its scores are written unscaled.
    maximum: float | None
    written: dict[str, float]
    # Earlier grades that a different one has replaced.
    replaced: dict[str, str]
    # Cells left alone: excused, not assigned or locked, or a grade where we have no score.
    kept: dict[str, str]
    # Students with a score but no row that is surely theirs.
    without_row: tuple[str, ...]
    # Such as "line 7: One Student (student1)".
    without_student: tuple[str, ...]
    # The lines of each student who is listed more than once.
    repeated: dict[str, list[int]]
    # Grades that Moodle would have skipped, and that were written as 0 or the maximum instead.
    limited: dict[str, float]
    # Those whose comments were written, each with the comment that was there before.
    commented: dict[str, str]
    kind: str


def fill_column(
    path: Path,
    column: str | None,
    roster: Sequence[Student],
    scores: Mapping[str, float | None],
    out_of: float,
    comments: Mapping[str, str] | None = None,
) -> Filled:
    """A score of None, or none at all, leaves the student's cell as it is.

    `column` may be None if only one takes grades, as in Moodle's worksheet. `comments` are
    HTML on one line, and only that worksheet has a place for them.
    """
    if out_of <= 0:
        raise UserError("The assignment is worth no points, so there is nothing to export.")
    export = read_export(path)
    table, index = export.table, find_column(export, column)
    matches = match(roster, {row: export.person(row) for row in export.people})
    students = {row: found.student for row, found in matches.items() if found.student}
    if not students and not any(person.label for person in export.people.values()):
        raise UserError(
            f"{path} names nobody, since marking is anonymous, and no work has been collected "
            "under its participant numbers. Collect the download with this as --worksheet."
        )
    if not students:
        raise UserError(
            f"Nobody in {path} is on the roster. Is it this course's export, and does it have "
            "a username, email or id that the roster has too?"
        )
    mark = table.decimal_mark or ("," if table.delimiter == ";" else ".")
    cells: dict[Row, dict[int, str]] = {}
    written, replaced, kept, limited, commented, maximum = {}, {}, {}, {}, {}, None
    beside = comments_column(export) if export.kind == "moodle" else None
    for row, student in students.items():
        score, old = scores.get(student), row[index]
        maximum = column_maximum(export, index, row)
        has_grade = any(map(str.isdigit, old))
        if _is_excused_or_locked(export, row, index):
            kept[student] = old if bare(old) in _EXCUSED else f"{old} (locked)".strip()
        elif score is not None:
            grade = _scaled(score, out_of, maximum or out_of)
            if export.kind == "moodle" and maximum and not 0 <= float(grade) <= maximum:
                limited[student] = float(grade)
                grade = _scaled(out_of if grade > 0 else 0, out_of, maximum)
            cells[row], written[student] = {index: str(grade).replace(".", mark)}, float(grade)
            if beside is not None and (comment := (comments or {}).get(student)):
                cells[row][beside] = comment
                commented[student] = "" if row[beside] == comment else row[beside]
            if has_grade and table.number(old) != float(grade):
                replaced[student] = old
        elif has_grade:
            kept[student] = old
    scored = {student for student, score in scores.items() if score is not None}
    lines = defaultdict(list)
    for row, found in matches.items():
        if len(found.candidates) == 1:
            lines[found.candidates[0]].append(row.line)
    return Filled(
        table.with_cells(cells),
        table.header[index],
        maximum,
        written,
        replaced,
        kept,
        without_row=tuple(sorted(scored - set(students.values()))),
        without_student=tuple(
            f"line {row.line}: {export.person(row).label}"
            for row in export.people
            if row not in students
        ),
        repeated={student: found for student, found in lines.items() if len(found) > 1},
        limited=limited,
        commented=commented,
        kind=export.kind,
    )


def _is_excused_or_locked(export: Export, row: Row, column: int) -> bool:
    locked = export.kind == "moodle" and is_locked(export, row)
    return locked or bare(row[column]) in _EXCUSED


def _scaled(score: float, out_of: float, maximum: float) -> Decimal:
    """To two places, as an LMS shows it; halves go up, and never past the maximum."""
    top = Decimal(str(maximum))
    exact = Decimal(str(score)) * top / Decimal(str(out_of))
    rounded = exact.quantize(Decimal("0.01"), ROUND_HALF_UP)
    return top if exact <= top < rounded else rounded
