"""`read_table`: the chosen columns of a file as numbers over time, with a list of what was repaired."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any, cast

import numpy as np

from pidnn_kernel.arrays import Bools, Floats, Ints
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import PathLike
from pidnn_kernel.files.schema import convert
from pidnn_kernel.signals import SECONDS, TimeUnit
from pidnn_tuner.tables import times
from pidnn_tuner.tables.layout import Heading, Layout, filled, find_column, find_layout, matches
from pidnn_tuner.tables.numbers import Cells, DecimalMark, is_moment, parse_numbers, proven_marks, readings, tidy
from pidnn_tuner.tables.rows import HEAD_ROWS, open_rows

_TEXT = np.dtypes.StringDType()
_CHUNK = 500
_OPC_GOOD = 192
_RUN = 10
"""This many rows that cover the same times again, with other values, are a second run."""


@dataclass(frozen=True)
class Column:
    """One signal. `time` rises strictly; `values` is NaN where a cell was bad."""

    name: str
    unit: str
    time: Floats
    values: Floats
    lines: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    """Where each value is, if it came from a file."""


@dataclass(frozen=True)
class DataTable:
    """The columns that were asked for, in that order. `time_unit` is None if nothing stated it."""

    source: str
    columns: tuple[Column, ...]
    time_unit: TimeUnit | None
    named: bool
    """Whether the file names its columns."""
    tagged: bool
    """Whether it has one tag per row. Each column then has times of its own."""
    repairs: tuple[str, ...]
    header: tuple[str, ...] = ()
    """The name of every column in the file, whether or not it was read."""

    def __getitem__(self, name: str) -> Column:
        return self.columns[find_column(name, [Heading(c.name, c.name) for c in self.columns], self.source)]


def read_table(
    path: PathLike,
    columns: Sequence[str | int] | None = None,
    *,
    time: str | int | None = None,
    sample_time: float | None = None,
    time_unit: TimeUnit | None = None,
    fault_codes: Sequence[float] = (),
    decimal: DecimalMark | None = None,
    dates: times.DateOrder | None = None,
    sheet: str | None = None,
) -> DataTable:
    """Read signals over time from CSV, TSV, space-separated text or xlsx.

    Parameters
    ----------
    columns
        Names (in any case, with or without their unit), tags, or numbers from 1. By default, every
        column of numbers but the time.
    time, sample_time
        The time column, or else the time between rows. By default, the column of dates or the one called
        time, or the first of a file without a header.
    time_unit
        The unit of the result. Times whose header states no unit are taken to be in it. Dates become the
        time since the earliest.
    fault_codes
        Numbers that stand for a bad reading, such as -9999.
    decimal, dates, sheet
        Needed only where the file is ambiguous; the error then says so.

    Examples
    --------
    >>> table = read_table("log.csv", ["heater", "temperature"], fault_codes=[-9999])  # doctest: +SKIP
    >>> table["heater"].time, table["heater"].values, table.repairs  # doctest: +SKIP
    """
    source, repairs = str(path), list[str]()
    time_unit = check_timing(time, sample_time, time_unit)
    decimal = decimal and convert(decimal, cast(Any, DecimalMark), "--decimal")
    dates = dates and convert(dates, cast(Any, times.DateOrder), "--dates")
    columns = [columns] if isinstance(columns, str) else columns
    rows = open_rows(path, sheet, repairs)
    head = list(islice(rows, HEAD_ROWS))
    layout = find_layout(head, columns or (), source)
    if (titles := sum(map(bool, map(filled, head[: layout.start]))) - layout.named) > 0:
        repairs.append(f"skipped {_count(titles, 'row')} of titles or units above the data")

    clock: list[int] = []
    if sample_time is None:
        first = times.find_time(layout, source) if time is None else _find(time, layout, source)
        clock = times.stamp_columns(layout, first)
    tags = _tag_columns(layout, columns, clock)
    if tags:
        chosen = tags
    elif columns is None:
        chosen = [i for i in range(len(layout.headings)) if i not in clock and layout.mostly(i, readings)]
    else:
        chosen = [_find(key, layout, source) for key in columns]
    if time is None and not layout.named and set(clock) & set(chosen):
        raise InputError(f"{source}: column {clock[0] + 1} is not the time. Give --time or --sample-time.")

    cells, lines = _gather(chain(head[layout.start :], rows), layout, {*clock, *chosen}, repairs)
    marks = proven_marks(row[i] for row in layout.body[:50] for i in range(min(len(row), 200)))
    reading = _Reading(source, layout, cells, lines, repairs, decimal, marks, fault_codes)
    if sample_time is None:
        moments, unit = reading.time(clock, time_unit, dates)
    else:
        moments, unit = np.arange(len(lines), dtype=np.float64) * sample_time, time_unit
    timed = np.isfinite(moments)
    reading.note(~timed, "dropped {} without a readable time", "row")
    if tags:
        found = reading.by_tag(tags, columns, moments if clock else None, sample_time or 0.0)
    else:
        found = [reading.column(layout.headings[i], cells[i], moments, timed) for i in chosen]
    named = layout.named or bool(tags)
    header = tuple(heading.name for heading in layout.headings)
    return DataTable(source, tuple(found), unit, named, bool(tags), tuple(dict.fromkeys(repairs)), header)


def check_timing(time: str | int | None, sample_time: float | None, unit: TimeUnit | None) -> TimeUnit | None:
    """Refuse options that contradict each other, and return the unit as we spell it."""
    if sample_time is not None and (time is not None or not 0 < sample_time < math.inf):
        raise InputError("give either --time, or a --sample-time above zero.")
    return unit and cast(TimeUnit, convert(unit, cast(Any, TimeUnit), "--time-unit"))


def _find(key: str | int, layout: Layout, source: str) -> int:
    return find_column(key, layout.headings, source, layout.named)


def _count(number: int, thing: str) -> str:
    return f"{number} {thing}{'s' * (number != 1)}"


def _tag_columns(layout: Layout, wanted: Sequence[str | int] | None, clock: list[int]) -> list[int]:
    """The columns of the tag, the value and any quality, if the table has one tag per row."""
    if wanted and all(matches(key, layout.headings) for key in wanted):
        return []
    others = [i for i in range(len(layout.headings)) if i not in clock and layout.sample(i)]
    numeric = [i for i in others if layout.mostly(i, readings)]
    quality = layout.called("(?:data ?)?quality|status")[:1]
    numeric = [i for i in numeric if i not in quality]
    texts = [i for i in others if i not in numeric + quality]
    holding = [i for i in texts if any(matches(k, _tags(layout.sample(i))) for k in map(str, wanted or ()))]
    tag = layout.called("tag.?(?:name|path)?|name|signal|variable|point|item|channel|sensor|_field") or holding
    value = layout.called("_?value|val|wert|reading") or (numeric if len(numeric) == 1 else [])
    return [tag[0], value[0], *quality] if tag and value and tag[0] in texts else []


def _tags(cells: Sequence[str]) -> list[Heading]:
    return [Heading.parse(cell) for cell in dict.fromkeys(cells)]


def _bad_qualities(texts: set[str]) -> set[str]:
    """Words; or OPC's codes, where its good one shows that they are in use. Other systems call 0 good."""
    codes = {text: readings(text).get(".", math.inf) for text in texts}
    opc = _OPC_GOOD in codes.values()
    return {t for t in texts if re.match("bad|uncertain|invalid", tidy(t), re.I) or (opc and codes[t] < _OPC_GOOD)}


def _gather(
    rows: Iterator[list[str]], layout: Layout, used: set[int], repairs: list[str]
) -> tuple[dict[int, Cells], Ints]:
    """The cells of the used columns, and each row's line. A row that may have shifted is blanked."""
    width = len(layout.headings)
    blank = [""] * width
    parts: dict[int, list[Cells]] = {i: [] for i in used}
    skipped, misshapen, total = [], [], 0
    while chunk := list(islice(rows, _CHUNK)):
        for k, row in enumerate(chunk):
            if len(row) == width == layout.usual and row[0][-1:].isdigit():
                continue
            if not filled(row) or re.fullmatch(r"(?:totals?|sum|average|mean):?|```\w*", row[0].strip(), re.I):
                skipped.append(total + k)
                chunk[k] = blank
            elif filled(row) > width or (len(row) < layout.usual and filled(row) < width):
                misshapen.append(total + k)
                chunk[k] = blank
            else:
                chunk[k] = row + blank[len(row) :]
        for i, part in parts.items():
            part.append(np.array([row[i] for row in chunk], dtype=_TEXT))
        total += len(chunk)
    if misshapen:
        where = f"first at line {layout.start + misshapen[0] + 1}"
        repairs.append(f"ignored {_count(len(misshapen), 'row')} with too few or too many cells, {where}")
    kept = np.delete(np.arange(total), skipped)
    whole = {i: np.concatenate(parts.pop(i)) for i in used}
    return {i: cells[kept] if skipped else cells for i, cells in whole.items()}, kept + layout.start + 1


@dataclass(frozen=True)
class _Reading:
    """The cells of one file, on their way to numbers."""

    source: str
    layout: Layout
    cells: dict[int, Cells]
    lines: Ints
    repairs: list[str]
    decimal: DecimalMark | None
    marks: set[DecimalMark]
    fault_codes: Sequence[float]

    def note(self, rows: Bools, text: str, thing: str) -> None:
        if rows.any():
            counted = text.replace("{}", _count(int(rows.sum()), thing), 1)
            self.repairs.append(f"{counted}, first at line {self.lines[rows].min()}")

    def time(
        self, clock: list[int], wanted: TimeUnit | None, dates: times.DateOrder | None
    ) -> tuple[Floats, TimeUnit | None]:
        heading, cells = self.layout.headings[clock[0]], self.cells[clock[0]]
        where = f"{self.source}: time column '{heading.label}'"
        stated: TimeUnit | None = "s"
        if len(clock) == 2:
            cells = np.strings.replace(cells, " 00:00:00", "") + " " + self.cells[clock[1]]
        if self.layout.mostly(clock[0], is_moment):
            moments = times.parse_moments(cells, heading, where, dates, self.repairs)
        else:
            moments = parse_numbers(cells, where, self.decimal, self.marks)
            stated = times.stated_unit(heading, where) or times.evident_unit(moments, heading, wanted, where)
        if not np.isfinite(moments).any():
            raise InputError(f"{where}: holds no times. Name the right one with --time, or give --sample-time.")
        if stated and wanted and stated != wanted:
            moments = moments * SECONDS[stated] / SECONDS[wanted]
        return moments, wanted or stated

    def by_tag(
        self, tags: list[int], wanted: Sequence[str | int] | None, moments: Floats | None, step: float
    ) -> list[Column]:
        codes: dict[str, int] = {}
        spelled = np.array([codes.setdefault(cell, len(codes)) for cell in self.cells[tags[0]].tolist()])
        headings = list({h.label.casefold(): h for h in reversed(_tags(list(codes))) if h.label}.values())[::-1]
        labels = np.array([Heading.parse(cell).label.casefold() for cell in codes])
        cells = self.cells[tags[1]]
        for column in tags[2:]:
            quality = self.cells[column].tolist()
            bad = _bad_qualities(set(quality))
            cells[[text in bad for text in quality]] = "Bad"
        if wanted is not None:
            headings = [headings[find_column(key, headings, self.source)] for key in wanted]
        found = []
        for heading in headings:
            rows = (labels == heading.label.casefold())[spelled]
            own = (np.cumsum(rows) - 1) * step if moments is None else moments
            found.append(self.column(heading, cells, own, rows & np.isfinite(own)))
        return found

    def column(self, heading: Heading, cells: Cells, time: Floats, rows: Bools) -> Column:
        if not rows.all():
            return replace(self, lines=self.lines[rows]).column(heading, cells[rows], time[rows], rows[rows])
        where = f"{self.source}: column '{heading.label}'"
        values = parse_numbers(cells, where, self.decimal, self.marks)
        bad, coded = ~np.isfinite(values), np.isin(values, self.fault_codes)
        if bad.all():
            example = f", only text like '{cells[0][:40]}'" if len(cells) and cells[0] else ""
            raise InputError(f"{where}: holds no numbers{example}. Choose another column.")
        self.note(bad, f"ignored {{}} of '{heading.name}' without a number", "cell")
        self.note(coded, f"ignored {{}} in '{heading.name}'", "fault code")
        values[bad | coded] = np.nan
        if (np.diff(time) > 0).all():
            return Column(heading.name, heading.unit, time, values, self.lines)
        self._refuse_second_run(time, values)
        self.note(np.diff(time, prepend=-np.inf) < 0, "sorted {} whose time went back", "row")
        order = np.lexsort((np.isfinite(values), time))  # of equal times, the last good one stays
        repeated = np.append(np.diff(time[order]) == 0, False)
        clashes = order[1:][repeated[:-1] & (np.abs(np.diff(values[order])) > 0)]
        if len(clashes) > max(_RUN, len(time) / 3):
            raise InputError(
                f"{self.source}: line {self.lines[clashes].min()}: many rows share a time but not their values, as "
                "when a spreadsheet cuts off the seconds. Save the times in full, or give --sample-time."
            )
        self.note(repeated[np.argsort(order)], "dropped {} whose time came twice", "row")
        kept = order[~repeated]
        return Column(heading.name, heading.unit, time[kept], values[kept], self.lines[kept])

    def _refuse_second_run(self, time: Floats, values: Floats) -> None:
        """Sorting would shuffle two runs into one."""
        edges = np.r_[0, np.flatnonzero(np.diff(time) < 0) + 1, len(time)]
        long = np.diff(edges) >= _RUN
        for k in np.flatnonzero(long[:-1] & long[1:]):
            before, after = slice(edges[k], edges[k + 1]), slice(edges[k + 1], edges[k + 2])
            shared = (time[after] >= time[before][0]) & (time[after] <= time[before][-1])
            differ = np.abs(np.interp(time[after], time[before], values[before]) - values[after]) > 0
            if (shared & differ).sum() >= _RUN and (time[before] <= time[after][-1]).sum() >= _RUN:
                raise InputError(
                    f"{self.source}: line {self.lines[edges[k + 1]]}: the time starts again, with other "
                    "values, as after a restart or a change of the clocks. Split the file there."
                )
