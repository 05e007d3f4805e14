"""One exercise's proof, plain or deep, as a task that another process can run."""

import itertools
from dataclasses import dataclass

import torch

from collatelab.authoring.seeds import seed_problems
from collatelab.authoring.survivors import Census, mutation_census
from collatelab.authoring.verify import verify_exercise
from collatelab.course import catalog

_MOST_SEED_PROBLEMS = 5


@dataclass(frozen=True)
class Proof:
    mistakes: int
    right_answers: int
    census: Census
    problems: list[str]


def prove(lesson_name: str, exercise_id: str, seed: int, mutate: bool, seeds: int) -> Proof:
    torch.set_num_threads(1)
    lesson = catalog.find_lesson(lesson_name)
    exercise = lesson.exercise(exercise_id)
    problems = verify_exercise(lesson, exercise, seed)
    census = mutation_census(lesson, exercise, seed) if mutate and not problems else Census()
    if seeds and not problems:
        unlucky = seed_problems(lesson, exercise, range(seed + 1, seed + 1 + seeds))
        problems += itertools.islice(unlucky, _MOST_SEED_PROBLEMS)
    counts = len(exercise.mistakes), len(exercise.right_answers)
    return Proof(*counts, census, problems + census.problems)
