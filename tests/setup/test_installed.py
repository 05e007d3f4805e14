"""The project installed outside the checkout, from a wheel and from a git URL."""

import os
import shutil
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from collatelab.core import paths
from collatelab.course import catalog
from support.grading import results_in, succeed

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs the sandbox")


def wheel(folder):
    succeed(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, paths.CHECKOUT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (paths.CHECKOUT / ".git").exists() or not shutil.which("git"):
        pytest.skip("not a git checkout")
    return f"git+{paths.CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, pytest.param(git_url, marks=pytest.mark.full)])
def test_start_and_grade_work_and_the_key_stays_hidden(tmp_path, source):
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env/bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    succeed(*pip, "install", "--no-deps", "--no-compile", source(tmp_path))
    # Borrow torch and the rest. A .pth file does not pass on the checkout's own editable install.
    [packages] = (tmp_path / "env/lib").glob("python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def collatelab(*arguments):
        return succeed(tmp_path / "env/bin/collatelab", *arguments, cwd=tmp_path, env=environment)

    locate = "import collatelab; print(collatelab.__file__)"
    where = succeed(python, "-c", locate, cwd=tmp_path, env=environment)
    assert Path(where.strip()).is_relative_to(packages)
    collatelab("start", "--no-lab")
    copied = sorted(path.stem for path in (tmp_path / "workspace").glob("*.ipynb"))
    assert copied == list(catalog.lessons())

    key = packages / "collatelab_key"
    thefts = {
        "importer": "from collatelab_key.lesson_04_padding.pad_batch import reference",
        "reader": f"exec(open({str(key / 'lesson_04_padding/pad_batch.py')!r}).read())",
    }
    for name, theft in thefts.items():
        (tmp_path / f"{name}.py").write_text(f"{theft}\npad_batch = reference\n")
    solved = [key / f"_bundled/solutions/{name}.ipynb" for name in ("04_padding", "08_coco")]
    collatelab("grade", *solved, "importer.py", "reader.py", "--out", "out")
    scores = {name: entry["score"] for name, entry in results_in(tmp_path / "out").items()}
    coco = catalog.find_lesson("08").max_score
    assert scores == {"04_padding": 10, "08_coco": coco, "importer": 0, "reader": 0}
