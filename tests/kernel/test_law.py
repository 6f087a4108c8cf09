"""The law against the paper's vectors, textbook forms and its own promises."""

import copy
import json

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import needs
from laws import close_loop, pid, signals
from pidnn import Controller, InputError, Status


def coupled_3x3(y, u):
    bend = u / (1 + u**2) + [0.4, 0.3, 0.2] * u**3
    return [[0.3, 0.4, 0], [0, 0.4, 0.4], [0.3, 0, 0.2]] @ y + bend + [0.4 * u[1], 0.2 * u[0], 0.3 * u[1]]


@pytest.mark.parametrize("index", range(4))
def test_matches_the_papers_vectors(index):
    case = json.loads(needs.shared("papers/vectors.json").read_text())["cases"][index]
    controller = Controller.from_weights(case["input_weights"], case["output_weights"])
    y = before = np.zeros(len(case["y_l"]))
    us, ys, cost = [], [], 0
    for k in range(case["l"]):
        r = [step["r"] for step in case["set_points"] if step["from_k"] <= k][-1]
        u = controller.step(r, y)
        if case["test_problem"] == 1:
            y = coupled_3x3(y, u)
        else:
            y, before = [[-0.004, -0.014], [-0.005, -0.039]] @ u + [0.49, 0.45] * y + [0.46, 0.48] * before, y
        us.append(u), ys.append(y)
        cost += ((r - y) ** 2).sum() / case["l"]
    expected = {"u_0_to_9": us[:10], "y_1_to_10": ys[:10], "y_l": y, "J": cost}
    if case["test_problem"] == 2:
        expected |= {"u_96_to_105": us[96:106], "y_193_to_202": ys[192:202]}
    for key, ours in expected.items():
        np.testing.assert_allclose(ours, case[key], rtol=1e-12, atol=1e-12)


def test_is_a_backward_difference_pid_in_engineering_units():
    control = needs.package("control")
    kp, ki, kd, dt = 1.5, 0.4, 0.8, 0.1
    ours = Controller.from_gains(kp, ki, kd, dt, derivative_filter=0.3, signals=signals(1, 1, spans=(7, 900)))
    errors = np.random.default_rng(0).normal(size=100) * 0.1
    s = (control.tf("z") - 1) / (control.tf("z") * dt)
    expected = control.forced_response(kp + ki / s + kd * s / (1 + 0.3 * s), np.arange(100), errors).outputs
    np.testing.assert_allclose([ours.step([0], [-e])[0] for e in errors], expected, atol=1e-9)
    np.testing.assert_allclose([ours.kp, ours.ki, ours.kd], [[[kp]], [[ki]], [[kd]]])


def test_converts_to_the_python_control_system_that_it_runs():
    control = needs.package("control")
    controller = pid(3, 2, measured=1, limit=1e4)
    inputs = np.random.default_rng(1).normal(size=(7, 50))
    expected = control.forced_response(controller.to_control(), U=inputs).outputs.T
    np.testing.assert_allclose([controller.step(x[:3], x[3:6], x[6:]) for x in inputs.T], expected, atol=1e-9)


def decoupler(gain, **options):
    inverse = np.linalg.pinv(gain)
    return Controller.from_gains(0.5 * inverse, 0.1 * inverse, signals=signals(*np.shape(gain), **options))


@pytest.mark.parametrize(
    ("gain", "wanted"),
    [([[1, 0.3], [0.4, 1]], [3, 0.5]), ([[1, 0.3, -0.2], [0.4, 1, 0.3], [0.1, -0.3, 1]], [3, 0.5, -0.3])],
)
def test_a_saturated_actuator_gives_up_only_its_own_loop_and_leaves_its_limit_promptly(gain, wanted):
    controller = decoupler(gain, spans=(8, 2))
    y, u = close_loop(controller, gain, wanted, 3000)
    assert u[-1, 0] == 1
    np.testing.assert_allclose(y[-1, 1:], wanted[1:], atol=1e-9)
    assert controller.step([0.2, *wanted[1:]], y[-1])[0] < 1


@pytest.mark.parametrize("mode", ["auto", "manual"])
def test_the_state_stays_bounded_with_every_actuator_limited(mode):
    controller = decoupler([[1, 0.3], [0.4, 1]], spans=(80, 2))
    for h in range(2):
        controller.set_mode(h, mode)
    sizes = []
    for _ in range(4000):
        controller.step([30, -30], [0, 0])
        sizes.append(np.abs(controller.state).max())
    assert sizes[-1] == pytest.approx(sizes[1999])


def test_two_pumps_reach_the_set_point_with_one_stuck():
    controller = decoupler([[1, 1]], spans=(8, 2))
    controller.set_mode("u0", "tracking", 0.1)
    y, u = close_loop(controller, [[1, 1]], [0.9], 1000)
    np.testing.assert_allclose([y[-1, 0], *u[-1]], [0.9, 0.1, 0.8], atol=1e-9)


def test_float32_integrates_an_error_too_small_for_a_plain_sum():
    controller = Controller.from_gains(1, 1 / 1800, sample_time=0.1, precision="float32")
    controller.start([50])
    outputs = [controller.step([0.02], [0])[0] for _ in range(18_001)]
    assert outputs[-1] - outputs[0] == pytest.approx(0.02, rel=1e-3)


def test_a_short_run_of_bad_samples_leaves_no_mark():
    clean, hit = pid(2, 2), pid(2, 2)
    for k, y in enumerate(np.random.default_rng(2).normal(size=(30, 2)) * 0.1):
        if k % 7 == 3:
            held = hit.outputs
            assert (hit.step([0, 0], [[np.nan, 0], [0, np.inf], [1e9, 0], [0, -7]][k // 7]) == held).all()
            assert hit.status == Status.BAD_SAMPLE
        assert (clean.step([0.1, 0], y) == hit.step([0.1, 0], y)).all()


@pytest.mark.parametrize(("sample_time", "samples"), [(0.1, 10), (5, 3)])
def test_lasting_bad_samples_trip_to_the_safe_values_until_resumed(sample_time, samples):
    controller = pid(1, 2, sample_time=sample_time, max_rate=1e-3, safe=(-0.75, None))
    before = controller.step([0.5], [0])
    outputs = [controller.step([0.5], [np.nan]).tolist() for _ in range(samples)]
    assert outputs == [before.tolist()] * (samples - 1) + [[-0.75, before[1]]]
    assert controller.step([0.5], [0]).tolist() == outputs[-1]
    assert controller.status == Status.TRIPPED
    controller.resume()
    assert controller.step([0.5], [0]).tolist() == outputs[-1]
    assert controller.step([0.5], [0]).tolist() != outputs[-1]


def test_other_loops_run_on_when_a_dead_sensors_actuator_is_in_manual():
    gain = np.array([[1, 0.3], [0.4, 1]])
    controller, y = decoupler(gain), np.zeros(2)
    controller.set_mode(0, "manual", 0.2)
    for _ in range(1000):
        y += 0.2 * (gain @ controller.step([0.3, 0.5], [np.nan, y[1]]) - y)
    assert controller.status == Status.IGNORED
    assert y[1] == pytest.approx(0.5)


ANY_NUMBER = st.one_of(st.floats(), st.floats(-3, 3), st.floats(-3, 3), st.floats(-3, 3))
PAIR = st.tuples(ANY_NUMBER, ANY_NUMBER)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    st.sampled_from(["float32", "float64"]),
    st.sampled_from([1.0, 1e25]),
    st.lists(st.tuples(PAIR, PAIR, ANY_NUMBER, st.sampled_from(["auto", "auto", "manual", "resume"])), max_size=25),
)
def test_outputs_are_finite_and_within_their_limits_for_any_input(precision, size, samples):
    controller = pid(2, 2, measured=1, limit=0.7, max_rate=0.3, size=size, precision=precision, sample_time=0.4)
    last = controller.outputs
    for r, y, value, action in samples:
        controller.resume() if action == "resume" else controller.set_mode(0, action, value)
        u = controller.step(r, y, [value])
        assert (np.abs(u) <= 0.7).all()
        assert (np.abs(u - last) <= 0.3 * 0.4 + 1e-7).all()
        last = u


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.integers(0, 1000), st.sampled_from(["start", "manual", "auto", "swap", "resume", "sensor returns"]))
def test_every_transfer_is_bumpless(seed, transfer):
    rng = np.random.default_rng(seed)
    controller = pid(2, 2, limit=50, seed=seed, safe=(0.3, -0.2))
    r, y = rng.uniform(-1, 1, (2, 2))
    if transfer in ("auto", "sensor returns"):
        controller.set_mode(0, "manual", rng.uniform(-1, 1))
    dead = np.arange(2) == controller.law.pairing[0] if transfer == "sensor returns" else False
    for _ in range(300):
        controller.step(r, np.where(dead, np.nan, y))
    twin = copy.deepcopy(controller)
    if transfer == "start":
        controller.start(rng.uniform(-1, 1, 2))
    elif transfer == "swap":
        controller.swap(pid(2, 2, limit=50, seed=seed + 1), unchecked=True)
    elif transfer == "resume":
        controller.trip(), controller.step(r, y), controller.resume()
    elif transfer != "sensor returns":
        controller.set_mode(0, transfer)
    present = controller.outputs
    assert (controller.step(r, y) == present).all()
    # From then on only the integral moves it: no stored kick comes late.
    integral = np.abs(controller.ki) @ np.abs(r - y) * twin.sample_time
    assert (np.abs(controller.step(r, y) - present) <= integral + 1e-9).all()


def test_runs_the_largest_size_and_refuses_more():
    gains = np.eye(64)
    assert Controller.from_gains(gains, 0 * gains).step(np.arange(64.0), np.zeros(64)).tolist() == list(range(64))
    with pytest.raises(InputError, match="at most 64"):
        Controller.from_gains(np.eye(65), 0)


@pytest.mark.parametrize(
    "y",
    [[1, 2], (1.0, 2.0), np.array([1, 2]), np.float32([1, 2]), np.array([[1.0], [2.0]]), np.array([1.0, 0, 2])[::2]],
)
def test_takes_any_sequence_of_numbers(y):
    assert Controller.from_gains(np.eye(2), 0).step([0, 0], y).tolist() == [-1, -2]


@pytest.mark.parametrize("y", [[1], 1.0, [1, 2, 3], np.ones(1), ["a", "b"], None])
def test_refuses_measurements_of_the_wrong_shape(y):
    with pytest.raises(InputError, match="measurements: needs 2 numbers"):
        Controller.from_gains(np.eye(2), 0).step([0, 0], y)


def test_a_swap_refuses_disturbances_in_another_order():
    controller = pid(1, 1, measured=2)
    signals = controller.signals
    turned = msgspec.structs.replace(signals, disturbances=signals.disturbances[::-1])
    with pytest.raises(InputError, match="d1, d0"):
        controller.swap(Controller(controller.law.on(turned)), unchecked=True)


def test_labelled_values_count_by_name_and_unordered_ones_are_refused():
    series = needs.package("pandas").Series
    controller = Controller.from_gains(np.diag([1.0, 10.0]), np.zeros((2, 2)))
    first, second = (sensor.name for sensor in controller.signals.sensors)
    outputs = controller.step({second: 4.0, first: 3.0}, series({second: 2.0, "other": 9.0, first: 0.0}))
    assert outputs.tolist() == [3, 20] == controller.step(series([3.0, 4.0]), series({"a": 0.0, "b": 2.0})).tolist()
    for wrong in ({3.0, 4.0}, {0: 3.0, 1: 4.0}, series({second: 4.0, "other": 3.0})):
        with pytest.raises(InputError, match="setpoints"):
            controller.step(wrong, [0, 0])


def test_a_masked_measurement_is_a_bad_sample():
    controller = Controller.from_gains(1.0, 1.0)
    assert controller.step([1], np.ma.array([7], mask=[True])).tolist() == [0]
    assert controller.status == Status.BAD_SAMPLE
