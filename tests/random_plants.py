"""Seeded random plants, and a stability check that shares no code with the tuner's."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, expm
from scipy.signal import tf2ss

from pidnn_kernel.law.linear import state_space


@dataclass
class RandomPlant:
    elements: dict
    """(sensor, actuator) -> gain, lags, leads, delay, integrating; in engineering units."""
    sensor_spans: np.ndarray
    actuator_spans: np.ndarray
    well_posed: bool
    """Its scaled gain has a condition number under 30."""

    def write(self, path, extra=""):
        lines = [extra]
        for table, letter, spans in (("sensors", "y", self.sensor_spans), ("actuators", "u", self.actuator_spans)):
            for k, span in enumerate(spans):
                lines.append(f"[{table}.{letter}{k}]\nmin = {-span / 2}\nmax = {span / 2}\nnominal = 0")
        lines.append("[model.transfer]")
        for (s, h), (gain, lags, leads, delay, integrating) in self.elements.items():
            keys = f"gain = {gain}, lags = {lags}, leads = {leads}, delay = {delay}"
            lines.append(f"y{s}.u{h} = {{ {keys}, integrating = {str(integrating).lower()} }}")
        path.write_text("\n".join(lines) + "\n")
        return path

    def spectral_radius(self, controller, gain=1.0, delay=1.0):
        """Of the closed loop, with every sample of dead time as a state."""
        dt, actuators = controller.sample_time, len(self.actuator_spans)
        depth = int(max(element[3] for element in self.elements.values()) * delay / dt) + 2
        blocks, rows, taps, integrators = [], [], [], []
        for (s, h), (k, lags, leads, dead, integrating) in self.elements.items():
            numerator, denominator = [k * gain], [1.0, 0.0] if integrating else [1.0]
            for lead in leads:
                numerator = np.convolve(numerator, [lead / dt, 1])
            for lag in lags:
                denominator = np.convolve(denominator, [lag / dt, 1])
            a, b, c, _ = tf2ss(np.divide(numerator, k) * (dt if integrating else 1), denominator)
            whole, part = divmod(dead * delay / dt, 1)
            joined = np.block([[a, b], [np.zeros((1, len(a) + 1))]])
            full, newer = expm(joined)[:-1], expm(joined * (1 - part))[:-1, -1]
            tap = np.zeros((len(a), depth + 1, actuators))
            tap[:, int(whole), h], tap[:, int(whole) + 1, h] = newer, full[:, -1] - newer
            blocks.append(full[:, :-1]), taps.append(tap.reshape(len(a), -1) * self.actuator_spans[h])
            rows.append(np.outer(np.arange(len(self.sensor_spans)) == s, c) * k)
            integrators += [False] * (len(a) - 1) + [integrating]
        # A sensor sees only the sum of its elements' integrators. The other sums would stay as modes at exactly 1.
        c, integrators = np.hstack(rows), np.array(integrators)
        sums = [row / np.linalg.norm(row) for row in c * integrators if row.any()]
        keep = np.vstack([np.eye(len(integrators))[~integrators], *sums])
        a, taps, c = keep @ block_diag(*blocks) @ keep.T, keep @ np.vstack(taps), c @ keep.T
        n, past = len(a), depth * actuators
        a = np.block([[a, taps[:, actuators:]], [np.zeros((past, n)), np.eye(past, k=-actuators)]])
        b = np.vstack([taps[:, :actuators], np.eye(past, actuators)]) / self.actuator_spans
        c = np.hstack([c, np.zeros((len(self.sensor_spans), past))])
        ka, kb, kc, kd = state_space(controller.law)
        kb, kd = kb[:, len(c) :], kd[:, len(c) :]
        return np.abs(np.linalg.eigvals(np.block([[a + b @ kd @ c, b @ kc], [kb @ c, ka]]))).max()


def random_plant(seed, size=None):
    """1x1 to 6x6, with dead times, integrating sensors, inverse responses, and gains from 1e-4 to 1e4."""
    rng = np.random.default_rng(seed)
    size = size or 1 + seed % 6
    time = 10 ** rng.uniform(-1, 3)
    sensor_spans, actuator_spans = 10 ** rng.uniform(-1, 3, (2, size))
    coupling = rng.uniform(0.2, 1.2) / np.sqrt(size)
    scaled = np.diag(rng.choice([-1, 1], size) * rng.uniform(0.5, 2, size)) + coupling * rng.normal(size=(size, size))
    scaled = scaled[:, rng.permutation(size)]
    elements = {}
    for s in range(size):
        integrating = bool(rng.random() < 0.12)
        for h in range(size):
            lags = (time * 10 ** rng.uniform(-0.5, 0.4) * np.array([1, rng.uniform(0.05, 0.6)])).tolist()
            inverse = rng.random() < 0.12
            gain = scaled[s, h] * sensor_spans[s] / actuator_spans[h] / (5 * time if integrating else 1)
            elements[s, h] = (
                float(gain),
                lags if inverse or rng.random() < 0.5 else lags[:1],
                [-rng.uniform(0.1, 0.6) * lags[0]] if inverse else [],
                time * rng.uniform(0.02, 1.0) * (rng.random() < 0.8),
                integrating,
            )
    return RandomPlant(elements, sensor_spans, actuator_spans, bool(np.linalg.cond(scaled) < 30))
