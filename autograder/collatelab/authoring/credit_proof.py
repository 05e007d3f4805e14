"""Prove the credit: each mistake lands in its band, and junk earns no more than its own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from collatelab.authoring.answers import replaying
from collatelab.core.result import ExerciseResult
from collatelab.core.values.compare import first_difference
from collatelab.core.values.plain import Array, Plain, Raised, Record
from collatelab.course.exercise import Exercise, Mistake
from collatelab.judge.cases import Case, draw_cases
from collatelab.judge.clauses import Rubric
from collatelab.judge.credit import BANDS
from collatelab.judge.effort import passed_through
from collatelab.judge.faults import WHOLE, faults, field_names, split
from collatelab.judge.verdict import examine

Junk = Callable[[Case, str, Plain], Plain]  # from a case, a field's name and its right value


def band_problem(exercise: Exercise, mistake: Mistake, result: ExerciseResult) -> str | None:
    """A key that states no point need state no bands."""
    if exercise.all_or_nothing or not (mistake.band or exercise.clauses):
        return None
    if mistake.band is None:
        return f"The mistake {mistake.name} needs a band. It lands in {result.band!r}."
    if result.band == mistake.band or (mistake.band, result.band) == ("no-work", "zero"):
        return None
    broken = [clause.words for clause in result.clauses if clause.state == "broken"]
    return (
        f"The mistake {mistake.name} should land in {mistake.band!r}, and lands in "
        f"{result.band!r}. It breaks: {' '.join(broken)}"
    )


def clause_problems(exercise: Exercise, cases: Sequence[Case]) -> Iterator[str]:
    if exercise.clauses and not any(clause.is_point for clause in exercise.clauses):
        yield "It has clauses, so it needs a point."
    rubric = Rubric.of(exercise, cases)
    checks = {(case.group.name, name) for case in cases for name in field_names(case)}
    for clause in (*rubric.points, *rubric.others) if exercise.clauses else ():
        covered = [check for check in checks if clause.covers(*check)]
        groups, names = {group for group, _ in covered}, {name for _, name in covered}
        for unknown in sorted({*clause.groups} - groups | {*clause.fields} - names):
            yield f"The clause {clause.words!r} names {unknown!r}, which none of its cases has."


def junk_problems(exercise: Exercise, seed: int) -> Iterator[str]:
    """Each field in turn is zeroed, None or passed through, and then all of them are."""
    if not exercise.clauses:
        return
    cases = draw_cases(exercise, seed)
    points = Rubric.of(exercise, cases).points
    basics = [case for case in cases if case.is_basic and not case.call.raises]
    names = list(dict.fromkeys(name for case in basics for name in _fields(case)))
    for label, junk in (("zeroed", _zeroed), ("None", _none), ("passed through", _passed_through)):
        for spoilt in dict.fromkeys([*((name,) for name in names), (*names,)]):

            def output_on(case: Case, spoilt: tuple[str, ...] = spoilt, junk: Junk = junk) -> Plain:
                return _spoilt(case, spoilt, junk)

            if all(_is_unchanged(case, output_on(case)) for case in basics):
                continue  # it is rightly zero, or rightly handed on
            own = [p for p in points if basics[0].group.name in p.groups]
            is_whole = len(spoilt) == len(names) and label != "passed through"
            if is_whole or any(p.fields and {*p.fields} <= {*spoilt} for p in own):
                most = BANDS["no-work"][1]
            elif any({*spoilt} & {*(p.fields or spoilt)} for p in own):
                most = BANDS["misses"][1]
            else:
                most = BANDS["slip"][1]
            result = examine(exercise, replaying(exercise, seed, output_on), seed, explained=False)
            if result.score > most * exercise.points + 1e-9:
                share = result.score / exercise.points
                yield f"With {', '.join(spoilt)} {label}, it earns {share:.0%}, past {most:.0%}."


def _fields(case: Case) -> dict[str, Plain]:
    """Where properties judge a result, its fields are the keys of its dict or dicts."""
    right = case.output_of(case.exercise.reference)
    if not case.group.properties:
        return split(case, right) or {WHOLE: right}
    first = right[0] if isinstance(right, list) and right else right
    return first if isinstance(first, dict) else {WHOLE: right}


def _spoilt(case: Case, names: tuple[str, ...], junk: Junk) -> Plain:
    if case.group.is_deferred:
        return None
    right = case.output_of(case.exercise.reference)
    if isinstance(right, Raised):
        return right
    if WHOLE in (fields := _fields(case)):
        return junk(case, WHOLE, right) if WHOLE in names else right

    def changed(fields: dict[str, Plain]) -> dict[str, Plain]:
        return {n: junk(case, n, value) if n in names else value for n, value in fields.items()}

    if isinstance(right, dict):
        return changed(right)
    return [*map(changed, right)] if case.group.properties else (*changed(fields).values(),)


def _is_unchanged(case: Case, output: Plain) -> bool:
    if not case.group.properties:
        return not faults(case, output)
    return first_difference(case.output_of(case.exercise.reference), output) is None


def _zeroed(case: Case, name: str, value: Plain) -> Plain:
    match value:
        case Array():
            return replace(value, values=np.zeros_like(value.values))
        case Record():
            return replace(value, fields=_zeroed(case, name, value.fields))
        case dict():
            return {key: _zeroed(case, name, item) for key, item in value.items()}
        case list() | tuple():
            return type(value)(_zeroed(case, name, item) for item in value)
        case bool() | int() | float() | str():
            return type(value)()
    return value


def _none(case: Case, name: str, value: Plain) -> Plain:
    return None


def _passed_through(case: Case, name: str, value: Plain) -> Plain:
    """Only where the answer is called directly, since a probe's arguments are not the answer's."""
    given = [] if case.group.probe else passed_through(case, name)
    return given[0] if given else value
