import signal
import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pytest

import needs
import pidnn
from devices import (
    FramedDevice,
    RtuDevice,
    TcpDevice,
    build_libmodbus_plant,
    eventually,
    libmodbus_plant,
    process,
    tank_controller,
)
from faulty import soak
from pidnn_runtime.links.link_file import default_link, default_link_text, parse_link


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_libmodbus_plant(tmp_path_factory.mktemp("libmodbus"))


@pytest.fixture
def tank(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A socket's path must be short.
    tank_controller().save("a.json")
    with TcpDevice().as_tank() as device:
        yield device


def link_to(url, more=""):
    signals = tank_controller().signals
    return parse_link("timeout = 5\n" + default_link_text(signals, url) + more, signals)


@contextmanager
def running(tank, more="", **options):
    with ThreadPoolExecutor() as pool, pidnn.supervise():
        result = pool.submit(pidnn.run, "a.json", link_to(tank.url, more), arm=True, control="c.sock", **options)
        eventually(lambda: tank.pumped or (result.done() and result.result()))
        yield result


@pytest.mark.parametrize("kind", ["tcp", "rtu"])
def test_it_controls_a_plant_served_by_libmodbus(program, tmp_path, kind):
    controller = tank_controller(0.015, loops=2)
    with ExitStack() as stack:
        if kind == "tcp":
            url = f"modbus-tcp://127.0.0.1:{stack.enter_context(libmodbus_plant(program, loops=2))}"
        else:
            ends = [tmp_path / "device", tmp_path / "host"]
            stack.enter_context(process(needs.tool("socat"), *(f"pty,raw,echo=0,link={end}" for end in ends)))
            eventually(lambda: all(end.exists() for end in ends))
            stack.enter_context(libmodbus_plant(program, "rtu", ends[0], 2))
            url = f"modbus-rtu://{ends[1]}?baud=115200&parity=none"
        link = parse_link("timeout = 5\n" + default_link_text(controller.signals, url), controller.signals)
        setpoints = {"level1": 50, "level2": 120}
        result = pidnn.run(
            controller, link, arm=True, setpoints=setpoints, on_tick=lambda loop: loop.tally.ticks == 80 and loop.stop()
        )
    assert result.measurements == pytest.approx(setpoints, abs=0.1)
    assert (result.ok, result.safe, result.link_faults) == (True, True, 0)


def test_a_server_that_is_killed_and_restarted_gets_the_safe_value_and_then_control(program):
    seen = []
    with ExitStack() as server:
        port = server.enter_context(libmodbus_plant(program))

        def script(loop):
            if loop.tally.ticks == 5:
                server.close()
            elif loop.tally.tripped and not seen:
                seen.append(server.enter_context(libmodbus_plant(program, where=port)))
            elif loop.tally.tripped and not loop.row.link_fault:
                seen.append(loop.link.read_back())
                loop.resume()
            elif seen and loop.reading.measurements[0] > 39:
                loop.stop("recovered")

        controller = pidnn.Controller(replace(tank_controller().law, trip_time=0.05))
        link = default_link(controller.signals, f"modbus-tcp://127.0.0.1:{port}")
        result = pidnn.run(controller, link, arm=True, unchecked=True, on_tick=script, duration=60)
    assert (seen[1], result.stopped_by, result.ok) == ([5], "recovered", True)


@pytest.mark.parametrize("kind", [TcpDevice, RtuDevice, FramedDevice])
def test_under_faults_no_reading_is_stale_and_no_output_out_of_limits(kind):
    with kind() as device:
        counts, tally = soak(device, 200)
    assert (counts["stale"], counts["outside"], tally.safe, device.pump) == (0, 0, True, 5)
    assert counts["fresh"] > 0 < tally.link_faults


def test_commands_change_a_headless_run(tank, tmp_path):
    with running(tank) as result:
        assert stat.S_IMODE((tmp_path / "c.sock").stat().st_mode) == 0o600
        pidnn.tell("c.sock", "set Level=80")
        eventually(lambda: abs(tank.pump - 40) < 0.1)
        pidnn.tell("c.sock", "manual pump 61")
        eventually(lambda: tank.pump == 61)
        pidnn.tell("c.sock", "trip")
        eventually(lambda: tank.pump == 5)
        assert "TRIPPED" in pidnn.tell("c.sock", "status")
        with pytest.raises(pidnn.InputError, match="Resume first"):
            pidnn.tell("c.sock", "manual pump=40")
        pidnn.tell("c.sock", "resume")
        pidnn.tell("c.sock", "auto pump")
        eventually(lambda: abs(tank.pump - 40) < 0.1)
        pidnn.tell("c.sock", "stop")
    assert (result.result().ok, tank.pump) == (True, 5)
    assert not (tmp_path / "c.sock").exists()


def test_wrong_commands_are_answered_and_change_nothing(tank):
    mistakes = {
        "set level=900": "outside the range", "set level=nan": "outside the range", "set level=1,5": "not a number",
        "set lvel=1": "Did you mean 'level'", "set level": "SENSOR=VALUE", "resune": "Did you mean 'resume'",
        "track pump": "readbacks.pump", "load nothing.json": "cannot read", "manual pump=-3": "outside the range",
    }  # fmt: skip
    with running(tank) as result:
        for command, message in mistakes.items():
            with pytest.raises(pidnn.InputError, match=message):
                pidnn.tell("c.sock", command)
        with socket.socket(socket.AF_UNIX) as cut_off:
            cut_off.connect("c.sock")
            cut_off.sendall(b"set level=1")
        with pytest.raises(pidnn.InputError, match="another run"), TcpDevice() as other:
            pidnn.run("a.json", link_to(other.url), control="c.sock")
        pidnn.tell("c.sock", "status")
    assert (result.result().setpoints, set(tank.pumped)) == ({"level": 40}, {20, 5})


def test_a_swap_refuses_what_arming_refuses(tank):
    good = tank_controller()
    edited = pidnn.Controller(tank_controller(kp=1).law, good.verdict)
    refused = {
        "failed its checks": tank_controller(passed=False),
        "no verdict": tank_controller(passed=None),
        "edited": edited,
        "no safe value": tank_controller(safe=None),
        "sample time": tank_controller(0.02),
        "another plant": tank_controller(loops=2),
    }
    with running(tank) as result:
        for message, controller in refused.items():
            controller.save("b.json")
            with pytest.raises(pidnn.PidnnError, match=message):
                pidnn.tell("c.sock", "load b.json")
    assert [deployed.hash for deployed in result.result().controllers] == [good.hash]


def test_the_reload_register_swaps_without_a_bump_and_an_unchecked_swap_is_recorded(tank, tmp_path):
    tank.on_write = lambda: tank.pumped.append(tank.pump)  # The level stays, so an error of 0.1 remains.
    with running(tank, "[reload]\naddress = 9", unchecked=True, setpoints={"level": 40.1}, log="t.csv") as result:
        tank_controller(kp=20, passed=None).save("a.json")
        tank.holding[9] = 1
        eventually(lambda: "UNCHECKED" in pidnn.tell("c.sock", "status"))
        seen = len(tank.pumped)
        eventually(lambda: len(tank.pumped) > seen + 2)
    moves = [after - before for before, after in zip(tank.pumped, tank.pumped[1:], strict=False)]
    assert max(moves) == pytest.approx(0.5, abs=1e-3)  # The new integral's step. A bump would be 1.95.
    assert [deployed.passed for deployed in result.result().controllers] == [True, False]
    header, *_, last = (line.split(",") for line in (tmp_path / "t.csv").read_text().splitlines())
    assert [float(last[header.index(f"pidnn.{name}")]) for name in ("armed", "unchecked", "swaps")] == [1, 1, 1]


def test_a_set_point_in_a_register_cannot_also_be_given(tank):
    link = link_to(tank.url, '[setpoints.level]\naddress = 9\ntype = "int16"')
    with pytest.raises(pidnn.InputError, match="register of the device"):
        pidnn.run("a.json", link, arm=True, setpoints={"level": 50})
    assert not tank.written


def test_the_duration_ends_a_slow_controller_between_its_ticks(tank):
    result = pidnn.run(tank_controller(3600), link_to(tank.url), arm=True, duration=0.1)
    assert (result.ticks, result.stopped_by, tank.pumped) == (1, "duration", [20, 5])


def test_systemd_hears_ready_and_the_watchdog_between_slow_ticks(tank, monkeypatch):
    tank_controller(3600).save("a.json")
    monkeypatch.setenv("NOTIFY_SOCKET", "notify")
    monkeypatch.setenv("WATCHDOG_USEC", "100000")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, ThreadPoolExecutor() as pool:
        manager.bind("notify")
        manager.settimeout(20)
        pool.submit(pidnn.run, "a.json", link_to(tank.url), control="c.sock")
        try:
            messages = [manager.recv(999).decode().split("\n") for _ in range(3)]
        finally:
            pidnn.tell("c.sock", "stop")
    assert [message[0] for message in messages] == ["READY=1", "WATCHDOG=1", "WATCHDOG=1"]


def test_a_thread_that_no_signal_would_reach_cannot_arm(tank):
    with ThreadPoolExecutor() as pool, pytest.raises(pidnn.InputError, match="supervise"):
        pool.submit(pidnn.run, "a.json", link_to(tank.url), arm=True, duration=0.05).result()
    assert not tank.written


IN_A_DAEMON_THREAD = """
import threading, time, pidnn
with pidnn.supervise():
    threading.Thread(target=lambda: pidnn.run("a.json", "plc.toml", arm=True), daemon=True).start()
    for _ in range(3000):
        time.sleep(0.02)
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_ends_a_supervised_program_only_after_the_safe_values(tank, tmp_path, number):
    (tmp_path / "plc.toml").write_text("timeout = 5\n" + default_link_text(tank_controller().signals, tank.url))
    with process(sys.executable, "-c", IN_A_DAEMON_THREAD, stderr=subprocess.DEVNULL) as child:
        eventually(lambda: tank.pumped)
        tank.on_write = lambda: tank.pump == 5 and child.send_signal(number)  # Again, amid the safe values.
        child.send_signal(number)
        assert child.wait(30) == 128 + number
    assert (tank.pump, tank.calls[-2:]) == (5, [(16, 0, 2), (3, 0, 2)])
