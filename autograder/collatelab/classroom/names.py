"""Check the exercises and mistakes that class.toml names against those that exist."""

import contextlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from collatelab.classroom.settings import AssignmentSettings, Settings
from collatelab.classroom.validation import SettingsFile, nearest
from collatelab.course import catalog
from collatelab.course.assignment import Assignment
from collatelab.grading.store import ResultStore
from collatelab.grading.versioned import read_versioned, write_versioned

FORMAT = 1


@dataclass(frozen=True)
class _MistakeNames:
    by_exercise: Mapping[str, list[str]]


def with_exercises_found(settings: Settings, file: SettingsFile) -> Settings:
    """An assignment that picks an exam's exercise gains its family, and so is an exam."""
    found = {name: _found(each, file) for name, each in settings.assignments.items()}
    return replace(settings, assignments=found)


def _found(settings: AssignmentSettings, file: SettingsFile) -> AssignmentSettings:
    if not settings.exercises and not settings.bonus:
        return settings
    section = ["assignments", settings.name]
    if not re.fullmatch(r"\w[\w-]{0,39}", settings.name) and settings.name not in catalog.lessons():
        raise file.fault(section, "cannot name a notebook. Use up to 40 letters, digits, _ and -")
    known = [name for lesson in catalog.lessons().values() for name in lesson.points]
    picks = [("exercises", name) for name in settings.exercises]
    picks += [("bonus", name) for name in settings.bonus]
    others = [(key, name) for key, name in picks if name not in known]
    if not others:
        return settings
    from collatelab.course.exams.family import families_by_exercise  # loads NumPy

    drawn = {exercise: family.name for exercise, family in families_by_exercise().items()}
    aliases = {family: exercise for exercise, family in drawn.items()}
    for key, name in others:
        if name not in drawn:
            advice = nearest(aliases.get(name, name), [*known, *drawn])
            advice = advice or "`collatelab exercises` lists them"
            raise file.fault([*section, key, name], f"is not an exercise. {advice}")
    families = tuple(dict.fromkeys([*settings.families, *(drawn[name] for _, name in others)]))
    return replace(settings, families=families)


def check_mistakes(
    settings: AssignmentSettings,
    assignment: Assignment,
    file: SettingsFile,
    records: Path,
    results: ResultStore,
) -> None:
    """Loading a key loads torch, so the names are kept in `records` for later commands."""
    path, seen = records / "mistake-names.json", dict[str, list[str]]()
    with contextlib.suppress(FileNotFoundError, ValueError):
        seen |= read_versioned(path, {FORMAT: _MistakeNames}).by_exercise

    def known() -> set[str]:
        return {name for exercise in assignment.points for name in seen.get(exercise, ())}

    def add(exercise: str, names: Iterable[str]) -> None:
        seen[exercise] = sorted({*seen.get(exercise, ()), *names})

    if settings.mistakes.keys() <= known():
        return
    # Results also hold the judge's general mistakes, and any that a key has since dropped.
    for stored in filter(None, (results.get(each.stem) for each in results.folder.glob("*.json"))):
        for verdict in stored.result.exercises:
            add(verdict.id, [*verdict.mistakes, *verdict.as_written.mistakes])
    if settings.mistakes.keys() - known():
        for exercise in assignment.points:
            add(exercise, _mistakes_of(assignment, exercise))
    for name in (name for name in settings.mistakes if name not in known()):
        advice = nearest(name, known()) or "`collatelab exercises NAME` lists an exercise's"
        raise file.fault(
            ["assignments", settings.name, "mistakes", name],
            f"is not a mistake of this assignment's exercises. {advice}",
        )
    write_versioned(path, FORMAT, _MistakeNames(seen))


def _mistakes_of(assignment: Assignment, exercise: str) -> list[str]:
    from collatelab.course.exams.family import families_by_exercise

    if assignment.is_exam and (family := families_by_exercise().get(exercise)):
        return family.mistake_names
    return [mistake.name for mistake in assignment.exercise(exercise).mistakes]
