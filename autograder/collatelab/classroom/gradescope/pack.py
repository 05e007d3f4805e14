"""The autograder zip: two scripts, this project laid out as its wheel is, and the class's seed."""

import json
from pathlib import Path

from collatelab.classroom.folder import ClassFolder
from collatelab.classroom.handout import project
from collatelab.classroom.handout.bundle import Files, files_under, zipped
from collatelab.classroom.settings import AssignmentSettings
from collatelab.core import paths
from collatelab.core.files import write_whole
from collatelab.core.result import Credit
from collatelab.course import catalog
from collatelab.course.assignment import Assignment

FORMAT = 1
MEMORY_SETTING = "3 GB"

_SCRIPTS = Path(__file__).with_name("scripts")
# Grading runs no notebook server, reads no LMS's files and writes no gradebook.
_NOT_NEEDED = {
    *("dateparser", "ipykernel", "jupyterlab", "jupytext", "nbclient", "nbconvert", "nbgrader"),
}
_CONDA_NAMES = {"torch": "pytorch-cpu", "matplotlib": "matplotlib-base", "tzdata": "python-tzdata"}


def write_autograder(
    classroom: ClassFolder, assignment: AssignmentSettings, visibility: str
) -> Path:
    files = autograder_files(
        classroom.assignment_for(assignment), classroom.settings.seed, visibility, assignment.credit
    )
    path = classroom.root / "gradescope" / f"{assignment.name}-autograder.zip"
    write_whole(path, zipped(files))
    return path


def autograder_files(
    lesson: Assignment, seed: int, visibility: str, credit: Credit = "ideas"
) -> Files:
    # Every lesson goes in, so that a student who sends the wrong one is told which it is.
    files = (
        files_under(paths.PACKAGE, "packages/collatelab")
        | files_under(paths.COURSE, "packages/collatelab/_bundled/course")
        | files_under(paths.DATASETS, "packages/collatelab/_bundled/datasets")
        | files_under(paths.KEY, "packages/collatelab_key")
        | files_under(paths.SOLUTIONS, "packages/collatelab_key/_bundled/solutions", "*.ipynb")
    )
    own = [course for course in catalog.courses() if course != catalog.BUILT_IN]
    for number, course in enumerate(own, 1):
        files |= files_under(course.key, f"courses/{number}/key")
        files |= files_under(course.solutions, f"courses/{number}/solutions", "*.ipynb")

    settings = {"format": FORMAT, "lesson": lesson.name, "seed": seed, "visibility": visibility}
    settings["credit"] = credit
    texts = {
        "assignment.json": json.dumps(settings, indent=1),
        "conda-packages.txt": "\n".join(["python>=3.11,<3.14", *_conda_packages(), ""]),
        "packages/collatelab/LICENSE": project.licence(),
    }
    # Read as text, since Bash cannot run a script that Windows has given other line ends.
    for name in ("setup.sh", "run_autograder", "make_environment.py"):
        texts[name] = (_SCRIPTS / name).read_text(encoding="utf-8")
    return files | {name: text.encode() for name, text in texts.items()}


def _conda_packages() -> list[str]:
    return [
        _CONDA_NAMES.get(name, name) + versions
        for name, versions in project.requirements().items()
        if name not in _NOT_NEEDED
    ]
