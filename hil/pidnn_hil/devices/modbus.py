"""The device's side of Modbus TCP and Modbus RTU.

pymodbus's servers are not used: the RTU one keeps a broken frame, and both carry out half of a refused request.
"""

import struct
import time
from typing import NamedTuple

from pymodbus.framer.base import FramerRTU

from pidnn_hil.devices.bank import NO_SUCH_UNIT, WRITES, Bank, Scan, request_size
from pidnn_hil.devices.session import flip_bit

_HEADER = struct.Struct(">HHHB")
_MAX_PDU = 253
_FRAGMENT_LIFE = 0.1
"""Seconds. Far above the standard's 3.5 characters, because USB adapters deliver a frame in bursts."""


class Request(NamedTuple):
    unit: int
    pdu: bytes
    transaction: int = 0


class _Session:
    def __init__(self, bank: Bank, latching: bool) -> None:
        self._bank, self._scan = bank, Scan(bank.process, latching)
        self._unit = bank.link.keys.unit_id
        self._rest = b""

    def writes(self, request: Request) -> bool:
        return request.pdu[0] in WRITES


class TcpSession(_Session):
    def feed(self, data: bytes) -> list[Request]:
        self._rest += data
        requests = []
        while len(self._rest) >= _HEADER.size:
            transaction, protocol, length, unit = _HEADER.unpack_from(self._rest)
            if protocol or not 2 <= length <= _MAX_PDU + 1:
                raise ConnectionError("not Modbus TCP")
            if len(self._rest) < 6 + length:
                break
            requests.append(Request(unit, self._rest[7 : 6 + length], transaction))
            self._rest = self._rest[6 + length :]
        return requests

    def answer(self, request: Request) -> bytes:
        # 0 and 255 both mean the device at this address, and no gateway's.
        if request.unit in (self._unit, 0, 255):
            pdu = self._bank.answer(request.pdu, self._scan)
        else:
            pdu = bytes([request.pdu[0] | 0x80, NO_SUCH_UNIT])
        return _HEADER.pack(request.transaction, 0, len(pdu) + 1, request.unit) + pdu

    def damage(self, reply: bytes, position: int) -> bytes:
        # Only TCP's checksum guards the values, so damage that can be seen is in the unit, the function or the count.
        return reply[:6] + flip_bit(reply[6:9], position) + reply[9:]


class RtuSession(_Session):
    _heard = 0.0

    def feed(self, data: bytes) -> list[Request]:
        """Finds frames by unit, length and CRC, so a fragment or another unit's traffic delays nothing."""
        now = time.monotonic()
        rest = (self._rest if now - self._heard < _FRAGMENT_LIFE else b"") + data
        requests, start, self._heard = [], 0, now
        while start <= len(rest) - 4:
            if rest[start] in (self._unit, 0) and 0 < rest[start + 1] < 0x80:
                size = request_size(rest[start + 1 : start + 11])
                end = min(len(rest), start + _MAX_PDU + 3) if size is None else start + size + 3
                if end <= len(rest) and rest[start:end] == _sealed(rest[start : end - 2]):
                    requests.append(Request(rest[start], rest[start + 1 : end - 2]))
                    rest, start = rest[end:], -1
            start += 1
        self._rest = rest[-_MAX_PDU - 3 :]
        return requests

    def answer(self, request: Request) -> bytes:
        pdu = self._bank.answer(request.pdu, self._scan)
        return _sealed(bytes([request.unit]) + pdu) if request.unit else b""

    def damage(self, reply: bytes, position: int) -> bytes:
        return flip_bit(reply, position)


def _sealed(frame: bytes) -> bytes:
    return frame + FramerRTU.compute_CRC(frame).to_bytes(2)
