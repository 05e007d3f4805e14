"""A .py file as cells, so that one broken function costs only itself."""

import ast
import re
import warnings
from collections.abc import Iterator

from collatelab.notebook import limits
from collatelab.notebook.limits import Refused
from collatelab.notebook.model import Cell

# jupytext, VS Code and Spyder; then nbconvert. "# %%time" is a magic, not a marker.
_MARKER = re.compile(r"^(# ?%%(?:[ \t].*)?|# In ?\[[ \d*]*\]:?[ \t]*)$", re.MULTILINE)
_STATEMENT = re.compile(r'(?!(?:else|elif|except|finally|return|yield)\b)(?:[^\W\d]|[%!@]|""")')
_COLAB_MAGIC = "# Commented out IPython magic to ensure Python compatibility."
_COLAB_CELL = re.compile(rf"^{re.escape(_COLAB_MAGIC)}\n(# %%\w.*\n?(?:#.*\n?)*)", re.MULTILINE)
# How many lines at the margin a string or a bracket may span before it counts as left open.
_REACH = 200


def script_cells(text: str) -> list[Cell]:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") > 20 * limits.CELLS:
        raise Refused(f"It has more than {20 * limits.CELLS:,} lines.")
    preamble, *marked = _MARKER.split(text)
    cells = list(_unmarked(preamble))
    for marker, body in zip(marked[0::2], marked[1::2]):
        cells += _marked(marker, body)
    cells = [cell for cell in cells if cell.source.strip()]
    if len(cells) > limits.CELLS:
        raise Refused(f"It has {len(cells):,} statements, and the limit is {limits.CELLS:,}.")
    return cells


def parse(source: str) -> ast.Module | None:
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(source)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def _marked(marker: str, body: str) -> Iterator[Cell]:
    found = re.search(r'"grade_id": *"([^"]+)"', marker)
    name = found[1] if found else ""
    body = body.strip("\n")
    if re.search(r"\[(markdown|md|raw)\]", marker) and _only_comments(body):
        yield Cell(_uncomment(body), False, name)
        return
    # nbconvert writes the next Markdown cells as comments, two blank lines below the code.
    paragraphs = body.split("\n\n\n")
    prose = []
    while "%%" not in marker and paragraphs[1:] and _only_comments(paragraphs[-1]):
        prose.append(paragraphs.pop())
    yield Cell("\n\n\n".join(paragraphs).strip("\n"), True, name)
    yield Cell(_uncomment("\n\n".join(reversed(prose))), False)


def _unmarked(text: str) -> Iterator[Cell]:
    # Colab comments out the whole of a cell that starts with a magic such as %%time.
    for index, piece in enumerate(_COLAB_CELL.split(text)):
        if index % 2:
            yield Cell(_uncomment(piece).strip("\n"))
        else:
            yield from _statements(piece)


def _statements(text: str) -> Iterator[Cell]:
    if tree := parse(text):
        yield from _sound(text, tree)
        return
    pieces = _pieces(text)
    if len(pieces) > limits.CELLS:
        raise Refused(f"It has more than {limits.CELLS:,} statements.")
    openings = [_openings(piece) for piece in pieces]
    # Joining pieces parses some text again, and this keeps a hostile file from making that slow.
    start, spare = 0, 3 * len(text) + 100_000
    has_open_string = sum(quotes for quotes, _ in openings) % 2
    while start < len(pieces):
        # A docstring left open would otherwise swallow the functions below it.
        is_culprit = has_open_string and pieces[start].startswith(("def ", "class ", "@"))
        reach = 1 if (is_culprit and openings[start][0] % 2) or spare <= 0 else _REACH
        end = start + _span(openings[start : start + reach])
        joined = "\n".join(pieces[start:end])
        spare -= len(joined)
        if tree := parse(pieces[start]):
            yield from _sound(pieces[start], tree)
        elif end > start + 1 and (tree := parse(joined)):
            yield from _sound(joined, tree)
            start = end - 1
        else:
            yield Cell(pieces[start].strip("\n"))
        start += 1


def _sound(text: str, tree: ast.Module) -> Iterator[Cell]:
    """Each statement with the comments above it. Statements that share a line stay together."""
    lines, start = text.split("\n"), 0
    if not tree.body:
        yield Cell(text.strip("\n"), is_code=False)
    for node, following in zip(tree.body, [*tree.body[1:], None]):
        if following is not None and following.lineno == node.end_lineno:
            continue
        end = node.end_lineno if following and node.end_lineno else len(lines)
        is_prose = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        yield Cell("\n".join(lines[start:end]).strip("\n"), not is_prose or node.col_offset > 0)
        start = end


def _pieces(text: str) -> list[str]:
    """Split before each line at the margin that could open a statement."""
    pieces: list[list[str]] = [[]]
    decorated = False
    for line in text.split("\n"):
        if _STATEMENT.match(line):
            if not decorated:
                pieces.append([])
            decorated = line.startswith("@")
        pieces[-1].append(line)
    return ["\n".join(piece) for piece in pieces]


def _openings(piece: str) -> tuple[int, int]:
    """Roughly: the triple quotes in a piece, and the brackets that it leaves open."""
    brackets = sum(map(piece.count, "([{")) - sum(map(piece.count, ")]}"))
    return piece.count('"""') + piece.count("'''"), brackets


def _span(openings: list[tuple[int, int]]) -> int:
    """How many pieces it takes to close what the first one opens; 1 if nothing does."""
    quotes = brackets = 0
    for count, (more_quotes, more_brackets) in enumerate(openings, 1):
        quotes, brackets = quotes + more_quotes, brackets + more_brackets
        if quotes % 2 == 0 and (brackets <= 0 or openings[0][0] % 2):
            return count
    return 1


def _only_comments(text: str) -> bool:
    return all(line.startswith("#") or not line.strip() for line in text.split("\n"))


def _uncomment(text: str) -> str:
    return re.sub(r"^# ?", "", text, flags=re.MULTILINE)
