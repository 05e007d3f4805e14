"""From a stored verdict to an automatic score, by an assignment's settings. No code is run."""

import math
from collections.abc import Mapping
from dataclasses import replace

from collatelab.core.result import Credit, ExerciseResult, SubmissionResult
from collatelab.course.assignment import Assignment
from collatelab.learn.cards.words import points

SHARE_NOTE = "In this assignment, "


def under_policy(
    result: SubmissionResult, assignment: Assignment, credit: Credit, mistakes: Mapping[str, float]
) -> SubmissionResult:
    """A stored result with the automatic scores that an assignment's settings give it."""
    exercises = tuple(
        _rescored(each, assignment.points.get(each.id, each.max_score), credit, mistakes)
        for each in result.exercises
    )
    return replace(result, exercises=exercises, max_score=assignment.max_score)


def _rescored(
    stored: ExerciseResult, out_of: float, credit: Credit, mistakes: Mapping[str, float]
) -> ExerciseResult:
    verdict = stored.under(credit)
    share = verdict.score / verdict.max_score if verdict.max_score else float(verdict.passed)
    if listed := {name: mistakes[name] for name in verdict.mistakes if name in mistakes}:
        note = " and ".join(
            f"`{name}` keeps {points(100 * kept)}%" for name, kept in listed.items()
        )
        note = f"{SHARE_NOTE}{note} of the points."
        kept = math.prod(listed.values())
        # A kind share for one mistake must not pardon another.
        judged = stored.as_written if credit == "fields" else stored
        if share < kept and _has_other_fault(judged, len(listed)):
            kept, note = share, f"{note} This answer has another fault too, and so earns less."
        elif len(listed) > 1:
            note += " The shares are multiplied."
        share, verdict = kept, replace(verdict, band=None, notes=(*verdict.notes, note))
    score = out_of if share == 1 else round(share * out_of, 2)
    return replace(verdict, score=score, max_score=out_of)


def _has_other_fault(verdict: ExerciseResult, listed: int) -> bool:
    """Each fault is charged to one clause, so a further broken clause shows a further fault."""
    broken = sum(clause.state == "broken" for clause in verdict.clauses)
    return not verdict.is_lead_named or max(len(verdict.mistakes), broken) > listed
