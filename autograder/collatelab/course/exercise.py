"""What an author writes in the key. docs/authoring.md describes each part."""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

from collatelab.core.values.plain import Raised
from collatelab.core.values.text import source
from collatelab.runtime.errors import attempt
from collatelab.runtime.forbidden import unwatched

__all__ = [
    "Answer",
    "Call",
    "Draw",
    "Exercise",
    "Group",
    "Manner",
    "Mistake",
    "Property",
    "Raised",
    "attempt",
    "call",
    "smaller_batches",
    "source",
    "unwatched",
]

Answer = Callable[..., Any]
AnswerT = TypeVar("AnswerT", bound=Answer)
Manner = Literal["inputs", "buffer", "state"]
# Takes the output, then the call's arguments. Says what is wrong, or returns None.
Property = Callable[..., str | None]


@dataclass(frozen=True, eq=False)
class Call:
    """The arguments of one case."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    raises: type[Exception] | None = None
    paste: str = ""

    def raising(self, kind: type[Exception] = Exception) -> "Call":
        """The contract says that this call raises."""
        return replace(self, raises=kind)

    def shown_as(self, code: str) -> "Call":
        """Code that reproduces this call, for arguments that have no literal."""
        return replace(self, paste=code)


def call(*args: Any, **kwargs: Any) -> Call:
    return Call(args, kwargs)


Draw = Callable[[random.Random], Iterable[Call]]


@dataclass(frozen=True, eq=False)
class Group:
    name: str
    weight: float
    draw: Draw
    probe: Callable[..., Any] | None
    paste: Callable[..., str] | None
    properties: Mapping[str, Property]
    last: bool
    slow: bool

    @property
    def is_deferred(self) -> bool:
        """Costly, and worth nothing while another group is wrong, so it is not run until then."""
        return self.slow and self.last


@dataclass(frozen=True, eq=False)
class Mistake:
    name: str
    explanation: str
    answer: Answer
    is_convention: bool
    manner: Manner | None


def smaller_batches(
    case: Call, shorten: Callable[[Any], Iterable[Any]] = lambda _: ()
) -> Iterator[Call]:
    """Shrink a call whose first argument is a batch: fewer samples, then shorter ones."""
    batch, *others = case.args or [None]
    settings = [*others, *case.kwargs.values()]
    if not isinstance(batch, list) or any(hasattr(other, "__len__") for other in settings):
        return  # another argument may have to keep in step with the batch
    half = len(batch) // 2
    batches = [batch[:half], batch[half:]] if half else []
    if 2 < len(batch) <= 8:
        batches += [batch[:i] + batch[i + 1 :] for i in range(len(batch))]
    if len(batch) <= 4:
        for i, sample in enumerate(batch):
            batches += [[*batch[:i], shorter, *batch[i + 1 :]] for shorter in shorten(sample)]
    for smaller in batches:
        yield Call((smaller, *others), case.kwargs)


@dataclass(eq=False)
class Exercise:
    id: str
    reference: Answer
    points: int
    hints: Sequence[str]
    why: str  # shown by `solution`, beside the lesson's own answer
    fields: Sequence[str] = ()  # a tuple's items or a dict's keys, which are scored one by one
    tolerance: float = 0.0
    probe: Callable[..., Any] | None = None
    paste: Callable[..., str] | None = None
    properties: Mapping[str, Property] = field(default_factory=dict)
    forbids: Sequence[str] = ()
    shrink: Callable[[Call], Iterable[Call]] = smaller_batches
    manners: Sequence[Manner] = ("inputs", "buffer", "state")
    all_or_nothing: bool = False

    groups: list[Group] = field(default_factory=list, init=False)
    mistakes: list[Mistake] = field(default_factory=list, init=False)
    right_answers: list[Answer] = field(default_factory=list, init=False)

    def cases(
        self,
        name: str,
        weight: float,
        *,
        probe: Callable[..., Any] | None = None,
        paste: Callable[..., str] | None = None,
        properties: Mapping[str, Property] | None = None,
        last: bool = False,
        slow: bool = False,
    ) -> Callable[[Draw], Draw]:
        """Add a group of cases. The first group is the basics, which the others wait for.

        A `last` group counts only when all the others are right. A `slow` one starts processes.
        """

        def add(draw: Draw) -> Draw:
            judged_by = self.properties if properties is None else properties
            driver, shown = probe or self.probe, paste or self.paste
            self.groups.append(Group(name, weight, draw, driver, shown, judged_by, last, slow))
            return draw

        return add

    def mistake(
        self, name: str, explanation: str, *, convention: bool = False, manner: Manner | None = None
    ) -> Callable[[AnswerT], AnswerT]:
        """Add a wrong answer. With `manner`, its name goes to any breach of that manner."""

        def add(answer: AnswerT) -> AnswerT:
            self.mistakes.append(Mistake(name, explanation, answer, convention, manner))
            return answer

        return add

    def also_right(self, answer: AnswerT) -> AnswerT:
        """Add a right answer in another style."""
        self.right_answers.append(answer)
        return answer
