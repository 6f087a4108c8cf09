"""The device's end of a connection or a serial line."""

import os
import select
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from pidnn_kernel.errors import InputError, LinkError
from pidnn_runtime.links.endpoint import Endpoint
from pidnn_runtime.links.port import Port, SilenceError

POLL = 0.05
"""Seconds between looks at whether the server is closing."""


class Line(Protocol):
    """Both calls raise OSError or LinkError once the line is gone."""

    def receive(self) -> bytes:
        """What has come, or nothing after a short wait."""

    def send(self, data: bytes) -> None: ...

    def close(self) -> None: ...


class Connection:
    def __init__(self, channel: socket.socket) -> None:
        self._socket = channel
        channel.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        channel.settimeout(POLL)

    def receive(self) -> bytes:
        with suppress(TimeoutError):
            if data := self._socket.recv(4096):
                return data
            raise ConnectionError
        return b""

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def close(self) -> None:
        self._socket.close()


class SerialPort:
    def __init__(self, endpoint: Endpoint, gap: float) -> None:
        self._port, self._gap = Port(endpoint, 1.0), gap
        try:
            self._port.open()
        except LinkError as error:
            raise LinkError(f"{error} Or add --pty, to make a virtual port of this name.") from None

    def receive(self) -> bytes:
        return self._port.receive(time.monotonic() + POLL)

    def send(self, data: bytes) -> None:
        time.sleep(self._gap)
        with suppress(SilenceError):
            self._port.send(data)

    def close(self) -> None:
        self._port.close()


class Pty:
    """A virtual serial port, which clients open by the symbolic link `path`."""

    def __init__(self, path: str) -> None:
        if sys.platform == "win32":
            raise InputError("Windows has no virtual serial ports. Use Modbus TCP, or serve one port of a linked pair.")
        import tty

        self._path = Path(path).absolute()
        # A link that a killed server left behind is replaced. Anything else is the user's.
        if self._path.is_symlink() and str(self._path.readlink()).startswith(("/dev/pts/", "/dev/ttys")):
            self._path.unlink()
        # Our own hold on the client's end keeps the port alive between clients.
        self._device, self._client = os.openpty()
        tty.setraw(self._client)
        os.set_blocking(self._device, False)
        self._name = Path(os.ttyname(self._client))
        try:
            self._path.symlink_to(self._name)
        except OSError as error:
            self.close()
            raise InputError(
                f"{path}: cannot make a virtual port there: {error.strerror}. Give another name."
            ) from None

    def receive(self) -> bytes:
        with suppress(BlockingIOError):
            if select.select([self._device], [], [], POLL)[0]:
                return os.read(self._device, 4096)
        return b""

    def send(self, data: bytes) -> None:
        with suppress(BlockingIOError):  # As on a wire, what nobody reads is lost.
            os.write(self._device, data)

    def close(self) -> None:
        with suppress(OSError):
            if self._path.readlink() == self._name:
                self._path.unlink()
        os.close(self._device)
        os.close(self._client)
