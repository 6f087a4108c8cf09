import pytest

import pidnn

TANKS = """
name = "tanks"
sample_time = 0.5

[actuators.pump]
min = 0
max = 10
nominal = 4
safe = 0
max_rate = 2

[actuators.valve]
min = 0
max = 10
nominal = 5
safe = 1

[sensors.level]
min = 0
max = 20
nominal = 8
noise = 0.002

[sensors.heat]
min = 0
max = 100
nominal = 40

[disturbances.draw]
min = -1
max = 1
nominal = 0
measured = true
noise = 0.001

[model.transfer]
level.pump = { gain = 2, lags = [5], delay = 1 }
level.draw = { gain = -1, lags = [5] }
heat.pump = { gain = -1, lags = [6] }
heat.valve = { gain = 5, lags = [4], delay = 0.5 }
"""


@pytest.fixture
def no_waiting(monkeypatch):
    """Every tick runs, at once, so a plant in lock step sees the same test on any machine."""
    monkeypatch.setattr("pidnn_runtime.loop.clock.WallClock.wait", lambda _, tick: tick)


@pytest.fixture(scope="session")
def tanks_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("plant") / "tanks.toml"
    path.write_text(TANKS)
    return path


@pytest.fixture(scope="session")
def tanks(tanks_file):
    return pidnn.load_plant(tanks_file)


@pytest.fixture(scope="session")
def pi(tanks):
    """A sound controller without a verdict."""
    return pidnn.Controller.from_gains(
        [[0.5, 0], [0, 0.2]], [[0.1, 0], [0, 0.05]], sample_time=0.5, signals=tanks.signals
    )


@pytest.fixture(scope="session")
def checked(tanks, pi):
    from pidnn_tuner.scoring.judge import judge

    controller = judge(tanks, pi).controller
    assert controller.passed, controller.verdict.failures
    return controller
