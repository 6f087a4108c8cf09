import pickle

import casadi as ca
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import pidnn
from pidnn_tuner.plants.expressions import parse

TANK = '[model.parameters]\nk = 1\n[model.states]\ny = 1.3\n[model.derivatives]\ny = "u - k*sqrt(y)"\n'


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-2^2", -4), ("2^3^2", 512), ("2**-1*4", 2), ("1 - 2 - 3", -4), ("12/2/3", 2), ("2*lambda^2 + 1", 19),
        ("where(1 < 2 and 3 >= 4, 5, 6)", 6), ("clip(`flow rate`, 0, 4)", 4), ("top.setpoint", 7),
        ("max(1, 5, 2) \u2212 1e-1", 4.9), ("1" + "+1" * 5000, 5001), ("cos(pi)", -1),
    ],
    ids=lambda value: str(value)[:20],
)  # fmt: skip
def test_formulas_read_as_in_mathematics(text, value):
    names = {"lambda": ca.SX(3), "flow rate": ca.SX(5), "top.setpoint": ca.SX(7)}
    assert float(parse(text, names, "here")) == pytest.approx(value)


@pytest.mark.parametrize(
    "text", ["", "2 x", "(1", "1,5", "0 < 1 < 2", "exp(1, 2)", "__import__('os')", "x[0]", "1e999", "(" * 500],
    ids=lambda text: text[:20],
)  # fmt: skip
def test_a_wrong_formula_is_refused_with_its_place(text):
    with pytest.raises(pidnn.InputError, match=r"^here: "):
        parse(text, {"x": ca.SX(1)}, "here")


def test_the_quadruple_tank_follows_an_accurate_solver():
    def rates(_, h, v):
        q = np.array([0.071, 0.057, 0.071, 0.057]) * np.sqrt(2 * 981 * h)
        pumped = np.array([0.7 * 3.33 * v[0] + q[2], 0.6 * 3.35 * v[1] + q[3], 0.4 * 3.35 * v[1], 0.3 * 3.33 * v[0]])
        return (pumped - q) / [28, 32, 28, 32]

    plant = pickle.loads(pickle.dumps(pidnn.load_plant("quadruple-tank")))
    assert rates(0, plant.points[0].state, [3, 3]) == pytest.approx(0, abs=1e-12)
    wanted = solve_ivp(
        rates, (0, 200), plant.points[0].state, t_eval=range(1, 201), args=([4.5, 1],), rtol=1e-11, atol=1e-12
    )
    assert np.array([plant.step([4.5, 1]) for _ in range(200)]) == pytest.approx(wanted.y[:2].T / 2, abs=1e-5)


def test_a_tank_that_runs_empty_fills_again():
    plant = pidnn.load_plant("quadruple-tank")
    assert [plant.step([0, 0]) for _ in range(400)][-1] == pytest.approx([0, 0], abs=1e-3)
    assert [plant.step([3, 3]) for _ in range(2000)][-1] == pytest.approx(plant.reset())


def test_delays_in_equations_match_the_exact_transfer_function(plant_from):
    inputs = {"a": (-1, 1, 0), "b": (-1, 1, 0)}
    exact = plant_from(
        "[model.transfer]\ny.a = { gain = 1, lags = [2], delay = 0.23 }\ny.b = { gain = -1, lags = [2], delay = 0.07 }",
        inputs,
    )
    plant = plant_from(
        '[model.parameters]\nwait = 0.23\n[model.states]\ny = 0\n[model.equations]\nnet = "late - delay(b, 0.07)"\n'
        'late = "delay(a, wait)"\n[model.derivatives]\ny = "(net - y)/2"',
        inputs,
    )
    for u in np.random.default_rng(0).uniform(-1, 1, (60, 2)):
        assert plant.step(u) == pytest.approx(exact.step(u), abs=5e-5)
    assert plant.linearise().response(np.array([1j])) == pytest.approx(exact.linearise().response(np.array([1j])))


@pytest.mark.parametrize("speed", [30, 1e3, 1e8])
def test_a_stiff_model_is_still_right(plant_from, speed):
    plant = plant_from(f'[model.states]\nx = 0\ny = 0\n[model.derivatives]\nx = "{speed}*(u - x - x^3)"\ny = "x - y"')
    wanted = solve_ivp(
        lambda _, s: [speed * (1 - s[0] - s[0] ** 3), s[0] - s[1]],
        (0, 3),
        [0, 0],
        "Radau",
        np.arange(1, 31) / 10,
        rtol=1e-9,
        atol=1e-11,
    )
    assert [plant.step([1])[0] for _ in range(30)] == pytest.approx(wanted.y[1], abs=1e-3)
    assert plant.graph.substeps < 200


def test_a_model_that_is_stiff_only_away_from_rest_is_still_right(plant_from):
    plant = plant_from('[model.states]\ny = 0\n[model.derivatives]\ny = "(1 + 200*u^2)*(u - y)"')
    assert [plant.step([1])[0] for _ in range(3)] == pytest.approx([1, 1, 1], abs=1e-3)


def test_a_model_that_no_method_can_follow_is_refused(plant_from):
    with pytest.raises(pidnn.InputError, match="too stiff"):
        plant_from('[model.states]\ny = 0\nv = 0\n[model.derivatives]\ny = "v"\nv = "1e10*(0.1*u - y) - v"')


@pytest.mark.parametrize(
    ("pump", "level", "expected"),
    [
        ((0, 3, 2), (0, 9), (2, 4)),
        ((0, 3), (0, 9, 4), (2, 4)),
        ((0, 3, 2), (0, 9, 4.1), (2, 4)),
        ((0, 3), (0, 9), (1.5, 2.25)),
    ],
)
def test_trim_finds_the_nominal_values(plant_from, pump, level, expected):
    signals = plant_from(TANK, {"u": pump}, {"y": level}).signals
    assert (signals.actuators[0].nominal, signals.sensors[0].nominal) == pytest.approx(expected)


def test_a_nominal_far_from_the_rest_point_is_refused(plant_from):
    with pytest.raises(pidnn.InputError, match=r"sensors.y is given as 8, but the model rests with it at 4"):
        plant_from(TANK, {"u": (0, 3, 2)}, {"y": (0, 9, 8)})


def test_other_parameters_and_inputs_have_their_own_rest(plant_from):
    plant = plant_from(TANK, {"u": (0, 3, 2)}, {"y": (0, 9)})
    assert plant.start(parameters={"k": 2}).step([2]) == pytest.approx([1])
    assert plant.steady_state([0.1]) == pytest.approx([0.01])
    assert plant.linearise(parameters={"k": 2}).lags == pytest.approx([1])
    assert plant.rest_at([2.25]).actuators == pytest.approx([1.5])


def test_an_integrator_rests_at_the_declared_level_with_its_flows_balanced(plant_from):
    plant = plant_from(
        '[model.states]\ny = 1\n[model.derivatives]\ny = "u - 1/3"', {"u": (0, 1, 0.33)}, {"y": (0, 9, 5)}
    )
    assert (*plant.reset(), *plant.points[0].actuators) == pytest.approx((5, 1 / 3))
    assert plant.linearise().integrators == 1


def test_an_unstable_rest_point_is_kept(plant_from):
    plant = plant_from('[model.states]\ny = 0.1\n[model.derivatives]\ny = "y - y^3 + u"', sensors={"y": (-2, 2)})
    assert (plant.reset()[0], plant.linearise().unstable_poles) == (pytest.approx(0), 1)


def test_a_reactor_is_not_trimmed_to_washout(plant_from):
    text = (
        '[model.states]\ny = 9\nx = 0.1\n[model.derivatives]\nx = "(y/(1 + y) - u)*x"\ny = "u*(10 - y) - y/(1 + y)*x"'
    )
    assert plant_from(text, {"u": (0.1, 0.8, 0.5)}, {"y": (0, 11)}).points[0].state == pytest.approx([1, 9])


def test_a_model_without_rest_says_so(plant_from):
    with pytest.raises(pidnn.InputError, match="no rest point"):
        plant_from('[model.states]\ny = 0\n[model.derivatives]\ny = "2 + u^2 + y^2"')


def test_noise_inputs_are_off_unless_seeded(plant_from):
    plant = plant_from(
        '[model]\nnoise = ["w"]\n[model.states]\ny = 0\n[model.next]\ny = "u + 0.1*w"\n[model.outputs]\npower = "u^2"'
    )
    assert (*plant.step([0.5]), *plant.outputs, *plant.output_names) == (0.5, 0.25, "power")
    noisy = plant.start(noise_seed=1)
    assert np.std([noisy.step([0]) for _ in range(2000)]) == pytest.approx(0.1, rel=0.1)


def test_a_conserved_mass_is_no_integrator(plant_from):
    text = '[model.states]\nx = 0.5\ny = 0.5\n[model.derivatives]\nx = "y - u*x"\ny = "u*x - y"'
    diagnosis = pidnn.analyze(plant_from(text, {"u": (0, 2, 1)}, {"y": (0, 1)})).diagnosis
    # At rest y = u / (1 + u).
    assert diagnosis.passed and not diagnosis.integrators
    assert diagnosis.gains[0, 0] == pytest.approx(0.25)


def test_one_letter_is_not_taken_for_its_other_case(plant_from):
    with pytest.raises(pidnn.InputError, match="unknown name 't'"):
        plant_from('[model.states]\nT = 0\n[model.derivatives]\nT = "u - T + 0.1*sin(t)"', sensors={"T": (-1, 1, 0)})
