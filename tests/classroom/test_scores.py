"""What a graded class exports as things change. Nothing here needs grading again."""

import shutil
from datetime import datetime, timedelta

import nbformat
import pytest

from collatelab.core.errors import UserError
from support.classes import (
    LESSON,
    ONE_TOO_MANY,
    change,
    exported,
    gradebook,
    hand_in,
    is_intact,
    mark,
    page,
    run,
    scores,
    unhighlighted,
)
from support.notebooks import cell


def test_a_submission_with_no_score_is_blank_and_says_why(graded):
    change(graded, nothing_sent="zero")
    rows, printed = exported(graded)
    assert (rows["s04"]["status"], rows["s04"]["score"]) == ("unreadable", "")
    assert "PDF" in rows["s04"]["notes"] and "No score for s04" in printed
    assert (rows["s05"]["status"], rows["s05"]["score"]) == ("missing", "0")


def test_names_read_back_and_stay_text(graded):
    rows, _ = exported(graded)
    assert rows["s01"]["name"] == "Ann Ng, Jr."
    assert rows["s02"]["name"].startswith("'=1+1")
    assert rows["s03"]["name"] == "Zoë Three"


def test_a_changed_submission_is_not_exported_and_keeps_its_files_until_it_is_graded(graded):
    hand_in(graded, "s01", {f"{LESSON}.ipynb": "{"})
    rows, printed = exported(graded)
    assert (rows["s01"]["status"], rows["s01"]["score"], rows["s03"]["score"]) == ("stale", "", "8")
    assert "No score for s01 (stale)" in printed
    assert "10 of 10 points" in page(graded, "s01").read_text(encoding="utf-8")
    printed = run("grade", graded)
    assert "No score for s01 (unreadable)" in printed and "s01: 10 to no score." in printed
    assert "Not graded" in page(graded, "s01").read_text(encoding="utf-8")
    with gradebook(graded) as book:
        assert book.find_grade("check-pad_batch", LESSON, LESSON, "s01").auto_score is None
    assert scores(graded)["s01"] == ""


def test_a_withdrawn_submission_loses_its_score(graded):
    shutil.rmtree(graded / "submitted" / "s01")
    assert exported(graded)[0]["s01"]["status"] == "missing"
    assert not page(graded, "s01").exists()
    with gradebook(graded) as book:
        assert book.find_submission(LESSON, "s01").score == 0


def test_a_new_seed_makes_every_score_stale(graded):
    change(graded, seed=1)
    assert set(scores(graded).values()) == {""}
    assert "Feedback pages: 1." in run("return", graded, LESSON)  # the PDF's, which no seed alters


def test_lateness_is_worked_out_afresh(graded):
    change(graded, percent_per_day=10)
    assert (scores(graded)["s01"], scores(graded)["s03"]) == ("10", "6.4")
    assert "20% of the points earned" in page(graded, "s03").read_text(encoding="utf-8")
    with gradebook(graded) as book:
        assert book.find_submission(LESSON, "s03").late_submission_penalty == 1.6

    change(graded, extensions__s03="2020-03-03")
    assert scores(graded)["s03"] == "7.2"
    change(graded, extensions__s03="2020-03-04", due="2020-03-04")
    assert scores(graded)["s03"] == "8"
    with gradebook(graded) as book:
        assert book.find_submission(LESSON, "s03").late_submission_penalty == 0
    change(graded, handed_in__s01="2020-03-05 08:00")
    assert scores(graded)["s01"] == "9"


def test_an_extension_for_nobody_is_an_error(graded):
    change(graded, extensions__s3="2020-03-05")
    with pytest.raises(UserError, match=r"line \d+: .*s3 names no students. Use s03"):
        exported(graded)


def test_nbgraders_extension_counts_and_its_due_date_is_pointed_out(graded):
    change(graded, flat_percent=50)
    with gradebook(graded) as book:
        book.find_submission(LESSON, "s03").extension = timedelta(days=2)
        book.find_assignment(LESSON).duedate = datetime(2021, 1, 1)
    rows, printed = exported(graded)
    assert rows["s03"]["score"] == "8"
    assert "The due date was changed in nbgrader" in printed


def test_a_deadline_is_local_and_is_shown_with_its_zone(graded):
    # 02:00 UTC on the 4th is 21:00 on the 3rd in New York.
    change(graded, time_zone="America/New_York", due="2020-03-03 24:00", flat_percent=50)
    assert "due 2020-03-04 00:00 EST (America/New_York)" in run("grade", graded)
    assert scores(graded)["s03"] == "8"
    with gradebook(graded) as book:
        assert book.find_assignment(LESSON).duedate == datetime(2020, 3, 4, 5)


def test_the_written_question_can_be_switched_on_after_grading(graded):
    change(graded, question_points=4)
    rows, printed = exported(graded)
    assert [rows["s01"][name] for name in ("score", "max_score", "written")] == ["10", "14", ""]
    assert rows["s03"]["written"] == "0"  # left blank
    assert "still to be marked, and so far worth nothing (1): s01." in printed

    mark(graded, "s01", "question", 3)
    rows, printed = exported(graded)
    assert rows["s01"]["score"] == "13" and "still to be marked" not in printed

    change(graded, question_points=0)
    assert scores(graded)["s01"] == "10"
    with gradebook(graded) as book:
        submission = book.find_submission(LESSON, "s01")
        assert (submission.score, submission.max_score) == (10, 10)
    change(graded, question_points=2)
    rows, printed = exported(graded)
    assert rows["s01"]["score"] == "13" and "the written answer is 3 of 2" in printed
    assert is_intact(graded)


def test_an_unreadable_submission_can_be_marked_by_hand(graded):
    for name in ("pad_batch", "lengths_to_mask", "text_collate"):
        mark(graded, "s04", f"check-{name}", 2)
    assert scores(graded)["s04"] == ""
    mark(graded, "s04", "check-masked_mean", 0)
    assert scores(graded)["s04"] == "6"

    hand_in(graded, "s04", {"work.pdf": b"%PDF-1.7\nanother"})
    run("grade", graded)
    assert scores(graded)["s04"] == ""


def test_a_marker_sees_the_code_and_verdict_of_a_wrong_answer(graded):
    notebook = nbformat.read(graded / "autograded" / "s02" / LESSON / f"{LESSON}.ipynb", 4)
    assert ONE_TOO_MANY in cell(notebook, "answer-lengths_to_mask").source
    assert "one-too-many" in cell(notebook, "check-lengths_to_mask").outputs[0].data["text/html"]


def test_report(graded):
    run("report", graded)
    text = (graded / "report.html").read_text(encoding="utf-8")
    assert "3 graded, 1 without a score, 1 not handed in." in text
    assert "1 student: one-too-many" in text and "&lt;= lengths[:, None]" in unhighlighted(text)
    assert "67% (2)" in text and "100% (3)" in text
    assert "It is a PDF" in text
    assert "<script" not in text and "http" not in text.replace("http-equiv", "")


def test_no_output_may_replace_part_of_the_class(graded):
    with pytest.raises(UserError, match="part of the class"):
        run("export", graded, LESSON, "--out", graded / "roster.csv")


def test_damaged_stores(graded):
    record = graded / "records" / LESSON / "results" / "s01.json"
    record.write_bytes(b"{")
    assert exported(graded)[0]["s01"]["status"] == "ungraded"
    record.write_bytes(b'{"format": 99}')
    with pytest.raises(UserError, match="later Collate Lab"):
        exported(graded)
    record.unlink()

    (graded / "gradebook.db").write_bytes(b"not a database" * 100)
    with pytest.raises(UserError, match="Restore it from a backup"):
        exported(graded)
    (graded / "gradebook.db").unlink()
    assert scores(graded)["s03"] == "8"
