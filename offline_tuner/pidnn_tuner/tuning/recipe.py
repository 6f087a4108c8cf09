"""The default recipe: fitted starts, a swarm around the best of them, a polish, and the verdict."""

from dataclasses import replace
from functools import partial

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.controller import Controller
from pidnn_tuner.analysis.gains import response_time
from pidnn_tuner.analysis.plant_set import plant_set
from pidnn_tuner.engine.closed_loop import ClosedLoop
from pidnn_tuner.optimizers.arguments import Builder
from pidnn_tuner.optimizers.driver import Progress, search
from pidnn_tuner.scoring.judge import Judgement, judge_on
from pidnn_tuner.scoring.scores import goal_loop, settle, time_goals
from pidnn_tuner.scoring.trials import make_trials
from pidnn_tuner.tuning.backprop import BACKPROP, RATES, Backprop, along_gains
from pidnn_tuner.tuning.economic import evolve, is_economic, rescale
from pidnn_tuner.tuning.margins import Margins
from pidnn_tuner.tuning.objective import Objective, make_training
from pidnn_tuner.tuning.polish import Polish
from pidnn_tuner.tuning.problem import TuningProblem
from pidnn_tuner.tuning.result import Settings, TuneProgress, TuneResult
from pidnn_tuner.tuning.starts import choose_start

POPULATION = 32
_GENERATIONS = 20
_EVOLUTION = 300
_ITERATIONS = 150
_BUDGET = 4e12
"""Operations for a whole tune. It is counted, not timed, so that a busy machine gives the same controller."""
_CHEAP_STEP = 6e8
_ROUNDS = 6
_GENTLER = (0.6, 0.3, 0.15)
"""Factors on the gains of the first start."""


class Recipe:
    def __init__(self, loop: ClosedLoop, settings: Settings) -> None:
        self.loop, self.plant, self.settings = loop, loop.plant, settings
        self.cases = plant_set(self.plant)
        self.trials = make_trials(self.plant, self.cases)
        self.margins = Margins(self.plant, self.cases)
        start, self.economic = choose_start(self.margins), is_economic(self.margins)
        start = rescale(start, loop) if self.economic else start
        self.space, self.starts, self.speed = start.space, start.vectors[:POPULATION], start.speed
        linear, follow = self.cases[0].linear, self.plant.sample_time / self.speed
        lag = min(response_time(linear, len(self.plant.signals.actuators)), 20 * follow)
        self.horizon = 15 * follow + 3 * linear.delays.max() + 3 * lag
        self.objective = Objective(
            loop, self.margins, self.space, make_training(loop, self.trials, self.horizon, self.speed)
        )
        self.problem = TuningProblem(self.objective, settings.delegate)
        self.done, self.spent = 0.0, 0.0
        if (stride := self._stride()) > 1:
            self.objective.loop = goal_loop(self.plant.resampled(stride * self.plant.sample_time))
            self._set_horizon(self.horizon)

    def run(self) -> TuneResult:
        interrupted = False
        try:
            starts = self._rank_starts()
            judgement = self._or_compromise(self._finish(self._evolve(self._swarm(starts)), starts[0]))
        except KeyboardInterrupt:
            if not len(self.problem.best):
                raise
            judgement, interrupted = self._judge(), True
        controller, problem = judgement.controller, self.problem
        training = make_training(self.loop, self.trials, self.horizon, self.speed)
        cost = Objective(self.loop, self.margins, self.space, training).deployed_cost(controller)
        return TuneResult(
            self.plant, controller, judgement.verdict, cost, problem.evaluations, problem.history, interrupted
        )

    def _stride(self) -> int:
        """How many samples the search may simulate as one, where the loop is far slower than its sampling.

        Only the cost is approximate then. Goals and the verdict always have the true sample time.
        """
        plant = self.plant
        simple = (
            plant.graph and plant.graph.exact and not (plant.discrete or plant.goals.scenarios or time_goals(plant))
        )
        if not simple or self._step_work < _CHEAP_STEP:
            return 1
        fastest = self.margins.bandwidth(self.space.rows(self.starts[:1])[0])
        return int(min(0.2 / fastest, self.horizon / plant.sample_time / 600))

    def _rank_starts(self) -> Floats:
        fitness = self.problem.fitness(self.starts)
        if not self.problem.sound and self.space.pairing.paired.any():
            self._unpair()
            fitness = self.problem.fitness(self.starts)
        if self.problem.sound and self.plant.graph and not self.plant.graph.exact:
            controller = Controller(self.space.law(self.problem.best))
            self.objective.refine(max(self.loop.run(controller, run).substeps for run in self.objective.training.runs))
            self.problem.restart()
            fitness = self.problem.fitness(self.starts)
        return self.starts[np.argsort(fitness, kind="stable")]

    def _unpair(self) -> None:
        self.space.pairing = replace(self.space.pairing, paired=np.zeros_like(self.space.pairing.paired))
        self.problem.restart()

    def _swarm(self, starts: Floats) -> Floats:
        settings, space = self.settings, self.space
        work = POPULATION * (self.objective.work + self.margins.work)
        # Without a stable start, finding one is all up to the swarm.
        wanted = _GENERATIONS if self.problem.sound else 10 * _GENERATIONS
        generations = round(settings.effort * np.clip(0.2 * _BUDGET / work, 3, wanted))
        low, high = np.maximum(starts[0] - 1, space.low), np.minimum(starts[0] + 1, space.high)
        low, high = (
            np.where(np.isfinite(space.low), space.low, low),
            np.where(np.isfinite(space.high), space.high, high),
        )
        spread = np.where(np.isfinite(space.low), 0.25, 0.15 / np.sqrt(len(space.pairing.loops)))
        initial = starts[0] + spread * np.random.default_rng(settings.seed).normal(size=(POPULATION, len(low)))
        kept = starts[: POPULATION // 4]
        initial[: len(kept)] = kept

        def report(progress: Progress) -> None:
            self._report(
                settings.optimizer, (0.1 if self.economic else 0.3) * progress.generation / max(generations, 1)
            )

        method: Builder | str = settings.optimizer
        if method == BACKPROP:
            method = partial(Backprop, gradient=partial(along_gains, self.objective))
            initial = np.tile(starts[0], (len(RATES), 1))
        result = search(
            self.problem.fitness,
            low,
            high,
            method=method,
            seed=settings.seed,
            population=len(initial),
            generations=generations,
            initial=np.clip(initial, low, high),
            on_generation=report,
        )
        if result.interrupted:
            raise KeyboardInterrupt
        return result.x

    def _evolve(self, start: Floats) -> Floats:
        if not (self.economic and self.problem.sound):
            return start
        work = POPULATION * (self.objective.work + self.margins.work)
        generations = round(self.settings.effort * np.clip(0.85 * _BUDGET / work, 10, _EVOLUTION))
        self.spent += generations * work

        def report(progress: Progress) -> None:
            self._report("evolution", 0.1 + 0.7 * progress.generation / max(generations, 1))

        return evolve(self.problem, start, POPULATION, generations, self.settings.seed, report)

    def _finish(self, swarm_best: Floats, first: Floats) -> Judgement:
        """Polish, check exactly, and polish again for whatever the search's own grid and horizon missed."""
        problem, effort = self.problem, self.settings.effort
        if not problem.sound:
            return self._judge()
        polish = self._start_polish(swarm_best)
        for _ in range(2 if self._step_work > _CHEAP_STEP else 0):
            self._fit_horizon()
            self._descend(polish, 6)
        iterations = max(round(effort * _ITERATIONS), 8)
        self._descend(polish, iterations)
        polish.restore()
        if self._step_work < _CHEAP_STEP * effort or not problem.feasible:
            # A slow D-neuron can stand in for other terms, which is a trap. This descent keeps it quick at first.
            high = self.space.with_quick_derivatives(self.speed)
            start = np.minimum(first, high)
            held = Polish(problem, start, self.space.low, high)
            self._descend(held, 15)
            second = self._start_polish(first if held.x is start else held.x)
            self._descend(second, iterations)
            second.restore()
        if not problem.feasible and self.space.pairing.paired.any() and self._paired_in_the_way():
            polish = self._start_polish(problem.best)
            self._unpair()
            self._descend(polish, iterations)
            polish.restore()
        self._retry_gently()

        judgement = self._judge()
        for _ in range(_ROUNDS):
            unsettled = any(check.name == "settling" for check in judgement.verdict.failures)
            if not problem.feasible or (all(check.passed for check in judgement.linear.checks) and not unsettled):
                break
            polish.x = best = problem.best
            self.margins.learn(self.space.rows(best[None])[0], judgement.linear.peaks)
            self._set_horizon(self.horizon * (3 if unsettled else 1))
            if problem.summary(best[None])[0, 0]:
                # The finer grid shows it unstable, so go back towards the start until it is not.
                problem.summary(best + np.array([0.01, 0.03, 0.1, 0.3, 0.6, 1])[:, None] * (first - best))
                polish = self._start_polish(problem.best)
            if unsettled or polish.x is not best or self._step_work < _CHEAP_STEP:
                self._descend(polish, max(iterations // 5, 8))
            polish.restore()
            self._retry_gently()
            judgement = self._judge()
        return judgement

    def _retry_gently(self) -> None:
        """A descent can jam on a kink just outside a goal. Most goals are easier for a slow loop, so start from one."""
        space, effort = self.space, self.settings.effort
        for share in _GENTLER:
            if self.problem.feasible or self._step_work > _CHEAP_STEP * effort:
                return
            polish = self._start_polish(space.vectors(share * space.centre[None], np.array([0.04 / self.speed]))[0])
            polish.restore()
            self._descend(polish, max(round(effort * _ITERATIONS), 8))
            polish.restore()

    def _or_compromise(self, nearest: Judgement) -> Judgement:
        """Where the goals are out of reach, the nearest miss may have given up integral action for its last percent."""

        def defects(judgement: Judgement) -> tuple[bool, bool]:
            failed = {check.name for check in judgement.verdict.failures}
            return "stability" in failed, "settling" in failed

        for vector in self.problem.compromises.values():
            if self.problem.sound and any(defects(nearest)):
                nearest = min(nearest, self._judge(vector), key=defects)
        return nearest

    @property
    def _step_work(self) -> float:
        timed = (self.problem.differences + 16) * self.objective.work
        return timed + 16 * self.margins.work + 30 * len(self.space.low) ** 3

    def _fit_horizon(self) -> None:
        """Stop simulating what happens after the best loop so far has settled."""
        if not self.plant.goals.scenarios:
            controller = Controller(self.space.law(self.problem.best))
            trials = [trial for trial in self.trials if trial.kind != "noise"]
            hold = max(settle(self.loop, controller, trial, self.horizon).hold for trial in trials)
            if hold < 0.85 * self.horizon:
                self._set_horizon(hold)

    def _set_horizon(self, horizon: float) -> None:
        self.horizon = horizon
        self.objective.train_on(make_training(self.objective.loop, self.trials, self.horizon, self.speed))
        self.problem.restart()

    def _paired_in_the_way(self) -> bool:
        best = self.problem.best[None]
        windup = self.objective.static(best, self.objective.sets)[0, len(self.plant.signals.sensors) :]
        return bool(max(windup.max(initial=-1), self.margins.worst_limited(self.space.rows(best))) > -0.01)

    def _start_polish(self, start: Floats) -> Polish:
        return Polish(self.problem, start, self.space.low, self.space.high)

    def _descend(self, polish: Polish, iterations: int) -> None:
        def report() -> bool:
            self._report("polish", self.done + (0.95 - self.done) * 0.03)
            self.spent += self._step_work
            return self.spent > _BUDGET * self.settings.effort * (1 if self.problem.feasible else 1.5)

        # The last tenth of a percent is worth having only where it is cheap.
        tolerance = 3e-4 if self._step_work < _CHEAP_STEP or self.plant.goals.scenarios else 4e-3
        if not self.problem.summary(polish.x[None])[0, 0]:
            polish.run(iterations, tolerance / self.settings.effort, report)

    def _judge(self, vector: Floats | None = None) -> Judgement:
        self._report("verdict", max(self.done, 0.95))
        law = self.space.law(self.problem.best if vector is None else vector, self.settings.precision)
        return judge_on(self.loop, Controller(law), self.cases, self.trials)

    def _report(self, stage: str, done: float) -> None:
        self.done = done
        self.settings.on_progress(TuneProgress(stage, done, self.problem.evaluations, self.problem.best_cost))
