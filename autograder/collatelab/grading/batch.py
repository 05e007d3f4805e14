"""Grade many submissions into a store, several at a time."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import cache

from collatelab.core.result import SubmissionResult
from collatelab.course.fingerprints import digest, release
from collatelab.grading.cluster import grade_on_cluster
from collatelab.grading.local import grade_locally
from collatelab.grading.options import Options
from collatelab.grading.store import (
    Inputs,
    Origin,
    ResultStore,
    Reuse,
    StoredResult,
    code_digest,
    exercise_inputs,
)
from collatelab.notebook.submission.choose import Flagged, Work


@dataclass(frozen=True)
class Pending:
    """A submission that needs a result."""

    name: str  # in the store
    item: Work | Flagged
    inputs: Inputs
    written: dict[str, str] | str | None = None
    other_code: str = ""
    refusal: str = ""  # why it may not be graded


def grade_all(
    items: Sequence[Work | Flagged],
    options: Options,
    store: ResultStore,
    advance: Callable[[], None],
) -> list[StoredResult]:
    """What this release makes of each item. If all are in `store`, torch is never imported."""
    inputs_of = cache(exercise_inputs)
    names = [digest([item.student, item.lesson and item.lesson.name]) for item in items]
    results, waiting = {}, []
    for name, item in zip(names, items):
        if isinstance(item, Work):
            content = digest([asdict(item.document), item.notes, dict(item.attachments)])
            inputs = Inputs(content, inputs_of(item.lesson, options.seed))
        else:
            inputs = Inputs(digest([item.file, item.cause]), {})
        stored = store.get(name)
        stored = stored and stored.last_finished
        if stored and stored.is_settled(inputs, options, Reuse.THIS_RELEASE):
            results[name] = stored
            advance()
        else:
            waiting.append(Pending(name, item, inputs))
    options = options.for_lessons(item.lesson for item in items if item.lesson)
    results |= grade_pending(waiting, options, store, Reuse.THIS_RELEASE, advance)
    return [results[name] for name in names]


def grade_pending(
    waiting: Iterable[Pending],
    options: Options,
    store: ResultStore,
    reuse: Reuse,
    advance: Callable[[], None],
) -> dict[str, StoredResult]:
    """Each notebook runs whole, since answers call each other. Verdicts that stand are kept."""
    results = {}

    def save(pending: Pending, result: SubmissionResult, isolation: str | None = None) -> None:
        item, inputs = pending.item, pending.inputs
        origins = {
            each.id: Origin(release(), inputs.exercises[each.id], options.timeout, options.sandbox)
            for each in result.exercises
        }
        code = code_digest(item) if isinstance(item, Work) and origins else ""
        rest = isolation, pending.written, pending.other_code
        stored = StoredResult(result, inputs.submission, release(), code, origins, *rest)
        if (before := store.get(pending.name)) and (finished := before.last_finished):
            stored = finished.replaced_by(stored, inputs, options, reuse)
        store.put(pending.name, stored)
        results[pending.name] = stored
        advance()

    taken_up: dict[int, Pending] = {}

    def to_be_run() -> Iterator[tuple[int, Work]]:
        for position, pending in enumerate(waiting):
            if isinstance(pending.item, Work) and not pending.refusal:
                taken_up[position] = pending
                yield position, pending.item
            else:
                save(pending, _without_score(pending.item, pending.refusal))

    works = to_be_run()
    if first := next(works, None):
        grade = grade_on_cluster if options.cluster else grade_locally
        with closing(grade(itertools.chain([first], works), options)) as arrivals:
            for position, result, isolation in arrivals:
                save(taken_up[position], result, isolation)
    return results


def _without_score(item: Work | Flagged, refusal: str) -> SubmissionResult:
    name, points = (item.lesson.name, item.lesson.max_score) if item.lesson else (None, None)
    if isinstance(item, Flagged) and not refusal:
        return SubmissionResult(item.student, item.file, name, "unreadable", points, item.cause)
    return SubmissionResult(item.student, "", name, "ungraded", points, refusal)
