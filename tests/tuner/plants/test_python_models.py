import math
import os
import subprocess
import sys

import casadi as ca
import numpy as np
import pytest

import needs
import pidnn

SIGNALS = pidnn.Signals(
    sensors=(pidnn.Sensor(name="level", min=0, max=4, nominal=1),),
    actuators=(pidnn.Actuator(name="pump", min=0.1, max=2, nominal=1),),
)
pytestmark = pytest.mark.filterwarnings("ignore:.*cannot be compiled")
X, U = ca.MX.sym("x"), ca.MX.sym("u")
Z = np.exp(1j * np.geomspace(1e-3, 3, 20))


@pytest.mark.parametrize(
    ("derivatives", "traced"),
    [
        (lambda x, u: [u[0] - np.sqrt(x[0])], True),
        (lambda x, u: np.eye(1) @ u - x**0.5, True),
        (lambda x, u: ca.vertcat(u[0] - ca.sqrt(x[0])), True),
        (ca.Function("tank", [X, U], [U - ca.sqrt(X)]), True),
        (lambda x, u: [u[0] - math.sqrt(x[0])], False),
        (lambda x, u: [u[0] - max(0.0, math.sqrt(x[0]))], False),
        (lambda x, u: [u[0] - (x[0] ** 0.5 if x[0] > 0 else 0)], False),
    ],
)
def test_a_function_is_traced_only_where_that_is_right(derivatives, traced):
    plant = pidnn.make_plant(SIGNALS, derivatives=derivatives, states=[1.2], sample_time=0.1)
    assert (plant.graph is not None) == traced
    assert plant.linearise().lags == pytest.approx([2])
    root = math.sqrt([plant.step([1.5]) for _ in range(20)][-1][0])
    assert 2 * (1 - root) - 3 * math.log((1.5 - root) / 0.5) == pytest.approx(2, abs=2e-3)  # The time to get there.


def test_a_function_that_returns_too_many_values_is_refused():
    with pytest.raises(pidnn.InputError, match="derivatives: expected 1 number"):
        pidnn.make_plant(SIGNALS, derivatives=lambda x, u: [0, 0], states=[1])


def hidden(plant):
    return pidnn.load_plant(plant.start(), signals=plant.signals, sample_time=plant.sample_time)


@pytest.mark.parametrize("name", ["wood-berry", "quadruple-tank-nmp", "coupled-3x3"])
def test_an_object_with_step_is_linearised_from_its_responses(name):
    plant = pidnn.load_plant(name)
    found, known = hidden(plant).linearise(), plant.linearise()
    assert found.response(Z) == pytest.approx(known.response(Z), abs=1e-3)
    assert found.delays.diagonal() == pytest.approx(known.delays.diagonal())
    assert found.stable


@pytest.mark.parametrize(
    ("element", "modes"),
    [("lags = [-2, 1]", (1, 0)), ("integrating = true, lags = [1]", (0, 1))],
)
def test_an_object_that_never_settles_keeps_one_copy_of_its_mode(plant_from, element, modes):
    rows = [f"y{k}.u = {{ gain = {k}, {element}, delay = 0.{k}5 }}" for k in (1, 2)]
    plant = plant_from("[model.transfer]\n" + "\n".join(rows), sensors={"y1": (-1, 1, 0), "y2": (-1, 1, 0)})
    found = hidden(plant).linearise()
    assert (found.unstable_poles, found.integrators) == modes
    assert found.response(Z) == pytest.approx(plant.linearise().response(Z), rel=1e-2, abs=1e-4)


class Tank:
    level = 3.0

    def step(self, u):
        self.level += 0.1 * (u[0] - math.sqrt(self.level))
        return self.level


@pytest.mark.parametrize("stepper", [Tank, Tank()])
def test_an_object_is_brought_to_rest_at_each_point(stepper):
    plant = pidnn.make_plant(SIGNALS, stepper=stepper, sample_time=0.1, operating_points={"high": {"level": 2.25}})
    assert plant.step([1]) == pytest.approx([1])
    assert plant.points[1].actuators == pytest.approx([1.5], abs=1e-4)


@pytest.mark.parametrize("kind", ["tf", "ss", "sampled", "nonlinear"])
def test_a_python_control_system_keeps_its_step_response(kind):
    control = needs.package("control")
    system = control.tf([-1, 2], [2, 3, 1])
    matrices = control.ss(system)
    given = {
        "tf": system,
        "ss": matrices,
        "sampled": system.sample(0.1),
        "nonlinear": control.nlsys(
            lambda t, x, u, p: matrices.A @ x + matrices.B @ u,
            lambda t, x, u, p: matrices.C @ x,
            inputs=1,
            outputs=1,
            states=2,
        ),
    }
    plant = pidnn.load_plant(given[kind], sample_time=0.1)
    wanted = control.step_response(system, np.arange(51) / 10).outputs[1:]
    assert [plant.step([1])[0] for _ in range(50)] == pytest.approx(wanted, abs=2e-3 if kind == "nonlinear" else 1e-9)
    assert plant.signals.actuators[0].guessed


OVEN = """
import math
from pythonfmu import Fmi2Causality as Kind, Fmi2Slave, Fmi2Variability, Real

class Oven(Fmi2Slave):
    def __init__(self, **options):
        super().__init__(**options)
        self.u, self.y, self.gain = 0.0, 20.0, 1.0
        self.register_variable(Real("u", causality=Kind.input))
        self.register_variable(Real("y", causality=Kind.output))
        self.register_variable(Real("gain", causality=Kind.parameter, variability=Fmi2Variability.tunable))

    def do_step(self, time, step):
        self.y += (1 - math.exp(-step / 60)) * (20 + self.gain * self.u - self.y)
        return True
"""


@pytest.mark.parametrize(("builder", "version", "real"), [("pythonfmu", 2, "Real"), ("pythonfmu3", 3, "Float64")])
def test_an_fmu_runs_only_with_consent_and_then_follows_its_equations(plant_from, tmp_path, builder, version, real):
    needs.package("fmpy"), needs.package(builder)
    source = OVEN.replace("pythonfmu", builder).replace("Fmi2", f"Fmi{version}").replace("Real", real)
    (tmp_path / "oven.py").write_text(source)
    subprocess.run([sys.executable, "-m", builder, "build", "-f", "oven.py"], cwd=tmp_path, check=True)
    with pytest.raises(pidnn.InputError, match="PIDNN_ALLOW_FMU"):
        plant_from(
            '[model]\nfmu = "Oven.fmu"\nparameters = { gain = 2 }',
            {"u": (0, 100, 10)},
            {"y": (0, 300)},
            'time_unit = "min"\nsample_time = 0.1',
        )
    # In a process of its own, as native code can take the whole test run down with it.
    script = "import pidnn; p = pidnn.load_plant('plant.toml'); print(*p.reset(), *p.step([20]), *p.linearise().lags)"
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PIDNN_ALLOW_FMU": "Oven.fmu"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert [float(word) for word in done.stdout.split()] == pytest.approx([40, 60 - 20 * math.exp(-0.1), 1], rel=1e-5)


def test_a_file_that_is_no_fmu_is_refused(plant_from, tmp_path):
    needs.package("fmpy")
    (tmp_path / "a.fmu").write_text("not a zip archive")
    with pytest.raises(pidnn.InputError, match="not a readable FMU"):
        plant_from('[model]\nfmu = "a.fmu"', allow_fmu=True)
