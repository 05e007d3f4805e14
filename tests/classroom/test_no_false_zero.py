"""A zero needs proof that nothing was sent."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from collatelab.core.errors import UserError
from support.classes import (
    LESSON,
    change,
    collect_zip,
    exported,
    hand_in,
    is_intact,
    mark,
    run,
    scored,
    scores,
)
from support.handins import write_files

SAMPLES = Path(__file__).parents[1] / "lms" / "samples"
HEADER = "Student,ID,SIS User ID,SIS Login ID\n"
ANN, BO, GRACE = (
    '"Ng, Ann",101,001,ann\n',
    '"Roy, Bo",102,002,bo\n',
    '"Hopper, Grace",103,003,gh1\n',
)
ROSTER = HEADER + ANN + BO + GRACE


def save_roster(folder, text):
    write_files(folder, {"roster.csv": text})


def graded_scores(folder):
    run("grade", folder)
    return scores(folder)


def test_a_later_download_settles_no_doubt_that_it_says_nothing_of(quick_class):
    folder = quick_class((SAMPLES / "moodle_worksheet.csv").read_bytes())
    names = (SAMPLES / "moodle_zip_members.txt").read_text(encoding="utf-8").splitlines()
    everyone = {name: scored(10 if "52001" in name else 8) for name in names}
    collect_zip(folder, everyone)
    collect_zip(folder, {"Seven Sample, Jr._52007_assignsubmission_file/a.ipynb": scored(10)})
    found = scores(folder)
    assert [found[s] for s in ("student1", "student1b", "student2")] == ["", "", "0"]

    collect_zip(folder, everyone, "--worksheet", folder / "roster.csv")
    found = graded_scores(folder)
    assert [found[s] for s in ("student1", "student1b", "student2")] == ["10", "8", "0"]
    assert "Unmatched" not in exported(folder)[1]


def test_a_student_who_joins_the_roster_gets_the_file_that_was_unmatched(quick_class):
    folder = quick_class(HEADER + ANN + BO)
    collect_zip(folder, {"ngann_101_1_a.py": scored(10), "hoppergrace_103_2_a.py": scored(8)})
    (folder.parent / "download.zip").unlink()
    save_roster(folder, ROSTER)
    assert scores(folder)["gh1"] == ""
    assert graded_scores(folder) == {"ann": "10", "bo": "0", "gh1": "8"}


def test_a_new_username_keeps_the_work_the_marks_and_the_extension(quick_class):
    folder = quick_class(ROSTER, flat_percent=50)
    collect_zip(folder, {"ngann_LATE_101_1_a.py": scored(10)})
    run("grade", folder)
    mark(folder, "ann", "check-pad_batch", 1)
    renamed = ROSTER.replace(",ann", ",ang")
    save_roster(folder, renamed)
    change(folder, extensions__ang="2020-03-09")
    assert scores(folder) == {"ann": "8", "bo": "0", "gh1": "0"}


@pytest.mark.parametrize("file", ["Hopper_lab2.ipynb", "04_padding.ipynb"])
def test_a_file_that_matches_nobody_may_be_anybodys(quick_class, file):
    folder = quick_class(ROSTER)
    collect_zip(folder, {"ann.ipynb": scored(10), file: scored(8), "list.csv": "not work"})
    assert graded_scores(folder) == {"ann": "10", "bo": "", "gh1": ""}
    run("match", folder, LESSON, file, "gh1")
    assert graded_scores(folder) == {"ann": "10", "bo": "0", "gh1": "8"}

    # Another file of that name, on its own, is kept and is not taken for hers.
    collect_zip(folder, {file: scored(10)})
    assert graded_scores(folder) == {"ann": "10", "bo": "", "gh1": "8"}
    run("match", folder, LESSON, "*.ipynb", "--nobody")
    assert scores(folder) == {"ann": "10", "bo": "0", "gh1": "8"}


def test_match_moves_work_with_its_marks_and_refuses_what_it_cannot_do(quick_class):
    folder = quick_class(ROSTER)
    collect_zip(folder, {"ann.py": scored(10), "x.py": scored(8), "y.py": scored(8, "y")})
    run("grade", folder)
    mark(folder, "ann", "check-pad_batch", 1)
    for arguments, words in [
        (["x.py"], "or else give --nobody"),
        (["x.py", "gh2"], "names no students. Use gh1"),
        (["z.txt", "bo"], "Nothing named"),
        (["*.py", "bo"], "several pieces of work: x.py, y.py"),
    ]:
        with pytest.raises(UserError, match=words):
            run("match", folder, LESSON, *arguments)
    run("match", folder, LESSON, "*", "--nobody")
    run("match", folder, LESSON, f"submitted/ann/{LESSON}", "bo")
    assert scores(folder) == {"ann": "0", "bo": "8", "gh1": "0"} and is_intact(folder)


def test_a_roster_added_after_collecting_does_not_double_the_class(quick_class):
    folder = quick_class()
    collect_zip(folder, {"ann_lab2.ipynb": scored(10), "Roy Bo.ipynb": scored(8)})
    run("grade", folder)
    mark(folder, "ann_lab2", "check-pad_batch", 2)
    save_roster(folder, ROSTER)
    assert scores(folder) == {"ann": "9", "bo": "8", "gh1": "0"} and is_intact(folder)


def test_a_namesake_who_joins_puts_a_match_by_name_in_doubt(quick_class):
    folder = quick_class(ROSTER)
    collect_zip(folder, {"Ann Ng.py": scored(10), "bo.py": scored(8)})
    save_roster(folder, ROSTER + '"Ng, Ann",104,004,ann4\n')
    assert graded_scores(folder) == {"ann": "", "ann4": "", "bo": "8", "gh1": "0"}


def test_a_student_who_leaves_casts_doubt_only_on_those_who_join(quick_class):
    folder = quick_class("id\ns01\ns02\n")
    collect_zip(folder, {"s01.py": scored(10)})
    save_roster(folder, "id\ns1\ns02\n")
    assert graded_scores(folder) == {"s01": "10", "s02": "0", "s1": ""}
    run("match", folder, LESSON, f"submitted/s01/{LESSON}", "s1")
    assert scores(folder) == {"s02": "0", "s1": "10"}


def test_what_the_instructor_does_in_submitted_stands_and_gives_no_zero(quick_class):
    folder = quick_class(HEADER + ANN + BO)
    sent = {"ngann_101_1_a.py": scored(10), "hoppergrace_103_2_a.py": scored(8)}
    collect_zip(folder, sent)
    shutil.rmtree(folder / "submitted" / "ann")
    hand_in(folder, "gh1", {"mended.py": scored(10)})
    save_roster(folder, ROSTER)
    assert graded_scores(folder) == {"ann": "", "bo": "0", "gh1": "10"}
    collect_zip(folder, sent)
    assert graded_scores(folder) == {"ann": "10", "bo": "0", "gh1": "8"}


def test_an_extension_under_an_unknown_id_is_pointed_out_with_no_roster(quick_class):
    folder = quick_class(extensions__s1="2020-03-09")
    assert "The extension for s1 applies to nobody" in collect_zip(folder, {"s01.py": scored(8)})


def as_release_0_1_0_left_it(folder, unmatched):
    records = folder / "records"
    shutil.rmtree(records / LESSON / "downloads")
    (records / "students.json").unlink(missing_ok=True)
    now = json.loads((records / LESSON / "receipts.json").read_bytes())["by_student"]
    then = {student: dict(list(receipt.items())[:5]) for student, receipt in now.items()}
    doubts = {"in": {"unmatched": dict.fromkeys(unmatched, "Not on the roster."), "uncertain": []}}
    stored = {"format": 1, "by_student": then, "doubts": doubts, "unfinished": []}
    write_files(records / LESSON, {"receipts.json": json.dumps(stored)})


def test_a_file_that_an_earlier_release_did_not_keep_still_counts(quick_class):
    folder = quick_class(HEADER + ANN + BO)
    sent = {"ngann_101_1_a.py": scored(10), "hoppergrace_103_2_a.py": scored(8)}
    collect_zip(folder, sent)
    as_release_0_1_0_left_it(folder, ["hoppergrace_103_2_a.py"])
    save_roster(folder, ROSTER)
    assert graded_scores(folder) == {"ann": "10", "bo": "0", "gh1": ""}
    assert "1 unchanged, 1 new" in collect_zip(folder, sent)
    assert "Unmatched" not in exported(folder)[1]


def test_an_earlier_releases_class_with_no_roster_is_mended_by_collecting_again(quick_class):
    folder, sent = quick_class(), {"ann_lab2.ipynb": scored(10)}
    collect_zip(folder, sent)
    run("grade", folder)
    as_release_0_1_0_left_it(folder, [])
    save_roster(folder, HEADER + ANN + BO)
    assert scores(folder) == {"ann": "", "ann_lab2": "10", "bo": "0"}
    collect_zip(folder, sent)
    assert scores(folder) == {"ann": "10", "bo": "0"}


def test_nobody_is_a_zero_while_slip_days_could_cover_them(quick_class):
    yesterday = f"{datetime.now(UTC) - timedelta(hours=10):%Y-%m-%d %H:%M}"
    folder = quick_class(ROSTER, due=yesterday, percent_per_day=10)
    hand_in(folder, "ann", {"lab.ipynb": scored(10)}, "2020-01-01 10:00:00")
    assert graded_scores(folder)["bo"] == "0"
    settings = folder / "class.toml"
    settings.write_text(f"slip_days = 1\n{settings.read_text(encoding='utf-8')}", encoding="utf-8")
    assert scores(folder)["bo"] == ""
    assert "slip days included, has not passed" in run("return", folder, LESSON)


def test_a_time_of_handing_in_with_no_file_is_no_zero(quick_class):
    folder = quick_class(ROSTER, handed_in__bo="2020-01-01 10:00")
    hand_in(folder, "ann", {"lab.ipynb": scored(10)})
    assert graded_scores(folder) == {"ann": "10", "bo": "", "gh1": "0"}
    download = write_files(folder.parent / "download", {"ann.ipynb": scored(10)})
    printed = run("collect", folder, LESSON, download)
    assert "bo is blank: a time of handing in is given" in printed and "May own" not in printed


def test_graded_work_that_the_settings_no_longer_list_is_pointed_out(quick_class):
    folder = quick_class(ROSTER)
    hand_in(folder, "ann", {"lab.ipynb": scored(10)})
    run("grade", folder)
    settings = folder / "class.toml"
    text = settings.read_text(encoding="utf-8").replace(f".{LESSON}]", ".02_loader]")
    settings.write_text(text, encoding="utf-8")
    printed = run("export", folder, "02_loader", "--out", folder.parent / "grades.csv")
    assert f"Work was graded for {LESSON}, which class.toml no longer lists" in printed
