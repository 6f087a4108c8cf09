"""The loop's frequency response, for many candidates at once."""

from concurrent.futures import Future
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pidnn_kernel.arrays import Complexes, Floats
from pidnn_kernel.signals import Signals
from pidnn_tuner.engine.build import build
from pidnn_tuner.engine.interface import doubles, ffi
from pidnn_tuner.engine.printer import print_sizes
from pidnn_tuner.engine.threads import run_jobs

Probes: TypeAlias = NDArray[np.int32]
"""Rows of (point of the contour, plant, set of limited actuators). Sorted rows are quicker."""
SENSITIVITY, ALL_PEAKS = -1, -2
"""In a probe, these stand in place of a set. They are those of `interface.h`."""


class Sweeper:
    """`responses` is [point of `contour`][plant][sensor][actuator]."""

    def __init__(self, signals: Signals, contour: Complexes, responses: Complexes, sets: list[tuple[int, ...]]) -> None:
        self._build = self.compile_ahead(signals)
        self._size = max(responses.shape[2:])
        self._contour, self._responses = np.ascontiguousarray(contour), np.ascontiguousarray(responses)
        self._sets = bytes(h in members for members in sets for h in range(len(signals.actuators)))

    @staticmethod
    def compile_ahead(signals: Signals) -> "Future[Any]":
        return build("sweep.c", print_sizes(signals))

    def work(self, probes: Probes) -> float:
        """Roughly the operations that one candidate takes."""
        peaks = (probes[:, 2] == SENSITIVITY).sum() + 3 * (probes[:, 2] == ALL_PEAKS).sum()
        return float(len(probes) * (300 + 8 * self._size**3) + peaks * 40 * self._size**3)

    def sweep(self, rows: Floats, probes: Probes) -> tuple[Complexes, Floats]:
        """The return difference's determinant, and the peaks of S, T and K S, as [candidate][probe]."""
        library = self._build.result()
        determinants = np.empty((len(rows), len(probes)), dtype=np.complex128)
        peaks = np.empty((len(rows), len(probes), 3))
        task = ffi.new("engine_sweep *")
        task.probes, task.probe_count = ffi.from_buffer("engine_probe[]", probes), len(probes)
        task.plants, (task.candidates, task.width) = self._responses.shape[1], rows.shape
        task.sets = ffi.from_buffer("unsigned char[]", self._sets)
        arrays = (rows, self._contour, self._responses, determinants, peaks)
        task.rows, task.contour, task.responses, task.determinants, task.peaks = map(doubles, arrays)
        run_jobs(library, library.run_sweep, task, self.work(probes) * len(rows))
        return determinants, peaks
