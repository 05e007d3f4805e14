"""Padded and ragged sequences, and masks, as grids of numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from collatelab.learn.drawing.fields import (
    Fields,
    as_row,
    as_tensor,
    find_lengths,
    find_mask,
    is_integer,
    is_unnamed,
    samples_of,
    take_details,
)
from collatelab.learn.drawing.grid import Cell, Grid
from collatelab.learn.drawing.tree import heading
from collatelab.learn.drawing.view import Options, View, cell_text, cut_note, name_of

MAX_STEPS = 32
MAX_FEATURES = 4
MAX_GRIDS = 8
IGNORE_INDEX = -100


@dataclass
class _Sequences:
    """One field, with samples first. `rows` and `mask` hold only the samples that are shown."""

    name: str
    heading: str
    rows: list[torch.Tensor]
    size: int
    time_first: bool = False
    mask: torch.Tensor | None = None
    padding_note: str = ""


def sequence_views(fields: Fields, options: Options) -> list[View]:
    padded = {name: t for name, v in fields.items() if (t := _padded(name, v, fields)) is not None}
    data = {name: t for name, t in padded.items() if not _masks_another(name, padded)}
    time_first = _is_pair(data) if options.time_first is None else options.time_first
    found, sources = [], set()
    for name, value in fields.items():
        if name in data:
            others = _companions(name, fields, data)
            sequences, source = _read_padded(name, value, data[name], others, time_first, options)
            found.append(sequences)
            sources.add(source)
        elif name not in padded and _is_ragged(value, options.limit):
            rows = samples_of(value, options.limit)
            found.append(_Sequences(name, heading(name, value), rows, len(value)))
    found = found[:MAX_GRIDS]
    if not found:
        return []

    is_detection = "boxes" in fields
    for name in (padded.keys() & sources) | {sequences.name for sequences in found}:
        del fields[name]
    first, details = found[0], {}
    if not first.time_first:
        details = take_details(fields, first.size, len(first.rows), options)
    views = []
    for index, sequences in enumerate(found):
        words = options.names if is_detection else _vocabulary(options, sequences.name, index)
        views.append(_grid(sequences, {} if index else details, words).view())
    return views


def _padded(name: str, value: Any, fields: Fields) -> torch.Tensor | None:
    tensor = as_row(value) if name == "" else as_tensor(value)
    if tensor is None:
        return None
    # A lone sequence, or a packed batch, is a single row.
    packed = as_tensor(fields.get("input_ids"))
    is_packed = packed is not None and packed.shape == tensor.shape and name != "cu_seqlens"
    if tensor.ndim == 1 and (name == "" or is_packed):
        return tensor[None]
    return tensor if tensor.ndim in (2, 3) else None


def _masks_another(name: str, padded: dict[str, torch.Tensor]) -> bool:
    return any(
        other != name
        and tensor.dtype != torch.bool
        and not other.endswith("mask")
        and any(
            find_mask({name: padded[name]}, shape)
            for shape in (tensor.shape[:2], tensor.shape[1::-1], tensor.shape[::2])
        )
        for other, tensor in padded.items()
    )


def _is_pair(data: dict[str, torch.Tensor]) -> bool:
    """`(src [S, B], trg [T, B])` can only be time first, if S and T differ."""
    shapes = [t.shape for name, t in data.items() if t.ndim == 2 and is_integer(t)]
    return len(shapes) == 2 and shapes[0][1] == shapes[1][1] and shapes[0][0] != shapes[1][0]


def _is_ragged(value: Any, limit: int) -> bool:
    rows = samples_of(value, limit) if isinstance(value, list | tuple) else []
    return bool(rows) and rows[0].ndim in (1, 2)


def _companions(name: str, fields: Fields, data: dict[str, torch.Tensor]) -> Fields:
    """The fields that may describe the padding of this one: "src_mask" is never about "trg"."""
    own, general = {}, {}
    for other, value in fields.items():
        owner = other.rpartition("_")[0]
        if other in data:
            continue
        if owner and name.startswith(owner):
            own[other] = value
        elif not (owner and any(rival.startswith(owner) for rival in data)):
            general[other] = value
    return own | general


def _read_padded(
    name: str, value: Any, tensor: torch.Tensor, others: Fields, time_first: bool, options: Options
) -> tuple[_Sequences, str | None]:
    """The sequences, and the name of the field that tells their padding."""
    mask = find_mask(others, tensor.shape[:2])
    if time_first:
        tensor = tensor.transpose(0, 1)
        mask = (mask[0], mask[1].T) if mask else find_mask(others, tensor.shape[:2])
    told = mask or find_lengths(others, tensor)
    if not told and tensor.ndim == 3 and not time_first:
        time_last = tensor.transpose(1, 2)
        mask = find_mask(others, time_last.shape[:2])
        told = mask or find_lengths(others, time_last)
        tensor = time_last if told else tensor
    is_mask = tensor.dtype == torch.bool and tensor.ndim == 2
    # A small square mask is probably a block mask, which makes sense only whole.
    limit = MAX_STEPS if is_mask and len(tensor) == tensor.shape[1] else options.limit
    found = _Sequences(name, heading(name, value), list(tensor[:limit]), len(tensor), time_first)
    if is_mask:
        found.mask, found.padding_note = tensor[:limit], "False."
    elif told:
        source, real = told
        padding, total = int((~real).sum()), real.numel()
        by = "the mask" if is_unnamed(source) else repr(source)
        found.mask = real[:limit]
        found.padding_note = (
            f"padding, going by {by}: {padding:,} of {total:,} positions"
            f" ({padding / max(total, 1):.0%})."
        )
        return found, source
    return found, None


def _vocabulary(options: Options, name: str, index: int) -> Any:
    """One vocabulary for all the grids, or one for each: by position or by field name."""
    words = options.vocabulary
    if isinstance(words, Mapping) and any(isinstance(key, str) for key in words):
        if all(isinstance(value, int) for value in words.values()):
            words = {number: word for word, number in words.items()}
        else:
            return words.get(name)
    if isinstance(words, list | tuple) and words and isinstance(words[0], list | tuple | Mapping):
        return words[index] if index < len(words) else None
    not_words = ("position", "segment", "type", "mask", "index", "seqlens")
    return None if any(part in name for part in not_words) else words


def _cell(value: Any, real: bool, words: Any) -> Cell:
    if isinstance(value, list):
        more = ["..."] * (len(value) > MAX_FEATURES)
        return Cell((*map(cell_text, value[:MAX_FEATURES]), *more), padding=not real)
    ignored = isinstance(value, int) and value == IGNORE_INDEX
    return Cell((cell_text(value),), name_of(words, value), not real, ignored)


def _grid(found: _Sequences, details: dict[str, list[str]], words: Any) -> Grid:
    rows = []
    for index, row in enumerate(found.rows):
        real = [True] * len(row) if found.mask is None else found.mask[index].tolist()
        values = row[:MAX_STEPS, : MAX_FEATURES + 1] if row.ndim == 2 else row[:MAX_STEPS]
        rows.append([_cell(value, is_real, words) for value, is_real in zip(values.tolist(), real)])
    notes = cut_note(len(rows), found.size, "sample" if found.time_first else "row")
    notes += cut_note(MAX_STEPS, max(map(len, found.rows), default=0), "position")
    if found.mask is None and any(map(is_unnamed, details)) and len(set(map(len, rows))) == 1:
        notes.append("To see which cells are padding, call show(padded, lengths=lengths).")
    if "label" in found.name and any(cell.ignored for row in rows for cell in row):
        notes.insert(0, f"The loss ignores {IGNORE_INDEX}.")
    if found.time_first:
        rows = [list(step) for step in zip(*rows)]
        notes.insert(0, "Time first: each column is a sample.")
    corner = "step" if found.time_first else "row"
    return Grid(found.heading, corner, rows, details, found.padding_note, notes)
