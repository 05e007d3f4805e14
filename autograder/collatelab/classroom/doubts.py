"""Work that has no sure owner, and whose it could be. None of those students is given a 0."""

from collections.abc import Iterator, Sequence

from collatelab.classroom.downloads import Downloads
from collatelab.classroom.folder import ClassFolder
from collatelab.classroom.identity import enrolments
from collatelab.classroom.lms.attempt import Claim
from collatelab.classroom.lms.roster import safe_id
from collatelab.classroom.ownership import Enrolled, Piece
from collatelab.classroom.receipts import Doubt, Receipts
from collatelab.classroom.settings import AssignmentSettings
from collatelab.notebook.submission.tree import bytes_entry

_ANONYMOUS = (
    "The LMS hides whose it is, so it is graded under the LMS's codes. Once the names are shown, "
    "download and collect again: scores and marks then pass to the students."
)


def folder_key(student: str) -> str:
    return f"folder:{student}"


def doubts_of(
    folder: ClassFolder,
    settings: AssignmentSettings,
    receipts: Receipts,
    pieces: Sequence[Piece],
    downloads: Downloads,
    enrolled: Enrolled,
) -> list[Doubt]:
    everyone = [student.id for student in folder.roster]
    hidden = {p.claim.owners[0] for p in pieces if p.claim.is_anonymous}
    senders = set(folder.senders(settings))
    found = {
        piece.key: Doubt(piece.key, piece.claim.files, piece.claim.cause, piece.claim.suspects)
        for piece in pieces
        if piece.claim.cause and not _is_moot(piece.claim, senders, everyone)
    }
    others = [
        *_of_earlier_release(receipts, pieces, enrolled),
        *_of_folders(folder, settings, senders - hidden, enrolled),
        *_of_teammates(settings, senders, receipts, enrolled),
    ]
    found |= {each.key: each for each in others if each.key not in downloads.decisions}
    found |= {f"{each.files}": each for each in _of_removed(settings, receipts, senders)}
    if hidden:
        name = f"anonymous work, such as {min(hidden)} ({len(hidden)} in all)"
        found["anonymous"] = Doubt("", [name], _ANONYMOUS, tuple(everyone))
    return list(found.values())


def true_owners(
    senders: Sequence[str], receipts: Receipts, pieces: Sequence[Piece], downloads: Downloads
) -> dict[str, str]:
    """Of the folders in submitted/ that came from no kept download, and are another student's."""
    # With no roster, release 0.1.0 named a student after their file.
    found = {
        named: piece.claim.owners[0]
        for piece in pieces
        if piece.kind == "plain" and len(piece.claim.owners) == 1
        if (named := safe_id(piece.claim.title)) in receipts.by_student
        if not receipts.by_student[named].key
    }
    for student in senders:
        if decision := downloads.decisions.get(folder_key(student)):
            found[student] = next(iter(decision.owners), student)
    return {old: new for old, new in found.items() if old != new}


def _is_moot(claim: Claim, senders: set[str], everyone: Sequence[str]) -> bool:
    """It has an owner, and whoever else might share it has work of their own."""
    others = set(claim.suspects).intersection(everyone)
    return bool(claim.owners and others) and others <= senders


def _of_earlier_release(
    receipts: Receipts, pieces: Sequence[Piece], enrolled: Enrolled
) -> Iterator[Doubt]:
    """Release 0.1.0 kept only the names of unmatched files."""
    kept = {file for piece in pieces for file in piece.claim.files}
    for doubts in receipts.doubts.values():
        for file, cause in doubts.unmatched.items():
            if file not in kept:
                claim = _claim_by_name(file, enrolled)
                suspects = sorted({*doubts.uncertain, *claim.owners, *claim.suspects})
                cause = "The file was not kept, so collect it again." if claim.owners else cause
                yield Doubt(f"name:{file}", [file], cause, tuple(suspects))


def _of_folders(
    folder: ClassFolder, settings: AssignmentSettings, senders: set[str], enrolled: Enrolled
) -> Iterator[Doubt]:
    known = enrolments(folder.root)
    present = [student.id for student in folder.roster]
    for student in sorted(senders.difference(present)) if present else ():
        if student in known:
            suspects = tuple(
                s for s in present if s not in senders and known[student].could_be(known[s])
            )
            if not suspects:
                continue
            cause = f"{student} has left the roster, and may be one of those who have joined it."
        else:
            claim = _claim_by_name(f"{student}.ipynb", enrolled)
            suspects, cause = claim.owners or claim.suspects, f"{student} is not on the roster."
        yield Doubt(folder_key(student), [_place(settings, student)], cause, suspects)


def _of_removed(
    settings: AssignmentSettings, receipts: Receipts, senders: set[str]
) -> Iterator[Doubt]:
    for student, receipt in receipts.by_student.items():
        if receipt.key and student not in senders:
            cause = "It was collected, and has been taken out. Collecting it again restores it."
            yield Doubt(receipt.key, [_place(settings, student)], cause, (student,))


def _of_teammates(
    settings: AssignmentSettings, senders: set[str], receipts: Receipts, enrolled: Enrolled
) -> Iterator[Doubt]:
    for group in enrolled.groups:
        absent = tuple(s for s in group.members if s not in senders | receipts.by_student.keys())
        for student in senders.intersection(group.members) if absent else ():
            cause = f"To give it to the rest of {group.name}, take it in with `class collect`."
            yield Doubt(f"team:{student}", [_place(settings, student)], cause, absent)


def _claim_by_name(file: str, enrolled: Enrolled) -> Claim:
    claims = enrolled.sort([bytes_entry(file, b"")]).claims
    return claims[0] if claims else Claim("", [file], None)


def _place(settings: AssignmentSettings, student: str) -> str:
    return f"submitted/{student}/{settings.name}"
