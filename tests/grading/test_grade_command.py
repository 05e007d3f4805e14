import csv
import os
import runpy
import subprocess
import sys
import zipfile

import pytest

from collatelab.core import paths
from support.grading import collatelab, results_in
from support.notebooks import answered, save, untouched

CLASS = paths.CHECKOUT / "examples" / "class"
ISOLATION = [] if sys.platform == "linux" else ["--no-sandbox"]

# Each sample's score, and what is said about the exercises that it does not pass.
STATED = {
    "s01_right": (10, []),
    "s02_right_with_pad_sequence": (10, []),
    "s03_mask_from_pad_id": (9.7, ["mask-from-pad-id"]),
    "s04_dtype_from_pad_value": (9.7, ["dtype-from-pad-value"]),
    "s05_inverted_mask": (9.8, ["mask-the-other-way-round"]),
    "s06_empty_row": (9.8, ["empty-row-gives-nan"]),
    "s07_unfinished": (5, ["missing", "missing"]),
    "s08_untouched": (0, ["missing"] * 4),
    "s09_hangs": (8, ["timeout"]),
    "s10_crashes": (8, ["crashed"]),
    "s11_syntax_error": (8, ["error"]),
    "s12_raises": (7, ["error"]),
}


def rows_of(folder):
    with (folder / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_sample_class_is_not_stale():
    made = runpy.run_path(str(CLASS.parent / "make_class.py"))["notebooks"]()
    assert made == {path.name: path.read_text(encoding="utf-8") for path in CLASS.glob("*.ipynb")}


def test_the_sample_class_gets_the_stated_scores_for_any_jobs(tmp_path):
    for jobs in (1, 3):
        options = ["--out", tmp_path / str(jobs), "--jobs", jobs, "--timeout", 2, *ISOLATION]
        done = collatelab("grade", CLASS, *options)
        assert done.returncode == 0, done.stderr
    out = tmp_path / "1"
    assert (out / "results.json").read_bytes() == (tmp_path / "3/results.json").read_bytes()

    found = {
        student: (
            entry["score"],
            [e["mistake"] or e["status"] for e in entry["exercises"] if e["status"] != "passed"],
        )
        for student, entry in results_in(out).items()
    }
    assert found == STATED
    assert [float(row["score"]) for row in rows_of(out)] == [score for score, _ in STATED.values()]
    page = (out / "feedback/s03_mask_from_pad_id.html").read_text(encoding="utf-8")
    assert "text != pad_id" in page
    assert "mask-from-pad-id" in page
    assert "HIDDEN TESTS" not in page
    assert "def reference" not in page


def test_what_cannot_be_graded_is_named_and_gets_no_zero(tmp_path):
    hand_in = tmp_path / "in"
    save(answered(pad_batch="print('<script>”</script>')"), hand_in / "=SUM(A1), Jr/lab (1).ipynb")
    save(untouched(), hand_in / "two copies/04_padding.ipynb")
    save(answered(), hand_in / "two copies/04_padding (1).ipynb")
    save(untouched(), hand_in / "cut/04_padding.ipynb")
    whole = save(answered(), hand_in / "cut/mine.ipynb")
    whole.write_bytes(whole.read_bytes()[:900])
    save({"cells": [], "nbformat": 4, "metadata": {}}, hand_in / "blank/04_padding.ipynb")
    save(answered("05_sequence_pairs"), hand_in / "other lesson/04_padding.ipynb")
    (hand_in / "pdf").mkdir()
    (hand_in / "pdf/04_padding.ipynb").write_bytes(b"%PDF-1.7\n")
    archive = tmp_path / "class.zip"
    with zipfile.ZipFile(archive, "w") as packed:
        for path in hand_in.rglob("*.ipynb"):
            packed.write(path, path.relative_to(hand_in))

    out = tmp_path / "out"
    done = collatelab("grade", archive, "--out", out, "--lesson", "4", *ISOLATION)
    assert done.returncode == 0, done.stderr
    results = results_in(out)
    causes = {"cut": "mine.ipynb", "blank": "04_padding", "other lesson": "05_seq", "pdf": "PDF"}
    for student, cause in causes.items():
        assert (results[student]["status"], results[student]["score"]) == ("unreadable", None)
        assert cause in results[student]["cause"]
        assert f"No score for {student}" in done.stdout
    assert {row["score"] for row in rows_of(out) if row["student"] in causes} == {""}
    assert results["two copies"]["score"] == 10
    assert "04_padding (1).ipynb was graded" in " ".join(results["two copies"]["notes"])

    assert not any(row["student"].startswith("=") for row in rows_of(out))
    page = (out / results["=SUM(A1), Jr"]["feedback"]).read_text(encoding="utf-8")
    assert "&lt;script&gt;”" in page
    assert "<script>" not in page


@pytest.mark.parametrize(
    ("arguments", "named"),
    [(["nowhere.ipynb"], "nowhere.ipynb"), ([CLASS, "--lesson", "99"], "no lesson '99'")],
)
def test_a_bad_argument_is_named(tmp_path, arguments, named):
    done = collatelab("grade", *arguments, "--out", tmp_path)
    assert done.returncode == 2
    assert named in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.full
def test_without_a_sandbox_or_fork_it_asks_first_and_gives_the_same_scores(tmp_path):
    students = ["s03_mask_from_pad_id", "s10_crashes"]
    command = ["grade", *(CLASS / f"{student}.ipynb" for student in students), "--out", tmp_path]
    as_on_windows = os.environ | {"COLLATELAB_ISOLATION": "portable"}
    refused = collatelab(*command, env=as_on_windows)
    assert (refused.returncode, "--no-sandbox" in refused.stderr) == (2, True)
    assert not (tmp_path / "results.json").exists()

    assert "Isolation: none" in collatelab(*command, "--no-sandbox", env=as_on_windows).stdout
    scores = {student: entry["score"] for student, entry in results_in(tmp_path).items()}
    assert scores == {student: STATED[student][0] for student in students}


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "collatelab", "--help"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "nbgrader", "numpy"}
