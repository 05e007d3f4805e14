"""Read class.toml. A setting that is misspelt or out of range is an error, never ignored.

Each field of these dataclasses is a setting, and its type says what it may hold.
"""

import difflib
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationInfo,
    WrapValidator,
    model_validator,
)

from collatelab.classroom.deadlines import LatePolicy, read_moment
from collatelab.classroom.times_file import read_times
from collatelab.classroom.validation import (
    BadSetting,
    Count,
    Points,
    SettingsFile,
    Share,
    must_be,
    nearest,
    refuse_unknown_keys,
    validate,
)
from collatelab.core.decoding import decode
from collatelab.core.errors import UserError
from collatelab.core.result import Credit

FORMAT = 1
DEFAULT_HINTS = 1
_LARGEST_FILE = 1_000_000


def _context(info: ValidationInfo) -> dict[str, Any]:
    assert info.context is not None
    return info.context


def _time_zone(name: object, info: ValidationInfo) -> ZoneInfo:
    try:
        zone = _context(info)["zone"] = find_zone(str(name))
    except UserError as error:
        raise ValueError(f"is wrong. {str(error).rstrip('.')}") from None
    return zone


def _moment(value: object, info: ValidationInfo) -> datetime:
    try:
        # With no zone, that fault comes first and is the one reported.
        return read_moment(value, _context(info).get("zone", ZoneInfo("UTC")))
    except ValueError as error:
        raise ValueError(f"is {str(value)!r}, which is not a date and time: {error}") from None


def _dotted_items(table: dict[str, Any]) -> Iterator[tuple[str, object]]:
    """TOML takes the dot in a username for a section."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from ((f"{key}.{rest}", inner) for rest, inner in _dotted_items(value))
        else:
            yield key, value


def _blank_or_zero(value: object) -> str:
    word = str(value).strip().lower()
    return "zero" if word == "0" else word


def _picks(value: object, validate: Callable[[object], object]) -> object:
    if isinstance(value, dict):
        return validate(value)
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        raise ValueError(
            'must be a list, such as ["pad_batch"], or a table of points, such as '
            f"{{ pad_batch = 4 }}, not {value!r}"
        )
    if twice := [name for name in value if value.count(name) > 1]:
        raise BadSetting(twice[0], "is listed twice")
    return dict.fromkeys(value)


def _file(value: object, info: ValidationInfo) -> Path:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"must be a file's name, in quotes, not {value!r}")
    path: Path = _context(info)["folder"] / Path(value).expanduser()
    if not path.is_file():
        advice = nearest(path.name, [each.name for each in path.parent.glob("*.*")])
        raise ValueError(f"is {value!r}, and there is no file {path}. {advice}".rstrip(". "))
    return path


_File = Annotated[Path | None, PlainValidator(_file)]
# Points by exercise, in the order given. None stands for the key's own.
_Picks = Annotated[Mapping[str, Points | None], WrapValidator(_picks)]
_Due = Annotated[datetime | None, PlainValidator(lambda v, i: None if v == "" else _moment(v, i))]
_TimeByStudent = Annotated[
    dict[str, Annotated[datetime, PlainValidator(_moment)]],
    BeforeValidator(lambda table: dict(_dotted_items(table)) if isinstance(table, dict) else table),
]
_Families = Annotated[
    tuple[str, ...], Field(min_length=1), must_be('a list of one or more names, such as ["text"]')
]
_Folders = Annotated[
    tuple[Path, ...],
    must_be("a list of folders, such as ['../my-course']"),
    AfterValidator(lambda paths, i: tuple(_context(i)["folder"] / p.expanduser() for p in paths)),
]
_Address = Annotated[
    str, Field(pattern=r"^(https?://\S+)?$"), must_be("a link that starts with https://, in quotes")
]
_Late = Annotated[LatePolicy, BeforeValidator(lambda table: refuse_unknown_keys(table, LatePolicy))]


@dataclass(frozen=True, eq=False)
class AssignmentSettings:
    """Times are in UTC, and the mappings are by student, as the instructor named them."""

    name: str  # from the section's heading
    due: _Due = None
    hints: Count = DEFAULT_HINTS  # how many of each exercise's hints the handout carries
    question_points: Points = 0  # 0 when the written question is switched off
    extensions: _TimeByStudent = field(default_factory=dict)
    handed_in: _TimeByStudent = field(default_factory=dict)
    families: _Families = ()  # only an exam has any
    contract_seed: Count = 0
    credit: Credit = "fields"  # the class's, unless the section names one
    exercises: _Picks = field(default_factory=dict)  # none for a lesson as it stands
    bonus: _Picks = field(default_factory=dict)
    mistakes: dict[str, Share] = field(default_factory=dict)  # the share that each one keeps
    late: _Late = field(default_factory=LatePolicy)  # the class's, but for what the section names
    introduction: Annotated[str, must_be("text, in quotes")] = ""  # Markdown
    zip_address: _Address = ""  # where a hosted notebook can fetch the handout
    groups: _File = None  # already joined to the class's folder
    times: _File = None  # its rows are in `extensions` and `handed_in`

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, table: object) -> object:
        if not isinstance(table, dict):
            return table
        refuse_unknown_keys(table, cls, but="name")
        absent = [key for key in ("families", "contract_seed") if key not in table]
        # Picked exercises may name the families.
        if len(absent) == 1 and not {"exercises", "bonus"} & table.keys():
            raise BadSetting(absent[0], "is missing")
        if table.get("exercises") in ([], {}):
            raise BadSetting("exercises", "is empty. `collatelab exercises` lists them")
        return {"name": "", "hints": DEFAULT_HINTS if absent else 0, **table}

    @model_validator(mode="after")
    def _check_extensions(self) -> Self:
        for student, until in self.extensions.items():
            if self.due and until < self.due:
                raise BadSetting(f"extensions.{student}", "is earlier than the due date")
        return self

    @model_validator(mode="after")
    def _check_bonus(self) -> Self:
        for name in (name for name in self.bonus if name in self.exercises):
            raise BadSetting(f"bonus.{name}", "is in exercises too. Keep one of the two")
        return self


_Assignments = Annotated[
    Mapping[str, AssignmentSettings],
    AfterValidator(lambda found: {name: replace(each, name=name) for name, each in found.items()}),
]


@dataclass(frozen=True)
class Settings:
    format: Count
    seed: Count
    time_zone: Annotated[ZoneInfo, PlainValidator(_time_zone)]
    nothing_sent: Annotated[Literal["blank", "zero"], BeforeValidator(_blank_or_zero)] = "blank"
    credit: Credit = "fields"  # a class that names none is older than the choice
    courses: _Folders = ()
    late: _Late = field(default_factory=LatePolicy)
    slip_days: Count = 0  # each student's, for the whole term
    assignments: _Assignments = field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, table: dict[str, Any]) -> object:
        # First, since a later format has settings that this one does not know.
        if type(found := table.get("format")) is int and found != FORMAT:
            problem = f"is {found}, and this Collate Lab reads {FORMAT}. Upgrade it"
            raise BadSetting("format", problem)
        refuse_unknown_keys(table, cls)
        if isinstance(sections := table.get("assignments"), dict):
            for section in (each for each in sections.values() if isinstance(each, dict)):
                section.setdefault("credit", table.get("credit", "fields"))
                if {"exercises", "bonus"} & section.keys():
                    section.setdefault("contract_seed", table.get("seed", 0))
                general, own = table.get("late", {}), section.get("late", {})
                if isinstance(general, dict) and isinstance(own, dict):
                    section["late"] = general | own
        return table

    @property
    def zone(self) -> ZoneInfo:
        return self.time_zone

    @property
    def nothing_sent_is_zero(self) -> bool:
        return self.nothing_sent == "zero"


def read_settings(path: Path) -> Settings:
    """The names of exercises and mistakes are checked when the class's folder is opened."""
    file = settings_file(path)
    settings = validate(Settings, _parse(file), file)
    timed = {name: _with_times(each, settings.zone) for name, each in settings.assignments.items()}
    return replace(settings, assignments=timed)


def settings_file(path: Path) -> SettingsFile:
    if path.stat().st_size > _LARGEST_FILE:
        raise UserError(f"{path} is larger than 1 MB, so it cannot be a class's settings.")
    return SettingsFile(path, re.sub(r"\r\n?", "\n", decode(path.read_bytes()).text))


def _with_times(settings: AssignmentSettings, zone: ZoneInfo) -> AssignmentSettings:
    """class.toml's own come last, so that they prevail under any of a student's names."""
    if settings.times is None:
        return settings
    found = read_times(settings.times, zone, settings.due)
    return replace(
        settings,
        handed_in=found.handed_in | settings.handed_in,
        extensions=found.extensions | settings.extensions,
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


def _parse(file: SettingsFile) -> dict[str, Any]:
    path, text = file.path, file.text
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1].strip() if place else ""
        advice = " Text and dates go in straight quotes, and decimals take a point."
        if re.search(r"[^\S \t]", line):
            advice = " The line has an unusual space, as pasted text may. Type it again."
        raise UserError(f"{path} is not valid TOML: {error}.{advice}\n  {line}".strip()) from None
