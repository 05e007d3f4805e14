"""Grade whatever has no current result. Each is saved as it arrives, so a rerun continues."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

from collatelab.classroom.folder import ClassFolder
from collatelab.classroom.hand_ins import HandIn, find_hand_ins
from collatelab.classroom.own_words import other_code, written_answers
from collatelab.classroom.publish import publish
from collatelab.classroom.regrades import note_scores
from collatelab.classroom.settings import AssignmentSettings
from collatelab.classroom.sheet import Sheet
from collatelab.grading.batch import Pending, grade_pending
from collatelab.grading.options import Options
from collatelab.grading.store import Reuse
from collatelab.notebook.submission.choose import Work

Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]

# Students whose files are in memory at once.
_BATCH = 500


@dataclass(frozen=True)
class GradingRun:
    sheet: Sheet
    graded: list[str]  # the students whose work was taken up
    failures: dict[str, str]  # by student: why the grader gave no result


def grade(
    folder: ClassFolder,
    settings: AssignmentSettings,
    options: Options,
    students: Collection[str] = (),
    force: bool = False,
    progress: Progress = lambda label, total: nullcontext(lambda: None),
) -> GradingRun:
    """The class's own seed replaces that of `options`. The caller holds the folder."""
    options = replace(options, seed=folder.settings.seed, hidden=(*options.hidden, folder.root))
    store, hand_ins = folder.results(settings), find_hand_ins(folder, settings)
    # First, so that bad settings or a damaged gradebook stop it before anything is run.
    sheet = publish(folder, settings, hand_ins)
    reuse = Reuse.NOTHING if force else Reuse.ANY_RELEASE
    waiting = [
        row.hand_in
        for row in sheet.rows
        if row.hand_in and (not students or row.student.id in students)
        if not (row.stored and row.stored.is_settled(row.hand_in.inputs, options, reuse))
    ]
    if not waiting:
        return GradingRun(sheet, [], {})
    graded = [each.student for each in waiting]
    options = options.for_lessons(each.assignment for each in waiting)
    failures: dict[str, str] = {}
    note_scores(folder, settings, graded)
    with progress(f"Grading {settings.name}", len(waiting)) as advance:
        for start in range(0, len(waiting), _BATCH):
            batch = _pending(folder, settings, waiting[start : start + _BATCH])
            results = grade_pending(batch, options, store, reuse, advance)
            failures |= {s: each.result.cause for s, each in results.items() if each.has_failed}
    return GradingRun(publish(folder, settings, hand_ins), graded, failures)


def _pending(
    folder: ClassFolder, settings: AssignmentSettings, hand_ins: list[HandIn]
) -> Iterator[Pending]:
    from collatelab.classroom.exams.issued import load_issued, why_not_gradable, with_contract_notes

    is_exam, issued = bool(settings.families), load_issued(folder, settings)
    for hand_in in hand_ins:
        student, item = hand_in.student, hand_in.choose()
        refusal = why_not_gradable(settings, student, issued) if is_exam else ""
        if isinstance(item, Work):
            item = with_contract_notes(item) if is_exam and not refusal else item
            words = written_answers(item), other_code(item)
            yield Pending(student, item, hand_in.inputs, *words, refusal)
        else:
            yield Pending(student, item, hand_in.inputs, refusal=refusal)
