"""Make a class folder, or add our files to an nbgrader course that already exists."""

import re
import secrets
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import tzlocal

from collatelab.classroom.folder import ROSTER, SETTINGS, ClassFolder
from collatelab.classroom.lms import read_roster, roster_csv
from collatelab.classroom.publish import current_sheet
from collatelab.classroom.settings import DEFAULT_HINTS, FORMAT, find_zone
from collatelab.core.errors import UserError
from collatelab.core.files import write_whole
from collatelab.course import catalog

_CLASS = """\
# The settings of this class. Change them at any time: each command reads them afresh.
format = {format}

# Draws the hidden test cases. Keep it, and so this file, from students.
seed = {seed}

# Of every time in this file, and of those that your LMS prints.
time_zone = "{zone}"

# What a student who sent nothing is exported as: "blank" or "zero".
nothing_sent = "blank"

# Partial credit, for an assignment that names no rule: "ideas", "all-or-nothing" or "fields".
credit = "ideas"

# Folders of your own lessons.
courses = [{courses}]

# Penalties are percentages of the points earned. They add up, as far as most_percent.
[late]
flat_percent = 0      # for being late at all, which is all that Canvas's download says
percent_per_day = 0   # for each day begun
most_percent = 100
grace_minutes = 0
"""

_ASSIGNMENT = """
[assignments.{name}]
# due = "{due} 23:59"
credit = "ideas"      # by how much of each exercise's point an answer has
hints = {hints}             # how many of each exercise's hints the handout carries
question_points = 0   # above 0, the written question counts, and you mark it in formgrader
# extensions.s01 = "{later} 23:59"   # a student's own deadline
# handed_in.s01 = "{later} 09:30"    # a time that the download does not give
"""

_NBGRADER = """
# nbgrader grades the assignments in class.toml through Collate Lab. Keep these lines last.
try:
    from collatelab.classroom.nbgrader_hooks import configure
except ImportError as error:
    raise SystemExit(f"Run nbgrader where Collate Lab is installed: {error}")

configure(get_config(), __file__)
"""


def create_class(
    root: Path, lessons: Sequence[str] = (), roster: Path | None = None, zone: str | None = None
) -> ClassFolder:
    """With every lesson, unless some are named. Bad arguments leave nothing behind."""
    if root.exists() and not root.is_dir():
        raise UserError(f"{root} is a file. A class needs a folder.")
    if (root / SETTINGS).exists():
        raise UserError(f"{root} is a class already. To change it, edit {root / SETTINGS}.")
    names = [catalog.find_lesson(name).name for name in lessons] or list(catalog.lessons())
    settings = _settings_text(names, find_zone(zone) if zone else _local_zone())
    if roster:
        students = read_roster(roster, is_new=True)
        if not (root / ROSTER).exists():
            write_whole(root / ROSTER, "\ufeff" + roster_csv(students))
        elif read_roster(root / ROSTER) != students:
            raise UserError(f"{root / ROSTER} exists, and differs from {roster}. Move it away.")

    config = root / "nbgrader_config.py"
    course_id = re.sub(r"[^\w.-]+", "-", root.resolve().name)
    start = f"c = get_config()\nc.CourseDirectory.course_id = {course_id!r}\n".encode()
    before = config.read_bytes() if config.exists() else start
    if b"collatelab.classroom" not in before:
        write_whole(config, before + _NBGRADER.encode())
    (root / "submitted").mkdir(exist_ok=True)
    write_whole(root / SETTINGS, settings)
    folder = ClassFolder.open(root)
    for assignment in folder.all_settings():
        current_sheet(folder, assignment)
    return folder


def _settings_text(names: Sequence[str], zone: ZoneInfo) -> str:
    own = [course.key.parent for course in catalog.courses() if course != catalog.BUILT_IN]
    courses = ", ".join(_quoted(path.as_posix()) for path in own)
    text = _CLASS.format(format=FORMAT, seed=secrets.randbits(62), zone=zone.key, courses=courses)
    due, later = (date.today() + timedelta(days) for days in (7, 10))
    for name in dict.fromkeys(names):
        key = name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _quoted(name)
        text += _ASSIGNMENT.format(name=key, hints=DEFAULT_HINTS, due=due, later=later)
    return text


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def _local_zone() -> ZoneInfo:
    """This computer's, where it has a name for it."""
    try:
        name = tzlocal.get_localzone_name() or "UTC"
        return find_zone("UTC" if name == "Etc/UTC" else name)
    except (UserError, LookupError):
        return ZoneInfo("UTC")
