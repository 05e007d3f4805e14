"""Find and read submissions. docs/submissions.md gives the rules."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from collatelab.core.errors import UserError
from collatelab.grading.layout import Level, as_one_students, inside_wrapper, stem, top_level
from collatelab.notebook.limits import Refused
from collatelab.notebook.model import Submission
from collatelab.notebook.submission.entry import Entry
from collatelab.notebook.submission.read import read_entries
from collatelab.notebook.submission.tree import (
    clean_name,
    file_entry,
    folder_entries,
    shared_start,
    zip_entries,
)

_NOBODYS_NAME = re.compile(r"(class|subs|submissions?|downloads?|archive|students)(\b|_)", re.I)


@dataclass(frozen=True)
class _Found:
    """One student's files, not yet read. `place` is the folder that their paths start from."""

    student: str
    place: Path
    entries: list[Entry]


def find_submissions(paths: Sequence[Path]) -> list[Submission]:
    """Every student in the given files, folders and zips, in order of name."""
    read: list[tuple[Path, Submission]] = []
    pool: dict[bytes, bytes] = {}
    for found in _discover(_distinct(paths)):
        submission = read_entries(found.student, found.entries)
        # Most of a class hands back the same data files, and one copy of each will do.
        files = {name: pool.setdefault(data, data) for name, data in submission.attachments.items()}
        read.append((found.place, replace(submission, attachments=files)))
    if paths and not read:
        raise UserError(f"There are no notebooks or scripts in {', '.join(map(str, paths))}.")
    return sorted(_told_apart(read), key=lambda submission: submission.student)


def _distinct(paths: Sequence[Path]) -> list[Path]:
    """Without repeats, and without what lies inside another of the paths."""
    real = set()
    for path in paths:
        if not os.path.lexists(path):
            raise UserError(f"There is no file or folder at {path}.")
        real.add(path.resolve() if path.is_dir() else path.parent.resolve() / path.name)
    return sorted(path for path in real if real.isdisjoint(path.parents))


def _discover(given: list[Path]) -> Iterator[_Found]:
    loose: dict[tuple[Path, str], list[Entry]] = {}
    for path in given:
        if path.is_dir():
            yield from _in_folder(path, among_others=len(given) > 1)
        elif path.suffix.lower() == ".zip" and (students := _in_class_zip(path)):
            yield from students
        else:
            entry = file_entry(path)
            loose.setdefault((path.parent, stem(entry.path)), []).append(entry)
    yield from (_Found(name, place, entries) for (place, name), entries in loose.items())


def _in_folder(folder: Path, among_others: bool) -> list[_Found]:
    try:
        level = top_level(folder_entries(folder))
    except OSError as error:
        raise UserError(f"The folder {folder} could not be read: {error.strerror}.") from error
    own = as_one_students(level)
    if among_others and (own or not level.works):
        # As from `collatelab grade class/*`.
        name = clean_name(folder.name)
        return [_Found(name, folder.parent, [e.at(name, *e.parts) for e in level.entries])]
    if own:
        return [_Found(name, folder, group + own.extras) for name, group in own.works.items()]
    while (inner := inside_wrapper(level)) and _is_class(*inner):
        folder, level = folder / inner[0], inner[1]
    return _each(level, folder)


def _is_class(name: str, level: Level) -> bool:
    """Whether the only folder in a folder is the class, unpacked, and not its only student."""
    folders = [any(entry.parts[1:] for entry in group) for group in level.works.values()]
    return sum(folders) > 1 or bool(folders and _NOBODYS_NAME.match(name))


def _in_class_zip(path: Path) -> list[_Found]:
    """Nothing if the zip is one student's own, or cannot be opened: it is then a loose file."""
    if file_entry(path).problem:
        return []
    try:
        level = top_level(zip_entries(path))
    except Refused:
        return []
    place, outer = path, None
    while inner := inside_wrapper(level):
        outer = _each(level, place)
        place, level = place / inner[0], inner[1]
    if level.works and not as_one_students(level):
        return _each(level, place)
    # A class of one is told from a student's own zip only by the zip's name.
    return outer if outer and _NOBODYS_NAME.match(path.stem) else []


def _each(level: Level, place: Path) -> list[_Found]:
    return [_Found(name, place, group) for name, group in level.works.items()]


def _told_apart(read: list[tuple[Path, Submission]]) -> Iterator[Submission]:
    """Put the folder's name before each name that is shared, whatever its case."""
    counts = Counter(submission.student.casefold() for _, submission in read)
    taken = {name for name, count in counts.items() if count == 1}
    places: dict[str, set[Path]] = {}
    for place, submission in read:
        places.setdefault(submission.student.casefold(), set()).add(place)
    for place, submission in read:
        key = submission.student.casefold()
        if counts[key] == 1:
            yield submission
            continue
        shared = len(shared_start([other.parts for other in places[key]]))
        folders = [clean_name(part) for part in place.parts[max(shared, 1) :]]
        wanted = name = "-".join([*folders, submission.student])
        copy = 1
        while name.casefold() in taken:
            copy += 1
            name = f"{wanted}-{copy}"
        taken.add(name.casefold())
        lead = "".join(f"{folder}/" for folder in folders)
        yield replace(
            submission,
            student=name,
            documents=tuple(replace(d, file=lead + d.file) for d in submission.documents),
            unreadable=tuple(replace(u, file=lead + u.file) for u in submission.unreadable),
        )
