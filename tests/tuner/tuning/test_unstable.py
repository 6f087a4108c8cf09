import tomllib

import numpy as np
import pytest

import needs
import pidnn
from closed_loops import respond
from loops import transfer_plant


@pytest.fixture(scope="module")
def maglev():
    return pidnn.load_plant(needs.ROOT / "examples/embedded_engineer/maglev.toml")


def test_a_levitated_ball_follows_a_small_step_as_calmly_as_a_large_one(maglev):
    result = pidnn.tune(maglev)
    assert result.passed
    for size in (1e-5, 1e-3):
        step = {"duration": 0.6, "noise": False, "events": [{"at": 0.01, "setpoint": {"gap": 0.009 + size}}]}
        moved = (pidnn.simulate(maglev, result.controller, step).measurements[:, 0] - 0.009) / size
        assert moved[-1] == pytest.approx(1, abs=0.01) and moved.max() < 1.3


@pytest.mark.parametrize("seed", [0, 1, 5])
def test_goals_out_of_reach_leave_a_working_attempt_that_shows_the_peaks(maglev, seed):
    failures = pidnn.tune(maglev.replace(goals=pidnn.Goals()), seed=seed).verdict.failures
    values = {check.name: check.value for check in failures}
    assert not {"stability", "settling"} & set(values) and 1.6 < values["peak sensitivity"] < 2.1


def test_a_runaway_behind_a_long_dead_time_is_explained_and_passes_under_the_goals_offered():
    plant = transfer_plant([["gain = -1, lags = [-1], delay = 0.4"]], sample_time=0.05)
    result = pidnn.tune(plant)
    assert not result.passed
    assert any(f"below {np.exp(0.4):.3g}" in note for note in result.notes)
    assert abs(respond(plant, result.controller, 1000, load=0.1)[0][-1, 0]) < 1e-3
    offered = result.conclusion.partition("This attempt meets ")[2].removesuffix(".").replace(", ", "\n")
    assert pidnn.analyze(plant.replace(goals=tomllib.loads(offered)), result.controller).passed


def test_two_coupled_magnetic_bearings_are_held():
    a = [[0, 1, 0, 0], [900, 0, 100, 0], [0, 0, 0, 1], [100, 0, 1600, 0]]
    b = [[0, 0], [2000, 300], [0, 0], [-400, 3000]]
    plant = pidnn.load_plant(needs.package("control").ss(a, b, np.eye(4)[::2], 0), sample_time=5e-4)
    assert pidnn.tune(plant.replace(goals={"max_sensitivity": 2.5, "max_complementary_sensitivity": 2.5})).passed


def test_a_pendulum_on_a_cart_stays_up_while_the_cart_moves():
    def derivatives(x, u):
        _, angle, speed, turn = x
        sin, cos = np.sin(angle), np.cos(angle)
        push = (u[0] + 0.1 * sin * (0.3 * turn**2 - 9.81 * cos)) / (0.5 + 0.1 * sin**2)
        return [speed, turn, push, (9.81 * sin - push * cos) / 0.3]

    place, angle, force = ({"min": -size, "max": size, "nominal": 0} for size in (0.5, 0.2, 10))
    signals = {"sensors": {"place": place, "angle": angle}, "actuators": {"force": force}}
    plant = pidnn.make_plant(signals, derivatives=derivatives, states=[0] * 4, sample_time=0.002)
    result = pidnn.tune(plant.replace(structure={"exact": ["place"]}))
    assert result.passed
    y = plant.reset()
    for _ in range(5000):
        y = plant.step(result.controller.step([0.05, 0], y))
    assert y == pytest.approx([0.05, 0], abs=1e-3)
