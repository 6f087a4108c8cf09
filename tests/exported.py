"""Controllers that use the whole law, and long closed-loop runs of them that every export must reproduce."""

import subprocess
from dataclasses import fields, replace
from functools import cache

import numpy as np

import pidnn
from pidnn_kernel.signals import Actuator, Disturbance, Sensor, Signals
from pidnn_runtime.exports.vectors import Inputs, apply

SIZES = ((1, 1), (2, 2), (3, 2), (8, 8))
"""Sensors and actuators."""
SAMPLES = 10_000
STRICT = ("-Wall", "-Wextra", "-pedantic", "-Wconversion", "-Wshadow", "-Wdouble-promotion", "-Werror")
AWKWARD_NAMES = (
    "Level", "level", "débit */ d'eau (*", "END_VAR", "int", "level_2", "*) x // y", "温度", "1st stage", "a__b_",
    "??/", "trip", "REAL", "<&>\\", "x" * 200, "x" * 199, "{{ 1 }} #dt",
)  # fmt: skip


def run(*command, **options):
    """Run a tool that must succeed, and return what it printed."""
    result = subprocess.run(list(map(str, command)), capture_output=True, timeout=200, check=False, **options)
    assert result.returncode == 0, (result.returncode, result.stderr.decode()[-3000:], result.stdout[-1000:])
    return result.stdout


def approved(law):
    check = pidnn.Check(name="given by a test", passed=True)
    return pidnn.Controller(law, pidnn.Verdict(passed=True, hash=pidnn.Controller(law).hash, checks=(check,)))


def plant_gain(sensors, actuators):
    return np.eye(sensors, actuators) + np.random.default_rng(sensors).uniform(0.02, 0.12, (sensors, actuators))


def full_controller(sensors=2, actuators=2, precision="float32", names=None, disturbances=1, unit="°C"):
    """Every weight and filter is in use. The second actuator has no rate limit, and holds on a trip."""
    names = iter(
        names
        or [f"{k}{n}" for k, count in zip("yud", (sensors, actuators, disturbances), strict=True) for n in range(count)]
    )
    signals = Signals(
        sensors=tuple(
            Sensor(name=next(names), min=10 * s, max=10 * s + 70, nominal=10 * s + 30, unit=unit)
            for s in range(sensors)
        ),
        actuators=tuple(
            Actuator(name=next(names), min=-20, max=50, nominal=7.3, unit="%", **limits)
            for h in range(actuators)
            for limits in [{"safe": "hold"} if h == 1 else {"safe": 0.0 - 0.25 * h, "max_rate": 41.0}]
        ),
        disturbances=tuple(
            Disturbance(name=next(names), min=-1, max=2, nominal=0.1, measured=True) for _ in range(disturbances)
        ),
    )
    inverse = np.linalg.pinv(plant_gain(sensors, actuators))
    law = pidnn.Controller.from_gains(
        1.3 * inverse, 0.9 * inverse, 0.05 * inverse, 0.1, derivative_filter=0.15, sensor_filter=0.07,
        p_setpoint_weight=0.7, d_setpoint_weight=0.2, signals=signals, precision=precision,
    ).law  # fmt: skip
    feedforward = np.linspace(-0.1, -0.03, disturbances * actuators).reshape(disturbances, actuators)
    weights = replace(law.weights, feedforward=feedforward, disturbance_filter=np.full(disturbances, 0.3))
    return approved(replace(law, weights=weights))


def each_weight_changed(law, factor):
    """Copies of `law`, each with one weight or filter multiplied by `factor`."""
    for field in fields(law.weights):
        array = getattr(law.weights, field.name)
        for index in zip(*np.nonzero(array), strict=True):
            changed = array.copy()
            changed[index] *= factor
            yield replace(law, weights=replace(law.weights, **{field.name: changed}))


def corrupt(path, controller):
    """Change an integral weight in a source file by a thousandth."""
    weight = controller.law.constants()["weights"][1, 1, 1]
    source = path.read_text()
    assert source.count(str(weight)) == 1
    path.write_text(source.replace(str(weight), str(np.float32(1.001) * weight)))


@cache
def closed_loop(sensors, actuators, precision="float32", samples=SAMPLES):
    """The Python controller on a lagging plant, with saturation, changes of mode, bad samples and trips."""
    controller, gain = full_controller(sensors, actuators, precision), plant_gain(sensors, actuators)
    random = np.random.default_rng(1)
    nominal, y, load = controller.setpoints, np.zeros(sensors), 0.1
    setpoints, modes, values = nominal.tolist(), [0] * actuators, [12.5] * actuators
    controller.start(values)
    vectors, dead, dead_until = [], 0, 0
    for k, (event, noise) in enumerate(
        zip(random.random(samples), random.normal(0, 0.05, (samples, sensors)), strict=True)
    ):
        command, modes, values = "", list(modes), list(values)
        if event < 0.01:
            setpoints, load = (nominal + random.uniform(-30, 40, sensors)).tolist(), random.uniform(-1, 2)
        elif event < 0.025:
            h = random.integers(actuators)
            modes[h] = int(random.choice([0, 0, 0, 1, 2]))
            values[h] = random.uniform(-30, 60) if random.random() < 0.9 else np.nan
        elif event < 0.033:
            dead, dead_until = random.integers(2 * sensors + 1), k + random.choice([1, 1, 3, 15])
        elif event < 0.034:
            command = "trip"
        elif event > 0.9 and controller.status & pidnn.Status.TRIPPED:
            command, values = "resume", controller.outputs.tolist()
        readings = [*setpoints, *(nominal + y + noise).tolist(), load]
        if k < dead_until:
            readings[dead] = (np.nan, np.inf, -np.inf, 1e6)[k % 4]
        inputs = Inputs(readings[:sensors], readings[sensors:-1], readings[-1:], modes, values, command)
        vectors.append(apply(controller, inputs))
        y += 0.08 * (gain @ (controller.outputs - 7.3) + 3 * load - y)
    statuses = np.array([vector.status for vector in vectors])
    assert samples < SAMPLES or all((statuses & bit).any() for bit in pidnn.Status)
    return vectors


def input_table(vectors):
    """A row for each sample: set points, measurements, disturbances, values, modes, trip, resume."""
    rows = (
        [
            *i.setpoints,
            *i.measurements,
            *i.disturbances,
            *i.values,
            *i.modes,
            i.command == "trip",
            i.command == "resume",
        ]
        for i in (vector.inputs for vector in vectors)
    )
    return np.array(list(rows), dtype=np.float64)


def output_table(vectors):
    """A row for each sample: outputs, status."""
    return np.array([[*vector.outputs, vector.status] for vector in vectors])
