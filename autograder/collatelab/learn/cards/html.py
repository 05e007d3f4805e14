"""A card as HTML. Everything that is put in is escaped."""

from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from collatelab.core.result import ExerciseResult
from collatelab.learn.cards import code, words


@cache
def templates(*packages: str) -> Environment:
    """The cards' templates, and those of `packages`."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in (*packages, __package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(words=words, numbered=code.numbered, shown_lines=code.shown_lines)
    return environment


def part(macro: str, *arguments: Any) -> str:
    """One of the pieces in templates/parts.html."""
    return str(getattr(templates().get_template("parts.html").module, macro)(*arguments))


def exercise_html(result: ExerciseResult) -> str:
    return part("verdict", result)
