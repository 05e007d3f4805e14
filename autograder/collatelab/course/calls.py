"""The arguments of one case, and ways to make them smaller."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True, eq=False)
class Call:
    """The arguments of one case."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    raises: type[Exception] | None = None
    paste: str = ""
    is_rare: bool = False

    def raising(self, kind: type[Exception] = Exception) -> "Call":
        """The contract says that this call raises."""
        return replace(self, raises=kind)

    def shown_as(self, code: str) -> "Call":
        """Code that reproduces this call, for arguments that have no literal."""
        return replace(self, paste=code)

    def rare(self) -> "Call":
        """Not ordinary data, though its group is: to fail on it alone is a slip."""
        return replace(self, is_rare=True)


def call(*args: Any, **kwargs: Any) -> Call:
    return Call(args, kwargs)


Shrink = Callable[[Call], Iterable[Call]]


def smaller_batches(
    case: Call, shorten: Callable[[Any], Iterable[Any]] = lambda _: ()
) -> Iterator[Call]:
    """Shrink a call whose first argument is a batch: fewer samples, then shorter ones."""
    batch, *others = case.args or [None]
    settings = [*others, *case.kwargs.values()]
    if not isinstance(batch, list) or any(hasattr(other, "__len__") for other in settings):
        return  # another argument may have to keep in step with the batch
    batches = [[batch[i] for i in kept] for kept in _fewer(len(batch))]
    if len(batch) <= 4:
        for i, sample in enumerate(batch):
            batches += [[*batch[:i], shorter, *batch[i + 1 :]] for shorter in shorten(sample)]
    for smaller in batches:
        yield Call((smaller, *others), case.kwargs)


def fewer_rows(*arguments: int | str) -> Shrink:
    """Shrink lists or tensors that keep in step, given by position or keyword."""

    def shrink(case: Call) -> Iterator[Call]:
        given: dict[int | str, Any] = dict([*enumerate(case.args), *case.kwargs.items()])
        rows = {name: given[name] for name in arguments if name in given}
        for kept in _fewer(min(map(len, rows.values()), default=0)):
            cut = given | {name: take_rows(value, kept) for name, value in rows.items()}
            args = tuple(cut[position] for position in range(len(case.args)))
            yield Call(args, {name: cut[name] for name in case.kwargs})

    return shrink


def take_rows(rows: Any, kept: list[int]) -> Any:
    return type(rows)(rows[i] for i in kept) if isinstance(rows, list | tuple) else rows[kept]


def _fewer(count: int) -> list[list[int]]:
    """Each half, and then all but one. Never none at all."""
    every, half = list(range(count)), count // 2
    fewer = [every[:half], every[half:]] if half else []
    return fewer + ([every[:i] + every[i + 1 :] for i in every] if 2 < count <= 8 else [])
