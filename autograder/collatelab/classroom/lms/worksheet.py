"""What a row of Moodle's grading worksheet says. Its words follow the user's language.

The order of its columns does not: identifier, name and ids, status, group, grade, maximum, whether
the grade can be changed, the time of the submission, the time of the grade, and comments.
"""

import re

from collatelab.classroom.lms.export import Export, bare, last_modified_columns
from collatelab.classroom.lms.table import Row

_STATUS = ("status", "statut", "estado", "stato", "статус", "状态", "狀態", "ステータス")
_NO = {
    "no", "nein", "non", "não", "nee", "nej", "nei", "ei", "nie", "ne", "nem", "nu", "hayır",
    "нет", "ні", "όχι", "tidak", "không", "否", "いいえ", "아니오", "아니요", "لا", "לא",
}  # fmt: skip


def submitted_text(worksheet: Export, row: Row) -> str:
    return row[_column(worksheet, "lastmodifiedsubmission", 0, 0)]


def is_draft(worksheet: Export, row: Row) -> bool:
    """Of the statuses, only "Draft (not submitted)" and its translations have brackets."""
    return bool(re.search(r"[(（]\D+[)）]$", _status(worksheet, row)))


def shows_work(worksheet: Export, row: Row) -> bool:
    status = _status(worksheet, row)
    if is_draft(worksheet, row) or status == "No submission":
        return False
    return status.startswith("Submitted") or any(map(str.isdigit, submitted_text(worksheet, row)))


def is_locked(worksheet: Export, row: Row) -> bool:
    return bare(row[_column(worksheet, "gradecanbechanged", 0, -1)]) in _NO


def comments_column(worksheet: Export) -> int | None:
    """It is there only if the assignment has feedback comments switched on."""
    if worksheet.column("lastmodifiedgrade") is not None:
        return worksheet.column("feedbackcomments")
    found = _column(worksheet, "feedbackcomments", 1, 1)
    return found if worksheet.table.header[found] else None


def _column(worksheet: Export, english: str, time: int, offset: int) -> int | None:
    """By its English heading, or else by its distance from one of the two columns of times."""
    times = last_modified_columns(worksheet.table.header.values)
    found = worksheet.column(english)
    return times[time] + offset if found is None and times else found


def _status(worksheet: Export, row: Row) -> str:
    """Without what Moodle adds after it, such as how late it was."""
    column = worksheet.column(*_STATUS)
    return row[max(worksheet.fields.values()) + 1 if column is None else column].split(" - ")[0]
