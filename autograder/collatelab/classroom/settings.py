"""Read class.toml. A setting that is misspelt or out of range is an error, never ignored."""

import difflib
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from collatelab.classroom.deadlines import LatePolicy, read_moment
from collatelab.core.decoding import decode
from collatelab.core.errors import UserError

FORMAT = 1
DEFAULT_HINTS = 1
_LARGEST_FILE = 1_000_000


@dataclass(frozen=True, eq=False)
class AssignmentSettings:
    """Times are in UTC, and the mappings are by student, as the instructor named them."""

    name: str
    due: datetime | None = None
    hints: int = DEFAULT_HINTS  # how many of each exercise's hints the handout carries
    question_points: float = 0.0  # 0 when the written question is switched off
    extensions: Mapping[str, datetime] = field(default_factory=dict)
    handed_in: Mapping[str, datetime] = field(default_factory=dict)
    families: tuple[str, ...] = ()  # only an exam has any
    contract_seed: int = 0


@dataclass(frozen=True)
class Settings:
    seed: int
    zone: ZoneInfo
    nothing_sent_is_zero: bool
    courses: tuple[Path, ...]
    late: LatePolicy
    assignments: Mapping[str, AssignmentSettings]


def read_settings(path: Path) -> Settings:
    top = _Table(path, "", _parse(path))
    if (found := top.number("format", whole=True)) != FORMAT:
        top.fail("format", f"is {found}, and this Collate Lab reads {FORMAT}. Upgrade it")
    top.allow("format", "seed", "time_zone", "nothing_sent", "courses", "late", "assignments")
    zone_name = str(top.get("time_zone"))
    try:
        zone = find_zone(zone_name)
    except UserError as error:
        top.fail("time_zone", f"is wrong. {str(error).rstrip('.')}")
    nothing_sent = str(top.get("nothing_sent", "blank")).strip().lower()
    if nothing_sent not in ("blank", "zero", "0"):
        top.fail("nothing_sent", 'must be "blank" or "zero"')
    courses = top.get("courses", [])
    if not isinstance(courses, list) or not all(isinstance(each, str) for each in courses):
        top.fail("courses", "must be a list of folders, such as ['../my-course']")
    assignments = top.table("assignments")
    return Settings(
        top.number("seed", whole=True),
        zone,
        nothing_sent != "blank",
        tuple(path.parent / Path(each).expanduser() for each in courses),
        _late_policy(top.table("late")),
        {name: _assignment(name, assignments.table(name), zone) for name in assignments.values},
    )


def find_zone(name: str) -> ZoneInfo:
    name = name.strip().replace(" ", "_")
    # Abbreviations such as EST have no summer time, which is seldom what was meant.
    if "/" in name or name.upper() == "UTC":
        try:
            return ZoneInfo(name if "/" in name else "UTC")
        except (ZoneInfoNotFoundError, ValueError, OSError):
            pass
    known = {zone.lower(): zone for zone in sorted(available_timezones()) if "/" in zone}
    if name.lower() in known:
        return ZoneInfo(known[name.lower()])
    close = [zone for zone in known if zone.endswith(f"/{name.lower()}")]
    close += difflib.get_close_matches(name.lower(), known, n=1)
    example = known[close[0]] if close else "Europe/London"
    raise UserError(f"{name!r} is not a time zone. Name a region and a city, such as {example}.")


def _late_policy(table: "_Table") -> LatePolicy:
    table.allow("flat_percent", "percent_per_day", "most_percent", "grace_minutes")
    return LatePolicy(
        table.number("flat_percent", 0, most=100),
        table.number("percent_per_day", 0, most=100),
        table.number("most_percent", 100, most=100),
        table.number("grace_minutes", 0),
    )


def _assignment(name: str, table: "_Table", zone: ZoneInfo) -> AssignmentSettings:
    of_an_exam = ("families", "contract_seed")
    is_exam = any(key in table.values for key in of_an_exam)
    table.allow("due", "hints", "question_points", "extensions", "handed_in", *of_an_exam)
    families = table.get("families") if is_exam else []
    is_list = isinstance(families, list) and all(isinstance(each, str) for each in families)
    if is_exam and not (is_list and families):
        table.fail("families", 'must be a list of one or more names, such as ["text"]')
    due = table.moment("due", table.get("due"), zone) if table.get("due", "") != "" else None
    extensions = dict(table.table("extensions").moments(zone))
    for student, until in extensions.items():
        if due and until < due:
            table.fail(f"extensions.{student}", "is earlier than the due date")
    return AssignmentSettings(
        name,
        due,
        table.number("hints", 0 if is_exam else DEFAULT_HINTS, whole=True),
        table.number("question_points", 0, most=1000),
        extensions,
        dict(table.table("handed_in").moments(zone)),
        tuple(families),
        table.number("contract_seed", whole=True) if is_exam else 0,
    )


def _parse(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _LARGEST_FILE:
        raise UserError(f"{path} is larger than 1 MB, so it cannot be a class's settings.")
    text = re.sub(r"\r\n?", "\n", decode(path.read_bytes()).text)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1].strip() if place else ""
        advice = " Text and dates go in straight quotes, and decimals take a point."
        raise UserError(f"{path} is not valid TOML: {error}.{advice}\n  {line}".strip()) from None


@dataclass(frozen=True)
class _Table:
    path: Path
    prefix: str
    values: dict[str, Any]

    def fail(self, key: str, problem: str) -> NoReturn:
        raise UserError(f"{self.path}: {self.prefix}{key} {problem}.")

    def allow(self, *keys: str) -> None:
        for key in sorted(self.values.keys() - set(keys)):
            close = difflib.get_close_matches(key.lower(), keys, n=1)
            known = f"Use {close[0]}" if close else f"The settings here are {', '.join(keys)}"
            self.fail(key, f"is not a setting. {known}")

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self.values and default is None:
            self.fail(key, "is missing")
        return self.values.get(key, default)

    def table(self, key: str) -> "_Table":
        if not isinstance(values := self.get(key, {}), dict):
            self.fail(key, f"must be a section, under the heading [{self.prefix}{key}]")
        return _Table(self.path, f"{self.prefix}{key}.", values)

    def number(
        self, key: str, default: float | None = None, most: int = 2**63, whole: bool = False
    ) -> Any:
        value = self.get(key, default)
        if type(value) not in ((int,) if whole else (int, float)) or not 0 <= value <= most:
            kind = "a whole number" if whole else "a number"
            span = f"from 0 to {most}" if most < 2**63 else "from 0 up"
            self.fail(key, f"must be {kind} {span}, without quotes, not {value!r}")
        return value

    def moment(self, key: str, value: object, zone: ZoneInfo) -> datetime:
        try:
            return read_moment(value, zone)
        except ValueError as error:
            self.fail(key, f"is {str(value)!r}, which is not a date and time: {error}")

    def moments(self, zone: ZoneInfo) -> Iterator[tuple[str, datetime]]:
        for key, value in self.values.items():
            if isinstance(value, dict):  # TOML takes the dot in a username for a section
                yield from ((f"{key}.{rest}", at) for rest, at in self.table(key).moments(zone))
            else:
                yield key, self.moment(key, value, zone)
