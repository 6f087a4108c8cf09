"""The device's side of pidnn's serial protocol, in the role of the plant's I/O."""

import numpy as np

from pidnn_hil.devices.session import flip_bit
from pidnn_hil.rig.process import Process
from pidnn_runtime.links.frames import REPLY, Frame, Hello, Kind, Parser, Refusal, Role

_REAL = np.dtype("<f4")


class FramedSession:
    def __init__(self, process: Process) -> None:
        self._process, self._parser = process, Parser()
        signals = process.signals
        self._hello = Hello(Role.PLANT, len(signals.sensors), len(signals.actuators), len(signals.measured))

    def feed(self, data: bytes) -> list[Frame]:
        return [frame for frame in self._parser.feed(data) if frame.kind < REPLY]

    def writes(self, request: Frame) -> bool:
        return request.kind == Kind.WRITE

    def answer(self, request: Frame) -> bytes:
        return self._reply(request).encode()

    def damage(self, reply: bytes, position: int) -> bytes:
        return reply[:1] + flip_bit(reply[1:-1], position) + reply[-1:]

    def _reply(self, request: Frame) -> Frame:
        process, kind = self._process, request.kind
        if kind not in (Kind.HELLO, Kind.READ, Kind.WRITE, Kind.READ_BACK):
            return request.refuse(Refusal.UNKNOWN_KIND)
        if len(request.payload) != (1 + _REAL.itemsize * len(process.outputs) if kind == Kind.WRITE else 0):
            return request.refuse(Refusal.WRONG_LENGTH)
        if kind == Kind.HELLO:
            return request.reply(self._hello.encode())
        if kind == Kind.WRITE:
            outputs = np.frombuffer(request.payload, _REAL, offset=1).tolist()
            accepted = process.command(dict(enumerate(outputs)))
            return request.reply() if accepted else request.refuse(Refusal.DEVICE_FAULT)
        with np.errstate(over="ignore"):
            values = np.array(process.sample.readings if kind == Kind.READ else process.outputs, _REAL)
        return request.reply(values.tobytes())
