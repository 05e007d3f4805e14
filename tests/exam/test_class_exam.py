"""An exam, from `class exam` to grades."""

import json
import pickle
import shutil
import subprocess
import sys
import zipfile

import nbformat
import pytest

from collatelab.authoring.answers import notebook_namespace, verdict_on
from collatelab.classroom.folder import ClassFolder
from collatelab.cli import app
from collatelab.core.errors import UserError
from collatelab.course import catalog
from collatelab.course.exams.paper import drill_lesson
from collatelab.notebook.submission.choose import Flagged, Work, choose
from collatelab.notebook.submission.read import read_submission
from support.classes import as_bytes, change, nbgrader, new_class, read_csv, run
from support.handins import write_files
from support.handouts import python, without_the_project
from support.notebooks import cell, solved

STUDENTS = ("s01", "s02", "s03", "s04")
SEED = 3141592653589793


def new_exam(place, *options):
    folder = new_class(place, STUDENTS)
    change(folder, seed=SEED)
    run("exam", folder, *options)
    return folder


def assignment_for(folder, student, name="exam"):
    opened = ClassFolder.open(folder)
    return opened.assignment_for(opened.settings_of(name), student)


def handed_out(folder, student, name="exam"):
    return nbformat.read(folder / "exams" / name / student / f"{name}.ipynb", 4)


def answered(folder, student):
    notebook = handed_out(folder, student)
    for answer in assignment_for(folder, student).cells:
        if answer.role == "answer":
            cell(notebook, answer.id).source = answer.source
    return notebook


def collect(folder, notebooks):
    files = {f"{student}/exam.ipynb": as_bytes(each) for student, each in notebooks.items()}
    run("collect", folder, "exam", write_files(folder.parent / "download", files))


def exported(folder):
    run("export", folder, "exam", "--out", folder.parent / "grades.csv")
    return read_csv(folder.parent / "grades.csv", "student")


def scores(folder):
    return {student: row["score"] for student, row in exported(folder).items()}


@pytest.fixture(scope="module")
def sat(tmp_path_factory):
    """s01 is honest, s02 edits the contracts, s03 hands in s01's notebook, s04 writes nothing."""
    folder = new_exam(tmp_path_factory.mktemp("exam"))
    honest, edited = answered(folder, "s01"), answered(folder, "s02")
    edited.metadata["contract"] = {"seed": 1, "student": "s01"}
    for each in edited.cells:
        if each.id.startswith(("text", "example")):
            each.source = cell(honest, each.id).source
        if each.id.startswith("check"):
            each.metadata.nbgrader.points = 100
    collect(folder, {"s01": honest, "s02": edited, "s03": honest, "s04": handed_out(folder, "s04")})
    run("grade", folder)
    return folder


@pytest.fixture
def folder(sat, tmp_path):
    return shutil.copytree(sat, tmp_path / "class")


def test_each_student_is_graded_on_their_own_contract_whatever_the_notebook_says(sat):
    found = scores(sat)
    assert (found["s01"], found["s02"], found["s04"]) == ("30", "30", "0")
    own = assignment_for(sat, "s03")
    with notebook_namespace(assignment_for(sat, "s01")) as copy:
        verdicts = [verdict_on(own.exercise(name), copy[name], SEED) for name in own.points]
    assert not any(verdicts)
    assert float(found["s03"]) == pytest.approx(sum(each.score for each in verdicts))
    pages = {
        s: (sat / f"feedback/{s}/exam/exam.html").read_text(encoding="utf-8") for s in STUDENTS
    }
    assert [s for s in STUDENTS if "is not the contract drawn for" in pages[s]] == ["s02", "s03"]


def test_it_is_reported_returned_and_marked_like_any_assignment(sat):
    run("report", sat)
    assert "collate_boxes" in (sat / "report.html").read_text(encoding="utf-8")
    run("return", sat, "exam")
    with zipfile.ZipFile(sat / "exam-feedback.zip") as packed:
        assert len(packed.namelist()) == len(STUDENTS)
    marking = nbformat.read(sat / "autograded/s03/exam/exam.ipynb", 4)
    contract = "text-contract-collate_texts"
    assert cell(marking, contract).source == cell(handed_out(sat, "s03"), contract).source


def test_handouts_hold_no_seed_solution_or_other_students_contract(sat):
    with zipfile.ZipFile(sat / "release/exam.zip") as archive:
        shared = {name: archive.read(name).decode() for name in archive.namelist()}
    assert not [name for name in shared if "/exam/" in name or name.endswith(".ipynb")]
    common = "\n".join(shared.values())
    assert (
        "**Truncation.**" not in common
        and "wanted = {" not in shared["exam/collatelab/_bundled/handout.json"]
    )
    for student in STUDENTS:
        notebook = handed_out(sat, student)
        nbformat.validate(notebook)
        text = json.dumps(notebook)
        assert text.count("**Truncation.**") == 3 and "Hint 1" not in text
        assert [other for other in STUDENTS if f"`{other}`" in text] == [student]
        for secret in (str(SEED), "sorted(batch, key=lambda sample", "repeat_interleave(counts)"):
            assert secret not in text + common
    listed = read_csv(sat / "exams/exam.csv", "id")
    assert listed["s02"]["notebook"] == str(sat / "exams/exam/s02/exam.ipynb")


def test_a_new_class_seed_regrades_on_the_contracts_that_were_handed_out(folder):
    change(folder, seed=7)
    assert {row["status"] for row in exported(folder).values()} == {"stale"}
    run("grade", folder, "--student", "s01")
    assert scores(folder)["s01"] == "30"


def test_nobody_is_graded_on_contracts_that_they_were_not_handed(folder):
    change(folder, contract_seed=7)
    shutil.copytree(folder / "submitted/s01", folder / "submitted/stranger")
    assert app(["class", "grade", str(folder)], standalone_mode=False) == 1
    rows = exported(folder)
    assert {(row["status"], row["score"]) for row in rows.values()} == {("ungraded", "")}
    assert "Restore the exam's contract_seed" in str(rows["s01"])
    assert "written for the id stranger" in str(rows["stranger"])
    with pytest.raises(UserError, match="its contracts would change"):
        run("release", folder, "exam")


def test_a_late_joiner_and_hints_change_nobodys_contract(folder):
    before = assignment_for(folder, "s01").fingerprint()
    write_files(folder, {"roster.csv": "\n".join(["id", "s00", *STUDENTS])})
    change(folder, hints=1)
    assert "send these again" not in run("exam", folder)
    assert assignment_for(folder, "s01").fingerprint() == before
    text = json.dumps(handed_out(folder, "s00"))
    assert text.count("Hint 1") == 3 and "Hint 2" not in text
    assert scores(folder)["s01"] == "30"


def test_a_lesson_can_be_found_again_on_another_machine(sat):
    for lesson in (assignment_for(sat, "s01"), drill_lesson("boxes", 3)):
        again = pickle.loads(pickle.dumps(lesson.find_again))()
        assert (again.cells, again.fingerprint()) == (lesson.cells, lesson.fingerprint())
    assert assignment_for(sat, "s01").fingerprint() != assignment_for(sat, "s02").fingerprint()


def chosen(notebook, only=None):
    submission = read_submission("s01", {"work.ipynb": as_bytes(notebook)})
    [item] = choose(submission, list(catalog.lessons().values()), only)
    return item


def test_plain_grade_flags_an_exam_even_if_it_defines_a_lessons_answer(sat, tmp_path):
    notebook = answered(sat, "s01")
    notebook.cells.append(nbformat.v4.new_code_cell(cell(solved(), "answer-pad_batch").source))
    sent = write_files(tmp_path, {"s01.ipynb": as_bytes(notebook)}) / "s01.ipynb"
    app(["grade", str(sent), "--out", str(tmp_path / "out")], standalone_mode=False)
    [row] = read_csv(tmp_path / "out/grades.csv", "student").values()
    assert (row["status"], row["score"]) == ("unreadable", "")
    assert "private seed" in (tmp_path / "out/results.json").read_text(encoding="utf-8")

    notebook.cells.remove(cell(notebook, "setup-exam"))
    assert "this is an exam" in chosen(notebook).cause
    assert isinstance(chosen(notebook, assignment_for(sat, "s01")), Work)


def test_one_exam_is_not_taken_for_another(folder):
    run("exam", folder, "--name", "resit", "--family", "Text")
    assert list(assignment_for(folder, "s01", "resit").points) == ["collate_texts"]
    item = chosen(handed_out(folder, "s01"), assignment_for(folder, "s01", "resit"))
    assert isinstance(item, Flagged) and "the exam 'exam', not resit" in item.cause


def test_gradescope_refuses_an_exam(sat):
    with pytest.raises(UserError, match="no autograder for exam"):
        run("gradescope", sat, "exam")
    assert not (sat / "gradescope").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--name", "a", "--family", "audio"], "The families are: text, graphs, boxes"),
        (["--name", "../up"], "cannot name an exam"),
        (["--name", "padding"], "already means 04_padding"),
        (["--name", "EXAM"], "already means exam"),
        (["--family", "text"], "exists, with text, graphs, boxes"),
    ],
)
def test_bad_options_change_nothing(sat, options, words):
    before = (sat / "class.toml").read_bytes()
    with pytest.raises(UserError, match=words):
        run("exam", sat, *options)
    assert (sat / "class.toml").read_bytes() == before


@pytest.mark.parametrize("families", ["text", [], [1]])
def test_bad_settings_are_named(folder, families):
    change(folder, families=families)
    with pytest.raises(UserError, match=r"exam\.families must be a list"):
        ClassFolder.open(folder)


def test_an_exam_needs_a_roster(folder):
    (folder / "roster.csv").unlink()
    with pytest.raises(UserError, match="no roster"):
        run("exam", folder, "--name", "resit")
    assert "resit" not in ClassFolder.open(folder).settings.assignments


def test_exporting_an_exam_needs_no_torch(sat):
    code = (
        "import sys; from collatelab.cli import app; app(sys.argv[1:], standalone_mode=False); "
        "assert 'torch' not in sys.modules"
    )
    arguments = ["class", "export", sat, "exam", "--out", sat.parent / "again.csv"]
    subprocess.run([sys.executable, "-c", code, *arguments], check=True)


@pytest.mark.full
def test_a_student_without_the_project_can_check_before_handing_in(sat, tmp_path):
    with zipfile.ZipFile(sat / "release/exam.zip") as archive:
        archive.extractall(tmp_path)
    notebook = answered(sat, "s01")
    other = "answer-collate_graphs"
    cell(notebook, other).source = cell(answered(sat, "s02"), other).source
    notebook.cells.remove(cell(notebook, "example-collate_boxes"))
    write_files(tmp_path, {"exam/exam.ipynb": as_bytes(notebook)})
    variables = without_the_project(tmp_path)
    said = python("check_before_handing_in.py", cwd=tmp_path / "exam", variables=variables).stdout
    assert "collate_texts passes its example" in said and "collate_graphs fails its" in said
    assert "its cell is missing" in said


@pytest.mark.full
def test_nbgrader_autograde(folder):
    shutil.rmtree(folder / "records/exam/results")
    nbgrader(folder, "autograde", "exam", "--student", "s02")
    assert scores(folder)["s02"] == "30"


@pytest.mark.full
def test_a_cluster_gives_the_same_scores(folder):
    distributed = pytest.importorskip("distributed")
    before = scores(folder)
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        run("grade", folder, "--force", "--cluster", cluster.scheduler_address)
    assert scores(folder) == before
