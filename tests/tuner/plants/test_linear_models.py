import numpy as np
import pytest
from scipy import signal

import pidnn

TWO = {"actuators": {"u1": (-1, 1, 0), "u2": (-1, 1, 0)}, "sensors": {"y1": (-1, 1, 0), "y2": (-1, 1, 0)}}


def run(plant, inputs):
    plant.reset()
    return np.array([plant.step(u) for u in inputs])


def run_state_space(linear, inputs):
    a, b, c, d, taps = linear.state_space()
    x, seen = np.zeros(len(a)), []
    for k in range(len(inputs) + 1):
        v = np.array([inputs[k - n][j] if 0 <= k - n < len(inputs) else 0 for j, n in taps])
        seen.append(c @ x + d @ v)
        x = a @ x + b @ v
    return np.array(seen[1:])


@pytest.mark.parametrize("delay", [0, 0.3, 0.37])
@pytest.mark.parametrize(
    ("element", "num", "den"),
    [
        ("gain = 2, lags = [3]", [2], [3, 1]),
        ("gain = 2, lags = [1, 1, 1], leads = [-0.5]", [-1, 2], [1, 3, 3, 1]),
        ("gain = 2, lags = [1], leads = [3]", [6, 2], [1, 1]),
        ("gain = 0.5, lags = [2], leads = [1], integrating = true", [0.5, 0.5], [2, 1, 0]),
        ("gain = 1, lags = [-4, 0.5]", [1], [-2, -3.5, 1]),
        ("num = [1, 2], den = [1, 0.2, 4]", [1, 2], [1, 0.2, 4]),
        ("num = [1], den = [1, 1, 0, 0]", [1], [1, 1, 0, 0]),
    ],
)
def test_an_element_follows_its_continuous_step_response(plant_from, element, num, den, delay):
    plant = plant_from(f"[model.transfer]\ny.u = {{ {element}, delay = {delay} }}")
    fine = np.concatenate([np.zeros(round(100 * delay)), signal.step((num, den), T=np.arange(501) / 100)[1]])
    assert run(plant, np.ones((50, 1)))[:, 0] == pytest.approx(fine[10:501:10], abs=1e-9)
    assert run_state_space(plant.linearise(), np.ones((50, 1)))[:, 0] == pytest.approx(fine[10:501:10], abs=1e-9)


def test_the_frequency_response_is_the_transform_of_the_pulse_response():
    plant = pidnn.load_plant("wood-berry", sample_time=0.7)
    z = np.array([1.05, 1.1j, -1.2 + 0.1j])
    pulses = run(plant, np.eye(800, 1) * [0, 1])
    assert plant.linearise().response(z)[:, :, 1] == pytest.approx(z[:, None] ** -np.arange(1, 801) @ pulses)


@pytest.mark.parametrize("second", [0.2, 0.45])
def test_an_unstable_pole_shared_by_two_sensors_is_one_state(plant_from, second):
    plant = plant_from(
        "[model.transfer]\ny1.u = { gain = -1, lags = [-2], delay = 0.2 }\n"
        f"y2.u = {{ gain = 3, lags = [-2, 1], delay = {second} }}",
        sensors=TWO["sensors"],
    )
    assert plant.linearise().unstable_poles == 1
    time = np.arange(1, 31) / 10
    late = np.maximum(time - second, 0)
    steps = run(plant, np.ones((30, 1)))
    assert steps[:, 0] == pytest.approx(np.exp(np.maximum(time - 0.2, 0) / 2) - 1, abs=1e-10)
    assert steps[:, 1] == pytest.approx(3 - 2 * np.exp(late / 2) - np.exp(-late), abs=1e-10)
    y = plant.reset()
    for _ in range(5000):  # A second copy of the pole would grow by a factor of 1e108.
        y = plant.step([0.1 - 3 * y[0]])
    assert y == pytest.approx([0.05, -0.15])


@pytest.mark.parametrize(("gains", "count"), [((1, 2, 2, 4), 1), ((1, 2, 3, 4), 2), ((1e-4, 1, 1, 2e4), 2)])
def test_integrators_are_counted_by_the_rank_of_their_gains(plant_from, gains, count):
    keys = ("y1.u1", "y1.u2", "y2.u1", "y2.u2")
    rows = [
        f"{k} = {{ gain = {g}, integrating = true, lags = [{n + 1}], delay = 0.{n}5 }}"
        for n, (k, g) in enumerate(zip(keys, gains, strict=True))
    ]
    plant = plant_from("[model.transfer]\n" + "\n".join(rows), **TWO)
    assert plant.linearise().integrators == plant.linearise(gains=[[1.2, 0.8], [0.8, 1.2]]).integrators == count
    inputs = np.random.default_rng(0).uniform(-1, 1, (40, 2))
    assert run_state_space(plant.linearise(), inputs) == pytest.approx(run(plant, inputs), rel=1e-7, abs=1e-9)
    assert plant.steady_state([0.5, 0]) is None


@pytest.mark.parametrize("name", ["wood-berry", "quadruple-tank"])
def test_gain_factors_scale_each_element(name):
    plant, z, gains = pidnn.load_plant(name), np.array([1, 1j]), np.array([[1.2, 0.8], [0.9, 1.1]])
    assert plant.linearise(gains=gains).response(z)[..., :2] == pytest.approx(
        plant.linearise().response(z)[..., :2] * gains
    )


def test_a_delay_factor_equals_a_longer_delay(plant_from):
    text, z = "[model.transfer]\ny.u = {{ gain = 1, lags = [2], delay = {} }}", np.array([1j, 0.9 + 0.5j])
    longer = plant_from(text.format(0.65)).linearise().response(z)
    assert plant_from(text.format(0.5)).linearise(delays=1.3).response(z) == pytest.approx(longer)


def test_units_do_not_change_the_scaled_model(plant_from):
    def response(k):
        text = f"[model.transfer]\ny.u = {{ gain = {2 * k * k}, lags = [-5, 1], delay = 0.25 }}"
        return plant_from(text, {"u": (0, 2 / k)}, {"y": (0, 2 * k)}).linearise().response(np.array([1, 1j]))

    assert response(1e4) == pytest.approx(response(1e-4), rel=1e-9)


def test_a_long_dead_time_adds_no_states(plant_from):
    plant = plant_from("[model.transfer]\ny.u = { gain = 1, lags = [1], delay = 500 }")
    assert (plant.graph.taps, len(plant.points[0].state)) == (((0, 5000),), 1)
    assert np.flatnonzero(run(plant, np.ones((5002, 1))))[0] == 5000


def test_state_space_is_in_deviations_and_rests_at_other_points(plant_from):
    text = (
        "[model.state_space]\na = [[-1]]\nb = [[2]]\nc = [[3]]\ndelays = { u = 0.2 }\n[operating_points.high]\ny = 56"
    )
    plant = plant_from(text, {"u": (0, 10, 4)}, {"y": (0, 100, 50)})
    assert run(plant, [[5]] * 3)[:, 0] == pytest.approx([50, 50, 56 - 6 * np.exp(-0.1)])
    assert plant.points[1].actuators == pytest.approx([5])
    assert plant.start("high").step([5]) == pytest.approx([56])


def test_an_unstable_state_that_no_sensor_sees_is_refused(plant_from):
    with pytest.raises(pidnn.InputError, match="no controller can hold"):
        plant_from("[model.state_space]\na = [[-1, 0], [1, 1]]\nb = [[1], [1]]\nc = [[1, 0]]")


@pytest.mark.parametrize(
    ("element", "expected"),
    [("lags = [100, 0.01]", 5), ("lags = [100], delay = 4", 0.5), ("lags = [20, 20]", 1), ("integrating = true", 0.01)],
)
def test_the_sample_time_follows_the_dynamics(plant_from, element, expected):
    assert plant_from(f"[model.transfer]\ny.u = {{ gain = 1, {element} }}", top="").sample_time == expected


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("y.u = { gain = 1, lags = [0.01], delay = 1000 }", 10),
        ("y.u = { gain = 1, lags = [1e4] }\nz.u = { gain = 1, lags = [1e-3] }", 0.5),
        ("y.u = { gain = 1, lags = [100] }\nz.d = { gain = 1, lags = [0.01] }", 5),
        ("y.u = { gain = 1 }\ny.d = { gain = 1, lags = [20] }", 1),
        ("y.u = { gain = 1, lags = [100, -0.5] }", 0.02),
    ],
    ids=["a lag lost in its dead time", "lags far apart", "a fast disturbance", "a static loop", "a weak runaway"],
)
def test_the_sample_time_follows_what_limits_the_loop(plant_from, lines, expected):
    signals = {"sensors": {line[0]: (-1, 1, 0) for line in lines.splitlines()}, "disturbances": {"d": (-1, 1, 0)}}
    assert plant_from(f"[model.transfer]\n{lines}", top="", **signals).sample_time == expected


@pytest.mark.parametrize(
    ("model", "steps"),
    [
        ("[model.transfer]\ny.u = { gain = 2, delay = 0.25 }", [0, 0, 2, 2]),
        ("[model.transfer]\ny.u = { gain = 2 }", [2, 2, 2, 2]),
        ("[model.transfer]\ny.u = { gain = 0, lags = [1], integrating = true }", [0, 0, 0, 0]),
        ("[model.transfer]\ny.u = { num = [0], den = [1] }", [0, 0, 0, 0]),
        ("[model.transfer]\ny.u = { gain = 2, lags = [-1], leads = [-1] }", [2, 2, 2, 2]),
        ("[model.transfer]\ny.u = { gain = 2, lags = [1e-9] }", [2, 2, 2, 2]),
        ("[model.state_space]\na = []\nb = []\nc = [[]]\nd = [[2]]\ndelays = [0.2]", [0, 2, 2, 2]),
        ('[model.derivatives]\n[model.outputs]\ny = "2*delay(u, 0.25)"', [0, 0, 2, 2]),
        ('[model.derivatives]\n[model.outputs]\ny = "2*delay(u, 0.2)"', [0, 2, 2, 2]),
    ],
)
def test_a_model_without_dynamics_is_a_plant_too(plant_from, model, steps):
    plant = plant_from(model)
    linear = plant.linearise(gains=0.5)
    assert run(plant, np.ones((4, 1)))[:, 0] == pytest.approx(steps)
    assert 2 * run_state_space(linear, np.ones((4, 1)))[:, 0] == pytest.approx(steps)
    assert 2 * linear.response(np.array([1 + 1e-9]))[0, 0] == pytest.approx(plant.steady_state([1]), abs=1e-6)
    assert (linear.stable, len(linear.lags)) == (True, 0)
