"""Grade a class, several submissions at a time."""

from collections.abc import Callable, Sequence
from contextlib import closing

from collatelab.core.result import SubmissionResult
from collatelab.grading.cluster import grade_on_cluster
from collatelab.grading.journal import Graded, Journal, identity
from collatelab.grading.local import grade_locally
from collatelab.grading.options import Options
from collatelab.notebook.submission.choose import Flagged, Work


def grade_all(
    items: Sequence[Work | Flagged],
    options: Options,
    journal: Journal | None = None,
    finished: Callable[[Graded], None] = lambda _: None,
) -> list[Graded]:
    """Results in the order of `items`. If all are in `journal`, torch is never imported."""
    works = {position: item for position, item in enumerate(items) if isinstance(item, Work)}
    keys = {lesson: lesson.fingerprint() for lesson in {work.lesson for work in works.values()}}
    identities = {n: identity(work, keys[work.lesson], options) for n, work in works.items()}

    results: dict[int, Graded] = {}
    for position, item in enumerate(items):
        if isinstance(item, Flagged):
            results[position] = Graded(_flagged(item))
        elif journal and (kept := journal.get(identities[position])):
            results[position] = kept
        else:
            continue
        finished(results[position])

    if waiting := {position: work for position, work in works.items() if position not in results}:
        grade = grade_on_cluster if options.cluster else grade_locally
        with closing(grade(waiting, options)) as arrivals:
            for position, graded in arrivals:
                if journal:
                    journal.put(identities[position], graded)
                results[position] = graded
                finished(graded)
    return [results[position] for position in range(len(items))]


def _flagged(item: Flagged) -> SubmissionResult:
    name, points = (item.lesson.name, item.lesson.max_score) if item.lesson else (None, None)
    return SubmissionResult(item.student, item.file, name, "unreadable", points, item.cause)
