"""A table's time column: numbers with a unit, dates, or times of day."""

import re
import warnings
from typing import Literal, TypeAlias

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.signals import TimeUnit
from pidnn_tuner.tables.layout import Heading, Layout
from pidnn_tuner.tables.numbers import Cells, is_moment, is_value, tidy

DateOrder: TypeAlias = Literal["day-first", "month-first"]

_CLOCK = re.compile(r"(\d+):(\d\d)(?::(\d\d))?([.,]\d+)?\s*([AP]M)?", re.I)
_TIME_NAME = (
    r"t(?:_(?:ms|s|min|h|d))?|.*(?<![a-z])(?:time|timestamp|datetime|date|elapsed|zeit|datum|temps|tiempo)(?![a-z]).*"
)
_UNITS: dict[TimeUnit, str] = {
    "ms": "ms|msec|millis(?:econds?)?",
    "s": "s|se[ck]s?|seconds?",
    "min": "mins?|minutes?",
    "h": "h|hrs?|hours?",
    "d": "d|days?",
}
_SPELLINGS = 6
"""How many spellings of a date one column may mix, such as with and without fractions of a second."""


def find_time(layout: Layout, source: str) -> int:
    dated = [i for i in range(len(layout.headings)) if layout.mostly(i, is_moment)]
    named = [
        i
        for pattern in ("time|timestamp", _TIME_NAME, "(?:milli)?seconds|minutes|hours|days")
        for i in layout.called(pattern)
        if layout.mostly(i, is_value) and (layout.headings[i].name != "T" or i == 0)
    ]
    numeric = [] if layout.named else [i for i in range(len(layout.headings)) if layout.mostly(i, is_value)]
    if found := [i for i in named if i in dated or i == 0] or dated or named or numeric:
        return found[0]
    raise InputError(f"{source}: no column is called time. Name it with --time, or give --sample-time.")


def stamp_columns(layout: Layout, column: int) -> list[int]:
    """The column; or it and its neighbour, where one holds the date and the other the time of day."""
    for day, clock in ((column, column + 1), (column - 1, column)):
        if day >= 0 and clock < len(layout.headings) and all(layout.mostly(i, is_moment) for i in (day, clock)):
            dates_only = all(":" not in cell or cell.endswith(" 00:00:00") for cell in layout.sample(day))
            if dates_only and _CLOCK.fullmatch(tidy(layout.sample(clock)[0])):
                return [day, clock]
    return [column]


def stated_unit(heading: Heading, where: str) -> TimeUnit | None:
    """The unit in `time [min]`, `Time (sec)`, `time_ms` or `minutes`."""
    word = heading.unit or re.split(r"[\s_/]+", heading.name)[-1]
    unit = next((unit for unit, pattern in _UNITS.items() if re.fullmatch(pattern, word, re.I)), None)
    if unit is None and re.fullmatch("[uμn]s(?:ec)?|(?:micro|nano)s(?:econds)?|weeks?", word, re.I):
        raise InputError(f"{where}: times in '{word}' are not supported. Convert them to {', '.join(_UNITS)}.")
    return unit


def evident_unit(time: Floats, heading: Heading, wanted: TimeUnit | None, where: str) -> TimeUnit | None:
    """The unit of numbers whose header states none, if they are Unix seconds. Stops at other disguised dates."""
    known = np.unique(time[np.isfinite(time)])
    if len(known) and 1e9 < known[0] < 1e10 and wanted != "ms":
        return "s"
    if wanted:
        return None
    if heading.unit.isalpha():
        raise InputError(f"{where}: '{heading.unit}' is not a known unit of time. Give it with --time-unit.")
    if len(known) > 1 and 30_000 < known[0] < 60_000 and np.median(np.diff(known)) < 1:
        raise InputError(
            f"{where}: {known[0]:.10g} could be a spreadsheet's date, in days, or seconds. Give --time-unit d or s."
        )
    if len(known) and known[0] > 1e11:
        raise InputError(f"{where}: {known[0]:.15g} is too large for seconds. Give its unit with --time-unit.")
    return None


def parse_moments(cells: Cells, heading: Heading, where: str, order: DateOrder | None, repairs: list[str]) -> Floats:
    """Seconds since the earliest; NaN where a cell is no time."""
    texts = np.strings.strip(cells).tolist()
    first = next(filter(is_moment, texts))
    if _CLOCK.fullmatch(first):
        minutes_first = bool(re.search(r"(?<![:a-z])m(?:m|in)?:s", f"{heading.label} {heading.unit}", re.I))
        seconds = _clock_seconds(texts, minutes_first)
        if re.fullmatch(r"\d+:\d\d", first) and ":" not in heading.label + heading.unit:
            if any(re.match(r"(?:2[5-9]|[3-9]\d|\d{3,}):", text) for text in texts):
                raise InputError(
                    f"{where}: '{first}' could be hours and minutes, or minutes and seconds. "
                    "Call the column 'time [hh:mm]' or 'time [mm:ss]'."
                )
            repairs.append(f"read times like '{first}' as hours and minutes")
    elif re.match(r"\d{4}", first):
        seconds = _date_seconds(texts, day_first=False)
    elif order or re.match(r"\d+\.|.*[a-z]{3}.* \d+:", first, re.I):
        seconds = _date_seconds(texts, day_first=order != "month-first")
    else:
        seconds, other = sorted((_date_seconds(texts, way) for way in (True, False)), key=_unread)
        if _unread(seconds) == _unread(other) and not np.allclose(seconds, other, rtol=0, equal_nan=True):
            raise InputError(
                f"{where}: '{first}' could have the day or the month first. Give --dates day-first or month-first."
            )
    if 2 * _unread(seconds) > len(seconds):
        raise InputError(f"{where}: cannot read dates like '{first}'. Save them like 2024-01-31 23:59:00.")
    return seconds


def _unread(seconds: Floats) -> int:
    return int(np.isnan(seconds).sum())


def _clock_seconds(texts: list[str], minutes_first: bool) -> Floats:
    def parse(text: str) -> float:
        if not (match := _CLOCK.fullmatch(text)):
            return np.nan
        hours, minutes, seconds, fraction, half = match.groups("")
        part = float("0" + fraction.replace(",", "."))
        if (minutes_first or fraction) and not seconds:  # a spreadsheet writes mm:ss.0
            return 60 * float(hours) + float(minutes) + part
        hour = float(hours) % 12 + 12 * (half.upper() == "PM") if half else float(hours)
        return 3600 * hour + 60 * float(minutes) + float(seconds or 0) + part

    seconds: Floats = np.array([parse(text) for text in texts])
    known = np.isfinite(seconds)
    if seconds[known].max() < 86400:
        seconds[known] = np.unwrap(seconds[known], period=86400)  # past midnight
    seconds -= seconds[known].min()
    return seconds


def _date_seconds(texts: list[str], day_first: bool) -> Floats:
    import pandas as pd
    from pandas.tseries.api import guess_datetime_format

    stamps = np.full(len(texts), np.datetime64("NaT", "us"))
    cells = pd.Series(texts)
    for _ in range(_SPELLINGS):
        unread = np.isnat(stamps)
        example = next(filter(is_moment, cells[unread]), None)
        if example is None:
            break
        with warnings.catch_warnings(action="ignore"):
            spelling = guess_datetime_format(example, dayfirst=day_first) or _short_year(example, day_first)
            if re.match(r"%d.%m|%m.%d", spelling) and spelling.startswith("%d") != day_first:
                break  # pandas swaps day and month to make a date fit
            spelling = "ISO8601" if spelling.startswith("%Y-%m-%d") and "%p" not in spelling else spelling
            parsed = pd.to_datetime(cells[unread], format=spelling, errors="coerce", utc=True)
        stamps[unread] = parsed.dt.tz_localize(None).to_numpy("datetime64[us]")
        if not parsed.notna().any():
            cells = cells.where(cells != example, "")
    known = stamps[~np.isnat(stamps)]
    return (stamps - known.min()) / np.timedelta64(1, "s") if len(known) else np.full(len(texts), np.nan)


def _short_year(example: str, day_first: bool) -> str:
    """The spelling of dates that pandas does not guess, such as 31-Jan-24 or 1/31/24 11:59 PM."""
    match = re.fullmatch(r"(\d+)([-/. ])(\w+)\2(\d+)(?:([ T]+)\d+:\d+(:\d+)?([.,]\d+)?( ?[AP]M)?)?", example, re.I)
    if not match:
        return "ISO8601"
    lead, mark, middle, last, space, seconds, fraction, half = match.groups("")
    year = "%Y" if len(last) == 4 else "%y"
    fields = ("%d", "%b", year) if middle.isalpha() else ("%d", "%m", year) if day_first else ("%m", "%d", year)
    clock = ("%I" if half else "%H") + ":%M" + (seconds and ":%S") + (fraction and fraction[0] + "%f")
    day = mark.join(("%Y", "%m", "%d") if len(lead) == 4 else fields)
    return day + (space and space + clock + (half and half[:-2] + "%p"))
