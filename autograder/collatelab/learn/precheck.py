"""`python check_before_handing_in.py [FILE]`: is this the right file, and does it run?"""

import argparse
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from collatelab.core import paths
from collatelab.learn.cards.text import printable
from collatelab.learn.handout_guide import WithoutKey
from collatelab.learn.rehearsal import Report, rehearse
from collatelab.notebook.outline import Outline
from collatelab.notebook.plan import make_plan
from collatelab.notebook.submission.choose import Flagged, Work, choose
from collatelab.notebook.submission.read import read_submission

GOOD, NOTE, PROBLEM = "ok", "note", "PROBLEM"

Finding = tuple[str, str]


def main() -> int:
    lesson = WithoutKey().lesson
    parser = argparse.ArgumentParser(description="Check a notebook before you hand it in.")
    default = paths.PACKAGE.parent / f"{lesson.name}.ipynb"
    parser.add_argument("file", nargs="?", type=Path, default=default, help="your notebook")
    file = parser.parse_args().file

    problems = 0
    for kind, text in findings(file, lesson):
        problems += kind == PROBLEM
        _tell(f"{kind:8}{text}")
    if problems:
        _tell("\nMend what you can, save, and run this again. Unfinished work is graded too.")
    else:
        _tell(f"\nReady: hand in {file.name}. The hidden tests try much more than the examples do.")
    return 1 if problems else 0


def findings(file: Path, lesson: Outline) -> Iterator[Finding]:
    work = _read(file, lesson)
    if isinstance(work, str):
        yield PROBLEM, work
        return
    saved = datetime.fromtimestamp(file.stat().st_mtime)
    yield GOOD, f"{file.name} is {lesson.name}."
    yield NOTE, f"It was last saved on {saved:%d %B at %H:%M}. Later changes are not in it."
    for other in sorted(file.parent.glob("*.ipynb")):
        is_newer = other.is_file() and other.stat().st_mtime > file.stat().st_mtime
        if is_newer and isinstance(_read(other, lesson), Work):
            yield NOTE, f"{other.name} was saved more recently. Is your latest work in that one?"

    plan = make_plan(work.document, lesson)
    yield from ((NOTE, note) for notes in plan.notes.values() for note in notes)
    if not plan.has_own_code:
        yield PROBLEM, "It has no answers in it. If you have written some, save the notebook."
        return

    yield NOTE, "Running it from the top, which may take a few minutes."
    report = rehearse(work.document.cells, file.parent)
    for name in lesson.points:
        yield from _answer(name, name in plan.code, report)
    yield from _cells(work, report)


def _read(file: Path, lesson: Outline) -> Work | str:
    """The work as grading would read it, or why it could not."""
    try:
        submission = read_submission("", {file.name: file.read_bytes()})
    except OSError as error:
        return f"{file} cannot be read ({error.strerror}). Name your notebook after the command."
    [work] = choose(submission, [lesson], lesson)
    return f"{work.cause.lstrip('/')}." if isinstance(work, Flagged) else work


def _answer(name: str, attempted: bool, report: Report) -> Iterator[Finding]:
    outcome = report.examples.get(name)
    if outcome is True:
        yield GOOD, f"{name} passes its example."
    elif not attempted:
        yield PROBLEM, f"{name} has no answer yet."
    elif name in report.unwritten:
        yield PROBLEM, f"{name}, or an answer that it calls, still raises NotImplementedError."
    elif outcome is not None:
        yield PROBLEM, f"{name} fails its example" + (f": {outcome}" if outcome else ".")


def _cells(work: Work, report: Report) -> Iterator[Finding]:
    def cell(number: int) -> str:
        start = work.document.cells[number - 1].source.strip().partition("\n")[0][:40]
        return f"Cell {number} ({start})"

    for number, error, is_input in report.errors:
        if is_input:
            yield NOTE, f"{cell(number)} raised {error}. Grading goes on to the next statement."
        else:
            yield PROBLEM, f"{cell(number)} raised {error}"
    if report.stopped:
        place = cell(report.cell) if report.cell else "Starting up"
        yield PROBLEM, f"{place} {report.stopped}, so the rest was not checked."
    elif all(is_input for *_, is_input in report.errors):
        yield GOOD, "It runs from the top."


def _tell(text: str) -> None:
    """In ASCII, which every console can show."""
    print(printable(text).encode("ascii", "backslashreplace").decode(), flush=True)
