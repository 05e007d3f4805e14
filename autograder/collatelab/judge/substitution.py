"""Charge one slip once: judge an answer with right results in place of those that it calls."""

import contextlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from collatelab.core.result import ExerciseResult
from collatelab.core.values import wire
from collatelab.core.values.plain import Plain, Raised, errors_in, thaw
from collatelab.course.assignment import Assignment
from collatelab.course.exercise import Exercise
from collatelab.judge.cases import draw_cases
from collatelab.judge.defaults import DEFAULT_SEED
from collatelab.judge.outcomes import Runner
from collatelab.judge.recent import Recent
from collatelab.judge.verdict import examine
from collatelab.notebook.solutions import starter
from collatelab.runtime.observe import Observation, Request, Trial, pack
from collatelab.runtime.stopped import Stopped
from collatelab.runtime.substitutes import call_key, call_reference, survives_the_trip

# A call's arguments may come from another call's result, and each such step takes a round.
_MOST_ROUNDS = 6
_MOST_CALLS = 5000
_LARGEST_KEPT = 20_000  # bytes

_Call = tuple[str, str]  # an exercise, and the key of its arguments
# Most of a class makes the same calls.
_results: Recent[tuple[Plain]] = Recent(2000)


def examine_in(
    assignment: Assignment,
    name: str,
    called: Callable[[], Sequence[ExerciseResult]],
    runners: tuple[Runner, Runner],
    seed: int = DEFAULT_SEED,
) -> ExerciseResult:
    """`called` gives the verdicts on the other answers that this one calls.

    The first runner runs the answer. The second runs references on arguments that the answer has
    chosen, so in grading it is another contained process.
    """
    exercise, given = assignment.exercise(name), starter(assignment.cell("answer", name).source)
    result = examine(exercise, runners[0], seed, given)
    culprits = [] if result.passed else [r for r in called() if not r.as_written.passed]
    if not culprits:
        return result
    # An object cannot be sent as a result. Repairs share a contract, and would answer each other.
    earlier = list(itertools.takewhile(name.__ne__, assignment.points))
    keys = {other.id: assignment.exercise(other.id) for other in culprits if other.id in earlier}
    keys = {id: key for id, key in keys.items() if not isinstance(key.reference, type)}
    if keys and not exercise.all_or_nothing:
        stopped = [r.id for r in culprits if r.as_written.status in ("timeout", "crashed")]
        with contextlib.suppress(Stopped):
            aided = examine(exercise, _Substituting(keys, stopped, *runners), seed, given)
            if aided.score > result.score:
                note = (
                    f"As it stands, {exercise.id} goes wrong through {' and '.join(keys)}. That "
                    "costs points there, so right results stood in here."
                )
                return replace(aided, notes=(*aided.notes, note), unaided=_blamed(result, culprits))
            if len(keys) == len(culprits) and result.status != "missing":
                note = f"Mend {' and '.join(keys)} too. Even then, {name} has a fault of its own."
                return replace(result, notes=(*result.notes, note))
    return _blamed(result, culprits)


def _blamed(result: ExerciseResult, culprits: Sequence[ExerciseResult]) -> ExerciseResult:
    notes = tuple(
        f"{result.id} calls {other.id}, which "
        + ("is not written yet. Start" if other.status == "missing" else "fails too. Start")
        + " there: this one may then pass as it is."
        for other in culprits
    )
    if result.status == "missing":
        return replace(result, status="error", message=notes[0], notes=notes[1:])
    return replace(result, notes=result.notes + notes)


class _Substituting:
    """A runner that repeats each request until the substitutes know every call that it makes."""

    def __init__(
        self,
        keys: Mapping[str, Exercise],
        stopped: Sequence[str],
        student: Runner,
        references: Runner,
    ) -> None:
        self._stopped = tuple(stopped)
        self._keys, self._student, self._references = keys, student, references
        self._tables: dict[str, dict[str, tuple[Plain] | None]] = {name: {} for name in keys}

    def __call__(self, request: Request) -> list[Observation]:
        for _ in range(_MOST_ROUNDS):
            seen = self._student(
                replace(request, substitutes=self._tables, never_called=self._stopped)
            )
            asked = self._unknown(seen)
            if not asked:
                break
            for (name, key), output in self._right_results(asked).items():
                self._tables[name][key] = (output,) if self._is_usable(name, output) else None
        return seen

    def _right_results(self, asked: dict[_Call, list[Plain]]) -> dict[_Call, Plain]:
        known = {call: _results.get((self._keys[call[0]], call[1])) for call in asked}
        found = {call: result[0] for call, result in known.items() if result}
        if new := [call for call in asked if call not in found]:
            trials = tuple(self._trial(call[0], *asked[call]) for call in new)
            try:
                seen = self._references(Request(trials))
            except Stopped as stop:
                raise Stopped(stop.status, str(stop), None) from None
            for (name, key), each in zip(new, seen, strict=True):
                found[name, key] = each.output
                # An error may be that one process's, such as a lack of memory.
                if not errors_in(each.output) and len(wire.encode(each.output)) < _LARGEST_KEPT:
                    _results.put((self._keys[name], key), (each.output,))
        return found

    def _unknown(self, seen: Sequence[Observation]) -> dict[_Call, list[Plain]]:
        asked: dict[_Call, list[Plain]] = {}
        room = _MOST_CALLS - sum(map(len, self._tables.values()))
        for each in seen:
            for entry in each.asked if isinstance(each.asked, list) else ():
                match entry:
                    case [str(name), [list(), dict()] as arguments] if name in self._keys:
                        key = call_key(arguments)
                        if key not in self._tables[name] and len(asked) < room:
                            asked[name, key] = arguments
        return asked

    def _trial(self, name: str, args: Plain, kwargs: Plain) -> Trial:
        probe = partial(call_reference, self._keys[name].reference)
        return Trial(pack(probe, (thaw(args), thaw(kwargs)), {}), 0)

    def _is_usable(self, name: str, output: Plain) -> bool:
        """An error counts only if the contract has it. Otherwise the call was outside it."""
        if not isinstance(output, Raised):
            return survives_the_trip(output)
        promised = (case.call.raises for case in draw_cases(self._keys[name]))
        return any(kind and kind.__name__ in output.types for kind in promised)
