"""The search's view of the frequency goals, against the verdict's and against eigenvalues."""

import numpy as np
import pytest

import pidnn
from loops import spectral_radius, transfer_plant
from pidnn_tuner.analysis.loop import check_loop
from pidnn_tuner.analysis.plant_set import plant_set
from pidnn_tuner.tuning.margins import Margins


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (3, 3), (2, 3), (3, 2)])
def test_stability_and_the_worst_peak_agree_with_the_exact_checks(shape):
    rng = np.random.default_rng(1)
    gains = np.eye(*shape) + rng.uniform(-0.3, 0.3, shape)
    rows = [[f"gain = {g}, lags = [{rng.uniform(5, 20)}], delay = {rng.uniform(0, 3)}" for g in row] for row in gains]
    plant = transfer_plant(rows, "[model_error]\ngain = 0\ndelay = 0")
    cases = plant_set(plant)
    margins, outcomes = Margins(plant, cases), set()
    for size in 0.5, 1.5, 100, -0.5:
        kp = size * np.eye(*shape).T
        law = pidnn.Controller.from_gains(kp, kp / 10, kp / 2, derivative_filter=1, signals=plant.signals).law
        unstable, table = margins.table(law.table()[None])
        stable = spectral_radius(cases[0].linear, law) < 1 + 1e-9
        assert (unstable[0] == 0) == stable
        outcomes.add(stable)
        if stable:
            peaks = {peak.kind: peak.value for peak in check_loop(plant, law, cases).peaks}
            limits = [margins.goals.sensitivity, margins.goals.complementary, margins.goals.noise_gain]
            ours = limits * np.exp(table[0, :, :3].max(0) * [2 * np.log(1.6), 2 * np.log(1.6), 1])
            np.testing.assert_allclose(ours, [peaks["S"], peaks["T"], peaks["KS"]], rtol=0.015)
    assert outcomes == {True, False}
