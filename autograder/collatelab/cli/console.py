"""Terminal output in which users' text stays text."""

import contextlib
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

from collatelab.learn.cards.text import printable

# Set by run.py, whose users have no `collatelab` on their PATH.
TYPED_AS = "COLLATELAB_TYPED_AS"


def program() -> str:
    """The command, as the user typed it."""
    if sys.orig_argv[1:3] == ["-m", "collatelab"]:
        return " ".join(sys.orig_argv[:3])
    return os.environ.get(TYPED_AS, "collatelab")


def _as_typed(text: str) -> str:
    return printable(text).replace("`collatelab ", f"`{program()} ")


@cache
def _console(stream: io.TextIOBase) -> Console:
    # The stream is fixed now, because the judge swaps sys.stdout while a reference runs.
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="replace")
    width = None if stream.isatty() else 160
    return Console(file=stream, markup=False, emoji=False, highlight=False, width=width)  # type: ignore[arg-type]


def tell(text: str) -> None:
    _console(sys.stdout).print(_as_typed(text), soft_wrap=True)


def complain(text: str) -> None:
    _console(sys.stderr).print(_as_typed(f"Error: {text}"), soft_wrap=True)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in header:
        grid.add_column(title, overflow="fold")
    for row in rows:
        grid.add_row(*map(printable, row))
    _console(sys.stdout).print(grid)


@contextlib.contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[..., None]]:
    """Yields a function to call as each item is finished."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    console = _console(sys.stderr)
    with Progress(*columns, console=console, redirect_stdout=False, redirect_stderr=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda *_: bar.advance(task)
