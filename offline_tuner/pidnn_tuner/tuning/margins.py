"""The frequency goals and stability, as the search sees them: on a fixed grid, for a batch of candidates."""

from collections.abc import Sequence

import numpy as np

from pidnn_kernel.arrays import Complexes, Floats, Ints
from pidnn_kernel.law.antiwindup import limited_sets
from pidnn_tuner.analysis.gains import response_time
from pidnn_tuner.analysis.loop import Peak, frequency_goals
from pidnn_tuner.analysis.plant_set import Case
from pidnn_tuner.engine.sweeps import ALL_PEAKS, SENSITIVITY, Probes, Sweeper
from pidnn_tuner.plants.plant import LoadedPlant

_KINDS = ("S", "T", "KS")
_DETERMINANT = 3
_CHUNK = 400_000  # candidates times probes


class Margins:
    """A table of constraints, [frequency][column], each met when it is at most 0.

    A loop is a plant of the set with all actuators free, or a nominal plant with some of them limited.
    A column is one peak of a loop or, for a limited one, its distance from instability.
    """

    def __init__(self, plant: LoadedPlant, cases: Sequence[Case]) -> None:
        self.plant, self.cases = plant, cases
        actuators = len(plant.signals.actuators)
        self.sets = [members for members in limited_sets(actuators) if len(members) < actuators]
        self.goals = goals = frequency_goals(plant)
        loops: list[tuple[int, int]] = []
        columns: list[tuple[int, int, float]] = []
        for index, case in enumerate(cases):
            limits = (goals.sensitivity, goals.complementary, goals.noise_gain) if case.nominal else (goals.perturbed,)
            columns += [(len(loops), kind, limit) for kind, limit in enumerate(limits)]
            loops.append((index, ALL_PEAKS if case.nominal else SENSITIVITY))
            for row, members in enumerate(self.sets if case.nominal and case.linear.stable else ()):
                # Just enough distance for the grid to see instability coming.
                columns.append((len(loops), _DETERMINANT, 1 / (0.15 * 0.6 ** (actuators - len(members) - 1))))
                loops.append((index, row))
        self.loops = np.array(loops, dtype=np.int32)
        self._loop, self._kind = np.array([column[:2] for column in columns]).T
        self._limit = np.log([column[2] for column in columns])
        # S and T are near 1 whatever the controller, so a limit near 1 leaves little room and needs a fine scale.
        self._scale = np.where(self._kind < 2, np.clip(2 * self._limit, 1e-3, 1), 1)
        self._turns = np.array([cases[index].linear.unstable_poles for index, _ in loops])
        self._set_grid(_grid(plant, cases))

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_sweeper": None}

    @property
    def work(self) -> float:
        return self.sweeper.work(self._probes)

    @property
    def sweeper(self) -> Sweeper:
        self._sweeper: Sweeper | None = self._sweeper or Sweeper(
            self.plant.signals, self._contour, self._responses, self.sets
        )
        return self._sweeper

    def responses(self, case: int) -> Complexes:
        """The plant at `angles`."""
        return self._responses[self._arc :, case]

    def table(self, rows: Floats) -> tuple[Ints, Floats]:
        """For each candidate, how many loops are unstable, and the constraints."""
        determinants, peaks = self.sweeper.sweep(rows, self._probes)
        determinants = determinants.reshape(len(rows), len(self._contour), -1)
        with np.errstate(all="ignore"):
            # The argument principle, on the upper half of the contour.
            turns = np.angle(determinants[:, 1:] / determinants[:, :-1]).sum(1) / np.pi
            values = peaks.reshape(*determinants.shape, 3)[:, self._arc :, self._loop, self._kind % _DETERMINANT]
            limited = self._kind == _DETERMINANT
            values[..., limited] = 1 / np.abs(determinants[:, self._arc :, self._loop[limited]])
        return (np.rint(turns) != self._turns).sum(1), self._constraints(values, slice(None))

    def worst(self, rows: Floats) -> tuple[Ints, Floats]:
        """The same, with only the worst constraint. Its memory does not grow with the batch."""
        step = max(8, _CHUNK // len(self._probes) // 16 * 16)
        tables = (self.table(rows[first : first + step]) for first in range(0, len(rows), step))
        unstable, worst = zip(*((count, table.max((1, 2))) for count, table in tables), strict=True)
        return np.concatenate(unstable), np.concatenate(worst)

    def worst_limited(self, rows: Floats) -> float:
        """The worst constraint of the loops with limited actuators."""
        return float(self.table(rows)[1][..., self._kind == _DETERMINANT].max(initial=-np.inf))

    def cells(self, rows: Floats, cells: Ints) -> Floats:
        """Some constraints, by their sorted positions in the flattened table: [candidate][cell]."""
        frequency, column = np.divmod(cells, len(self._loop))
        probes = self._probes[(frequency + self._arc) * len(self.loops) + self._loop[column]]
        determinants, peaks = self.sweeper.sweep(rows, probes)
        kind = self._kind[column]
        values = np.where(kind == _DETERMINANT, 1 / np.abs(determinants), peaks[:, np.arange(len(cells)), kind % 3])
        return self._constraints(values, column)

    def response_times(self, rows: Floats) -> Floats:
        """How long each loop takes to follow a set point: the peak of S over frequency, on the nominal plants."""
        return np.asarray((self._nominal_peaks(rows, 0) / self.angles).max(1) * self.plant.sample_time)

    def bandwidth(self, row: Floats) -> float:
        """The highest angle at which a candidate's T is above a half."""
        return float(self.angles[self._nominal_peaks(row[None], 1)[0] > 0.5].max(initial=self.angles[0]))

    def _nominal_peaks(self, rows: Floats, kind: int) -> Floats:
        columns = (self._kind == kind) & (self.loops[self._loop, 1] == ALL_PEAKS)
        return np.asarray(
            np.exp(self.table(rows)[1][..., columns] * self._scale[columns] + self._limit[columns]).max(2)
        )

    def learn(self, row: Floats, peaks: Sequence[Peak]) -> None:
        """Take in the verdict's exact peaks of one candidate: add frequencies that the grid missed, and allow for
        the search's slightly low singular values."""
        found: dict[object, Peak] = {(peak.case, peak.kind): peak for peak in peaks}
        by_column = [found.get(self._key(column)) for column in range(len(self._loop))]
        near = {
            column: peak
            for column, peak in enumerate(by_column)
            if peak and (not peak.stable or np.log(peak.value) > self._limit[column] - 0.02 * self._scale[column])
        }
        angles = np.array([peak.frequency * self.plant.sample_time for peak in near.values()])
        extra = np.outer(angles, [0.97, 0.99, 1, 1.01, 1.03]).ravel()
        self._set_grid(np.union1d(self.angles, extra[(extra > self.angles[0]) & (extra < np.pi)]))
        seen = self.table(row[None])[1][0].max(0) * self._scale + self._limit
        for column, peak in near.items():
            if peak.stable and self._kind[column] != _DETERMINANT:
                # A peak that was over its limit may move between the new frequencies too, so leave it more room.
                excess = max(np.log(peak.value) - self._limit[column], 0)
                unseen = max(np.log(peak.value) - seen[column], 0)
                self._limit[column] -= min(unseen + min(excess, 1e-3 * self._scale[column]), 0.01)

    def _key(self, column: int) -> tuple[int, str | tuple[int, ...]]:
        case, limited = self.loops[self._loop[column]].tolist()
        return case, self.sets[limited] if limited >= 0 else _KINDS[self._kind[column]]

    def _constraints(self, values: Floats, columns: Ints | slice) -> Floats:
        logs = np.log(np.fmin(np.maximum(values, 1e-30), 1e30))
        return np.asarray((logs - self._limit[columns]) / self._scale[columns])

    def _set_grid(self, angles: Floats) -> None:
        """The contour goes round z = 1 on a small arc, then just outside the unit circle up to z = -1."""
        signals = self.plant.signals
        integrators = len(signals.actuators) + max(case.linear.integrators for case in self.cases)
        arc = angles[0] * np.exp(1j * np.linspace(0, np.pi / 2, 2 * integrators + 1, endpoint=False))
        self.angles, self._arc = angles, len(arc)
        self._contour = np.exp(np.concatenate([arc, angles * (1j + 1e-7)]))
        responses = [case.linear.response(self._contour)[..., : len(signals.actuators)] for case in self.cases]
        self._responses = np.stack(responses, axis=1)
        points = np.repeat(np.arange(len(self._contour), dtype=np.int32), len(self.loops))
        self._probes: Probes = np.column_stack([points, np.tile(self.loops, (len(self._contour), 1))])
        self._sweeper = None


def _grid(plant: LoadedPlant, cases: Sequence[Case]) -> Floats:
    """Angles, in radians per sample: evenly in their logarithm, and closer where dead time or a resonance acts."""
    actuators = len(plant.signals.actuators)
    lowest = 3e-4 * plant.sample_time / max(response_time(case.linear, actuators) for case in cases)
    per_decade = min(13 + 1.5 * actuators, 40)
    angles = np.geomspace(lowest, np.pi, round(per_decade * np.log10(np.pi / lowest)))
    step = 0.5 / (max(case.linear.delays[:, :actuators].max() for case in cases) / plant.sample_time + 2)
    even = np.arange(step * per_decade / np.log(10), min(50 * step, np.pi), step)
    if len(even):
        angles = np.concatenate([angles[(angles < even[0] - step / 2) | (angles > even[-1] + step / 2)], even])
    if not any(case.linear.integrators for case in cases):
        # An integral gain can creep through zero, as when actuators are limited. Its pole is then far below the rest.
        angles = np.append(angles, np.geomspace(max(1e-4 * lowest, min(1e-11, lowest)), lowest, 12, endpoint=False))
    poles = np.concatenate([case.linear.poles for case in cases if case.nominal])
    modes = np.log(poles[poles.imag > 1e-12])
    modes = modes[np.abs(modes.real) < 0.2 * modes.imag]
    widths = np.outer(np.maximum(np.abs(modes.real), 1e-6 * modes.imag), [0, 0.5, 1.2, 3])
    offsets = np.column_stack([widths, np.outer(modes.imag, [0.003, 0.02, 0.06])])
    resonant = (modes.imag[:, None] + np.hstack([offsets, -offsets])).ravel()
    return np.unique(np.concatenate([angles, resonant[(resonant > lowest) & (resonant < np.pi)], [np.pi]]))
