"""Take in a download, and take the instructor's word on whose a file is."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from collatelab.classroom.access import held
from collatelab.classroom.doubts import folder_key
from collatelab.classroom.downloads import Downloads
from collatelab.classroom.filing import NEW, OLDER, REPLACED, UNCHANGED, enrolled_in, file_downloads
from collatelab.classroom.folder import ROSTER, ClassFolder
from collatelab.classroom.hand_ins import find_hand_ins
from collatelab.classroom.lms import Download, exchange
from collatelab.classroom.lms.download import check_worksheet, list_entries
from collatelab.classroom.lms.export import read_export
from collatelab.classroom.lms.student import students_named
from collatelab.classroom.ownership import pieces_of
from collatelab.classroom.publish import publish
from collatelab.classroom.receipts import Receipts
from collatelab.classroom.settings import AssignmentSettings
from collatelab.classroom.sheet import Sheet
from collatelab.classroom.validation import nearest
from collatelab.core.errors import UserError

__all__ = ["NEW", "OLDER", "REPLACED", "UNCHANGED", "Collected", "collect", "match_by_hand"]


@dataclass(frozen=True)
class Collected:
    download: Download
    outcomes: dict[str, str]  # by student
    sheet: Sheet


def collect(
    folder: ClassFolder, settings: AssignmentSettings, source: Path, worksheet: Path | None = None
) -> Collected:
    submitted, real = folder.root / "submitted", source.resolve()
    if real.is_relative_to(submitted) or submitted.is_relative_to(real):
        raise UserError(f"{source} overlaps the class's submitted/, which needs no collecting.")
    entries, export = list_entries(source), read_export(worksheet) if worksheet else None
    download = enrolled_in(folder, settings).sort(entries, export)
    if export:
        check_worksheet(download.kind, export)
    if not download.roster_ids and not download.attempts:
        raise UserError(
            f"The class has no roster to match {source} against. "
            f"Save your gradebook export as {folder.root / ROSTER}."
        )
    # Once some work is in, a download that matches nobody may be a newcomer's, so it is kept.
    is_likely = any(claim.owners or claim.names_suspects for claim in download.claims)
    if not is_likely and not folder.senders(settings):
        examples = [f"{each.file}: {each.cause}" for each in download.unmatched[:5]]
        opening = f"Nothing in {source} matches the roster, so nothing was collected."
        raise UserError("\n  ".join([opening, *examples]))
    if download.kind == "exchange":
        entries = exchange.of_assignment(entries, settings.name)

    with held(folder):
        find_hand_ins(folder, settings)  # so that bad settings stop it before anything moves
        Downloads(folder.records(settings)).add(real.name, entries, worksheet)
        outcomes = file_downloads(folder, settings)
        sheet = publish(folder, settings, find_hand_ins(folder, settings))
    return Collected(download, outcomes, sheet)


def match_by_hand(
    folder: ClassFolder, settings: AssignmentSettings, file: str, students: Sequence[str]
) -> tuple[list[str], Sheet]:
    """With no students, it is nobody's. Returns the files that were meant, and the new sheet."""
    owners = tuple(sorted({_one_student(folder, name) for name in students}))
    with held(folder):
        find_hand_ins(folder, settings)
        downloads = Downloads(folder.records(settings))
        keys = _keys_named(folder, settings, downloads, file)
        if owners:
            _check_ownable(folder, settings, keys, owners)
        downloads.decide(list(keys.values()), owners)
        return list(keys), publish(folder, settings, find_hand_ins(folder, settings))


def _one_student(folder: ClassFolder, name: str) -> str:
    ids = students_named(name, folder.roster)
    if len(ids) != 1:
        advice = nearest(name, [s.id for s in folder.roster]) or f"Use an id from {ROSTER}"
        raise UserError(f"{name!r} names {len(ids) or 'no'} students. {advice}.")
    return ids[0]


def _keys_named(
    folder: ClassFolder, settings: AssignmentSettings, downloads: Downloads, name: str
) -> dict[str, str]:
    """By file. A pattern is tried on unmatched files alone, so it cannot take anyone's work."""
    receipts = Receipts.load(folder, settings)
    pieces = pieces_of(downloads, enrolled_in(folder, settings), receipts.by_student)
    unmatched = {file: doubt.key for file, doubt in receipts.by_file.items() if doubt.key}
    known = {file: piece.key for piece in pieces for file in piece.claim.files} | unmatched
    for student in folder.senders(settings):
        receipt = receipts.by_student.get(student)
        place = f"submitted/{student}/{settings.name}"
        known[place] = (receipt and receipt.key) or known.get(place, folder_key(student))
    if name in known:
        return {name: known[name]}
    owned = {piece.key for piece in pieces if piece.claim.owners}
    if found := [f for f in unmatched if fnmatchcase(f, name) and known[f] not in owned]:
        return {file: known[file] for file in found}
    advice = nearest(name, known) or f"The unmatched files are: {', '.join(unmatched) or 'none'}"
    raise UserError(f"Nothing named {name!r} has been collected for {settings.name}. {advice}.")


def _check_ownable(
    folder: ClassFolder, settings: AssignmentSettings, keys: dict[str, str], owners: Sequence[str]
) -> None:
    if len(set(keys.values())) > 1:
        raise UserError(f"That fits several pieces of work: {', '.join(keys)}. Name one.")
    file, key = next(iter(keys.items()))
    pieces = pieces_of(Downloads(folder.records(settings)), enrolled_in(folder, settings), {})
    if key.startswith(folder_key("")):
        if owners[1:] or folder.place("submitted", settings, owners[0]).exists():
            raise UserError(f"{file} can go only to one student, who has no work in submitted/.")
    elif not any(piece.key == key and piece.claim.attempt for piece in pieces):
        raise UserError(f"No download that was kept holds {file}. Collect it first.")
