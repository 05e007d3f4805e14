"""Which clause of the contract each fault breaks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from collatelab.course.exercise import Clause, Exercise
from collatelab.judge.cases import Case
from collatelab.judge.faults import EXTRA_KEYS, WHOLE
from collatelab.judge.field_credit import telling_fields
from collatelab.judge.outcomes import Check

FORM = Clause("The result has the contract's form: its keys, types, layout and conventions.")
NO_SIDE_EFFECTS = Clause("There are no side effects.")


class Gravity(IntEnum):
    SLIP = 1  # on a rare input, on form, or by a side effect
    ORDINARY = 2  # a wrong value on ordinary data, beside the point
    POINT = 3


@dataclass(frozen=True)
class Rubric:
    points: tuple[Clause, ...]  # each names its groups
    others: tuple[Clause, ...]

    @classmethod
    def of(cls, exercise: Exercise, cases: Sequence[Case]) -> "Rubric":
        """A key that states no point has this one: the basic cases' fields that vary."""
        points = [clause for clause in exercise.clauses if clause.is_point]
        if not points:
            basics = [case for case in cases if case.is_basic]
            fields = () if basics[0].group.properties else sorted(telling_fields(basics))
            points = [Clause("The result is right on ordinary data.", (*fields,), is_point=True)]
        basic = (exercise.groups[0].name,)
        return cls(
            tuple(replace(clause, groups=clause.groups or basic) for clause in points),
            tuple(clause for clause in exercise.clauses if not clause.is_point),
        )

    def is_ordinary(self, case: Case) -> bool:
        is_tested = any(case.group.name in point.groups for point in self.points)
        return (is_tested or case.is_basic) and not case.call.is_rare

    def broken_by(self, check: Check, is_form: bool = False) -> tuple[Gravity, Clause]:
        case, name = check
        if is_form or name == EXTRA_KEYS:
            return Gravity.SLIP, FORM
        is_ordinary = self.is_ordinary(case)
        for point in self.points if is_ordinary else ():
            if point.covers(case.group.name, name):
                return Gravity.POINT, point
        words = f"It is right for: {case.group.name}."
        if case.is_basic:
            words = f"`{name}` is right." if name != WHOLE else "It is right for rare inputs."
        stated = (clause for clause in self.others if clause.covers(case.group.name, name))
        return Gravity.ORDINARY if is_ordinary else Gravity.SLIP, next(stated, Clause(words))
