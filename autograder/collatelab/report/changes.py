"""What a regrade changed: who, from what to what."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from collatelab.core.result import SubmissionResult
from collatelab.learn.cards.words import points

Scores = dict[str, float]  # by exercise, and empty where there is no score


@dataclass(frozen=True)
class Regrade:
    before: Scores
    after: Scores
    remark: str = ""


def scores_of(result: SubmissionResult) -> Scores:
    return {exercise.id: exercise.score for exercise in result.exercises}


def change_lines(regrades: Mapping[str, Regrade]) -> Iterator[str]:
    changed = {who: each for who, each in regrades.items() if each.before != each.after}
    if regrades:
        yield f"Automatic scores that changed: {len(changed) or 'none'}."
    for who, each in changed.items():
        before, after = each.before, each.after
        parts = [
            f"{name} {_shown(before.get(name))} to {_shown(after.get(name))}"
            for name in before | after
            if before and after and before.get(name) != after.get(name)
        ]
        detail = f" ({', '.join(parts)})" if parts else ""
        yield f"  {who}: {_total(before)} to {_total(after)}{detail}. {each.remark}".rstrip()


def _total(scores: Scores) -> str:
    return _shown(round(sum(scores.values()), 2) if scores else None)


def _shown(score: float | None) -> str:
    return "no score" if score is None else points(score)
