"""A class of distinct submissions to one lesson, a third of them wrong."""

import copy
import json
import random
import re
import runpy
import tomllib
from pathlib import Path
from typing import Any

from collatelab.core import paths
from collatelab.course import catalog
from collatelab.notebook.outline import read_notebook

LESSON = "04_padding"
_SAMPLES = runpy.run_path(str(paths.CHECKOUT / "examples" / "make_class.py"))
_MODEL_WRITTEN = paths.CHECKOUT / "tests" / "judge" / "model_written" / "third"
# Wrong, but not hanging: a hang would only measure each grader's time limit.
_WRONG = [
    changes
    for name, changes in _SAMPLES["STUDENTS"].items()
    if name[:3] in ("s03", "s04", "s05", "s06", "s12")
]

Notebook = dict[str, Any]


def source_notebook(demonstrations: bool, lesson: str = LESSON) -> Notebook:
    notebook = read_notebook(paths.SOLUTIONS / f"{lesson}.ipynb")
    if not demonstrations:
        notebook["cells"] = [c for c in notebook["cells"] if not c["id"].startswith("demo")]
    return notebook


def answers(number: int, lesson: str = LESSON) -> dict[str, str]:
    """Each student has a variable name of their own in every answer, so no two cells are alike."""
    if lesson != LESSON:
        return _with_a_model_written_slip(number, lesson)
    chosen = _SAMPLES["RIGHT"] | (random.Random(number).choice(_WRONG) if number % 3 == 2 else {})
    return {
        name: re.sub(r"\b(first|sequence|real|sample|lengths)\b", rf"\1_{number}", source)
        for name, source in chosen.items()
    }


def _with_a_model_written_slip(number: int, lesson: str) -> dict[str, str]:
    cells = catalog.find_lesson(lesson).cells
    chosen = {cell.exercise: cell.source for cell in cells if cell.role == "answer"}
    if number % 3 == 2:
        wrong = tomllib.loads((_MODEL_WRITTEN / f"{lesson}.toml").read_text(encoding="utf-8"))
        slip = wrong["answer"][number // 3 % len(wrong["answer"])]
        chosen[slip["exercise"]] = slip["code"]
    return {name: f"{source}\n\n{name}_{number} = {number}" for name, source in chosen.items()}


def write_class(folder: Path, size: int, demonstrations: bool, lesson: str = LESSON) -> list[Path]:
    """In nbgrader's layout: STUDENT/LESSON/LESSON.ipynb."""
    source, written = source_notebook(demonstrations, lesson), []
    for number in range(size):
        notebook, own = copy.deepcopy(source), answers(number, lesson)
        for cell in notebook["cells"]:
            role, _, name = cell["id"].partition("-")
            if role in ("answer", "check", "question"):
                cell["source"] = own[name] if role == "answer" else ""
        written.append(folder / f"s{number:04}" / lesson / f"{lesson}.ipynb")
        written[-1].parent.mkdir(parents=True)
        written[-1].write_text(json.dumps(notebook), encoding="utf-8")
    return written
