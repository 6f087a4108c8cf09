"""Modbus requests, each with the shape that its reply must have."""

import struct
from typing import NamedTuple

from pymodbus.pdu import pack_bitstring, unpack_bitstring

from pidnn_runtime.links.registers import BIT_TABLES, Block, TableName

EXCEPTION = 0x80
_READS: dict[TableName, int] = {"coil": 1, "discrete": 2, "holding": 3, "input": 4}
_HEAD = struct.Struct(">BBHH")


class Shape(NamedTuple):
    """How a reply starts, from its unit id on, and how many bytes it has."""

    start: bytes
    size: int

    @property
    def refusal(self) -> "Shape":
        return Shape(bytes([self.start[0], self.start[1] | EXCEPTION]), 3)

    def fits(self, reply: bytes) -> bool:
        return len(reply) == self.size and reply.startswith(self.start)


class Request(NamedTuple):
    message: bytes
    """The unit id and the PDU."""
    reply: Shape

    @property
    def writes(self) -> bool:
        return self.message[1] > 4


def read_request(unit: int, table: TableName, address: int, count: int) -> Request:
    size = (count + 7) // 8 if table in BIT_TABLES else 2 * count
    return Request(_HEAD.pack(unit, _READS[table], address, count), Shape(bytes([unit, _READS[table], size]), 3 + size))


def words(block: Block, reply: bytes) -> bytes:
    """The data of a read's reply, as two bytes for each address."""
    if block.table in BIT_TABLES:
        return b"".join(bytes([0, bit]) for bit in unpack_bitstring(reply[3:]))
    return reply[3:]


def write_request(unit: int, block: Block, data: bytes, *, single: bool) -> Request:
    """`data` has two bytes for each address."""
    coils = block.table == "coil"
    if single:
        message = _HEAD.pack(
            unit, 5 if coils else 6, block.address, data[1] * 0xFF00 if coils else int.from_bytes(data)
        )
        return Request(message, Shape(message, 6))
    if coils:
        data = pack_bitstring([bool(bit) for bit in data[1::2]])
    head = _HEAD.pack(unit, 15 if coils else 16, block.address, block.count)
    return Request(head + bytes([len(data)]) + data, Shape(head, 6))
