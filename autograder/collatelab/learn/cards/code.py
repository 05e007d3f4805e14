"""Python source as numbered lines of coloured pieces, for the templates to escape and lay out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from pygments.lexers.python import PythonLexer
from pygments.token import Comment, Keyword, Name, Number, Operator, String

from collatelab.core.result import CodeLine

# Each reads well on a light and on a dark theme.
_COLOURS = {
    Comment: "#7d8590",
    Keyword: "#a455d6",
    Operator.Word: "#a455d6",
    Name.Function: "#3b82d6",
    Name.Class: "#3b82d6",
    Name.Builtin: "#3b82d6",
    Number: "#c9690f",
    String: "#2a9552",
}

Pieces = list[tuple[str, str]]  # a colour, or "" for the text's own, and the text


@dataclass(frozen=True)
class ShownLine:
    number: int
    pieces: Pieces
    remark: str
    is_marked: bool


def numbered(source: str) -> list[CodeLine]:
    return [CodeLine(number, text) for number, text in enumerate(source.rstrip().split("\n"), 1)]


def shown_lines(lines: Sequence[CodeLine], marked: CodeLine | None) -> list[ShownLine]:
    def is_marked(line: CodeLine) -> bool:
        return marked is not None and (line.number, line.text.strip()) == (
            marked.number,
            marked.text,
        )

    coloured = _coloured("\n".join(line.text for line in lines))
    return [
        ShownLine(line.number, pieces, line.remark, is_marked(line))
        for line, pieces in zip(lines, coloured)
    ]


@lru_cache(maxsize=256)
def _coloured(source: str) -> list[Pieces]:
    lines: list[Pieces] = [[]]
    for _, kind, text in PythonLexer().get_tokens_unprocessed(source + "\n"):
        colour = _colour(kind)
        for position, part in enumerate(text.split("\n")):
            if position:
                lines.append([])
            if lines[-1] and lines[-1][-1][0] == colour:
                part = lines[-1].pop()[1] + part
            lines[-1].append((colour, part))
    return lines


@cache
def _colour(kind: tuple[str, ...]) -> str:
    return next((colour for parent, colour in _COLOURS.items() if kind in parent), "")
