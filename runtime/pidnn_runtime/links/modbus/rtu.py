"""Modbus over a serial line."""

import time

from pymodbus.framer.base import FramerRTU

from pidnn_kernel.errors import LinkError
from pidnn_runtime.links.backlog import Backlog
from pidnn_runtime.links.modbus.request import Request, Shape
from pidnn_runtime.links.port import Port

_MAX_BUFFER = 1024


class RtuTransport:
    """`probe` is a read whose reply has a shape of its own. It flushes out late replies after a fault."""

    def __init__(self, port: Port, gap: float, probe: Request) -> None:
        self._port, self._gap, self._probe = port, gap, probe
        self._framer = FramerRTU(False, None)
        self._backlog: Backlog[Shape] = Backlog(lambda shape, reply: shape.fits(reply) or shape.refusal.fits(reply))
        self._quiet_at = 0.0
        self._echoes: bool | None = None

    def exchange(self, request: Request) -> bytes:
        """Send the request once, and return its reply or its refusal."""
        # A write does not wait for a probe: the safe values must reach even a device that we cannot hear.
        if not request.writes:
            self._backlog.flush(request.reply, lambda: self._exchange(self._probe))
        elif self._echoes is None and request.reply.start == request.message:
            # The reply to a single write is a copy of it, so we must know whether the adapter echoes.
            self._exchange(self._probe)
        return self._exchange(request)

    @property
    def timeout(self) -> float:
        return self._port.timeout

    @timeout.setter
    def timeout(self, seconds: float) -> None:
        self._port.timeout = seconds

    def close(self) -> None:
        self._port.close()

    def _exchange(self, request: Request) -> bytes:
        frame = self._framer.intern_encode(request.message, 0)
        if (pause := self._quiet_at - time.monotonic()) > 0:
            time.sleep(pause)
        self._port.open()
        self._backlog.expect(request.reply)
        try:
            return self._receive(request, frame, self._port.send(frame))
        finally:
            self._quiet_at = time.monotonic() + self._gap

    def _receive(self, request: Request, sent: bytes, deadline: float) -> bytes:
        buffer, echoed = b"", False
        may_echo = self._echoes or request.reply.start != request.message
        while data := self._port.receive(deadline):
            buffer = (buffer + data)[-_MAX_BUFFER:]
            if may_echo and not echoed and sent in buffer:
                buffer, echoed = buffer.replace(sent, b"", 1), True
            while found := self._find(buffer):
                message, buffer = found
                settled = self._backlog.settle(message)
                # A refused probe has done its job too, if it settled an older read.
                if settled == request.reply or (request is self._probe and request.reply.refusal.fits(message)):
                    self._echoes = echoed if may_echo else self._echoes
                    return message
            damaged = len(buffer) == request.reply.size + 2 and buffer.startswith(request.reply.start)
            if damaged and not sent.startswith(buffer) and len(self._backlog.shapes) == 1:
                raise LinkError(f"{self._port.endpoint}: a reply failed its CRC. Check the wiring and the termination.")
        only_echo = "Only our own request came back. " if echoed and not buffer else ""
        advice = f"{only_echo}Check unit_id ({request.message[0]}), the port, the baud rate and the parity."
        raise self._port.silence(bool(buffer), advice)

    def _find(self, buffer: bytes) -> tuple[bytes, bytes] | None:
        """The first intact frame that answers an open request, and what follows it.

        USB adapters blur the gaps between frames, so frames are found by their content.
        """
        frames = []
        for shape in {form for reply in self._backlog.shapes for form in (reply, reply.refusal)}:
            start = -1
            while 0 <= (start := buffer.find(shape.start, start + 1)) <= len(buffer) - shape.size - 2:
                if FramerRTU.compute_CRC(buffer[start : start + shape.size + 2]) == 0:
                    frames.append((start, start + shape.size))
                    break
        if not frames:
            return None
        start, end = min(frames)
        return buffer[start:end], buffer[end + 2 :]
