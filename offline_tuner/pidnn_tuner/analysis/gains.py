"""The plant's gain matrix, its relative gains, and the frequency that typifies it."""

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.signals import names
from pidnn_tuner.analysis.stability import moving_poles
from pidnn_tuner.plants.linear import LinearPlant
from pidnn_tuner.plants.plant import LoadedPlant


def exact_sensors(plant: LoadedPlant) -> list[int]:
    """The sensors that must settle on their set points."""
    structure, sensors = plant.structure, names(plant.signals.sensors)
    wanted = sensors if structure.exact is None else structure.exact
    return [s for s, name in enumerate(sensors) if name in wanted and name not in structure.biases]


def integrated_sensors(plant: LoadedPlant) -> list[int]:
    """Those that must be exact and, as far as there are actuators left for them, the biases."""
    exact, sensors = exact_sensors(plant), names(plant.signals.sensors)
    biases = [sensors.index(name) for name in plant.structure.biases]
    return sorted([*exact, *biases[: max(len(plant.signals.actuators) - len(exact), 0)]])


def user_pairing(plant: LoadedPlant) -> dict[int, int]:
    """For each actuator that `[structure]` pairs, its sensor."""
    sensors, actuators = names(plant.signals.sensors), names(plant.signals.actuators)
    return {actuators.index(h): sensors.index(s) for h, s in plant.structure.pairing.items()}


def inverse_gains(gains: Floats, rows: list[int]) -> Floats:
    """[actuator][sensor], for these sensors alone. It has the plant's relative gains, and a controller's shape."""
    inverse = np.zeros_like(gains.T)
    inverse[:, rows] = np.linalg.pinv(gains[rows])
    return inverse


def response_time(linear: LinearPlant, actuators: int) -> float:
    """The longest dead time plus the dominant lag, and at least a sample."""
    return float(max(linear.delays[:, :actuators].max() + linear.lags.max(initial=0), linear.sample_time))


def typical_frequency(linear: LinearPlant, actuators: int) -> float:
    """That of the dominant lag; near crossover for an integrating plant; above the poles of an unstable one."""
    time = response_time(linear, actuators)
    if linear.integrators:
        frequency = 0.25 / max(time, 10 * linear.sample_time)
    else:
        frequency = 1 / (linear.lags[0] if len(linear.lags) else time)
    poles = moving_poles(linear)
    runaway = np.abs(np.log(poles[np.abs(poles) > 1 - 1e-9])).max(initial=0) / linear.sample_time
    return float(min(max(frequency, 2 * runaway), 1 / linear.sample_time))


def gain_matrix(linear: LinearPlant, actuators: int, rate: float | None = None) -> Floats:
    """[sensor][actuator], scaled: the steady-state gain, or for an integrating plant the gain near crossover.

    That gain is taken at a real s, `rate`, where it has a sign and no phase.
    """
    if rate is None:
        rate = typical_frequency(linear, actuators) if linear.integrators else 0.0
    return linear.response(np.exp([rate * linear.sample_time + 0j]))[0, :, :actuators].real


def relative_gains(gains: Floats) -> Floats:
    """Bristol's relative gain array."""
    # Scaling rows of a wide matrix, or columns of a tall one, changes nothing but the rounding.
    sizes = np.abs(gains).max(int(gains.shape[0] <= gains.shape[1]), keepdims=True)
    gains = gains / np.maximum(sizes, 1e-300)
    return np.asarray(gains * np.linalg.pinv(gains).T + 0.0)
