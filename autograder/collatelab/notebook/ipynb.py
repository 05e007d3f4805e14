"""The cells of a notebook, read leniently: no schema, and nothing kept but source and ids."""

import json
import re
from collections import Counter
from typing import Any

from collatelab.notebook import limits
from collatelab.notebook.formats import ADVICE
from collatelab.notebook.limits import Refused
from collatelab.notebook.model import Cell

_AGAIN = "Save it again in Jupyter and hand in the new copy."


class OtherJson(Refused):
    """Sound JSON that is not a notebook."""


def notebook_cells(text: str, notes: list[str]) -> list[Cell]:
    """Raises Refused with the cause. Each repair is added to `notes`."""
    found = _raw_cells(_parse(text, notes), notes)
    if len(found) > limits.CELLS:
        raise Refused(f"It has {len(found):,} cells, and the limit is {limits.CELLS:,}.")
    cells = [cell for cell in map(_cell, found) if cell is not None]
    if not cells:
        raise Refused("The notebook has no cells. It may have been handed in before it was saved.")
    if len(cells) < len(found):
        notes.append(f"Left out {len(found) - len(cells)} of the cells: they held no source.")
    repeated = [name for name, n in Counter(cell.id for cell in cells).items() if name and n > 1]
    if repeated:
        notes.append(f"Several cells share an id ({', '.join(repeated[:5])}); all were kept.")
    if len(text) > 10 * limits.MB:
        notes.append("The notebook's very large outputs were left out; outputs never count.")
    return cells


def _parse(text: str, notes: list[str]) -> Any:
    deep = Refused(f"Its contents are nested more than {limits.NOTEBOOK_NESTING} deep.")
    # Parsed values take up to 30 times the room of their text, so count them first.
    if sum(map(text.count, ",[{")) > limits.NOTEBOOK_VALUES:
        raise Refused(
            f"It holds more than {limits.NOTEBOOK_VALUES:,} values. Clear its outputs and save it."
        )
    text = text.strip().rstrip("\0\x1a \n")
    try:
        notebook, end = json.JSONDecoder(strict=False, parse_int=len).raw_decode(text)
    except RecursionError:
        raise deep from None
    except json.JSONDecodeError as error:
        raise Refused(_damage(text, error)) from None
    if '"cells"' in text[end:]:
        raise Refused(f"It holds more than one notebook, joined end to end. {_AGAIN}")
    if end < len(text):
        notes.append("Stray text after the end of the notebook was left out.")
    level = [notebook] if isinstance(notebook, dict | list) else []
    for _ in range(limits.NOTEBOOK_NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return notebook
    raise deep


def _damage(text: str, error: json.JSONDecodeError) -> str:
    if re.search(r"^(<{7}|>{7})( |$)", text, re.MULTILINE):
        return "It holds an unresolved git conflict (<<<<<<<). Resolve it and hand it in again."
    # A cut may fall inside `false` or an escape, a few characters past the reported place.
    at_end = error.pos >= len(text) - (0 if text.endswith("}") else 6)
    if at_end or error.msg.startswith("Unterminated string"):
        return f"It is cut off: it was not saved or copied to its end. {_AGAIN}"
    return f"It is damaged at line {error.lineno}, column {error.colno}. {_AGAIN}"


def _raw_cells(notebook: Any, notes: list[str]) -> list[Any]:
    if isinstance(cells := _get(notebook, "cells"), list):
        return cells
    if isinstance(sheets := _get(notebook, "worksheets"), list):
        notes.append("The notebook is in the old format 3, and was converted.")
        lists = (_get(sheet, "cells") for sheet in sheets)
        return [cell for cells in lists if isinstance(cells, list) for cell in cells]
    raise OtherJson(f"It is JSON, but not a notebook: it has no list of cells. {ADVICE}")


def _cell(raw: Any) -> Cell | None:
    source = _get(raw, "source")
    if source is None:
        source = _get(raw, "input")
    if isinstance(source, list):
        lines = [line for line in source if isinstance(line, str)]
        # Some tools write the lines without their ends.
        source = ("" if any("\n" in line or "\r" in line for line in lines) else "\n").join(lines)
    if not isinstance(source, str):
        return None
    metadata = _get(raw, "metadata")
    ids = (_get(_get(metadata, "nbgrader"), "grade_id"), _get(raw, "id"), _get(metadata, "id"))
    name = next((name for name in ids if name and isinstance(name, str)), "")
    is_code = _get(raw, "cell_type") not in ("markdown", "raw", "heading")
    return Cell(_plain(source), is_code, _plain(name[:200]), _pictures(raw))


def _pictures(raw: Any) -> tuple[tuple[str, str], ...]:
    pasted = _get(raw, "attachments")
    return tuple(
        (name, f"data:{kind};base64,{''.join(data.split())}")
        for name, kinds in (pasted.items() if isinstance(pasted, dict) else ())
        for kind, parts in (kinds.items() if isinstance(kinds, dict) else ())
        if (data := "".join(map(str, parts)) if isinstance(parts, list) else str(parts))
    )


def _get(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None


def _plain(text: str) -> str:
    """One kind of line end, and no half of a surrogate pair, which no encoder accepts."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text.replace("\r\n", "\n").replace("\r", "\n"))
