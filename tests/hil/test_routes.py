"""One scenario, one trace, however the plant is reached."""

import numpy as np
import pytest

import needs
import pidnn
from pidnn_hil.harness.case import Case
from pidnn_hil.harness.simulated import in_lock_step, on_engine
from pidnn_runtime.links.link_file import default_link_text

WIRES = ["modbus-tcp", "modbus-rtu", "serial"]
CALM = {
    "duration": 90,
    "events": [
        {"at": 2, "setpoint": {"level": 10}},
        {"at": 15, "load": {"valve": 1}},
        {"at": 25, "disturbance": {"draw": 0.5}},
    ],
}
STORMY = CALM | {
    "duration": 140,
    "events": [*CALM["events"], {"at": 60, "resume": True}],
    "faults": [
        {"kind": "noise", "signal": "heat", "size": 0.2, "until": 10},
        {"kind": "delay", "size": 1, "at": 4, "until": 12},
        {"kind": "stuck", "signal": "pump", "at": 5, "until": 8},
        {"kind": "dead", "signal": "level", "at": 14, "until": 15},
        {"kind": "lost_frames", "size": 0.1, "at": 16, "until": 26},
        {"kind": "corrupt_frames", "size": 0.1, "at": 27, "until": 37},
        {"kind": "late_frames", "size": 0.1, "at": 38, "until": 48},
        {"kind": "dropped_link", "at": 50, "until": 55},
    ],
    "expect": {"trip": True},
}
REACTOR = """
sample_time = 0.5
actuators.feed = { min = 0, max = 4, nominal = 1, safe = 0 }
sensors.y = { min = 0, max = 3, noise = 0.01 }
[model]
noise = ["w"]
states = { x = 1 }
derivatives = { x = "feed - x**3 + 0.05*w" }
outputs = { y = "x", square = "x*x" }
"""


def assert_same(ours, theirs, tolerance):
    assert list(ours.columns) == list(theirs.columns)
    for name, column in ours.columns.items():
        np.testing.assert_allclose(column, theirs.columns[name], rtol=0, atol=tolerance, err_msg=name)


def test_the_engine_gives_the_trace_of_the_runtime_loop(tanks, pi):
    case = Case.of(tanks, pi, CALM, 7, real=False)
    assert_same(on_engine(case).trace, in_lock_step(case, None).trace, 1e-10)
    assert np.std(on_engine(case).trace.measurements[:, 0] - on_engine(case).truth[:, 0]) == pytest.approx(
        0.002, rel=0.3
    )


def test_they_agree_on_a_disturbance_that_ramps(tanks, pi, tmp_path):
    (tmp_path / "draw.csv").write_text("time,draw\n0,0\n10,0.5\n20,0.5\n30,-0.2\n40,0\n")
    case = Case.of(tanks, pi, {"duration": 40, "disturbances": str(tmp_path / "draw.csv")}, 7, real=False)
    assert case.run.slopes.any()
    assert_same(on_engine(case).trace, in_lock_step(case, None).trace, 1e-10)


def test_they_also_agree_on_a_nonlinear_model_with_its_own_noise(tmp_path):
    (tmp_path / "reactor.toml").write_text(REACTOR)
    scenario = {"duration": 400, "events": [{"at": 1, "setpoint": {"y": 1.5}}]}
    case = Case.of(
        tmp_path / "reactor.toml", pidnn.Controller.from_gains(1, 1, sample_time=0.5), scenario, 3, real=False
    )
    assert_same(on_engine(case).trace, in_lock_step(case, None).trace, 1e-9)
    assert pidnn.hil(case.plant, case.controller, scenario).passed


@pytest.mark.parametrize("via", WIRES)
@pytest.mark.parametrize("scenario", [CALM, STORMY], ids=["calm", "stormy"])
def test_every_wire_gives_the_trace_of_the_simulation(tanks, pi, via, scenario):
    simulated, wired = pidnn.hil(tanks, pi, scenario), pidnn.hil(tanks, pi, scenario, via=via)
    assert wired.passed, wired
    assert simulated.passed, simulated
    assert wired.injected == simulated.injected
    assert_same(wired.trace, simulated.trace, 2e-5)
    assert (wired.trace.outputs != simulated.trace.outputs).any(), "float32 must have rounded something"


@pytest.mark.parametrize("via", ["modbus-tcp", "modbus-rtu"])
def test_a_users_registers_agree_to_their_resolution_and_their_url_is_not_used(tanks, pi, via, tmp_path):
    link = tmp_path / "plc.toml"
    link.write_text(f"""
        url = "modbus-rtu://{tmp_path}/no-such-port"
        unit_id = 9
        single_writes = true
        sensors.level = {{ reference = 30001, type = "int16", scale = 0.01 }}
        sensors.heat = {{ reference = 30010, type = "int32", scale = 0.001, order = "CDAB" }}
        disturbances.draw = {{ table = "holding", address = 7, type = "float64", order = "DCBA" }}
        actuators.pump = {{ address = 0, type = "uint16", scale = 0.01 }}
        actuators.valve = {{ address = 1, type = "int16", scale = 0.01, offset = 5 }}
        heartbeat = {{ table = "coil", address = 0 }}
    """)
    wired, simulated = pidnn.hil(tanks, pi, CALM, via=via, link=link), pidnn.hil(tanks, pi, CALM)
    assert wired.passed, wired
    assert_same(wired.trace, simulated.trace, 0.04)
    np.testing.assert_allclose(wired.trace.measurements[:, 0], wired.trace.measurements[:, 0].round(2), atol=1e-12)


def test_the_firmware_on_an_emulated_chip_gives_the_same_trace(tanks, pi):
    needs.tool("arm-none-eabi-gcc")
    needs.tool("qemu-system-arm")
    chip = pidnn.hil(tanks, pi, STORMY, via="cortex-m4")
    assert chip.passed, chip
    assert_same(chip.trace, pidnn.hil(tanks, pi, STORMY).trace, 2e-4)


def test_the_seed_decides_the_noise_and_the_faults(tanks, pi):
    first, again, other = (pidnn.hil(tanks, pi, STORMY, seed=seed).trace for seed in (1, 1, 2))
    assert_same(first, again, 0)
    assert (first.extras["pidnn.link_fault"] != other.extras["pidnn.link_fault"]).any()


def test_a_plant_that_is_a_python_object_runs_on_every_route():
    class Tank:
        level = 1.0

        def step(self, u):
            self.level += 0.2 * (u[0] - self.level)
            return [self.level]

    signals = pidnn.Signals(
        sensors=(pidnn.Sensor(name="level", min=0, max=4, nominal=1, noise=0.001),),
        actuators=(pidnn.Actuator(name="pump", min=0, max=4, nominal=1),),
    )
    plant, pi = pidnn.make_plant(signals, stepper=Tank, sample_time=1), pidnn.Controller.from_gains(1, 0.2)
    wired = pidnn.hil(plant, pi, via="modbus-tcp")
    assert wired.passed, wired
    assert_same(wired.trace, pidnn.hil(plant, pi).trace, 1e-5)


def test_the_register_of_a_disturbance_that_is_not_measured_is_left_alone(tmp_path):
    pi = pidnn.Controller.from_gains(np.diag([0.375, -0.075]), np.diag([0.0452, -0.00318]), sample_time=0.1)
    text = default_link_text(pidnn.load_plant("wood-berry").signals, "modbus-tcp://127.0.0.1:0")
    link = tmp_path / "plc.toml"
    link.write_text(text + '[disturbances.feed]\nreference = 30010\ntype = "float32"\n')
    assert pidnn.hil("wood-berry", pi, {"duration": 2}, via="modbus-tcp", link=link).passed
