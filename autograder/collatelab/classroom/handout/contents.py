"""Everything in one handout. It is built from these lists, never by copying a folder of work."""

import json
import re
from pathlib import Path
from typing import Any

from collatelab.classroom.handout import project
from collatelab.classroom.handout.bundle import Files, files_under
from collatelab.classroom.handout.notebook import student_notebook
from collatelab.core import paths
from collatelab.course.assignment import Assignment
from collatelab.course.hosted import hosted_handout
from collatelab.judge.defaults import DEFAULT_TIMEOUT
from collatelab.learn import data
from collatelab.learn.guide import guide
from collatelab.notebook.builder import Notebook, notebook_text

FORMAT = 1

# What a student receives of this package: whole packages, and the files that lead into them.
PACKAGES = ("core", "runtime", "notebook", "learn")
_ENTRANCES = ("__init__.py", "guides.py", "moved.py")
_ALWAYS_NEEDED = {
    *("ipykernel", "ipython", "jinja2", "jupyterlab", "matplotlib", "numpy", "pillow"),
    *("chardet", "ftfy", "torch", "torchvision"),
}
_TEMPLATES = Path(__file__).with_name("templates")
_DATASETS = "collatelab/_bundled/datasets"

_NOTE = """\
> **This is your class's copy.** Keep it in the folder that it came in. Where the text mentions
> `check` or `solution`, neither is available here: the hidden tests run after you hand it in.
> Each exercise has an example to run, and passing it is only a start, since everything in the
> exercise's description is tested. {hints}
>
> When you have finished, save, and run `python check_before_handing_in.py` in this folder.
> In a hosted notebook, such as Colab, start with the cell at the top, and finish by downloading
> the notebook as `.ipynb`."""


def handout_files(solved: Notebook, lesson: Assignment, hints: int, address: str = "") -> Files:
    """`solved` is the nbgrader source of `lesson`, and `hints` how many each exercise carries.

    `address` is where the zip of these files will be posted, if that is known.
    """
    on_hints = '`hint("name")` gives a hint.' if hints else "Hints are switched off."
    notebook = student_notebook(solved, _NOTE.format(hints=on_hints))
    text = "\n".join(cell.source for cell in lesson.cells)
    named = set(re.findall(r"""\bpredict\(\s*["']([^"']+)""", text))
    predictions = {name: entry for name, entry in guide().predictions().items() if name in named}
    own_data = lesson.files()
    stored: dict[str, Any] = {
        "format": FORMAT,
        "lesson": lesson.name,
        "notebook": notebook,
        "hints": {n: lesson.exercise(n).hints[:hints] if hints else [] for n in lesson.points},
        "predictions": predictions,
        "timeout": DEFAULT_TIMEOUT,
        "question_points": _question_points(solved),
        "files": list(own_data),
    }

    helpers = {f"collatelab/{name}": (paths.PACKAGE / name).read_bytes() for name in _ENTRANCES}
    for package in PACKAGES:
        helpers |= files_under(paths.PACKAGE / package, f"collatelab/{package}")
    text += "".join(f"\n{entry['setup']}\n{entry['code']}" for entry in predictions.values())
    folders = _data_folders(text)
    datasets: Files = {}
    for folder in folders:
        datasets |= files_under(paths.DATASETS / folder, f"{_DATASETS}/{folder}")
    readme = _template("README.md").format(name=lesson.name, title=lesson.title)
    texts = {
        f"{lesson.name}.ipynb": notebook_text(hosted_handout(notebook, lesson.name, address)),
        "README.md": readme + data_credits(datasets),
        "requirements.txt": _requirements(text + b"\n".join(helpers.values()).decode()),
        "check_before_handing_in.py": _template("check_before_handing_in.py"),
        "collatelab/LICENSE": project.licence(),
        "collatelab/_bundled/handout.json": json.dumps(stored, indent=1),
    }
    return helpers | datasets | own_data | {name: text.encode() for name, text in texts.items()}


def _question_points(solved: Notebook) -> float:
    marks = (cell["metadata"].get("nbgrader", {}) for cell in solved["cells"])
    return sum(mark["points"] for mark in marks if mark.get("solution") and mark.get("grade"))


def _data_folders(text: str) -> list[str]:
    used = (name for name in data.FOLDERS if re.search(rf"\bdata\.{name}\b|\b{name}\(", text))
    return sorted({folder for name in used for folder in data.FOLDERS[name]})


def data_credits(files: Files) -> str:
    """Only each dataset's first paragraph: the rest may give away what a lesson is to find."""
    folders = sorted({name.split("/")[3] for name in files if name.startswith(f"{_DATASETS}/")})
    if not folders:
        return ""
    manual = (paths.DATASETS / "README.md").read_text(encoding="utf-8")
    sources = dict(re.findall(r"^### (\w+)\n\n(.+?)(?:\n\n|\Z)", manual, re.MULTILINE | re.DOTALL))
    return (
        f"\n## The data\n\nEach dataset is in `{_DATASETS}/`, under the licence in its own "
        "folder.\nAll were cut down or adapted for this course.\n"
        + "".join(f"\n**{folder}.** {sources[folder]}\n" for folder in folders)
    )


def _requirements(code: str) -> str:
    imported = set(re.findall(r"^\s*(?:from|import) (\w+)", code, re.MULTILINE))
    wanted = _ALWAYS_NEEDED | imported | {name.replace("_", "-") for name in imported}
    return "".join(
        f"{n}{versions}\n" for n, versions in project.requirements().items() if n in wanted
    )


def _template(name: str) -> str:
    return (_TEMPLATES / name).read_text(encoding="utf-8")
