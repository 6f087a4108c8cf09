"""Samples per second of `pidnn.hil`, verdict included, beside the same closed loop in python-control."""

import copy

import control
import numpy as np
from table import best_time, row

import pidnn

DT = 0.1
KP, KI = np.diag([0.375, -0.075]), np.diag([0.0452, -0.00318])
GAINS, LAGS = np.array([[12.8, -18.9], [6.6, -19.4]]), np.array([[16.7, 21.0], [10.9, 14.4]])
DELAYS = np.array([[10, 30], [70, 30]])


def peer(samples):
    """Wood-Berry under two limited PI loops, as one system: python-control's `interconnect` is slower."""
    poles = np.exp(-DT / LAGS)
    weights, taps = GAINS * (1 - poles), 6 + 2 * (DELAYS - 1) + np.arange(2)

    def update(_, x, setpoints, __):
        lags = x[:4].reshape(2, 2)
        error = setpoints - lags.sum(axis=1)
        integral = x[4:6] + DT * KI @ error
        u = np.clip(KP @ error + integral, -5, 5)
        return np.concatenate([(poles * lags + weights * x[taps]).ravel(), integral, u, x[6:-2]])

    def output(_, x, *__):
        return x[:4].reshape(2, 2).sum(axis=1)

    loop = control.nlsys(update, output, states=6 + 2 * DELAYS.max(), inputs=2, outputs=2, dt=DT)
    times = np.arange(samples) * DT
    return control.input_output_response(loop, times, np.outer([1, 0], np.ones(samples))).outputs.T


def main():
    plant = pidnn.load_plant("wood-berry")
    controller = pidnn.Controller.from_gains(KP, KI, sample_time=DT, signals=plant.signals)

    def ours(samples, via="sim", first=False, **more):
        scenario = {"duration": samples * DT, "events": [{"setpoint": {"top": 1}}], **more}
        result = pidnn.hil(copy.copy(plant) if first else plant, controller, scenario, via=via)
        assert result.passed, result
        return result.trace.measurements

    np.testing.assert_allclose(ours(5000), peer(5000), atol=1e-9)
    theirs = 10_000 / best_time(lambda: peer(10_000), 3)

    def compare(what, samples, target="", repeats=3, **options):
        rate = samples / best_time(lambda: ours(samples, **options), repeats)
        row(
            f"{what}, {samples:,} samples",
            f"{rate:,.0f} a second",
            f"python-control {theirs:,.0f}",
            rate / theirs,
            target,
        )

    for samples in (5000, 100_000, 1_000_000):
        compare("`hil --via sim`", samples, "100x", repeats=7)
    compare("`hil --via sim`, the first run on a loaded plant", 5000, "100x", repeats=7, first=True)
    stuck = [{"kind": "stuck", "until": 5}]
    compare("`hil --via sim` with a fault, in the runtime's loop", 20_000, "100x", faults=stuck)
    for via in ("modbus-tcp", "modbus-rtu", "serial"):
        compare(f"`hil --via {via}`", 5000, via=via)


if __name__ == "__main__":
    main()
