"""What the downloads said of each submission, which its files alone do not."""

from dataclasses import dataclass, field

from collatelab.classroom.folder import ClassFolder
from collatelab.classroom.settings import AssignmentSettings
from collatelab.core.errors import UserError
from collatelab.grading.versioned import read_versioned, write_versioned

FORMAT = 2


@dataclass(frozen=True)
class Receipt:
    digest: str = ""  # of the files as they were collected
    late: bool | None = None
    upload_name: str = ""
    notes: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)  # file: cause
    # Which piece of a kept download it is. Format 1 has none of what follows.
    key: str = ""
    content: str = ""
    stamp: str = ""
    group: str = ""
    is_by_id: bool = False  # matched to the roster by more than a name


@dataclass(frozen=True)
class Doubt:
    key: str  # under which `class match` settles it
    files: list[str]
    cause: str
    suspects: tuple[str, ...]


@dataclass(frozen=True)
class Format1Doubts:
    unmatched: dict[str, str]  # file: cause
    uncertain: list[str]  # students who may own one of those


@dataclass
class Receipts:
    by_student: dict[str, Receipt] = field(default_factory=dict)
    doubts: dict[str, Format1Doubts] = field(default_factory=dict)  # of files that were not kept
    # Students whose files a collect had begun to replace when it was stopped.
    unfinished: list[str] = field(default_factory=list)
    open: list[Doubt] = field(default_factory=list)
    filed_to: int = 0  # the number of the last download or decision that submitted/ reflects
    state: str = ""  # a digest of all that submitted/ was last brought into line with

    @classmethod
    def load(cls, folder: ClassFolder, settings: AssignmentSettings) -> "Receipts":
        path = folder.records(settings) / "receipts.json"
        if not path.exists():
            return cls()
        try:
            return read_versioned(path, {1: cls, FORMAT: cls})
        except ValueError:
            raise UserError(f"{path} is damaged. Delete it, and collect again.") from None

    def save(self, folder: ClassFolder, settings: AssignmentSettings) -> None:
        write_versioned(folder.records(settings) / "receipts.json", FORMAT, self)

    @property
    def by_file(self) -> dict[str, Doubt]:
        """Two downloads may each have a file of one name. The second is then `NAME #2`."""
        found: dict[str, Doubt] = {}
        for doubt in self.open:
            for file in doubt.files:
                name, count = file, 1
                while name in found:
                    name = f"{file} #{(count := count + 1)}"
                found[name] = doubt
        return dict(sorted(found.items()))

    @property
    def unmatched(self) -> dict[str, str]:
        return {file: doubt.cause for file, doubt in self.by_file.items()}

    @property
    def uncertain(self) -> set[str]:
        return {student for doubt in self.open for student in doubt.suspects}
