"""A class of distinct submissions to 04_padding, a third of them wrong."""

import copy
import json
import random
import re
import runpy
from pathlib import Path
from typing import Any

from collatelab.core import paths
from collatelab.notebook.outline import read_notebook

LESSON = "04_padding"
_SAMPLES = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "make_class.py"))
# Wrong, but not hanging: a hang would only measure each grader's time limit.
_WRONG = [
    changes
    for name, changes in _SAMPLES["STUDENTS"].items()
    if name[:3] in ("s03", "s04", "s05", "s06", "s12")
]

Notebook = dict[str, Any]


def source_notebook(demonstrations: bool) -> Notebook:
    notebook = read_notebook(paths.SOLUTIONS / f"{LESSON}.ipynb")
    if not demonstrations:
        notebook["cells"] = [c for c in notebook["cells"] if not c["id"].startswith("demo")]
    return notebook


def answers(number: int) -> dict[str, str]:
    """Each student has their own name for a variable in every answer, so no two cells are alike."""
    chosen = _SAMPLES["RIGHT"] | (random.Random(number).choice(_WRONG) if number % 3 == 2 else {})
    return {
        name: re.sub(r"\b(first|sequence|real|sample|lengths)\b", rf"\1_{number}", source)
        for name, source in chosen.items()
    }


def write_class(folder: Path, size: int, demonstrations: bool) -> list[Path]:
    """In nbgrader's layout: STUDENT/LESSON/LESSON.ipynb."""
    source, written = source_notebook(demonstrations), []
    for number in range(size):
        notebook, own = copy.deepcopy(source), answers(number)
        for cell in notebook["cells"]:
            role, _, name = cell["id"].partition("-")
            if role in ("answer", "check", "question"):
                cell["source"] = own[name] if role == "answer" else ""
        written.append(folder / f"s{number:04}" / LESSON / f"{LESSON}.ipynb")
        written[-1].parent.mkdir(parents=True)
        written[-1].write_text(json.dumps(notebook), encoding="utf-8")
    return written
