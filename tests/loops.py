"""Small plants for tests of the analysis, and an independent test of stability."""

import numpy as np

from pidnn import Controller
from pidnn_tuner.plants.file import build_plant, parse_plant


def plant_from(text):
    return build_plant(parse_plant(text, "plant.toml"), "plant.toml")


def transfer_text(rows, extra="", sample_time=1.0, **keys):
    """`rows` is [sensor][actuator] of inline tables. Signals are y1.. and u1..; `keys` replace their ranges."""
    signals = [("sensors", f"y{s + 1}") for s in range(len(rows))] + [
        ("actuators", f"u{h + 1}") for h in range(len(rows[0]))
    ]
    lines = ['name = "test"', f"sample_time = {sample_time}"]
    for kind, name in signals:
        lines.append(f"{kind}.{name} = {{ nominal = 0, {keys.get(name, 'min = -5, max = 5')} }}")
    lines.append("[model.transfer]")
    lines += [f"y{s + 1}.u{h + 1} = {{ {cell} }}" for s, row in enumerate(rows) for h, cell in enumerate(row) if cell]
    return "\n".join([*lines, extra])


def transfer_plant(rows, extra="", sample_time=1.0, **keys):
    return plant_from(transfer_text(rows, extra, sample_time, **keys))


def closed_loop_poles(linear, law, limited=()):
    """Eigenvalues of the whole loop, with a state for each sample of delay and the kernel's integrator an actuator."""
    a, b, c, d, taps = linear.state_space()
    weights, actuators, sensors = law.weights, len(law.pairing), len(c)
    depth = max(delay for _, delay in taps) + 1
    sizes = [len(a), depth * actuators, sensors, sensors, actuators]
    x, past, filtered, slope, integral = np.split(np.eye(sum(sizes)), np.cumsum(sizes)[:-1])

    def tapped(now):
        line = np.vstack([now, past])
        return np.array([line[delay * actuators + j] * (j < actuators) for j, delay in taps])

    def low_pass(last, new, lag):
        return new + (lag / (lag + law.sample_time))[:, None] * (last - new)

    y = low_pass(filtered, c @ x + d @ tapped(0 * integral), weights.sensor_filter)
    slope = low_pass(slope, y - filtered, weights.derivative_filter)
    kp, ki, kd = (weights.output[:, n].T * weights.input[:, n, 1] for n in range(3))
    integral = integral + ki @ y
    v = integral + kp @ y + kd @ slope
    u = v * ~np.isin(np.arange(actuators), limited)[:, None]
    following = [a @ x + b @ tapped(u), u, past[:-actuators], y, slope, integral + weights.tracking @ (u - v)]
    return np.linalg.eigvals(np.vstack(following))


def spectral_radius(linear, law, limited=()):
    """Without the unit eigenvalues of redundant integrators."""
    poles = closed_loop_poles(linear, law, limited)
    return np.abs(poles[np.abs(poles - 1) > 1e-9]).max()


def random_loop(rng, most=3):
    """A plant with dead times, integrators, inverse response, resonance or runaway, and gains that may suit it."""
    sensors = rng.integers(1, most + 1)
    actuators = sensors + (rng.random() < 0.2)
    gains = rng.normal(size=(sensors, actuators)) + 2 * np.eye(sensors, actuators)
    special = rng.choice(["", "", "", "integrating", "unstable", "resonant"])

    def element(s, h):
        lag, delay = 10 ** rng.uniform(0, 1.7), rng.uniform(0, 8)
        if special and s == 0:
            den = {"integrating": [10 * lag, 10, 0], "unstable": [40, -1], "resonant": [lag**2, 0.02 * lag, 1]}[special]
            return f"num = [{gains[s, h]}], den = {[float(x) for x in den]}, delay = {delay}"
        lead = f", leads = [{-lag / 3}]" if rng.random() < 0.2 else ""
        return f"gain = {gains[s, h]}, lags = [{lag}, {lag / 4}], delay = {delay}{lead}"

    plant = transfer_plant([[element(s, h) for h in range(actuators)] for s in range(sensors)])
    kp = np.linalg.pinv(gains + 0.5 * rng.normal(size=gains.shape)) * 10 ** rng.uniform(-1.3, 0.6, sensors)
    ki = kp * 10 ** rng.uniform(-3, -1, sensors) * rng.choice([1, 1, 1, 1, 1, 1, -1e-2], sensors)
    filters = {"derivative_filter": rng.uniform(0, 3), "sensor_filter": rng.uniform(0, 1)}
    return plant, Controller.from_gains(kp, ki, kp * rng.uniform(0, 2), 1.0, signals=plant.signals, **filters).law
