"""Give format 1's results their origins, while what they were graded from can still be told.

Such a result has one digest for the seed, the whole key and the engine. Worked out again with the
engine and built-in key of release 0.1.0, it fits only if the instructor has changed nothing.
"""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from collatelab.classroom.folder import ClassFolder
from collatelab.classroom.hand_ins import HandIn, find_hand_ins
from collatelab.classroom.settings import AssignmentSettings
from collatelab.core.errors import UserError
from collatelab.course import catalog
from collatelab.grading.store import Format1Result, Origin, StoredResult, code_digest
from collatelab.notebook.submission.choose import Work


def upgrade_results(folder: ClassFolder) -> None:
    """Of every assignment. One that does not fit is left, in case the change is undone."""
    for settings in folder.all_settings():
        # A fault in one assignment's settings is for the commands that name it to report.
        with contextlib.suppress(UserError):
            _upgrade(folder, settings)


def _upgrade(folder: ClassFolder, settings: AssignmentSettings) -> None:
    store = folder.results(settings)
    if not (students := store.format_1_names()):
        return
    hand_ins = find_hand_ins(folder, settings)

    @cache
    def keys(student: str | None) -> set[str]:
        texts = (f"{each} {folder.settings.seed}" for each in _fingerprints(settings, student))
        return {hashlib.sha256(text.encode()).hexdigest() for text in texts}

    for student in hand_ins.keys() & students:
        old = store.as_written(student)
        known = keys(student if settings.families else None)
        if isinstance(old, Format1Result) and old.key in known:
            store.put(student, _with_origins(old, hand_ins[student]))


def _with_origins(old: Format1Result, hand_in: HandIn) -> StoredResult:
    stored, now = old.without_origins(), hand_in.inputs
    origins = {}
    for verdict in old.result.exercises:
        # The release may have dropped an exercise, or changed its points.
        inputs = now.exercises.get(verdict.id) or next(iter(now.exercises.values()))
        if not _own_courses(hand_in.assignment.name):
            inputs = replace(inputs, points=verdict.max_score)
        origins[verdict.id] = Origin(stored.release, inputs, old.timeout, old.sandbox)
    item = hand_in.choose() if origins and old.digest == now.submission else None
    code = code_digest(item) if isinstance(item, Work) else ""
    return replace(stored, code=code, origins=origins)


def _fingerprints(settings: AssignmentSettings, student: str | None) -> Iterator[str]:
    """As a checkout and a wheel each gave it: their files, and the order of those, differ."""
    for install in json.loads(Path(__file__).with_name("digests_0.1.0.json").read_bytes()).values():
        if settings.families:
            from collatelab.course.exams.paper import draw_exam

            drawn = draw_exam(settings.name, settings.families, settings.contract_seed, student)
            yield json.dumps([drawn, install["exams"], install["engine"]])
        elif own := _own_courses(settings.name):
            files = sorted(
                [own[-1].solutions / f"{settings.name}.ipynb", *own[-1].key.rglob("*.py")]
            )
            digests = b"".join(hashlib.sha256(path.read_bytes()).digest() for path in files)
            yield hashlib.sha256(digests).hexdigest() + install["engine"]
        elif settings.name in install["lessons"]:
            yield install["lessons"][settings.name] + install["engine"]


def _own_courses(lesson: str) -> list[catalog.Course]:
    own = (course for course in catalog.courses() if course != catalog.BUILT_IN)
    return [course for course in own if (course.solutions / f"{lesson}.ipynb").is_file()]
