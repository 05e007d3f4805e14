"""What an author writes in the key. docs/authoring.md describes each part."""

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, get_args

from collatelab.core.errors import no_such
from collatelab.core.result import Band
from collatelab.core.values.plain import Raised
from collatelab.core.values.text import source
from collatelab.course import common_mistakes as common
from collatelab.course.calls import Call, Shrink, call, fewer_rows, smaller_batches
from collatelab.course.mistakes import Answer, Edit, Manner, Mistake, Named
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
    "Named",
    "Property",
    "Raised",
    "attempt",
    "call",
    "common",
    "fewer_rows",
    "smaller_batches",
    "source",
    "unwatched",
]

AnswerT = TypeVar("AnswerT", bound=Answer)
# Takes the output, then the call's arguments. Says what is wrong, or returns None.
Property = Callable[..., str | None]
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
    shrink: Shrink | None = None

    @property
    def is_deferred(self) -> bool:
        """Costly, and worth nothing while another group is wrong, so it is not run until then."""
        return self.slow and self.last


@dataclass(frozen=True)
class Clause:
    """A sentence of the contract, and the fields and groups that test it. Empty means all."""

    words: str
    fields: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    is_point: bool = False

    def covers(self, group: str, name: str) -> bool:
        return group in (self.groups or [group]) and name in (self.fields or [name])


@dataclass(frozen=True)
class Feature:
    """Something about a call that may be why it fails."""

    words: str  # completes "It fails only when ..."
    holds: Callable[[Named], bool]
    without: Callable[[Named], Iterable[Named]]  # changes of the arguments that each take it out


@dataclass(eq=False)
class Exercise:
    id: str
    reference: Answer
    points: int
    hints: Sequence[str]
    why: str  # shown by `solution`, beside the lesson's own answer
    fields: Sequence[str] = ()  # a tuple's items or a dict's keys, which are judged one by one
    tolerance: float = 0.0
    probe: Callable[..., Any] | None = None
    paste: Callable[..., str] | None = None
    properties: Mapping[str, Property] = field(default_factory=dict)
    forbids: Sequence[str] = ()
    shrink: Shrink = smaller_batches
    manners: Sequence[Manner] = ("inputs", "buffer", "state")
    all_or_nothing: bool = False
    most_conventions: int | None = None  # how many other conventions still count as a slip
    groups: list[Group] = field(default_factory=list, init=False)
    clauses: list[Clause] = field(default_factory=list, init=False)
    mistakes: list[Mistake] = field(default_factory=list, init=False)
    features: list[Feature] = field(default_factory=list, init=False)
    right_answers: list[Answer] = field(default_factory=list, init=False)

    def point(self, words: str, *fields: str, groups: Sequence[str] = ()) -> None:
        """State what the exercise exists to teach. `groups` are its ordinary data: the basics."""
        self.clauses.append(Clause(words, fields, tuple(groups), is_point=True))

    def clause(self, words: str, *fields: str, groups: Sequence[str] = ()) -> None:
        """State another part of the contract. A fault breaks the first clause that covers it."""
        self.clauses.append(Clause(words, fields, tuple(groups)))

    def cases(
        self,
        name: str,
        weight: float = 1,
        *,
        probe: Callable[..., Any] | None = None,
        paste: Callable[..., str] | None = None,
        properties: Mapping[str, Property] | None = None,
        last: bool = False,
        slow: bool = False,
        shrink: Shrink | None = None,
    ) -> Callable[[Draw], Draw]:
        """Add a group of cases. The first group is the basics, which the others wait for.

        A `last` group counts only when all the others are right. A `slow` one starts processes.
        """

        def add(draw: Draw) -> Draw:
            judged_by = self.properties if properties is None else properties
            driver, shown = probe or self.probe, paste or self.paste
            group = Group(name, weight, draw, driver, shown, judged_by, last, slow, shrink)
            self.groups.append(group)
            return draw

        return add

    def mistake(
        self,
        name: str,
        explanation: str,
        band: Band | None = None,
        *,
        convention: bool = False,
        form: bool = False,
        manner: Manner | None = None,
    ) -> Callable[[AnswerT], AnswerT]:
        """Add a wrong answer. With `manner`, its name goes to any answer that lacks that manner."""

        def add(answer: AnswerT) -> AnswerT:
            self._add(Mistake(name, explanation, answer, convention, manner, band, form))
            return answer

        return add

    def edit(
        self,
        name: str,
        explanation: str,
        band: Band,
        *,
        convention: bool = False,
        form: bool = False,
    ) -> Callable[[AnswerT], AnswerT]:
        """Add a mistake as `change(fields, arguments)`, which returns the changed fields."""

        def add(change: AnswerT) -> AnswerT:
            edit = Edit(fields=change)
            self.shares(band, Mistake(name, explanation, None, convention, is_form=form, edit=edit))
            return change

        return add

    def shares(self, band: Band, *mistakes: Mistake) -> None:
        """Add mistakes from `common`, which land in this band here."""
        for mistake in mistakes:
            if mistake.edit and not self.probe and not isinstance(self.reference, type):
                mistake = replace(mistake, answer=mistake.edit.made_to(self.reference, self.fields))
            self._add(replace(mistake, band=band))

    def _add(self, mistake: Mistake) -> None:
        if mistake.band not in (None, *get_args(Band)):
            raise no_such("band", str(mistake.band), get_args(Band))
        self.mistakes.append(mistake)

    def feature(
        self,
        words: str,
        holds: Callable[[Named], bool],
        without: Callable[[Named], Iterable[Named]],
    ) -> None:
        """Add a condition that the judge may find, beyond those that it knows for any call."""
        self.features.append(Feature(words, holds, without))

    def also_right(self, answer: AnswerT) -> AnswerT:
        """Add a right answer in another style."""
        self.right_answers.append(answer)
        return answer
