"""The firmware on a Cortex-M4F in QEMU, over the serial protocol."""

import shlex
import struct
from dataclasses import replace

import numpy as np
import pytest

import needs
import pidnn
from exported import STRICT, closed_loop, full_controller, run
from pidnn_hil.firmware.qemu import boot
from pidnn_runtime.links.endpoint import parse_url
from pidnn_runtime.links.framed import FramedClient
from pidnn_runtime.links.frames import Frame, Kind
from pidnn_runtime.links.port import Port

CONTROLLER = full_controller(3, 2)
PATIENT = {"timeout": 30, "start_time": 0}


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """Built from the exported folder, by the command in its note."""
    needs.tool("arm-none-eabi-gcc"), needs.tool("qemu-system-arm")
    folder = pidnn.export(CONTROLLER, "firmware", tmp_path_factory.mktemp("firmware")).folder
    note = (folder / "README.md").read_text().replace("\\\n", "")
    command = next(line for line in note.splitlines() if "arm-none-eabi-gcc" in line)
    run(*shlex.split(command), "-std=c99", *STRICT, cwd=folder)
    return folder / "firmware.elf"


@pytest.fixture
def url(image):
    with boot(image) as url:
        yield url


def test_a_board_gives_the_outputs_and_status_of_the_python_controller(url):
    vectors = closed_loop(3, 2, samples=1000)
    assert {"trip", "resume"} <= {vector.inputs.command for vector in vectors}
    with pidnn.RemoteController.open(CONTROLLER, url, **PATIENT) as board:
        board.start(vectors[0].inputs.values)
        for vector in vectors:
            given = vector.inputs
            if given.command:
                getattr(board, given.command)()
            for h, (mode, value) in enumerate(zip(given.modes, given.values, strict=True)):
                board.set_mode(h, ("auto", "manual", "tracking")[mode], value)
            assert board.step(given.setpoints, given.measurements, given.disturbances).tolist() == vector.outputs
            assert board.status == vector.status


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_emulate_runs_a_float64_controller_from_rest_in_either_precision(precision):
    needs.tool("arm-none-eabi-gcc"), needs.tool("qemu-system-arm")
    controller = full_controller(1, 1, "float64", disturbances=0)
    local = pidnn.Controller(replace(controller.law, precision=precision))
    with pidnn.emulate(controller, precision) as chip:
        assert chip.precision == precision
        for measurement in (30, 31, 1e300, 29):
            assert chip.step([31], [measurement]) == local.step([31], [measurement])
    with pytest.raises(pidnn.LinkError):
        chip.step([31], [30])


def test_a_board_with_another_controller_is_refused(url):
    other = full_controller(3, 2, unit="K")
    with (
        pytest.raises(pidnn.LinkError, match="the device runs the controller"),
        pidnn.RemoteController.open(other, url, **PATIENT),
    ):
        pass


def test_the_firmware_refuses_bad_requests_and_outlives_noise(url):
    port = Port(parse_url(url, "test"), 30)
    client, step = FramedClient(port), bytes(2) + struct.pack("<9f", 30, 40, 50, 30, 40, 50, 0.1, 0, 0)
    assert client.hello()[:5] == (1, 3, 2, 1, 4)
    for kind, payload, why in (
        (Kind.STEP, step, "device fault"),  # As after a reboot.
        (Kind.STEP, step[:-1], "wrong length"),
        (Kind.READ, b"", "unknown kind"),
        (Kind.COMMAND, bytes([9, *bytes(8)]), "unknown kind"),
    ):
        with pytest.raises(pidnn.LinkError, match=why):
            client.ask(kind, payload)
    client.ask(Kind.COMMAND, bytes(9), 0)
    trip = Frame(Kind.COMMAND, 1, bytes([2, *bytes(8)])).encode()
    damaged = (trip[:k] + bytes([trip[k] ^ 4]) + trip[k + 1 :] for k in range(1, len(trip) - 1))
    port.send(b"".join(damaged) + np.random.default_rng(0).bytes(1000) + b"\xdb" * 300)
    assert struct.unpack("<B2f", client.ask(Kind.STEP, step)) == pytest.approx((0, 7.3, 7.3))
    port.close()
