"""The learner's variables: which ones an answer can reach, and putting them back."""

import contextlib
import functools
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any


def reachable(answer: object, namespace: dict[str, Any]) -> dict[str, Any]:
    """The variables that `answer` mentions, directly or through the learner's other code."""
    return {name: namespace[name] for name in mentioned(answer, namespace) & namespace.keys()}


def mentioned(answer: object, namespace: dict[str, Any]) -> set[str]:
    """Their names, with those that are not defined."""
    return _walk(answer, namespace)[0]


@contextlib.contextmanager
def variables_restored(answer: object, namespace: dict[str, Any]) -> Iterator[None]:
    """Undo rebinding, and changes to the lists, dicts and sets that `answer` can reach."""
    bindings = dict(namespace)
    contents = [
        (value, value.copy())
        for value in _walk(answer, namespace)[1]
        if isinstance(value, list | dict | set) and value is not namespace
    ]
    try:
        yield
    finally:
        for name in namespace.keys() - bindings.keys():
            del namespace[name]
        namespace.update(bindings)
        for container, before in contents:
            container.clear()
            (container.extend if isinstance(container, list) else container.update)(before)


def _walk(answer: object, namespace: dict[str, Any]) -> tuple[set[str], list[Any]]:
    names: set[str] = set()
    seen: dict[int, Any] = {}
    waiting = [answer]
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, FunctionType) and value.__globals__ is namespace:
            own = {name for name in _names(value.__code__) if not name.startswith("__")}
            names |= own
            waiting += [namespace[name] for name in own & namespace.keys()]
            waiting += [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        waiting += _parts(value, namespace.get("__name__"))
    return names, list(seen.values())


def _parts(value: Any, module: object) -> list[Any]:
    if isinstance(value, FunctionType):  # a decorated answer is in its wrapper's closure
        parts = []
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # an empty cell
                if callable(cell.cell_contents):
                    parts.append(cell.cell_contents)
        return parts
    if isinstance(value, functools.partial):
        return [value.func]
    if isinstance(value, MethodType | staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, type):
        return [*vars(value).values(), *value.__bases__] if value.__module__ == module else []
    return [type(value)]


def _names(code: CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)
