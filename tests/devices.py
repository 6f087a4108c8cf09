"""Small devices for the runtime's tests. They share no protocol code with the product."""

import os
import select
import socket
import struct
import subprocess
import threading
import time
import zlib
from contextlib import contextmanager, suppress

import numpy as np

import needs
from pidnn import Check, Controller, Verdict
from pidnn_kernel.signals import Actuator, Sensor, Signals


def tank_signals(loops=1, safe=5.0, sensor="level", actuator="pump"):
    suffixes = [""] if loops == 1 else [str(k + 1) for k in range(loops)]
    return Signals(
        sensors=tuple(Sensor(name=sensor + s, min=0, max=200, nominal=40) for s in suffixes),
        actuators=tuple(Actuator(name=actuator + s, min=0, max=100, nominal=20, safe=safe) for s in suffixes),
    )


def tank_controller(period=0.01, loops=1, kp=0.5, passed=True, **options):
    """A PI controller for `level += 0.2 (2 pump - level)`."""
    gain = kp * np.eye(loops)
    controller = Controller.from_gains(
        gain, 0.25 * gain / period, 0 * gain, period, signals=tank_signals(loops, **options)
    )
    if passed is not None:
        controller.verdict = Verdict(passed=passed, hash=controller.hash, checks=(Check(name="stable", passed=passed),))
    return controller


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return result


class Server:
    """Answers in a thread, in order. `tamper(request, reply)` gives the bytes to send, and pauses in seconds."""

    def __init__(self):
        self.requests, self.tamper, self.closed = [], lambda request, reply: [reply], False
        self._thread = threading.Thread(target=self.serve, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.closed = True
        self._thread.join()

    def once(self, tamper):
        def first(request, reply):
            self.tamper = lambda request, reply: [reply]
            return tamper(request, reply)

        self.tamper = first

    def converse(self, fd):
        buffer = b""
        while not self.closed:
            if not select.select([fd], [], [], 0.02)[0]:
                continue
            if not (data := os.read(fd, 4096)):
                return
            buffer += data
            while 0 < (size := self.size(buffer)) <= len(buffer):
                request, buffer = buffer[:size], buffer[size:]
                self.requests.append(request)
                for part in self.tamper(request, self.answer(request)):
                    if part is None or self.closed:
                        return
                    os.write(fd, part) if isinstance(part, bytes) else time.sleep(part)


class OnPty(Server):
    def __init__(self):
        super().__init__()
        pty, tty = needs.package("pty"), needs.package("tty")
        self._master, self._slave = pty.openpty()
        tty.setraw(self._slave)
        self.path = os.ttyname(self._slave)
        self.url = f"{self.scheme}://{self.path}"

    def serve(self):
        self.converse(self._master)
        os.close(self._master)
        os.close(self._slave)


class Registers:
    """Modbus unit 1, with 200 addresses in each table."""

    def __init__(self):
        super().__init__()
        self.coils, self.discretes, self.holding, self.inputs = ([0] * 200 for _ in range(4))
        self.functions, self.calls, self.on_write = {1, 2, 3, 4, 5, 6, 15, 16}, [], lambda: None

    def get(self, table, address):
        return struct.unpack(">f", struct.pack(">2H", *table[address : address + 2]))[0]

    def set(self, table, address, value):
        table[address : address + 2] = struct.unpack(">2H", struct.pack(">f", value))

    def as_tank(self, pump=20.0):
        def step():
            level = self.get(self.inputs, 0)
            self.set(self.inputs, 0, level + 0.2 * (2 * self.pump - level))
            self.pumped.append(self.pump)

        self.set(self.holding, 0, pump)
        self.set(self.inputs, 0, 2 * pump)
        self.pumped, self.on_write = [], step
        return self

    @property
    def pump(self):
        return self.get(self.holding, 0)

    @property
    def written(self):
        return [call for call in self.calls if call[0] > 4]

    def execute(self, message):
        unit, function, address, count = struct.unpack_from(">BBHH", message)
        self.calls.append((function, address, count))
        if function not in self.functions or address + (1 if function in (5, 6) else count) > 200:
            return bytes([unit, function | 0x80, 2 if function in self.functions else 1])
        if function <= 4:
            values = (self.coils, self.discretes, self.holding, self.inputs)[function - 1][address : address + count]
            data = (
                struct.pack(f">{count}H", *values) if function > 2 else np.packbits(values, bitorder="little").tobytes()
            )
            return bytes([unit, function, len(data)]) + data
        if function == 5:
            self.coils[address] = {0: 0, 0xFF00: 1}[count]
        elif function == 6:
            self.holding[address] = count
        elif function == 15:
            self.coils[address : address + count] = [message[7 + k // 8] >> k % 8 & 1 for k in range(count)]
        else:
            self.holding[address : address + count] = struct.unpack_from(f">{count}H", message, 7)
        if address == 0:
            self.on_write()
        return message[:6]


class TcpDevice(Registers, Server):
    """A `None` from `tamper` drops the connection."""

    def __init__(self, port=0):
        super().__init__()
        self._listener = socket.create_server(("127.0.0.1", port))
        self.port, self.connections = self._listener.getsockname()[1], 0
        self.url = f"modbus-tcp://127.0.0.1:{self.port}"

    def serve(self):
        with self._listener:
            while not self.closed:
                if select.select([self._listener], [], [], 0.02)[0]:
                    self.connections += 1
                    with suppress(OSError), self._listener.accept()[0] as channel:
                        channel.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                        self.converse(channel.fileno())

    def size(self, buffer):
        return 6 + int.from_bytes(buffer[4:6])

    def answer(self, request):
        reply = self.execute(request[6:]) if request[6] == 1 else b""
        return reply and request[:4] + len(reply).to_bytes(2) + reply


def with_crc(message):
    crc = 0xFFFF
    for byte in message:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0xA001 if crc & 1 else 0)
    return message + crc.to_bytes(2, "little")


class RtuDevice(Registers, OnPty):
    scheme = "modbus-rtu"

    def __init__(self):
        super().__init__()
        self.url += "?baud=115200&parity=none"

    def size(self, buffer):
        return 9 + buffer[6] if len(buffer) > 6 and buffer[1] >= 15 else 8

    def answer(self, request):
        assert request == with_crc(request[:-2])
        return with_crc(self.execute(request[:-2])) if request[0] == 1 else b""


class FramedDevice(OnPty):
    """An I/O board with one sensor and one actuator, written from docs/links.md."""

    scheme, level, pump, status, hello = "serial", 40.0, 20.0, None, bytes([1, 0, 1, 1, 0, 4])

    def size(self, buffer):
        return buffer.find(b"\xc0", 1) + 1

    def answer(self, request):
        body = request[1:-1].replace(b"\xdb\xdc", b"\xc0").replace(b"\xdb\xdd", b"\xdb")
        assert zlib.crc32(body[:-4]) == int.from_bytes(body[-4:], "little")
        real = "<f" if self.hello[5] == 4 else "<d"
        if body[0] == 3:
            self.status, (self.pump,) = body[3], struct.unpack(real, body[4:-4])
        payload = {1: self.hello, 2: struct.pack(real, self.level), 3: b"", 4: struct.pack(real, self.pump)}[body[0]]
        reply = bytes([body[0] | 0x80]) + body[1:3] + payload
        reply += zlib.crc32(reply).to_bytes(4, "little")
        return b"\xc0" + reply.replace(b"\xdb", b"\xdb\xdd").replace(b"\xc0", b"\xdb\xdc") + b"\xc0"


class TclabDevice(OnPty):
    scheme = "tclab"

    def __init__(self):
        super().__init__()
        self.values = {"T1": 23.45, "T2": 31.5, "Q1": 0.0, "Q2": 0.0}

    def size(self, buffer):
        return buffer.find(b"\n") + 1

    def answer(self, request):
        command, *number = request.decode().split()
        if command == "VER":
            return b"TCLab Firmware 2.0.1 Arduino Leonardo/Micro\r\n"
        if command.startswith("Q"):
            self.values[command] = min(max(float(number[0]), 0), 100)
        return f"{self.values[command.replace('R', 'Q')]:.3f}\r\n".encode()


def build_libmodbus_plant(folder):
    program = folder / "libmodbus_plant"
    command = [needs.tool("cc"), "-O2", "-o", program, needs.ROOT / "tests/libmodbus_plant.c", "-lmodbus"]
    built = subprocess.run(command, capture_output=True, text=True, check=False)
    if "modbus.h: No such file" in built.stderr or "modbus.h' file not found" in built.stderr:
        needs.missing("needs libmodbus-dev")
    assert built.returncode == 0, built.stderr
    return program


@contextmanager
def process(*command, **options):
    with subprocess.Popen(list(map(str, command)), text=True, **options) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def libmodbus_plant(program, kind="tcp", where=0, loops=1):
    """Yields its TCP port."""
    with process(program, kind, where, loops, stdout=subprocess.PIPE) as child:
        yield int(child.stdout.readline())
