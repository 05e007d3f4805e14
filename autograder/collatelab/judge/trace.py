"""A traced call, read from the plain data that the answer's process sent."""

import ast
import warnings
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from collatelab.core.result import CodeLine
from collatelab.core.values.plain import Array, Opaque, Plain, Raised, parts_of
from collatelab.core.values.text import clip, describe, source
from collatelab.judge.cases import Case
from collatelab.judge.outcomes import Runner
from collatelab.runtime.observe import Request
from collatelab.runtime.tracing import RETURNED

_MOST_STEPS = 4000
_MOST_LISTED = 120
_VALUES_SHOWN = 3


@dataclass(frozen=True, eq=False)
class Step:
    call: int
    line: int  # 0 for a parameter
    name: str
    value: Plain


@dataclass(frozen=True)
class Trace:
    source: str
    functions: list[int]
    steps: list[Step]
    errors: list[tuple[int, Raised, str]]
    changed_inputs: int
    is_whole: bool

    @cached_property
    def lines(self) -> list[str]:
        return self.source.split("\n")

    @cached_property
    def statements(self) -> list[ast.stmt]:
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(self.source)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return []
        return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]

    def statement_at(self, line: int) -> ast.stmt | None:
        around = [s for s in self.statements if s.lineno <= line <= (s.end_lineno or 0)]
        return max(around, key=lambda statement: statement.lineno, default=None)

    def code_line(self, number: int, remark: str) -> CodeLine | None:
        if not 0 < number <= len(self.lines):
            return None
        return CodeLine(number, clip(self.lines[number - 1].strip(), 200), remark)

    def listing(self) -> tuple[CodeLine, ...]:
        """The functions that ran, each line with the values that it made."""
        made: dict[int, dict[str, list[Plain]]] = defaultdict(lambda: defaultdict(list))
        for step in self.steps:
            if step.line and not isinstance(step.value, Opaque):
                statement = self.statement_at(step.line)
                made[statement.lineno if statement else step.line][step.name].append(step.value)
        numbers = {
            number
            for node in self.statements
            if isinstance(node, ast.FunctionDef)
            and (node.decorator_list[0] if node.decorator_list else node).lineno in self.functions
            for number in range(node.lineno, (node.end_lineno or 0) + 1)
        }
        return tuple(
            CodeLine(
                n, clip(self.lines[n - 1], 200), clip("; ".join(map(_remark, made[n].items())), 240)
            )
            for n in sorted(numbers)[:_MOST_LISTED]
            if n <= len(self.lines)
        )


def trace_of(case: Case, runner: Runner) -> Trace | None:
    """None if the answer has no source to show, or its process sent something else."""
    [seen] = runner(Request((case.trial,), trace=True))
    match seen.trace:
        case {
            "source": str(text),
            "functions": list(functions),
            "steps": list(steps),
            "errors": list(errors),
            "changed_inputs": int(changed),
            "is_whole": bool(is_whole),
        } if text:
            kept = [Step(*s) for s in steps[:_MOST_STEPS] if _has_types(s, int, int, str, object)]
            raising = [tuple(e) for e in errors if _has_types(e, int, Raised, str)]
            firsts = [line for line in functions if isinstance(line, int)]
            return Trace(text, firsts, kept, raising, changed, is_whole and len(kept) == len(steps))
    return None


def _has_types(items: Plain, *types: type) -> bool:
    is_row = isinstance(items, list) and len(items) == len(types)
    return is_row and all(map(isinstance, items, types))


def _remark(made: tuple[str, list[Plain]]) -> str:
    name, values = made
    if isinstance(values[-1], Array | list | dict) and name != RETURNED and len(values) > 1:
        return f"{name} = {_brief(values[-1])}, in the end"
    shown = ", then ".join(map(_brief, values[:_VALUES_SHOWN]))
    more = ", ..." if len(values) > _VALUES_SHOWN else ""
    return f"{'returns' if name == RETURNED else f'{name} ='} {shown}{more}"


def _brief(value: Plain) -> str:
    is_large = any(isinstance(p, Array) and p.values.size > 24 for p in parts_of(value))
    return describe(value) if is_large else clip(source(value).replace("torch.", ""), 90)
