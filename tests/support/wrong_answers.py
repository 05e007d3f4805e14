"""Labelled wrong answers, and the verdicts that they get."""

import tomllib
from pathlib import Path

from collatelab.authoring.answers import notebook_namespace
from collatelab.course import catalog
from collatelab.judge.credit import BANDS
from collatelab.judge.in_process import in_this_process
from collatelab.judge.verdict import examine, time_limit

FOLDER = Path(__file__).parents[1] / "judge" / "model_written"


def answers_in(path):
    return tomllib.loads(path.read_text(encoding="utf-8"))["answer"]


def verdict(name, code, seconds=None):
    """The lesson's other exercises have right answers."""
    lesson = catalog.lesson_of(name)
    exercise = lesson.exercise(name)
    with notebook_namespace(lesson, {name: code}) as namespace:
        return examine(exercise, in_this_process(namespace[name], seconds or time_limit(exercise)))


def is_in_band(result, band):
    """A band below "slip" has only an upper limit."""
    least, most = BANDS[band]
    share = result.score / result.max_score
    return (least if band == "slip" else 0) - 1e-9 <= share <= most + 1e-9
