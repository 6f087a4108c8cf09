"""The folder for a Linux board."""

import configparser
import shlex
import subprocess
import sys
from dataclasses import replace

import msgspec
import pytest

import needs
import pidnn
from exported import AWKWARD_NAMES, approved, full_controller, run
from pidnn_runtime.links.link_file import default_link_text


def export(folder, controller, url="modbus-tcp://127.0.0.1:5020", **options):
    link = folder / "mine.toml"
    link.write_text(default_link_text(controller.signals, url))
    return pidnn.export(controller, "systemd", folder / "board", link=link, **options).folder


def service(board):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(next(board.glob("*.service")))
    return unit["Service"]


@pytest.mark.parametrize("url", ["modbus-tcp://127.0.0.1:5020", "serial:///dev/ttyUSB0"])
def test_systemd_accepts_the_unit(tmp_path, url):
    board = export(tmp_path, full_controller(), url, name="50% of\n$HOME")
    unit = next(board.glob("*.service"))
    unit.write_text(unit.read_text().replace("/opt/pidnn/venv/bin/pidnn", sys.executable))
    command = [needs.tool("systemd-analyze"), "verify", "--man=no", unit]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0
    assert unit.name not in result.stderr + result.stdout  # A bad key is only a warning.
    keys = service(board)
    assert (keys["Restart"], keys["LimitRTPRIO"]) == ("on-failure", "40")
    assert int(keys["WatchdogSec"]) >= 10
    assert ("SupplementaryGroups" in keys) == url.startswith("serial")


def test_the_command_of_the_unit_gets_as_far_as_the_device_and_would_be_restarted(tmp_path):
    board = export(tmp_path, pidnn.Controller(full_controller().law), f"serial://{tmp_path}/absent", unchecked=True)
    (tmp_path / "pidnn-controller").mkdir()
    arguments = shlex.split(service(board)["ExecStart"].replace("%t", str(tmp_path)))[1:]
    result = needs.cli(*arguments, cwd=board)
    assert "absent: cannot open it" in result.stderr
    assert str(result.returncode) not in ["0", *service(board)["RestartPreventExitStatus"].split()]


def test_the_selftest_passes_until_a_weight_is_corrupted(tmp_path):
    controller = full_controller(names=AWKWARD_NAMES)
    board = export(tmp_path, controller)
    assert pidnn.Controller.load(board / "controller.json").passed
    assert run(sys.executable, board / "selftest.py") == b"passed\n"
    weight, saved = float(controller.law.weights.output[1, 1, 1]), board / "controller.json"
    saved.write_text(saved.read_text().replace(str(weight), str(1.01 * weight)))
    with pytest.raises(AssertionError, match="FAILED at vector"):
        run(sys.executable, board / "selftest.py")


def test_what_the_service_would_refuse_is_refused_now(tmp_path):
    law = full_controller(1, 1).law
    unsafe = (msgspec.structs.replace(law.signals.actuators[0], safe=None),)
    with pytest.raises(pidnn.InputError, match="u0: no safe value"):
        export(tmp_path, approved(replace(law, signals=msgspec.structs.replace(law.signals, actuators=unsafe))))
    with pytest.raises(pidnn.InputError, match="y1"):
        pidnn.export(full_controller(), "systemd", tmp_path / "board", link=tmp_path / "mine.toml")
    assert not (tmp_path / "board").exists()


def test_a_line_that_is_too_slow_for_the_service_is_refused_now(tmp_path):
    with pytest.raises(pidnn.InputError, match="Raise the baud rate"):
        export(tmp_path, full_controller(), "modbus-rtu:///dev/ttyUSB0?baud=300")
