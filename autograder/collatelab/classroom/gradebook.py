"""One assignment in the gradebook. Automatic scores are ours; what people entered is kept."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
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
_ROUNDING = 0.005  # of a share


@dataclass(frozen=True)
class Mark:
    """The points for one cell."""

    out_of: float
    auto: float | None
    manual: float | None
    extra: float
    from_earlier_work: bool  # given by hand to a submission that has since been replaced
    # What the marker saw beside the box.
    auto_when_given: float | None
    out_of_when_given: float

    @property
    def is_by_hand(self) -> bool:
        return self.manual is not None or bool(self.extra)

    @property
    def is_on_other_scale(self) -> bool:
        return bool(self.manual) and self.out_of_when_given != self.out_of

    @property
    def is_overtaken(self) -> bool:
        """Whether the automatic score has since risen above the mark by hand."""
        if self.manual is None or self.auto is None:
            return False
        share_then = (self.auto_when_given or 0) / (self.out_of_when_given or 1)
        has_risen = self.auto / (self.out_of or 1) > share_then + _ROUNDING
        return has_risen and self.auto > self.manual


@dataclass(frozen=True)
class Comment:
    text: str
    from_earlier_work: bool


@dataclass(frozen=True)
class Entered:
    """What the gradebook holds for one submission. The mappings are by cell id."""

    marks: dict[str, Mark] = field(default_factory=dict)
    comments: dict[str, Comment] = field(default_factory=dict)
    flagged: bool = False


def granted_extensions(db: Database, assignment: str) -> dict[str, timedelta]:
    """Those given in nbgrader, by student."""
    return {
        row["student_id"]: until - _EPOCH
        for found in db.rows("assignment", name=assignment)
        for row in db.rows("submitted_assignment", assignment_id=found["id"])
        if (until := from_stored(row["extension"])) and until != _EPOCH
    }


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
        self.points_before = {row["id"]: row["max_score"] for row in db.rows("grade_cells")}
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
        # By cell, what was so at the last entry, and at the time of any mark that is in doubt.
        notes = self.db.recall(f"seen/{notebook['id']}") or {}
        entered = Entered(flagged=bool(notebook["flagged"]))
        for name in self.points:
            seen = notes.setdefault(name, {})
            self._enter_cell(name, notebook["id"], auto, is_new_work, seen, entered)
        self.db.remember(f"seen/{notebook['id']}", notes)
        return entered

    def _enter_cell(
        self,
        name: str,
        notebook: str,
        auto: Mapping[str, float] | None,
        is_new_work: bool,
        seen: Row,
        entered: Entered,
    ) -> None:
        """Whatever is in doubt needs a manual grade, until formgrader changes or resolves it."""
        row = self._row("grade", name, notebook, needs_manual_grade=False)
        is_unresolved, out_of = bool(row["needs_manual_grade"]), self.points[name]
        score = auto.get(name) if auto else None
        kept = row["auto_score"] if auto is None else score

        before = seen.get("out_of", self.points_before.get(row["cell_id"], out_of))
        given = (is_unresolved and seen.get("given")) or (row["auto_score"], before)
        mark = Mark(out_of, kept, row["manual_score"], row["extra_credit"] or 0.0, False, *given)
        if mark.is_by_hand:
            is_old = is_new_work or bool(is_unresolved and self.db.recall(f"old/{row['id']}"))
            self.db.remember(f"old/{row['id']}", is_old)
            mark = replace(mark, from_earlier_work=is_old)
        entered.marks[name] = replace(mark, auto=score)

        answer, old_text = name.replace("check-", "answer-", 1), None
        if text := self._row("comment", answer, notebook)["manual_comment"]:
            if is_new_work or (is_unresolved and seen.get("old_comment") == text):
                old_text = text
            entered.comments[answer] = Comment(text, old_text is not None)

        has_moved = mark.is_overtaken or mark.is_on_other_scale
        seen.update(out_of=out_of, given=given if has_moved else None, old_comment=old_text)
        is_open = mark.manual is None and score is None
        needs_person = is_open or has_moved or mark.from_earlier_work or old_text is not None
        self.db.update("grade", row, auto_score=kept, needs_manual_grade=needs_person)

    def set_penalty(self, student: str, points: float) -> None:
        notebook = self._submission(student)[1]
        self.db.update("submitted_notebook", notebook, late_submission_penalty=points or None)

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
