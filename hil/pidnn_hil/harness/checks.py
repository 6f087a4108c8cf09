"""The verdict on a run. The plant is judged by its true values, not by what faulty sensors said."""

from collections.abc import Iterator
from itertools import pairwise

import msgspec
import numpy as np
from numpy.typing import NDArray

from pidnn_hil.harness.case import Case
from pidnn_hil.harness.record import Record
from pidnn_hil.rig.faults import first_sample
from pidnn_hil.rig.noise import noise_scales
from pidnn_kernel.arrays import Floats
from pidnn_kernel.controller import Status
from pidnn_kernel.figures import figure
from pidnn_kernel.signals import ranges, spans
from pidnn_kernel.verdict import Check
from pidnn_tuner.analysis.gains import exact_sensors
from pidnn_tuner.analysis.response import Loop
from pidnn_tuner.brief.goals import PEAK_GOALS, Goals
from pidnn_tuner.engine.series import GIVEN
from pidnn_tuner.scoring.judge import judge
from pidnn_tuner.scoring.scores import time_goals

BAND = 0.05
"""Of the largest error so far, in spans; but from `BAND_RANGE[0]` to `BAND_RANGE[1]` of a sensor's span."""
BAND_RANGE = (5e-4, 0.02)
_TAIL = 0.1
_RECOVERY = 3
"""Ticks after an injected fault in which a link may still be clearing its line."""


def model_checks(case: Case) -> Iterator[Check]:
    """Stability, which no run of limited length proves, and the goals that the plant file sets."""
    plant = case.plant
    unstable = [
        point.name for point in plant.points if not Loop(plant.linearise(point), case.controller.law).closed.stable
    ]
    detail = f"unstable on the model at the operating point {unstable[0]}" if unstable else "on the model"
    yield Check(name="stability", passed=not unstable, detail=detail)
    stated = {goal.name for goal in time_goals(plant)}
    stated |= {name for name, key in PEAK_GOALS.items() if getattr(plant.goals, key) != getattr(Goals(), key)}
    verdict = case.controller.verdict
    if verdict and case.controller.passed and case.controller.origin.plant_hash == plant.hash:
        # Limits that were met on the user's own table of disturbances say more than they would on the file's.
        met = [c for c in verdict.checks if c.name in stated and c.detail.split(";")[0].endswith(f"scenario {GIVEN}")]
        yield from (msgspec.structs.replace(check, detail=f"from its verdict, {check.detail}") for check in met)
        stated -= {check.name for check in met}
    if stated:
        yield from (check for check in judge(plant, case.controller).verdict.checks if check.name in stated)


def run_checks(case: Case, record: Record) -> Iterator[Check]:
    cause = record.tally.stopped_by
    if cause != "duration" or not len(record.ticks):
        yield Check(name="ran to the end", passed=False, detail=f"stopped by {cause}")
    if len(record.ticks):
        # Signals by row: NumPy reduces along the long axis many times faster.
        truth = np.array(record.truth.T, order="C")
        errors = truth - record.trace.setpoints.T
        tripped = (record.trace.status & Status.TRIPPED) != 0
        yield from _settled(case, record, errors, ends_tripped=bool(tripped[-1]))
        yield from _max_errors(case, record, errors)
        yield _sensor_ranges(case, record, truth)
        yield _actuator_limits(case, record, tripped)
        yield _trip(case, record, tripped)
        yield from _safe_values(case, record, tripped)
    yield from link_checks(case, record)


def link_checks(case: Case, record: Record) -> Iterator[Check]:
    if record.link_faults is None:
        return
    tally, failed = record.tally, record.link_faults
    allowed = int(case.scenario.expect.max_missed * (tally.ticks + tally.missed)) if record.real else 0
    for window in case.faults.link:
        failed = failed[(failed < window.start) | (failed >= window.end + _RECOVERY)]
    detail = f"beside {record.injected} injected" if case.faults.link else ""
    yield _at_most("link faults", len(failed), allowed, tally.link_error if len(failed) else detail)
    if record.stale is not None:
        detail = (
            f"readings that were not the device's, first {_when(case, record.stale[0])}" if len(record.stale) else ""
        )
        yield _at_most("stale samples", len(record.stale), 0, detail)
    if record.real:
        yield _at_most("missed ticks", tally.missed, allowed, f"at most {1e3 * tally.max_late:.3g} ms late")


def _settled(case: Case, record: Record, errors: Floats, *, ends_tripped: bool) -> Iterator[Check]:
    plant, scenario, sensors = case.plant, case.scenario, case.plant.signals.sensors
    when = scenario.expect.settled or ("never" if scenario.varies or (ends_tripped and scenario.expect.trip) else "end")
    judged = [s for s in exact_sensors(plant) if sensors[s].name not in case.controller.law.biases]
    judged = sorted({*judged, *np.flatnonzero(~np.isnan(case.bands)).tolist()})
    if when == "never" or not judged:
        return
    changes = [0, *(first_sample(event.at, plant.sample_time) for event in scenario.events), case.run.samples]
    periods = list(pairwise(np.unique(np.searchsorted(record.ticks, changes)).tolist()))
    size, scales = spans(sensors), noise_scales(plant, case.run)
    # With noise in the model itself nothing says how much the sensors should move, so only their mean counts.
    restless = scales[len(sensors) + len(plant.signals.measured) :].any()
    largest, worst = 0.0, (-1.0, np.inf, 0.0, "no sample to judge")
    for start, end in periods:
        part = errors[:, start:end]
        peaks = np.maximum(np.fmax.reduce(part, axis=1), -np.fmin.reduce(part, axis=1)) / size
        largest = np.fmax.reduce(peaks[judged], initial=largest)
        if when == "end" and end != len(record.ticks):
            continue
        last = record.ticks[end - 1]
        noise = np.array([sensor.noise for sensor in sensors]) * (case.run.noise_seed is not None or record.real)
        for window in case.faults.readings:
            if window.kind == "noise" and window.index < len(sensors) and window.start <= last and window.end > start:
                noise[window.index] += window.size
        bands = np.where(np.isnan(case.bands), np.clip(BAND * largest, *BAND_RANGE) * size, case.bands)
        for s in judged:
            tail = part[s, -max(int(_TAIL * (end - start)), 2) :]
            left = _error_left(tail[~np.isnan(tail)], noise[s], restless=bool(restless))
            words = f"{sensors[s].name}, {_when(case, last + 1, 'up to')}"
            worst = max(worst, (left / bands[s], left, bands[s], words))
    yield _at_most("error when settled", *worst[1:])


def _error_left(tail: Floats, noise: float, *, restless: bool) -> float:
    """The largest error that noise does not explain."""
    if not len(tail) or not np.abs(tail).max() < 1e100:
        return np.inf
    if restless:
        return max(abs(float(tail.mean())) - float(tail.std()), 0.0)
    if not noise:
        return float(np.abs(tail).max())
    swing = np.sqrt(2 * max(tail.var() - (2 * noise) ** 2, 0))
    return float(max(abs(tail.mean()) - noise * (0.5 + 3 / np.sqrt(len(tail))), 0) + swing)


def _max_errors(case: Case, record: Record, errors: Floats) -> Iterator[Check]:
    first = min(int(np.searchsorted(record.ticks, case.run.score_from)), len(record.ticks) - 1)
    for s in np.flatnonzero(~np.isnan(case.max_errors)):
        sizes = np.nan_to_num(np.abs(errors[s, first:]))
        name, when = case.plant.signals.sensors[s].name, _when(case, record.ticks[first + sizes.argmax()])
        yield _at_most(f"largest error of {name}", sizes.max(), case.max_errors[s], when)


def _sensor_ranges(case: Case, record: Record, truth: Floats) -> Check:
    """Past its range a sensor still reads; past the valid range the plant has run away."""
    sensors = case.plant.signals.sensors
    low, high = np.array([sensor.valid_range for sensor in sensors]).T[:, :, None]
    outside = (truth < low) | (truth > high)
    if not record.real:
        outside |= np.isnan(truth)  # From a model that is no missing sample, but a failed integration.
    if not outside.any():
        return Check(name="sensors in their valid range", passed=True)
    row, s = np.argwhere(outside.T)[0]
    detail = f"{sensors[s].name} reached {figure(truth[s, row])} {_when(case, record.ticks[row])}"
    return Check(name="sensors in their valid range", passed=False, detail=detail)


def _actuator_limits(case: Case, record: Record, tripped: NDArray[np.bool_]) -> Check:
    actuators, held = case.plant.signals.actuators, np.array(record.held.T, order="C")
    low, high = ranges(actuators)
    slack = 1e-6 * np.maximum(np.abs(low), np.abs(high))
    steps = np.broadcast_to(record.resolution, len(actuators))
    # After a fault the controller goes on from what a real device holds, which may not be what it was sent.
    exempt = tripped[1:] | (record.failed[:-1] & record.real)
    for h, actuator in enumerate(actuators):
        broken = ~((held[h] >= low[h] - slack[h]) & (held[h] <= high[h] + slack[h]))
        what = f"left its range, {actuator.min:g} to {actuator.max:g},"
        if actuator.max_rate and not broken.any():
            most = actuator.max_rate * np.diff(record.trace.time) + slack[h] + 2 * steps[h]
            broken[1:], what = (np.abs(np.diff(held[h])) > most) & ~exempt, "moved faster than its max_rate"
        if broken.any():
            detail = f"{actuator.name} {what} {_when(case, record.ticks[broken.argmax()])}"
            return Check(name="actuator limits", passed=False, detail=detail)
    return Check(name="actuator limits", passed=True)


def _trip(case: Case, record: Record, tripped: NDArray[np.bool_]) -> Check:
    expected, happened = case.scenario.expect.trip, bool(record.tally.trips)
    detail = "it never tripped" if expected else ""
    if happened:
        causes = [text.removeprefix("tripped: ") for _, text in record.events if text.startswith("tripped: ")]
        cause = causes[0].rpartition(". The outputs")[0] if causes else record.tally.tripped
        detail = f"tripped {_when(case, record.ticks[tripped.argmax() if tripped.any() else -1])}: {cause}"
        if not expected and case.scenario.faults:
            detail += ". If that is the test, set `expect.trip = true`"
    return Check(name="trips" if expected else "no trip", passed=happened == expected, detail=detail)


def _safe_values(case: Case, record: Record, tripped: NDArray[np.bool_]) -> Iterator[Check]:
    """The plant file says what is safe. It is owed in every tripped tick in which the link worked, and at the stop."""
    causes = [] if record.tally.safe is not False else [f"not confirmed at the stop: {record.tally.link_error}"]
    owed = tripped & ~record.failed
    actuators = case.plant.signals.actuators
    steps = np.broadcast_to(record.resolution, len(actuators))
    for h, actuator in enumerate(actuators if tripped.any() else ()):
        if actuator.safe is None:
            causes.append(f"{actuator.name} has none. Add `safe` to it in the plant file")
        elif actuator.safe != "hold":
            wrong = owed & ~(np.abs(record.held[:, h] - actuator.safe) <= steps[h] + 1e-6 * actuator.span)
            if wrong.any():
                value, when = record.held[wrong.argmax(), h], _when(case, record.ticks[wrong.argmax()])
                causes.append(f"{actuator.name} was at {figure(value)}, not {actuator.safe:g}, {when}")
    if tripped.any() or record.tally.safe is not None:
        yield Check(name="safe values", passed=not causes, detail="; ".join(causes))


def _at_most(name: str, value: float, limit: float, detail: str) -> Check:
    figure = float(value) if np.isfinite(value) else None
    return Check(name=name, passed=bool(value <= limit), value=figure, limit=float(limit), detail=detail)


def _when(case: Case, tick: int, word: str = "at") -> str:
    return f"{word} {tick * case.plant.sample_time:g} {case.plant.signals.time_unit}"
