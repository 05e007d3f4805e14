"""An instructor's own selection of exercises, as an assignment. No torch."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from collatelab.course import catalog
from collatelab.course.assignment import Assignment
from collatelab.notebook.outline import LessonCell

Picks = Mapping[str, float | None]  # points by exercise. None stands for the key's own.


def picked_assignment(
    name: str, whole: Assignment | None, exercises: Picks, bonus: Picks, introduction: str
) -> Assignment:
    """`whole` is the lesson or the exam of that name, if there is one."""
    own = whole.exercises if whole else {}
    picks = {**(exercises or dict.fromkeys(own)), **bonus}
    chosen = [own.get(each) or catalog.lesson_of(each).exercises[each] for each in picks]
    again = partial(
        _find_again, name, whole.find_again if whole else None, exercises, bonus, introduction
    )
    opening = LessonCell("text-opening", "text", f"# {name}\n\n{introduction}".strip())
    is_whole = whole and own.keys() <= picks.keys()
    found = Assignment.of(name, chosen, again, whole.cells if whole and is_whole else [opening])
    points = {e.id: e.points if (given := picks[e.id]) is None else given for e in chosen}
    return replace(found, points=points, bonus=frozenset(bonus))


def _find_again(
    name: str,
    find_whole: Callable[[], Assignment] | None,
    exercises: Picks,
    bonus: Picks,
    introduction: str,
) -> Assignment:
    return picked_assignment(
        name, find_whole() if find_whole else None, exercises, bonus, introduction
    )
