"""`predict`: commit to a guess, then see what really happens."""

import ast
from typing import Any

from collatelab.core.errors import no_such
from collatelab.core.values.compare import first_difference
from collatelab.core.values.plain import Opaque, freeze
from collatelab.core.values.text import clip, source
from collatelab.learn.guide import guide
from collatelab.learn.screen import say
from collatelab.runtime.errors import raised
from collatelab.runtime.state import undisturbed


def predict(name: str, guess: Any = ...) -> None:
    """Guess a value, or guess `Exception` if you expect an error. There are no points for this."""
    known = guide().predictions()
    if name not in known:
        raise no_such("prediction", name, known)
    prediction = known[name]
    code = prediction["code"].strip()
    if guess is ...:
        advice = "Put your guess in place of the `...`, or `Exception` if you expect an error."
        say("calm", "What does this give?", [advice], code)
        return
    outcome = outcome_of(prediction)
    shown = raised(outcome) if isinstance(outcome, Exception) else clip(source(outcome), 600)
    report = f"{code}\n\nWhat happens: {shown}"
    if is_right(guess, outcome):
        say("good", "You called it.", [prediction["why"]], report)
    else:
        report += f"\nYour guess:   {clip(source(guess), 600)}"
        say("calm", "Not quite, which makes it worth knowing.", [prediction["why"]], report)


def outcome_of(prediction: dict[str, str]) -> Any:
    """The value of the code's last line, or its exception. Nothing is stored: it really runs."""
    namespace: dict[str, Any] = {"__name__": "prediction"}
    *statements, last = ast.parse(prediction["code"].strip()).body
    with undisturbed():
        exec(prediction["setup"], namespace)
        exec(compile(ast.Module(statements, []), "<prediction>", "exec"), namespace)
        try:
            return eval(ast.unparse(last), namespace)
        except Exception as error:
            return error


def is_right(guess: Any, outcome: Any) -> bool:
    if isinstance(outcome, Exception):
        return isinstance(guess, type) and isinstance(outcome, guess)
    if isinstance(freeze(outcome), Opaque):  # a dtype or a class
        return guess is outcome
    if isinstance(outcome, float) and type(guess) is int:
        guess = float(guess)
    if hasattr(outcome, "tolist") and not hasattr(guess, "tolist"):
        return bool(outcome.tolist() == guess)
    return first_difference(freeze(outcome), freeze(guess), 1e-4) is None
