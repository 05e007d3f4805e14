"""An instructor's own lesson, with no change to this package."""

import json
import re
import sys

import pytest

from collatelab.authoring.build import build_course
from collatelab.core.errors import UserError
from collatelab.course import catalog
from support.grading import collatelab, results_in


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    folder = tmp_path_factory.mktemp("author") / "my course"
    done = collatelab("new", folder, "--name", "cutting")
    assert done.returncode == 0, done.stderr
    return folder


@pytest.mark.full
def test_it_verifies_and_renders(course, tmp_path):
    assert "1 of 1 exercises are proved" in collatelab("verify", cwd=course).stdout
    done = collatelab("build", "--html", tmp_path, cwd=course)
    assert done.returncode == 0, done.stderr
    page = (tmp_path / "cutting.html").read_text(encoding="utf-8")
    assert "cutting_collate: passed" in page
    assert "BEGIN SOLUTION" not in page
    assert not re.search(r"""src=["']https?:""", page)
    assert 'href="cutting.html"' in (tmp_path / "index.html").read_text(encoding="utf-8")
    assert "cutting_col" in (tmp_path / "searchindex.js").read_text(encoding="utf-8")


@pytest.mark.skipif(sys.platform != "linux", reason="needs the sandbox")
def test_it_grades_and_its_key_stays_private(course, tmp_path):
    key = course / "key/lesson_cutting/cutting_collate.py"
    thief = tmp_path / "thief.py"
    thief.write_text(f"exec(open({str(key)!r}).read())\ncutting_collate = reference\n")
    solved, out = course / "solutions/cutting.ipynb", tmp_path / "out"
    done = collatelab("--course", course, "grade", solved, thief, "--out", out)
    assert done.returncode == 0, done.stderr
    assert {name: entry["score"] for name, entry in results_in(out).items()} == {
        "cutting": 2,
        "thief": 0,
    }


def test_new_never_overwrites(course):
    done = collatelab("new", course, "--name", "cutting")
    assert (done.returncode, "exists already" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("addition", "complaint"),
    [
        ("# %%\ncutting_collate = None", "rebinds the exercise cutting_collate"),
        ("# %%\ntorch = None", "rebinds torch"),
        ("# %% setup=true\nfirst = toy[0]", "uses toy, which no earlier set-up cell defines"),
        ("# %%\ndef pad_batch(): ...", "an exercise of 04_padding"),
        ("# %%\nx = (", "syntax error"),
        ('# %% example="other"\n1', "has no file"),
    ],
)
def test_build_refuses_a_lesson_that_could_be_graded_wrongly(course, tmp_path, addition, complaint):
    source = tmp_path / "src" / "cutting.py"
    source.parent.mkdir()
    text = (course / "solutions/src/cutting.py").read_text(encoding="utf-8")
    source.write_text(f"{text}\n{addition}\n", encoding="utf-8")
    with pytest.raises(UserError, match=complaint):
        build_course(catalog.Course(tmp_path / "course", tmp_path, course / "key"))


def test_a_stale_notebook_is_noticed(course):
    own, notebook = catalog.Course.at(course), course / "course" / "cutting.ipynb"
    notebook.write_text(json.dumps({"cells": []}))
    assert build_course(own, write=False) == [notebook]
    assert build_course(own) == [notebook]
    assert build_course(own, write=False) == []
