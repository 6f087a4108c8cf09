"""The Temperature Control Lab: the text protocol of jckantor/TCLab-sketch."""

import re
from collections.abc import Sequence

from pidnn_kernel.errors import InputError, LinkError
from pidnn_runtime.links.backlog import Backlog
from pidnn_runtime.links.link import DeviceLink, Reading
from pidnn_runtime.links.link_file import LinkFile, needed_keys
from pidnn_runtime.links.port import Port, await_boot
from pidnn_runtime.links.timing import checked_timeout

_NUMBER, _VERSION = re.compile(rb"-?\d{1,4}\.\d+"), re.compile(rb".*firmware.*", re.IGNORECASE)
_READ_BYTES, _WRITE_BYTES = len(b"T1\n100.000\r\n"), len(b"Q1 100.000\n100.000\r\n")
_MAX_LINE = 256
_RESOLUTION = 0.01  # The firmware answers in rounded decimals.


class TclabLink(DeviceLink):
    def __init__(self, link: LinkFile, period: float | None) -> None:
        for actuator in link.signals.actuators:
            if actuator.min < 0 or actuator.max > 100:
                raise InputError(f"{link.source}: a heater takes 0 to 100 %, but {actuator.name} has a wider range")
        channels = [link.channels[key] for key in needed_keys(link.signals)]
        self._sensors, first = len(link.signals.sensors), -len(link.signals.actuators)
        self._inputs, self._heaters = channels[:first], channels[first:]
        self.resolution = [_RESOLUTION] * len(self._heaters)
        exchanges = [_READ_BYTES] * len(self._inputs) + [_WRITE_BYTES] * len(self._heaters)
        self.wire = self._port = Port(link.endpoint, checked_timeout(link, exchanges, period))
        self._backlog: Backlog[re.Pattern[bytes]] = Backlog(re.fullmatch)
        self._start_time = link.keys.start_time

    def greet(self) -> None:
        await_boot(self._probe, self._start_time)

    def read(self) -> Reading:
        values = [self._ask(channel) for channel in self._inputs]
        return Reading(values[: self._sensors], values[self._sensors :])

    def write(self, outputs: Sequence[float], status: int) -> None:
        failure = None
        for heater, output in zip(self._heaters, outputs, strict=True):
            try:
                echo = float(self._exchange(f"{heater} {output:.3f}", _NUMBER))
                if abs(echo - output) > _RESOLUTION:
                    self._backlog.expect(_NUMBER)  # That was a late reply, so ours may still come.
                    raise LinkError(f"{self._port.endpoint}: {heater} answered {echo:g} to {output:.3f}")
            except LinkError as error:
                failure = failure or error  # The other heater must still get its value.
        if failure:
            raise failure

    def read_back(self) -> Sequence[float]:
        return [self._ask(heater.replace("Q", "R")) for heater in self._heaters]

    def _probe(self) -> None:
        self._exchange("VER", _VERSION)

    def _ask(self, command: str) -> float:
        self._backlog.flush(_NUMBER, self._probe)
        return float(self._exchange(command, _NUMBER))

    def _exchange(self, command: str, shape: re.Pattern[bytes]) -> bytes:
        self._port.open()
        self._backlog.expect(shape)
        deadline = self._port.send(f"{command}\n".encode())
        rest, heard = b"", False
        while data := self._port.receive(deadline):
            # Only a whole line counts: the start of 23.45 is a number too.
            *lines, rest = (rest[:_MAX_LINE] + data).split(b"\n")
            heard = True
            for line in map(bytes.strip, lines):
                if self._backlog.settle(line) is shape:
                    return line
        raise self._port.silence(heard, "Is a TCLab on this port? Firmware before 1.2.3 needs ?baud=9600.")
