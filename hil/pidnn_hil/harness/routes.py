"""The ways from the control loop to a simulated plant."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

import msgspec

from pidnn_hil.devices.server import Server
from pidnn_hil.rig.process import Process
from pidnn_kernel.errors import LinkError
from pidnn_runtime.links.connect import connect
from pidnn_runtime.links.endpoint import Endpoint
from pidnn_runtime.links.link import Link, Reading
from pidnn_runtime.links.link_file import LinkFile

T = TypeVar("T")
Fault: TypeAlias = Callable[[], str | None]
"""Names the fault that hits the next exchange, if any."""
# A healthy exchange may take as long as a busy machine needs. One that is hit fails however long it waits.
_PATIENT, _HASTY = 10.0, 0.002
_SERVER_WAIT = 1.0


@dataclass(frozen=True)
class VirtualLine(Endpoint):
    """A pty has no characters to keep apart."""

    @property
    def frame_gap(self) -> float:
        return 0.0


class DirectLink:
    """The plant in the same thread, without rounding."""

    def __init__(self, process: Process, fault: Fault | None) -> None:
        self._process, self._fault = process, fault
        self._sensors = len(process.signals.sensors)
        self.resolution = [0.0] * len(process.outputs)

    def read(self) -> Reading:
        self._cross()
        readings = self._process.sample.readings
        return Reading(readings[: self._sensors], readings[self._sensors :])

    def write(self, outputs: Sequence[float], status: int) -> None:
        self._cross()
        self._process.command(dict(enumerate(outputs)))

    def read_back(self) -> Sequence[float]:
        self._cross()
        return self._process.outputs

    def close(self) -> None:
        pass

    def _cross(self) -> None:
        if self._fault and (kind := self._fault()):
            raise _injected(kind)


class WiredLink:
    """The runtime's own link to a server on this machine, in which `fault` decides the fate of each call.

    So the outcome depends on the scenario and the seed, and never on how busy the machine is.
    """

    def __init__(self, stack: ExitStack, link: LinkFile, process: Process, fault: Fault | None) -> None:
        self._fault, self._tcp = fault, link.endpoint.scheme == "modbus-tcp"
        self._kind: str | None = None
        self._server = Server(link, process, pty=not self._tcp, latching=False, fault=lambda: self._kind)
        stack.callback(self._server.close)
        self._link = connect(self._server.link)
        stack.callback(self._link.close)
        self.resolution = self._link.resolution

    def read(self) -> Reading:
        return self._call(self._link.read)

    def write(self, outputs: Sequence[float], status: int) -> None:
        self._call(lambda: self._link.write(outputs, status))

    def read_back(self) -> Sequence[float]:
        return self._call(self._link.read_back)

    def close(self) -> None:
        self._link.close()

    def _call(self, exchange: Callable[[], T]) -> T:
        if self._server.failure:
            raise self._server.failure
        self._kind = self._fault() if self._fault else None
        if self._kind is None:
            return exchange()
        # A connection that is dropped fails at once.
        self._link.timeout = _PATIENT if self._kind == "dropped_link" and self._tcp else _HASTY
        self._server.handled.clear()
        try:
            return exchange()
        except LinkError:
            raise _injected(self._kind) from None
        finally:
            # The server must meet the request while the fault lasts, or it would carry it out late.
            self._server.handled.wait(_SERVER_WAIT)
            self._link.timeout, self._kind = _PATIENT, None


def _injected(kind: str) -> LinkError:
    """The link's own message would advise on wiring and timeouts that do not exist."""
    return LinkError(f"{kind.replace('_', ' ')}, as the scenario asks")


@contextmanager
def open_route(link: LinkFile | None, process: Process, fault: Fault | None) -> Iterator[Link]:
    """A link to `process`: direct, or with the protocol and the registers of `link` on loopback or a pty."""
    if link is None:
        yield DirectLink(process, fault)
        return
    with ExitStack() as stack:
        endpoint = Endpoint("modbus-tcp", "127.0.0.1", 0)
        if link.endpoint.scheme != "modbus-tcp":
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="pidnn-"))
            endpoint = VirtualLine(link.endpoint.scheme, f"{folder}/port")
        keys = msgspec.structs.replace(link.keys, timeout=_PATIENT, frame_gap=0.0)
        yield WiredLink(stack, replace(link, endpoint=endpoint, keys=keys), process, fault)
