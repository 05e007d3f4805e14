"""CSV that a spreadsheet opens safely."""

import csv
import io
import math
from collections.abc import Iterable, Sequence

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def csv_text(rows: Iterable[Sequence[str | float | None]]) -> str:
    """`None` is a blank cell, and text that looks like a formula gets a leading apostrophe."""
    out = io.StringIO()
    csv.writer(out).writerows([_cell(value) for value in row] for row in rows)
    return out.getvalue()


def number_text(value: float, places: int = 6) -> str:
    """7 rather than 7.0, and 0.3 rather than 0.30000000000000004."""
    whole, _, fraction = f"{round(value, places) + 0.0:.{places}f}".partition(".")
    return f"{whole}.{fraction.rstrip('0')}".rstrip(".")


def _cell(value: str | float | None) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        return number_text(value) if math.isfinite(value) else ""
    risky = value.startswith(("\t", "\r")) or value.lstrip().startswith(_FORMULA_STARTS)
    return "'" + value if risky else value
