"""Drawn contracts as an assignment, which the rest of the package treats like a lesson."""

import textwrap
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from collatelab.core.errors import UserError
from collatelab.course.assignment import AssignedExercise, Assignment
from collatelab.course.contracts import contract_id, heading, worth_of
from collatelab.course.exams.family import Contract, Family, find_family
from collatelab.course.fingerprints import contract_fingerprint
from collatelab.notebook.outline import EXAM_OPENING, WEIGHTED_POINT, LessonCell

if TYPE_CHECKING:
    from collatelab.course.exercise import Exercise

# A contract's number by family. None stands for an exam as a whole, which has no one contract.
Drawn = Mapping[str, int | None]

_IMPORTS = """\
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
"""

_EXAM = """\
# {name}

This notebook is set for **{student}**. Each exercise's contract was drawn for you, and your
answers are graded against that contract alone. Code that is right for another student, or for a
lesson, will be wrong here, so read every line. You may use anything in torch.

Run each cell in turn with Shift+Enter."""

_ANSWER = '''\
def {name}(batch: list[dict]) -> dict[str, Tensor]:
    """Return the batch that the contract above describes."""
    ### BEGIN SOLUTION
{body}
    ### END SOLUTION'''

# A test cell that did nothing would earn full marks from an nbgrader that lacks our hooks.
_CHECK = """\
# The hidden tests for {name} run when the notebook is graded.
### BEGIN HIDDEN TESTS
raise RuntimeError("An exam is graded by `collatelab class grade`.")
### END HIDDEN TESTS"""

_NO_CONTRACT = "Each student has a contract of their own."
_NO_EXAMPLE = (
    'raise LookupError("its cell is missing. Copy it from the notebook that you were sent")'
)
_WIDTH = 88


def draw_exam(name: str, families: Sequence[str], seed: int, student: str | None) -> Drawn:
    return {
        family.name: None if student is None else family.draw(seed, name, student)
        for family in map(find_family, families)
    }


def exam_lesson(name: str, drawn: Drawn, student: str | None) -> Assignment:
    """Cell ids, starters and points are the same for every student."""
    opening = _EXAM.format(name=name, student=f"`{student}`" if student else "each student")
    setup = f"# Collate Lab exam: {name}\n{_IMPORTS}\nfrom collatelab import expect, show"
    exercises = _assigned(name, drawn, LessonCell("setup-exam", "setup", setup))
    again = partial(exam_lesson, name, drawn, student)
    return Assignment.of(name, exercises, again, [LessonCell(EXAM_OPENING, "text", opening)])


def drill_lesson(family_name: str, seed: int) -> Assignment:
    family = find_family(family_name)
    opening = (
        f"# Drill: {family.name}, {seed}\n\n"
        "This contract was drawn at random, so it differs from the lessons' in small ways that\n"
        "matter. Read every line. You may use anything in torch.\n\n"
        "Run each cell in turn with Shift+Enter. For another, run `collatelab drill` again."
    )
    setup = (
        f"# Collate Lab drill\n{_IMPORTS}\n"
        "from collatelab import check, expect, hint, show, solution\n"
        "from collatelab.exam.drill import use_drill\n\n"
        f'use_drill("{family.name}", seed={seed})  # tells check, hint and solution the contract'
    )
    name, drawn = f"drill_{family.name}_{seed}", {family.name: family.draw(seed)}
    exercises = _assigned(name, drawn, LessonCell("setup-drill", "setup", setup))
    again = partial(drill_lesson, family.name, seed)
    return Assignment.of(name, exercises, again, [LessonCell("text-drill", "text", opening)])


def worked_example(family: Family, contract: Contract) -> str:
    wanted = dict(zip(contract["keys"], family.reference(contract, family.example)))
    samples = _literal(family.example, len("samples = "))
    return (
        f"samples = {samples}\nwanted = {_literal(wanted, _WIDTH)}\n"
        f"expect({family.exercise}(samples), wanted)"
    )


def _assigned(name: str, drawn: Drawn, setup: LessonCell) -> list[AssignedExercise]:
    chosen = {find_family(family): number for family, number in drawn.items()}
    return [
        AssignedExercise(
            family.exercise,
            family.points,
            (setup,),
            tuple(_exercise_cells(position, family, number)),
            partial(_load_key, name, family, number),
            partial(contract_fingerprint, family.name, number),
        )
        for position, (family, number) in enumerate(chosen.items(), 1)
    ]


def _load_key(name: str, family: Family, number: int | None) -> "Exercise":
    from collatelab.course.exams.key import exercise_for

    if number is None:
        raise UserError(f"{name} is an exam. {_NO_CONTRACT}")
    return exercise_for(family, number)


def _exercise_cells(position: int, family: Family, number: int | None) -> list[LessonCell]:
    name = family.exercise
    prose, body, example = _NO_CONTRACT, f"...  # {_NO_CONTRACT}", _NO_EXAMPLE
    if number is not None:
        contract = family.contract(number)
        task = family.task(contract)
        point = " ".join(d.words.format(*contract["keys"]) for d in family.demands if d.is_point)
        prose = f"{task.prose}\n\n{WEIGHTED_POINT} {point}"
        body, example = task.solution, worked_example(family, contract)
    title = heading(position, name, worth_of(family.points), family.minutes)
    answer = _ANSWER.format(name=name, body=textwrap.indent(body, "    "))
    return [
        LessonCell(contract_id(name), "text", f"{title}\n\n{prose}"),
        LessonCell(f"answer-{name}", "answer", answer, name),
        LessonCell(f"example-{name}", "example", f"%%example {name}\n{example}", name),
        LessonCell(f"check-{name}", "check", _CHECK.format(name=name), name),
    ]


def _literal(value: Any, column: int, indent: int = 0) -> str:
    """Source for a value that starts at `column`: on one line if it fits, else an item a line."""
    before = after = ""
    if isinstance(value, np.ndarray):
        before, after, value = "torch.tensor(", ")", value.tolist()
    if not isinstance(value, dict | list):
        return repr(value)
    labels = [f'"{key}": ' for key in value] if isinstance(value, dict) else [""] * len(value)
    items = list(zip(labels, value.values() if isinstance(value, dict) else value))
    start, end = "{}" if isinstance(value, dict) else "[]"
    inside = ", ".join(label + _literal(item, -(10**6)) for label, item in items)
    if column + len(before + inside + after) + 3 > _WIDTH:
        margin = " " * (indent + 4)
        lines = [
            f"{margin}{label}{_literal(item, len(margin + label), len(margin))},\n"
            for label, item in items
        ]
        inside = "\n" + "".join(lines) + " " * indent
    return f"{before}{start}{inside}{end}{after}"
