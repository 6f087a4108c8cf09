"""Transfer matrices and state-space models, sampled exactly."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import casadi as ca
import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.signals import Signals, nominals
from pidnn_tuner.plants.blocks import minimal
from pidnn_tuner.plants.blocks.block import Block, join, sample
from pidnn_tuner.plants.graph import PlantGraph, function
from pidnn_tuner.plants.models.model import Model
from pidnn_tuner.plants.rest.newton import Balance, find_rest
from pidnn_tuner.plants.rest.point import OperatingPoint, Request, Rest


class LinearModel(Model):
    """Blocks in engineering units, in deviations from the signals' nominal values."""

    deviations = True

    def __init__(self, signals: Signals, source: str, blocks: Sequence[Block], *, discrete: bool = False) -> None:
        super().__init__(signals, source)
        self.discrete = discrete
        self._blocks = [self.scaled(block) for block in blocks]
        if not all(np.isfinite(matrix).all() for b in self._blocks for matrix in (b.a, b.b, b.c, b.d)):
            raise InputError(f"{source}: model: its numbers overflow. Check them, or use other units.")
        self._input_nominals = nominals((*signals.actuators, *signals.disturbances))
        self._sensor_nominals = nominals(signals.sensors)
        self._sampled: dict[float, minimal.Parts] = {}

    def blocks(self, point: OperatingPoint, p: Floats, sample_time: float | None) -> Sequence[Block]:
        return self._blocks

    def _parts(self, sample_time: float) -> minimal.Parts:
        if sample_time not in self._sampled:
            self.check_delay(max(block.delays.max() for block in self._blocks), sample_time)
            with np.errstate(all="ignore"):
                blocks = [sample(block, sample_time, discrete=self.discrete) for block in self._blocks]
            if not all(np.isfinite(block.a).all() and np.isfinite(block.b).all() for block in blocks):
                raise InputError(f"{self.source}: sample_time: the model overflows in one sample. Shorten it.")
            stable, marginal, unstable = minimal.separate(blocks)
            # Copies of an integrator in different sensors stay together, and are cheaper than merging them.
            parts = minimal.Parts(stable, minimal.merge_by_sensor(marginal), minimal.merge(unstable))
            self._sampled[sample_time] = parts
        return self._sampled[sample_time]

    def rest(self, request: Request, p: Floats, sample_time: float | None) -> Rest | None:
        assert sample_time is not None
        stable, marginal, unstable = self._parts(sample_time)
        # Only the integrators' states are unknown: all others follow from the inputs.
        loose = join(marginal, np.arange(self.shape[0]))
        order, identity = len(loose.a), np.eye(self.shape[1])
        slopes = np.block(
            [[loose.a - np.eye(order), loose.b @ identity[loose.inputs]], [loose.c, loose.d @ identity[loose.inputs]]]
        )
        slopes[:order, :order][np.abs(slopes[:order, :order]) < 1e-13] = 0
        follow = [np.linalg.solve(np.eye(len(b.a)) - b.a, b.b) for b in (*stable, *unstable)]
        for block, states in zip((*stable, *unstable), follow, strict=True):
            slopes[order + block.sensors, order:] += (block.c @ states + block.d) @ identity[block.inputs]
        slopes[order:] *= self.sensor_spans[:, None]
        slopes[:, order:] /= self.input_spans
        origin = np.concatenate([np.zeros(order), self._input_nominals])
        offset = np.concatenate([np.zeros(order), self._sensor_nominals])
        balance = Balance(
            lambda z: slopes @ (z - origin) + offset,
            lambda z: slopes,
            origin[:order],
            self.input_spans,
            self.sensor_spans,
        )
        found = find_rest(balance, replace(request, state=None))
        if found is None:
            return None
        moved = (found.inputs - self._input_nominals) / self.input_spans
        resting = [gain @ moved[block.inputs] for block, gain in zip((*stable, *unstable), follow, strict=True)]
        resting.insert(len(stable), found.state)
        return replace(found, state=np.concatenate(resting))

    def graph(
        self, points: Sequence[OperatingPoint], ranges: Mapping[str, tuple[float, float]], sample_time: float
    ) -> PlantGraph:
        blocks = self._parts(sample_time).all
        column: dict[tuple[int, int], int] = {}
        a, b, c, d = (_Entries() for _ in range(4))
        order = 0
        for block in blocks:
            states = order + np.arange(len(block.a))
            order += len(states)
            a.add(block.a, states, states)
            c.add(block.c * self.sensor_spans[block.sensors, None], block.sensors, states)
            direct = block.d * self.sensor_spans[block.sensors, None]
            # The sensors are read at the end of the sample, when every input is one sample older.
            for entries, matrix, rows, age in ((b, block.b, states, 0), (d, direct, block.sensors, 1)):
                used = matrix.any(0)
                taps = zip(block.inputs[used].tolist(), block.delays[used].tolist(), strict=True)
                columns = [column.setdefault((j, int(n) - age), len(column)) for j, n in taps]
                entries.add((matrix / self.input_spans[block.inputs])[:, used], rows, columns)
        x, v, none = ca.SX.sym("x", order), ca.SX.sym("taps", len(column)), ca.SX.sym("none", 0)
        moved = v - ca.DM(self._input_nominals[[j for j, _ in column]])
        after = a.times(x, order) + b.times(moved, order)
        sensors = c.times(x, self.shape[0]) + d.times(moved, self.shape[0]) + ca.DM(self._sensor_nominals)
        return PlantGraph(
            taps=tuple(column),
            advance=function("advance", [x, v, none, none, ca.SX.sym("i"), ca.SX.sym("n")], [after]),
            measure=function("measure", [x, v, none, none], [sensors, ca.SX(0, 1)]),
            substeps=1,
            exact=True,
            parameters=np.zeros(0),
            noise_count=0,
        )


class _Entries:
    """A sparse matrix under construction. Entries in the same place add up."""

    def __init__(self) -> None:
        self._values: dict[tuple[int, int], float] = {}

    def add(self, matrix: Floats, rows: Sequence[int] | np.ndarray, columns: Sequence[int] | np.ndarray) -> None:
        for i, j in zip(*np.nonzero(matrix), strict=True):
            place = (int(rows[i]), int(columns[j]))
            self._values[place] = self._values.get(place, 0.0) + float(matrix[i, j])

    def times(self, vector: ca.SX, height: int) -> ca.SX:
        if not self._values:
            return ca.SX(height, 1)
        rows, columns = zip(*self._values, strict=True)
        return ca.DM.triplet(rows, columns, ca.DM(list(self._values.values())), height, vector.numel()) @ vector
