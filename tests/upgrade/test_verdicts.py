"""verdicts.json has the status, score and mistake that commit 3203b99 gave each answer.

Its rule of credit is the one now called "fields".
"""

import json
from pathlib import Path

import pytest

from collatelab.authoring.answers import notebook_namespace, verdict_on, verdict_on_mistake
from collatelab.core import paths
from collatelab.course import catalog
from collatelab.course.exams.family import find_family
from collatelab.course.exams.key import exercise_for
from support.grading import collatelab, results_in

RECORDED = json.loads(Path(__file__).with_name("verdicts.json").read_bytes())
QUICK = ("pad_batch", "graph_collate", "GlossDataset", "TokenBudgetSampler")


def verdicts(exercise, recorded, **others):
    answers = {"reference": exercise.reference, **others}
    answers |= {a.__name__: a for a in exercise.right_answers if a.__name__ in recorded}
    results = {name: verdict_on(exercise, answer, seed=0) for name, answer in answers.items()}
    kept = [mistake for mistake in exercise.mistakes if mistake.name in recorded]
    results |= {mistake.name: verdict_on_mistake(exercise, mistake, seed=0) for mistake in kept}
    return {n: [r.status, r.under("fields").score, r.mistake] for n, r in results.items()}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in QUICK else pytest.mark.full) for n in RECORDED["key"]]
)
def test_the_keys_answers_get_the_recorded_verdicts(name):
    lesson = catalog.lesson_of(name)
    with notebook_namespace(lesson) as namespace:
        recorded = RECORDED["key"][name]
        assert verdicts(lesson.exercise(name), recorded, solution=namespace[name]) == recorded


@pytest.mark.parametrize("contract", RECORDED["exams"])
def test_an_exams_answers_get_the_recorded_verdicts(contract):
    family, number = contract.split("/")
    recorded = RECORDED["exams"][contract]
    assert verdicts(exercise_for(find_family(family), int(number)), recorded) == recorded


@pytest.mark.full
def test_the_example_class_gets_the_recorded_verdicts(tmp_path):
    collatelab(
        "grade",
        paths.CHECKOUT / "examples/class",
        "--out",
        tmp_path,
        "--credit",
        "fields",
        check=True,
    )
    found = {
        student: {e["id"]: [e["status"], e["score"], e["mistake"]] for e in result["exercises"]}
        for student, result in results_in(tmp_path).items()
    }
    assert found == RECORDED["example class"]
