"""What a download holds, once sorted."""

import re
from dataclasses import dataclass, field
from datetime import datetime

from collatelab.classroom.lms.student import Student
from collatelab.notebook import limits
from collatelab.notebook.limits import Refused, megabytes
from collatelab.notebook.model import Unreadable
from collatelab.notebook.submission.entry import Entry

RESERVED_BY_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


@dataclass
class Attempt:
    """One hand-in. Its files stay in the download until `read_files` is called."""

    # Under the names that the student gave them.
    entries: list[Entry] = field(default_factory=list)
    # In UTC. None when the download does not say.
    submitted: datetime | None = None
    # Canvas's _LATE, which says nothing of how late. None for every other source.
    late: bool | None = None
    # The student typed text or a link and attached nothing.
    text_only: bool = False
    # The path of the feedback page in the zip that the LMS takes back; "" if it takes none.
    upload_name: str = ""
    notes: list[str] = field(default_factory=list)

    def read_files(self) -> tuple[dict[str, bytes], list[Unreadable]]:
        """The files by relative path, and those that are refused, with the cause."""
        files: dict[str, bytes] = {}
        taken: set[str] = set()
        folders: set[str] = set()
        refused, room = [], limits.STUDENT_BYTES
        for sent in self.entries:
            entry = sent.at(*map(_portable, sent.parts))
            path = entry.path.casefold()
            above = {"/".join(entry.parts[:n]).casefold() for n in range(1, len(entry.parts))}
            try:
                if path in taken or path in folders or above & taken:
                    raise Refused("Another of the student's files has the same name.")
                if any(":" in part or len(part.encode()) > 255 for part in entry.parts):
                    raise Refused("Its name holds a colon or is too long. Rename it.")
                if limits.ZIP_BYTES >= entry.size > room:
                    raise Refused(f"The files come to more than {megabytes(limits.STUDENT_BYTES)}.")
                files[entry.path] = entry.read(limits.ZIP_BYTES)
            except Refused as refusal:
                refused.append(Unreadable(entry.path, str(refusal)))
                continue
            taken.add(path)
            folders |= above
            room -= entry.size
        return files, refused


def _portable(name: str) -> str:
    """A name that Windows can hold too. It is the same everywhere, so that a class can move."""
    name = re.sub(r'[<>"|?*\\]|[. ]$', "_", name)
    return f"_{name}" if RESERVED_BY_WINDOWS.match(name) else name


@dataclass(frozen=True)
class Unmatched:
    file: str
    cause: str


@dataclass(frozen=True)
class Claim:
    """One sender's work in a download, and whose it is. Students are given by id."""

    # The LMS's own id for the sender, which is the same in every download; "" if there is none.
    key: str
    # As named in the download.
    files: list[str]
    # None for someone whom only Moodle's worksheet lists.
    attempt: Attempt | None
    owners: tuple[str, ...] = ()
    # Others whose work it could be, and why that is not known.
    suspects: tuple[str, ...] = ()
    cause: str = ""
    # Its name points to the suspects. Otherwise they are all who cannot be ruled out.
    names_suspects: bool = False
    title: str = ""  # the sender's name in the download
    group: str = ""
    is_by_name: bool = False
    # Its owner is then a stand-in, who is not on the roster.
    is_anonymous: bool = False
    attachments: tuple[str, ...] = ()
    upload_names: dict[str, str] = field(default_factory=dict)  # by student


@dataclass(frozen=True)
class Download:
    # "canvas", "moodle", "brightspace", "blackboard", "exchange" or "plain".
    kind: str
    claims: list[Claim]
    roster_ids: tuple[str, ...]

    @property
    def attempts(self) -> dict[str, Attempt]:
        """Each student's latest attempt, by id."""
        found = {owner: c.attempt for c in self.claims for owner in c.owners if c.attempt}
        return dict(sorted(found.items()))

    @property
    def unmatched(self) -> tuple[Unmatched, ...]:
        found = (Unmatched(file, c.cause) for c in self.claims if c.cause for file in c.files)
        return tuple(sorted(found, key=lambda item: item.file))

    @property
    def uncertain(self) -> tuple[str, ...]:
        """Ids with no attempt that may own an unmatched file: they need a person, not a 0."""
        suspects = {student for claim in self.claims for student in claim.suspects}
        if any(claim.is_anonymous for claim in self.claims):
            suspects = set(self.roster_ids)
        return tuple(sorted(suspects - self.attempts.keys()))

    @property
    def missing(self) -> tuple[str, ...]:
        """Ids of those who sent nothing."""
        return tuple(sorted(set(self.roster_ids) - {*self.attempts, *self.uncertain}))


@dataclass
class Sender:
    """A person as a download names them, before they are found in the roster."""

    person: Student
    # Oldest first.
    attempts: list[Attempt] = field(default_factory=list)
    # As named in the download.
    files: list[str] = field(default_factory=list)
    # What to say if they are not found.
    advice: str = ""
    # Ids of the students whom it might be, if the download's reader already has some in mind.
    candidates: list[str] = field(default_factory=list)
    key: str = ""  # see Claim
    # The name in the download, which may be a group's.
    title: str = ""
    # It is not the name of the student whose id it has.
    may_be_group: bool = False
    # Of a group, if the LMS lists them.
    members: list[Student] = field(default_factory=list)
    # What stands for them while the LMS hides who they are.
    anonymous_id: str = ""
    is_test_student: bool = False
    # Canvas's ids of the files, which stay the same once the names are shown.
    attachments: list[str] = field(default_factory=list)
    # For one who has no attempt.
    upload_name: str = ""
