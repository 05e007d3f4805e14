"""Find lessons and exercises: the built-in ones, and those in an instructor's own folders."""

import hashlib
import importlib
import os
import sys
from collections.abc import Collection
from contextlib import AbstractContextManager, chdir, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from collatelab.core import paths
from collatelab.core.errors import UserError, no_such
from collatelab.course.assignment import AssignedExercise, Assignment
from collatelab.course.fingerprints import files_in, own_exercise_fingerprint
from collatelab.notebook.outline import Outline, outline_of, read_notebook

if TYPE_CHECKING:
    from collatelab.course.exercise import Exercise

COURSES_VARIABLE = "COLLATELAB_COURSES"
_MOST_DATA = 20_000_000


@dataclass(frozen=True)
class Course:
    learner: Path  # learners' notebooks
    solutions: Path  # solved notebooks, and their sources in src/
    key: Path

    @classmethod
    def at(cls, folder: Path) -> "Course":
        folder = folder.resolve()
        if folder == paths.CHECKOUT:
            return BUILT_IN
        if not (folder / "key").is_dir():
            raise UserError(f"{folder} is not a course folder: it has no key/ folder.")
        return cls(folder / "course", folder / "solutions", folder / "key")

    def key_folder(self, lesson: str) -> Path:
        return self.key / f"lesson_{lesson}"

    def data_files(self, lesson: str) -> dict[str, bytes]:
        """By the paths that its notebook opens them by, which no two lessons can share."""
        folder = self.learner / "data" / lesson
        if sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) > _MOST_DATA:
            raise UserError(
                f"{folder} holds more than {_MOST_DATA // 10**6} MB, which is the limit, since "
                "grading copies it for each submission."
            )
        return files_in(folder, self.learner)


BUILT_IN = Course(paths.COURSE, paths.SOLUTIONS, paths.KEY)

# The lessons of the drills in this process, by exercise.
_drawn: dict[str, Assignment] = {}


def courses() -> list[Course]:
    folders = filter(None, os.environ.get(COURSES_VARIABLE, "").split(os.pathsep))
    return list(dict.fromkeys([BUILT_IN, *(Course.at(Path(folder)) for folder in folders)]))


def use_course(folder: Path) -> Course:
    """Add an instructor's folder, for this process and the kernels that it starts."""
    course = Course.at(folder)
    if course not in courses():
        folders = [os.environ.get(COURSES_VARIABLE), str(folder.resolve())]
        os.environ[COURSES_VARIABLE] = os.pathsep.join(filter(None, folders))
    return course


def beside_notebooks(course: Course) -> AbstractContextManager[None]:
    """Work in the folder from which a lesson's paths to its data files hold."""
    own = (str(each.key.parent) for each in courses() if each != BUILT_IN)
    os.environ[COURSES_VARIABLE] = os.pathsep.join(own)  # they may have been relative
    return nullcontext() if course == BUILT_IN else chdir(course.learner)


def lessons() -> dict[str, Assignment]:
    return {
        path.stem: _read_lesson(course, path, path.stat().st_mtime_ns)
        for course in courses()
        for path in sorted(course.solutions.glob("*.ipynb"))
    }


def find_lesson(name: str) -> Assignment:
    known = lessons()
    return known[full_name(name, known)]


def full_name(name: str, known: Collection[str]) -> str:
    """A lesson is known by its name, its number or its topic: "04_padding", "4" or "padding"."""
    wanted = name.removesuffix(".ipynb").lower()
    matches = [n for n in known if n.lower() == wanted] or [
        n for n in known if wanted.zfill(2) in n.lower().split("_", 1)
    ]
    if len(matches) != 1:
        raise UserError(f"There is no lesson {name!r}. The lessons are: {', '.join(known)}.")
    return matches[0]


def course_of(lesson: str) -> Course:
    return next(course for course in courses() if course.key_folder(lesson).is_dir())


def use_drawn(lesson: Assignment) -> None:
    """Add the exercises of a lesson that has no file, for this process."""
    _drawn.update(dict.fromkeys(lesson.points, lesson))


def lessons_by_exercise() -> dict[str, Assignment]:
    return {name: lesson for lesson in lessons().values() for name in lesson.points} | _drawn


def lesson_of(exercise_id: str) -> Assignment:
    known = lessons_by_exercise()
    if exercise_id not in known:
        raise no_such("exercise", exercise_id, known)
    return known[exercise_id]


def load_exercise(course: Course, lesson: str, exercise_id: str) -> "Exercise":
    folder = course.key_folder(lesson)
    if (path := _exercise_file(folder, exercise_id)) is None:
        raise UserError(f"The exercise {exercise_id} has no file in {folder}.")
    module = importlib.import_module(f"{_key_package(course)}.{folder.name}.{path.stem}")
    exercise: Exercise = module.exercise
    return exercise


def _exercise_file(folder: Path, exercise_id: str) -> Path | None:
    """`GlossDataset` is in gloss_dataset.py."""
    wanted = exercise_id.replace("_", "").lower()
    return next((p for p in sorted(folder.glob("*.py")) if p.stem.replace("_", "") == wanted), None)


def _fingerprint(course: Course, lesson: Outline, exercise_id: str) -> str:
    if course == BUILT_IN:
        return ""  # it belongs to the release
    cells = [*(c for c in lesson.cells if c.role == "setup"), lesson.cell("answer", exercise_id)]
    file = _exercise_file(course.key_folder(lesson.name), exercise_id)
    code = (cell.source for cell in cells)
    return own_exercise_fingerprint(course.key, file, code, course.data_files(lesson.name))


@cache
def _key_package(course: Course) -> str:
    import cloudpickle

    if course == BUILT_IN:
        package = importlib.import_module(paths.KEY.name)
    else:
        package = ModuleType(f"collatelab_own_{hashlib.sha256(bytes(course.key)).hexdigest()[:8]}")
        package.__path__ = [str(course.key)]
        sys.modules[package.__name__] = package
    # Probes go to a process that cannot import the key.
    cloudpickle.register_pickle_by_value(package)
    return package.__name__


@cache
def _read_lesson(course: Course, path: Path, _modified: int) -> Assignment:
    outline = outline_of(path.stem, read_notebook(path))
    read_files = partial(course.data_files, path.stem)

    def assigned(name: str) -> AssignedExercise:
        answer = outline.cell("answer", name)
        earlier = outline.cells[: outline.cells.index(answer)]
        own = [outline.text_before(answer), *(c for c in outline.cells if c.exercise == name)]
        return AssignedExercise(
            name,
            outline.points[name],
            tuple(cell for cell in earlier if cell.role == "setup"),
            tuple(filter(None, own)),
            cache(partial(load_exercise, course, path.stem, name)),
            partial(_fingerprint, course, outline, name),
            read_files,
        )

    exercises = [assigned(name) for name in outline.points]
    return Assignment.of(path.stem, exercises, partial(find_lesson, path.stem), outline.cells)
