"""A plant's Modbus registers, and the requests that read and write them."""

import math
import struct
import time
from functools import lru_cache
from typing import get_args

import numpy as np

from pidnn_hil.rig.process import Process, Sample
from pidnn_kernel.errors import InputError
from pidnn_kernel.signals import names, nominals
from pidnn_runtime.links.link import Key
from pidnn_runtime.links.link_file import LinkFile
from pidnn_runtime.links.registers import BIT_TABLES, Register, TableName, group, key_text

ILLEGAL_FUNCTION, ILLEGAL_ADDRESS, ILLEGAL_VALUE, DEVICE_FAILURE, NO_SUCH_UNIT = 1, 2, 3, 4, 11
READS: dict[int, TableName] = {1: "coil", 2: "discrete", 3: "holding", 4: "input"}
WRITES: dict[int, TableName] = {5: "coil", 6: "holding", 15: "coil", 16: "holding", 23: "holding"}
_PLANT_OWNED = ("sensors", "disturbances", "readbacks")
_SCAN_PAUSE = 0.1
_SPAN = struct.Struct(">HH")


class RefusalError(Exception):
    """Its argument is the Modbus exception code."""


def request_size(pdu: bytes) -> int | None:
    """The whole length of the request that starts with `pdu`, or at least more than that. None if unknown."""
    head = {15: 6, 16: 6, 23: 10}.get(pdu[0])
    if head is None:
        return 5 if 1 <= pdu[0] <= 6 else None
    return head + (pdu[head - 1] if len(pdu) >= head else 0)


class Scan:
    """Keeps one client on one sample while it reads that in several requests.

    A scan ends when the client writes, repeats a request or pauses.
    """

    def __init__(self, process: Process, latching: bool) -> None:
        self._process, self._latching = process, latching
        self._sample, self._time = process.sample, -math.inf
        self._asked: set[tuple[str, int, int]] = set()

    def sample(self, request: tuple[str, int, int]) -> Sample:
        now = time.monotonic()
        if not self._latching or request in self._asked or now - self._time > _SCAN_PAUSE:
            self._sample, self._asked = self._process.sample, set()
        self._asked.add(request)
        self._time = now
        return self._sample

    def end(self) -> None:
        self._time = -math.inf


class Bank:
    """The four tables. Only what the link file maps can be read, and only the controller's part written."""

    def __init__(self, link: LinkFile, process: Process) -> None:
        self.link, self.process = link, process
        signals, registers = link.signals, link.registers
        self._words = {table: bytearray(2 * 65536) for table in get_args(TableName)}
        self._readable = {table: bytearray(65536) for table in get_args(TableName)}
        self._writable = {table: bytearray(65536) for table in get_args(TableName)}
        for block in group(registers, 65536, link.keys.max_gap):
            self._readable[block.table][block.address : block.address + block.count] = b"\1" * block.count
        read, moved = names(signals.readings), names(signals.actuators)
        self._index = {name: index for members in (read, moved) for index, name in enumerate(members)}
        for (section, name), register in registers.items():
            if section not in _PLANT_OWNED:
                self._writable[register.table][_addresses(register)] = b"\1" * register.count
            if section == "manual":
                self._store(register, process.outputs[self._index[name]])
            elif section in ("sensors", "disturbances"):
                _require_room(link, (section, name), self._index[name])
        self._shown: dict[Key, float] = {}
        self._arrived: dict[Key, set[int]] = {}
        self._covered = lru_cache(256)(self._cover)

    def answer(self, pdu: bytes, scan: Scan) -> bytes:
        """The reply to a request. One that is refused changes nothing."""
        try:
            return pdu[:1] + self._carry_out(pdu, scan)
        except RefusalError as refusal:
            return bytes([pdu[0] | 0x80, *refusal.args])

    def _carry_out(self, pdu: bytes, scan: Scan) -> bytes:
        function, size = pdu[0], request_size(pdu)
        if size != len(pdu):
            raise RefusalError(ILLEGAL_FUNCTION if size is None else ILLEGAL_VALUE)
        address, count = _SPAN.unpack_from(pdu, 1)
        if function in READS:
            self._check(self._readable, READS[function], address, count, 2000 if function < 3 else 125)
            return self._read(READS[function], address, count, scan)
        if function == 23:
            self._check(self._readable, "holding", address, count, 125)
        start, words = (address, pdu[3:]) if function == 6 else _written(pdu)
        self._check(self._writable, WRITES[function], start, len(words) // 2, 1968 if function == 15 else 123)
        self._write(WRITES[function], start, words)
        scan.end()
        return self._read("holding", address, count, scan) if function == 23 else pdu[1:5]

    @staticmethod
    def _check(allowed: dict[str, bytearray], table: str, address: int, count: int, most: int) -> None:
        if not 1 <= count <= most:
            raise RefusalError(ILLEGAL_VALUE)
        if allowed[table].count(1, address, address + count) != count:
            raise RefusalError(ILLEGAL_ADDRESS)

    def _cover(self, table: str, address: int, count: int) -> list[tuple[Key, Register]]:
        return [
            (key, register)
            for key, register in self.link.registers.items()
            if register.table == table and address - register.count < register.address < address + count
        ]

    def _read(self, table: str, address: int, count: int, scan: Scan) -> bytes:
        covered = self._covered(table, address, count)
        changing = any(section in _PLANT_OWNED for (section, _), _ in covered)
        self._refresh(covered, scan.sample((table, address, count)) if changing else self.process.sample)
        data = bytes(self._words[table][2 * address : 2 * (address + count)])
        if table in BIT_TABLES:
            data = np.packbits(np.frombuffer(data, ">u2") != 0, bitorder="little").tobytes()
        return bytes([len(data)]) + data

    def _refresh(self, covered: list[tuple[Key, Register]], sample: Sample) -> None:
        """Store the values that changed on the plant's side. Others stay as a client wrote them."""
        sources = {
            "sensors": sample.readings,
            "disturbances": sample.readings,
            "readbacks": sample.positions,
            "setpoints": sample.setpoints,
            "actuators": self.process.outputs,
        }
        for key, register in covered:
            if key[0] in sources and (value := sources[key[0]][self._index[key[1]]]) != self._shown.get(key):
                try:
                    self._store(register, value)
                except ValueError:  # A dead sensor, in an integer register without a fault marker.
                    raise RefusalError(DEVICE_FAILURE) from None
                self._shown[key] = value

    def _write(self, table: str, address: int, words: bytes) -> None:
        covered, memory = self._covered(table, address, len(words) // 2), self._words[table]
        self._refresh(covered, self.process.sample)
        span = slice(2 * address, 2 * address + len(words))
        before, memory[span] = memory[span], words
        outputs: dict[int, float] = {}
        for key, register in covered:
            # Half of a new float beside half of the old one must not reach the plant.
            own = range(register.address, register.address + register.count)
            arrived = self._arrived.setdefault(key, set())
            arrived.update(word for word in own if 0 <= word - address < len(words) // 2)
            if len(arrived) == register.count:
                arrived.clear()
                if key[0] == "actuators":
                    outputs[self._index[key[1]]] = self._load(register)
        if not self.process.command(outputs, beat=("heartbeat", "") not in self.link.registers):
            memory[span] = before
            raise RefusalError(ILLEGAL_VALUE)
        for key, register in covered:
            if key[0] == "actuators":
                self._shown[key] = self.process.outputs[self._index[key[1]]]
            elif key[0] == "heartbeat" and (beat := self._load(register)) != self._shown.get(key):
                self._shown[key] = beat
                self.process.command({}, beat=True)

    def _store(self, register: Register, value: float) -> None:
        self._words[register.table][_addresses(register, 2)] = register.encode(value)

    def _load(self, register: Register) -> float:
        return register.decode(bytes(self._words[register.table][_addresses(register, 2)]))


def _addresses(register: Register, width: int = 1) -> slice:
    return slice(width * register.address, width * (register.address + register.count))


def _written(pdu: bytes) -> tuple[int, bytes]:
    """The first address and the words of a write. A bit is a word of 0 or 1."""
    offset = 5 if pdu[0] == 23 else 1
    (address, count), data = _SPAN.unpack_from(pdu, offset), pdu[offset + 5 :]
    if pdu[0] == 5 and count in (0, 0xFF00):
        return address, bytes([0, count != 0])
    if pdu[0] == 15 and len(data) == -(-count // 8):
        bits = np.unpackbits(np.frombuffer(data, np.uint8), count=count, bitorder="little")
        return address, bits.astype(">u2").tobytes()
    if pdu[0] in (16, 23) and len(data) == 2 * count:
        return address, data
    raise RefusalError(ILLEGAL_VALUE)


def _require_room(link: LinkFile, key: Key, index: int) -> None:
    nominal, register = nominals(link.signals.readings)[index], link.registers[key]
    low, high = register.raw_range
    if not low - 1 <= register.to_raw(nominal) <= high + 1:
        raise InputError(
            f"{link.source}: {key_text(key)}: {register.type} cannot carry its nominal value, {nominal:g}. "
            "Check type, scale and offset."
        )
