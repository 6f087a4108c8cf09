"""Run a case against a simulated plant: through the runtime's loop in lock step, or on the engine."""

from array import array
from dataclasses import replace
from functools import lru_cache

import numpy as np

from pidnn_hil.harness.case import Case
from pidnn_hil.harness.record import Record, noting_events
from pidnn_hil.harness.routes import open_route
from pidnn_hil.rig.faults import Weather
from pidnn_hil.rig.noise import draws, noise_scales
from pidnn_hil.rig.process import Process
from pidnn_kernel.arrays import Floats
from pidnn_kernel.controller import Controller, Status
from pidnn_kernel.signals import names
from pidnn_kernel.trace import Trace
from pidnn_runtime.links.link_file import LinkFile, needed_keys
from pidnn_runtime.loop.loop import Loop, Row, Tally
from pidnn_tuner.scoring.scores import goal_loop

# Printing a plant as C takes longer than a short run, and a suite of tests uses one plant many times.
_engine = lru_cache(maxsize=4)(goal_loop)


def on_engine(case: Case) -> Record:
    """Only for a case without faults, in which the runtime's loop adds nothing to the kernel."""
    trace = _engine(case.plant).run(case.controller, case.run, full_trace=True).trace
    samples, sensors = trace.measurements.shape
    truth, scales = trace.measurements, noise_scales(case.plant, case.run)
    if scales[:sensors].any():
        truth = truth - draws(case.seed, 0, samples, len(scales))[:, :sensors] * scales[:sensors]
    tally = Tally(ticks=samples, stopped_by="duration")
    if trace.status[-1] & Status.TRIPPED:
        tally.trips, tally.tripped = 1, "a reading left its valid range"
    return Record(_with_truth(case, trace, truth), np.arange(samples), truth, trace.outputs, tally)


def in_lock_step(case: Case, link: LinkFile | None, controller: Controller | None = None) -> Record:
    """`link` gives the protocol and the registers. `controller` stands in for the case's, as a chip does."""
    plant, run, signals = case.plant, case.run, case.controller.signals
    substeps = None
    if plant.graph and not plant.graph.exact:
        substeps = _engine(plant).run(case.controller, run).substeps
    bench = _Bench(case, Process(plant, run, case.faults, case.seed, signals.actuators, substeps))
    controller = controller or Controller(case.controller.law)
    measured = [disturbance.measured for disturbance in plant.signals.disturbances]
    controller.start(run.point.actuators)
    controller.step(run.point.measurements, run.point.measurements, run.point.disturbances[measured])
    with (
        open_route(link, bench.process, bench.fault if case.faults.link else None) as route,
        noting_events(lambda: bench.process.sample.tick * plant.sample_time, quiet=True) as events,
    ):
        loop = Loop(
            controller, route, armed=True, simulated=True, bumpless=False,
            clock=bench, schedule=bench.operate, sink=bench.note,
        )  # fmt: skip
        tally, resolution = loop.run(run.samples), np.array(route.resolution)

    sensors, actuators, read = len(signals.sensors), len(signals.actuators), len(bench.process.sample.readings)
    widths = [sensors, read, read, actuators, actuators, sensors, len(plant.output_names), 1, 1]
    table = np.frombuffer(bench.rows).reshape(-1, sum(widths))
    setpoints, seen, given, outputs, held, truth, unmeasured, status, failed = np.split(
        table, np.cumsum(widths)[:-1], axis=1
    )
    ticks, failed = np.arange(len(table)), failed[:, 0]
    extras = dict(zip(plant.output_names, unmeasured.T, strict=True))
    disturbances = run.channels()[: len(table), sensors + actuators :]
    time, bits = np.multiply(ticks, plant.sample_time, dtype=np.float64), status[:, 0].astype(np.int64)
    trace = Trace(plant.signals, time, setpoints, seen[:, :sensors], outputs, disturbances, bits, extras)
    trace = _with_truth(case, trace, truth)
    if case.faults.link:
        trace.extras.update({f"{a.name}.true": column for a, column in zip(signals.actuators, held.T, strict=True)})
        trace.extras["pidnn.link_fault"] = failed
    with np.errstate(invalid="ignore"):
        wrong = ~np.isnan(seen) & ~(np.abs(seen - given) <= _steps(link, read) + 2.0**-23 * np.abs(given))
    # Far outside the valid range a register may be at its end. The controller uses no such value.
    low, high = np.array([signal.valid_range for signal in signals.readings]).T
    stale = np.flatnonzero((wrong & (low <= seen) & (seen <= high)).any(axis=1))
    return Record(
        trace, ticks, truth, held, tally, resolution, np.flatnonzero(failed), stale, bench.weather.injected, events
    )


class _Bench:
    """The loop's clock, operator and recorder. A sample passes whenever the loop waits for one."""

    late = 0.0

    def __init__(self, case: Case, process: Process) -> None:
        self.process, self.weather = process, Weather(case.faults.link, 3 * case.seed + 2)
        self.rows = array("d")
        self._case = case
        self._in_tick = False

    def wait(self, tick: int) -> int:
        if 0 < tick < self._case.run.samples:
            self.process.advance()
        self._in_tick = tick < self._case.run.samples
        return tick

    def fault(self) -> str | None:
        """The line is sound before the first tick and after the last."""
        return self.weather.draw(self.process.sample.tick) if self._in_tick else None

    def operate(self, loop: Loop) -> None:
        loop.setpoints[:] = self.process.sample.setpoints
        if loop.tick in self._case.resumes:
            loop.resume()

    def note(self, row: Row) -> None:
        sample = self.process.sample
        self.rows.fromlist([
            *row.setpoints, *row.measurements, *row.disturbances, *sample.readings,
            *row.outputs, *self.process.outputs, *sample.truth, row.status, row.link_fault,
        ])  # fmt: skip
        self._in_tick = False


def _steps(link: LinkFile | None, count: int) -> Floats:
    """The step of each reading's register, beyond float32's relative one."""
    if link is None or not link.registers:
        return np.full(count, 1e-37)
    registers = [link.registers[key] for key in needed_keys(link.signals)[:count]]
    return np.array([abs(r.scale) if r.integer else 2.0**-23 * abs(r.offset) + 1e-37 for r in registers])


def _with_truth(case: Case, trace: Trace, truth: Floats) -> Trace:
    """Add a column for each sensor's true value, if the readings can differ from it."""
    sensors = names(trace.signals.sensors)
    if not (case.faults.readings or case.faults.link or noise_scales(case.plant, case.run)[: len(sensors)].any()):
        return trace
    true = {f"{name}.true": column for name, column in zip(sensors, truth.T, strict=True)}
    return replace(trace, extras=trace.extras | true)
