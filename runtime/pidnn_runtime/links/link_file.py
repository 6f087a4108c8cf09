"""The link file: which device to reach, and where each signal lives on it."""

import json
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated, Literal

import msgspec

from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import PathLike, read_text
from pidnn_kernel.files.schema import Table, find_name, parse_toml
from pidnn_kernel.signals import Actuator, Signal, Signals, names
from pidnn_runtime.links.endpoint import Endpoint, parse_url
from pidnn_runtime.links.link import Key
from pidnn_runtime.links.registers import BIT_TABLES, Order, Register, TableName, TypeName, key_text

WRITTEN = ("actuators", "heartbeat", "status")
"""The tables of the link file whose registers the controller writes. It reads all others."""
_FLAGS = ("heartbeat", "status", "resume", "reload")
_REFERENCES: dict[int, TableName] = {0: "coil", 1: "discrete", 3: "input", 4: "holding"}
_CHANNELS = {"sensors": ("T1", "T2"), "disturbances": ("T1", "T2"), "actuators": ("Q1", "Q2")}


class RegisterKeys(Table, frozen=True, kw_only=True):
    table: TableName | None = None
    address: Annotated[int, msgspec.Meta(ge=0, le=65535)] | None = None
    reference: int | str | None = None
    type: TypeName | None = None
    order: Order | None = None
    scale: float = 1.0
    offset: float = 0.0
    faults: tuple[float, ...] = ()
    channel: Literal["T1", "T2", "Q1", "Q2"] | None = None


class LinkKeys(Table, frozen=True, kw_only=True):
    url: str
    unit_id: Annotated[int, msgspec.Meta(ge=0, le=255)] = 1
    timeout: Annotated[float, msgspec.Meta(gt=0, le=10)] | None = None
    frame_gap: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.0
    start_time: Annotated[float, msgspec.Meta(ge=0, le=60)] = 3.0
    order: Order = "ABCD"
    max_registers: Annotated[int, msgspec.Meta(ge=4, le=125)] = 125
    max_gap: Annotated[int, msgspec.Meta(ge=0, le=123)] = 0
    single_writes: bool = False
    sensors: dict[str, RegisterKeys] = msgspec.field(default_factory=dict)
    disturbances: dict[str, RegisterKeys] = msgspec.field(default_factory=dict)
    actuators: dict[str, RegisterKeys] = msgspec.field(default_factory=dict)
    setpoints: dict[str, RegisterKeys] = msgspec.field(default_factory=dict)
    modes: dict[str, RegisterKeys] = msgspec.field(default_factory=dict)
    manual: dict[str, RegisterKeys] = msgspec.field(default_factory=dict)
    readbacks: dict[str, RegisterKeys] = msgspec.field(default_factory=dict)
    heartbeat: RegisterKeys | None = None
    status: RegisterKeys | None = None
    resume: RegisterKeys | None = None
    reload: RegisterKeys | None = None


@dataclass(frozen=True)
class LinkFile:
    """A link file, checked against the signals that it serves."""

    source: str
    signals: Signals
    endpoint: Endpoint
    keys: LinkKeys
    """As written: `unit_id`, `timeout` and the other settings."""
    registers: dict[Key, Register]
    """For Modbus, by table of the file and the signal's declared name."""
    channels: dict[Key, str]
    """For TCLab."""


def load_link(path: PathLike, signals: Signals) -> LinkFile:
    if re.match(r"[a-z-]{3,}:[/\\]", str(path)):
        raise InputError(f'{path}: a link file is needed here, not a URL. Put the URL in one, as `url = "..."`.')
    return parse_link(read_text(path), signals, str(path))


def parse_link(text: str, signals: Signals, source: str = "link") -> LinkFile:
    keys = parse_toml(text, LinkKeys, source)
    endpoint = parse_url(keys.url, source)
    entries = dict(_entries(keys, signals, source))
    needed = needed_keys(signals)
    link = LinkFile(source, signals, endpoint, keys, {}, {})
    if endpoint.scheme == "serial":
        if entries:
            raise InputError(
                f"{source}: {key_text(next(iter(entries)))}: a serial link has no registers; its signals are in "
                "the controller's order. Remove this table, or use a modbus-rtu URL."
            )
        return link
    if endpoint.scheme == "modbus-rtu" and not 1 <= keys.unit_id <= 247:
        raise InputError(f"{source}: unit_id: must be 1 to 247 on a serial line, not {keys.unit_id}")
    for key in dict.fromkeys([*needed, *entries]):
        try:
            if not endpoint.modbus:
                link.channels[key] = _channel(key, entries.get(key, RegisterKeys()), link.channels)
            elif key in entries:
                link.registers[key] = _register(key, entries[key], keys, signals)
            else:
                raise ValueError("missing. Add this table, with the signal's address and type.")
        except ValueError as error:
            raise InputError(f"{source}: {key_text(key)}: {error}") from None
    _refuse_overlaps(link)
    # One file serves controllers with and without feedforward.
    for unmeasured in {("disturbances", name) for name in names(signals.disturbances)} - set(needed):
        link.registers.pop(unmeasured, None)
        link.channels.pop(unmeasured, None)
    return link


def needed_keys(signals: Signals) -> list[Key]:
    """What every link carries, in order: sensors, measured disturbances, actuators."""
    tables: dict[str, tuple[Signal, ...]] = {
        "sensors": signals.sensors,
        "disturbances": signals.measured,
        "actuators": signals.actuators,
    }
    return [(table, name) for table, members in tables.items() for name in names(members)]


def default_link_text(signals: Signals, url: str, type: TypeName = "float32") -> str:
    """A link file with the readings in input registers and the actuators in holding registers, each from 0."""
    text = f"url = {json.dumps(url, ensure_ascii=False)}\n"
    addresses = {"input": 0, "holding": 0}
    for section, name in needed_keys(signals) if parse_url(url, "link").modbus else ():
        table = "holding" if section in WRITTEN else "input"
        text += f"\n[{section}.{json.dumps(name, ensure_ascii=False)}]\n"
        text += f'table = "{table}"\naddress = {addresses[table]}\ntype = "{type}"\n'
        addresses[table] += Register("input", 0, type).count
    return text


def default_link(signals: Signals, url: str, type: TypeName = "float32") -> LinkFile:
    return parse_link(default_link_text(signals, url, type), signals)


def _entries(keys: LinkKeys, signals: Signals, source: str) -> Iterator[tuple[Key, RegisterKeys]]:
    owners = {"sensors": "sensor", "setpoints": "sensor", "disturbances": "disturbance"}
    for section in (*owners, "actuators", "modes", "manual", "readbacks"):
        kind = owners.get(section, "actuator")
        known, where = names(getattr(signals, f"{kind}s")), f"{source}: {section}"
        entries = {find_name(name, known, where, kind): entry for name, entry in getattr(keys, section).items()}
        if len(entries) < len(getattr(keys, section)):
            raise InputError(f"{where}: a name is given twice, in different letter case. Keep one.")
        yield from (((section, name), entry) for name, entry in entries.items())
    yield from (((flag, ""), getattr(keys, flag)) for flag in _FLAGS if getattr(keys, flag))


def _channel(key: Key, entry: RegisterKeys, taken: dict[Key, str]) -> str:
    section, name = key
    if section not in _CHANNELS or entry != RegisterKeys(channel=entry.channel):
        raise ValueError("a TCLab link has only sensors, disturbances and actuators, with the key `channel`")
    channel = entry.channel or name.upper()
    if channel not in _CHANNELS[section] or channel in taken.values():
        raise ValueError(f"needs a `channel` of its own: {' or '.join(_CHANNELS[section])}")
    return channel


def _register(key: Key, entry: RegisterKeys, keys: LinkKeys, signals: Signals) -> Register:
    section, name = key
    table, address = _place(entry)
    if section in ("sensors", "disturbances", "readbacks") and entry.table is None and entry.reference is None:
        raise ValueError('table: missing. Give "input" or "holding": the same address is another register in each.')
    bits = table in BIT_TABLES
    kind = entry.type or ("bool" if bits else "uint16" if section in (*_FLAGS, "modes") else None)
    if kind is None:
        raise ValueError("type: missing. Give int16, uint16, int32, uint32, float32 or float64.")
    if bits != (kind == "bool"):
        raise ValueError(f"type: {kind} cannot be in the {table} table. Coils and discrete inputs are bool.")
    if entry.channel:
        raise ValueError("channel: is for TCLab links. Remove it.")
    if not 1e-30 <= abs(entry.scale) <= 1e30:
        raise ValueError("scale: must be between 1e-30 and 1e30 in size")
    if section in WRITTEN and table not in ("holding", "coil"):
        raise ValueError(f"the {table} table cannot be written. Use a holding register or a coil.")
    order = "ABCD" if bits else entry.order or keys.order
    if kind.endswith("16") and not entry.order:
        order = "ABCD"  # Devices that reorder the bytes of long values still send one register high byte first.
    register = Register(table, address, kind, order, entry.scale, entry.offset)
    if address + register.count > 65536:
        raise ValueError(f"address: {kind} at {address} runs past the last register, 65535")
    if section in WRITTEN and keys.single_writes and register.count > 1:
        raise ValueError(f"single_writes would send this {kind} in halves. Use a 16-bit type, or remove that key.")
    register = replace(register, faults=tuple(_marker(value, register) for value in entry.faults))
    if section == "actuators":
        return _limited(register, signals.actuators[names(signals.actuators).index(name)])
    return register


def _place(entry: RegisterKeys) -> tuple[TableName, int]:
    if entry.reference is None:
        if entry.address is None:
            raise ValueError("address: missing. Give a zero-based address, or a reference such as 40001.")
        # Many PLCs have every address, so a write to the wrong one would not be refused.
        if entry.table is None and entry.address // 10_000 in (3, 4) and entry.address % 10_000:
            raise ValueError(
                f"address: {entry.address} looks like a reference. Write `reference = {entry.address}`, "
                "or add `table` if it really is counted from 0."
            )
        return entry.table or "holding", entry.address
    if entry.address is not None:
        raise ValueError("has both a reference and an address. Keep one.")
    digits = str(entry.reference).strip()
    if digits.isdecimal() and len(digits) in (5, 6) and int(digits[0]) in _REFERENCES:
        table, number = _REFERENCES[int(digits[0])], int(digits[1:])
        if entry.table not in (None, table):
            raise ValueError(f"reference {digits} is in the {table} table, not {entry.table}. Remove `table`.")
        if 1 <= number <= 65536:
            return table, number - 1
    raise ValueError(
        f'reference: {digits} is not one. They have 5 or 6 digits, and start at "00001" (coil), 10001 (discrete), '
        "30001 (input) and 40001 (holding)."
    )


def _marker(value: float, register: Register) -> float:
    low, high = register.raw_range
    if register.integer and high < value <= high - low:
        value -= high - low + 1  # Manuals give the marker of a signed register as its bits: 0x8000.
    if not low <= value <= high or (register.integer and value % 1):
        raise ValueError(f"faults: {value:g} is not a raw value of {register.type}")
    return float(struct.unpack("f", struct.pack("f", value))[0]) if register.type == "float32" else value


def _limited(register: Register, actuator: Actuator) -> Register:
    register = replace(register, limits=(actuator.min, actuator.max))
    low, high = register.raw_range
    slack = 1 if register.integer else 0
    wanted = sorted(map(register.to_raw, register.limits))
    if wanted[0] < low - slack or wanted[1] > high + slack or register.raw_limits[0] >= register.raw_limits[1]:
        raise ValueError(
            f"its range, {actuator.min:g} to {actuator.max:g}, needs the raw values {wanted[0]:g} to {wanted[1]:g}, "
            f"which {register.type} cannot carry. Check type, scale and offset."
        )
    return register


def _refuse_overlaps(link: LinkFile) -> None:
    ordered = sorted(link.registers.items(), key=lambda item: (item[1].table, item[1].address))
    for (key, register), (next_key, following) in pairwise(ordered):
        if register.table == following.table and following.address < register.address + register.count:
            raise InputError(
                f"{link.source}: {key_text(key)} ({register}) overlaps {key_text(next_key)} ({following}). "
                f"A {register.type} takes {register.count} of the addresses. Move one of them."
            )
