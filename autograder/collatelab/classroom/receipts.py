"""What the downloads said of each submission, which its files alone do not."""

from dataclasses import dataclass, field

from collatelab.classroom.folder import ClassFolder
from collatelab.classroom.settings import AssignmentSettings
from collatelab.core.errors import UserError
from collatelab.grading.versioned import read_versioned, write_versioned

FORMAT = 1


@dataclass(frozen=True)
class Receipt:
    digest: str = ""  # of the files as they were collected
    late: bool | None = None
    upload_name: str = ""
    notes: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)  # file: cause


@dataclass(frozen=True)
class Doubts:
    unmatched: dict[str, str]  # file: cause
    uncertain: list[str]  # students who may own one of those


@dataclass
class Receipts:
    by_student: dict[str, Receipt] = field(default_factory=dict)
    # By download, so that a fresh one settles the doubts of the last of its kind.
    doubts: dict[str, Doubts] = field(default_factory=dict)
    # Students whose files a collect had begun to replace when it was stopped.
    unfinished: list[str] = field(default_factory=list)

    @classmethod
    def load(cls, folder: ClassFolder, settings: AssignmentSettings) -> "Receipts":
        path = folder.records(settings) / "receipts.json"
        if not path.exists():
            return cls()
        try:
            return read_versioned(path, {FORMAT: cls})
        except ValueError:
            raise UserError(f"{path} is damaged. Delete it, and collect again.") from None

    def save(self, folder: ClassFolder, settings: AssignmentSettings) -> None:
        write_versioned(folder.records(settings) / "receipts.json", FORMAT, self)

    @property
    def unmatched(self) -> dict[str, str]:
        return {file: why for each in self.doubts.values() for file, why in each.unmatched.items()}

    @property
    def uncertain(self) -> set[str]:
        return {student for each in self.doubts.values() for student in each.uncertain}
