"""Deadlines, and what it costs to miss one."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from collatelab.classroom.validation import Minutes, Percent

_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)(?:[ Tt]+(\d\d?)(:\d\d.*))?")
_MINUTES_A_DAY = 24 * 60


@dataclass(frozen=True)
class LatePolicy:
    """Percentages of the points that the student earned."""

    flat_percent: Percent = 0
    percent_per_day: Percent = 0
    most_percent: Percent = 100
    grace_minutes: Minutes = 0


@dataclass(frozen=True)
class Lateness:
    percent: float = 0.0
    text: str = ""  # for the student; "" if they were on time
    doubt: str = ""  # for the instructor


def lateness(
    policy: LatePolicy,
    deadline: datetime | None,
    handed_in: datetime | None,
    *,
    marked_late: bool | None,
    extended: bool,
    zone: ZoneInfo,
) -> Lateness:
    """`marked_late` is Canvas's word, which counts only where the time is unknown."""
    if deadline and handed_in:
        # Whole minutes, so that 23:59:30 meets a deadline of 23:59.
        minutes = (handed_in.astimezone(UTC) - deadline.astimezone(UTC)) // timedelta(minutes=1)
        if minutes <= policy.grace_minutes:
            return Lateness()
        days = math.ceil((minutes - policy.grace_minutes) / _MINUTES_A_DAY)
        percent = min(policy.flat_percent + days * policy.percent_per_day, policy.most_percent)
        text = f"Handed in {shown(handed_in, zone)}, and due {shown(deadline, zone)}."
        return Lateness(percent, text)
    if not marked_late:
        return Lateness()
    doubt = "Canvas marks it late, but does not say how late"
    if extended:
        return Lateness(doubt=f"{doubt}. There is an extension, so nothing was taken off.")
    percent = min(policy.flat_percent, policy.most_percent)
    if percent and not policy.percent_per_day:
        return Lateness(percent, "Handed in late.")
    taken = "Only the flat penalty" if percent else "Nothing"
    return Lateness(percent, "Handed in late.", f"{doubt}. {taken} was taken off.")


def read_moment(value: object, zone: ZoneInfo) -> datetime:
    """In UTC. A date alone means the end of that day. Raises ValueError, with the cause."""
    found = _MOMENT.fullmatch(value.isoformat() if isinstance(value, date) else str(value).strip())
    if not found:
        raise ValueError('write the year first and use the 24-hour clock, as in "2030-10-02 23:59"')
    hour, rest = int(found[2] or 23), found[3] or ":59"
    is_midnight = hour == 24 and rest in (":00", ":00:00")
    moment = datetime.fromisoformat(f"{found[1]} {0 if is_midnight else hour:02}{rest}")
    if not 1970 < moment.year < 9000:
        raise ValueError("the year is out of range")
    moment += timedelta(days=is_midnight)
    if moment.tzinfo:
        return moment.astimezone(UTC)
    # When the clocks change there are two readings, and the later is the kinder.
    return max(moment.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))


def shown(moment: datetime, zone: ZoneInfo) -> str:
    local = moment.astimezone(zone)
    name = "UTC" if zone.key == "UTC" else f"{local:%Z} ({zone.key})"
    return f"{local:%Y-%m-%d %H:%M} {name}"
