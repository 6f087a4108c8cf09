"""The host's side of pidnn's serial protocol."""

import secrets
import struct
from collections.abc import Sequence

from pidnn_kernel.errors import LinkError
from pidnn_runtime.links.frames import REPLY, Frame, Hello, Kind, Parser, Refusal, Role
from pidnn_runtime.links.link import DeviceLink, Reading
from pidnn_runtime.links.link_file import LinkFile
from pidnn_runtime.links.port import Port, await_boot
from pidnn_runtime.links.registers import Register
from pidnn_runtime.links.timing import checked_timeout

_OVERHEAD = 2 * len(Frame(0, 0).encode())
_REFUSALS = {bytes([why]): why.name.lower().replace("_", " ") for why in Refusal}


class FramedClient:
    """Requests and their replies, for a device in either role."""

    def __init__(self, port: Port) -> None:
        self.port = port
        # A reply to an earlier run must not match.
        self._sequence = secrets.randbits(16)

    def ask(self, kind: Kind, payload: bytes = b"", size: int | None = None) -> bytes:
        """Send one request, once, and return its reply's payload, which must have `size` bytes."""
        self._sequence = (self._sequence + 1) & 0xFFFF
        deadline = self.port.send(Frame(kind, self._sequence, payload).encode())
        parser, heard = Parser(), False
        while data := self.port.receive(deadline):
            heard = True
            for frame in parser.feed(data):
                if frame.sequence != self._sequence or frame.kind not in (kind | REPLY, Kind.ERROR):
                    continue
                if frame.kind == Kind.ERROR:
                    why = _REFUSALS.get(frame.payload, "unknown cause")
                    raise LinkError(f"{self.port.endpoint}: the device refused {kind.name}: {why}")
                if size not in (None, len(frame.payload)):
                    raise LinkError(f"{self.port.endpoint}: {kind.name} gave {len(frame.payload)} bytes, not {size}")
                return frame.payload
        raise self.port.silence(heard, "Check the port, the baud rate and the device's firmware.")

    def hello(self, start_time: float = 0.0) -> Hello:
        """Ask the device what it is, for up to `start_time` seconds while it boots."""
        try:
            return Hello.decode(await_boot(lambda: self.ask(Kind.HELLO), start_time))
        except ValueError as error:
            raise LinkError(f"{self.port.endpoint}: {error}") from None


class FramedLink(DeviceLink):
    """A device that is the plant's I/O."""

    def __init__(self, link: LinkFile, period: float | None) -> None:
        self._link, self._period = link, period
        signals = link.signals
        self._shape = (Role.PLANT, len(signals.sensors), len(signals.actuators), len(signals.measured))
        self._client = FramedClient(Port(link.endpoint, self._timeout(4)))
        self.wire = self._client.port

    def greet(self) -> None:
        self.timeout = self._timeout(self._greet(self._link.keys.start_time).width)

    def read(self) -> Reading:
        values = self._fetch(Kind.READ, self._readings)
        return Reading(values[: self._shape[1]], values[self._shape[1] :])

    def write(self, outputs: Sequence[float], status: int) -> None:
        reals = b"".join(map(Register.encode, self._actuators, outputs))
        self._ask(Kind.WRITE, bytes([status]) + reals, 0)

    def read_back(self) -> Sequence[float]:
        return self._fetch(Kind.READ_BACK, self._outputs)

    def _fetch(self, kind: Kind, reals: struct.Struct) -> tuple[float, ...]:
        return reals.unpack(self._ask(kind, b"", reals.size))

    def _ask(self, kind: Kind, payload: bytes, size: int) -> bytes:
        port = self._client.port
        port.open()
        if self._greeted != port.openings:  # Another device may have taken the port's name.
            self._greet(0.0)
        return self._client.ask(kind, payload, size)

    def _greet(self, start_time: float) -> Hello:
        hello, link = self._client.hello(start_time), self._link
        _, sensors, actuators, measured = self._shape
        if hello[:4] != self._shape:
            role = "a controller" if hello.role == Role.CONTROLLER else "I/O"
            raise LinkError(
                f"{link.endpoint}: the device is {role} with {hello.sensors} sensors, {hello.actuators} actuators "
                f"and {hello.disturbances} disturbances, but I/O with {sensors}, {actuators} and {measured} is "
                "needed. Is it the right port?"
            )
        self._readings, self._outputs = hello.reals(sensors + measured), hello.reals(actuators)
        self._actuators = [
            Register("holding", 0, "float32" if hello.width == 4 else "float64", "DCBA", limits=(a.min, a.max))
            for a in link.signals.actuators
        ]
        self.resolution = [register.resolution for register in self._actuators]
        self._greeted = self._client.port.openings
        return hello

    def _timeout(self, width: int) -> float:
        _, sensors, actuators, measured = self._shape
        sizes = [_OVERHEAD + width * (sensors + measured), _OVERHEAD + 1 + width * actuators]
        return checked_timeout(self._link, sizes, self._period)
