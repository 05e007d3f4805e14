"""`collatelab start` and `collatelab progress`."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from collatelab.cli.console import progress_bar, table, tell
from collatelab.core.errors import UserError
from collatelab.course import catalog
from collatelab.course.workspace import default_workspace, fill
from collatelab.grading.options import Options
from collatelab.learn.cards.words import points

# They hide nbgrader's buttons, which know nothing of `check`, and open the map as a page.
_JUPYTER_SETTINGS = Path(__file__).with_name("jupyter")

Workspace = Annotated[Path | None, typer.Argument(help="Your folder. Default: ./workspace.")]


def start(
    folder: Workspace = None,
    lab: Annotated[bool, typer.Option(help="Open JupyterLab, or only copy the lessons.")] = True,
    browser: Annotated[bool, typer.Option(help="Open a browser, or only print the link.")] = True,
    port: Annotated[int | None, typer.Option(help="JupyterLab's port.")] = None,
) -> None:
    """Copy the lessons to a workspace, never overwriting your work, and open JupyterLab."""
    workspace = folder or default_workspace()
    added = [name for name in fill(workspace) if name.endswith(".ipynb")]
    tell(f"Your lessons are in {workspace} ({len(added)} added, none overwritten).")
    if lab:
        # With nothing new to show, JupyterLab reopens whatever was open last.
        raise typer.Exit(open_lab(workspace, added[0] if added else "", browser, port))


def open_lab(workspace: Path, page: str, browser: bool = True, port: int | None = None) -> int:
    command = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={workspace.resolve()}"]
    command += [f"--LabApp.default_url=/lab/tree/{page}"] if page else []
    command += [] if browser else ["--no-browser"]
    command += [] if port is None else [f"--port={port}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # as in most containers
        command.append("--allow-root")
    tell("Starting JupyterLab. Leave this window open; press Ctrl-C twice to stop.")
    settings = [str(_JUPYTER_SETTINGS), *filter(None, [os.environ.get("JUPYTER_CONFIG_PATH")])]
    variables = {"PYTHONSTARTUP": str(_JUPYTER_SETTINGS / "kernel_startup.py"), **os.environ}
    variables["JUPYTER_CONFIG_PATH"] = os.pathsep.join(settings)
    with subprocess.Popen(command, cwd=workspace, env=variables) as server:
        # Ctrl-C reaches JupyterLab by itself, and JupyterLab asks before it stops.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: server.terminate())
        return server.wait()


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
