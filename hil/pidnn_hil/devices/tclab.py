"""The serial protocol of the Temperature Control Lab's firmware 2.0.1, without its binary commands."""

import re

from pidnn_hil.rig.process import Process
from pidnn_kernel.signals import names
from pidnn_runtime.links.link_file import LinkFile

VERSION = "TCLab Firmware 2.0.1 emulated by pidnn"
_BUFFER = 64
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)(E[-+]?\d+)?")
_QUERIES = ("T1", "T2", "R1", "R2", "SCAN", "VER")
_FULL_POWER = {"1": 200.0, "2": 100.0}


class TclabSession:
    """The plant's model holds at the firmware's initial powers. `P1` and `P2` scale the heaters from there."""

    def __init__(self, link: LinkFile, process: Process) -> None:
        signals = link.signals
        read, moved = names(signals.readings), names(signals.actuators)
        self._index = {
            channel: (moved if section == "actuators" else read).index(name)
            for (section, name), channel in link.channels.items()
        }
        self._process, self._rest = process, b""
        self._power = dict(_FULL_POWER)
        self._unused = {"1": 0.0, "2": 0.0}

    def feed(self, data: bytes) -> list[str]:
        *lines, rest = re.split(b"[\r\n]", self._rest + data)
        self._rest = rest[:_BUFFER]
        return [text for line in lines if (text := line[:_BUFFER].decode("ascii", "replace").strip().upper())]

    def writes(self, request: str) -> bool:
        return request.split()[0] not in _QUERIES

    def answer(self, request: str) -> bytes:
        command, _, argument = request.partition(" ")
        number = _NUMBER.match(argument)
        lines = self._carry_out(command, float(number[0]) if number else 0.0)
        return "".join(f"{line}\r\n" for line in lines).encode("ascii", "replace")

    def damage(self, reply: bytes, position: int) -> bytes:
        # The protocol has no checksum, so a changed digit could not be noticed. This is a framing error.
        index = position % len(reply)
        return reply[:index] + b"\xff" + reply[index + 1 :]

    def _carry_out(self, command: str, value: float) -> list[str]:
        channel = command[1:]
        if command == "SCAN":
            return [self._carry_out(query, 0)[0] for query in ("T1", "T2", "R1", "R2")]
        if command == "VER":
            return [VERSION]
        if command in ("T1", "T2"):
            readings = self._process.sample.readings
            return [f"{readings[self._index[command]] if command in self._index else 0:.3f}"]
        if command in ("Q1", "Q2"):
            self._heat(channel, min(max(value, 0), 100))
        if command in ("Q1", "Q2", "R1", "R2"):
            index = self._index.get(f"Q{channel}")
            return [f"{self._unused[channel] if index is None else self._process.outputs[index]:.3f}"]
        if command in ("P1", "P2"):
            self._power[channel] = power = min(max(value, 0), 255)
            if f"Q{channel}" in self._index:
                self._process.strengths[self._index[f"Q{channel}"]] = power / _FULL_POWER[channel]
            return [f"{power:.3f}"]
        if command == "LED":
            return [f"{min(max(value, 0), 100):.3f}"]
        self._heat("1", 0)
        self._heat("2", 0)
        return [{"A": "Start", "X": "Stop"}.get(command, command)]

    def _heat(self, channel: str, value: float) -> None:
        if f"Q{channel}" in self._index:
            self._process.command({self._index[f"Q{channel}"]: value})
        else:
            self._unused[channel] = value
