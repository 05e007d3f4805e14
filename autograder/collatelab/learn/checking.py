"""`check`."""

import sys
from typing import Any

from collatelab.core.result import ExerciseResult
from collatelab.learn.guide import NOT_GIVEN, exercise_id, guide


def check(exercise: object, answer: Any = NOT_GIVEN, /) -> ExerciseResult:
    """Run the hidden tests on an answer, and show what is wrong with it.

    Call it as `check(pad_batch)`, or as `check("pad_batch", my_function)`. The result has
    `.passed` and `.score`. Your variables and random state are left as they were.
    """
    namespace = sys._getframe(1).f_globals
    name = exercise_id(exercise, namespace)
    if answer is NOT_GIVEN:
        answer = namespace.get(name, NOT_GIVEN) if isinstance(exercise, str) else exercise
    return guide().check(name, answer, namespace)
