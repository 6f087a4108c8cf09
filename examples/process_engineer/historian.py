"""Write historian.csv: eight hours of a bump test on a milk evaporator, as a German historian exports it."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

STEP, ROWS = 10, 2880  # seconds, and eight hours of them
rng = np.random.default_rng(0)


def lag(moves, gain, time_constant, dead_time):
    pole = np.exp(-STEP / time_constant)
    return lfilter([0] * (1 + dead_time // STEP) + [gain * (1 - pole)], [1, -pole], moves)


def bumps(size, rows):
    moves = np.repeat(rng.choice([-size, size], ROWS // rows), rows)
    moves[:30] = 0
    return moves


def noise(size):
    return rng.normal(0, size, ROWS) + rng.normal(0, size / 20, ROWS).cumsum()


steam, feed = bumps(5.0, 48), bumps(4.0, 60)
tags = {
    "EV1.PV 101.OUT [%]": 55 + steam,
    "EV1.FV 102.OUT [%]": 48 + feed,
    "EV1.TT 103.PV [°C]": 68 + lag(steam, 0.42, 180, 30) + lag(feed, -0.2, 240, 50) + noise(0.05),
    "EV1.DT 104.PV [kg/m³]": 1180 + lag(steam, 1.6, 420, 120) + lag(feed, -2.9, 360, 80) + noise(0.3),
}

lines = ["Trend export;Evaporator 1", "", ";".join(["Timestamp", *tags])]
for row in range(ROWS):
    cells = [f"{values[row]:.2f}".replace(".", ",") for values in tags.values()]
    if row % 400 == 399 or 1500 <= row < 1530:  # dropouts, and a rinse of the density meter
        cells[3] = "Bad"
    stamp = datetime(2025, 3, 4, 20) + timedelta(seconds=STEP * row)
    lines.append(";".join([f"{stamp:%d.%m.%Y %H:%M:%S}", *cells]))
Path("historian.csv").write_text("\n".join(lines) + "\n", encoding="cp1252", newline="\r\n")
