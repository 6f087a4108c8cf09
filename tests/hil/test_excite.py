import json
from contextlib import contextmanager

import numpy as np
import pytest

import needs
import pidnn
from pidnn_hil.excitation.plan import make_plan

FAST = {"arm": True, "hold": 2}


@pytest.fixture
def bench(tanks, tanks_file, tmp_path, no_waiting):
    """A device, and a plant file that knows only its signals."""
    (tmp_path / "signals.toml").write_text(tanks_file.read_text().partition("[model")[0])

    @contextmanager
    def start(faults=""):
        (tmp_path / "faults.toml").write_text(f"duration = 1000\nfaults = [{faults}]")
        with pidnn.serve(
            tanks, "modbus-tcp://127.0.0.1:0", lock_step=True, scenario=tmp_path / "faults.toml"
        ) as device:
            device.save_link(link := tmp_path / "link.toml")
            link.write_text("timeout = 10\n" + link.read_text())
            yield (
                device,
                lambda **options: pidnn.excite(tmp_path / "signals.toml", link, tmp_path / "log.csv", **options),
            )

    return start


def columns(tmp_path):
    return np.genfromtxt(tmp_path / "log.csv", delimiter=",", names=True)


@pytest.mark.parametrize("count", [1, 2, 3, 6])
def test_prbs_inputs_are_balanced_and_uncorrelated_at_every_nearby_lag(count):
    pattern = make_plan("prbs", [True] * count, None, None, 30).pattern[1:]
    for lag in range(12):
        products = pattern.T @ np.roll(pattern, lag, axis=0) / len(pattern)
        np.testing.assert_allclose(products, np.eye(count) * (lag == 0), atol=0.04)


def test_a_step_test_moves_one_actuator_at_a_time():
    plan = make_plan("step", [True, False, True], 700, None, 300)
    assert plan.hold == 100
    assert plan.pattern.T.tolist() == [[0, 1, -1, 0, 0, 0, 0], [0] * 7, [0, 0, 0, 0, 1, -1, 0]]


def test_unarmed_it_shows_the_plan_and_writes_nothing(bench, tmp_path):
    with bench() as (device, _):
        options = ["--link", "link.toml", "-o", "log.csv", "--amplitude", "PUMP=5", "--limit", "heat=30:50", "--json"]
        done = needs.cli("excite", "signals.toml", *options, cwd=tmp_path)
        assert device.process.last_beat is None
    plan = json.loads(done.stdout)
    assert (done.returncode, plan["levels"], plan["limits"]["heat"]) == (0, {"pump": [0, 9], "valve": [4, 6]}, [30, 50])
    assert not (tmp_path / "log.csv").exists()


def test_it_keeps_to_the_amplitudes_and_the_rate_and_ends_safe(bench, tmp_path):
    with bench() as (device, excite):
        result = excite(amplitudes={"pump": 1.5, "valve": 0.5}, around={"valve": 6}, duration=200, **FAST)
        assert device.state.outputs == {"pump": 0, "valve": 1}
    log = columns(tmp_path)
    assert (result.exit_status, len(log)) == (0, result.tally.ticks)
    assert (log["pump"].min(), log["pump"].max()) == (2.5, 5.5)
    assert np.abs(np.diff(log["pump"])).max() == 1
    assert set(log["valve"][1:]) <= {5.5, 6, 6.5}


def test_a_sensor_past_its_limit_aborts_in_that_very_tick(bench, tmp_path):
    with bench() as (device, excite):
        result = excite(kind="step", amplitudes={"valve": 4}, limits={"heat": (20, 45)}, **FAST | {"hold": 40})
        assert device.state.outputs == {"pump": 0, "valve": 1}
    log = columns(tmp_path)
    assert (result.exit_status, result.aborted.split()[0]) == (1, "heat")
    assert np.flatnonzero(log["heat"] > 45).tolist() == [len(log) - 1]
    assert log["valve"][-1] == 1


def test_a_sensor_that_cannot_be_watched_aborts(bench):
    with bench('{ kind = "dead", signal = "heat", at = 5 }') as (device, excite):
        assert excite(**FAST).aborted == "heat gives no reading"
        assert device.state.outputs == {"pump": 0, "valve": 1}
        assert device.state.time < 9


def test_a_lost_link_is_a_link_fault(bench, monkeypatch):
    monkeypatch.setattr("pidnn_runtime.loop.loop.Loop.shutdown_time", 0.01)
    with bench('{ kind = "dropped_link", at = 5 }') as (_, excite):
        result = excite(**FAST)
    assert result.exit_status == 3
    assert "NOT confirmed" in result.conclusion


def test_a_plant_that_is_already_past_a_limit_is_not_touched(bench):
    with bench() as (device, excite):
        assert "nothing was written" in excite(limits={"level": (9, 12)}, **FAST).aborted
        assert device.process.last_beat is None


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"amplitudes": {"pmp": 1}}, "Did you mean 'pump'"),
        ({"amplitudes": {"pump": -1}}, "from 0 to its span"),
        ({"amplitudes": {"pump": 0, "valve": 0}}, "nothing would move"),
        ({"around": {"pump": 11}}, "outside"),
        ({"limits": {"heat": (50, float("nan"))}}, "LOW below HIGH"),
        ({"duration": 4}, "holds"),
    ],
)
def test_a_wrong_option_is_refused_before_the_device_is_reached(bench, options, words):
    with bench() as (device, excite), pytest.raises(pidnn.InputError, match=words):
        excite(**FAST | options)
    assert device.state.requests == 0


@pytest.mark.parametrize(
    ("old", "new", "words"), [("safe = 1", "", "no safe value"), ("safe = 1", "safe = 1\nguessed = true", "guessed")]
)
def test_arming_needs_safe_values_and_confirmed_limits(bench, tmp_path, old, new, words):
    with bench() as (device, excite), pytest.raises(pidnn.PidnnError, match=words):
        path = tmp_path / "signals.toml"
        path.write_text(path.read_text().replace(old, new))
        excite(**FAST)
    assert device.state.requests == 0
