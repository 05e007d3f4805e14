"""The autograder zip: two scripts, this project laid out as its wheel is, and the class's seed."""

from collections import Counter
from pathlib import Path

from collatelab.classroom.exams.issued import load_issued, why_not_gradable
from collatelab.classroom.folder import ROSTER, ClassFolder
from collatelab.classroom.gradescope.setting import FILE, Setting
from collatelab.classroom.handout import project
from collatelab.classroom.handout.bundle import Files, files_under, zipped
from collatelab.classroom.settings import AssignmentSettings
from collatelab.core import paths
from collatelab.core.errors import UserError
from collatelab.core.files import write_whole
from collatelab.course import catalog
from collatelab.course.exams.paper import Drawn, draw_exam

MEMORY_SETTING = "3 GB"

_SCRIPTS = Path(__file__).with_name("scripts")
# Grading runs no notebook server, reads no LMS's files and writes no gradebook.
_NOT_NEEDED = {
    *("dateparser", "ipykernel", "jupyterlab", "jupytext", "nbclient", "nbconvert", "nbgrader"),
    *("furo", "myst-nb", "sphinx"),
}
_CONDA_NAMES = {"torch": "pytorch-cpu", "matplotlib": "matplotlib-base", "tzdata": "python-tzdata"}


class NoAutograder(UserError):
    def __init__(self, exam: AssignmentSettings, cause: str) -> None:
        super().__init__(
            f"There is no autograder for {exam.name}, which finds each student's contracts by "
            f"their email: {cause}."
        )


def write_autograder(
    classroom: ClassFolder, assignment: AssignmentSettings, visibility: str
) -> Path:
    classroom.assignment_for(assignment)  # refuses a section that names nothing
    setting = Setting(
        assignment.name,
        classroom.settings.seed,
        visibility,
        assignment.credit,
        dict(assignment.exercises),
        dict(assignment.bonus),
        assignment.mistakes,
        contracts_by_email(classroom, assignment),
    )
    files = autograder_files(setting)
    path = classroom.root / "gradescope" / f"{assignment.name}-autograder.zip"
    write_whole(path, zipped(files))
    return path


def contracts_by_email(classroom: ClassFolder, exam: AssignmentSettings) -> dict[str, Drawn]:
    """As they were handed out. Gradescope knows a student by their email alone."""
    if not exam.families:
        return {}
    issued = load_issued(classroom, exam)
    emails = Counter(student.email.casefold() for student in classroom.roster)
    for student in classroom.roster:
        if not student.email or emails[student.email.casefold()] > 1:
            raise NoAutograder(exam, f"{student.label} has no email of their own in {ROSTER}")
        if cause := why_not_gradable(exam, student.id, issued):
            raise NoAutograder(exam, cause)
    if not emails:
        raise NoAutograder(exam, f"the class has no {ROSTER}")
    return {
        each.email.casefold(): draw_exam(exam.name, exam.families, exam.contract_seed, each.id)
        for each in classroom.roster
    }


def autograder_files(setting: Setting) -> Files:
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
        files |= files_under(course.learner / "data", f"courses/{number}/course/data")

    texts = {
        FILE: setting.text(),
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
