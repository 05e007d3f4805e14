"""`collatelab new`: a working lesson to edit, in an instructor's own folder."""

import keyword
import re
from pathlib import Path
from string import Template

from collatelab.core.errors import UserError
from collatelab.core.files import write_whole
from collatelab.course import catalog
from collatelab.course.catalog import Course

_SCAFFOLD = Path(__file__).parent / "scaffold"


def new_lesson(folder: Path, name: str, exercise: str | None) -> tuple[Course, list[Path]]:
    """Write the lesson's source and its key, and return the course and those two files."""
    if not re.fullmatch(r"[A-Za-z0-9_]{1,40}", name):
        raise UserError(f"{name!r} cannot name a lesson. Use up to 40 letters, digits and _.")
    exercise = exercise or f"{name.lower().lstrip('0123456789_') or 'my'}_collate"
    if not re.fullmatch(r"[A-Za-z]\w{0,55}", exercise, re.ASCII) or keyword.iskeyword(exercise):
        raise UserError(f"{exercise!r} cannot name an exercise. Use a name for a Python function.")

    if (folder / "key").is_dir():
        catalog.use_course(folder)
    for lesson in catalog.lessons().values():
        if lesson.name == name or exercise in lesson.points:
            taken = name if lesson.name == name else f"{exercise}, in {lesson.name},"
            raise UserError(f"{taken} exists already. Choose another with --name or --exercise.")
    files = {
        folder / "solutions" / "src" / f"{name}.py": "lesson.txt",
        folder / "key" / f"lesson_{name}" / f"{exercise.lower()}.py": "exercise.txt",
    }
    if existing := [path for path in files if path.exists()]:
        raise UserError(f"{existing[0]} exists already, and was left as it is.")
    for path, template in files.items():
        text = Template((_SCAFFOLD / template).read_text(encoding="utf-8"))
        title = name.replace("_", " ").capitalize()
        write_whole(path, text.substitute(exercise=exercise, title=title))
    return catalog.use_course(folder), list(files)
