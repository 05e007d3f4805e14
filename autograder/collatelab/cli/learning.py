"""`collatelab start` and `collatelab progress`."""

from pathlib import Path
from typing import Annotated

import typer

from collatelab.cli.console import progress_bar, table, tell
from collatelab.cli.servers import Browser, Port, open_lab
from collatelab.core.errors import UserError
from collatelab.course import catalog
from collatelab.course.workspace import default_workspace, fill
from collatelab.grading.options import Options
from collatelab.learn.cards.words import points

Workspace = Annotated[Path | None, typer.Argument(help="Your folder. Default: ./workspace.")]


def start(
    folder: Workspace = None,
    lab: Annotated[bool, typer.Option(help="Open JupyterLab, or only copy the lessons.")] = True,
    browser: Browser = True,
    port: Port = None,
) -> None:
    """Copy the lessons to a workspace, never overwriting your work, and open JupyterLab."""
    workspace = folder or default_workspace()
    added = [name for name in fill(workspace) if name.endswith(".ipynb")]
    tell(f"Your lessons are in {workspace} ({len(added)} added, none overwritten).")
    if lab:
        # With nothing new to show, JupyterLab reopens whatever was open last.
        raise typer.Exit(open_lab(workspace, added[0] if added else "", browser, port))


def progress(folder: Workspace = None) -> None:
    """Show what is solved in your saved notebooks, and what comes next."""
    from collatelab.course.exams.drill import drills_in
    from collatelab.grading.batch import grade_all
    from collatelab.grading.store import ResultStore
    from collatelab.notebook.submission.choose import choose
    from collatelab.notebook.submission.read import read_submission

    workspace = folder or default_workspace()
    lessons = list(catalog.lessons().values())
    notebooks = {lesson: workspace / f"{lesson.name}.ipynb" for lesson in lessons}
    notebooks = {lesson: path for lesson, path in notebooks.items() if path.is_file()}
    notebooks |= drills_in(workspace)
    if not notebooks:
        raise UserError(f"There are no lessons in {workspace}. `collatelab start` puts them there.")
    modules = {path.name: path.read_bytes() for path in workspace.glob("*.py")}
    items = [
        choose(read_submission("you", modules | {path.name: path.read_bytes()}), lessons, lesson)[0]
        for lesson, path in notebooks.items()
    ]
    with progress_bar("Checking", len(items)) as advance:
        # The learner's own code, which they already run without a sandbox.
        store = ResultStore(workspace / ".progress")
        graded = grade_all(items, Options(sandbox=False), store, advance)

    rows, upcoming = [], []
    for path, result in zip(notebooks.values(), (entry.result for entry in graded)):
        left = [exercise.id for exercise in result.exercises if not exercise.passed]
        upcoming += [f"{name}, in {path.name}" for name in left]
        solved = f"{len(result.exercises) - len(left)} of {len(result.exercises)}"
        score = f"{points(result.score)} / {points(result.max_score)}"
        state = ["", "", result.cause] if result.cause else [solved, score, ", ".join(left)]
        rows.append([path.stem, *state])
    table(["Lesson", "Solved", "Points", "Still to do"], rows)
    if upcoming:
        tell(f"Next: {upcoming[0]}")
    elif not any(entry.result.cause for entry in graded):
        tell("Everything is solved. `collatelab drill` draws a fresh exercise.")
