"""Run a controller against a plant, on the kernel that gets deployed."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from pidnn_kernel.controller import Controller, as_controller
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import PathLike, as_path
from pidnn_kernel.files.schema import checked, find_name, read_toml
from pidnn_kernel.signals import names
from pidnn_kernel.trace import Trace
from pidnn_tuner.analysis.plant_set import nominal_cases
from pidnn_tuner.brief.scenarios import Event, Scenario
from pidnn_tuner.engine.runs import Run
from pidnn_tuner.engine.series import scenario_for
from pidnn_tuner.plants.load import load_plant
from pidnn_tuner.plants.plant import LoadedPlant
from pidnn_tuner.scoring.scores import goal_loop, settle
from pidnn_tuner.scoring.trials import shown_trials

ScenarioLike: TypeAlias = Scenario | dict[str, Any] | PathLike | None


def simulate(
    plant: Any,
    controller: Controller | PathLike,
    scenario: ScenarioLike = None,
    *,
    disturbances: PathLike | None = None,
    seed: int = 0,
) -> Trace:
    """Run the closed loop through a scenario.

    Parameters
    ----------
    plant
        Anything that `load_plant` takes.
    controller
        A controller or its file. It is not changed.
    scenario
        A scenario or a dict of its keys, the name of one in the plant file, or a file that holds one. By default
        the plant's first, or else a tour of set-point steps and loads.
    disturbances
        A table of disturbances over time, in place of the scenario's.
    seed
        Of the noise.

    Examples
    --------
    >>> pi = pidnn.Controller.from_gains([[0.4, 0], [0, -0.07]], [[0.05, 0], [0, -0.003]], sample_time=0.1)
    >>> pidnn.simulate("wood-berry", pi).save("trace.csv")
    """
    plant, controller = pair(plant, controller)
    chosen = choose_scenario(plant, controller, scenario, disturbances)
    if chosen.faults:
        raise InputError(f"{plant.source}: this scenario has faults, which only `pidnn hil` injects. Run it there.")
    run = Run.of(plant, chosen, controller.setpoints, seed)
    return goal_loop(plant).run(controller, run, full_trace=True).trace


def pair(plant: Any, controller: Controller | PathLike) -> tuple[LoadedPlant, Controller]:
    """The plant at the controller's sample time, and the controller with limits: its own, or else the plant's."""
    loaded: LoadedPlant = load_plant(plant)
    controller = as_controller(controller)
    law = controller.law
    try:
        law.check_fits(loaded.signals)
    except InputError as error:
        raise InputError(f"{controller.source} does not fit {loaded.source}: {error}") from None
    if not law.limited or law.signals.time_unit != loaded.signals.time_unit:
        controller = Controller(law.on(loaded.signals), None, controller.origin, controller.source)
    elif names(law.signals.measured) != names(loaded.signals.measured):
        signals = msgspec.structs.replace(law.signals, disturbances=loaded.signals.disturbances)
        controller = Controller(law.on(signals), None, controller.origin, controller.source)
    if not math.isclose(controller.sample_time, loaded.sample_time, rel_tol=1e-9):
        loaded = loaded.resampled(controller.sample_time)
    return loaded, controller


def choose_scenario(
    plant: LoadedPlant,
    controller: Controller,
    scenario: ScenarioLike = None,
    disturbances: PathLike | None = None,
) -> Scenario:
    """The scenario that `simulate` would run."""
    if scenario is None and disturbances is not None:
        return scenario_for(plant, disturbances)
    if scenario is None:
        first = next(iter((*plant.goals.scenarios, *plant.scenarios)), None)
        return tour(plant, controller) if first is None else plant.scenarios[first]
    if not isinstance(scenario, str | os.PathLike):
        scenario = checked(scenario, Scenario, "scenario")
    else:
        path = Path(scenario)
        if str(scenario) in plant.scenarios or not (path.suffix or path.is_file()):
            scenario = plant.scenarios[find_name(str(scenario), plant.scenarios, plant.source, "scenario")]
        else:
            scenario = read_toml(path, Scenario)
            if disturbances is None and isinstance(scenario.disturbances, str):
                disturbances = path.parent / scenario.disturbances
    if disturbances is None:
        return scenario
    return msgspec.structs.replace(scenario, disturbances=str(as_path(disturbances).absolute()))


def tour(plant: LoadedPlant, controller: Controller) -> Scenario:
    """Each trial at the first point that has any, there and back, with time to settle; then to the set points."""
    cases = nominal_cases(plant)
    trials = shown_trials(plant, cases)
    case = trials[0].case if trials else cases[0]
    loop = goal_loop(plant)
    hold = max((settle(loop, controller, trial).hold for trial in trials), default=100 * plant.sample_time)
    signals, point = plant.signals, case.point
    rest = Event(
        setpoint={s.name: y for s, y in zip(signals.sensors, point.measurements.tolist(), strict=True)},
        load=dict.fromkeys((actuator.name for actuator in signals.actuators), 0.0),
        disturbance={d.name: value for d, value in zip(signals.disturbances, point.disturbances.tolist(), strict=True)},
    )
    for name in controller.law.biases:
        del rest.setpoint[name]

    def changes() -> Iterator[Event]:
        for trial in trials:
            yield from (trial.event,) if trial.kind == "start" else (trial.event, rest)

    lead = math.ceil(hold / 4 / plant.sample_time) * plant.sample_time if case is cases[0] else 2 * hold
    events = [msgspec.structs.replace(event, at=lead + k * hold) for k, event in enumerate(changes())]
    return Scenario(duration=lead + max(len(events), 1) * hold, events=(rest, *events))
