"""A sheet as files for the LMS: grades, and feedback pages."""

from pathlib import Path

from collatelab.classroom import pages
from collatelab.classroom.lms import Filled, fill_column, pack_feedback
from collatelab.classroom.sheet import Sheet, SheetRow
from collatelab.core.errors import UserError
from collatelab.report.spreadsheet import csv_text


def grades_csv(sheet: Sheet) -> str:
    cells = sheet.part_names
    header = ["student", "name", "status", "score", "max_score", "late_penalty", *cells, "notes"]
    lines: list[list[str | float | None]] = [[*header]]
    for row in sheet.rows:
        marks = {part.name: part for part in row.parts} if row.status == "graded" else {}
        lines.append([row.student.id, row.student.name, row.status, row.score, sheet.max_score])
        lines[-1] += [row.penalty if marks else None]
        lines[-1] += [marks[cell].points if marks else None for cell in cells]
        lines[-1] += [remarks(row)]
    # The byte-order mark is how Excel knows that names are in UTF-8.
    return "\ufeff" + csv_text(lines)


def remarks(row: SheetRow) -> str:
    unmarked = "The written answer is still to be marked." if row.awaits_marking else ""
    cause = f"{row.cause.rstrip('.')}." if row.cause else ""
    return " ".join(filter(None, [cause, unmarked, row.lateness.text, *row.concerns]))


def fill_export(sheet: Sheet, export: Path, column: str | None) -> Filled:
    scores = {row.student.id: row.score for row in sheet.rows}
    return fill_column(export, column, [row.student for row in sheet.rows], scores, sheet.max_score)


def feedback_zip(sheet: Sheet) -> tuple[bytes, int, list[str]]:
    """The zip, how many pages it has, and the students whose page the LMS cannot take."""
    rows = sheet.having("graded", "unreadable")
    if not rows:
        raise UserError(
            f"{sheet.settings.name} has no current feedback. Run `collatelab class grade` first."
        )
    found = {row.student.id: pages.feedback_page(sheet, row) for row in rows}
    names = {row.student.id: row.hand_in.receipt.upload_name for row in rows if row.hand_in}
    packed, by_hand = pack_feedback(found, names)
    return packed, len(found) - len(by_hand), by_hand
