"""Read a notebook's answers: by the short cut, and from the top where that may have failed one.

Grading and the check before handing in both read a notebook this way. They differ only in the
examiner, and in how a process is started.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field

from collatelab.core.result import ExerciseResult
from collatelab.notebook.examining import Examiner, Follower, scores
from collatelab.notebook.from_the_top import defining_cell, from_the_top, places_of
from collatelab.notebook.grounds import Grounds
from collatelab.notebook.plan import Plan
from collatelab.notebook.review import reasons_to_review
from collatelab.notebook.runner import CellRun, CellRunner
from collatelab.runtime.kernel import Process
from collatelab.runtime.other_machine import mentions_gpu

# After this many stops in cells, only the cells that an answer depends on are run.
_PATIENCE = 3
_PATIENCE_FROM_THE_TOP = 8


@dataclass
class PlanResult:
    results: dict[str, ExerciseResult]
    code: dict[str, str]  # by exercise: the cell that was graded
    notes: dict[str, list[str]]  # by exercise
    troubled: list[CellRun]  # the cells that were cut short, or whose error may matter
    review: list[str] = field(default_factory=list)  # why a person should look


def follow(
    plan: Plan, examiner: Examiner, start: Callable[[], Process], timeout: float
) -> PlanResult:
    """Raises SetupFailed, and whatever `start` raises but TimeIsUp."""
    with contextlib.closing(CellRunner(start, timeout, _PATIENCE)) as runner:
        short = Follower(examiner, runner)
        if plan.has_own_code:
            short.follow(plan)
    troubled = list(filter(_is_troubled, runner.runs))
    found = PlanResult(dict(short.results), dict(plan.code), dict(plan.notes), troubled)
    failed = [name for name, result in found.results.items() if not result.as_written.passed]
    if not plan.has_own_code or not (failed or troubled):
        return found

    grounds = Grounds(plan, runner.runs)
    found.troubled = [run for run in troubled if not grounds.lacks_a_left_out_name(run)]
    doubted = {
        name: places
        for name in failed
        if name not in short.unexamined
        and grounds.is_in_doubt(name, places := places_of(plan, name), short.errors(name))
    }
    witnesses = dict.fromkeys(failed, short)  # the pass whose verdict stands
    if doubted:
        has_gpu = any(mentions_gpu(cell.source) for cell in plan.cells if cell.is_own)
        runner = CellRunner(start, timeout, _PATIENCE_FROM_THE_TOP, lambda k: k.stand_in(has_gpu))
        reached = [ground for name in doubted for ground in (*grounds.of(name), *grounds.unseen)]
        last = max([*map(max, doubted.values()), *(ground.cell.number for ground in reached)])
        with contextlib.closing(runner):
            others = {name: each for name, each in found.results.items() if name not in doubted}
            faithful = Follower(examiner, runner, others)
            faithful.follow(from_the_top(plan, doubted, last))
        witnesses |= dict.fromkeys(_take_the_better(found, faithful, plan, list(doubted)), faithful)
        found.review += _unconfirmed(found, faithful, list(doubted))

    for name, witness in witnesses.items():
        if not (result := found.results[name]).passed:
            found.review += reasons_to_review(result, grounds, witness.errors(name))
            found.review += witness.trouble.get(name, ())
    return found


def _take_the_better(
    found: PlanResult, faithful: Follower, plan: Plan, doubted: list[str]
) -> list[str]:
    """Returns the answers whose verdict is now that from the top, which also wins a tie."""
    taken = []
    for name in doubted:
        first, second = found.results[name], faithful.results[name]
        is_examined = second.status != "missing" and name not in faithful.unexamined
        if not is_examined or scores(second) < scores(first):
            continue
        taken.append(name)
        found.results[name] = second
        cell = defining_cell(plan, name)
        if cell and scores(second) > scores(first):
            # An error that only the short cut met is nothing to tell the student.
            if not any(r.error for r in faithful.runner.runs if r.cell.number == cell.number):
                found.troubled = [
                    run for run in found.troubled if run.cell.number != cell.number or run.stopped
                ]
            later = [c for c in plan.cells[cell.number :] if name in c.answers]
            if later and name not in faithful.graded_at_the_end:
                found.code[name] = cell.source
                found.notes[name] = [
                    f"Cell {later[-1].number} gives the name {name} to something else. "
                    f"The definition in cell {cell.number} was graded."
                ]
    return taken


def _unconfirmed(found: PlanResult, faithful: Follower, doubted: list[str]) -> list[str]:
    if not (faithful.is_out_of_time or faithful.runner.has_given_up):
        return []
    cause = "time ran out" if faithful.is_out_of_time else "too many of its cells hang or crash"
    return [
        f"The answer to {name} may pass when the whole notebook is run, but {cause}."
        for name in doubted
        if not found.results[name].passed
    ]


def _is_troubled(run: CellRun) -> bool:
    # Errors in cells that no answer needs may only be due to demonstrations that were left out.
    return bool(run.stopped or (run.error and run.cell.needed and not run.error.is_starter))
