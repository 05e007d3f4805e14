"""One assignment in the gradebook. Automatic scores are ours; what people entered is kept."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from collatelab.classroom.database import Database, Row, from_stored, to_stored
from collatelab.classroom.hand_ins import HandIn
from collatelab.classroom.lms import Student
from collatelab.classroom.settings import AssignmentSettings
from collatelab.notebook.builder import KERNELSPEC, Notebook

# SQLAlchemy stores a length of time as the moment that long after this one.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_BY_HAND = {"grade": ("manual_score", "extra_credit"), "comment": ("manual_comment",)}
# formgrader puts names into its page as they are.
_NO_TAGS = str.maketrans("<>", "‹›")


@dataclass(frozen=True)
class Mark:
    """The points for one cell."""

    out_of: float
    auto: float | None
    manual: float | None
    extra: float
    from_earlier_work: bool  # given by hand to a submission that has since been replaced

    @property
    def points(self) -> float | None:
        base = self.auto if self.manual is None else self.manual
        return None if base is None else base + self.extra


@dataclass(frozen=True)
class Entered:
    """What the gradebook holds for one submission. The mappings are by cell id."""

    marks: dict[str, Mark] = field(default_factory=dict)
    comments: dict[str, str] = field(default_factory=dict)
    extension: timedelta = timedelta()
    flagged: bool = False


class Gradebook:
    def __init__(
        self, db: Database, settings: AssignmentSettings, source: Notebook, course: str
    ) -> None:
        self.db = db
        courses = db.rows("course") or [db.ensure("course", {"id": course})]
        row = db.ensure("assignment", {"name": settings.name}, {"course_id": courses[0]["id"]})
        # Written only when the settings change, so that an edit in formgrader can be pointed out.
        if db.recall(f"due/{row['id']}") != [to_stored(settings.due)]:
            row = db.update("assignment", row, duedate=to_stored(settings.due))
            db.remember(f"due/{row['id']}", [row["duedate"]])
        self.id, self.due = row["id"], from_stored(row["duedate"])
        where = {"name": settings.name, "assignment_id": self.id}
        self.notebook = db.ensure("notebook", where, {"kernelspec": json.dumps(KERNELSPEC)})["id"]
        self.points: dict[str, float] = {}
        self.cells: dict[str, dict[str, str]] = {"grade": {}, "comment": {}}
        self._set_cells(source)

    def enrol(self, student: Student) -> None:
        known = {
            "first_name": student.first_name,
            "last_name": student.last_name or student.name,
            "email": student.email,
        }
        values = {column: text.translate(_NO_TAGS) for column, text in known.items() if text}
        self.db.ensure("student", {"id": student.id}, None, **values)

    def students(self) -> set[str]:
        """Those with a submission, now or in the past."""
        return {
            r["student_id"] for r in self.db.rows("submitted_assignment", assignment_id=self.id)
        }

    def enter(
        self, student: str, hand_in: HandIn | None, auto: Mapping[str, float] | None
    ) -> Entered:
        """A cell that is not in `auto` loses its automatic score.

        With None, the automatic scores stay until they have replacements, and count for nothing.
        """
        submission, notebook = self._submission(student)
        is_new_work = False
        if hand_in:
            self.db.update(
                "submitted_assignment", submission, timestamp=to_stored(hand_in.timestamp)
            )
            is_new_work = self.db.recall(f"work/{notebook['id']}") not in (
                None,
                hand_in.inputs.submission,
            )
            self.db.remember(f"work/{notebook['id']}", hand_in.inputs.submission)
        marks = {}
        for name, out_of in self.points.items():
            row = self._row("grade", name, notebook["id"], needs_manual_grade=False)
            by_hand = row["manual_score"] is not None or bool(row["extra_credit"])
            # formgrader clears this flag when the mark is changed or resolved.
            is_old = by_hand and (is_new_work or self._is_unconfirmed(row))
            if by_hand:
                self.db.remember(f"old/{row['id']}", is_old)
            score = auto.get(name) if auto else None
            is_open = row["manual_score"] is None and score is None
            kept = row["auto_score"] if auto is None else score
            self.db.update("grade", row, auto_score=kept, needs_manual_grade=is_old or is_open)
            extra = row["extra_credit"] or 0.0
            marks[name] = Mark(out_of, score, row["manual_score"], extra, is_old)
        comments = {
            name: text
            for name in self.cells["comment"]
            if (text := self._row("comment", name, notebook["id"])["manual_comment"])
        }
        extension = (from_stored(submission["extension"]) or _EPOCH) - _EPOCH
        return Entered(marks, comments, extension, bool(notebook["flagged"]))

    def set_penalty(self, student: str, points: float) -> None:
        notebook = self._submission(student)[1]
        self.db.update("submitted_notebook", notebook, late_submission_penalty=points or None)

    def _is_unconfirmed(self, grade: Row) -> bool:
        return bool(grade["needs_manual_grade"] and self.db.recall(f"old/{grade['id']}"))

    def _submission(self, student: str) -> tuple[Row, Row]:
        where = {"assignment_id": self.id, "student_id": student}
        submission = self.db.ensure("submitted_assignment", where)
        where = {"assignment_id": submission["id"], "notebook_id": self.notebook}
        return submission, self.db.ensure("submitted_notebook", where, {"flagged": False})

    def _row(self, table: str, cell: str, notebook: str, **new: object) -> Row:
        where = {"cell_id": self.cells[table][cell], "notebook_id": notebook}
        if found := self.db.rows(table, **where):
            return found[0]
        shelved = self.db.recall(f"{table}/{notebook}/{cell}") or {}
        return self.db.ensure(table, where, new | shelved)

    def _set_cells(self, source: Notebook) -> None:
        """Unlike nbgrader, this adds and removes cells when there are already submissions."""
        marked = {cell["id"]: cell for cell in source["cells"] if "nbgrader" in cell["metadata"]}
        for name, cell in marked.items():
            flags, kind = cell["metadata"]["nbgrader"], cell["cell_type"]
            where = {"name": name, "notebook_id": self.notebook}
            copy = {"cell_type": kind, "locked": flags["locked"], "source": cell["source"]}
            self.db.ensure("source_cell", where, **copy)
            if flags["grade"]:
                cell_id = self.db.ensure("base_cell", where | {"type": "GradeCell"})["id"]
                self.cells["grade"][name], self.points[name] = cell_id, flags["points"]
                self.db.ensure(
                    "grade_cells", {"id": cell_id}, max_score=flags["points"], cell_type=kind
                )
            if flags["solution"]:
                cell_id = self.db.ensure("base_cell", where | {"type": "SolutionCell"})["id"]
                self.cells["comment"][name] = cell_id
                self.db.ensure("solution_cells", {"id": cell_id})
        for row in self.db.rows("source_cell", notebook_id=self.notebook):
            if row["name"] not in marked:
                self.db.delete("source_cell", row["id"])
        wanted = {cell_id for ids in self.cells.values() for cell_id in ids.values()}
        for row in self.db.rows("base_cell", notebook_id=self.notebook):
            if row["id"] not in wanted:
                self._remove_cell(row)

    def _remove_cell(self, cell: Row) -> None:
        """What people entered is put by, in case the cell comes back."""
        for table, columns in _BY_HAND.items():
            for row in self.db.rows(table, cell_id=cell["id"]):
                kept = {column: row[column] for column in columns}
                self.db.remember(f"{table}/{row['notebook_id']}/{cell['name']}", kept)
                self.db.delete(table, row["id"])
        for table in ("grade_cells", "solution_cells", "task_cells", "base_cell"):
            self.db.delete(table, cell["id"])
