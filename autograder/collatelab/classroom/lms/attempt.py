"""What a download holds, once sorted."""

from dataclasses import dataclass, field
from datetime import datetime

from collatelab.classroom.lms.student import Student
from collatelab.notebook import limits
from collatelab.notebook.limits import Refused, megabytes
from collatelab.notebook.model import Unreadable
from collatelab.notebook.submission.entry import Entry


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
        for entry in self.entries:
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


@dataclass(frozen=True)
class Unmatched:
    file: str
    cause: str


@dataclass(frozen=True)
class Download:
    # "canvas", "moodle", "blackboard", "exchange" or "plain".
    kind: str
    # Each student's latest attempt, by id.
    attempts: dict[str, Attempt]
    unmatched: tuple[Unmatched, ...]
    # Ids of those who sent nothing.
    missing: tuple[str, ...]
    # Ids with no attempt that may own an unmatched file: they need a person, not a 0.
    uncertain: tuple[str, ...]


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
