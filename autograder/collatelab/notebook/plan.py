"""Decide which of a student's cells to run, and where to examine each answer.

This is a short cut, for speed. `follow` confirms from the top any failure that it may have caused.
"""

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache

from collatelab.notebook.model import Cell, Document
from collatelab.notebook.names import essence, names_in, unwrapped
from collatelab.notebook.outline import LessonCell, Outline
from collatelab.notebook.solutions import starter

_FENCE = re.compile(r"^\s*```\w*\s*$", re.MULTILINE)
_TIMEIT = re.compile(r"\A\s*%%timeit\b.*")
# Each statement of the cell that sets up a hosted notebook has one of these names.
_HOSTED = frozenset({"COLLATELAB_ADDRESS", "set_up_collatelab"})


@dataclass(frozen=True)
class Run:
    source: str
    number: int = 0  # the cell's place in the document, from 1; 0 for the lesson's own set-up
    answers: tuple[str, ...] = ()  # the exercises that it defines, or was meant to
    needed: bool = True  # whether an answer depends on it
    waits_for: tuple[str, ...] = ()  # it runs only if these answers have passed
    is_demonstration: bool = False
    may_skip_trials: bool = False  # statements that only try out an answer which is known to hang


@dataclass(frozen=True)
class Plan:
    steps: tuple[Run | str, ...]  # a string is the id of an exercise to examine
    code: dict[str, str]  # by exercise, for those that were attempted
    notes: dict[str, list[str]]  # by exercise
    has_own_code: bool
    lesson: Outline
    cells: tuple["PlannedCell", ...]
    places: dict[str, int]  # by exercise: the cell after which it is examined


@dataclass
class PlannedCell:
    number: int
    source: str
    is_code: bool
    original: LessonCell | None
    untouched: bool
    answers: list[str] = field(default_factory=list)
    needed: bool = False

    def is_a(self, *roles: str) -> bool:
        return self.original is not None and self.original.role in roles

    @property
    def is_test(self) -> bool:
        return self.is_a("example", "check")

    @property
    def is_own(self) -> bool:
        """Code that the student wrote or edited. Their edits to tests never count."""
        return self.is_code and not self.untouched and not self.is_test


def make_plan(document: Document, lesson: Outline) -> Plan:
    cells = [_recognise(n, cell, lesson) for n, cell in enumerate(document.cells, 1)]
    notes = {exercise: _find_answer(exercise, cells) for exercise in lesson.points}
    setup = [Run(cell.source) for cell in lesson.cells if cell.role == "setup"]
    _mark_needed(cells, setup)

    # An answer is examined where a run from the top would check it, since later cells may
    # reuse the names of its helpers.
    places: dict[str, int] = {}
    for cell in cells:
        places |= dict.fromkeys(cell.answers, cell.number)
        if cell.original and cell.is_a("check") and cell.original.exercise in places:
            places[cell.original.exercise] = cell.number

    # All the set-up runs first, so that deleting, breaking or moving it costs nothing.
    steps: list[Run | str] = [*setup]
    rebound: set[str] = set()
    for cell in cells:
        if _runs(cell, rebound):
            source, answers = unwrapped(cell.source), tuple(cell.answers)
            steps.append(Run(source, cell.number, answers, cell.needed, may_skip_trials=True))
            rebound |= names_in(cell.source).binds
        steps += [exercise for exercise in lesson.points if places.get(exercise) == cell.number]
    # These may still be defined in ways that cannot be read, such as `from mine import *`.
    steps += [exercise for exercise in lesson.points if exercise not in places]

    code = {exercise: cell.source for cell in cells for exercise in cell.answers}
    has_own_code = any(cell.is_own or cell.answers for cell in cells)
    return Plan(tuple(steps), code, notes, has_own_code, lesson, tuple(cells), places)


@lru_cache(maxsize=128)
def _originals(lesson: Outline) -> tuple[dict[str, LessonCell], dict[str, LessonCell]]:
    by_text = {}
    for cell in lesson.cells:
        if cell.role == "check":
            by_text[f"check({cell.exercise})"] = cell
        elif text := essence(starter(cell.source)):
            by_text[text] = cell
    return {cell.id: cell for cell in lesson.cells}, by_text


def _recognise(number: int, cell: Cell, lesson: Outline) -> PlannedCell:
    is_hosted = cell.is_code and any(name in cell.source for name in _HOSTED)
    statements = names_in(cell.source).statements if is_hosted else ()
    if statements and all(_HOSTED & (each.binds | each.uses) for each in statements):
        return PlannedCell(number, cell.source, False, None, untouched=True)
    by_id, by_text = _originals(lesson)
    text = essence(cell.source)
    if original := by_text.get(text):
        is_code = cell.is_code and original.role not in ("text", "question")
        return PlannedCell(number, cell.source, is_code, original, untouched=True)
    if cell.id.startswith("demo-") and cell.is_as_released:  # in an earlier edition of the lesson
        original = LessonCell(cell.id, "demo", cell.source)
        return PlannedCell(number, cell.source, cell.is_code, original, untouched=True)
    return PlannedCell(number, cell.source, cell.is_code, by_id.get(cell.id), untouched=not text)


def _find_answer(exercise: str, cells: list[PlannedCell]) -> list[str]:
    """Mark the cells that answer an exercise, and say what was repaired on the way."""

    def defines(cell: PlannedCell) -> bool:
        return not cell.untouched and exercise in names_in(cell.source).binds

    def is_home(cell: PlannedCell) -> bool:
        return (
            cell.is_a("answer") and cell.original is not None and cell.original.exercise == exercise
        )

    notes = []
    found = [cell for cell in cells if cell.is_own and defines(cell)]
    if not found:
        for cell in reversed(cells):
            if not cell.is_code and exercise in cell.source and not cell.is_a("text", "question"):
                code = replace(cell, source=_FENCE.sub("", cell.source))
                if defines(code) and (is_home(cell) or names_in(code.source).parses):
                    cell.source, cell.is_code, found = code.source, True, [cell]
                    notes.append(f"Cell {cell.number} is not a code cell. It was run as one.")
                    break
    if not found:  # Jupyter throws away what such a cell defines, but it is plainly the answer
        for cell in (cell for cell in cells if cell.is_own and is_home(cell)):
            if defines(untimed := replace(cell, source=_TIMEIT.sub("", cell.source))):
                cell.source, found = untimed.source, [cell]
                notes.append(f"Cell {cell.number} was run without its %%timeit.")
    if not found:
        found = [cell for cell in cells if cell.is_code and cell.is_test and defines(cell)]
    if not found:  # whatever is in the answer's cell explains why there is no answer
        found = [cell for cell in cells if cell.is_own and is_home(cell)]

    if len(found) > 1:
        numbers = ", ".join(str(cell.number) for cell in found)
        notes.append(f"{exercise} is defined in cells {numbers}. The last definition was graded.")
    elif found and not is_home(found[0]) and any(cell.is_a("answer") for cell in cells):
        notes.append(f"{exercise} was found in cell {found[0].number}, outside its answer cell.")
    for cell in found:
        cell.answers.append(exercise)
    return notes


def _mark_needed(cells: list[PlannedCell], setup: list[Run]) -> None:
    """Find the cells that the answers depend on, the lesson's demonstrations included."""
    # An untouched starter is left out, so that it cannot replace an answer written above it.
    code = [cell for cell in cells if cell.is_code and not (cell.untouched and cell.is_a("answer"))]
    sources = [run.source for run in setup] + [cell.source for cell in code]
    statements = [statement for source in sources for statement in names_in(source).statements]
    modules = {name for statement in statements if statement.is_import for name in statement.binds}
    provided = {name for run in setup for name in names_in(run.source).binds}
    provided |= {name for c in code if not c.is_test for name in names_in(c.source).binds}
    own = [s for cell in code if cell.is_own for s in names_in(cell.source).statements]
    theirs = {name for statement in own for name in statement.binds - statement.uses}

    wanted = {exercise for cell in cells for exercise in cell.answers}
    size = -1
    while size != len(wanted):
        size = len(wanted)
        for cell in code:
            # A demonstration or a test is run only for a name that would otherwise be missing.
            asked = wanted if cell.is_own else wanted - (provided if cell.is_test else theirs)
            needs = names_in(cell.source).needs_for(asked, modules)
            cell.needed = needs is not None or bool(cell.answers)
            wanted |= needs or set()


def _runs(cell: PlannedCell, rebound: set[str]) -> bool:
    if cell.untouched and cell.is_a("setup"):
        return cell.is_code and bool(rebound & names_in(cell.source).binds)
    return cell.is_own or cell.needed
