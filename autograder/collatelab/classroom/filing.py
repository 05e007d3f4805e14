"""Bring submitted/ into line with the kept downloads, the roster and the groups.

Every command does this first. It has nothing to do unless one of those has changed.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from collatelab.classroom import submitted
from collatelab.classroom.doubts import doubts_of, true_owners
from collatelab.classroom.downloads import Downloads
from collatelab.classroom.folder import ROSTER, ClassFolder, write_if_changed
from collatelab.classroom.identity import enrolments
from collatelab.classroom.lms.groups import read_groups
from collatelab.classroom.ownership import Enrolled, Owned, Piece, owned_by_student, pieces_of
from collatelab.classroom.receipts import Receipt, Receipts
from collatelab.classroom.settings import AssignmentSettings
from collatelab.classroom.submitted import NBGRADER_FILES, TIMESTAMP, timestamp_text
from collatelab.core.errors import UserError
from collatelab.course.fingerprints import digest

NEW, REPLACED, UNCHANGED, OLDER = "new", "replaced", "unchanged", "older"


def enrolled_in(folder: ClassFolder, settings: AssignmentSettings) -> Enrolled:
    present = {student.id: student for student in folder.roster}
    former = {name: each.student for name, each in enrolments(folder.root).items()}
    students = list((former | present).values())
    if settings.groups and settings.families:
        raise UserError(f"{settings.name} is drawn for each student, so it cannot have groups.")
    if settings.groups and not students:
        raise UserError(f"Groups need a roster. Save one as {folder.root / ROSTER}.")
    groups = read_groups(settings.groups, students) if settings.groups else []
    return Enrolled(students, groups, folder.settings.zone, settings.name)


def file_downloads(folder: ClassFolder, settings: AssignmentSettings) -> dict[str, str]:
    """Returns what became of each student's work in a new download. The caller holds the folder."""
    downloads, receipts = Downloads(folder.records(settings)), Receipts.load(folder, settings)
    enrolled = enrolled_in(folder, settings)
    if not (downloads.kept or folder.senders(settings) or receipts != Receipts()):
        return {}

    def state() -> str:
        people = [vars(student) for student in enrolled.students], [s.id for s in folder.roster]
        groups = [vars(group) for group in enrolled.groups]
        places = folder.senders(settings), receipts.unfinished
        return digest([people, groups, str(enrolled.zone), downloads.last_number, places])

    if state() == receipts.state:
        return {}
    if downloads.last_number < receipts.filed_to:  # the downloads' index was deleted
        receipts.filed_to = 0
    pieces = pieces_of(downloads, enrolled, receipts.by_student)
    owned = owned_by_student(pieces, enrolled.groups)
    filer = _Filer(folder, settings, receipts, pieces, owned)
    filer.take_back()
    for old, new in true_owners(folder.senders(settings), receipts, pieces, downloads).items():
        filer.hand_over(old, new)
    outcomes = {student: filer.place(student, each) for student, each in owned.items()}
    receipts.open = doubts_of(folder, settings, receipts, pieces, downloads, enrolled)
    fresh = [piece for piece in pieces if piece.download.number > receipts.filed_to]
    passed_over = {student: OLDER for piece in fresh for student in piece.claim.owners}
    taken = {s: each for s, each in outcomes.items() if owned[s].piece.number > receipts.filed_to}
    receipts.filed_to, receipts.state = downloads.last_number, state()
    receipts.save(folder, settings)
    return dict(sorted((passed_over | taken).items()))


@dataclass
class _Filer:
    folder: ClassFolder
    settings: AssignmentSettings
    receipts: Receipts
    pieces: Sequence[Piece]
    owned: Mapping[str, Owned]

    def take_back(self) -> None:
        """Work that turns out to be another's goes to them, with its marks, or to replaced/."""
        claims = {piece.key: piece.claim for piece in self.pieces}
        teammates = defaultdict(set)
        for student, each in self.owned.items():
            teammates[each.group].add(student)
        for student, receipt in list(self.receipts.by_student.items()):
            if (claim := claims.get(receipt.key)) is None or student in claim.owners:
                continue
            now = self.owned.get(student)
            if now and now.group and teammates[now.group] & set(claim.owners):
                continue
            if (
                receipt.group
                or len(claim.owners) != 1
                or not self.hand_over(student, *claim.owners)
            ):
                submitted.shelve(self.folder, self.settings, student)
                del self.receipts.by_student[student]

    def hand_over(self, old: str, new: str) -> bool:
        if not self._has_folder(old) or self._has_folder(new):
            return False
        submitted.hand_over(self.folder, self.settings, old, new)
        if receipt := self.receipts.by_student.pop(old, None):
            self.receipts.by_student[new] = receipt
            self.receipts.save(self.folder, self.settings)
        return True

    def place(self, student: str, owned: Owned) -> str:
        place = self.folder.place("submitted", self.settings, student)
        attempt, piece = owned.attempt, owned.piece
        before = self.receipts.by_student.get(student, Receipt())
        was_stopped = student in self.receipts.unfinished
        is_there = place.is_dir() and not was_stopped
        is_asked_for = piece.number > self.receipts.filed_to or was_stopped
        # What the instructor put there, or took away, stays so until they collect this again.
        if not is_asked_for and (not before.key if is_there else before.key == piece.key):
            return OLDER

        digest, refused = before.digest, before.refused
        files: dict[str, bytes] = {}
        if not is_there or piece.content != before.content:
            files, unreadable = attempt.read_files()
            refused = {each.file: each.cause for each in unreadable}
            digest = submitted.digest_of(files, refused)
        earlier, notes, late = submitted.read_timestamp(place), list(attempt.notes), attempt.late
        stamp = timestamp_text(attempt.submitted) if attempt.submitted else ""
        if is_there and digest == before.digest:
            # Left alone, since the instructor may have mended a file.
            outcome, late = UNCHANGED, before.late if late is None else late
            if stamp and (is_asked_for or stamp != before.stamp):
                write_if_changed(place / TIMESTAMP, stamp)
        elif is_there and earlier and attempt.submitted and attempt.submitted < earlier:
            return OLDER
        else:
            outcome = REPLACED if place.exists() else NEW
            if not stamp and late is None and (earlier or before.late):
                notes.append("This has no time, so the lateness of the one it replaced is gone.")
            # Saved first, so that new files are never graded under an old receipt.
            self.receipts.unfinished.append(student)
            self.receipts.save(self.folder, self.settings)
            submitted.put(self.folder, self.settings, student, _to_write(files, piece.kind, stamp))
        upload_name = owned.upload_name or (before.upload_name if not before.group else "")
        receipt = Receipt(
            digest, late, upload_name, notes, refused, piece.key, piece.content, stamp
        )
        is_unsure = piece.claim.is_by_name or piece.claim.is_anonymous
        is_by_id = bool(self.folder.roster or before.is_by_id) and not is_unsure
        self.receipts.by_student[student] = replace(receipt, group=owned.group, is_by_id=is_by_id)
        self.receipts.unfinished = [s for s in self.receipts.unfinished if s != student]
        return outcome

    def _has_folder(self, student: str) -> bool:
        return self.folder.place("submitted", self.settings, student).is_dir()


def _to_write(files: Mapping[str, bytes], kind: str, stamp: str) -> dict[str, bytes]:
    # A student's own timestamp.txt must not decide whether they were late.
    reserved = (TIMESTAMP,) if kind == "exchange" else NBGRADER_FILES
    kept = {
        f"own-{name}" if name.split("/")[0].lower() in reserved else name: data
        for name, data in files.items()
    }
    return kept | {TIMESTAMP: stamp.encode()} if stamp else kept
