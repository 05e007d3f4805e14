"""What each statement of a cell may do to an answer. The reading errs towards "anything"."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from collatelab.notebook.names import UNPARSEABLE, parse_cell, statement_of, unwrapped
from collatelab.runtime.other_machine import mentions_gpu
from collatelab.runtime.shell import IGNORED_CELL_MAGICS, IGNORED_LINE_MAGICS

_CONDITIONAL = re.compile(r"\s*%%(needs|requires)\b")
_TIMERS = {"time", "timeit", "prun"}
_TIMER_OPTIONS = re.compile(r"\A(\s*-[a-z]\s*\d*\b)*\s*")
# These change no variable and no file.
_HARMLESS_MAGICS = {
    *IGNORED_LINE_MAGICS,
    *IGNORED_CELL_MAGICS,
    *("autoreload", "config", "history", "html", "latex", "load_ext", "ls", "lsmagic"),
    *("markdown", "pinfo", "pinfo2", "pwd", "reload_ext", "who", "whos", "xmode"),
}
# Through these, code can change what it does not name.
_BACK_DOORS = {"exec", "eval", "globals", "locals", "setattr", "delattr", "__import__"}
_BACK_DOORS |= {"builtins", "__builtins__", "__main__", "importlib", "runpy"}
# The judge resets these before each call. Any other `set_...` may change how a library behaves.
_RESET_SETTINGS = {"set_default_dtype", "set_grad_enabled", "set_num_threads", "set_printoptions"}
_STATELESS_DECORATORS = {
    *("abstractmethod", "classmethod", "dataclass", "inference_mode", "no_grad", "overload"),
    *("property", "setter", "staticmethod"),
}
_FIXED_PARTS = (
    *(ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Tuple, ast.UnaryOp, ast.BinOp),
    *(ast.expr_context, ast.unaryop, ast.operator),
)


@dataclass(frozen=True)
class Effect:
    text: str  # the statement, laid out in one way
    binds: frozenset[str]  # or deletes
    uses: frozenset[str]
    alters: frozenset[str]  # by a method's call, or as `writes_into` does
    writes_into: frozenset[str]  # `name.x = ...` or `name[x] = ...`, even inside a function
    configures: frozenset[str]  # `name.set_x(...)`
    imports: frozenset[str]  # top-level packages, even inside a function
    is_import: bool
    is_definition: bool  # `def`, `class` or an import
    # It gives the same value wherever it runs, and no call can change that value.
    is_fixed: bool
    is_unreadable: bool  # it may do anything to any variable
    captures_output: bool  # `files = !ls`
    uses_gpu: bool


@lru_cache(maxsize=4096)
def effects_in(source: str) -> tuple[Effect, ...]:
    """One for each statement, in order. A cell that does not parse runs none."""
    try:
        with warnings.catch_warnings(action="ignore"):
            effects = tuple(map(_effect, parse_cell(unwrapped(source)).body))
    except UNPARSEABLE:
        return ()
    if _CONDITIONAL.match(source):
        return tuple(replace(effect, is_fixed=False) for effect in effects)
    return effects


def _effect(statement: ast.stmt) -> Effect:
    timed = [inner for node in ast.walk(statement) for inner in _timed(node)]
    names = [statement_of(each) for each in (statement, *timed)]
    nodes = [node for each in (statement, *timed) for node in ast.walk(each)]
    uses = frozenset().union(*(each.uses for each in names))
    deleted = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Del)}
    is_def = isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    binds = frozenset().union(*(each.binds for each in names), () if is_def else deleted)
    written = {
        _root(node)
        for node in nodes
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
    }
    called = [n.func for n in nodes if isinstance(n, ast.Call)]
    methods = [each for each in called if isinstance(each, ast.Attribute)]
    settings = [m for m in methods if m.attr.startswith("set_") and m.attr not in _RESET_SETTINGS]
    # A class that writes into itself, or a function that declares a global, keeps state.
    keeps_state = bool(written & {"cls", "type"}) or any(isinstance(n, ast.Global) for n in nodes)
    text = ast.unparse(statement)
    return Effect(
        text=text,
        binds=binds,
        uses=uses,
        alters=frozenset().union(*(each.alters for each in names), written & uses),
        writes_into=uses & written,
        configures=uses & set(map(_root, settings)),
        imports=frozenset(name.partition(".")[0] for node in nodes for name in _imported(node)),
        is_import=names[0].is_import,
        is_definition=is_def or names[0].is_import,
        is_fixed=_is_fixed(statement) and not keeps_state,
        is_unreadable=bool(uses & _BACK_DOORS) or _has_unread_parts(nodes),
        captures_output=any(method.attr == "getoutput" for method in methods),
        uses_gpu=mentions_gpu(text),
    )


def _magic(node: ast.AST) -> tuple[str, str] | None:
    """The name and the code of a magic, as IPython rewrites it."""
    match node:
        case ast.Call(
            ast.Attribute(attr="run_line_magic" | "run_cell_magic"),
            [ast.Constant(str(name)), *_, ast.Constant(str(code))],
        ):
            return name, code
    return None


def _timed(node: ast.AST) -> list[ast.stmt]:
    name, code = _magic(node) or ("", "")
    try:
        return ast.parse(_TIMER_OPTIONS.sub("", code)).body if name in _TIMERS else []
    except SyntaxError:
        return []


def _has_unread_parts(nodes: list[ast.AST]) -> bool:
    shells = sum(isinstance(node, ast.Name) and node.id == "get_ipython" for node in nodes)
    for node in nodes:
        if magic := _magic(node):
            shells -= magic[0] in _HARMLESS_MAGICS or bool(_timed(node))
        match node:
            case ast.Attribute(ast.Call(ast.Name("get_ipython")), "system" | "getoutput"):
                shells -= 1
            case ast.alias("*") | ast.Call(ast.Name("vars"), []):
                return True
            case ast.Attribute(attr="__globals__") | ast.Attribute(ast.Name("sys"), "modules"):
                return True
    return shells > 0


def _imported(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield node.module or "."


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def _is_fixed(statement: ast.stmt) -> bool:
    match statement:
        case ast.Import() | ast.ImportFrom() | ast.Pass() | ast.Expr(ast.Constant()):
            return True
        case ast.FunctionDef(args=args, decorator_list=decorators):
            return _are_fixed(*args.defaults, *args.kw_defaults) and _keep_no_state(decorators)
        case ast.ClassDef(bases=bases, keywords=[], body=body, decorator_list=decorators):
            return _are_fixed(*bases) and _keep_no_state(decorators) and all(map(_is_fixed, body))
        case ast.Assign(targets, ast.Lambda(args)):
            return _are_fixed(*targets, *args.defaults, *args.kw_defaults)
        case ast.Assign(targets, value):
            return _are_fixed(*targets, value)
        case ast.AnnAssign(target, value=value):
            return _are_fixed(target, value)
    return False


def _are_fixed(*values: ast.expr | None) -> bool:
    parts = (part for value in values if value for part in ast.walk(value))
    return all(isinstance(part, _FIXED_PARTS) for part in parts)


def _keep_no_state(decorators: list[ast.expr]) -> bool:
    names = (ast.unparse(each).partition("(")[0].rpartition(".")[2] for each in decorators)
    return _STATELESS_DECORATORS.issuperset(names)
