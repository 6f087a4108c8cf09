"""The nine test problems of Wu's paper, with the figures that it prints. Functions take [variable][point]."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


def camel_back(x):
    a, b = x
    return (4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + (-4 + 4 * b**2) * b**2


def goldstein_price(x):
    a, b = x
    first = 1 + (a + b + 1) ** 2 * (19 - 14 * a + 3 * a**2 - 14 * b + 6 * a * b + 3 * b**2)
    second = 30 + (2 * a - 3 * b) ** 2 * (18 - 32 * a + 12 * a**2 + 48 * b - 36 * a * b + 27 * b**2)
    return first * second


def shubert(x):
    # The paper prints Rosenbrock's formula here. This is the function with the minimum that it states.
    j = np.arange(1, 6)
    return (j * np.cos((j + 1) * x[..., None] + j)).sum(axis=-1).prod(axis=0)


def sphere(x):
    return (x**2).sum(axis=0)


def zakharov(x):
    weighted = 0.5 * np.arange(1, len(x) + 1) @ x
    return sphere(x) + weighted**2 + weighted**4


@dataclass(frozen=True)
class Problem:
    function: Callable
    bounds: list[tuple[float, float]]
    generations: int
    printed_error: float  # the mean error, ME, of Table I
    minimum: float = 0.0
    optimum: tuple[float, ...] | float = 0.0

    def shift(self, seed):
        """An offset that puts the optimum at a random place in the middle 80 % of the box."""
        lower, upper = np.transpose(self.bounds)
        share = np.random.default_rng(seed).uniform(0.1, 0.9, len(lower))
        return lower + share * (upper - lower) - self.optimum

    def error(self, x, shift):
        return self.function(x - shift[:, None]) - self.minimum


PROBLEMS = {
    "SHCB": Problem(camel_back, [(-3, 3), (-2, 2)], 1000, 0, -1.0316284534898774, (0.0898420, -0.7126564)),
    "GP": Problem(goldstein_price, [(-2, 2)] * 2, 1000, 0, 3, (0, -1)),
    "SH": Problem(shubert, [(-10, 10)] * 2, 1000, 0, -186.7309088310239, (-1.4251284, -0.8003211)),
    "ZA10": Problem(zakharov, [(-5, 10)] * 10, 3000, 8.306e-29),
    "ZA30": Problem(zakharov, [(-5, 10)] * 30, 5000, 6.227e-7),
    "ZA50": Problem(zakharov, [(-5, 10)] * 50, 10000, 9.986e-6),
    "Sphere30": Problem(sphere, [(-5.12, 5.12)] * 30, 5000, 2.989e-28),
    "Sphere50": Problem(sphere, [(-5.12, 5.12)] * 50, 10000, 7.138e-28),
    "Sphere100": Problem(sphere, [(-5.12, 5.12)] * 100, 10000, 8.361e-27),
}

# Table II: mean errors on GP, SH, ZA10 and ZA30, as printed.
COMPARED = ("GP", "SH", "ZA10", "ZA30")
PUBLISHED = {
    "NM-PSO": (3e-5, 2e-5, None, None),
    "PSACO": (0, 1.09239e-9, 2e-8, None),
    "GA-PSO": (1.2e-4, 7e-5, 0, None),
    "DE-PSO": (3.67e-5, 3.03e-6, 6.91e-5, None),
    "AM-PSO1": (3.81e-5, 1.72e-5, 7.41e-5, None),
    "AM-PSO2": (9.89e-6, 2.54e-7, 9.11e-5, None),
    "CHA": (1e-3, 5e-3, 1e-6, None),
    "CTSS": (1e-3, 1e-3, None, None),
    "AIA-PSO": (0, 0, 3.287e-42, 8.099e-6),
    "RGA-PSO": (0, 0, 4.376e-26, 4.537e-6),
    "EvoMLPNN": tuple(PROBLEMS[name].printed_error for name in COMPARED),
}
