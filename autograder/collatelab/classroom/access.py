"""One command at a time in a class folder."""

from collections.abc import Iterator
from contextlib import contextmanager

from collatelab.classroom.folder import ClassFolder
from collatelab.classroom.upgrade import upgrade_results
from collatelab.grading.lock import only_grader


@contextmanager
def held(folder: ClassFolder) -> Iterator[None]:
    """Keep every other command out of the folder, and bring it to today's format."""
    with only_grader(folder.root):
        upgrade_results(folder)
        yield
