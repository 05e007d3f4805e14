"""docs/instructors.md, as written."""

import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pytest

from collatelab.classroom.settings import read_settings
from support.classes import LESSON, as_bytes, nbgrader, read_csv, run, worth
from support.handins import write_files, zip_bytes
from support.notebooks import cell

MANUAL = (Path(__file__).parents[2] / "docs" / "instructors.md").read_text(encoding="utf-8")
GRADEBOOK = """\
Student,ID,SIS User ID,SIS Login ID,Section,Lab 2 (72)
    Points Possible,,,,,26.00
"One, Student",11,001,s01,A,
"Two, Student",12,002,s02,A,
"""


def blocks(language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", MANUAL)


def answer_the_handout(folder):
    with zipfile.ZipFile(next(folder.rglob(f"{LESSON}*.zip"))) as handout:
        files = {name: handout.read(name) for name in handout.namelist()}
    name = next(name for name in files if name.endswith(".ipynb"))
    notebook = nbformat.reads(files[name].decode(), 4)
    for answer in worth(8).cells:
        if answer.id.startswith("answer"):
            cell(notebook, answer.id).source = answer.source
    # One sends the notebook, and the other the whole handout, untouched.
    sent = {
        "onestudent_11_1_a.ipynb": as_bytes(notebook),
        "twostudent_12_2_a.zip": zip_bytes(files),
    }
    return zip_bytes(sent)


@pytest.mark.full
def test_the_commands_run_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, {"gradebook.csv": GRADEBOOK}))
    folder, [settings] = tmp_path / "ml101", blocks("toml")
    for line in "".join(blocks("sh")).splitlines():
        match shlex.split(line):
            case ["collatelab", "class", *arguments]:
                printed = run(*arguments)
                assert "still to be marked" not in printed  # both left the question blank
                if arguments[0] == "init":
                    write_files(folder, {"class.toml": settings})
                if arguments[0] == "release":
                    write_files(tmp_path, {"submissions.zip": answer_the_handout(folder)})
            case ["cd", place]:
                monkeypatch.chdir(place)
            case [program, *arguments]:
                assert program == "nbgrader"
                nbgrader(Path.cwd(), *arguments)

    filled = read_csv(tmp_path / "upload.csv", "SIS Login ID")
    assert (filled["s01"]["Lab 2 (72)"], filled["s02"]["Lab 2 (72)"]) == ("16.00", "0.00")
    assert read_csv(tmp_path / "grades.csv", "student")["s01"]["score"] == "8"
    assert read_csv(folder / "grades.csv", "student_id")["s01"]["score"] == "8"
    assert (folder / "report.html").exists() and (folder / f"{LESSON}-feedback.zip").exists()


def test_a_printed_command_works_as_the_last_one_was_typed(tmp_path):
    typed = f"{sys.executable} -m collatelab"
    done = subprocess.run([*typed.split(), "class", "grade", tmp_path], capture_output=True)
    assert f"`{typed} class init` makes one".encode() in done.stderr


def test_the_example_settings_mean_what_they_say(tmp_path):
    settings = read_settings(write_files(tmp_path, {"c.toml": blocks("toml")[0]}) / "c.toml")
    assert f"{settings.assignments[LESSON].extensions['s01']}" == "2030-10-05 22:59:00+00:00"
