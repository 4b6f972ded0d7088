"""Dates and times as people write them, to seconds since 1970 in UTC."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from schuss.tables.arrow import Array, matches, rewrite, subset, text, texts, to_numpy

ORDERS = ("day-first", "month-first")
NEEDS_ORDER = r"^\d\d?[-/]\d\d?[-/]"
DAY = 86_400
MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
CALENDAR = (*MONTHS, *WEEKDAYS, *(f"{hour:02}h" for hour in range(24)))
CALENDAR_PARTS = (slice(0, 12), slice(12, 19), slice(19, 43))

_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<east>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?"
)
_NAME = "|".join(f"{month}|{month[:3]}" for month in MONTHS) + "|sept"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_MONTH = rf"(?P<name>{_NAME})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DATES = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    rf"(?P<first>\d\d?)[-/](?P<next>\d\d?)[-/]{_YEAR}",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",  # Points always put the day first.
    r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
    rf"{_WEEKDAY}{_DAY}[- /]?{_MONTH}[-,/]? ?{_YEAR}",
    rf"{_WEEKDAY}{_MONTH}[- /]{_DAY}(?:, ?|[- /]){_YEAR}",
    r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
    rf"{_MONTH}[- ](?P<year>\d{{4}})",
)
_SPELLINGS = (*(rf"(?i)^{date}(?:(?:t|,? ){_CLOCK})?$" for date in _DATES), rf"(?i)^{_CLOCK}$")


def parse_dates(values: Array, order: str) -> NDArray[np.float64]:
    """Each tidy string's moment, or NaN. `order` settles 01/02/2024. A bare time falls on 1970-01-01."""
    seconds = np.full(len(values), np.nan)
    left = matches(values, r"\d[-/.:]\d|\d\d.?[a-zA-Z]{3}|[a-zA-Z]{3}.{1,2}\d|\d [a-zA-Z]{3}|\d-[a-zA-Z]{3}")
    for pattern in _SPELLINGS:
        if not left.any():
            break
        found = np.zeros_like(left)
        found[left] = matches(subset(values, left), pattern)
        if found.any():
            seconds[found] = _seconds(subset(values, found), pattern, order)
            left &= ~found
    return seconds


def parse_in_each_order(values: Array) -> dict[str, NDArray[np.float64]]:
    """The moments under each of ORDERS."""
    first = parse_dates(values, ORDERS[0])
    second = parse_dates(values, ORDERS[1]) if matches(values, NEEDS_ORDER).any() else first
    return dict(zip(ORDERS, (first, second), strict=True))


def with_year_first(values: Array, order: str) -> Array:
    """Dates such as 01/02/2024 respelt so that nobody needs the order; other strings are unchanged."""
    month_and_day = r"\2-\1" if order == "day-first" else r"\1-\2"
    for year, century in ((r"\d{4}", ""), (r"69|[7-9]\d", "19"), (r"\d\d", "20")):
        pattern = rf"^\s*(\d\d?)[-/.](\d\d?)[-/.]({year})($|[ ,T])"
        values = rewrite(values, pattern, rf"{century}\3-{month_and_day}\4")
    return values


def calendar_positions(seconds: NDArray[np.float64]) -> NDArray[np.int64]:
    """For each moment, the positions in CALENDAR of its month, weekday and hour."""
    days = (seconds // DAY).astype(np.int64)
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12
    return np.column_stack([months, 12 + (days + 3) % 7, 19 + (seconds // 3600).astype(np.int64) % 24])


def _seconds(values: Array, pattern: str, order: str) -> NDArray[np.float64]:
    if pattern == _SPELLINGS[0]:
        for zone in (None, "UTC"):  # Arrow reads strict ISO dates many times faster than a pattern does.
            try:
                return np.asarray(to_numpy(values.cast(pa.timestamp("us", zone)).cast(pa.int64())) / 1e6)
            except pa.ArrowInvalid:
                continue
    found = pc.extract_regex(values, pattern)
    parts = {field.name: found.field(field.name) for field in found.type}
    if "first" in parts:
        day, month = ("first", "next") if order == "day-first" else ("next", "first")
        parts |= {"day": parts[day], "month": parts[month]}
    return (DAY * _days(parts) if "year" in parts else 0) + _clock_seconds(parts)


def _number(digits: Array) -> NDArray[Any]:
    return to_numpy(pc.binary_join_element_wise(text("0"), digits, text("")).cast(pa.float64()))


def _days(parts: dict[str, Array]) -> NDArray[np.float64]:
    year, day = _number(parts["year"]), _number(parts["day"]) if "day" in parts else 1
    year = year + np.select([year < 69, year < 100], [2000, 1900])  # The POSIX rule for two digits.
    if "name" in parts:
        short = pc.utf8_slice_codeunits(pc.ascii_title(parts["name"]), 0, 3)
        month = to_numpy(pc.index_in(short, value_set=texts(name[:3] for name in MONTHS))) + 1
    else:
        month = _number(parts["month"])
    months = np.nan_to_num((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    start, end = ((months + np.timedelta64(ahead, "M")).astype("datetime64[D]").astype(np.int64) for ahead in (0, 1))
    return np.where((month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start), start + day - 1, np.nan)


def _clock_seconds(parts: dict[str, Array]) -> NDArray[np.float64]:
    hour = _number(parts["hour"])
    hour = np.where(matches(parts["half"], "."), hour % 12 + 12 * matches(parts["half"], "[pP]"), hour)
    zone = 3600 * _number(parts["zone_hours"]) + 60 * _number(parts["zone_minutes"])
    local = 3600 * hour + 60 * _number(parts["minute"]) + _number(parts["second"])
    return np.where(hour < 24, local - np.where(matches(parts["east"], "-"), -zone, zone), np.nan)
