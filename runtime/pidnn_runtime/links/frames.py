"""The frames of pidnn's serial protocol, for the host and the device. docs/links.md specifies them."""

import struct
import zlib
from enum import IntEnum
from typing import NamedTuple, Self

VERSION = 1
REPLY = 0x80
"""A reply's kind is its request's plus this, so an echo is never taken for a reply."""
MAX_FRAME = 4096
"""Bytes, before escaping. The largest frame, a STEP of 64 signals of each kind in float64, has 2,119."""

_END, _ESCAPE = b"\xc0", b"\xdb"
_HEADER = struct.Struct("<BH")
_CRC_RESIDUE = 0x2144DF1C


class Kind(IntEnum):
    HELLO = 1
    READ = 2
    WRITE = 3
    READ_BACK = 4
    STEP = 5
    COMMAND = 6
    ERROR = 0xFF


class Refusal(IntEnum):
    """The payload of an ERROR."""

    UNKNOWN_KIND = 1
    WRONG_LENGTH = 2
    DEVICE_FAULT = 3


class Role(IntEnum):
    PLANT = 0
    CONTROLLER = 1


class Frame(NamedTuple):
    kind: int
    sequence: int
    payload: bytes = b""

    def encode(self) -> bytes:
        body = _HEADER.pack(self.kind, self.sequence) + self.payload
        body += zlib.crc32(body).to_bytes(4, "little")
        return _END + body.replace(_ESCAPE, b"\xdb\xdd").replace(_END, b"\xdb\xdc") + _END

    def reply(self, payload: bytes = b"") -> "Frame":
        return Frame(self.kind | REPLY, self.sequence, payload)

    def refuse(self, why: Refusal) -> "Frame":
        return Frame(Kind.ERROR, self.sequence, bytes([why]))


class Hello(NamedTuple):
    """What a device says of itself."""

    role: int
    sensors: int
    actuators: int
    disturbances: int
    width: int = 4
    """Bytes in a real: 4 or 8."""
    identity: bytes = b""
    """A controller's SHA-256."""

    def encode(self) -> bytes:
        return bytes([VERSION, *self[:5]]) + self.identity

    @classmethod
    def decode(cls, payload: bytes) -> Self:
        if len(payload) < 6 or payload[0] != VERSION or payload[5] not in (4, 8):
            raise ValueError(f"its HELLO ({payload[:6].hex(' ')}) is not that of protocol version {VERSION}")
        role, sensors, actuators, disturbances, width = payload[1:6]
        return cls(role, sensors, actuators, disturbances, width, payload[6:])

    def reals(self, count: int) -> struct.Struct:
        return struct.Struct(f"<{count}{'f' if self.width == 4 else 'd'}")


class Parser:
    """Turns a stream of bytes, however it is cut up, into the frames that are whole and intact."""

    def __init__(self) -> None:
        self.damaged = 0
        self._rest = b""

    def feed(self, data: bytes) -> list[Frame]:
        *chunks, rest = (self._rest + data).split(_END)
        # What is kept of an endless frame is still too long to be accepted.
        self._rest = rest[: 2 * MAX_FRAME + 2]
        frames = []
        for chunk in filter(None, chunks):
            body = chunk.replace(b"\xdb\xdc", _END).replace(b"\xdb\xdd", _ESCAPE)
            if 7 <= len(body) <= MAX_FRAME and zlib.crc32(body) == _CRC_RESIDUE:
                kind, sequence = _HEADER.unpack_from(body)
                frames.append(Frame(kind, sequence, body[3:-4]))
            else:
                self.damaged += 1
        return frames
