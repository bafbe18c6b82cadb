"""Dates as days, and times of day or durations as hours."""

import re

import numpy as np
import pandas as pd

from jaxbass.basics.errors import InputError

DAYS_SINCE = "days since "
EPOCH = pd.Timestamp("1970-01-01")
DAYS = f"{DAYS_SINCE}{EPOCH:%Y-%m-%d}"
HOURS, MINUTES = "hours", "minutes"

MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    "|nov(ember)?|dec(ember)?)"
)
_TIME = r"([ T,]+\d\d?:\d\d(:\d\d(\.\d+)?)? ?([ap]m)? ?(Z|UTC|[+-]\d\d:?\d\d)?)?"
_PLAIN_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-. ]+{MONTH}[-., ]+(\d\d){{1,2}}"
    rf"|{MONTH}\.? \d\d?,? \d{{4}}){_TIME}",
    re.IGNORECASE,
)
# Day and month in either order. With a short year and no slashes, both have two digits: 1.2.10 is a version.
_EITHER_ORDER = re.compile(
    rf"(?=\d\d?/|\d\d.\d\d.|\d\d?.\d\d?.\d{{4}})(\d\d?)([-/.])(\d\d?)\2(\d\d){{1,2}}{_TIME}", re.IGNORECASE
)
_CLOCK = re.compile(
    r"(?:(?P<days>\d+) days?,? )?(?P<hours>\d+):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:[.,]\d+)?))? ?(?P<half>[ap]m)?",
    re.IGNORECASE,
)


def read_times(cells: list[str], expected: str = "") -> tuple[np.ndarray, str] | None:
    """Distinct cells as days or hours (NaN where a cell is neither) and that unit; None if most are neither.

    `expected` is the unit that the cells are known to have, if any. Only it tells m:ss from h:mm.
    """
    dates = [bool(_PLAIN_DATE.fullmatch(cell) or _EITHER_ORDER.fullmatch(cell)) for cell in cells]
    if 2 * sum(dates) >= len(cells) > 0:
        days = _days([cell if is_date else "" for cell, is_date in zip(cells, dates, strict=True)])
        return None if np.isnan(days).all() else (days, DAYS)
    clocks = [_CLOCK.fullmatch(cell) for cell in cells]
    found = [clock for clock in clocks if clock]
    if 2 * len(found) >= len(cells) > 0 and (expected in (HOURS, MINUTES) or not _are_ratios(cells, found)):
        in_minutes = expected == MINUTES and not any(clock["seconds"] or clock["half"] for clock in found)
        return np.array(
            [_hours(clock) if clock else np.nan for clock in clocks]
        ), MINUTES if in_minutes else HOURS
    return None


def days_since_epoch(dates: pd.Series) -> np.ndarray:
    """Timestamps as days since 1970-01-01. Those with a time zone are taken in UTC."""
    naive = dates.dt.tz_convert(None) if dates.dt.tz else dates
    return ((naive - EPOCH) / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)


def origin(unit: str) -> int | None:
    """The day from which a unit such as 'days since 2024-03-01' counts, or None for any other unit."""
    found = re.fullmatch(rf"{DAYS_SINCE}(\d{{4}}-\d\d-\d\d)", unit)
    return (pd.Timestamp(found[1]) - EPOCH).days if found else None


def unit_from(day: float) -> str:
    """The unit that counts days from the midnight before `day`."""
    return f"{DAYS_SINCE}{EPOCH + pd.Timedelta(days=np.floor(day)):%Y-%m-%d}"


def _days(cells: list[str]) -> np.ndarray:
    found = [_EITHER_ORDER.fullmatch(cell) for cell in cells]
    day_first = _day_comes_first([date for date in found if date])
    month_first = [
        f"{date[3]}/{date[1]}/{cell[date.end(3) + 1 :]}" if date and day_first else cell
        for cell, date in zip(cells, found, strict=True)
    ]
    return days_since_epoch(pd.to_datetime(pd.Series(month_first), format="mixed", utc=True, errors="coerce"))


def _day_comes_first(dates: list[re.Match[str]]) -> bool:
    """A number over 12 shows which is the day. Dates with points, as in 01.02.2024, always start with it."""
    day_first = any(int(date[1]) > 12 or date[2] == "." for date in dates)
    month_first = any(int(date[3]) > 12 for date in dates)
    doubtful = [date[0] for date in dates if int(date[1]) != int(date[3])]
    if day_first == month_first and doubtful:
        raise InputError(
            f"has dates such as {doubtful[0]!r}, which could start with the day or with the month. "
            "Write them with the year first, as in 2024-01-31."
        )
    return day_first


def _are_ratios(cells: list[str], clocks: list[re.Match[str]]) -> bool:
    """Whether cells such as 1:20 are dilutions (1:10, 1:20) or mixtures (50:50, 70:30), and no times."""
    pairs = [(clock["hours"], clock["minutes"]) for clock in clocks]
    padded = any(part.startswith("0") for pair in pairs for part in pair)
    if padded or any(clock["seconds"] or clock["half"] for clock in clocks):
        return False
    return (
        sum(":" in cell for cell in cells) > len(clocks)
        or all(first == "1" for first, _ in pairs)
        or all(int(first) + int(second) == 100 for first, second in pairs)
    )


def _hours(clock: re.Match[str]) -> float:
    days, hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in clock.groups()[:4])
    if clock["half"]:
        hours = hours % 12 + 12 * (clock["half"].lower() == "pm")
    return 24 * days + hours + minutes / 60 + seconds / 3600
