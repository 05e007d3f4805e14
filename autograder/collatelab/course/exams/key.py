"""One contract as an exercise: the family's rules, taking and giving tensors."""

import random
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from collatelab.course.exams.family import Contract, Family, Oddity, Rule, Samples
from collatelab.course.exercise import Answer, Call, Exercise, Named, call


# Few students share a contract, so an exercise and its cases are not kept for the whole class.
@lru_cache(maxsize=32)
def exercise_for(family: Family, number: int) -> Exercise:
    contract = family.contract(number)
    task = family.task(contract)
    reference = _answer(family.reference, contract)
    keys = contract["keys"]
    exercise = Exercise(
        family.exercise,
        reference,
        family.points,
        task.hints,
        task.why,
        fields=keys,
        most_conventions=1,  # One misread line is a slip. A copy differs in several.
    )
    for name, (weight, batches) in family.groups.items():
        exercise.cases(name, weight)(partial(_calls, batches))
    for demand in family.demands:
        state = exercise.point if demand.is_point else exercise.clause
        state(demand.words.format(*keys), *(keys[n] for n in demand.fields), groups=demand.groups)
    for oddity in family.oddities:
        _add_feature(exercise, oddity, contract)

    for parameter in family.parameters:
        asked = parameter.sentence.format(parameter.words(contract))
        for option, words in parameter.options.items():
            if option != contract[parameter.name]:
                exercise.mistake(
                    parameter.mistake_name(option),
                    f"In your answer {parameter.sentence.format(words)}. Some code wants just "
                    f"that, but in this contract {asked}.",
                    "slip",
                    convention=True,
                )(_answer(family.reference, contract | {parameter.name: option}))
    for slip in (each for each in family.slips if each.applies(contract)):
        exercise.mistake(
            slip.name, slip.explanation, slip.band, convention=slip.is_convention, form=slip.is_form
        )(_answer(slip.rule, contract))

    @exercise.also_right
    def strided_with_keys_reversed(batch: Samples) -> dict[str, Tensor]:
        fields = reversed(reference(batch).items())
        return {key: torch.stack([value, value], -1)[..., 0] for key, value in fields}

    return exercise


def _add_feature(exercise: Exercise, oddity: Oddity, contract: Contract) -> None:
    def holds(given: Named) -> bool:
        return len(oddity.others(contract, given["batch"])) < len(given["batch"])

    def without(given: Named) -> list[Named]:
        others = oddity.others(contract, given["batch"])
        return [{"batch": others}] if others else []

    exercise.feature(oddity.words, holds, without)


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
