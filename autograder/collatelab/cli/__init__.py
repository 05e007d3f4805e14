"""The `collatelab` command. Each command imports what it needs, so that `--help` is quick."""

import atexit
import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

from collatelab.cli import audit, authoring, classroom, exam, exercises, grading, learning
from collatelab.cli.console import complain, program
from collatelab.core.errors import UserError
from collatelab.course import catalog
from collatelab.sandbox.limits import LaunchError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

app.command(rich_help_panel="Learn")(learning.start)
app.command(rich_help_panel="Learn")(learning.progress)
app.command(rich_help_panel="Learn")(exam.drill)
app.command(rich_help_panel="Learn")(audit.audit)
app.command(rich_help_panel="Teach")(grading.grade)
app.command(rich_help_panel="Teach")(exercises.exercises)
app.add_typer(classroom.app, name="class", rich_help_panel="Teach")
app.command(rich_help_panel="Write lessons")(authoring.new)
app.command(rich_help_panel="Write lessons")(authoring.build)
app.command(rich_help_panel="Write lessons")(authoring.verify)


@app.callback()
def _options(
    course: Annotated[
        list[Path] | None, typer.Option(help="A folder of your own lessons, to use with ours.")
    ] = None,
) -> None:
    """Learn PyTorch data loading, and grade a class of it."""
    for folder in course or ():
        catalog.use_course(folder)


def main() -> None:
    # Torch's million objects live as long as the command does, and need not be visited often.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name=program())
    except (UserError, LaunchError) as error:
        complain(str(error))
        sys.exit(2)
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        complain(f"{error.strerror or error}{place}")
        sys.exit(2)
