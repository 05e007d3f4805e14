"""What `collatelab grade` writes: results.json, grades.csv and feedback/."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from collatelab.core.files import write_whole
from collatelab.core.result import ExerciseResult, SubmissionResult
from collatelab.report.html import feedback_page
from collatelab.report.spreadsheet import csv_text

FORMAT = 1


def write_reports(folder: Path, results: Sequence[SubmissionResult], isolation: str | None) -> None:
    pages = _page_names(results)
    earlier = _listed_pages(folder)
    for result, page in zip(results, pages):
        write_whole(folder / page, feedback_page(result))
    # The byte-order mark is how Excel knows that names are in UTF-8.
    write_whole(folder / "grades.csv", "\ufeff" + grades_csv(results).removeprefix("\ufeff"))
    submissions = [_submission(result) | {"feedback": page} for result, page in zip(results, pages)]
    stored = {"format": FORMAT, "isolation": isolation, "submissions": submissions}
    write_whole(folder / "results.json", json.dumps(stored, indent=1) + "\n")
    # An old page must not pass for a current one. Files that we did not write are left alone.
    for stale in earlier - {Path(page).name for page in pages}:
        (folder / "feedback" / stale).unlink(missing_ok=True)


def grades_csv(results: Sequence[SubmissionResult]) -> str:
    exercises = list(dict.fromkeys(e.id for result in results for e in result.exercises))
    header = ["student", "file", "lesson", "status", "score", "max_score", *exercises, "notes"]
    rows: list[list[str | float | None]] = [[*header]]
    for result in results:
        scores = {exercise.id: exercise.score for exercise in result.exercises}
        notes = " ".join(filter(None, [result.cause, *result.notes]))
        rows.append([result.student, result.file, result.lesson, result.status, result.score])
        rows[-1] += [result.max_score, *map(scores.get, exercises), notes]
    return csv_text(rows)


def _submission(result: SubmissionResult) -> dict[str, Any]:
    names = ["student", "file", "lesson", "status", "score", "max_score", "cause", "notes"]
    exercises = list(map(_exercise, result.exercises))
    return {name: getattr(result, name) for name in names} | {"exercises": exercises}


def _exercise(result: ExerciseResult) -> dict[str, Any]:
    names = ["id", "status", "score", "max_score", "mistake", "message", "notes"]
    return {name: getattr(result, name) for name in names} | {"call": result.evidence.call}


def _page_names(results: Sequence[SubmissionResult]) -> list[str]:
    """Safe on every file system, and distinct even on those that ignore case."""
    entries = Counter(result.student for result in results)
    taken: set[str] = set()
    names = []
    for result in results:
        label = (
            result.student if entries[result.student] == 1 else f"{result.student}_{result.lesson}"
        )
        base = re.sub(r"[^\w.-]+", "_", unicodedata.normalize("NFC", label)).strip(".")[:60] or "_"
        name, copy = base, 1
        while name.casefold() in taken or re.fullmatch(r"(?i)con|prn|aux|nul|(com|lpt)\d", name):
            copy += 1
            name = f"{base}-{copy}"
        taken.add(name.casefold())
        names.append(f"feedback/{name}.html")
    return names


def _listed_pages(folder: Path) -> set[str]:
    try:
        stored = json.loads((folder / "results.json").read_bytes())
        return {Path(submission["feedback"]).name for submission in stored["submissions"]}
    except (OSError, ValueError, KeyError, TypeError):
        return set()
