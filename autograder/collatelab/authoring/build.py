"""`collatelab build`: write each lesson's two notebooks, and refuse one that cannot be graded."""

import builtins
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from collatelab.authoring.lesson_source import notebook_from_source
from collatelab.core.errors import UserError
from collatelab.core.files import write_whole
from collatelab.course import catalog
from collatelab.course.catalog import Course
from collatelab.course.hosted import hosted_lesson
from collatelab.notebook.builder import learner_notebook, notebook_text
from collatelab.notebook.names import names_in
from collatelab.notebook.outline import Outline, outline_of
from collatelab.notebook.solutions import has_solution, markers_pair_up, starter


def build_course(course: Course, names: Sequence[str] = (), write: bool = True) -> list[Path]:
    """Return the notebooks that were out of date."""
    sources = {path.stem: path for path in sorted((course.solutions / "src").glob("*.py"))}
    changed = []
    for name in [catalog.full_name(name, sources) for name in names] or sources:
        for path, text in _notebooks(course, sources[name]).items():
            if not path.exists() or path.read_text(encoding="utf-8") != text:
                changed.append(path)
                if write:
                    write_whole(path, text)
    return changed


def _notebooks(course: Course, source: Path) -> dict[Path, str]:
    name = source.stem
    load = partial(catalog.load_exercise, course, name)
    text = source.read_text(encoding="utf-8-sig")
    solved = notebook_from_source(text, load)
    draft = outline_of(name, solved)
    if problems := list(_problems(draft)):
        raise UserError("\n  ".join([f"{source} cannot be built:", *problems]))
    learners = learner_notebook(solved, name)
    if course == catalog.BUILT_IN:  # no other lesson's key is in the repository
        learners = hosted_lesson(learners)
    return {
        course.solutions / f"{name}.ipynb": notebook_text(solved),
        course.learner / f"{name}.ipynb": notebook_text(learners),
    }


def _problems(lesson: Outline) -> Iterator[str]:
    answers = [cell.exercise for cell in lesson.cells if cell.role == "answer"]
    if not answers or answers != [cell.exercise for cell in lesson.cells if cell.role == "example"]:
        yield "Each exercise needs one answer cell and then one example cell."
    if len(set(answers)) != len(answers):
        yield "Two answer cells have the same name."
    elsewhere = {
        exercise: other.name
        for other in catalog.lessons().values()
        for exercise in other.points
        if other.name != lesson.name
    }

    given: set[str] = set()  # what an answer may rely on at this point
    for cell in lesson.cells:
        if cell.role in ("text", "question", "check"):
            continue
        names, label = names_in(cell.source), f"The cell that starts {cell.source[:50]!r}"
        if not names.parses:
            yield f"{label} has a syntax error."
        for name in sorted(names.binds & elsewhere.keys()):
            yield f"{label} defines {name}, which is an exercise of {elsewhere[name]}."
        for name in sorted(names.binds & set(answers) - {cell.role == "answer" and cell.exercise}):
            yield f"{label} rebinds the exercise {name}."
        if not markers_pair_up(cell.source):
            yield f"{label} has solution markers that do not pair up."
        if has_solution(cell.source) != (cell.role == "answer"):
            yield f"{label}: solution markers belong in every answer cell, and in no other."
        if cell.role == "answer" and cell.exercise not in names_in(starter(cell.source)).binds:
            yield f"{label} must define {cell.exercise} outside the solution markers."

        if cell.role in ("demo", "example"):
            for name in sorted(names.binds & given - set(answers)):
                yield f"{label} rebinds {name}, which answers may rely on."
            continue
        # Grading runs the set-up cells first, and leaves the demonstrations out.
        known = given - set(answers) if cell.role == "setup" else given
        uses = {name for statement in names.statements for name in statement.uses}
        for name in sorted(uses - known - names.binds - {*dir(builtins), "get_ipython"}):
            if not name.startswith("__"):
                yield f"{label} uses {name}, which no earlier set-up cell defines."
        given |= names.binds
