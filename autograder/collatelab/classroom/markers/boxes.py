"""The gradebook's box for one mark or comment, filled as formgrader fills it."""

from typing import Literal

from collatelab.classroom.database import Database
from collatelab.classroom.scoring import Part

Kind = Literal["mark", "comment"]
Value = float | str | None  # None when the box is empty

_FIND = """
    SELECT box.* FROM {table} box
    JOIN base_cell cell ON cell.id = box.cell_id
    JOIN submitted_notebook notebook ON notebook.id = box.notebook_id
    JOIN submitted_assignment submission ON submission.id = notebook.assignment_id
    JOIN assignment ON assignment.id = submission.assignment_id
    WHERE assignment.name = ? AND submission.student_id = ? AND cell.name = ?
"""


class Box:
    def __init__(self, db: Database, kind: Kind, assignment: str, student: str, part: Part) -> None:
        self.db, self.kind = db, kind
        table, cell = ("grade", part.mark_cell) if kind == "mark" else (kind, part.answer_cell)
        self.row = dict(db.run(_FIND.format(table=table), [assignment, student, cell]).fetchone())

    def read(self) -> Value:
        if self.kind == "comment":
            return (self.row["manual_comment"] or "").strip() or None
        mark: float | None = self.row["manual_score"]
        return mark

    def write(self, value: Value) -> None:
        if self.kind == "comment":
            self.db.update("comment", self.row, manual_comment=value)
        else:
            self.db.update("grade", self.row, manual_score=value, needs_manual_grade=False)
