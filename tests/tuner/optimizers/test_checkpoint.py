"""A search resumes to the result that it would have had, and from its own checkpoint only."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import rosen

import needs
import pidnn
from pidnn_tuner.optimizers.driver import METHODS

RUN = {"bounds": [(-2, 2)] * 3, "population": 10, "generations": 30}


class Counted:
    def __init__(self, limit=np.inf):
        self.calls, self.limit = 0, limit

    def __call__(self, x):
        self.calls += 1
        if self.calls > self.limit:
            raise RuntimeError("the simulator failed")
        return rosen(x)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.checkpoint"


@pytest.mark.parametrize("method", METHODS)
def test_resumes_to_the_same_result_without_repeating_the_work(method, path):
    if method == "cma-es":
        needs.package("cma")
    with pytest.raises(RuntimeError, match="simulator"):
        pidnn.minimize(Counted(175), method=method, checkpoint=path, **RUN)
    fun = Counted()
    resumed = pidnn.minimize(fun, method=method, checkpoint=path, **RUN)
    np.testing.assert_equal(dict(resumed), dict(pidnn.minimize(rosen, method=method, **RUN)))
    assert fun.calls == 310 - 170 + 20  # two generations are repeated, to recognise the function


def test_resumes_after_the_process_dies(path):
    code = f"""
import os, sys, pidnn
from scipy.optimize import rosen
def die(intermediate_result):
    if intermediate_result.nit == 12:
        os._exit(9)
pidnn.minimize(rosen, callback=die, checkpoint=pidnn.Checkpoint(sys.argv[1], "rosen", interval=0), **{RUN})
"""
    assert subprocess.call([sys.executable, "-c", code, path]) == 9
    fun = Counted()
    resumed = pidnn.minimize(fun, checkpoint=pidnn.Checkpoint(path, "rosen"), **RUN)
    assert (resumed.fun, fun.calls) == (pidnn.minimize(rosen, **RUN).fun, 180)


def test_a_finished_search_can_go_on_and_a_shorter_one_loses_nothing(path):
    pidnn.minimize(rosen, checkpoint=path, **RUN)
    longer = RUN | {"generations": 60}
    assert pidnn.minimize(rosen, checkpoint=path, **longer).fun == pidnn.minimize(rosen, **longer).fun
    content = path.read_bytes()
    pidnn.minimize(rosen, checkpoint=path, **RUN)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fun": lambda x: rosen(x) + 1e-3}, "other costs"),
        ({"bounds": [(-2, 3)] * 3}, "generation 0 differs"),
        ({"x0": [0, 0, 0]}, "generation 0 differs"),
        ({"seed": 1}, "its seed is 0, not 1"),
        ({"seed": None}, "needs a seed"),
        ({"method": "de"}, "its method"),
        ({"options": {"c1": 2}}, "its options"),
    ],
)
def test_another_problems_checkpoint_is_refused_and_kept(change, message, path):
    pidnn.minimize(rosen, checkpoint=path, **RUN)
    content = path.read_bytes()
    with pytest.raises(pidnn.InputError, match=message):
        pidnn.minimize(**{"fun": rosen, "checkpoint": path} | RUN | change)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b'{"weights": 1}', lambda b: b[:-99] + bytes(9) + b[-90:]]
)
def test_a_damaged_or_foreign_file_is_refused(damage, path):
    pidnn.minimize(rosen, checkpoint=path, **RUN)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(pidnn.InputError, match="damaged"):
        pidnn.minimize(rosen, checkpoint=path, **RUN)


def test_an_unwritable_path_is_refused_before_any_work(tmp_path):
    with pytest.raises(pidnn.InputError, match="cannot write"):
        pidnn.minimize(Counted(0), checkpoint=tmp_path, **RUN)
