import json
import os
import select
import signal
import socket
import subprocess
import sys

import pytest

import needs
from devices import TcpDevice, eventually, process, tank_controller
from pidnn_runtime.links.link_file import default_link_text

RUN = ("run", "c.json", "--link", "plc.toml")


@pytest.fixture
def tank(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    controller = tank_controller()
    controller.save("c.json")
    with TcpDevice().as_tank() as device:
        (tmp_path / "plc.toml").write_text("timeout = 5\n" + default_link_text(controller.signals, device.url))
        yield device


def armed(*arguments, **options):
    return process(sys.executable, "-m", "pidnn", *RUN, "--arm", *arguments, **{"stdout": subprocess.PIPE, **options})


def test_without_arm_it_shows_what_it_would_write_and_loads_none_of_the_tuner(tank):
    done = needs.cli(*RUN, "--duration", 0.05, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert (done.returncode, tank.written) == (0, [])
    assert "Would write:  pump = 20" in done.stdout
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert imported & {"pidnn_runtime", "pidnn_tuner", "scipy", "casadi", "pandas", "matplotlib"} == {"pidnn_runtime"}


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1"])
def test_a_signal_leaves_the_safe_value(tank, name):
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
    with armed("--json", "--setpoint", "level=90") as child:
        signal.signal(signal.SIGHUP, before)
        eventually(lambda: tank.pump > 30)
        child.send_signal(getattr(signal, name))
        result = json.loads(child.communicate(timeout=30)[0])
    assert (child.returncode, result["stopped_by"], result["safe"], tank.pump) == (0, name, True, 5)
    assert tank.calls[-2:] == [(16, 0, 2), (3, 0, 2)]


def test_an_unchecked_controller_is_refused_before_the_device_is_touched(tank):
    tank_controller(passed=None).save("c.json")
    done = needs.cli(*RUN, "--arm")
    assert (done.returncode, tank.connections) == (1, 0)
    assert "no verdict" in done.stderr


def test_a_run_that_ends_in_a_trip_exits_with_3(tank):
    with armed("--control", "c.sock", stderr=subprocess.PIPE) as child:
        eventually(lambda: tank.pumped)
        tank.on_write = lambda: tank.set(tank.inputs, 0, float("nan"))
        eventually(lambda: tank.pump == 5)
        assert needs.cli("tell", "c.sock", "stop").stdout == "done: stop\n"
        _, errors = child.communicate(timeout=30)
    assert child.returncode == 3
    assert "tripped: level gives no reading" in errors


def test_the_live_view_takes_commands_and_a_frozen_terminal_does_not_stall_control(tank):
    master, slave = needs.package("pty").openpty()
    screen = bytearray()

    def shows(text):
        while select.select([master], [], [], 0)[0]:
            screen.extend(os.read(master, 65536))
        return text in screen

    with armed(stdin=slave, stderr=slave, env=os.environ | {"TERM": "xterm"}) as child:
        eventually(lambda: shows(b"ARMED, running"))
        os.write(master, b"manual pump=33\n")
        eventually(lambda: tank.pump == 33 and shows(b"33       manual"))
        os.write(master, b"\x13")  # Ctrl-S
        seen = len(tank.pumped)
        eventually(lambda: len(tank.pumped) > seen + 60)
        os.write(master, b"\x11stop\n")
        eventually(lambda: shows(b"\x1b[?1049l"))
        assert child.wait(30) == 0
    os.close(master)
    os.close(slave)
    assert tank.pump == 5


def test_a_dry_run_shows_the_actuators_and_warns_of_a_missing_heartbeat(tank):
    done = needs.cli(*RUN, "--duration", 0.01)
    assert "Found at:     pump = 20" in done.stdout and "Add --arm" in done.stdout
    assert "no [heartbeat]" in done.stderr


def test_a_dry_run_says_why_arming_would_be_refused(tank):
    tank_controller(safe=None).save("c.json")
    done = needs.cli(*RUN, "--duration", 0.01)
    assert (done.returncode, "refused: c.json: pump: no safe value" in done.stdout) == (0, True)
    tank_controller().save("c.json")
    tank.set(tank.inputs, 0, 4000)
    done = needs.cli(*RUN, "--duration", 0.01)
    assert (done.returncode, "refused: level reads 4000" in done.stdout) == (3, True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--log", "c.json"), "would replace another file"),
        (("--log", "run.xlsx"), "End its name in .csv"),
        (("--link", "modbus-tcp://127.0.0.1:1"), "not a URL"),
        (("--link", "c.json"), "Is it the right file"),
        (("--duration", "1h"), "wrong arguments: Invalid value for '--duration'"),
    ],
)
def test_a_slip_on_the_command_line_is_named_in_json_and_touches_nothing(tank, tmp_path, options, cause):
    done = needs.cli(*RUN, "--duration", 0.01, *options, "--json")
    assert (done.returncode, tank.connections, len([*tmp_path.iterdir()])) == (2, 0, 2)
    assert cause in json.loads(done.stdout)["error"]


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_fault_keeps_its_exit_status_when_nobody_reads_the_output(tank, unbuffered):
    tank.set(tank.inputs, 0, 4000)
    reader, writer = os.pipe()
    os.close(reader)
    command = (sys.executable, "-m", "pidnn", *RUN, "--duration", 0.01)
    with process(*command, stdout=writer, stderr=writer, env=os.environ | {"PYTHONUNBUFFERED": unbuffered}) as child:
        os.close(writer)
        assert child.wait(30) == 3


def test_ctrl_c_before_the_first_tick_still_prints_one_json_object(tank, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(30)
        url = f"modbus-tcp://127.0.0.1:{silent.getsockname()[1]}"
        (tmp_path / "plc.toml").write_text("timeout = 10\n" + default_link_text(tank_controller().signals, url))
        before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        with armed("--json") as child:
            signal.signal(signal.SIGINT, before)
            with silent.accept()[0]:
                child.send_signal(signal.SIGINT)
                answer = json.loads(child.communicate(timeout=30)[0])
    assert (child.returncode, answer) == (130, {"error": "interrupted", "exit_status": 130})
