"""The first cell of a lesson or a handout, which sets it up when it is opened alone.

The cell runs before Collate Lab is there, so it holds all its own code. It binds only the two
names by which grading knows it, since an answer could come to rely on any other.
"""

import json
from string import Template
from typing import Any

from collatelab.notebook.builder import Notebook, new_cell

CELL_ID = "hosted"
# The git URL that `build` writes into each lesson. Without one, the cell asks for it.
REPOSITORY = ""
# What the lessons and their checks import. The command's other dependencies are not needed.
LESSON_PACKAGES = (
    *("chardet", "cloudpickle", "ftfy", "jinja2", "matplotlib", "numpy", "pillow", "psutil"),
    *("pycocotools", "pygments", "torch", "torchvision"),
)

_CELL = '''\
# @title Set-up for a hosted notebook, such as Colab. Anywhere else, this cell does nothing.
COLLATELAB_ADDRESS = $address  # @param {type:"string"}


def set_up_collatelab(address):
    import importlib.util

    if getattr(importlib.util.find_spec("collatelab"), "origin", None):
        return
    import os, pathlib, re, site, subprocess, sys, tempfile

    if sys.version_info < (3, 11):
        raise RuntimeError("Collate Lab needs Python 3.11 or later. Choose a newer runtime.")

    def pip(*arguments):
        command = [sys.executable, "-m", "pip", *arguments]
        variables = {**os.environ, "GIT_TERMINAL_PROMPT": "0"}
        done = subprocess.run(command, input="", capture_output=True, text=True, env=variables)
        if done.returncode:
            raise RuntimeError(f"pip could not {' '.join(arguments)}:\\n{done.stderr[-1500:]}")
        return done.stdout

    def add_missing(names):
        """Every package that is already here is held at its version."""
        here = pip("list", "--format=freeze")
        present = set(re.findall(r"(?m)^[\\w.-]+", here.lower().replace("_", "-")))
        if missing := [name for name in names if name not in present]:
            print("Installing", ", ".join(missing))
            with tempfile.TemporaryDirectory() as folder:
                (pins := pathlib.Path(folder, "pins.txt")).write_text(here)
                pip("install", *missing, "--constraint", str(pins))

$fetch
    if site.ENABLE_USER_SITE:
        site.addsitedir(site.getusersitepackages())
    importlib.invalidate_caches()
    importlib.import_module("collatelab")
    print("Collate Lab is ready.")


set_up_collatelab(COLLATELAB_ADDRESS.strip())'''

_FROM_THE_REPOSITORY = """\
    if not address:
        raise RuntimeError(
            "Collate Lab is not installed here. Set COLLATELAB_ADDRESS, at the top of this cell, "
            "to the URL of the git repository that this lesson came from, and run the cell again."
        )
    add_missing("$packages".split())
    print("Installing Collate Lab from", address)
    pip("install", "--no-deps", "git+" + address.removeprefix("git+"))"""

_FROM_THE_ZIP = """\
    import io, shutil, urllib.request, zipfile

    name = $name
    folder, mark = pathlib.Path(name).resolve(), f"{name}/collatelab/_bundled/handout.json"

    def opened(file):
        if zipfile.is_zipfile(file) and mark in (archive := zipfile.ZipFile(file)).namelist():
            return archive

    def beside():
        files = sorted(pathlib.Path().glob("*.zip"), key=os.path.getmtime, reverse=True)
        return next(filter(None, map(opened, files)), None)

    def fetched():
        try:
            with urllib.request.urlopen(address, timeout=60) as reply:
                if archive := opened(io.BytesIO(reply.read())):
                    return archive
            print(f"{address} is not {name}.zip itself. Is it a page that asks you to log in?")
        except Exception as error:
            print(f"{address} could not be fetched: {error}")

    def uploaded():
        try:
            files = importlib.import_module("google.colab.files")
        except ImportError:
            return None
        print(f"Please upload {name}.zip, as your instructor posted it.")
        return next(filter(None, map(opened, map(io.BytesIO, files.upload().values()))), None)

    if not os.path.isfile(mark):
        archive = beside() or (address and fetched()) or uploaded()
        if not archive:
            raise RuntimeError(
                f"This notebook needs {name}.zip, as your instructor posted it. Upload it beside "
                "the notebook, or set COLLATELAB_ADDRESS to its address, and run this cell again."
            )
        # The mark comes last, to show that the rest is whole. The blank notebook is left out.
        for member in sorted(archive.namelist(), key=mark.__eq__):
            if member.startswith(f"{name}/") and member != f"{name}/{name}.ipynb":
                archive.extract(member)
    wanted = re.findall(r"(?m)^[\\w.-]+", (folder / "requirements.txt").read_text())
    add_missing(package for package in wanted if package != "jupyterlab")
    if (folder / "data").is_dir():
        shutil.copytree(folder / "data", "data", dirs_exist_ok=True)
    sys.path.insert(0, str(folder))"""


def hosted_lesson(notebook: Notebook) -> Notebook:
    fetch = Template(_FROM_THE_REPOSITORY).substitute(packages=" ".join(LESSON_PACKAGES))
    return notebook | {"cells": [_cell(fetch, REPOSITORY), *notebook["cells"]]}


def hosted_handout(notebook: Notebook, name: str, address: str) -> Notebook:
    """`address` is that of the handout's zip, or empty."""
    fetch = Template(_FROM_THE_ZIP).substitute(name=json.dumps(name, ensure_ascii=False))
    return notebook | {"cells": [_cell(fetch, address), *notebook["cells"]]}


def _cell(fetch: str, address: str) -> dict[str, Any]:
    quoted = json.dumps(address, ensure_ascii=False)
    cell = new_cell(CELL_ID, "code", Template(_CELL).substitute(address=quoted, fetch=fetch))
    # Colab and JupyterLab each fold it down to its first line.
    return cell | {"metadata": {"cellView": "form", "jupyter": {"source_hidden": True}}}
