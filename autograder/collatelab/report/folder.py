"""What `collatelab grade` writes: results.json, grades.csv and feedback/."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from collatelab.core.files import write_whole
from collatelab.core.result import Credit, ExerciseResult, SubmissionResult
from collatelab.report.changes import Regrade, scores_of
from collatelab.report.html import feedback_page
from collatelab.report.spreadsheet import csv_text

FORMAT = 1


class _ListedExercise(BaseModel):
    id: str
    score: float


class _ListedSubmission(BaseModel):
    student: str
    lesson: str | None
    status: str
    feedback: Path
    exercises: list[_ListedExercise]


class _Listing(BaseModel):
    """What a rerun needs of the last results.json."""

    submissions: list[_ListedSubmission]


def write_reports(
    folder: Path, results: Sequence[SubmissionResult], isolation: str | None, credit: Credit
) -> dict[str, Regrade]:
    """Returns the scores of those whom the folder listed already, then and now."""
    pages, earlier = _page_names(results), _listed(folder)
    regrades = {}
    for result, label in zip(results, _labels(results, " ")):
        if before := earlier.get((result.student, result.lesson)):
            regrades[label] = Regrade({e.id: e.score for e in before.exercises}, scores_of(result))
            page = folder / "feedback" / before.feedback.name
            # A failure of the grader's is no replacement for a verdict.
            if result.status == "ungraded" and before.status == "graded" and page.is_file():
                write_whole(folder / "replaced" / page.name, page.read_bytes())
    for result, name in zip(results, pages):
        write_whole(folder / name, feedback_page(result))
    # The byte-order mark is how Excel knows that names are in UTF-8.
    write_whole(folder / "grades.csv", "\ufeff" + grades_csv(results).removeprefix("\ufeff"))
    submissions = [_submission(result) | {"feedback": page} for result, page in zip(results, pages)]
    stored = {
        "format": FORMAT,
        "isolation": isolation,
        "credit": credit,
        "submissions": submissions,
    }
    write_whole(folder / "results.json", json.dumps(stored, indent=1) + "\n")
    # An old page must not pass for a current one. Files that we did not write are left alone.
    listed = {each.feedback.name for each in earlier.values()}
    for stale in listed - {Path(page).name for page in pages}:
        (folder / "feedback" / stale).unlink(missing_ok=True)
    return regrades


def grades_csv(results: Sequence[SubmissionResult]) -> str:
    exercises = list(dict.fromkeys(e.id for result in results for e in result.exercises))
    header = ["student", "file", "lesson", "status", "score", "max_score", *exercises, "notes"]
    rows: list[list[str | float | None]] = [[*header]]
    for result in results:
        scores = {exercise.id: exercise.score for exercise in result.exercises}
        notes = " ".join(filter(None, [result.cause, *result.review, *result.notes]))
        rows.append([result.student, result.file, result.lesson, result.status, result.score])
        rows[-1] += [result.max_score, *map(scores.get, exercises), notes]
    return csv_text(rows)


def _submission(result: SubmissionResult) -> dict[str, Any]:
    names = ["student", "file", "lesson", "status", "score", "max_score", "cause", "notes"]
    exercises = list(map(_exercise, result.exercises))
    return _fields(result, [*names, "review"]) | {"exercises": exercises}


def _exercise(result: ExerciseResult) -> dict[str, Any]:
    names = ["id", "status", "score", "max_score", "mistake", "message", "notes", "mistakes"]
    names += ["symptom", "condition", "passing_call", "band"]
    line = result.line and {"number": result.line.number, "text": result.line.text}
    return _fields(result, names) | {"call": result.evidence.call, "line": line}


def _fields(result: SubmissionResult | ExerciseResult, names: list[str]) -> dict[str, Any]:
    """A whole maximum is written as 10, whether it comes from the key or, as 10.0, the store."""
    most = result.max_score
    whole = {"max_score": int(most)} if most is not None and most == int(most) else {}
    return {name: getattr(result, name) for name in names} | whole


def _labels(results: Sequence[SubmissionResult], joint: str) -> list[str]:
    """With the lesson, for a student who handed in several."""
    entries = Counter(result.student for result in results)
    return [
        r.student if entries[r.student] == 1 else f"{r.student}{joint}{r.lesson}" for r in results
    ]


def _page_names(results: Sequence[SubmissionResult]) -> list[str]:
    """Safe on every file system, and distinct even on those that ignore case."""
    taken: set[str] = set()
    names = []
    for label in _labels(results, "_"):
        base = re.sub(r"[^\w.-]+", "_", unicodedata.normalize("NFC", label)).strip(".")[:60] or "_"
        name, copy = base, 1
        while name.casefold() in taken or re.fullmatch(r"(?i)con|prn|aux|nul|(com|lpt)\d", name):
            copy += 1
            name = f"{base}-{copy}"
        taken.add(name.casefold())
        names.append(f"feedback/{name}.html")
    return names


def _listed(folder: Path) -> dict[tuple[str, str | None], _ListedSubmission]:
    try:
        listing = _Listing.model_validate(json.loads((folder / "results.json").read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}
    return {(each.student, each.lesson): each for each in listing.submissions}
