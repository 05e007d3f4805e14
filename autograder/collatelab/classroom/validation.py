"""Check a table of settings against a dataclass, and word the first fault for an instructor."""

import difflib
from collections.abc import Callable
from dataclasses import fields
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


def validate(kind: type[T], table: dict[str, Any], path: Path) -> T:
    """Validators share a context, which starts with the file's folder."""
    try:
        return TypeAdapter(kind).validate_python(table, context={"folder": path.parent})
    except ValidationError as errors:
        error = errors.errors()[0]
    keys, cause = [str(key) for key in error["loc"]], error.get("ctx", {}).get("error")
    name = ".".join([*keys, cause.key] if isinstance(cause, BadSetting) else keys)
    if cause:
        problem = str(cause)
    elif error["type"] == "missing":
        problem = "is missing"
    elif error["type"] in ("dict_type", "dataclass_type"):
        problem = f"must be a section, under the heading [{name}]"
    else:
        problem = f"{error['msg'].replace('Input should', 'must')}, not {error['input']!r}"
    raise UserError(f"{path}: {name} {problem}.")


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
Points = Annotated[_Number, Field(le=1000), _a_number("from 0 to 1000")]


def refuse_unknown_keys(table: object, section: type, but: str = "") -> Any:
    """`but` is a field of the section's dataclass that the file may not set."""
    known = [field.name for field in fields(section) if field.name != but]
    for key in sorted(table.keys() - set(known)) if isinstance(table, dict) else ():
        close = difflib.get_close_matches(key.lower(), known, n=1)
        advice = f"Use {close[0]}" if close else f"The settings here are {', '.join(known)}"
        raise BadSetting(key, f"is not a setting. {advice}")
    return table
