"""Show that no verdict rests on luck: right answers pass, and mistakes keep their names."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from collatelab.authoring.answers import notebook_namespace, replaying, verdict_on_mistake
from collatelab.authoring.credit_proof import band_problem
from collatelab.authoring.verify import outcome_text
from collatelab.core.result import ExerciseResult
from collatelab.course.assignment import Assignment
from collatelab.course.exercise import Answer, Exercise, Mistake
from collatelab.judge.outcomes import Runner
from collatelab.judge.prediction import predicted
from collatelab.judge.verdict import examine
from collatelab.runtime.observe import Observation, Request, Trial, observe


def seed_problems(lesson: Assignment, exercise: Exercise, seeds: Iterable[int]) -> Iterator[str]:
    """Cases that start processes are left to the plain `verify`, as are mistakes only they show."""
    quick = replace(exercise, shrink=lambda _: ())
    quick.groups += [replace(group) for group in exercise.groups if not group.slow]
    quick.mistakes += exercise.mistakes
    quick.clauses += exercise.clauses
    mistakes = quick.mistakes
    if len(quick.groups) < len(exercise.groups):
        mistakes = [m for m in mistakes if not verdict_on_mistake(quick, m, 0).passed]

    with notebook_namespace(lesson) as notebook:
        right = {"The solution": notebook[exercise.id]}
        right |= {
            f"The right answer {answer.__name__}": answer for answer in exercise.right_answers
        }
        runners = {label: _remembering(answer) for label, answer in right.items()}
        for seed in seeds:
            for label, runner in runners.items():
                if not (result := examine(quick, runner, seed)).passed:
                    yield f"Seed {seed}: {label} does not pass: {outcome_text(result)}"
            for mistake in mistakes:
                if (result := _verdict(quick, mistake, seed)).mistake != mistake.name:
                    yield f"Seed {seed}: {mistake.name} loses its name: {outcome_text(result)}"
                elif problem := band_problem(quick, mistake, result):
                    yield f"Seed {seed}: {problem}"


def _remembering(answer: Answer) -> Runner:
    """Most cases are the same under every seed, and need not be run again."""
    seen: dict[Trial, Observation] = {}

    def runner(request: Request) -> list[Observation]:
        fresh = tuple(trial for trial in request.trials if trial not in seen)
        seen.update(zip(fresh, observe(answer, replace(request, trials=fresh))))
        return [seen[trial] for trial in request.trials]

    return runner


def _verdict(exercise: Exercise, mistake: Mistake, seed: int) -> ExerciseResult:
    if mistake.manner:
        return verdict_on_mistake(exercise, mistake, seed)
    # Diagnosis runs each mistake on each case anyway, so its outputs serve for both.
    runner = replaying(exercise, seed, lambda case: predicted(case, [mistake]))
    return examine(exercise, runner, seed, explained=False)
