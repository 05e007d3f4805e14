"""Where: the line that raised the error, or that made the wrong value."""

import ast
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from collatelab.core.result import CodeLine
from collatelab.core.values.compare import Difference, first_difference
from collatelab.core.values.plain import SCALARS, Array, Plain, Raised, parts_of
from collatelab.judge.trace import Step, Trace
from collatelab.runtime.tracing import RETURNED

_MOST_HOPS, _MOST_GATHERINGS = 12, 3
_WRONG_VALUE = "gives the wrong value"


def raised_at(trace: Trace, error: Raised) -> tuple[CodeLine, str] | None:
    """The line, and the built-in function that raised there, if one did."""
    for number, seen, function in reversed(trace.errors):
        if (seen.types, seen.message) == (error.types, error.message):
            line = trace.code_line(number, f"raises {error.types[0]}")
            return (line, function) if line else None
    return None


def made_at(trace: Trace, fault: Difference) -> CodeLine | None:
    """Follow the wrong value back from its `return`, for as long as lines only hand it on."""
    if not trace.is_whole:
        return None
    wrong = _Wrong(fault.want, fault.got, fault.index)
    returns = [n for n, step in enumerate(trace.steps) if step.name == RETURNED]
    ends = [n for n in returns if wrong.is_in(trace.steps[n].value)]
    if not ends and fault.index and isinstance(fault.got, list | tuple):  # a probe made the list
        wrong = _Wrong(fault.want[fault.index[0]], fault.got[fault.index[0]], ())
        ends = [n for n in returns if wrong.is_in(trace.steps[n].value)]
    if not ends:
        return None
    # A helper's result is handed on by its caller, but a number may recur by chance.
    time = ends[-1] if type(wrong.got) in SCALARS else ends[0]
    step = trace.steps[time]
    statement = trace.statement_at(step.line)
    if statement is None:
        return None
    if step.value is None and not isinstance(statement, ast.Return):
        return trace.code_line(statement.lineno, "is the last to run, and no `return` follows")
    if isinstance(fault.want, Raised):
        return trace.code_line(statement.lineno, "returns, where an error should have been raised")
    node, names = _part_that_holds(statement, step.value, wrong)
    # A list, or an input, may be just what an earlier line should hold. Returning it is wrong.
    is_final = type(wrong.want) is not type(wrong.got) or any(
        wrong.is_in(each.value) for each in trace.steps if not each.line
    )
    for _ in range(0 if is_final else _MOST_HOPS):
        origin = _origin(trace, step.call, time, names, wrong)
        if origin is None or (statement := trace.statement_at(trace.steps[origin].line)) is None:
            break
        time, step = origin, trace.steps[origin]
        node, names = _part_that_holds(statement, step.value, wrong)
    return trace.code_line(node.lineno, _WRONG_VALUE)


def judged_at(trace: Trace, parts: Sequence[Plain]) -> CodeLine | None:
    """A property gives no expected value, so this claims only that the line made what it read."""
    for part in parts:
        # A probe gathers batches into passes, and passes into a list.
        for _ in range(_MOST_GATHERINGS):
            if type(part) is not bool and (line := made_at(trace, Difference("", part, part))):
                is_value = line.remark == _WRONG_VALUE
                return (
                    replace(line, remark="makes the value that was checked") if is_value else line
                )
            if not (isinstance(part, list) and part and type(part[-1]) not in SCALARS):
                break
            part = part[-1]
    return None


@dataclass
class _Wrong:
    want: Plain
    got: Plain
    index: tuple[int, ...]

    @cached_property
    def numbers(self) -> tuple[Counter[object], Counter[object]]:
        return _numbers(self.want), _numbers(self.got)

    def is_in(self, value: Plain) -> bool:
        return any(first_difference(self.got, part) is None for part in parts_of(value))

    def is_assembled_from(self, value: Plain) -> bool:
        """The same wrong numbers are there already, so stacking or joining them is not at fault."""
        if isinstance(value, Array) and value.dtype != getattr(self.got, "dtype", value.dtype):
            return False
        wanted, found = self.numbers
        return wanted != found and found.total() > 1 and _numbers(value) == found

    def has_begun_in(self, value: Plain) -> bool:
        """Whether a value that is still being built has the fault already."""
        want, got = self.want, self.got
        if not self.is_in(value) and isinstance(value, list) and self.numbers[1] - self.numbers[0]:
            return bool(_numbers(value) - self.numbers[0])
        if not (isinstance(want, Array) and isinstance(got, Array)):
            return self.is_in(value) or self.is_assembled_from(value)
        form = got.kind, got.values.shape
        for part in parts_of(value):
            if isinstance(part, Array) and (part.kind, part.values.shape) == form:
                if not self.index:  # it is the shape or the dtype that is wrong
                    is_shape = want.values.shape != got.values.shape
                    if is_shape or part.dtype == got.dtype:
                        return True
                elif str(part.values[self.index]) == str(got.values[self.index]):
                    return True
        return self.is_assembled_from(value)


def _origin(trace: Trace, call: int, time: int, names: set[str], wrong: _Wrong) -> int | None:
    """The step at which one of the variables that a line reads came by the fault."""
    histories: dict[str, list[int]] = {}
    for position, step in enumerate(trace.steps[:time]):
        if step.name in names and _is_in_scope(step, call):
            histories.setdefault(step.name, []).append(position)
    origins = []
    for history in histories.values():
        last = trace.steps[history[-1]].value
        if wrong.is_in(last) or wrong.is_assembled_from(last):
            while len(history) > 1 and wrong.has_begun_in(trace.steps[history[-2]].value):
                history.pop()
            origins.append(history[-1])
    return min((n for n in origins if trace.steps[n].line), default=None)


def _is_in_scope(step: Step, call: int) -> bool:
    return step.call == call or step.name.startswith("self.")


def _part_that_holds(
    statement: ast.stmt, value: Plain, wrong: _Wrong
) -> tuple[ast.stmt | ast.expr, set[str]]:
    """The item of a literal tuple or dict that gave the wrong value, and the names to follow."""
    node = getattr(statement, "value", None)
    node = node.value if isinstance(node, ast.Yield) else node
    found: ast.stmt | ast.expr = statement
    while isinstance(node, ast.Dict | ast.Tuple) and isinstance(value, dict | tuple):
        nodes = node.values if isinstance(node, ast.Dict) else node.elts
        items = list(value.values() if isinstance(value, dict) else value)
        holding = [pair for pair in zip(nodes, items) if wrong.is_in(pair[1])]
        if len(nodes) == len(items) and len({ast.dump(each) for each, _ in holding}) > 1:
            return found, set()  # a right field has the same value, and may be the one followed
        if len(nodes) != len(items) or len(holding) != 1:
            break
        [(node, value)] = holding
        found = node
    return found, _names(found)


def _names(node: ast.AST) -> set[str]:
    if isinstance(node, ast.For | ast.While | ast.If | ast.With):
        return set()
    return {
        ast.unparse(part) if isinstance(part, ast.Attribute) else part.id
        for part in ast.walk(node)
        if isinstance(part, ast.Name)
        or (isinstance(part, ast.Attribute) and getattr(part.value, "id", "") == "self")
    }


def _numbers(value: Plain) -> Counter[object]:
    found: Counter[object] = Counter()
    for part in parts_of(value):
        if isinstance(part, Array):
            found.update(map(_rounded, part.values.ravel().tolist()))
        elif type(part) in (bool, int, float):
            found[_rounded(part)] += 1
    return found


def _rounded(number: complex) -> object:
    """So that a float equals itself after a trip through float32, and NaN equals NaN."""
    return f"{number:.6g}" if abs(number) < 2**24 or number != number else number
