"""Evaluations that the default recipe needs to reach the best cost of SciPy's DE, pyswarms and plain CMA-ES.

The plants are random ones that had no part in choosing the recipe's settings. Each peer gets the recipe's own scaled
space and fitted start, in a box that holds the recipe's answer. All are scored by one fitness: the logarithm of the
cost, plus a penalty on broken goals. A peer's evaluations are counted up to its best, and no further.
"""

import argparse
import contextlib
import logging
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cma
import numpy as np
from scipy.optimize import differential_evolution
from table import row
from threadpoolctl import threadpool_limits

import pidnn
from pidnn_tuner.scoring.scores import goal_loop
from pidnn_tuner.tuning.problem import TuningProblem
from pidnn_tuner.tuning.recipe import Recipe
from pidnn_tuner.tuning.result import Settings

sys.path.append(str(Path(__file__).absolute().parent.parent / "tests"))
from random_plants import random_plant

POPULATION, GENERATIONS = 30, 500
TIES = (0.01, 0.002)
"""How near counts as reached. The recipe ends a little inside its limits, which costs it a few tenths of a percent."""


def scipy_de(fitness, low, high, swarm):
    settings = {"init": swarm, "maxiter": GENERATIONS, "polish": False, "vectorized": True, "updating": "deferred"}
    differential_evolution(lambda x: fitness(x.T), np.column_stack([low, high]), tol=0, rng=0, **settings)


def pyswarms(fitness, low, high, swarm):
    from pyswarms.single import GlobalBestPSO

    logging.disable()
    np.random.seed(0)  # noqa: NPY002
    constants = {"w": 0.72984, "c1": 0.72984 * 2.05, "c2": 0.72984 * 2.05}
    search = GlobalBestPSO(*swarm.shape, constants, (low, high), bh_strategy="nearest", init_pos=swarm.copy())
    search.optimize(fitness, GENERATIONS + 1, verbose=False)


def cma_es(fitness, low, high, swarm):
    options = {"bounds": [low, high], "maxfevals": POPULATION * GENERATIONS, "seed": 1, "verbose": -10}
    search = cma.CMAEvolutionStrategy(swarm[0], 0.2, options)
    while not search.stop():
        asked = search.ask()
        search.tell(asked, fitness(np.array(asked)).tolist())


PEERS = {"SciPy's DE": scipy_de, "pyswarms": pyswarms, "CMA-ES": cma_es}


def run_recipe(plant):
    """The recipe, and its [evaluations, fitness]. It adjusts its objective as it goes, so all is scored on the last."""
    recipe, evaluations, vectors = Recipe(goal_loop(plant), Settings()), [], []
    summary = recipe.problem.summary

    def watched(batch):
        results = summary(batch)
        evaluations.extend([recipe.problem.evaluations] * len(batch))
        vectors.extend(batch.copy())
        return results

    recipe.problem.summary = watched
    recipe.run()
    return recipe, np.column_stack([evaluations, TuningProblem(recipe.objective).fitness(np.array(vectors))])


def run_peer(peer, recipe):
    space, start, answer = recipe.space, recipe.starts[0], recipe.problem.best
    low = np.where(np.isfinite(space.low), space.low, np.minimum(start - 1, answer - 0.25))
    high = np.where(np.isfinite(space.high), space.high, np.maximum(start + 1, answer + 0.25))
    swarm = start + 0.2 * np.random.default_rng(0).normal(size=(POPULATION, len(start)))
    swarm[0] = start
    problem, path = TuningProblem(recipe.objective), []

    def fitness(vectors):
        values = problem.fitness(np.ascontiguousarray(vectors))
        path.append((problem.evaluations, values.min()))
        return values

    peer(fitness, low, high, np.clip(swarm, low + 1e-6, high - 1e-6))
    return np.array(path)


def reached(path, cost):
    return path[path[:, 1] <= cost, 0].min(initial=np.inf)


def contest(largest, seed):
    """For each peer: its best cost over ours, its evaluations to that cost, and ours to within each tie of it."""
    # pyswarms writes a log into the current folder.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), threadpool_limits(1):
        plant = pidnn.load_plant(random_plant(seed, 1 + seed % largest).write(Path("plant.toml")))
        recipe, ours = run_recipe(plant)
        paths = [run_peer(peer, recipe) for peer in PEERS.values()]
    results = []
    for path in paths:
        best = path[:, 1].min()
        cost = np.exp(min(best - ours[:, 1].min(), 9))
        results.append((cost, reached(path, best), *(reached(ours, best + tie) for tie in TIES)))
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", type=int, default=9)
    parser.add_argument("--seed", type=int, default=1000, help="of the first plant; change the recipe on lower ones")
    parser.add_argument("--largest", type=int, default=3, help="loops; the plants' sizes go round from 1 to this")
    parser.add_argument("--each", action="store_true", help="print every plant's figures")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.plants)
    with ProcessPoolExecutor() as pool:
        results = np.array(list(pool.map(partial(contest, options.largest), seeds)))
    for seed, plant in zip(seeds, results, strict=True) if options.each else ():
        print(seed, *(f"x{cost:.3f} {counts}" for cost, *counts in plant.tolist()), sep="   ")
    for name, (costs, theirs, *by_tie) in zip(PEERS, results.transpose(1, 2, 0), strict=True):
        for tie, ours in zip(TIES, by_tie, strict=True):
            row(
                f"Evaluations to within {tie:.1%} of the peer's best cost, median of {len(ours)} unseen plants",
                f"{np.median(ours):,.0f}; at most half on {(ours <= theirs / 2).sum()} of {len(ours)}",
                f"{name}: {np.median(theirs):,.0f}, ending at {np.median(costs):.3f} times our cost",
                np.median(theirs / ours),
                "2x",
            )


if __name__ == "__main__":
    main()
