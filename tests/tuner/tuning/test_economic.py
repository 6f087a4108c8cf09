"""A cost and limits of the user's own, relative to a baseline, with a set point that is tuned."""

import numpy as np
import pytest

import pidnn

PLANT = """
sample_time = 1
actuators.blower = { min = 0, max = 10, nominal = 4 }
sensors.dirt = { min = 0, max = 20, noise = 0.05 }
disturbances.load = { min = 0, max = 20, nominal = 8 }
structure.biases = { dirt = [0, 10] }
[model]
states = { dirt = 2 }
derivatives = { dirt = "(load - blower*dirt) / 20" }
[scenarios.daily]
duration = 600
score_from = 200
disturbances = { load = "8 + 6*sin(2*pi*time/200)" }
[goals]
cost = "mean(dirt**2)"
scenarios = ["daily"]
limits.power = { of = "mean(blower)", baseline = "by hand", max = 1.1, margin = 0.01 }
baselines."by hand".blower = { offset = 3, sensor = "dirt", setpoint = 2, gain = -0.1 }
"""


def load(tmp_path, text=PLANT):
    (tmp_path / "works.toml").write_text(text)
    return pidnn.load_plant(tmp_path / "works.toml")


def by_hand(mean_load):
    """The baseline's cost and power, by small Euler steps."""
    dirt, seen = 2.0, []
    for k in range(600):
        blower = 3 - 0.1 * (2 - dirt)
        for _ in range(50):
            dirt += (mean_load + 6 * np.sin(2 * np.pi * k / 200) - blower * dirt) / 20 / 50
        seen.append((dirt**2, blower))
    return np.mean(seen[200:], axis=0)


@pytest.mark.parametrize("mean_load", [8, 12])
def test_a_tune_spends_what_its_baseline_allows_on_these_disturbances(tmp_path, mean_load):
    result = pidnn.tune(load(tmp_path, PLANT.replace('"8 +', f'"{mean_load} +')), effort=0.2)
    cost, power = by_hand(mean_load)
    check = next(check for check in result.verdict.checks if check.name == "limit power")
    assert result.passed
    assert check.limit == pytest.approx(1.1 * power, rel=1e-3)
    assert 0.97 * check.limit < check.value <= 0.9901 * check.limit
    assert result.cost < 0.8 * cost


def test_limits_that_were_met_on_a_table_are_judged_on_that_table(tmp_path):
    plant = load(tmp_path, PLANT.replace("max = 1.1", "max = 1.0"))
    time = np.arange(0, 600, 10)
    np.savetxt(tmp_path / "heavy.txt", np.column_stack([time, 16 + 3 * np.sin(time / 30)]))
    controller = pidnn.tune(plant, disturbances=tmp_path / "heavy.txt", effort=0.1).controller

    def limit(checks):
        return next(check.limit for check in checks if check.name == "limit power")

    own = limit(controller.verdict.checks)
    assert limit(pidnn.analyze(plant, controller).controller.verdict.checks) < 0.95 * own
    assert limit(pidnn.analyze(plant, controller, disturbances=tmp_path / "heavy.txt").controller.verdict.checks) == own
    assert limit(pidnn.hil(plant, controller).checks) == own


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('baseline = "by hand"', 'baseline = "by hnad"', "limits.power.baseline: unknown baseline.*Did you mean"),
        ('sensor = "dirt"', 'sensor = "dust"', "by hand.blower.sensor: unknown sensor"),
        ("offset = 3", "offset = 30", "offset: must lie between"),
        ('scenarios = ["daily"]', "", "name the scenarios"),
        (", gain = -0.1", "", "give sensor and gain together"),
        ("gain = -0.1", "gain = 5", "Check the signs of its gains"),
    ],
)
def test_a_bad_baseline_is_refused_with_its_key(tmp_path, old, new, words):
    with pytest.raises(pidnn.InputError, match=words):
        pidnn.tune(load(tmp_path, PLANT.replace(old, new)), effort=0.01)
