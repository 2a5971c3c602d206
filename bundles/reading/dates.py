"""Dates as people, spreadsheets and databases spell them."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zipline_statarb.bundles.market import Days
from zipline_statarb.bundles.reading.cells import MISSING, Notation, is_text, trimmed
from zipline_statarb.errors import StatarbError

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAME = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_TIME = (
    r"(?:,?[ t:]+(?P<time>\d{1,2}:\d\d(?::\d\d)?)(?:\.\d+)? ?(?:[ap]m)?"
    r" ?(?P<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)?(?: [a-z]{3,4})?)?"
)
_SHAPES = (
    r"(?P<year>\d{4})[-/. ] ?(?P<month>\d{1,2})[-/. ] ?(?P<day>\d{1,2})\.?",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?:\.0+)?",
    r"(?P<day>\d{1,2})(?P<mark>[-/. ]) ?(?P<month>\d{1,2})[-/. ] ?(?P<year>\d{4}|\d\d)",
    rf"(?P<day>\d{{1,2}})(?:st|nd|rd|th|\.)?[-/ ]?(?P<month>{_NAME}),?[-/ ]?(?P<year>\d{{4}}|\d\d)",
    rf"(?P<month>{_NAME})[-/ ]?(?P<day>\d{{1,2}})(?:st|nd|rd|th)?,?[-/ ](?P<year>\d{{4}}|\d\d)",
    rf"(?P<year>\d{{4}})[-/ ](?P<month>{_NAME})[-/ ](?P<day>\d{{1,2}})",
)
_PATTERNS = tuple(f"^{_WEEKDAY}{shape}{_TIME}$" for shape in _SHAPES)
# A spreadsheet's day number, or seconds and their fractions since 1970.
_SERIAL = r"^[2-6]\d{4}([.,]\d+)?$"
# 20200131 after a spreadsheet has taken it for a number: 20,200,131 or 2.0200131e+07.
_AS_NUMBER = (r"^(19|20)[,. '](\d{3})[,. '](\d{3})$", r"^([12])[.,](\d{6})(\d)0*e\+?0?7$")
_EPOCH = r"^\d{9,19}(\.0+)?$"
_PERIOD = r"^(19|20)\d\d([-/m]?(0[1-9]|1[0-2]))?$"
_ANY = re.compile(
    "|".join([*(re.sub(r"P<\w+>", ":", p) for p in _PATTERNS), *_AS_NUMBER, _SERIAL, _PERIOD])
)
_STILL_OPEN = r"^(present|current|now|ongoing|active|open|0+|0000-00-00|9999.*|.*[-/.]9999)$"


class AmbiguousDatesError(StatarbError):
    """Every date could have its day or its month first."""


def looks_like_date(text: str) -> bool:
    return bool(_ANY.match(text.strip().lower()))


def dates(cells: pa.Array, column: str, notation: Notation) -> Days:
    """The cells as days, with NaT for a missing value."""
    if pa.types.is_timestamp(cells.type):
        return _local_days(pd.DatetimeIndex(cells.to_pandas()), notation.timezone)
    if is_text(cells) or pa.types.is_date(cells.type):
        try:
            return _within_reason(pc.cast(cells, pa.date32()).to_numpy(zero_copy_only=False))
        except pa.ArrowInvalid:
            pass
    encoded = trimmed(cells).dictionary_encode()
    return _within_reason(_parse(encoded.dictionary, column, notation))[encoded.indices.to_numpy()]


def day_comes_first(cells: pa.Array) -> bool | None:
    """Whether dates such as 03/04/2020 start with the day, if any of them shows it."""
    text = trimmed(cells)
    over_12 = r"(1[3-9]|2\d|3[01])"
    day, month = (
        pc.any(pc.match_substring_regex(text, rf"^{a}[-/. ] ?{b}[-/. ] ?\d\d(\d\d)?\b")).as_py()
        for a, b in [(over_12, r"\d\d?"), (r"\d\d?", over_12)]
    )
    return None if day == month else bool(day)


def _parse(original: pa.Array, column: str, notation: Notation) -> Days:
    text = pc.utf8_lower(original)
    # In that last form it also drops the zero of a 10th, 20th or 30th.
    text = pc.replace_substring_regex(text, r"^([12][.,]\d{6})e", r"\10e")
    for spelling in _AS_NUMBER:
        text = pc.replace_substring_regex(text, spelling, r"\1\2\3")
    days = np.full(len(text), "NaT", "datetime64[D]")
    todo = ~(_matches(text, MISSING) | _matches(text, _STILL_OPEN))
    wanted = todo.copy()
    for pattern in _PATTERNS:
        if (found := todo & _matches(text, pattern)).any():
            days[found] = _from_parts(text.filter(found), pattern, column, notation)
            todo &= ~found
        if not todo.any():
            break
    if (found := todo & _matches(text, _SERIAL)).any():
        serial = pc.cast(pc.utf8_slice_codeunits(text.filter(found), 0, 5), pa.int64()).to_numpy()
        days[found] = np.datetime64("1899-12-30") + serial
    if (found := todo & _matches(text, _EPOCH)).any():
        days[found] = _from_epoch(text.filter(found), notation.timezone)
    if (wrong := wanted & np.isnat(days)).any():
        value = original.filter(wrong)[0].as_py()
        if re.match(_PERIOD, value.lower()):
            raise StatarbError(
                f"{notation.source} is monthly or yearly (it has the date {value}): "
                "use the daily file."
            )
        raise StatarbError(
            f"{notation.source}: {value[:40]!r} in column {column} is not a date. "
            "Write it as 2020-01-31."
        )
    return days


def _from_parts(text: pa.Array, pattern: str, column: str, notation: Notation) -> Days:
    found = pc.extract_regex(text, pattern)
    year, day = (pc.cast(found.field(part), pa.int64()).to_numpy() for part in ("year", "day"))
    if _NAME in pattern:
        names = pc.utf8_slice_codeunits(found.field("month"), 0, 3)
        month = pc.index_in(names, pa.array(_MONTHS)).to_numpy() + 1
    else:
        month = pc.cast(found.field("month"), pa.int64()).to_numpy()
    if "<mark>" in pattern and (day != month).any():
        dotted = found.field("mark")[0].as_py() == "."
        if not _day_first(text, dotted, column, notation):
            day, month = month, day
    year = np.where(year < 50, year + 2000, np.where(year < 100, year + 1900, year))
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    days[(month < 1) | (month > 12) | (days.astype("datetime64[M]") != months)] = "NaT"
    # Midnight labels a day in any zone. Another time is an instant, dated where it was traded.
    instant = _matches(found.field("zone"), ".") & _matches(found.field("time"), "[1-9]")
    if instant.any():
        stamps = pd.to_datetime(
            pc.utf8_upper(text.filter(instant)).to_pylist(), "coerce", utc=True, format="mixed"
        )
        days[instant] = stamps.tz_convert(notation.timezone).tz_localize(None).to_numpy("M8[D]")
    return days


def _day_first(text: pa.Array, dotted: bool, column: str, notation: Notation) -> bool:
    for answer in (day_comes_first(text), notation.day_first, dotted or None):
        if answer is not None:
            return answer
    raise AmbiguousDatesError(
        f"{notation.source}: {text[0].as_py()!r} in column {column} could have its day or its "
        "month first. Write dates as 2020-01-31, or ingest with --day-first or --month-first."
    )


def _from_epoch(text: pa.Array, timezone: str) -> Days:
    seconds = pc.cast(text, pa.float64()).to_numpy()
    for _ in range(3):
        seconds = np.where(seconds > 5e9, seconds / 1000, seconds)
    return _local_days(pd.to_datetime(seconds.round(), unit="s", utc=True), timezone)


def _local_days(stamps: pd.DatetimeIndex, timezone: str) -> Days:
    wall = stamps.tz_localize(None)
    if stamps.tz is not None:
        wall = wall.where(wall == wall.normalize(), stamps.tz_convert(timezone).tz_localize(None))
    return _within_reason(wall.to_numpy().astype("datetime64[D]"))


def _within_reason(days: Days) -> Days:
    """Databases write a far future for 'no end yet' and a far past for 'always'."""
    days = np.maximum(days, np.datetime64("1800-01-01"))
    return np.where(days > np.datetime64("2200-01-01"), np.datetime64("NaT", "D"), days)


def _matches(text: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False))
