"""What a student handed in, once read."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Cell:
    source: str
    is_code: bool = True
    # nbgrader's grade_id if the cell still has one, else the notebook format's cell id, else "".
    id: str = ""
    pictures: tuple[tuple[str, str], ...] = ()  # pasted into Markdown: name, data URL

    @property
    def is_as_released(self) -> bool:
        """A demonstration's id, like that of prose, is made from its text in that edition."""
        role, _, mark = self.id.partition("-")
        digests = (hashlib.sha256((self.source + end).encode()).hexdigest() for end in ("", "\n"))
        return role in ("demo", "text") and any(mark[:8] == each[:8] for each in digests)


@dataclass(frozen=True)
class Document:
    """A notebook or a script. Outputs and tags are dropped on reading: they never count."""

    file: str
    cells: tuple[Cell, ...]
    is_script: bool = False
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Unreadable:
    file: str
    cause: str


@dataclass(frozen=True)
class Submission:
    """Everything from one student. Grading chooses the document for each lesson."""

    student: str
    documents: tuple[Document, ...] = ()
    unreadable: tuple[Unreadable, ...] = ()
    # The student's own modules and small data files, by relative path, for the scratch folder.
    attachments: Mapping[str, bytes] = field(default_factory=dict)
