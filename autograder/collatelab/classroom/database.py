"""nbgrader's SQLite gradebook, through plain SQL.

nbgrader's own API takes seconds to import and commits once for each cell. Here a whole class is
one transaction, and a row that is already right is not written.
"""

import contextlib
import json
import os
import sqlite3
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from collatelab.core.errors import UserError

Row = dict[str, Any]


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.run = connection.execute

    def rows(self, table: str, **where: object) -> list[Row]:
        tests = " AND ".join(f"{column} = ?" for column in where) or "1"
        found = self.run(f"SELECT * FROM {table} WHERE {tests}", [*where.values()])
        return [dict(row) for row in found]

    def ensure(self, table: str, where: Row, new: Row | None = None, **values: object) -> Row:
        """The row that fits `where`, holding `values`. `new` is used only if it must be added."""
        if found := self.rows(table, **where):
            return self.update(table, found[0], **values)
        row = {"id": uuid.uuid4().hex, **where, **(new or {}), **values}
        places = ", ".join("?" * len(row))
        self.run(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({places})", [*row.values()])
        return self.rows(table, id=row["id"])[0]

    def update(self, table: str, row: Row, **values: object) -> Row:
        if changed := {column: value for column, value in values.items() if row[column] != value}:
            places = ", ".join(f"{column} = ?" for column in changed)
            self.run(f"UPDATE {table} SET {places} WHERE id = ?", [*changed.values(), row["id"]])
        return row | changed

    def delete(self, table: str, row_id: str) -> None:
        self.run(f"DELETE FROM {table} WHERE id = ?", [row_id])

    # A table of our own, for what must change in the same transaction as nbgrader's rows.

    def recall(self, key: str) -> Any:
        found = self.rows("collatelab_1", id=key)
        return json.loads(found[0]["value"]) if found else None

    def remember(self, key: str, value: object) -> None:
        self.ensure("collatelab_1", {"id": key}, value=json.dumps(value))


@contextlib.contextmanager
def transaction(path: Path) -> Iterator[Database]:
    """Either every change is made, or none is."""
    if not path.exists():
        create_gradebook(path)
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as opened:
            opened.row_factory = sqlite3.Row
            opened.execute("BEGIN IMMEDIATE")
            opened.execute("CREATE TABLE IF NOT EXISTS collatelab_1 (id TEXT PRIMARY KEY, value)")
            yield Database(opened)
            opened.execute("COMMIT")
    except sqlite3.DatabaseError as error:
        raise UserError(
            f"{path} could not be updated, and is as it was: {error}. {_advice(error)}"
        ) from error


def _advice(error: sqlite3.DatabaseError) -> str:
    keep = "Keep this file: it is the only copy of the marks and comments given by hand."
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
            return f"Make room on the disk, and run the command again. {keep}"
        case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
            return f"Check that you may write there, and that the disk has room. {keep}"
        case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
            return "Another program is writing to it. Close that, and run the command again."
        case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
            return (
                "It is damaged. Restore it from a backup, since it is the only copy of the marks "
                "and comments given by hand. With no backup, rename it and grade again, which "
                "restores all but those."
            )
    return f"If an older nbgrader made it, run `nbgrader db upgrade` in its folder. {keep}"


def create_gradebook(path: Path) -> None:
    """From nbgrader's own schema. Its `Gradebook` would need the alembic command on the PATH."""
    from alembic.script import ScriptDirectory
    from nbgrader.api import Base
    from nbgrader.dbutil import ALEMBIC_DIR
    from sqlalchemy import create_engine

    engine = create_engine("sqlite://")
    Base.metadata.create_all(engine)
    with engine.connect() as connection:
        memory = connection.connection.driver_connection
        assert memory is not None
        memory.execute("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL)")
        head = ScriptDirectory(ALEMBIC_DIR).get_current_head()
        memory.execute("INSERT INTO alembic_version VALUES (?)", [head])
        memory.commit()
        draft = path.with_name(f".{path.name}.part")
        draft.write_bytes(memory.serialize())
    engine.dispose()
    os.replace(draft, path)


def to_stored(moment: datetime | None) -> str | None:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f}" if moment else None


def from_stored(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text).replace(tzinfo=UTC) if text else None
