"""Send nbgrader's generate_assignment, autograde, generate_feedback and export through a class.

nbgrader lets a course replace the step that runs a notebook, but by then it has already refused
any file with the wrong name or damaged metadata. So the converters' `start` is wrapped
instead. An assignment that is not in class.toml goes through nbgrader as before.
"""

import contextlib
import subprocess
import sys
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from nbgrader.api import MissingEntry
from nbgrader.converters import Autograde, GenerateAssignment, GenerateFeedback, NbGraderException
from nbgrader.plugins import ExportPlugin

from collatelab.classroom.export import remarks
from collatelab.classroom.folder import SETTINGS, ClassFolder
from collatelab.classroom.publish import current_sheet
from collatelab.classroom.settings import AssignmentSettings
from collatelab.classroom.summary import shortfalls
from collatelab.core.errors import UserError
from collatelab.core.files import write_whole
from collatelab.report.spreadsheet import csv_text

Step = Callable[[Any, ClassFolder, AssignmentSettings], None]

_COLUMNS = (
    *("assignment", "duedate", "timestamp", "student_id", "last_name", "first_name", "email"),
    *("raw_score", "late_submission_penalty", "score", "max_score", "status", "notes"),
)
_FOLDERS = ("source", "submitted", "autograded", "feedback")


def configure(config: Any, config_file: str) -> None:
    """Called by the class's nbgrader_config.py."""
    root = str(Path(config_file).resolve().parent)
    config.CourseDirectory.setdefault("root", root)
    config.ExportApp.setdefault("plugin_class", ClassExport)
    _wrap(GenerateAssignment, _release, "source")
    _wrap(Autograde, _autograde, "submitted/*")
    _wrap(GenerateFeedback, _generate_feedback, "submitted/*")


def _wrap(converter: Any, step: Step, inputs: str) -> None:
    """`inputs` matches the folders that hold a folder for each assignment."""
    if converter.start.__module__ == __name__:  # formgrader reads the configuration again and again
        return
    stock = converter.start

    def start(self: Any) -> None:
        course, pattern = self.coursedir, self.coursedir.assignment_id
        if not Path(course.root, SETTINGS).exists():
            return stock(self)
        with _reported(self.log, NbGraderException):
            folder = ClassFolder.open(Path(course.root))
            ours = [each for each in folder.all_settings() if fnmatchcase(each.name, pattern)]
            if not ours:
                return stock(self)
            _require_usual_layout(course)
            for settings in ours:
                step(self, folder, settings)
        others = {path.name for path in folder.root.glob(f"{inputs}/{pattern}")}
        try:
            for course.assignment_id in sorted(others - folder.settings.assignments.keys()):
                stock(self)
        finally:
            course.assignment_id = pattern

    converter.start = start


def _release(converter: Any, folder: ClassFolder, settings: AssignmentSettings) -> None:
    """nbgrader's own would empty release/ and leave a notebook that cannot run alone."""
    _run(converter.log, "release", str(folder.root), settings.name)


def _autograde(converter: Any, folder: ClassFolder, settings: AssignmentSettings) -> None:
    if converter.config.Execute.get("enabled") is False:
        raise UserError(f"{settings.name} is graded by running it, so --no-execute cannot apply.")
    course, senders = converter.coursedir, folder.senders(settings)
    excluded = course.student_id_exclude.split(",")
    students = [s for s in senders if fnmatchcase(s, course.student_id) and s not in excluded]
    if not students:
        raise UserError(f"No submission of {settings.name} matches {course.student_id!r}.")
    flags = ["--force"] if converter.force else []
    if converter.config.CollateLab.get("sandbox") is False:
        flags.append("--no-sandbox")
    if students != senders:
        flags += [f"--student={student}" for student in students]
    try:
        _run(converter.log, "grade", str(folder.root), settings.name, *flags)
    except UserError as error:
        if "--no-sandbox" not in str(error):
            raise
        raise UserError(
            f"{error} nbgrader has no such flag. In its place, add the line "
            f"`c.CollateLab.sandbox = False` to {folder.root / 'nbgrader_config.py'}."
        ) from None


def _run(log: Any, *arguments: str) -> None:
    """In a process of its own, so that formgrader's server never holds torch or an old key."""
    command = [sys.executable, "-P", "-X", "utf8", "-m", "collatelab", "class", *arguments]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    for line in done.stdout.splitlines():
        log.info("%s", line)
    if done.returncode:
        raise UserError(done.stderr.strip() or "Some submissions could not be graded.")


def _generate_feedback(converter: Any, folder: ClassFolder, settings: AssignmentSettings) -> None:
    sheet = current_sheet(folder, settings)
    count = sum(row.stored is not None for row in sheet.rows)
    converter.log.info("Up to date in feedback/: %s pages for %s.", count, settings.name)
    for line in shortfalls(sheet):
        converter.log.warning("%s", line)


def _require_usual_layout(course: Any) -> None:
    for name in ("db_url", "directory_structure", *(f"{each}_directory" for each in _FOLDERS)):
        if getattr(course, name) != (usual := course.trait_defaults(name)):
            raise UserError(f"Collate Lab needs CourseDirectory.{name} to be {usual!r}.")


@contextlib.contextmanager
def _reported(log: Any, failure: Callable[[str], BaseException]) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        log.error("%s", error)
        raise failure(str(error)) from None


class ClassExport(ExportPlugin):
    """nbgrader's CSV, but quoted, and with a blank and a status where there is no score."""

    def export(self, gradebook: Any) -> None:
        with _reported(self.log, lambda _: SystemExit(1)):
            folder = ClassFolder.open(Path(self.config.CourseDirectory.root))
            names = {*folder.settings.assignments, *(each.name for each in gradebook.assignments)}
            lines: list[Any] = []
            for name in sorted(names & set(map(str, self.assignment or names))):
                if name in folder.settings.assignments:
                    lines += self._ours(folder, folder.settings_of(name))
                else:
                    lines += _theirs(gradebook, gradebook.find_assignment(name))
        wanted = set(map(str, self.student))
        lines = [line for line in lines if not wanted or line[3] in wanted]
        write_whole(Path(self.to or "grades.csv"), csv_text([_COLUMNS, *lines]))
        self.log.info("Exported grades to %s", self.to or "grades.csv")

    def _ours(self, folder: ClassFolder, settings: AssignmentSettings) -> Iterator[list[Any]]:
        sheet = current_sheet(folder, settings)
        for line in shortfalls(sheet):
            self.log.warning("%s: %s", settings.name, line)
        for row in sheet.rows:
            student, time = row.student, row.hand_in.time if row.hand_in else None
            who = [student.id, student.last_name or student.name, student.first_name, student.email]
            scores = [row.earned, None if row.score is None else row.penalty, row.score]
            when = [settings.name, _in_utc(settings.due), _in_utc(time)]
            yield [*when, *who, *scores, sheet.max_score, row.status, remarks(row)]


def _theirs(gradebook: Any, assignment: Any) -> Iterator[list[Any]]:
    """With the numbers that nbgrader's own exporter gives."""
    for student in gradebook.students:
        try:
            found = gradebook.find_submission(assignment.name, student.id)
            time, raw, penalty = found.timestamp, found.score, found.late_submission_penalty
        except MissingEntry:
            time, raw, penalty = None, 0.0, 0.0
        when = [assignment.name, _in_utc(assignment.duedate), _in_utc(time)]
        who = [student.id, student.last_name, student.first_name, student.email]
        yield [*when, *who, raw, penalty, max(0.0, raw - penalty), assignment.max_score, "", ""]


def _in_utc(moment: Any) -> str:
    return str(moment.replace(tzinfo=None)) if moment else ""
