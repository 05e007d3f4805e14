"""What is wrong with one output, field by field."""

from functools import partial
from typing import Any

from collatelab.core.values.compare import Difference, first_difference, key_difference, wrong_kind
from collatelab.core.values.plain import Plain, Raised, Record, errors_in, thaw
from collatelab.core.values.text import describe, source
from collatelab.course.mistakes import WHOLE
from collatelab.judge.cases import Case
from collatelab.runtime.errors import attempt

EXTRA_KEYS = "no other keys"

Faults = dict[str, Difference]


def field_names(case: Case) -> list[str]:
    if case.group.properties:
        return list(case.group.properties)
    return list(expected_fields(case))


def expected_fields(case: Case) -> dict[str, Plain]:
    return split(case, case.expected) or {WHOLE: case.expected}


def place_of(case: Case, name: str) -> str:
    """How the learner would write a field."""
    is_key = isinstance(case.expected, dict) and not case.group.probe and name != WHOLE
    return f"batch[{source(name)}]" if is_key else name


def split(case: Case, output: Plain) -> dict[str, Plain] | None:
    """An output's fields by name, or None if it has not the expected form, or is judged whole."""
    want, names = case.expected, case.exercise.fields
    if isinstance(output, Record) and output.is_tuple:
        output = tuple(output.fields.values())
    if isinstance(want, dict) and (names or case.group.probe):
        return output if isinstance(output, dict) else None
    is_pair = isinstance(want, list | tuple) and isinstance(output, list | tuple)
    return dict(zip(names, output)) if names and is_pair and len(output) == len(want) else None


def faults(case: Case, output: Plain) -> Faults:
    """Those of the key's own outputs are kept, since every diagnosis asks for them again."""
    if (found := case.known_faults.get(id(output))) is None:
        found = _faults(case, output)
        if id(output) in case.known_faults:
            case.known_faults[id(output)] = found
    return found


def parts_read(case: Case, output: Plain, name: str) -> list[Plain]:
    """The parts of an output that a property looks at, the last first."""
    if not isinstance(output, dict):
        return [output]
    watched = _Watched(thaw(output))
    attempt(partial(case.group.properties[name], watched, *case.call.args, **case.call.kwargs))
    return [output[key] for key in reversed(watched.read) if key in output] or [output]


class _Watched(dict[Plain, Any]):
    read: tuple[Plain, ...] = ()

    def __getitem__(self, key: Plain) -> Any:
        self.read += (key,)
        return super().__getitem__(key)


def _faults(case: Case, output: Plain) -> Faults:
    if case.group.properties:
        return _broken_properties(case, output)
    want, tolerance = case.expected, case.exercise.tolerance
    wanted, found = split(case, want), split(case, output)
    if wanted is None or found is None:
        difference = first_difference(want, output, tolerance)
        return dict.fromkeys(field_names(case), difference.under(WHOLE)) if difference else {}

    wrong = {}
    for name, value in wanted.items():
        if name not in found:
            wrong[name] = Difference(f"has no key {source(name)}", want, output, "batch")
        elif difference := first_difference(value, found[name], tolerance):
            wrong[name] = difference.under(place_of(case, name))
    if extra := key_difference({name: None for name in wanted if name in found}, found):
        wrong[EXTRA_KEYS] = Difference(extra.reason, want, output, "batch")
    return wrong


def _broken_properties(case: Case, output: Plain) -> Faults:
    if case.call.raises:
        difference = first_difference(case.expected, output)
        return dict.fromkeys(field_names(case), difference.under(WHOLE)) if difference else {}
    if isinstance(output, Raised):
        return dict.fromkeys(field_names(case), wrong_kind("a result", output))
    broken = {}
    for name, holds in case.group.properties.items():
        shown = output
        try:
            problem = holds(thaw(output), *case.call.args, **case.call.kwargs)
        except Exception:
            # A property is written for outputs of the contract's form, and this is not one.
            shown = next(iter(errors_in(output)), output)
            problem = f"The result, {describe(shown)}, has not the form that the contract gives."
        if problem:
            broken[name] = Difference(problem, None, shown)
    return broken
