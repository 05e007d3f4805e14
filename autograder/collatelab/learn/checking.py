"""`check`."""

import sys
from typing import Any

from collatelab.core.errors import UserError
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
    if not isinstance(exercise, str) and name not in guide().exercises():
        raise UserError(
            f"No exercise is called {name}. To check it as an answer to one, name the exercise "
            f'first: check("the_exercise", {name}).'
        )
    try:
        return guide().check(name, answer, namespace)
    except KeyboardInterrupt:
        raise UserError(f"You stopped the check of {name}. Does a loop in it never end?") from None
