"""run.py, in a copy of the project whose installers and Python are stand-ins that keep a log."""

import ast
import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from collatelab_setup import layout

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-ins are shell scripts")

# Each logs its call, then fails if it matches $FAIL, or waits for $GO to exist if it matches $HOLD.
PROLOGUE = """#!/bin/sh
PATH="$PATH:$REAL_PATH"
call="${0##*/} $*"
echo "$call" >> "$LOG"
obey() {
    case "$call" in *"${HOLD:-?never}"*) until [ -e "$GO" ]; do sleep 0.05; done;; esac
    case "$call" in *"${FAIL:-?never}"*) exit 3;; esac
}
"""
PYTHON = """obey
case "$call" in
*"import torch"*) [ ! -e "${0%/*}/damaged" ];;
*"-m collatelab"*) pwd -P; echo "${PATH%%:*}"; printf '[%s]' "$@"; exit "${STATUS:-0}";;
*"pip install"*) echo Collecting;;
esac
"""
CONDA = """mkdir -p "$4/bin" "$4/conda-meta" "$4/lib/python3.12/site-packages/torch-2.6.dist-info"
cp "$FAKE_PYTHON" "$4/bin/python"
touch "$4/unfinished"; obey; rm "$4/unfinished"
"""
VENV_MODULE = """import os, pathlib, shutil, sys
folder = pathlib.Path(sys.argv[-1])
(folder / "bin").mkdir(parents=True)
(folder / "pyvenv.cfg").touch()
shutil.copy(os.environ["FAKE_PYTHON"], folder / "bin/python")
"""


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.root = folder / "my course"
        self.tools = folder / "tools"
        self.tools.mkdir()
        package = "autograder/collatelab_setup"
        shutil.copytree(layout.ROOT / package, self.root / package)
        for name in ("run.py", "pyproject.toml", "environment.yml"):
            shutil.copy(layout.ROOT / name, self.root)
        self.script(folder / "python", PYTHON)
        (self.tools / "venv.py").write_text(VENV_MODULE, encoding="utf-8")
        self.log = folder / "log"

    @property
    def venv(self):
        return self.root / ".venv"

    def script(self, path, body):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(PROLOGUE + body, encoding="utf-8")
        path.chmod(0o755)

    def add_conda(self, name="micromamba"):
        self.script(self.tools / name, CONDA)

    def start(self, *arguments, **variables):
        variables = {
            "PATH": self.tools,
            "PYTHONPATH": self.tools,
            "REAL_PATH": os.environ["PATH"],
            "FAKE_PYTHON": self.folder / "python",
            "LOG": self.log,
            "GO": self.folder / "go",
            **variables,
        }
        return subprocess.Popen(
            [sys.executable, "-S", self.root / "run.py", *arguments],
            cwd=self.folder,
            env=os.environ | {name: str(value) for name, value in variables.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def run(self, *arguments, status=0, **variables):
        """Run to the end with a fresh log, and return (stdout, stderr)."""
        self.log.write_text("", encoding="utf-8")
        process = self.start(*arguments, **variables)
        output = process.communicate(timeout=120)
        assert process.returncode == status, output
        return output

    def held_at(self, call):
        self.log.write_text("", encoding="utf-8")
        process = self.start("start", HOLD=call)
        while not self.calls(call):
            assert process.poll() is None, process.communicate()
            time.sleep(0.02)
        return process

    def calls(self, part=""):
        return [line for line in self.log.read_text(encoding="utf-8").splitlines() if part in line]


@pytest.fixture
def project(tmp_path):
    yield Project(tmp_path.resolve())
    (tmp_path / "go").touch()


@pytest.mark.parametrize("tool", ["micromamba", "mamba", "conda"])
def test_a_conda_tool_is_used_when_there_is_one(project, tool):
    project.add_conda(tool)
    _, progress = project.run("start")
    assert project.calls(f"{tool} env create --prefix {project.venv} --file environment.yml")
    assert project.calls("pip install --editable .")
    assert "6 GB" not in progress


def test_the_command_gets_its_arguments_folder_and_path_and_gives_its_status(project):
    output, _ = project.run("grade", "a class", "", status=7, STATUS=7)
    assert output.splitlines() == [
        str(project.folder),
        str(project.venv / "bin"),
        "[-P][-m][collatelab][grade][a class][]",
    ]


def test_a_finished_setup_starts_nothing_but_the_command(project):
    project.run("start")
    assert project.run("start")[1] == ""
    assert project.calls() == ["python -P -m collatelab start"]


def test_a_failing_conda_falls_back_to_pip_with_a_warning_first(project):
    project.add_conda()
    _, progress = project.run("start", FAIL="env create")
    assert "micromamba failed" in progress
    assert (project.venv / "pyvenv.cfg").exists()
    assert not (project.venv / "conda-meta").exists()
    assert ("6 GB" in progress.partition("Collecting")[0]) == (sys.platform == "linux")


def test_a_python_without_ensurepip_is_told_what_to_install(project):
    _, message = project.run("start", status=1, FAIL="pip")  # both pip and ensurepip
    assert "python3-venv" in message
    assert "Traceback" not in message


@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT"])
@pytest.mark.parametrize("step", ["env create", "pip install", "import torch"])
def test_an_interrupted_setup_recovers(project, step, stop):
    project.add_conda()
    process = project.held_at(step)
    os.killpg(process.pid, getattr(signal, stop))
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    assert project.venv.exists() == (stop == "SIGKILL")
    project.run("start")
    assert project.calls("env create")
    assert project.calls("pip install")
    assert not (project.venv / "unfinished").exists()


@pytest.mark.parametrize("step", ["pip install", "import torch"])
def test_a_failed_first_setup_leaves_nothing_to_repair(project, step):
    project.run("start", status=1, FAIL=step)
    assert not project.venv.exists()
    assert "kept in" not in project.run("start")[1]


def test_an_update_that_stopped_is_run_again_and_deletes_nothing(project):
    project.run("start")
    (project.venv / "mine").touch()
    assert f"delete {project.venv}" in project.run("test", status=1, FAIL="pip install")[1]
    project.run("start")
    assert project.calls("pip install")
    assert (project.venv / "mine").exists()


def test_an_environment_of_the_first_release_is_updated_in_place(project):
    project.add_conda()
    project.script(project.venv / "bin/python", PYTHON)
    (project.venv / "conda-meta").mkdir()
    digest = hashlib.sha256((project.root / "environment.yml").read_bytes()).hexdigest()
    stamp = {"format": 1, "location": str(project.venv), "made_here": True, "dev": True}
    stamp |= {"environment_yml": digest, "project": "0" * 64, "pip_started": None}
    (project.venv / "collatelab-setup.json").write_text(json.dumps(stamp), encoding="utf-8")
    project.run("start")
    assert project.calls("pip install --editable .[dev]")
    assert not project.calls("micromamba")
    assert project.run("test")[1].count("up to date") == 0


def test_what_the_user_makes_after_a_killed_setup_is_not_deleted(project):
    project.add_conda()
    process = project.held_at("env create")
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    (project.venv / "notes.txt").touch()
    _, progress = project.run("start")
    (kept,) = project.root.rglob("notes.txt")
    assert str(kept.parent) in progress


@pytest.mark.parametrize("first_is_killed", [False, True])
def test_a_second_run_waits_for_the_installer(project, first_is_killed):
    first = project.held_at("pip install")
    if first_is_killed:
        first.kill()  # Its pip lives on.
        first.wait()
    second = project.start("start")
    assert "Waiting" in second.stderr.readline()
    (project.folder / "go").touch()
    first.communicate()
    second.communicate()
    assert second.returncode == 0
    assert len(project.calls("pip install")) == 1 + first_is_killed


@pytest.mark.parametrize("name", ["pyproject.toml", "environment.yml"])
def test_changed_requirements_update_the_environment(project, name):
    project.add_conda()
    project.run("test")
    with open(project.root / name, "a", encoding="utf-8") as file:
        file.write("# changed\n")
    project.run("start")
    assert project.calls("pip install --editable .[dev]")
    assert bool(project.calls("env update")) == (name == "environment.yml")
    assert not project.calls("env create")


def test_a_moved_checkout_gets_a_new_environment(project):
    project.add_conda()
    project.run("start")
    project.root = project.root.rename(project.folder / "elsewhere")
    project.run("start")
    assert project.calls(f"env create --prefix {project.venv}")


def test_the_users_own_environment_is_completed_and_never_deleted(project):
    project.add_conda()
    project.script(project.venv / "bin/python", PYTHON)
    (project.venv / "bin/damaged").touch()
    assert "do not import" in project.run("start", status=1)[1]
    (project.venv / "bin/damaged").rename(project.venv / "mine")
    project.run("start")
    assert project.calls("pip install")
    assert (project.venv / "mine").exists()


def test_a_folder_that_is_no_environment_is_set_aside(project):
    project.venv.mkdir()
    (project.venv / "notes.txt").touch()
    _, progress = project.run("start")
    (kept,) = project.root.rglob("notes.txt")
    assert str(kept.parent) in progress


def test_test_adds_the_dev_extra_and_passes_arguments_to_pytest(project):
    project.run("start")
    project.run("test", "--full", "-k", "padding")
    assert project.calls("pip install --editable .[dev]")
    assert project.calls("-m pytest -n ")[0].endswith("--full -k padding")


@pytest.mark.parametrize("check", ["ruff check", "ruff format --check", "mypy", "pytest"])
def test_any_failing_check_fails_the_run(project, check):
    assert "Failed: " in project.run("test", status=1, FAIL=f"-m {check}")[1]
    assert project.calls("-m pytest")


def test_ctrl_c_reaches_the_command(project):
    process = project.held_at("-m collatelab")
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert process.returncode == -signal.SIGINT


def test_an_old_python_is_told_so(monkeypatch):
    source = (layout.ROOT / "run.py").read_text(encoding="utf-8")
    tree = ast.parse(source, feature_version=(3, 4))
    assert source.isascii()
    assert not any(isinstance(node, ast.JoinedStr | ast.FunctionDef) for node in ast.walk(tree))
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match=r"3\.11 or later"):
        patch.setattr(sys, "version_info", (3, 10, 0))
        exec(compile(tree, "run.py", "exec"), {"__name__": "__main__"})


def test_on_windows_conda_and_venv_keep_python_in_different_places(monkeypatch, tmp_path):
    monkeypatch.setattr(layout, "WINDOWS", True)
    monkeypatch.setattr(layout, "VENV", tmp_path)
    assert Path(layout.python()) == tmp_path / "Scripts/python.exe"
    (tmp_path / "conda-meta").mkdir()
    assert Path(layout.python()) == tmp_path / "python.exe"
    assert str(tmp_path / "Library/bin") in layout.activated()["PATH"].split(os.pathsep)
