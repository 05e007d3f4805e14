"""The answers as Python files, laid out as MOSS and JPlag take them."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from collatelab.classroom.copies.authors import OTHER_CELLS, Author, given_code
from collatelab.core.files import write_whole
from collatelab.course.assignment import Assignment

STUDENTS, BASE = "students", "base"
_MAGIC = re.compile(r"(?m)^([ \t]*)(?=%%?[a-z]|![a-z])")


def write_answers(authors: Sequence[Author], assignment: Assignment, out: Path) -> None:
    """A group has one folder, named after its first member."""
    write_whole(out / BASE / "starter.py", _script(given_code(assignment)))
    for author in authors:
        for name, code in author.answers.items():
            file = "other-cells.py" if name == OTHER_CELLS else f"{name}.py"
            write_whole(out / STUDENTS / author.ids[0] / file, _script([code.text]))


def _script(cells: Iterable[str]) -> str:
    """JPlag drops a submission that it cannot parse, so IPython's own lines become comments."""
    return _MAGIC.sub(r"\1# ", "\n\n\n".join(cell.rstrip() for cell in cells)) + "\n"
