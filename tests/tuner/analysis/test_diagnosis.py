import numpy as np
import pytest

import pidnn
from loops import plant_from, transfer_plant
from pidnn_tuner.analysis.diagnosis import diagnose

HUMP = """
sample_time = 0.5
actuators.valve = {{ min = 0, max = 2, nominal = 0.5 }}
sensors.yield = {{ min = 0, max = 2{setpoint} }}
model.states.x = 0.75
model.derivatives.x = "(valve * (2 - valve) - x) / 10"
model.outputs.yield = "x"
"""


def lags(gains, extra="", **keys):
    return transfer_plant([[f"gain = {gain}, lags = [10]" for gain in row] for row in gains], extra, **keys)


def failure(plant):
    (check,) = (check for check in diagnose(plant).checks if not check.passed)
    return check.detail


def test_wood_berry_has_its_published_relative_gain_and_condition_number():
    found = pidnn.analyze("wood-berry").diagnosis
    assert found.gains == pytest.approx(np.array([[12.8, -18.9], [6.6, -19.4]]))
    assert (found.relative_gains[0, 0], found.condition_number) == pytest.approx((2.009, 7.48), rel=1e-3)
    assert found.pairing == {"reflux": "top", "steam": "bottom"}
    assert found.passed and not found.notes and not len(found.zeros)


def test_the_non_minimum_phase_tank_has_its_zero_and_pairs_across():
    found = diagnose(pidnn.load_plant("quadruple-tank-nmp"))
    assert found.zeros == pytest.approx([0.013], abs=5e-4)
    assert found.pairing == {"pump1": "level2", "pump2": "level1"}


def test_a_complex_zero_is_found_behind_a_dead_time():
    plant = transfer_plant([["num = [100, -10, 1], den = [8000, 1200, 60, 1], delay = 30"]], sample_time=0.1)
    assert diagnose(plant).zeros == pytest.approx([0.05 + 0.0866j], rel=1e-3)


def test_an_integrating_plant_is_paired_near_crossover():
    plant = transfer_plant([[f"num = [{gain}], den = [50, 0], delay = 2" for gain in row] for row in ([1, 3], [2, 1])])
    found = diagnose(plant)
    assert found.passed and found.frequency > 0
    assert found.relative_gains[0] == pytest.approx([-0.2, 1.2])
    assert found.pairing == {"u1": "y2", "u2": "y1"}


def test_a_singular_plant_names_the_sensors_that_move_together():
    assert "cannot move y1 and y3 independently" in failure(lags([[1, 2, 0], [0, 1, 5], [2, 4, 0]]))


def test_a_response_that_washes_out_is_singular():
    assert "no actuator has a lasting effect on y1" in failure(transfer_plant([["num = [5, 0], den = [20, 9, 1]"]]))


def test_units_do_not_make_a_plant_singular_but_an_odd_span_is_pointed_out():
    found = diagnose(lags([[1, 0.2], [0.3, 1]], y2="min = -1e8, max = 1e8"))
    assert found.passed
    (note,) = (note for note in found.notes if "The span" in note)
    assert "The span of y2 (2e+08) looks far too wide" in note


def test_a_narrow_actuator_is_pointed_out():
    notes = diagnose(lags([[1, 0.5], [0.3, 1]], u1="min = -0.01, max = 0.01")).notes
    assert any("The span of u1 (0.02) looks far too narrow" in note for note in notes)


def test_more_sensors_than_actuators_need_the_exact_ones_named():
    assert 'exact = ["y1"]' in failure(lags([[1], [2]]))
    assert diagnose(lags([[1], [2]], '[structure]\nexact = ["y2"]')).pairing == {"u1": "y2"}


def test_a_set_point_out_of_reach_names_the_limit_in_the_way():
    assert "has it at 2.5 with u1 at its max (5)" in failure(lags([[0.5]], y1="min = -5, max = 5, setpoint = 3"))
    assert diagnose(lags([[0.5]], y1="min = -5, max = 5, setpoint = 2.4")).passed


def test_a_bias_is_exempt_from_reach():
    found = diagnose(lags([[0.5]], "[structure.biases]\ny1 = [0, 5]", y1="min = -5, max = 5, setpoint = 3"))
    assert found.passed
    assert "Biases" in found.notes[0]


def test_an_integrator_reaches_any_set_point():
    assert diagnose(transfer_plant([["num = [1e-3], den = [1, 0]"]], y1="min = -5, max = 5, setpoint = 4")).passed


def test_reach_is_judged_on_the_nonlinear_plant():
    # The linear model would reach 1.2, but the hump's top is 1.
    assert "has it at 1." in failure(plant_from(HUMP.format(setpoint=", setpoint = 1.2")))


def test_a_sign_change_is_a_note_within_the_range_and_a_failure_between_operating_points():
    found = diagnose(plant_from(HUMP.format(setpoint="")))
    assert found.passed
    assert "tighten the max of valve" in found.notes[0]
    beyond = plant_from(HUMP.format(setpoint="") + "operating_points.open.valve = 1.5")
    assert "from valve to yield changes sign between the operating points nominal and open" in failure(beyond)


@pytest.mark.parametrize(("setpoint", "passed"), [(0.95, True), (2.0, False)])
def test_an_unstable_plant_is_judged_by_the_input_that_holds_it_there(setpoint, passed):
    text = f"""
    sample_time = 0.01
    actuators.cooling = {{ min = 0.88, max = 3, nominal = 1 }}
    sensors.heat = {{ min = 0, max = 3, setpoint = {setpoint} }}
    model.states.heat = 1
    model.derivatives.heat = "heat**2 - cooling"
    """
    reach = diagnose(plant_from(text)).checks[-1]
    assert (reach.passed, "they need cooling at 4" in reach.detail) == (passed, not passed)


def test_a_spare_sensor_that_is_dragged_along_puts_no_floor_under_the_peaks():
    plant = lags([[1], [2]], '[structure]\nexact = ["y1"]')
    slow = pidnn.Controller.from_gains([[0, 0]], [[0.01, 0]])
    values = {check.name: check.value for check in pidnn.analyze(plant, slow).checks}
    assert values["peak complementary sensitivity"] == pytest.approx(1, abs=1e-4)
