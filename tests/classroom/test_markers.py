"""Dealing the marking out, and taking the marks back."""

import contextlib
import io
import json
import re
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from collatelab.classroom.folder import ClassFolder
from collatelab.classroom.lms import Student
from collatelab.classroom.markers.anonymity import NameHider
from collatelab.cli import app
from collatelab.core.errors import UserError
from support.browser import browser_tab, needs_chromium
from support.classes import (
    LESSON,
    change,
    collect_zip,
    exported,
    gradebook,
    hand_in,
    is_intact,
    mark,
    page,
    run,
    scored,
    scores,
)
from support.handins import write_files
from support.marking import deal, keys_of, saved

MASK, WRITTEN = ("s02", "lengths_to_mask"), ("s01", "written")


@pytest.fixture
def graded(graded):
    change(graded, question_points=4)
    return graded


@pytest.fixture
def sheet(graded):
    return deal(graded, "--marker", "ann")["ann"]


def store_of(folder):
    opened = ClassFolder.open(folder)
    return opened.results(opened.settings_of(LESSON))


def hand_in_as(folder, student, model):
    """The same work, with its stored result, so that nothing need run."""
    sent = folder / "submitted"
    shutil.copytree(sent / model, sent / student, dirs_exist_ok=True)
    store_of(folder).put(student, store_of(folder).get(model))


def refused(folder, *arguments):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert app(["class", "take-marks", *map(str, [folder, *arguments])], standalone_mode=False)
    return printed.getvalue()


def marks_of(folder):
    rows = exported(folder)[0]
    return rows["s01"]["written"], rows["s02"]["lengths_to_mask"]


def comment_on(folder, student, cell):
    with gradebook(folder) as book:
        return book.find_comment(cell, LESSON, LESSON, student).manual_comment


def students_on(sheet):
    return {student for student, _ in keys_of(sheet)}


def test_each_submission_goes_to_one_marker_and_the_marks_come_back(graded):
    for number in range(6, 10):
        hand_in_as(graded, f"s0{number}", "s02")
    sheets = deal(graded, "--marker", "ann", "--marker", "Bo Li")
    shares = [students_on(each) for each in sheets.values()]
    assert sorted(map(len, shares)) == [3, 4] and len(shares[0] | shares[1]) == 7
    for each in sheets.values():
        typed = {WRITTEN: "3,5", MASK: "1.25"}
        own = {answer: text for answer, text in typed.items() if answer in keys_of(each)}
        saved(each, own, dict.fromkeys(own, "Use `<`."))

    assert run("take-marks", graded, graded / "sheets").count("Took ") == 2
    assert "13.5 of 14 points" in page(graded, "s01").read_text(encoding="utf-8")
    assert marks_of(graded) == ("3.5", "1.25") and is_intact(graded)
    assert comment_on(graded, "s02", "answer-lengths_to_mask") == "Use `<`."
    with gradebook(graded) as book:
        assert not book.find_submission(LESSON, "s01").needs_manual_grade
    again = run("take-marks", graded, graded / "sheets")
    assert again.count("New marks: 0. New comments: 0.") == 2


def test_a_sheet_has_the_rubric_and_neither_the_seed_nor_a_solution(graded):
    shutil.rmtree(graded / "submitted" / "s01")  # these two sent the key's own answers
    shutil.rmtree(graded / "submitted" / "s03")
    printed = run("sheets", graded, LESSON, "--marker", "ann")
    assert re.search(r"No score for s04 \(unreadable\): .* That is on no sheet.", printed)
    text = (graded / "sheets" / f"{LESSON}-ann.html").read_text(encoding="utf-8")
    assert "Model answer." in text and "Rubric." in text and "one-too-many" in text
    assert str(ClassFolder.open(graded).settings.seed) not in text
    assert not re.search("HIDDEN TESTS|lengths.device", text)


def test_sections_come_from_the_roster_or_another_file(graded, tmp_path):
    with pytest.raises(UserError, match="no column headed Section"):
        deal(graded, "--by-section")
    lines = "Username;Section\ns01;Lab 1/A\ns02;lab 1/a and Lab 2\ns03;\ns05;Lab 2\n"
    file = write_files(tmp_path, {"sections.csv": lines}) / "sections.csv"
    wanted = {"Lab 1/A": {"s01", "s02"}, "no section": {"s03"}}
    for options in (["--sections", file], ["--by-section"]):
        assert {name: students_on(s) for name, s in deal(graded, *options).items()} == wanted
        shutil.copy(file, graded / "roster.csv")
    assert (graded / "sheets" / f"{LESSON}-Lab-1-A-2.html").is_file()


def test_a_groups_work_is_marked_once_for_every_member(quick_class):
    folder = quick_class("id\nann\nbo\ncy\ndi\n", groups="pairs.csv")
    write_files(folder, {"pairs.csv": "student,group\nann,Team 1\nbo,Team 1\n"})
    collect_zip(folder, {f"{student}.ipynb": scored(8) for student in ("ann", "cy", "di")})
    run("grade", folder)
    sheet = deal(folder, "--marker", "ed")["ed"]
    assert students_on(sheet) == {"ann; bo", "cy", "di"}
    run("take-marks", folder, saved(sheet, {("ann; bo", "masked_mean"): 1}))
    assert scores(folder) == {"ann": "9", "bo": "9", "cy": "8", "di": "8"}

    mark(folder, "ann", "check-pad_batch", 0)
    file = saved(deal(folder, "--marker", "ed")["ed"], {("bo; ann", "pad_batch"): 2})
    assert "Left out (conflict): ann" in run("take-marks", folder, file, "--partly")
    assert scores(folder).items() >= {"ann": "6", "bo": "8"}.items()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "Give either"),
        (["--marker", "ann", "--by-section"], "Give either"),
        (["--marker", "ann", "--marker", "Ann"], "a name of their own"),
        (["--sections", "absent.csv"], "There is no file absent.csv"),
    ],
)
def test_bad_options_write_nothing(graded, options, cause):
    with pytest.raises(UserError, match=cause):
        deal(graded, *options)
    assert not (graded / "sheets").exists()


def test_an_anonymous_sheet_names_nobody_and_its_marks_find_their_student(graded):
    stored = store_of(graded).get("s03")
    signed = [replace(e, code=f"# zoë three (S03)\n{e.code}") for e in stored.result.exercises]
    result = replace(stored.result, exercises=tuple(signed), review=("See Three_lab.py.",))
    written = {"question": "By Zoë, s03@example.edu"}
    store_of(graded).put("s03", replace(stored, result=result, written=written))
    sheet = deal(graded, "--marker", "ann", "--anonymous")["ann"]
    text = sheet.read_text(encoding="utf-8")
    assert not re.search(r"(?i)\bs0\d|zoë|example\.edu|Three_|Ng, Jr", text)
    assert "# [name] ([name])" in text
    label = re.search(r'<h3>(.*)</h3>\n<div class="written">\n<div>By \[name\]', text)[1]
    run("take-marks", graded, saved(sheet, {(label, "written"): 2}))
    assert scores(graded)["s03"] == "10"


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("x.long().max() + LongTensor(12)", "x.long().max() + LongTensor(12)"),
        ("# long, max; MaxLong; max_long.py", "# [name]; [name]; [name].py"),
        ("Max (mlong@example.edu, 20301234)", "[name] ([name], [name])"),
    ],
)
def test_hiding_a_name_leaves_code_readable(typed, shown):
    student = Student("12", "Max Long", number="20301234", email="mlong@example.edu")
    assert NameHider([student])(typed) == shown


def test_a_conflict_refuses_the_whole_sheet_until_the_instructor_chooses(graded, sheet):
    file = saved(sheet, {WRITTEN: 3, MASK: 1})
    mark(graded, "s02", "check-lengths_to_mask", 1.5)
    assert (
        "Conflict: s02, lengths_to_mask: the sheet has the mark 1, "
        "and the gradebook now has the mark 1.5."
    ) in refused(graded, file)
    assert marks_of(graded) == ("", "1.5")
    [copy] = graded.glob("records/*/sheets/returned/*")
    assert copy.read_bytes() == file.read_bytes()

    assert "Left out (conflict): s02" in run("take-marks", graded, file, "--partly")
    assert marks_of(graded) == ("3", "1.5")
    assert "in place of the mark 1.5." in run("take-marks", graded, file, "--overwrite")
    assert marks_of(graded) == ("3", "1")
    assert "in place of the mark 1.5." in (copy.parents[1] / "overwritten.txt").read_text("utf-8")


def test_two_markers_of_one_answer_conflict_only_where_they_differ(graded, sheet):
    other = deal(graded, "--marker", "bo")["bo"]
    first = saved(sheet, {WRITTEN: 3}, {MASK: "Off by one."})
    printed = refused(graded, first, saved(other, {WRITTEN: 3}, {MASK: "Use <."}))
    assert printed.count("Conflict") == 1 and "the sheet has the comment 'Use <.'" in printed
    assert comment_on(graded, "s02", "answer-lengths_to_mask") == "Off by one."


def test_a_later_save_corrects_an_earlier_one_and_no_other_does(graded, sheet):
    first = saved(sheet, {WRITTEN: 3, MASK: 1})
    run("take-marks", graded, first)
    mark(graded, "s02", "check-lengths_to_mask", 1.5)  # the instructor has the last word
    second = saved(sheet, {WRITTEN: 2, MASK: 1}, saves=(1, 2))
    run("take-marks", graded, second)
    assert "stale: a later save" in refused(graded, first, "--overwrite")
    assert "Passed over" in run("take-marks", graded, second, first)
    assert "Conflict: s01" in refused(graded, saved(sheet, {WRITTEN: 4}, saves=(7,)))
    assert marks_of(graded) == ("2", "1.5")
    cleared = saved(sheet, {WRITTEN: ""}, saves=(1, 2, 3))
    assert "still to be marked" in run("take-marks", graded, cleared)


@pytest.mark.parametrize(
    ("event", "cause", "keeps_comment"),
    [
        (lambda f: hand_in(f, "s02", {"more.py": ""}), "handed in other work since", False),
        (lambda f: hand_in_as(f, "s02", "s03"), "handed in other work since", False),
        (lambda f: shutil.rmtree(f / "submitted/s02"), "no longer has their submission", False),
        (lambda f: change(f, bonus__lengths_to_mask=6), "of 2, and is now out of 6", True),
        (lambda f: change(f, **{"mistakes.one-too-many": 0.95}), " to 1.9", True),
    ],
    ids=["ungraded work", "graded work", "withdrawn", "points", "policy"],
)
def test_a_stale_sheet_is_refused(graded, sheet, event, cause, keeps_comment):
    file = saved(sheet, {WRITTEN: 3, MASK: 1}, {MASK: "Off by one."})
    event(graded)
    assert cause in refused(graded, file, "--overwrite") and marks_of(graded)[0] == ""
    run("take-marks", graded, file, "--partly")
    written, mask = marks_of(graded)
    assert written == "3" and mask != "1"
    assert bool(comment_on(graded, "s02", "answer-lengths_to_mask")) == keeps_comment


def test_new_deals_only_what_has_changed_and_a_mark_can_be_confirmed(graded, sheet):
    run("take-marks", graded, saved(sheet, {MASK: 1}))
    assert not deal(graded, "--marker", "ann", "--new")
    hand_in_as(graded, "s02", "s03")
    again = deal(graded, "--marker", "ann", "--new")["ann"]
    assert students_on(again) == {"s02"} and again != sheet
    assert "was given to earlier work" in again.read_text(encoding="utf-8")
    assert "earlier work" not in run("take-marks", graded, saved(again, {MASK: 1}))


def test_what_is_no_mark_is_refused(graded, sheet):
    typed = ["4.5", "-1", "nan", "1e0", "1,000", "three", "٣"]
    files = [saved(sheet, {WRITTEN: text}, saves=[n]) for n, text in enumerate(typed)]
    printed = refused(graded, *files)
    assert all(f"s01, written: {text!r} is not a mark from 0 to 4" in printed for text in typed)


def test_a_bad_file_is_named_and_stops_no_other(graded, sheet, tmp_path):
    good = saved(sheet, {WRITTEN: 3}, {WRITTEN: "Bien \ud83d"})
    text = good.read_text(encoding="utf-8")
    good.write_text(text, encoding="utf-16")  # as Notepad may save it again
    bad = {
        "cut.json": (text[:-9], "It is not a file of marks, or it is damaged."),
        "deep.json": ("[" * 100_000, "It is not a file of marks"),
        "page.html": (sheet.read_text(encoding="utf-8"), "It is a web page"),
        "other.json": (json.dumps(json.loads(text) | {"token": "0" * 32}), "Its sheet is not one"),
    }
    write_files(tmp_path, {name: content for name, (content, _) in bad.items()})
    printed = refused(graded, *(tmp_path / name for name in [*bad, "absent.json"]), good)
    assert all(f"{name}. {cause}" in printed for name, (_, cause) in bad.items())
    assert "absent.json. There is no such file." in printed and marks_of(graded)[0] == "3"


@pytest.mark.full
def test_saved_files_restore_a_lost_gradebook(graded, sheet):
    run("take-marks", graded, saved(sheet, {WRITTEN: 3, MASK: 1}))
    (graded / "gradebook.db").unlink()
    run("take-marks", graded, graded / "records" / LESSON / "sheets" / "returned")
    assert marks_of(graded) == ("3", "1")


def save_from(tab, path):
    with tab.expect_download() as download:
        tab.click("#save")
    assert download.value.suggested_filename == f"{LESSON}-ann-marks.json"
    download.value.save_as(path)
    return path


@needs_chromium
def test_a_marker_uses_the_page_in_a_browser(graded, tmp_path):
    for student in ("s05", "s06"):
        hand_in_as(graded, student, "s02")
    sheet = deal(graded, "--marker", "ann")["ann"]
    keys, dialogs = keys_of(sheet), []
    with browser_tab("blob:") as tab:
        tab.on("dialog", lambda dialog: (dialogs.append(dialog.type), dialog.accept()))
        tab.on("pageerror", dialogs.append)
        tab.set_viewport_size({"width": 390, "height": 844})
        tab.goto(sheet.as_uri())

        def box(student, part, kind):
            return tab.locator(f'[data-key="{keys[student, part]}"] .{kind}')

        expect(tab.locator("#status")).to_have_text("Still to mark: 1.")
        tab.click("#next")
        tab.keyboard.type("5")
        expect(tab.locator("#status")).to_contain_text("Marks to correct: 1.")
        box(*WRITTEN, "mark").fill("3,5")
        box("s05", MASK[1], "mark").fill("0.5")
        box("s05", MASK[1], "comment").fill("See me. </textarea>")
        pile = tab.locator(".pile", has_text="3 answers: one-too-many")
        for shared_mark, shared_comment in (("1", "Of by one."), ("1.5", "Off by one: $& `<`.")):
            pile.locator(".for-all .mark").fill(shared_mark)
            pile.locator(".for-all .comment").fill(shared_comment)
            pile.get_by_text("Give to all 3").click()
        tab.reload()
        expect(box(*MASK, "mark")).to_have_value("1.5")
        first = save_from(tab, tmp_path / "first.json")
        run("take-marks", graded, first)
        assert scores(graded).items() >= {"s01": "13.5", "s02": "4.5", "s05": "3.5"}.items()

        tab.evaluate("localStorage.clear()")  # as on another computer
        tab.reload()
        expect(box(*MASK, "mark")).to_have_value("")
        tab.set_input_files("#file", first)
        expect(box(*MASK, "mark")).to_have_value("1.5")
        box(*WRITTEN, "mark").fill("4")
        second = save_from(tab, tmp_path / "second.json")
        tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert tab.evaluate("document.documentElement.scrollWidth") == 390
    assert "New marks: 1. New comments: 0." in run("take-marks", graded, second)
    assert scores(graded)["s01"] == "14" and set(dialogs) <= {"beforeunload"}
    comments = [comment_on(graded, s, "answer-lengths_to_mask") for s in ("s05", "s06")]
    assert comments == [f"See me. </textarea>\n\n{shared_comment}", shared_comment]
