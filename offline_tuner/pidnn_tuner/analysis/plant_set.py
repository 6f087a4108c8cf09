"""The plants that a controller must cope with: each operating point, and corners of the model error."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.signals import names, ranges, spans
from pidnn_tuner.analysis.gains import exact_sensors, gain_matrix, relative_gains
from pidnn_tuner.plants.linear import LinearPlant
from pidnn_tuner.plants.plant import LoadedPlant, OperatingPoint


@dataclass(frozen=True, eq=False)
class Case:
    """One plant of the set."""

    name: str
    linear: LinearPlant
    nominal: bool
    point: OperatingPoint


def nominal_cases(plant: LoadedPlant) -> tuple[Case, ...]:
    """The model as it is, at each operating point."""
    return tuple(Case(point.name, plant.linearise(point), True, point) for point in _working_points(plant))


def is_cramped(plant: LoadedPlant, point: OperatingPoint) -> bool:
    """Whether an actuator is at or near a limit, as a heater is in a plant that rests at ambient."""
    low, high = ranges(plant.signals.actuators)
    return bool((np.minimum(point.actuators - low, high - point.actuators) < 0.05 * (high - low)).any())


def _working_points(plant: LoadedPlant) -> list[OperatingPoint]:
    """The declared points, then where the loop will really run, if they do not show that."""
    signals, points, exact = plant.signals, list(plant.points), exact_sensors(plant)
    if not exact or plant.structure.biases or plant.graph is None:
        return points
    low, high = ranges(signals.actuators)

    def add(name: str, values: Floats, near: Floats | None = None) -> None:
        point = plant.rest_at(np.where(np.isin(np.arange(len(values)), exact), values, np.nan), near)
        if point and ((low <= point.actuators) & (point.actuators <= high)).all():
            points.append(replace(point, name=name))

    distances = [(np.abs(signals.setpoints - point.measurements) / spans(signals.sensors))[exact] for point in points]
    if np.max(distances, axis=1).min() > 0.02 and (not plant.is_linear or is_cramped(plant, points[0])):
        add("the set points", signals.setpoints)
    if all(is_cramped(plant, point) for point in points):
        inside = np.clip(points[0].actuators, 0.75 * low + 0.25 * high, 0.25 * low + 0.75 * high)
        if (rest := plant.steady_state(inside)) is not None:
            add("a point off the limits", np.clip(rest, *ranges(signals.sensors)), inside)
        elif len(inside) > len(exact):
            # An integrator rests only where its actuators balance, as a fill and a drain valve can.
            add("a point off the limits", points[0].measurements, inside)
    return points


def plant_set(plant: LoadedPlant) -> tuple[Case, ...]:
    """The nominal plant at each operating point, then the perturbed corners of each."""
    nominal = nominal_cases(plant)
    return (*nominal, *(case for centre in nominal for case in _corners(plant, centre)))


def _corners(plant: LoadedPlant, centre: Case) -> Iterator[Case]:
    actuators = len(plant.signals.actuators)
    delay = plant.model_error.delay if centre.linear.delays[:, :actuators].any() else 0.0
    patterns = _gain_patterns(plant, centre.linear)
    high, low = patterns[:2]
    corners: list[tuple[tuple[str, Floats], float, dict[str, float]]] = [(gains, delay, {}) for gains in patterns]
    corners += [(high, -delay, {}), (low, -delay, {})]
    # Too little gain is a danger only where the plant needs its controller.
    extremes = (high,) if centre.linear.stable else (high, low)
    corners += [(gains, delay, values) for values in _parameter_corners(plant) for gains in extremes]

    seen = {(np.ones_like(high[1]).tobytes(), 0.0, "{}")}
    for (label, gains), longer, values in corners:
        if (key := (gains.tobytes(), longer, str(values))) in seen:
            continue
        seen.add(key)
        words = [centre.name] if len(plant.points) > 1 or centre.point is not plant.points[0] else []
        words += [label] if (gains != 1).any() else []
        words += [f"delays {100 * longer:+.3g} %"] if longer else []
        words += [f"{name} = {value:g}" for name, value in values.items()]
        linear = plant.linearise(centre.point, parameters=values or None, gains=gains, delays=1 + longer)
        yield Case(", ".join(words), linear, False, centre.point)


def _gain_patterns(plant: LoadedPlant, linear: LinearPlant) -> list[tuple[str, Floats]]:
    """Named factors, [sensor][actuator]: all high, all low, then mixed.

    The default error is one factor for each actuator. Element by element it would make many real plants singular.
    """
    actuators = names(plant.signals.actuators)
    given = plant.gain_errors > 0
    errors = np.where(given, plant.gain_errors, plant.model_error.gain)
    patterns = [("gains high", 1 + errors), ("gains low", 1 - errors)]
    # By the binary digits of their index, any two actuators err in opposite directions in some pattern.
    for digit, side in product(range((len(actuators) - 1).bit_length()), (0, 1)):
        up = (np.arange(len(actuators)) >> digit) % 2 == side
        raised = ", ".join(name for name, chosen in zip(actuators, up, strict=True) if chosen)
        patterns.append((f"gain of {raised} high and the rest low", 1 + errors * np.where(up, 1, -1)))
    if given.any():
        # The relative gain is the derivative of log det by the log of each element.
        growth = np.where(given & (relative_gains(gain_matrix(linear, len(actuators))) < 0), -1, 1)
        patterns.append(("gains nearest to singular", 1 - errors * growth))
        patterns.append(("gains furthest from singular", 1 + errors * growth))
    return patterns


def _parameter_corners(plant: LoadedPlant) -> list[dict[str, float]]:
    """Every corner for up to 3 parameters. Above that, corners in which each pair meets in all four ways."""
    ranges = plant.model_error.parameters
    count = len(ranges)
    if count <= 3:
        sides = list(product((0, 1), repeat=count)) if count else []
    else:
        digits = range((count - 1).bit_length() + 1)
        sides = [tuple((k >> digit) % 2 ^ side for k in range(count)) for digit in digits for side in (0, 1)]
    return [{name: ends[k] for (name, ends), k in zip(ranges.items(), side, strict=True)} for side in sides]
