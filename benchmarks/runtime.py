"""`pidnn run`: the cost of a cycle, lateness, start time, memory and faults. Needs Linux, libmodbus and rt-tests."""

import os
import pty
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from pymodbus.client import ModbusTcpClient
from simple_pid import PID
from table import best_time, row

from pidnn_runtime.links.connect import connect
from pidnn_runtime.links.link import Reading
from pidnn_runtime.links.link_file import default_link, default_link_text
from pidnn_runtime.loop.events import recording
from pidnn_runtime.loop.host import real_time
from pidnn_runtime.loop.loop import Loop
from pidnn_runtime.loop.trace_writer import TraceWriter

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
import devices
from faulty import soak


class FlatOut:
    late = 0.0

    def wait(self, tick):
        return tick


def megabytes(key, process="self"):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{process}/status").read_text().splitlines())
    return int(status[key].split()[0]) * 1024 / 1e6


def cycle(program, loops, ticks=500):
    controller, float32 = devices.tank_controller(loops=loops), ModbusTcpClient.DATATYPE.FLOAT32
    pids = [PID(0.5, 12.5, setpoint=40, sample_time=None, output_limits=(0, 100)) for _ in range(loops)]

    def peer():
        for _ in range(ticks):
            registers = client.read_input_registers(0, count=2 * loops).registers
            levels = client.convert_from_registers(registers, float32)
            outputs = [pid(y, dt=0.01) for pid, y in zip(pids, levels if loops > 1 else [levels], strict=True)]
            client.write_registers(0, client.convert_to_registers([float(u) for u in outputs], float32))

    with devices.libmodbus_plant(program, loops=loops) as port:
        with closing(connect(default_link(controller.signals, f"modbus-tcp://127.0.0.1:{port}"))) as link:
            ours = best_time(
                lambda: controller.reset() or Loop(controller, link, armed=True, clock=FlatOut()).run(ticks)
            )
        with ModbusTcpClient("127.0.0.1", port=port) as client:
            theirs = best_time(peer)
    what = f"Read, compute and write {loops} x {loops} over Modbus TCP"
    row(
        what,
        f"{1e6 * ours / ticks:.0f} us",
        f"pymodbus, simple-pid: {1e6 * theirs / ticks:.0f} us",
        theirs / ours,
        "2x",
    )


def cyclictest(seconds, prioritised):
    policy = ["--priority=40"] if prioritised else ["--policy=other"]
    # --default-system leaves the processor's sleep states alone, as pidnn does.
    command = ["cyclictest", "-q", "--default-system", "-i1000", f"-l{1000 * seconds}", "-v", *policy]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return [
        int(cells[2]) for cells in (line.split(":") for line in lines) if len(cells) == 3 and cells[0].strip() == "0"
    ]


def command_line(folder, seconds):
    """The real command on a terminal, so with the live view. Returns its start time, peak memory and trace."""
    master, slave = pty.openpty()
    command = [sys.executable, "-m", "pidnn", "run", "c.json", "--link", "l.toml", "--arm", "--log", "t.csv"]
    environment = os.environ | {"NOTIFY_SOCKET": str(folder / "notify"), "TERM": "xterm"}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, ThreadPoolExecutor() as pool:
        manager.bind(environment["NOTIFY_SOCKET"])
        manager.settimeout(30)
        screen = pool.submit(lambda: sum(map(len, iter(lambda: os.read(master, 65536), b""))))
        start = time.perf_counter()
        terminal = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
        with devices.process(*command, "--duration", seconds, cwd=folder, env=environment, **terminal) as child:
            os.close(slave)
            manager.recv(999)
            ready = time.perf_counter() - start
            while b"STOPPING" not in manager.recv(999):
                peak = megabytes("VmHWM", child.pid)
            assert child.wait() == 0
        screen.exception()
    os.close(master)
    (folder / "notify").unlink()
    return ready, peak, np.genfromtxt(folder / "t.csv", delimiter=",", names=True)


def timing(program, folder, seconds=3, rounds=3):
    controller = devices.tank_controller(0.001, loops=3)
    controller.save(folder / "c.json")
    with ExitStack() as stack:
        # A real device has its own processor, so the stand-in must not wait behind other work.
        with real_time() as prioritised:
            port = stack.enter_context(devices.libmodbus_plant(program, loops=3))
        (folder / "l.toml").write_text(default_link_text(controller.signals, f"modbus-tcp://127.0.0.1:{port}"))
        runs = [(*command_line(folder, seconds), cyclictest(seconds, prioritised)) for _ in range(rounds)]
    starts, peaks, traces, references = zip(*runs, strict=True)
    ours = np.median([np.percentile(1e6 * trace["pidnnlate"], 99) for trace in traces])
    theirs = np.median([np.percentile(reference, 99) for reference in references])
    what = f"p99 lateness at 1 ms, trace and live view on, {'with' if prioritised else 'no'} real-time priority"
    row(what, f"{ours:.0f} us (it spins the last 40 us)", f"cyclictest: {theirs:.0f} us", theirs / max(ours, 1), "0.5x")
    offsets = [trace["pidnnutc"] - trace["time_s"] for trace in traces]
    drift = max(abs(np.median(offset[-500:]) - np.median(offset[:500])) for offset in offsets)
    missed = 1000 * seconds * rounds - sum(map(len, traces))
    row(
        f"Drift over {seconds} s at 1 ms",
        f"{1e3 * drift:.1f} ms; {missed} of {1000 * seconds * rounds} ticks missed",
        target="no drift",
    )
    row("`pidnn run`, from launch to the first tick", f"{min(starts):.2f} s", target="0.5 s")
    row("`pidnn run`, peak memory", f"{max(peaks):.0f} MB", target="80 MB")


def million(folder, ticks=1_000_000):
    class Tank:
        resolution, level, pump = (0.0,), 40.0, 20.0

        def read(self):
            self.level += 0.2 * (2 * self.pump - self.level)
            return Reading([self.level])

        def write(self, outputs, status):
            (self.pump,) = outputs

        def read_back(self):
            return [self.pump]

    def schedule(loop):
        if loop.tick % 1000 == 0:
            loop.setpoints[0] = 20 + loop.tick // 1000 % 7 * 20
            memory.append(megabytes("VmRSS"))

    controller, memory, start = devices.tank_controller(), [], time.perf_counter()
    writer = TraceWriter(folder / "million.csv", controller.law)
    tally = Loop(controller, Tank(), armed=True, clock=FlatOut(), schedule=schedule, sink=writer).run(ticks)
    lost, tenth, each = writer.close(), len(memory) // 10, 1e6 * (time.perf_counter() - start) / ticks
    growth = max(memory[-tenth:]) - max(memory[tenth : 2 * tenth])
    row(
        f"{tally.ticks:,} ticks in memory, with a trace",
        f"{growth:+.1f} MB; {each:.1f} us a tick; {lost} rows lost",
        target="flat",
    )


def faults_on(kind, faults=3400):
    with kind() as device:
        counts, tally = soak(device, faults)
    return counts + Counter(unsafe=not tally.safe)


def faults(program, kills=20):
    kinds = (devices.TcpDevice, devices.RtuDevice, devices.FramedDevice)
    with ProcessPoolExecutor(len(kinds)) as pool:
        counts = sum(pool.map(faults_on, kinds), Counter())
    ours = (
        f"{counts['stale']} of {counts['fresh'] + counts['stale']:,} readings stale; "
        f"{counts['outside']} outputs outside their limits; {counts['unsafe']} unsafe stops"
    )
    row(f"{counts['faults']:,} faults over Modbus TCP, RTU and serial", ours, target="none")

    controller, recovered = devices.tank_controller(), []
    with ExitStack() as server, recording():
        port = server.enter_context(devices.libmodbus_plant(program))

        def schedule(loop):
            if loop.tick % 100 == 99:
                recovered.append(abs(loop.reading.measurements[0] - 40) < 1)
            elif loop.tick % 100 == 1:
                server.close()
            elif loop.tick % 100 == 5:
                server.enter_context(devices.libmodbus_plant(program, where=port))

        with closing(connect(default_link(controller.signals, f"modbus-tcp://127.0.0.1:{port}"))) as link:
            Loop(controller, link, armed=True, clock=FlatOut(), schedule=schedule).run(100 * kills)
    row(
        "libmodbus server killed and restarted",
        f"back at the set point {sum(recovered)} of {kills} times",
        target="all",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        program = devices.build_libmodbus_plant(Path(name))
        for loops in (1, 3, 32):
            cycle(program, loops)
        timing(program, Path(name))
        million(Path(name))
        faults(program)
