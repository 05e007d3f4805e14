"""Today's code opens what each release stored. make_fixture.py says what is in an archive."""

import csv
import html
import io
import json
import os
import re
import shutil
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path

import pytest

from collatelab.core import paths
from collatelab.course import catalog
from collatelab.course.fingerprints import VERSION
from support.classes import (
    LESSON,
    change,
    gradebook,
    is_intact,
    nbgrader,
    read_csv,
    run,
    unhighlighted,
)
from support.grading import collatelab, results_in
from support.handouts import python, without_the_project

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs the sandbox")

ARCHIVES = sorted(Path(__file__).with_name("made_by").glob("*.tar.xz"))
OWN, EXAM = "cutting", "midterm"
ASSIGNMENTS = (LESSON, OWN, EXAM)
OWN_KEY = Path("own/key/lesson_cutting")
# What a page said, and says now that a verdict and a mean have the points given by hand.
CORRECTED = {
    "✗ masked_mean: raised an error (0 of 2 points)": (
        "✗ masked_mean: raised an error (1 of 2 points)"
    ),
    "Comment: Divide by the number of real tokens.": "Divide by the number of real tokens.",
    "2.2 of 3": "2 of 3",
    "2.1 of 3": "1.9 of 3",
}


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.removesuffix(".tar.xz"))
def old(request, tmp_path, monkeypatch):
    monkeypatch.setenv(catalog.COURSES_VARIABLE, "")  # opening the class adds its course
    top = tmp_path / request.param.name.removesuffix(".tar.xz")
    with tarfile.open(request.param) as archive:
        archive.extractall(top, filter="data")
    return top


def export(old, name):
    printed = run("export", old / "class", name, "--out", old / "now.csv")
    return (old / "now.csv").read_bytes(), printed


def column(old, name, title):
    export(old, name)
    rows = read_csv(old / "now.csv", "student")
    return {student: row[title] for student, row in rows.items() if row["status"] != "missing"}


def is_as_it_was(old, name):
    """A later release may add columns at the end."""
    now, then = (
        list(csv.reader(io.StringIO(data.decode())))
        for data in (export(old, name)[0], (old / f"expected/{name}.csv").read_bytes())
    )
    return [row[: len(then[0])] for row in now] == then


def lost_from(page, old_page):
    """A later release may add to a page, or style it otherwise."""

    def pieces(data):
        text = re.sub(r"(?s)<style.*?</style>", "", unhighlighted(data.decode()))
        return {html.unescape(piece).strip() for piece in re.split(r"<[^>]*>|\n", text)}

    now = pieces(page)
    return {piece for piece in pieces(old_page) - now if CORRECTED.get(piece) not in now}


def edit(path, before, after):
    text = path.read_text(encoding="utf-8")
    assert before in text
    path.write_text(text.replace(before, after), encoding="utf-8")


def keep_the_end(key_file):
    """Make s02's wrong answer the right one."""
    edit(key_file, "tolist()[:shortest]", "tolist()[len(sequence) - shortest :]")


def releases(old, name, student):
    stored = json.loads((old / f"class/records/{name}/results/{student}.json").read_bytes())
    return {exercise: each["release"].split("+")[0] for exercise, each in stored["origins"].items()}


def what_students_were_given(old):
    files = [*old.glob("class/feedback/*/*/*.html"), *old.glob("class/autograded/*/*/*.ipynb")]
    with gradebook(old / "class") as book:
        scores = [book.find_submission(name, "s02").score for name in ASSIGNMENTS]
    return {path: path.read_bytes() for path in files}, scores


def test_the_version_is_the_packages():
    project = tomllib.loads((paths.CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))
    assert project["project"]["version"] == VERSION


@pytest.mark.parametrize("after_grade", [False, pytest.param(True, marks=pytest.mark.full)])
def test_a_class_gives_what_it_gave(old, after_grade):
    folder, expected = old / "class", old / "expected"
    if after_grade:
        assert run("grade", folder).count("Graded just now: 0.") == len(ASSIGNMENTS)
    for name in ASSIGNMENTS:
        assert is_as_it_was(old, name)
        assert export(old, name)[1].count(f"given by Collate Lab {old.name}") == 1
        run("return", folder, name, "--out", old / "feedback.zip")
        pages = {path.name: path.read_bytes() for path in (expected / name).iterdir()}
        with zipfile.ZipFile(old / "feedback.zip") as packed:
            assert sorted(packed.namelist()) == sorted(pages)
            for file, page in pages.items():
                assert lost_from(packed.read(file), page) == set()

    assert f"given by Collate Lab {old.name}" in run("report", folder)
    report = (folder / "report.html").read_bytes()
    assert lost_from(report, (expected / "report.html").read_bytes()) == set()
    nbgrader(folder, "export")
    assert (folder / "grades.csv").read_bytes() == (expected / "nbgrader.csv").read_bytes()
    assert is_intact(folder)


@pytest.mark.full
def test_force_regrades_to_the_same_scores(old):
    printed = run("grade", old / "class", "--force")
    assert printed.count("Automatic scores that changed: none.") == len(ASSIGNMENTS)
    assert "given by Collate Lab" not in printed
    assert all(is_as_it_was(old, name) for name in ASSIGNMENTS)


def test_other_options_leave_an_earlier_releases_scores_alone(old):
    printed = run("grade", old / "class", "--no-sandbox", "--timeout", 20)
    assert printed.count("Graded just now: 0.") == len(ASSIGNMENTS)


def test_a_seed_changed_before_the_first_command_is_noticed_and_nothing_is_deleted(old):
    before = what_students_were_given(old)
    change(old / "class", seed=1)
    for name in ASSIGNMENTS:
        assert [column(old, name, title)["s02"] for title in ("status", "score")] == ["stale", ""]
    files, scores = what_students_were_given(old)
    assert (files.keys(), scores) == (before[0].keys(), before[1])
    assert all(files[path] == page for path, page in before[0].items() if "s02" in path.parts)

    change(old / "class", seed=3141592653589793)
    assert all(is_as_it_was(old, name) for name in ASSIGNMENTS)


def test_an_own_key_changed_before_the_first_command_is_noticed(old):
    keep_the_end(old / OWN_KEY / "cut.py")
    assert set(column(old, OWN, "status").values()) == {"stale"}
    assert is_as_it_was(old, LESSON) and is_as_it_was(old, EXAM)


def test_editing_one_exercises_key_regrades_that_exercise_alone(old):
    was = column(old, OWN, "cut")["s02"]
    keep_the_end(old / OWN_KEY / "cut.py")
    assert "of cut changed" in export(old, OWN)[1]
    printed = run("grade", old / "class", OWN)
    assert re.search(rf"(?m)^  s02: [\d.]+ to [\d.]+ \(cut {was} to 2\)\.$", printed)
    assert releases(old, OWN, "s02") == {"cut": VERSION, "trim": old.name, "crop": old.name}


@pytest.mark.parametrize(
    ("file", "before", "after", "touched"),
    [
        (OWN_KEY / "_shared.py", "100", "50", "trim, crop"),
        (f"own/solutions/{OWN}.ipynb", "import numpy as np", "import numpy", "cut, trim, crop"),
        (f"own/solutions/{OWN}.ipynb", "Here is the trouble", "Here is the problem", None),
    ],
)
def test_an_edit_touches_the_exercises_that_could_use_it(old, file, before, after, touched):
    export(old, LESSON)  # any command brings the whole class to today's format
    edit(old / file, before, after)
    assert f"of {touched} changed" in export(old, OWN)[1] if touched else is_as_it_was(old, OWN)


@pytest.mark.full
def test_a_data_file_touches_only_a_key_that_reads_files(old):
    export(old, OWN)
    (old / OWN_KEY / "cases.json").write_text("[1]")
    assert is_as_it_was(old, OWN)
    edit(old / OWN_KEY / "cut.py", "import random\n", "import random\nHERE = __file__\n")
    run("grade", old / "class", OWN, "--student", "s01")
    assert column(old, OWN, "status")["s01"] == "graded"
    (old / OWN_KEY / "cases.json").write_text("[2]")
    assert "of cut changed" in column(old, OWN, "notes")["s01"]


def test_new_prose_keeps_the_verdicts_and_new_code_does_not(old):
    export(old, LESSON)
    sent = old / "class/submitted"
    edit(sent / f"s01/{LESSON}/{LESSON}.ipynb", "would count the padding", "counts padding")
    edit(sent / f"s02/{LESSON}/{LESSON}.ipynb", "(width) <= lengths", "(width) < lengths")
    printed = run("grade", old / "class", LESSON)
    assert "Graded just now: 2." in printed and "Automatic scores that changed: 1." in printed
    assert "With marks by hand and any late penalty, it is now 8." in printed
    assert set(releases(old, LESSON, "s01").values()) == {old.name}
    assert set(releases(old, LESSON, "s02").values()) == {VERSION}
    assert "counts padding" in (old / f"class/feedback/s01/{LESSON}/{LESSON}.html").read_text(
        "utf-8"
    )


@pytest.mark.full
def test_a_key_that_cannot_be_imported_costs_nothing_that_was_stored(old):
    export(old, OWN)
    before = what_students_were_given(old)
    edit(old / OWN_KEY / "cut.py", "import random\n", "import randomm\n")
    with pytest.raises(AssertionError, match="No module named 'randomm'"):  # its exit status is 1
        run("grade", old / "class", OWN)
    assert set(column(old, OWN, "score").values()) == {""}
    assert what_students_were_given(old) == before

    edit(old / OWN_KEY / "cut.py", "import randomm\n", "import random\n")
    assert is_as_it_was(old, OWN)


@pytest.mark.full
def test_the_next_upgrade_leaves_a_class_alone_and_checks_a_workspace_again(old):
    run("grade", old / "class", OWN, "--force")
    assert collatelab("progress", old / "workspace").returncode == 0
    checked = {path: path.read_bytes() for path in old.glob("workspace/.progress/*")}
    later = old / "later"
    for name in ("autograder", "solutions", "datasets"):
        shutil.copytree(paths.CHECKOUT / name, later / name)
    edit(later / "autograder/collatelab/learn/drawing/signals.py", '"""', '""" ')
    upgraded = os.environ | {"PYTHONPATH": str(later / "autograder")}

    done = collatelab("class", "grade", old / "class", OWN, env=upgraded)
    assert "Graded just now: 0." in done.stdout
    assert f"given by Collate Lab {VERSION}+" in done.stdout
    assert collatelab("progress", old / "workspace", env=upgraded).returncode == 0
    assert {path: path.read_bytes() for path in checked} != checked


@pytest.mark.full
def test_a_handout_runs_alone_and_its_notebook_grades(old):
    handout = old / "handout"
    shutil.copy(old / f"class/submitted/s01/{LESSON}/{LESSON}.ipynb", handout)
    done = python("check_before_handing_in.py", cwd=handout, variables=without_the_project(old))
    assert done.returncode == 0, done.stdout + done.stderr
    collatelab("grade", handout, "--out", old / "graded", check=True)
    assert [entry["score"] for entry in results_in(old / "graded").values()] == [10]


def test_grade_carries_on_in_its_folder_and_says_what_changed(old):
    before = results_in(old / "out")
    edit(old / "hand_in/s02.ipynb", "(width) <= lengths", "(width) < lengths")
    done = collatelab("grade", old / "hand_in", "--out", old / "out", check=True)
    after = results_in(old / "out")
    assert (after["s02"]["score"], after["s03"]["score"]) == (10, before["s03"]["score"])
    assert after["s03"].keys() >= before["s03"].keys()
    assert (
        f"Automatic scores that changed: 1.\n  s02: {before['s02']['score']:g} to 10" in done.stdout
    )


@pytest.mark.full
def test_progress_says_what_it_would_in_a_new_workspace(old):
    new = old / "new"
    shutil.copytree(old / "workspace", new, ignore=shutil.ignore_patterns(".progress"))
    said = collatelab("progress", old / "workspace", check=True).stdout
    assert said == collatelab("progress", new, check=True).stdout
    assert (
        said.splitlines()[-1] == (old / "expected/progress.txt").read_text("utf-8").splitlines()[-1]
    )
