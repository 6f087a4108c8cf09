"""The objective as the swarm and the polish see it, with a record of the best candidate so far."""

from collections.abc import Callable

import numpy as np

from pidnn_kernel.arrays import Floats, Ints
from pidnn_tuner.optimizers.driver import Evaluate
from pidnn_tuner.scoring.scores import has_error_cost
from pidnn_tuner.tuning.objective import Objective
from pidnn_tuner.tuning.polish import SLACK, Slopes

_PENALTY = 4.0
_COMPROMISES = (20.0, 5.0, 1.0)
_NEAR = -0.04
_MOST_CELLS = 250


class TuningProblem:
    """Constraints are numbered: those of the runs, the kicks, the anti-windup's sets, then the cells of the margins."""

    def __init__(self, objective: Objective, delegate: Callable[[Evaluate], Evaluate] = lambda here: here) -> None:
        self.objective, self._delegate = objective, delegate
        plant = objective.plant
        self._logarithmic = has_error_cost(plant)
        # A user's figure may move in jumps, as a time above a limit does. Only wide differences see its trend.
        self._rough = bool(plant.goals.limits)
        self._unit = 0.0
        self._first_kick = len(objective.training.run)
        self._first_set = self._first_kick + len(plant.signals.sensors)
        self._first_cell = self._first_set + len(objective.sets)
        self.evaluations = 0
        self.history: list[tuple[int, float]] = []
        self.best, self.best_cost = np.zeros(0), np.inf
        self.compromises = dict.fromkeys(_COMPROMISES, self.best)
        """The sound candidates that best trade cost against broken goals, at falling prices. `best` has no price."""
        self.restart()

    def restart(self) -> None:
        """After the objective has changed: send it to the workers again, and forget how the best one ranked."""
        self._summary = self._delegate(self.objective.summary)
        self._timed = self._delegate(self.objective.timed)
        self._best_rank = (np.inf, np.inf, np.inf)
        self._least_merits = dict.fromkeys(_COMPROMISES, np.inf)

    @property
    def sound(self) -> bool:
        """Whether the best candidate is stable and does not diverge."""
        return self._best_rank[0] == 0

    @property
    def feasible(self) -> bool:
        return self.sound and self._best_rank[1] == 0

    @property
    def differences(self) -> int:
        """The candidates in one gradient."""
        return len(self.objective.space.low) * (1 + self._rough) + 1

    def summary(self, vectors: Floats) -> Floats:
        raw = self._summary(vectors)
        self.evaluations += len(vectors)
        faults, costs, worst = raw.T
        broken = np.maximum(worst, 0)
        first = np.lexsort((costs, broken, faults))[0]
        if (rank := (faults[first], broken[first], costs[first])) < self._best_rank:
            self._best_rank, self.best, self.best_cost = rank, vectors[first].copy(), float(costs[first])
        if self.sound:
            self._unit = self._unit or abs(self.best_cost) or 1.0
            self.history.append((self.evaluations, self.best_cost))
        scaled = self._scaled(costs, vectors)
        for price in _COMPROMISES:
            merits = np.where(faults == 0, scaled + price * broken, np.inf)
            if merits.min() < self._least_merits[price]:
                self._least_merits[price], self.compromises[price] = merits.min(), vectors[merits.argmin()].copy()
        return np.column_stack([faults, scaled, worst])

    def fitness(self, vectors: Floats) -> Floats:
        """One number for a swarm. Any fault ranks behind all that have none."""
        faults, cost, worst = self.summary(vectors).T
        broken = np.clip(worst + SLACK, 0, 1e3)
        return np.asarray(np.where(faults > 0, 1e6 * (1 + faults) + broken, np.minimum(cost + _PENALTY * broken, 1e6)))

    def slopes(self, vector: Floats, keys: Ints, of_cost: bool = True) -> Slopes:
        objective, space = self.objective, self.objective.space
        tracking = objective.static(vector[None], objective.sets)[0, self._first_set - self._first_kick :]
        table = objective.margins.table(space.rows(vector[None]))[1][0]
        sets = np.argsort(-tracking)[: min(12, (tracking > -0.25).sum())]
        chosen = (np.arange(self._first_set), self._first_set + sets, self._first_cell + _telling_cells(table), keys)
        keys = np.unique(np.concatenate(chosen))

        size = 0.01 if self._rough else 1e-6
        steps = size * np.eye(len(vector))
        ahead = np.minimum(vector + steps, space.high if self._rough else np.inf)
        behind = np.maximum(vector - steps, space.low) if self._rough else np.zeros((0, len(vector)))
        vectors = np.vstack([vector, ahead, behind])
        timed = self._timed(vectors) if of_cost or self._first_kick else np.tile([0.0, 1.0], (len(vectors), 1))
        self.evaluations += len(vectors)
        values = np.column_stack([self._scaled(timed[:, 1], vectors), timed[:, 2:], self._untimed(vectors, keys)])
        # A neighbour that diverges says nothing of the slope.
        values[timed[:, 0] > 0] = values[0]
        after, before = values[1 : 1 + len(vector)], values[1 + len(vector) :] if self._rough else values[0]
        widths = np.diagonal(ahead) - (np.diagonal(behind) if self._rough else vector)
        jacobian = ((after - before) / widths[:, None]).T
        return Slopes(jacobian[0], keys, values[0, 1:], jacobian[1:])

    def constraints(self, vectors: Floats, keys: Ints) -> Floats:
        if not self._first_kick:
            return self._untimed(vectors, keys)
        self.evaluations += len(vectors)
        return np.column_stack([self._timed(vectors)[:, 2:], self._untimed(vectors, keys)])

    def _untimed(self, vectors: Floats, keys: Ints) -> Floats:
        objective = self.objective
        sets = [objective.sets[key - self._first_set] for key in keys if self._first_set <= key < self._first_cell]
        cells = objective.margins.cells(
            objective.space.rows(vectors), keys[keys >= self._first_cell] - self._first_cell
        )
        return np.column_stack([objective.static(vectors, sets), cells])

    def _scaled(self, costs: Floats, vectors: Floats) -> Floats:
        """So that 0.01 is about 1 % of the cost."""
        scaled = np.log(np.maximum(costs, 1e-300)) if self._logarithmic else costs / (self._unit or 1.0)
        signals = self.objective.plant.signals
        if len(signals.actuators) <= len(signals.sensors):
            return scaled
        # No error shows redundant actuators working against each other, so keep near the start's even shares.
        return np.asarray(scaled + 0.01 * (vectors[:, : self.objective.space.gain_count] ** 2).sum(1))


def _telling_cells(table: Floats) -> Ints:
    """The top of each hump over frequency, its neighbours, and whatever else is nearly at its limit."""
    edged = np.pad(table, ((1, 1), (0, 0)), constant_values=-np.inf)
    tops = (table >= edged[:-2]) & (table > edged[2:])
    beside = np.pad(tops, ((1, 1), (0, 0)))
    level = table - max(table.max(), 0)
    priority = np.where(tops, level + 0.3, np.where(beside[:-2] | beside[2:], level + 0.05, level)).ravel()
    highest = np.argsort(-priority, kind="stable")[:_MOST_CELLS]
    return highest[(priority[highest] > _NEAR) | (tops.ravel()[highest] & (np.arange(len(highest)) < 60))]
