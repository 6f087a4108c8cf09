"""Each optimizer, through the driver and against its equations."""

import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare, kstest

import needs
from pidnn_tuner.optimizers.arguments import make_optimizer
from pidnn_tuner.optimizers.driver import METHODS, search
from pidnn_tuner.optimizers.methods.de import donors


@pytest.fixture(params=METHODS)
def method(request):
    if request.param == "cma-es":
        needs.package("cma")
    return request.param


def bowl(centre):
    return lambda x: ((x - centre) ** 2).sum(axis=1)


def build(method, dimensions, population, initial=None, **options):
    box = np.full(dimensions, 1000.0)
    return make_optimizer(method, -box, box, population, 100, initial, 0, options)


@pytest.mark.parametrize("centre", [[1.7], [1.9, -1.9], [1.7] * 5, [2, -2, 0.3]])
def test_finds_a_minimum_near_or_on_a_wall(method, centre):
    box = np.full(len(centre), 2)
    result = search(bowl(centre), -box, box, method=method, target=1e-7)
    assert result.x == pytest.approx(centre, abs=1e-3)


def test_stays_in_bounds_and_counts_every_evaluation(method):
    seen = []

    def evaluate(x):
        seen.append(x)
        return bowl(9)(x)

    result = search(evaluate, [-1, 3, 0], [1, 3, 1e-3], method=method, population=7, max_evaluations=200)
    points = np.concatenate(seen)
    assert len(points) == result.evaluations == 200
    assert np.all((points >= [-1, 3, 0]) & (points <= [1, 3, 1e-3]))
    assert result.history == [(n, bowl(9)(points[:n]).min()) for n in [*range(7, 200, 7), 200]]


def test_the_seed_alone_decides_the_result(method, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runs = [search(bowl(0.1), [-1] * 3, [1] * 3, method=method, seed=s, generations=9) for s in (1, 1, 2)]
    assert runs[0].history == runs[1].history != runs[2].history
    assert not list(tmp_path.iterdir())
    assert capsys.readouterr() == ("", "")


def test_a_starting_point_is_never_lost(method):
    needle = np.array([0.123, -0.7])
    result = search(
        lambda x: 1.0 * (x != needle).any(axis=1), [-1, -1], [1, 1], method=method, initial=needle, generations=60
    )
    assert result.cost == 0


def test_a_region_of_nan_and_infinity_is_avoided(method):
    def evaluate(x):
        return np.select([x[:, 0] < 0, x[:, 1] < 0], [np.nan, np.inf], bowl(0.5)(x))

    assert search(evaluate, [-1, -1], [1, 1], method=method, target=1e-7).stop == "target"


def test_cma_es_is_repeatable_in_many_dimensions():
    needs.package("cma")
    a, b = (search(bowl(0.1), [-1] * 600, [1] * 600, method="cma-es", population=4, generations=5) for _ in "ab")
    assert a.history == b.history


def test_donors_are_distinct_and_uniform():
    rng = np.random.default_rng(0)
    draws = Counter((i, *three) for _ in range(2000) for i, three in enumerate(donors(5, rng).T))
    assert all(len(set(draw)) == 4 for draw in draws)
    assert len(draws) == 5 * 4 * 3 * 2
    assert chisquare(list(draws.values())).pvalue > 0.001


def test_de_without_recombination_still_changes_one_coordinate():
    de = build("de", 6, 20, np.random.default_rng(0).random((20, 6)), recombination=0)
    parents = de.ask().copy()
    de.tell(np.zeros(20))
    assert np.all((de.ask() != parents).sum(axis=1) == 1)


def test_pso_first_moves_by_chi_c2_r2_towards_the_best():
    pso = build("pso", 2000, 4, np.outer([1, 0, 0, 0], np.ones(2000)))
    pso.ask()
    pso.tell(np.arange(4.0))
    assert kstest(pso.ask()[1:].ravel(), "uniform", (0, 0.72984 * 2.05)).pvalue > 0.001


def test_qpso_jumps_follow_a_laplace_law():
    qpso = build("qpso", 2000, 4, np.zeros((4, 2000)), alpha_start=0.7, alpha_end=0.7)
    qpso.tell(np.zeros(4))
    qpso.candidates = np.full((4, 2000), 3.0)
    assert kstest(qpso.ask().ravel(), "laplace", (0, 0.7 * 3)).pvalue > 0.001


def test_pso_de_leaves_pso_only_after_more_than_ten_stagnant_generations():
    pso, hybrid = build("pso", 3, 8), build("pso-de", 3, 8)
    same = []
    for generation in range(13):
        same.append(np.array_equal(pso.ask(), hybrid.ask()))
        pso.tell(np.arange(8.0) + 10 * generation)
        hybrid.tell(np.arange(8.0) + 10 * generation)
    assert same == [True] * 12 + [False]


def test_evomlpnn_has_the_152_weights_of_the_papers_example():
    assert build("evomlpnn", 30, 10).swarm.ask().shape == (10, 152)


def test_the_driver_imports_neither_scipy_nor_cma():
    code = "import sys, pidnn_tuner.optimizers.executors; print({'scipy', 'cma', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_ctrl_c_keeps_the_best_so_far():
    def interrupt(progress):
        if progress.generation == 4:
            raise KeyboardInterrupt

    result = search(bowl(0), [-1], [1], on_generation=interrupt)
    assert result.interrupted
    assert result.history == search(bowl(0), [-1], [1], generations=4).history


def test_evomlpnn_settles_in_one_of_many_equal_minima():
    def egg_box(x):
        return 200 * (np.sin(x) ** 2).sum(axis=1)

    for seed in range(10):
        result = search(egg_box, [-10, -10], [10, 10], method="evomlpnn", seed=seed, population=100, target=1e-6)
        assert result.stop == "target"


def test_evomlpnn_leaves_no_weights_on_the_plateau_beyond_the_box():
    def outputs(pull_back):
        optimizer = make_optimizer("evomlpnn", [0] * 20, [1] * 20, 30, 10, None, 0, {"pull_back": pull_back})
        optimizer.ask()
        first, biases, second, offsets = np.split(optimizer.swarm.candidates, [40, 42, 82], axis=1)
        hidden = np.tanh(first.reshape(30, 2, 20) @ (0.2 + 0.6 * optimizer.best) + biases)
        return (hidden[..., None] * second.reshape(30, 2, 20)).sum(1) + offsets

    assert np.ptp(outputs(0)) > 0.8
    assert outputs(1) == pytest.approx(np.clip(outputs(0), 0.2, 0.8), abs=1e-12)
