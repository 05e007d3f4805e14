"""verdicts.json has the status, score and mistake that commit 3203b99 gave each answer."""

import json
from pathlib import Path

import pytest

from collatelab.authoring.answers import notebook_namespace, verdict_on
from collatelab.core import paths
from collatelab.course import catalog
from collatelab.course.exams.family import find_family
from collatelab.course.exams.key import exercise_for
from support.grading import collatelab, results_in

RECORDED = json.loads(Path(__file__).with_name("verdicts.json").read_bytes())
QUICK = ("pad_batch", "graph_collate", "GlossDataset", "TokenBudgetSampler")


def verdicts(exercise, **others):
    answers = {"reference": exercise.reference, **others}
    answers |= {answer.__name__: answer for answer in exercise.right_answers}
    answers |= {mistake.name: mistake.answer for mistake in exercise.mistakes}
    results = {name: verdict_on(exercise, answer, seed=0) for name, answer in answers.items()}
    return {name: [each.status, each.score, each.mistake] for name, each in results.items()}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in QUICK else pytest.mark.full) for n in RECORDED["key"]]
)
def test_the_keys_answers_get_the_recorded_verdicts(name):
    lesson = catalog.lesson_of(name)
    with notebook_namespace(lesson) as namespace:
        assert verdicts(lesson.exercise(name), solution=namespace[name]) == RECORDED["key"][name]


@pytest.mark.parametrize("contract", RECORDED["exams"])
def test_an_exams_answers_get_the_recorded_verdicts(contract):
    family, number = contract.split("/")
    assert verdicts(exercise_for(find_family(family), int(number))) == RECORDED["exams"][contract]


@pytest.mark.full
def test_the_example_class_gets_the_recorded_verdicts(tmp_path):
    collatelab("grade", paths.CHECKOUT / "examples/class", "--out", tmp_path, check=True)
    found = {
        student: {e["id"]: [e["status"], e["score"], e["mistake"]] for e in result["exercises"]}
        for student, result in results_in(tmp_path).items()
    }
    assert found == RECORDED["example class"]
