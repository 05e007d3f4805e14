"""Copy each student's latest attempt from a download into submitted/, byte for byte."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from collatelab.classroom.access import held
from collatelab.classroom.folder import ROSTER, ClassFolder, write_if_changed
from collatelab.classroom.hand_ins import (
    NBGRADER_FILES,
    TIMESTAMP,
    digest_of,
    find_hand_ins,
    read_timestamp,
    timestamp_text,
)
from collatelab.classroom.lms import Attempt, Download, sort_download
from collatelab.classroom.lms.download import roster_of_senders
from collatelab.classroom.publish import publish
from collatelab.classroom.receipts import Doubts, Receipt, Receipts
from collatelab.classroom.settings import AssignmentSettings
from collatelab.classroom.sheet import Sheet
from collatelab.core.errors import UserError

NEW, REPLACED, UNCHANGED, OLDER = "new", "replaced", "unchanged", "older"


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
    roster = folder.roster or roster_of_senders(source, settings.name)
    if not roster:
        raise UserError(
            f"The class has no roster to match {source} against. "
            f"Save your gradebook export as {folder.root / ROSTER}."
        )
    download = sort_download(
        source, roster, zone=folder.settings.zone, worksheet=worksheet, assignment=settings.name
    )
    if not download.attempts and not download.uncertain:
        examples = [f"{each.file}: {each.cause}" for each in download.unmatched[:5]]
        raise UserError("\n  ".join([f"Nothing in {source} matches the roster.", *examples]))

    with held(folder):
        find_hand_ins(folder, settings)  # so that bad settings stop it before anything moves
        receipts = Receipts.load(folder, settings)
        collector = _Collector(folder, settings, receipts, download.kind)
        outcomes = {student: collector.take(student, a) for student, a in download.attempts.items()}
        unmatched = {each.file: each.cause for each in download.unmatched}
        origin = real.name if download.kind == "plain" else download.kind
        receipts.doubts[origin] = Doubts(unmatched, list(download.uncertain))
        receipts.save(folder, settings)
        sheet = publish(folder, settings, find_hand_ins(folder, settings))
    return Collected(download, outcomes, sheet)


@dataclass
class _Collector:
    folder: ClassFolder
    settings: AssignmentSettings
    receipts: Receipts
    kind: str

    def take(self, student: str, attempt: Attempt) -> str:
        place = self.folder.place("submitted", self.settings, student)
        is_there = place.is_dir() and student not in self.receipts.unfinished
        before = self.receipts.by_student.get(student, Receipt())
        earlier = read_timestamp(place)
        files, unreadable = attempt.read_files()
        refused = {each.file: each.cause for each in unreadable}
        digest = digest_of(files, refused)
        notes, late = list(attempt.notes), attempt.late

        if is_there and digest == before.digest:
            # Left alone, since the instructor may have mended a file.
            outcome, late = UNCHANGED, before.late if late is None else late
            if attempt.submitted:
                write_if_changed(place / TIMESTAMP, timestamp_text(attempt.submitted))
        elif is_there and earlier and attempt.submitted and attempt.submitted < earlier:
            return OLDER
        else:
            outcome = REPLACED if place.exists() else NEW
            if not attempt.submitted and late is None and (earlier or before.late):
                notes.append("This has no time, so the lateness of the one it replaced is gone.")
            self._put(student, place, self._with_nbgrader_files(files, attempt))
        upload_name = attempt.upload_name or before.upload_name
        self.receipts.by_student[student] = Receipt(digest, late, upload_name, notes, refused)
        self.receipts.unfinished = [s for s in self.receipts.unfinished if s != student]
        return outcome

    def _with_nbgrader_files(self, files: dict[str, bytes], attempt: Attempt) -> dict[str, bytes]:
        # A student's own timestamp.txt must not decide whether they were late.
        reserved = (TIMESTAMP,) if self.kind == "exchange" else NBGRADER_FILES
        kept = {
            f"own-{name}" if name.split("/")[0].lower() in reserved else name: data
            for name, data in files.items()
        }
        if attempt.submitted:
            kept[TIMESTAMP] = timestamp_text(attempt.submitted).encode()
        return kept

    def _put(self, student: str, place: Path, files: dict[str, bytes]) -> None:
        draft = self.folder.records(self.settings) / "incoming"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        for name, data in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(data)
        # Saved first, so that new files are never graded under an old receipt.
        self.receipts.unfinished.append(student)
        self.receipts.save(self.folder, self.settings)
        if place.exists():
            shelf = self.folder.place("replaced", self.settings, student)
            shelf.mkdir(parents=True, exist_ok=True)
            taken = [int(path.name) for path in shelf.iterdir() if path.name.isdecimal()]
            place.rename(shelf / str(max(taken, default=0) + 1))
        place.parent.mkdir(parents=True, exist_ok=True)
        draft.rename(place)
