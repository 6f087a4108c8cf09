"""A table of disturbances over time, checked against the plant that it is for."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.schema import find_name, suggest
from pidnn_kernel.signals import SECONDS, Disturbance, Signals, TimeUnit, names
from pidnn_tuner.tables.layout import Heading, matches
from pidnn_tuner.tables.sampling import LONG_GAP, usual_step
from pidnn_tuner.tables.table import Column, DataTable, read_table
from pidnn_tuner.tables.units import conversion

_Found: TypeAlias = tuple[dict[str, tuple[Floats, Floats]], float]
_REGULAR_ROWS = 20
"""Fewer rows are taken as the corners of a hand-made curve, which may be any time apart."""
_PLAIN_TABLE = (
    "Save it as one sheet or CSV with a column called time, dates as 2026-05-14 06:00, and no thousands separators."
)


def read_disturbances(path: Path, signals: Signals, columns: tuple[str, ...] = ()) -> _Found:
    """Times from 0 and values for each disturbance that the table has, and the time that it covers.

    A table without a header has the time, then `columns` or else every disturbance in order. What was repaired or
    assumed is logged, once.
    """
    try:
        status = path.stat()
    except (OSError, ValueError):
        return _read.__wrapped__(path, signals, columns, ())  # the table reader says what is wrong
    return _read(path, signals, columns, (status.st_mtime_ns, status.st_size, status.st_ino))


@lru_cache(maxsize=4)
def _read(path: Path, signals: Signals, columns: tuple[str, ...], version: tuple[int, ...]) -> _Found:
    if not signals.disturbances:
        raise InputError(f"{path}: the plant has no disturbances. Declare them under [disturbances].")
    table = _table(path, signals.time_unit)
    found = _by_name(table, signals) if table.named else _by_place(table, signals, columns)
    notes = list(table.repairs)
    if absent := [name for name in names(signals.disturbances) if name not in found]:
        notes.append(f"has no column for {', '.join(absent)}, which stay{'s' * (len(absent) == 1)} constant")
    if not table.named and (skipped := [c.name for c in table.columns if not any(c is f for f in found.values())]):
        notes.append(f"did not use {', '.join(skipped)}")

    start = min(column.time[0] for column in found.values())
    series, ends = {}, []
    for signal in signals.disturbances:
        if column := found.get(signal.name):
            _check_values(column, signal, table)
            good = np.isfinite(column.values)
            series[signal.name] = (column.time[good] - start, column.values[good])
            ends.append(column.time[-1] - start + _hold(column.time))
    for name, column in found.items():
        notes += _check_gaps(column, name, table, start, start + max(ends))
    for note in dict.fromkeys(notes):
        logging.getLogger("pidnn.tables").warning("%s: %s", path, note)
    return series, float(max(ends))


def _table(path: Path, unit: TimeUnit) -> DataTable:
    try:
        # Told a unit, the reader would take a spreadsheet's day numbers for it.
        table = read_table(path, time_unit="d" if unit == "d" else None)
    except InputError as error:
        # The reader's cures are options of `identify`, which the commands that take disturbances do not have.
        raise InputError(re.sub(r"(?<=\. )[A-Z][^.]* --[a-z].*", _PLAIN_TABLE, str(error))) from None
    if table.time_unit not in (None, unit):
        columns = (replace(c, time=c.time * SECONDS[table.time_unit] / SECONDS[unit]) for c in table.columns)
        table = replace(table, columns=tuple(columns))
    return replace(table, time_unit=unit)


def _by_name(table: DataTable, signals: Signals) -> dict[str, Column]:
    headings = [Heading(column.name, column.name) for column in table.columns]
    found = {}
    for name in names(signals.disturbances):
        places = matches(name, headings)
        if len(places) > 1:
            raise InputError(f"{table.source}: two columns are called '{name}'. Remove one.")
        if places:
            found[name] = table.columns[places[0]]
        elif matches(name, [Heading(label, label) for label in table.header]):
            raise InputError(f"{table.source}: column '{name}' is mostly empty or text. Correct it, or remove it.")
    absent = [name for name in names(signals.disturbances) if name not in found]
    others = {name.casefold() for name in names(signals.all)} | {"pidnn.status"}
    strays = [c.name for c in table.columns if c.name.casefold().removesuffix(".setpoint") not in others]
    if absent and strays:
        # It may be the missing one under another name, and to hold that constant would give a wrong result.
        raise InputError(
            f"{table.source}: header: column '{strays[0]}' is not a disturbance of the plant, and no column is called "
            f"{' or '.join(absent)}. Rename the column, or remove it. {suggest(strays[0], absent)}"
        )
    if not found:
        raise InputError(f"{table.source}: header: no column of numbers is called {' or '.join(absent)}. Add one.")
    return found


def _by_place(table: DataTable, signals: Signals, columns: tuple[str, ...]) -> dict[str, Column]:
    known = names(signals.disturbances)
    listed = tuple(name and find_name(name, known, "columns", "disturbance") for name in columns)
    places = [int(column.name.split()[-1]) - 2 for column in table.columns]
    for order in (listed, known):
        if order and places == list(range(len(order))):
            return {name: column for name, column in zip(order, table.columns, strict=True) if name}
    raise InputError(
        f"{table.source}: line {table.columns[0].lines[0] if places else 1}: it has no header and {len(places) + 1} "
        f"columns of numbers, but {len(known) + 1} are needed: time, {', '.join(known)}. Add a header that names them."
    )


def _check_values(column: Column, signal: Disturbance, table: DataTable) -> None:
    if cure := conversion(column.unit, signal.unit):
        raise InputError(
            f"{table.source}: header: {signal.name} is in {column.unit}, but the plant takes {signal.unit}. "
            f"{cure}, and correct the header."
        )
    low, high = signal.valid or (signal.min, signal.max)
    outside = (column.values < low) | (column.values > high)
    for k in np.flatnonzero(outside):
        value, unit = column.values[k], f" {signal.unit}" * bool(signal.unit)
        cause = "Correct the row, or widen the range in the plant file."
        if value < 0 <= low:
            cause = "It cannot be negative. Correct the row, or empty the cell."
        elif outside.mean() > 0.5:
            cause = f"So are {outside.mean():.0%} of its rows: is it in another unit"
            cause += "?" if table.named else ", or are the columns in another order?"
        raise InputError(
            f"{table.source}: line {column.lines[k]}: {signal.name}{f' ({column.name})' * (not table.named)} is "
            f"{value:g}, outside its range of {low:g} to {high:g}{unit}. {cause}"
        )


def _hold(time: Floats) -> float:
    """The last row holds for a usual step."""
    return float(np.median(np.diff(time))) if len(time) > 1 else 0.0


def _check_gaps(column: Column, name: str, table: DataTable, start: float, end: float) -> Iterator[str]:
    good = np.flatnonzero(np.isfinite(column.values))
    if len(good) < 2:
        raise InputError(f"{table.source}: {name} needs at least two rows with a number")
    step = usual_step(column.time)
    regular = len(good) >= _REGULAR_ROWS and (np.abs(np.diff(column.time) / step - 1) < 0.5).mean() > 0.8
    edges, rows = np.r_[start - step, column.time[good], end], np.r_[-1, good, len(column.time)]
    apart = np.diff(edges)
    for k in np.flatnonzero((np.diff(rows) > LONG_GAP) | (regular & (apart > LONG_GAP * step))):
        line = column.lines[min(rows[k] + 1, len(column.time) - 1)]
        raise InputError(
            f"{table.source}: line {line}: {name} has no value for {apart[k] - step:.4g} {table.time_unit}, too long "
            "to bridge. Fill the gap, or cut the table there."
        )
    for k in np.flatnonzero(regular & (np.diff(column.time) > 1.5 * step))[:1]:
        yield f"bridged missing rows, first before line {column.lines[k + 1]}"
