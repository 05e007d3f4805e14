"""One contract as an exercise: the family's rules, taking and giving tensors."""

import random
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from collatelab.course.exams.family import Contract, Family, Rule, Samples
from collatelab.course.exercise import Answer, Call, Exercise, call


# Few students share a contract, so an exercise and its cases are not kept for the whole class.
@lru_cache(maxsize=32)
def exercise_for(family: Family, number: int) -> Exercise:
    contract = family.contract(number)
    task = family.task(contract)
    reference = _answer(family.reference, contract)
    exercise = Exercise(
        family.exercise, reference, family.points, task.hints, task.why, fields=contract["keys"]
    )
    for name, (weight, batches) in family.groups.items():
        exercise.cases(name, weight)(partial(_calls, batches))

    # One misread line keeps half the points. A copy differs in several, and so does not.
    for parameter in family.parameters:
        asked = parameter.sentence.format(parameter.words(contract))
        for option, words in parameter.options.items():
            if option != contract[parameter.name]:
                suffix = f"-{option}" if len(parameter.options) > 2 else ""
                exercise.mistake(
                    parameter.mistake + suffix,
                    f"In your answer {parameter.sentence.format(words)}. Some code wants just "
                    f"that, but in this contract {asked}.",
                    convention=True,
                )(_answer(family.reference, contract | {parameter.name: option}))
    for slip in (each for each in family.slips if each.applies(contract)):
        add = exercise.mistake(slip.name, slip.explanation, convention=slip.is_convention)
        add(_answer(slip.rule, contract))

    @exercise.also_right
    def strided_with_keys_reversed(batch: Samples) -> dict[str, Tensor]:
        fields = reversed(reference(batch).items())
        return {key: torch.stack([value, value], -1)[..., 0] for key, value in fields}

    return exercise


def _answer(rule: Rule, contract: Contract) -> Answer:
    def answer(batch: Samples) -> dict[str, Tensor]:
        fields = rule(contract, _converted(batch, Tensor, Tensor.numpy))
        return {key: torch.from_numpy(field.copy()) for key, field in zip(contract["keys"], fields)}

    return answer


def _calls(
    batches: Callable[[random.Random], Iterable[Samples]], rng: random.Random
) -> Iterator[Call]:
    for batch in batches(rng):
        yield call(_converted(batch, np.ndarray, lambda array: torch.from_numpy(array.copy())))


def _converted(batch: Samples, kind: type, convert: Callable[[Any], Any]) -> Samples:
    return [
        {key: convert(value) if isinstance(value, kind) else value for key, value in sample.items()}
        for sample in batch
    ]
