"""`collatelab build --html`: the solved course as a site, to read and search without an install."""

import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from sphinx.application import Sphinx
from sphinx.util.docutils import docutils_namespace

from collatelab.core.errors import UserError
from collatelab.core.files import write_whole
from collatelab.course import catalog
from collatelab.course.assignment import Assignment
from collatelab.notebook.names import unwrapped
from collatelab.notebook.solutions import without_markers

_SETTINGS = {
    "project": "Collate Lab",
    "html_title": "Collate Lab",
    "html_theme": "furo",
    "html_show_copyright": False,
    "extensions": ["myst_nb"],
    "nb_execution_mode": "off",
    "nb_merge_streams": True,
    "myst_heading_anchors": 3,
}
_LESSON_LINK = re.compile(r"\[([^\]]*)\]\((\w+)\.ipynb[^)]*\)")
_HREF = re.compile(r'href="(\w+)\.ipynb')
_WAITING = ("%%needs", "%%requires", "%%example")


def write_site(
    course: catalog.Course,
    lessons: Sequence[Assignment],
    folder: Path,
    on_run: Callable[[Assignment], object],
) -> Path:
    """Returns the front page. The notebooks, with their outputs, are kept in `_sources/`."""
    names = [lesson.name for lesson in lessons]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        sources = Path(scratch) / "sources"
        shutil.copytree(course.learner, sources, ignore=shutil.ignore_patterns("*.ipynb", "*.md"))
        for lesson in lessons:
            on_run(lesson)
            notebook = _solved_and_run(lesson)
            for cell in notebook.cells:
                if cell.cell_type == "markdown":
                    cell.source = _linked(cell.source, names)
                for shown in (output.get("data", {}) for output in cell.get("outputs", ())):
                    if "text/html" in shown:  # an audit's report links to lessons
                        shown["text/html"] = _HREF.sub(r'href="\1.html', shown["text/html"])
            nbformat.write(notebook, sources / f"{lesson.name}.ipynb")
        (sources / "index.md").write_text(_front_page(course, lessons), encoding="utf-8")
        with docutils_namespace():
            trees = Path(scratch) / "trees"
            Sphinx(sources, None, folder, trees, "html", dict(_SETTINGS), status=None).build()
    return folder / "index.html"


def _solved_and_run(lesson: Assignment) -> nbformat.NotebookNode:
    course = catalog.course_of(lesson.name)
    notebook = nbformat.read(course.solutions / f"{lesson.name}.ipynb", 4)
    for cell, original in zip(notebook.cells, lesson.cells):
        is_check = original.role == "check"
        cell.source = f"check({original.exercise})" if is_check else without_markers(cell.source)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for name, content in lesson.files().items():
            write_whole(Path(scratch, name), content)
        try:
            NotebookClient(notebook, resources={"metadata": {"path": scratch}}).execute()
        except CellExecutionError as error:
            raise UserError(f"{lesson.name} does not run: {error.ename}: {error.evalue}") from None
    for cell in notebook.cells:
        # A reader has nothing to wait for, and a cell magic would switch off the highlighting.
        if cell.source.startswith(_WAITING):
            cell.source = unwrapped(cell.source).lstrip("\n")
    return notebook


def _front_page(course: catalog.Course, lessons: Sequence[Assignment]) -> str:
    readme, names = course.learner / "README.md", [lesson.name for lesson in lessons]
    if readme.exists():
        text, options = readme.read_text(encoding="utf-8"), ":hidden:"
    else:
        text, options = "# Lessons", ":maxdepth: 1"
    return "\n".join([_linked(text, names), "", "```{toctree}", options, *names, "```", ""])


def _linked(text: str, names: Sequence[str]) -> str:
    """A link to a lesson that is not on this site becomes its words."""
    text = _LESSON_LINK.sub(lambda link: link[0] if link[2] in names else link[1], text)
    return text.replace("](README.md", "](index.md")
