"""What can be special about any call, and how to take each such thing out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from collatelab.core.values.text import source
from collatelab.course.exercise import Feature, Named
from collatelab.judge.cases import Case

_EXACT_IN_FLOAT32 = 2**24
_SIZED = (list, tuple, str, Tensor)
_WHOLE = object()  # in place of a key: the sample itself


def features_of(case: Case, cases: Sequence[Case]) -> Iterator[Feature]:
    """The exercise's own first. A feature may raise on arguments of another kind."""
    yield from case.exercise.features
    settings = [name for name, value in case.arguments.items() if type(value) in (int, float)]
    for name, value in case.arguments.items():
        if isinstance(value, list) and value:
            yield from _of_samples(name, value[0])
        if isinstance(value, list | Tensor):
            yield from _of_count(name, "row" if isinstance(value, Tensor) else "item")
        if isinstance(value, list | tuple | dict | Tensor):
            yield from _of_tensors(name)
            yield from _of_numbers(name, settings)
        else:
            yield from _of_setting(name, value, [each.arguments.get(name) for each in cases])
        if name in case.defaults:
            default = case.defaults[name]
            words = f"`{name}` is given, and is not {source(default)}"
            yield _on(
                name, words, lambda v, d=default: source(v) != source(d), lambda _, d=default: [d]
            )


def _on(
    name: str, words: str, holds: Callable[..., Any], without: Callable[..., list[Any]]
) -> Feature:
    """A feature of one argument."""

    def changes(given: Named) -> list[Named]:
        return [{name: value} for value in without(given[name])]

    return Feature(words, lambda given: bool(holds(given[name])), changes)


def _of_setting(name: str, value: Any, tested: list[Any]) -> Iterator[Feature]:
    """The contract is known to allow a 0 or a 1 only if the tests hold one."""
    allowed = {each for each in tested if type(each) is int}
    if isinstance(value, bool):
        yield _on(name, f"`{name}` is {value}", lambda v: v is value, lambda _: [not value])
    elif isinstance(value, int):
        yield _on(name, f"`{name}` is negative", lambda v: v < 0, lambda v: [-v - 1])
        yield _on(name, f"`{name}` is 0", lambda v: v == 0, lambda _: [1])
        yield _on(name, f"`{name}` is 1", lambda v: v == 1, lambda _: [2])
        if 0 in allowed:
            yield _on(name, f"`{name}` is not 0", lambda v: v != 0, lambda _: [0])
        if 1 in allowed:
            yield _on(name, f"`{name}` is above 1", lambda v: v > 1, lambda _: [1])


def _of_count(name: str, noun: str) -> Iterator[Feature]:
    def twice(rows: Any) -> list[Any]:
        return [torch.cat([rows, rows]) if isinstance(rows, Tensor) else rows * 2]

    def slices(size: int) -> Callable[[Any], list[Any]]:
        return lambda rows: [rows[i : i + size] for i in range(len(rows) - size + 1)][:8]

    yield _on(name, f"`{name}` has a single {noun}", lambda v: len(v) == 1, twice)
    yield _on(name, f"`{name}` has three {noun}s or more", lambda v: len(v) > 2, slices(2))
    yield _on(name, f"`{name}` has more than one {noun}", lambda v: len(v) > 1, slices(1))
    if noun == "row":
        ones = lambda v: [v.new_ones(2, *v.shape[1:])]  # noqa: E731
        yield _on(name, f"`{name}` has no rows", lambda v: len(v) == 0, ones)


def _of_samples(name: str, sample: Any) -> Iterator[Feature]:
    if type(sample) not in (dict, tuple):
        yield from _of_part(name, f"an item of `{name}`", f"the items of `{name}`", _WHOLE)
    yield _having(name, f"an item of `{name}` is None", lambda sample: sample is None)
    yield _having(name, f"an item of `{name}` is an empty dict", _is_empty_dict)
    positions = range(len(sample)) if type(sample) is tuple else ()
    for key in sample if isinstance(sample, dict) else positions:
        part = f"`[{source(key)}]`"
        one, every = f"a sample's {part}", f"the samples' {part}"
        yield from _of_part(name, one, every, key)


def _is_empty_dict(value: Any) -> bool:
    return isinstance(value, dict) and not value


def _having(name: str, words: str, test: Callable[[Any], bool]) -> Feature:
    """Samples that pass `test` give way to one that does not, so that the count stays."""

    def without(batch: list[Any]) -> list[Any]:
        kept = [sample for sample in batch if not test(sample)]
        return [[kept[0] if test(sample) else sample for sample in batch]]

    return _on(name, words, lambda batch: any(map(test, batch)), without)


def _of_part(name: str, one: str, every: str, key: Any) -> Iterator[Feature]:
    def part(sample: Any) -> Any:
        return sample if key is _WHOLE else sample[key]

    def size(sample: Any) -> tuple[int, ...]:
        value = part(sample)
        if not isinstance(value, _SIZED):
            raise TypeError
        return tuple(value.shape) if isinstance(value, Tensor) else (len(value),)

    def is_tied(batch: list[Any]) -> bool:
        return len(set(map(size, batch))) < len(batch)

    def untied(batch: list[Any]) -> list[Any]:
        """Dropping a sample would take its other traits with it, so it is made longer."""
        changed: list[Any] = []
        for sample in batch:
            for _ in changed:
                if size(sample) in map(size, changed):
                    sample = _with_part(sample, key, _one_longer(part(sample)))
            changed.append(sample)
        return [changed]

    def longer(batch: list[Any]) -> list[Any]:
        """The sizes still differ as they did."""
        return [_with_part(sample, key, _one_longer(part(sample))) for sample in batch]

    def is_unsorted(batch: list[Any]) -> bool:
        return list(map(size, batch)) != sorted(map(size, batch), reverse=True)

    def longest_first(batch: list[Any]) -> list[Any]:
        return [sorted(batch, key=size, reverse=True)]

    yield _having(name, f"{one} is None", lambda sample: part(sample) is None)
    yield _having(name, f"{one} is empty", lambda sample: 0 in size(sample))
    short = _having(name, f"{one} has length 1", lambda sample: size(sample)[0] == 1)
    yield replace(short, without=lambda given: [*short.without(given), {name: longer(given[name])}])
    yield _on(name, f"two of {every} have one size", is_tied, untied)
    yield _on(name, f"{every} do not come longest first", is_unsorted, longest_first)
    yield _on(
        name,
        f"{every} differ in size",
        lambda batch: len(set(map(size, batch))) > 1,
        lambda batch: [[sample] * len(batch) for sample in batch[:8]],
    )


def _one_longer(value: Any) -> Any:
    return torch.cat([value, value[-1:]]) if isinstance(value, Tensor) else value + value[-1:]


def _with_part(sample: Any, key: Any, value: Any) -> Any:
    if key is _WHOLE:
        return value
    if isinstance(sample, dict):
        return sample | {key: value}
    return (*sample[:key], value, *sample[key + 1 :])


def _of_tensors(name: str) -> Iterator[Feature]:
    def having(
        words: str, test: Callable[[Tensor], Any], change: Callable[[Tensor], Tensor]
    ) -> Feature:
        def changed(leaf: Any) -> Any:
            return change(leaf) if isinstance(leaf, Tensor) and test(leaf) else leaf

        def holds(value: Any) -> bool:
            return any(isinstance(leaf, Tensor) and test(leaf) for leaf in _leaves(value))

        return _on(name, f"`{name}` {words}", holds, lambda value: [_mapped(value, changed)])

    usual = (torch.float32, torch.int64)
    yield having(
        "holds a tensor that is not contiguous", lambda t: not t.is_contiguous(), Tensor.contiguous
    )
    yield having(
        "holds NaN or infinity", lambda t: not t.isfinite().all(), lambda t: t.nan_to_num(1, 2, 3)
    )
    yield having(
        "has a dtype other than float32 and int64",
        lambda t: t.dtype not in usual,
        lambda t: t.float() if t.is_floating_point() else t.long(),
    )
    yield having("has a dtype other than float32", lambda t: t.dtype != torch.float32, Tensor.float)
    yield having("has a dtype other than int64", lambda t: t.dtype != torch.int64, Tensor.long)
    yield having("holds floats", Tensor.is_floating_point, Tensor.long)
    yield having(
        "holds a tensor of more than one dimension",
        lambda t: t.ndim > 1,
        lambda t: t.flatten(1)[:, 0],
    )


def _of_numbers(name: str, settings: list[str]) -> Iterator[Feature]:
    def having(words: str, test: Callable[[Any, Named], Any]) -> Feature:
        """`test` takes a number or a tensor of them. Those that pass it become 3, 5 or 7."""

        def holds(given: Named) -> bool:
            return any(torch.as_tensor(test(n, given)).any() for n in _numbers(given[name]))

        def without(given: Named) -> list[Named]:
            plain = next(n for n in (3, 5, 7) if not test(n, given))

            def changed(leaf: Any) -> Any:
                if not _numbers(leaf):
                    return leaf
                if isinstance(leaf, Tensor):
                    return leaf.masked_fill(test(leaf, given), plain)
                return type(leaf)(plain) if test(leaf, given) else leaf

            return [{name: _mapped(given[name], changed)}]

        return Feature(f"`{name}` holds {words}", holds, without)

    yield having("a value above 2**24", lambda n, _: abs(n * 1.0) >= _EXACT_IN_FLOAT32)
    for setting in settings:
        yield having(f"a value equal to `{setting}`", lambda n, given, s=setting: n == given[s])  # type: ignore[misc]
    yield having("a 0", lambda n, _: n == 0)
    yield having("a negative value", lambda n, _: n < 0)


def _numbers(value: Any) -> list[Any]:
    return [
        leaf
        for leaf in _leaves(value)
        if type(leaf) in (int, float) or (isinstance(leaf, Tensor) and leaf.dtype != torch.bool)
    ]


def _leaves(value: Any) -> Iterator[Any]:
    if type(value) in (list, tuple, dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) is dict:
        return {key: _mapped(item, change) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_mapped(item, change) for item in value)
    return change(value)
