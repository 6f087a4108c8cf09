"""Modbus over one TCP connection."""

import socket
import struct
import sys
import time
from contextlib import suppress

from pymodbus.framer.base import FramerSocket

from pidnn_kernel.errors import LinkError
from pidnn_runtime.links.endpoint import Endpoint
from pidnn_runtime.links.modbus.request import Request

_HEADER = struct.Struct(">HHH")
_DISCARD_ON_CLOSE = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)
# One timeout keeps the connection, because only there is a late write sure to be applied before a newer one.
_TIMEOUTS_TO_RECONNECT = 3


class TcpTransport:
    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._endpoint, self.timeout = endpoint, timeout
        self._address = (endpoint.target, endpoint.port)
        self._framer = FramerSocket(False, None)
        self._socket: socket.socket | None = None
        self._buffer = b""
        self._transaction = self._timeouts = 0

    def exchange(self, request: Request) -> bytes:
        """Send the request once, and return the message that carries its transaction id."""
        deadline = time.monotonic() + self.timeout
        self._transaction = self._framer.next_transaction_id(self._transaction)
        channel = self._socket or self._connect()
        try:
            channel.sendall(self._framer.intern_encode(request.message, self._transaction))
            reply = self._receive(channel, deadline)
        except OSError as error:
            self._abandon()
            raise LinkError(f"{self._endpoint}: the connection broke: {error.strerror or error}") from None
        self._timeouts = 0 if reply else self._timeouts + 1
        if reply:
            return reply
        if self._timeouts >= _TIMEOUTS_TO_RECONNECT:
            self._abandon()
        raise LinkError(
            f"{self._endpoint}: no reply from unit {request.message[0]} in {self.timeout:.3g} s. Check unit_id, "
            "and that this is the device's Modbus port; or raise timeout."
        )

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket, self._buffer, self._timeouts = None, b"", 0

    def _connect(self) -> socket.socket:
        try:
            self._socket = channel = socket.create_connection(self._address, self.timeout)
            channel.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # A name is looked up only once, because a look-up has no deadline.
            self._address = channel.getpeername()[:2]
        except OSError as error:
            self.close()
            raise LinkError(
                f"{self._endpoint}: cannot connect: {error.strerror or error}. Check the host and the port in the "
                "link file, and that the device's Modbus server is on."
            ) from None
        return channel

    def _receive(self, channel: socket.socket, deadline: float) -> bytes | None:
        while True:
            while len(self._buffer) >= _HEADER.size:
                transaction, protocol, size = _HEADER.unpack_from(self._buffer)
                if protocol or not 3 <= size <= 254:
                    raise OSError("what came is not Modbus TCP. Check the port.")
                end = _HEADER.size + size
                if len(self._buffer) < end:
                    break
                message, self._buffer = self._buffer[_HEADER.size : end], self._buffer[end:]
                if transaction == self._transaction:
                    return message
            if (left := deadline - time.monotonic()) <= 0:
                return None
            channel.settimeout(left)
            try:
                data = channel.recv(1024)
            except TimeoutError:
                return None
            if not data:
                raise OSError("the device closed it")
            self._buffer += data

    def _abandon(self) -> None:
        """Close without sending what is still queued: those outputs are out of date."""
        if self._socket:
            with suppress(OSError):
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _DISCARD_ON_CLOSE)
        self.close()
