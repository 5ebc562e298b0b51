"""Turns a trace's column of dates and times into seconds from the first."""

import contextlib
import datetime
import re
from collections.abc import Callable, Sequence

import dateutil.parser
import numpy as np
from numpy.typing import NDArray

from foothill._io.errors import InputError

_MOMENT = re.compile(
    r"(?P<date>.*?)[\sT,_]*(?:at )?(?<!\d)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?P<half>[ap])?(?(half)\.?m\.?)\s*(?:z|utc|gmt)?\s*(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?",
    re.IGNORECASE,
)
_YEAR_FIRST = re.compile(r"\D*\d{4}")
# What a text leaves out comes from the default, so with these two it shows.
_DEFAULTS = (datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 2))
_WRITTEN_AS_A_DATE = re.compile(r"\d\D+\d+\D+\d|[A-Za-z]")
_DIGITS = re.compile(r"(20\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]))([01]\d|2[0-3])([0-5]\d)([0-5]\d)?(\.\d+)")
_LONGEST = 80
_DAY = 86_400

Blame = Callable[[int, str], InputError]  # makes the error about a row


def _split(text: str) -> tuple[str, float] | None:
    """The date as written, and the seconds since its midnight in UTC."""
    with contextlib.suppress(ValueError):
        moment = datetime.datetime.fromisoformat(text if ":" in text else "")
        clock = 3600 * moment.hour + 60 * moment.minute + moment.second + moment.microsecond / 1e6
        return moment.date().isoformat(), clock - (moment.utcoffset() or datetime.timedelta()).total_seconds()
    found = _MOMENT.fullmatch(text) if len(text) <= _LONGEST else None
    if found is None:
        return None
    hour, minute, second = int(found["hour"]), int(found["minute"]), float((found["second"] or "0").replace(",", "."))
    if hour > 24 or minute > 59 or second >= 61:
        return None
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"] in "pP")
    if found["sign"]:
        minute -= int(found["sign"] + "1") * (60 * int(found["hours"]) + int(found["minutes"] or 0))
    return found["date"], 3600 * hour + 60 * minute + second


def kind_of(text: str) -> str | None:
    """A `date`, a `clock` for a time of day, or a `moment` for both."""
    date, seconds = _split(text) or (text, None)
    if not date:
        return None if seconds is None else "clock"
    if len(date) > _LONGEST or not any(_day(date, day_first) for day_first in (True, False)):
        return None
    return "moment" if seconds is not None else "date" if _WRITTEN_AS_A_DATE.search(date) else None


def from_digits(numbers: NDArray[np.float64]) -> list[str]:
    """Such as 20240517090000, with or without its seconds. Nothing unless all of them are that."""
    texts = []
    for number in numbers:
        found = _DIGITS.fullmatch(f"{number:.3f}")
        if found is None:
            return []
        texts.append("{} {}:{}:{}{}".format(*found.groups("00")))
    return texts


def _day(date: str, day_first: bool) -> int | None:
    """None unless it is a whole date, that can be read in this order."""
    plain = re.sub(r"[\W_年月日]+", " ", date).strip()
    has_no_order = _YEAR_FIRST.match(plain) is not None
    try:
        day, again = (
            dateutil.parser.parse(plain, default=each, dayfirst=day_first and not has_no_order) for each in _DEFAULTS
        )
    except (ValueError, OverflowError):
        return None
    # dateutil swaps the two where they do not fit as asked.
    numbers = [int(number) for number in re.findall(r"\d+", plain)]
    place = 1 if has_no_order or day_first else 0
    is_swapped = len(numbers) == 3 and numbers[place] != day.month
    return None if day != again or is_swapped else day.toordinal()


def _days_apart(first_rows: dict[str, int], blame: Blame) -> dict[str, int]:
    """Which of day and month comes first matters only if it changes how far apart the dates are."""
    if list(first_rows) == [""]:
        return {"": 0}
    orders = [True, False]  # whether the day comes first
    days: dict[bool, list[int]] = {order: [] for order in orders}
    for date, row in first_rows.items():
        found = {order: day for order in orders if (day := _day(date, order)) is not None}
        if not found:
            raise blame(row, f"{date!r} is not a date, or is not written as the earlier ones are; use YYYY-MM-DD")
        orders = list(found)
        for order, day in found.items():
            days[order].append(day)
    readings = {tuple(day - days[order][0] for day in days[order]) for order in orders}
    if len(readings) > 1:
        date, row = list(first_rows.items())[1]
        raise blame(row, f"{date!r} could have the day or the month first; use YYYY-MM-DD")
    return dict(zip(first_rows, readings.pop(), strict=True))


def seconds_of(texts: Sequence[str], blame: Blame) -> NDArray[np.float64]:
    moments = []
    first_rows: dict[str, int] = {}
    for row, text in enumerate(texts):
        moment = _split(text.strip())
        if moment is None:
            raise blame(row, f"{text.strip()[:40]!r} is not a time such as 2024-05-17 09:30:00.25")
        moments.append(moment)
        first_rows.setdefault(moment[0], row)
    days = _days_apart(first_rows, blame)
    if list(days) == [""]:
        for row in (np.flatnonzero(np.diff([seconds for _, seconds in moments]) < -_DAY / 2) + 1).tolist():
            raise blame(row, f"{texts[row].strip()!r} may be on the next day; give the times their dates")
    return np.array([days[date] * _DAY + seconds for date, seconds in moments])
