"""How a number is held in Modbus registers, and which registers share a request."""

import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from pidnn_runtime.links.link import Key

TableName: TypeAlias = Literal["coil", "discrete", "input", "holding"]
TypeName: TypeAlias = Literal["bool", "int16", "uint16", "int32", "uint32", "float32", "float64"]
Order: TypeAlias = Literal["ABCD", "CDAB", "BADC", "DCBA"]

BIT_TABLES = ("coil", "discrete")
_CODES = {"bool": "H", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I", "float32": "f", "float64": "d"}


@dataclass(frozen=True)
class Register:
    """One value on a device: `value = raw * scale + offset`. A bit is handled as a word of 0 or 1."""

    table: TableName
    address: int
    type: TypeName
    order: Order = "ABCD"
    scale: float = 1.0
    offset: float = 0.0
    faults: tuple[float, ...] = ()
    """Raw values that mean a failed measurement."""
    limits: tuple[float, float] = (-math.inf, math.inf)
    """An actuator's range, which rounding must not leave."""

    def __str__(self) -> str:
        return span_text(self.table, self.address, self.count)

    @cached_property
    def count(self) -> int:
        """How many addresses it takes."""
        return self._struct.size // 2

    @cached_property
    def integer(self) -> bool:
        return not self.type.startswith("float")

    @property
    def raw_range(self) -> tuple[float, float]:
        if self.type == "bool":
            return 0, 1
        if self.integer:
            return np.iinfo(self.type).min, np.iinfo(self.type).max
        return float(np.finfo(self.type).min), float(np.finfo(self.type).max)

    @property
    def resolution(self) -> float:
        """How far `encode` may move a value that is within `limits`."""
        if self.integer:
            wanted = [raw for raw in sorted(map(self.to_raw, self.limits)) if math.isfinite(raw)]
            cuts = [abs(raw - limit) for raw, limit in zip(wanted, self.raw_limits, strict=False)]
            return abs(self.scale) * (max([0.5, *cuts]) + 1e-5)
        largest = max(map(abs, self.raw_limits)) * abs(self.scale) + abs(self.offset)
        return 2 * largest * float(np.finfo(self.type).eps)

    @cached_property
    def raw_limits(self) -> tuple[float, float]:
        """The lowest and highest raw values that are within `limits`."""
        low, high = np.clip(sorted(map(self.to_raw, self.limits)), *self.raw_range).tolist()
        if self.integer:
            return math.ceil(low - 1e-6), math.floor(high + 1e-6)
        near = np.array([low, high], dtype=self.type)
        outside = [float(near[0]) < low, float(near[1]) > high]
        low, high = np.where(outside, np.nextafter(near, near[::-1]), near).tolist()
        return low, high

    def to_raw(self, value: float) -> float:
        return (value - self.offset) / self.scale

    def decode(self, data: bytes, start: int = 0) -> float:
        """The value in `data`, which is as on the wire, from byte `start`. A fault marker gives NaN."""
        if self._swapped:
            data, start = _swap_bytes(data[start : start + 2 * self.count]), 0
        raw: float = self._struct.unpack_from(data, start)[0]
        return math.nan if raw in self.faults else raw * self.scale + self.offset

    def encode(self, value: float) -> bytes:
        """The wire bytes of the nearest value within the limits. NaN gives the first fault marker."""
        if value == value:
            low, high = self.raw_limits
            raw = min(max(self.to_raw(value), low), high)
        elif self.faults or not self.integer:
            raw = self.faults[0] if self.faults else value
        else:
            raise ValueError(f"{self}: {self.type} cannot hold NaN without a fault marker")
        data = self._struct.pack(round(raw) if self.integer else raw)
        return _swap_bytes(data) if self._swapped else data

    @cached_property
    def _struct(self) -> struct.Struct:
        return struct.Struct((">" if self.order in ("ABCD", "BADC") else "<") + _CODES[self.type])

    @cached_property
    def _swapped(self) -> bool:
        return self.order in ("BADC", "CDAB")


@dataclass
class Block:
    """Neighbouring registers that one request covers."""

    table: TableName
    address: int
    count: int = 0
    registers: dict[Key, Register] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{span_text(self.table, self.address, self.count)} ({', '.join(map(key_text, self.registers))})"


def group(registers: Mapping[Key, Register], max_count: int, max_gap: int = 0) -> list[Block]:
    """The fewest blocks of at most `max_count` addresses. No value is split, so none is torn."""
    blocks: list[Block] = []
    for key, register in sorted(registers.items(), key=lambda item: (item[1].table, item[1].address)):
        end = register.address + register.count
        last = blocks[-1] if blocks else None
        if not (
            last
            and last.table == register.table
            and register.address - (last.address + last.count) <= max_gap
            and end - last.address <= max_count
        ):
            blocks.append(last := Block(register.table, register.address))
        last.count = end - last.address
        last.registers[key] = register
    return blocks


def key_text(key: Key) -> str:
    return ".".join(filter(None, key))


def span_text(table: TableName, address: int, count: int) -> str:
    return f"{table} {address}" + (f" to {address + count - 1}" if count > 1 else "")


def _swap_bytes(data: bytes) -> bytes:
    swapped = bytearray(data)
    swapped[0::2], swapped[1::2] = data[1::2], data[0::2]
    return bytes(swapped)
