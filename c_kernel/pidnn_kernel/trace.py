"""The trace: what a loop saw and did at each sample, and its CSV form."""

import csv
import io
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from pidnn_kernel.arrays import Floats, Ints
from pidnn_kernel.controller import Status
from pidnn_kernel.files.disk import PathLike, replacing
from pidnn_kernel.signals import Signals, names

_ROWS_PER_WRITE = 10_000


@dataclass(frozen=True)
class Trace:
    """Row k holds what the controller read at `time[k]`, and the outputs it computed from that.

    Arrays are [sample][signal], in engineering units. `status` holds the kernel's status bits, and
    `extras` any further columns by name, such as a plant's unmeasured outputs.
    """

    signals: Signals
    time: Floats
    setpoints: Floats
    measurements: Floats
    outputs: Floats
    disturbances: Floats
    status: Ints
    extras: dict[str, Floats] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Trace of {len(self.time):,} samples: {', '.join((*column_names(self.signals), *self.extras))}>"

    @property
    def columns(self) -> dict[str, Floats]:
        """Every column of the CSV form, by name."""
        return dict(zip((*column_names(self.signals), *self.extras), self._table().T, strict=True))

    def summary(self) -> dict[str, Any]:
        """The error of each sensor and the movement of each actuator, in engineering units."""
        errors, outputs = np.abs(self.setpoints - self.measurements), self.outputs
        iae = np.diff(self.time) @ errors[:-1]
        sensors = zip(names(self.signals.sensors), np.c_[iae, errors.max(0), errors[-1]].tolist(), strict=True)
        travel = np.abs(np.diff(outputs, axis=0)).sum(0)
        actuators = zip(
            names(self.signals.actuators), np.c_[outputs.min(0), outputs.max(0), travel].tolist(), strict=True
        )
        return {
            "samples": len(self.time),
            "tripped": bool((self.status & Status.TRIPPED).any()),
            "sensors": {n: {"iae": a, "largest_error": b, "final_error": c} for n, (a, b, c) in sensors},
            "actuators": {n: {"min": a, "max": b, "travel": c} for n, (a, b, c) in actuators},
        }

    def save(self, path: PathLike) -> None:
        table = self._table()
        with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            file.write(csv_header((*column_names(self.signals), *self.extras)))
            for start in range(0, len(table), _ROWS_PER_WRITE):
                file.write(csv_rows(table[start : start + _ROWS_PER_WRITE]))

    def _table(self) -> Floats:
        arrays = (self.time, self.setpoints, self.measurements, self.outputs, self.disturbances, self.status)
        return np.column_stack((*arrays, *self.extras.values()))


def column_names(signals: Signals) -> tuple[str, ...]:
    setpoints = (f"{sensor.name}.setpoint" for sensor in signals.sensors)
    return (f"time [{signals.time_unit}]", *setpoints, *names(signals.all), "pidnn.status")


def csv_header(columns: tuple[str, ...]) -> str:
    line = io.StringIO()
    # A leading apostrophe keeps a spreadsheet from running a name as a formula.
    csv.writer(line, lineterminator="\n").writerow(
        f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name for name in columns
    )
    return line.getvalue()


def csv_rows(table: Floats) -> str:
    """Rows whose finite numbers read back exactly; any other is `nan`. JSON prints them five times faster than repr."""
    text = msgspec.json.encode(table.tolist()).decode()
    return text[2:-2].replace("],[", "\n").replace("null", "nan") + "\n" * bool(len(table))
