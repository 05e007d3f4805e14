"""`collatelab exercises`."""

import re
from typing import Annotated

import typer

from collatelab.cli.console import table, tell
from collatelab.core.errors import no_such
from collatelab.course import catalog
from collatelab.learn.cards.words import points


def exercises(
    name: Annotated[
        str | None, typer.Argument(help="An exercise, to see its contract and its mistakes' names.")
    ] = None,
) -> None:
    """List the exercises that an assignment can pick."""
    if name:
        _describe(name)
    else:
        _list()


def _list() -> None:
    from collatelab.course.exams.family import families
    from collatelab.course.extracts import extract

    rows = []
    for lesson in catalog.lessons().values():
        topic = re.sub(r"^\d+\W+", "", lesson.title)
        for name, worth in lesson.points.items():
            found = extract(lesson, name)
            figures = points(found.contract.minutes), points(worth)
            rows.append([name, lesson.name, topic, *figures, ", ".join(found.calls)])
    for family in families().values():
        topic = f"{family.name.capitalize()}, drawn for each student"
        rows.append([family.exercise, "exam", topic, str(family.minutes), str(family.points), ""])
    table(["Exercise", "Lesson", "Topic", "Minutes", "Points", "May call"], rows)
    tell('Set some in class.toml, under a name of your own: exercises = ["pad_batch", ...]')


def _describe(name: str) -> None:
    from collatelab.course.contracts import contract_of
    from collatelab.course.exams.family import families_by_exercise

    lessons, drawn = catalog.lessons_by_exercise(), families_by_exercise()
    if family := drawn.get(name):
        tell(f"One of its {len(family):,} contracts:\n\n{family.task(family.contract(0)).prose}")
        tell(f"\nIts mistakes: {', '.join(family.mistake_names)}")
    elif name in lessons:
        contract = contract_of(lessons[name], name)
        tell("\n\n".join([*contract.passages, contract.body]) + "\n")
        mistakes = {each.name: each.explanation for each in lessons[name].exercise(name).mistakes}
        table(["Mistake", "What the student is told"], mistakes.items())
    else:
        raise no_such("exercise", name, [*lessons, *drawn])
