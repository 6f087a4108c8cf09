"""The linear half of the verdict: stability, offset and the frequency goals, over the plant set."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pidnn_kernel.errors import InputError
from pidnn_kernel.law.antiwindup import limited_sets, tracking_margins
from pidnn_kernel.law.law import Law
from pidnn_kernel.law.weights import I
from pidnn_kernel.signals import names
from pidnn_kernel.verdict import Check
from pidnn_tuner.analysis.gains import exact_sensors, response_time, typical_frequency
from pidnn_tuner.analysis.plant_set import Case, nominal_cases, plant_set
from pidnn_tuner.analysis.response import Kind, Loop
from pidnn_tuner.analysis.stability import rank
from pidnn_tuner.plants.plant import LoadedPlant

_NOISE_MOVE = 0.01
"""The share of its span by which declared sensor noise may move an actuator."""
_SLOWEST_RESET = 1000
"""Integral action that takes this many times the plant's own response time does not work."""


@dataclass(frozen=True)
class FrequencyGoals:
    """The limits on the peaks of S, T and K S on the nominal plants, and of S on the perturbed ones."""

    sensitivity: float
    complementary: float
    noise_gain: float
    perturbed: float


@dataclass(frozen=True)
class Peak:
    """The worst frequency of one loop, in radians per time unit."""

    case: int
    kind: Kind | tuple[int, ...]
    """For a set of limited actuators, the value is the peak of 1 / |det| of the return difference."""
    value: float
    frequency: float
    stable: bool


@dataclass(frozen=True)
class LoopResult:
    checks: tuple[Check, ...]
    notes: tuple[str, ...]
    peaks: tuple[Peak, ...]


def frequency_goals(plant: LoadedPlant) -> FrequencyGoals:
    """The plant's frequency goals, with the default noise gain worked out."""
    goals = plant.goals
    noise_gain = goals.max_noise_gain or _default_noise_gain(plant)
    return FrequencyGoals(
        goals.max_sensitivity, goals.max_complementary_sensitivity, noise_gain, goals.max_perturbed_sensitivity
    )


def check_loop(plant: LoadedPlant, law: Law, cases: Sequence[Case] | None = None) -> LoopResult:
    """Check a law that is on the plant's signals and has its sample time. `cases` defaults to the plant set."""
    if not np.isclose(law.sample_time, plant.sample_time, rtol=1e-9, atol=0):
        raise InputError(f"{plant.source}: its sample time is not the controller's. Resample it first.")
    cases = plant_set(plant) if cases is None else cases
    peaks: list[Peak] = []
    notes: list[str] = []
    offset: set[int] = set()
    for index, case in enumerate(cases):
        loop = Loop(case.linear, law)
        kinds: tuple[Kind, ...] = ("S", "T", "KS") if case.nominal else ("S",)
        for kind in kinds:
            value, angle = loop.peak(kind)
            peaks.append(Peak(index, kind, value, angle / law.sample_time, loop.closed.stable))
        if not case.nominal:
            continue
        offset.update(_loops_with_offset(plant, loop))
        if case.linear.stable:
            peaks += [_limited_peak(index, loop, held) for held in limited_sets(len(law.pairing))]
        elif loop.closed.stable:
            notes.append(_must_stay_in_auto(loop, case.name if sum(c.nominal for c in cases) > 1 else ""))

    goals = frequency_goals(plant)
    nominal = [peak for peak in peaks if cases[peak.case].nominal]
    perturbed = [peak for peak in peaks if not cases[peak.case].nominal]
    bounded = [
        ("peak sensitivity", "S", nominal, goals.sensitivity),
        ("peak complementary sensitivity", "T", nominal, goals.complementary),
        ("noise gain", "KS", nominal, goals.noise_gain),
        ("peak sensitivity under model error", "S", perturbed, goals.perturbed),
    ]
    checks = [
        _stability([peak for peak in peaks if peak.kind == "S"], cases),
        *_limited_stability(law, [peak for peak in peaks if isinstance(peak.kind, tuple)], cases),
        _tracking(law),
        offset_check(law, offset),
        *(
            _peak_check(name, [peak for peak in among if peak.kind == kind], limit, cases, law)
            for name, kind, among, limit in bounded
            if among
        ),
    ]
    return LoopResult(tuple(checks), tuple(notes), tuple(peaks))


def _default_noise_gain(plant: LoadedPlant) -> float:
    """Ten times the gain that it takes to move the plant in its weakest direction, and less for noisy sensors."""
    actuators = len(plant.signals.actuators)
    rows = exact_sensors(plant) or slice(None)
    weakest = np.inf
    for case in nominal_cases(plant):
        # The lower frequency stands in where the dominant mode is a resonance.
        angles = typical_frequency(case.linear, actuators) * plant.sample_time * np.array([1, 0.3])
        sizes = np.linalg.svd(case.linear.response(np.exp(1j * angles))[:, rows, :actuators], compute_uv=False)
        weakest = min(weakest, max(sizes.min(), 1e-9 * sizes.max(), 1e-30))
    noise = max(sensor.noise / sensor.span for sensor in plant.signals.sensors)
    return float(np.clip(_NOISE_MOVE / noise if noise else np.inf, 3 / weakest, 10 / weakest))


def _limited_peak(index: int, loop: Loop, held: tuple[int, ...]) -> Peak:
    swept = loop.limited(held)
    worst = np.argmin(swept.log_size)
    value = np.exp(min(-swept.log_size[worst], 700))
    return Peak(index, held, float(value), float(swept.angles[worst]) / loop.law.sample_time, swept.stable)


def _must_stay_in_auto(loop: Loop, point: str) -> str:
    needed = [h for h in range(len(loop.law.pairing)) if not loop.limited((h,)).stable]
    which = f"{_actuators(loop.law, needed)} must" if needed else "any one actuator may be in manual, but some must"
    return f"The plant is not stable by itself{point and f' at {point}'}: {which} stay in auto and off the limits."


def _loops_with_offset(plant: LoadedPlant, loop: Loop) -> list[int]:
    # At rest Ki e = 0, which pins an error only if its unit vector is in the row space of Ki.
    ki = loop.law.weights.feedback_gains()[I]
    unit = np.eye(ki.shape[1])
    left = np.zeros(len(unit))
    if loop.linear.stable and loop.closed.stable:
        angle = plant.sample_time / (_SLOWEST_RESET * response_time(loop.linear, len(ki)))
        left = np.abs(np.diagonal(np.linalg.inv(loop.difference(np.array([angle]))[0])))
    return [s for s in exact_sensors(plant) if rank(np.vstack([ki, unit[s]])) > rank(ki) or left[s] > 0.7]


def _stability(peaks: list[Peak], cases: Sequence[Case]) -> Check:
    unstable = [cases[peak.case].name for peak in peaks if not peak.stable]
    detail = f"on all {len(cases)} plants of the set" if len(cases) > 1 else "on the nominal plant"
    if unstable:
        detail = f"unstable on {len(unstable)} of {len(cases)} plants, such as: {unstable[0]}"
    return Check(name="stability", passed=not unstable, detail=detail)


def _limited_stability(law: Law, peaks: list[Peak], cases: Sequence[Case]) -> list[Check]:
    if not peaks:
        return []
    count = len(limited_sets(len(law.pairing)))
    detail = f"{count} sets of actuators saturated or in manual" if count > 1 else "saturated or in manual"
    bad = next((peak for peak in peaks if not peak.stable), None)
    if bad and isinstance(bad.kind, tuple):
        detail = f"unstable with {_actuators(law, bad.kind)} saturated or in manual ({cases[bad.case].name})"
    return [Check(name="stability with limited actuators", passed=bad is None, detail=detail)]


def _tracking(law: Law) -> Check:
    sets = limited_sets(len(law.pairing))
    margins = tracking_margins(law.weights.tracking, sets)
    passed = bool(margins.min() > 0)
    detail = "" if passed else f"the integrators diverge with {_actuators(law, sets[margins.argmin()])} limited"
    return Check(name="anti-windup", passed=passed, detail=detail)


def offset_check(law: Law, offset: set[int]) -> Check:
    """`offset` holds the sensors that are known to lack integral action."""
    sensors = names(law.signals.sensors)
    a, b = law.weights.input[:, I].T
    untied = np.flatnonzero(law.weights.output[:, I].any(-1) & (np.abs(a + b) > 1e-9 * np.abs(b)))
    causes = [f"{sensors[s]} has no working integral action" for s in sorted(offset)]
    causes += [f"the I-neuron of {sensors[s]} weighs set point and measurement unequally" for s in untied]
    return Check(name="no offset", passed=not causes, detail="; ".join(causes))


def _peak_check(name: str, peaks: list[Peak], limit: float, cases: Sequence[Case], law: Law) -> Check:
    if not all(peak.stable for peak in peaks):
        return Check(name=name, passed=False, limit=limit, detail="the loop is unstable")
    worst = max(peaks, key=lambda peak: peak.value)
    detail = f"at {worst.frequency:.3g} rad/{law.signals.time_unit}"
    if worst.frequency * response_time(cases[worst.case].linear, len(law.pairing)) < 2e-3:
        detail = "at steady state"
    if len(peaks) > 1:
        detail += f"; {cases[worst.case].name}"
    # Integral action puts T at exactly 1 at steady state, and rounding must not decide a goal of 1.
    return Check(name=name, passed=worst.value <= limit * (1 + 1e-6), value=worst.value, limit=limit, detail=detail)


def _actuators(law: Law, indices: Sequence[int]) -> str:
    return ", ".join(law.signals.actuators[h].name for h in indices)
