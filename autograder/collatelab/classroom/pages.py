"""One student's result for a person to read. Neither view has a solution or a hidden test."""

from dataclasses import replace
from html import escape
from typing import Any

from collatelab.classroom.sheet import Sheet, SheetRow, subject
from collatelab.classroom.source import QUESTION
from collatelab.learn.cards.html import exercise_html
from collatelab.learn.cards.words import headline
from collatelab.notebook.builder import Notebook, new_cell, notebook_of, source_cell
from collatelab.report.html import render


def feedback_page(sheet: Sheet, row: SheetRow) -> str:
    assert row.stored is not None
    return render(
        "class_feedback.html",
        result=row.stored.result,
        sheet=sheet,
        row=row,
        question=QUESTION,
        subject=subject,
    )


def marking_notebook(sheet: Sheet, row: SheetRow) -> Notebook:
    """For formgrader: each contract, answer and verdict, without the teaching in between."""
    assert row.stored is not None and row.hand_in is not None
    assignment, result = row.hand_in.assignment, row.stored.result
    exercises = {exercise.id: exercise for exercise in result.exercises}
    cause = f"No automatic score: {result.cause}" if result.cause else ""
    notes = filter(None, [result.file, cause, *result.notes, row.lateness.text])
    heading = f"# {assignment.title}\n\n" + _as_text("\n".join(notes))
    cells = {"heading": new_cell("heading", "markdown", heading)}

    for cell in assignment.cells:
        exercise = exercises.get(cell.exercise)
        if cell.role == "answer":
            source = ("" if exercise is None else exercise.code) or "# No answer was found."
        elif cell.role == "check":
            source = f"# The hidden tests for {cell.exercise}"
        elif cell.role == "question" and sheet.settings.question_points:
            written = row.stored.written
            absent = "Left blank." if written == "" else "Not found. Look in submitted/."
            source = _as_text(written) if written else f"*{absent}*"
        else:
            continue
        if cell.role != "check" and (task := assignment.text_before(cell)):
            cells[task.id] = new_cell(task.id, "markdown", task.source)
        cells[cell.id] = source_cell(
            assignment, replace(cell, source=source), sheet.settings.question_points
        )
        if cell.role == "check" and exercise is not None:
            cells[cell.id]["outputs"] = [_display(exercise_html(exercise), headline(exercise))]
    if row.stored.other_code:
        cells["other-heading"] = new_cell(
            "other-heading", "markdown", "## The student's other code"
        )
        cells["other-code"] = new_cell("other-code", "code", row.stored.other_code)
    return notebook_of(list(cells.values()))


def _as_text(text: str) -> str:
    """formgrader would run any HTML in a Markdown cell. One line keeps it a single block."""
    inert = escape(text).translate({ord(c): f"&#{ord(c)};" for c in "\r\n$\\"})
    return f'<pre style="white-space: pre-wrap; margin: 0; word-break: normal">{inert}</pre>'


def _display(html: str, plain: str) -> dict[str, Any]:
    data = {"text/html": html, "text/plain": plain}
    return {"output_type": "display_data", "data": data, "metadata": {}}
