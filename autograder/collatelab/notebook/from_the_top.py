"""A notebook as Jupyter would run it: every cell, in order, with each answer tried at its test."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from collatelab.notebook.effects import effects_in
from collatelab.notebook.names import unwrapped
from collatelab.notebook.plan import Plan, PlannedCell, Run

_NEEDS = re.compile(r"\s*%%needs\b(.*)")


def defining_cell(plan: Plan, name: str) -> PlannedCell | None:
    """A later `def`, `class` or import replaces an answer. Another use of its name does not."""
    binding = [
        (effect.is_definition, cell)
        for cell in plan.cells
        if cell.is_own or name in cell.answers
        for effect in effects_in(cell.source)
        if name in effect.binds
    ]
    definitions = [cell for is_definition, cell in binding if is_definition]
    return definitions[-1] if definitions else next((cell for _, cell in binding), None)


def places_of(plan: Plan, name: str) -> list[int]:
    """The cells after which the student could have seen the answer pass."""
    start = cell.number if (cell := defining_cell(plan, name)) else 0
    own = [c for c in plan.cells[start:] if c.original and c.original.exercise == name]
    checks = [c.number for c in own if c.is_a("check")]
    tests = checks or [c.number for c in own if c.is_a("example")]
    # Run All would put an untouched starter in place of an answer that was written above it.
    if start and (not tests or any(c.untouched and c.is_a("answer") for c in own)):
        return [start, *tests]
    return tests or [len(plan.cells)]


def from_the_top(plan: Plan, places: Mapping[str, Sequence[int]], last: int) -> Plan:
    """The plan that runs each cell up to `last`, and examines only the answers in `places`."""
    steps: list[Run | str] = [s for s in plan.steps if isinstance(s, Run) and not s.number]
    for cell in plan.cells[:last]:
        if cell.is_code and cell.source.strip() and not (cell.untouched and cell.is_a("check")):
            steps.append(_run(cell))
        steps += [name for name in places if cell.number in places[name]]
    return replace(plan, steps=tuple(steps))


def _run(cell: PlannedCell) -> Run:
    # In a handout, a cell waits only for the examples to pass, so one that is needed always runs.
    waiting = None if cell.needed else _NEEDS.match(cell.source)
    return Run(
        unwrapped(cell.source),
        cell.number,
        (*cell.answers,),
        cell.needed,
        waits_for=tuple(waiting[1].replace(",", " ").split()) if waiting else (),
        is_demonstration=cell.untouched and cell.is_a("demo", "setup"),
    )
