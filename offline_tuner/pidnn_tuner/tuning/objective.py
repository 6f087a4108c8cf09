"""How good a candidate is: its faults, its cost and its constraints, in time and frequency."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pidnn_kernel.arrays import Floats, Ints
from pidnn_kernel.controller import Controller
from pidnn_kernel.law.antiwindup import limited_sets, tracking_margins
from pidnn_kernel.law.weights import D, I, P, filter_pole
from pidnn_kernel.signals import ranges
from pidnn_tuner.engine.closed_loop import ClosedLoop, Prepared
from pidnn_tuner.engine.runs import Run
from pidnn_tuner.plants.plant import LoadedPlant
from pidnn_tuner.scoring.scores import (
    ERROR_COSTS,
    SETTLED,
    charges_for_moves,
    goal_loop,
    has_error_cost,
    scenario_runs,
    time_goals,
    trial_run,
)
from pidnn_tuner.scoring.trials import Trial
from pidnn_tuner.tuning.margins import Margins
from pidnn_tuner.tuning.space import Space

TRACKING_MARGIN = 0.02
_LONGEST_HORIZON = 400_000  # samples

_MOVE_CHARGE = 0.8
"""The share that is added to a trial's cost when the actuators travel as far as the noise gain allows one to jump."""
_JITTER_CHARGE = 30
"""The share that is added to every cost, for each span that sensor noise moves an actuator in a sample."""
_LOAD_WEIGHT = 0.45
_STEP_GOAL_WEIGHT = 0.2
"""Where goals conflict, those on the step response give way before those on robustness."""


@dataclass(frozen=True, eq=False)
class Training:
    """The runs that a candidate is scored on. Constraint k is `(figures[run[k], column[k]] - limit[k]) * scale[k]`."""

    runs: list[Run]
    weights: Floats
    run: Ints
    column: Ints
    limit: Floats
    scale: Floats
    kick: float
    """The largest first move for a unit step on a set point, in spans, that the actuators have room for."""


def make_training(loop: ClosedLoop, trials: Sequence[Trial], horizon: float, speed: float) -> Training:
    """The user's scenarios, or else the trials. A trial's error counts as a share of its own size."""
    plant, setpoints = loop.plant, loop.plant.signals.setpoints
    horizon = float(np.clip(horizon, 40 * plant.sample_time, _LONGEST_HORIZON * plant.sample_time))
    goals, scenarios = time_goals(plant), scenario_runs(plant, setpoints)
    kick = min((_room_for_kick(plant, trial) for trial in trials), default=np.inf)
    if scenarios:
        trials = [trial for trial in trials if trial.kind == "step" and any(goal.on_steps for goal in goals)]
    runs = [*(trial_run(plant, trial, horizon, setpoints) for trial in trials), *scenarios.values()]
    power = ERROR_COSTS.get(plant.goals.cost.lower(), 0)
    weights = [0.0 if scenarios else _weight(trial, speed) ** power for trial in trials] + [1.0] * len(scenarios)

    constraints = []
    for goal in goals:
        settling = goal.name == "settling time"
        column, limit = loop.tally.column("unsettled" if settling else goal.name), SETTLED if settling else goal.limit
        if goal.on_steps:
            scale = _STEP_GOAL_WEIGHT / max(limit, 0.1)
            constraints += [(k, column, max(limit, 1e-4), scale) for k, t in enumerate(trials) if t.kind == "step"]
        else:
            for k, name in enumerate([""] * len(trials) + list(scenarios)):
                if weights[k]:
                    limit = goal.limit_in(loop, name)
                    aim = limit - goal.sign * goal.margin * abs(limit)
                    constraints.append((k, column, aim, goal.sign / (abs(limit) or 1)))
    if not scenarios and (plant.goals.weights or not has_error_cost(plant)):
        # A user's cost, such as energy, may prefer a loop that never settles.
        column = loop.tally.column("late error")
        constraints += [(k, column, SETTLED, 2.0) for k, trial in enumerate(trials) if trial.kind != "noise"]
    run, columns, limits, scales = np.array(constraints).reshape(-1, 4).T
    return Training(runs, np.array(weights), run.astype(np.int64), columns.astype(np.int64), limits, scales, kick)


def _room_for_kick(plant: LoadedPlant, trial: Trial) -> float:
    """An unstable plant must stay off the limits. A kick that they clip in a trial would overshoot a small step."""
    if not (trial.kind == "step" and trial.case.linear.unstable_poles and plant.structure.setpoint_weights):
        return np.inf
    (low, high), rest = ranges(plant.signals.actuators), trial.case.point.actuators
    return float(max((np.minimum(rest - low, high - rest) / (high - low)).min() / trial.size, 1))


def _weight(trial: Trial, speed: float) -> float:
    if trial.kind != "load":
        return 1 / trial.size
    effect = np.linalg.norm(trial.case.linear.response(np.exp([1j * speed]))[0, :, trial.index]) * abs(trial.change)
    # A load that crossover barely feels must not outweigh everything else.
    return float(_LOAD_WEIGHT / max(effect, trial.size / 10))


class Objective:
    """Every result depends on its own candidate alone, so batches can be split among threads and machines."""

    def __init__(self, loop: ClosedLoop, margins: Margins, space: Space, training: Training) -> None:
        self.loop, self.margins, self.space, self.training = loop, margins, space, training
        self.sets = limited_sets(len(space.pairing.loops))
        self._prepared: Prepared | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "loop": (self.loop.plant, self.loop.substeps), "_prepared": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        plant, substeps = state["loop"]
        self.__dict__.update(state, loop=goal_loop(plant))
        self.loop.substeps = substeps

    @property
    def plant(self) -> LoadedPlant:
        return self.loop.plant

    @property
    def work(self) -> float:
        """Roughly the operations in one candidate's runs."""
        return self.loop.work(self.training.runs)

    def train_on(self, training: Training) -> None:
        self.training, self._prepared = training, None

    def refine(self, substeps: int) -> None:
        """Integrate the plant in this many steps a sample from now on."""
        self.loop.substeps, self._prepared = substeps, None

    def summary(self, vectors: Floats) -> Floats:
        """[candidate][faults, cost, worst constraint]. Only stable candidates are simulated."""
        rows = self.space.rows(vectors)
        unstable, worst = self.margins.worst(rows)
        result = np.column_stack([unstable + (unstable > 0), np.full(len(rows), np.inf), worst])
        stable = np.flatnonzero(unstable == 0)
        if len(stable):
            timed, static = self.timed(vectors[stable]), self.static(vectors[stable], self.sets)
            result[stable, :2] = timed[:, :2]
            result[stable, 2] = np.column_stack([worst[stable], timed[:, 2:], static]).max(1)
        return result

    def timed(self, vectors: Floats) -> Floats:
        """[candidate][faults, cost, constraints...] of the runs. Diverging sooner is a larger fault, up to 1."""
        if self.plant.graph is None:
            return self._reduce(np.array([self._figures(Controller(self.space.law(x))) for x in vectors]))
        self._prepared = self._prepared or self.loop.prepare(self.training.runs)
        return self._reduce(self.loop.score(self.space.rows(vectors, self.plant.sample_time), self._prepared))

    def static(self, vectors: Floats, sets: Sequence[tuple[int, ...]]) -> Floats:
        """Constraints on the weights alone: the kick of each set point, then the anti-windup for each of `sets`.

        A step on a set point passes no filter. Its kick is held to the noise gain, like one on a sensor.
        """
        weights = self.space.laws(vectors)[0].weights
        gains = weights.setpoint_gains()
        passed = 1 - filter_pole(weights.derivative_filter, self.space.sample_time)[:, None]
        kicks = np.linalg.norm(gains[:, P] + gains[:, I] + gains[:, D] * passed, axis=1)
        kicks /= min(self.margins.goals.noise_gain, self.training.kick)
        windup = np.full((len(vectors), len(sets)), -1.0)
        if sets and self.space.pairing.paired.any():
            windup = TRACKING_MARGIN - np.maximum(tracking_margins(weights.tracking, sets), -10)
            # One actuator alone always tracks. But its column of A flips if its pivot goes through zero.
            alone = [members[0] for members in sets if len(members) == 1]
            columns = np.abs(weights.tracking[:, :, alone]) + 1e-300
            windup[:, : len(alone)] = TRACKING_MARGIN - columns[:, alone, range(len(alone))] / columns.max(1)
        return np.column_stack([np.log(np.maximum(kicks, 1e-3)), windup])

    def deployed_cost(self, controller: Controller) -> float:
        """The cost as the deployed kernel has it."""
        return float(self._reduce(self._figures(controller)[None])[0, 1])

    def _figures(self, controller: Controller) -> Floats:
        shifts = controller.setpoints - self.plant.signals.setpoints
        return np.array([self.loop.run(controller, run.shifted(shifts)).figures for run in self.training.runs])

    def _reduce(self, figures: Floats) -> Floats:
        training = self.training
        with np.errstate(all="ignore"):
            charged = figures[:, :, 1] * self._surcharge(figures)
            cost = (charged * training.weights).sum(1) / np.count_nonzero(training.weights)
            constraints = (figures[:, training.run, training.column] - training.limit) * training.scale
        survived = figures[:, :, 0].mean(1)
        sound = (survived == 1) & np.isfinite(cost) & np.isfinite(constraints).all(1)
        faults = np.where(sound, 0, 1 - 0.9 * survived)
        return np.column_stack([faults, np.where(sound, cost, np.inf), np.where(sound[:, None], constraints, 1e3)])

    def _surcharge(self, figures: Floats) -> Floats | float:
        """Least error alone overshoots, couples the loops and shakes the actuators, so those cost extra."""
        goals, column = self.plant.goals, self.loop.tally.column
        if not has_error_cost(self.plant):
            return 1.0
        overshoot = figures[..., column("overshoot")] * (goals.max_overshoot is None)
        # Dead times force coupling that no controller avoids. So may other things, and so its charge levels off.
        avoidable = goals.max_cross_coupling is None and not self.margins.cases[0].linear.delays.any()
        coupling = figures[..., column("cross-coupling")] * avoidable
        charge = 5 * np.clip(overshoot - 0.1, 0, 1) ** 2 + 0.2 * coupling**4 / (coupling**4 + 0.12**4)
        if not charges_for_moves(self.plant):
            return 1 + charge
        charge += _MOVE_CHARGE * figures[..., column("moves")] / self.margins.goals.noise_gain
        return np.asarray((1 + charge) * (1 + _JITTER_CHARGE * figures[..., column("jitter")].sum(1, keepdims=True)))
