import numpy as np
import pytest
from scipy.integrate import solve_ivp

import pidnn

HEAD = """
sample_time = 0.5
actuators.feed = { min = 0, max = 2, nominal = 1 }
sensors.out = { min = 0, max = 2 }
"""
ROW = """
[model.indices]
k = "1..3"
[model.parameters]
"lag{k}" = 2
lag2 = 5
[model.states]
"x{k}" = 1
[model.derivatives]
"x{k}" = "(x{k-1} - x{k}) / lag{k}"
x1 = "(feed - x1) / lag1"
[model.outputs]
out = "x3"
"""


def load(tmp_path, model):
    (tmp_path / "row.toml").write_text(HEAD + model)
    return pidnn.load_plant(tmp_path / "row.toml")


def test_a_pattern_gives_the_row_of_lags_that_it_stands_for(tmp_path):
    row = load(tmp_path, ROW)
    exact = load(tmp_path, "[model.transfer]\nout.feed = { gain = 1, lags = [2, 5, 2] }")
    assert np.allclose([row.step([1.5]) for _ in range(40)], [exact.step([1.5]) for _ in range(40)], atol=1e-3)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"x{k}" = 1', '"x{j}" = 1', r"states.x\{j\}: unknown index"),
        ('out = "x3"', 'out = "x{k}"', "so the name must hold it too"),
        ('"1..3"', '"3..1"', "a rising range"),
        ('"1..3"', '["a", "b"]', "needs an index of numbers"),
        ('"1..3"', '"1..999999"', "more than the limit"),
        ('"x{k}" = 1', '"x{k}" = 1\n"x{k+1}" = 2', "so does another pattern"),
    ],
)
def test_a_bad_pattern_is_refused_with_its_key(tmp_path, old, new, words):
    with pytest.raises(pidnn.InputError, match=words):
        load(tmp_path, ROW.replace(old, new))


def test_a_long_row_with_one_stiff_state_takes_few_substeps_and_stays_accurate(tmp_path):
    plant = load(
        tmp_path,
        """
        [model.indices]
        k = "1..45"
        [model.states]
        "x{k}" = 1
        trace = 0.01
        [model.derivatives]
        "x{k}" = "0.3*(x{k-1} - x{k})"
        x1 = "0.1*(feed - x1)"
        trace = "x1 - 100*trace - 50*trace^2"
        [model.outputs]
        out = "x1 + trace"
        """,
    )
    start = [1, (np.sqrt(10200) - 100) / 100]
    solved = solve_ivp(
        lambda _, x: [0.1 * (2 - x[0]), x[0] - 100 * x[1] - 50 * x[1] ** 2],
        (0, 20), start, "Radau", np.arange(1, 41) / 2, rtol=1e-9, atol=1e-12,
    )  # fmt: skip
    assert plant.graph.substeps <= 4  # an explicit method needs 28
    assert np.allclose([plant.step([2])[0] for _ in range(40)], solved.y.sum(0), atol=1e-3)
