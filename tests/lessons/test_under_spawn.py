"""Lessons that start workers must also work where spawn is the default: macOS and Windows."""

import ast
import re

import nbformat
import pytest

from collatelab.core import paths
from collatelab.course import catalog
from support.notebooks import cell, run, solved, text_of

FORCE_SPAWN = 'import multiprocessing\nmultiprocessing.set_start_method("spawn", force=True)'
ASKS_THE_SYSTEM = re.compile(r"notebook_context|get_start_method|get_all_start_methods")


def depends_on_the_default(source):
    """Whether it starts workers without naming a start method, or asks which ones there are."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call):
            given = {keyword.arg: ast.unparse(keyword.value) for keyword in node.keywords}
        elif isinstance(node, ast.Dict):
            pairs = zip(node.keys, node.values)
            given = {getattr(key, "value", None): ast.unparse(value) for key, value in pairs}
        else:
            continue
        if given.get("num_workers", "0") != "0" and "multiprocessing_context" not in given:
            return True
    return bool(ASKS_THE_SYSTEM.search(source))


NAMES = [
    path.stem
    for path in sorted((paths.SOLUTIONS / "src").glob("*.py"))
    if depends_on_the_default(path.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ("DataLoader(ds, num_workers=2)", True),
        ("DataLoader(ds, **{'num_workers': n})", True),
        ("DataLoader(ds, num_workers=2, multiprocessing_context=notebook_context())", True),
        ("DataLoader(ds, num_workers=2, multiprocessing_context='spawn')", False),
        ("DataLoader(ds, num_workers=0)  # not num_workers=2", False),
    ],
)
def test_lessons_are_found_from_their_source(source, found):
    assert depends_on_the_default(source) is found


def test_the_lesson_on_workers_is_among_them():
    assert "13_workers_and_ranks" in NAMES


@pytest.mark.full
@pytest.mark.parametrize("name", NAMES)
def test_the_solved_notebook_gets_full_marks_under_spawn(name, tmp_path):
    notebook = solved(name)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(FORCE_SPAWN))
    run(notebook, tmp_path)
    for id, points in catalog.find_lesson(name).points.items():
        assert cell(notebook, f"check-{id}").outputs[-1].data["text/plain"] == str(float(points))
    assert "Skipped until" not in "\n".join(map(text_of, notebook.cells))
    outputs = [output for each in notebook.cells for output in each.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
