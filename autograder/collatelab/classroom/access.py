"""One command at a time in a class folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from collatelab.classroom.filing import file_downloads
from collatelab.classroom.folder import ClassFolder
from collatelab.classroom.upgrade import upgrade_results
from collatelab.core.errors import UserError
from collatelab.grading.lock import only_grader


@contextmanager
def held(folder: ClassFolder) -> Iterator[None]:
    """Keep every other command out of the folder, and bring it up to date."""
    with only_grader(folder.root):
        # Of every assignment, since slip days run across the term.
        for settings in folder.all_settings():
            with suppress(UserError):  # for the commands that name it to report
                file_downloads(folder, settings)
        upgrade_results(folder)
        yield
