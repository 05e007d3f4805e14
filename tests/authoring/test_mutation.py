from dataclasses import replace

import pytest

from collatelab.authoring.mutation import mutants
from collatelab.authoring.seeds import seed_problems
from collatelab.authoring.survivors import mutation_census
from collatelab.authoring.verify import verify_exercise
from collatelab.course import catalog
from collatelab.course.exercise import call
from support.slow import full_except


def test_each_kind_of_change_is_made():
    source = '''
def f(x: int = 1):
    """Doc."""
    y = torch.zeros(max(x), dtype=torch.int64)
    if x < 2:
        raise ValueError(3)
    return cut(x, y)
'''
    labels = {mutant.label for mutant in mutants(source)}
    assert labels >= {
        "def f(x: int=2):",
        "y = torch.empty(max(x), dtype=torch.int64)",
        "y = torch.zeros(min(x), dtype=torch.int64)",
        "y = torch.zeros(max(x), dtype=torch.int32)",
        "y = torch.zeros(max(x))",
        "if x <= 2:",
        "drop raise ValueError(3)",
        "return cut(y, x)",
    }
    assert not any("Doc" in label or "ValueError(4)" in label for label in labels)


def weakened(name, groups):
    """One of lesson 04's exercises, with only some of its groups of cases."""
    whole = catalog.find_lesson("04").exercise(name)
    exercise = replace(whole)
    exercise.groups += [replace(whole.groups[n]) for n in groups]
    exercise.mistakes += whole.mistakes
    exercise.right_answers += whole.right_answers
    return exercise


def test_a_weak_key_fails_each_proof():
    lesson, exercise = catalog.find_lesson("04"), weakened("masked_mean", [0])
    assert any("empty-row-gives-nan" in p for p in verify_exercise(lesson, exercise, 0))
    assert any("empty-row-gives-nan" in p for p in seed_problems(lesson, exercise, [1]))
    assert any("clamp(min=0)" in p for p in mutation_census(lesson, exercise, 0).problems)


def test_a_probe_that_carries_the_reference_is_found():
    lesson, exercise = catalog.find_lesson("04"), weakened("lengths_to_mask", range(4))
    reference = exercise.reference
    probe = lambda answer, n: reference and n  # noqa: E731
    exercise.cases("leaky", 1, probe=probe, paste=str)(lambda rng: [call(1)])
    assert any("carry reference" in p for p in verify_exercise(lesson, exercise, 0))


@pytest.mark.parametrize("name", full_except("04_padding", catalog.lessons()))
def test_a_seeded_slice_of_the_deep_proof(name):
    lesson = catalog.find_lesson(name)
    problems = []
    for exercise in map(lesson.exercise, lesson.points):
        problems += mutation_census(lesson, exercise, seed=0, most=8).problems
        problems += seed_problems(lesson, exercise, [2026])
    assert problems == []
