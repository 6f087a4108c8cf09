"""Each command and function, from a cold and a warm cache, on a usual input and on larger ones."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from table import best_time, row

import pidnn

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from loops import transfer_text


def chain(states):
    """Tanks in a row."""
    return f"""
        sample_time = 1
        actuators.pump = {{ min = 0, max = 2, safe = 0 }}
        sensors.h{states} = {{ min = 0, max = 4 }}
        [model]
        indices.k = "1..{states}"
        states."h{{k}}" = 1
        derivatives."h{{k}}" = "(sqrt(h{{k-1}}) - sqrt(h{{k}})) * {states / 100}"
        derivatives.h1 = "(pump - sqrt(h1)) * {states / 100}"
    """


def lags(size, delay):
    def element(s, h):
        return f"gain = {1 if s == h else 0.5 / size}, lags = [{20 + 3 * s + h}], delay = {delay * (1 + (s != h))}"

    return transfer_text([[element(s, h) for h in range(size)] for s in range(size)])


PLANTS = {
    "2x2": lags(2, 3),
    "6x6 (9 times the elements)": lags(6, 3),
    "2x2, 10 times the dead time": lags(2, 30),
    "4 nonlinear states": chain(4),
    "40 nonlinear states": chain(40),
}
COMMANDS = {
    "tune": "tune plant.toml -o c.json",
    "analyze": "analyze plant.toml c.json",
    "report": "analyze plant.toml c.json --report r.html",
    "simulate": "simulate plant.toml c.json -o t.csv",
    "hil": "hil plant.toml c.json",
    "export": "export c.json --target c -o c",
}


def timed(folder, command, repeats=1):
    environment = {**os.environ, "PIDNN_CACHE": str(folder / "cache")}
    arguments = [sys.executable, "-m", "pidnn", *command.split()]
    return best_time(
        lambda: subprocess.run(arguments, cwd=folder, env=environment, capture_output=True, check=True), repeats
    )


def cold_and_warm(folder, command):
    shutil.rmtree(folder / "cache", ignore_errors=True)
    return f"{timed(folder, command):.1f}/{timed(folder, command):.1f}"


def functions(folder):
    """Warm, in milliseconds."""
    plant, controller = pidnn.load_plant(folder / "plant.toml"), pidnn.Controller.load(folder / "c.json")
    trace = pidnn.simulate(plant, controller)
    calls = {
        "load_plant": lambda: pidnn.load_plant(folder / "plant.toml"),
        "Controller.load": lambda: pidnn.Controller.load(folder / "c.json"),
        "tune": lambda: pidnn.tune(plant),
        "analyze": lambda: pidnn.analyze(plant, controller),
        "simulate": lambda: pidnn.simulate(plant, controller),
        "hil": lambda: pidnn.hil(plant, controller),
        "plot_trace": lambda: pidnn.plot_trace(trace, folder / "t.png"),
        "read_table": lambda: pidnn.read_table(folder / "t.csv"),
    }
    return ", ".join(f"{name} {1e3 * best_time(call, 2):,.0f}" for name, call in calls.items())


def main(root):
    row("`pidnn --help`", f"{timed(root, '--help', 5):.2f} s", target="0.2 s")
    row("`pidnn plants`, `pidnn schema`", f"{timed(root, 'plants', 3):.2f} s, {timed(root, 'schema plant', 3):.2f} s")
    row("`pidnn demo`, cold/warm", f"{cold_and_warm(root, 'demo')} s", target="10 s cold")
    for index, (name, text) in enumerate(PLANTS.items()):
        (folder := root / str(index)).mkdir()
        (folder / "plant.toml").write_text(text)
        times = ", ".join(f"{what} {cold_and_warm(folder, command)}" for what, command in COMMANDS.items())
        row(f"{name}: commands, cold/warm, in s", times)
        row(f"{name}: Python, warm, in ms", functions(folder))
    for samples in 100_000, 1_000_000:
        (root / "0" / "long.toml").write_text(f"duration = {samples}\nevents = [{{ setpoint.y1 = 1 }}]")
        seconds = timed(root / "0", f"{COMMANDS['simulate']} --scenario long.toml")
        row(f"`pidnn simulate` of {samples:,} samples, with its CSV file", f"{seconds:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
