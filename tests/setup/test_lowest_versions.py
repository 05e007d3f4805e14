"""The oldest Python, and the oldest version of each dependency, that pyproject.toml allows."""

import re
import sys
import tomllib

import pytest

from collatelab.core import paths
from collatelab.course import catalog
from collatelab_setup.install import MAKE_ENVIRONMENT, RATTLER
from support.grading import results_in, succeed

pytestmark = [pytest.mark.full, pytest.mark.skipif(sys.platform != "linux", reason="the sandbox")]
PYPROJECT = paths.CHECKOUT / "pyproject.toml"


@pytest.fixture(scope="module")
def oldest(tmp_path_factory):
    """torch comes from conda-forge, since PyPI's is a CUDA build of several gigabytes."""
    folder = tmp_path_factory.mktemp("oldest")
    project = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["project"]
    least = dict(re.findall(r"([\w-]+)>=([\d.]+)", " ".join(project["dependencies"])))
    packages = [f"python={project['requires-python'][2:]}", f"pytorch-cpu={least['torch']}"]
    packages += [f"{name}={least[name]}" for name in ("torchvision", "numpy")]
    (folder / "packages.txt").write_text(" ".join([*packages, "pip"]))
    succeed(sys.executable, "-m", "venv", folder / "installer")
    installer, python = folder / "installer/bin/python", folder / "env/bin/python"
    succeed(installer, "-m", "pip", "install", RATTLER, "uv")
    succeed(installer, MAKE_ENVIRONMENT, folder / "packages.txt", folder / "env", folder / "cache")
    uv = [installer, "-m", "uv", "pip", "install", "--python", python, "--compile-bytecode"]
    lowest = ["--resolution", "lowest-direct", "--only-binary", ":all:"]
    succeed(*uv, *lowest, "-r", PYPROJECT, f"pillow=={least['pillow']}")
    succeed(*uv, "--no-deps", "--editable", paths.CHECKOUT)
    succeed(*uv, "pytest-xdist", "hypothesis")
    versions = succeed(python, "-m", "pip", "freeze")
    assert f"typer=={least['typer']}.0" in versions
    return folder / "env/bin"


def test_the_help_prints_and_a_lesson_renders(oldest, tmp_path):
    for command in ([], ["class"], ["class", "grade"], ["audit"]):
        assert "Usage:" in succeed(oldest / "collatelab", *command, "--help")
    succeed(oldest / "collatelab", "build", "04", "--html", tmp_path, env={"PATH": str(oldest)})
    assert "10.0" in (tmp_path / "04_padding.html").read_text(encoding="utf-8")


def test_each_solved_lesson_gets_full_marks(oldest, tmp_path):
    solved = paths.SOLUTIONS.glob("*.ipynb")
    succeed(oldest / "collatelab", "grade", *solved, "--out", tmp_path)
    scores = {name: entry["score"] for name, entry in results_in(tmp_path).items()}
    assert scores == {name: lesson.max_score for name, lesson in catalog.lessons().items()}


def test_stored_files_settings_and_lms_files_are_read(oldest, tmp_path):
    tests = ["upgrade/test_stored_files.py", "classroom/test_class_settings.py", "lms"]
    command = ["-m", "pytest", "-q", "--basetemp", tmp_path, *(f"tests/{each}" for each in tests)]
    assert " passed" in succeed(oldest / "python", *command, cwd=paths.CHECKOUT)
