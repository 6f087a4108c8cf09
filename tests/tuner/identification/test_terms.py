import numpy as np
import pytest
from scipy import signal

from pidnn_tuner.identification.terms import Response, polynomials

MOVES = np.repeat(np.random.default_rng(0).normal(size=20), 10)
TERMS = [
    ("lag", [2.0], [1.5]),
    ("pair", [1.5, -1.0], [1.5]),
    ("pair", [1.5, 0.0], [1.5]),
    ("lead", [2.0, 0.5], [1.5, -2.0]),
    ("integrator", [], [0.1]),
    ("ramp", [1.0], [0.1]),
]


@pytest.mark.parametrize(("kind", "shape", "weights"), TERMS)
def test_a_term_follows_its_transfer_function_between_samples_too(kind, shape, weights):
    fine = np.append(np.zeros(9), np.repeat(MOVES, 4))[:800]
    _, expected, _ = signal.lsim(polynomials(kind, shape, weights), fine, np.arange(800) / 4, interp=False)
    np.testing.assert_allclose(np.dot(weights, Response(kind, 2.25, shape, MOVES).rows), expected[::4], atol=1e-6)


@pytest.mark.parametrize(("kind", "shape", "weights"), TERMS)
def test_its_slopes_are_those_of_central_differences(kind, shape, weights):
    def at(place):
        return np.dot(weights, Response(kind, place[0], list(place[1:]), MOVES).rows)

    place = np.array([2.25, *shape])
    expected = [(at(place + step) - at(place - step)) / 2e-3 for step in 1e-3 * np.eye(len(place))]
    np.testing.assert_allclose(Response(kind, 2.25, shape, MOVES).slopes(np.array(weights)), expected, atol=1e-3)
