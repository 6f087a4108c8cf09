"""`pidnn.minimize` keeps SciPy's conventions."""

import numpy as np
import pytest
from scipy.optimize import Bounds, OptimizeResult, rosen

import pidnn

BOX = [(-2, 2)] * 2


def test_solves_rosenbrock():
    result = pidnn.minimize(rosen, BOX)
    assert isinstance(result, OptimizeResult)
    assert result.x == pytest.approx([1, 1], abs=1e-4)
    assert (result.success, result.nit, result.nfev, result.fun) == (True, 500, 15030, rosen(result.x))


def clobbering(x):
    value = rosen(x)
    x[:] = 0
    return value


@pytest.mark.parametrize(
    "change",
    [
        {"vectorized": True},
        {"bounds": Bounds([-2, -2], [2, 2])},
        {"bounds": Bounds(-2, 2)},
        {"method": "PSO-DE", "generations": 2e1, "options": {"chi": np.float64(0.72984)}},
        {"fun": lambda x, a, b: rosen(x) * a + b, "args": (1, 0)},
        {"fun": lambda x, a: [rosen(x) * a], "args": 1},
        {"fun": clobbering},
        {"callback": lambda x: x.fill(0)},
    ],
)
def test_other_ways_to_say_the_same_give_the_same(change):
    plain = {"fun": rosen, "bounds": BOX, "x0": [0, 0], "generations": 20}
    assert np.array_equal(pidnn.minimize(**plain | change).x, pidnn.minimize(**plain).x)


def test_a_callback_sees_each_generation_and_can_stop():
    seen = []

    def callback(intermediate_result):
        seen.append([intermediate_result.nfev, intermediate_result.fun])
        if intermediate_result.nit == 3:
            raise StopIteration

    result = pidnn.minimize(rosen, BOX, callback=callback)
    assert (result.nit, result.success, seen) == (3, False, result.history[1:].tolist())
    assert pidnn.minimize(rosen, BOX, callback=lambda x: x.shape == (2,)).nit == 1


def test_stops_at_a_target_or_without_progress():
    reached = pidnn.minimize(rosen, BOX, target=1e-3)
    assert reached.history[-2, 1] > 1e-3 >= reached.fun
    assert not pidnn.minimize(rosen, BOX, target=-1, generations=3).success
    assert pidnn.minimize(lambda x: 1, BOX, patience=7).nit == 7


def test_nan_ranks_after_infinity_and_neither_is_a_success():
    assert pidnn.minimize(lambda x: np.inf if x[0] > 1 else np.nan, BOX, generations=3).fun == np.inf
    result = pidnn.minimize(lambda x: np.nan, BOX, generations=3)
    assert np.isnan(result.fun)
    assert not result.success


@pytest.mark.parametrize("error", [ValueError("mine"), StopIteration(), KeyboardInterrupt()])
def test_the_functions_exception_passes_through(error):
    calls = []

    def fun(x):
        calls.append(x)
        if len(calls) > 100:
            raise error
        return 0

    with pytest.raises(type(error)) as raised:
        pidnn.minimize(fun, BOX)
    assert raised.value.args == error.args


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bounds": [(0, 1), (1, 0)]}, r"bounds\[1\]"),
        ({"bounds": [(0, None)]}, "finite"),
        ({"bounds": [(0, np.inf)]}, "finite"),
        ({"bounds": (0, 1)}, "pair"),
        ({"bounds": []}, "pair"),
        ({"method": "psode"}, "Did you mean 'pso-de'"),
        ({"population": 3}, "at least 4"),
        ({"population": 10**9}, "limit"),
        ({"generations": 2.5}, "whole number"),
        ({"seed": -1}, "seed"),
        ({"target": np.nan}, "target"),
        ({"x0": [0, 5]}, "variable 1 is 5"),
        ({"x0": [0, 0, 0]}, "2 values"),
        ({"options": {"mutaton": 1}}, "Did you mean 'mutation'"),
        ({"options": {"recombination": 2}}, "recombination"),
        ({"workers": 0}, "workers"),
        ({"workers": "two"}, "workers"),
        ({"fun": lambda x: None}, "real numbers"),
        ({"fun": lambda x: 1j}, "real numbers"),
        ({"fun": lambda x: x}, "one number"),
        ({"fun": lambda x: x.sum(axis=1), "vectorized": True}, "one number"),
    ],
)
def test_a_wrong_argument_is_named(change, message):
    with pytest.raises(pidnn.InputError, match=message):
        pidnn.minimize(**{"fun": rosen, "bounds": BOX} | change)
