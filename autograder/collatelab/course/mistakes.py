"""A named mistake: a whole wrong answer, or a small edit of right behaviour."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal

from collatelab.core.result import Band

Answer = Callable[..., Any]
Manner = Literal["inputs", "buffer", "state"]
Named = dict[str, Any]  # a result's fields, or a call's arguments, by name


class Stage(IntEnum):
    """Edits are made in this order, so that each can count on the form that the contract gives."""

    VALUES = 0
    DTYPE = 1
    LAYOUT = 2
    CONTAINER = 3


@dataclass(frozen=True)
class Edit:
    """Each function returns only what it changes. Unlike whole answers, edits can be combined."""

    arguments: Callable[[Named], Named] | None = None
    fields: Callable[[Named, Named], Named] | None = None  # takes the fields, then the arguments
    stage: Stage = Stage.VALUES


@dataclass(frozen=True, eq=False)
class Mistake:
    name: str
    explanation: str
    answer: Answer | None = None  # None for an edit
    is_convention: bool = False
    manner: Manner | None = None
    band: Band | None = None
    is_form: bool = False  # it has the point, in another form than the contract's
    edit: Edit | None = None
