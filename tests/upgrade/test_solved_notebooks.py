"""solved/0.1.0.json.xz has the code cells of each solved notebook of commit 3203b99, by lesson.

The cells keep their ids and metadata. Only the Markdown cells were left out.
"""

import json
import lzma
from pathlib import Path

import pytest

from support.grading import grade

pytestmark = pytest.mark.full

STORED = Path(__file__).with_name("solved") / "0.1.0.json.xz"
NOTEBOOKS = json.loads(lzma.decompress(STORED.read_bytes()))


@pytest.mark.parametrize("lesson", NOTEBOOKS)
def test_a_solved_notebook_of_the_first_release_earns_full_marks(lesson, warm_launcher):
    notebook = NOTEBOOKS[lesson]
    points = {
        cell["id"].removeprefix("check-"): cell["metadata"]["nbgrader"]["points"]
        for cell in notebook["cells"]
        if cell["id"].startswith("check-")
    }
    result = grade(warm_launcher, notebook, timeout=30)
    assert result.lesson == lesson
    assert {exercise.id: exercise.score for exercise in result.exercises} == points
    assert result.max_score == sum(points.values())
