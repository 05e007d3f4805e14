"""Name a mistake from behaviour alone, or name nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

from collatelab.core.values.compare import first_difference
from collatelab.core.values.plain import Plain, Raised
from collatelab.course.exercise import Exercise, Mistake
from collatelab.judge.cases import Case
from collatelab.judge.faults import faults, split
from collatelab.judge.scoring import Outcome


@dataclass(frozen=True)
class Match:
    mistake: Mistake
    shown_by: dict[Case, list[str]]  # the fields in which the mistake shows, case by case
    explains_all: bool
    identical: int  # on how many of those cases the whole outputs are equal

    @property
    def strength(self) -> tuple[bool, int, int]:
        return self.explains_all, sum(map(len, self.shown_by.values())), self.identical


def diagnose(exercise: Exercise, outcomes: Sequence[Outcome]) -> Match | None:
    """The mistake that accounts for the most. Of two that fit equally, neither is named."""
    # Trying each mistake in real processes would be slow, and a death there has many causes.
    outcomes = [outcome for outcome in outcomes if not outcome.case.group.is_deferred]
    quick = [outcome for outcome in outcomes if not outcome.case.group.slow]
    considered = quick if any(outcome.faults for outcome in quick) else outcomes
    # Failed cases first: they rule out most mistakes before those have been run on the rest.
    ordered = sorted(considered, key=lambda outcome: not outcome.faults)
    found = [_match(mistake, ordered) for mistake in exercise.mistakes if not mistake.manner]
    matches = sorted(filter(None, found), key=lambda match: match.strength, reverse=True)
    if len(matches) > 1 and matches[0].strength == matches[1].strength:
        # Two separate slips, in different fields or cases, are both true, so either may be named.
        return None if matches[0].shown_by == matches[1].shown_by else matches[0]
    return matches[0] if matches else None


def _match(mistake: Mistake, outcomes: Sequence[Outcome]) -> Match | None:
    shown_by: dict[Case, list[str]] = {}
    explains_all, has_values, identical = True, False, 0
    for outcome in outcomes:
        case, yours = outcome.case, outcome.seen.output
        theirs = case.output_of(mistake.answer)
        wrong = faults(case, theirs)
        if not wrong.keys() <= outcome.faults.keys():
            return None
        explains_all &= wrong.keys() == outcome.faults.keys()
        if not wrong:
            continue
        is_identical = first_difference(theirs, yours, case.exercise.tolerance) is None
        if not (is_identical or all(_alike(case, name, theirs, yours) for name in wrong)):
            return None
        shown_by[case] = list(wrong)
        identical += is_identical
        if not case.group.properties:
            has_values |= not all(isinstance(fault.got, Raised) for fault in wrong.values())

    # One exception, or one broken property, has many causes. Such evidence names a mistake only
    # if the answer fails exactly where the mistake does, and does not simply raise everywhere.
    always_raises = all(isinstance(outcome.seen.output, Raised) for outcome in outcomes)
    if shown_by and (has_values or (explains_all and not always_raises)):
        return Match(mistake, shown_by, explains_all, identical)
    return None


def _alike(case: Case, name: str, theirs: Plain, yours: Plain) -> bool:
    """Whether two outputs that are both wrong in one field are wrong in the same way."""
    if isinstance(theirs, Raised) or isinstance(yours, Raised):
        return isinstance(theirs, Raised) and isinstance(yours, Raised)
    if case.group.properties:
        return True
    their_fields, your_fields = split(case, theirs), split(case, yours)
    if their_fields is None or your_fields is None:
        return False
    if name not in their_fields or name not in your_fields:
        return their_fields.keys() == your_fields.keys()
    return first_difference(their_fields[name], your_fields[name], case.exercise.tolerance) is None
