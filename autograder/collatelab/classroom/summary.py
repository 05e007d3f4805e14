"""What an instructor must be told before they rely on a sheet."""

from collections.abc import Iterable, Iterator

from collatelab.classroom.sheet import Sheet, SheetRow


def unscored(sheet: Sheet) -> Iterator[str]:
    by_cause: dict[tuple[str, str], list[SheetRow]] = {}
    for row in sheet.without_score:
        by_cause.setdefault((row.status, row.cause.rstrip(".")), []).append(row)
    for (status, cause), rows in by_cause.items():
        yield f"No score for {ids(rows)} ({status}): {cause}."


def shortfalls(sheet: Sheet) -> Iterator[str]:
    yield from unscored(sheet)
    by_concern: dict[str, list[SheetRow]] = {}
    for row in sheet.rows:
        for concern in row.concerns:
            by_concern.setdefault(concern, []).append(row)
    yield from (f"Look at {ids(rows)}: {concern}" for concern, rows in by_concern.items())
    if unmarked := sheet.awaiting_marks:
        yield (
            f"Written answers still to be marked, and so far worth nothing "
            f"({len(unmarked)}): {ids(unmarked)}."
        )
    yield from (f"Unmatched: {file}. {cause}" for file, cause in sheet.unmatched.items())
    yield from sheet.warnings
    if sheet.release_note:
        yield sheet.release_note
    yield from sheet.rescoring.take_lines()


def absences(sheet: Sheet) -> Iterator[str]:
    by_cause: dict[str, list[SheetRow]] = {}
    for row in sheet.having("missing"):
        by_cause.setdefault(row.cause, []).append(row)
    for cause, rows in by_cause.items():
        exported = "blank" if rows[0].score is None else "0"
        yield f"{cause[0].upper()}{cause[1:]}, so {exported} ({len(rows)}): {ids(rows)}."


def ids(rows: Iterable[SheetRow]) -> str:
    return ", ".join(row.student.id for row in rows)
