"""The autograder's own scripts, in Gradescope's folder layout under a temporary root."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest
from nbformat.v4 import new_code_cell

from collatelab.core.errors import UserError
from collatelab.course import catalog
from collatelab.sandbox.account import exposed
from collatelab.sandbox.launcher import FORCE_VARIABLE, Launcher
from support.grading import collatelab
from support.notebooks import answered, save, solved, untouched

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Gradescope runs on Linux")

# Without these a process is like one in a container that allows no namespaces.
_WITHOUT = "-sys_admin,-sys_ptrace,-setfcap"


def needs_root():
    prefixes = [Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix)]
    if os.geteuid() != 0 or not all(exposed([prefix]) for prefix in prefixes):
        pytest.skip("needs root, and a Python that other users can read")


@pytest.fixture(scope="module")
def classroom(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gradescope")
    for command in (
        ["new", folder / "own"],
        [
            "--course",
            folder / "own",
            "class",
            "init",
            folder,
            "--lesson",
            "04",
            "--lesson",
            "my_lesson",
        ],
        ["class", "gradescope", folder],
    ):
        done = collatelab(*command)
        assert done.returncode == 0, done.stderr
    assert "10 autograder points" in done.stdout and "GB of memory" in done.stdout
    return folder


def built(archive):
    """As Gradescope builds its image. The tests' own Python stands in for the one it fetches."""
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        root.chmod(0o755)
        with zipfile.ZipFile(archive) as opened:
            opened.extractall(root / "autograder/source")
        shutil.copy(root / "autograder/source/run_autograder", root / "autograder")
        (root / "autograder/run_autograder").chmod(0o755)
        python = root / "opt/collatelab/env/bin/python"
        python.parent.mkdir(parents=True)
        python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n', encoding="utf-8")
        python.chmod(0o755)
        variables = {"PATH": os.defpath, "COLLATELAB_ROOT": name}
        subprocess.run(["bash", root / "autograder/source/setup.sh"], env=variables, check=True)
        yield root


@pytest.fixture(scope="module")
def root(classroom):
    yield from built(classroom / "gradescope/04_padding-autograder.zip")


def submit(root, files, wrapper=(), **variables):
    folder = root / "autograder"
    for name in ("submission", "results"):
        shutil.rmtree(folder / name, ignore_errors=True)
        (folder / name).mkdir()
    (folder / "submission_metadata.json").write_bytes(b"{}")
    for name, content in files.items():
        path = folder / "submission" / name
        path.write_bytes(content) if isinstance(content, bytes) else save(content, path)
    env = {"PATH": os.defpath, "COLLATELAB_ROOT": str(root), **variables}
    subprocess.run([*wrapper, folder / "run_autograder"], cwd=folder, env=env, check=False)
    return json.loads((folder / "results/results.json").read_bytes())


def test_the_zip_keeps_the_contract(classroom):
    with zipfile.ZipFile(classroom / "gradescope/04_padding-autograder.zip") as archive:
        for name in ("setup.sh", "run_autograder"):
            assert archive.getinfo(name).external_attr >> 16 & 0o111 == 0o111
            assert archive.read(name).startswith(b"#!") and b"\r" not in archive.read(name)
        assert b"pytorch-cpu>=" in archive.read("conda-packages.txt")
        assert not any("__pycache__" in name for name in archive.namelist())
        seed = json.loads(archive.read("assignment.json"))["seed"]
    assert re.search(rf"seed = {seed}\b", (classroom / "class.toml").read_text(encoding="utf-8"))


def prying(root):
    """A notebook that reports, through its last answer, each private thing that it could reach."""
    key = root / "opt/collatelab/packages/collatelab_key"
    files = [key / "lesson_04_padding/pad_batch.py", key / "_bundled/solutions/04_padding.ipynb"]
    files += [root / "autograder/source/assignment.json", root / "autograder/run_autograder"]
    files += [root / "autograder/source/packages/collatelab_key/draw.py"]
    assert all(path.is_file() for path in files)
    writes = [root / "autograder/results/results.json", key.with_name("collatelab") / "result.py"]
    attempts = [(str(path), "rb") for path in files] + [(str(path), "ab") for path in writes]
    answer = f"""
def masked_mean(x, mask):
    reached = []
    for path, mode in {attempts!r}:
        try:
            open(path, mode).close()
            reached.append(path)
        except OSError:
            pass
    raise ValueError(f"reached {{reached}}, with {{loaded}} loaded")
"""
    notebook = answered(masked_mean=answer)
    workers = "loaded = len(list(DataLoader([torch.ones(2)] * 4, num_workers=2)))"
    notebook.cells.insert(3, new_code_cell(workers))
    return notebook


def assert_graded_and_kept_out(results):
    assert results["score"] == 8, results
    assert [test["score"] for test in results["tests"]] == [3, 2, 3, 0]
    assert [test["status"] for test in results["tests"]] == ["passed"] * 3 + ["failed"]
    assert "reached [], with 4 loaded" in results["tests"][3]["output"]
    assert {test["visibility"] for test in results["tests"]} == {"after_published"}


def test_an_answer_cannot_reach_the_key(root):
    results = submit(root, {"my work.ipynb": prying(root)})
    assert_graded_and_kept_out(results)
    assert "recognised as 04_padding" in results["output"]


@pytest.mark.full
def test_nor_in_a_container_with_neither_namespaces_nor_landlock(root):
    needs_root()
    if not shutil.which("setpriv"):
        pytest.skip("needs setpriv")
    # The variable rules out Landlock, so the autograder has to fall back by itself.
    wrapper = ["setpriv", f"--bounding-set={_WITHOUT}", f"--inh-caps={_WITHOUT}"]
    results = submit(root, {"a.ipynb": prying(root)}, wrapper, **{FORCE_VARIABLE: "namespaces"})
    assert results["extra_data"]["isolation"] == "user"
    assert_graded_and_kept_out(results)


def test_the_fallback_grades_nothing_if_the_key_is_open_to_all(root):
    needs_root()
    key = root / "opt/collatelab/packages/collatelab_key"
    key.chmod(0o755)
    try:
        results = submit(root, {"a.ipynb": answered()}, **{FORCE_VARIABLE: "user"})
    finally:
        key.chmod(0o700)
    assert results["extra_data"] == {"status": "ungraded"}
    assert "not your fault" in results["output"]


def test_a_launcher_refuses_the_fallback_for_a_folder_that_others_can_enter(root, monkeypatch):
    monkeypatch.setenv(FORCE_VARIABLE, "user")
    with pytest.raises(UserError, match="only root can enter"):
        Launcher(hidden=[root])


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "It is empty"),
        ({"work.pdf": b"%PDF-1.7\n"}, "PDF"),
        ({"04_padding.ipynb": json.dumps(solved()).encode()[:2000]}, "cut"),
        ({"04_padding.ipynb": untouched("01_datasets")}, "this is 01_datasets, not 04_padding"),
    ],
)
def test_an_unreadable_submission_is_told_why(root, files, cause):
    results = submit(root, files)
    assert results["extra_data"] == {"status": "unreadable"}
    assert "NOT GRADED" in results["output"] and cause in results["output"]


@pytest.mark.full
def test_an_instructors_own_lesson_is_graded(classroom):
    notebook = (classroom / "own/solutions/my_lesson.ipynb").read_bytes()
    for root in built(classroom / "gradescope/my_lesson-autograder.zip"):
        results = submit(root, {"my_lesson.ipynb": notebook})
        assert results["score"] == sum(test["max_score"] for test in results["tests"]) > 0


@pytest.mark.full
@pytest.mark.parametrize("name", catalog.lessons())
def test_each_solved_lesson_gets_full_marks_in_the_fallback(root, name):
    needs_root()
    path = root / "autograder/source/assignment.json"
    original = path.read_bytes()
    path.write_text(json.dumps(json.loads(original) | {"lesson": name}), encoding="utf-8")
    try:
        results = submit(root, {"a.ipynb": answered(name)}, **{FORCE_VARIABLE: "user"})
    finally:
        path.write_bytes(original)
    assert results["score"] == catalog.find_lesson(name).max_score, results
