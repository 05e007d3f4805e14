"""A learner's own copy of the lessons."""

import os
from pathlib import Path

from collatelab.core import paths
from collatelab.core.errors import UserError
from collatelab.core.files import write_whole
from collatelab.course import catalog


def default_workspace() -> Path:
    """./workspace, unless the current folder already is one."""
    here = Path.cwd()
    is_generated = any(here == c.learner or here == c.solutions for c in catalog.courses())
    if not is_generated and any((here / f"{name}.ipynb").exists() for name in catalog.lessons()):
        return here
    return here / "workspace"


def require_own_folder(workspace: Path) -> None:
    if workspace.exists() and not workspace.is_dir():
        raise UserError(f"{workspace} is a file. Name a folder for the lessons.")
    if workspace.resolve() in (paths.COURSE, paths.SOLUTIONS):
        raise UserError(f"{workspace} holds the course's own copies. Name a folder of your own.")


def fill(workspace: Path) -> list[str]:
    """Copy in what the workspace lacks, and return those names. Nothing is overwritten."""
    require_own_folder(workspace)
    added = []
    for course in catalog.courses():
        for original in sorted([*course.learner.glob("*.ipynb"), *course.learner.glob("*.md")]):
            copy = workspace / original.name
            if not copy.exists() and not copy.is_symlink():
                write_whole(copy, original.read_bytes())
                added.append(original.name)
    files = {f"figures/{each.name}": each.read_bytes() for each in paths.COURSE.glob("figures/*")}
    for lesson in catalog.lessons().values():
        files = lesson.files() | files
    for name, content in files.items():
        if not os.path.lexists(workspace / name):
            write_whole(workspace / name, content)
    return added
