"""Under nbgrader's Validate, a handout's test cell fails unless its answer passes the example."""

import sys

from IPython.utils.capture import capture_output

from collatelab.core import paths
from collatelab.core.errors import UserError
from collatelab.learn.examples import passes
from collatelab.learn.handout_guide import WithoutKey
from collatelab.learn.screen import ipython
from collatelab.notebook.names import essence
from collatelab.runtime.errors import raised

_seen: dict[str, str] = {}  # the notebook's own examples, by exercise


def register() -> None:
    """In place of the usual `%%example`, which stops nothing."""
    if shell := sys.modules["IPython"].get_ipython():
        shell.register_magic_function(example, "cell")


def example(line: str, cell: str) -> None:
    name = line.strip()
    if essence(cell):
        _seen.setdefault(name, cell)
    elif problem := _problem(name):  # a test cell, which has only comments
        raise UserError(problem)


def _example_of(name: str) -> str | None:
    """As it was released, where the helpers hold that. An exam's differs by student."""
    if paths.HANDOUT.is_file() and not (lesson := WithoutKey().lesson).is_exam:
        return lesson.cell("example", name).source
    return _seen.get(name)


def _problem(name: str) -> str:
    namespace, source = ipython().user_ns, _example_of(name)
    if source is None:
        return f"The example of {name} is missing. Copy it from the notebook that you were sent."
    if name not in namespace:
        return f"{name} is not defined. Does its cell run?"
    try:
        # nbgrader takes a mere warning for a failure.
        with capture_output():
            return "" if passes(source, namespace) else f"{name} fails its example."
    except Exception as caught:
        if (error := raised(caught)).is_starter:
            return f"{name}, or an answer that it calls, is not written yet."
        return f"{name} fails its example: {error}"
