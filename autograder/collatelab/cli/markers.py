"""`collatelab class sheets` and `collatelab class take-marks`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from collatelab.cli.console import tell
from collatelab.core.errors import UserError

if TYPE_CHECKING:
    from collatelab.classroom.markers.take import Outcome

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The class folder.")]

_ADVICE = {
    "conflict": "--overwrite lets the sheet prevail in a conflict.",
    "stale": "`collatelab class sheets --new` deals out again what is stale.",
    "invalid": "The marker can correct the sheet, and save it again.",
}


def sheets(
    root: Folder,
    lesson: Annotated[str, typer.Argument(help="Such as 04_padding, 4 or padding.")],
    marker: Annotated[
        list[str] | None, typer.Option(help="A marker's name. Repeat it, to deal evenly.")
    ] = None,
    by_section: Annotated[
        bool, typer.Option("--by-section", help="Write a sheet for each of the roster's sections.")
    ] = False,
    sections: Annotated[
        Path | None, typer.Option(help="Do so from this file's Section column instead.")
    ] = None,
    anonymous: Annotated[bool, typer.Option("--anonymous", help="Hide students' names.")] = False,
    new: Annotated[
        bool, typer.Option("--new", help="Only work that no earlier sheet shows as it now is.")
    ] = False,
    out: Annotated[Path | None, typer.Option(help="A folder. Default: sheets/ in DIR.")] = None,
) -> None:
    """Deal the marking out, as a page for each marker that needs only a browser."""
    from collatelab.classroom.access import held
    from collatelab.classroom.folder import ROSTER, ClassFolder
    from collatelab.classroom.hand_ins import find_hand_ins
    from collatelab.classroom.markers import deal
    from collatelab.classroom.markers.sections import read_sections
    from collatelab.classroom.publish import publish
    from collatelab.classroom.summary import unscored

    if bool(marker) == bool(by_section or sections):
        raise UserError("Give either --marker NAME for each marker, or --by-section.")
    folder, out = ClassFolder.open(root), out or root / "sheets"
    if out.is_file() or folder.owns(out):
        raise UserError(f"{out} is a file, or part of the class. Give --out another folder.")
    settings = folder.settings_of(lesson)
    with held(folder):
        sheet = publish(folder, settings, find_hand_ins(folder, settings))
        for line in unscored(sheet):
            tell(f"{line} That is on no sheet.")
        if not sheet.having("graded"):
            raise UserError(f"Nothing of {settings.name} has a score. Collect and grade it first.")
        submissions = deal.submissions_to_mark(folder, sheet, new)
        if marker:
            shares = deal.evenly(submissions, marker)
        else:
            students = [row.student for row in sheet.rows]
            found = read_sections(sections or root / ROSTER, students)
            shares = deal.by_section(submissions, found)
        if not submissions:
            tell("There is nothing new to deal out.")
            return
        for name, share in shares.items():
            if not share:
                tell(f"{name}: nothing is left to deal out.")
                continue
            done = deal.write_sheet(folder, sheet, name, share, anonymous, out)
            tell(
                f"{name}: {done.path}. Submissions: {done.submissions}. "
                f"Wrong or written answers: {done.to_read}."
            )
    tell("Send each marker their page. `collatelab class take-marks` takes the files they save.")


def take_marks(
    root: Folder,
    files: Annotated[list[Path], typer.Argument(help="The markers' files, or a folder of them.")],
    partly: Annotated[
        bool, typer.Option("--partly", help="Take the rest of a sheet that would be refused.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Let the sheet prevail in a conflict.")
    ] = False,
) -> None:
    """Take markers' marks and comments into the gradebook."""
    from collatelab.classroom.access import held
    from collatelab.classroom.folder import ClassFolder
    from collatelab.classroom.markers import take
    from collatelab.classroom.summary import shortfalls

    folder = ClassFolder.open(root)
    paths = [path for given in files for path in _files_at(given)]
    with held(folder):
        outcomes, now = take.take_marks(folder, paths, take.Leeway(partly, overwrite))
        for line in (line for outcome in outcomes for line in _about(outcome)):
            tell(line)
        for line in (f"{s.settings.name}: {line}" for s in now for line in shortfalls(s)):
            tell(line)
    if any(outcome.refusal for outcome in outcomes):
        raise typer.Exit(1)


def _files_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if not (found := sorted(path.glob("[!.]*.json"))):
        raise UserError(f"{path} has no .json file. A sheet saves one when Save marks is pressed.")
    return found


def _about(outcome: "Outcome") -> Iterator[str]:
    if outcome.refusal:
        yield f"Refused {outcome.file}. {outcome.refusal}"
    elif outcome.later_save:
        yield f"Passed over {outcome.file}, since {outcome.later_save.name} is a later save."
    else:
        yield f"Took {outcome.file}. New marks: {outcome.marks}. New comments: {outcome.comments}."
    yield from (f"  Replaced: {line}" for line in outcome.replaced)
    for problem in outcome.problems:
        label = problem.kind.capitalize() if outcome.refusal else f"Left out ({problem.kind})"
        yield f"  {label}: {problem.text}"
    advice = [_ADVICE[kind] for kind in dict.fromkeys(each.kind for each in outcome.problems)]
    if advice:
        yield " ".join([" ", *(["--partly takes the rest."] if outcome.refusal else []), *advice])
