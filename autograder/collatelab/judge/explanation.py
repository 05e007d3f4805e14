"""Explain the fault that cost most: which mistakes, what is wrong, when, and where."""

import ast
import contextlib
from collections.abc import Sequence
from dataclasses import replace

from collatelab.core.result import Evidence, ExerciseResult, NamedMistake
from collatelab.core.values.compare import Difference
from collatelab.core.values.plain import Raised, errors_in
from collatelab.course.exercise import Exercise, Manner
from collatelab.judge.alignment import read_fields
from collatelab.judge.cases import Case
from collatelab.judge.conditions import condition_of
from collatelab.judge.credit import Charge
from collatelab.judge.evidence import call_text, evidence_of
from collatelab.judge.faults import parts_read
from collatelab.judge.locating import judged_at, made_at, raised_at
from collatelab.judge.outcomes import Outcome, Runner
from collatelab.judge.shrinking import shrink, smallest
from collatelab.judge.symptoms import symptom_of
from collatelab.judge.trace import Trace, trace_of
from collatelab.runtime.stopped import Stopped

_MOST_CONDITIONS_SOUGHT = 3

_SIDE_EFFECTS: dict[Manner, tuple[str, str, str]] = {
    "inputs": (
        "changes-its-inputs",
        "The call mutates its input. A dataset would hand out the changed sample in the next "
        "epoch, so build a new value and leave the input alone.",
        "After the call,",
    ),
    "buffer": (
        "overwrites-earlier-results",
        "A later call changes a result that was already returned. Each call needs its own output.",
        "After later calls,",
    ),
    "state": (
        "remembers-earlier-calls",
        "The same call gives another result after other calls. Something is kept between them: "
        "look for a global variable or a mutable default argument.",
        "Called again after other inputs,",
    ),
}

# By the built-in function that raised, and the error's class. Neither is the error's wording.
_REFUSALS = {
    ("stack", "RuntimeError"): NamedMistake(
        "stack-needs-one-shape",
        "`torch.stack` refused its tensors. It needs at least one, and all of one shape, so "
        "variable-length rows have to be padded first, or kept in a list.",
    ),
    ("stack", "TypeError"): NamedMistake(
        "stack-needs-tensors",
        "`torch.stack` takes a list or a tuple of tensors, and was given something else. For plain "
        "numbers, use `torch.tensor`.",
    ),
    ("cat", "RuntimeError"): NamedMistake(
        "cat-needs-matching-shapes",
        "`torch.cat` refused its tensors. It needs at least one, each with at least one dimension, "
        "and they must agree in every dimension but the one that they are joined along.",
    ),
    ("tensor", "ValueError"): NamedMistake(
        "tensor-needs-even-rows",
        "`torch.tensor` takes numbers, or nested lists of them that all have one length. Rows of "
        "different lengths have to be padded first, and tensors are joined with `torch.stack`.",
    ),
    **{
        (function, "ValueError"): NamedMistake(
            f"{function}-of-nothing",
            f"`{function}` raises on an empty collection. What does the contract ask for then?",
        )
        for function in ("max", "min")
    },
}


def explain(
    result: ExerciseResult,
    exercise: Exercise,
    outcomes: Sequence[Outcome],
    charges: Sequence[Charge],
    runner: Runner | None,
) -> ExerciseResult:
    """Everything that runs the answer again is a courtesy, and never changes the score."""
    # Kept state comes first, because then a failing call may not fail when it is pasted alone.
    charges = sorted(charges, key=lambda charge: charge.manner != "state")
    lead, named = charges[0], [_name_of(exercise, charge) for charge in charges]
    result = _with_names(result, named)
    if runner is None:
        return result
    if lead.manner:
        return _of_side_effect(result, lead.manner, outcomes, runner)

    fields = dict(reversed(lead.checks))
    shown = smallest(outcome for outcome in outcomes if outcome.case in fields)
    name = fields[shown.case]
    if shown.stop:
        message = f"Your code did not finish: {shown.stop}."
        evidence = Evidence(call_text(shown.case))
        result = replace(result, status=shown.stop.status, symptom=message, evidence=evidence)
    else:
        with contextlib.suppress(Stopped):
            shown = shrink(shown, name, lead.finding.mistake if lead.finding else None, runner)
        result = replace(result, evidence=evidence_of(shown, name), symptom=symptom_of(shown, name))
        message = result.evidence.difference
        if isinstance(error := shown.faults[name].got, Raised):
            result, message = replace(result, status="error"), f"Your code raised {error}"
        with contextlib.suppress(Stopped):
            if trace := None if shown.case.group.slow else trace_of(shown.case, runner):
                result = _with_trace(result, shown, name, trace, named)
    with contextlib.suppress(Stopped):
        result = _with_condition(result, shown.case, charges, outcomes, runner)
    return result if result.is_lead_named else replace(result, message=message)


def stub_left_in(
    result: ExerciseResult, outcome: Outcome, starter: str, runner: Runner
) -> ExerciseResult:
    """`result` says that nothing was attempted. That is false if code stands around the stub."""
    error = next(error for error in errors_in(outcome.seen.output) if error.is_starter)
    given = {line.strip() for line in starter.splitlines()}
    with contextlib.suppress(Stopped):
        trace = None if outcome.case.group.slow else trace_of(outcome.case, runner)
        if (
            trace
            and (place := raised_at(trace, error))
            and _has_own_code(trace, place[0].number, given)
        ):
            line = replace(place[0], remark="is the starter's, and should be deleted")
            words = (
                f"Line {line.number}, `{line.text}`, came with the starter and is still there, so "
                "your code never gets to return. Delete that line."
            )
            result = _with_names(result, [NamedMistake("starter-line-left-in", words)])
            return replace(result, status="error", line=line)
    return result


def _has_own_code(trace: Trace, number: int, given: set[str]) -> bool:
    around = [
        node
        for node in trace.statements
        if isinstance(node, ast.FunctionDef) and node.lineno <= number <= (node.end_lineno or 0)
    ]
    return "NotImplementedError" in trace.lines[number - 1] and any(
        not isinstance(statement, ast.Raise | ast.Pass)
        and not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant))
        and trace.lines[statement.lineno - 1].strip() not in given
        for node in around[-1:]
        for statement in node.body
    )


def _name_of(exercise: Exercise, charge: Charge) -> NamedMistake | None:
    if charge.manner is None:
        return charge.finding.named if charge.finding else None
    own = [
        NamedMistake(m.name, m.explanation) for m in exercise.mistakes if m.manner == charge.manner
    ]
    return own[-1] if own else NamedMistake(*_SIDE_EFFECTS[charge.manner][:2])


def _with_names(result: ExerciseResult, named: Sequence[NamedMistake | None]) -> ExerciseResult:
    by_words = {each.explanation: each for each in reversed(named) if each}
    known = tuple(each for each in named if each and by_words[each.explanation] is each)
    result = replace(result, named=known, is_lead_named=named[0] is not None)
    if not known:
        return result
    first = known[0]
    return replace(
        result, mistake=first.name, message=first.explanation, is_convention=first.is_convention
    )


def _with_condition(
    result: ExerciseResult,
    shown: Case,
    charges: Sequence[Charge],
    outcomes: Sequence[Outcome],
    runner: Runner,
) -> ExerciseResult:
    """That of the lead. If it has none, that of another fault that has a name to go by."""
    faults = [charge for charge in charges if charge.checks]
    for fault in faults[:_MOST_CONDITIONS_SOUGHT]:
        others = [each for each in faults if each is not fault]
        opening = "This fault shows" if len(charges) > 1 else "It fails"
        if fault is not faults[0]:
            if not fault.finding:
                continue
            opening = f"`{fault.finding.named.name}` shows"
            shown = smallest(o for o in outcomes if o.case in dict(fault.checks)).case
        if found := condition_of(shown, fault, others, outcomes, runner):
            words = f"{opening} only when {found.words}, as far as the tests show."
            call = call_text(found.passing) if found.passing else None
            return replace(result, condition=words, passing_call=call)
    return result


def _with_trace(
    result: ExerciseResult,
    shown: Outcome,
    name: str,
    trace: Trace,
    named: Sequence[NamedMistake | None],
) -> ExerciseResult:
    fault = shown.faults[name]
    result = replace(result, trace=trace.listing())
    if not isinstance(fault.got, Raised):
        if shown.case.group.properties and not shown.case.call.raises:
            return replace(result, line=judged_at(trace, parts_read(shown.case, fault.got, name)))
        if read_fields(shown.case, shown.seen.output)[1]:
            fault = Difference("", shown.case.expected, shown.seen.output)  # the form of the whole
        return replace(result, line=made_at(trace, fault))
    if (place := raised_at(trace, fault.got)) is None:
        return result
    (line, function), kind = place, fault.got.types[0]
    inside = f", in `{function}`" if function.isidentifier() and function in line.text else ""
    symptom = result.symptom or f"Line {line.number} raises {kind}{inside}."
    if named[0] is None and inside and (refusal := _REFUSALS.get((function, kind))):
        result = _with_names(result, [refusal, *named[1:]])
    return replace(result, line=line, symptom=symptom)


def _of_side_effect(
    result: ExerciseResult, manner: Manner, outcomes: Sequence[Outcome], runner: Runner
) -> ExerciseResult:
    shown = smallest(outcome for outcome in outcomes if outcome.side_effect(manner))
    sentence = f"{_SIDE_EFFECTS[manner][2]} {shown.side_effect(manner)}."
    result = replace(result, evidence=Evidence(call_text(shown.case), sentence), symptom=sentence)
    with contextlib.suppress(Stopped):
        if (
            manner == "inputs"
            and not shown.case.group.slow
            and (trace := trace_of(shown.case, runner))
        ):
            line = trace.code_line(trace.changed_inputs, "mutates the input")
            return replace(result, line=line, trace=trace.listing())
    return result
