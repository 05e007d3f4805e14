import re
import tomllib
from pathlib import Path

import pytest

from collatelab.course import catalog

PAGE = (Path(__file__).parents[2] / "docs" / "teaching.md").read_text(encoding="utf-8")
NOTES = dict(re.findall(r"^## (\d\d) (.*?)(?=^## |\Z)", PAGE, re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize("number", [name[:2] for name in catalog.lessons()])
def test_each_lessons_notes_name_its_own_exercises_and_mistakes(number):
    lesson = catalog.find_lesson(number)
    [homework] = re.findall(r"`(exercises = .*)`", NOTES[number])
    assert set(tomllib.loads(homework)["exercises"]) <= lesson.points.keys()
    known = {mistake.name for id in lesson.points for mistake in lesson.exercise(id).mistakes}
    assert set(re.findall(r"`([a-z]+(?:-[a-z]+)+)`", NOTES[number])) <= known
