"""Work out which lesson each of a student's files is, and which file to grade."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Generic, TypeVar

from collatelab.notebook.model import Document, Submission, Unreadable
from collatelab.notebook.names import names_in
from collatelab.notebook.outline import EXAM_OPENING, Outline
from collatelab.notebook.plan import make_plan

# The first line of the set-up cell of a notebook whose contracts were drawn.
_DRAWN = re.compile(r"^# Collate Lab (?:exam: ([\w-]{1,40})|drill)[ \t]*$", re.MULTILINE)
# And that of an assignment whose exercises a class picked.
_PICKED = re.compile(r"^# Collate Lab assignment: ([\w-]{1,40})[ \t]*$", re.MULTILINE)
_CLASS_COMMANDS = "`collatelab class collect` and `collatelab class grade`"

# A student's copy knows only the outline, and a grader the whole assignment.
OutlineT = TypeVar("OutlineT", bound=Outline)


@dataclass(frozen=True)
class Work(Generic[OutlineT]):
    """One student's document for one lesson."""

    student: str
    lesson: OutlineT
    document: Document
    attachments: Mapping[str, bytes]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Flagged:
    """A submission that needs a person, and so gets no score."""

    student: str
    lesson: Outline | None
    file: str
    cause: str


def choose(
    submission: Submission, lessons: Sequence[Outline], only: Outline | None = None
) -> list[Work | Flagged]:
    """One entry for each lesson that the student handed in, and always at least one."""
    candidates: dict[Outline, list[Document]] = {}
    problems = list(submission.unreadable)
    known = lessons if only is None or only in lessons else [only, *lessons]
    for document in submission.documents:
        if cause := _drawn_elsewhere(document, only):
            problems.append(Unreadable(document.file, cause))
            continue
        if picked := [name for cell in document.cells for name in _PICKED.findall(cell.source)]:
            if only is not None and only.name in picked:
                candidates.setdefault(only, []).append(document)
            else:
                advice = f"not {only.name}" if only else f"which {_CLASS_COMMANDS} take"
                cause = f"this is a class's assignment {picked[0]}, {advice}"
                problems.append(Unreadable(document.file, cause))
            continue
        lesson = identify(document, known, only)
        answered = [lesson, *_other_lessons(document, lesson, known)] if lesson else []
        if wanted := [each for each in answered if only in (None, each)]:
            for each in wanted:
                candidates.setdefault(each, []).append(document)
        elif lesson is not None and only is not None:
            problems.append(Unreadable(document.file, f"this is {lesson.name}, not {only.name}"))
        elif not document.is_script or len(submission.documents) == 1:
            cause = f"it holds no cell or answer of {only.name if only else 'any lesson'}"
            problems.append(Unreadable(document.file, cause))

    chosen = [_best(submission, *candidate, problems) for candidate in candidates.items()]
    if not chosen:
        files = [document.file for document in submission.documents] or [submission.student]
        problems = problems or [Unreadable(files[0], "it holds no answer to any exercise")]
        return [Flagged(submission.student, only, problems[0].file, _causes(problems))]
    return chosen


def identify(
    document: Document, lessons: Sequence[Outline], likely: Outline | None
) -> Outline | None:
    """By the cells' ids, else by the file's name, else by the names that it defines."""
    ids = {cell.id for cell in document.cells}
    by_ids = {
        lesson: sum(cell.id in ids for cell in lesson.cells if cell.exercise) for lesson in lessons
    }
    if any(by_ids.values()):
        return max(lessons, key=lambda lesson: (by_ids[lesson], lesson is likely))

    defined = {
        name for cell in document.cells if cell.is_code for name in names_in(cell.source).binds
    }
    possible = [lesson for lesson in lessons if defined & lesson.points.keys()]
    stem = PurePosixPath(document.file).stem.lower()
    return max(
        possible,
        key=lambda lesson: (
            lesson is likely,
            lesson.name.lower() in stem,
            len(defined & lesson.points.keys()),
        ),
        default=None,
    )


def _other_lessons(document: Document, first: Outline, lessons: Sequence[Outline]) -> list[Outline]:
    """Those that the same file answers too. A function that only helps `first` is no answer."""
    ids = {cell.id for cell in document.cells}
    is_one_notebook = not document.is_script and any(cell.id in ids for cell in first.cells)
    possible = [
        lesson
        for lesson in lessons
        if lesson.points.keys().isdisjoint(first.points)
        and (not is_one_notebook or any(f"answer-{name}" in ids for name in lesson.points))
    ]
    if not possible:
        return []
    statements = [s for c in document.cells if c.is_code for s in names_in(c.source).statements]
    helpers = set(first.points).union(*(names_in(cell.source).binds for cell in first.cells))
    size = 0
    while size != (size := len(helpers)):
        helpers.update(*(each.uses for each in statements if each.binds & helpers))
    defined = {name for each in statements if not each.is_import for name in each.binds} - helpers
    return [lesson for lesson in possible if defined & lesson.points.keys()]


def _drawn_elsewhere(document: Document, only: Outline | None) -> str:
    """Why an exam or a drill cannot be graded here, whatever helpers of a lesson it defines."""
    mark = next(filter(None, (_DRAWN.search(cell.source) for cell in document.cells)), None)
    if mark is None and all(cell.id != EXAM_OPENING for cell in document.cells):
        return ""
    if only is not None and only.is_exam and (mark is None or mark[1] == only.name):
        return ""
    if mark and not mark[1]:
        is_set = only is not None and only.cells[0].id == "text-drill"
        return "" if is_set else "this is a drill, which only `check` and `progress` grade"
    exam = f"the exam {mark[1]!r}" if mark else "an exam"
    if only is not None:
        return f"this is {exam}, not {only.name}"
    return (
        f"this is {exam}, whose contracts are drawn from its class's private seed. "
        f"Use {_CLASS_COMMANDS}"
    )


def _best(
    submission: Submission, lesson: Outline, documents: list[Document], problems: list[Unreadable]
) -> Work | Flagged:
    def attempted(document: Document) -> int:
        return len(make_plan(document, lesson).code)

    def rank(document: Document) -> tuple[int, bool, int, str]:
        copy = re.search(r"(?:\((\d{1,4})\)|-(?:Copy)?(\d{1,4}))\.\w+$", document.file)
        number = int(copy[1] or copy[2]) if copy else 0
        return attempted(document), not document.is_script, number, document.file

    best = max(documents, key=rank) if len(documents) > 1 else documents[0]
    # An untouched copy beside a damaged file: the work is probably in the damaged one.
    if submission.unreadable and not attempted(best):
        cause = f"{_causes(submission.unreadable)}; and {best.file} has no answers in it"
        return Flagged(submission.student, lesson, submission.unreadable[0].file, cause)

    notes = [
        *best.notes,
        *(f"{problem.file} was not graded: {problem.cause}" for problem in problems),
    ]
    if others := [document.file for document in documents if document is not best]:
        notes.append(f"{best.file} was graded, not {', '.join(others)}.")
    stem = PurePosixPath(best.file).stem
    if stem not in (lesson.name, submission.student):
        notes.append(f"{best.file} was recognised as {lesson.name} by its content.")
    if not best.is_script and not {cell.id for cell in best.cells} & {c.id for c in lesson.cells}:
        notes.append("The cells have lost their ids, so the answers were found by name.")
    return Work(submission.student, lesson, best, submission.attachments, tuple(notes))


def _causes(problems: Iterable[Unreadable]) -> str:
    return "; ".join(f"{problem.file}: {problem.cause.rstrip('.')}" for problem in problems)
