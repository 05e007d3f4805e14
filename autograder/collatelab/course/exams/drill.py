"""A drawn contract for a self-paced learner, who has the key and so can use `check`."""

import itertools
import re
import secrets
from pathlib import Path

from collatelab.core.files import write_whole
from collatelab.course import catalog
from collatelab.course.assignment import Assignment
from collatelab.course.exams.family import families
from collatelab.course.exams.paper import drill_lesson
from collatelab.course.workspace import require_own_folder
from collatelab.notebook.builder import learner_notebook, notebook_text, solved_notebook

_FRESH_SEEDS = 1_000_000
_NAME = re.compile(r"drill_([a-z]+)_(\d+)(?:-\d+)?\.ipynb")


def use_drill(family: str, seed: int) -> None:
    """Make `check`, `hint` and `solution` follow this drill's contract, in this kernel."""
    catalog.use_drawn(drill_lesson(family, seed))


def drills_in(workspace: Path) -> dict[Assignment, Path]:
    """Each drill that `write_drill` has put there, with its notebook."""
    named = {path: _NAME.fullmatch(path.name) for path in sorted(workspace.glob("*.ipynb"))}
    return {
        drill_lesson(found[1], int(found[2])): path
        for path, found in named.items()
        if found and found[1] in families()
    }


def write_drill(workspace: Path, family: str | None = None, seed: int | None = None) -> Path:
    """What is not given is left to chance. Nothing is overwritten."""
    require_own_folder(workspace)
    seed = secrets.randbelow(_FRESH_SEEDS) if seed is None else seed
    names = list(families())
    lesson = drill_lesson(names[seed % len(names)] if family is None else family, seed)
    notebook = learner_notebook(solved_notebook(lesson), lesson.name)

    path, copies = workspace / f"{lesson.name}.ipynb", itertools.count(2)
    while path.exists() or path.is_symlink():
        path = workspace / f"{lesson.name}-{next(copies)}.ipynb"
    write_whole(path, notebook_text(notebook))
    return path
