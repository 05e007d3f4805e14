"""nbgrader's own commands, run in a class folder."""

import copy
import json
import re

import nbformat
import pytest

from collatelab.course import catalog
from support.classes import (
    LESSON,
    ONE_TOO_MANY,
    STARTERS,
    as_bytes,
    change,
    gradebook,
    hand_in,
    mark,
    nbgrader,
    new_class,
    page,
    read_csv,
    run,
    unhighlighted,
    worth,
)
from support.handins import write_files
from support.notebooks import answered, cell

NAME = f"{LESSON}.ipynb"


def damaged():
    """By student: their files, the score they meant, and words from their feedback."""
    skipped = answered(masked_mean="def masked_mean(*_, **__):\n    return None")
    cell(skipped, "check-masked_mean").metadata.tags = ["skip-execution"]
    doubled = worth(10)
    answer = cell(doubled, "answer-pad_batch")
    doubled.cells.insert(doubled.cells.index(answer), copy.deepcopy(answer))
    retyped = worth(10)
    cell(retyped, "answer-pad_batch").cell_type = "markdown"
    deleted = worth(8)
    deleted.cells = [each for each in deleted.cells if not each.id.startswith("check")]
    stripped = worth(10)
    for each in stripped.cells:
        each.metadata = {}
        del each["id"]
    kernel = worth(10)
    kernel.metadata.kernelspec.name = "my-laptop"
    script = "\n\n".join(c.source for c in worth(5).cells if c.id.startswith("answer"))
    copies = {NAME: as_bytes(worth(0)), f"{LESSON} (1).ipynb": as_bytes(worth(8))}
    return {
        "skip-tag": ({NAME: as_bytes(skipped)}, 8, "masked_mean: not right yet"),
        "doubled": ({NAME: as_bytes(doubled)}, 10, "The last definition was graded"),
        "retyped": ({NAME: as_bytes(retyped)}, 10, "is not a code cell"),
        "tests-deleted": ({NAME: as_bytes(deleted)}, 8, "8 of 10 points"),
        "stripped": ({NAME: as_bytes(stripped)}, 10, "lost their ids"),
        "renamed": ({"my padding.ipynb": as_bytes(worth(10))}, 10, "by its content"),
        "two-copies": (copies, 8, "(1).ipynb was graded, not"),
        "kernel": ({NAME: as_bytes(kernel)}, 10, "10 of 10 points"),
        "script": ({"lab.py": script}, 5, "5 of 10 points"),
        "cut-off": ({NAME: as_bytes(worth(10))[:3000]}, None, "Not graded"),
        "pdf": ({"lab.pdf": b"%PDF-1.7\n"}, None, "It is a PDF"),
    }


@pytest.fixture(scope="module")
def autograded(tmp_path_factory):
    folder = new_class(tmp_path_factory.mktemp("nbgrader"), [*damaged(), "absent"])
    for student, (files, _, _) in damaged().items():
        hand_in(folder, student, files)
    nbgrader(folder, "autograde", LESSON)
    nbgrader(folder, "export")
    return folder


@pytest.mark.parametrize("student", list(damaged()))
def test_autograde_grades_the_original_as_the_student_meant_it(autograded, student):
    files, points, words = damaged()[student]
    row = read_csv(autograded / "grades.csv", "student_id")[student]
    expected = ("", "unreadable") if points is None else (str(points), "graded")
    assert (row["score"], row["status"], row["max_score"]) == (*expected, "10")
    assert words in page(autograded, student).read_text(encoding="utf-8")
    with gradebook(autograded) as book:
        submission = book.find_submission(LESSON, student)
        assert (submission.score, submission.needs_manual_grade) == (points or 0, points is None)
    nbformat.validate(nbformat.read(autograded / "autograded" / student / LESSON / NAME, 4))
    place = autograded / "submitted" / student / LESSON
    assert {path.name for path in place.iterdir()} == set(files)


def test_feedback_has_the_diagnosis_and_marks_but_no_hidden_source(graded):
    change(graded, question_points=2)
    mark(graded, "s02", "check-masked_mean", 1.5)
    nbgrader(graded, "generate_feedback", LESSON)
    text = page(graded, "s02").read_text(encoding="utf-8")
    assert "one-too-many" in text and ONE_TOO_MANY.splitlines()[1] in unhighlighted(text)
    assert "1.5 of 2" in text and "<script" not in text
    assert (page(graded, "s02").parent / "timestamp.txt").exists()  # release_feedback needs it

    notebook = json.loads((graded / "autograded" / "s02" / LESSON / NAME).read_bytes())
    text += "\n".join(each["source"] for each in notebook["cells"])
    solution = catalog.find_lesson(LESSON).cell("answer", "masked_mean").source
    secrets = set(solution.splitlines()) - set(STARTERS["masked_mean"].splitlines())
    secrets = {line.strip() for line in secrets if "SOLUTION" not in line} - {""}
    for secret in [*secrets, "HIDDEN TESTS", ".score", "Model answer", "Rubric"]:
        assert secret not in text.replace(".score {", "")


def test_export_is_quoted_and_never_gives_a_stale_score_or_a_false_zero(graded):
    hand_in(graded, "s03", {NAME: "{"})
    printed = nbgrader(graded, "export")
    rows = read_csv(graded / "grades.csv", "student_id")
    assert (rows["s01"]["last_name"], rows["s01"]["score"]) == ("Ng, Jr.", "10")
    assert rows["s02"]["first_name"] == "'=1+1"
    assert [
        (rows[s]["raw_score"], rows[s]["score"], rows[s]["status"]) for s in ("s03", "s04", "s05")
    ] == [
        ("", "", "stale"),
        ("", "", "unreadable"),
        ("", "", "missing"),
    ]
    assert "No score for s03" in printed


@pytest.mark.parametrize("points", [0, pytest.param(2, marks=pytest.mark.full)])
def test_generate_assignment_writes_the_whole_handout(graded, points):
    change(graded, question_points=points)
    run("grade", graded)
    nbgrader(graded, "generate_assignment", LESSON, "--force")  # as formgrader's button has it
    for name in ("check_before_handing_in.py", "collatelab/__init__.py", f"../{LESSON}.zip"):
        assert (graded / "release" / LESSON / name).is_file()
    released = (graded / "release" / LESSON / NAME).read_text(encoding="utf-8")
    assert "YOUR CODE HERE" in released and "Model answer" not in released


@pytest.mark.full
def test_with_no_sandbox_autograde_gives_advice_that_works(graded, monkeypatch):
    monkeypatch.setenv("COLLATELAB_ISOLATION", "portable")
    hand_in(graded, "s05", {NAME: as_bytes(worth(5))})
    command = graded, "autograde", LESSON, "--student", "s05"
    line, path = re.search(
        r"add the line `(.*?)` to (.*\.py)", nbgrader(*command, fails=True)
    ).groups()
    with open(path, "a", encoding="utf-8") as file:
        file.write(f"{line}\n")
    nbgrader(*command)
    assert "5 of 10 points" in page(graded, "s05").read_text(encoding="utf-8")


@pytest.mark.full
def test_an_existing_course_keeps_its_own_assignments(tmp_path):
    nbgrader(tmp_path, "quickstart", "class")
    folder = tmp_path / "class"
    nbgrader(folder, "generate_assignment", "ps1")
    solved = {path.name: path.read_bytes() for path in (folder / "source" / "ps1").glob("*.ipynb")}
    write_files(folder / "submitted" / "s01" / "ps1", solved)
    config = (folder / "nbgrader_config.py").read_bytes()

    run("init", folder, "--lesson", LESSON)
    for student in ("s01", "s02"):
        hand_in(folder, student, {NAME: as_bytes(worth(8))})
    nbgrader(folder, "autograde", "*", "--student", "s01")
    nbgrader(folder, "export", "--assignment", "ps1", "--to", "theirs.csv")
    nbgrader(folder, "export", "--assignment", LESSON, "--to", "ours.csv")
    assert (folder / "nbgrader_config.py").read_bytes().startswith(config)
    assert float(read_csv(folder / "theirs.csv", "student_id")["s01"]["score"]) > 0
    ours = read_csv(folder / "ours.csv", "student_id")
    assert (ours["s01"]["score"], ours["s02"]["score"]) == ("8", "")
    assert "--no-execute cannot" in nbgrader(
        folder, "autograde", LESSON, "--no-execute", fails=True
    )
