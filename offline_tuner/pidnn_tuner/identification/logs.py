"""Logs as even stretches of inputs and sensors, in one time unit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeAlias

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import PathLike
from pidnn_kernel.signals import MAX_MAGNITUDE, SECONDS, Signals, TimeUnit
from pidnn_tuner.tables.sampling import sample_evenly, usual_step
from pidnn_tuner.tables.table import Column, DataTable
from pidnn_tuner.tables.units import conversion

Log: TypeAlias = PathLike | Mapping[Any, Any]
"""A file, or columns by name, as in a dict of arrays or a pandas DataFrame."""
SHORTEST_STRETCH = 20


@dataclass(frozen=True)
class Record:
    """A stretch of one log without a gap. `inputs` and `sensors` are [signal][sample]."""

    source: str
    start: float
    sample_time: float
    inputs: Floats
    sensors: Floats

    @property
    def time(self) -> Floats:
        return self.start + self.sample_time * np.arange(self.inputs.shape[1], dtype=np.float64)


def table_of(
    log: Mapping[Any, Any],
    keys: Sequence[str | int],
    time: str | int | None,
    sample_time: float | None,
    unit: TimeUnit | None,
    fault_codes: Sequence[float],
) -> DataTable:
    """Columns that are already in memory."""
    clock = [] if sample_time is not None else ["time" if time is None else time]
    try:
        arrays = [np.asarray(log[name]) for name in (*keys, *clock)]
        if clock and _are_dates(arrays[-1]):
            unit = unit or "s"
            arrays[-1] = (arrays[-1] - arrays[-1][:1]).astype("m8[us]") / np.timedelta64(1, "s") / SECONDS[unit]
        values = np.column_stack([np.asarray(array, dtype=np.float64) for array in arrays]).T
    except KeyError as error:
        raise InputError(f"the log has no column {error}. Give time or sample_time, and each signal.") from None
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(f"a log is a file, or named columns of numbers that are all of one length: {error}") from None
    if len(values) != len(arrays):
        raise InputError("each column of the log must be one signal, not a matrix. Give each its own name.")
    moments = values[-1] if sample_time is None else np.arange(values.shape[1], dtype=np.float64) * sample_time
    if not (np.isfinite(moments).all() and (np.diff(moments) > 0).all()):
        raise InputError("the log's times must rise from row to row. Sort them, and drop repeats.")
    lines = np.arange(1, len(moments) + 1)
    columns = tuple(
        Column(str(key), "", moments, np.where(np.isin(own, fault_codes), np.nan, own), lines)
        for key, own in zip(keys, values, strict=False)
    )
    return DataTable("the log", columns, unit, named=True, tagged=False, repairs=())


def _are_dates(times: np.ndarray) -> bool:
    """NumPy would turn them into counts of their tick, such as nanoseconds."""
    return bool(times.size) and isinstance(times.flat[0], np.datetime64 | np.timedelta64 | datetime | timedelta)


def check_units(tables: Sequence[DataTable], labels: Sequence[tuple[str, str]], declared: Signals | None) -> None:
    """A column in another unit than the plant file's, or an earlier log's, would give a wrong gain."""
    known = {signal.name: ("the plant", signal.unit) for signal in (declared.all if declared else ()) if signal.unit}
    for table in tables:
        for (name, _), column in zip(labels, table.columns, strict=True):
            if column.unit:
                source, unit = known.setdefault(name, (table.source, column.unit))
                if cure := conversion(column.unit, unit):
                    raise InputError(
                        f"{table.source}: header: {name} is in {column.unit}, but {source} has it in {unit}. "
                        f"{cure}, and correct the header."
                    )


def records(tables: Sequence[DataTable], inputs: int, unit: TimeUnit) -> tuple[list[Record], list[str]]:
    """All tables at the step of the finest, and their repairs. Their first columns are the `inputs`."""
    factors = [SECONDS[table.time_unit or unit] / SECONDS[unit] for table in tables]
    steps = [
        min((usual_step(c.time) for c in table.columns[inputs:] if len(c.time) > 1), default=np.inf) * factor
        for table, factor in zip(tables, factors, strict=True)
    ]
    found, repairs = [], []
    for table, factor, step in zip(tables, factors, steps, strict=True):
        sampled = sample_evenly(table, None if step == min(steps) else min(steps) / factor, range(inputs))
        lengths = np.array([len(stretch.values) for stretch in sampled.stretches])
        shortest = max(SHORTEST_STRETCH + 5 * inputs, lengths.max() / 100)
        if lengths.max() < shortest:
            cause = "".join(f" Reading it {repair}." for repair in sampled.repairs)
            raise InputError(
                f"{table.source}: only {lengths.max()} good samples in a row, and {shortest:.0f} are needed.{cause}"
            )
        repairs += [f"{table.source}: {repair}" for repair in sampled.repairs]
        if dropped := lengths[lengths < shortest].sum():
            repairs.append(f"{table.source}: dropped {dropped} samples in stretches too short to use")
        for stretch in sampled.stretches:
            if np.abs(stretch.values).max() > MAX_MAGNITUDE / 10:
                raise InputError(f"{table.source}: holds {np.abs(stretch.values).max():g}. Is it for --fault-codes?")
            if len(stretch.values) >= shortest:
                signals = np.split(np.ascontiguousarray(stretch.values.T), [inputs])
                found.append(Record(table.source, stretch.start * factor, min(steps), *signals))
    return found, repairs
