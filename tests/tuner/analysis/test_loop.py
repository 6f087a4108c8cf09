import numpy as np
import pytest

import needs
import pidnn
from loops import random_loop, spectral_radius, transfer_plant
from pidnn import Controller
from pidnn_tuner.analysis.loop import check_loop, frequency_goals
from pidnn_tuner.analysis.margins import margins
from pidnn_tuner.analysis.plant_set import plant_set
from pidnn_tuner.analysis.response import Loop, feedback_response

LAG = "gain = 1, lags = [10], delay = 2"
WOOD_BERRY = [
    ["gain = 12.8, lags = [16.7], delay = 1", "gain = -18.9, lags = [21], delay = 3"],
    ["gain = 6.6, lags = [10.9], delay = 7", "gain = -19.4, lags = [14.2], delay = 3"],
]


def law(plant, kp, ki, kd=0.0, **options):
    return Controller.from_gains(kp, ki, kd, plant.sample_time, signals=plant.signals, **options).law


def checks(plant, *gains, **options):
    return {check.name: check for check in check_loop(plant, law(plant, *gains, **options)).checks}


def test_boyds_controller_has_its_reference_peaks():
    kp, ki = [[0.1750, -0.0470], [-0.0751, -0.0709]], [[0.0913, -0.0345], [0.0402, -0.0328]]
    kd = [[0.1601, -0.0051], [0.0201, -0.1768]]
    found = checks(transfer_plant(WOOD_BERRY, sample_time=0.1), kp, ki, kd, derivative_filter=0.3)
    peaks = [found[name].value for name in ("peak sensitivity", "peak complementary sensitivity", "noise gain")]
    assert peaks == pytest.approx([1.434, 1.398, 0.668], abs=1e-3)
    assert all(check.passed for check in found.values())


def test_the_controllers_response_is_python_controls():
    needs.package("control")
    _, random = random_loop(np.random.default_rng(4))
    sensors, z = len(random.signals.sensors), np.exp(1j * np.array([0.01, 0.3, 3]))
    theirs = Controller(random).to_control()(z, squeeze=False)[:, sensors : 2 * sensors]
    assert feedback_response(random, z) == pytest.approx(-np.moveaxis(theirs, -1, 0))


def test_each_peak_is_attained_and_no_frequency_of_a_fine_grid_is_above_it():
    loops = [Loop(plant.linearise(), law) for plant, law in (random_loop(np.random.default_rng(k)) for k in range(25))]
    stable = [loop for loop in loops if loop.closed.stable]
    assert len(stable) > 3
    for loop in stable:
        peaks = [loop.peak(kind) for kind in ("S", "T", "KS")]
        z = np.exp(1j * np.append([angle for _, angle in peaks], np.geomspace(1e-6, np.pi, 10_000)))
        k = feedback_response(loop.law, z)
        s = np.linalg.inv(np.eye(k.shape[-1]) + loop.linear.response(z) @ k)
        for index, closed in enumerate((s, np.eye(k.shape[-1]) - s, k @ s)):
            gains = np.linalg.norm(closed, 2, axis=(1, 2))
            assert (gains[index], gains.max()) == pytest.approx((peaks[index][0],) * 2, rel=2e-4)


def test_a_loop_that_only_model_error_upsets_fails_and_names_the_corner():
    found = checks(transfer_plant([[LAG]]), 6.0, 0.05)
    assert not found["stability"].passed
    assert "gains high, delays +20 %" in found["stability"].detail
    assert found["peak sensitivity"].value > 1.6
    assert found["peak sensitivity under model error"].value is None


def test_pairing_on_a_negative_relative_gain_fails_with_an_actuator_in_manual():
    plant = transfer_plant([[f"gain = {gain}, lags = [10]" for gain in row] for row in ([1, 2], [2, 1])])
    found = checks(plant, np.diag([2, -0.05]), np.diag([0.2, -0.002]))
    assert found["stability"].passed
    assert "unstable with u1 saturated" in found["stability with limited actuators"].detail


def test_an_integrating_plant_names_the_actuator_that_must_stay_in_auto():
    plant = transfer_plant([["num = [1], den = [20, 0]", ""], ["", LAG]])
    result = check_loop(plant, law(plant, np.eye(2), 0.02 * np.eye(2)))
    assert all(check.passed for check in result.checks)
    assert ": u1 must stay in auto" in result.notes[0]


def test_the_redundant_integrator_of_a_second_actuator_is_ignored():
    assert all(
        check.passed for check in checks(transfer_plant([[LAG, LAG]]), [[0.5], [0.5]], [[0.05], [0.05]]).values()
    )


@pytest.mark.parametrize("ki", [0, 1e-8])
def test_a_loop_without_working_integral_action_has_offset(ki):
    assert "y1 has no working integral action" in checks(transfer_plant([[LAG]]), 0.1, ki)["no offset"].detail


def test_only_exact_loops_need_integral_action_and_a_shared_integrator_makes_neither_exact():
    plant = transfer_plant([[LAG], [LAG]], '[structure]\nexact = ["y2"]')
    assert checks(plant, [[0.5, 0.5]], [[0, 0.05]])["no offset"].passed
    assert not checks(plant, [[0.5, 0.5]], [[0.05, 0.05]])["no offset"].passed


def test_an_untied_i_neuron_has_offset():
    plant = transfer_plant([[LAG]])
    untied = Controller.from_weights([[[1, -1], [0.9, -1], [1, -1]]], [[[1], [0.1], [0]]]).law.on(plant.signals)
    assert [check.name for check in check_loop(plant, untied).checks if not check.passed] == ["no offset"]


def test_the_default_noise_gain_follows_the_plants_gain_and_falls_for_a_noisy_sensor():
    def limit(noise):
        plant = transfer_plant([["gain = 4, lags = [100]"]], y1=f"min = -5, max = 5, noise = {noise}")
        return frequency_goals(plant).noise_gain

    weakest = 4 / np.sqrt(2)
    assert [limit(0), limit(0.05), limit(2)] == pytest.approx([10 / weakest, 2, 3 / weakest], rel=1e-3)


def test_margins_are_python_controls():
    control = needs.package("control")
    plant = transfer_plant([["gain = 2, lags = [10, 3], delay = 2"]])
    z = control.tf([1, 0], [1], 1.0)
    gain = control.c2d(control.tf([2], [30, 13, 1]), 1.0) / z**2 * (0.8 + 0.08 * z / (z - 1))
    up, phase, _, _, crossover, _ = control.stability_margins(control.frd(gain, np.geomspace(0.01, 1, 500)))
    (ours,) = margins(Loop(plant.linearise(), law(plant, 0.8, 0.08)))
    assert (ours.gain, ours.phase, ours.crossover) == pytest.approx((up, phase, crossover), rel=2e-3)
    assert ours.delay == pytest.approx(np.radians(phase) / crossover, rel=2e-3)
    assert ours.lower_gain is None


def test_an_unstable_plant_goes_unstable_just_past_each_gain_margin():
    plant = transfer_plant([["num = [1], den = [20, -1], delay = 2"]])
    pi = law(plant, 3, 0.1)
    (found,) = margins(Loop(plant.linearise(), pi))
    factors = np.outer([found.lower_gain, found.gain], [0.99, 1.01]).ravel()
    assert [spectral_radius(plant.linearise(gains=f), pi) < 1 for f in factors] == [False, True, True, False]


def steady_gains(case):
    return case.linear.response(np.ones(1))[0].real


def test_the_default_set_errs_by_actuator_and_has_no_duplicates_without_delay():
    cases = plant_set(transfer_plant([[cell.rsplit(",", 1)[0] for cell in row] for row in WOOD_BERRY]))
    factors = [(steady_gains(case) / steady_gains(cases[0])).round(9).tolist() for case in cases]
    assert factors == [[row, row] for row in ([1, 1], [1.2, 1.2], [0.8, 0.8], [1.2, 0.8], [0.8, 1.2])]
    assert [case.nominal for case in cases] == [True, False, False, False, False]


def test_gain_errors_of_elements_include_the_corner_nearest_to_singular():
    cases = plant_set(transfer_plant([[f"{cell}, gain_error = 0.1" for cell in row] for row in WOOD_BERRY]))
    smallest = min(abs(np.linalg.det(steady_gains(case))) for case in cases)
    assert smallest == pytest.approx(12.8 * 19.4 * 0.9**2 - 18.9 * 6.6 * 1.1**2)


def test_the_set_takes_each_parameter_to_both_ends():
    plant = pidnn.load_plant("quadruple-tank")
    ranges = {name: (0.95 * value, 1.05 * value) for name, value in list(plant.parameters.items())[:5]}
    cases = plant_set(plant.replace(model_error=type(plant.model_error)(parameters=ranges)))
    for name, ends in ranges.items():
        assert all(any(f"{name} = {end:g}" in case.name for case in cases) for end in ends)
    assert len({case.linear.response([1.01]).tobytes() for case in cases}) == len(cases) < 16
