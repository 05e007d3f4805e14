"""What each marking sheet showed. It stays in the class folder, and alone says who is who."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from collatelab.classroom.folder import ClassFolder
from collatelab.classroom.markers.piles import diagnosis
from collatelab.classroom.scoring import Part
from collatelab.classroom.settings import AssignmentSettings
from collatelab.classroom.sheet import SheetRow
from collatelab.grading.versioned import read_versioned, write_versioned

FORMAT = 1


@dataclass(frozen=True)
class Shown:
    """What a marker's judgement rests on."""

    work: str  # a digest
    out_of: float
    automatic: float | None
    diagnosis: str

    @classmethod
    def of(cls, row: SheetRow, part: Part) -> "Shown":
        assert row.hand_in is not None
        return cls(row.hand_in.inputs.submission, part.mark.out_of, part.mark.auto, diagnosis(part))


@dataclass(frozen=True)
class DealtAnswer:
    students: tuple[str, ...]  # several, for a group's
    part: str
    shown: Shown
    # What the boxes held.
    mark: float | None
    comment: str


@dataclass(frozen=True)
class DealtSheet:
    name: str
    token: str  # random, so that no other sheet or class has it
    answers: dict[str, DealtAnswer]  # by the key that the page knows each by

    def keep(self, folder: ClassFolder, settings: AssignmentSettings) -> None:
        write_versioned(sheet_records(folder, settings) / f"{self.token}.json", FORMAT, self)


def dealt_sheets(folder: ClassFolder, settings: AssignmentSettings) -> dict[str, DealtSheet]:
    """By token. Dealing again takes none away, since a marker may still be at work on it."""
    found = {}
    for path in sheet_records(folder, settings).glob("*.json"):
        with contextlib.suppress(ValueError):
            found[path.stem] = read_versioned(path, {FORMAT: DealtSheet})
    return found


def sheet_records(folder: ClassFolder, settings: AssignmentSettings) -> Path:
    return folder.records(settings) / "sheets"
