"""What a student handed in, once read."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Cell:
    source: str
    is_code: bool = True
    # nbgrader's grade_id if the cell still has one, else the notebook format's cell id, else "".
    id: str = ""
    pictures: tuple[tuple[str, str], ...] = ()  # pasted into Markdown: name, data URL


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
