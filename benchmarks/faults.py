"""Inject link faults into the runtime's loop over every wire, and kill its server, looking for stale data."""

import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
from table import row

import pidnn
from pidnn_runtime.links.connect import connect
from pidnn_runtime.links.link_file import load_link
from pidnn_runtime.loop.events import recording
from pidnn_runtime.loop.loop import Loop

WIRES = ("modbus-tcp", "modbus-rtu", "serial")
KILLS = 4
FRAME_FAULTS = ("lost_frames", "corrupt_frames", "late_frames")
# The disturbance `clock` counts the samples, so that every reading says how old it is.
PLANT = """
sample_time = 1
actuators.pump = { min = 0, max = 10, nominal = 5, safe = 0, max_rate = 1 }
sensors.level = { min = 0, max = 10, nominal = 5, noise = 0.01 }
disturbances.clock = { min = 0, max = 1e6, nominal = 0, measured = true }
model.transfer.level.pump = { gain = 0.5, lags = [10] }
scenarios.faults = { duration = 1e5, disturbances = "clock.csv", faults = [FAULTS] }
""".replace("FAULTS", ", ".join(f'{{ kind = "{kind}", size = 0.03, at = 2 }}' for kind in FRAME_FAULTS))


def in_lock_step(plant, controller, via):
    """Set points out of reach keep the actuator at its limits for part of the time."""
    starts = range(0, 9000, 100)
    faults = [{"kind": kind, "size": 0.06} for kind in FRAME_FAULTS]
    scenario = {
        "duration": 9000,
        "disturbances": "clock.csv",
        "events": [{"at": t, "setpoint": {"level": (1, 9, 5)[t % 3]}, "resume": True} for t in starts],
        "faults": faults + [{"kind": "dropped_link", "at": t + 80, "until": t + 95} for t in starts[::5]],
        "expect": {"trip": True},
    }
    result = pidnn.hil(plant, controller, scenario, via=via, seed=WIRES.index(via))
    checks = {check.name: check for check in result.checks}
    assert result.passed, result
    return np.array([result.injected, 0, checks["stale samples"].value, not checks["actuator limits"].passed])


def with_kills(folder, controller, via):
    """`pidnn serve` in a process of its own, which takes one sample for each write that reaches it."""
    link = folder / f"{via}.toml"

    def start(*options):
        command = [sys.executable, "-m", "pidnn", "serve", folder / "plant.toml", "--lock-step", "--scenario", "faults"]
        server = subprocess.Popen(
            [*command, *options, *["--pty"] * (via != "modbus-tcp"), "--json"], stderr=subprocess.PIPE
        )
        assert b"Serving" in server.stderr.readline()
        return server

    server = start("--link", f"{via}://{'127.0.0.1:0' if via == 'modbus-tcp' else folder / via}", "--save-link", link)
    link.write_text("timeout = 0.05\n" + link.read_text())
    written = kills = stale = outside = restart_at = 0

    def note(tick):
        nonlocal server, written, kills, stale, outside, restart_at
        stale += tick.disturbances[0] < written
        outside += not 0 <= tick.outputs[0] <= 10
        written += not tick.link_fault
        if written >= 100 and kills == KILLS:
            loop.stop("done")
        elif written >= 100:
            server.send_signal(signal.SIGKILL)
            server.communicate()
            server, written, kills = None, 0, kills + 1
            restart_at = tick.tick + 20
        elif server is None and tick.tick >= restart_at:
            server = start("--link", link)
        loop.resume()

    try:
        with closing(connect(load_link(link, controller.signals))) as device:
            loop = Loop(pidnn.Controller(controller.law), device, armed=True, simulated=True, clock=Eager(), sink=note)
            tally = loop.run(5000)
    finally:
        if server:
            server.kill()
            server.communicate()
    assert tally.stopped_by == "done", f"{via}: control did not come back after a restart"
    return np.array([tally.link_faults, kills, stale, outside])


class Eager:
    late = 0.0

    def wait(self, tick):
        return tick


def main():
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(3) as pool, recording():
        folder, start = Path(name), time.perf_counter()
        (folder / "clock.csv").write_text("time,clock\n0,0\n100000,100000\n")
        (folder / "plant.toml").write_text(PLANT)
        plant = pidnn.load_plant(folder / "plant.toml")
        law = pidnn.Controller.from_gains(2, 0.3, signals=plant.signals).law
        controller = pidnn.Controller(replace(law, trip_time=10))
        counts = sum(pool.map(lambda via: in_lock_step(plant, controller, via), WIRES))
        counts += sum(pool.map(lambda via: with_kills(folder, controller, via), WIRES))
    faults, kills, stale, outside = map(int, counts)
    ours = f"{faults:,} faults and {kills} kills in {time.perf_counter() - start:.0f} s"
    row("Link faults injected over Modbus TCP, RTU and serial, without a hang", ours, target="10,000")
    row("Stale readings used, and outputs outside their limits", f"{stale}, {outside}", target="0, 0")
    sys.exit(bool(stale or outside or faults < 10_000))


if __name__ == "__main__":
    main()
