"""One class in the formats of all three systems, written from their source and manuals."""

import csv
import io
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from collatelab.classroom.lms import fill_column, read_roster, sort_download
from support.handins import zip_bytes

SAMPLES = Path(__file__).with_name("samples")
STUDENTS = [
    "s_sample7",
    "sformula",
    "student1",
    "student1b",
    "student2",
    "toexample",
    "xuesheng5",
    "zexample",
]
# The grade column, and the heading of the column that holds the login.
EXPORTS = {
    "canvas_gradebook.csv": ("Lab 2", "SIS Login ID"),
    "canvas_gradebook_semicolon.csv": ("Lab 2", "SIS Login ID"),
    "moodle_worksheet.csv": ("Grade", "Email address"),
    "blackboard_gradebook.csv": ("Lab 2", "Username"),
    "blackboard_gradebook_utf16.xls": ("Lab 2", "Username"),
}
LISTS = ["canvas_zip_members", "blackboard_zip_members"] + [
    f"moodle_zip_members{form}" for form in ("", "_flat", "_underscore")
]


@pytest.mark.parametrize("roster_file", EXPORTS)
@pytest.mark.parametrize("export", EXPORTS)
def test_any_roster_fills_any_export(roster_file, export):
    roster, path = read_roster(SAMPLES / roster_file), SAMPLES / export
    assert [student.id for student in roster] == STUDENTS
    column, login = EXPORTS[export]
    scores = {student: n + 0.25 for n, student in enumerate(STUDENTS)}
    filled = fill_column(path, column, roster, scores, 10)
    assert filled.without_row == filled.without_student == ()

    def rows(data):
        text = data.decode("utf-16" if "utf16" in export else "utf-8-sig")
        delimiter = "\t" if "utf16" in export else ";" if "semicolon" in export else ","
        return list(csv.DictReader(io.StringIO(text), delimiter=delimiter))

    expected = rows(path.read_bytes())
    for row in expected:
        if score := scores.get(row[login].partition("@")[0]):
            row[filled.column] = f"{score * 10:.2f}".replace(".", ".,"["semicolon" in export])
    assert rows(filled.content) == expected


@pytest.mark.parametrize("members", LISTS)
def test_each_download(tmp_path, members):
    folder, kind = SAMPLES, members.partition("_")[0]
    names = (folder / f"{members}.txt").read_text(encoding="utf-8").splitlines()
    files = {name: name.encode() for name in names}
    for name in names:
        if name.endswith("21-11-07.txt"):
            files[name] = (folder / "blackboard_receipt.txt").read_bytes()
    (tmp_path / "d.zip").write_bytes(zip_bytes(files))
    download = sort_download(
        tmp_path / "d.zip",
        read_roster(folder / "canvas_gradebook.csv"),
        zone=ZoneInfo("America/New_York"),
        worksheet=folder / "moodle_worksheet.csv" if kind == "moodle" else None,
    )
    attempts = download.attempts
    assert (download.kind, download.missing, download.uncertain) == (kind, ("student2",), ())
    assert [s for s, attempt in attempts.items() if attempt.text_only] == ["student1b"]
    assert list(attempts["student1"].read_files()[0]) == ["lab2.ipynb", "my_utils_2026_03.py"]
    assert list(attempts["zexample"].read_files()[0]) == ["lab2 (1).ipynb"]
    if kind == "canvas":
        assert [s for s, attempt in attempts.items() if attempt.late] == ["toexample"]
        assert ["test student" in found.cause for found in download.unmatched] == [True]
    else:
        late = attempts["toexample"].submitted.replace(second=0)
        assert (late, download.unmatched) == (datetime(2026, 3, 3, 7, 4, tzinfo=UTC), ())
