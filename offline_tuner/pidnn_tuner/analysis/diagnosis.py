"""What the plant allows any controller to do. Every tune starts with these checks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pidnn_kernel.arrays import Complexes, Floats
from pidnn_kernel.law.antiwindup import choose_pairing
from pidnn_kernel.signals import Signal, names, spans
from pidnn_kernel.verdict import Check
from pidnn_tuner.analysis.gains import (
    exact_sensors,
    gain_matrix,
    integrated_sensors,
    inverse_gains,
    relative_gains,
    typical_frequency,
    user_pairing,
)
from pidnn_tuner.analysis.operating_range import check_reach, check_signs, sign_changes_in_range
from pidnn_tuner.analysis.plant_set import Case, nominal_cases
from pidnn_tuner.analysis.zeros import right_half_plane_zeros
from pidnn_tuner.plants.plant import LoadedPlant

_SINGULAR = 1e-6
_OUT_OF_PROPORTION = 30
_HARD_TO_CATCH = 0.15
"""An unstable pole times the dead time. From about here, a PID misses the default goals."""


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """The plant at its nominal point. Matrices are [sensor][actuator]."""

    gains: Floats
    """In engineering units."""
    scaled_gains: Floats
    frequency: float
    """Where the gains are taken, in radians per time unit: 0, or near crossover for an integrating plant."""
    relative_gains: Floats
    pairing: dict[str, str]
    """For each actuator, its sensor."""
    singular_values: Floats
    condition_number: float
    zeros: Complexes
    """In the right half plane, in 1 / time unit; one of each conjugate pair."""
    integrators: int
    unstable_poles: int
    checks: tuple[Check, ...]
    notes: tuple[str, ...]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


def diagnose(plant: LoadedPlant) -> Diagnosis:
    """Gains, pairing, conditioning and zeros, and the checks that no controller can make up for."""
    signals, cases = plant.signals, nominal_cases(plant)
    sensors, actuators = names(signals.sensors), names(signals.actuators)
    linear, exact = cases[0].linear, exact_sensors(plant)
    gains = gain_matrix(linear, len(actuators))
    rows = exact if 0 < len(exact) < len(sensors) and not plant.structure.biases else list(range(len(sensors)))
    relative = np.zeros_like(gains)
    relative[rows] = relative_gains(gains[rows])
    inverse = inverse_gains(gains, rows)
    loops = choose_pairing(np.stack([100 * inverse, inverse]), user_pairing(plant)).loops.tolist()
    # Of the actuators that share a loop, the one that does most is its pair.
    pairs = [
        (s, max((h for h in range(len(loops)) if loops[h] == s), key=lambda h: relative[s, h]))
        for s in integrated_sensors(plant)
        if s in loops
    ]
    sizes = np.linalg.svd(gains[rows], compute_uv=False)
    condition = float(sizes[0] / sizes[-1]) if sizes[-1] > 1e-15 * sizes[0] else np.inf

    checks = [_check_count(plant, exact)]
    if checks[-1].passed:
        checks.append(_check_independence(plant, cases, exact))
    notes = _span_notes(plant, gains) + _bias_notes(plant)
    zeros = np.zeros(0, dtype=np.complex128)
    if checks[-1].passed:
        checks.append(check_reach(plant, cases[0]))
        if len(cases) > 1:
            checks.append(check_signs(plant, cases, pairs))
        zeros = right_half_plane_zeros(linear, rows, len(actuators))
        notes += _interaction_notes(plant, relative, pairs, condition) + _zero_notes(plant, zeros)
        notes += _runaway_notes(plant, cases[0])
        if linear.stable and not plant.is_linear:
            notes += sign_changes_in_range(plant, cases[0], pairs)
    return Diagnosis(
        gains=gains * spans(signals.sensors)[:, None] / spans(signals.actuators),
        scaled_gains=gains,
        frequency=typical_frequency(linear, len(actuators)) if linear.integrators else 0.0,
        relative_gains=relative,
        pairing={name: sensors[s] for name, s in zip(actuators, loops, strict=True)},
        singular_values=sizes.astype(np.float64),
        condition_number=condition,
        zeros=zeros,
        integrators=linear.integrators,
        unstable_poles=linear.unstable_poles,
        checks=tuple(checks),
        notes=tuple(notes),
    )


def _check_count(plant: LoadedPlant, exact: list[int]) -> Check:
    count = len(plant.signals.actuators)
    if len(exact) <= count:
        return Check(name="enough actuators", passed=True)
    example = ", ".join(f'"{plant.signals.sensors[s].name}"' for s in exact[:count])
    detail = (
        f"{len(exact)} sensors cannot all be held on their set points by {count} actuator{'s' * (count > 1)}. "
        f"Say which must be exact, under [structure]: exact = [{example}]"
    )
    return Check(name="enough actuators", passed=False, detail=detail)


def _check_independence(plant: LoadedPlant, cases: tuple[Case, ...], exact: list[int]) -> Check:
    count = len(plant.signals.actuators)
    for case in cases if exact else ():
        frequency = typical_frequency(case.linear, count)
        # Integrators make any plant look singular at rest, so theirs is judged on the way there.
        gains = gain_matrix(case.linear, count, 0.01 * frequency if case.linear.integrators else 0.0)[exact]
        moving = case.linear.response(np.exp([1j * frequency * plant.sample_time]))[0, exact, :count]
        # Spans must not decide this, and a gain that is only rounding error must not be scaled up to look real.
        sizes = np.maximum(np.abs(gains), np.abs(moving))
        for axis in (1, 0):
            scale = np.maximum(sizes.max(axis, keepdims=True), 1e-300)
            gains, sizes = gains / scale, sizes / scale
        directions, values, _ = np.linalg.svd(gains, full_matrices=False)
        if values[-1] < _SINGULAR * (0.01 if case.linear.integrators else 1):
            tied = [
                plant.signals.sensors[s].name
                for s, share in zip(exact, directions[:, -1], strict=True)
                if abs(share) > 0.01
            ]
            cause = f"the actuators cannot move {' and '.join(tied)} independently at steady state"
            if len(tied) == 1:
                cause = f"no actuator has a lasting effect on {tied[0]}"
            detail = (
                f"the plant is singular{f' at {case.name}' * (len(cases) > 1)}: {cause}. Check the model, add an "
                "actuator, or list only the other sensors in `exact` under [structure]"
            )
            return Check(name="independent loops", passed=False, detail=detail)
    return Check(name="independent loops", passed=True)


def _span_notes(plant: LoadedPlant, gains: Floats) -> list[str]:
    # A wide sensor span makes scaled gains small, and a wide actuator span makes them large.
    sides: list[tuple[Sequence[Signal], int, int]] = [(plant.signals.sensors, 1, -1), (plant.signals.actuators, 0, 1)]
    notes = []
    for signals, axis, widening in sides:
        sizes = np.abs(gains).max(axis)
        if not sizes.all():
            continue
        # Where two camps are far apart, the odd one is that whose scaled gain is further from 1.
        usual = np.median(sizes if len(sizes) % 2 else [*sizes, 1.0])
        usual = usual if sizes.max() > _OUT_OF_PROPORTION * sizes.min() else sizes
        all_odd = axis == 1 and not 1e-3 < sizes.max() < 1e3
        for signal, size, ratio in zip(signals, sizes, sizes if all_odd else sizes / usual, strict=True):
            if max(ratio, 1 / ratio) > _OUT_OF_PROPORTION:
                notes.append(
                    f"The span of {signal.name} ({signal.span:g}) looks far too "
                    f"{'wide' if ratio**widening > 1 else 'narrow'}: its largest scaled gain is {size:.3g}. "
                    "Spans set the scaling, and so the peaks and the cost. Check its min and max."
                )
    return notes


def _bias_notes(plant: LoadedPlant) -> list[str]:
    biases = ", ".join(plant.structure.biases)
    return [f"Biases, tuned for the cost and exempt from the reach and offset checks: {biases}."] if biases else []


def _interaction_notes(
    plant: LoadedPlant, relative: Floats, pairs: list[tuple[int, int]], condition: float
) -> list[str]:
    sensors, actuators = names(plant.signals.sensors), names(plant.signals.actuators)
    notes = [
        f"{actuators[h]} and {sensors[s]} are paired on a negative relative gain ({relative[s, h]:.3g}): that loop "
        "changes sign when the others saturate or go to manual."
        for s, h in pairs
        if relative[s, h] < -1e-6
    ]
    if (largest := np.abs(relative).max()) > 10:
        notes.append(
            f"A relative gain is {largest:.3g}: an error of {100 / largest:.2g} % in one gain makes the plant "
            "singular. Expect slow control in its weak direction."
        )
    elif condition > 100:
        notes.append(
            f"The condition number is {condition:.3g}: some set-point changes need far larger moves than others."
        )
    return notes


def _runaway_notes(plant: LoadedPlant, case: Case) -> list[str]:
    """T is 1 at an unstable pole p, so behind a dead time L its peak is at least exp(p L)."""
    growth = np.log(np.abs(case.linear.poles).max(initial=1)) / plant.sample_time
    delay = case.linear.delays[:, : len(plant.signals.actuators)].min()
    if growth * delay < _HARD_TO_CATCH:
        return []
    unit = plant.signals.time_unit
    return [
        f"An unstable pole at {growth:.3g} rad/{unit} acts behind a dead time of {delay:.3g} {unit}. No controller "
        f"has a peak complementary sensitivity below {np.exp(min(growth * delay, 100)):.3g}, and a PID needs more."
    ]


def _zero_notes(plant: LoadedPlant, zeros: Complexes) -> list[str]:
    if not len(zeros):
        return []
    size, unit = abs(zeros[0]), plant.signals.time_unit
    return [
        f"A right-half-plane zero at {size:.3g} rad/{unit} gives an inverse response. No controller settles every "
        f"loop much faster than {4 / size:.3g} {unit}."
    ]
