"""A table on an even time grid, cut wherever its data have a long gap."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_tuner.tables.table import Column, DataTable

LONG_GAP = 5.5
"""In a column's usual steps. Up to four missing samples are bridged."""
MAX_SAMPLES = 20_000_000


@dataclass(frozen=True)
class Stretch:
    """Evenly spaced samples without a gap: `values` is [sample][column], from time `start`."""

    start: float
    values: Floats


@dataclass(frozen=True)
class Sampled:
    sample_time: float
    stretches: tuple[Stretch, ...]
    repairs: tuple[str, ...]
    """Those of the table, and those made here."""


def usual_step(time: Floats) -> float:
    """The time between samples, without jitter and gaps."""
    steps = np.diff(time)
    middle = np.quantile(steps, 0.5, method="lower")
    step = float(steps[np.abs(steps - middle) <= middle / 2].mean())
    rounded = float(f"{step:.3g}")
    return rounded if abs(rounded - step) * len(steps) < step / 4 else step


def sample_evenly(table: DataTable, sample_time: float | None = None, held: Sequence[int] = ()) -> Sampled:
    """Put every column on one grid, by default at the table's own step.

    Columns whose index is in `held` keep each value until the next, as an actuator does. The others are
    interpolated, but never across a long gap: the result has one stretch for each run of good data.
    """
    for column in table.columns:
        if np.isfinite(column.values).sum() < (1 if table.tagged else 2):
            raise InputError(f"{table.source}: column '{column.name}' has fewer than two good values.")
    steps = [usual_step(column.time) if len(column.time) > 1 else np.inf for column in table.columns]
    step = sample_time or min([s for i, s in enumerate(steps) if i not in held] or steps)
    repairs = list(table.repairs)
    end = max(column.time[-1] for column in table.columns)
    covered = [
        _covered(column, own, end if table.tagged and i in held else None, repairs)
        for i, (column, own) in enumerate(zip(table.columns, steps, strict=True))
    ]
    spans = _common(covered)
    counts = np.floor((spans[:, 1] - spans[:, 0]) / step + 0.25) + 1
    if not len(spans) or not 0 < counts.sum() <= MAX_SAMPLES:
        cause = f"more than the limit of {MAX_SAMPLES} samples" if len(spans) else "no time in common"
        raise InputError(f"{table.source}: at a step of {step:g} the columns have {cause}. Check the times.")
    grid = np.concatenate([start + step * np.arange(n) for start, n in zip(spans[:, 0], counts, strict=True)])
    values = np.empty((len(grid), len(table.columns)))
    for i, column in enumerate(table.columns):
        good = np.isfinite(column.values)
        time, known = column.time[good], column.values[good]
        if i in held:  # a stamp that jitter made a little late still belongs to this sample
            late = 0.499 * min(step, steps[i])
            values[:, i] = known[np.maximum(np.searchsorted(time, grid + late, side="right") - 1, 0)]
        else:
            values[:, i] = np.interp(np.minimum(grid, np.repeat(spans[:, 1], counts.astype(int))), time, known)
    off = np.concatenate([np.abs(np.diff(c.time) / step - np.round(np.diff(c.time) / step)) for c in table.columns])
    if sample_time is None and off.max(initial=0) > 0.01:
        repairs.append(f"moved uneven times onto a step of {step:.4g}")
    parts = np.split(values, np.cumsum(counts[:-1]).astype(int))
    stretches = tuple(Stretch(float(start), part) for start, part in zip(spans[:, 0], parts, strict=True))
    return Sampled(step, stretches, tuple(dict.fromkeys(repairs)))


def _covered(column: Column, step: float, held_until: float | None, repairs: list[str]) -> Floats:
    """[first, last] time of each run of good data."""
    good = np.flatnonzero(np.isfinite(column.values))
    time = column.time[good]
    ends, apart = time, np.diff(time)
    long = apart > LONG_GAP * step
    if held_until is not None:
        # A historian stores an actuator only when it moves, so only a bad entry ends its value.
        ends = np.append(column.time, held_until)[good + 1]
        long = np.diff(good) > 1
    elif (short := ~long & (apart > 1.5 * step)).any():
        repairs.append(f"bridged short gaps: {short.sum()}, first after line {column.lines[good[short.argmax()]]}")
    if long.any():
        repairs.append(f"cut the log at long gaps: {long.sum()}, first after line {column.lines[good[long.argmax()]]}")
    return np.column_stack((time[np.r_[True, long]], ends[np.r_[long, True]]))


def _common(covered: list[Floats]) -> Floats:
    """The intervals that every column covers."""
    starts, ends = np.concatenate(covered).T
    moments = np.r_[starts, ends]
    order = np.argsort(moments, kind="stable")
    inside = np.flatnonzero(np.cumsum(np.where(order < len(starts), 1, -1)) == len(covered))
    return np.column_stack((moments[order[inside]], moments[order[inside + 1]]))
