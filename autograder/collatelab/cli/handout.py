"""`collatelab class release` and `collatelab class gradescope`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from collatelab.cli.console import tell
from collatelab.cli.exam import hand_out, tell_what_moved
from collatelab.learn.cards.words import points

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The class folder.")]
OneOrAll = Annotated[str | None, typer.Argument(help="Default: every assignment.")]


class Visibility(StrEnum):
    after_published = "after_published"
    after_due_date = "after_due_date"
    visible = "visible"


def release(folder: Folder, lesson: OneOrAll = None) -> None:
    """Write each assignment's handout, as a folder and as a zip to post for students."""
    from collatelab.classroom.access import held
    from collatelab.classroom.folder import ClassFolder
    from collatelab.classroom.handout.cautions import cautions
    from collatelab.classroom.handout.release import release as release_one

    classroom = ClassFolder.open(folder)
    with held(classroom):
        for assignment in classroom.all_settings(lesson):
            if assignment.families:
                hand_out(classroom, assignment)
            else:
                handout = release_one(classroom, assignment)
                tell_what_moved(handout.moved)
                tell(f"{assignment.name}: post {handout.zip} ({_size(handout.zip)})")
            for caution in cautions(classroom, assignment):
                tell(caution)


def gradescope(
    folder: Folder,
    lesson: OneOrAll = None,
    visibility: Annotated[
        Visibility, typer.Option(help="When students see their scores and feedback.")
    ] = Visibility.after_published,
) -> None:
    """Write an autograder zip to upload to Gradescope. It holds the key: keep it from students."""
    from collatelab.classroom.folder import ClassFolder
    from collatelab.classroom.gradescope.pack import MEMORY_SETTING, NoAutograder, write_autograder

    classroom = ClassFolder.open(folder)
    assignments = classroom.all_settings(lesson)
    for assignment in assignments:
        try:
            path = write_autograder(classroom, assignment, visibility.value)
        except NoAutograder as refusal:
            if len(assignments) == 1:
                raise
            tell(str(refusal))
            continue
        total = points(classroom.assignment_for(assignment).max_score)
        tell(f"{assignment.name}: upload {path} ({_size(path)}), and set {total} autograder points")
        if assignment.bonus:
            tell("For its bonus to count, let Gradescope's scores go above that maximum.")
    tell(f"Give the container at least {MEMORY_SETTING} of memory. These zips hold the answer key.")


def _size(path: Path) -> str:
    return f"{path.stat().st_size / 1e6:.1f} MB"
