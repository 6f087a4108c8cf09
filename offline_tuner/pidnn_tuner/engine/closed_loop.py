"""Run closed loops: many candidates in lanes, or one controller on the deployed kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np
from pidnn_kernel._law import ffi as kernel_ffi
from pidnn_kernel._law import lib as kernel

from pidnn_kernel.arrays import Floats
from pidnn_kernel.controller import Controller
from pidnn_kernel.errors import InputError
from pidnn_kernel.signals import spans
from pidnn_kernel.trace import Trace
from pidnn_tuner.engine.build import build
from pidnn_tuner.engine.interface import doubles, ffi
from pidnn_tuner.engine.printer import print_array, print_defines, print_delay_lines, print_function, print_sizes
from pidnn_tuner.engine.runs import Run
from pidnn_tuner.engine.tally import Tally
from pidnn_tuner.engine.threads import run_jobs
from pidnn_tuner.plants.plant import LoadedPlant

INTEGRATION_ERROR = 1e-3
"""Of a sensor's span: the most that halving the integration step may change a reported run."""
_MOST_REFINEMENT = 1024
_CHECKED_SAMPLES = 1000
_BATCH = ffi.typeof("engine_batch *")


@dataclass(frozen=True, eq=False)
class Outcome:
    figures: Floats
    """The share of the run before it diverged, then the tally's figures."""
    trace: Trace
    substeps: int


@dataclass(frozen=True, eq=False)
class Prepared:
    """Runs as C structs, with the arrays that those point to."""

    structs: Any
    arrays: list[Any]
    work: float


class ClosedLoop:
    """A plant and a tally, compiled on first use. A run diverges when a sensor leaves `bounds`."""

    def __init__(self, plant: LoadedPlant, tally: Tally | None = None, bounds: Floats | None = None) -> None:
        self.plant, self.tally = plant, tally or Tally(plant)
        valid = np.array([sensor.valid_range for sensor in plant.signals.sensors]).T
        self.bounds = np.array(valid if bounds is None else bounds, order="C")
        self.substeps = plant.graph.substeps if plant.graph else 1
        self._model, self._plant_work, self._other_work = _print_model(plant, self.tally)

    @cached_property
    def lanes(self) -> Any:
        return build("loop.c", self._model).result()

    @cached_property
    def scalar(self) -> Any:
        return build("loop.c", self._model, scalar=True).result()

    def compile_ahead(self) -> None:
        """Start both builds in the background."""
        for scalar in (False, True) if self.plant.graph else (True,):
            build("loop.c", self._model, scalar=scalar)

    def work(self, runs: Sequence[Run]) -> float:
        """Roughly the operations that one candidate takes."""
        return sum(run.samples for run in runs) * (self._plant_work * self.substeps + self._other_work)

    def prepare(self, runs: Sequence[Run], substeps: int | None = None) -> Prepared:
        signals = self.plant.signals
        noise = np.array([signal.noise for signal in (*signals.sensors, *signals.measured)], dtype=np.float64)
        noisy = noise.any() or bool(self.plant.graph and self.plant.graph.noise_count)
        structs, arrays = ffi.new("engine_run[]", len(runs)), []

        def pointer(array: Any, kind: str = "double") -> Any:
            arrays.append(np.ascontiguousarray(array, dtype=np.float64 if kind == "double" else np.int64))
            return ffi.from_buffer(f"{kind}[]", arrays[-1])

        for struct, run in zip(structs, runs, strict=True):
            point = run.point
            struct.samples, struct.score_from, struct.substeps = run.samples, run.score_from, substeps or self.substeps
            struct.starts = pointer(np.append(run.starts, run.samples), "long long")
            struct.values, struct.slopes = pointer(run.values), pointer(run.slopes)
            struct.state = pointer(point.state)
            struct.inputs = pointer(np.concatenate([point.actuators, point.disturbances]))
            struct.measurements = pointer(np.append(point.measurements, np.full(len(self.plant.output_names), np.nan)))
            struct.low, struct.high = pointer(self.bounds[0]), pointer(self.bounds[1])
            struct.constants = pointer(np.append(run.constants, np.zeros(self.tally.constants.numel())))
            if noisy and run.noise_seed is not None:
                struct.noise, struct.seed = pointer(noise), run.noise_seed % 2**64
        return Prepared(structs, arrays, self.work(runs))

    def score(self, rows: Floats, runs: Prepared) -> Floats:
        """[candidate][run][figure]. A row is a law's `table()` with the plant's limits, then each set point's shift."""
        batch, figures = self._batch(rows, runs)
        run_jobs(self.lanes, self.lanes.run_batch, batch, runs.work * len(rows))
        return figures

    def run(self, controller: Controller, run: Run, *, full_trace: bool = False) -> Outcome:
        """One run of a copy of `controller`, with the integration step halved until that changes nothing."""
        stride = 1 if full_trace else max(2, run.samples // _CHECKED_SAMPLES)
        outcome = self._run_once(controller, run, self.substeps, stride)
        while self.plant.graph and not self.plant.graph.exact:
            finer = self._run_once(controller, run, 2 * outcome.substeps, stride)
            if self._agree(outcome, finer):
                break
            if finer.substeps >= _MOST_REFINEMENT * self.plant.graph.substeps:
                raise InputError(
                    f"{self.plant.source}: model: its solution still changes at {finer.substeps} integration steps "
                    "a sample. It is too stiff, or it has a singularity. Remove its fastest dynamics."
                )
            outcome = finer
        return outcome

    def _agree(self, coarse: Outcome, fine: Outcome) -> bool:
        ours, theirs = coarse.trace.measurements, fine.trace.measurements
        survived = fine.figures[0]
        sound = int(len(ours) * survived)
        errors = np.abs(ours[:sound] - theirs[:sound]) / spans(self.plant.signals.sensors)
        if abs(coarse.figures[0] - survived) > 0.01 * survived or not (errors <= INTEGRATION_ERROR).all():
            return False
        # Both may have diverged only because both steps are too long. Then they part ways at once.
        after = slice(sound, sound + 2)
        same = np.allclose(ours[after], theirs[after], rtol=0.01)
        return survived == 1 or same or fine.substeps >= 64 * self.substeps

    def _batch(self, rows: Floats, runs: Prepared) -> tuple[Any, Floats]:
        figures = np.empty((len(rows), len(runs.structs), 1 + len(self.tally.figures)))
        batch = ffi.new(_BATCH)
        batch.runs, batch.run_count, (batch.candidates, batch.width) = runs.structs, len(runs.structs), rows.shape
        batch.rows, batch.figures = doubles(rows), doubles(figures)
        return batch, figures

    def _run_once(self, original: Controller, run: Run, substeps: int, stride: int) -> Outcome:
        plant, signals, point = self.plant, self.plant.signals, run.point
        controller = Controller(original.law)
        controller.start(point.actuators)
        controller.step(point.measurements, point.measurements, point.disturbances[_measured(plant)])
        sensors, actuators, disturbances = map(len, (signals.sensors, signals.actuators, signals.disturbances))
        widths = [sensors, sensors, actuators, disturbances, 1, len(plant.output_names)]
        table = np.full((-(-run.samples // stride), sum(widths)), np.nan)

        outside = _outside(controller)
        outside.trace, outside.stride = doubles(table), stride
        failures: list[BaseException] = []
        outside.plant = callback = ffi.NULL if plant.graph else _plant_callback(plant, run, failures)  # noqa: F841
        prepared, shifts = self.prepare([run], substeps), np.zeros((1, sensors))
        batch, figures = self._batch(shifts, prepared)
        batch.outside = outside
        run_jobs(self.scalar, self.scalar.run_batch, batch, 0)
        if failures:
            raise failures[0]

        *columns, status, extras = np.split(table, np.cumsum(widths)[:-1], axis=1)
        time = np.arange(0, run.samples, stride, dtype=np.float64) * plant.sample_time
        named = dict(zip(plant.output_names, extras.T, strict=True))
        setpoints, measurements, outputs, loads = columns
        bits = np.nan_to_num(status[:, 0]).astype(np.int64)
        return Outcome(
            figures[0, 0], Trace(signals, time, setpoints, measurements, outputs, loads, bits, named), substeps
        )


def _measured(plant: LoadedPlant) -> list[int]:
    return [k for k, disturbance in enumerate(plant.signals.disturbances) if disturbance.measured]


def _outside(controller: Controller) -> Any:
    """Pointers into the binding, which belongs to another FFI and so is passed by address."""

    def address(pointer: Any, kind: str) -> Any:
        return ffi.cast(kind, int(kernel_ffi.cast("uintptr_t", pointer)))

    binding, outside = controller.binding, ffi.new("engine_outside *")
    outside.step = address(kernel_ffi.addressof(kernel, f"pidnn_step_{controller.law.precision}"), "void (*)(void *)")
    outside.binding = address(binding, "void *")
    for name in ("setpoints", "measurements", "measured", "outputs"):
        setattr(outside, name, address(getattr(binding, name), "double *"))
    outside.status = address(kernel_ffi.addressof(binding[0], "status"), "unsigned *")
    return outside


def _plant_callback(plant: LoadedPlant, run: Run, failures: list[BaseException]) -> Any:
    """An opaque plant's step, for C to call. What it raises ends the run and is left in `failures`."""
    running = plant.start(run.point)
    sensors, actuators = len(plant.signals.sensors), len(plant.signals.actuators)
    count = actuators + len(plant.signals.disturbances)

    def step(inputs: Any, readings: Any) -> int:
        values = ffi.unpack(inputs, count)
        readings[0:sensors] = running.step(values[:actuators], values[actuators:]).tolist()
        if plant.output_names:
            readings[sensors : sensors + len(plant.output_names)] = running.outputs.tolist()
        return 1

    return ffi.callback("int(double *, double *)", step, error=0, onerror=lambda _, error, __: failures.append(error))


def _print_model(plant: LoadedPlant, tally: Tally) -> tuple[str, int, int]:
    """model.h, and the instructions of one substep and of the rest of a sample."""
    signals, graph = plant.signals, plant.graph
    sensors, actuators = len(signals.sensors), len(signals.actuators)
    tally_text, other_work = tally.source
    other_work += 30 * (sensors + actuators) + (6 * sensors + 2 * actuators) * actuators
    text, plant_work, states, noises = "#define OPAQUE\n", 200_000, 0, 0
    if graph:
        states, noises = graph.advance.size1_in(0), graph.noise_count
        x, taps, noise, substep = (ca.SX.sym("in", size) for size in (states, len(graph.taps), noises, 2))
        following = graph.advance(x, taps, graph.parameters, noise, substep[0], substep[1])
        readings = ca.vertcat(*graph.measure(x, taps, graph.parameters, noise))
        advancing, plant_work = print_function("plant_advance", [x, taps, noise, substep], following, plant.source)
        measuring, measure_work = print_function("plant_measure", [x, taps, noise], readings, plant.source)
        text, other_work = advancing + measuring, other_work + measure_work
    sizes = print_sizes(signals) + print_defines(
        DISTURBANCES=len(signals.disturbances),
        OUTPUTS=len(plant.output_names),
        STATES=states,
        TAPS=len(graph.taps) if graph else 0,
        NOISES=noises,
        EXACT=int(bool(graph and graph.exact and graph.substeps == 1)),
        RATE_LIMITS=int(any(actuator.max_rate for actuator in signals.actuators)),
        SENSOR_NOISE=int(any(sensor.noise for sensor in signals.sensors)),
        WORK=plant_work + other_work,
    )
    lines = print_delay_lines(graph.taps if graph else (), actuators + len(signals.disturbances))
    return sizes + print_array("MEASURED_INDEX", _measured(plant)) + lines + text + tally_text, plant_work, other_work
