"""`collatelab build --html`: the solved course, with its figures, to read without an install."""

import re
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbconvert import HTMLExporter

from collatelab.core.errors import UserError
from collatelab.core.files import write_whole
from collatelab.course import catalog
from collatelab.course.assignment import Assignment
from collatelab.notebook.names import unwrapped
from collatelab.notebook.solutions import without_markers

# A link to a lesson or to the map, but not to another site.
_LESSON_LINK = re.compile(r"\]\((\w+)\.ipynb")


def write_lesson(lesson: Assignment, folder: Path) -> Path:
    path = catalog.course_of(lesson.name).solutions / f"{lesson.name}.ipynb"
    notebook = nbformat.read(path, 4)
    for cell, original in zip(notebook.cells, lesson.cells):
        is_check = original.role == "check"
        cell.source = f"check({original.exercise})" if is_check else without_markers(cell.source)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        try:
            NotebookClient(notebook, resources={"metadata": {"path": scratch}}).execute()
        except CellExecutionError as error:
            raise UserError(f"{lesson.name} does not run: {error.ename}: {error.evalue}") from None
    for cell in notebook.cells:
        # A reader has nothing to wait for, and a cell magic would switch off the highlighting.
        if cell.source.startswith(("%%needs", "%%example")):
            cell.source = unwrapped(cell.source).lstrip("\n")
    notebook.cells.insert(0, nbformat.v4.new_markdown_cell("[All lessons](index.html)"))
    return _write(notebook, lesson.title, folder / f"{lesson.name}.html")


def write_index(course: catalog.Course, lessons: list[Assignment], folder: Path) -> Path:
    readme = course.learner / "README.md"
    text = "\n".join(["# Lessons\n", *(f"- [{each.title}]({each.name}.ipynb)" for each in lessons)])
    text = readme.read_text(encoding="utf-8") if readme.exists() else text
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(text)])
    return _write(notebook, "Collate Lab", folder / "index.html")


def _write(notebook: nbformat.NotebookNode, title: str, path: Path) -> Path:
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            text = _LESSON_LINK.sub(r"](\1.html", cell.source)
            cell.source = text.replace("](README.md", "](index.html")
    notebook.metadata.title = title
    exporter = HTMLExporter(exclude_input_prompt=True, exclude_output_prompt=True)
    page, _ = exporter.from_notebook_node(notebook)
    # The lessons use none of the libraries that nbconvert's page would fetch from other sites.
    write_whole(path, re.sub(r"(?s)<script\b.*?</script>", "", page))
    return path
