"""The notebook that a student receives."""

import json

import nbformat
from nbgrader import preprocessors

from collatelab.core.errors import UserError
from collatelab.notebook import solutions
from collatelab.notebook.builder import Notebook, new_cell

# The rest of `nbgrader generate_assignment`, so that locks and checksums are the ones it expects.
_STEPS = (preprocessors.LockCells, preprocessors.ClearHiddenTests, preprocessors.ClearMarkScheme)
# Validate takes a test cell that does nothing for a pass. See learn/validating.py.
_TEST = """\
%%example {name}
{comment}
# Until then, nbgrader's Validate tries only the example."""


def student_notebook(solved: Notebook, note: str) -> Notebook:
    """No solutions, hidden tests or guesses. `note` goes under the title."""
    notebook = nbformat.reads(json.dumps(solved), 4)
    for cell in notebook.cells:
        cell.source = _without_solution(cell)
    for step in _STEPS:
        try:
            notebook, _ = step().preprocess(notebook, {})
        except RuntimeError as error:
            raise UserError(f"The notebook's hidden parts could not be removed: {error}") from None
    for cell in notebook.cells:
        role, _, name = cell.id.partition("-")
        if role == "check":
            cell.source = _TEST.format(name=name, comment=cell.source.strip())
    notebook, _ = preprocessors.ComputeChecksums().preprocess(notebook, {})
    notebook.cells.insert(1, new_cell("text-handout", "markdown", note))
    plain: Notebook = json.loads(json.dumps(notebook))
    return plain


def _without_solution(cell: nbformat.NotebookNode) -> str:
    source: str = cell.source
    is_answer = cell.metadata.get("nbgrader", {}).get("solution")
    stub = solutions.CODE_STUB if cell.cell_type == "code" else solutions.TEXT_STUB
    if solutions.has_solution(source):
        if not (is_answer and solutions.markers_pair_up(source)):
            raise UserError(
                f"The solution in the cell that starts {source[:50]!r} could not be removed. "
                "Solution markers come in pairs, and only in an answer or a question."
            )
        return solutions.starter(source, stub)
    if is_answer:
        return stub
    return solutions.without_guesses(source) if cell.id.startswith("demo-") else source
