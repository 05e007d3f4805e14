"""A key gives the same grades in a student's process, which cannot import it, as in its own."""

import copy
from dataclasses import replace

import pytest

from collatelab.authoring.verify import verify_exercise
from collatelab.course import catalog
from collatelab_key.lesson_11_samplers import passes
from support.grading import grade
from support.notebooks import answered
from support.wrong_answers import FOLDER, answers_in, verdict

every_lesson = pytest.mark.parametrize("name", catalog.lessons())


@every_lesson
def test_the_solutions_get_full_marks(warm_launcher, name):
    result = grade(warm_launcher, answered(name), timeout=10)
    assert [each.message for each in result.exercises if not each.passed] == []


@pytest.mark.full
@every_lesson
def test_wrong_answers_get_the_same_scores(warm_launcher, name):
    for answer in answers_in(FOLDER / "third" / f"{name}.toml"):
        exercise, code = answer["exercise"], answer["code"]
        result = grade(warm_launcher, answered(name, **{exercise: code}), timeout=10)
        scores = {each.id: each.score for each in result.exercises}
        assert scores[exercise] == verdict(exercise, code).score, answer["bugs"]


def test_verify_finds_a_probe_that_cannot_be_sent():
    lesson = catalog.find_lesson("04")
    exercise = copy.copy(lesson.exercise("lengths_to_mask"))

    def probe(answer, *args, **kwargs):
        return passes.gloss_lengths and answer(*args, **kwargs)

    unsendable = replace(exercise.groups[-1], probe=probe, paste=lambda *_, **__: "pass")
    exercise.groups = [*exercise.groups[:-1], unsendable]
    problems = verify_exercise(lesson, exercise, seed=0)
    assert any("cannot be sent to a student's process" in problem for problem in problems)
