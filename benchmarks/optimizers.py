"""Time per generation of PSO and DE against pyswarms and SciPy, on a cheap vectorized function."""

import contextlib
import logging
import tempfile
from functools import partial

import numpy as np
from scipy.optimize import differential_evolution
from table import best_time, row

import pidnn

GENERATIONS = 200


def sphere(x):
    return np.einsum("ij,ij->j", x, x)


def ours(method, dimensions, population):
    bounds = [(-5, 5)] * dimensions
    settings = {"method": method, "population": population, "generations": GENERATIONS}
    assert pidnn.minimize(sphere, bounds, vectorized=True, **settings).nit == GENERATIONS


def pyswarms(dimensions, population):
    from pyswarms.single import GlobalBestPSO

    logging.disable()
    constants = {"w": 0.72984, "c1": 0.72984 * 2.05, "c2": 0.72984 * 2.05}
    bounds = (np.full(dimensions, -5.0), np.full(dimensions, 5.0))
    swarm = GlobalBestPSO(population, dimensions, constants, bounds, bh_strategy="nearest")
    swarm.optimize(lambda x: sphere(x.T), GENERATIONS + 1, verbose=False)


def scipy(dimensions, population):
    result = differential_evolution(
        sphere,
        [(-5, 5)] * dimensions,
        strategy="rand1bin",
        mutation=0.5,
        recombination=0.9,
        init=np.random.default_rng(0).uniform(-5, 5, (population, dimensions)),
        maxiter=GENERATIONS,
        tol=0,
        polish=False,
        vectorized=True,
        updating="deferred",
        rng=0,
    )
    assert result.nit == GENERATIONS


def microseconds(run):
    return best_time(run) / GENERATIONS * 1e6


def main():
    for method, name, peer in [("pso", "pyswarms", pyswarms), ("de", "SciPy", scipy)]:
        for population in (30, 100):
            for dimensions in (10, 100, 1000):
                we = microseconds(partial(ours, method, dimensions, population))
                they = microseconds(partial(peer, dimensions, population))
                what = f"`{method}` generation, {population} members, {dimensions:,} variables"
                row(what, f"{we:,.0f} µs", f"{name} {they:,.0f} µs", they / we, "2x")


if __name__ == "__main__":
    # pyswarms writes a log into the current folder.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, contextlib.chdir(folder):
        main()
