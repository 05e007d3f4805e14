"""The one place where an exercise's final score is worked out.

`policy.py` gives the automatic score. A mark by hand replaces it, and extra credit is added.
Pages and exports show a `Part`, and do no sums on verdicts or marks of their own.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from collatelab.classroom.gradebook import Comment, Entered, Mark
from collatelab.classroom.policy import SHARE_NOTE
from collatelab.core.result import ExerciseResult
from collatelab.course.assignment import Assignment
from collatelab.grading.store import StoredResult
from collatelab.learn.cards.words import points


@dataclass(frozen=True)
class Part:
    """An exercise or a written question, as it counts for one student."""

    name: str  # an exercise's id, or "written", "written_2" and so on
    answer_cell: str  # the id of the cell that holds the answer, and so the comment
    mark: Mark
    remark: Comment | None = None
    is_question: bool = False
    is_bonus: bool = False
    automatic: ExerciseResult | None = None
    written: str | None = None  # "" if left blank, None if not found

    @property
    def mark_cell(self) -> str:
        return self.answer_cell if self.is_question else f"check-{self.name}"

    @property
    def points(self) -> float | None:
        """None until it has a mark."""
        base = self.mark.auto if self.mark.manual is None else self.mark.manual
        return None if base is None else round(base + self.mark.extra, 6)

    @property
    def verdict(self) -> ExerciseResult | None:
        """With the points that count, and without the reasons for any others."""
        if self.automatic is None or self.points is None or not self.mark.is_by_hand:
            return self.automatic
        notes = tuple(note for note in self.automatic.notes if not note.startswith(SHARE_NOTE))
        return replace(self.automatic, score=self.points, band=None, notes=notes)

    @property
    def comment(self) -> str:
        return self.remark.text if self.remark else ""

    @property
    def title(self) -> str:
        return (
            self.name.replace("written", "Written answer").replace("_", " ")
            if self.is_question
            else self.name
        )

    @property
    def concerns(self) -> Iterator[str]:
        mark, subject = self.mark, self.title.lower() if self.is_question else self.name
        subject = "the written answer" if subject == "written answer" else subject
        opening = f"The mark by hand for {subject}"
        given = f"{points(mark.manual)} of {points(mark.out_of)}"
        if mark.from_earlier_work:
            yield f"{opening} was given to earlier work."
        elif mark.is_overtaken:
            yield f"{opening} is {given}, and the automatic score has risen to {points(mark.auto)}."
        if mark.is_on_other_scale:
            yield f"{opening} is {given}, and was given out of {points(mark.out_of_when_given)}."
        elif mark.manual is not None and not 0 <= mark.manual <= mark.out_of:
            yield f"{opening} is {given}."
        if self.remark and self.remark.from_earlier_work:
            yield f"The comment on {subject} was written for earlier work."


def late_penalty(earned: float, percent: float) -> float:
    return round(max(earned, 0) * percent / 100, 2)


def automatic_scores(stored: StoredResult) -> dict[str, float]:
    """By the gradebook's cell. Of written answers, only a blank one has any."""
    scores = {f"check-{exercise.id}": exercise.score for exercise in stored.result.exercises}
    if stored.result.status == "graded":
        scores |= {cell: 0.0 for cell, text in _written(stored).items() if not text}
    return scores


def parts_of(assignment: Assignment, stored: StoredResult, entered: Entered) -> tuple[Part, ...]:
    """`stored` is already under the policy."""
    verdicts, written = {each.id: each for each in stored.result.exercises}, _written(stored)
    parts = [
        Part(
            name,
            f"answer-{name}",
            entered.marks[f"check-{name}"],
            entered.comments.get(f"answer-{name}"),
            is_bonus=name in assignment.bonus,
            automatic=verdicts.get(name),
        )
        for name in assignment.points
    ]
    parts += [
        Part(
            question_name(cell.id),
            cell.id,
            entered.marks[cell.id],
            entered.comments.get(cell.id),
            is_question=True,
            written=written.get(cell.id),
        )
        for cell in assignment.questions
        if cell.id in entered.marks
    ]
    return tuple(parts)


def question_name(cell_id: str) -> str:
    return cell_id.replace("question", "written").replace("-", "_")


def _written(stored: StoredResult) -> dict[str, str]:
    return {"question": stored.written} if isinstance(stored.written, str) else stored.written or {}
