import math
import time
from contextlib import closing, suppress

import pytest

from devices import RtuDevice, TcpDevice, eventually, tank_signals, with_crc
from pidnn import LinkError
from pidnn_runtime.links.connect import connect, prepare
from pidnn_runtime.links.link_file import default_link, parse_link

LEVEL = 'sensors.level = { reference = 30001, type = "uint16" }\n'
PUMP = 'actuators.pump = { reference = 40001, type = "uint16" }\n'
SHORT = 0.05


@pytest.fixture(params=[TcpDevice, RtuDevice])
def device(request):
    with request.param() as device:
        yield device


def link_file(device, text=LEVEL + PUMP, loops=1, timeout=5):
    return parse_link(f'url = "{device.url}"\ntimeout = {timeout}\nstart_time = 0\n{text}', tank_signals(loops))


def opened(*arguments, **options):
    return closing(connect(link_file(*arguments, **options)))


def times_out(link, call):
    link.timeout = SHORT
    with pytest.raises(LinkError):
        call()
    link.timeout = 5


def test_reference_40001_is_function_3_at_address_0(device):
    device.holding[0] = 17
    with opened(device) as link:
        assert link.read_back() == [17]
    assert device.calls[-1] == (3, 0, 1)
    assert not device.written


def test_neighbours_share_one_request_and_keep_their_order(device):
    device.inputs[:6] = [0, 0x3F80, 0, 0x4000, 0, 0x4040]
    text = 'order = "CDAB"\n' + "".join(
        f'sensors.level{k + 1} = {{ table = "input", address = {2 * k}, type = "float32" }}\n'
        f'actuators.pump{k + 1} = {{ address = {k}, type = "int16", scale = 0.1 }}\n'
        for k in range(3)
    )
    with opened(device, text, 3) as link:
        device.calls.clear()
        assert link.read().measurements == [1, 2, 3]
        link.write([5.1, 0, 100], 0)
    assert device.calls == [(4, 0, 6), (16, 0, 3)]
    assert device.holding[:3] == [51, 0, 1000]


def test_a_fault_marker_is_a_bad_sample_on_every_channel(device):
    device.inputs[:3] = [0x8000] * 3
    text = "".join(
        f'sensors.level{k} = {{ reference = 3000{k}, type = "int16", faults = [0x8000] }}\n'
        f'actuators.pump{k} = {{ reference = 4000{k}, type = "int16" }}\n'
        for k in (1, 2, 3)
    )
    with opened(device, text, 3) as link:
        assert [math.isnan(value) for value in link.read().measurements] == [True] * 3


@pytest.mark.parametrize(("functions", "key"), [({15, 16}, ""), ({5, 6}, "single_writes = true\n")])
def test_a_device_with_either_kind_of_write_can_be_driven(device, functions, key):
    device.functions, device.discretes[3] = {1, 2, 3, 4, *functions}, 1
    bits = 'heartbeat.reference = "00002"\nstatus = { table = "coil", address = 2 }\nresume.reference = 10004\n'
    with opened(device, key + LEVEL + PUMP + bits) as link:
        assert link.read().controls == {("resume", ""): 1}
        link.write([42], 4)
        assert (device.holding[0], device.coils[:3]) == (42, [0, 1, 0])
        link.write([43], 2)
        assert (device.holding[0], device.coils[:3]) == (43, [0, 0, 1])


def test_the_heartbeat_goes_on_from_its_value_and_only_if_the_outputs_arrived(device):
    device.holding[0] = 32766
    with opened(device, LEVEL + PUMP.replace("40001", "40011") + "heartbeat.address = 0") as link:
        link.write([1], 0)
        assert device.holding[0] == 32767
        device.once(lambda request, reply: [])
        times_out(link, lambda: link.write([1], 2))
        link.write([1], 0)
    assert device.holding[0] == 0


def test_a_refused_block_does_not_keep_the_safe_value_from_the_next(device):
    text = "".join(
        f'sensors.level{k} = {{ reference = 3000{k}, type = "int16" }}\n'
        f'actuators.pump{k} = {{ address = {10 * k}, type = "int16" }}\n'
        for k in (1, 2)
    )
    with opened(device, text, 2) as link:
        device.once(lambda request, reply: [])
        times_out(link, lambda: link.write([5, 6], 2))
        eventually(lambda: device.holding[20] == 6)


@pytest.mark.parametrize("stalls", [1, 2, 3, 6])
def test_a_late_reply_is_never_taken_for_the_next(device, stalls):
    held = []
    with opened(device) as link:
        device.inputs[0] = 1
        device.tamper = lambda request, reply: held.append((request, reply)) or []
        for _ in range(stalls):
            times_out(link, link.read)
        eventually(lambda: len(held) == stalls)
        device.inputs[0] = 2
        device.once(lambda request, reply: [*(late for _, late in held), reply])
        assert link.read().measurements == [2]
        device.inputs[0] = 3
        assert link.read().measurements == [3]


def test_a_write_is_sent_once(device):
    with opened(device) as link:
        device.once(lambda request, reply: [])
        times_out(link, lambda: link.write([7], 0))
        link.read()
    assert device.written == [(16, 0, 1)]


@pytest.mark.parametrize(
    "message", ["01 04 04 0001 0002", "01 03 02 0001", "02 04 02 0001", "01 04 01 07", "01 10 0001 0001"]
)
@pytest.mark.parametrize("call", ["read", "write"])
def test_a_reply_that_does_not_fit_its_request_is_an_error(device, message, call):
    wrong = bytes.fromhex(message)
    framed = with_crc if isinstance(device, RtuDevice) else lambda m: device.requests[-1][:4] + len(m).to_bytes(2) + m
    with opened(device) as link:
        device.once(lambda request, reply: [framed(wrong)])
        times_out(link, link.read if call == "read" else lambda: link.write([1], 0))
        assert link.read().measurements == [0]


def test_a_wrong_address_is_named_before_anything_is_written(device):
    with pytest.raises(LinkError, match=r"holding 40001 \(heartbeat\), with exception 2: it has no such address"):
        connect(link_file(device, LEVEL + PUMP + 'heartbeat = { table = "holding", address = 40001 }'))
    assert not device.written


def test_a_wrong_unit_is_named(device):
    with pytest.raises(LinkError, match=r"no reply.*unit_id"):
        connect(link_file(device, "unit_id = 7\n" + LEVEL + PUMP, timeout=SHORT))


def test_a_wrong_port_is_named(tmp_path):
    with TcpDevice() as device:
        device.tamper = lambda request, reply: [b"HTTP/1.1 400 Bad Request\r\n\r\n"]
        with pytest.raises(LinkError, match="not Modbus TCP"):
            connect(link_file(device))
    with pytest.raises(LinkError, match=f"127.0.0.1:{device.port}: cannot connect"):
        connect(link_file(device))
    with pytest.raises(LinkError, match=r"ttyUSB9: cannot open it.*plugged in"):
        connect(default_link(tank_signals(), f"modbus-rtu://{tmp_path}/ttyUSB9"))


def test_reads_resume_after_a_restart_of_the_server():
    with TcpDevice() as device:
        link = connect(link_file(device))
    with closing(link):
        for _ in range(2):
            with pytest.raises(LinkError):
                link.read()
        with TcpDevice(device.port) as again:
            again.inputs[0] = 9
            assert link.read().measurements == [9]


def test_a_silent_connection_is_kept_at_first_and_then_replaced():
    with TcpDevice() as device, opened(device) as link:
        for silences, connections in ((2, 1), (3, 2)):
            device.tamper = lambda request, reply: []
            for _ in range(silences):
                times_out(link, link.read)
            device.tamper = lambda request, reply: [reply]
            link.read()
            assert device.connections == connections


def test_a_dripping_reply_ends_at_the_deadline(device):
    with opened(device) as link:
        device.once(lambda request, reply: [part for byte in reply for part in (bytes([byte]), 0.6 * SHORT)])
        times_out(link, link.read)


@pytest.mark.parametrize("key", ["", "single_writes = true\n"])
def test_an_echo_without_a_device_is_no_reply(key):
    with RtuDevice() as line, closing(prepare(link_file(line, key + LEVEL + PUMP, timeout=0.2))) as link:
        line.tamper = lambda request, reply: [request]
        for call in (lambda: link.write([1], 0), link.read):
            with pytest.raises(LinkError, match="no reply"):
                call()


@pytest.mark.parametrize("key", ["", "single_writes = true\n"])
def test_an_echoing_adapter_works_until_the_device_goes(key):
    with RtuDevice() as device:
        device.tamper = lambda request, reply: [request, 0.001, reply]
        with opened(device, key + LEVEL + PUMP) as link:
            link.write([8], 0)
            assert link.read_back() == [8]
            device.tamper = lambda request, reply: [request]
            times_out(link, lambda: link.write([9], 0))


def test_noise_before_a_reply_is_skipped_and_a_bad_crc_is_named():
    with RtuDevice() as device, opened(device) as link:
        device.inputs[0] = 4
        device.once(lambda request, reply: [b"\0\1\4\2", reply[:3], 0.01, reply[3:]])
        assert link.read().measurements == [4]
        device.once(lambda request, reply: [reply[:4] + b"\5" + reply[5:]])
        with pytest.raises(LinkError, match="CRC"):
            link.read()


def test_a_device_that_refuses_the_probe_still_recovers():
    with RtuDevice() as device, opened(device, LEVEL.replace("30001", "30200") + PUMP) as link:
        device.once(lambda request, reply: [])
        times_out(link, link.read)
        device.inputs[199] = 6
        assert link.read().measurements == [6]
        assert (4, 199, 2) in device.calls


def test_a_write_reaches_a_device_that_cannot_be_heard():
    with RtuDevice() as device, opened(device) as link:
        device.tamper, link.timeout = lambda request, reply: [], SHORT
        for value in (1, 2):
            with suppress(LinkError):
                link.write([value], 2)
        eventually(lambda: device.holding[0] == 2)


def test_the_line_stays_quiet_for_the_configured_gap():
    times = []
    with RtuDevice() as device:
        device.tamper = lambda request, reply: times.append(time.monotonic()) or [reply]
        with opened(device, "frame_gap = 0.04\n" + LEVEL + PUMP) as link:
            link.write([1], 0)
    assert len(times) == 3
    assert min(times[1] - times[0], times[2] - times[1]) >= 0.04


def test_a_pty_opens_again_with_the_default_parity():
    with RtuDevice() as device:
        for _ in range(2):
            connect(default_link(tank_signals(), f"modbus-rtu://{device.path}")).close()
    assert len(device.calls) >= 4


def test_a_port_serves_one_run_at_a_time():
    with RtuDevice() as device, opened(device), pytest.raises(LinkError, match="Another program"):
        connect(link_file(device))
