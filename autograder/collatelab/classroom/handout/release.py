"""Write a handout as a folder and as a zip."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from collatelab.classroom.folder import ClassFolder
from collatelab.classroom.handout.bundle import Files, write_folder, zipped
from collatelab.classroom.handout.contents import handout_files
from collatelab.classroom.settings import AssignmentSettings
from collatelab.classroom.source import write_source
from collatelab.core.files import write_whole
from collatelab.course.assignment import Assignment
from collatelab.notebook.builder import Notebook


@dataclass(frozen=True)
class Handout:
    folder: Path
    zip: Path
    moved: tuple[Path, ...]  # where the files that were in its way are now


def release(classroom: ClassFolder, assignment: AssignmentSettings) -> Handout:
    """Into release/NAME/, where nbgrader's exchange looks for it."""
    solved = write_source(classroom, assignment)
    folder = classroom.root / "release" / assignment.name
    lesson = classroom.assignment_for(assignment)
    attic = classroom.root / "replaced"
    return write_handout(solved, lesson, folder, assignment.hints, attic, assignment.zip_address)


def write_handout(
    solved: Notebook, lesson: Assignment, folder: Path, hints: int, attic: Path, address: str = ""
) -> Handout:
    """Make `folder` hold the handout and nothing else, and put a zip of it beside the folder.

    `solved` is the lesson's nbgrader source. What else was in the folder is moved to `attic`.
    """
    return write_files(handout_files(solved, lesson, hints, address), folder, attic)


def write_files(files: Files, folder: Path, attic: Path) -> Handout:
    moved = _clear(folder, files, attic)
    write_folder(folder, files)
    archive = folder.with_name(f"{folder.name}.zip")
    write_whole(archive, zipped(files, f"{folder.name}/"))
    return Handout(folder, archive, moved)


def _clear(folder: Path, files: Files, attic: Path) -> tuple[Path, ...]:
    """nbgrader releases the whole folder, so nothing that is not the handout's may stay."""
    moved = []
    for path in sorted(folder.rglob("*"), reverse=True):
        name = path.relative_to(folder).as_posix()
        if path.is_symlink():
            path.unlink()
        elif path.is_dir():
            if not any(path.iterdir()):
                path.rmdir()
        elif (content := path.read_bytes()) != files.get(name):
            if not name.startswith("collatelab/") and path.suffix != ".pyc":
                digest = hashlib.sha256(content).hexdigest()[:8]
                moved.append(attic / f"{path.stem}-{digest}{path.suffix}")
                write_whole(moved[-1], content)
            path.unlink()
    return tuple(moved)
