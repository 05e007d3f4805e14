"""One student's files as a Submission."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from collatelab.notebook import limits
from collatelab.notebook.formats import ADVICE, cause_by_content, cause_by_suffix
from collatelab.notebook.limits import Refused, megabytes
from collatelab.notebook.model import Document, Submission, Unreadable
from collatelab.notebook.reader import is_named_as_work, looks_like_work, read_document
from collatelab.notebook.submission.clutter import without_clutter
from collatelab.notebook.submission.entry import Entry
from collatelab.notebook.submission.tree import (
    bytes_entry,
    folder_entries,
    shared_start,
    zip_members,
)

# Suffixes that a notebook gains or loses on its way through a browser or a mail program.
VAGUE_SUFFIXES = ("", ".txt", ".json", ".ipynb_", ".pynb", ".ipnyb", ".ipyn", ".bin", ".download")
_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".heic", ".webp")
_LISTED = 50


def read_submission(student: str, files: Mapping[str, bytes]) -> Submission:
    """One student's files, by relative path. Each is shown as `student/path`."""
    entries = without_clutter(bytes_entry(name, data) for name, data in files.items())
    return read_entries(student, entries, f"{student}/")


def read_folder(student: str, folder: Path) -> Submission:
    """One student's folder. Each file is shown as `student/path`."""
    try:
        return read_entries(student, folder_entries(folder), f"{student}/")
    except OSError as error:
        cause = f"The folder could not be read: {error.strerror}."
        return Submission(student, unreadable=(Unreadable(student, cause),))


def read_entries(student: str, entries: Iterable[Entry], prefix: str = "") -> Submission:
    """Never raises for anything in the files. `prefix` goes before each name that is shown."""
    reader = _Reader(prefix)
    for entry in _work_first(entries):
        reader.take(entry, depth=0)
    attachments = reader.attachments()
    documents = tuple(replace(d, notes=(*d.notes, *reader.notes())) for d in reader.documents)
    unreadable = reader.unreadable if documents else reader.unreadable + reader.pictures
    if not documents and not unreadable:
        names = ", ".join(reader.others[:5])
        holds = f"There is no notebook or script, only {names}." if names else "It is empty."
        unreadable = [Unreadable(student, f"{holds} {ADVICE}")]
    return Submission(student, documents, tuple(unreadable[:_LISTED]), attachments)


def _work_first(entries: Iterable[Entry]) -> list[Entry]:
    """Notebooks, then scripts, then the rest, so that a limit cuts off what matters least."""
    files = (entry for entry in entries if not entry.is_folder)
    order = {".ipynb": 0, ".py": 1}
    return sorted(files, key=lambda e: (order.get(e.suffix, 2), len(e.parts), e.parts))


@dataclass
class _Reader:
    prefix: str
    documents: list[Document] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)
    pictures: list[Unreadable] = field(default_factory=list)
    kept: dict[tuple[str, ...], bytes] = field(default_factory=dict)
    others: list[str] = field(default_factory=list)
    too_big: list[str] = field(default_factory=list)
    bytes_read: int = 0
    bytes_kept: int = 0
    characters: int = 0
    files: int = 0
    tried: int = 0
    zips: int = 0

    def take(self, entry: Entry, depth: int) -> None:
        try:
            self._take(entry, depth)
        except Refused as refusal:
            self.unreadable.append(Unreadable(self.prefix + entry.path, str(refusal)))

    def _take(self, entry: Entry, depth: int) -> None:
        if entry.problem:
            raise Refused(entry.problem)
        cause = cause_by_suffix(entry.suffix)
        if entry.suffix == ".zip":
            self._unzip(entry, self._read(entry, limits.ZIP_BYTES), depth)
        elif is_named_as_work(entry.path):
            self._work(entry, self._read(entry, limits.NOTEBOOK_BYTES), depth)
        elif cause and entry.suffix not in _PICTURES:
            raise Refused(cause)
        else:
            if cause:
                self.pictures.append(Unreadable(self.prefix + entry.path, cause))
            self._other(entry, depth)

    def _other(self, entry: Entry, depth: int) -> None:
        data = None
        if entry.suffix in VAGUE_SUFFIXES and entry.size <= limits.NOTEBOOK_BYTES:
            data = self._read(entry, limits.NOTEBOOK_BYTES)
            if looks_like_work(data) or (not entry.suffix and cause_by_content(data)):
                self._work(entry, data, depth)
                return
        self.others.append(entry.path)
        self._keep(entry, data)

    def _work(self, entry: Entry, data: bytes, depth: int) -> None:
        if data.startswith(b"PK\x03\x04") and not cause_by_content(data):
            self._unzip(entry, data, depth)
            return
        if entry.suffix == ".py":
            self._keep(entry, data)
            if entry.parts[-1] == "__init__.py" and not data.strip():
                return
        self.tried += 1
        if self.tried > limits.STUDENT_DOCUMENTS:
            raise Refused(f"There are more than {limits.STUDENT_DOCUMENTS} notebooks and scripts.")
        if self.characters > limits.STUDENT_SOURCE_CHARACTERS:
            raise Refused(
                f"The files before it hold more than {limits.STUDENT_SOURCE_CHARACTERS:,} "
                "characters of code and text."
            )
        document = read_document(self.prefix + entry.path, data)
        self.characters += sum(len(cell.source) for cell in document.cells)
        self.documents.append(document)

    def _unzip(self, entry: Entry, data: bytes, depth: int) -> None:
        self.zips += 1
        if depth >= limits.ZIP_DEPTH:
            raise Refused(f"Zips are nested more than {limits.ZIP_DEPTH} deep.")
        if self.zips > limits.STUDENT_ZIPS:
            raise Refused(f"There are more than {limits.STUDENT_ZIPS} zips.")
        if cause := cause_by_content(data):
            raise Refused(cause)
        members = zip_members(data) if self.files <= limits.STUDENT_FILES else []
        self.files += len(members)
        if self.files > limits.STUDENT_FILES:
            raise Refused(f"The zips hold more than {limits.STUDENT_FILES:,} files in all.")
        members = _work_first(without_clutter(members))
        if not members:
            raise Refused(f"The zip is empty. {ADVICE}")
        for member in members:
            self.take(member.at(*entry.parts, *member.parts), depth + 1)

    def _read(self, entry: Entry, limit: int) -> bytes:
        if entry.size <= limit:
            if self.bytes_read + entry.size > limits.STUDENT_BYTES:
                raise Refused(f"The files come to more than {megabytes(limits.STUDENT_BYTES)}.")
            self.bytes_read += entry.size
        return entry.read(limit)

    def _keep(self, entry: Entry, data: bytes | None) -> None:
        room = min(limits.ATTACHMENT_BYTES, limits.STUDENT_ATTACHMENT_BYTES - self.bytes_kept)
        if entry.size > room or len(self.kept) >= limits.STUDENT_ATTACHMENTS:
            self.too_big.append(entry.path)
            return
        self.kept[entry.parts] = self._read(entry, room) if data is None else data
        self.bytes_kept += entry.size

    def notes(self) -> list[str]:
        if not self.too_big:
            return []
        names = ", ".join(self.too_big[:3]) + (" and others" if self.too_big[3:] else "")
        return [f"Past the limit on extra files, so not available to the code: {names}."]

    def attachments(self) -> dict[str, bytes]:
        """Each file by the path that the nearest notebook would use for it."""
        homes = {
            script: [
                tuple(document.file.removeprefix(self.prefix).split("/")[:-1])
                for document in self.documents
                if document.is_script == script
            ]
            for script in (False, True)
        }
        bases = set(homes[False]) or {shared_start(homes[True])}
        placed: dict[str, bytes] = {}
        folders: set[str] = set()
        for parts, data in self.kept.items():
            shared = max(len(shared_start([base, parts[:-1]])) for base in bases)
            rest = parts[shared:]
            if rest[1:] and rest[0].lower().endswith(".zip"):
                rest = rest[1:]
            above = {"/".join(rest[:n]) for n in range(1, len(rest))}
            name = "/".join(rest)
            # They are written to a folder later, where a name is either a file or a folder.
            clashes = name in placed or name in folders or not above.isdisjoint(placed)
            if not clashes and all(":" not in p and len(p.encode()) <= 255 for p in rest):
                placed[name] = data
                folders |= above
        return dict(sorted(placed.items()))
