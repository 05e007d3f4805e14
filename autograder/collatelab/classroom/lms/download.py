"""Sort a download into each student's latest attempt. The download is never changed."""

from collections.abc import Sequence
from datetime import UTC, tzinfo
from pathlib import Path

from collatelab.classroom.lms import blackboard, canvas, exchange, moodle, plain
from collatelab.classroom.lms.attempt import Attempt, Download, Sender, Unmatched
from collatelab.classroom.lms.export import read_export
from collatelab.classroom.lms.roster import safe_id
from collatelab.classroom.lms.student import Student, match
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
) -> Download:
    """`source` is a zip or a folder, and `zone` the time zone in which the LMS printed its times.

    `worksheet` is Moodle's grading worksheet for this assignment, or a Canvas gradebook export
    if the roster lacks Canvas's ids. `assignment` picks one from nbgrader's exchange.
    """
    entries = _list_entries(source)
    files = [entry for entry in entries if not entry.is_folder]
    export = read_export(worksheet) if worksheet else None
    strays = None
    if exchange.recognises(entries):
        kind = "exchange"
        senders, strays = exchange.senders(entries, assignment, zone)
    elif moodle.recognises(files):
        kind, senders = "moodle", moodle.senders(files, export, zone)
    elif blackboard.recognises(files):
        kind, senders = "blackboard", blackboard.senders(files, roster, zone)
    elif canvas.recognises(files, roster):
        kind, senders = "canvas", canvas.senders(files, roster, export)
    else:
        kind, senders = "plain", plain.senders(entries, roster, assignment)
    if strays is None:
        claimed = {path for sender in senders for path in sender.files}
        strays = [entry for entry in files if entry.path not in claimed]
    return _match_to_roster(kind, senders, strays, roster)


def roster_of_senders(source: Path, assignment: str | None = None) -> list[Student]:
    """For a class with no roster: the names in a plain folder or an exchange. An LMS gives none."""
    entries = _list_entries(source)
    kind = sort_download(source, [], zone=UTC, assignment=assignment).kind
    if kind == "exchange":
        senders, _ = exchange.senders(entries, assignment, UTC)
    else:
        senders = plain.senders(entries, [], assignment) if kind == "plain" else []
    names = [sender.person.login or sender.person.name for sender in senders]
    return [Student(safe_id(name), login=name) for name in names]


def _list_entries(source: Path) -> list[Entry]:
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


def _match_to_roster(
    kind: str, senders: list[Sender], strays: list[Entry], roster: Sequence[Student]
) -> Download:
    matches = match(roster, {index: sender.person for index, sender in enumerate(senders)})
    attempts: dict[str, Attempt] = {}
    unmatched = [Unmatched(entry.path, "Its name does not say whose it is.") for entry in strays]
    doubtful: set[str] = set()
    for index, sender in enumerate(senders):
        found = matches[index]
        if not sender.attempts:
            if sender.advice:
                unmatched.append(Unmatched(sender.person.label, sender.advice))
                doubtful.update(found.candidates)
        elif found.student and found.student not in attempts:
            attempts[found.student] = _latest_attempt(sender, found.by_name)
        else:
            candidates = sorted({*found.candidates, *sender.candidates})
            doubtful.update(candidates)
            cause = f"{sender.person.label} is not on the roster."
            if candidates:
                cause = f"It may belong to {' or '.join(candidates)}, but that is not certain."
            unmatched += [Unmatched(f, f"{cause} {sender.advice}".strip()) for f in sender.files]
    absent = sorted(student.id for student in roster if student.id not in attempts)
    return Download(
        kind,
        dict(sorted(attempts.items())),
        tuple(sorted(unmatched, key=lambda item: item.file)),
        missing=tuple(student for student in absent if student not in doubtful),
        uncertain=tuple(student for student in absent if student in doubtful),
    )


def _latest_attempt(sender: Sender, by_name: bool) -> Attempt:
    *earlier, attempt = sender.attempts
    if earlier:
        attempt.notes.append(f"This is the latest of {len(sender.attempts)} attempts.")
    if attempt.text_only:
        attempt.notes.append("Only text or a link was handed in, with no file.")
        if not all(other.text_only for other in earlier):
            attempt.notes.append("An earlier attempt does have files.")
    if by_name:
        attempt.notes.append(f"Matched by name alone, as {sender.person.name}.")
    return attempt
