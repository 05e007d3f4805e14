"""Whose each collected file is, worked out afresh from every download and the present roster."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cached_property

from collatelab.classroom.downloads import Copy, Downloads, KeptDownload
from collatelab.classroom.lms import Attempt, Student
from collatelab.classroom.lms.attempt import Claim, Download
from collatelab.classroom.lms.download import roster_of_senders, sort_entries
from collatelab.classroom.lms.export import Export
from collatelab.classroom.lms.groups import Group
from collatelab.classroom.receipts import Receipt
from collatelab.course.fingerprints import digest
from collatelab.notebook.submission.entry import Entry


@dataclass(frozen=True)
class Enrolled:
    """Whom a download is matched against."""

    students: list[Student]  # with those who have left, so that no namesake gets their work
    groups: list[Group]
    zone: tzinfo
    assignment: str

    def sort(self, entries: list[Entry], worksheet: Export | None = None) -> Download:
        roster = self.students or roster_of_senders(entries, self.assignment)
        return sort_entries(entries, roster, self.zone, worksheet, self.assignment, self.groups)


@dataclass(frozen=True)
class Piece:
    """One sender's work in one download."""

    claim: Claim
    download: KeptDownload
    kind: str
    decided: int = 0  # the number of the instructor's decision on it

    @cached_property
    def contents(self) -> list[str]:
        entries = self.claim.attempt.entries if self.claim.attempt else []
        return [e.load.path.name if isinstance(e.load, Copy) else e.problem for e in entries]

    @cached_property
    def content(self) -> str:
        entries = self.claim.attempt.entries if self.claim.attempt else []
        return digest([[entry.path for entry in entries], self.contents])

    @property
    def key(self) -> str:
        """With no LMS's id, two files of one name may be two people's."""
        return self.claim.key or f"file:{digest([self.claim.files, self.contents])[:32]}"

    @property
    def number(self) -> int:
        return max(self.download.number, self.decided)


@dataclass(frozen=True)
class Owned:
    """The attempt that counts for one student."""

    piece: Piece
    attempt: Attempt
    group: str
    upload_name: str


def pieces_of(
    downloads: Downloads, enrolled: Enrolled, receipts: Mapping[str, Receipt]
) -> list[Piece]:
    """Oldest first, each with all that any download or the instructor says of its owners."""
    pieces = []
    for kept in downloads.kept:
        download = enrolled.sort(downloads.entries(kept), downloads.worksheet(kept))
        pieces += [Piece(claim, kept, download.kind) for claim in download.claims]
    sent = {piece.key for piece in pieces if piece.claim.attempt}
    owned = [piece for piece in pieces if piece.claim.owners and not piece.claim.is_anonymous]
    # The latest download that knows, where an id counts for more than a name.
    known = {p.key: p.claim for p in sorted(owned, key=lambda p: not p.claim.is_by_name)}
    revealed = {attachment: p.claim for p in owned for attachment in p.claim.attachments}
    holders = defaultdict(list)
    for student, receipt in receipts.items():
        if receipt.is_by_id and not receipt.group:
            holders[receipt.key].append(student)

    settled = []
    for piece in pieces:
        claim = piece.claim
        if decision := downloads.decisions.get(piece.key):
            owners = decision.owners if claim.attempt else ()
            group = " and ".join(owners) if len(owners) > 1 else ""
            claim = _with_owners(claim, Claim("", [], None, owners, group=group))
            piece = replace(piece, decided=decision.number)
        elif claim.attempt is None:
            claim = replace(claim, suspects=(), cause="") if piece.key in sent else claim
        elif better := known.get(piece.key) or next(
            (revealed[each] for each in claim.attachments if each in revealed), None
        ):
            claim = _with_owners(claim, better)
        elif piece.key in holders and not (claim.is_anonymous or claim.names_suspects):
            # The roster no longer has the id that matched it, and gives it to nobody else.
            claim = _with_owners(claim, Claim("", [], None, tuple(holders[piece.key])))
        elif _was_renamed(piece, pieces):
            continue
        settled.append(replace(piece, claim=claim))
    return settled


def owned_by_student(pieces: Sequence[Piece], groups: Sequence[Group]) -> dict[str, Owned]:
    """A group has the latest work of any member. With no times, that is the last collected."""
    team_of = {student: group for group in groups for student in group.members}
    found: dict[str, Owned] = {}
    upload_names = {s: name for p in pieces for s, name in p.claim.upload_names.items()}
    for piece in pieces:
        claim = piece.claim
        for student, group in _recipients(claim, team_of).items():
            assert claim.attempt is not None
            name = claim.upload_names.get(student, upload_names.get(student, ""))
            new = Owned(piece, claim.attempt, group, name)
            found[student] = _later(student, found[student], new) if student in found else new
    return found


def _with_owners(claim: Claim, source: Claim) -> Claim:
    if claim is source:
        return claim
    name = claim.attempt.upload_name if claim.attempt else ""
    return replace(
        source,
        key=claim.key,
        title=claim.title,
        files=claim.files,
        attempt=claim.attempt,
        upload_names=dict.fromkeys(source.upload_names or source.owners, name),
        # The doubt is the later download's to report.
        suspects=(),
        cause="",
    )


def _was_renamed(piece: Piece, pieces: Sequence[Piece]) -> bool:
    """Whether the same folder, collected again, has these very files under a new name instead."""
    if piece.claim.owners or piece.claim.key:
        return False
    here = [other for other in pieces if other.download.origin == piece.download.origin]
    then = {other.key for other in here if other.download is piece.download}
    last = [other for other in here if other.download is here[-1].download]
    return all(other.key != piece.key for other in last) and any(
        other.key not in then and other.contents == piece.contents for other in last
    )


def _recipients(claim: Claim, team_of: Mapping[str, Group]) -> dict[str, str]:
    """Each with the name of their group."""
    found = dict.fromkeys(claim.owners, claim.group)
    for team in (team_of[student] for student in claim.owners if student in team_of):
        found |= dict.fromkeys(team.members, team.name)
    return found


def _later(student: str, old: Owned, new: Owned) -> Owned:
    before, after = old.attempt, new.attempt
    if before.submitted and after.submitted:
        return old if after.submitted < before.submitted else new
    if old.piece.download is new.piece.download:
        # Two members each sent something, and nothing says which is the later.
        is_own = student in new.piece.claim.owners and student not in old.piece.claim.owners
        kept, other = (new, old) if is_own else (old, new)
        if sorted(old.piece.contents) == sorted(new.piece.contents):
            return kept
        note = f"{other.piece.claim.files[0]} is the group's too, and may be the later."
        return replace(kept, attempt=replace(kept.attempt, notes=[*kept.attempt.notes, note]))
    if old.piece.content == new.piece.content:
        late = before.late if after.late is None else after.late
        after = replace(after, submitted=after.submitted or before.submitted, late=late)
    return replace(new, attempt=after, upload_name=new.upload_name or old.upload_name)
