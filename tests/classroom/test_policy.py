"""An instructor's own points and policy, applied to stored results with no code run."""

import shutil
from dataclasses import replace

import pytest

from collatelab.classroom.database import transaction
from collatelab.classroom.folder import ClassFolder
from collatelab.classroom.late_work import LateRules
from collatelab.classroom.policy import under_policy
from collatelab.core.result import ClauseResult, ExerciseResult, NamedMistake, SubmissionResult
from collatelab.course import catalog
from collatelab.grading import batch
from support.classes import LESSON, change, exported, gradebook, mark, page, run, scores
from support.handins import write_files


@pytest.fixture(autouse=True)
def nothing_runs(graded, monkeypatch):
    monkeypatch.setattr(batch, "grade_locally", None)


def add(folder, text):
    with (folder / "class.toml").open("a", encoding="utf-8") as file:
        file.write(f"{text}\n")


def feedback(folder, student):
    return page(folder, student).read_text(encoding="utf-8")


def test_new_points_rescore_at_once_and_say_once_who_moved(graded):
    change(graded, credit="all-or-nothing")
    exported(graded)
    add(graded, "exercises = { pad_batch = 3, lengths_to_mask = 2, text_collate = 7.5 }")
    add(graded, "bonus = { masked_mean = 1 }")
    assert run("grade", graded).count(
        "Scores that the new points or policy changed: 2.\n"
        "  s01: 10 to 13.5 (text_collate 3 to 7.5, masked_mean 2 to 1).\n"
        "  s03: 8 to 12.5 (text_collate 3 to 7.5).\n"
    )
    rows, printed = exported(graded)
    assert [rows["s01"][name] for name in ("score", "max_score", "notes")] == ["13.5", "12.5", ""]
    assert "policy changed" not in printed
    assert "text_collate: passed (7.5 of 7.5 points)" in feedback(graded, "s01")
    with gradebook(graded) as book:
        assert book.find_submission(LESSON, "s01").score == 13.5


def test_a_new_mark_by_hand_is_not_put_down_to_the_policy(graded):
    mark(graded, "s02", "check-lengths_to_mask", 1.5)
    mark(graded, "s03", "check-masked_mean", 2)
    change(graded, percent_per_day=10)
    assert "changed: 1.\n  s03: 10 to 8 (late penalty 0 to -2).\n" in exported(graded)[1]


def test_times_and_extensions_come_from_a_file(graded):
    change(graded, percent_per_day=10, times="times.csv")
    lines = [
        "Student;Handed in;Extension",
        "S01@example.edu;2020-03-05 10:00;",
        "s02;2020-03-05 10:00;2020-03-05",
        "s03;;2020-03-03",
    ]
    write_files(graded, {"times.csv": "\r\n".join(lines)})
    rows, printed = exported(graded)
    assert [rows[s]["late_penalty"] for s in ("s01", "s02", "s03")] == ["3", "0", "0.8"]
    assert "changed: 2.\n  s01: 10 to 7 (late penalty 0 to -3).\n  s03: 8 to 7.2" in printed


@pytest.mark.parametrize("credit", ["ideas", "fields", "all-or-nothing"])
def test_a_named_mistake_keeps_its_share(graded, credit):
    change(graded, credit=credit)
    add(graded, "mistakes.one-too-many = 0.95")
    rows, printed = exported(graded)
    assert rows["s02"]["lengths_to_mask"] == "1.9"
    assert "changed: 1.\n  s02: " in printed and " to 1.9)." in printed
    assert "keeps 95% of the points" in feedback(graded, "s02")


@pytest.mark.parametrize(
    ("made", "changes", "points"),
    [
        (["kind"], {}, 2.7),
        (["harsh"], {}, 0.3),
        (["kind", "half"], {}, 1.35),
        (["kind", "unlisted"], {}, 1.2),
        (["harsh", "unlisted"], {}, 0.3),
        (["kind"], {"is_lead_named": False}, 1.2),
        (["kind"], {"clauses": (ClauseResult("", False, "broken"),) * 2}, 1.2),
        (["unlisted"], {}, 1.2),
        ([], {"score": 0, "max_score": 0}, 0),
    ],
)
def test_what_several_faults_keep(made, changes, points):
    """The verdict has 40% of 10, and the exercise is set at 3."""
    named = tuple(NamedMistake(name, "") for name in made)
    verdict = replace(ExerciseResult("pad_batch", "failed", 4, 10, "", named=named), **changes)
    result = SubmissionResult("s01", "", LESSON, "graded", exercises=(verdict,))
    shares = {"kind": 0.9, "half": 0.5, "harsh": 0.1}
    assert under_policy(result, catalog.find_lesson(LESSON), "ideas", shares).score == points


def test_an_assignments_late_rules_replace_the_classs(graded):
    change(graded, percent_per_day=10)
    assert "  s03: 8 to 6.4 (late penalty 0 to -1.6)." in exported(graded)[1]
    add(graded, "late.percent_per_day = 25")
    assert scores(graded)["s03"] == "4"


def with_slip_days(folder, days):
    path = folder / "class.toml"
    path.write_text(f"slip_days = {days}\n{path.read_text(encoding='utf-8')}", encoding="utf-8")


@pytest.mark.parametrize(
    ("allowed", "late", "score", "left"),
    [
        (3, {"percent_per_day": 10}, "8", 1),
        (1, {"percent_per_day": 10}, "7.2", 0),
        (2, {"flat_percent": 50}, "8", 0),
        (1, {"flat_percent": 50}, "4", 1),  # one would save nothing
        (3, {}, "8", 3),
        (3, {"percent_per_day": 10, "grace_minutes": 180}, "8", 2),
    ],
)
def test_slip_days_are_spent_where_they_help(graded, allowed, late, score, left):
    """s03 is 26 hours late."""
    change(graded, **late)
    with_slip_days(graded, allowed)
    assert scores(graded)["s03"] == score
    assert f"left after this assignment: {left} of {allowed}." in feedback(graded, "s03")
    assert f"left after this assignment: {allowed} of {allowed}." in feedback(graded, "s01")


def test_slip_days_run_across_the_term_in_order_of_due_date(graded):
    change(graded, percent_per_day=10)
    with_slip_days(graded, 3)
    for name, due in (("02_loader", "2020-04-01"), ("01_datasets", "2020-02-01")):
        add(graded, f'[assignments.{name}]\ndue = "{due}"')
        sent = {"work.pdf": "%PDF", "timestamp.txt": f"{due[:-1]}3 12:00:00 UTC"}
        write_files(graded / "submitted" / "s03" / name, sent)
    assert scores(graded)["s03"] == "7.2"  # two went on 01_datasets, and one is not enough
    assert "Slip days used: 1." in feedback(graded, "s03")

    add(graded, 'extensions.s03 = "2020-02-02"')
    rows, printed = exported(graded)
    assert rows["s03"]["score"] == "8" and "s03: 7.2 to 8 (late penalty -0.8 to 0)." in printed
    shutil.rmtree(graded / "submitted" / "s03" / "01_datasets")
    exported(graded)
    assert "left after this assignment: 1 of 3." in feedback(graded, "s03")


def test_work_late_by_an_unknown_time_loses_nothing_while_slip_days_are_left(graded):
    change(graded, flat_percent=50)
    with_slip_days(graded, 1)
    folder = ClassFolder.open(graded)
    with transaction(folder.gradebook) as db:
        rules = LateRules(folder, folder.settings_of(LESSON), db, {"s02": 1})
        (spared, slip), (charged, _) = (rules.apply(s, None, True) for s in ("s01", "s02"))
    assert (spared.percent, slip.left, charged.percent) == (0, 1, 50)
    assert "Give the time as handed_in" in spared.doubt
