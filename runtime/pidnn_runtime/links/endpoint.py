"""A link's URL: its protocol, and the host or serial port."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias, get_args
from urllib.parse import parse_qsl, urlsplit

import msgspec

from pidnn_kernel.errors import InputError
from pidnn_kernel.files.schema import Table, convert, find_name

Scheme: TypeAlias = Literal["modbus-tcp", "modbus-rtu", "serial", "tclab"]
_EXAMPLES = "modbus-tcp://192.0.2.10:502 or modbus-rtu:///dev/ttyUSB0?baud=19200"


class _LineKeys(Table, frozen=True, kw_only=True):
    baud: Annotated[int, msgspec.Meta(ge=50, le=20_000_000)] | None = None
    parity: Literal["none", "even", "odd", "N", "E", "O"] | None = None
    stop_bits: Literal[1, 2] = 1


@dataclass(frozen=True)
class Endpoint:
    scheme: Scheme
    target: str
    """The host, or the serial port."""
    port: int = 502
    baud: int = 115200
    parity: str = "N"
    stop_bits: int = 1

    def __str__(self) -> str:
        return f"{self.target}:{self.port}" if self.scheme == "modbus-tcp" else self.target

    @property
    def modbus(self) -> bool:
        return self.scheme.startswith("modbus")

    @property
    def character_time(self) -> float:
        """Seconds on the line for one byte."""
        return 0.0 if self.scheme == "modbus-tcp" else (9 + (self.parity != "N") + self.stop_bits) / self.baud

    @property
    def frame_gap(self) -> float:
        """The silence that Modbus RTU requires between frames: 3.5 characters of 11 bits, or 1.75 ms."""
        if self.scheme != "modbus-rtu":
            return 0.0
        return 1.75e-3 if self.baud > 19200 else 3.5 * 11 / self.baud


def parse_url(url: str, source: str) -> Endpoint:
    where = f"{source}: url"
    name, separator, rest = url.strip().partition("://")
    if not separator or not rest.isprintable():
        raise InputError(f"{where}: {url!r} is not a URL. Write it as {_EXAMPLES}.")
    scheme: Scheme = find_name(name, get_args(Scheme), where, "protocol")  # type: ignore[assignment]
    if scheme == "modbus-tcp":
        try:
            parts = urlsplit(f"//{rest}")
            port = 502 if parts.port is None else parts.port
            (parts.hostname or "").encode("idna")
        except ValueError as error:
            raise InputError(f"{where}: {error}. Write it as {_EXAMPLES}.") from None
        if not parts.hostname or parts.path.strip("/") or parts.query or parts.username:
            raise InputError(f"{where}: needs a host and a port, and no more. Write it as {_EXAMPLES}.")
        return Endpoint(scheme, parts.hostname, port)
    device, _, query = rest.partition("?")
    if not device:
        raise InputError(f"{where}: names no serial port. Write it as {scheme}:///dev/ttyUSB0 or {scheme}://COM3.")
    options = {
        key: int(text) if text.isdecimal() and len(text) < 20 else text
        for key, text in parse_qsl(query, keep_blank_values=True)
    }
    line = convert(options, _LineKeys, source, "url")
    baud, parity = (19200, "E") if scheme == "modbus-rtu" else (115200, "N")
    return Endpoint(scheme, device, 0, line.baud or baud, (line.parity or parity)[0].upper(), line.stop_bits)
