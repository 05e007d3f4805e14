"""The same grading on Dask workers, each of which keeps a warm process and sandbox of its own."""

import logging
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import CancelledError
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any

from collatelab.core.errors import UserError
from collatelab.core.result import SubmissionResult
from collatelab.course.assignment import Assignment
from collatelab.course.fingerprints import release
from collatelab.grading.local import Arrivals
from collatelab.grading.options import Options
from collatelab.grading.worker_launchers import borrowed_launcher
from collatelab.notebook.submission.choose import Work

_CONNECT_SECONDS = 30
_CARRY_ON = "The results so far are kept, and the same command carries on from them."


def grade_on_cluster(numbered: Iterable[tuple[int, Work]], options: Options) -> Arrivals:
    works = dict(numbered)
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise UserError(
            '--cluster needs Dask. Install it: pip install "dask[distributed]"'
        ) from None

    with _connect(Client, options.cluster) as client:
        version_of = cache(_version)
        positions = {
            client.submit(_Task(work, version_of(work.lesson), options), pure=False): position
            for position, work in works.items()
        }
        for future in _as_finished(list(positions), client):
            position = positions.pop(future)
            try:
                result, isolation = future.result()
                yield position, result, isolation
            except KilledWorker:
                work = works[position]
                cause = "the workers that tried to grade it all died"
                names = work.student, work.document.file, work.lesson.name
                yield position, SubmissionResult(*names, "ungraded", cause=cause), None
            except CancelledError:
                raise UserError(f"The Dask scheduler has gone. {_CARRY_ON}") from None


def _as_finished(futures: Collection[Any], client: Any) -> Iterator[Any]:
    """Dask itself would wait for ever for a worker to return."""
    finished: SimpleQueue[Any] = SimpleQueue()
    for future in futures:
        future.add_done_callback(finished.put)
    left, give_up_at = len(futures), None
    while left:
        try:
            future = finished.get(timeout=1)
        except Empty:
            if _has_workers(client):
                give_up_at = None
            elif give_up_at is None:
                give_up_at = time.monotonic() + _CONNECT_SECONDS
                message = "The cluster has no workers left. Waiting %g seconds for one."
                logging.getLogger(__name__).warning(message, _CONNECT_SECONDS)
            elif time.monotonic() > give_up_at:
                cause = f"The cluster has no workers left, with {left} still to grade."
                raise UserError(f"{cause} {_CARRY_ON}") from None
        else:
            left -= 1
            yield future


def _has_workers(client: Any) -> bool:
    try:
        return bool(client.nthreads())
    except (OSError, AttributeError):  # a client that has lost its scheduler holds None for it
        raise UserError(f"The Dask scheduler has gone. {_CARRY_ON}") from None


def _version(assignment: Assignment) -> str:
    return f"{release()} {assignment.fingerprint()}"


def _connect(make_client: Callable[..., Any], address: str | None) -> Any:
    try:
        client = make_client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"Could not reach a Dask scheduler at {address}: {error}") from None
    try:
        client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
    except TimeoutError:
        client.close()
        raise UserError(f"The Dask scheduler at {address} has no workers.") from None
    return client


class _Task:
    """One submission. The key is not sent: the worker uses its own copy, if that is the same."""

    def __init__(self, work: Work, version: str, options: Options) -> None:
        self.student, self.document, self.notes = work.student, work.document, work.notes
        self.attachments = dict(work.attachments)
        self.find_assignment, self.version, self.options = work.lesson.find_again, version, options

    def __call__(self) -> tuple[SubmissionResult, str | None]:
        from collatelab.grading.grader import grade_work

        assignment: Assignment = self.find_assignment()
        if _version(assignment) != self.version:
            raise UserError(
                f"A worker has another version of Collate Lab or of {assignment.name}. "
                "Install the same one on every machine."
            )
        work = Work(self.student, assignment, self.document, self.attachments, self.notes)
        with borrowed_launcher(self.options.sandbox, self.options.hidden) as launcher:
            result = grade_work(work, launcher, self.options.seed, self.options.timeout)
            return result, launcher.isolation
