"""Scores from before a regrade. They wait on disk, so that a killed run hides no change."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from collatelab.classroom.folder import ClassFolder
from collatelab.classroom.policy import under_policy
from collatelab.classroom.settings import AssignmentSettings
from collatelab.classroom.sheet import Sheet, SheetRow
from collatelab.grading.versioned import read_versioned, write_versioned
from collatelab.learn.cards.words import points
from collatelab.report.changes import Regrade, Scores, change_lines, scores_of

FORMAT = 1


@dataclass(frozen=True)
class _Noted:
    by_student: dict[str, Scores]


def note_scores(folder: ClassFolder, settings: AssignmentSettings, students: Iterable[str]) -> None:
    store, path = folder.results(settings), _path(folder, settings)
    policy = folder.assignment_for(settings), settings.credit, settings.mistakes
    scores = {
        student: scores_of(under_policy(finished.result, *policy))
        for student in students
        if (stored := store.get(student)) and (finished := stored.last_finished)
    }
    _save(path, scores | _load(path))


def changes_since_noted(folder: ClassFolder, sheet: Sheet) -> Iterator[str]:
    """A score is forgotten once its line has been taken, or kept until it has a replacement."""
    path = _path(folder, sheet.settings)
    before = _load(path)
    regrades = {
        row.student.id: Regrade(before[row.student.id], scores_of(row.stored.result), _remark(row))
        for row in sheet.rows
        if row.student.id in before and row.stored and not row.stored.has_failed
    }
    yield from change_lines(regrades)
    if regrades:
        _save(path, {student: old for student, old in before.items() if student not in regrades})


def _remark(row: SheetRow) -> str:
    if row.score is None or row.stored is None or row.score == row.stored.result.score:
        return ""
    return f"With marks by hand and any late penalty, it is now {points(row.score)}."


def _load(path: Path) -> dict[str, Scores]:
    with contextlib.suppress(FileNotFoundError, ValueError):
        return read_versioned(path, {FORMAT: _Noted}).by_student
    return {}


def _save(path: Path, scores: dict[str, Scores]) -> None:
    if scores:
        write_versioned(path, FORMAT, _Noted(scores))
    else:
        path.unlink(missing_ok=True)


def _path(folder: ClassFolder, settings: AssignmentSettings) -> Path:
    return folder.records(settings) / "before-regrade.json"
