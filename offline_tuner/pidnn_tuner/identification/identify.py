"""`identify`: from logs to a model, or to the reason why they give none."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np

from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import PathLike
from pidnn_kernel.files.schema import find_name, suggest
from pidnn_kernel.signals import MAX_SIGNALS, Signal, Signals, TimeUnit, names
from pidnn_tuner.identification.checks import MIN_FIT, judge, remarks
from pidnn_tuner.identification.evidence import fit_percent
from pidnn_tuner.identification.limits import describe
from pidnn_tuner.identification.logs import Log, check_units, records, table_of
from pidnn_tuner.identification.model import fit_sensor
from pidnn_tuner.identification.result import Comparison, Identification
from pidnn_tuner.tables.numbers import DecimalMark
from pidnn_tuner.tables.table import DataTable, check_timing, read_table
from pidnn_tuner.tables.times import DateOrder

if TYPE_CHECKING:
    from pidnn_tuner.plants.plant import LoadedPlant

Columns: TypeAlias = str | Sequence[str | int]
_Wanted: TypeAlias = list[tuple[str, str | int]]
"""Each signal's name, or "" to take the column's, and its column."""
_OVERSAMPLED = 500
"""With more samples than this in the quickest lag, the tuner is left to choose the sample time."""


def identify(
    logs: Log | Sequence[Log],
    actuators: Columns = (),
    sensors: Columns = (),
    *,
    disturbances: Columns = (),
    time: str | int | None = None,
    sample_time: float | None = None,
    time_unit: TimeUnit | None = None,
    validate: Log | None = None,
    signals: "PathLike | LoadedPlant | None" = None,
    min_fit: float = MIN_FIT,
    name: str = "",
    fault_codes: Sequence[float] = (),
    decimal: DecimalMark | None = None,
    dates: DateOrder | None = None,
    sheet: str | None = None,
) -> Identification:
    """Fit a linear model with dead times to logged data, and judge it.

    Parameters
    ----------
    logs
        One or several files, dicts of arrays or DataFrames.
    actuators, sensors, disturbances
        Columns, by name or by number from 1, as a list or as "a,b". "name=column" renames one.
    time, sample_time
        The time column, or else the time between rows. By default the time column is found.
    time_unit
        Of times whose header states none. By default that of `signals`, or seconds.
    validate
        A log that is only used to score the model. Without it, parts of `logs` are held out in turn.
    signals
        A plant, or a plant file without a model, that gives limits, units and safe values. Its actuators and
        sensors are the default columns.
    min_fit
        The lowest held-out fit, in percent, that is accepted.
    fault_codes, decimal, dates, sheet
        As for `read_table`.

    Returns
    -------
    Identification
        Also for a refused model. Then `passed` is false, and `plant` and `save` raise CheckError.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> heater = np.repeat([0, 10, -10, 10, 0, -10, 10, 0], 40)
    >>> log = {"heater": heater, "temperature": lfilter([0, 0, 0.2], [1, -0.9], heater)}
    >>> result = pidnn.identify(log, actuators=["heater"], sensors=["temperature"], sample_time=5)
    >>> result.passed, round(result.elements["temperature"]["heater"].gain, 2)
    (True, 2.0)
    >>> result.save("oven.toml")
    """
    declared, plant_step = None, None
    if signals is not None:
        from pidnn_tuner.plants.load import load_signals

        plant_name, declared, plant_step = load_signals(signals)
        name = name or plant_name
    time_unit = check_timing(time, sample_time, time_unit)
    if not 0 <= min_fit <= 100:
        raise InputError("--min-fit must be from 0 to 100.")
    from_file = partial(
        read_table, time=time, sample_time=sample_time, time_unit=time_unit, fault_codes=fault_codes,
        decimal=decimal, dates=dates, sheet=sheet,
    )  # fmt: skip
    given = list(logs) if isinstance(logs, list | tuple) else [cast(Log, logs)]
    if not given:
        raise InputError("give at least one log.")
    if not (declared or (len(actuators) and len(sensors))) and isinstance(given[0], str | os.PathLike):
        raise InputError(
            f'{given[0]}: name its --actuators and --sensors, as "COLUMN,COLUMN" or "NAME=COLUMN". '
            + suggest("", [column.name for column in from_file(given[0]).columns])
        )
    groups = (
        _wanted(actuators, declared.actuators if declared else (), "actuator"),
        _wanted(disturbances, declared.disturbances if declared and disturbances else (), "disturbance"),
        _wanted(sensors, declared.sensors if declared else (), "sensor"),
    )
    keys, inputs = [key for group in groups for _, key in group], len(groups[0]) + len(groups[1])

    def read(log: Log) -> DataTable:
        if isinstance(log, str | os.PathLike):
            return from_file(log, keys)
        return table_of(log, keys, time, sample_time, time_unit, fault_codes)

    tables, scored = [read(log) for log in given], [] if validate is None else [read(validate)]
    labels = _labels(groups, tables[0])
    check_units(tables + scored, labels, declared)
    unit = declared.time_unit if declared else tables[0].time_unit or "s"
    training, repairs = records(tables, inputs, unit)
    validation, more = records(scored, inputs, unit)

    models, held_out = zip(*(fit_sensor(training, i) for i in range(len(groups[2]))), strict=True)
    comparisons = [Comparison(record, np.array(runs), False) for record, *runs in zip(training, *held_out, strict=True)]
    comparisons += [Comparison(record, np.array([m.follow(record) for m in models]), True) for record in validation]
    found = describe(labels, len(groups[0]), declared, training, models, unit)
    fit = _fits(found, [c for c in comparisons if c.validation == bool(validation)])
    checks, next_test = judge(found, training, models, fit, min_fit)
    notes = [f"{t.source}: no unit of time is stated, so {unit} is assumed" for t in tables if t.time_unit is None]
    notes += remarks(found, [*training, *validation])
    if plant_step is None and any(model.lag < _OVERSAMPLED or model.family.integrating for model in models):
        plant_step = float(f"{training[0].sample_time:.2g}")
    name = name or Path(tables[0].source).stem
    repairs += more
    return Identification(
        name, found, plant_step, fit, checks, next_test, tuple(repairs), tuple(notes), models, tuple(comparisons)
    )


def _wanted(columns: Columns, declared: Sequence[Signal], kind: str) -> _Wanted:
    keys = [key.strip() for key in columns.split(",") if key.strip()] if isinstance(columns, str) else list(columns)
    keys = keys or [*names(declared)]
    if not (kind == "disturbance" or keys) or len(keys) > MAX_SIGNALS:
        raise InputError(f"--{kind}s: name from 1 to {MAX_SIGNALS} columns, or give a plant file with --signals.")
    wanted: _Wanted = []
    for k, key in enumerate(keys):
        name, _, column = str(key).partition("=") if key not in names(declared) else (str(key), "", "")
        if not (name and column):
            name, column = "", str(key)
        if declared:
            by_place = not name and column.isdigit() and len(keys) == len(declared)
            name = declared[k].name if by_place else find_name(name or column, names(declared), "--signals", kind)
        wanted.append((name.strip(), key if column == str(key) else column))
    return wanted


def _labels(groups: Sequence[_Wanted], table: DataTable) -> list[tuple[str, str]]:
    """Each signal's name and unit."""
    columns, labels = iter(table.columns), []
    for letter, group in zip("udy", groups, strict=True):
        for k, ((name, _), column) in enumerate(zip(group, columns, strict=False)):
            labels.append((name or (column.name if table.named else "") or f"{letter}{k + 1}", column.unit))
    keys = [str(key).casefold() for group in groups for _, key in group]
    for taken in (keys, [name for name, _ in labels]):
        if twice := [name for name in taken if taken.count(name) > 1]:
            raise InputError(f"{table.source}: '{twice[0]}' is used twice. Give each signal its own column and name.")
    return labels


def _fits(signals: Signals, comparisons: Sequence[Comparison]) -> dict[str, float]:
    def joined(part: Callable[[Comparison], Any]) -> Any:
        # About each record's own mean: offsets are estimated, so a difference between records earns nothing.
        return np.hstack([part(c) - c.record.sensors.mean(axis=1, keepdims=True) for c in comparisons])

    rows = zip(names(signals.sensors), joined(lambda c: c.record.sensors), joined(lambda c: c.modelled), strict=True)
    return {name: fit_percent(measured, modelled) for name, measured, modelled in rows}
