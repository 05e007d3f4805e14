"""Casts that change a value, or give a dtype that a model will refuse."""

import re
from collections.abc import Iterator

import numpy as np

from collatelab.learn.auditing.findings import Finding
from collatelab.learn.auditing.matching import contains
from collatelab.learn.auditing.trace import Trace
from collatelab.learn.auditing.trees import EACH, Path, name_of, same, spell

IDS = re.compile(r"^(text|tokens|(input|token)_ids|edge_index)$")
_OTHER_IDS = re.compile("_(ids|indices|indexes)$")
NARROW_TYPES = (np.float32, np.int64, np.int32, np.int16, np.int8, np.uint8)


def ids_made_float(trace: Trace) -> Iterator[Finding]:
    """Labels and pixels may well become floats. Numbers that index something may not."""
    for field, carriers in trace.carriers.items():
        position = trace.holders(field)[0]
        value = trace.fields[position][field]
        is_id = IDS.match(name_of(field)) or _are_padded_ids(trace, field)
        if not (carriers and is_id and value.ndim and value.dtype.kind in "iu"):
            continue
        outputs = [leaf for path in carriers if (leaf := trace.alone(position, path)) is not None]
        if all(leaf.dtype.kind == "f" for leaf in outputs):
            name = spell("batch", carriers[0])
            message = (
                f"{spell('sample', field)} holds ids, but {name} is {outputs[0].dtype}, which "
                "cannot index an embedding or a tensor. Was the padding made without a dtype?"
            )
            yield trace.caller.finding("ids-made-float", message, (position,), name)


def _are_padded_ids(trace: Trace, field: Path) -> bool:
    """Some `_ids` of one shape, such as a diffusion model's coordinates, are taken as floats."""
    shapes = {value.shape for value in trace.values_of(field).values()}
    is_ragged = len(shapes) > 1 and all(len(shape) == 1 for shape in shapes)
    return is_ragged and field in trace.carriers[field] and bool(_OTHER_IDS.search(name_of(field)))


def widened_or_unfit(trace: Trace) -> Iterator[Finding]:
    """Casts that keep every value, and give a dtype that a model or a loss will refuse."""
    for field, carriers in trace.carriers.items():
        values = trace.values_of(field)
        position, value = next(iter(values.items()))
        outputs = [leaf for path in carriers if (leaf := trace.alone(position, path)) is not None]
        if not outputs or any(each.dtype != value.dtype for each in values.values()):
            continue
        name, cause = spell("batch", carriers[0]), ""
        classes = {each.item() for each in values.values() if each.size == 1}
        if value.dtype == np.float32 and all(leaf.dtype == np.float64 for leaf in outputs):
            cause = "Float32 weights refuse that."
        elif value.dtype.kind == "i" and all(leaf.dtype.kind == "f" for leaf in outputs):
            are_classes = re.search("label|class", name_of(field)) and len(classes) > 2
            if are_classes and classes == set(range(len(classes))):
                cause = "cross_entropy takes classes only as integers."
        if cause:
            own, cast = spell("sample", field), outputs[0].dtype
            message = f"{own} is {value.dtype}, but {name} is {cast}. {cause}"
            yield trace.caller.finding("wrong-dtype", message, (position,), name)


def lossy_casts(trace: Trace) -> Iterator[Finding]:
    for field, carriers in trace.carriers.items():
        values = {p: trace.fields[p][field] for p in trace.holders(field)}
        if carriers or any(value.dtype.kind not in "iuf" for value in values.values()):
            continue
        for path in trace.paths:
            if finding := _cast_into(trace, field, values, path):
                yield finding
                break


def _cast_into(
    trace: Trace, field: Path, values: dict[int, np.ndarray], path: Path
) -> Finding | None:
    for narrow in NARROW_TYPES:
        changed, casts = [], []
        for position, value in values.items():
            leaf = trace.alone(position, path)
            with np.errstate(all="ignore"):
                cast = value.astype(narrow)
            if leaf is None or (value.ndim == 0 and leaf.size > 1) or not contains(leaf, cast):
                break
            casts.append(cast)
            is_number = np.isfinite(value)  # NaN may be filled in on purpose
            if not same(cast[is_number], value[is_number]) and not contains(leaf, value):
                changed.append(position)
        else:
            # Small fractions all become 0, and any output of zeros would seem to be them.
            blank = not any(cast.any() for cast in casts)
            if changed and (not blank or _plainly_the_same(trace, field, path)):
                position = min(changed, key=lambda p: values[p].size)
                value = values[position].ravel()
                cast = value.astype(narrow)
                at = int(np.nanargmax(np.abs(value.astype(float) - cast.astype(float))))
                name = spell("batch", path)
                message = (
                    f"{spell('sample', field)} passes through {np.dtype(narrow)} on its way to "
                    f"{name}: {value[at]!s} becomes {cast[at].item():.16g}."
                )
                return trace.caller.finding("lossy-cast", message, (position,), name)
    return None


def _plainly_the_same(trace: Trace, field: Path, path: Path) -> bool:
    if name_of(field) and name_of(path):
        return name_of(path).startswith(name_of(field))
    position = trace.holders(field)[0]
    floats = any(
        (leaf := trace.alone(position, other)) is not None
        and leaf.dtype.kind == "f"
        and leaf.size >= trace.fields[position][field].size
        and other != path
        and other not in trace.carried
        for other in trace.solo[position]
    )
    return not floats and EACH not in path and not trace.varying
