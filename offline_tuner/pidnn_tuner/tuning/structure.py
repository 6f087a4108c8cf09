"""Which gains may be used, from the plant's `[structure]` table."""

import numpy as np

from pidnn_kernel.arrays import Bools
from pidnn_kernel.errors import InputError
from pidnn_kernel.law.antiwindup import choose_pairing
from pidnn_kernel.law.weights import D, I
from pidnn_kernel.signals import names
from pidnn_tuner.analysis.gains import exact_sensors, gain_matrix, integrated_sensors, inverse_gains, user_pairing
from pidnn_tuner.plants.linear import LinearPlant
from pidnn_tuner.plants.plant import LoadedPlant


def free_gains(plant: LoadedPlant, linear: LinearPlant) -> Bools:
    """[sensor][P, I, D][actuator]."""
    structure, sensors, actuators = plant.structure, names(plant.signals.sensors), names(plant.signals.actuators)
    integrated = integrated_sensors(plant)
    free = np.ones((len(sensors), 3, len(actuators)), dtype=bool)
    if structure.coupling == "diagonal":
        free &= paired_gains(plant, linear)
    for actuator, allowed in structure.mask.items():
        free[~np.isin(sensors, allowed), :, actuators.index(actuator)] = False
    free[~np.isin(np.arange(len(sensors)), integrated), I] = False
    free[:, D] &= structure.terms == "pid"
    for s in exact_sensors(plant):
        if not free[s, I].any():
            raise InputError(
                f"{plant.source}: structure: no actuator may act on {sensors[s]}. Change the mask or pairing."
            )
    return free


def paired_gains(plant: LoadedPlant, linear: LinearPlant) -> Bools:
    """Those of single loops, one for each actuator: [sensor][1][actuator]."""
    inverse = inverse_gains(gain_matrix(linear, len(plant.signals.actuators)), integrated_sensors(plant))
    loops = choose_pairing(np.stack([inverse] * 3), user_pairing(plant), margin=-np.inf).loops
    return np.asarray(np.arange(len(plant.signals.sensors))[:, None] == loops)[:, None]
