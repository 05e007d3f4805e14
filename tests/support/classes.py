"""Small classes, and the commands that an instructor runs on them."""

import contextlib
import csv
import io
import json
import re
import sqlite3
import subprocess
import sys
import zipfile

from collatelab.cli import app
from support.handins import write_files, zip_bytes
from support.notebooks import answered, cell, untouched

LESSON = "04_padding"
STARTERS = {
    name: cell(untouched(), f"answer-{name}").source
    for name in ("pad_batch", "lengths_to_mask", "text_collate", "masked_mean")
}
ONE_TOO_MANY = """\
def lengths_to_mask(lengths, max_len=None):
    width = int(lengths.max()) if max_len is None else max_len
    return torch.arange(width) <= lengths[:, None]
"""


def worth(points):
    """A notebook with some exercises solved and the rest untouched, which earns these points."""
    solved = {10: list(STARTERS), 8: list(STARTERS)[:3], 5: list(STARTERS)[:2], 3: ["pad_batch"]}
    solved |= {2: ["lengths_to_mask"], 0: []}
    return answered(**{name: text for name, text in STARTERS.items() if name not in solved[points]})


def scored(points, whose=""):
    """Work for the `quick_class` fixture."""
    return f"# worth {points} {whose}\n"


def as_bytes(notebook):
    return json.dumps(notebook).encode()


def run(*arguments):
    """`collatelab class ...` in this process. Returns what it printed; a UserError is raised."""
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed):
        code = app(["class", *map(str, arguments)], standalone_mode=False)
    assert not code, printed.getvalue()
    return printed.getvalue()


def nbgrader(folder, *arguments, fails=False):
    command = [sys.executable, "-m", "nbgrader", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    assert bool(done.returncode) == fails, done.stderr
    return done.stderr


def new_class(folder, students=("s01", "s02", "s03")):
    roster = write_files(folder, {"people.csv": "\n".join(["id", *students])}) / "people.csv"
    run("init", folder / "class", "--lesson", LESSON, "--roster", roster, "--time-zone", "UTC")
    return folder / "class"


def change(folder, **settings):
    """Set lines of class.toml, commented out or not. Others go under the last assignment."""
    path = folder / "class.toml"
    text = path.read_text(encoding="utf-8")
    for name, value in settings.items():
        name = name.replace("__", ".")
        line = f"{name} = {json.dumps(value)}"
        text, found = re.subn(rf"(?m)^(# )?{re.escape(name)} = .*", lambda _, new=line: new, text)
        text += "" if found else f"{line}\n"
    path.write_text(text, encoding="utf-8")


def hand_in(folder, student, files, time=None):
    """Straight into submitted/, as `nbgrader collect` puts it."""
    stamp = {"timestamp.txt": f"{time} UTC"} if time else {}
    return write_files(folder / "submitted" / student / LESSON, files | stamp)


def collect_zip(folder, files, *options, name="download.zip"):
    source = write_files(folder.parent, {name: zip_bytes(files)}) / name
    return run("collect", folder, LESSON, source, *options)


def returned(folder):
    """The feedback zip's files, and what the command printed."""
    printed = run("return", folder, LESSON)
    with zipfile.ZipFile(folder / f"{LESSON}-feedback.zip") as packed:
        return {name: packed.read(name) for name in packed.namelist()}, printed


def read_csv(path, key):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row[key]: row for row in csv.DictReader(file)}


def exported(folder):
    """The plain export by student, and what the command printed."""
    printed = run("export", folder, LESSON, "--out", folder.parent / "grades.csv")
    return read_csv(folder.parent / "grades.csv", "student"), printed


def scores(folder):
    return {student: row["score"] for student, row in exported(folder)[0].items()}


def page(folder, student):
    return folder / "feedback" / student / LESSON / f"{LESSON}.html"


def unhighlighted(html):
    return re.sub(r'<span style="color: [^"]*">([^<]*)</span>', r"\1", html)


@contextlib.contextmanager
def gradebook(folder):
    """nbgrader's own view of the database."""
    from nbgrader.api import Gradebook

    with Gradebook(f"sqlite:///{folder / 'gradebook.db'}", "class") as book:
        yield book
        book.db.commit()


def mark(folder, student, cell_id, points):
    """What formgrader does when a score is typed in."""
    with gradebook(folder) as book:
        grade = book.find_grade(cell_id, LESSON, LESSON, student)
        grade.manual_score, grade.needs_manual_grade = points, False


def comment_on(folder, student, cell_id, text):
    with gradebook(folder) as book:
        book.find_comment(cell_id, LESSON, LESSON, student).manual_comment = text


def is_intact(folder):
    with contextlib.closing(sqlite3.connect(folder / "gradebook.db")) as db:
        broken_links = db.execute("PRAGMA foreign_key_check").fetchall()
        return db.execute("PRAGMA integrity_check").fetchone() == ("ok",) and not broken_links
