"""The default recipe: fitted starts, a swarm around the best of them, a polish, and the verdict."""

from dataclasses import replace

import numpy as np

from pidnn_kernel.arrays import Bools, Floats
from pidnn_kernel.controller import Controller
from pidnn_kernel.law.antiwindup import Pairing, choose_pairing
from pidnn_tuner.analysis.gains import response_time, typical_frequency
from pidnn_tuner.analysis.plant_set import plant_set
from pidnn_tuner.engine.closed_loop import ClosedLoop
from pidnn_tuner.optimizers.checkpoint import Checkpoint
from pidnn_tuner.optimizers.driver import Progress, search
from pidnn_tuner.tuning.judge import Judgement, judge_on
from pidnn_tuner.tuning.margins import Margins
from pidnn_tuner.tuning.objective import Objective, make_training
from pidnn_tuner.tuning.polish import polish
from pidnn_tuner.tuning.problem import TuningProblem
from pidnn_tuner.tuning.result import Settings, TuneProgress, TuneResult
from pidnn_tuner.tuning.space import make_space
from pidnn_tuner.tuning.starts import DERIVATIVE_FILTER, fit_starts
from pidnn_tuner.tuning.structure import free_gains, user_pairing
from pidnn_tuner.tuning.trials import make_trials

POPULATION = 32
_GENERATIONS = 20
_ITERATIONS = 150
_BUDGET = 4e12
"""Operations for a whole tune. It is counted, not timed, so that a seed gives one controller on any machine."""
_ROUNDS = 4
_LONGEST_HORIZON = 400_000  # samples


class Recipe:
    def __init__(self, loop: ClosedLoop, settings: Settings) -> None:
        self.loop, self.plant, self.settings = loop, loop.plant, settings
        self.cases = plant_set(self.plant)
        self.trials = make_trials(self.plant, self.cases)
        self.margins = Margins(self.plant, self.cases)
        objective, self.starts = self._objective(free_gains(self.plant, self.cases[0].linear))
        self.objective, self.space = objective, objective.space
        self.problem = TuningProblem(objective, settings.pool)
        self.done = 0.0

    def run(self) -> TuneResult:
        interrupted = False
        try:
            self._swarm(self._rank_starts())
            judgement = self._finish()
        except KeyboardInterrupt:
            if not len(self.problem.best):
                raise
            judgement, interrupted = self._judge(), True
        controller, problem = judgement.controller, self.problem
        cost = self.objective.deployed_cost(controller)
        return TuneResult(
            self.plant, controller, judgement.verdict, cost, problem.evaluations, problem.history, interrupted
        )

    def _objective(self, free: Bools) -> tuple[Objective, Floats]:
        """Set the scales of the search by the fastest start that meets the frequency goals."""
        plant, linear, margins = self.plant, self.cases[0].linear, self.margins
        actuators = free.shape[-1]
        outputs, speeds = fit_starts(margins, free)
        lags = DERIVATIVE_FILTER / speeds
        diagonal = Pairing(np.zeros(actuators, dtype=np.int64), np.zeros(actuators, dtype=bool))
        speed = typical_frequency(linear, actuators) * plant.sample_time
        space = make_space(plant, linear, free, np.zeros(free.shape), speed, diagonal)
        rows = space.rows(space.vectors(outputs, lags))
        unstable, worst = margins.worst(rows)
        order = np.lexsort((np.maximum(worst, 0), unstable))
        good = order[: max(1, ((unstable == 0) & (worst <= 0)).sum())]
        times = np.concatenate(
            [margins.response_times(part) for part in np.array_split(rows[good], len(good) // 8 + 1)]
        )
        chosen = good[times.argmin()]
        if not unstable[chosen]:
            speed = max(plant.sample_time / times.min(), speeds[chosen] / 3)

        pairing = choose_pairing(np.moveaxis(outputs[chosen], 0, -1), user_pairing(plant), margin=0.1)
        space = make_space(plant, linear, free, outputs[chosen], min(speed, 0.7), pairing)
        follow = plant.sample_time / speed
        horizon = 15 * follow + 3 * linear.delays.max() + 3 * min(response_time(linear, actuators), 20 * follow)
        horizon = np.clip(horizon, 40 * plant.sample_time, _LONGEST_HORIZON * plant.sample_time)
        objective = Objective(self.loop, margins, space, make_training(self.loop, self.trials, horizon, speed))
        # The swarm gets the sound starts nearest in speed to the chosen one, and a few that are a little too bold.
        distance = np.abs(np.log(speeds / speeds[chosen])) + 3 * np.maximum(worst, 0) + 10 * unstable
        distance[chosen] = -1
        nearest = np.argsort(distance, kind="stable")[:POPULATION]
        return objective, space.vectors(outputs[nearest], lags[nearest])

    def _rank_starts(self) -> Floats:
        fitness = self.problem.fitness(self.starts)
        if not self.problem.sound and self.space.pairing.paired.any():
            self._unpair()
            fitness = self.problem.fitness(self.starts)
        if self.problem.sound and self.plant.graph and not self.plant.graph.exact:
            controller = Controller(self.space.law(self.problem.best))
            self.objective.refine(max(self.loop.run(controller, run).substeps for run in self.objective.training.runs))
            self.problem.restart()
        return self.starts[np.argsort(fitness, kind="stable")]

    def _unpair(self) -> None:
        self.space.pairing = replace(self.space.pairing, paired=np.zeros_like(self.space.pairing.paired))
        self.problem.restart()

    def _swarm(self, starts: Floats) -> None:
        settings, space = self.settings, self.space
        work = POPULATION * (self.loop.work(self.objective.training.runs) + self.margins.work)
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
            self._report(settings.optimizer, 0.3 * progress.generation / max(generations, 1))

        path = settings.checkpoint
        result = search(
            self.problem.fitness,
            low,
            high,
            method=settings.optimizer,
            seed=settings.seed,
            population=POPULATION,
            generations=generations,
            initial=np.clip(initial, low, high),
            on_generation=report,
            checkpoint=None if path is None else Checkpoint(path),
        )
        if result.interrupted:
            raise KeyboardInterrupt
        self.swarm_best = result.x

    def _finish(self) -> Judgement:
        """Polish, check exactly, and polish again for whatever the search's own grid missed."""
        problem = self.problem
        if not problem.sound:
            return self._judge()
        work = problem.differences * self.loop.work(self.objective.training.runs) + 8 * self.margins.work
        work += 30 * len(self.space.low) ** 3
        iterations = round(self.settings.effort * np.clip(0.7 * _BUDGET / work, 8, _ITERATIONS))
        self._polish(self.swarm_best, iterations)
        if not problem.feasible and self.space.pairing.paired.any() and self._paired_in_the_way():
            start = problem.best
            self._unpair()
            self._polish(start, iterations)
        judgement = self._judge()
        for _ in range(_ROUNDS):
            if all(check.passed for check in judgement.linear.checks):
                break
            start, was_feasible = problem.best, problem.feasible
            self.margins.learn(self.space.rows(start[None])[0], judgement.linear.peaks)
            problem.restart()
            problem.summary(np.vstack([start + share * (self.starts[0] - start) for share in (0, 0.01, 0.1, 0.3, 1)]))
            if not was_feasible and problem.sound:
                problem.restart()
                problem.summary(start[None])
                break
            self._polish(start, max(iterations // 8, 4))
            judgement = self._judge()
        return judgement

    def _paired_in_the_way(self) -> bool:
        best = self.problem.best[None]
        tracking = self.objective.tracking(best, self.objective.sets).max(initial=-1)
        return bool(max(tracking, self.margins.worst_limited(self.space.rows(best))) > -0.01)

    def _polish(self, start: Floats, iterations: int) -> None:
        def report() -> None:
            self._report("polish", self.done + (0.95 - self.done) * min(3 / iterations + 0.02, 0.3))

        if self.problem.summary(start[None])[0, 0]:
            start = self.problem.best
        if self.problem.sound:
            polish(
                self.problem, start, self.space.low, self.space.high, iterations, report, 3e-4 / self.settings.effort
            )

    def _judge(self) -> Judgement:
        self._report("verdict", max(self.done, 0.95))
        controller = Controller(self.space.law(self.problem.best, self.settings.precision))
        return judge_on(self.loop, controller, self.cases, self.trials)

    def _report(self, stage: str, done: float) -> None:
        self.done = done
        self.settings.on_progress(TuneProgress(stage, done, self.problem.evaluations, self.problem.best_cost))
