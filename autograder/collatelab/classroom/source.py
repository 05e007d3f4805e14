"""An assignment's nbgrader source notebook: the solved lesson, as this class is set it."""

import contextlib
import hashlib
import json

from collatelab.classroom.folder import SETTINGS, ClassFolder
from collatelab.classroom.settings import AssignmentSettings
from collatelab.core.errors import UserError
from collatelab.core.files import write_whole
from collatelab.course.assignment import Assignment
from collatelab.notebook.builder import Notebook, notebook_text, solved_notebook
from collatelab.notebook.outline import POINT, WEIGHTED_POINT


def source_notebook(assignment: AssignmentSettings, lesson: Assignment) -> Notebook:
    """With solutions and hidden tests. `lesson` comes from `ClassFolder.assignment_for`."""
    if assignment.question_points and not lesson.questions:
        raise UserError(
            f"{lesson.name} has no written question. Set its question_points to 0 in {SETTINGS}."
        )
    notebook = solved_notebook(lesson, assignment.question_points)
    for cell in notebook["cells"]:
        cell["source"] = as_set(cell["source"], assignment)
    return notebook


def as_set(text: str, assignment: AssignmentSettings) -> str:
    """A contract says that its point counts most only under the rule where it does."""
    return text if assignment.credit == "ideas" else text.replace(WEIGHTED_POINT, POINT)


def write_source(folder: ClassFolder, assignment: AssignmentSettings) -> Notebook:
    """Bring source/ up to date. What was there is kept in replaced/, in case it was edited."""
    notebook = source_notebook(assignment, folder.assignment_for(assignment))
    text, path = notebook_text(notebook), folder.source(assignment)
    if path.is_file():
        old = path.read_bytes()
        # The same notebook may have been saved with another layout. A damaged one is replaced.
        with contextlib.suppress(ValueError, LookupError, TypeError):
            if notebook_text(json.loads(old)) == text:
                return notebook
        name = f"{assignment.name}-{hashlib.sha256(old).hexdigest()[:8]}.ipynb"
        write_whole(folder.root / "replaced" / name, old)
    write_whole(path, text)
    return notebook
