"""What the plant does at rest within its actuators' limits: reach, and gains that change sign."""

from itertools import product

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.signals import names, ranges, spans
from pidnn_kernel.verdict import Check
from pidnn_tuner.analysis.gains import exact_sensors, gain_matrix, integrated_sensors, response_time
from pidnn_tuner.analysis.plant_set import Case
from pidnn_tuner.plants.plant import LoadedPlant, OperatingPoint

_REACHED = 1e-3
"""Of a sensor's span."""
_MOST_FOR_DETERMINANT = 3


def check_reach(plant: LoadedPlant, case: Case) -> Check:
    """Whether actuators within their limits can hold every exact sensor on its set point."""
    signals, rows = plant.signals, exact_sensors(plant)
    name, (low, high) = "set points within reach", ranges(signals.actuators)

    def on_target(point: OperatingPoint) -> bool:
        return bool((np.abs(signals.setpoints - point.measurements) < _REACHED * spans(signals.sensors))[rows].all())

    if on_target(case.point):
        return Check(name=name, passed=True)
    found = plant.rest_at(np.where(np.isin(np.arange(len(signals.sensors)), rows), signals.setpoints, np.nan))
    needed = found.actuators if found and on_target(found) else None
    if needed is not None and ((low <= needed) & (needed <= high)).all():
        return Check(name=name, passed=True)
    if case.linear.stable or plant.is_linear:
        cause = _nearest_miss(plant, case, rows)
    elif needed is not None and len(rows) == len(needed):
        h = np.argmax((needed < low) | (needed > high))
        cause = f"the set points are out of reach: they need {signals.actuators[h].name} at {needed[h]:.4g}"
    else:
        # Such a plant does not come to rest by itself, so only a closed-loop run can tell.
        return Check(name=name, passed=True, detail="not decided here; the verdict's settling check runs the move")
    return Check(name=name, passed=not cause, detail=cause and f"{cause}. Move the set points or widen the limits")


def _nearest_miss(plant: LoadedPlant, case: Case, rows: list[int]) -> str:
    """How the steady state nearest to the set points, within the limits, falls short. Empty if it does not."""
    from scipy.optimize import least_squares

    signals, point = plant.signals, case.point
    wanted = ((signals.setpoints - point.measurements) / spans(signals.sensors))[rows]
    span, (low, _) = spans(signals.actuators), ranges(signals.actuators)
    # An integrator gets anywhere in the end, so it is given very long.
    rate = 1e-6 / response_time(case.linear, len(span)) if case.linear.integrators else 0.0
    gains = gain_matrix(case.linear, len(span), rate)[rows]
    # Positions run from 1 at min to 2 at max, which keeps the relative step of the differences away from zero.
    here = 1 + (point.actuators - low) / span

    def miss(position: Floats) -> Floats:
        rest = None if plant.is_linear else _at_rest(plant, case, position - here)
        return (gains @ (position - here) if rest is None else rest[rows]) - wanted

    fits = []
    # The gain may turn on the way, so the far ends get a try too.
    for first in (here + np.linalg.lstsq(gains, wanted)[0], here, here - 1, here + 1):
        fits.append(least_squares(miss, np.clip(first, 1.02, 1.98), bounds=(1, 2), diff_step=1e-5, max_nfev=40))
        if np.abs(fits[-1].fun).max() < _REACHED:
            return ""
    best = min(fits, key=lambda fit: fit.cost)
    worst = int(np.abs(best.fun).argmax())
    sensor = signals.sensors[rows[worst]]
    stops = [
        f"{actuator.name} at its {end} ({getattr(actuator, end):g})"
        for (h, actuator), (bound, end) in product(enumerate(signals.actuators), ((1, "min"), (2, "max")))
        if abs(best.x[h] - bound) < 1e-3
    ]
    return (
        f"the set point of {sensor.name} ({sensor.target:g}) is out of reach. The nearest steady state has it at "
        f"{sensor.target + best.fun[worst] * sensor.span:.4g}{' with ' * bool(stops)}{' and '.join(stops)}"
    )


def check_signs(plant: LoadedPlant, cases: tuple[Case, ...], pairs: list[tuple[int, int]]) -> Check:
    """Whether integral action can have one sign at all the declared operating points."""
    rows, first = integrated_sensors(plant), cases[0]
    count = len(plant.signals.actuators)
    reference = gain_matrix(first.linear, count)
    for case in cases[1:]:
        gains = gain_matrix(case.linear, count)
        if case.linear.integrators != first.linear.integrators:
            continue
        # A pole that crosses into the right half plane flips the gain too, and one controller can serve both sides.
        flips = (-1) ** (case.linear.unstable_poles - first.linear.unstable_poles)
        turned = _turned(plant, reference, gains, pairs if flips > 0 else [], rows, flips)
        if turned:
            detail = (
                f"{turned} changes sign between the operating points {first.name} and {case.name}. No one controller "
                "with integral action is safe at both: tune one for each"
            )
            return Check(name="gains keep their sign", passed=False, detail=detail)
    return Check(name="gains keep their sign", passed=True, detail=f"at all {len(cases)} operating points")


def sign_changes_in_range(plant: LoadedPlant, case: Case, pairs: list[tuple[int, int]]) -> list[str]:
    """Notes from moving one actuator at a time towards each of its limits."""
    actuators, rows = plant.signals.actuators, integrated_sensors(plant)
    count, reference = len(actuators), gain_matrix(case.linear, len(actuators))
    notes = []
    for (h, actuator), side in product(enumerate(actuators), ("min", "max")):
        room = (getattr(actuator, side) - case.point.actuators[h]) / actuator.span
        for share in (0.3, 0.6, 0.95) if abs(room) > 0.02 else ():
            move = share * room * np.eye(count)[h]
            columns = range(count) if count <= _MOST_FOR_DETERMINANT else [h]
            rests = [_at_rest(plant, case, move + nudge) for nudge in (0, *(1e-3 * np.eye(count)[columns]))]
            if len(found := [rest for rest in rests if rest is not None]) < len(rests):
                break
            gains = reference.copy()
            gains[:, columns] = np.transpose(found[1:] - found[0]) / 1e-3
            if turned := _turned(plant, reference, gains, pairs, rows if len(columns) == count else []):
                value = case.point.actuators[h] + move[h] * actuator.span
                notes.append(
                    f"{turned[0].upper()}{turned[1:]} changes sign before {actuator.name} gets to {value:.4g}. "
                    f"The loop would run away from there: tighten the {side} of {actuator.name}."
                )
                break
    return notes


def _turned(
    plant: LoadedPlant, before: Floats, after: Floats, pairs: list[tuple[int, int]], rows: list[int], flips: int = 1
) -> str:
    """The gain that has changed sign, if any."""
    sensors, actuators = names(plant.signals.sensors), names(plant.signals.actuators)
    for s, h in pairs:
        if before[s, h] * after[s, h] < -1e-4 * before[s, h] ** 2:
            return f"the gain from {actuators[h]} to {sensors[s]}"
    if rows and len(rows) == len(actuators):
        old, new = np.linalg.det(before[rows]), np.linalg.det(after[rows])
        if flips * old * new < -1e-4 * old**2:
            return "the determinant of the gain matrix"
    return ""


def _at_rest(plant: LoadedPlant, case: Case, move: Floats) -> Floats | None:
    """How far the sensors move for a move of the actuators, both scaled."""
    signals, point = plant.signals, case.point
    rest = plant.steady_state(point.actuators + move * spans(signals.actuators), point.disturbances)
    return None if rest is None else (rest - point.measurements) / spans(signals.sensors)
