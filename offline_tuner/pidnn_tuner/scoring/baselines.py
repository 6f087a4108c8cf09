"""The plain controllers that a plant file names, to compare with."""

from dataclasses import dataclass, replace

import msgspec
import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.controller import Controller
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.schema import find_name
from pidnn_kernel.signals import names
from pidnn_tuner.engine.runs import Run
from pidnn_tuner.plants.plant import LoadedPlant
from pidnn_tuner.plants.references import rekey


@dataclass(frozen=True, eq=False)
class Baseline:
    name: str
    controller: Controller
    offsets: Floats
    """NaN where the file gives none."""

    def start(self, run: Run) -> Run:
        """The run with the actuators at their offsets. A controller without integral action keeps those."""
        actuators = np.where(np.isnan(self.offsets), run.point.actuators, self.offsets)
        return replace(run, point=replace(run.point, actuators=actuators))


def make_baseline(plant: LoadedPlant, name: str) -> Baseline:
    """One of `[goals.baselines]`, on the deployed kernel. An actuator that it leaves out stays still."""
    signals, sample_time = plant.signals, plant.sample_time
    name = find_name(name, plant.goals.baselines, f"{plant.source}: goals.baselines", "baseline")
    where = f"{plant.source}: goals.baselines.{name}"
    sensors, actuators = list(signals.sensors), names(signals.actuators)
    kp, ki = np.zeros((2, len(actuators), len(sensors)))
    offsets, rates = np.full(len(actuators), np.nan), np.zeros(len(actuators))
    for actuator, loop in rekey(plant.goals.baselines[name], actuators, where, "actuator").items():
        h = actuators.index(actuator)
        if loop.offset is not None:
            offsets[h] = loop.offset
            if not signals.actuators[h].min <= loop.offset <= signals.actuators[h].max:
                raise InputError(f"{where}.{actuator}.offset: must lie between the actuator's min and max")
        if loop.sensor is None:
            continue
        s = names(sensors).index(find_name(loop.sensor, names(sensors), f"{where}.{actuator}.sensor", "sensor"))
        if loop.setpoint is not None:
            if not sensors[s].min <= loop.setpoint <= sensors[s].max:
                raise InputError(f"{where}.{actuator}.setpoint: must lie between the sensor's min and max")
            if kp[:, s].any() and loop.setpoint != sensors[s].target:
                raise InputError(f"{where}.{actuator}.setpoint: another loop gives {loop.sensor} a different one")
            sensors[s] = msgspec.structs.replace(sensors[s], setpoint=loop.setpoint)
        kp[h, s] = loop.gain
        if loop.integral_time:
            ki[h, s] = loop.gain / loop.integral_time
            rates[h] = min(sample_time / (loop.tracking_time or loop.integral_time), 1)
    own = msgspec.structs.replace(signals, sensors=tuple(sensors))
    law = Controller.from_gains(kp, ki, sample_time=sample_time, signals=own).law
    law = replace(law, weights=replace(law.weights, tracking=np.diag(rates)))
    return Baseline(name, Controller(law, source=where), offsets)
