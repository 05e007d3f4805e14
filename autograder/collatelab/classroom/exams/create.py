"""Add an exam to a class's settings."""

import re
import tomllib
from collections.abc import Sequence
from datetime import date, timedelta

from collatelab.classroom.exams.issue import require_roster
from collatelab.classroom.folder import SETTINGS, ClassFolder
from collatelab.core.decoding import decode
from collatelab.core.errors import UserError
from collatelab.core.files import write_whole
from collatelab.course import catalog
from collatelab.course.exams.family import families, find_family

_EXAM = """
[assignments.{name}]
families = [{families}]
contract_seed = {seed}   # draws the contracts, so leave it once they are handed out
# due = "{due} 23:59"
hints = 0   # how many of each exercise's hints a student's notebook carries
"""


def add_exam(folder: ClassFolder, name: str, family_names: Sequence[str] = ()) -> ClassFolder:
    """With every family, unless some are named. An exam that exists is left as it is."""
    chosen = list(dict.fromkeys(find_family(each).name for each in family_names))
    path = folder.root / SETTINGS
    if (existing := folder.settings.assignments.get(name)) and existing.families:
        if chosen and set(chosen) != set(existing.families):
            raise UserError(
                f"The exam {name} exists, with {', '.join(existing.families)}. "
                "Give another --name to set a new one."
            )
        return folder
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,39}", name):
        raise UserError(
            f"{name!r} cannot name an exam. Use up to 40 letters, digits, _ and -, "
            "starting with a letter."
        )
    for taken in [*folder.settings.assignments, *catalog.lessons()]:
        # Commands also know a lesson by its topic, and some disks ignore case.
        if name.lower() in (taken.lower(), re.sub(r"^\d+_", "", taken.lower())):
            raise UserError(f"{name} already means {taken}. Give the exam another --name.")
    require_roster(folder)

    before = decode(path.read_bytes()).text
    section = _EXAM.format(
        name=name,
        families=", ".join(f'"{family}"' for family in chosen or families()),
        seed=folder.settings.seed,
        due=date.today() + timedelta(7),
    )
    text = re.sub(r"\r\n?", "\n", before).rstrip("\n") + "\n" + section
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        raise UserError(f"{path} cannot take a new section. Add this by hand:\n{section}") from None
    write_whole(path, text)
    return ClassFolder.open(folder.root)
