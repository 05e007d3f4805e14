"""Find the answer to a lesson's written question."""

import re

from collatelab.notebook.names import names_in
from collatelab.notebook.solutions import TEXT_STUB
from collatelab.notebook.submission.choose import Work

# As a handout, the self-study notebook and nbgrader each ask for the answer.
_PLACEHOLDER = re.compile(rf"\*Write your answer here\.[^*\n]*\*|{TEXT_STUB}")


def find_written_answer(work: Work) -> str | None:
    """Empty only if the answer's cell is there and blank, and nothing else could be the answer."""
    lesson = work.lesson
    question = next((cell for cell in lesson.cells if cell.role == "question"), None)
    if question is None:
        return None
    prompt = lesson.text_before(question) or question
    nearby = lesson.cells[lesson.cells.index(prompt) : lesson.cells.index(question) + 2]
    elsewhere = {cell.id for cell in lesson.cells} - {cell.id for cell in nearby}
    elsewhere.add("text-handout")  # the note at the top of a handout
    given = {cell.source.strip() for cell in lesson.cells if cell is not question}

    near: list[str] = []
    far: list[str] = []
    is_past_prompt = has_cell = False
    for cell in work.document.cells:
        text = _PLACEHOLDER.sub("", cell.source).strip()
        is_home = cell.id == question.id or text != cell.source.strip()
        has_cell |= is_home
        is_past_prompt |= cell.id == prompt.id or text == prompt.source.strip()
        if not text or text in given or cell.id in elsewhere:
            continue
        if not is_home and cell.is_code and names_in(cell.source).binds & lesson.points.keys():
            continue  # an exercise's answer, added at the end
        if is_home or is_past_prompt:
            near.append(text)
        elif not cell.is_code:
            far.append(text)
    found = "\n\n".join(near or far)
    return found if found or has_cell else None
