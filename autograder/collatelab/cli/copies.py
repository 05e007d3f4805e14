"""`collatelab class answers`."""

from pathlib import Path
from typing import Annotated

import typer

from collatelab.cli.console import tell
from collatelab.core.errors import UserError


def answers(
    root: Annotated[Path, typer.Argument(metavar="DIR", help="The class folder.")],
    lesson: Annotated[str, typer.Argument(help="Such as 04_padding, 4 or padding.")],
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
) -> None:
    """Write the answers as files for MOSS or JPlag, with the starter as base code."""
    from collatelab.classroom.copies.authors import authors_of
    from collatelab.classroom.copies.files import BASE, STUDENTS, write_answers
    from collatelab.classroom.folder import ClassFolder
    from collatelab.classroom.publish import current_sheet
    from collatelab.classroom.summary import unscored

    folder = ClassFolder.open(root)
    if out.is_file() or folder.owns(out):
        raise UserError(f"{out} is a file, or part of the class. Give --out another folder.")
    # Files left from an earlier run would be compared as if they had been handed in.
    if out.is_dir() and any(out.iterdir()):
        raise UserError(f"{out} is not empty. Give --out a new folder.")
    sheet = current_sheet(folder, folder.settings_of(lesson))
    for line in unscored(sheet):
        tell(f"{line} That is left out.")
    authors = [author for author in authors_of(sheet) if author.answers]
    if not authors:
        raise UserError(f"{sheet.settings.name} has no graded answer. Collect and grade it first.")
    write_answers(authors, sheet.assignment, out)
    tell(f"Wrote {out / STUDENTS}, and the base code in {out / BASE}. Submissions: {len(authors)}.")
