import random
import time
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import needs
from devices import FramedDevice, TclabDevice, eventually, tank_signals
from pidnn import LinkError
from pidnn_runtime.links.connect import connect
from pidnn_runtime.links.frames import MAX_FRAME, Frame, Kind, Parser
from pidnn_runtime.links.link_file import parse_link

awkward_bytes = st.lists(st.sampled_from(b"\xc0\xdb\xdc\xdd\0") | st.integers(0, 255), max_size=40).map(bytes)
frames = st.builds(Frame, st.integers(0, 255), st.integers(0, 65535), awkward_bytes)


def opened(device, keys="timeout = 5", url=None):
    signals = tank_signals(2, sensor="T", actuator="Q") if device.scheme == "tclab" else tank_signals()
    return closing(connect(parse_link(f'url = "{url or device.url}"\n{keys}', signals)))


def fails(link, call, timeout=0.05):
    link.timeout = timeout
    with pytest.raises(LinkError):
        call()
    link.timeout = 5


def test_the_documented_bytes_are_the_real_ones():
    page, request = (needs.ROOT / "docs/links.md").read_text(encoding="utf-8"), Frame(Kind.READ, 1)
    for frame in (request, request.reply(b"\0\0\0\xc0")):
        assert frame.encode().hex(" ").upper() in page


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.tuples(awkward_bytes, frames), max_size=5), st.integers(1, 50))
def test_every_frame_is_found_among_noise_however_the_stream_is_cut(items, size):
    stream, parser = b"".join(noise + frame.encode() for noise, frame in items), Parser()
    found = [frame for start in range(0, len(stream), size) for frame in parser.feed(stream[start : start + size])]
    assert found == [frame for _, frame in items]


def test_a_mutated_frame_is_dropped_or_intact_and_never_costs_the_next():
    rng, parser, dropped = random.Random(1), Parser(), 0
    for sequence in range(20_000):
        frame, following = Frame(0x82, sequence, rng.randbytes(rng.randrange(24))), Frame(0x83, sequence)
        data = bytearray(frame.encode())
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data))
            data[at : at + rng.randrange(3)] = rng.choice([b"", b"\xc0", b"\xdb", rng.randbytes(1), rng.randbytes(3)])
        found = parser.feed(bytes(data) + following.encode())
        assert found in ([following], [frame, following])
        dropped += len(found) == 1
    assert dropped > 15_000


def test_an_endless_frame_takes_no_memory():
    parser = Parser()
    for _ in range(100):
        assert parser.feed(b"x" * MAX_FRAME) == []
    assert len(parser._rest) < 3 * MAX_FRAME
    assert parser.feed(Frame(1, 2).encode()) == [Frame(1, 2)]


@pytest.mark.parametrize("width", [4, 8])
def test_a_board_is_read_and_written(width):
    with FramedDevice() as board:
        board.hello = board.hello[:5] + bytes([width])
        with opened(board) as link:
            assert link.read().measurements == (40,)
            link.write([33.3], 4)
            assert board.status == 4
            assert link.read_back() == (board.pump,) == pytest.approx((33.3,), abs=1e-5 if width == 4 else 0)


def test_late_replies_and_echoes_are_not_answers():
    held = []
    with FramedDevice() as board, opened(board) as link:
        board.once(lambda request, reply: held.append(reply) or [request])
        fails(link, link.read)
        eventually(lambda: held)
        board.level = 41
        board.once(lambda request, reply: [held[0], reply])
        assert link.read().measurements == (41,)


@pytest.mark.parametrize(
    ("hello", "message"),
    [("010002010004", "I/O with 2 sensors"), ("010101010004", "is a controller"), ("020001010004", "version 1")],
)
def test_another_device_is_refused(hello, message):
    with FramedDevice() as board:
        board.hello = bytes.fromhex(hello)
        with pytest.raises(LinkError, match=message):
            opened(board)


@pytest.mark.parametrize("kind", [FramedDevice, TclabDevice])
def test_a_board_that_is_deaf_while_it_boots_is_waited_for_and_never_reset_again(kind):
    with kind() as board:
        awake = time.monotonic() + 2
        board.tamper = lambda request, reply: [reply] if time.monotonic() > awake else []
        with opened(board, "") as link:
            board.tamper = lambda request, reply: []
            fails(link, link.read)
            board.tamper = lambda request, reply: [reply]
            link.read()
            assert link.wire.openings == 1


@pytest.mark.parametrize("kind", [FramedDevice, TclabDevice])
def test_a_silent_port_is_named(kind):
    with kind() as board:
        board.tamper = lambda request, reply: []
        with pytest.raises(LinkError, match=f"^{board.path}: no reply"):
            opened(board, "timeout = 0.03\nstart_time = 0.1")


def test_a_port_that_vanishes_is_opened_again_and_its_device_checked(tmp_path):
    name = tmp_path / "ttyACM0"
    with FramedDevice() as board:
        name.symlink_to(board.path)
        link = opened(board, url=f"serial://{name}").thing
    with closing(link), FramedDevice() as other:
        with pytest.raises(LinkError, match="gone"):
            link.read()
        name.unlink()
        name.symlink_to(other.path)
        other.hello = bytes([1, 0, 1, 2, 0, 4])
        with pytest.raises(LinkError, match="2 actuators"):
            link.write([1], 0)
        assert other.status is None
        other.hello = board.hello
        assert link.read().measurements == (40,)


def test_a_tclab_is_read_without_touching_its_heaters_and_then_driven():
    with TclabDevice() as lab, opened(lab) as link:
        assert (link.read().measurements, link.read_back()) == ([23.45, 31.5], [0, 0])
        assert lab.requests == [b"VER\n", b"T1\n", b"T2\n", b"R1\n", b"R2\n"]
        link.write([12.5, 100], 0)
        assert link.read_back() == [lab.values["Q1"], lab.values["Q2"]] == [12.5, 100]


def test_the_halves_of_a_tclab_line_are_never_numbers():
    with TclabDevice() as lab, opened(lab) as link:
        lab.once(lambda request, reply: lab.once(lambda request, reply: [b"3.45\r\n", reply]) or [b"2"])
        fails(link, link.read)
        lab.values["T1"] = 25
        assert link.read().measurements == [25, 31.5]


@pytest.mark.parametrize("parts", [[b"\r\n"], [b"1", 0.01] * 30, [b"nan\r\n"]])
def test_an_empty_endless_or_wordy_tclab_line_is_an_error(parts):
    with TclabDevice() as lab, opened(lab) as link:
        lab.once(lambda request, reply: parts)
        fails(link, link.read)


def test_a_tclab_recovers_after_an_outage_full_of_writes():
    with TclabDevice() as lab, opened(lab) as link:
        lab.tamper = lambda request, reply: []
        for _ in range(5):
            fails(link, link.read, 0.005)
            fails(link, lambda: link.write([0, 0], 2), 0.005)
        eventually(lambda: len(lab.requests) == 16)
        lab.tamper = lambda request, reply: [reply]
        assert link.read().measurements == [23.45, 31.5]
