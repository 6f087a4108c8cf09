"""Each check fails for its own reason, and each fault does what it says."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
from msgspec.structs import replace

import needs
import pidnn
from pidnn_hil.harness import routes
from pidnn_runtime.loop.loop import Loop
from pidnn_tuner.brief.goals import Goals

STEP = {"duration": 80, "noise": False, "events": [{"at": 2, "setpoint": {"level": 10}}]}


def failed(result):
    return {check.name for check in result.failures}


def gains(kp, ki, signals=None):
    return pidnn.Controller.from_gains(np.diag(kp), np.diag(ki), sample_time=0.5, signals=signals)


def with_pump(signals, **changes):
    return replace(signals, actuators=(replace(signals.actuators[0], **changes), signals.actuators[1]))


def faulty(tanks, pi, expect=None, **fault):
    return pidnn.hil(tanks, pi, STEP | {"faults": [fault], "expect": expect or {}})


def test_a_sound_controller_passes_the_tour(tanks, pi):
    result = pidnn.hil(tanks, pi)
    assert result.passed
    assert len(np.unique(result.trace.setpoints, axis=0)) == 3


def test_offset_fails_the_tour_although_it_ends_at_rest(tanks):
    result = pidnn.hil(tanks, gains([0.5, 0.2], [0, 0]))
    assert failed(result) == {"error when settled"}
    assert not result


def test_a_slow_loop_fails_unless_the_band_allows_it(tanks):
    slow = gains([0.1, 0.2], [0.01, 0.05])
    assert failed(pidnn.hil(tanks, slow, STEP)) == {"error when settled"}
    assert pidnn.hil(tanks, slow, STEP | {"expect": {"band": {"level": 1}}}).passed


def test_an_unstable_loop_fails_even_in_a_run_that_never_disturbs_it(tanks):
    wild = gains([6, 0.2], [1, 0.05])
    assert failed(pidnn.hil(tanks, wild, {"duration": 5, "noise": False})) == {"stability"}
    assert "error when settled" in failed(pidnn.hil(tanks, wild, STEP | {"noise": True}))


def test_a_plant_that_runs_away_fails_on_its_sensors(tanks, pi):
    result = pidnn.hil(tanks, pi, STEP | {"events": [{"load": {"pump": 40}}]})
    assert {"sensors in their valid range", "no trip"} <= failed(result)


@pytest.mark.parametrize(("change", "words"), [({"max": 20}, "left its range"), ({"max_rate": None}, "max_rate")])
def test_limits_are_the_plant_files_not_the_controllers(tanks, change, words):
    loose = gains([0.5, 0.2], [0.1, 0.05], with_pump(tanks.signals, **change))
    result = pidnn.hil(tanks, loose, STEP | {"events": [{"at": 2, "setpoint": {"level": 19}, "load": {"pump": -2}}]})
    assert any(check.name == "actuator limits" and words in check.detail for check in result.failures)


def test_the_plant_files_goals_count(tanks, pi):
    assert failed(pidnn.hil(tanks.replace(goals=Goals(max_sensitivity=1.05)), pi, STEP)) == {"peak sensitivity"}
    assert failed(pidnn.hil(tanks.replace(goals=Goals(max_settling_time=2)), pi, STEP)) == {"settling time"}


def test_the_largest_error_counts_from_score_from(tanks, pi):
    scenario = STEP | {"expect": {"max_error": {"LEVEL": 1}}}
    assert [check.value for check in pidnn.hil(tanks, pi, scenario).failures] == [pytest.approx(2)]
    assert pidnn.hil(tanks, pi, scenario | {"score_from": 20}).passed


def test_a_dead_sensor_holds_then_trips_to_the_safe_values(tanks, pi):
    result = faulty(tanks, pi, {"trip": True}, kind="dead", signal="level", at=10)
    assert result.passed
    outputs = result.trace.outputs
    assert (outputs[20:22] == outputs[19]).all()
    assert (outputs[22:] == [0, 1]).all()


def test_a_trip_must_be_expected_and_an_expected_one_must_come(tanks, pi):
    assert "no trip" in failed(faulty(tanks, pi, kind="dropped_link", at=10, until=20))
    assert failed(faulty(tanks, pi, {"trip": True}, kind="dropped_link", at=10, until=10.5)) == {"trips"}


@pytest.mark.parametrize("safe", [3.0, "hold"])
def test_a_trip_to_other_values_than_the_plants_safe_ones_fails(tanks, safe):
    wrong = gains([0.5, 0.2], [0.1, 0.05], with_pump(tanks.signals, safe=safe))
    assert failed(faulty(tanks, wrong, {"trip": True}, kind="dead", signal="heat", at=10)) == {"safe values"}


def test_a_stuck_sensor_is_judged_by_the_true_value(tanks, pi):
    result = faulty(tanks, pi, kind="stuck", signal="heat", at=1)
    assert (result.trace.measurements[:, 1] == result.trace.setpoints[:, 1]).all()
    assert result.trace.extras["heat.true"][-1] == pytest.approx(39, abs=0.01)
    assert failed(result) == {"error when settled"}


def test_a_stuck_actuator_leaves_the_plant_where_it_was(tanks, pi):
    trace = faulty(tanks, pi, kind="stuck", signal="pump", until=20).trace
    assert trace.measurements[:41, 0] == pytest.approx(8)
    assert trace.outputs[39, 0] > 8


def test_delay_and_noise_have_their_sizes(tanks, pi):
    trace = faulty(tanks, pi, kind="delay", signal="level", size=1.5).trace
    assert (trace.measurements[3:, 0] == trace.extras["level.true"][:-3]).all()
    result = faulty(tanks, pi, kind="noise", signal="heat", size=0.5)
    assert np.std(result.trace.measurements[:, 1] - result.trace.extras["heat.true"]) == pytest.approx(0.5, rel=0.2)
    assert result.passed


def test_a_link_that_repeats_an_old_reading_is_caught(tanks, pi, monkeypatch):
    read, past = routes.WiredLink.read, []
    monkeypatch.setattr(routes.WiredLink, "read", lambda link: (past.append(read(link)), past[-2:][0])[1])
    assert failed(pidnn.hil(tanks, pi, STEP, via="modbus-tcp")) == {"stale samples"}


def test_an_interrupted_run_does_not_pass(tanks, pi, monkeypatch):
    step = Loop._step
    monkeypatch.setattr(Loop, "_step", lambda loop, tick: loop.stop("SIGINT") if tick == 3 else step(loop, tick))
    assert "ran to the end" in failed(pidnn.hil(tanks, pi, STEP, via="serial"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"faults": [{"kind": "dead", "signal": "levl"}]}, "Did you mean 'level'"),
        ({"faults": [{"kind": "dead", "signal": "pump"}]}, "only a sensor"),
        ({"faults": [{"kind": "noise"}]}, "needs a size"),
        ({"faults": [{"kind": "lost_frames", "size": 5}]}, "at most 1"),
        ({"faults": [{"kind": "stuck", "at": 5, "until": 4}]}, "must be after"),
        ({"expect": {"band": {"pump": 1}}}, "unknown sensor"),
        ({"events": [{"setpoint": {"level": 25}}]}, "outside the range"),
    ],
)
def test_a_wrong_scenario_names_its_mistake(tanks, pi, change, words):
    with pytest.raises(pidnn.InputError, match=words):
        pidnn.hil(tanks, pi, STEP | change)


def test_the_command_writes_every_form_and_exits_by_the_verdict(tanks_file, pi, tmp_path):
    pi.save(tmp_path / "pi.json")
    (tmp_path / "<a&b>.toml").write_text('duration = 20\n[[faults]]\nkind = "dead"\nat = 5\n')
    outputs = ["-o", "t.csv", "--report", "r.html", "--junit", "j.xml", "--json"]
    done = needs.cli("hil", tanks_file, "pi.json", "--scenario", "<a&b>.toml", *outputs, cwd=tmp_path)
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["passed"], summary["trips"], done.stderr) == (1, False, 1, "")
    suite = ElementTree.parse(tmp_path / "j.xml").getroot()[0]
    broken = [case.get("name") for case in suite.iter("testcase") if case.find("failure") is not None]
    assert broken == [check["name"] for check in summary["checks"] if not check["passed"]]
    assert suite.get("name") == "tanks.<a&b>.toml.sim"
    assert "&lt;a&amp;b&gt;" in (tmp_path / "r.html").read_text("utf-8")
    assert np.loadtxt(tmp_path / "t.csv", delimiter=",", skiprows=1).shape[0] == 40
