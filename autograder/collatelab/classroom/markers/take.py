"""Take markers' saved files into the gradebook. Each is taken whole or not at all, unless asked."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from collatelab.classroom.database import Database, transaction
from collatelab.classroom.folder import ClassFolder
from collatelab.classroom.hand_ins import find_hand_ins
from collatelab.classroom.markers.boxes import Box, Kind, Value
from collatelab.classroom.markers.dealt import (
    DealtAnswer,
    DealtSheet,
    Shown,
    dealt_sheets,
    sheet_records,
)
from collatelab.classroom.markers.saved import SavedMarks, read_mark, read_saved
from collatelab.classroom.publish import publish
from collatelab.classroom.sheet import Sheet, SheetRow
from collatelab.core.errors import UserError
from collatelab.core.files import write_whole
from collatelab.learn.cards.words import points


@dataclass(frozen=True)
class Problem:
    kind: Literal["stale", "conflict", "invalid"]
    text: str


@dataclass
class Outcome:
    file: Path
    refusal: str = ""  # why nothing in it was taken
    later_save: Path | None = None  # another of the files, which carries on from this one
    problems: list[Problem] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)  # what gave way to it
    marks: int = 0
    comments: int = 0


@dataclass(frozen=True)
class Leeway:
    partly: bool = False  # take what has no problem
    overwrite: bool = False  # the marker prevails in a conflict


def take_marks(
    folder: ClassFolder, files: Sequence[Path], leeway: Leeway
) -> tuple[list[Outcome], list[Sheet]]:
    """Also the assignments that they are for, as they now stand. The caller holds the folder."""
    outcomes, saved = {path: Outcome(path) for path in files}, {}
    for path, outcome in outcomes.items():
        try:
            saved[path] = read_saved(path)
        except UserError as error:
            outcome.refusal = str(error)
    for path, marks in saved.items():
        later = (other for other in saved if marks.saves[-1] in saved[other].saves[:-1])
        outcomes[path].later_save = next(later, None)
        outcomes[path].refusal = "Its sheet is not one that this class has a record of dealing."

    sheets = []
    for settings in folder.all_settings():
        dealt = dealt_sheets(folder, settings)
        if not (paths := [path for path, marks in saved.items() if marks.token in dealt]):
            continue
        hand_ins, records = find_hand_ins(folder, settings), sheet_records(folder, settings)
        rows = {row.student.id: row for row in publish(folder, settings, hand_ins).rows}
        for path in paths:
            outcome, sheet = outcomes[path], dealt[saved[path].token]
            outcome.refusal = ""
            _keep_copy(path, records / "returned", sheet)
            if not outcome.later_save:
                with transaction(folder.gradebook) as db:
                    _Taker(db, settings.name, rows, sheet, saved[path], leeway, outcome).take()
                    _keep_replaced(outcome, records / "overwritten.txt")
        sheets.append(publish(folder, settings, hand_ins))
    return list(outcomes.values()), sheets


def _keep_copy(path: Path, place: Path, sheet: DealtSheet) -> None:
    data = path.read_bytes()
    write_whole(place / f"{sheet.name}-{hashlib.sha256(data).hexdigest()[:8]}.json", data)


def _keep_replaced(outcome: Outcome, log: Path) -> None:
    if outcome.replaced:
        with log.open("a", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in outcome.replaced)


@dataclass
class _Taker:
    db: Database
    assignment: str
    rows: Mapping[str, SheetRow]
    sheet: DealtSheet
    saved: SavedMarks
    leeway: Leeway
    outcome: Outcome

    def take(self) -> None:
        outcome, saves, key = self.outcome, self.saved.saves, f"sheet/{self.sheet.token}"
        # `taken` has, by box, the last value from this sheet and the save that gave it.
        history = self.db.recall(key) or {"outdated": [], "taken": {}}
        if saves[-1] in history["outdated"]:
            outcome.refusal = "It is stale: a later save of the same sheet has been taken."
            return
        changes = list(self._changes(history["taken"]))
        if outcome.problems and not self.leeway.partly:
            outcome.refusal = "Nothing in it was taken."
            outcome.replaced.clear()
            return
        for name, box, value in changes:
            box.write(value)
            history["taken"][name] = [value, saves[-1]]
        outcome.marks = sum(box.kind == "mark" for _, box, _ in changes)
        outcome.comments = len(changes) - outcome.marks
        history["outdated"] = sorted({*history["outdated"], *saves[:-1]})
        self.db.remember(key, history)

    def _changes(self, taken: Mapping[str, tuple[Value, str]]) -> Iterator[tuple[str, Box, Value]]:
        for kind, answer, theirs in self._typed():
            for student in answer.students:
                name = f"{kind}/{student}/{answer.part}"
                dealt = answer.mark if kind == "mark" else answer.comment.strip() or None
                last, save = taken.get(name, (dealt, ""))
                # A box that was taken before, or was typed in and emptied again, says nothing new.
                if theirs == last and (save or theirs is None):
                    continue
                known = last if save in self.saved.saves else dealt
                if box := self._box_to_fill(kind, student, answer, theirs, known):
                    yield name, box, theirs

    def _box_to_fill(
        self, kind: Kind, student: str, answer: DealtAnswer, theirs: Value, known: Value
    ) -> Box | None:
        """`known` is what the marker takes the gradebook to hold."""
        subject = f"{student}, {answer.part}: the sheet has {_described(kind, theirs)}"
        row = self.rows.get(student)
        part = next((p for p in (row.parts if row else ()) if p.name == answer.part), None)
        if row is None or part is None:
            cause = _absence(row, answer)
        elif not (cause := _change_since(kind, answer.shown, Shown.of(row, part))):
            box = Box(self.db, kind, self.assignment, student, part)
            if (ours := box.read()) in (known, theirs):
                return box
            if self.leeway.overwrite:
                self.outcome.replaced.append(f"{subject}, in place of {_described(kind, ours)}.")
                return box
            text = f"{subject}, and the gradebook now has {_described(kind, ours)}."
            self.outcome.problems.append(Problem("conflict", text))
            return None
        self.outcome.problems.append(Problem("stale", f"{subject}, but {cause}."))
        return None

    def _typed(self) -> Iterator[tuple[Kind, DealtAnswer, Value]]:
        answers, problems = self.sheet.answers, self.outcome.problems
        for key in sorted({*self.saved.marks, *self.saved.comments} - answers.keys()):
            problems.append(Problem("invalid", f"{key[:40]!r} is not an answer on this sheet."))
        for key, answer in answers.items():
            if (typed := self.saved.marks.get(key)) is not None:
                try:
                    yield "mark", answer, read_mark(typed, answer.shown.out_of)
                except ValueError:
                    text = (
                        f"{', '.join(answer.students)}, {answer.part}: {typed[:40]!r} is not a "
                        f"mark from 0 to {points(answer.shown.out_of)}, with at most two decimals."
                    )
                    problems.append(Problem("invalid", text))
            if (typed := self.saved.comments.get(key)) is not None:
                # SQLite refuses half of an emoji.
                yield "comment", answer, typed.encode(errors="replace").decode().strip() or None


def _absence(row: SheetRow | None, answer: DealtAnswer) -> str:
    if row is None or row.hand_in is None:
        return "the class no longer has their submission"
    if row.hand_in.inputs.submission != answer.shown.work:
        return "they have handed in other work since"
    if row.stored is None:
        return f"{row.cause.rstrip('.')}. Grade again first"
    return "that no longer carries points"


def _change_since(kind: Kind, then: Shown, now: Shown) -> str:
    """New points or a new policy outdate a mark. A comment outlasts them."""
    if then.work != now.work:
        return "they have handed in other work since"
    if kind == "comment":
        return "a regrade has changed the diagnosis" if then.diagnosis != now.diagnosis else ""
    if then.out_of != now.out_of:
        return f"it was out of {points(then.out_of)}, and is now out of {points(now.out_of)}"
    if then.automatic != now.automatic:
        before, after = (points(each.automatic) or "none" for each in (then, now))
        return f"the automatic score has gone from {before} to {after}"
    return ""


def _described(kind: Kind, value: Value) -> str:
    if value is None:
        return f"no {kind}"
    return f"the comment {value!r}" if isinstance(value, str) else f"the mark {points(value)}"
