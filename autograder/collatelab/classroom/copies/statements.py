"""Code as statements and comments, without its layout. It need not parse, and is never run."""

import builtins
import keyword
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

# A string that is never closed runs to the end, so that no text is scanned twice.
_TOKEN = re.compile(
    r'''#.*|""".*?(?:\n.*?)*?(?:"""|\Z)|\'\'\'.*?(?:\n.*?)*?(?:\'\'\'|\Z)'''
    r"""|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?|\w+|==|\n|[^\s\\]"""
)
_OPENING, _CLOSING = frozenset("([{"), frozenset(")]}")
# The task dictates these, so they say nothing of who wrote an answer.
_DICTATED = ("def", "class", "import", "from", "@")
_BUILT_IN = frozenset(vars(builtins))
VARIABLE = "_"

Tokens = tuple[str, ...]


@dataclass(frozen=True)
class Statement:
    tokens: Tokens
    shape: Tokens  # the same, with VARIABLE for each variable, which survives renaming
    lines: range  # counted from 1

    @property
    def variables(self) -> set[str]:
        names = {token for token, kind in zip(self.tokens, self.shape) if kind == VARIABLE}
        return names - _BUILT_IN


@dataclass(frozen=True)
class Comment:
    """A docstring is one too."""

    words: str
    lines: range


@dataclass(frozen=True)
class Code:
    text: str
    statements: tuple[Statement, ...]
    comments: tuple[Comment, ...]


@lru_cache(maxsize=4096)
def read_code(text: str) -> Code:
    statements, comments = [], []
    for tokens, lines in _pieces(text):
        if tokens[0][0] == "#" or (len(tokens) == 1 and tokens[0][0] == '"'):
            comments.append(Comment(words_of(tokens[0]), lines))
        elif tokens[0] not in _DICTATED:
            statements.append(Statement(tuple(tokens), _shape(tokens), lines))
    return Code(text, tuple(statements), tuple(comments))


def words_of(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def _pieces(text: str) -> Iterator[tuple[list[str], range]]:
    """Each comment, and each statement, however many lines its brackets span."""
    tokens: list[str] = []
    line, first, depth = 1, 1, 0
    for token in _TOKEN.findall(text):
        if token == "\n":
            if tokens and depth <= 0:
                yield tokens, range(first, line + 1)
                tokens, depth = [], 0
            line += 1
        elif token[0] == "#":
            yield [token], range(line, line + 1)
        else:
            if not tokens:
                first = line
            if token in _OPENING:
                depth += 1
            elif token in _CLOSING:
                depth -= 1
                if tokens[-1:] == [","]:  # a formatter adds and removes these
                    tokens.pop()
            elif token[0] in "\"'":
                token, line = token.replace("'", '"'), line + token.count("\n")
            tokens.append(token)
    if tokens:
        yield tokens, range(first, line + 1)


def _shape(tokens: Sequence[str]) -> Tokens:
    """Attributes, keyword arguments and what is called cannot be renamed, so they stay."""
    shape, depth = [], 0
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""]):
        depth += (token in _OPENING) - (token in _CLOSING)
        is_fixed = before == "." or after == "(" or (after == "=" and depth > 0)
        is_name = token.isidentifier() and not keyword.iskeyword(token)
        shape.append(VARIABLE if is_name and not is_fixed else token)
    return tuple(shape)
