"""An assignment of picked exercises, from its handout to its grades."""

import ast
import json
import re
import shutil
import zipfile

import jupytext
import nbformat
import pytest
from typer.testing import CliRunner

from collatelab.authoring.answers import notebook_namespace
from collatelab.authoring.build import build_course
from collatelab.authoring.new import new_lesson
from collatelab.classroom.folder import ClassFolder
from collatelab.classroom.gradescope.run import main as run_autograder
from collatelab.classroom.handout.contents import handout_files
from collatelab.cli import app
from collatelab.core.errors import UserError
from collatelab.course import catalog
from collatelab.course.picks import Selection, picked_assignment
from collatelab.learn import data
from collatelab.learn.examples import passes
from collatelab.notebook.builder import solved_notebook
from collatelab.notebook.names import unwrapped
from collatelab.notebook.outline import Outline
from collatelab.notebook.solutions import without_markers
from support.classes import as_bytes, gradebook, nbgrader, read_csv, run
from support.handins import write_files
from support.handouts import answer_to, python, without_the_project
from support.notebooks import cell, read, save

CLASS = """\
format = 1
seed = 7
time_zone = "UTC"
credit = "ideas"
courses = [{courses}]
[assignments.04_padding]
[assignments.hw2]
exercises = ["text_collate"]
[assignments.hw1]
"""
HW1 = """\
introduction = "Work alone, please."
exercises = { text_collate = 4, graph_mean_pool = 6.5 }
bonus = { xywh_to_xyxy = 2 }
"""
ROSTER = "id,email\n" + "".join(f"s0{n},S0{n}@example.edu\n" for n in range(1, 5))
EXERCISES = list(catalog.lessons_by_exercise())


def released(root, section=HW1, courses=""):
    write_files(root, {"class.toml": CLASS.format(courses=courses) + section, "roster.csv": ROSTER})
    return run("release", root, "hw1")


def solving(root, *names, student=None):
    """The notebook that was handed out, with right answers to those named."""
    folder = ClassFolder.open(root)
    assignment = folder.assignment_for(folder.settings_of("hw1"), student)
    notebook = read(root / (f"exams/hw1/{student}" if student else "release/hw1") / "hw1.ipynb")
    for name in names:
        cell(notebook, f"answer-{name}").source = without_markers(answer_to(assignment, name))
    return notebook


def exported(root, name="hw1"):
    run("export", root, name, "--out", root.parent / "grades.csv")
    return read_csv(root.parent / "grades.csv", "student")


def on_gradescope(root, notebook, email="s01@example.edu"):
    with zipfile.ZipFile(root / "gradescope/hw1-autograder.zip") as archive:
        archive.extractall(root.parent / "autograder/source")
    save(notebook, root.parent / "autograder/submission/hw1.ipynb")
    metadata = json.dumps({"users": [{"email": email}]})
    run_autograder(write_files(root.parent / "autograder", {"submission_metadata.json": metadata}))
    return json.loads((root.parent / "autograder/results/results.json").read_bytes())


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv(catalog.COURSES_VARIABLE, "")
    return tmp_path / "class"


def test_the_handout_has_what_was_picked_and_what_that_calls(root):
    said = released(root)
    assert "gives students the solution to pad_batch, which is an exercise of 04_padding" in said
    notebook = solving(root)
    nbformat.validate(notebook)
    text = " ".join(" ".join(each.source for each in notebook.cells).split())
    assert re.findall(r"### (Ready made|For reference|Exercise \d): `(\w+)`", text) == [
        ("Ready made", "pad_batch"),
        ("Ready made", "lengths_to_mask"),
        ("Exercise 1", "text_collate"),
        *re.findall(r"(For reference): `(graph_collate)`", text),
        ("Exercise 2", "graph_mean_pool"),
        ("Exercise 3", "xywh_to_xyxy"),
    ]
    for words in ("Work alone, please.", "(6.5 points,", "(2 bonus points,", "out of 10.5."):
        assert words in text
    assert "the ready-made `pad_batch`" in text and "earlier answers" not in text

    everything = text + (root / "release/hw1/collatelab/_bundled/handout.json").read_text("utf-8")
    for name in ("text_collate", "graph_mean_pool", "xywh_to_xyxy", "graph_collate", "masked_mean"):
        solution = ast.parse(answer_to(catalog.lesson_of(name), name)).body[-1].body[-1]
        line = answer_to(catalog.lesson_of(name), name).split("\n")[solution.lineno - 1].strip()
        assert line == "return {" or line not in everything, name


@pytest.mark.parametrize(
    ("also", "words"),
    [
        ("pad_batch", "your `pad_batch` and the ready-made `lengths_to_mask`"),
        ("lengths_to_mask", "the ready-made `pad_batch` and your `lengths_to_mask`"),
    ],
)
def test_a_contract_says_whose_each_callee_is(also, words):
    assignment = picked_assignment(Selection("hw", {"text_collate": 1, also: 1}))
    assert list(assignment.points) == [also, "text_collate"]
    assert words in " ".join(" ".join(each.source for each in assignment.cells).split())


def test_a_lesson_at_other_points_keeps_its_teaching():
    lesson = catalog.find_lesson("04")
    selection = Selection(lesson.name, dict.fromkeys(lesson.points, 5), {"xywh_to_xyxy": 1})
    assignment = picked_assignment(selection, lesson)
    assert {each.id for each in lesson.cells} < {each.id for each in assignment.cells}
    text = "\n".join(each.source for each in assignment.cells)
    assert re.findall(r"### Exercise \d.*\((.*?),", text) == [*["5 points"] * 4, "1 bonus point"]
    assert (assignment.max_score, assignment.ready_made) == (20, ())


def test_every_exercise_can_be_set_with_every_other():
    assignment = picked_assignment(Selection("all", dict.fromkeys(EXERCISES)))
    assert (list(assignment.points), assignment.ready_made) == (EXERCISES, ())


def test_exercises_lists_what_can_be_picked():
    listed = CliRunner().invoke(app, ["exercises"]).output
    rows = {line.split()[0]: line for line in listed.splitlines() if line.strip()}
    assert {*EXERCISES, "collate_graphs"} <= rows.keys()
    assert re.search(r"04_padding +Padding +\d+ +3 +pad_batch, lengths_to_mask", listed)
    assert "mask-from-pad-id" in CliRunner().invoke(app, ["exercises", "text_collate"]).output
    assert "Is it 'pad_batch'" in str(CliRunner().invoke(app, ["exercises", "pad_bach"]).exception)


@pytest.mark.full
def test_it_is_graded_as_a_notebook_or_a_script_and_not_as_another_assignment(root):
    released(root)
    run("release", root, "hw2")
    script = jupytext.writes(solving(root, "text_collate", "xywh_to_xyxy"), "py:percent")
    write_files(
        root / "submitted",
        {
            "s01/hw1/hw1.ipynb": as_bytes(solving(root, "text_collate", "graph_mean_pool")),
            "s02/hw1/hw1.py": script,
            "s03/hw1/hw1.ipynb": (root / "release/hw2/hw2.ipynb").read_bytes(),
            "s03/04_padding/04_padding.ipynb": as_bytes(solving(root, "text_collate")),
        },
    )
    run("grade", root)
    rows = exported(root)
    assert [(rows[s]["score"], rows[s]["max_score"]) for s in ("s01", "s02", "s03")] == [
        ("10.5", "10.5"),
        ("6", "10.5"),
        ("", "10.5"),
    ]
    assert "assignment hw2, not hw1" in rows["s03"]["notes"]
    assert "assignment hw1, not 04_padding" in exported(root, "04_padding")["s03"]["notes"]
    with gradebook(root) as book:
        assert book.find_submission("hw1", "s02").score == 6


@pytest.mark.full
def test_formgraders_autograde_and_gradescope_take_it(root):
    released(root)
    notebook = solving(root, "text_collate", "graph_mean_pool", "xywh_to_xyxy")
    save(notebook, root / "submitted/s01/hw1/hw1.ipynb")
    hooks = "from collatelab.classroom.nbgrader_hooks import configure\n"
    write_files(root, {"nbgrader_config.py": hooks + "configure(get_config(), __file__)"})
    nbgrader(root, "autograde", "hw1")
    assert exported(root)["s01"]["score"] == "12.5"
    assert cell(read(root / "autograded/s01/hw1/hw1.ipynb"), "check-xywh_to_xyxy").outputs

    assert "set 10.5 autograder points" in run("gradescope", root, "hw1")
    results = on_gradescope(root, notebook)
    assert results["score"] == 12.5
    assert [(t["score"], t["max_score"]) for t in results["tests"]] == [(4, 4), (6.5, 6.5), (2, 0)]


@pytest.mark.full
def test_a_family_among_the_picks_is_drawn_for_each_student(root):
    released(root, "exercises = { text_collate = 1, collate_graphs = 9 }")
    own = solving(root, "text_collate", "collate_graphs", student="s01")
    save(own, root / "submitted/s01/hw1/hw1.ipynb")
    save(own, root / "submitted/s02/hw1/hw1.ipynb")
    run("grade", root, "hw1")
    rows = exported(root)
    assert rows["s01"]["score"] == "10" and 1 <= float(rows["s02"]["score"]) < 10

    run("gradescope", root, "hw1")
    assert on_gradescope(root, own)["score"] == 10
    assert on_gradescope(root, own, "s02@example.edu")["score"] == float(rows["s02"]["score"])
    assert on_gradescope(root, own, "other@example.edu")["extra_data"]["status"] == "ungraded"


def lesson_with_data(folder, place="data/cutting/"):
    """Its solution needs a number from a file."""
    course, (source, _) = new_lesson(folder, "cutting", None)
    reads = (
        f'show, solution\n\nwith open("{place}start.txt") as file:\n    START = int(file.read())'
    )
    text = source.read_text(encoding="utf-8").replace("show, solution", reads, 1)
    source.write_text(text.replace("[:shortest]", "[START:shortest]"), encoding="utf-8")
    write_files(course.learner, {f"{place}start.txt": "0"})
    build_course(course)
    return course


OWN = "exercises = { cutting_collate = 3, lengths_to_mask = 1 }"


@pytest.mark.full
def test_a_lesson_of_ones_own_takes_its_data_everywhere(root, tmp_path):
    course = lesson_with_data(tmp_path / "own")
    assert "neither the handout" not in released(root, OWN, '"../own"')
    notebook = solving(root, "cutting_collate", "lengths_to_mask")
    handout = shutil.copytree(root / "release/hw1", tmp_path / "student")
    save(notebook, handout / "hw1.ipynb")
    done = python(
        "check_before_handing_in.py", cwd=handout, variables=without_the_project(tmp_path)
    )
    assert done.returncode == 0, done.stdout + done.stderr

    sent = {"hw1.ipynb": as_bytes(notebook), "data/cutting/start.txt": "1"}
    write_files(root / "submitted/s01/hw1", sent)
    run("grade", root, "hw1")
    assert exported(root)["s01"]["score"] == "4"
    assert "1 of 1 exercises are proved" in CliRunner().invoke(app, ["verify"]).output
    CliRunner().invoke(app, ["start", str(tmp_path / "workspace"), "--no-lab"])
    assert (tmp_path / "workspace/data/cutting/start.txt").read_bytes() == b"0"

    run("gradescope", root, "hw1")
    with zipfile.ZipFile(root / "gradescope/hw1-autograder.zip") as archive:
        assert archive.read("courses/1/course/data/cutting/start.txt") == b"0"
    write_files(course.learner, {"data/cutting/start.txt": "00"})
    assert exported(root)["s01"]["status"] == "stale"


def test_a_data_file_that_would_be_left_out_is_named(root, tmp_path):
    course = lesson_with_data(tmp_path / "own", place="")
    said = released(root, OWN, '"../own"')
    assert "start.txt, which neither the handout nor grading has" in said
    write_files(course.learner, {"data/cutting/large.bin": bytes(20_000_001)})
    with pytest.raises(UserError, match="more than 20 MB"):
        run("release", root, "hw1")


def test_lessons_that_give_one_name_two_meanings_are_refused(root, tmp_path):
    course, (source, _) = new_lesson(tmp_path / "own", "cutting", None)
    text = source.read_text(encoding="utf-8").replace("import numpy as np", "import numpy as F")
    source.write_text(text, encoding="utf-8")
    build_course(course)
    with pytest.raises(UserError, match="in which F means different things"):
        released(root, OWN, '"../own"')


@pytest.mark.full
@pytest.mark.parametrize("name", EXERCISES)
def test_each_exercise_alone_has_a_handout_whose_example_passes(name):
    """The handout's own cells, run in this process with only the answer filled in."""
    alone = picked_assignment(Selection("hw", {name: None}))
    files = handout_files(solved_notebook(alone), alone, hints=0)
    cells = nbformat.reads(files["hw.ipynb"].decode(), 4).cells
    code = {each.id: unwrapped(each.source) for each in cells if each.cell_type == "code"}
    assert "NotImplementedError" in code[f"answer-{name}"]
    code[f"answer-{name}"], example = answer_to(alone, name), code.pop(f"example-{name}")
    with notebook_namespace(Outline("empty", (), {})) as namespace:
        for source in code.values():
            exec(source, namespace)
        assert passes(example, namespace)
    carried = {path.split("/")[3] for path in files if "/_bundled/datasets/" in path}
    for loader in re.findall(r"\bdata\.(\w+)\(", "\n".join([*code.values(), example])):
        assert set(data.FOLDERS.get(loader, ())) <= carried
