"""A whole tune with the paper preset, beside the same search written with numba and SciPy. Both are warm."""

import numba
import numpy as np
from scipy.optimize import differential_evolution
from table import best_time, row

import pidnn

POPULATION, GENERATIONS, WEIGHTS, SAMPLES, SEEDS = 30, 500, 45, 200, 30
PLANT = pidnn.load_plant("coupled-3x3")


@numba.njit(fastmath=True, error_model="numpy")
def paper_cost(x):
    """J on coupled-3x3, as a numba user would write it. A run stops as soon as it diverges."""
    r = (0.7, 0.5, 0.4)
    y1 = y2 = y3 = total = 0.0
    sums, last = np.zeros(3), np.zeros(3)
    for k in range(SAMPLES):
        y = (y1, y2, y3)
        u1 = u2 = u3 = 0.0
        for s in range(3):
            a, w = 6 * s, 18 + 9 * s
            p = x[a] * r[s] + x[a + 1] * y[s]
            sums[s] += x[a + 2] * r[s] + x[a + 3] * y[s]
            now = x[a + 4] * r[s] + x[a + 5] * y[s]
            d, last[s] = now - last[s], now
            u1 += x[w] * p + x[w + 3] * sums[s] + x[w + 6] * d
            u2 += x[w + 1] * p + x[w + 4] * sums[s] + x[w + 7] * d
            u3 += x[w + 2] * p + x[w + 5] * sums[s] + x[w + 8] * d
        y1, y2, y3 = (
            0.3 * y1 + 0.4 * y2 + u1 / (1 + u1 * u1) + 0.4 * u1**3 + 0.4 * u2,
            0.4 * y2 + 0.4 * y3 + u2 / (1 + u2 * u2) + 0.3 * u2**3 + 0.2 * u1,
            0.2 * y3 + 0.3 * y1 + u3 / (1 + u3 * u3) + 0.2 * u3**3 + 0.3 * u2,
        )
        if max(abs(y1), abs(y2), abs(y3)) > 1e6:
            return 1e15 * (2 - k / SAMPLES)
        total += (r[0] - y1) ** 2 + (r[1] - y2) ** 2 + (r[2] - y3) ** 2
    return total / SAMPLES


@numba.njit
def paper_costs(columns):
    return np.array([paper_cost(x) for x in np.ascontiguousarray(columns.T)])


def scipy(vectorized):
    result = differential_evolution(
        paper_costs if vectorized else paper_cost,
        [(-1, 1)] * WEIGHTS,
        init=np.random.default_rng(0).uniform(-1, 1, (POPULATION, WEIGHTS)),
        maxiter=GENERATIONS,
        tol=0,
        polish=False,
        vectorized=vectorized,
        updating="deferred" if vectorized else "immediate",
        rng=0,
    )
    assert result.nit == GENERATIONS


def ours(seed=0):
    result = pidnn.tune(PLANT, preset="paper", seed=seed)
    assert result.evaluations == POPULATION * (GENERATIONS + 1)
    return result


def main():
    results = [ours(seed) for seed in range(SEEDS)]
    weights = results[0].controller.law.weights
    theirs = paper_cost(np.append(weights.input, weights.output))
    assert np.isclose(theirs, results[0].history[-1][1], rtol=1e-4), "the two closed loops differ"
    median = np.median([result.cost for result in results])
    row(f"Paper preset on coupled-3x3, median J of {SEEDS} seeds", f"{median:.1e}", target="at most 1e-7")

    for name, vectorized in (("its defaults", False), ("vectorized", True)):
        # Turn about, so that both meet the same load.
        times = [(best_time(ours, 3), best_time(lambda v=vectorized: scipy(v), 1)) for _ in range(6)]
        own, peer = np.min(times, axis=0)
        what = "Whole paper-preset tune of a loaded plant"
        row(what, f"{own * 1e3:.0f} ms", f"numba and SciPy's DE, {name}: {peer * 1e3:.0f} ms", peer / own, "5x")


if __name__ == "__main__":
    main()
