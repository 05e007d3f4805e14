"""`python check_before_handing_in.py [FILE]`: read a file as grading will."""

import argparse
import re
from collections.abc import Iterator
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

from collatelab.core import paths
from collatelab.core.errors import UserError
from collatelab.learn.cards.text import printable
from collatelab.learn.examples import Examples
from collatelab.learn.handout_guide import WithoutKey
from collatelab.notebook.follow import follow
from collatelab.notebook.grounds import Grounds
from collatelab.notebook.outline import Outline
from collatelab.notebook.plan import Plan, make_plan
from collatelab.notebook.runner import CellRun, SetupFailed
from collatelab.notebook.submission.choose import Flagged, Work, choose
from collatelab.notebook.submission.read import read_entries
from collatelab.notebook.submission.tree import bytes_entry
from collatelab.notebook.written import find_written_answers
from collatelab.runtime.plain_process import plain_processes

GOOD, NOTE, PROBLEM = "ok", "note", "PROBLEM"

Finding = tuple[str, str]


def main() -> int:
    handout = WithoutKey()
    parser = argparse.ArgumentParser(description="Check a notebook before you hand it in.")
    default = paths.PACKAGE.parent / f"{handout.lesson.name}.ipynb"
    parser.add_argument("file", nargs="?", type=Path, default=default, help="a notebook or a zip")
    file = parser.parse_args().file

    problems = 0
    for kind, text in findings(file, handout):
        problems += kind == PROBLEM
        _tell(f"{kind:8}{text}")
    if problems:
        _tell("\nMend what you can, save, and run this again. Unfinished work is graded too.")
    else:
        _tell(f"\nReady: hand in {file.name}. The hidden tests try much more than the examples do.")
    return 1 if problems else 0


def findings(file: Path, handout: WithoutKey) -> Iterator[Finding]:
    lesson = handout.lesson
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

    yield from ((NOTE, note) for note in work.notes)
    plan = make_plan(work.document, lesson)
    if not plan.has_own_code:
        yield PROBLEM, "It has no answers in it. If you have written some, save the notebook."
        return

    yield NOTE, "Running your answers as grading will, with no file that is not in this one."
    try:
        yield from _answers(work, plan, handout, file.parent)
    except (SetupFailed, UserError) as error:
        advice = "Run: python -m pip install -r requirements.txt"
        yield PROBLEM, f"Your answers could not be run here ({error}). {advice}"
    written = find_written_answers(work)
    for number, question in enumerate(lesson.questions, 1):
        if handout.question_points and not written.get(question.id):
            which = f"Written question {number}" if lesson.questions[1:] else "The written question"
            yield PROBLEM, f"{which} carries points, and has no answer yet."


def _read(file: Path, lesson: Outline) -> Work | str:
    """The work as grading would read it, or why it could not."""
    try:
        submission = read_entries(file.stem, [bytes_entry(file.name, file.read_bytes())])
    except OSError as error:
        return f"{file} cannot be read ({error.strerror}). Name your notebook after the command."
    [work] = choose(submission, [lesson], lesson)
    return f"{work.cause}." if isinstance(work, Flagged) else work


def _answers(work: Work, plan: Plan, handout: WithoutKey, folder: Path) -> Iterator[Finding]:
    examples = Examples(work.lesson, work.document, handout.timeout)
    with plain_processes({**work.attachments, **handout.files()}) as start:
        found = follow(plan, examples, start, handout.timeout)
    yield from ((NOTE, note) for notes in found.notes.values() for note in notes)
    for name, result in found.results.items():
        if result.status == "missing" and name not in plan.code:
            yield PROBLEM, f"{name} has no answer yet."
        else:
            yield GOOD if result.passed else PROBLEM, result.message
    yield from dict.fromkeys(map(_cell, found.troubled))
    yield from ((PROBLEM, reason) for reason in found.review)
    yield from _packages(work, plan, [name for name, result in found.results.items() if result])

    errors = [str(run.error) for run in found.troubled]
    errors += [result.message for result in found.results.values()]
    named = re.findall(r"No (?:module named|such file or directory:) '([^']+)'", "\n".join(errors))
    for name in dict.fromkeys(named):
        for own in (Path(f"{name}.py"), Path(name)):
            if not own.is_absolute() and (folder / own).exists():
                advice = "Zip the whole folder, check the zip with this command, and hand that in."
                yield PROBLEM, f"Your code needs {own}, which grading would not have. {advice}"


def _packages(work: Work, plan: Plan, passed: list[str]) -> Iterator[Finding]:
    """Those that are installed here, and that grading may lack."""
    own = {PurePosixPath(path).parts[0].removesuffix(".py") for path in work.attachments}
    grounds = Grounds(plan, ())
    for name in passed:
        for package in sorted(grounds.foreign_packages(name) - own):
            if package.isidentifier() and find_spec(package):
                advice = "Do without it, unless your instructor has said that you may use it."
                yield PROBLEM, f"{name} imports {package}, which grading may not have. {advice}"


def _cell(run: CellRun) -> Finding:
    first_line = run.cell.source.strip().partition("\n")[0][:40]
    cell = f"Cell {run.cell.number} ({first_line})"
    if run.stopped:
        return PROBLEM, f"{cell} was cut short: {run.stopped}."
    if run.error and "NoKeyboard" in run.error.types:
        return NOTE, f"{cell} raised {run.error}. Grading goes on to the next statement."
    return PROBLEM, f"{cell} raised {run.error}"


def _tell(text: str) -> None:
    """In ASCII, which every console can show."""
    print(printable(text).encode("ascii", "backslashreplace").decode(), flush=True)
