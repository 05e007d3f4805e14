"""Let right results take the place of an earlier answer's, while the key stays elsewhere.

A substitute knows only a table of results. It notes each call that the table lacks, so that the
judge can have it worked out and try again.
"""

import builtins
import contextlib
import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from collatelab.core.values import wire
from collatelab.core.values.plain import Opaque, Plain, Raised, Record, freeze, parts_of, thaw

# By exercise, then by `call_key`. None leaves that call to the student's own answer.
Tables = Mapping[str, Mapping[str, tuple[Plain] | None]]
MOST_CALLS = 200


def call_key(arguments: Plain) -> str:
    return hashlib.sha256(wire.encode(arguments)).hexdigest()


def call_reference(reference: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    """A probe. It is here because the process that runs it has this module loaded already."""
    return reference(*args, **kwargs)


def survives_the_trip(value: Plain) -> bool:
    """An instance of a class would arrive as something else."""
    return not any(isinstance(part, Opaque | Record) for part in parts_of(value))


@contextlib.contextmanager
def substituted(
    namespace: dict[str, Any], tables: Tables, never_called: Collection[str], asked: list[Plain]
) -> Iterator[None]:
    own = {name: namespace[name] for name in tables if name in namespace}
    for name in tables:
        fallback = None if name in never_called else own.get(name)
        namespace[name] = _substitute(name, fallback, tables, asked)
    try:
        yield
    finally:
        for name in tables:
            namespace.pop(name, None)
        namespace.update(own)


def _substitute(name: str, own: Any, tables: Tables, asked: list[Plain]) -> Callable[..., Any]:
    def substitute(*args: Any, **kwargs: Any) -> Any:
        arguments = freeze([list(args), kwargs])
        key = call_key(arguments)
        if key not in tables[name] and len(asked) < MOST_CALLS and survives_the_trip(arguments):
            asked.append([name, arguments])
        if (known := tables[name].get(key)) is None:
            if own is None:
                raise NameError(f"name {name!r} is not defined")
            return own(*args, **kwargs)
        if isinstance(error := known[0], Raised):
            raise getattr(builtins, error.types[0], Exception)(error.message)
        return thaw(known[0])

    return substitute
