"""What a student is set: a lesson, an exam, a drill or any other list of exercises. No torch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from collatelab.notebook.outline import LessonCell, Outline

if TYPE_CHECKING:
    from collatelab.course.exercise import Exercise


@dataclass(frozen=True, eq=False)
class AssignedExercise:
    """An exercise with all that it needs to stand in a notebook without its lesson."""

    id: str
    points: float  # the key's. `Assignment.points` has those that it is set at
    setup: tuple[LessonCell, ...]
    cells: tuple[LessonCell, ...]  # the contract, the answer, the example and the check
    load_key: Callable[[], "Exercise"]
    fingerprint: Callable[[], str]  # of the part of its key that a user can change
    read_files: Callable[[], Mapping[str, bytes]] = dict  # its lesson's own data


@dataclass(frozen=True, eq=False)
class Assignment(Outline):
    exercises: Mapping[str, AssignedExercise]
    find_again: Callable[[], "Assignment"]  # can be pickled, to find this on another machine
    bonus: frozenset[str] = frozenset()  # these earn points, and add none to the maximum
    ready_made: tuple[str, ...] = ()  # exercises whose solutions it gives away

    @property
    def max_score(self) -> float:
        return round(sum(self.points[name] for name in self.points if name not in self.bonus), 6)

    @classmethod
    def of(
        cls,
        name: str,
        exercises: Sequence[AssignedExercise],
        find_again: Callable[[], "Assignment"],
        cells: Sequence[LessonCell],
    ) -> "Assignment":
        """`cells` open the notebook. Whatever the exercises need and they lack follows them."""
        setup = [cell for exercise in exercises for cell in exercise.setup]
        own = [cell for exercise in exercises for cell in exercise.cells]
        by_id = {cell.id: cell for cell in [*cells, *setup, *own]}
        points = {exercise.id: exercise.points for exercise in exercises}
        return cls(name, (*by_id.values(),), points, {e.id: e for e in exercises}, find_again)

    def exercise(self, exercise_id: str) -> "Exercise":
        """Its key, which is loaded when it is first needed."""
        return self.exercises[exercise_id].load_key()

    def files(self) -> dict[str, bytes]:
        """The data of an instructor's own lessons, by its path from the notebook's folder."""
        readers = {exercise.read_files for exercise in self.exercises.values()}
        return dict(sorted(item for read in readers for item in read().items()))

    def fingerprint(self) -> str:
        """Of all that a user can change. With the release, it settles every verdict."""
        return " ".join(exercise.fingerprint() for exercise in self.exercises.values())
