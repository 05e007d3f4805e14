"""Write scores into one column of the instructor's own export."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path

from collatelab.classroom.lms.columns import column_maximum, find_column
from collatelab.classroom.lms.export import Export, bare, read_export
from collatelab.classroom.lms.student import Student, match
from collatelab.classroom.lms.table import Row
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


def fill_column(
    path: Path,
    column: str | None,
    roster: Sequence[Student],
    scores: Mapping[str, float | None],
    out_of: float,
) -> Filled:
    """A score of None, or none at all, leaves the student's cell as it is.

    `column` may be None if only one takes grades, as in Moodle's worksheet.
    """
    if out_of <= 0:
        raise UserError("The assignment is worth no points, so there is nothing to export.")
    export = read_export(path)
    table, index = export.table, find_column(export, column)
    matches = match(roster, export.people)
    students = {row: found.student for row, found in matches.items() if found.student}
    if not students:
        raise UserError(
            f"Nobody in {path} is on the roster. Is it this course's export, and does it have "
            "a username, email or id that the roster has too?"
        )
    mark = table.decimal_mark or ("," if table.delimiter == ";" else ".")
    cells, written, replaced, kept, maximum = {}, {}, {}, {}, None
    for row, student in students.items():
        score, old = scores.get(student), row[index]
        maximum = column_maximum(export, index, row)
        has_grade = any(map(str.isdigit, old))
        if _is_excused_or_locked(export, row, index):
            kept[student] = old if bare(old) in _EXCUSED else f"{old} (locked)".strip()
        elif score is not None:
            grade = _scaled(score, out_of, maximum or out_of)
            cells[row], written[student] = str(grade).replace(".", mark), float(grade)
            if has_grade and table.number(old) != float(grade):
                replaced[student] = old
        elif has_grade:
            kept[student] = old
    scored = {student for student, score in scores.items() if score is not None}
    return Filled(
        table.with_cells(index, cells),
        table.header[index],
        maximum,
        written,
        replaced,
        kept,
        without_row=tuple(sorted(scored - set(students.values()))),
        without_student=tuple(
            f"line {row.line}: {person.label}"
            for row, person in export.people.items()
            if row not in students
        ),
    )


def _is_excused_or_locked(export: Export, row: Row, column: int) -> bool:
    locked = bare(row[export.column("gradecanbechanged")]) == "no"
    return locked or bare(row[column]) in _EXCUSED


def _scaled(score: float, out_of: float, maximum: float) -> Decimal:
    """To two places, as all three show it; halves go up, and never past the maximum."""
    top = Decimal(str(maximum))
    exact = Decimal(str(score)) * top / Decimal(str(out_of))
    rounded = exact.quantize(Decimal("0.01"), ROUND_HALF_UP)
    return top if exact <= top < rounded else rounded
