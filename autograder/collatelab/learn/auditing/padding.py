"""Padding has to lie at the ends of a row, and follow the collate's own settings."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from collatelab.learn.auditing.findings import Finding
from collatelab.learn.auditing.matching import contains, locate, scattered_in
from collatelab.learn.auditing.samples import Batch
from collatelab.learn.auditing.settings import Settings
from collatelab.learn.auditing.trace import Fault, Trace
from collatelab.learn.auditing.trees import Path, name_of, spell

_IGNORE_ID = r"^(ignore_(id|idx|index|label)|label_pad(ding)?_(token_)?(id|value))$"
_PAD_ID = r"^pad(ding)?_(token_)?(id|idx|index)$"


def padding_of_rows(trace: Trace) -> Iterator[Finding]:
    texts = {
        path: rows
        for path, axis in trace.axes.items()
        if axis is not None and (rows := trace.rows_alone(path)) and "mask" not in name_of(path)
        if all(row.ndim == 1 and row.dtype.kind in "iu" for row in rows.values())
    }
    ragged = [path for path, rows in texts.items() if len(set(map(len, rows.values()))) > 1]
    if not any("mask" in name_of(path) and _is_as_long(trace, path, ragged) for path in trace.axes):
        for path in ragged:
            yield from trace.search(partial(_gap_fault, trace, path), fewest=2)
    paddings = {path: found for path in ragged if (found := _padding(trace, path))}
    yield from _settings(trace, texts, paddings)
    yield from _ignore_index(trace, texts, paddings)


def _is_as_long(trace: Trace, mask: Path, paths: list[Path]) -> bool:
    lengths = [[row.size for row in trace.rows_alone(path).values()] for path in (mask, *paths)]
    return lengths[0] in lengths[1:]


def _gap_fault(trace: Trace, path: Path, batch: Batch) -> Fault:
    rows, name = trace.rows(trace.output(batch), path) or [], spell("batch", path)
    for position, row in zip(batch, rows if len(rows) == len(batch) else ()):
        own = trace.row_alone(position, path)
        if own is None or len(own) < 3 or any(contains(each, own) for each in rows):
            continue
        # It is whole but for one run of padding, and all that follows is one closing token.
        gap = row[len(own) - 1 : -1]
        if scattered_in(row, own) and contains(row, own[:-1]) and len(set(gap)) == 1:
            message = (
                f"In {name}, sample {trace.caller.index(position)} has padding before its last "
                f"token, {own[-1]}. Add that token to each sample before padding."
            )
            return "depends-on-neighbours", message, name
    return None


def _padding(trace: Trace, path: Path) -> tuple[int, str] | None:
    """The value that this output is padded with, and the side."""
    rows = trace.rows_alone(path)
    short, long = (pick(rows, key=lambda p: len(rows[p])) for pick in (min, max))
    for row in trace.rows(trace.output((short, long)), path) or []:
        for region in locate(rows[short], row) if row.ndim == 1 else ():
            if len(values := np.unique(np.delete(row, region[0]))) == 1:
                return int(values[0]), "left" if region[0].start else "right"
    return None


def _settings(
    trace: Trace, texts: dict[Path, dict[int, np.ndarray]], paddings: dict[Path, tuple[int, str]]
) -> Iterator[Finding]:
    source = trace.caller.source
    settings = Settings(source.collate_fn)
    main = next((path for path in texts if name_of(path) == "input_ids"), None)
    main = main or (next(iter(texts)) if len(texts) == 1 else None)
    pads = {pad for pad, _ in paddings.values() if pad >= 0}
    wanted = settings.whole(_PAD_ID) or Settings(source.dataset).whole(_PAD_ID)
    if main is None:
        return
    name, faults = spell("batch", main), []
    if (
        wanted
        and main in paddings
        and paddings[main][0] != wanted[1]
        and pads
        and "label" not in name
    ):
        faults.append(f"{wanted[0]} is {wanted[1]}, but {name} is padded with {paddings[main][0]}.")
    side = settings.values.get("padding_side")
    if side in ("left", "right") and main in paddings and paddings[main][1] != side:
        faults.append(f'padding_side is "{side}", but {name} is padded on the {paddings[main][1]}.')
    for message in faults[:1]:
        yield Finding("setting-ignored", message, field=name)


def _ignore_index(
    trace: Trace, texts: dict[Path, dict[int, np.ndarray]], paddings: dict[Path, tuple[int, str]]
) -> Iterator[Finding]:
    """A collate that is told what a loss ignores has to pad its labels with that."""
    wanted = Settings(trace.caller.source.collate_fn).whole(_IGNORE_ID)
    if not wanted or any(pad == wanted[1] for pad, _ in paddings.values()):
        return
    has_a_loss_mask = any(re.search("(?<!attention_)mask|weight", name_of(p)) for p in trace.axes)
    for path, (pad, _) in paddings.items():
        name, dtype = spell("batch", path), next(iter(texts[path].values())).dtype
        message = f"{wanted[0]} is {wanted[1]}, but {name} is padded with {pad}."
        if pad == np.array(wanted[1]).astype(dtype):
            yield Finding("lossy-cast", f"{message} It has wrapped round in {dtype}.", field=name)
        elif name_of(path) in ("labels", "targets") and not has_a_loss_mask:
            yield Finding("setting-ignored", message, field=name)
