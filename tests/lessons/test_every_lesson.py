"""What holds for each lesson. Pick one with `-k 04`."""

import re
from pathlib import Path

import nbformat
import pytest

from collatelab.authoring.answers import notebook_namespace, verdict_on
from collatelab.authoring.build import build_course
from collatelab.authoring.verify import verify_exercise
from collatelab.core import paths
from collatelab.course import catalog
from collatelab.notebook.names import essence
from collatelab.notebook.solutions import without_markers
from support.notebooks import cell, run, solved, text_of, untouched
from support.slow import full_except

NAMES = sorted(path.stem for path in (paths.SOLUTIONS / "src").glob("*.py"))
MODEL_WRITTEN = Path(__file__).parent / "model_written"
SLOW_KEYS = ("01", "05", "11", "12", "13", "15")
every_lesson = pytest.mark.parametrize("name", NAMES)


@every_lesson
def test_the_notebooks_are_not_stale(name):
    assert build_course(catalog.BUILT_IN, [name], write=False) == []
    nbformat.validate(solved(name))
    nbformat.validate(untouched(name))


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=pytest.mark.full) if n[:2] in SLOW_KEYS else n for n in NAMES]
)
def test_the_key_is_proved(name):
    lesson = catalog.find_lesson(name)
    problems = {id: verify_exercise(lesson, lesson.exercise(id), seed=0) for id in lesson.points}
    assert not any(problems.values()), problems


@every_lesson
def test_collates_have_five_mistakes_and_two_other_right_answers(name):
    lesson = catalog.find_lesson(name)
    for id in lesson.points:
        exercise = lesson.exercise(id)
        is_collate = name == "04_padding" or re.search("collat|pad_|stack_", id.lower())
        assert len(exercise.mistakes) >= (5 if is_collate else 3), id
        assert len(exercise.right_answers) >= (2 if is_collate else 1), id


@every_lesson
def test_the_learners_notebook_holds_no_solution(name):
    text = "\n".join(cell.source for cell in untouched(name).cells)
    assert "SOLUTION" not in text
    assert "HIDDEN TESTS" not in text
    for each in catalog.find_lesson(name).cells:
        if each.role in ("answer", "question"):
            assert essence(without_markers(each.source)) not in essence(text)


@every_lesson
def test_contracts_state_the_points_that_the_key_gives(name):
    lesson = catalog.find_lesson(name)
    prose = "\n".join(cell.source for cell in lesson.cells if cell.role == "text")
    stated = re.findall(r"### Exercise \d+: .*?`(\w+)`.*?\((\d+) points?,", prose)
    assert [(id, int(points)) for id, points in stated] == list(lesson.points.items())


@every_lesson
def test_the_solved_notebook_runs_and_gets_full_marks(name, tmp_path):
    notebook = run(solved(name), tmp_path)
    for id, points in catalog.find_lesson(name).points.items():
        assert cell(notebook, f"check-{id}").outputs[-1].data["text/plain"] == str(float(points))
        assert set(text_of(cell(notebook, f"example-{id}")).splitlines()) == {"As expected."}
    text = "\n".join(map(text_of, notebook.cells))
    assert "Skipped until" not in text
    assert "Not quite, which" not in text, "a prediction's own guess is wrong"
    outputs = [output for each in notebook.cells for output in each.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []


@pytest.mark.parametrize("name", full_except("04_padding", NAMES))
def test_run_all_on_the_untouched_notebook_is_calm(name, tmp_path):
    notebook = run(untouched(name), tmp_path)
    for id in catalog.find_lesson(name).points:
        assert f"{id}: not attempted yet (0 of" in text_of(cell(notebook, f"check-{id}"))
    assert "NotImplementedError\n" not in "\n".join(map(text_of, notebook.cells)) + "\n"


@pytest.mark.parametrize("path", sorted(MODEL_WRITTEN.glob("*.py")), ids=lambda path: path.stem)
def test_answers_written_from_the_lesson_alone_get_full_marks(path):
    """A model wrote these from course/, without sight of the solutions or the key."""
    lesson = catalog.find_lesson(path.stem)
    with notebook_namespace(lesson, dict.fromkeys(lesson.points, "")) as namespace:
        exec(compile(path.read_text(encoding="utf-8"), str(path), "exec"), namespace)
        results = [verdict_on(lesson.exercise(id), namespace[id], seed=0) for id in lesson.points]
    assert [(result.id, result.message) for result in results if not result.passed] == []


@every_lesson
def test_the_map_has_its_time_and_one_of_its_figures(name):
    the_map = (catalog.BUILT_IN.learner / "README.md").read_text(encoding="utf-8")
    minutes = re.search(rf"\({name}.ipynb\) .* (\d+) \|\n", the_map)[1]
    opening = catalog.find_lesson(name).cells[0].source.replace("two hours", "120 minutes")
    assert f"**Time:** about {minutes} minutes" in opening
    figure = re.search(rf"!\[.{{20,}}\]\((figures/{name}.png)\)", the_map)[1]
    assert (catalog.BUILT_IN.learner / figure).is_file()
