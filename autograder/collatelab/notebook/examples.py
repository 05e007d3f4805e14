"""What an exercise's visible example needs, to run apart from its lesson."""

from collatelab.notebook.names import names_in
from collatelab.notebook.outline import LessonCell, Outline


def demos_for(lesson: Outline, example: LessonCell) -> tuple[LessonCell, ...]:
    setup = [names_in(cell.source).binds for cell in lesson.cells if cell.role == "setup"]
    given = set(lesson.points).union(*setup)
    found: list[LessonCell] = []
    wanted = set(names_in(example.source).needs) - given
    for cell in reversed(lesson.cells[: lesson.cells.index(example)]):
        if cell.role == "demo" and wanted & (names := names_in(cell.source)).binds:
            found.insert(0, cell)
            wanted = ((wanted - names.binds) | names.needs) - given
    return tuple(found)
