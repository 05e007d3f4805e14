"""Answers with the same diagnosis, which one comment can serve."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from collatelab.classroom.scoring import Part

_TO_READ, _NOT_FOUND = "To read", "Not found in the notebook"
# Those that seldom need a marker, in the order in which they close a part.
_SETTLED = _BLANK, _NOT_ATTEMPTED, _PASSED = "Left blank", "Not attempted", "Passed"


@dataclass(frozen=True)
class Answer:
    """One part of one submission, as its marker may see it."""

    key: str
    label: str
    part: Part
    written: list[tuple[str, str]]  # each run of text, and the picture after it
    task: str  # the contract or the question, in Markdown
    warnings: tuple[str, ...]
    other_code: str


@dataclass(frozen=True)
class Pile:
    diagnosis: str
    answers: list[Answer]

    @property
    def is_settled(self) -> bool:
        return self.diagnosis in _SETTLED and not any(each.warnings for each in self.answers)

    @property
    def takes_one_comment(self) -> bool:
        """Written answers have no diagnosis, so they have nothing in common."""
        return len(self.answers) > 1 and self.diagnosis not in (_TO_READ, _NOT_FOUND)


def diagnosis(part: Part) -> str:
    if part.is_question:
        return _NOT_FOUND if part.written is None else _TO_READ if part.written else _BLANK
    verdict = part.automatic
    if verdict is None or verdict.status == "missing":
        return _NOT_ATTEMPTED
    if verdict.passed:
        return _PASSED
    named = " and ".join(f"`{name}`" for name in sorted(verdict.mistakes))
    if named and verdict.is_lead_named:
        return named
    found = verdict.symptom or verdict.message, verdict.condition, named and f"Also {named}."
    return " ".join(filter(None, found))


def piles_of(answers: Iterable[Answer]) -> list[Pile]:
    """The commonest faults first."""
    by_diagnosis = defaultdict(list)
    for answer in answers:
        by_diagnosis[diagnosis(answer.part)].append(answer)

    def order(pile: Pile) -> tuple[int, int]:
        place = _SETTLED.index(pile.diagnosis) if pile.diagnosis in _SETTLED else -1
        return place, -len(pile.answers)

    return sorted((Pile(*each) for each in by_diagnosis.items()), key=order)


def needs_reading(part: Part) -> bool:
    return diagnosis(part) not in _SETTLED
