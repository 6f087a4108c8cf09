"""What the loop needs from a device."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple, Protocol, TypeAlias

Key: TypeAlias = tuple[str, str]
"""A table of the link file and a signal's name, as ("setpoints", "top"). ("resume", "") has no name."""


class Reading(NamedTuple):
    """One sample, in engineering units. A value that the device marks as faulty is NaN."""

    measurements: Sequence[float]
    disturbances: Sequence[float] = ()
    """The measured ones."""
    controls: Mapping[Key, float] = MappingProxyType({})
    """The optional registers: set points, modes, manual values, read-backs, resume and reload."""


class Link(Protocol):
    """Each call ends in bounded time, and raises LinkError if it fails. The next call reconnects if need be."""

    @property
    def resolution(self) -> Sequence[float]:
        """For each actuator, how far a value that is read back may be from the one written."""

    def read(self) -> Reading: ...

    def write(self, outputs: Sequence[float], status: int) -> None:
        """Send the outputs, with the kernel's status bits and a heartbeat where the link has them."""

    def read_back(self) -> Sequence[float]:
        """The outputs that the device holds now."""

    def close(self) -> None: ...


class Wire(Protocol):
    timeout: float

    def close(self) -> None: ...


class DeviceLink(Link):
    """A link to a real device. Making one checks it but opens nothing."""

    wire: Wire
    resolution: Sequence[float] = ()

    def greet(self) -> None:
        """Open the link and make sure, writing nothing, that the device is the expected one."""

    @property
    def timeout(self) -> float:
        """The deadline of one exchange, in seconds."""
        return self.wire.timeout

    @timeout.setter
    def timeout(self, seconds: float) -> None:
        self.wire.timeout = seconds

    def close(self) -> None:
        self.wire.close()
