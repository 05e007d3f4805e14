"""What an instructor should know about a handout before posting it."""

import re
from collections.abc import Iterator
from pathlib import Path

from collatelab.classroom.folder import ClassFolder
from collatelab.classroom.settings import AssignmentSettings
from collatelab.course import catalog
from collatelab.course.assignment import Assignment


def cautions(folder: ClassFolder, settings: AssignmentSettings) -> Iterator[str]:
    assignment = folder.assignment_for(settings)
    for name in assignment.ready_made:
        setters = [each.name for each in folder.all_settings() if _sets(each, name)]
        also = f", which is an exercise of {' and '.join(setters)}" if setters else ""
        yield f"{assignment.name} gives students the solution to {name}{also}."
    yield from _files_left_out(assignment)


def _sets(settings: AssignmentSettings, exercise: str) -> bool:
    if exercise in settings.exercises or exercise in settings.bonus:
        return True
    return not settings.exercises and catalog.lesson_of(exercise).name == settings.name


def _files_left_out(assignment: Assignment) -> Iterator[str]:
    """Files of an instructor's own course that the code names, and that students would lack."""
    code = "\n".join(cell.source for cell in assignment.cells if cell.role != "text")
    named = {Path(text).name for text in re.findall(r"""["']([^"'\n]+\.\w+)["']""", code)}
    named -= {Path(name).name for name in assignment.files()}
    for course in (course for course in catalog.courses() if course != catalog.BUILT_IN):
        lessons = [
            name
            for name, lesson in catalog.lessons().items()
            if course.key_folder(name).is_dir() and lesson.points.keys() & assignment.points.keys()
        ]
        found = course.key.parent.rglob("*") if lessons and named else ()
        for name, path in {path.name: path for path in found if path.name in named}.items():
            yield (
                f"{assignment.name} names {path}, which neither the handout nor grading has. "
                f"Move it to {course.learner / 'data' / lessons[0]}, and open it as "
                f'"data/{lessons[0]}/{name}".'
            )
