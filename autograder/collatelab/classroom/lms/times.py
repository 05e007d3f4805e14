"""The times that an LMS prints, as aware datetimes. A time in doubt is None, never a guess."""

import re
import unicodedata
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from typing import Any

# Abbreviations with several meanings (CST, IST, BST) count only as the course's own zone.
_OFFSETS = {
    "UTC": 0, "GMT": 0, "Z": 0, "CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2, "EET": 2, "EEST": 3,
    "EST": -5, "EDT": -4, "MDT": -6, "PST": -8, "PDT": -7, "JST": 9, "AEST": 10, "AEDT": 11,
}  # fmt: skip
_CLOCK_AND_ZONE = re.compile(
    r"(?P<local>.*?\d:\d\d.*?)\s*(?:o'clock|Uhr|uur)?\s*"
    r"(?P<zone>(?:GMT|UTC)?[+-][\d:]+|(?<![A-Za-z])(?![AP]M$)(?:[A-Z]\w?[A-Z]{1,3}|Z))?"
)
_HALF_OF_DAY = re.compile(r"(:\d\d) ?([ap])\.? ?m\b\.?", re.IGNORECASE)  # Spanish has "p. m."
_LONGEST_TEXT = 100


def parse_time(text: str, zone: tzinfo) -> datetime | None:
    """`zone` applies unless the text names its own. 02/03/2026 is ambiguous, and gives None."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    text = _HALF_OF_DAY.sub(lambda found: f"{found[1]} {found[2].upper()}M", text)
    parts = _CLOCK_AND_ZONE.fullmatch(text) if len(text) <= _LONGEST_TEXT else None
    # A short year could be the day, and 2569 or 1405 is a year of another calendar.
    if not parts or not re.search(r"(?<!\d)(19|20)\d\d(?!\d)", parts["local"]):
        return None
    readings = _readings(parts["local"])
    if len(readings) != 1 or (local := readings.pop()).tzinfo:
        return None
    try:
        return _in_zone(local, parts["zone"] or "", zone)
    except (ValueError, OverflowError):
        return None


def _readings(text: str) -> set[datetime]:
    try:
        # nbgrader's stamps, which every command reads, need no slow import.
        return {datetime.fromisoformat(text)}
    except ValueError:
        pass
    if re.match(r"\D*\d{4}", text):
        orders = ["YMD"]
    else:
        orders = ["DMY", "MDY"] if re.search(r"\d[/-]\d", text) else ["DMY"]
    found = [_parser(order).get_date_data(text) for order in orders]
    if found[0].locale in ("cs", "pl"):
        # Croatian has some of the same names, for other months.
        found.append(_parser("DMY", "hr").get_date_data(text))
    return {each.date_obj for each in found if each.date_obj}


@cache
def _parser(order: str, language: str = "") -> Any:
    from dateparser.date import DateDataParser

    settings = {"DATE_ORDER": order, "STRICT_PARSING": True, "PARSERS": ["absolute-time"]}
    return DateDataParser([language] if language else None, settings=settings)


def _in_zone(naive: datetime, name: str, zone: tzinfo) -> datetime | None:
    # In the hour that the clocks repeat, the first reading is the kinder one.
    readings = [naive.replace(tzinfo=zone, fold=fold) for fold in (0, 1)]
    for reading in readings:
        if name in ("", reading.tzname()):
            return reading.astimezone(UTC)
    if offset := re.fullmatch(r"(?:GMT|UTC)?([+-])(\d\d?):?(\d\d)?", name):
        hours = int(f"{offset[1]}1") * (int(offset[2]) + int(offset[3] or 0) / 60)
    elif name in _OFFSETS:
        hours = _OFFSETS[name]
    else:
        return None
    return naive.replace(tzinfo=timezone(timedelta(hours=hours))).astimezone(UTC)
