"""Mistakes that many exercises share. Each takes the fields that it changes.

A result that has no fields is called "result". `name=` gives a mistake another name.
"""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from collatelab.course.mistakes import Edit, Mistake, Named, Stage

Sizes = Callable[[Named], Iterable[int]]  # from a call's arguments, each sample's true length


def argument_ignored(argument: str, used: Any = 0, name: str = "") -> Mistake:
    return Mistake(
        name or f"{_hyphenated(argument)}-ignored",
        f"Whatever `{argument}` says, the result is the one for `{argument}={used!r}`. Do you use "
        "the argument, and pass it on to whatever you call?",
        edit=Edit(arguments=lambda _: {argument: used}),
    )


def sorted_by_length(
    batch: str, length: Callable[[Any], int] = len, name: str = "sorted-by-length"
) -> Mistake:
    return Mistake(
        name,
        "The samples come back longest first. The contract keeps their order, so that row `i` of "
        "a prediction belongs to sample `i`.",
        edit=Edit(arguments=lambda given: {batch: sorted(given[batch], key=length, reverse=True)}),
    )


def as_float32(*fields: str, name: str = "padding-changes-dtype") -> Mistake:
    return Mistake(
        name,
        f"{_listed(fields)} comes back as float32. `torch.zeros`, `torch.ones` and `torch.Tensor` "
        "make float32 unless they are told otherwise. Where can you read the dtype that you need?",
        edit=_each(fields, lambda value, _: value.float(), Stage.DTYPE),
    )


def as_float64(*fields: str, name: str = "") -> Mistake:
    return Mistake(
        name or f"{_hyphenated(fields[0])}-in-float64",
        f"{_listed(fields)} comes back as float64, which NumPy and `default_collate` make of "
        "Python floats. Ask for the dtype that the contract gives.",
        edit=_each(fields, lambda value, _: value.double(), Stage.DTYPE),
    )


def as_int64(*fields: str, name: str = "always-int64") -> Mistake:
    return Mistake(
        name,
        f"{_listed(fields)} is int64 whatever the data was. That suits token ids, but it cuts the "
        "fractions off anything else. Take the dtype from the data.",
        edit=_each(fields, lambda value, _: value.long(), Stage.DTYPE),
    )


def dtype_from(argument: str, *fields: str, name: str = "") -> Mistake:
    return Mistake(
        name or f"dtype-from-{_hyphenated(argument)}",
        f"The dtype of {_listed(fields)} follows `{argument}` and not the data. "
        "`torch.full(shape, 0)` is int64 and `torch.full(shape, 0.0)` is float32, and whatever is "
        "copied in is converted.",
        edit=_each(fields, lambda v, given: v.to(torch.tensor(given[argument]).dtype), Stage.DTYPE),
    )


def through_float32(*fields: str, name: str = "ids-through-float32") -> Mistake:
    return Mistake(
        name,
        f"The values of {_listed(fields)} passed through float32, which cannot hold every integer "
        "above 2**24. `torch.Tensor(...)` and `torch.zeros(...)` make float32. Use the final dtype "
        "from the start.",
        edit=_each(fields, lambda value, _: value.float().to(value.dtype), Stage.DTYPE),
    )


def left_as_list(field: str, name: str = "") -> Mistake:
    return Mistake(
        name or f"{_hyphenated(field)}-left-as-list",
        f"{_listed([field])} is still a Python list. The contract asks for a tensor, which can be "
        "moved to a device with the rest of the batch.",
        edit=_each([field], lambda value, _: value.tolist(), Stage.CONTAINER),
    )


def transposed(*fields: str, name: str = "time-first") -> Mistake:
    return Mistake(
        name,
        f"The first two dimensions of {_listed(fields)} are the other way round. Both layouts are "
        "in use: `pad_sequence` gives `[L, B]`, and `[B, L]` with `batch_first=True`. Which does "
        "this contract ask for?",
        is_convention=True,
        edit=_each(fields, lambda value, _: value.transpose(0, 1), Stage.LAYOUT),
    )


def padded_on_the_left(
    sizes: Sizes, *fields: str, dim: int = 1, name: str = "padded-on-the-left"
) -> Mistake:
    def moved(value: Tensor, given: Named) -> Tensor:
        rows = zip(value, sizes(given), strict=True)
        return torch.stack([row.roll(-size, dim - (dim > 0)) for row, size in rows])

    return Mistake(
        name,
        "Your padding comes before the data, as it does for prompts in text generation. This "
        "contract puts it at the end.",
        is_convention=True,
        edit=_each(fields, moved, Stage.DTYPE),
    )


def padding_never_written(
    sizes: Sizes, *fields: str, dim: int = 1, name: str = "uninitialised-padding"
) -> Mistake:
    def unwritten(value: Tensor, given: Named) -> Tensor:
        blank, along = torch.empty_like(value), dim - (dim > 0)
        for row, size in enumerate(sizes(given)):
            blank[row].narrow(along, 0, size).copy_(value[row].narrow(along, 0, size))
        return blank

    return Mistake(
        name,
        "The padding was never written. `torch.empty` holds whatever was in memory before, which "
        "is often zeros and sometimes not. (The check fills it with a value that shows.)",
        edit=_each(fields, unwritten, Stage.DTYPE),
    )


def mask_from_values(mask: str, data: str, pad: str | float, name: str = "") -> Mistake:
    """`pad` is the pad value, or the name of the argument that gives it."""
    called = pad if isinstance(pad, str) else "pad_value"
    return Mistake(
        name or f"mask-from-{_hyphenated(called)}",
        "The mask hides everything that equals the pad value, but real data can equal it too. Does "
        "your mask come from the values, or from the lengths?",
        edit=Edit(fields=lambda f, given: {mask: _is_real(f[data], pad, given).to(f[mask].dtype)}),
    )


def mask_inverted(*fields: str, name: str = "mask-the-other-way-round") -> Mistake:
    return Mistake(
        name,
        "Your mask is the other way round. Both ways are in use: some code marks the real data, "
        "and some the padding. Which does this contract ask for?",
        is_convention=True,
        edit=_each(fields, lambda value, _: value.logical_not().to(value.dtype), Stage.DTYPE),
    )


def mask_all_true(*fields: str, name: str = "mask-hides-nothing") -> Mistake:
    return Mistake(
        name,
        f"{_listed(fields)} is the same everywhere, so a model cannot tell the padding from the "
        "data. How long was each sample before it was padded?",
        edit=_each(fields, lambda value, _: torch.ones_like(value)),
    )


def mask_of_integers(*fields: str, name: str = "mask-of-integers") -> Mistake:
    return Mistake(
        name,
        f"{_listed(fields)} holds 0 and 1, and the contract asks for `bool`. An index of integers "
        "picks rows 0 and 1, where one of booleans picks the marked cells.",
        edit=_each(fields, lambda value, _: value.long(), Stage.LAYOUT),
    )


def lengths_from_values(
    lengths: str, data: str, pad: str | float, name: str = "lengths-from-values"
) -> Mistake:
    return Mistake(
        name,
        "The lengths count the values that differ from the pad value, but real data can equal it "
        "too. What do you know about a sample before you pad it?",
        edit=Edit(fields=lambda f, given: {lengths: _is_real(f[data], pad, given).sum(1)}),
    )


def lengths_after_padding(*fields: str, name: str = "lengths-after-padding") -> Mistake:
    return Mistake(
        name,
        "Every length is the padded length. Measure each sample before it is padded.",
        edit=_each(fields, lambda value, _: torch.full_like(value, int(value.max()))),
    )


def aliased(field: str, other: str, name: str = "") -> Mistake:
    """`field` holds what was written into `other`."""
    return Mistake(
        name or f"{_hyphenated(other)}-alias-{_hyphenated(field)}",
        f"`{field}` holds what belongs in `{other}`. After `b = a` both names are one tensor, so a "
        "write to either changes both. `a.clone()` makes a second.",
        edit=Edit(fields=lambda fields, _: {field: fields[other]}),
    )


def never_copied(field: str, pad: str | float) -> Mistake:
    return Mistake(
        "data-never-copied",
        f"`{field}` holds nothing but padding. Once it is made, each sample still has to be "
        "written into it.",
        edit=_each([field], lambda value, given: torch.full_like(value, _pad_value(pad, given))),
    )


def full_rows_wiped(sizes: Sizes, field: str, pad: str | float, dim: int = 1) -> Mistake:
    def wiped(rows: Tensor, given: Named) -> Tensor:
        rows[torch.tensor([*sizes(given)]) == rows.shape[dim]] = _pad_value(pad, given)
        return rows

    return Mistake(
        "minus-zero-slice",
        "A sample that needs no padding comes back as nothing but padding. Do you slice from the "
        "end? `[-n:]` is the last `n` cells, but `[-0:]` is all of them.",
        edit=_each([field], wiped),
    )


def pad_through_float32(*pads: str) -> Mistake:
    def rounded(pad: float) -> float:
        return type(pad)(torch.tensor(pad, dtype=torch.float32).item())

    return Mistake(
        "pad-value-through-float32",
        "The padding has been rounded through float32, which keeps about seven digits and cannot "
        "hold every integer above 2**24. Make it in the final dtype from the start.",
        edit=Edit(arguments=lambda given: {pad: rounded(given[pad]) for pad in pads}),
    )


def _pad_value(pad: str | float, given: Named) -> float:
    return given[pad] if isinstance(pad, str) else pad


def _each(
    fields: Iterable[str], change: Callable[[Any, Named], Any], stage: Stage = Stage.VALUES
) -> Edit:
    def changed(found: Named, given: Named) -> Named:
        return {name: change(found[name], given) for name in fields if name in found}

    return Edit(fields=changed, stage=stage)


def _is_real(data: Tensor, pad: str | float, given: Named) -> Tensor:
    """`[B, L]`, and True at each step that holds something other than the pad value."""
    differs = data != _pad_value(pad, given)
    return differs.flatten(2).any(2) if differs.ndim > 2 else differs


def _listed(fields: Iterable[str]) -> str:
    first, *others = (f"`{name}`" for name in fields)
    return first + (f" (like {' and '.join(others)})" if others else "")


def _hyphenated(name: str) -> str:
    return name.replace("_", "-")
