"""Check a table of settings against a dataclass, and word the first fault for an instructor."""

import difflib
import re
import tomllib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field, StrictFloat, StrictInt, TypeAdapter, ValidationError, WrapValidator

from collatelab.core.errors import UserError

T = TypeVar("T")


class BadSetting(ValueError):
    """Raised by a check of a whole section, to name the setting in it that is at fault."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(problem)
        self.key = key


@dataclass(frozen=True)
class SettingsFile:
    path: Path
    text: str

    def fault(self, keys: Sequence[str], problem: str) -> UserError:
        """`keys` lead to the setting, or to an item of its list."""
        line = self._line_of(".".join(keys))
        place = f"{self.path}, line {line}" if line else self.path
        return UserError(f"{place}: {'.'.join(keys)} {problem}.")

    def _line_of(self, name: str) -> int | None:
        """tomllib keeps no lines, so find the one on which misspelling the name loses it."""
        parent, _, word = name.rpartition(".")
        lines = self.text.split("\n")
        for number, line in enumerate(lines if word else ()):
            changed = re.sub(rf"(?<![\w-]){re.escape(word)}(?![\w-])", r"\g<0>_", line)
            if changed != line:
                text = "\n".join([*lines[:number], changed, *lines[number + 1 :]])
                with suppress(tomllib.TOMLDecodeError):
                    if f"{name}_" in _names(tomllib.loads(text)):
                        return number + 1
        return self._line_of(parent) if parent else None


def _names(table: object, prefix: str = "") -> Iterator[str]:
    if isinstance(table, dict):
        for key, value in table.items():
            yield prefix + key
            yield from _names(value, f"{prefix}{key}.")
    elif isinstance(table, list):
        yield from (f"{prefix}{item}" for item in table)


def validate(kind: type[T], table: dict[str, Any], file: SettingsFile) -> T:
    """Validators share a context, which starts with the file's folder."""
    try:
        return TypeAdapter(kind).validate_python(table, context={"folder": file.path.parent})
    except ValidationError as errors:
        error = errors.errors()[0]
    keys, cause = [str(key) for key in error["loc"]], error.get("ctx", {}).get("error")
    keys += [cause.key] if isinstance(cause, BadSetting) else []
    if cause:
        problem = str(cause)
    elif error["type"] == "missing":
        problem = "is missing"
    elif error["type"] in ("dict_type", "dataclass_type"):
        problem = f"must be a section, under the heading [{'.'.join(keys)}]"
    else:
        problem = f"{error['msg'].replace('Input should', 'must')}, not {error['input']!r}"
    raise file.fault(keys, problem)


def must_be(description: str) -> WrapValidator:
    """Says this in place of pydantic's own words."""

    def check(value: object, validate: Callable[[object], object]) -> object:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(f"must be {description}, not {value!r}") from None

    return WrapValidator(check)


def _a_number(span: str, kind: str = "number") -> WrapValidator:
    return must_be(f"a {kind} {span}, without quotes")


# 5 stays an int, so that it is printed as it was typed.
_Number = Annotated[StrictInt | StrictFloat, Field(ge=0, le=2**63)]
Count = Annotated[StrictInt, Field(ge=0, le=2**63), _a_number("from 0 up", "whole number")]
Minutes = Annotated[_Number, _a_number("from 0 up")]
Percent = Annotated[_Number, Field(le=100), _a_number("from 0 to 100")]
Share = Annotated[_Number, Field(le=1), _a_number("from 0 to 1")]
Points = Annotated[_Number, Field(le=1000), _a_number("from 0 to 1000")]


def refuse_unknown_keys(table: object, section: type, but: str = "") -> Any:
    """`but` is a field of the section's dataclass that the file may not set."""
    known = [field.name for field in fields(section) if field.name != but]
    for key in sorted(table.keys() - set(known)) if isinstance(table, dict) else ():
        advice = nearest(key, known) or f"The settings here are {', '.join(known)}"
        raise BadSetting(key, f"is not a setting. {advice}")
    return table


def nearest(name: str, known: Collection[str]) -> str:
    """Advice to use the valid name that is most like it. Empty if none is."""
    by_lower = {each.lower(): each for each in known}
    close = difflib.get_close_matches(name.lower(), by_lower, n=1)
    return f"Use {by_lower[close[0]]}" if close else ""
