"""An exercise taken out of its lesson, with all that it relies on there."""

from dataclasses import dataclass
from functools import lru_cache

from collatelab.course.assignment import AssignedExercise, Assignment
from collatelab.course.contracts import ContractText, contract_of
from collatelab.notebook.examples import demos_for
from collatelab.notebook.names import names_in
from collatelab.notebook.outline import LessonCell


@dataclass(frozen=True)
class Extract:
    """The lists name earlier exercises of the lesson, in its order."""

    lesson: Assignment
    exercise: AssignedExercise
    contract: ContractText
    demos: tuple[LessonCell, ...]  # whose variables its example uses
    solution_calls: tuple[str, ...]
    calls: tuple[str, ...]  # those too that its example calls, or that its contract allows
    relies_on: tuple[str, ...]  # those too that its contract mentions

    def cell(self, role: str) -> LessonCell:
        return next(cell for cell in self.exercise.cells if cell.role == role)


@lru_cache(maxsize=256)
def extract(lesson: Assignment, name: str) -> Extract:
    answer, example = lesson.cell("answer", name), lesson.cell("example", name)
    contract, demos = contract_of(lesson, name), demos_for(lesson, example)
    earlier = [cell for cell in lesson.cells[: lesson.cells.index(answer)] if cell.role == "answer"]

    def providers(names: set[str]) -> tuple[str, ...]:
        return tuple(cell.exercise for cell in earlier if names_in(cell.source).binds & names)

    needs = set(names_in(answer.source).needs)
    calls = needs.union(contract.allows, *(names_in(c.source).needs for c in [*demos, example]))
    lists = providers(needs), providers(calls), providers(calls | contract.mentions)
    return Extract(lesson, lesson.exercises[name], contract, demos, *lists)
