"""A link to a Modbus device."""

from collections.abc import Iterable, Sequence
from itertools import count

from pidnn_kernel.controller import Status
from pidnn_kernel.errors import LinkError
from pidnn_runtime.links.link import DeviceLink, Key, Reading
from pidnn_runtime.links.link_file import WRITTEN, LinkFile, needed_keys
from pidnn_runtime.links.modbus.request import Request, read_request, words, write_request
from pidnn_runtime.links.modbus.rtu import RtuTransport
from pidnn_runtime.links.modbus.tcp import TcpTransport
from pidnn_runtime.links.port import Port, await_boot
from pidnn_runtime.links.registers import BIT_TABLES, Block, group
from pidnn_runtime.links.timing import checked_timeout, frame_gap

_MAX_WRITE = 123
_MAX_BEAT = 32767
_HEARTBEAT, _STATUS = ("heartbeat", ""), ("status", "")
_EXCEPTIONS = {
    1: "it does not have this function. Check the table; if it writes only single registers, set single_writes",
    2: "it has no such address. Addresses count from 0; give a number such as 40001 as `reference`",
    3: "it does not accept the value or the count. Check the scale, or lower max_registers",
    4: "it has failed",
    6: "it is busy",
    10: "the gateway has no path to it. Check unit_id",
    11: "it does not answer the gateway. Check unit_id",
}


class ModbusLink(DeviceLink):
    def __init__(self, link: LinkFile, period: float | None) -> None:
        self._link, keys, registers = link, link.keys, link.registers
        self._sensors, self._disturbances, self._actuators = (
            [key for key in needed_keys(link.signals) if key[0] == section]
            for section in ("sensors", "disturbances", "actuators")
        )
        self._controls = [key for key in registers if key[0] not in ("sensors", "disturbances", *WRITTEN)]
        self.resolution = [registers[key].resolution for key in self._actuators]
        self._reads = self._plan_reads([*self._sensors, *self._disturbances, *self._controls])
        self._read_backs = self._plan_reads(self._actuators)
        written = {key: register for key, register in registers.items() if key[0] in WRITTEN}
        blocks = group(written, 1 if keys.single_writes else min(keys.max_registers, _MAX_WRITE))
        # The heartbeat goes last, so that it beats only if all outputs arrived.
        self._writes = sorted(blocks, key=lambda block: _HEARTBEAT in block.registers)
        self._flags = self._plan_reads(key for key in written if key[0] != "actuators")
        self.wire = self._transport = self._open(period, [*self._reads, *self._read_backs, *self._flags])
        bits = [key for key, register in written.items() if register.type == "bool"]
        self._beat, self._beats = 0, 2 if _HEARTBEAT in bits else _MAX_BEAT + 1
        self._status_mask = int(Status.TRIPPED) if _STATUS in bits else 0xFF

    def greet(self) -> None:
        # Every address is read once, so that a wrong one shows before anything is written.
        await_boot(lambda: self._fetch(self._reads), self._link.keys.start_time)
        beat = self._fetch([*self._read_backs, *self._flags]).get(_HEARTBEAT, 0)
        self._beat = int(beat) if 0 <= beat <= _MAX_BEAT else 0

    def read(self) -> Reading:
        values = self._fetch(self._reads)
        return Reading(
            [values[key] for key in self._sensors],
            [values[key] for key in self._disturbances],
            {key: values[key] for key in self._controls},
        )

    def write(self, outputs: Sequence[float], status: int) -> None:
        values = dict(zip(self._actuators, outputs, strict=True))
        values[_STATUS] = status & self._status_mask
        values[_HEARTBEAT] = beat = (self._beat + 1) % self._beats
        failure = None
        for block in self._writes:
            if failure and list(block.registers) == [_HEARTBEAT]:
                break
            try:
                data = b"".join([register.encode(values[key]) for key, register in block.registers.items()])
                self._ask(block, self._write_request(block, data))
            except LinkError as error:
                # One refused block must not keep the safe values from the others.
                if not status & Status.TRIPPED:
                    raise
                failure, values[_HEARTBEAT] = failure or error, self._beat
        if failure:
            raise failure
        self._beat = beat

    def read_back(self) -> Sequence[float]:
        values = self._fetch(self._read_backs)
        return [values[key] for key in self._actuators]

    def _fetch(self, plan: list[tuple[Block, Request]]) -> dict[Key, float]:
        values = {}
        for block, request in plan:
            data = words(block, self._ask(block, request))
            for key, register in block.registers.items():
                values[key] = register.decode(data, 2 * (register.address - block.address))
        return values

    def _ask(self, block: Block, request: Request) -> bytes:
        reply = self._transport.exchange(request)
        if request.reply.fits(reply):
            return reply
        what = f"{'write' if request.writes else 'read'} {block}"
        where = f"{self._link.endpoint}: unit {self._link.keys.unit_id}"
        if request.reply.refusal.fits(reply):
            why = _EXCEPTIONS.get(reply[2], "see its manual")
            raise LinkError(f"{where} refused to {what}, with exception {reply[2]}: {why}.")
        raise LinkError(f"{where} was asked to {what}, but answered something else: {reply[:12].hex(' ')}")

    def _plan_reads(self, wanted: Iterable[Key]) -> list[tuple[Block, Request]]:
        keys = self._link.keys
        blocks = group({key: self._link.registers[key] for key in wanted}, keys.max_registers, keys.max_gap)
        return [(block, read_request(keys.unit_id, block.table, block.address, block.count)) for block in blocks]

    def _write_request(self, block: Block, data: bytes) -> Request:
        return write_request(self._link.keys.unit_id, block, data, single=self._link.keys.single_writes)

    def _open(self, period: float | None, reads: list[tuple[Block, Request]]) -> TcpTransport | RtuTransport:
        link = self._link
        tick = [request for _, request in self._reads]
        tick += [self._write_request(block, bytes(2 * block.count)) for block in self._writes]
        timeout = checked_timeout(link, [len(request.message) + request.reply.size + 4 for request in tick], period)
        if link.endpoint.scheme == "modbus-tcp":
            return TcpTransport(link.endpoint, timeout)
        block = max((block for block, _ in reads), key=lambda block: (block.table not in BIT_TABLES, block.count))
        probes = (read_request(link.keys.unit_id, block.table, block.address, size) for size in count(1))
        probe = next(probe for probe in probes if all(probe.reply != request.reply for _, request in reads))
        return RtuTransport(Port(link.endpoint, timeout), frame_gap(link), probe)
