"""Make an input that shows a fault as small as it can be."""

from collections.abc import Callable, Iterable
from typing import TypeVar

_ROUNDS = 30
Input = TypeVar("Input")


def shrunk(
    failing: Input, smaller: Callable[[Input], Iterable[Input]], shows: Callable[[Input], object]
) -> Input:
    """Step to the first of the `smaller` inputs that still shows the fault, until none does."""
    for _ in range(_ROUNDS):
        found = next(filter(shows, smaller(failing)), None)
        if found is None:
            break
        failing = found
    return failing
