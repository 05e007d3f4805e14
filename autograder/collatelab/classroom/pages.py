"""One student's result for a person to read. Neither view has a solution or a hidden test."""

from dataclasses import replace
from html import escape
from typing import Any

from collatelab.classroom.own_words import words_and_pictures
from collatelab.classroom.scoring import question_name
from collatelab.classroom.sheet import Sheet, SheetRow
from collatelab.learn.cards.html import exercise_html
from collatelab.learn.cards.words import headline
from collatelab.notebook.builder import Notebook, new_cell, notebook_of, source_cell
from collatelab.report.html import render
from collatelab.report.markdown import markdown


def feedback_page(sheet: Sheet, row: SheetRow) -> str:
    assert row.stored is not None
    return render(
        "class_feedback.html",
        result=row.stored.result,
        sheet=sheet,
        row=row,
        markdown=markdown,
        words_and_pictures=words_and_pictures,
    )


def marking_notebook(sheet: Sheet, row: SheetRow) -> Notebook:
    """For formgrader: each contract, answer and verdict, without the teaching in between."""
    assert row.stored is not None and row.hand_in is not None
    assignment, result = row.hand_in.assignment, row.stored.result
    exercises = {part.name: part.automatic for part in row.parts if not part.is_question}
    answers = {part.name: part.written for part in row.parts if part.is_question}
    cause = f"No automatic score: {result.cause}" if result.cause else ""
    notes = filter(None, [result.file, cause, *result.review, *result.notes, row.lateness.text])
    heading = f"# {assignment.title}\n\n" + _as_text("\n".join(notes))
    cells = {"heading": new_cell("heading", "markdown", heading)}

    for cell in assignment.cells:
        exercise = exercises.get(cell.exercise)
        if cell.role == "answer":
            source = ("" if exercise is None else exercise.code) or "# No answer was found."
        elif cell.role == "check":
            source = f"# The automatic score for {cell.exercise}. A mark by hand replaces it."
        elif cell.role == "question" and sheet.settings.question_points:
            written = answers[question_name(cell.id)]
            absent = "Left blank." if written == "" else "Not found. Look in submitted/."
            source = _with_pictures(written) if written else f"*{absent}*"
        else:
            continue
        if cell.role != "check" and (task := assignment.text_before(cell)):
            cells[task.id] = new_cell(task.id, "markdown", task.source)
        cells[cell.id] = source_cell(
            assignment, replace(cell, source=source), sheet.settings.question_points
        )
        if cell.role == "check" and exercise is not None:
            cells[cell.id]["outputs"] = [
                display_output(exercise_html(exercise), headline(exercise))
            ]
    if row.stored.other_code:
        cells["other-heading"] = new_cell(
            "other-heading", "markdown", "## The student's other code"
        )
        cells["other-code"] = new_cell("other-code", "code", row.stored.other_code)
    return notebook_of(list(cells.values()))


def _with_pictures(answer: str) -> str:
    picture = '<img alt="A pasted picture" style="max-width: 100%" src="{}">'
    return "\n\n".join(
        block
        for text, url in words_and_pictures(answer)
        for block in (text.strip() and _as_text(text), url and picture.format(url))
        if block
    )


def _as_text(text: str) -> str:
    """formgrader would run any HTML in a Markdown cell. One line keeps it a single block."""
    inert = escape(text).translate({ord(c): f"&#{ord(c)};" for c in "\r\n$\\"})
    return f'<pre style="white-space: pre-wrap; margin: 0; word-break: normal">{inert}</pre>'


def display_output(html: str, plain: str) -> dict[str, Any]:
    data = {"text/html": html, "text/plain": plain}
    return {"output_type": "display_data", "data": data, "metadata": {}}
