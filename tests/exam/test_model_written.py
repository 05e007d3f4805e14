import runpy
from pathlib import Path

import pytest

from collatelab.authoring.answers import verdict_on
from collatelab.course.exams.paper import drill_lesson

ANSWERS = sorted((Path(__file__).parent / "model_written").glob("*.py"))


@pytest.mark.parametrize("path", ANSWERS, ids=lambda path: path.stem)
def test_an_answer_written_from_the_contract_alone_gets_full_marks(path):
    family, seed = path.stem.split("_")
    lesson = drill_lesson(family, int(seed))
    [name] = lesson.points
    result = verdict_on(lesson.exercise(name), runpy.run_path(str(path))[name], seed=0)
    assert result.passed, result.message
