"""Which column of an export the instructor means, and what it is out of."""

import re

from collatelab.classroom.lms.export import Export, bare
from collatelab.classroom.lms.table import Row
from collatelab.core.errors import UserError

_TITLE_AND_ID = re.compile(r"(.*?)\s*(?:\[[^\[\]]*\])?\s*(?:\((\d+)\)|\|\s*(\d+))?", re.DOTALL)
_BLACKBOARD_POINTS = re.compile(r"\[[^\[\]:]*:\s*([^\[\]\d]*)(\d[\d.,]*)\s*([^\[\]]*)\][^\[\]]*$")
_BRIGHTSPACE_GRADE = re.compile(r"(.*?)\s+Points Grade\s*(<.*>)?", re.DOTALL)
_BRIGHTSPACE_POINTS = re.compile(r"<.*\bMaxPoints:\s*([\d.,]+)")
_NO_COLUMN = {
    "brightspace": 'Export the grades again, with "Points grade" chosen under Grade Values.',
    "blackboard": "A heading must state its maximum, as in 'Lab 2 [Total Pts: 20 Score] |310002'.",
}


def find_column(export: Export, wanted: str | None) -> int:
    """By its whole heading, its title, its id, or words that only its title has."""
    header, grade_columns = export.table.header, _grade_columns(export)
    choices = "; ".join(header[column] for column in grade_columns) or "none"
    if not grade_columns and export.kind in _NO_COLUMN:
        raise UserError(f"{export.table.file} has no column for points. {_NO_COLUMN[export.kind]}")
    if wanted is None:
        if len(grade_columns) == 1:
            return grade_columns[0]
        raise UserError(f"Say which column of {export.table.file} to fill. It has: {choices}.")
    words = _words(wanted)
    everything = range(len(header.values))
    found = (
        [c for c in everything if header[c] == wanted.strip()]
        or [c for c in everything if words and words in _heading_title_and_id(header[c])]
        or [
            c
            for c in grade_columns
            if words and f" {words} " in f" {_heading_title_and_id(header[c])[1]} "
        ]
    )
    found = [column for column in found if column in grade_columns] or found
    if not found:
        raise UserError(f"{export.table.file} has no column {wanted!r}. It has: {choices}.")
    if len(found) > 1:
        raise UserError(
            f"{wanted!r} fits several columns of {export.table.file}: "
            f"{'; '.join(header[column] for column in found)}. Give the whole heading."
        )
    if found[0] not in grade_columns:
        raise UserError(
            f"{header[found[0]]!r} in {export.table.file} does not take grades. "
            f"The columns that do: {choices}."
        )
    return found[0]


def column_maximum(export: Export, column: int, row: Row) -> float | None:
    """None only for a plain file that does not say."""
    heading = export.table.header[column]
    if export.kind == "moodle":
        text = row[export.column("maximumgrade") or column + 1]
    elif export.kind == "brightspace":
        points = _BRIGHTSPACE_POINTS.search(heading)
        text = points[1] if points else ""
    elif export.kind == "blackboard":
        points = _BLACKBOARD_POINTS.search(heading)
        text = points[2] if points else ""
        if points and bare(points[3]) in ("percentage", "letter", "text", "completeincomplete"):
            raise UserError(
                f"{heading!r} is shown as {points[3]}, not in points. In Blackboard, set its "
                "primary display to Score, and download the file again."
            )
    else:
        text = export.points_row[column] if export.points_row else ""
    if not text and export.kind == "plain":
        return None
    maximum = export.table.number(text)
    if maximum is None or maximum <= 0:
        raise UserError(
            f"{export.table.file} gives {f'{text!r} as the' if text else 'no'} maximum for "
            f"{heading!r}, so scores cannot be scaled to it. Give the assignment a number of "
            "points, and use the export as it is downloaded."
        )
    return maximum


def _grade_columns(export: Export) -> list[int]:
    header = export.table.header
    columns = [
        c for c, text in enumerate(header.values) if text and c not in export.fields.values()
    ]
    if export.kind == "canvas":
        points = export.points_row
        return [
            column
            for column in columns
            if re.search(r"\(\d+\)$", header[column])
            or (points and export.table.number(points[column]) is not None)
            if not (points and bare(points[column]) == "readonly")
        ]
    if export.kind == "brightspace":
        return [column for column in columns if _BRIGHTSPACE_GRADE.fullmatch(header[column])]
    if export.kind == "blackboard":
        # A total is out of "up to" so many points.
        found = ((column, _BLACKBOARD_POINTS.search(header[column])) for column in columns)
        return [column for column, points in found if points and not points[1].strip()]
    if export.kind == "moodle":
        if (grade := export.column("grade")) is not None:
            return [grade]
        # In any language, the grade comes just before a maximum that is the same for everyone.
        maxima = ({export.table.number(row[c + 1]) for row in export.people} for c in columns)
        return [c for c, values in zip(columns, maxima) if len(values) == 1 and all(values)][-1:]
    return columns


def _heading_title_and_id(heading: str) -> list[str]:
    if graded := _BRIGHTSPACE_GRADE.fullmatch(heading):
        return [_words(heading), _words(graded[1]), ""]
    parts = _TITLE_AND_ID.fullmatch(heading)
    assert parts is not None
    return [_words(heading), _words(parts[1]), parts[2] or parts[3] or ""]


def _words(text: str) -> str:
    """Keeps 2.1 whole, so that "Lab 2" is not taken for "Lab 2.1"."""
    return " ".join(re.findall(r"[^\W_]+(?:\.\d+)*", text.casefold()))
