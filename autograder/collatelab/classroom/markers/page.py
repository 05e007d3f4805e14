"""A marker's page. It has no seed, hidden test or solution to an exercise."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from collatelab import report
from collatelab.classroom.markers.anonymity import NameHider
from collatelab.classroom.markers.dealt import DealtSheet
from collatelab.classroom.markers.piles import Answer, Pile, needs_reading, piles_of
from collatelab.classroom.markers.saved import FORMAT
from collatelab.classroom.own_words import words_and_pictures
from collatelab.classroom.scoring import Part
from collatelab.classroom.sheet import Sheet, SheetRow
from collatelab.classroom.source import as_set
from collatelab.course.assignment import Assignment
from collatelab.learn.cards.html import templates
from collatelab.notebook.outline import LessonCell
from collatelab.notebook.solutions import without_markers
from collatelab.report.markdown import markdown


@dataclass(frozen=True)
class Section:
    part: Part  # any student's
    task: str  # empty where each student has their own, as in an exam
    rubric: str
    piles: list[Pile]


def answer_key(number: int, part: Part) -> str:
    return f"{number}/{part.name}"


def marking_page(
    sheet: Sheet,
    dealt: DealtSheet,
    marker: str,
    share: Sequence[Sequence[SheetRow]],
    is_anonymous: bool,
) -> str:
    by_part = defaultdict(list)
    for number, authors in enumerate(share, 1):
        for answer in _answers(sheet, number, authors, is_anonymous):
            by_part[answer.part.name].append(answer)
    sections = [_section(sheet.assignment, answers) for answers in by_part.values()]
    template = templates(report.__name__, __package__).get_template("marking_sheet.html")
    return template.render(
        heading={
            "format": FORMAT,
            "assignment": sheet.settings.name,
            "sheet": dealt.name,
            "token": dealt.token,
        },
        marker=marker,
        submissions=len(share),
        # Written answers have no score until they are marked, so they come first.
        sections=sorted(sections, key=lambda section: not section.part.is_question),
        markdown=markdown,
    )


def _answers(
    sheet: Sheet, number: int, authors: Sequence[SheetRow], is_anonymous: bool
) -> Iterator[Answer]:
    row, students = authors[0], [each.student for each in authors]
    assert row.stored is not None and row.hand_in is not None
    hide = NameHider(students) if is_anonymous else lambda value: value
    label = f"Submission {number}" if is_anonymous else "; ".join(s.label for s in students)
    assignment = row.hand_in.assignment
    for part in row.parts:
        task = assignment.text_before(_answer_cell(assignment, part))
        is_wrong = needs_reading(part) and not part.is_question
        is_short = not part.is_question and not part.automatic
        yield Answer(
            answer_key(number, part),
            label,
            replace(part, automatic=hide(part.automatic), remark=hide(part.remark)),
            [(hide(text), picture) for text, picture in words_and_pictures(part.written or "")],
            as_set(task.source, sheet.settings) if task else "",
            hide((*part.concerns, *(row.stored.result.review if is_short else ()))),
            hide(row.stored.other_code) if is_wrong else "",
        )


def _section(assignment: Assignment, answers: Sequence[Answer]) -> Section:
    part, tasks = answers[0].part, {answer.task for answer in answers}
    rubric = without_markers(_answer_cell(assignment, part).source) if part.is_question else ""
    return Section(part, tasks.pop() if len(tasks) == 1 else "", rubric, piles_of(answers))


def _answer_cell(assignment: Assignment, part: Part) -> LessonCell:
    return next(cell for cell in assignment.cells if cell.id == part.answer_cell)
