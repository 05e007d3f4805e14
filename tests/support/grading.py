"""Grade notebooks made by a test."""

import json
import subprocess
import sys

from collatelab.course import catalog
from collatelab.grading.grader import grade_work
from collatelab.notebook.submission.choose import choose
from collatelab.notebook.submission.read import read_submission


def grade(launcher, notebook, files=None, timeout=5, name="s01.ipynb", **options):
    content = notebook if isinstance(notebook, str) else json.dumps(notebook)
    submission = read_submission("s01", {name: content.encode(), **(files or {})})
    [work] = choose(submission, list(catalog.lessons().values()))
    result = grade_work(work, launcher, seed=0, timeout=timeout, **options)
    assert result.status == "graded", result.cause
    return result


def statuses(result):
    return [exercise.status for exercise in result.exercises]


def collatelab(*arguments, **options):
    command = [sys.executable, "-m", "collatelab", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", **options)


def results_in(folder):
    stored = json.loads((folder / "results.json").read_text(encoding="utf-8"))
    return {entry["student"]: entry for entry in stored["submissions"]}


def succeed(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
