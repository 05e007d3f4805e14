"""Join the set-up of several lessons into one cell."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, takewhile

from collatelab.core.errors import UserError
from collatelab.notebook.names import names_in
from collatelab.notebook.script import parse

_WIDTH = 100


@dataclass(frozen=True)
class _Piece:
    """A statement with the comments above it, or a whole cell that is not plain Python."""

    source: str
    node: ast.stmt | None

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    @property
    def only_defines(self) -> bool:
        if isinstance(self.node, ast.Assign):
            parts = ast.walk(self.node)
            return not any(isinstance(p, ast.Call | ast.Subscript | ast.Attribute) for p in parts)
        return isinstance(self.node, ast.FunctionDef | ast.ClassDef)


@dataclass(frozen=True)
class Setup:
    """What is taken from one lesson."""

    cells: tuple[str, ...]
    users: str  # the contracts and code that it serves
    other_code: tuple[str, ...] = ()  # which binds names beside it


def joined(setups: Mapping[str, Setup]) -> str:
    """Every import, since an answer may use any, and the definitions that are mentioned."""
    imports: list[_Piece] = []
    rest: dict[str, None] = {}
    for setup in setups.values():
        pieces = _needed(setup)
        opening = list(takewhile(lambda piece: piece.is_import, pieces))
        imports += opening
        rest |= dict.fromkeys(piece.source for piece in pieces[len(opening) :])
    return "\n\n\n".join(filter(None, [_import_lines(imports), *rest]))


def refuse_clashes(assignment: str, setups: Mapping[str, Setup]) -> None:
    """One name with two meanings would make a right answer wrong."""
    meanings = {lesson: dict(_meanings(_needed(setup))) for lesson, setup in setups.items()}
    for lesson, setup in setups.items():
        rebound = {name: "" for code in setup.other_code for name in names_in(code).binds}
        for other in (other for other in setups if other != lesson):
            for name, meaning in (rebound | meanings[lesson]).items():
                if meanings[other].get(name, meaning) != meaning:
                    raise UserError(
                        f"{assignment} picks from {lesson} and {other}, in which {name} means "
                        "different things. Rename it in a lesson of your own, or set them apart."
                    )


@lru_cache(maxsize=64)
def _needed(setup: Setup) -> list[_Piece]:
    pieces = [piece for cell in setup.cells for piece in _pieces(cell)]
    kept, size = {piece for piece in pieces if not piece.only_defines}, -1
    while size != len(kept):
        size = len(kept)
        words = set(re.findall(r"\w+", "\n".join([setup.users, *(p.source for p in kept)])))
        kept |= {piece for piece in pieces if names_in(piece.source).binds & words}
    return [piece for piece in pieces if piece in kept]


def _pieces(cell: str) -> Iterator[_Piece]:
    tree, lines, start = parse(cell), cell.split("\n"), 0
    if tree is None or any(a.end_lineno == b.lineno for a, b in zip(tree.body, tree.body[1:])):
        yield _Piece(cell, None)
        return
    for node in tree.body:
        yield _Piece("\n".join(lines[start : node.end_lineno]).strip("\n"), node)
        start = node.end_lineno or start


def _meanings(pieces: Sequence[_Piece]) -> Iterator[tuple[str, str]]:
    for piece in pieces:
        if isinstance(piece.node, ast.Import):
            for alias in piece.node.names:
                top = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (top, top)
        elif isinstance(piece.node, ast.ImportFrom):
            for alias in piece.node.names:
                yield alias.asname or alias.name, f"{piece.node.module}.{alias.name}"
        else:
            code = ast.dump(piece.node) if piece.node else piece.source
            yield from ((name, code) for name in names_in(piece.source).binds)


def _import_lines(imports: Iterable[_Piece]) -> str:
    """Each name once, in the usual order: the standard library, other packages, then ours."""
    found: dict[tuple[int, bool, str], set[str]] = {}
    for node in (piece.node for piece in imports):
        if isinstance(node, ast.Import):
            found |= {(_rank(each.name), False, ast.unparse(each)): set() for each in node.names}
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            for name in map(ast.unparse, node.names):
                # `import *` cannot share a line with other names.
                key = _rank(module), True, f"{module} " if name == "*" else module
                found.setdefault(key, set()).add(name)
    order = sorted(found, key=lambda key: (*key[:2], key[2].lower(), key[2]))
    return "\n\n".join(
        "\n".join(_import_line(key[2].strip(), sorted(found[key])) for key in group)
        for _, group in groupby(order, key=lambda key: key[0])
    )


def _rank(module: str) -> int:
    top = re.split(r"\W", module)[0]
    if top in sys.stdlib_module_names:
        return int(top != "__future__")
    return 3 if top == "collatelab" else 2


def _import_line(module: str, names: Sequence[str]) -> str:
    line = f"from {module} import {', '.join(names)}" if names else f"import {module}"
    if len(line) <= _WIDTH or not names:
        return line
    return f"from {module} import (\n" + "".join(f"    {name},\n" for name in names) + ")"
