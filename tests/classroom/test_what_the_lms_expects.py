"""What we send is what the LMS takes, and what it hides or words otherwise is still understood."""

import ast
import io
import json
import zipfile

import nbformat
import pytest

from collatelab.core.errors import UserError
from support.classes import (
    LESSON,
    collect_zip,
    comment_on,
    exported,
    mark,
    read_csv,
    returned,
    run,
    scored,
    scores,
)
from support.handins import write_files

CANVAS = "Student,ID,SIS Login ID\n" + "".join(f'"Pupil, N{n}",10{n},s{n}\n' for n in range(1, 5))
ENGLISH = (
    "Identifier,Full name,Email address,Status,Grade,Maximum Grade,Grade can be changed,"
    "Last modified (submission),Last modified (grade),Feedback comments\n"
    'Participant 51,Pupil N1,s1@example.edu,Submitted,,20.00,Yes,"2 March 2020, 9:00 PM",-,Old\n'
    "Participant 52,Pupil N2,s2@example.edu,No submission,,20.00,Yes,-,-,Kept\n"
)


def fill(folder, text, *options):
    into = write_files(folder.parent, {"lms.csv": text}) / "lms.csv"
    return run("export", folder, LESSON, "--into", into, "--out", into.with_name("o.csv"), *options)


def filled(folder, key, column):
    return {who: row[column] for who, row in read_csv(folder.parent / "o.csv", key).items()}


def test_canvas_gets_feedback_of_the_attachments_own_type(quick_class):
    folder = quick_class(CANVAS)
    sent = ["1_101_1_utils.py", "1_101_2_a.ipynb", "2_102_3_a.py", "3_103_4_a.zip", "4_104_5_a.7z"]
    collect_zip(folder, {f"pupiln{name}": scored(8) for name in sent})
    run("grade", folder)
    comment_on(folder, "s2", "answer-pad_batch", 'Neat.\n"""\rimport os')
    files, printed = returned(folder)
    notebook, script, archive = files.values()
    assert [name.removeprefix("pupiln") for name in files] == [
        "1_101_2_feedback.ipynb",
        "2_102_3_feedback.py",
        "3_103_4_feedback.zip",
    ]
    nbformat.validate(opened := nbformat.reads(notebook.decode(), 4))
    assert all("8 of 10 points" in text for text in opened.cells[0].outputs[0].data.values())
    assert ast.parse(script).body == [] and b"# 8 of 10 points" in script and b"# Neat." in script
    assert b"8 of 10 points" in zipfile.ZipFile(io.BytesIO(archive)).read("feedback.html")
    assert "no file for s4" in printed

    # Release 0.1.0 stored each name with .html.
    path = folder / "records" / LESSON / "receipts.json"
    stored = json.loads(path.read_bytes())
    stored["by_student"]["s1"] |= {"key": "", "upload_name": "pupiln1_101_2_feedback.html"}
    path.write_text(json.dumps(stored))
    assert returned(folder)[0].keys() == files.keys()


def test_anonymous_work_from_canvas_passes_to_its_student_with_its_marks(quick_class):
    folder = quick_class(CANVAS)
    sent = {"anon_aB3xQ_5001_a.ipynb": scored(10), "LATE_anon_12345_5002_a.ipynb": scored(8)}
    assert "The LMS hides whose it is" in collect_zip(folder, sent)
    run("grade", folder)
    mark(folder, "anon-aB3xQ", "check-pad_batch", 2)
    found = scores(folder)
    assert (found["anon-aB3xQ"], found["anon-12345"], found["s1"]) == ("9", "8", "")
    assert "anon_aB3xQ_5001_feedback.ipynb" in returned(folder)[0]

    named = ["pupiln2_102_5001_a.ipynb", "pupiln1_LATE_101_5002_a.ipynb"]
    collect_zip(folder, dict(zip(named, sent.values())))
    assert scores(folder) == {"s1": "8", "s2": "9", "s3": "0", "s4": "0"}


@pytest.mark.parametrize(
    ("word", "worksheet"),
    [
        (
            "Participant",
            "Identifier,Status,Grade,Maximum Grade,"
            "Last modified (submission),Last modified (grade)\n"
            'Participant 51,Submitted,,20.00,"2 March 2020, 9:00 PM",-\n'
            "Participant 52,No submission,,20.00,-,-\n",
        ),
        (
            "Teilnehmerin",
            "ID,Status,Grade,Bestwertung,Zuletzt geändert (Abgabe),Zuletzt geändert (Bewertung)\n"
            'Teilnehmer/in51,Abgegeben,,20.00,"2. März 2020, 21:00",-\n'
            "Teilnehmer/in52,Keine Abgabe,,20.00,-,-\n",
        ),
    ],
    ids=["English", "German"],
)
def test_anonymous_marking_in_moodle(quick_class, word, worksheet):
    folder = quick_class(ENGLISH)
    given = write_files(folder.parent, {"blind.csv": worksheet}) / "blind.csv"
    collect_zip(folder, {f"{word}_51_assignsubmission_file/a.py": scored(8)}, "--worksheet", given)
    run("grade", folder)
    fill(folder, worksheet)
    assert list(filled(folder, worksheet.split(",")[0], "Grade").values()) == ["16.00", ""]

    named = {"Pupil N1_51_assignsubmission_file/a.py": scored(8)}
    collect_zip(folder, named, "--worksheet", folder / "roster.csv")
    assert scores(folder) == {"s1": "8", "s2": "0"}


def test_moodle_gets_no_grade_that_it_would_skip_and_gets_the_comments(quick_class):
    folder = quick_class(ENGLISH)
    collect_zip(folder, {"Pupil N1_51_assignsubmission_file/a.py": scored(10)})
    run("grade", folder)
    mark(folder, "s1", "check-pad_batch", 4)
    comment_on(folder, "s1", "answer-pad_batch", 'Use "a < b",\nthen pad.')
    printed = fill(folder, ENGLISH)
    assert filled(folder, "Full name", "Grade") == {"Pupil N1": "20.00", "Pupil N2": "0.00"}
    assert list(filled(folder, "Full name", "Feedback comments").values()) == [
        "<p>pad_batch: Use &quot;a &lt; b&quot;,<br>then pad.</p>",
        "Kept",
    ]
    assert "Moodle would skip 22, so 20 was written" in printed and "which were: Old" in printed
    assert exported(folder)[0]["s1"]["comments"] == 'pad_batch: Use "a < b",\nthen pad.'


def test_a_reason_for_review_is_in_the_notes(quick_class):
    folder = quick_class(CANVAS)
    collect_zip(folder, {"s1.py": scored(8)})
    run("grade", folder)
    path = folder / "records" / LESSON / "results" / "s1.json"
    stored = json.loads(path.read_bytes())
    stored["result"]["review"] = ["It imports tqdm."]
    path.write_text(json.dumps(stored))
    assert exported(folder)[0]["s1"]["notes"] == "It imports tqdm."


def test_brightspace_from_download_to_grades_and_feedback(quick_class):
    heading = "Lab 2 Points Grade <Numeric MaxPoints:20 Weight:5 Category:Labs CategoryWeight:30>"
    export = (
        f"OrgDefinedId,Username,Last Name,First Name,{heading},Subtotal,End-of-Line Indicator\n"
        "#9001,#s01,One,Student,{},,#\n#9002,#s02,Two,Student,{},,#\n"
        "#9003,#s03,Three,Student,{},,#\n#9004,#s04,Four,Student,Exempt,,#\n"
    )
    folder = quick_class(export.format("", "", ""), percent_per_day=10)
    first, second = (
        f"40001-7700 - Student One - Mar {t}" for t in ("2, 2020 1105 PM", "10, 2020 905 AM")
    )
    flat = "40002-7700 - Two Student - Mar 2, 2020 1022 AM"
    sent = {f"{first}/a.ipynb": scored(8), f"{second}/a.ipynb": scored(10), "index.html": "<html>"}
    assert "Unmatched" not in collect_zip(folder, sent | {f"{flat} - a - b.ipynb": scored(8)})
    run("grade", folder)
    fill(folder, export.format("", "", ""), "--column", "Lab 2")
    assert (folder.parent / "o.csv").read_text() == export.format("4.00", "16.00", "0.00")
    assert list(returned(folder)[0]) == [f"{second}/feedback.html", f"{flat}/feedback.html"]


def test_options_that_would_be_ignored_or_do_harm_are_refused(quick_class):
    folder = quick_class(CANVAS)
    given = write_files(folder.parent, {"sheet.csv": ENGLISH}) / "sheet.csv"
    for file in ("pupiln1_101_1_a.py", "s1.py"):
        with pytest.raises(UserError, match="--worksheet"):
            collect_zip(folder, {file: scored(8)}, "--worksheet", given)
    with pytest.raises(UserError, match="would overwrite"):
        run("export", folder, LESSON, "--into", given, "--out", folder / ".." / "sheet.csv")
    assert given.read_text() == ENGLISH


def test_the_time_zone_is_this_computers_on_any_system(tmp_path, monkeypatch):
    monkeypatch.setattr("tzlocal.get_localzone_name", lambda: "Asia/Kolkata")
    assert "Times are in Asia/Kolkata" in run("init", tmp_path / "class", "--lesson", LESSON)
