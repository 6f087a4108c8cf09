"""The tests that the tuner makes up by itself: a step on each set point, and a load on each input."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.signals import names, ranges, spans
from pidnn_tuner.analysis.gains import exact_sensors, gain_matrix, typical_frequency
from pidnn_tuner.analysis.loop import frequency_goals
from pidnn_tuner.analysis.plant_set import Case, is_cramped
from pidnn_tuner.brief.scenarios import Event, Scenario
from pidnn_tuner.engine.runs import Run
from pidnn_tuner.plants.plant import LoadedPlant

STEP = 0.1
"""Of a span, where the actuators have room for it."""
_ROOM_USED = 0.4
_FEW_LOOPS = 3


@dataclass(frozen=True, eq=False)
class Trial:
    """One change, from rest. `size` is how far it would move the sensors, in spans."""

    name: str
    kind: Literal["step", "load", "start", "noise"]
    case: Case
    event: Event
    size: float
    index: int = 0
    """Of the sensor that a step moves, or of the input that a load is on."""
    change: float = 0.0
    """In spans of that signal."""
    small: bool = False

    def run(self, plant: LoadedPlant, duration: float, setpoints: Floats) -> Run:
        """Of `setpoints`, only the biases are used: the other loops start at rest."""
        point = self.case.point
        biased = np.isin(names(plant.signals.sensors), list(plant.structure.biases))
        scenario = Scenario(duration=duration, events=(self.event,), noise=self.kind == "noise")
        return Run.of(plant, scenario, np.where(biased, setpoints, point.measurements), point=point)


def make_trials(plant: LoadedPlant, cases: tuple[Case, ...]) -> list[Trial]:
    """The trials at each operating point, then the move from the nominal point to the set points."""
    signals, exact = plant.signals, exact_sensors(plant)
    nominal = [case for case in cases if case.nominal]
    roomy = [case for case in nominal if not is_cramped(plant, case.point)] or nominal
    trials = [trial for case in roomy for trial in _around(plant, case, len(nominal) > 1)]
    distance = np.abs(signals.setpoints - nominal[0].point.measurements) / spans(signals.sensors)
    if distance[exact].max(initial=0) > STEP / 5:
        targets = Event(setpoint={signals.sensors[s].name: signals.sensors[s].target for s in exact})
        trials.append(Trial("the move to the set points", "start", nominal[0], targets, distance[exact].max()))
    if any(signal.noise for signal in (*signals.sensors, *signals.measured)):
        size = max((trial.size for trial in trials), default=STEP)
        trials.append(Trial("sensor noise", "noise", nominal[0], Event(), size))
    return trials


def shown_trials(plant: LoadedPlant, cases: tuple[Case, ...]) -> list[Trial]:
    """Those that a user sees: the full steps and the loads at the first point that has any, and the start."""
    trials = [trial for trial in make_trials(plant, cases) if trial.kind != "noise" and not trial.small]
    return [trial for trial in trials if trial.case is trials[0].case or trial.kind == "start"]


def _around(plant: LoadedPlant, case: Case, named: bool) -> Iterator[Trial]:
    signals, point, linear = plant.signals, case.point, case.linear
    exact, actuators = exact_sensors(plant), len(signals.actuators)
    if not exact:
        return
    where = f" at {point.name}" if named else ""
    low, high = ranges(signals.all)
    values = np.concatenate([point.measurements, point.actuators, point.disturbances])
    room = np.maximum([values - low, high - values], 0) / (high - low)
    actuator_room = room[:, len(signals.sensors) :][:, :actuators]

    def largest(moves: Floats, channel: int | None, most: float) -> float:
        """The largest change, up or down, that asks `moves` of the actuators for each unit and leaves them room."""
        sizes = []
        for sign in (1, -1):
            free = np.where(sign * moves > 0, actuator_room[1], actuator_room[0])
            own = 1.0 if channel is None else room[int(sign > 0), channel]
            needed = np.abs(moves) > 1e-6 * np.abs(moves).max()
            sizes.append(sign * min(most, own / 2, *(_ROOM_USED * free[needed] / np.abs(moves[needed]))))
        return float(sizes[0] if sizes[0] >= -0.99 * sizes[1] else sizes[1])

    rate = typical_frequency(linear, actuators)
    steady = gain_matrix(linear, len(values), None if linear.stable or linear.integrators else 0.0)[exact]
    inverse = np.linalg.pinv(steady[:, :actuators]).astype(np.float64)
    goals, noise_gain = plant.goals, frequency_goals(plant).noise_gain
    has_step_goals = any(
        goal is not None
        for goal in (goals.max_overshoot, goals.max_settling_time, goals.max_cross_coupling, goals.max_travel)
    )
    wants_small = has_step_goals or len(exact) <= _FEW_LOOPS
    for column, s in enumerate(exact):
        sensor = signals.sensors[s]
        if change := largest(inverse[:, column], s, STEP):
            event = Event(setpoint={sensor.name: point.measurements[s] + change * sensor.span})
            yield Trial(f"a step on {sensor.name}{where}", "step", case, event, abs(change), s, change)
            if wants_small and (has_step_goals or noise_gain * abs(change) > actuator_room.min()):
                # A kick that the limits clip in the full step would pass for good tuning, and overshoot a small one.
                small = change / 20
                event = Event(setpoint={sensor.name: point.measurements[s] + small * sensor.span})
                yield Trial(f"a small step on {sensor.name}{where}", "step", case, event, abs(small), s, small, True)

    effects = np.linalg.norm(linear.response(np.exp([1j * rate * plant.sample_time]))[0, exact], axis=0)
    for i, signal in enumerate(signals.all[len(signals.sensors) :]):
        if effects[i] <= 1e-9 * effects.max():
            continue
        most = min(STEP, 2 * STEP / effects[i])
        if i < actuators:
            change = largest(-np.eye(actuators)[i], None, most)
            event = Event(load={signal.name: change * signal.span})
        else:
            change = largest(-inverse @ steady[:, i], len(signals.sensors) + i, most)
            event = Event(disturbance={signal.name: point.disturbances[i - actuators] + change * signal.span})
        if change:
            yield Trial(f"a load on {signal.name}{where}", "load", case, event, abs(change) * effects[i], i, change)
