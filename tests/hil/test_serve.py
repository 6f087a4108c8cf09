"""The served plant, as independent clients and raw bytes see it."""

import json
import random
import re
import signal
import socket
import struct
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
import serial

import needs
import pidnn
from devices import eventually
from pidnn_runtime.links.frames import Frame, Kind, Parser

MAP = """
unit_id = 7
sensors.level = { reference = 30001, type = "float32" }
sensors.heat = { reference = 30011, type = "int16", scale = 0.1 }
disturbances.draw = { reference = 30021, type = "float32" }
actuators.pump = { reference = 40001, type = "float32" }
actuators.valve = { reference = 40003, type = "int16", scale = 0.1 }
setpoints.level = { reference = 40011, type = "int16", scale = 0.1 }
readbacks.valve = { reference = 40021, type = "int16", scale = 0.1 }
resume = { table = "coil", address = 3 }
"""
TCP = "modbus-tcp://127.0.0.1:0"


@pytest.fixture
def served(tanks, tmp_path):
    @contextmanager
    def start(url=TCP, more="", **options):
        (tmp_path / "link.toml").write_text(f'url = "{url}"\n{MAP}{more}')
        options.setdefault("lock_step", "speed" not in options)
        with pidnn.serve(tanks, tmp_path / "link.toml", pty=url != TCP, **options) as device:
            yield device

    return start


@contextmanager
def client(device):
    with (
        socket.create_connection(("127.0.0.1", device.link.endpoint.port), 20) as channel,
        channel.makefile("rb") as file,
    ):

        def ask(text, unit=7):
            pdu = bytes.fromhex(text)
            channel.sendall(struct.pack(">HHHB", 1, 0, len(pdu) + 1, unit) + pdu)
            return file.read(struct.unpack(">4xHx", file.read(7))[0] - 1).hex(" ")

        yield ask


def rtu(text):
    """With the CRC as the standard's appendix works it out."""
    crc = 0xFFFF
    for byte in (frame := bytes.fromhex(text)):
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0xA001 * (crc & 1)
    return frame + crc.to_bytes(2, "little")


@pytest.mark.parametrize("mode", ["tcp", "rtu"])
def test_mbpoll_reads_and_writes(served, tmp_path, mode):
    program, port = needs.tool("mbpoll"), tmp_path / "port"
    with served(TCP if mode == "tcp" else f"modbus-rtu://{port}") as device:
        where = ["-p", str(device.link.endpoint.port), "127.0.0.1"] if mode == "tcp" else [str(port)]

        def mbpoll(options, *values):
            command = [program, "-m", mode, "-a", "7", "-1", "-o", "10", "-B", *options.split(), *where, *values]
            done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
            return [float(v) for v in re.findall(r"^\[\d+\]:\s+(\S+)", done.stdout, re.MULTILINE)] or done.stderr

        assert mbpoll("-t 3:float -r 1") == [pytest.approx(8, abs=0.02)]
        assert mbpoll("-t 3 -r 11") == [400]
        assert not mbpoll("-t 4:float -r 1", "6.25")
        assert not mbpoll("-t 4 -r 3", "71")
        assert device.state.outputs == {"pump": 6.25, "valve": pytest.approx(7.1)}
        assert mbpoll("-t 4 -r 21") == [71]
        assert not mbpoll("-t 0 -r 4", "1")
        assert mbpoll("-t 0 -r 4") == [1]
        assert "Illegal data address" in mbpoll("-t 3 -r 100")


def test_the_runtime_opens_a_virtual_port_with_parity_again_and_again(served, checked, tmp_path):
    with served(f"modbus-rtu://{tmp_path}/port"):
        for _ in range(3):
            assert pidnn.run(checked, tmp_path / "link.toml", duration=0.01).measurements["heat"] == 40


@pytest.mark.parametrize(
    ("request_", "reply"),
    [
        ("04 000a 0001", "04 02 01 90"),  # Reference 30011 is address 10.
        ("03 000a 0001", "03 02 00 50"),  # The tables are apart.
        ("04 0000 0003", "84 02"),
        ("04 ffff 0002", "84 02"),
        ("03 0000 0000", "83 03"),
        ("03 0000 007e", "83 03"),
        ("06 0014 0001", "86 02"),  # A read-back is the plant's.
        ("05 0003 1234", "85 03"),
        ("10 0000 0002 03 000000", "90 03"),
        ("10 0000 0003 06 7fc00000 0001", "90 03"),  # NaN
        ("17 0100 0001 0002 0001 02 0001", "97 02"),  # A good write beside a bad read.
        ("2b 0e 01 00", "ab 01"),
    ],
)
def test_each_request_gets_the_standards_reply_and_a_refused_one_changes_nothing(served, request_, reply):
    with served() as device, client(device) as ask:
        assert ask(request_) == reply
        assert ask("03 0000 0003") == "03 06 40 80 00 00 00 32"
        assert device.state.outputs == {"pump": 4, "valve": 5}


def test_a_write_and_a_read_share_a_request_and_coils_are_packed(served):
    with served(more="status = { table = 'coil', address = 4 }") as device, client(device) as ask:
        assert ask("17 0002 0001 0002 0001 02 0021") == "17 02 00 21"
        assert ask("0f 0003 0002 01 02") == "0f 00 03 00 02"
        assert (ask("01 0003 0002"), ask("01 0004 0001")) == ("01 01 02", "01 01 01")
        assert ask("03 0000 0001", unit=8) == "83 0b"


def test_half_a_float_never_reaches_the_plant(served):
    with served() as device, client(device) as ask:
        ask("06 0000 40a3")
        assert device.state.outputs["pump"] == 4
        ask("06 0001 3333")
        assert device.state.outputs["pump"] == pytest.approx(5.1)


def test_a_sample_that_is_read_in_two_requests_is_not_torn(served, monkeypatch):
    monkeypatch.setattr("pidnn_hil.devices.bank._SCAN_PAUSE", 60)
    with served(speed=1e-6) as device, client(device) as ask:
        for _ in range(5):
            level, _, draw = device.process.sample.readings
            first = ask("04 0000 0002")
            device.process.advance()
            second = ask("04 0014 0002")
            assert bytes.fromhex(first)[2:] + bytes.fromhex(second)[2:] == struct.pack(">ff", level, draw)


def test_a_dead_sensor_is_nan_or_else_an_exception(served, tmp_path):
    (tmp_path / "dead.toml").write_text('duration = 9\nfaults = [{ kind = "dead" }]')
    with served(scenario=tmp_path / "dead.toml") as device, client(device) as ask:
        assert (ask("04 0000 0002"), ask("04 000a 0001")) == ("04 04 7f c0 00 00", "84 04")


@pytest.mark.parametrize(
    "before",
    [
        rtu("07 10 0000 0003 06 40800000 0032")[:9],
        rtu("08 04 000a 0001"),
        rtu("07 04 000a 0001")[:-1] + b"?",
        b"\7" * 900,
    ],
    ids=["fragment", "other unit", "bad CRC", "babble"],
)
def test_rtu_gives_exactly_one_reply_after(served, tmp_path, before):
    with served(f"modbus-rtu://{tmp_path}/port"), serial.Serial(str(tmp_path / "port"), timeout=20) as port:
        port.write(before)
        time.sleep(0.01)
        port.write(rtu("07 04 000a 0001"))
        assert port.read(7) == rtu("07 04 02 0190")
        port.write(rtu("07 03 0002 0001"))
        assert port.read(7) == rtu("07 03 02 0032")


def test_rtu_carries_out_a_broadcast_in_silence(served, tmp_path):
    with served(f"modbus-rtu://{tmp_path}/port"), serial.Serial(str(tmp_path / "port"), timeout=20) as port:
        port.write(rtu("00 06 0002 0009") + rtu("07 03 0002 0001"))
        assert port.read(7) == rtu("07 03 02 0009")


def test_random_requests_never_stop_the_server(served):
    chance = random.Random(0)
    with served() as device, client(device) as ask:
        for _ in range(1500):
            function = chance.choice([1, 2, 3, 4, 5, 6, 15, 16, 23, 99])
            pdu = bytes([function, *chance.choices([0, 0, 0, 1, 2, 3, 4, 255], k=chance.randrange(14))])
            assert int(ask(pdu.hex())[:2], 16) & 0x7F == function
        with socket.create_connection(("127.0.0.1", device.link.endpoint.port), 20) as stranger:
            stranger.sendall(b"GET / HTTP/1.1\r\n\r\n")
            assert stranger.recv(1) == b""
        assert ask("03 0002 0001").startswith("03 02")


def test_the_serial_device_refuses_what_it_cannot_do(tanks, tmp_path):
    with (
        pidnn.serve(tanks, f"serial://{tmp_path}/port", pty=True),
        serial.Serial(str(tmp_path / "port"), timeout=20) as port,
    ):
        for frame, why in (
            (Frame(Kind.STEP, 1), 1),
            (Frame(Kind.WRITE, 2, b"\0"), 2),
            (Frame(Kind.WRITE, 3, b"\xff" * 9), 3),
        ):
            port.write(b"noise" + frame.encode())
            reply = port.read(1) + port.read_until(b"\xc0")
            assert Parser().feed(reply) == [Frame(Kind.ERROR, frame.sequence, bytes([why]))]


def test_the_tclab_emulator_follows_the_firmware(tmp_path):
    with (
        pidnn.serve("tclab", f"tclab://{tmp_path}/lab", pty=True),
        serial.Serial(str(tmp_path / "lab"), timeout=20) as port,
    ):

        def ask(command, lines=1):
            port.write(command.encode())
            return b"".join(port.readline() for _ in range(lines)).decode()

        assert ask("\r\nver\n").startswith("TCLab Firmware")
        assert re.fullmatch(r"4[67]\.\d{3}\r\n", ask("T1\r"))
        assert [ask(f"{command}\n") for command in ("q1 150", "Q2 12.5", "R1", "P1 300", "Q1", "Q1 7", "Q1 x")] == [
            f"{value:.3f}\r\n" for value in (100, 12.5, 100, 255, 0, 7, 0)
        ]
        assert ask("SCAN\n", 4).split()[2:] == ["0.000", "12.500"]
        assert (ask("huh\n"), ask("R2\n"), ask("X\n")) == ("HUH\r\n", "0.000\r\n", "Stop\r\n")


def test_the_watchdog_sets_the_safe_values_when_the_heartbeat_stands_still(served):
    with served(more="heartbeat = { address = 50 }", watchdog=0.05) as device, client(device) as ask:
        ask("06 0032 0001")
        eventually(lambda: ask("06 0032 0001") and device.state.watchdog_trips)
        assert ask("03 0000 0003") == "03 06 00 00 00 00 00 0a"


def test_by_the_clock_the_plant_reaches_its_gain_at_the_end_stop(served):
    with served(speed=5000) as device, client(device) as ask:
        ask("06 0002 7fff")
        start = device.state.time
        eventually(lambda: device.state.time > start + 60)
        assert device.state.readings["heat"] == pytest.approx(40 + 5 * (10 - 5), abs=0.01)


def test_a_busy_port_and_a_users_file_are_left_alone(tanks, tmp_path):
    with pidnn.serve(tanks, TCP) as device, pytest.raises(pidnn.LinkError, match="in use"):
        pidnn.serve(tanks, device.url)
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(pidnn.InputError, match="exists"):
        pidnn.serve(tanks, f"serial://{tmp_path}/notes", pty=True)
    assert (tmp_path / "notes").read_text() == "mine"
    with pytest.raises(pidnn.LinkError, match="--pty"):
        pidnn.serve(tanks, f"serial://{tmp_path}/port")


def test_the_command_serves_until_a_signal_and_cleans_up(tanks_file, checked, tmp_path):
    options = [
        "--link",
        "serial://./port",
        "--pty",
        "--save-link",
        "l.toml",
        "--speed",
        "100",
        "--log",
        "t.csv",
        "--json",
    ]
    command = [sys.executable, "-m", "pidnn", "serve", tanks_file, *options]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert "Serving tanks" in server.stderr.readline()
            checked.save(tmp_path / "c.json")
            done = needs.cli("run", "c.json", "--link", "l.toml", "--arm", "--duration", "0.1", cwd=tmp_path)
            assert done.returncode == 0, done.stderr
        finally:
            server.send_signal(signal.SIGTERM)
        state = json.loads(server.communicate(timeout=60)[0])
    assert (server.returncode, state["outputs"]) == (0, {"pump": 0, "valve": 1})
    assert len((tmp_path / "t.csv").read_text().splitlines()) > state["samples"] > 0
    assert not (tmp_path / "port").is_symlink()
