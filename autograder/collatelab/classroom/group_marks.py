"""A group's written answer is marked once, and each member can still be given a mark of their own.

The member who was marked first holds the group's mark. It is copied to each member whose own is
empty, or is still the copy that was last made. Comments on the answer go the same way.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from collatelab.classroom.database import Database, Row
from collatelab.classroom.hand_ins import HandIn

_TYPED = {"grade": ("GradeCell", "manual_score"), "comment": ("SolutionCell", "manual_comment")}


def share_written_marks(db: Database, assignment: str, hand_ins: Mapping[str, HandIn]) -> None:
    teams = defaultdict(list)
    for hand_in in hand_ins.values():
        if hand_in.group:
            teams[hand_in.group, hand_in.inputs.submission].append(hand_in)
    for members in teams.values():
        for question in members[0].assignment.questions:
            for table, (kind, column) in _TYPED.items():
                rows = [
                    row
                    for member in members
                    for row in _rows(db, table, assignment, member.student, question.id, kind)
                ]
                _share(db, table, column, rows)


def _rows(
    db: Database, table: str, assignment: str, student: str, cell: str, kind: str
) -> list[Row]:
    found = db.run(
        f"""SELECT typed.* FROM {table} AS typed
        JOIN base_cell ON base_cell.id = typed.cell_id
        JOIN submitted_notebook AS notebook ON notebook.id = typed.notebook_id
        JOIN submitted_assignment AS work ON work.id = notebook.assignment_id
        WHERE work.assignment_id = ? AND work.student_id = ? AND name = ? AND type = ?""",
        [assignment, student, cell, kind],
    )
    return [dict(row) for row in found]


def _share(db: Database, table: str, column: str, rows: Sequence[Row]) -> None:
    copies = {row["id"]: db.recall(f"shared/{row['id']}") or {} for row in rows}
    own = [row for row in rows if row[column] not in (None, "", copies[row["id"]].get("value"))]
    holders = {copy.get("from") for copy in copies.values()}
    source = next((row for row in rows if row["id"] in holders), None)
    if source is None and len({row[column] for row in own}) == 1:
        source = own[0]
    if source is None:
        return
    shared = {name: source[name] for name in (column, "needs_manual_grade") if name in source}
    for row in rows:
        if row is not source and row not in own:
            db.update(table, row, **shared)
            copy = {"from": source["id"], "value": source[column]}
            db.remember(f"shared/{row['id']}", None if source[column] in (None, "") else copy)
