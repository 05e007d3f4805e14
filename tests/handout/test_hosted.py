"""A lesson or a handout that is opened alone, in a hosted notebook."""

import contextlib
import http.server
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import threading
from functools import partial
from pathlib import Path

import jupytext
import nbformat
import pytest
from nbclient import NotebookClient

from collatelab.core import paths
from collatelab.core.errors import UserError
from collatelab.course import catalog
from collatelab.course.hosted import hosted_lesson
from collatelab.notebook.builder import learner_notebook, solved_notebook
from collatelab.notebook.names import essence
from collatelab.notebook.plan import make_plan
from collatelab.notebook.submission.choose import choose
from collatelab.notebook.submission.read import read_submission
from support.classes import run
from support.handins import write_files
from support.handouts import answer_to
from support.notebooks import cell, read, text_of

LESSON = catalog.find_lesson("04")
PINS = {"ipython": "7.34.0", "ipykernel": "6.17.1"}
CLASS = 'format = 1\nseed = 1\ntime_zone = "UTC"\n[assignments.hw1]\nexercises = ["text_collate"]\n'


def lesson_at(address):
    built = hosted_lesson(learner_notebook(solved_notebook(LESSON), LESSON.name))
    return with_address(nbformat.reads(json.dumps(built), 4), address)


def with_address(notebook, address):
    first, rest = notebook.cells[0].source.split("# @param")
    typed = f'{first.partition(" = ")[0]} = "{address}"  # @param{rest}'
    return notebook | {"cells": [notebook.cells[0] | {"source": typed}, *notebook.cells[1:]]}


@pytest.fixture(scope="module")
def posted(tmp_path_factory):
    """A class's release/ folder, and the address of a local server of it."""
    root = tmp_path_factory.mktemp("class")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=root / "release")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        write_files(root, {"class.toml": f'{CLASS}zip_address = "{address}/hw1.zip"'})
        run("release", root)
        yield root / "release", address
        server.shutdown()


def in_bare_python(notebook, folder):
    """What the first cell says where no package is installed."""
    command = [sys.executable, "-I", "-S", "-c", notebook["cells"][0]["source"]]
    variables = os.environ | {"no_proxy": "127.0.0.1"}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode and not list(folder.glob("*/"))
    return done.stdout + done.stderr.splitlines()[-1]


def test_the_cell_does_nothing_where_the_package_is_at_hand(posted, capsys):
    for notebook in (lesson_at("file:///nowhere"), read(posted[0] / "hw1/hw1.ipynb")):
        exec(notebook["cells"][0]["source"], namespace := {})
        assert namespace.keys() == {"__builtins__", "COLLATELAB_ADDRESS", "set_up_collatelab"}
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("form", ["ipynb", "py:percent", "py:nomarker"])
def test_grading_ignores_the_cell(form):
    def steps(notebook):
        text = jupytext.writes(nbformat.from_dict(notebook), form)
        files = {f"04_padding.{form.partition(':')[0]}": text.encode()}
        [work] = choose(read_submission("s01", files), [LESSON])
        plan = make_plan(work.document, LESSON)
        return [essence(getattr(s, "source", s)) for s in plan.steps], plan.has_own_code

    notebook = lesson_at("file:///edited")
    assert steps(notebook) == steps(notebook | {"cells": notebook["cells"][1:]})


def test_a_lesson_with_no_address_asks_for_one(tmp_path):
    assert "Set COLLATELAB_ADDRESS" in in_bare_python(lesson_at(""), tmp_path)


@pytest.mark.parametrize(
    ("page", "cause"),
    [(None, ""), ("gone.zip", "HTTP Error 404"), ("hw1/README.md", "asks you to log in?")],
)
def test_a_handout_without_its_zip_says_what_to_do(posted, tmp_path, page, cause):
    shutil.make_archive(tmp_path / "other", "zip", posted[0] / "hw1/collatelab/core")
    (tmp_path / "hw1.zip").write_bytes((posted[0] / "hw1.zip").read_bytes()[:9000])
    address = f"{posted[1]}/{page}" if page else ""
    said = in_bare_python(with_address(read(posted[0] / "hw1/hw1.ipynb"), address), tmp_path)
    assert cause in said and "This notebook needs hw1.zip" in said


def test_an_address_must_be_a_link(tmp_path):
    write_files(tmp_path, {"class.toml": f'{CLASS}zip_address = "hw1.zip"'})
    with pytest.raises(UserError, match=r"line 6: .*zip_address must be a link"):
        run("release", tmp_path)


class Host:
    """An environment with Colab's pins, which borrows this one's torch and lacks this project."""

    def __init__(self, folder):
        self.folder, self.python = folder, folder / "env/bin/python"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
        (borrowed := folder / "borrowed").mkdir()
        absent = ("collatelab", "ftfy", "nbgrader", "jupytext", "pydantic", "typer", *PINS)
        for path in Path(sysconfig.get_path("purelib")).iterdir():
            if not path.name.lower().startswith(absent):
                (borrowed / path.name).symlink_to(path)
        [site] = folder.glob("env/lib/python3.*/site-packages")
        (site / "borrowed.pth").write_text(str(borrowed), encoding="utf-8")
        argv = [str(self.python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        spec = {"argv": argv, "display_name": "Hosted", "language": "python"}
        write_files(folder, {"kernels/hosted/kernel.json": json.dumps(spec)})

    def pip(self, *arguments):
        command = [self.python, "-I", "-m", "pip", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    def packages(self):
        return set(self.pip("list", "--format=freeze").stdout.lower().split())

    def run(self, notebook, folder, answer, modules=""):
        """Run All, without the demonstrations and with one right answer. Returns each output."""
        notebook = nbformat.from_dict(notebook)
        notebook.cells = [each for each in notebook.cells if not each.id.startswith("demo")]
        cell(notebook, f"answer-{answer}").source = answer_to(LESSON, answer)
        last = "import IPython; print(IPython.__version__)"
        notebook.cells.append(nbformat.v4.new_code_cell(last, id="last"))
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("JUPYTER_PATH", str(self.folder))
            patch.setenv("PYTHONPATH", str(modules))
            patch.setenv("no_proxy", f"127.0.0.1,{os.environ.get('no_proxy', '')}")
            resources = {"metadata": {"path": str(folder)}}
            NotebookClient(notebook, kernel_name="hosted", resources=resources).execute()
        said = {each.id: text_of(each) for each in notebook.cells}
        assert said["last"].strip() == PINS["ipython"]
        assert said[f"example-{answer}"] == "As expected."
        return said


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    if os.name != "posix":
        pytest.skip("a hosted notebook runs on Linux")
    host = Host(tmp_path_factory.mktemp("host"))
    if (done := host.pip("install", *map("==".join, PINS.items()))).returncode:
        pytest.skip(f"the pinned packages cannot be installed: {done.stderr[-200:]}")
    return host


@contextlib.contextmanager
def adding_only(host, *names):
    host.pip("uninstall", "--yes", *names)
    before = host.packages()
    assert set(map("==".join, PINS.items())) <= before
    yield
    after = host.packages()
    assert before <= after and {line.partition("==")[0] for line in after - before} == {*names}


@pytest.mark.full
def test_a_handout_sets_itself_up_from_its_address_and_again_after_a_restart(
    host, posted, tmp_path
):
    notebook = read(posted[0] / "hw1/hw1.ipynb")
    with adding_only(host, "ftfy"):
        assert "is ready" in host.run(notebook, tmp_path, "text_collate")["hosted"]
    assert not (tmp_path / "hw1/hw1.ipynb").exists()
    said = host.run(with_address(notebook, ""), tmp_path, "text_collate")
    assert said["hosted"].strip() == "Collate Lab is ready."


@pytest.mark.full
@pytest.mark.parametrize("way", ["beside", "uploaded"])
def test_a_handout_sets_itself_up_from_its_zip(host, posted, tmp_path, way):
    (folder := tmp_path / "content").mkdir()
    archive = str(posted[0] / "hw1.zip")
    upload = f"def upload():\n    return {{'a.zip': open({archive!r}, 'rb').read()}}"
    modules = write_files(tmp_path / "modules", {"google/colab/files.py": upload})
    if way == "beside":
        shutil.copy(archive, folder / "hw1 (1).zip")
    notebook = with_address(read(posted[0] / "hw1/hw1.ipynb"), "")
    said = host.run(notebook, folder, "text_collate", modules)
    assert ("Please upload hw1.zip" in said["hosted"]) == (way == "uploaded")


@pytest.mark.full
def test_a_lesson_sets_itself_up_from_a_git_url(host, tmp_path):
    repository = tmp_path / "repository"
    for name in ("autograder", "course", "datasets", "solutions"):
        shutil.copytree(paths.CHECKOUT / name, repository / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(paths.CHECKOUT / name, repository)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "-m", "The course"]):
        subprocess.run([*git, *command], cwd=repository, check=True, capture_output=True)
    try:
        with adding_only(host, "collatelab", "ftfy"):
            said = host.run(lesson_at(repository.as_uri()), tmp_path, "pad_batch")
    finally:
        host.pip("uninstall", "--yes", "collatelab")
    assert "pad_batch: passed" in said["check-pad_batch"]
    assert "not attempted yet" in said["check-masked_mean"]
