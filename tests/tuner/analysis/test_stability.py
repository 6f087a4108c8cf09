import numpy as np
import pytest

from loops import random_loop, spectral_radius, transfer_plant
from pidnn import Controller
from pidnn_kernel.law.antiwindup import limited_sets
from pidnn_tuner.analysis.response import Loop


def loop(plant, kp, ki, kd=0.0):
    controller = Controller.from_gains(kp, ki, kd, plant.sample_time, signals=plant.signals)
    return Loop(plant.linearise(), controller.law)


def test_random_loops_and_their_limited_sets_agree_with_the_eigenvalues_of_the_whole_state_space():
    seen = set()
    for seed in range(100):
        plant, law = random_loop(np.random.default_rng(seed))
        linear = plant.linearise()
        checked = Loop(linear, law)
        for held in [(), *(limited_sets(len(law.pairing)) if linear.stable else ())]:
            stable = (checked.limited(held) if held else checked.closed).stable
            assert stable == (spectral_radius(linear, law, held) < 1), (seed, held)
            seen.add((bool(held), linear.stable, stable))
    assert len(seen) == 6


@pytest.mark.parametrize("share", [0.999, 1.001])
@pytest.mark.parametrize("loops", [1, 2])
def test_the_edge_of_stability_is_exact_with_a_dead_time_of_1000_samples(share, loops):
    # z^n (z - 1) + k is stable below k = 2 sin(pi / (4 n + 2)) (Levin and May). Twin loops double every pole.
    cells = np.where(np.eye(loops), "gain = 1, delay = 1000", "").tolist()
    ki = share * 2 * np.sin(np.pi / (4 * 999 + 2))
    assert loop(transfer_plant(cells), 0, ki * np.eye(loops)).closed.stable == (share < 1)


@pytest.mark.parametrize("ki", [1e-3, 1e-6, 1e-9])
def test_an_integrator_of_the_wrong_sign_is_unstable_however_slow(ki):
    plant = transfer_plant([["gain = 1, lags = [10], delay = 2"]])
    assert loop(plant, 1, ki).closed.stable
    assert not loop(plant, 1, -ki).closed.stable


def test_two_slow_integrators_of_the_wrong_sign_do_not_cancel():
    plant = transfer_plant([["gain = 1, lags = [10]", ""], ["", "gain = 1, lags = [10]"]])
    assert not loop(plant, np.eye(2), -1e-8 * np.eye(2)).closed.stable


@pytest.mark.parametrize("den", [[10, 0], [10, -1], [100, 0, 1], [100, 0, 0]])
def test_a_plant_that_needs_its_controller_is_unstable_without_it(den):
    plant = transfer_plant([[f"num = [1], den = {den}"]], sample_time=0.1)
    assert not loop(plant, 0, 0).closed.stable
    assert loop(plant, 3, 0.01, 30 * (len(den) - 2)).closed.stable


def test_a_narrow_resonance_far_above_crossover_is_found():
    plant = transfer_plant([["num = [1], den = [10, 1.0002, 10.00002, 1], delay = 1"]], sample_time=0.5)
    outcomes = {kp: loop(plant, kp, kp / 10) for kp in (1e-5, 1e-2)}
    for checked in outcomes.values():
        assert checked.closed.stable == (spectral_radius(checked.linear, checked.law) < 1)
    assert not outcomes[1e-2].closed.stable
