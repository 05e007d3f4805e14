"""The notebook that a student receives."""

import json

import nbformat
from nbgrader import preprocessors

from collatelab.authoring.notebooks import Notebook, without_guesses
from collatelab.core.errors import UserError

# The steps of `nbgrader generate_assignment`, so that stubs and checksums are the ones it expects.
_STEPS = (
    preprocessors.LockCells,
    preprocessors.ClearSolutions,
    preprocessors.ClearOutput,
    preprocessors.ClearHiddenTests,
    preprocessors.ClearMarkScheme,
    preprocessors.ComputeChecksums,
)

_NOTE = """\
> **This is your class's copy.** Keep it in the folder that it came in. Where the text mentions
> `check` or `solution`, neither is available here: the hidden tests run after you hand it in.
> Each exercise has an example to run, and passing it is only a start, since everything in the
> exercise's description is tested. {hints}
>
> When you have finished, save, and run `python check_before_handing_in.py` in this folder."""


def student_notebook(solved: Notebook, has_hints: bool) -> Notebook:
    """No solutions, hidden tests, outputs or guesses, and a note that says what is missing."""
    notebook = nbformat.reads(json.dumps(solved), 4)
    for step in _STEPS:
        try:
            notebook, _ = step().preprocess(notebook, {})
        except RuntimeError as error:
            raise UserError(f"The notebook's solutions could not be removed: {error}") from None
    notebook.metadata.pop("celltoolbar", None)
    for cell in notebook.cells:
        if cell.id.startswith("demo-"):
            cell.source = without_guesses(cell.source)

    hints = '`hint("name")` gives a hint.' if has_hints else "Hints are switched off."
    note = nbformat.v4.new_markdown_cell(_NOTE.format(hints=hints), id="text-handout")
    notebook.cells.insert(1, note)
    plain: Notebook = json.loads(nbformat.writes(notebook))
    return plain
