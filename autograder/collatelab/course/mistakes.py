"""A named mistake: a whole wrong answer, or a small edit of right behaviour."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal

from collatelab.core.result import Band

Answer = Callable[..., Any]
Manner = Literal["inputs", "buffer", "state"]
Named = dict[str, Any]  # a result's fields, or a call's arguments, by name
WHOLE = "result"  # the one field of a result that has none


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

    def made_to(self, reference: Answer, names: Sequence[str]) -> Answer:
        """The wrong answer itself. `names` are those of the result's fields."""

        def answer(*args: Any, **kwargs: Any) -> Any:
            bound = inspect.signature(reference).bind(*args, **kwargs)
            bound.apply_defaults()
            bound.arguments.update(self.arguments(bound.arguments) if self.arguments else {})
            right = reference(*bound.args, **bound.kwargs)
            if not self.fields or right is None:
                return right
            if not names:
                return self.fields({WHOLE: right}, bound.arguments).get(WHOLE, right)
            fields = right if isinstance(right, dict) else dict(zip(names, right))
            fields = fields | self.fields(fields, bound.arguments)
            return fields if isinstance(right, dict) else tuple(fields.values())

        return answer


@dataclass(frozen=True, eq=False)
class Mistake:
    name: str
    explanation: str
    answer: Answer | None = None  # None for an edit of what a probe gives
    is_convention: bool = False
    manner: Manner | None = None
    band: Band | None = None
    is_form: bool = False  # it has the point, in another form than the contract's
    edit: Edit | None = None
