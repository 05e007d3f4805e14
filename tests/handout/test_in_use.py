"""A handout in a student's hands, and on its way back."""

import json
import os
import re
import shutil
import tarfile

import nbformat
import pytest
from nbformat.v4 import new_code_cell
from nbgrader.api import Gradebook

from collatelab.core import paths
from collatelab.course import catalog
from collatelab.grading.find import find_submissions
from collatelab.grading.grader import grade_work
from collatelab.moved import HOMES
from collatelab.notebook.submission.choose import choose
from support.grading import grade
from support.habits import without_demonstrations
from support.handouts import (
    answer_to,
    notebook_in,
    python,
    stored_in,
    unzipped_handout,
    without_the_project,
)
from support.notebooks import cell, run, save, solved, text_of, untouched

LESSON = catalog.find_lesson("04")
FIRST_HINT, SECOND_HINT, *_ = LESSON.exercise("pad_batch").hints

ASKS = {
    "home": "import collatelab; print(collatelab.__file__)",
    "key": "try:\n    import collatelab_key\nexcept ImportError:\n    print('absent')",
    "check": "print(check(pad_batch).passed)",
    "solution": "solution('pad_batch')",
    "hint": "hint('pad_batch'); hint('pad_batch')",
    "predict": "predict('filler-mean', 2.0)",
    "typo": "with fails():\n    hint('pad_bach')",
    "wrong": "def pad_batch(sequences):\n    return sequences",
    "waits": "%%needs pad_batch\nprint('ran')",
}


@pytest.fixture
def handout(tmp_path):
    return unzipped_handout(LESSON, tmp_path)


@pytest.fixture
def not_installed(tmp_path, monkeypatch):
    variables = without_the_project(tmp_path)
    monkeypatch.setenv("PYTHONPATH", variables["PYTHONPATH"])
    return variables


def answers_to_asks(notebook, handout):
    notebook.cells += [new_code_cell(source, id=name) for name, source in ASKS.items()]
    run(notebook, handout)
    said = {name: " ".join(text_of(cell(notebook, name)).split()) for name in ASKS}
    assert said["home"] == str(handout / "collatelab/__init__.py")
    assert "check is not available" in said["check"] and said["check"].endswith("False")
    assert "solution is not available" in said["solution"]
    assert FIRST_HINT in said["hint"] and SECOND_HINT not in said["hint"]
    assert "no further hints" in said["hint"]
    assert "You called it" in said["predict"]
    assert "Is it 'pad_batch'?" in said["typo"]
    assert said["waits"] == "Skipped until pad_batch passes its example."
    return said


@pytest.mark.full
def test_an_untouched_handout_runs_where_the_project_is_not_installed(handout, not_installed):
    outside = python("-c", "import collatelab", cwd=handout.parent, variables=not_installed)
    assert "No module named 'collatelab'" in outside.stderr
    notebook = notebook_in(handout, LESSON)
    assert answers_to_asks(notebook, handout)["key"] == "absent"
    waiting = [text_of(c) for c in notebook.cells if c.source.startswith("%%needs")]
    assert len(waiting) > 3 and all(text.startswith("Skipped until") for text in waiting)


def test_a_solved_handout_runs_where_the_project_is_not_installed(handout, not_installed):
    notebook = run(notebook_in(handout, LESSON, solve=True), handout)
    text = "\n".join(map(text_of, notebook.cells))
    assert text.count("As expected.") == len(LESSON.points)
    assert "Skipped" not in text and "same outputs on the real tokens: True" in text


def test_a_handout_is_the_same_where_the_project_is_installed(handout):
    notebook = without_demonstrations(notebook_in(handout, LESSON, solve=True))
    assert answers_to_asks(notebook, handout)["key"] == ""


@pytest.mark.full
@pytest.mark.parametrize("name", catalog.lessons())
def test_every_untouched_handout_runs(tmp_path, not_installed, name):
    lesson = catalog.find_lesson(name)
    folder = unzipped_handout(lesson, tmp_path)
    notebook = run(notebook_in(folder, lesson), folder)
    examples = [text_of(cell(notebook, f"example-{exercise}")) for exercise in lesson.points]
    assert not any(text.startswith("The example did not run") for text in examples)


@pytest.mark.parametrize("name", ["04_padding.ipynb", "my work.ipynb"])
def test_a_zip_of_the_whole_folder_is_graded_as_the_notebook(handout, warm_launcher, name):
    notebook = notebook_in(handout, LESSON, solve=True)
    (handout / "04_padding.ipynb").unlink()
    save(notebook, handout / name)
    archive = shutil.make_archive(handout.parent / "s01", "zip", handout.parent, handout.name)
    [submission] = find_submissions([type(handout)(archive)])
    [work] = choose(submission, list(catalog.lessons().values()))
    result = grade_work(work, warm_launcher, seed=0, timeout=5)
    assert (result.student, result.score) == ("s01", 10)
    assert [note for note in result.notes if "by its content" not in note] == []


def test_stock_nbgrader_grades_a_whole_folder_of_either_release(handout, tmp_path):
    def nbgrader(*arguments):
        done = python("-m", "nbgrader", *arguments, cwd=tmp_path / "stock", variables={})
        assert done.returncode == 0, done.stderr

    source = solved()
    source.cells = [c for c in source.cells if c.id != "question"]
    save(source, tmp_path / "stock/source/lab/04_padding.ipynb")
    nbgrader("generate_assignment", "lab")
    answers = {name: answer_to(LESSON, name) for name in ("pad_batch", "lengths_to_mask")}
    notebook = without_demonstrations(notebook_in(handout, LESSON, **answers))
    helpers = "from collatelab import *\nimport collatelab.processes\nprint('all there')"
    notebook.cells.append(new_code_cell(helpers, id="helpers"))
    save(notebook, handout / "04_padding.ipynb")
    shutil.copytree(handout, tmp_path / "stock/submitted/s01/lab")
    with tarfile.open(paths.CHECKOUT / "tests/upgrade/made_by/0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    save(notebook, tmp_path / "old/handout/04_padding.ipynb")
    shutil.copytree(tmp_path / "old/handout", tmp_path / "stock/submitted/s02/lab")
    nbgrader("autograde", "lab")
    assert (tmp_path / "stock/autograded/s01/lab/collatelab/_bundled/handout.json").is_file()
    with Gradebook(f"sqlite:///{tmp_path / 'stock/gradebook.db'}") as gradebook:
        assert [gradebook.find_submission("lab", s).score for s in ("s01", "s02")] == [5, 5]
    for student in ("s01", "s02"):
        graded = nbformat.read(tmp_path / f"stock/autograded/{student}/lab/04_padding.ipynb", 4)
        assert text_of(cell(graded, "helpers")).strip() == "all there"


def test_old_import_paths_in_a_handout(handout, not_installed):
    script = (
        "import importlib, importlib.util, collatelab.moved\n"
        "for old, home in collatelab.moved.HOMES.items():\n"
        "    old += '.release' * (old == 'handout')\n"
        "    try: print(old, importlib.import_module(f'collatelab.{old}').__name__)\n"
        "    except ModuleNotFoundError as error: print(old, f'absent:{error.name}')\n"
        "assert importlib.util.find_spec('collatelab.running.nothing') is None"
    )
    done = python("-c", script, cwd=handout, variables=not_installed)
    assert done.returncode == 0, done.stderr
    wanted = {old: f"collatelab.{home}" for old, home in HOMES.items() if old != "handout"}
    wanted |= {old: f"absent:collatelab.{old}" for old in ("exam", "handout.release")}
    wanted |= {old: f"absent:collatelab.{old}" for old in ("catalog", "lms")}
    wanted["authoring.notebooks"] = "absent:collatelab.authoring"
    assert dict(map(str.split, done.stdout.splitlines())) == wanted


def precheck(handout, variables, *arguments):
    """From another folder, so that the handout has to find its own notebook and data."""
    script = handout / "check_before_handing_in.py"
    done = python(script, *arguments, cwd=handout.parent, variables=variables)
    assert done.stderr == ""
    return done.returncode, done.stdout


def test_the_precheck_and_grading_both_pass_input_outside_an_answer(
    handout, not_installed, warm_launcher
):
    asks_first = f"name = input()\n{answer_to(LESSON, 'pad_batch')}"
    notebook = without_demonstrations(notebook_in(handout, LESSON, True, pad_batch=asks_first))
    notebook.cells.append(new_code_cell("data.glosses()\nopen('README.md').close()"))
    save(notebook, handout / "04_padding.ipynb")
    code, said = precheck(handout, not_installed)
    result = grade(warm_launcher, notebook)
    assert (code, result.score) == (0, 10), said
    assert "Ready: hand in 04_padding.ipynb" in said
    assert "input() cannot be used" in said and "input() cannot be used" in result.notes[0]


@pytest.mark.full
def test_the_precheck_names_each_problem(handout, not_installed, warm_launcher):
    answers = {
        "pad_batch": "def pad_batch(sequences, pad_value=0):\n    return input()",
        "lengths_to_mask": "def lengths_to_mask(lengths, max_len=None):\n    return lengths",
        "text_collate": "def text_collate(batch): ...\n1 / 0",
    }
    notebook = without_demonstrations(notebook_in(handout, LESSON, **answers))
    assert "input()" in grade(warm_launcher, notebook).exercises[0].evidence.traceback
    notebook.cells += [new_code_cell("while True: pass"), new_code_cell("import os; os._exit(0)")]
    stored = json.dumps(stored_in(handout) | {"timeout": 2})
    (handout / "collatelab/_bundled/handout.json").write_text(stored, encoding="utf-8")
    os.utime(save(notebook, handout / "mine.ipynb"), (0, 1e9))
    code, said = precheck(handout, not_installed, handout / "mine.ipynb")
    assert code == 1
    for finding in (
        "04_padding.ipynb was saved more recently",
        "pad_batch fails its example: NoKeyboard: input() cannot be used",
        "lengths_to_mask fails its example.",
        "masked_mean has no answer yet",
        "(def text_collate(batch): ...) raised ZeroDivisionError",
        "(import os; os._exit(0)) was cut short: it ended Python with exit status 0",
        "(while True: pass) was cut short: it used more than 2 seconds of CPU time",
    ):
        assert finding in said


def test_the_precheck_refuses_the_wrong_file(handout, not_installed):
    other = next(name for name in catalog.lessons() if name != LESSON.name)
    save(untouched(other), handout / "other.ipynb")
    (handout / "cut.ipynb").write_bytes((paths.COURSE / "04_padding.ipynb").read_bytes()[:3000])
    script = (
        "import pathlib, sys; from collatelab.learn import precheck as p\n"
        "handout = p.WithoutKey()\n"
        "for name in sys.argv[1:]: print(list(p.findings(pathlib.Path(name), handout))[-1])"
    )
    files = ["04_padding.ipynb", "other.ipynb", "cut.ipynb", "absent.ipynb"]
    said = python("-c", script, *files, cwd=handout, variables=not_installed).stdout.splitlines()
    causes = ["no answers in it", "no cell or answer of 04_padding", "cut", "cannot be read"]
    assert len(said) == 4 and all("PROBLEM" in s and c in s for s, c in zip(said, causes)), said


@pytest.mark.full
def test_the_precheck_is_not_ready_where_grading_would_take_points(
    tmp_path, not_installed, warm_launcher
):
    handout = unzipped_handout(LESSON, tmp_path, question_points=2)
    (handout / "myutils.py").write_bytes(b"def same(x): return x")
    imports = f"from myutils import same\n@same\n{answer_to(LESSON, 'masked_mean')}"
    notebook = notebook_in(handout, LESSON, True, masked_mean=imports)
    notebook.cells.append(new_code_cell("def text_collate(batch, pad_id=0):\n    return batch"))
    save(notebook, handout / "04_padding.ipynb")

    code, said = precheck(handout, not_installed)
    assert code == 1 and "Ready" not in said
    passed = [exercise.id for exercise in grade(warm_launcher, notebook).exercises if exercise]
    assert re.findall(r"(\w+) passes its example", said) == passed == [*LESSON.points][:2]
    assert "Your code needs myutils.py" in said and "text_collate fails its example" in said
    assert "The written question carries points, and has no answer yet." in said

    notebook.cells.pop()
    cell(notebook, "question").source = "The padding is counted in the divisor."
    save(notebook, handout / "04_padding.ipynb")
    archive = shutil.make_archive(tmp_path / "mine", "zip", handout.parent, handout.name)
    code, said = precheck(handout, not_installed, archive)
    assert code == 0 and "Ready: hand in mine.zip" in said, said


@pytest.mark.full
@pytest.mark.parametrize("name", catalog.lessons())
def test_the_precheck_passes_every_solved_handout(tmp_path, not_installed, name):
    lesson = catalog.find_lesson(name)
    folder = unzipped_handout(lesson, tmp_path)
    save(notebook_in(folder, lesson, solve=True), folder / f"{name}.ipynb")
    code, said = precheck(folder, not_installed)
    assert (code, said.count("passes its example")) == (0, len(lesson.points)), said
