"""One possible copy, as the report shows it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Panel:
    title: str
    text: str
    marked: frozenset[int] = frozenset()  # lines, counted from 1


@dataclass(frozen=True)
class Comparison:
    """Answers to one exercise, side by side."""

    exercise: str
    remark: str
    panels: list[Panel]


@dataclass(frozen=True)
class Case:
    students: list[str]  # ids
    finding: str
    comparisons: list[Comparison]
