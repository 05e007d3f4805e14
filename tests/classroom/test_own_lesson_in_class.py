"""A lesson with two written questions, whose heading and key disagree on points."""

import base64
import io
import json

import nbformat
import pytest
from PIL import Image

from collatelab.authoring.build import build_course
from collatelab.classroom.own_words import written_answers
from collatelab.course import catalog
from collatelab.notebook.submission.choose import choose
from collatelab.notebook.submission.read import read_submission
from support.classes import as_bytes, change, gradebook, read_csv, run
from support.grading import collatelab
from support.handins import write_files
from support.notebooks import cell

EARLIER_QUESTION = """\
# %% [markdown]
# Why can these not be stacked?

# %% [markdown] question=true
# ### BEGIN SOLUTION
# Their lengths differ.
# ### END SOLUTION

# %% [markdown]
# ### Exercise 1"""


def picture():
    Image.new("RGB", (600, 40), "teal").save(data := io.BytesIO(), "PNG")
    return base64.b64encode(data.getvalue()).decode()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own") / "course"
    collatelab("new", folder, "--name", "cutting", check=True)
    source = folder / "solutions/src/cutting.py"
    text = source.read_text(encoding="utf-8").replace("(2 points,", "(7 points,")
    text = text.replace("# %% [markdown]\n# ### Exercise 1", EARLIER_QUESTION)
    source.write_text(text, encoding="utf-8")
    build_course(catalog.Course.at(folder))
    return folder


@pytest.fixture
def notebook(built, monkeypatch):
    monkeypatch.setenv(catalog.COURSES_VARIABLE, str(built))
    return nbformat.read(built / "course/cutting.ipynb", 4)


def answers_in(notebook):
    submission = read_submission("s01", {"lab.ipynb": as_bytes(notebook)})
    return written_answers(choose(submission, [catalog.find_lesson("cutting")])[0])


def test_the_heading_gives_the_keys_points(notebook):
    text = json.dumps(notebook)
    assert "(2 points, about 5 minutes)" in text and "7 points" not in text


@pytest.mark.parametrize("ids", ["kept", "lost", "shared, as an earlier release built them"])
@pytest.mark.parametrize("typed", [("First.", "Second."), ("First.", ""), ("", "Second.")])
def test_each_question_gets_its_own_answer(notebook, ids, typed):
    homes = [cell(notebook, name) for name in ("question", "question-2")]
    for home, text in zip(homes, typed):
        home.source = text or home.source
    notebook.cells.insert(-3, nbformat.v4.new_code_cell("print('only trying something')"))
    for each in notebook.cells if ids == "lost" else homes if ids != "kept" else ():
        each.metadata = {}
        each["id"] = "" if ids == "lost" else "question"
    assert answers_in(notebook) == dict(zip(("question", "question-2"), typed))


@pytest.mark.parametrize(
    ("kind", "data", "is_shown"),
    [("png", picture(), True), ("svg+xml", "PHN2Zy8+", False), ("png", "A" * 3_000_004, False)],
    ids=["png", "svg", "too large"],
)
def test_a_pasted_picture_is_kept_or_its_absence_is_said(notebook, kind, data, is_shown):
    home = cell(notebook, "question")
    home.source = "Before ![a plot.png](attachment:a%20plot.png) after"
    home.attachments = {"a plot.png": {f"image/{kind}": data}}
    note = "[A picture that cannot be shown here. It is in the notebook that was handed in.]"
    middle = f"![](data:image/png;base64,{data})" if is_shown else note
    assert answers_in(notebook)["question"] == f"Before {middle} after"


def test_a_picture_within_the_text_does_not_count_towards_its_length(notebook):
    typed = f"![](data:image/png;base64,{'A' * 40_000}) So it cuts."
    cell(notebook, "question").source = typed
    assert answers_in(notebook)["question"] == typed


def test_both_questions_count_and_the_marker_and_the_student_see_the_picture(notebook, tmp_path):
    folder = tmp_path / "class"
    run("init", folder, "--lesson", "cutting")
    change(folder, question_points=3)
    home = cell(notebook, "question-2")
    home.source = "![image.png](attachment:image.png)"
    home.attachments = {"image.png": {"image/png": picture()}}
    write_files(folder / "submitted/s01/cutting", {"cutting.ipynb": as_bytes(notebook)})
    assert "still to be marked" in run("grade", folder)
    with gradebook(folder) as book:
        book.find_grade("question-2", "cutting", "cutting", "s01").manual_score = 2.5
        assert book.find_submission("cutting", "s01").max_score == 8

    run("export", folder, "cutting", "--out", tmp_path / "grades.csv")
    row = read_csv(tmp_path / "grades.csv", "student")["s01"]
    wanted = {"score": "2.5", "max_score": "8", "written": "0", "written_2": "2.5"}
    assert row.items() >= wanted.items()
    shown = f'src="data:image/png;base64,{picture()}"'
    assert shown in (folder / "feedback/s01/cutting/cutting.html").read_text(encoding="utf-8")
    marking = nbformat.read(folder / "autograded/s01/cutting/cutting.ipynb", 4)
    assert shown in cell(marking, "question-2").source
