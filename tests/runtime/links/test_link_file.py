import math
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import needs
import pidnn
from devices import tank_signals
from pidnn import InputError
from pidnn_kernel.signals import Actuator, Sensor, Signals
from pidnn_runtime.links.connect import prepare
from pidnn_runtime.links.endpoint import Endpoint, parse_url
from pidnn_runtime.links.link_file import default_link, parse_link
from pidnn_runtime.links.registers import Register, group

TCP = 'url = "modbus-tcp://127.0.0.1"\n'
LEVEL = 'sensors.level = { reference = 30001, type = "float32" }\n'
PUMP = 'actuators.pump = { address = 0, type = "float32" }\n'


def sensor(keys, top=""):
    return parse_link(f"{TCP}{top}\n{PUMP}sensors.level = {{ {keys} }}", tank_signals()).registers["sensors", "level"]


@pytest.mark.parametrize(
    ("wire", "order", "value"),
    [
        ("DA77FB41", "DCBA", 31.4335),
        ("077A429B", "CDAB", 77.5146),
        ("47F12000", "ABCD", 123456),
        ("F1470020", "BADC", 123456),
    ],
)
def test_order_names_match_the_bytes_on_the_wire(wire, order, value):
    register = Register("input", 0, "float32", order)
    assert register.decode(bytes.fromhex(wire)) == pytest.approx(value, abs=1e-4)
    assert register.encode(register.decode(bytes.fromhex(wire))).hex().upper() == wire


def test_low_word_first_reverses_all_four_words_of_a_float64():
    words = struct.unpack(">4H", struct.pack(">d", math.pi))
    assert Register("input", 0, "float64", "CDAB").decode(struct.pack(">4H", *words[::-1])) == math.pi


def test_signed_values_keep_their_sign_both_ways():
    register = Register("holding", 0, "int16", scale=0.1)
    assert register.decode((65132).to_bytes(2)) == pytest.approx(-40.4)
    assert int.from_bytes(register.encode(-10.0)) == 65436


def test_a_read_back_that_is_one_count_off_is_outside_the_resolution():
    assert Register("coil", 0, "bool", limits=(0, 1)).resolution < 1


def test_the_documented_link_file_loads():
    page = (needs.ROOT / "docs/links.md").read_text(encoding="utf-8")
    link = parse_link(page.split("```toml\n")[1].split("```")[0], pidnn.load_plant("wood-berry").signals)
    assert link.registers["sensors", "bottom"].address == 2


def test_scaling_rounds():
    assert int.from_bytes(Register("holding", 0, "int16", scale=0.1).encode(5.1)) == 51


@pytest.mark.parametrize("kind", ["int16", "uint16"])
def test_a_fault_marker_is_a_bad_sample_before_scaling(kind):
    register = sensor(f'reference = 30001, type = "{kind}", scale = 0.1, offset = 3, faults = [0x8000]')
    assert math.isnan(register.decode(b"\x80\x00"))
    assert register.decode(b"\x00\x0a") == 4


def test_a_float_marker_matches_its_float32_form():
    assert math.isnan(
        sensor('reference = 30001, type = "float32", faults = [-999.9]').decode(struct.pack(">f", -999.9))
    )


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.sampled_from(["int16", "int32", "float32"]), st.floats(-30, 0), st.floats(1, 30), st.sampled_from([0.1, -0.007])
)
def test_rounding_never_leaves_an_actuators_range(kind, low, high, scale):
    register = Register("holding", 0, kind, scale=scale, limits=(low, high))
    for limit in (low, high):
        held = register.decode(register.encode(limit))
        assert low - 1e-6 * abs(scale) <= held <= high + 1e-6 * abs(scale)
        assert abs(held - limit) <= register.resolution


@pytest.mark.parametrize(
    ("reference", "place"),
    [("40003", ("holding", 2)), ("30001", ("input", 0)), ("465535", ("holding", 65534)), ('"300010"', ("input", 9))],
)
def test_references_count_from_one(reference, place):
    register = sensor(f'reference = {reference}, type = "int16"')
    assert (register.table, register.address) == place


def test_the_files_order_applies_to_long_values_only():
    assert sensor('reference = 30001, type = "int32"', 'order = "DCBA"').decode(b"\1\0\0\0") == 1
    assert sensor('reference = 30001, type = "int16"', 'order = "DCBA"').decode(b"\0\1") == 1


def test_neighbours_share_a_block_and_no_value_is_split():
    registers = {("sensors", str(k)): Register("input", 2 * k, "float32") for k in range(64)}
    registers["sensors", "far"] = Register("input", 131, "int16")
    assert [(b.address, b.count) for b in group(registers, 125)] == [(0, 124), (124, 4), (131, 1)]
    assert [(b.address, b.count) for b in group(registers, 125, max_gap=3)] == [(0, 124), (124, 8)]


def test_urls_have_the_protocols_defaults():
    assert parse_url("Modbus-RTU:///dev/ttyUSB0", "") == Endpoint("modbus-rtu", "/dev/ttyUSB0", 0, 19200, "E", 1)
    assert parse_url("serial://COM3?baud=9600&stop_bits=2", "") == Endpoint("serial", "COM3", 0, 9600, "N", 2)
    assert parse_url("modbus-tcp://[::1]", "") == Endpoint("modbus-tcp", "::1", 502)


def test_the_default_link_keeps_any_name_as_text():
    name = 'a"]\\ [b].é🌡'
    signals = Signals(
        sensors=(Sensor(name=name, min=0, max=1, nominal=0),), actuators=(Actuator(name="u", min=0, max=1, nominal=0),)
    )
    assert list(default_link(signals, "modbus-tcp://127.0.0.1").registers) == [("sensors", name), ("actuators", "u")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TCP + LEVEL, "actuators.pump: missing"),
        (TCP + LEVEL + PUMP + "heartbeat.address = 1", r"actuators.pump \(holding 0 to 1\) overlaps heartbeat"),
        (TCP + LEVEL + PUMP.replace("pump", "pmup"), "Did you mean 'pump'"),
        (TCP + LEVEL + PUMP + PUMP.replace("pump", "PUMP"), "given twice"),
        (TCP + PUMP + LEVEL.replace("reference = 30001", "address = 9"), "table: missing"),
        (TCP + LEVEL + "actuators.pump.address = 0", "type: missing"),
        (TCP + LEVEL + PUMP.replace("address = 0", "reference = 30005"), "input table cannot be written"),
        (TCP + LEVEL + PUMP.replace("address = 0", "reference = 40000"), "40000 is not one"),
        (TCP + LEVEL + PUMP.replace("address = 0", "address = 65535"), "runs past"),
        (TCP + LEVEL + PUMP.replace('"float32"', '"int16", scale = 0.001'), "int16 cannot carry"),
        (TCP + LEVEL + PUMP.replace('"float32"', '"int16", scale = 1000'), "int16 cannot carry"),
        (TCP + LEVEL + PUMP.replace('"float32"', '"int16", scale = 0'), "scale: must be"),
        (TCP + "single_writes = true\n" + LEVEL + PUMP, "in halves"),
        ('url = "modbus-rtu://COM1"\nunit_id = 0\n' + LEVEL + PUMP, "1 to 247"),
        ('url = "modbus-rtu://COM1?baudrate=9600"', "url.baudrate: unknown key"),
        ('url = "modbus-tcp://127.0.0.1:70000"', "out of range"),
        ('url = "127.0.0.1:502"', "not a URL"),
        ('url = "serial://COM1"\n' + LEVEL, "has no registers"),
        ('url = "tclab://COM1"', "sensors.level: needs a `channel`"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(InputError, match=f"^plc.toml: .*{message}"):
        parse_link(text, tank_signals(), "plc.toml")


def test_a_timeout_shorter_than_the_line_time_is_refused():
    link = parse_link('url = "modbus-rtu://COM1?baud=9600"\ntimeout = 0.003\n' + LEVEL + PUMP, tank_signals())
    with pytest.raises(InputError, match="timeout: 3 ms is less than"):
        prepare(link)


def test_a_period_shorter_than_the_line_time_is_refused():
    # Six registers each way are 54 characters of 11 bits, and four gaps of 3.5: 77.9 ms at 9600 baud.
    link = default_link(tank_signals(3), "modbus-rtu://COM1?baud=9600")
    prepare(link, 0.078)
    with pytest.raises(InputError, match=r"77\.9 ms on the line"):
        prepare(link, 0.077)


def test_a_reference_given_as_an_address_is_refused_unless_its_table_is_named():
    pump = 'actuators.pump = {{ address = 40011, type = "float32"{} }}'
    with pytest.raises(InputError, match="Write `reference = 40011`"):
        parse_link(TCP + LEVEL + pump.format(""), tank_signals())
    link = parse_link(TCP + LEVEL + pump.format(', table = "holding"'), tank_signals())
    assert link.registers["actuators", "pump"].address == 40011


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ('timeout = "2s"', "timeout: Expected a number, got text in quotes"),
        ("timeout =\xa02", "no-break space"),
    ],
)
def test_a_slip_in_typing_is_named_in_plain_words(top, message):
    with pytest.raises(InputError, match=message):
        sensor('reference = 30001, type = "int16"', top)
