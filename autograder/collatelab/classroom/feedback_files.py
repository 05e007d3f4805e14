"""A student's feedback as the type of file under whose name the LMS will show it."""

import re
from pathlib import PurePosixPath

from collatelab.classroom import pages
from collatelab.classroom.hand_ins import HandIn
from collatelab.classroom.lms.feedback import CANVAS_TYPES, zipped
from collatelab.classroom.sheet import Sheet, SheetRow
from collatelab.learn.cards.text import exercise_text, printable
from collatelab.learn.cards.words import points
from collatelab.notebook.builder import new_cell, notebook_of, notebook_text

_BODY = re.compile(r"<body>(.*)</body>", re.DOTALL)


def upload_name(hand_in: HandIn) -> str:
    name = hand_in.receipt.upload_name
    if hand_in.receipt.key or not name or "/" in name:
        return name
    # Release 0.1.0 named it .html for Canvas, under a notebook's ids if there was a notebook.
    types = {entry.suffix for entry in hand_in.entries}
    suffix = ".ipynb" if ".ipynb" in types else types.pop() if len(types) == 1 else ""
    return name.removesuffix(".html") + suffix if suffix in CANVAS_TYPES else ""


def feedback_file(sheet: Sheet, row: SheetRow, name: str) -> str | bytes:
    match PurePosixPath(name).suffix:
        case ".ipynb":
            return _notebook(sheet, row)
        case ".zip":
            return zipped({"feedback.html": pages.feedback_page(sheet, row)})
        case ".py":
            return "".join(f"# {line}".rstrip() + "\n" for line in _text(sheet, row).splitlines())
        case ".txt":
            return _text(sheet, row)
    return pages.feedback_page(sheet, row)


def _notebook(sheet: Sheet, row: SheetRow) -> str:
    """The page is an output, since a Markdown cell would read each $ in it as mathematics."""
    cell = new_cell("feedback", "code", "# Your feedback is below. Running this cell clears it.")
    page = _BODY.findall(pages.feedback_page(sheet, row))[0]
    cell["outputs"] = [pages.display_output(page, _text(sheet, row))]
    return notebook_text(notebook_of([cell]))


def _text(sheet: Sheet, row: SheetRow) -> str:
    assert row.stored is not None
    blocks = [f"Feedback on {sheet.settings.name}: {row.student.label}"]
    if row.score is None:
        blocks.append(
            f"Not graded. {row.cause}\nThis is not a zero. Ask your instructor what to do next."
        )
    else:
        so_far = " so far" * row.awaits_marking
        blocks.append(f"{points(row.score)} of {points(sheet.max_score)} points{so_far}")
    if row.penalty:
        blocks.append(f"Late penalty: {points(row.penalty)}. {row.lateness.text}")
    if row.slip_days.allowed and sheet.settings.due:
        blocks.append(f"Slip days left: {row.slip_days.left} of {row.slip_days.allowed}.")
    blocks += row.stored.result.notes
    for part in row.parts:
        if row.score is not None and part.verdict:
            by_hand = "\nMarked by hand." * part.mark.is_by_hand
            blocks.append(exercise_text(part.verdict) + by_hand)
        elif row.score is not None:
            worth = f"{points(part.points)} of {points(part.mark.out_of)} points"
            blocks.append(
                f"{part.title}: {'still to be marked' if part.points is None else worth}."
            )
        if part.comment:
            blocks.append(f"Comment on {part.title}:\n{part.comment}")
    return printable("\n\n".join(blocks)) + "\n"
