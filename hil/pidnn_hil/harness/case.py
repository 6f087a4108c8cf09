"""One test: a plant, a controller and a scenario, checked against each other."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from pidnn_hil.rig.faults import Faults, first_sample
from pidnn_kernel.arrays import Floats
from pidnn_kernel.controller import Controller
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import PathLike
from pidnn_kernel.files.schema import find_name
from pidnn_kernel.signals import names
from pidnn_tuner.brief.scenarios import Event, Expect, Scenario
from pidnn_tuner.engine.runs import Run
from pidnn_tuner.plants.plant import LoadedPlant
from pidnn_tuner.scoring.simulate import ScenarioLike, choose_scenario, pair


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    plant: LoadedPlant
    controller: Controller
    scenario: Scenario
    run: Run
    faults: Faults
    seed: int
    resumes: frozenset[int]
    """The ticks at which the operator resumes."""
    bands: Floats
    """For each sensor. NaN where the scenario gives none; so too in `max_errors`."""
    max_errors: Floats

    @classmethod
    def of(cls, plant: Any, controller: Controller | PathLike, wanted: ScenarioLike, seed: int, *, real: bool) -> Self:
        plant, controller = pair(plant, controller)
        if wanted is None:
            wanted = next(iter((*plant.goals.scenarios, *plant.scenarios)), None)
        name = Path(wanted).name if isinstance(wanted, str | Path) else "tour" if wanted is None else "scenario"
        scenario = choose_scenario(plant, controller, wanted)
        if wanted is None:
            scenario = replace(_set_points_only(scenario) if real else scenario, expect=Expect(settled="each_event"))
        run, faults = Run.of(plant, scenario, controller.setpoints, seed), Faults.of(plant, scenario)
        sensors = names(plant.signals.sensors)

        def by_sensor(key: str) -> Floats:
            where = f"{name}: expect.{key}"
            values = {find_name(k, sensors, where, "sensor"): v for k, v in getattr(scenario.expect, key).items()}
            return np.array([values.get(sensor, np.nan) for sensor in sensors])

        resumes = frozenset(first_sample(event.at, plant.sample_time) for event in scenario.events if event.resume)
        bands, max_errors = by_sensor("band"), by_sensor("max_error")
        case = cls(name, plant, controller, scenario, run, faults, seed, resumes, bands, max_errors)
        case._refuse_unreachable_setpoints()
        return case

    def _refuse_unreachable_setpoints(self) -> None:
        for sensor, values in zip(self.controller.signals.sensors, self.run.values.T, strict=False):
            if self.controller.law.limited and (outside := values[(values < sensor.min) | (values > sensor.max)]).size:
                raise InputError(
                    f"{self.name}: the set point {outside[0]:g} is outside the range of {sensor.name}, "
                    f"{sensor.min:g} to {sensor.max:g}"
                )


def _set_points_only(tour: Scenario) -> Scenario:
    """A real plant takes no loads from us, and needs time to reach the first set points."""
    hold = tour.duration - tour.events[-1].at
    steps = [tour.events[0].setpoint]
    for event in tour.events:
        if (following := steps[-1] | event.setpoint) != steps[-1]:
            steps.append(following)
    events = tuple(Event(at=k * hold, setpoint=setpoint) for k, setpoint in enumerate(steps))
    return Scenario(duration=len(events) * hold, events=events)
