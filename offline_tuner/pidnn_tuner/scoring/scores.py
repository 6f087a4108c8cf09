"""What is scored in the time domain: the cost, the time goals and the user's limits."""

from dataclasses import dataclass, replace
from functools import lru_cache

import casadi as ca
import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.controller import Controller
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.schema import find_name
from pidnn_kernel.signals import names, spans
from pidnn_tuner.analysis.gains import exact_sensors, response_time
from pidnn_tuner.brief.goals import STEP_GOALS
from pidnn_tuner.engine.closed_loop import ClosedLoop
from pidnn_tuner.engine.runs import Run
from pidnn_tuner.engine.tally import Tally
from pidnn_tuner.plants.plant import LoadedPlant
from pidnn_tuner.scoring.baselines import make_baseline
from pidnn_tuner.scoring.trials import Trial

ERROR_COSTS = {"iae": 1, "ise": 2, "itae": 1}
"""The built-in costs, and the power of the error in each."""
SETTLED = 0.02
"""The band, as a share of the step, that a settled sensor stays in."""
_LATE = 0.9
_LONGEST_TRIAL = 2_000_000  # samples


@dataclass(frozen=True)
class TimeGoal:
    """A bound on one of the tally's figures."""

    name: str
    limit: float
    on_steps: bool
    """Otherwise it is scored on the same runs as the cost."""
    sign: int = 1
    """-1 for a lower bound."""
    baseline: str | None = None
    """The limit is then a factor on this controller's figure."""
    margin: float = 0.0

    def limit_in(self, loop: ClosedLoop, scenario: str) -> float:
        """In the figure's own unit."""
        if self.baseline is None:
            return self.limit
        return self.limit * float(_baseline_figures(loop, self.baseline, scenario)[loop.tally.column(self.name)])


def time_goals(plant: LoadedPlant) -> list[TimeGoal]:
    goals = plant.goals
    on_steps = {name: getattr(goals, key) for name, key in STEP_GOALS.items()}
    return [
        *(TimeGoal(name, limit, True) for name, limit in on_steps.items() if limit is not None),
        *(
            TimeGoal(f"limit {name}", bound, False, sign, limit.baseline, limit.margin)
            for name, limit in goals.limits.items()
            for sign, bound in ((1, limit.max), (-1, limit.min))
            if bound is not None
        ),
    ]


def has_error_cost(plant: LoadedPlant) -> bool:
    return plant.goals.cost.lower() in ERROR_COSTS


def charges_for_moves(plant: LoadedPlant) -> bool:
    """Whether the built-in cost must keep the actuators calm, because the user has not said how calm."""
    return has_error_cost(plant) and plant.goals.max_noise_gain is None and plant.goals.max_travel is None


def goal_loop(plant: LoadedPlant) -> ClosedLoop:
    """The one build that serves a plant's search, verdict and simulations."""
    return ClosedLoop(plant, _make_tally(plant))


def _make_tally(plant: LoadedPlant) -> Tally:
    """Only the figures that the plant's goals need, since each one costs time at every sample."""
    goals, signals = plant.goals, plant.signals
    sensors = len(signals.sensors)
    tally = Tally(plant, constants=3 + sensors)
    (per_size, late_from, noisy), direction = ca.vertsplit(tally.constants[:3]), tally.constants[3:]
    errors = (tally.setpoints - tally.readings[:sensors]) * (1 / spans(signals.sensors))
    sizes = ca.fabs(errors)
    late, exact = tally.time > late_from, exact_sensors(plant)

    if has_error_cost(plant):
        kind = goals.cost.lower()
        weights = [goals.weights.get(name, float(s in exact)) for s, name in enumerate(names(signals.sensors))]
        if not any(weights):
            raise InputError(f"{plant.source}: goals.cost: no sensor has a weight. Give weights, or an expression.")
        error = ca.dot(ca.SX(weights), sizes ** ERROR_COSTS[kind]) * (tally.time if kind == "itae" else 1)
        # The last tenth counts four times, for the error that is still to come after the run.
        tally.add("cost", tally.total(error * (1 + 3 * late)) * plant.sample_time)
    else:
        tally.add("cost", tally.parse(goals.cost, f"{plant.source}: goals.cost"))
    tally.add("late error", tally.peak(late * ca.mmax(sizes[exact])) * per_size if exact else ca.SX(0))

    stepped = ca.dot(direction, errors) * per_size
    tally.add("overshoot", ca.fmax(tally.peak(-stepped), 0))
    if goals.max_settling_time is not None:
        tally.add("settling time", tally.peak((ca.fabs(stepped) > SETTLED) * tally.time))
        # The time itself moves in jumps. This is the same goal in a form that has a slope.
        tally.add("unsettled", tally.peak((tally.time > goals.max_settling_time) * ca.fabs(stepped)))
    others = (sizes * (1 - ca.fabs(direction)))[exact] if exact else ca.SX(0)
    tally.add("cross-coupling", tally.peak(ca.mmax(others)) * per_size * ca.sum1(ca.fabs(direction)))
    moves = ca.fabs(tally.outputs - tally.last_outputs) * (1 / spans(signals.actuators))
    if charges_for_moves(plant):
        travel = tally.total(ca.sum1(moves))
        tally.add("moves", travel * per_size * (1 - noisy))
        tally.add("jitter", travel / tally.count * noisy / len(signals.actuators))
    if goals.max_travel is not None:
        tally.add("actuator travel", ca.mmax(ca.vertcat(*map(tally.total, ca.vertsplit(moves)))) * per_size)
    for name, limit in goals.limits.items():
        if limit.baseline is not None:
            find_name(limit.baseline, goals.baselines, f"{plant.source}: goals.limits.{name}.baseline", "baseline")
        tally.add(f"limit {name}", tally.parse(limit.of, f"{plant.source}: goals.limits.{name}.of"))
    return tally


def trial_run(plant: LoadedPlant, trial: Trial, duration: float, setpoints: Floats) -> Run:
    """A trial with the constants that the tally reads."""
    duration = max(duration, 1.5 * (plant.goals.max_settling_time or 0))
    direction = np.zeros(len(plant.signals.sensors))
    if trial.kind == "step":
        direction[trial.index] = np.sign(trial.change)
    constants = np.array([1 / trial.size, _LATE * duration, trial.kind == "noise", *direction])
    return replace(trial.run(plant, duration, setpoints), constants=constants)


def scenario_runs(plant: LoadedPlant, setpoints: Floats) -> dict[str, Run]:
    """The user's scenarios that the goals name. Their noise is the same in every search and verdict."""
    runs = {name: Run.of(plant, plant.scenarios[name], setpoints, k) for k, name in enumerate(plant.goals.scenarios)}
    return {name: replace(run, constants=np.array([1.0, np.inf])) for name, run in runs.items()}


@lru_cache(maxsize=16)
def _baseline_figures(loop: ClosedLoop, name: str, scenario: str) -> Floats:
    """On the same disturbances and noise as the candidates get."""
    baseline = make_baseline(loop.plant, name)
    run = scenario_runs(loop.plant, baseline.controller.setpoints)[scenario]
    figures = loop.run(baseline.controller, baseline.start(run)).figures
    if figures[0] < 1:
        raise InputError(
            f"{baseline.controller.source}: a sensor leaves its valid range in scenario {scenario}, so nothing can "
            "be compared with it. Check the signs of its gains."
        )
    return figures


@dataclass(frozen=True, eq=False)
class Settling:
    """A trial on the deployed kernel, run for as long as it needed."""

    trial: Trial
    figures: Floats
    error: float
    """The worst in the last tenth, as a share of the trial's size. Infinite if the loop diverged."""
    hold: float
    """A whole number of samples that is long enough to see it settle."""


def settle(loop: ClosedLoop, controller: Controller, trial: Trial, longest: float = np.inf) -> Settling:
    """Double the run until the error is well inside the band, the loop diverges or waiting is pointless."""
    plant = loop.plant
    scale = response_time(trial.case.linear, len(plant.signals.actuators)) / plant.sample_time
    samples = int(min(max(4 * scale, 50), _LONGEST_TRIAL))
    most = min(max(1000 * scale, 20_000), _LONGEST_TRIAL, 2 * longest / plant.sample_time)
    while True:
        outcome = loop.run(controller, trial_run(plant, trial, samples * plant.sample_time, controller.setpoints))
        error = outcome.figures[loop.tally.column("late error")] if outcome.figures[0] == 1 else np.inf
        if not SETTLED / 4 < error < np.inf or 2 * samples > most:
            break
        samples *= 2
    trace = outcome.trace
    errors = (np.abs(trace.setpoints - trace.measurements) / spans(plant.signals.sensors))[:, exact_sensors(plant)]
    restless = trace.time[~(errors <= SETTLED * trial.size / 2).all(1)].max(initial=0) / plant.sample_time
    hold = min(max(round(1.3 * restless), 20), samples, round(50 * scale) + 2000)
    return Settling(trial, outcome.figures, float(error), hold * plant.sample_time)
