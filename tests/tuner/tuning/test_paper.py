"""The paper preset and back-propagation, against the paper's equations written out again."""

import numpy as np
import pytest

import needs
import pidnn
from loops import plant_from
from pidnn_tuner.optimizers.driver import METHODS
from pidnn_tuner.tuning.paper import PaperObjective, _verdict

R = np.array([0.7, 0.5, 0.4])


@pytest.fixture(scope="module")
def plant():
    return pidnn.load_plant("coupled-3x3")


def paper_loop(x):
    """y(0..200), u(0..199), and the neurons' net inputs and outputs."""
    a, w = x[:18].reshape(3, 3, 2), x[18:].reshape(3, 3, 3)
    y, u, nets, neurons = [np.zeros(3)], [], [np.zeros((3, 3))], [np.zeros((3, 3))]
    for _ in range(200):
        net = a[..., 0] * R[:, None] + a[..., 1] * y[-1][:, None]
        neurons.append(np.column_stack([net[:, 0], neurons[-1][:, 1] + net[:, 1], net[:, 2] - nets[-1][:, 2]]))
        nets.append(net)
        u.append(v := np.einsum("sn,snh->h", neurons[-1], w))
        memory = np.array([[0.3, 0.4, 0], [0, 0.4, 0.4], [0.3, 0, 0.2]]) @ y[-1]
        y.append(memory + v / (1 + v**2) + [0.4, 0.3, 0.2] * v**3 + [0.4, 0.2, 0.3] * v[[1, 0, 1]])
    return map(np.array, (y, u, nets, neurons))


def test_the_median_cost_is_at_most_1e_7(plant):
    results = [pidnn.tune(plant, preset="paper", seed=seed) for seed in range(30)]
    assert np.median([result.cost for result in results]) <= 1e-7
    assert {result.evaluations for result in results} == {15_030}


def test_the_cost_is_the_papers_j(plant):
    result = pidnn.tune(plant, preset="paper", effort=0.2)
    x = np.append(result.controller.law.weights.input, result.controller.law.weights.output)
    y, *_ = paper_loop(x)
    assert np.abs(x).max() <= 1
    assert result.history[-1][1] == pytest.approx(((R - y[1:]) ** 2).sum() / 200, rel=1e-9)


def test_particles_stop_at_the_walls(plant):
    def history(rebound):
        objective = PaperObjective(plant)
        settings = {"generations": 50, "vectorized": True, "options": {"rebound": rebound}}
        return pidnn.minimize(lambda x: objective(x.T), [(-1, 1)] * 45, **settings).history

    preset = pidnn.tune(plant, preset="paper", effort=0.1).history
    assert np.array_equal(preset, history(0))
    assert not np.array_equal(preset, history(0.5))


def test_its_controller_is_written_but_cannot_be_deployed(tmp_path):
    done = needs.cli("tune", "coupled-3x3", "--preset", "paper", "-o", tmp_path / "c.json")
    assert done.returncode == 1
    for advice in ("pidnn analyze", "tune without the preset"):
        assert advice in " ".join(done.stdout.split())
    with pytest.raises(pidnn.CheckError, match="failed its checks"):
        pidnn.Controller.load(tmp_path / "c.json").require_deployable()


def test_tied_weights_get_the_whole_verdict(plant):
    tied = np.append(np.tile([1, -1], 9), np.eye(3)[:, None] * [[0.1], [0.05], [0]])
    verdict = _verdict(plant, PaperObjective(plant).deployable(tied, "float64"))
    assert {"stability", "settling", "no offset"} <= {check.name for check in verdict.checks}


def test_a_plant_without_set_points_gets_a_step():
    doing_nothing = 2 * 1.0**2  # a tenth of each span
    assert 0 < pidnn.tune("wood-berry", preset="paper").history[-1][1] < doing_nothing / 2


def test_backprop_follows_the_classic_rule(plant):
    rng = np.random.default_rng(1)
    # Slow enough to keep moving for the whole run, so that rounding decides no sign.
    x = np.append(np.tile([1, -1], 9) * rng.uniform(0.8, 1.2, 18), rng.uniform(0, 0.002, 27))
    y, u, nets, neurons = paper_loop(x)
    by_input, by_output = np.zeros((3, 3, 2)), np.zeros((3, 3, 3))
    for k in range(199):
        jacobian = np.sign(np.outer(y[k + 1] - y[k], u[k] - (u[k - 1] if k else 0)))
        delta = -2 / 199 * (R - y[k + 1]) @ jacobian
        by_output += neurons[k + 1][..., None] * delta
        slope = np.sign((neurons[k + 1] - neurons[k]) * (nets[k + 1] - nets[k]))
        by_input += (x[18:].reshape(3, 3, 3) @ delta * slope)[..., None] * np.column_stack([R, y[k]])[:, None]
    scaled = np.append(by_input, by_output) / 4**2  # every span is 4
    assert PaperObjective(plant).gradient(x) == pytest.approx(scaled, rel=1e-6)


@pytest.mark.parametrize("optimizer", [*METHODS, "backprop"])
def test_every_optimizer_works_in_tune(plant, optimizer):
    if optimizer == "cma-es":
        needs.package("cma")
    result = pidnn.tune(plant, preset="paper", optimizer=optimizer, effort=0.1)
    assert result.history[-1][1] < result.history[0][1] / 2

    stages = set()
    result = pidnn.tune("wood-berry", optimizer=optimizer, effort=0.15, on_progress=lambda now: stages.add(now.stage))
    assert result.passed
    assert result.controller.origin.optimizer == optimizer in stages


def test_the_search_has_no_rate_limit(plant):
    text = pidnn.builtin_text("coupled-3x3").replace("[actuators.u1]\n", "[actuators.u1]\nmax_rate = 0.01\n")
    slow = plant_from(text)
    assert slow.signals.actuators[0].max_rate == 0.01
    histories = [pidnn.tune(each, preset="paper", effort=0.05).history for each in (plant, slow)]
    assert histories[0] == histories[1]
