"""Sort a download into each student's latest attempt. The download is never changed."""

from collections.abc import Sequence
from datetime import UTC, tzinfo
from pathlib import Path

from collatelab.classroom.lms import blackboard, brightspace, canvas, exchange, moodle, plain
from collatelab.classroom.lms.attempt import Download
from collatelab.classroom.lms.claims import claims_of, stray_claim
from collatelab.classroom.lms.export import Export, read_export
from collatelab.classroom.lms.groups import Group
from collatelab.classroom.lms.roster import safe_id
from collatelab.classroom.lms.student import Student
from collatelab.core.errors import UserError
from collatelab.notebook.limits import Refused
from collatelab.notebook.submission.entry import Entry
from collatelab.notebook.submission.tree import folder_entries, zip_entries


def sort_download(
    source: Path,
    roster: Sequence[Student],
    *,
    zone: tzinfo,
    worksheet: Path | None = None,
    assignment: str | None = None,
    groups: Sequence[Group] = (),
) -> Download:
    """`source` is a zip or a folder, and `zone` the time zone in which the LMS printed its times.

    `worksheet` is Moodle's grading worksheet for this assignment, or a Canvas gradebook export
    if the roster lacks Canvas's ids. `assignment` picks one from nbgrader's exchange.
    """
    entries = list_entries(source)
    export = read_export(worksheet) if worksheet else None
    return sort_entries(entries, roster, zone, export, assignment, groups)


def sort_entries(
    entries: list[Entry],
    roster: Sequence[Student],
    zone: tzinfo,
    worksheet: Export | None = None,
    assignment: str | None = None,
    groups: Sequence[Group] = (),
) -> Download:
    files = [entry for entry in entries if not entry.is_folder]
    kind, strays = kind_of(entries, roster), None
    if kind == "exchange":
        senders, strays = exchange.senders(entries, assignment, zone)
    elif kind == "moodle":
        senders = moodle.senders(files, roster, worksheet, zone)
    elif kind == "brightspace":
        files = brightspace.without_index(files)
        senders = brightspace.senders(files, roster, zone)
    elif kind == "blackboard":
        senders = blackboard.senders(files, roster, zone)
    elif kind == "canvas":
        senders = canvas.senders(files, roster, worksheet, groups)
    else:
        senders = plain.senders(entries, roster, assignment)
    if strays is None:
        claimed = {path for sender in senders for path in sender.files}
        strays = [entry for entry in files if entry.path not in claimed]
    claims = [*claims_of(senders, roster, groups), *(stray_claim(e, roster) for e in strays)]
    return Download(kind, claims, tuple(sorted(student.id for student in roster)))


def kind_of(entries: Sequence[Entry], roster: Sequence[Student]) -> str:
    files = [entry for entry in entries if not entry.is_folder]
    if exchange.recognises(entries):
        return "exchange"
    if moodle.recognises(files):
        return "moodle"
    if brightspace.recognises(files):
        return "brightspace"
    if blackboard.recognises(files):
        return "blackboard"
    return "canvas" if canvas.recognises(files, roster) else "plain"


def check_worksheet(kind: str, worksheet: Export) -> None:
    """One that would add nothing is refused, since its owner expects times or names from it."""
    file = worksheet.table.file
    if kind == "canvas" and worksheet.kind != "canvas":
        raise UserError(
            f"This is a Canvas download, and {file} is not Canvas's gradebook, so --worksheet "
            "cannot use it. For times of handing in, use the assignment's `times` setting."
        )
    if kind not in ("canvas", "moodle"):
        raise UserError(f"This is a {kind} download, which has no use for --worksheet {file}.")


def roster_of_senders(entries: list[Entry], assignment: str | None = None) -> list[Student]:
    """For a class with no roster: the names in a plain folder or an exchange. An LMS gives none."""
    kind = kind_of(entries, [])
    if kind == "exchange":
        senders, _ = exchange.senders(entries, assignment, UTC)
    else:
        senders = plain.senders(entries, [], assignment) if kind == "plain" else []
    names = [sender.person.login or sender.person.name for sender in senders]
    return [Student(safe_id(name), login=name) for name in names]


def list_entries(source: Path) -> list[Entry]:
    if not source.exists():
        raise UserError(f"There is no file or folder at {source}.")
    try:
        entries = folder_entries(source) if source.is_dir() else zip_entries(source)
    except Refused as refusal:
        cause = "It is damaged, cut off or not a zip" if refusal.__cause__ else str(refusal)
        raise UserError(f"{source} cannot be opened. {cause.rstrip('.')}.") from refusal
    except OSError as error:
        raise UserError(f"{source} could not be read: {error.strerror}.") from error
    if not entries:
        raise UserError(f"{source} is empty.")
    return entries
