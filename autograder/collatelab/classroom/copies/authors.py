"""Who handed in what code, and what of it they were given."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from collatelab.classroom.copies.statements import Code, Tokens, read_code, words_of
from collatelab.classroom.sheet import Sheet, SheetRow
from collatelab.core.result import ExerciseResult
from collatelab.course.assignment import Assignment
from collatelab.notebook.solutions import starter, without_markers

OTHER_CELLS = "other cells"


@dataclass(frozen=True, eq=False)
class Author:
    """A student, or the members of a group who share one submission."""

    ids: tuple[str, ...]
    label: str
    assignment: Assignment
    answers: Mapping[str, Code]  # by exercise, or OTHER_CELLS
    verdicts: Mapping[str, ExerciseResult]
    group: str = ""


@dataclass(frozen=True)
class Given:
    """What a handout shows."""

    shapes: frozenset[Tokens]
    variables: frozenset[str]
    words: str


def authors_of(sheet: Sheet) -> list[Author]:
    """Of the submissions that have a current verdict."""
    together = defaultdict(list)
    for row in sheet.rows:
        if row.hand_in and row.stored and row.stored.result.status == "graded":
            group = row.hand_in.group
            together[group, row.hand_in.inputs.submission if group else row.student.id].append(row)
    return [_author(rows) for rows in together.values()]


def _author(rows: Sequence[SheetRow]) -> Author:
    hand_in, stored = rows[0].hand_in, rows[0].stored
    assert hand_in is not None and stored is not None
    verdicts = {each.id: each.as_written for each in stored.result.exercises}
    cells = {each.id: each.code for each in stored.result.exercises if each.status != "missing"}
    texts = {name: _own_part(name, cells) for name in cells} | {OTHER_CELLS: stored.other_code}
    return Author(
        tuple(row.student.id for row in rows),
        "; ".join(row.student.label for row in rows),
        hand_in.assignment,
        {name: read_code(text) for name, text in texts.items() if text.strip()},
        verdicts,
        hand_in.group,
    )


def _own_part(exercise: str, cells: Mapping[str, str]) -> str:
    """A cell, or a .py file, that holds several answers is cut where each is defined."""
    text = cells[exercise]
    names = "|".join(re.escape(name) for name, other in cells.items() if other == text)
    starts = list(re.finditer(rf"(?m)^(?:def|class) +({names})\b", text))
    cuts = [0, *(found.start() for found in starts[1:]), len(text)]
    own = [text[a:b] for found, a, b in zip(starts, cuts, cuts[1:]) if found[1] == exercise]
    return "".join(own).rstrip() or text


def given_code(assignment: Assignment) -> list[str]:
    """The starters, set-up, demonstrations, examples and ready-made exercises."""
    roles = ("setup", "demo", "answer", "example")
    return [starter(cell.source) for cell in assignment.cells if cell.role in roles]


@lru_cache(maxsize=32)
def given_in(assignment: Assignment) -> Given:
    statements = [each for text in given_code(assignment) for each in read_code(text).statements]
    return Given(
        frozenset(each.shape for each in statements),
        frozenset(name for each in statements for name in each.variables),
        words_of(" ".join(starter(cell.source) for cell in assignment.cells)),
    )


def solution_of(assignment: Assignment, exercise: str) -> Code:
    """As `solution()` shows it."""
    if exercise == OTHER_CELLS:
        return read_code("")
    return read_code(without_markers(assignment.cell("answer", exercise).source))
