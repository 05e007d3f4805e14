"""Marks and comments by hand: every view has the same score, and what is in doubt is listed."""

import html
import re
import sqlite3
from dataclasses import replace

import pytest

from collatelab.classroom.database import transaction
from collatelab.classroom.folder import ClassFolder
from collatelab.classroom.publish import current_sheet
from collatelab.core.errors import UserError
from collatelab.report.markdown import markdown
from support.classes import LESSON, change, exported, gradebook, hand_in, mark, page, run, scores

MASK = "check-lengths_to_mask"  # s02's has the mistake one-too-many


def words_of(path):
    text = re.sub(r"(?s)<style.*?</style>|<[^>]*>", " ", path.read_text(encoding="utf-8"))
    return " ".join(html.unescape(text).split())


def comment(folder, student, cell_id, text):
    with gradebook(folder) as book:
        book.find_comment(cell_id, LESSON, LESSON, student).manual_comment = text


def resolve(folder, student, cell_id):
    with gradebook(folder) as book:
        book.find_grade(cell_id, LESSON, LESSON, student).needs_manual_grade = False


def notes(folder, student):
    return exported(folder)[0][student]["notes"]


def test_an_overrule_is_the_only_score_that_any_view_gives(graded):
    mark(graded, "s02", MASK, 1.7)
    row = exported(graded)[0]["s02"]
    assert (row["lengths_to_mask"], row["score"]) == ("1.7", "4.7")
    feedback = page(graded, "s02").read_text(encoding="utf-8")
    section = re.search(r'(?s)<section id="lengths_to_mask">.*?</section>', feedback)[0]
    assert set(re.findall(r"([\d.]+) of 2", section)) == {"1.7"}
    assert not re.search(r"\d+%\.", words_of(page(graded, "s02")))  # the band's share

    run("report", graded)
    report = words_of(graded / "report.html")
    assert "lengths_to_mask 67% (2) 1.9 of 2 1 " in report  # of 2, 2 and 1.7, and one by hand
    assert "lengths_to_mask: not right yet (1.7 of 2 points)" in report


def test_a_comment_is_markdown_beside_its_exercise(graded):
    comment(graded, "s02", "answer-lengths_to_mask", "Use `<`, **not** `<=`.")
    folder = ClassFolder.open(graded)
    row = current_sheet(folder, folder.settings_of(LESSON)).rows[1]
    assert row.comments == "lengths_to_mask: Use `<`, **not** `<=`."
    sections = page(graded, "s02").read_text(encoding="utf-8").split("<section ")
    [holder] = [each for each in sections if "<code>&lt;</code>, <strong>not</strong>" in each]
    assert holder.startswith('id="lengths_to_mask"')


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("<script>alert(1)</script>", "&lt;script&gt;alert(1)&lt;/script&gt;"),
        ("<img src=x onerror=alert(1)>", "&lt;img src=x onerror=alert(1)&gt;"),
        ("[a](javascript:alert(1))", "[a](javascript:alert(1))"),
        ("![a](plot.png)", '!<a href="plot.png">a</a>'),
        ("Define __len__ too", "Define __len__ too"),
        ("one\ntwo", "one<br />\ntwo"),
    ],
)
def test_a_comment_stays_text(typed, shown):
    assert markdown(typed) == f"<p>{shown}</p>\n"


def edit_result(folder, student, edit):
    opened = ClassFolder.open(folder)
    store = opened.results(opened.settings_of(LESSON))
    stored = store.get(student)
    store.put(student, replace(stored, result=edit(stored.result)))


def all_passed(result):
    passed = (replace(e, status="passed", score=e.max_score) for e in result.exercises)
    return replace(result, exercises=tuple(passed))


def test_a_mark_that_a_mended_test_has_overtaken_is_listed_until_it_is_resolved(graded):
    mark(graded, "s02", MASK, 1.5)
    mark(graded, "s01", MASK, 1)  # below the automatic score on purpose
    assert notes(graded, "s02") == notes(graded, "s01") == ""
    edit_result(graded, "s02", all_passed)
    for _ in range(2):
        assert notes(graded, "s02") == (
            "The mark by hand for lengths_to_mask is 1.5 of 2, "
            "and the automatic score has risen to 2."
        )
    assert (scores(graded)["s02"], notes(graded, "s01")) == ("9.5", "")
    resolve(graded, "s02", MASK)
    assert notes(graded, "s02") == ""


def test_a_mark_keeps_its_value_when_the_points_change_and_is_listed(graded):
    mark(graded, "s02", MASK, 1.5)
    change(graded, bonus__lengths_to_mask=6)
    assert notes(graded, "s02").endswith("is 1.5 of 6, and was given out of 2.")
    assert scores(graded)["s02"] == "4.5"
    change(graded, bonus__lengths_to_mask=2)
    assert notes(graded, "s02") == ""


@pytest.mark.parametrize("how", ["resolved", "rewritten"])
def test_a_comment_on_replaced_work_is_listed(graded, how):
    comment(graded, "s04", "answer-pad_batch", "Send a notebook.")
    exported(graded)
    hand_in(graded, "s04", {"work.pdf": b"%PDF-1.7\nanother"})
    run("grade", graded)
    assert "Comment on your earlier submission: Send a notebook." in words_of(page(graded, "s04"))

    comment(graded, "s01", "answer-pad_batch", "Neat.")
    assert notes(graded, "s01") == ""
    sent = graded / "submitted" / "s01" / LESSON / f"{LESSON}.ipynb"
    kept = sent.read_bytes()
    for content in (kept + b"\n", kept):  # its stored result holds again, so nothing need run
        sent.write_bytes(content)
        exported(graded)
    assert notes(graded, "s01") == "The comment on pad_batch was written for earlier work."
    if how == "resolved":
        resolve(graded, "s01", "check-pad_batch")
    else:
        comment(graded, "s01", "answer-pad_batch", "Still neat.")
    assert notes(graded, "s01") == ""
    assert "earlier submission" not in words_of(page(graded, "s01"))


def test_a_score_above_the_maximum_is_listed(graded):
    with gradebook(graded) as book:
        for student in ("s01", "s02"):
            book.find_grade(MASK, LESSON, LESSON, student).extra_credit = 1
    assert notes(graded, "s01") == "The score, 11, is above the maximum, 10."
    assert notes(graded, "s02") == ""


def test_the_graders_reasons_for_review_reach_the_report_and_the_export(graded):
    why = "The answer to text_collate imports tqdm, which is not installed here."
    edit_result(graded, "s02", lambda result: replace(result, review=(why,)))
    assert notes(graded, "s02") == why
    assert f"Look at s02: {why}" in run("report", graded)
    assert why in words_of(graded / "report.html").partition("Needs a person")[2]


def test_a_full_disk_is_no_reason_to_move_the_gradebook(graded):
    path = graded / "gradebook.db"
    before = path.read_bytes()
    with pytest.raises(UserError) as raised, transaction(path) as db:
        db.run("PRAGMA max_page_count = 1")  # it may grow no further
        db.remember("filler", "x" * 1_000_000)
    assert raised.value.__cause__.sqlite_errorcode == sqlite3.SQLITE_FULL
    assert "Make room on the disk" in str(raised.value) and "Keep this file" in str(raised.value)
    assert not re.search("move|rename", str(raised.value)) and path.read_bytes() == before
