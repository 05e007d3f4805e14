"""Grade whatever has no current record. Each is saved as it arrives, so a rerun continues."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

from collatelab.classroom.folder import ClassFolder
from collatelab.classroom.hand_ins import HandIn, find_hand_ins
from collatelab.classroom.own_words import other_code, written_answer
from collatelab.classroom.publish import publish
from collatelab.classroom.records import Record
from collatelab.classroom.settings import AssignmentSettings
from collatelab.classroom.sheet import Sheet
from collatelab.core.result import SubmissionResult
from collatelab.course import catalog
from collatelab.grading.batch import grade_all
from collatelab.grading.journal import Graded
from collatelab.grading.options import Options
from collatelab.notebook.submission.choose import Work, choose

Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]

# Students whose files are in memory at once.
_BATCH = 500


@dataclass(frozen=True)
class Session:
    sheet: Sheet
    regraded: list[str]


def grade(
    folder: ClassFolder,
    assignment: AssignmentSettings,
    options: Options,
    students: Collection[str] = (),
    force: bool = False,
    progress: Progress = lambda label, total: nullcontext(lambda: None),
) -> Session:
    """The class's own seed replaces that of `options`. The caller holds the folder."""
    options = replace(options, seed=folder.settings.seed, hidden=(*options.hidden, folder.root))
    hand_ins = find_hand_ins(folder, assignment)
    # Before anything is run, so that a failure cannot leave an old score standing.
    sheet = publish(folder, assignment, hand_ins)
    waiting = [
        hand_ins[row.student.id]
        for row in sheet.rows
        if row.student.id in hand_ins and (not students or row.student.id in students)
        if force or not _will_do(row.record, options)
    ]
    if not waiting:
        return Session(sheet, [])
    if assignment.families:
        waiting = _set_aside_unissued(folder, assignment, waiting, options)
        if not waiting:
            return Session(publish(folder, assignment, hand_ins), [])
    with progress(f"Grading {assignment.name}", len(waiting)) as advance:
        for start in range(0, len(waiting), _BATCH):
            _grade_batch(waiting[start : start + _BATCH], options, advance)
    return Session(publish(folder, assignment, hand_ins), [each.student for each in waiting])


def _will_do(record: Record | None, options: Options) -> bool:
    if record is None or record.result.status == "ungraded":
        return False
    # Time that was once allowed is not taken away by a later run with the default.
    return record.timeout >= options.timeout and record.sandbox == options.sandbox


def _set_aside_unissued(
    folder: ClassFolder, exam: AssignmentSettings, waiting: list[HandIn], options: Options
) -> list[HandIn]:
    """Record that there is no score for anyone who was not handed the contracts now drawn."""
    from collatelab.classroom.exams.issued import load_issued, why_not_gradable

    issued, others = load_issued(folder, exam), []
    for each in waiting:
        if cause := why_not_gradable(exam, each.student, issued):
            result = SubmissionResult(
                each.student, "", exam.name, "ungraded", each.lesson.max_score, cause
            )
            Record(each.digest, each.key, options.timeout, options.sandbox, None, result).save(each)
        else:
            others.append(each)
    return others


def _grade_batch(batch: list[HandIn], options: Options, advance: Callable[[], None]) -> None:
    # The student's own lesson stands in for the catalogue's of that name.
    lessons = [each for each in catalog.lessons().values() if each.name != batch[0].lesson.name]
    hand_ins = {each.student: each for each in batch}
    items = {each.student: choose(each.read(), lessons, each.lesson)[0] for each in batch}
    if batch[0].lesson.is_exam:
        from collatelab.classroom.exams.issued import with_contract_notes

        items |= {s: with_contract_notes(w) for s, w in items.items() if isinstance(w, Work)}

    def save(graded: Graded) -> None:
        hand_in, item = hand_ins[graded.result.student], items[graded.result.student]
        how = options.timeout, options.sandbox, graded.isolation
        record = Record(hand_in.digest, hand_in.key, *how, graded.result)
        if isinstance(item, Work):
            record = replace(record, written=written_answer(item), other_code=other_code(item))
        record.save(hand_in)
        advance()

    grade_all(list(items.values()), options, finished=save)
