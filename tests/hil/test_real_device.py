"""`hil --link`, with a served plant on loopback in the place of the device."""

import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import pytest

import pidnn

STEP = {"duration": 60, "events": [{"at": 2, "setpoint": {"level": 10}}]}


@pytest.fixture
def device(tanks, tmp_path):
    with pidnn.serve(tanks, "modbus-tcp://127.0.0.1:0", lock_step=True) as served:
        served.save_link(path := tmp_path / "link.toml")
        path.write_text("timeout = 10\n" + path.read_text())
        served.file = path
        yield served


def test_armed_it_controls_the_device_and_leaves_it_safe(tanks, checked, device, no_waiting):
    result = pidnn.hil(tanks, checked, STEP, link=device.file, arm=True)
    assert result.passed, result
    assert result.trace.measurements[-1, 0] == pytest.approx(10, abs=0.1)
    assert device.state.outputs == {"pump": 0, "valve": 1}


def test_unarmed_it_writes_nothing_and_does_not_pass(tanks, checked, device):
    result = pidnn.hil(tanks, checked, STEP, link=device.file)
    assert [check.name for check in result.failures] == ["armed"]
    assert device.state.requests > 0
    assert device.process.last_beat is None


def test_missed_ticks_fail(tanks, checked, device):
    result = pidnn.hil(tanks, checked, STEP, link=device.file, arm=True, speed=1e6)
    assert "missed ticks" in [check.name for check in result.failures]


def test_an_unchecked_failed_or_edited_controller_is_refused(tanks, pi, checked, device):
    edited = pidnn.Controller(replace(checked.law, trip_time=9), checked.verdict)
    failing = pidnn.Verdict(passed=False, hash=pi.hash, checks=(pidnn.Check(name="settling", passed=False),))
    for controller, words in ((pi, "no verdict"), (edited, "edited"), (pidnn.Controller(pi.law, failing), "failed")):
        with pytest.raises(pidnn.CheckError, match=words):
            pidnn.hil(tanks, controller, STEP, link=device.file, arm=True)
    assert device.state.requests == 0
    waived = pidnn.hil(tanks, pi, {"duration": 2}, link=device.file, arm=True, unchecked=True, speed=100)
    assert "--unchecked" in waived.notes[-1]


def test_what_only_a_model_can_do_is_refused(tanks, checked, device):
    with pytest.raises(pidnn.InputError, match="has loads"):
        pidnn.hil(tanks, checked, STEP | {"events": [{"load": {"pump": 1}}]}, link=device.file, arm=True)
    assert device.state.requests == 0


def test_the_tour_of_a_real_plant_has_only_set_points(tanks, checked, device):
    events = pidnn.hil(tanks, checked, link=device.file).scenario.events
    assert len(events) == 5
    assert not any(event.load or event.disturbance for event in events)


def test_a_stuck_reading_cannot_drive_the_real_plant_out_of_range(tanks, checked, device, no_waiting):
    blind = {
        "duration": 2000,
        "events": [{"setpoint": {"level": 1}}],
        "faults": [{"kind": "stuck", "signal": "level"}],
    }
    result = pidnn.hil(tanks, checked, blind, link=device.file, arm=True)
    assert "outside its range" in result.failures[0].detail
    assert result.trace.extras["level.true"][-1] < 0
    assert result.tally.safe


def test_a_set_point_in_a_register_stays_the_devices(tanks, checked, device, tmp_path, no_waiting):
    (tmp_path / "hmi.toml").write_text("duration = 100\nevents = [{ setpoint = { level = 11 } }]")
    link, register = tmp_path / "plc.toml", '\n[setpoints.level]\naddress = 20\ntype = "float32"\n'
    text = device.file.read_text() + register
    link.write_text(text.replace(device.url, "modbus-tcp://127.0.0.1:0"))
    with pidnn.serve(tanks, link, lock_step=True, scenario=tmp_path / "hmi.toml") as plc:
        link.write_text(text.replace(device.url, plc.url))
        result = pidnn.hil(tanks, checked, {"duration": 60}, link=link, arm=True)
    assert result.trace.measurements[-1, 0] == pytest.approx(11, abs=0.1)
    assert result.passed, result


@pytest.mark.parametrize("command", [("hil", "c.json"), ("excite", "-o", "log.csv")], ids=lambda words: words[0])
def test_a_terminal_that_takes_no_more_text_does_not_stall_the_loop(tanks, tanks_file, checked, tmp_path, command):
    checked.save(tmp_path / "c.json")
    outage = {"duration": 100, "faults": [{"kind": "dropped_link", "at": 1}]}
    unread, full = os.pipe()
    os.set_blocking(full, False)
    with suppress(BlockingIOError):
        while os.write(full, bytes(4096)):
            pass
    os.set_blocking(full, True)
    with pidnn.serve(tanks, "modbus-tcp://127.0.0.1:0", lock_step=True, scenario=outage) as device:
        device.save_link(tmp_path / "link.toml")
        words = [command[0], tanks_file, *command[1:], "--link", "link.toml", "--arm", "--speed", "200", "--json"]
        done = subprocess.run(
            [sys.executable, "-m", "pidnn", *words], stdout=subprocess.PIPE, stderr=full, cwd=tmp_path, timeout=30
        )
    os.close(unread)
    os.close(full)
    assert done.returncode == 3
    assert b'"safe":false' in done.stdout
