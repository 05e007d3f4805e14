"""Find the answers to a lesson's written questions."""

import re
from urllib.parse import quote

from collatelab.notebook.model import Cell
from collatelab.notebook.names import names_in
from collatelab.notebook.solutions import TEXT_STUB
from collatelab.notebook.submission.choose import Work

# As a handout, the self-study notebook and nbgrader each ask for the answer.
_PLACEHOLDER = re.compile(rf"\*Write your answer here\.[^*\n]*\*|{TEXT_STUB}")


def find_written_answers(work: Work) -> dict[str, str]:
    """By the question's id, with any pasted picture as a data URL.

    One is empty only if its cell is there and blank, and nothing else could be the answer.
    One that is not found is left out.
    """
    lesson = work.lesson
    if not lesson.questions:
        return {}
    question_after: dict[str, str] = {}  # by a prompt's id, and by its text
    elsewhere = {cell.id for cell in lesson.cells} | {"text-handout"}  # a handout's opening note
    for question in reversed(lesson.questions):
        prompt = lesson.text_before(question) or question
        question_after |= {prompt.id: question.id, prompt.source.strip(): question.id}
        nearby = lesson.cells[lesson.cells.index(prompt) : lesson.cells.index(question) + 2]
        elsewhere -= {cell.id for cell in nearby}
    given = {cell.source.strip() for cell in lesson.cells if cell.role != "question"}
    given |= {cell.source.strip() for cell in work.document.cells if cell.is_as_released}

    near: dict[str, list[str]] = {question.id: [] for question in lesson.questions}
    far: list[str] = []
    with_cell: set[str] = set()
    current = ""  # the question that the reader has just passed
    has_moved_on = False  # to the lesson's next cell, after which bare code is no answer
    for cell in work.document.cells:
        text = _PLACEHOLDER.sub("", cell.source).strip()
        current = question_after.get(cell.id) or question_after.get(text, current)
        # A copy of a cell has the id of the original, and belongs to where it stands.
        if cell.id in near and (cell.id not in with_cell or not current):
            current = cell.id
        if is_home := cell.id in near or text != cell.source.strip():
            current = current or next((name for name in near if name not in with_cell), "")
            with_cell.add(current)
        elif cell.is_code and names_in(cell.source).binds & lesson.points.keys():
            if _exercise_follows(work, current):
                current = ""
            continue
        if is_home or cell.id in question_after or text in question_after:
            has_moved_on = False
        elif text and text in given:
            has_moved_on = True
        if not text or text in given or cell.id in elsewhere:
            continue
        if has_moved_on and _is_only_code(cell):
            continue
        if current:
            near[current].append(_with_pictures(text, cell))
        elif not cell.is_code:
            far.append(_with_pictures(text, cell))
    found = {name: "\n\n".join(texts or far) for name, texts in near.items()}
    return {name: text for name, text in found.items() if text or name in with_cell}


def _is_only_code(cell: Cell) -> bool:
    """A comment or a string may be the answer, so a person has to read it."""
    return cell.is_code and names_in(cell.source).parses and not re.search("[#'\"]", cell.source)


def _exercise_follows(work: Work, question: str) -> bool:
    """If none does, an exercise's answer after the question was added at the end."""
    ids = [cell.id for cell in work.lesson.cells if cell.role in ("answer", "question")]
    return question in ids and any(i.startswith("answer") for i in ids[ids.index(question) :])


def _with_pictures(text: str, cell: Cell) -> str:
    # The longest first, since "image.png" may start another name.
    for name, url in sorted(cell.pictures, key=lambda picture: -len(picture[0])):
        spellings = (f"attachment:{each}" for each in (name, quote(name, errors="replace")))
        if link := next((each for each in spellings if each in text), None):
            text = text.replace(link, url, 1)
    return text
