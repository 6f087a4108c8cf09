"""A serial port whose every call ends on time, and that opens again after it vanished."""

import errno
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import serial

from pidnn_kernel.errors import LinkError
from pidnn_runtime.links.endpoint import Endpoint

if sys.platform == "win32":
    _FAILURES = (OSError, ValueError)
else:
    import termios

    _FAILURES = (OSError, ValueError, termios.error)

T = TypeVar("T")
# Fixed, because pyserial configures the port anew on each change. A read still returns as soon as data comes.
_POLL = 0.005
_ADVICE = {
    errno.ENOENT: "Is it plugged in? `python -m serial.tools.list_ports` lists the ports.",
    errno.EACCES: "Add this user to the port's group, usually dialout.",
    errno.EAGAIN: "Another program has it open. Stop that one.",
    errno.EBUSY: "Another program has it open. Stop that one.",
}


class SilenceError(LinkError):
    """No valid reply came in time."""


class Port:
    """A timeout never closes it, because opening a port resets many boards."""

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self.endpoint, self.timeout = endpoint, timeout
        self.openings = 0
        self._serial = serial.Serial(
            None, endpoint.baud, parity=endpoint.parity, stopbits=endpoint.stop_bits,
            timeout=_POLL, write_timeout=timeout, exclusive=True,
        )  # fmt: skip
        self._serial.port = endpoint.target

    def open(self) -> None:
        if self._serial.is_open:
            return
        if Path(self.endpoint.target).resolve().is_relative_to("/dev/pts"):
            self._serial.parity = "N"  # A pty has no line, and Linux refuses it a parity.
        try:
            self._serial.open()
        except _FAILURES as error:
            number = getattr(error, "errno", None) or 0
            cause = os.strerror(number) if number else error
            advice = _ADVICE.get(number, "Is it a serial port, and does it take this baud rate and parity?")
            raise LinkError(f"{self.endpoint}: cannot open it: {cause}. {advice}") from None
        self.openings += 1

    def send(self, data: bytes) -> float:
        """Drop what has come in, send `data`, and return the deadline for its reply."""
        self.open()
        deadline = time.monotonic() + self.timeout
        try:
            self._serial.reset_input_buffer()
            try:
                self._serial.write(data)
            except serial.SerialTimeoutException:
                # Outputs that are stuck in the queue must not reach the device later.
                self._serial.reset_output_buffer()
                raise SilenceError(f"{self.endpoint}: the device takes no data") from None
        except _FAILURES as error:
            raise self._lost(error) from None
        return deadline

    def receive(self, deadline: float) -> bytes:
        """The next bytes, or none once `deadline` has passed."""
        try:
            while time.monotonic() < deadline:
                if data := self._serial.read(1):
                    return data + self._serial.read(self._serial.in_waiting)
        except _FAILURES as error:
            raise self._lost(error) from None
        return b""

    def silence(self, heard: bool, advice: str) -> SilenceError:
        what = "valid reply" if heard else "reply"
        return SilenceError(
            f"{self.endpoint}: no {what} in {self.timeout:.3g} s at {self.endpoint.baud} baud. {advice}"
        )

    def close(self) -> None:
        self._serial.close()

    def _lost(self, error: Exception) -> LinkError:
        self.close()
        return LinkError(f"{self.endpoint}: the port is gone ({error}). Check the cable.")


def await_boot(greet: Callable[[], T], start_time: float) -> T:
    """Greet a board until it answers: its boot loader is deaf for a while after the port opens."""
    deadline = time.monotonic() + start_time
    while True:
        try:
            return greet()
        except SilenceError:
            if time.monotonic() >= deadline:
                raise
