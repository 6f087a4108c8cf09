"""The verdict: every check of a controller against a plant, on the kernel that gets deployed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.controller import Controller
from pidnn_kernel.files.disk import PathLike
from pidnn_kernel.verdict import Check, Verdict
from pidnn_tuner.analysis.loop import LoopResult, check_loop
from pidnn_tuner.analysis.plant_set import Case, plant_set
from pidnn_tuner.engine.closed_loop import ClosedLoop
from pidnn_tuner.scoring.scores import SETTLED, TimeGoal, goal_loop, scenario_runs, settle, time_goals
from pidnn_tuner.scoring.simulate import pair
from pidnn_tuner.scoring.trials import Trial, make_trials


@dataclass(frozen=True, eq=False)
class Judgement:
    controller: Controller
    """On the plant's signals, and with the verdict."""
    verdict: Verdict
    linear: LoopResult


def judge(plant: Any, controller: Controller | PathLike) -> Judgement:
    """Check a controller's gains against a plant's model, limits and goals."""
    plant, controller = pair(plant, controller)
    law = controller.law
    biases = tuple(name for name in law.biases if name in plant.structure.biases)
    sensors = tuple(
        msgspec.structs.replace(theirs, setpoint=ours.target) if ours.name in biases else theirs
        for ours, theirs in zip(law.signals.sensors, plant.signals.sensors, strict=True)
    )
    law = replace(law.on(msgspec.structs.replace(plant.signals, sensors=sensors)), biases=biases)
    origin = msgspec.structs.replace(controller.origin, plant=plant.name, plant_hash=plant.hash)
    cases = plant_set(plant)
    return judge_on(
        goal_loop(plant), Controller(law, None, origin, controller.source), cases, make_trials(plant, cases)
    )


def judge_on(loop: ClosedLoop, controller: Controller, cases: Sequence[Case], trials: Sequence[Trial]) -> Judgement:
    """The same, for a controller that is on the signals of `loop`'s plant."""
    plant = loop.plant
    if plant.structure.trip_time:
        law = replace(controller.law, trip_time=plant.structure.trip_time)
        controller = Controller(law, None, controller.origin, controller.source)
    linear = check_loop(plant, controller.law, cases)
    checks = (*linear.checks, *_time_checks(loop, controller, trials))
    notes = [*linear.notes]
    for sensor in controller.signals.sensors:
        if sensor.name in controller.law.biases:
            notes.append(f"The set point of {sensor.name}, {sensor.target:.4g}, is a bias: it need not be reached.")
    passed = all(check.passed for check in checks)
    verdict = Verdict(passed=passed, hash=controller.hash, checks=checks, notes=tuple(notes))
    return Judgement(Controller(controller.law, verdict, controller.origin, controller.source), verdict, linear)


def _time_checks(loop: ClosedLoop, controller: Controller, trials: Sequence[Trial]) -> Iterator[Check]:
    plant = loop.plant
    settled = [settle(loop, controller, trial) for trial in trials if trial.kind != "noise"]
    if settled:
        worst = max(settled, key=lambda settling: settling.error)
        cause = "a sensor leaves its valid range after" if worst.error == np.inf else "the error left after"
        yield _check("settling", worst.error, SETTLED, worst.error <= SETTLED, f"{cause} {worst.trial.name}")
    elif not plant.goals.scenarios:
        yield Check(name="settling", passed=False, detail="there is nothing to run: name a scenario in goals.scenarios")

    steps = {s.trial.name: s.figures for s in settled if s.trial.kind == "step"}
    scored = {s.trial.name: s.figures for s in settled}
    if runs := scenario_runs(plant, controller.setpoints):
        scored = {f"scenario {name}": loop.run(controller, run).figures for name, run in runs.items()}
        lost = [name for name, figures in scored.items() if figures[0] < 1]
        detail = f"a sensor leaves its valid range in {lost[0]}" if lost else "the sensors stay in their valid ranges"
        yield Check(name="scenarios", passed=not lost, detail=detail)
    for goal in time_goals(plant):
        yield _goal_check(loop, goal, steps if goal.on_steps else scored)


def _goal_check(loop: ClosedLoop, goal: TimeGoal, runs: dict[str, Floats]) -> Check:
    if not runs:
        return Check(name=goal.name, passed=False, limit=goal.limit, detail="no set point can be stepped to check it")
    column = loop.tally.column(goal.name)
    values = {
        name: goal.sign * figures[column] if figures[0] == 1 and np.isfinite(figures[column]) else np.inf
        for name, figures in runs.items()
    }
    limits = {name: goal.limit_in(loop, name.removeprefix("scenario ")) for name in runs}
    worst = max(values, key=lambda name: values[name] - goal.sign * limits[name])
    # A goal of no overshoot must not fail on rounding.
    limit = 1e-4 if goal.on_steps and not goal.limit else goal.sign * limits[worst]
    detail = f"in {worst}" if goal.sign > 0 else f"a lower limit; in {worst}"
    if goal.baseline:
        detail += f"; the limit is {f'{goal.limit:g} times ' * (goal.limit != 1)}that of {goal.baseline}"
    return _check(goal.name, goal.sign * values[worst], limits[worst], values[worst] <= limit, detail)


def _check(name: str, value: float, limit: float, passed: bool, detail: str) -> Check:
    figure = float(value) if np.isfinite(value) else None
    return Check(name=name, passed=bool(passed), value=figure, limit=float(limit), detail=detail)
