"""Which global names a cell binds and uses. The cell is compiled, never run."""

import ast
import dis
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType

# Cell magics that run their body as ordinary code. The lessons' own only decide whether to.
_WRAPPER = re.compile(r"\A(\s*%%(needs|requires|example|time|capture|prun)\b[^\n]*)+")
_DEFINITION = re.compile(r"^\s{0,3}(?:def|class)\s+(\w+)", re.MULTILINE)
UNPARSEABLE = (SyntaxError, ValueError, RecursionError, MemoryError)


@dataclass(frozen=True)
class Statement:
    binds: frozenset[str]
    uses: frozenset[str] = frozenset()
    alters: frozenset[str] = frozenset()  # `table[key] = ...` or `table.update(...)`
    is_import: bool = False
    is_definition: bool = False
    is_block: bool = False  # a loop, say, which may bind a name and then use it


@dataclass(frozen=True)
class Names:
    statements: tuple[Statement, ...]
    parses: bool = True

    @property
    def binds(self) -> frozenset[str]:
        return frozenset().union(*(statement.binds for statement in self.statements))

    @property
    def needs(self) -> frozenset[str]:
        """What the cell uses and does not define."""
        return frozenset().union(*(statement.uses for statement in self.statements)) - self.binds

    def needs_for(self, wanted: set[str], modules: set[str]) -> set[str] | None:
        """What must exist for the cell to get as far as providing `wanted`. None if it does not."""
        needs: set[str] = set()
        bound: set[str] = set()
        enough = None
        for statement in self.statements:
            needs |= statement.uses - bound
            bound |= statement.binds
            if wanted & (statement.binds | (statement.alters - modules)):
                enough = set(needs)
        return enough


def unwrapped(source: str) -> str:
    """Blank out a wrapping cell magic, keeping the line numbers."""
    return _WRAPPER.sub(lambda found: "\n" * found[0].count("\n"), source)


def essence(source: str) -> str:
    """A cell less what editors and exports change: blank lines, comment lines, line ends."""
    lines = (line.rstrip() for line in unwrapped(source).splitlines())
    return "\n".join(line for line in lines if line and not line.lstrip().startswith("#"))


@lru_cache(maxsize=4096)
def names_in(source: str) -> Names:
    source = unwrapped(source)
    try:
        with warnings.catch_warnings(action="ignore"):
            return Names(tuple(map(statement_of, parse_cell(source).body)))
    except UNPARSEABLE:
        return Names((Statement(frozenset(_DEFINITION.findall(source))),), parses=False)


def parse_cell(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError:
        from IPython.core.inputtransformer2 import TransformerManager

        try:
            return ast.parse(TransformerManager().transform_cell(source))
        except Exception as error:  # IPython's tokeniser has errors of its own
            raise SyntaxError from error


def statement_of(node: ast.stmt) -> Statement:
    binds: set[str] = set()
    uses: set[str] = set()
    module = compile(ast.Module([node], []), "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    for code in _code_objects(module):
        for instruction in dis.get_instructions(code):
            operation = instruction.opname
            if operation in ("LOAD_NAME", "LOAD_GLOBAL"):
                uses.add(instruction.argval)
            elif operation == "STORE_GLOBAL" or (operation == "STORE_NAME" and code is module):
                binds.add(instruction.argval)
    defines = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    alters = frozenset() if defines else frozenset(_altered(node))
    is_import = isinstance(node, ast.Import | ast.ImportFrom)
    kinds = is_import, defines, hasattr(node, "body")
    return Statement(frozenset(binds), frozenset(uses), alters, *kinds)


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)


def _altered(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        target: ast.expr | None = None
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            target = node
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            target = node.value.func if isinstance(node.value.func, ast.Attribute) else None
        while isinstance(target, ast.Attribute | ast.Subscript):
            target = target.value
        if isinstance(target, ast.Name):
            yield target.id
