"""Tuned controllers, scored by loops written here."""

import numpy as np
import pytest

import needs
import pidnn
from closed_loops import COUPLED_CASES, PUBLISHED_PI, against_published_pi, cross_coupling, iae, offset, respond
from loops import plant_from, transfer_plant
from pidnn_tuner.analysis.plant_set import plant_set
from pidnn_tuner.scoring.trials import make_trials
from random_plants import random_plant

PAIR = [
    ["gain = 2, lags = [20], delay = 2", "gain = 0.8, lags = [30], delay = 4"],
    ["gain = -0.6, lags = [15], delay = 3", "gain = 1.5, lags = [25, 3], delay = 1.5"],
]


def tuned(plant, **options):
    result = pidnn.tune(plant, **options)
    assert result.passed, result
    return result.controller


def test_wood_berry_beats_boyds_controller_under_his_limits():
    plant = pidnn.load_plant(needs.shared("cases/wood_berry_boyd.toml"))
    controller = tuned(plant)
    assert iae(plant, controller, 150) <= 15.0
    assert iae(plant, controller, 150, "load") <= 150
    z = np.exp(1j * np.geomspace(1e-4, np.pi, 3000))
    k = -np.moveaxis(controller.to_control()(z)[:, 2:], -1, 0)
    pole = np.exp(-0.1 / np.array([[16.7, 21.0], [10.9, 14.2]]))
    p = (
        [[12.8, -18.9], [6.6, -19.4]]
        * (1 - pole)
        / (z[:, None, None] - pole)
        * z[:, None, None] ** [[-10, -30], [-70, -30]]
    )
    s = np.linalg.inv(np.eye(2) + p @ k)
    peaks = [np.linalg.norm(m, 2, axis=(1, 2)).max() for m in (s, np.eye(2) - s, k @ s)]
    assert (np.array(peaks) <= [1.4, 1.4, 0.738]).all()


@pytest.mark.parametrize("name", PUBLISHED_PI)
def test_the_quadruple_tanks_beat_the_published_pi_at_its_own_peak_sensitivity(name):
    ours, published, _ = against_published_pi(name)
    assert ours < published


def test_the_coupled_plant_has_no_offset_off_its_training_case_and_little_cross_coupling():
    plant = pidnn.load_plant("coupled-3x3")
    controller = tuned(plant)
    assert max(offset(plant, controller, case) for case in COUPLED_CASES) < 1e-3
    assert cross_coupling(plant, controller) <= 0.15


@pytest.mark.parametrize("seed", [0, 1, 6, 7, 12, 25])
def test_a_random_plant_passes_and_is_stable_by_its_eigenvalues(seed, tmp_path):
    plant = random_plant(seed)
    controller = tuned(plant.write(tmp_path / "plant.toml"), effort=0.3)
    assert max(plant.spectral_radius(controller, error, error) for error in (0.8, 1, 1.2)) < 1


@pytest.mark.parametrize(
    "element",
    [
        "gain = -2, lags = [-100, 10], delay = 5",
        "gain = 2, lags = [100], delay = 1000",
        "num = [0.01], den = [1, 0, 0]",
    ],
)
def test_unstable_delayed_and_doubly_integrating_plants_reach_their_set_point(element):
    plant = transfer_plant([[element]])
    assert abs(respond(plant, tuned(plant), 20_000, step=0.2)[0][-1]) < 1e-4


def test_a_plant_that_rests_with_its_heater_off_is_tuned_where_it_will_run():
    plant = plant_from("""
        actuators.heater = { min = 0, max = 100, nominal = 0 }
        sensors.oven = { min = 20, max = 200, nominal = 20 }
        model.transfer.oven.heater = { gain = 1.5, lags = [100], delay = 10 }
    """)
    errors, _ = respond(plant, tuned(plant), round(400 / plant.sample_time), step=30)
    assert abs(errors[-1]) < 0.1


def test_one_seed_gives_one_controller_whatever_the_threads(monkeypatch):
    hashes = []
    for threads in "1", "3":
        monkeypatch.setenv("PIDNN_THREADS", threads)
        hashes.append(tuned("wood-berry", seed=3, effort=0.3).hash)
    assert hashes[0] == hashes[1]


def test_other_units_give_the_same_closed_loop():
    def plant(unit, time, sensor, actuator):
        return plant_from(
            f"""
            time_unit = "{unit}"
            actuators.u = {{ min = 0, max = {10 * actuator} }}
            sensors.y = {{ min = {273 * sensor}, max = {373 * sensor} }}
            model.transfer.y.u = {{ gain = {8 * sensor / actuator}, lags = [{5 * time}, {time}], delay = {0.7 * time} }}
            """.replace("actuators", f"sample_time = {0.05 * time}\nactuators")
        )

    usual, odd = plant("min", 1, 1, 1), plant("s", 60, 1e-4, 3e3)
    errors = [respond(p, tuned(p), 400, step=5 * scale)[0] / scale for p, scale in ((usual, 1), (odd, 1e-4))]
    np.testing.assert_allclose(*errors, atol=0.02)


def test_time_goals_hold_in_a_loop_stepped_here():
    goals = "[goals]\nmax_overshoot = 0.01\nmax_cross_coupling = 0.06\nmax_settling_time = 40\nmax_travel = 5"
    plant = transfer_plant(PAIR, goals)
    controller = tuned(plant)
    for s, unit in enumerate(np.eye(2)):
        errors, outputs = respond(plant, controller, 400, step=unit)
        assert -errors[:, s].min() <= 0.01
        assert np.abs(errors[:, 1 - s]).max() <= 0.06
        assert np.abs(errors[41:, s]).max() <= 0.02
        assert np.abs(np.diff(outputs, axis=0, prepend=0)).sum(0).max() <= 5


def test_a_tight_goal_that_a_slower_loop_meets_is_met():
    rows = [[(-2.2, 7, 1), (1.3, 7, 0.3)], [(-2.8, 9.5, 1.8), (4.3, 9.2, 0.35)]]  # Vinante and Luyben's column
    rows = [[f"gain = {gain}, lags = [{lag}], delay = {delay}" for gain, lag, delay in row] for row in rows]
    plant = transfer_plant(rows, "[goals]\nmax_cross_coupling = 0.05", 0.05)
    controller = tuned(plant)
    for s, unit in enumerate(np.eye(2)):
        assert np.abs(respond(plant, controller, 1000, step=unit)[0][:, 1 - s]).max() <= 0.05


def test_an_ill_conditioned_column_does_better_with_a_full_matrix_than_with_single_loops():
    gains = [[87.8, -86.4], [108.2, -109.6]]  # Skogestad's LV column
    plant = transfer_plant([[f"gain = {gain}, lags = [75], delay = 1" for gain in row] for row in gains], "", 0.2)
    loops = tuned(plant.replace(structure={"coupling": "diagonal"}))
    assert iae(plant, tuned(plant), 1000) < iae(plant, loops, 1000)


@pytest.mark.parametrize("dynamics", ["lags = [100, 10]", "lags = [100], integrating = true"])
def test_opposed_actuators_that_both_rest_closed_are_tuned_on_a_step_and_on_loads(dynamics):
    row = [f"gain = {gain}, {dynamics}, delay = 5" for gain in (0.02, -0.01)]
    plant = transfer_plant([row], u1="min = 0, max = 100", u2="min = 0, max = 100")
    trials = make_trials(plant, plant_set(plant))
    assert [trial.kind for trial in trials if not trial.small] == ["step", "load", "load"]
    assert all((trial.case.point.actuators > 5).all() for trial in trials)


@pytest.mark.parametrize(
    ("goal", "message"),
    [("max_overshoot = 5", "write 0.05"), ("max_sensitivity = 0.9", "must be above 1")],
)
def test_a_goal_in_the_wrong_unit_is_refused(goal, message):
    with pytest.raises(pidnn.InputError, match=message):
        transfer_plant(PAIR, f"[goals]\n{goal}")


def test_contradictory_goals_fail_with_the_goal_in_the_way():
    result = pidnn.tune(transfer_plant(PAIR, "[goals]\nmax_settling_time = 1"), effort=0.3)
    assert not result.controller.passed
    assert "settling time" in result.conclusion
    with pytest.raises(pidnn.CheckError, match="settling time"):
        result.controller.require_deployable()


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        ([["gain = 1, lags = [5]"] * 2] * 2, {}, "singular"),
        ([["gain = 0.1, lags = [5]"]], {"y1": "min = -5, max = 5, setpoint = 4"}, "reach"),
        ([["gain = 1, lags = [5]"]] * 2, {}, "must be exact"),
    ],
)
def test_a_plant_that_cannot_be_controlled_is_explained(rows, keys, message):
    with pytest.raises(pidnn.CheckError, match=message):
        pidnn.tune(transfer_plant(rows, **keys))


def test_the_structure_decides_which_gains_are_used():
    pi = tuned(transfer_plant(PAIR, '[structure]\ncoupling = "diagonal"\nterms = "pi"\nfilters = false'), effort=0.3)
    assert ((pi.kp != 0) == np.eye(2)).all() and ((pi.ki != 0) == np.eye(2)).all()
    assert not pi.kd.any() and not pi.law.weights.sensor_filter.any()
    masked = tuned(transfer_plant(PAIR, '[structure]\nmask.u1 = ["y1"]\nsetpoint_weights = false'), effort=0.3)
    assert ((masked.ki != 0) == [[1, 0], [1, 1]]).all()
    assert (masked.law.weights.input == [1, -1]).all()


def test_a_weight_moves_the_error_to_the_other_loop():
    plants = [transfer_plant(PAIR, f"[goals]\ncost = 'ISE'\nweights.{name} = 30") for name in ("y1", "y2")]
    first, second = (respond(plant, tuned(plant, effort=0.5), 300, step=[1, 1], load=1)[0] ** 2 for plant in plants)
    assert first[:, 0].sum() < second[:, 0].sum() and second[:, 1].sum() < first[:, 1].sum()


def test_two_actuators_share_one_loop_and_one_actuator_holds_the_exact_sensor():
    wide = transfer_plant(PAIR[:1])
    controller = tuned(wide, effort=0.5)
    for stuck in [0, 1], [1, 0]:
        assert abs(respond(wide, controller, 5000, step=1, gain=np.array(stuck))[0][-1]) < 1e-3
    tall = transfer_plant([row[:1] for row in PAIR], '[structure]\nexact = ["y2"]')
    assert abs(respond(tall, tuned(tall, effort=0.5), 600, step=[0, 0.3])[0][-1, 1]) < 1e-3


ROOM = """
sample_time = 1
actuators.heater = { min = 0, max = 10, nominal = 5 }
sensors.room = { min = 10, max = 30, nominal = 20 }
disturbances.outside = { min = -10, max = 20, nominal = 5, measured = true }
model.transfer.room.heater = { gain = 2, lags = [30], delay = 6 }
model.transfer.room.outside = { gain = 0.5, lags = [30], delay = 8 }
scenarios.night = { duration = 400, score_from = 150, events = [{ at = 200, disturbance.outside = 0 }] }
"""


def test_feedforward_removes_most_of_a_measured_disturbance():
    plants = plant_from(ROOM), plant_from(ROOM + "structure.feedforward = false")
    fed, unfed = (np.abs(pidnn.simulate(p, tuned(p), "night").measurements - 20).sum() for p in plants)
    assert fed < unfed / 5


def test_an_economic_cost_moves_a_bias_to_the_users_limit():
    plant = plant_from(ROOM + """
        structure.biases.room = [15, 25]
        goals = { cost = "mean(heater)", scenarios = ["night"], limits.comfort = { of = "min(room)", min = 18 } }
    """)  # fmt: skip
    controller = tuned(plant)
    trace = pidnn.simulate(plant, controller)
    assert 18 <= trace.measurements[151:].min() < 18.05
    assert trace.outputs[150:].mean() < 5.1
    assert "is a bias" in " ".join(controller.verdict.notes)
    assert pidnn.analyze(plant, controller).controller.setpoints == controller.setpoints


@pytest.mark.parametrize("stage", ["pso-de", "polish"])
def test_an_interrupt_keeps_the_best_so_far(stage):
    costs = []

    def interrupt(progress):
        if progress.stage == stage:
            costs.append(progress.cost)
            if len(costs) == 3:
                raise KeyboardInterrupt

    result = pidnn.tune("wood-berry", on_progress=interrupt)
    assert result.interrupted
    assert result.cost == pytest.approx(costs[-1], rel=1e-9)


def test_an_overshoot_goal_also_holds_for_a_step_too_small_to_reach_a_limit():
    plant = transfer_plant([["num = [1], den = [100, 2, 1]"]], "[goals]\nmax_overshoot = 0.03", u1="min = -1, max = 3")
    controller = tuned(plant)
    assert max(-respond(plant, controller, 600, step)[0].min() / step for step in (0.01, 0.9)) <= 0.035
