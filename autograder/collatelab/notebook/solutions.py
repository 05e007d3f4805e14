"""Take solutions out of a cell's source, line for line as nbgrader does."""

import ast
import re

_BEGIN, _END = "BEGIN SOLUTION", "END SOLUTION"
CODE_STUB = "# YOUR CODE HERE\nraise NotImplementedError()"
TEXT_STUB = "YOUR ANSWER HERE"


def starter(source: str, stub: str = CODE_STUB) -> str:
    """A cell as the learner receives it. A solution that is never ended takes the rest with it."""
    kept, is_inside = [], False
    for line in source.split("\n"):
        if _BEGIN in line:
            indent = line[: len(line) - len(line.lstrip())]
            kept += [indent + stub_line for stub_line in stub.split("\n")]
            is_inside = True
        elif _END in line:
            is_inside = False
        elif not is_inside:
            kept.append(line)
    return "\n".join(kept)


def has_solution(source: str) -> bool:
    return _BEGIN in source


def markers_pair_up(source: str) -> bool:
    markers = re.findall(f"{_BEGIN}|{_END}", source)
    return markers == [_BEGIN, _END] * (len(markers) // 2)


def without_markers(source: str) -> str:
    return "\n".join(line for line in source.splitlines() if not (_BEGIN in line or _END in line))


def without_guesses(source: str) -> str:
    """Turn `predict("ints", torch.int64)` into `predict("ints", ...)`."""
    if not re.search(r"^predict\(", source, re.MULTILINE):
        return source
    lines = source.splitlines()
    without_magics = re.sub(r"(?m)^[%!].*", "", source)
    for statement in reversed(ast.parse(without_magics).body):
        match statement:
            case ast.Expr(ast.Call(ast.Name("predict"), [ast.Constant(name), *_])):
                lines[statement.lineno - 1 : statement.end_lineno] = [f'predict("{name!s}", ...)']
    return "\n".join(lines)
