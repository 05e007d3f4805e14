"""Cells that wait for an answer, or do without a library, instead of ending in a traceback."""

import ast
import sys
from importlib.util import find_spec
from typing import Any

_AFTER_A_RESTART = "If the kernel has restarted, choose Run > Run All Above Selected Cell."


def register() -> None:
    if shell := sys.modules["IPython"].get_ipython():
        for magic in (needs, requires, example):
            shell.register_magic_function(magic, "cell")


def requires(line: str, cell: str) -> Any:
    """Run this cell only if the libraries that it names are installed."""
    from collatelab.learn.screen import say

    if absent := [name for name in line.replace(",", " ").split() if not find_spec(name)]:
        say("calm", f"Skipped: this cell uses {' and '.join(absent)}, which no exercise needs.")
        return None
    return _run(cell)


def needs(line: str, cell: str) -> Any:
    """Run this cell only once the answers that it names work."""
    from collatelab.learn.guide import guide
    from collatelab.learn.screen import ipython, say

    names = line.replace(",", " ").split()
    if waiting := [name for name in names if not guide().works(name, ipython().user_ns)]:
        test = guide().test
        verb = f"passes its {test}" if len(waiting) == 1 else f"pass their {test}s"
        advice = [] if set(waiting) <= ipython().user_ns.keys() else [_AFTER_A_RESTART]
        say("calm", f"Skipped until {' and '.join(waiting)} {verb}.", advice)
        return None
    return _run(cell)


def example(line: str, cell: str) -> Any:
    """Run an exercise's visible test. An error in the answer is shown, and stops nothing."""
    from collatelab.core.result import Evidence
    from collatelab.learn.screen import ipython, say
    from collatelab.runtime.errors import raised

    name = line.strip()
    if name not in ipython().user_ns:
        say("calm", f"{name} is not defined yet. Run its cell first.", [_AFTER_A_RESTART])
        return None
    try:
        return _run(cell)
    except Exception as caught:
        error = raised(caught)
    if error.is_starter:
        say("calm", f"The example will run once you have written {name}.")
    else:
        say("bad", "The example did not run.", evidence=Evidence(traceback=error.traceback))
    return None


def _run(cell: str) -> Any:
    """Run a cell's body, and return the value of its last line for the notebook to show."""
    shell = sys.modules["IPython"].get_ipython()
    python = shell.transform_cell(cell)
    file = shell.compile.cache(python)
    tree = ast.parse(python, file)
    last = tree.body[-1] if tree.body else None
    if not isinstance(last, ast.Expr) or python.rstrip().endswith(";"):
        return exec(compile(tree, file, "exec"), shell.user_ns)
    exec(compile(ast.Module(tree.body[:-1], []), file, "exec"), shell.user_ns)
    return eval(compile(ast.Expression(last.value), file, "eval"), shell.user_ns)
