"""Checkpoints, workers and restarts never change what a seed gives."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

import needs
import pidnn
from pidnn_tuner.tuning.objective import Objective

SHORT = {"effort": 0.1}


@pytest.fixture(scope="module")
def plant():
    return pidnn.load_plant("wood-berry")


@pytest.fixture(scope="module")
def alone(plant):
    return [pidnn.tune(plant, seed=seed, **SHORT) for seed in range(3)]


def at(stage, count, action):
    """A progress callback that acts once, on that report of a stage."""
    seen = []

    def on_progress(now):
        seen.append(now.stage)
        if now.stage == stage and seen.count(stage) == count:
            action()

    return on_progress


def interrupt():
    raise KeyboardInterrupt


def same(first, second):
    return (first.controller.hash, first.history) == (second.controller.hash, second.history)


@pytest.mark.parametrize(("stage", "count"), [("pso-de", 1), ("polish", 6)])
def test_an_interrupted_tune_resumes_to_the_same_controller(plant, alone, tmp_path, stage, count):
    path = tmp_path / "run"
    assert pidnn.tune(plant, checkpoint=path, on_progress=at(stage, count, interrupt), **SHORT).interrupted
    assert same(pidnn.tune(plant, checkpoint=path, **SHORT), alone[0])


def test_a_resume_does_not_simulate_again(plant, tmp_path, monkeypatch):
    simulated, timed = [], Objective.timed
    monkeypatch.setattr(Objective, "timed", lambda self, x, *more: simulated.append(len(x)) or timed(self, x, *more))
    first = pidnn.tune(plant, checkpoint=tmp_path / "run", restarts=2, **SHORT)
    assert len(simulated) > 30
    simulated.clear()
    assert same(pidnn.tune(plant, checkpoint=tmp_path / "run", restarts=2, **SHORT), first)
    assert len(simulated) <= 2  # the first and last batch, to recognise the plant


def test_the_paper_preset_resumes(tmp_path):
    settings = {"preset": "paper", "checkpoint": tmp_path / "run"}
    assert pidnn.tune("coupled-3x3", on_progress=at("pso-de", 99, interrupt), **settings).interrupted
    assert same(pidnn.tune("coupled-3x3", **settings), pidnn.tune("coupled-3x3", preset="paper"))


def test_the_checkpoint_of_another_problem_is_refused_and_kept(plant, tmp_path):
    path, table = tmp_path / "run", tmp_path / "feed.csv"
    table.write_text("time,feed\n0,0\n10,0.3\n20,0.1\n30,0.1\n")
    settings = {"checkpoint": path, "disturbances": table, **SHORT}
    pidnn.tune(plant, on_progress=at("pso-de", 1, interrupt), **settings)
    content = path.read_bytes()
    stricter = plant.replace(goals=msgspec.structs.replace(plant.goals, max_sensitivity=1.3))
    for cause, other, changes in [
        ("goals", stricter, {}),
        ("seed", plant, {"seed": 1}),
        ("effort", plant, {"effort": 1}),
    ]:
        with pytest.raises(pidnn.InputError, match=f"another search: its {cause}"):
            pidnn.tune(other, **settings | changes)
    with pytest.raises(pidnn.InputError, match="its plant"):
        pidnn.tune("quadruple-tank", checkpoint=path, **SHORT)
    table.write_text(table.read_text().replace("0.3", "0.2"))
    with pytest.raises(pidnn.InputError, match="its disturbances"):
        pidnn.tune(plant, **settings)
    assert path.read_bytes() == content


def test_restarts_keep_the_best_seed_with_or_without_workers(plant, alone):
    assert len({result.cost for result in alone}) > 1
    best = min(alone, key=lambda result: (not result.passed, result.cost))
    for workers in (None, 2):
        result = pidnn.tune(plant, restarts=3, workers=workers, **SHORT)
        assert same(result, best)
        assert result.controller.passed
        assert result.controller.origin.seed == alone.index(best)
        assert result.evaluations == sum(each.evaluations for each in alone)


def test_ctrl_c_keeps_the_best_restart_so_far(plant, alone):
    result = pidnn.tune(plant, restarts=50, on_progress=at("pso-de", 4, interrupt), **SHORT)
    assert result.interrupted
    assert same(result, alone[0])


def test_processes_give_the_same_controller(plant, alone):
    assert same(pidnn.tune(plant, workers=2, **SHORT), alone[0])


def test_threads_do_not_share_an_opaque_plant():
    class Tank:
        level = 0.0

        def reset(self):
            self.level = 0.0
            return [0.0]

        def step(self, u):
            self.level += 0.2 * (u[0] - self.level)
            time.sleep(0)  # lets another thread in
            return [self.level]

    signals = pidnn.Signals(
        sensors=(pidnn.Sensor(name="level", min=-2, max=2, nominal=0, setpoint=1),),
        actuators=(pidnn.Actuator(name="pump", min=-2, max=2, nominal=0),),
    )
    tank = pidnn.make_plant(signals, stepper=Tank(), sample_time=1)
    scenarios = {"step": pidnn.Scenario(duration=20)}
    settings = {"plant": tank.replace(scenarios=scenarios), "preset": "paper", "effort": 0.01}
    with ThreadPoolExecutor(3) as threads:
        assert same(pidnn.tune(workers=threads, **settings), pidnn.tune(**settings))


def test_a_dask_cluster_gives_the_same_controller_though_a_worker_is_killed(plant, alone, tmp_path):
    distributed = needs.package("distributed")
    cache = tmp_path / "cache"
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            local_directory=tmp_path,
            env={"PIDNN_CACHE": str(cache)},
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        victim, killed = min(client.run(os.getpid).values()), []
        kill = at("polish", 3, lambda: killed.append(os.kill(victim, signal.SIGKILL)))
        result = pidnn.tune(plant, scheduler=local.scheduler_address, on_progress=kill, **SHORT)
        restarted = pidnn.tune(plant, workers=client, restarts=3, **SHORT)
    assert killed
    assert same(result, alone[0])
    assert restarted.cost == min(each.cost for each in alone if each.passed)
    assert any((cache / "builds").iterdir())  # the workers compiled for themselves
