"""The parts of a submission that only a person can judge."""

import re

from collatelab.classroom.source import QUESTION
from collatelab.notebook.plan import Run, make_plan
from collatelab.notebook.submission.choose import Work

_LONGEST = 20_000
_GUESS = re.compile(r"^predict\(", re.MULTILINE)
# As a handout, the self-study notebook and nbgrader each ask for the answer.
_PLACEHOLDER = re.compile(r"\*Write your answer here\.[^*\n]*\*|YOUR ANSWER HERE")


def written_answer(work: Work) -> str | None:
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
        is_home = cell.id == QUESTION or text != cell.source.strip()
        has_cell |= is_home
        is_past_prompt |= cell.id == prompt.id or text == prompt.source.strip()
        if not text or text in given or cell.id in elsewhere:
            continue
        if is_home or is_past_prompt:
            near.append(text)
        elif not cell.is_code:
            far.append(text)
    found = "\n\n".join(near or far)
    return _shortened(found) if found or has_cell else None


def other_code(work: Work) -> str:
    given = {cell.source.strip() for cell in work.lesson.cells}
    runs = [step for step in make_plan(work.document, work.lesson).steps if isinstance(step, Run)]
    own = [run for run in runs if not run.answers and run.source.strip() not in given]
    own = [run for run in own if run.needed or not _GUESS.search(run.source)]
    return _shortened("\n\n".join(f"# Cell {run.number}\n{run.source}" for run in own))


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}\n[The rest is in submitted/.]"
