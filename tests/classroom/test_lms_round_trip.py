"""From init to export and return, for each LMS."""

import zipfile

import pytest

from support.classes import LESSON, as_bytes, change, read_csv, run, worth
from support.handins import write_files, zip_bytes

PDF = b"%PDF-1.7\n"


def work(points):
    return as_bytes(worth(points))


def round_trip(tmp_path, export, members, *, collect=(), column=(), **settings):
    write_files(tmp_path, {"export.csv": export, "download.zip": zip_bytes(members)})
    folder, given = tmp_path / "class", tmp_path / "export.csv"
    before = given.read_bytes(), (tmp_path / "download.zip").read_bytes()
    run("init", folder, "--lesson", "padding", "--roster", given, "--time-zone", "America/New_York")
    change(folder, due="2020-03-02 23:59", nothing_sent="zero", **settings)
    printed = run("collect", folder, "4", tmp_path / "download.zip", *collect)
    run("grade", folder)
    printed += run(
        "export", folder, "4", "--out", tmp_path / "filled.csv", "--into", given, *column
    )
    run("return", folder, "4")
    assert (given.read_bytes(), (tmp_path / "download.zip").read_bytes()) == before
    with zipfile.ZipFile(folder / f"{LESSON}-feedback.zip") as packed:
        return printed, {name: packed.read(name).decode() for name in packed.namelist()}


def column_of(tmp_path, key, column):
    return {who: row[column] for who, row in read_csv(tmp_path / "filled.csv", key).items()}


def test_canvas(tmp_path):
    export = (
        "Student,ID,SIS User ID,SIS Login ID,Section,Lab 1 (71),Lab 2 (72)\n"
        "    Points Possible,,,,,10.00,50.00\n"
        '"Same, Name",11,001,s01,A,7.00,\n'
        '"Same, Name",12,002,s02,A,6.00,\n'
        '"Late, Is",13,003,s03,A,5.00,\n'
        '"Pdf, Sent",14,004,s04,A,4.00,\n'
        '"Nothing, Sent",15,005,s05,A,3.00,\n'
    )
    members = {
        "samename_11_901_lab (1).ipynb": work(10),
        "samename_12_902_lab.ipynb": work(3),
        "lateis_LATE_13_903_lab-1.ipynb": work(5),
        "pdfsent_14_904_lab.pdf": PDF,
        "stranger_99_905_lab.ipynb": work(8),
    }
    printed, pages = round_trip(
        tmp_path, export, members, column=["--column", "Lab 2"], flat_percent=20
    )
    filled = column_of(tmp_path, "SIS Login ID", "Lab 2 (72)")
    assert filled == {
        "": "50.00",
        "s01": "50.00",
        "s02": "15.00",
        "s03": "20.00",
        "s04": "",
        "s05": "0.00",
    }
    assert column_of(tmp_path, "SIS User ID", "Lab 1 (71)")["002"] == "6.00"
    assert "Unmatched: stranger_99_905_lab.ipynb" in printed
    assert "No score for s04 (unreadable)" in printed
    assert "Sent nothing, so 0 (1): s05" in printed
    assert "3 of 10 points</p>" in pages["samename_12_902_feedback.ipynb"]
    assert "4 of 10 points</p>" in pages["lateis_LATE_13_903_feedback.ipynb"]


def test_moodle(tmp_path):
    row = 'Participant {},{},s0{}@example.edu,{},,20.00,Yes,"{}",-\n'.format
    export = (
        "\ufeffIdentifier,Full name,Email address,Status,Grade,Maximum Grade,Grade can be changed,"
        "Last modified (submission),Last modified (grade)\n"
        + row(52, "Same Name", 1, "Submitted for grading", "Monday, 2 March 2020, 11:59 PM")
        + row(51, "Same Name", 2, "Submitted for grading", "Monday, 2 March 2020, 9:00 PM")
        + row(53, "Is Late", 3, "Submitted for grading", "Wednesday, 4 March 2020, 1:00 AM")
        + row(54, "Lost File", 4, "Submitted for grading", "Monday, 2 March 2020, 9:00 PM")
        + row(55, "Sent Nothing", 5, "No submission", "-")
    )
    members = {
        "Same Name_52_assignsubmission_file/lab.ipynb": work(10),
        "Same Name_51_assignsubmission_file/lab.zip": zip_bytes({"lab/lab.ipynb": work(3)}),
        "Is Late_53_assignsubmission_file/lab.ipynb": work(5),
    }
    worksheet = ["--worksheet", tmp_path / "export.csv"]
    printed, pages = round_trip(tmp_path, export, members, collect=worksheet, percent_per_day=10)
    filled = column_of(tmp_path, "Identifier", "Grade")
    assert list(filled.values()) == ["20.00", "6.00", "8.00", "", "0.00"]
    assert "No score for s04 (ambiguous)" in printed
    assert "3 of 10 points</p>" in pages["Same Name_51_assignsubmission_file_/feedback.html"]


def test_blackboard(tmp_path):
    heading = "Lab 2 [Total Pts: 100 Score] |72"
    export = f'"Last Name","First Name","Username","Student ID","{heading}"\n' + "".join(
        f'"Student","Number {n}","s0{n}","00{n}","{"Needs Grading" if n < 4 else ""}"\n'
        for n in range(1, 5)
    )
    members = {}
    for student, day, hour, content in [
        ("s01", 1, 9, work(10)),
        ("s01", 2, 9, work(8)),
        ("s02", 3, 9, work(10)),
        ("s03", 2, 9, work(10)[:2000]),
    ]:
        stem = f"Lab 2_{student}_attempt_2020-03-0{day}-0{hour}-00-00"
        members[f"{stem}_lab.ipynb"] = content
        members[f"{stem}.txt"] = (
            f"Name: Number Student ({student})\nAssignment: Lab 2\n"
            f"Date Submitted: March {day}, 2020 {hour}:00:00 AM EST\n"
        )
    printed, pages = round_trip(tmp_path, export, members, percent_per_day=25)
    filled = column_of(tmp_path, "Username", heading)
    assert filled == {"s01": "80.00", "s02": "75.00", "s03": "Needs Grading", "s04": "0.00"}
    assert "s01: This is the latest of 2 attempts." in printed
    assert sorted(pages) == ["s01.html", "s02.html", "s03.html"]
    assert "Not graded" in pages["s03.html"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("system", "export", "key", "column"),
    [
        ("canvas", "canvas_gradebook.csv", "SIS Login ID", "Lab 2: Padding, Collation (90002)"),
        ("moodle", "moodle_worksheet.csv", "Email address", "Grade"),
        (
            "blackboard",
            "blackboard_gradebook.csv",
            "Username",
            "Lab_2 Padding [Total Pts: 100 Score] |310002",
        ),
    ],
)
def test_sample_downloads(tmp_path, shared, system, export, key, column):
    # Each student's file is known by a part of its name in every system.
    owners = {
        "student1": (10, "_4101_", "_52001_", "_student1_"),
        "toexample": (8, "_4103_", "_52003_", "_toexample_attempt_2026-03-03"),
        "zexample": (5, "_4104_", "_52004_", "_zexample_"),
        "xuesheng5": (3, "_4105_", "_52005_", "_xuesheng5_"),
        "sformula": (2, "_4106_", "_52006_", "_sformula_"),
    }
    members = {}
    listing = shared / "lms" / f"{system}_zip_members.txt"
    for name in listing.read_text(encoding="utf-8").splitlines():
        points = next((p for p, *marks in owners.values() if any(m in name for m in marks)), 0)
        members[name] = work(points) if name.endswith(".ipynb") else b"x = 1\n"
    worksheet = ["--worksheet", tmp_path / "export.csv"] if system == "moodle" else []
    content = (shared / "lms" / export).read_bytes()
    round_trip(tmp_path, content, members, collect=worksheet, column=["--column", column])
    filled = {who.partition("@")[0]: v for who, v in column_of(tmp_path, key, column).items()}
    assert {who: float(filled[who]) for who in owners} == {w: 10 * o[0] for w, o in owners.items()}
    assert filled["student1b"] in ("", "Needs Grading")
    assert filled["student2"] == filled["s_sample7"] == "0.00"
