"""An instructor's own selection of exercises, as an assignment. No torch."""

import re
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from collatelab.course import catalog
from collatelab.course.assignment import AssignedExercise, Assignment
from collatelab.course.contracts import contract_id, heading, with_callees, with_worth, worth_of
from collatelab.course.extracts import Extract, extract
from collatelab.course.fingerprints import digest
from collatelab.course.setups import Setup, joined, refuse_clashes
from collatelab.notebook.outline import EXAM_OPENING, LessonCell, Role
from collatelab.notebook.solutions import without_markers

_READY = "You need not write this one. Run the next cell, and your answers may call it."
_REFERENCE = "You need not write or call this one. A later contract refers to it."
_DRAWN = (
    "This notebook is set for **{student}**. In {names}, the contract was drawn for you, and your "
    "answer is graded against that contract alone. Code that is right for another student, or for "
    "a lesson, will be wrong there, so read every line. There you may use anything in torch."
)
_FIRST_STEP = (
    "Run each cell in turn with Shift+Enter, starting with this set-up. In each exercise, the text "
    "is a *contract*, which states everything that is tested. Replace `raise NotImplementedError()`"
    " with your code, then run the example after it. In a shape, `B` is the number of samples."
)


@dataclass(frozen=True)
class Selection:
    """Points are by exercise, and None stands for the key's own."""

    name: str
    exercises: Mapping[str, float | None] = field(default_factory=dict)
    bonus: Mapping[str, float | None] = field(default_factory=dict)
    introduction: str = ""


def picked_assignment(
    selection: Selection, whole: Assignment | None = None, student: str | None = None
) -> Assignment:
    """`whole` is the lesson or the student's exam of that name, if there is one."""
    if whole and not (selection.exercises or selection.bonus or selection.introduction):
        return whole
    again = partial(_find_again, selection, whole.find_again if whole else None, student)
    return _Picker(selection, whole, student).assignment(again)


def _find_again(
    selection: Selection, find_whole: Callable[[], Assignment] | None, student: str | None
) -> Assignment:
    return picked_assignment(selection, find_whole() if find_whole else None, student)


class _Picker:
    def __init__(self, selection: Selection, whole: Assignment | None, student: str | None) -> None:
        self.selection, self.whole, self.student = selection, whole, student
        self.is_exam = bool(whole and whole.is_exam)
        own = whole.points if whole else {}
        unlisted = own if self.is_exam or not selection.exercises else {}
        counted = (n for n in [*selection.exercises, *unlisted] if n not in selection.bonus)
        given = {**{name: selection.exercises.get(name) for name in counted}, **selection.bonus}
        # A lesson keeps its teaching so long as it keeps all its exercises.
        self.kept = whole if whole and not self.is_exam and own.keys() <= given.keys() else None
        self.lessons = catalog.lessons_by_exercise() | (dict.fromkeys(own, whole) if whole else {})
        self.points = {
            name: self.extract(name).exercise.points if points is None else points
            for name, points in given.items()
        }

    def extract(self, name: str) -> Extract:
        return extract(self.lessons[name], name)

    def assignment(self, again: Callable[[], Assignment]) -> Assignment:
        setups = self.setups()
        refuse_clashes(self.selection.name, setups)
        cells = list(self.opening(setups))
        for name in self.added:
            cells += self.cells_of(name)
        exercises = [self.assigned(name, cells) for name in self.order]
        return replace(
            Assignment.of(self.selection.name, exercises, again, cells),
            points={name: self.points[name] for name in self.order},
            bonus=frozenset(self.selection.bonus),
            ready_made=tuple(name for name in self.added if name in self.ready),
        )

    @cached_property
    def added(self) -> list[str]:
        """What no kept lesson shows, each after all that it relies on."""

        def with_earlier(name: str) -> Iterator[str]:
            for other in self.extract(name).relies_on:
                yield from with_earlier(other)
            yield name

        names = (name for name in self.points if not (self.kept and name in self.kept.points))
        return list(dict.fromkeys(each for name in names for each in with_earlier(name)))

    @cached_property
    def order(self) -> list[str]:
        names = [*(self.kept.points if self.kept else ()), *self.added]
        return [name for name in names if name in self.points]

    @cached_property
    def ready(self) -> set[str]:
        return {each for name in self.points for each in self.ready_for(name)}

    def ready_for(self, name: str) -> list[str]:
        found = self.extract(name)
        called = found.calls if name in self.points else found.solution_calls
        others = (other for other in called if other not in self.points)
        return [each for other in others for each in (*self.ready_for(other), other)]

    def worth(self, name: str) -> str:
        return worth_of(self.points[name], name in self.selection.bonus)

    def setups(self) -> dict[str, Setup]:
        by_lesson: dict[str, list[Extract]] = {}
        for name in [*self.order, *(name for name in self.added if name in self.ready)]:
            by_lesson.setdefault(self.lessons[name].name, []).append(self.extract(name))
        return {lesson: _setup_for(extracts) for lesson, extracts in by_lesson.items()}

    def opening(self, setups: Mapping[str, Setup]) -> Iterator[LessonCell]:
        name, introduction = self.selection.name, textwrap.dedent(self.selection.introduction)
        introduction = introduction.strip()
        if self.kept:
            yield from self.kept_lesson(self.kept, introduction)
            if others := {lesson: each for lesson, each in setups.items() if lesson != name}:
                yield LessonCell("text-further", "text", "## Further exercises")
                yield LessonCell("setup-further", "setup", joined(others))
            return
        parts = ["" if introduction.startswith("# ") else f"# {name}", introduction]
        if self.whole and self.is_exam:
            names = ", ".join(f"`{each}`" for each in self.whole.points)
            student = f"`{self.student}`" if self.student else "each student"
            parts.append(_DRAWN.format(student=student, names=names))
        text = "\n\n".join(filter(None, [*parts, self.contents()]))
        yield LessonCell(EXAM_OPENING if self.is_exam else "text-opening", "text", text)
        yield LessonCell("text-setup", "text", _FIRST_STEP)
        # The first line tells this notebook from others with the same exercises, in a .py file too.
        mark = f"# Collate Lab {'exam' if self.is_exam else 'assignment'}: {name}"
        yield LessonCell("setup-picks", "setup", f"{mark}\n{joined(setups)}")

    def kept_lesson(self, lesson: Assignment, introduction: str) -> Iterator[LessonCell]:
        changed = {}
        for name in lesson.points:
            check, at = self.check(name), lesson.cells.index(lesson.cell("answer", name))
            changed[check.id] = check
            for cell in reversed(lesson.cells[:at]):
                if cell.role == "check":
                    break
                if cell.role == "text":
                    changed[cell.id] = replace(
                        cell, source=with_worth(cell.source, self.worth(name))
                    )
        first, *rest = (changed.get(cell.id, cell) for cell in lesson.cells)
        yield first
        if introduction:
            yield LessonCell("text-introduction", "text", introduction)
        yield from rest

    def contents(self) -> str:
        rows = ["| | Exercise | Worth | Minutes |", "|---|---|---|---|"]
        for number, name in enumerate(self.order, 1):
            minutes = self.extract(name).contract.minutes or ""
            rows.append(f"| {number} | `{name}` | {self.worth(name)} | {minutes} |")
        most = sum(self.points[name] for name in self.order if name not in self.selection.bonus)
        extra = " Bonus points are added on top." if self.selection.bonus else ""
        return "\n".join([*rows, "", f"It is marked out of {most:g}.{extra}"])

    def cells_of(self, name: str) -> Iterator[LessonCell]:
        found = self.extract(name)
        for passage in found.contract.passages:
            # Named by content, so that one which several exercises share appears once.
            yield LessonCell(f"text-{digest(passage)[:8]}", "text", passage)
        if name not in self.points:
            yield from self.unpicked(name)
            return
        title = heading(self.order.index(name) + 1, name, self.worth(name), found.contract.minutes)
        body = with_callees(found.contract.body, found.calls, self.ready)
        yield LessonCell(contract_id(name), "text", f"{title}\n\n{body}")
        yield found.cell("answer")
        yield from (replace(cell, source=self.waiting(cell.source)) for cell in found.demos)
        yield from (found.cell("example"), self.check(name))

    def unpicked(self, name: str) -> Iterator[LessonCell]:
        found, is_ready = self.extract(name), name in self.ready
        kind, note = ("Ready made", _READY) if is_ready else ("For reference", _REFERENCE)
        body = with_callees(found.contract.description, (), self.ready)
        folded = f"<details><summary>Its contract</summary>\n\n{body}\n\n</details>"
        yield LessonCell(contract_id(name), "text", f"### {kind}: `{name}`\n\n{note}\n\n{folded}")
        if is_ready:
            code = without_markers(found.cell("answer").source)
            # Grading runs all set-up first, which is too soon for what builds on an answer.
            is_late = any(
                other in self.points
                for each in [*self.ready_for(name), name]
                for other in self.extract(each).solution_calls
            )
            role: Role = "demo" if is_late else "setup"
            yield LessonCell(f"{role}-ready-{name}", role, code)

    def waiting(self, demo: str) -> str:
        """`%%needs` can wait only for an exercise that is set."""

        def shorter(line: re.Match[str]) -> str:
            names = [name for name in re.findall(r"\w+", line[1]) if name in self.points]
            return f"%%needs {' '.join(names)}\n" if names else ""

        return re.sub(r"\A%%needs(.*)\n", shorter, demo)

    def check(self, name: str) -> LessonCell:
        """An nbgrader that lacks our hooks takes the cell's value for the score."""
        found = self.extract(name)
        cell, own = found.cell("check"), found.exercise.points
        if self.points[name] == own or not own:
            return cell
        scaled = f").score / {own} * {self.points[name]}\n"
        return replace(cell, source=cell.source.replace(").score\n", scaled))

    def assigned(self, name: str, cells: Sequence[LessonCell]) -> AssignedExercise:
        """Its verdict depends on what is ready made for it, as on its own key."""
        used = [self.extract(each).exercise for each in [name, *self.ready_for(name)]]
        return replace(
            used[0],
            setup=tuple(cell for cell in cells if cell.role == "setup"),
            cells=tuple(c for c in cells if c.exercise == name or c.id == contract_id(name)),
            fingerprint=lambda: "".join(each.fingerprint() for each in used),
        )


def _setup_for(extracts: Sequence[Extract]) -> Setup:
    needed = {cell for each in extracts for cell in each.exercise.setup}
    cells = [cell.source for cell in extracts[0].lesson.cells if cell in needed]
    own = (cell for each in extracts for cell in (*each.demos, *each.exercise.cells))
    code = [cell.source for cell in own if cell.role in ("answer", "demo", "example")]
    prose = [text for each in extracts for text in (*each.contract.passages, each.contract.body)]
    return Setup(tuple(cells), "\n".join([*prose, *code]), tuple(code))
