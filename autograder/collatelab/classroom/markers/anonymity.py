"""Take students' names and ids out of what they wrote, and leave their code readable."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any

from collatelab.classroom.lms import Student

_HIDDEN = "[name]"
# These hold the grader's words, by which a verdict is looked up and drawn.
_OURS = ("id", "name", "status", "band", "state", "mistake")
# Anything shorter could be a variable or a number.
_TELLING_ID = re.compile(r".{5,}|(?=.*\d)(?=.*\D).{3,}")


class NameHider:
    def __init__(self, students: Iterable[Student]) -> None:
        forms = sorted({form for each in students for form in _forms(each)}, key=len, reverse=True)
        self._names = re.compile(rf"(?<![^\W_])(?:{'|'.join(forms) or '(?!)'})(?![^\W_])")

    def __call__(self, value: Any) -> Any:
        """A copy of text, or of the tuples and dataclasses that hold it."""
        if isinstance(value, str):
            return self._names.sub(_HIDDEN, value)
        if isinstance(value, tuple):
            return tuple(map(self, value))
        if is_dataclass(value) and not isinstance(value, type):
            theirs = (each.name for each in fields(value) if each.name not in _OURS)
            return replace(value, **{name: self(getattr(value, name)) for name in theirs})
        return value


def _forms(student: Student) -> Iterator[str]:
    yield from (f"(?i:{re.escape(a)})" for a in student.aliases if _TELLING_ID.fullmatch(a))
    words = re.findall(r"[^\W\d_]+", student.name)
    if len(words) > 1:
        for order in (words, [words[-1], *words[:-1]], [words[0], words[-1]]):
            yield "(?i:{})".format("[ ,_'’-]{0,2}".join(order))
    # One word counts only with its capital, or Max Long's code would lose `max` and `long`.
    for word in (word for word in words if len(word) > 1):
        yield from {word.capitalize(), word.upper(), word[0].upper() + word[1:]}
