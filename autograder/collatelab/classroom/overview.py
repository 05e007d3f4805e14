"""The class report: how it went, what to teach again, and who needs a person."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from collatelab.classroom.copies.case import Case
from collatelab.classroom.copies.find import possible_copies
from collatelab.classroom.deadlines import shown
from collatelab.classroom.folder import ClassFolder
from collatelab.classroom.scoring import Part
from collatelab.classroom.sheet import Sheet
from collatelab.core.result import ExerciseResult, NamedMistake
from collatelab.learn.cards.words import points
from collatelab.report.html import render

_MOST_MISTAKES = 10
_MOST_BARS = 16


@dataclass(frozen=True)
class Tally:
    part: Part  # any student's
    mean: float | None  # of the points that count
    by_hand: int
    statuses: Counter[str]  # the tests' verdicts


@dataclass(frozen=True)
class CommonMistake:
    named: NamedMistake
    students: list[str]
    example: ExerciseResult


@dataclass(frozen=True)
class Overview:
    sheet: Sheet
    scores: list[float]
    bars: dict[str, int]
    tallies: list[Tally]
    mistakes: list[CommonMistake]
    rarer_mistakes: int
    unnamed: list[tuple[str, ExerciseResult]]  # wrong answers that fit no named mistake, and whose
    notes: dict[str, list[str]]  # by student
    copies: list[Case]

    @property
    def mean(self) -> float:
        return round(statistics.fmean(self.scores), 1)

    @property
    def median(self) -> float:
        return round(statistics.median(self.scores), 2)


def report_page(folder: ClassFolder, sheets: Sequence[Sheet]) -> str:
    overviews = [overview_of(sheet) for sheet in sheets]
    when = partial(shown, zone=folder.settings.zone)
    return render("class_report.html", name=folder.root.name, overviews=overviews, when=when)


def overview_of(sheet: Sheet) -> Overview:
    scores = [row.score for row in sheet.having("graded") if row.score is not None]
    by_name: dict[str, list[Part]] = defaultdict(list)
    by_mistake: dict[tuple[str, str], dict[str, ExerciseResult]] = defaultdict(dict)
    notes, unnamed = {}, []
    for row in sheet.rows:
        if row.hand_in is None or row.stored is None:
            continue
        if found := [*row.hand_in.receipt.notes, *row.stored.result.notes]:
            notes[row.student.label] = found
        for part in row.parts if row.status == "graded" else ():
            by_name[part.name].append(part)
            if (exercise := part.verdict) is None:
                continue
            for name in exercise.mistakes:
                by_mistake[exercise.id, name][row.student.id] = exercise
            if not exercise.mistakes and exercise.status not in ("passed", "missing"):
                unnamed.append((row.student.id, exercise))
    mistakes = [_common(name, made) for (_, name), made in by_mistake.items()]
    mistakes.sort(key=lambda each: len(each.students), reverse=True)
    tallies = [_tally(parts) for parts in by_name.values()]
    common, rarer = mistakes[:_MOST_MISTAKES], len(mistakes[_MOST_MISTAKES:])
    bars = _bars(scores, sheet.max_score)
    return Overview(
        sheet, scores, bars, tallies, common, rarer, unnamed, notes, possible_copies(sheet)
    )


def _common(name: str, made: dict[str, ExerciseResult]) -> CommonMistake:
    def distraction(result: ExerciseResult) -> tuple[bool, int, float]:
        is_lead = result.is_lead_named and result.mistake == name
        return not is_lead, len(result.mistakes), len(result.code) or math.inf

    example = min(made.values(), key=distraction)
    named = next(each for each in example.explanations if each.name == name)
    return CommonMistake(named, list(made), example)


def _tally(parts: list[Part]) -> Tally:
    marked = [part.points for part in parts if part.points is not None]
    mean = round(statistics.fmean(marked), 1) if marked else None
    statuses = Counter[str](part.automatic.status for part in parts if part.automatic is not None)
    return Tally(parts[0], mean, sum(part.mark.is_by_hand for part in parts), statuses)


def _bars(scores: list[float], out_of: float) -> dict[str, int]:
    """Each bar counts the scores from its label up to the next. Full marks have their own."""
    step = math.ceil(out_of / (_MOST_BARS - 1)) or 1
    starts = [*range(0, math.ceil(out_of), step), out_of]
    counts = Counter(max((s for s in starts if s <= score), default=0) for score in scores)
    return {points(start): counts[start] for start in starts}
