"""Who answers the learner: the key in self-study, or a handout's own data in a class."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Protocol

from collatelab.core.errors import UserError
from collatelab.core.result import ExerciseResult

NOT_GIVEN: Any = object()


class Guide(Protocol):
    test: str  # what an answer must pass before `%%needs` uses it

    def exercises(self) -> list[str]: ...

    def check(self, name: str, answer: Any, namespace: dict[str, Any]) -> ExerciseResult:
        """Show a verdict, and return it."""

    def works(self, name: str, namespace: dict[str, Any]) -> bool: ...

    def hints(self, name: str) -> tuple[Sequence[str], str]:
        """The hints, and what to say after the last."""

    def solution(self, name: str) -> None: ...

    def predictions(self) -> dict[str, dict[str, str]]:
        """Each has a `setup` that runs before its `code`, and a `why`."""


_make_guide: Callable[[], Guide]


def set_guide_maker(make: Callable[[], Guide]) -> None:
    """Importing `collatelab` calls this. The guide is made when it is first needed."""
    global _make_guide
    _make_guide = make


@cache
def guide() -> Guide:
    return _make_guide()


def exercise_id(exercise: object, namespace: dict[str, Any]) -> str:
    """An exercise's id, given that or its answer, which may be an alias or decorated."""
    if isinstance(exercise, str):
        return exercise
    known = guide().exercises()
    bound = [name for name in known if name in namespace and namespace[name] is exercise]
    own_name = getattr(exercise, "__name__", None)
    if bound and own_name not in bound:
        return bound[0]
    if own_name is None:
        raise UserError(
            f"Pass the function or class itself, as in check(pad_batch), or name the exercise, "
            f'as in check("pad_batch", answer). This is a {type(exercise).__name__}.'
        )
    return str(own_name)
