"""Make, edit and run notebooks."""

import json
import os
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from collatelab.core import paths

# Kernels and commands must come from the environment that runs the tests.
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


def solved(lesson="04_padding"):
    return nbformat.read(paths.SOLUTIONS / f"{lesson}.ipynb", 4)


def untouched(lesson="04_padding"):
    return nbformat.read(paths.COURSE / f"{lesson}.ipynb", 4)


def read(path):
    return nbformat.read(path, 4)


def cell(notebook, cell_id):
    return next(cell for cell in notebook.cells if cell.id == cell_id)


def answered(lesson="04_padding", **answers):
    """The learner's notebook with the lesson's own answers, except for those given."""
    notebook, model = untouched(lesson), solved(lesson)
    for each in notebook.cells:
        role, _, name = each.id.partition("-")
        if role == "answer":
            each.source = answers.pop(name, cell(model, each.id).source)
    assert not answers, f"no such exercises: {answers}"
    return notebook


def save(notebook, path):
    """Without validation, so that a test can save a damaged notebook."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(notebook), encoding="utf-8")
    return path


def run(notebook, folder):
    """Run All in a real kernel. An error in any cell raises."""
    resources = {"metadata": {"path": str(folder)}}
    return NotebookClient(notebook, timeout=600, resources=resources).execute()


def text_of(cell):
    outputs = cell.get("outputs", [])
    return "\n".join(o.get("text") or o.get("data", {}).get("text/plain", "") for o in outputs)
