"""`collatelab class exam` and `collatelab drill`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from collatelab.cli.console import tell
from collatelab.cli.learning import Workspace
from collatelab.course.workspace import default_workspace

if TYPE_CHECKING:
    from collatelab.classroom.folder import ClassFolder
    from collatelab.classroom.settings import AssignmentSettings


def exam(
    root: Annotated[Path, typer.Argument(metavar="DIR", help="The class folder.")],
    name: Annotated[str, typer.Option(help="The assignment's name.")] = "exam",
    family: Annotated[
        list[str] | None, typer.Option(help="text, graphs or boxes. Repeat it. Default: all.")
    ] = None,
) -> None:
    """Set an exam, and write each student a notebook with contracts of their own."""
    from collatelab.classroom.access import held
    from collatelab.classroom.exams.create import add_exam
    from collatelab.classroom.folder import ClassFolder

    with held(ClassFolder.open(root)):
        folder = add_exam(ClassFolder.open(root), name, family or ())
        hand_out(folder, folder.settings.assignments[name])


def hand_out(folder: "ClassFolder", assignment: "AssignmentSettings") -> None:
    from collatelab.classroom.exams.issue import issue_exam

    done = issue_exam(folder, assignment)
    tell_what_moved(done.helpers.moved)
    tell(f"{assignment.name} ({', '.join(assignment.families)}): post {done.helpers.zip} for all.")
    tell(
        f"Send each student their own notebook from {done.notebooks} ({len(folder.roster)} in all)."
    )
    tell(f"For a mail merge, {done.mailing_list} lists them.")
    if done.redrawn:
        tell(f"New contracts, so send these again: {', '.join(done.redrawn)}.")


def tell_what_moved(paths: Sequence[Path]) -> None:
    if paths:
        names = ", ".join(path.name for path in paths)
        tell(
            f"Kept what was in the handout's way, an earlier one too, in {paths[0].parent}: {names}"
        )


def drill(
    folder: Workspace = None,
    family: Annotated[str | None, typer.Option(help="text, graphs or boxes. Default: any.")] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, max=2**63, help="Draws the contract. Default: a new one.")
    ] = None,
) -> None:
    """Write a notebook with a fresh exercise, whose contract is drawn at random."""
    from collatelab.course.exams.drill import write_drill

    workspace = folder or default_workspace()
    path = write_drill(workspace, family, seed)
    start = f'collatelab start "{folder}"' if folder else "collatelab start"
    tell(f"Wrote {path}")
    tell(f"Open it from JupyterLab's list of files. If JupyterLab is not running: `{start}`")
