import json
import os
import subprocess
import sys
import time

import pytest
from nbformat.v4 import new_code_cell

from collatelab.classroom.access import held
from collatelab.classroom.folder import ClassFolder
from collatelab.core.errors import UserError
from collatelab.core.result import SubmissionResult
from collatelab.course import catalog
from collatelab.course.assignment import Assignment
from collatelab.grading import batch
from support.classes import (
    LESSON,
    as_bytes,
    change,
    exported,
    gradebook,
    hand_in,
    is_intact,
    mark,
    new_class,
    page,
    run,
    scores,
    worth,
)


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in found}


def test_an_unchanged_class_is_not_rewritten_and_loads_nothing_heavy(graded):
    before = files_in(graded)
    command = [sys.executable, "-X", "importtime", "-m", "collatelab", "class", "grade", graded]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "sqlite3" in imported and not imported & {"torch", "nbgrader", "sqlalchemy", "nbconvert"}
    assert "Graded just now: 0." in done.stdout
    assert files_in(graded) == before


def test_only_new_work_is_graded_and_marks_by_hand_survive(graded):
    mark(graded, "s03", "check-masked_mean", 1)
    with gradebook(graded) as book:
        book.find_comment("answer-masked_mean", LESSON, LESSON, "s03").manual_comment = "A <b>start"
    hand_in(graded, "s03", {f"{LESSON}.ipynb": as_bytes(worth(5))})
    printed = run("grade", graded)
    assert "Graded just now: 1." in printed
    assert "s03: The mark by hand for masked_mean was given to earlier work." in printed
    assert scores(graded)["s03"] == "6"
    assert "A &lt;b&gt;start" in page(graded, "s03").read_text(encoding="utf-8")

    assert "earlier work" in exported(graded)[1]
    mark(graded, "s03", "check-masked_mean", 1)
    assert "earlier work" not in exported(graded)[1]


def cannot_start(works, options):
    raise OSError("no more processes")


def fails_each(works, options):
    for position, work in works:
        yield position, SubmissionResult(work.student, "", LESSON, "ungraded", 10, "a fault"), None


def test_a_failed_regrade_exports_no_score_and_deletes_nothing(graded, monkeypatch):
    seed, feedback = ClassFolder.open(graded).settings.seed, page(graded, "s01").read_bytes()
    change(graded, seed=1)
    monkeypatch.setattr(batch, "grade_locally", cannot_start)
    with pytest.raises(OSError):
        run("grade", graded)
    assert [exported(graded)[0]["s01"][name] for name in ("status", "score")] == ["stale", ""]

    monkeypatch.setattr(batch, "grade_locally", fails_each)
    for _ in range(2):
        with pytest.raises(AssertionError, match="Graded just now: 3"):  # its exit status is 1
            run("grade", graded)
    assert [exported(graded)[0]["s01"][name] for name in ("status", "score")] == ["ungraded", ""]
    assert page(graded, "s01").read_bytes() == feedback
    with gradebook(graded) as book:
        grade = book.find_grade("check-pad_batch", LESSON, LESSON, "s01")
        assert (grade.auto_score, grade.needs_manual_grade) == (3, True)

    change(graded, seed=seed)
    assert scores(graded)["s01"] == "10"


def test_a_forced_regrade_that_fails_leaves_the_score_standing(graded, monkeypatch):
    monkeypatch.setattr(batch, "grade_locally", fails_each)
    with pytest.raises(AssertionError, match="s01 keeps the earlier result, since a fault"):
        run("grade", graded, "--force")
    assert scores(graded)["s01"] == "10"


def test_a_change_made_by_a_run_that_was_stopped_is_told_by_the_next(graded, monkeypatch):
    def stopped_at_the_end(works, options, grade=batch.grade_locally):
        yield from grade(works, options)
        raise OSError("stopped")

    hand_in(graded, "s03", {f"{LESSON}.ipynb": as_bytes(worth(5))})
    monkeypatch.setattr(batch, "grade_locally", stopped_at_the_end)
    with pytest.raises(OSError):
        run("grade", graded)
    assert run("grade", graded).endswith("  s03: 8 to 5 (text_collate 3 to 0).\n")
    assert "that changed" not in run("grade", graded)


def test_an_exercise_added_after_grading_is_graded_for_everyone(graded, monkeypatch):
    whole = catalog.find_lesson(LESSON)
    earlier = Assignment.of(
        whole.name,
        [each for each in whole.exercises.values() if each.id != "masked_mean"],
        whole.find_again,
        [cell for cell in whole.cells if cell.exercise != "masked_mean"],
    )
    with monkeypatch.context() as patch:
        patch.setattr(ClassFolder, "assignment_for", lambda *_: earlier)
        assert "s01: 10 to 8 (masked_mean 2 to no score)." in run("grade", graded)
        assert scores(graded)["s01"] == "8"
    assert "the assignment has gained masked_mean" in exported(graded)[0]["s01"]["notes"]
    assert scores(graded)["s01"] == ""
    assert "s01: 8 to 10 (masked_mean no score to 2)." in run("grade", graded)
    with gradebook(graded) as book:
        submission = book.find_submission(LESSON, "s01")
        assert (submission.score, submission.max_score) == (10, 10)
    assert is_intact(graded)


def test_a_stored_result_may_lack_fields_and_hold_any_text(graded):
    path = graded / "records" / LESSON / "results" / "s01.json"
    stored = json.loads(path.read_bytes())
    del stored["result"]["notes"]
    for verdict in stored["result"]["exercises"]:
        del verdict["groups"], verdict["evidence"]
        verdict["code"] = "half of a pair: \ud83d"
    path.write_text(json.dumps(stored))
    assert scores(graded)["s01"] == "10"


def test_a_second_command_is_turned_away(graded):
    with held(ClassFolder.open(graded)):
        for command in (["grade", graded], ["report", graded]):
            with pytest.raises(UserError, match="Another grader"):
                run(*command)


def test_killed_while_grading_in_series_and_finished_in_parallel(tmp_path):
    wanted = {f"s{n:02}": [10, 8, 5, 3, 2, 0][n % 6] for n in range(15)}
    folder = new_class(tmp_path, wanted)
    for student, points in wanted.items():
        hand_in(folder, student, {"lab.ipynb": as_bytes(worth(points))})
    results = folder / "records" / LESSON / "results"
    command = [sys.executable, "-m", "collatelab", "class", "grade", folder, "--jobs", "1"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as grader:
        while len(list(results.glob("*.json"))) < 4 and grader.poll() is None:
            time.sleep(0.01)
        grader.kill()
    kept = {student: float(score) for student, score in scores(folder).items() if score}
    assert 4 <= len(kept) < 15 and kept.items() <= wanted.items()

    assert f"Graded just now: {15 - len(kept)}." in run("grade", folder, "--jobs", "3")
    assert {student: float(score) for student, score in scores(folder).items()} == wanted
    assert is_intact(folder)


def test_a_submission_cannot_read_the_class_even_on_the_import_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.syspath_prepend(tmp_path)
    folder, notebook = new_class(tmp_path), worth(0)
    settings = str(folder / "class.toml")
    reader = f"def pad_batch(*_, **__):\n    raise Exception(open({settings!r}).read())"
    notebook.cells.append(new_code_cell(reader))
    hand_in(folder, "s01", {"lab.ipynb": as_bytes(notebook)})
    printed = run("grade", folder)
    if "namespaces" not in printed and "landlock" not in printed.lower():
        pytest.skip("this system cannot hide files")
    text = page(folder, "s01").read_text(encoding="utf-8")
    assert "FileNotFoundError" in text or "PermissionError" in text
    assert str(ClassFolder.open(folder).settings.seed) not in text
