"""The times that an LMS prints, as aware datetimes. A time in doubt is None, never a guess."""

import re
import unicodedata
from datetime import UTC, datetime, timedelta, timezone, tzinfo

# English, German, French, Spanish, Italian, Portuguese and Dutch, without accents.
_MONTHS = (
    "january jan januar janner janvier enero gennaio janeiro januari",
    "february feb februar fevrier febrero febbraio fevereiro februari",
    "march mar marz mars marzo marco maart",
    "april apr avril abril aprile",
    "may mai mayo maggio maio mei",
    "june jun juni juin junio giugno junho",
    "july jul juli juillet julio luglio julho",
    "august aug aout agosto augustus",
    "september sep sept septembre septiembre settembre setembro",
    "october oct oktober octobre octubre ottobre outubro",
    "november nov novembre noviembre novembro",
    "december dec dezember decembre diciembre dicembre dezembro",
)
_MONTH = {name: number for number, names in enumerate(_MONTHS, 1) for name in names.split()}
# Abbreviations with several meanings (CST, IST, BST) count only as the course's own zone.
_OFFSETS = {
    "UTC": 0, "GMT": 0, "Z": 0, "CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2, "EET": 2, "EEST": 3,
    "EST": -5, "EDT": -4, "MDT": -6, "PST": -8, "PDT": -7, "JST": 9, "AEST": 10, "AEDT": 11,
}  # fmt: skip
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d)(?:\.(\d{1,6}))?)?\s*(?:([ap])\.?\s?m\b\.?)?", re.I)


def parse_time(text: str, zone: tzinfo) -> datetime | None:
    """`zone` applies unless the text names its own. 02/03/2026 is ambiguous, and gives None."""
    clock = _CLOCK.search(text)
    date = _date(text[: clock.start()]) if clock else None
    if clock is None or date is None:
        return None
    hour = int(clock[1])
    if clock[5]:
        hour = hour % 12 + 12 * (clock[5].lower() == "p")
    micro = int((clock[4] or "").ljust(6, "0"))
    try:
        naive = datetime(*date, hour, int(clock[2]), int(clock[3] or 0), micro)
        return _in_zone(naive, re.sub(r"o'clock|Uhr|uur", "", text[clock.end() :]).strip(), zone)
    except (ValueError, OverflowError):
        return None


def _date(text: str) -> tuple[int, int, int] | None:
    if iso := re.search(r"(\d{4})[-/年]\s*(\d\d?)[-/月]\s*(\d\d?)", text):
        return int(iso[1]), int(iso[2]), int(iso[3])
    if short := re.search(r"(\d\d?)([./-])(\d\d?)\2(\d{4})", text):
        first, second, year = int(short[1]), int(short[3]), int(short[4])
        if short[2] == "." or first > 12 or first == second:
            return year, second, first
        return (year, first, second) if second > 12 else None
    bare = unicodedata.normalize("NFKD", text.lower()).encode("ascii", "ignore").decode()
    # The last, since a weekday comes first and "mar." is also a Tuesday.
    months = [_MONTH[word] for word in re.findall("[a-z]+", bare) if word in _MONTH]
    numbers = sorted(re.findall(r"\d+", bare), key=len)
    if not months or len(numbers) != 2 or len(numbers[1]) != 4:
        return None
    return int(numbers[1]), months[-1], int(numbers[0])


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
