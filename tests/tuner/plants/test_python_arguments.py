"""What is made in Python gets the checks of a file, and the usual mistakes get their cure."""

import math

import numpy as np
import pytest

import needs
import pidnn

TANK = {"actuators": {"pump": {"min": 0, "max": 2}}, "sensors": {"level": {"min": 0, "max": 2, "nominal": 0.64}}}
PI = pidnn.Controller.from_gains(np.diag([0.4, -0.07]), np.diag([0.05, -0.003]), sample_time=0.1)


@pytest.fixture(scope="module")
def column():
    return pidnn.load_plant("wood-berry")


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"goals": pidnn.Goals(max_sensitivity=math.nan)}, "goals.max_sensitivity: nan"),
        ({"goals": {"max_sensitivty": 1.4}}, "Did you mean 'max_sensitivity'"),
        ({"model_error": pidnn.ModelError(gain=20)}, "model_error.gain"),
        ({"structure": pidnn.Structure(coupling="diag")}, "Did you mean 'diagonal'"),
        ({"structure": object()}, "does not belong here"),
    ],
)
def test_a_wrong_table_is_refused(column, tables, words):
    with pytest.raises(pidnn.InputError, match=words):
        column.replace(**tables)


def test_dicts_numpy_numbers_and_any_letter_case_mean_what_they_do_in_a_file(column):
    plant = column.replace(goals={"max_sensitivity": np.float32(1.5)}, structure=pidnn.Structure(terms="PI"))
    assert (plant.goals, plant.structure) == (pidnn.Goals(max_sensitivity=1.5), pidnn.Structure(terms="pi"))
    trace = pidnn.simulate(plant, PI, {"duration": 1, "events": [{"setpoint": {"top": np.int64(1)}}]})
    assert trace.setpoints[-1].tolist() == [1, 0]
    assert repr(trace).startswith("<Trace of 10 samples")
    assert pidnn.plot_trace(trace)._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda plant: pidnn.simulate(plant, pidnn.analyze(plant)), "Pass its .controller"),
        (lambda plant: pidnn.simulate(plant, PI, seed=None), "seed"),
        (lambda plant: pidnn.simulate(plant, PI, disturbances=np.zeros(3)), "expected a file name"),
        (lambda plant: pidnn.simulate(plant, PI, {"duration": 9, "events": [{"load": {"steam": np.nan}}]}), "nan"),
        (lambda plant: pidnn.write_report(plant, PI, "report.html"), "expected a file name"),
        (lambda plant: pidnn.plot_trace("trace.csv"), "pidnn.simulate"),
        (lambda plant: pidnn.Controller("column.json"), "Controller.load"),
        (lambda plant: pidnn.make_plant(TANK, derivatives=lambda t, x: -x, states=[1]), "without the time"),
        (lambda plant: pidnn.make_plant(TANK, derivatives=lambda t, x, u: u - x, states=[1]), "without the time"),
        (lambda plant: pidnn.make_plant(TANK, stepper="tank.py", sample_time=1), "an object with step"),
        (lambda plant: pidnn.make_plant(TANK | {"goals": {}}, stepper=plant, sample_time=1), "unknown key 'goals'"),
    ],
)
def test_a_wrong_argument_is_named(column, call, words):
    with pytest.raises(pidnn.InputError, match=words):
        call(column)


def test_a_tank_in_python_finds_its_nominal_input_and_can_run_empty():
    plant = pidnn.make_plant(TANK, derivatives=lambda x, u: u - np.sqrt(x), states=[1], sample_time=0.1)
    assert plant.graph and plant.signals.actuators[0].nominal == pytest.approx(0.8)
    wanted = np.maximum(0.8 - np.arange(1, 31) / 20, 0) ** 2
    assert [plant.step([0])[0] for _ in wanted] == pytest.approx(wanted, abs=2e-3)


def test_a_function_that_stays_in_python_says_so():
    with pytest.warns(UserWarning, match="in place of `math`"):
        pidnn.make_plant(TANK, derivatives=lambda x, u: [u[0] - math.sqrt(x[0])], states=[1])


def test_a_python_control_system_takes_exact_dead_times():
    control = needs.package("control")
    delays, gains = np.array([[0.25, 1], [2, 0]]), np.array([[1, 2], [3, -4]])
    system = control.tf(gains[..., None].tolist(), [[[2, 1]] * 2] * 2)
    plant = pidnn.load_plant(system, delays=delays, sample_time=0.1)
    for time in np.arange(1, 40) / 10:
        assert plant.step([1, 1]) == pytest.approx((-gains * np.expm1(-np.maximum(time - delays, 0) / 2)).sum(1))
    with pytest.raises(pidnn.InputError, match="one for each input"):
        pidnn.load_plant(control.ss(-np.eye(2), np.eye(2), gains, 0), delays=delays)


def test_signals_in_another_order_than_the_systems_are_refused(column):
    system = needs.package("control").ss(-np.eye(2), np.eye(2, 3), np.eye(2), 0, outputs=["bottom", "top"])
    with pytest.raises(pidnn.InputError, match="the order bottom, top"):
        pidnn.load_plant(system, signals=column.signals)


def test_a_system_that_changes_with_time_is_refused():
    control = needs.package("control")
    fouling = control.nlsys(lambda t, x, u, p: u - x * (1 + t / 1000), None, states=1, inputs=1, outputs=1)
    with pytest.raises(pidnn.InputError, match="depends on the time"):
        pidnn.load_plant(fouling)
