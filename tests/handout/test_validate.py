"""nbgrader's Validate, on a handout."""

import pytest
from nbgrader.validator import Validator

from collatelab.classroom.folder import ClassFolder
from collatelab.course import catalog
from support.classes import run
from support.handins import write_files
from support.handouts import answer_to, notebook_in, unzipped_handout, without_the_project
from support.notebooks import cell, read, save


def complaints(notebook, path):
    notebook.cells = [each for each in notebook.cells if not each.id.startswith("demo")]
    found = Validator().validate(str(save(notebook, path)))
    assert found.keys() <= {"failed"}
    return [each["raw_error"] for each in found.get("failed", [])]


def test_it_names_each_answer_that_does_not_pass_its_example(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", without_the_project(tmp_path)["PYTHONPATH"])
    lesson = catalog.find_lesson("04")
    folder = unzipped_handout(lesson, tmp_path)
    warns = answer_to(lesson, "pad_batch").replace(
        "### BEGIN SOLUTION", "import warnings; warnings.warn('only a warning')"
    )
    wrong = "def lengths_to_mask(lengths):\n    return lengths"
    notebook = notebook_in(folder, lesson, pad_batch=warns, lengths_to_mask=wrong, masked_mean="(")
    cell(notebook, "example-lengths_to_mask").source = "%%example lengths_to_mask\nexpect(1, 1)"
    assert complaints(notebook, folder / "04_padding.ipynb") == [
        "lengths_to_mask fails its example.",
        "text_collate, or an answer that it calls, is not written yet.",
        "masked_mean is not defined. Does its cell run?",
    ]


@pytest.mark.full
def test_it_tries_an_exam_on_the_students_own_example(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", without_the_project(tmp_path)["PYTHONPATH"])
    toml = 'format = 1\nseed = 3\ntime_zone = "UTC"\n[assignments.quiz]\n'
    toml += "exercises = { collate_texts = 0, pad_batch = 2 }"
    write_files(tmp_path, {"class.toml": toml, "roster.csv": "id\ns01"})
    run("release", tmp_path)
    folder = ClassFolder.open(tmp_path)
    own = folder.assignment_for(folder.settings_of("quiz"), "s01")
    notebook, path = read(tmp_path / "exams/quiz/s01/quiz.ipynb"), tmp_path / "release/quiz/q.ipynb"
    assert len(complaints(notebook, path)) == 2
    for name in own.points:
        cell(notebook, f"answer-{name}").source = answer_to(own, name)
    assert complaints(notebook, path) == []
