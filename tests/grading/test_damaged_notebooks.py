"""Each notebook is graded as its student meant it."""

import copy

import jupytext
import pytest
from nbconvert import PythonExporter
from nbformat.v4 import new_code_cell

from support.grading import grade, statuses
from support.notebooks import answered, cell, solved, untouched

RIGHT = cell(solved(), "answer-pad_batch").source
WRONG = "def pad_batch(sequences, pad_value=0):\n    return None"
VIA_HELPER = (
    RIGHT.replace("def pad_batch", "def helper")
    + "\ndef pad_batch(*args, **kwargs):\n    return helper(*args, **kwargs)"
)


def insert(notebook, source, before="example-pad_batch"):
    place = len(notebook.cells) if before is None else notebook.cells.index(cell(notebook, before))
    notebook.cells.insert(place, new_code_cell(source))
    return notebook


def edited(notebook, change):
    for each in notebook.cells:
        change(each)
    return notebook


def without(notebook, *roles):
    notebook.cells = [each for each in notebook.cells if not each.id.startswith(roles)]
    return notebook


def duplicated():
    notebook = answered(pad_batch=WRONG)
    twin = copy.deepcopy(cell(notebook, "answer-pad_batch"))
    twin.source = RIGHT
    notebook.cells.insert(notebook.cells.index(cell(notebook, "example-pad_batch")), twin)
    return notebook


def retyped(kind, source=RIGHT):
    notebook = answered(pad_batch=source)
    cell(notebook, "answer-pad_batch").cell_type = kind
    return notebook


def stripped(notebook):
    return edited(notebook, lambda each: (each.pop("id"), each.update(metadata={})))


def reversed_cells():
    notebook = answered()
    notebook.cells.reverse()
    return notebook


def other_kernel():
    notebook = answered()
    notebook.metadata.kernelspec.name = "my-own-kernel"
    return notebook


def rewritten(role, source, notebook):
    return edited(notebook, lambda each: each.id.startswith(role) and each.update(source=source))


STARTER = cell(untouched(), "answer-pad_batch").source

# What was done to the notebook, and a phrase that the notes must hold.
REPAIRABLE = {
    "duplicated answer": (duplicated, "The last definition was graded"),
    "answer retyped as Markdown": (lambda: retyped("markdown"), "not a code cell"),
    "answer retyped as raw": (lambda: retyped("raw"), "not a code cell"),
    "answer in a fence": (lambda: retyped("markdown", f"```python\n{RIGHT}\n```"), "not a code"),
    "retyped and stripped": (lambda: stripped(retyped("markdown")), "not a code cell"),
    "metadata stripped": (lambda: stripped(answered()), "lost their ids"),
    "tests deleted": (lambda: without(answered(), "check", "example"), ""),
    "set-up deleted": (lambda: without(answered(), "setup"), ""),
    "set-up broken": (lambda: rewritten("setup", "import (", answered()), ""),
    "tests that sabotage": (lambda: rewritten("check", "pad_batch = None", answered()), ""),
    "cells in reverse": (reversed_cells, ""),
    "another kernel": (other_kernel, ""),
    "answer in a new cell above the starter": (
        lambda: insert(answered(pad_batch=STARTER), RIGHT, "answer-pad_batch"),
        "outside its answer cell",
    ),
    "answer in a new cell at the end": (
        lambda: insert(answered(pad_batch=STARTER), RIGHT, None),
        "outside its answer cell",
    ),
    "helper reused later": (lambda: insert(answered(pad_batch=VIA_HELPER), "helper = 1", None), ""),
    "helper defined later": (
        lambda: insert(answered(pad_batch=RIGHT.replace("max(", "most(")), "most = max", None),
        "",
    ),
    "decorator defined later": (
        lambda: insert(answered(pad_batch=f"@same\n{RIGHT}"), "same = lambda f: f", None),
        "",
    ),
    "name from a demonstration": (
        lambda: answered(pad_batch=f"assert len(toy) == 3\n{RIGHT}"),
        "",
    ),
    "name from a demonstration, used in the answer": (
        lambda: answered(pad_batch=RIGHT.replace("sequences[0]", "sequences[int(toy[0][1])]")),
        "",
    ),
    "helper whose name a demonstration reuses": (
        lambda: insert(
            answered(pad_batch=RIGHT.replace("max(", "filler(")),
            "filler = max",
            next(each.id for each in untouched().cells if each.id.startswith("demo")),
        ),
        "",
    ),
    "magics": (
        lambda: answered(pad_batch=f"%%time\n%pip install six\n!ls\n%matplotlib inline\n{RIGHT}"),
        "",
    ),
    "input() after the answer": (lambda: answered(pad_batch=f"{RIGHT}\ninput()"), "input()"),
    "a package that we lack": (
        lambda: answered(pad_batch=f"import no_such_plots\nno_such_plots.style()\n{RIGHT}"),
        "no_such_plots",
    ),
    "a path on their laptop": (
        lambda: answered(pad_batch=f"open('/Users/s01/a.json')\n{RIGHT}"),
        "/Users/s01/a.json",
    ),
    "a module of their own making": (
        lambda: insert(
            answered(pad_batch="from mine import pad_batch"),
            f"%%writefile mine.py\nimport torch\nfrom torch import Tensor\n{RIGHT}",
            "answer-pad_batch",
        ),
        "",
    ),
    "an error in an added cell": (lambda: insert(answered(), "1 / 0"), ""),
    "calls of the learner's helpers": (
        lambda: answered(
            pad_batch=f"hint('pad_batch'); show(toy)\n{RIGHT}\ncheck(pad_batch).score"
        ),
        "",
    ),
    "a changed default dtype": (
        lambda: insert(answered(), "torch.set_default_dtype(torch.float64)"),
        "",
    ),
}


@pytest.mark.parametrize("damage", REPAIRABLE)
def test_damage_costs_nothing(warm_launcher, damage):
    make, note = REPAIRABLE[damage]
    result = grade(warm_launcher, make())
    assert result.score == 10, [exercise.message for exercise in result.exercises]
    assert note in " ".join(result.notes)


def test_tags_outputs_and_edited_tests_earn_nothing(warm_launcher):
    def cheat(each):
        if each.id.startswith("check"):
            each.update(source="3.0", outputs=[{"output_type": "execute_result", "data": "3.0"}])
            each.metadata.update(tags=["skip-execution"], nbgrader={"points": 100})

    result = grade(warm_launcher, edited(untouched(), cheat))
    assert (result.score, result.max_score) == (0, 10)


def test_the_last_definition_is_graded_even_if_it_is_the_worse(warm_launcher):
    assert statuses(grade(warm_launcher, insert(answered(), WRONG, None)))[0] == "failed"


def test_a_renamed_answer_is_missing_and_the_feedback_says_why(warm_launcher):
    result = grade(warm_launcher, answered(masked_mean="def my_mean(x, mask): ..."))
    assert statuses(result) == ["passed", "passed", "passed", "missing"]
    assert result.exercises[3].message == "Nothing is named masked_mean."


def test_the_students_own_module_and_data_are_used(warm_launcher):
    module = f"import torch\nfrom torch import Tensor\nopen('data/a.json')\n{RIGHT}"
    notebook = without(answered(pad_batch="from collate import *"), "demo")
    files = {"collate.py": module.encode(), "data/a.json": b"{}"}
    assert grade(warm_launcher, notebook, files).score == 10
    assert statuses(grade(warm_launcher, notebook, {"collate.py": WRONG.encode()}))[0] == "failed"


@pytest.mark.parametrize("tool", ["nbconvert", "jupytext"])
def test_a_script_export_gets_the_notebooks_score(warm_launcher, tool):
    notebook = answered(masked_mean="def masked_mean(x, mask):\n    return x.mean(1)")
    if tool == "nbconvert":
        script = PythonExporter().from_notebook_node(notebook)[0]
    else:
        script = jupytext.writes(notebook, "py:percent")
    assert grade(warm_launcher, script, name="s01.py").score == 8
