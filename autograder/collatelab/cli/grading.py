"""`collatelab grade`."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from collatelab.cli.console import progress_bar, table, tell
from collatelab.core.errors import UserError
from collatelab.core.result import SubmissionResult
from collatelab.course import catalog
from collatelab.grading.options import Options, core_count
from collatelab.judge.defaults import DEFAULT_SEED, DEFAULT_TIMEOUT
from collatelab.learn.cards.words import points

Jobs = Annotated[int | None, typer.Option(min=1, help="Submissions at once. Default: one a core.")]
Timeout = Annotated[float, typer.Option(min=0.1, max=3600, help="CPU seconds for each exercise.")]
NoSandbox = Annotated[
    bool, typer.Option("--no-sandbox", help="Run submissions with your own access to everything.")
]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Grade on your own Dask scheduler's workers.")
]

_LONGEST_TABLE = 40


class CreditRule(StrEnum):
    ideas = "ideas"
    all_or_nothing = "all-or-nothing"
    fields = "fields"


def grade(
    paths: Annotated[list[Path], typer.Argument(help="Notebooks, .py files, folders or zips.")],
    out: Annotated[Path, typer.Option(help="The folder for grades and feedback.")],
    lesson: Annotated[str | None, typer.Option(help="Grade this lesson only.")] = None,
    jobs: Jobs = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    seed: Annotated[int, typer.Option(help="Draws the hidden cases.")] = DEFAULT_SEED,
    no_sandbox: NoSandbox = False,
    cluster: Cluster = None,
    credit: Annotated[
        CreditRule, typer.Option(help="How partial credit is given.")
    ] = CreditRule.ideas,
) -> None:
    """Grade submissions, and write results.json, grades.csv and a feedback page for each."""
    from collatelab.grading.batch import grade_all
    from collatelab.grading.find import find_submissions
    from collatelab.grading.lock import only_grader
    from collatelab.grading.store import ResultStore
    from collatelab.notebook.submission.choose import choose
    from collatelab.report.changes import change_lines
    from collatelab.report.folder import write_reports

    only = catalog.find_lesson(lesson) if lesson else None
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. --out takes a folder.")
    lessons = list(catalog.lessons().values())
    items = [item for found in find_submissions(paths) for item in choose(found, lessons, only)]
    if not items:
        raise UserError(f"There are no submissions in {', '.join(map(str, paths))}.")

    hidden = tuple(path.resolve() for path in [*paths, out])
    options = Options(seed, timeout, jobs or core_count(), not no_sandbox, hidden, cluster)
    with only_grader(out):
        with progress_bar("Grading", len(items)) as advance:
            graded = grade_all(items, options, ResultStore(out / ".journal"), advance)
        results = [entry.result.under(credit.value) for entry in graded]
        isolation = ", ".join(sorted({e.isolation for e in graded if e.isolation})) or None
        regrades = write_reports(out, results, isolation, credit.value)

    summarise(results, isolation)
    tell(f"Partial credit: {credit}. --credit chooses; release 0.1.0's rule is fields.")
    tell(f"Wrote grades.csv, results.json and feedback/ in {out}")
    for line in change_lines(regrades):
        tell(line)
    if any(result.status == "ungraded" for result in results):
        raise typer.Exit(1)


def summarise(results: Sequence[SubmissionResult], isolation: str | None) -> None:
    graded = [result for result in results if result.status == "graded"]
    if 0 < len(graded) <= _LONGEST_TABLE:
        table(["Student", "Lesson", "Score", "To look at"], map(_row, graded))
    for result in results:
        if result.status != "graded":
            tell(f"No score for {result.student} ({result.status}): {result.cause}")
        for reason in result.review:
            tell(f"Review {result.student}: {reason}")
    tell(f"Graded {len(graded)} of {len(results)}. Isolation: {isolation or 'nothing was run'}.")


def _row(result: SubmissionResult) -> list[str]:
    faults = [
        f"{e.id}: {' + '.join(e.mistakes) or e.status}" for e in result.exercises if not e.passed
    ]
    if all(exercise.status == "missing" for exercise in result.exercises):
        faults = ["nothing attempted"]
    score = f"{points(result.score)} / {points(result.max_score)}"
    return [result.student, result.lesson or "", score, ", ".join(faults)]
