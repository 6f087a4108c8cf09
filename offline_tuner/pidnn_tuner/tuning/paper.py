"""The set-up of Ye and Li (2016): every weight free in [-1, 1], their J, 30 particles and 500 generations."""

import threading
from dataclasses import replace
from functools import partial
from typing import Any

import casadi as ca
import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.controller import Controller
from pidnn_kernel.law.antiwindup import choose_pairing, tracking_matrix
from pidnn_kernel.law.law import Law, Precision
from pidnn_kernel.law.weights import Weights
from pidnn_kernel.signals import ranges
from pidnn_kernel.verdict import Verdict
from pidnn_tuner.analysis.gains import gain_matrix, response_time, user_pairing
from pidnn_tuner.analysis.loop import offset_check
from pidnn_tuner.brief.scenarios import Scenario
from pidnn_tuner.engine.closed_loop import ClosedLoop, Prepared
from pidnn_tuner.engine.runs import Run
from pidnn_tuner.engine.tally import Tally
from pidnn_tuner.optimizers.driver import Progress, search
from pidnn_tuner.plants.plant import LoadedPlant
from pidnn_tuner.scoring.judge import judge
from pidnn_tuner.scoring.trials import STEP
from pidnn_tuner.tuning.backprop import BACKPROP, RATES, Backprop, backpropagate
from pidnn_tuner.tuning.result import Settings, TuneProgress, TuneResult, silent

POPULATION, GENERATIONS, SAMPLES = 30, 500, 200
DIVERGED = 1e6
_PENALTY = 1e15
_AS_PRINTED = {
    "pso": {"rebound": 0},
    "pso-de": {"rebound": 0},
    "evomlpnn": {"stagnation": 0, "scouts": 0, "pull_back": 0},
}
"""Without pidnn's own changes: a particle that hits a wall stops there."""


class PaperObjective:
    """J of each vector: the input weights, then the output weights, in scaled units and without limits."""

    def __init__(self, plant: LoadedPlant) -> None:
        signals = plant.signals
        sensors, actuators = len(signals.sensors), len(signals.actuators)
        self.plant, self.size = plant, 6 * sensors + 3 * sensors * actuators
        tally = Tally(plant)
        tally.add("J", tally.mean(ca.sumsqr(tally.setpoints - tally.readings[:sensors])))
        reach = DIVERGED * np.maximum(1, [max(-sensor.min, sensor.max) / 10 for sensor in signals.sensors])
        self.loop = ClosedLoop(plant, tally, np.array([-reach, reach]))
        self.run = _choose_run(plant)
        # The weights go into the kernel's table unchanged, so find their places once.
        self._blank = np.append(self.law(np.zeros(self.size)).table(), np.zeros(sensors))
        marked = self.law(np.arange(1.0, self.size + 1)).table()
        places = np.flatnonzero(marked != self._blank[: len(marked)])
        self._places = places[np.argsort(marked[places])]
        self._prepared: Prepared | None = None
        self._scratch = threading.local()  # a pool's threads share this object

    def __reduce__(self) -> tuple[type, tuple[LoadedPlant]]:
        return PaperObjective, (self.plant,)

    def __call__(self, vectors: Floats) -> Floats:
        if self.plant.graph is None:
            figures = np.array([self.loop.run(Controller(self.law(x)), self.run).figures for x in vectors])
        else:
            self._prepared = self._prepared or self.loop.prepare([self.run])
            if len(rows := getattr(self._scratch, "rows", self._blank[:0])) != len(vectors):
                rows = self._scratch.rows = np.tile(self._blank, (len(vectors), 1))
            rows[:, self._places] = vectors
            figures = self.loop.score(rows, self._prepared)[:, 0]
        # A candidate that diverges later is the better one.
        survived = figures[:, 0]
        if survived[survived.argmin()] == 1:
            return figures[:, 1]
        return np.where(survived < 1, _PENALTY * (2 - survived), figures[:, 1])

    def gradient(self, vector: Floats) -> Floats | None:
        slopes = backpropagate(self.loop, self.law(vector), [self.run])
        return None if slopes is None else np.append(slopes.input, slopes.output)

    def law(self, vector: Floats) -> Law:
        signals = self.plant.signals
        sensors, actuators, measured = len(signals.sensors), len(signals.actuators), len(signals.measured)
        inputs, outputs = vector[: 6 * sensors].reshape(sensors, 3, 2), vector[6 * sensors :].reshape(sensors, 3, -1)
        zeros = (
            np.zeros(shape) for shape in ((measured, actuators), (actuators, actuators), sensors, sensors, measured)
        )
        return Law(signals, self.plant.sample_time, Weights(inputs, outputs, *zeros), (0,) * actuators, limited=False)

    def deployable(self, vector: Floats, precision: Precision) -> Controller:
        """With the plant's limits and anti-windup, which change nothing until an actuator reaches a limit."""
        law = self.law(vector)
        gains = law.weights.feedback_gains()
        pairing = choose_pairing(gains, user_pairing(self.plant))
        weights = replace(law.weights, tracking=tracking_matrix(gains, pairing))
        loops = tuple(pairing.loops.tolist())
        return Controller(replace(law, weights=weights, pairing=loops, precision=precision, limited=True))


def tune_as_paper(plant: LoadedPlant, settings: Settings) -> TuneResult:
    objective = PaperObjective(plant)
    objective.loop.compile_ahead()
    generations = round(GENERATIONS * settings.effort)

    def report(progress: Progress) -> None:
        done = progress.generation / max(generations, 1)
        settings.on_progress(TuneProgress(settings.optimizer, done, progress.evaluations, progress.cost))

    bound, method = _method(objective, settings)
    box = np.full(objective.size, bound)
    evaluate, listener = settings.delegate(objective), None if settings.on_progress is silent else report
    result = search(evaluate, -box, box, seed=settings.seed, generations=generations, on_generation=listener, **method)
    controller = objective.deployable(result.x, settings.precision)
    verdict = _verdict(plant, controller)
    survived, cost = objective.loop.run(controller, objective.run).figures
    cost = float(cost) if survived == 1 else np.inf
    controller = Controller(controller.law, verdict)
    progress = (result.evaluations, result.history, result.interrupted)
    return TuneResult(plant, controller, verdict, cost, *progress, verdict.notes)


def _verdict(plant: LoadedPlant, controller: Controller) -> Verdict:
    """Free I-neurons all but always leave an offset. That decides the verdict, so the slow checks can wait."""
    if (offset := offset_check(controller.law, set())).passed:
        return judge(plant, controller).verdict
    note = "Stability and the goals were not checked. `pidnn analyze PLANT CONTROLLER` checks them."
    return Verdict(passed=False, hash=controller.hash, checks=(offset,), notes=(note,))


def _choose_run(plant: LoadedPlant) -> Run:
    """The goals' scenario, or the plant's first, or else one step on all set points together."""
    if name := next(iter((*plant.goals.scenarios, *plant.scenarios)), None):
        return Run.of(plant, plant.scenarios[name])
    rest, setpoints = plant.points[0].measurements, plant.signals.setpoints
    if np.allclose(setpoints, rest):
        low, high = ranges(plant.signals.sensors)
        setpoints = rest + STEP * (high - low) * np.where(rest <= (low + high) / 2, 1, -1)
    return Run.of(plant, Scenario(duration=SAMPLES * plant.sample_time, noise=False), setpoints)


def _method(objective: PaperObjective, settings: Settings) -> tuple[float, dict[str, Any]]:
    """The bound on the weights, and the arguments of `search` that depend on the optimizer."""
    if (name := settings.optimizer) != BACKPROP:
        return 1.0, {"method": name, "population": POPULATION, "options": _AS_PRINTED.get(name)}
    # Gradient learning has no bounds, and diverges at once from random weights. So it starts as a gentle PI.
    plant = objective.plant
    linear, sensors, actuators = plant.linearise(), len(plant.signals.sensors), len(plant.signals.actuators)
    shares = np.random.default_rng(settings.seed).uniform(0.05, 0.15, (sensors, 3))
    shares *= [1, plant.sample_time / response_time(linear, actuators), 0]
    outputs = shares[..., None] * np.linalg.pinv(gain_matrix(linear, actuators)).T[:, None]
    start = np.clip(np.append(np.tile([1, -1], 3 * sensors), outputs), -DIVERGED, DIVERGED)
    learners = partial(Backprop, gradient=objective.gradient)
    return DIVERGED, {"method": learners, "population": len(RATES), "initial": [start] * len(RATES)}
