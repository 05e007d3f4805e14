"""Examine one answer."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from collatelab.core.result import Evidence, ExerciseResult, ExerciseStatus, not_attempted
from collatelab.core.values import wire
from collatelab.core.values.plain import Plain, Raised, errors_in
from collatelab.course.exercise import Exercise
from collatelab.judge.cases import draw_cases
from collatelab.judge.clauses import Rubric
from collatelab.judge.credit import award
from collatelab.judge.defaults import DEFAULT_SEED, DEFAULT_TIMEOUT
from collatelab.judge.diagnosis import Diagnosis, diagnose
from collatelab.judge.evidence import call_text
from collatelab.judge.explanation import explain, stub_left_in
from collatelab.judge.field_credit import field_score, group_results, points_for
from collatelab.judge.outcomes import Outcome, Runner, Unfinished, run_past_stops
from collatelab.judge.recent import Recent
from collatelab.judge.shrinking import smallest

# Each spawned worker imports torch, which alone takes seconds.
_SLOW_TIMEOUT_FACTOR = 18

_diagnoses: Recent[Diagnosis] = Recent(256)


def time_limit(exercise: Exercise, timeout: float = DEFAULT_TIMEOUT) -> float:
    is_slow = any(group.slow for group in exercise.groups)
    return timeout * _SLOW_TIMEOUT_FACTOR if is_slow else timeout


def examine(
    exercise: Exercise,
    runner: Runner,
    seed: int = DEFAULT_SEED,
    starter: str = "",
    explained: bool = True,
) -> ExerciseResult:
    """`starter` is the answer's cell as given. Unless `explained`, only the cases are run."""

    def nothing(status: ExerciseStatus, message: str) -> ExerciseResult:
        return ExerciseResult(exercise.id, status, 0.0, exercise.points, message)

    cases = draw_cases(exercise, seed)
    rubric = Rubric.of(exercise, cases)
    try:
        first = [case for case in cases if not case.group.is_deferred]
        outcomes = run_past_stops(runner, first, rubric.is_ordinary)
        if not any(outcome.faults for outcome in outcomes if not outcome.case.group.last):
            deferred = [case for case in cases if case.group.is_deferred]
            outcomes += run_past_stops(runner, deferred, rubric.is_ordinary)
    except Unfinished as end:
        result = nothing(end.stop.status, f"Your code did not finish: {end.stop}.")
        return replace(result, evidence=Evidence(call_text(end.case) if end.case else ""))

    if offenders := [outcome for outcome in outcomes if outcome.seen.forbidden]:
        shown = smallest(offenders)
        result = nothing(
            "failed",
            f"This one is to be written by hand, and your answer calls {shown.seen.forbidden}.",
        )
        return replace(result, mistake="forbidden-call", evidence=Evidence(call_text(shown.case)))

    groups = group_results(exercise, outcomes)
    if not any(group.wrong for group in groups):
        result = nothing("passed", f"All {len(cases)} cases are right.")
        return replace(result, score=float(exercise.points), groups=groups)
    by_fields = field_score(exercise, outcomes, groups)
    if by_fields == 0 and all(map(_meets_starter, outcomes)):
        missing = not_attempted(exercise.id, exercise.points)
        return stub_left_in(missing, outcomes[0], starter, runner) if starter else missing

    diagnosis = _diagnosis(exercise, outcomes)
    earned = award(exercise, rubric, outcomes, diagnosis)
    if _is_only_a_convention(diagnosis) and not exercise.all_or_nothing:
        by_fields = max(by_fields, exercise.points / 2)
    result = replace(
        nothing("failed", ""),
        score=points_for(exercise, earned.share),
        band=None if exercise.all_or_nothing else earned.band,
        clauses=earned.clauses,
        groups=groups,
        fields_score=0.0 if any(outcome.stop for outcome in outcomes) else by_fields,
    )
    return explain(result, exercise, outcomes, earned.charges, runner if explained else None)


def _diagnosis(exercise: Exercise, outcomes: Sequence[Outcome]) -> Diagnosis:
    # What an answer with a memory gives depends on the order of the cases, and so proves nothing.
    if "state" in exercise.manners and any(o.side_effect("state") for o in outcomes):
        return Diagnosis((), tuple((o.case, name) for o in outcomes for name in o.faults))
    behaviour = exercise, *((outcome.case, _digest(outcome.seen.output)) for outcome in outcomes)
    return _diagnoses.get(behaviour) or _diagnoses.put(behaviour, diagnose(exercise, outcomes))


def _digest(output: Plain) -> bytes:
    """A diagnosis never reads a traceback, which quotes the student's own lines."""
    output = replace(output, frames="") if isinstance(output, Raised) else output
    return hashlib.sha256(wire.encode(output)).digest()


def _is_only_a_convention(diagnosis: Diagnosis) -> bool:
    conventions = [finding.named.is_convention for finding in diagnosis.findings]
    return conventions == [True] and not diagnosis.unexplained


def _meets_starter(outcome: Outcome) -> bool:
    return any(error.is_starter for error in errors_in(outcome.seen.output))
