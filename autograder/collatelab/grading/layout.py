"""Whose files are whose, in a folder or a zip that was given to `collatelab grade`."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from collatelab.course import catalog
from collatelab.notebook import limits
from collatelab.notebook.formats import cause_by_suffix
from collatelab.notebook.limits import Refused
from collatelab.notebook.reader import is_named_as_work, looks_like_work
from collatelab.notebook.submission.entry import Entry
from collatelab.notebook.submission.read import VAGUE_SUFFIXES

_DATA_FOLDERS = {"data", "datasets", "figures", "images", "img"}
_COMPANION = re.compile(r"(readme|report|write-?up|notes|screenshot|utils?|helpers?)(\b|_)", re.I)
_COPY = re.compile(r"^copy of |( ?\(\d+\)|[-_ ]copy ?\d*){1,5}$", re.IGNORECASE)
_IMPORT = re.compile(rb"\b(?:import|from) +(\w+)")


@dataclass
class Level:
    """The top level of a folder: the work by name, and the files that are nobody's work."""

    works: dict[str, list[Entry]] = field(default_factory=dict)
    extras: list[Entry] = field(default_factory=list)

    @property
    def entries(self) -> list[Entry]:
        return [entry for group in self.works.values() for entry in group] + self.extras


def stem(name: str) -> str:
    found = re.fullmatch(r"(.+?)(?:\.ipynb|\.py|\.tar)?\.\w+", name, re.IGNORECASE)
    return found[1] if found else name


def top_level(entries: list[Entry]) -> Level:
    level, groups = Level(), defaultdict(list)
    for entry in entries:
        if entry.is_folder or len(entry.parts) > 1:
            groups[entry.parts[0]].append(entry)
        elif _is_work(entry):
            groups[stem(entry.parts[0])].append(entry)
        else:
            level.extras.append(entry)
    for name, group in groups.items():
        has_code = any(is_named_as_work(e.path) or e.suffix == ".zip" for e in group)
        is_results = {("results.json",), ("grades.csv",)} <= {entry.parts[1:] for entry in group}
        if has_code or not is_results:
            is_data = not has_code and name.lower() in _DATA_FOLDERS
            if is_data:
                level.extras += group
            else:
                level.works[name] = group
    return level


def as_one_students(level: Level) -> Level | None:
    """The same level with helper modules moved to the extras, if it is one person's work.

    It is when there is one piece of work, or when every notebook has a lesson's own name. In
    doubt it is not: two people's work taken as one would lose a grade.
    """
    lessons = {name.lower() for name in catalog.lessons()}

    def is_lesson(name: str) -> bool:
        return _COPY.sub("", name.lower()) in lessons

    notebooks = [n for n, group in level.works.items() if any(map(_holds_notebook, group))]
    mains = notebooks or [n for n in level.works if is_lesson(n)] or list(level.works)
    originals = {_COPY.sub("", name) for name in mains}
    has_copies = len(originals) == 1 and originals <= set(mains)
    if not mains or (mains[1:] and not has_copies and not all(map(is_lesson, mains))):
        return None
    inside = [entry for name in mains for entry in level.works[name] if len(entry.parts) > 1]
    # Handouts unzip to a folder for each lesson, and each holds a notebook of its own name.
    are_handouts = (
        len(mains) > 1
        and all(map(is_lesson, mains))
        and all(
            len(entry.parts) == 2 and is_lesson(stem(entry.parts[1]))
            for entry in filter(_holds_notebook, inside)
        )
    )
    if inside and not are_handouts:
        return None
    imported = {m for name in mains for entry in level.works[name] for m in _imports(entry)}
    helpers = {n for n in level.works if n not in mains and (n in imported or _COMPANION.match(n))}
    works = {name: group for name, group in level.works.items() if name not in helpers}
    if len(works) > len(mains) and not all(map(is_lesson, mains)):
        return None
    return Level(works, level.extras + [e for name in sorted(helpers) for e in level.works[name]])


def inside_wrapper(level: Level) -> tuple[str, Level] | None:
    """The name and contents of the one folder that holds all the work, if there is one."""
    if len(level.works) != 1:
        return None
    ((name, group),) = level.works.items()
    if any(len(entry.parts) == 1 and not entry.is_folder for entry in group):
        return None
    return name, top_level([entry.at(*entry.parts[1:]) for entry in group if entry.parts[1:]])


def _is_work(entry: Entry) -> bool:
    if entry.problem or entry.suffix == ".zip" or is_named_as_work(entry.path):
        return True
    if entry.suffix in VAGUE_SUFFIXES:
        with suppress(Refused):
            return looks_like_work(entry.read(limits.NOTEBOOK_BYTES))
    return cause_by_suffix(entry.suffix) is not None


def _holds_notebook(entry: Entry) -> bool:
    return ".ipynb" in entry.parts[-1].lower() or entry.suffix == ".zip"


def _imports(entry: Entry) -> set[str]:
    with suppress(Refused):
        return {name.decode() for name in _IMPORT.findall(entry.read(limits.NOTEBOOK_BYTES))}
    return set()
