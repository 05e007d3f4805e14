"""Examine one answer."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace

from collatelab.core.result import Evidence, ExerciseResult, ExerciseStatus, not_attempted
from collatelab.core.values.plain import Raised, errors_in
from collatelab.course.exercise import Exercise, Manner
from collatelab.judge.cases import Case, draw_cases
from collatelab.judge.defaults import DEFAULT_SEED, DEFAULT_TIMEOUT
from collatelab.judge.diagnosis import diagnose
from collatelab.judge.evidence import call_text, evidence_of, shrink, smallest
from collatelab.judge.faults import faults
from collatelab.judge.scoring import Outcome, group_results, score
from collatelab.runtime.observe import Observation, Request
from collatelab.runtime.stopped import Stopped

# Each spawned worker imports torch, which alone takes seconds.
_SLOW_TIMEOUT_FACTOR = 18

# Runs the answer, wherever it lives. Raises Stopped if it does not finish.
Runner = Callable[[Request], list[Observation]]

_BREACHES: dict[Manner, tuple[str, str, str]] = {
    "inputs": (
        "changes-its-inputs",
        "The call changes what it was given. A data set would hand out the changed sample in the "
        "next epoch, so build a new value and leave the input alone.",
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


def time_limit(exercise: Exercise, timeout: float = DEFAULT_TIMEOUT) -> float:
    is_slow = any(group.slow for group in exercise.groups)
    return timeout * _SLOW_TIMEOUT_FACTOR if is_slow else timeout


def examine(exercise: Exercise, runner: Runner, seed: int = DEFAULT_SEED) -> ExerciseResult:
    def run(cases: Sequence[Case]) -> list[Outcome]:
        request = Request(tuple(case.trial for case in cases), tuple(exercise.forbids))
        seen = runner(request) if cases else []
        return [Outcome(c, s, faults(c, s.output)) for c, s in zip(cases, seen, strict=True)]

    def nothing(status: ExerciseStatus, message: str) -> ExerciseResult:
        return ExerciseResult(exercise.id, status, 0.0, exercise.points, message)

    cases = draw_cases(exercise, seed)
    running = [case for case in cases if not case.group.is_deferred]
    try:
        outcomes = run(running)
        if not any(outcome.faults for outcome in outcomes if not outcome.case.group.last):
            running = [case for case in cases if case.group.is_deferred]
            outcomes += run(running)
    except Stopped as stop:
        call = "" if stop.position is None else call_text(running[stop.position])
        result = nothing(stop.status, f"Your code did not finish: {stop}.")
        return replace(result, evidence=Evidence(call))

    if offenders := [outcome for outcome in outcomes if outcome.seen.forbidden]:
        shown = smallest(offenders)
        result = nothing(
            "failed",
            f"This one is to be written by hand, and your answer calls {shown.seen.forbidden}.",
        )
        return replace(result, mistake="forbidden-call", evidence=Evidence(call_text(shown.case)))

    groups = group_results(exercise, outcomes)
    points = score(exercise, outcomes, groups)
    if points == exercise.points:
        message = f"All {len(cases)} cases are right."
        return replace(nothing("passed", message), score=points, groups=groups)
    if points == 0 and all(_meets_starter(outcome) for outcome in outcomes):
        return not_attempted(exercise.id, exercise.points)
    return _explain(
        exercise, outcomes, replace(nothing("failed", ""), score=points, groups=groups), run
    )


def blame(result: ExerciseResult, called: Sequence[ExerciseResult]) -> ExerciseResult:
    """Point from a failed answer to the failed answers that it calls."""
    culprits = [other for other in called if not other.passed]
    if result.passed or not culprits:
        return result
    notes = tuple(
        f"{result.id} calls {other.id}, which "
        + ("is not written yet. Start" if other.status == "missing" else "fails too. Start")
        + " there: this one may then pass as it is."
        for other in culprits
    )
    if result.status == "missing":
        return replace(result, status="error", message=notes[0], notes=notes[1:])
    return replace(result, notes=result.notes + notes)


def _meets_starter(outcome: Outcome) -> bool:
    return any(error.is_starter for error in errors_in(outcome.seen.output))


def _explain(
    exercise: Exercise,
    outcomes: Sequence[Outcome],
    result: ExerciseResult,
    run: Callable[[Sequence[Case]], list[Outcome]],
) -> ExerciseResult:
    failed = [outcome for outcome in outcomes if outcome.faults]
    breaches = [manner for manner in exercise.manners if any(o.breach(manner) for o in outcomes)]
    # Kept state comes first, because then a failing call may not fail when it is pasted alone.
    if "state" in breaches:
        return _explain_breach(exercise, "state", outcomes, result)
    if not failed:
        return _explain_breach(exercise, breaches[0], outcomes, result)

    match = diagnose(exercise, outcomes)
    shown = smallest([o for o in failed if o.case in match.shown_by] if match else failed)
    field = match.shown_by[shown.case][0] if match else next(iter(shown.faults))
    with contextlib.suppress(Stopped):  # shrinking is a courtesy, and never changes the score
        shown = shrink(shown, field, run)
    result = replace(result, evidence=evidence_of(shown, field))
    if isinstance(error := shown.faults[field].got, Raised):
        result = replace(result, status="error", message=f"Your code raised {error}")
    else:
        result = replace(result, message=result.evidence.difference)
    if match is None:
        return result

    mistake = match.mistake
    keeps_half = mistake.is_convention and match.explains_all and not exercise.all_or_nothing
    return replace(
        result,
        score=max(result.score, exercise.points / 2) if keeps_half else result.score,
        message=mistake.explanation,
        mistake=mistake.name,
        is_convention=mistake.is_convention,
    )


def _explain_breach(
    exercise: Exercise, manner: Manner, outcomes: Sequence[Outcome], result: ExerciseResult
) -> ExerciseResult:
    name, explanation, lead = _BREACHES[manner]
    for mistake in exercise.mistakes:
        if mistake.manner == manner:
            name, explanation = mistake.name, mistake.explanation
    shown = smallest([outcome for outcome in outcomes if outcome.breach(manner)])
    evidence = Evidence(call_text(shown.case), f"{lead} {shown.breach(manner)}.")
    return replace(result, mistake=name, message=explanation, evidence=evidence)
