"""Every download that was ever collected, and what the instructor has said of its files.

Nothing here says whose a file is: `ownership.py` works that out from the present roster.
"""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path

from collatelab.classroom.lms.export import Export, read_export
from collatelab.core.errors import UserError
from collatelab.core.files import write_whole
from collatelab.grading.versioned import read_versioned, write_versioned
from collatelab.notebook import limits
from collatelab.notebook.submission.entry import Entry

FORMAT = 1
FOLDER = "downloads"


@dataclass(frozen=True)
class KeptEntry:
    parts: tuple[str, ...]
    size: int = 0
    content: str = ""  # a digest, which names the copy; "" for a folder or a refused file
    problem: str = ""


@dataclass(frozen=True)
class KeptDownload:
    number: int
    origin: str  # the name of the zip or folder
    entries: list[KeptEntry]
    worksheet: str = ""  # a digest


@dataclass(frozen=True)
class Decision:
    """What `class match` was told."""

    number: int
    owners: tuple[str, ...]


@dataclass(frozen=True)
class Copy:
    """An entry's loader, from which its content can be told without reading it."""

    path: Path

    def __call__(self) -> bytes:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            raise UserError(
                f"{self.path} is missing. Restore it from a backup, or collect its download again."
            ) from None


@dataclass
class _Index:
    downloads: list[KeptDownload] = field(default_factory=list)  # oldest first
    decisions: dict[str, Decision] = field(default_factory=dict)  # by the key of a piece of work


class Downloads:
    """Those of one assignment. Downloads and decisions are numbered in one series."""

    def __init__(self, records: Path) -> None:
        self.folder = records / FOLDER
        try:
            index = read_versioned(self.folder / "index.json", {FORMAT: _Index})
        except FileNotFoundError:
            index = _Index()
        except ValueError:
            raise UserError(
                f"{self.folder / 'index.json'} is damaged. Restore it from a backup, or delete it "
                "and collect each download again."
            ) from None
        self.kept, self.decisions = index.downloads, index.decisions

    @property
    def last_number(self) -> int:
        numbers = [each.number for each in self.kept]
        return max(numbers + [each.number for each in self.decisions.values()], default=0)

    def add(self, origin: str, entries: list[Entry], worksheet: Path | None) -> int:
        """Returns its number. One that was collected before becomes the latest."""
        kept = [self._keep(entry) for entry in entries]
        same = [each for each in self.kept if each.entries == kept]
        sheet = self._store(worksheet.read_bytes()) if worksheet else ""
        new = KeptDownload(self.last_number + 1, origin, kept, sheet)
        if same and not worksheet:
            new = replace(new, worksheet=same[0].worksheet)
        self.kept = [*(each for each in self.kept if each not in same), new]
        self._save()
        return new.number

    def decide(self, keys: list[str], owners: tuple[str, ...]) -> None:
        self.decisions |= dict.fromkeys(keys, Decision(self.last_number + 1, owners))
        self._save()

    def entries(self, download: KeptDownload) -> list[Entry]:
        return [
            Entry(e.parts, e.size, Copy(self.folder / e.content) if e.content else None, e.problem)
            for e in download.entries
        ]

    def worksheet(self, download: KeptDownload) -> Export | None:
        return read_export(self.folder / download.worksheet) if download.worksheet else None

    def _keep(self, entry: Entry) -> KeptEntry:
        if entry.is_folder:
            return KeptEntry(entry.parts)
        try:
            return KeptEntry(entry.parts, entry.size, self._store(entry.read(limits.ZIP_BYTES)))
        except limits.Refused as refusal:
            return KeptEntry(entry.parts, entry.size, problem=str(refusal))

    def _store(self, data: bytes) -> str:
        """Under its digest, so that a file which is in every download is kept once."""
        name = hashlib.sha256(data).hexdigest()[:32]
        if not (self.folder / name).exists():
            write_whole(self.folder / name, data)
        return name

    def _save(self) -> None:
        write_versioned(self.folder / "index.json", FORMAT, _Index(self.kept, self.decisions))
