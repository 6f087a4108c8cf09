"""Identification beside its peers: held-out fit on public logs, time against SIPPY, and growth with the rows.

Fits are scored as the peers' were: their splits, from rest, with offsets from the first sample (TCLab) or the
training mean. The best peer's figures were measured with SIPPY N4SID, GEKKO ARX and a SciPy fit of first order
with dead time. The logs are not part of the project; give their folder as the argument.
"""

import contextlib
import io
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.signal import lfilter
from table import best_time, row

import pidnn

LOGS = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).resolve().parents[2] / "shared/data/logs")
SIPPY = "sippy_unipi.system_identification(y.T.copy(), u.T.copy(), 'N4SID', IC='AIC', centering='MeanVal')"


def real_logs():
    """Name, the best peer's fits, whether offsets are the first sample, and (inputs, sensors, step) twice."""
    steps, test = (np.loadtxt(LOGS / f"tclab_mimo_{n}.txt", delimiter=",", skiprows=1) for n in ("steps_1s", "3s"))
    yield "TCLab", [81, 89], True, (steps[:, 1:3], steps[:, 3:5], 1), (test[:, 1:3], test[:, 3:5], 3)
    tanks = np.genfromtxt(LOGS / "cascaded_tanks.csv", delimiter=",", skip_header=1)
    yield "cascaded tanks", [70], False, (tanks[:, :1], tanks[:, 2:3], 4), (tanks[:, 1:2], tanks[:, 3:4], 4)
    for name, file, peer in ("glass furnace", "glassfurnace", [31, 34, 34, 27, 60, 37]), ("dryer", "dryer2", None):
        table = np.loadtxt(LOGS / f"daisy_{file}.dat")
        yield name, peer, False, *((part[:, 1:4], part[:, 4:], 1) for part in np.split(table, [int(0.6 * len(table))]))


def identify(u, y, step):
    inputs, sensors = ({f"{letter}{k}": x for k, x in enumerate(side.T)} for letter, side in (("u", u), ("y", y)))
    return pidnn.identify(inputs | sensors, list(inputs), list(sensors), sample_time=step)


def scored():
    for name, peer, from_first, (u, y, step), (u_test, y_test, step_test) in real_logs():
        result = identify(u, y, step)
        u0, y0 = (u[0], y_test[0]) if from_first else (u.mean(axis=0), y.mean(axis=0))
        errors = y_test - y0 - result.simulate(u_test - u0, step_test)
        fit = 100 * (1 - np.linalg.norm(errors, axis=0) / np.linalg.norm(y_test - y_test.mean(axis=0), axis=0))
        yield name, peer, result, fit


def fits():
    for name, peer, result, fit in scored():
        each = " / ".join(f"{value:.0f}" for value in fit)
        ours = f"{fit.mean():.1f} % ({each}), {'accepted' if result.passed else 'refused'}"
        theirs = f"{np.mean(peer):.1f} %" if peer else "negative, not refused"
        row(f"identify, {name}: held-out fit", ours, theirs, target="the peer's" if peer else "good, or refused")
        if name == "TCLab":
            gains = " ; ".join(", ".join(f"{e.gain:.2f}" for e in own.values()) for own in result.elements.values())
            row("identify, TCLab: gains, a row for each sensor", gains, target="diagonal largest")


def synthetic(rows):
    rng = np.random.default_rng(0)
    u = np.repeat(rng.choice([-1.0, 1.0], (rows // 25 + 1, 2)), 25, axis=0)[:rows]
    y = lfilter([0, 0, 0, 0.01], [1, -1.75, 0.76], u @ [[1, 0.4], [-0.3, 0.8]], axis=0)
    return u, y + 0.05 * rng.normal(size=y.shape), 1


def write_log(path, u, y):
    header = ",".join(["time", *(f"u{k}" for k in range(u.shape[1])), *(f"y{k}" for k in range(y.shape[1]))])
    np.savetxt(path, np.column_stack((np.arange(len(u)), u, y)), "%.8g", ",", header=header, comments="")
    columns = [",".join(name for name in header.split(",") if name[0] == letter) for letter in "uy"]
    return ["identify", str(path), "--actuators", columns[0], "--sensors", columns[1], "--json"]


def against_sippy(cases, folder):
    import sippy_unipi

    for name, (u, y, step) in cases.items():
        ours = best_time(lambda u=u, y=y, step=step: identify(u, y, step), 3)
        with contextlib.redirect_stdout(io.StringIO()):
            theirs = best_time(lambda u=u, y=y: eval(SIPPY, {"sippy_unipi": sippy_unipi, "u": u, "y": y}), 3)
        row(f"identify in Python, {name}", f"{1e3 * ours:.0f} ms", f"SIPPY {1e3 * theirs:.0f} ms", theirs / ours, "2x")
    name, (u, y, _) = next(iter(cases.items()))
    command = write_log(folder / "log.csv", u, y)
    script = (
        f"import numpy, sippy_unipi; t = numpy.loadtxt({command[1]!r}, delimiter=',', skiprows=1); "
        f"u, y = t[:, 1:{1 + u.shape[1]}], t[:, {1 + u.shape[1]}:]; {SIPPY}"
    )
    ours, theirs = (best_time(lambda a=a: run(a), 3) for a in (["-m", "pidnn", *command], ["-c", script]))
    row(f"identify as a command, {name}", f"{ours:.2f} s", f"SIPPY {theirs:.2f} s", theirs / ours, "2x")


def run(arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stdout


def growth(folder):
    """Each size runs in a process of its own. A log of 1,000 rows gives the cost of starting."""
    script = (
        "import sys, time, pidnn.cli; sys.argv[1:] = {!r}\n"
        "try: pidnn.cli.main()\n"
        "finally: print(time.process_time(), open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    costs = []
    for rows in (1000, 100_000, 1_000_000):
        command = write_log(folder / "log.csv", *synthetic(rows)[:2])
        runs = [np.array(run(["-c", script.format(command)]).split()[-2:], float) for _ in range(2)]
        costs.append(np.min(runs, axis=0) / [1, 1024])
    base, small, large = np.array(costs)
    for k, (what, unit) in enumerate((("CPU time", "s"), ("memory", "MB"))):
        times = (large[k] - base[k]) / (small[k] - base[k])
        ours = f"{large[k]:.3g} {unit} against {small[k]:.3g}: {large[k] / small[k]:.1f} times"
        ours += f", or {times:.1f} net of starting"
        row(f"identify, a million rows against 100,000: {what}", ours, target="about 10 times")


if __name__ == "__main__":
    cases = {}
    if LOGS.is_dir():
        fits()
        cases = {name: training for name, _, _, training, _ in real_logs()}
    cases |= {f"2x2 with {rows:,} rows": synthetic(rows) for rows in (3000, 20_000)}
    with tempfile.TemporaryDirectory() as scratch:
        against_sippy(cases, Path(scratch))
        growth(Path(scratch))
