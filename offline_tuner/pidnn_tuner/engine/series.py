"""Disturbances over time: from a scenario's table, or from its formulas."""

from pathlib import Path
from typing import TypeAlias

import casadi as ca
import msgspec
import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import PathLike, as_path
from pidnn_kernel.files.schema import find_name, suggest
from pidnn_kernel.signals import names
from pidnn_tuner.brief.scenarios import Scenario
from pidnn_tuner.plants.expressions import mentioned, parse
from pidnn_tuner.plants.plant import LoadedPlant

_MOST_ROWS = 20_000_000
GIVEN = "disturbances"
"""The name of the scenario that `--disturbances` makes."""
Series: TypeAlias = dict[str, tuple[Floats, Floats]]
"""Times and values, for each disturbance that moves. Runs interpolate between them."""


def scenario_series(plant: LoadedPlant, scenario: Scenario) -> Series:
    """The disturbances that the scenario gives, over all of its duration."""
    layers, seen = [scenario], set()
    while (name := layers[-1].disturbances_from) is not None:
        name = find_name(name, plant.scenarios, f"{_where(plant, layers[-1])}_from", "scenario")
        if name in seen:
            raise InputError(f"{_where(plant, layers[-1])}_from: it leads back to itself. Remove one.")
        seen.add(name)
        layers.append(plant.scenarios[name])
    series: Series = {}
    for layer in reversed(layers):
        if isinstance(layer.disturbances, str):
            series |= _from_table(plant, layer, scenario.duration)
        elif layer.disturbances:
            time = np.arange(max(1, round(scenario.duration / plant.sample_time)), dtype=np.float64) * plant.sample_time
            series |= _from_formulas(plant, layer.disturbances, series, time, _where(plant, layer))
    return series


def scenario_for(plant: LoadedPlant, path: PathLike) -> Scenario:
    """The scenario that plays a whole table: the plant's first that has disturbances, or else a plain one.

    One that repeats keeps its unscored start, and then scores one full round of the table.
    """
    known = (plant.scenarios[name] for name in (*plant.goals.scenarios, *plant.scenarios))
    scenario = next((s for s in known if s.varies and not s.faults), Scenario(duration=plant.sample_time))
    scenario = msgspec.structs.replace(scenario, disturbances=str(as_path(path).absolute()), disturbances_from=None)
    duration = table_length(plant, scenario) + scenario.score_from * scenario.repeat
    if duration <= max([scenario.score_from, *(event.at for event in scenario.events)]):
        return scenario
    return msgspec.structs.replace(scenario, duration=duration)


def with_disturbances(plant: LoadedPlant, path: PathLike) -> LoadedPlant:
    """The table takes the place of the goals' scenarios."""
    goals = msgspec.structs.replace(plant.goals, scenarios=(GIVEN,))
    return plant.replace(goals=goals, scenarios={**plant.scenarios, GIVEN: scenario_for(plant, path)})


def table_length(plant: LoadedPlant, scenario: Scenario) -> float:
    """Of the scenario's table, with the time that its last row holds for."""
    return _read(plant, scenario)[1]


def _where(plant: LoadedPlant, scenario: Scenario) -> str:
    name = next((f"scenarios.{name}." for name, known in plant.scenarios.items() if known is scenario), "")
    return f"{plant.source}: {name}disturbances"


def _read(plant: LoadedPlant, scenario: Scenario) -> tuple[Series, float]:
    from pidnn_tuner.tables.disturbances import read_disturbances

    return read_disturbances((plant.folder or Path()) / str(scenario.disturbances), plant.signals, scenario.columns)


def _from_table(plant: LoadedPlant, scenario: Scenario, duration: float) -> Series:
    series, length = _read(plant, scenario)
    if duration <= length * (1 + 1e-5) + plant.sample_time:
        return series
    unit = plant.signals.time_unit
    if not scenario.repeat:
        raise InputError(
            f"{scenario.disturbances}: it covers {length:g} {unit}, but the scenario lasts {duration:g} {unit}. "
            "Check the unit of its time, shorten the scenario, or give the scenario `repeat = true`."
        )
    rounds = np.ceil(duration / length)
    if rounds * max(len(time) for time, _ in series.values()) > _MOST_ROWS:
        raise InputError(f"{scenario.disturbances}: it covers only {length:g} {unit}. Check the unit of its time.")
    starts = length * np.arange(rounds)[:, None]
    return {name: ((starts + time).ravel(), np.tile(values, len(starts))) for name, (time, values) in series.items()}


def _from_formulas(
    plant: LoadedPlant, formulas: dict[str, str | float], before: Series, time: Floats, where: str
) -> Series:
    """A disturbance's name stands for its value so far. A formula with any other name is a step for later ones."""
    disturbances = {signal.name: signal for signal in plant.signals.disturbances}
    inputs = ca.SX.sym("inputs", 1 + len(before))
    known = {name: ca.SX(value) for name, value in plant.parameters.items()}
    known |= {name: ca.SX(signal.nominal) for name, signal in disturbances.items()}
    known |= dict(zip(("time", *before), ca.vertsplit(inputs), strict=True))
    declared = {name.casefold(): name for name in disturbances}
    used = {word.casefold() for text in formulas.values() for word in mentioned(str(text))}
    given = []
    for key, text in formulas.items():
        name = key if key in disturbances else declared.get(key.casefold(), key)
        if name not in disturbances and key.casefold() not in used:
            hint = suggest(key, names(plant.signals.disturbances))
            raise InputError(f"{where}.{key}: it is not a disturbance, and no formula uses it. {hint}")
        known[name] = parse(str(text), known, f"{where}.{key}")
        given += [name] * (name in disturbances)

    evaluate = ca.Function("formulas", [inputs], [ca.densify(ca.vertcat(*(known[name] for name in given)))])
    arguments = np.column_stack([time, *(np.interp(time, *column) for column in before.values())])
    results = np.empty((len(time), len(given)))
    # Through buffers, since CasADi's own conversion of arrays takes ten times longer than the formulas.
    buffer, run = evaluate.map(len(time)).buffer()
    buffer.set_arg(0, arguments.data)
    buffer.set_res(0, results.data)
    run()
    for name, values in zip(given, results.T, strict=True):
        low, high = disturbances[name].valid or (disturbances[name].min, disturbances[name].max)
        for k in np.flatnonzero(~((low <= values) & (values <= high))):
            raise InputError(
                f"{where}.{name}: it is {values[k]:g} at time {time[k]:g}, outside its range of {low:g} to {high:g}. "
                "Correct the formula, or widen the range."
            )
    return {name: (time, values) for name, values in zip(given, results.T, strict=True)}
