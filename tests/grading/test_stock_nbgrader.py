"""An nbgrader course that knows nothing of this project gives the scores that we give."""

import subprocess
import sys

import nbformat
import pytest
from nbgrader.api import Gradebook

from collatelab.core import paths
from collatelab.course import catalog
from collatelab.notebook.solutions import starter
from support.grading import grade
from support.notebooks import cell, save, solved

STUDENTS = {
    "solved": ("s01_right", 10),
    "untouched": ("s08_untouched", 0),
    "partly": ("s03_mask_from_pad_id", 9.7),
    "warning": ("s02_right_with_pad_sequence", 10),
}


def nbgrader(folder, *arguments):
    command = [sys.executable, "-m", "nbgrader", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr


@pytest.mark.full
def test_stock_nbgrader_gives_our_scores(tmp_path, warm_launcher):
    lesson = catalog.find_lesson("04")
    save(solved(), tmp_path / "source/lab/04_padding.ipynb")
    nbgrader(tmp_path, "generate_assignment", "lab")
    released = tmp_path / "release/lab/04_padding.ipynb"

    ours = {}
    for student, (example, total) in STUDENTS.items():
        notebook = nbformat.read(released, 4)
        answers = nbformat.read(paths.CHECKOUT / f"examples/class/{example}.ipynb", 4)
        for name in lesson.points:
            answer = cell(notebook, f"answer-{name}")
            assert answer.source == starter(lesson.cell("answer", name).source)
            assert "check(" not in cell(notebook, f"check-{name}").source
            answer.source = cell(answers, answer.id).source
        save(notebook, tmp_path / f"submitted/{student}/lab/04_padding.ipynb")
        result = grade(warm_launcher, notebook)
        assert result.score == total
        ours[student] = {f"check-{each.id}": each.score for each in result.exercises}

    nbgrader(tmp_path, "autograde", "lab")
    with Gradebook(f"sqlite:///{tmp_path / 'gradebook.db'}") as gradebook:
        for student in STUDENTS:
            notebook = gradebook.find_submission_notebook("04_padding", "lab", student)
            assert {each.name: each.score for each in notebook.grades} == ours[student] | {
                "question": 0
            }
