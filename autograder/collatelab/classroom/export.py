"""A sheet as files for the LMS: grades, and feedback pages."""

from collections import defaultdict
from dataclasses import replace
from html import escape
from pathlib import Path

from collatelab.classroom.feedback_files import feedback_file, upload_name
from collatelab.classroom.lms import Filled, Student, fill_column
from collatelab.classroom.lms.feedback import zipped
from collatelab.classroom.sheet import Sheet, SheetRow
from collatelab.core.errors import UserError
from collatelab.report.spreadsheet import csv_text


def grades_csv(sheet: Sheet) -> str:
    cells = sheet.part_names
    extras = {
        "group": [row.hand_in.group if row.hand_in else "" for row in sheet.rows],
        "comments": [row.comments for row in sheet.rows],
    }
    extras = {title: values for title, values in extras.items() if any(values)}
    header = ["student", "name", "status", "score", "max_score", "late_penalty", *cells, "notes"]
    lines: list[list[str | float | None]] = [[*header, *extras]]
    for n, row in enumerate(sheet.rows):
        marks = {part.name: part for part in row.parts} if row.status == "graded" else {}
        lines.append([row.student.id, row.student.name, row.status, row.score, sheet.max_score])
        lines[-1] += [row.penalty if marks else None]
        lines[-1] += [marks[cell].points if marks else None for cell in cells]
        lines[-1] += [remarks(row), *(values[n] for values in extras.values())]
    # The byte-order mark is how Excel knows that names are in UTF-8.
    return "\ufeff" + csv_text(lines)


def remarks(row: SheetRow) -> str:
    unmarked = "The written answer is still to be marked." if row.awaits_marking else ""
    cause = f"{row.cause.rstrip('.')}." if row.cause else ""
    review = row.stored.result.review if row.stored else ()
    found = [cause, unmarked, row.lateness.text, *review, *row.concerns]
    return " ".join(filter(None, dict.fromkeys(found)))


def fill_export(sheet: Sheet, export: Path, column: str | None) -> Filled:
    students = [row.student for row in sheet.rows]
    scores = {row.student.id: row.score for row in sheet.rows}
    comments = {row.student.id: _as_html(row.comments) for row in sheet.rows if row.comments}
    return fill_column(export, column, students, scores, sheet.max_score, comments)


def feedback_zip(sheet: Sheet) -> tuple[bytes, int, list[str]]:
    """The zip, how many students it has feedback for, and those whose page the LMS cannot take."""
    rows = sheet.having("graded", "unreadable")
    if not rows:
        raise UserError(
            f"{sheet.settings.name} has no current feedback. Run `collatelab class grade` first."
        )
    names = {row.student.id: upload_name(row.hand_in) for row in sheet.rows if row.hand_in}
    if not any(row.hand_in and row.hand_in.receipt.upload_name for row in rows):
        names = {student: f"{student}.html" for student in names}
    readers = defaultdict(list)
    for row in sheet.rows:
        if name := names.get(row.student.id):
            readers[name].append(row)
    files, sent = {}, set[str]()
    for name, team in readers.items():
        # The LMS shows a group's file to every member, so it must be true of them all.
        if team[0].status in ("graded", "unreadable") and len({*map(_outcome, team)}) == 1:
            files[name] = feedback_file(sheet, _for_all(team), name)
            sent.update(row.student.id for row in team)
    packed = zipped(dict(sorted(files.items())))
    return packed, len(sent), [row.student.id for row in rows if row.student.id not in sent]


def _outcome(row: SheetRow) -> object:
    marks = tuple(part.points for part in row.parts)
    return row.status, row.score, marks, row.comments, row.slip_days


def _for_all(team: list[SheetRow]) -> SheetRow:
    first = team[0]
    if len(team) == 1 or first.hand_in is None:
        return first
    return replace(first, student=Student("", first.hand_in.group))


def _as_html(comments: str) -> str:
    return f"<p>{'<br>'.join(escape(comments).splitlines())}</p>"
