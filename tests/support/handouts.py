"""Release handouts, and use them as a student who has not installed this project."""

import json
import os
import subprocess
import sys
import zipfile

import nbformat

from collatelab.classroom.handout.release import write_handout
from collatelab.classroom.settings import AssignmentSettings
from collatelab.classroom.source import source_notebook
from support.notebooks import cell

# Python runs this as it starts. It hides every installed copy, and leaves a handout's alone.
_NOT_INSTALLED = """
import os, sys
from importlib.machinery import PathFinder

class NotInstalled:
    def find_spec(self, name, path=None, target=None):
        if name in ("collatelab", "collatelab_key", "nbgrader", "jupytext", "typer"):
            spec = PathFinder.find_spec(name)
            home = os.path.dirname(spec.origin or "") if spec else ""
            if not os.path.isfile(os.path.join(home, "_bundled", "handout.json")):
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)

sys.meta_path.insert(0, NotInstalled())
"""


def without_the_project(folder):
    """The variables for a Python that cannot import this project."""
    (folder / "site").mkdir(exist_ok=True)
    (folder / "site/sitecustomize.py").write_text(_NOT_INSTALLED, encoding="utf-8")
    return {"PYTHONPATH": str(folder / "site")}


def unzipped_handout(lesson, folder, **settings):
    assignment = AssignmentSettings(lesson.name, **settings)
    solved = source_notebook(assignment, lesson)
    released = folder / "release" / lesson.name
    handout = write_handout(solved, lesson, released, assignment.hints, folder / "replaced")
    with zipfile.ZipFile(handout.zip) as archive:
        archive.extractall(folder / "student")
    return folder / "student" / lesson.name


def notebook_in(folder, lesson, solve=False, **answers):
    notebook = nbformat.read(folder / f"{lesson.name}.ipynb", 4)
    for name in lesson.points if solve else answers:
        cell(notebook, f"answer-{name}").source = answers.get(name) or answer_to(lesson, name)
    return notebook


def answer_to(lesson, name):
    return lesson.cell("answer", name).source


def stored_in(folder):
    return json.loads((folder / "collatelab/_bundled/handout.json").read_bytes())


def python(*arguments, cwd, variables):
    command = [sys.executable, *map(str, arguments)]
    env = os.environ | variables
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, encoding="utf-8")
